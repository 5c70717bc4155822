"""Gives a stored outcome that has no time of its own the time of its prediction.

Otherwise a whole file of labels would count at one moment, and hide when the model got worse.

It is a partitioned join, so that history of any size takes little memory. Each run's ids go to disk in
order, and one range of ids at a time is read back from all of them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mccmon.base.arrays import Ints, Records
from mccmon.base.time import NEVER, NO_TIME
from mccmon.events import ABSENT, Events
from mccmon.order import EVENTS_AT_ONCE, Run
from mccmon.state.spill import Spill

_IDS_AT_ONCE = 2 * EVENTS_AT_ONCE
_ROW = np.dtype([("id", np.uint64), ("time", np.int64)])


class _TimesById:
    """Rows in order of id, on disk. An index is the number of a range of ids."""

    def __init__(self, spill: Spill, rows: Records, range_starts: NDArray[np.uint64]) -> None:
        self.stored = spill.store(rows)
        self._bounds = np.append(rows["id"].searchsorted(range_starts), len(rows))

    def __getitem__(self, index: int) -> Records:
        return self.stored.read(slice(*self._bounds[index : index + 2]))

    def __setitem__(self, index: int, rows: Records) -> None:
        self.stored.write(self._bounds[index], rows)


def dated_runs(spill: Spill, not_before: int = NO_TIME) -> list[Run]:
    """All the spill's runs, with its undated outcomes among them. Call it once, when all has been added.

    An outcome keeps the time that it came with if its id has no prediction here. So does one whose id also
    has an outcome with a time, since that order decides which of them corrects the other.
    """
    if undated := spill.undated_runs():
        for run, found in zip(undated, _look_up(spill, undated), strict=True):
            events = _whole(run)
            times = np.empty(len(events), np.int64)
            times[events.id.argsort()] = found.stored.read(slice(0, len(events)))["time"]
            times = np.where(times == NO_TIME, events.label_time, np.maximum(times, not_before))
            spill.add(run.source, replace(events, time=times, label_time=times, arrival=times))
    return spill.runs()


def _look_up(spill: Spill, undated: Sequence[Run]) -> list[_TimesById]:
    """For each of these runs, a row for each outcome. Its time is NO_TIME where none is to be taken."""
    timed = spill.runs()
    ranges = sum(run.size for run in timed) // _IDS_AT_ONCE + 1
    starts = np.array([index * 2**64 // ranges for index in range(ranges)], np.uint64)
    offered = [_TimesById(spill, _earliest(_offered(_whole(run))), starts) for run in timed]
    wanted = [_TimesById(spill, _rows(np.sort(_whole(run).id), NO_TIME), starts) for run in undated]
    for index in range(ranges if timed else 0):
        known = _earliest(np.concatenate([each[index] for each in offered]))
        ids = known["id"].copy()  # Searching a field in place would copy it for each run.
        for each in wanted if len(ids) else ():
            asked = each[index]["id"]
            nearest = known.take(ids.searchsorted(asked), mode="clip")
            each[index] = _rows(asked, np.where(nearest["id"] == asked, nearest["time"], NO_TIME))
    return wanted


def _offered(events: Events) -> Records:
    """An outcome offers NO_TIME, which is earlier than any prediction and so rules them out."""
    return _rows(events.id, np.where(events.actual.codes == ABSENT, events.time, NO_TIME))


def _earliest(rows: Records) -> Records:
    """One row for each id, in their order."""
    ids, which = np.unique(rows["id"], return_inverse=True)
    times = np.full(len(ids), NEVER)
    np.minimum.at(times, which, rows["time"])
    return _rows(ids, times)


def _rows(ids: NDArray[np.uint64], times: Ints | int) -> Records:
    rows = np.empty(len(ids), _ROW)
    rows["id"], rows["time"] = ids, times
    return rows


def _whole(run: Run) -> Events:
    return run.read(slice(0, run.size))
