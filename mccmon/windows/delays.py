"""How long outcomes take."""

import msgspec
import numpy as np

from mccmon.base.arrays import Floats, Ints
from mccmon.base.jit import loop
from mccmon.base.time import SECOND, parse_duration

_SPELLED = "1s 10s 1m 5m 15m 1h 3h 6h 12h 1d 2d 4d 7d 14d 30d 60d 90d 180d 365d"
DELAY_BOUNDS = tuple(parse_duration(bound) // SECOND for bound in _SPELLED.split())
"""The upper bounds of the histogram's buckets, in seconds. One more bucket takes the rest."""
_BOUNDS = np.array(DELAY_BOUNDS, np.float64)


class Delays(msgspec.Struct, frozen=True):
    """A histogram of the time from prediction to first outcome, over all pairs that were made."""

    counts: tuple[int, ...] = (0,) * (len(DELAY_BOUNDS) + 1)
    total_seconds: float = 0

    def __add__(self, other: "Delays") -> "Delays":
        counts = tuple(a + b for a, b in zip(self.counts, other.counts, strict=True))
        return Delays(counts, self.total_seconds + other.total_seconds)

    def plus(self, seconds: Floats) -> "Delays":
        counts = np.array(self.counts)
        _count(seconds, _BOUNDS, counts)
        return Delays(tuple(counts.tolist()), self.total_seconds + float(seconds.sum()))

    def bound(self, share: float) -> int | None:
        """The least of the bounds that this share of the outcomes came within."""
        reached = np.cumsum(self.counts)
        bucket = int(reached.searchsorted(share * reached[-1]))
        return DELAY_BOUNDS[bucket] if reached[-1] and bucket < len(DELAY_BOUNDS) else None


@loop
def _count(seconds: Floats, bounds: Floats, counts: Ints) -> None:
    for delay in seconds:
        bucket = 0
        for index in range(len(bounds)):  # Quicker than a search, whose branches cannot be foreseen.
            bucket += delay > bounds[index]
        counts[bucket] += 1
