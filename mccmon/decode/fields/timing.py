"""When each event happened, and when a live run would have read it."""

import numpy as np

from mccmon.base.arrays import Bools, Ints
from mccmon.base.time import MINUTE, NO_TIME
from mccmon.decode.fields.conventions import Conventions
from mccmon.decode.fields.times import Times
from mccmon.decode.rejects import Rejects
from mccmon.decode.values.column import Values
from mccmon.settings.source import SourceSettings
from mccmon.sources.batch import Messages, Rows

_CLOCK_TOLERANCE = 5 * MINUTE


class Timing:
    """An event's time is its own field's, or else its record's or file's, or else that of the row before."""

    def __init__(self, source: SourceSettings, conventions: Conventions) -> None:
        self._times = Times(source, conventions)
        self.last_time = NO_TIME

    def read(
        self, columns: dict[str, Values], predicts: Bools, part: Messages | Rows, rejects: Rejects, now: int
    ) -> tuple[Ints, Ints, Ints]:
        """The `time`, `label_time` and `arrival` of `Events`. Call it after all other rejecting.

        `columns` holds `timestamp`, and perhaps `label_timestamp`.
        """
        time, label_time = self._own(columns, rejects, now)
        untimed, undated = time == NO_TIME, (label_time == NO_TIME) & ~predicts
        if np.count_nonzero(untimed & rejects.kept):
            given = np.full(len(time), part.time) if isinstance(part, Rows) else rejects.by_event(part.time)
            given = np.where(given > now + _CLOCK_TOLERANCE, now, given)
            if np.count_nonzero(unknown := given == NO_TIME):
                own = np.where(rejects.kept, np.where(untimed, label_time, time), NO_TIME)
                given = np.where(unknown, self._row_before(own), given)
            time, label_time = (
                np.where(untimed, given, time),
                np.where(label_time == NO_TIME, given, label_time),
            )
        elif (last := rejects.kept.tobytes().rfind(True)) >= 0:
            self.last_time = int(time[last])
        if isinstance(part, Messages) and part.arrival is not None:
            return time, label_time, rejects.by_event(part.arrival)
        return np.where(undated, NO_TIME, time), label_time, np.where(predicts, time, label_time)

    def _own(self, columns: dict[str, Values], rejects: Rejects, now: int) -> tuple[Ints, Ints]:
        result = []
        for name, (times, reasons) in zip(
            columns, self._times.read(list(columns.values()), now), strict=True
        ):
            rejects.reject_marked(reasons, f"`{name}`")
            if np.count_nonzero(ahead := times > now + _CLOCK_TOLERANCE):
                rejects.fault(ahead, "future_time")
                times[ahead] = NO_TIME
            result.append(times)
        time, label_time = result[0], result[-1]
        return time, time if label_time is time else np.where(label_time == NO_TIME, time, label_time)

    def _row_before(self, own: Ints) -> Ints:
        """For each row, the last time before it. Leading rows get the first time that follows."""
        timed = own != NO_TIME
        known = own[timed]
        start = self.last_time if self.last_time != NO_TIME else known[0] if len(known) else 0
        if len(known):
            self.last_time = int(known[-1])
        times: Ints = np.concatenate([[start], known])[timed.cumsum() - timed]
        return times
