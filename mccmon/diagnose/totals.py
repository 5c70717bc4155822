"""Counts that only ever grow, and enough of their past to tell how much they grew within a window."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import msgspec

from mccmon.base.durable import Composite, Document, Durable
from mccmon.base.time import DAY
from mccmon.intake import LatestRejection, SourceTotals
from mccmon.join.totals import JoinTotals
from mccmon.settings.task import TaskSettings

_ASKED_FOR = ("unknown_class", "too_many_models", "no_label")
"""Reject reasons that bias no MCC: `classes` asks for the first, and the others lose no model's pairs."""
_PRECISION = 8
"""Readings are kept so that a window's start is known to about this fraction of its length."""


@dataclass(frozen=True, slots=True)
class Totals:
    """What is counted where events are read and joined: in a cluster, on the shards."""

    sources: Mapping[str, SourceTotals]
    rejections: tuple[LatestRejection, ...]
    join: JoinTotals
    waiting_outcomes: int = 0
    """Those that have no prediction."""


def unwanted(source: SourceTotals) -> dict[str, int]:
    """By reason, the rejections that the settings did not ask for."""
    return {reason: count for reason, count in source.rejected.items() if reason not in _ASKED_FOR}


class Increase(msgspec.Struct, frozen=True, array_like=True):
    """How much the totals grew over some time."""

    sources: dict[str, tuple[int, ...]]
    """The events that should have counted, and those of them that were rejected."""
    models: dict[str, tuple[int, ...]]
    """All predictions, the repeats among them, and the conflicts among those."""
    is_whole: bool = True
    """Whether that time began with the task."""

    @classmethod
    def of(cls, totals: Totals) -> "Increase":
        sources: dict[str, tuple[int, ...]] = {}
        for name, source in totals.sources.items():
            lost = sum(unwanted(source).values())
            used = max(source.messages - source.ignored - sum(source.rejected.values()), 0)
            sources[name] = used + lost, lost
        models = totals.join.models.items()
        return cls(sources, {name: (m.predictions + m.repeats, m.repeats, m.conflicts) for name, m in models})

    def since(self, past: "Past", time: int) -> "Increase":
        for then, earlier in reversed(past):
            if then <= time:
                return Increase(
                    _less(self.sources, earlier.sources), _less(self.models, earlier.models), False
                )
        return self


Past = tuple[tuple[int, Increase], ...]
"""The totals at some earlier times, the oldest first."""


class PastTotals(Composite):
    """Keeps readings of the totals. The older they are, the further apart they are kept."""

    def __init__(self, settings: TaskSettings) -> None:
        lengths = [*settings.window_lengths.values()] or [DAY]
        self._step, self._reach = (
            min(lengths) // _PRECISION,
            max(lengths) + (settings.outcomes.settle_after or 0),
        )
        self._past = Document[Past]("diagnose/totals", Past, ())

    @property
    def readings(self) -> Past:
        return self._past.value

    def note(self, totals: Totals, now: int) -> None:
        # If the clock has been set back, the readings from its future are dropped.
        past = [reading for reading in self.readings if reading[0] <= now]
        if past and now < past[-1][0] + self._step:
            return
        kept = [(now, Increase.of(totals))]
        for index in reversed(range(len(past))):
            newer = kept[-1][0]
            if newer > now - self._reach and not (
                index and newer - past[index - 1][0] < (now - newer) // _PRECISION
            ):
                kept.append(past[index])
        self._past.value = tuple(reversed(kept))

    def parts(self) -> Iterable[Durable]:
        return [self._past]


def _less(now: dict[str, tuple[int, ...]], then: dict[str, tuple[int, ...]]) -> dict[str, tuple[int, ...]]:
    def grown(counts: tuple[int, ...], before: tuple[int, ...]) -> tuple[int, ...]:
        increase = tuple(a - b for a, b in zip(counts, before, strict=True))
        return counts if min(increase) < 0 else increase  # A name that was released began again at 0.

    return {name: grown(counts, then[name]) if name in then else counts for name, counts in now.items()}
