"""What sequential alerts learn from: each pair and each prediction once, never a correction."""

from dataclasses import dataclass

from mccmon.base.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class Sightings:
    """Rows in reading order. Models and classes are the task's codes: small, stable, from 0 up.

    A row is one pair, or several of one cell where they were counted together: as they settle, or on
    another machine. Times mostly rise, but a late event keeps its own.
    """

    time: Ints
    model: Ints
    actual: Ints
    """Means nothing for predictions."""
    predicted: Ints
    count: Ints
    weight: Floats
    """How many the row stands for: `count`, unless ids are sampled or weighted."""

    def __len__(self) -> int:
        return len(self.time)


@dataclass(frozen=True, slots=True)
class Evidence:
    pairs: Sightings
    delay: Floats
    """For each row of `pairs`, the seconds from prediction to outcome. 0 for settled pairs."""
    predictions: Sightings
