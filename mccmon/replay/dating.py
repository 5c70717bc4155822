"""Finds a time for the rows that have none, on their way to being sorted."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from mccmon.base.time import NO_TIME
from mccmon.events import Events
from mccmon.order import Run
from mccmon.state.dating import dated_runs
from mccmon.state.spill import Spill

UNTIMED = 0
"""The time that decoding gives all rows of a batch when none in it or before it has one."""


class Dating:
    """Such rows wait in the spill until their time is known."""

    def __init__(self, spill: Spill) -> None:
        self.untimed_files: dict[str, None] = {}
        self.timeless = False
        """Whether no file has a time, which is known once `runs` has been called."""
        self._spill = spill
        self._waiting: list[tuple[str, Callable[[], Events]]] = []

    def add(self, file: str, source: str, batches: Iterable[Events]) -> None:
        """A file's leading rows take the first time that follows, also from a later batch."""
        leading: list[Callable[[], Events]] = []
        for events in filter(len, batches):
            if (first := int(events.arrival[0])) == UNTIMED:
                leading.append(partial(self._spill.keep(events), slice(0, len(events))))
                continue
            for read in leading:
                self._spill.add(source, _dated(read(), first, first))
            leading.clear()
            self._spill.add(source, events)
        for read in leading:
            self.untimed_files[file] = None
            self._waiting.append((source, read))

    def runs(self) -> list[Run]:
        """Beside files that have times, predictions without one come first.

        An outcome without one takes its prediction's, or else comes last.
        """
        timed = self._spill.runs()
        self.timeless = not timed
        first = min((int(run.block_starts[0]) for run in timed), default=UNTIMED)
        last = max(
            (int(run.read(slice(run.size - 1, run.size)).arrival[0]) for run in timed), default=UNTIMED
        )
        for source, read in self._waiting:
            events = read()
            # Where nothing has a time, no outcome need look for its prediction's.
            self._spill.add(
                source, _dated(events, first, last) if timed else replace(events, time=events.arrival)
            )
        return dated_runs(self._spill)


def _dated(events: Events, predicted_at: int, labelled_at: int) -> Events:
    """Undated outcomes stay marked as such. The spill works out the arrivals."""
    time = np.where(events.time == NO_TIME, NO_TIME, predicted_at)
    return replace(events, time=time, label_time=np.full(len(events), labelled_at))
