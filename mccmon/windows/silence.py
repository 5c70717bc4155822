"""When pairs have settled, and what it means if no outcome has come by then."""

from collections.abc import Iterable

import msgspec
import numpy as np

from mccmon.base.arrays import Bools, Ints, Records
from mccmon.base.durable import Composite, Document, Durable
from mccmon.base.time import NEVER, NO_TIME
from mccmon.join.records import NONE
from mccmon.windows.cells import NOTHING
from mccmon.windows.outages import Span
from mccmon.windows.tally import summed


class _KnownOutages(msgspec.Struct):
    heard_until: int = NO_TIME
    outages: tuple[Span, ...] = ()


class Settling(Composite):
    """Applies `outcomes.settle_after` and `outcomes.default`.

    Silence is never stored as pairs. It is added when a window is read, so a late outcome corrects it.
    """

    def __init__(self, after: int | None, default: int | None) -> None:
        """`default` is the class that silence means, NONE for the predicted one, or None for nothing."""
        self.after = after or 0
        self.default = default
        self._known = Document("windows/doubts", _KnownOutages, _KnownOutages())

    def parts(self) -> Iterable[Durable]:
        return [self._known]

    def end(self, now: int, step: int) -> int:
        """The first bucket that has yet to settle."""
        return (now - self.after) // step if self.after else NEVER

    def note_outages(self, heard_until: int, outages: Iterable[Span]) -> None:
        """Outcomes may have been lost in these spans of time, or yet prove lost after `heard_until`."""
        self._known.value = _KnownOutages(heard_until, tuple(sorted(outages)))

    def suspend(self) -> None:
        """Until the next `note_outages`, outcomes that are due may simply not have been read yet."""
        known = self._known.value
        self.note_outages(known.heard_until, {*known.outages, (known.heard_until, NEVER)})

    @property
    def final_before(self) -> int:
        """No outage that is yet to be found can touch the predictions before this time."""
        return self._known.value.heard_until - self.after

    @property
    def blind_spans(self) -> tuple[Span, ...]:
        """Predictions made in these may have lost their outcome, so their silence means nothing.

        Their pairs are left out too: alone they would be only the ids that did not stay silent.
        """
        if self.default is None:
            return ()
        return tuple((max(start - self.after, NO_TIME), end) for start, end in self._known.value.outages)

    def unless_blind(self, chosen: Bools, buckets: Ints, step: int) -> Bools:
        for start, end in self.blind_spans:
            chosen &= (buckets < start // step) | (buckets > end // step)
        return chosen

    def with_silence(self, rows: Records) -> tuple[Records, Records]:
        """The rows with pairs added for the predictions that have none, and those added pairs alone."""
        if self.default is None:
            return rows, NOTHING
        silent = rows.copy()
        sign = np.where(rows["actual"] == NONE, 1, -1)
        for amount in ("count", "weight", "square"):
            silent[amount] *= sign
        silent["actual"] = rows["predicted"] if self.default == NONE else self.default
        silent = summed(silent, rows["bucket"])
        both = np.concatenate((rows, silent))
        return summed(both, both["bucket"]), silent
