"""Finds a time for the rows that have none, on their way to being sorted."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from mccmon.base.arrays import Ints
from mccmon.events import ABSENT, Events
from mccmon.order import Run
from mccmon.state.spill import Spill

UNTIMED = 0
"""The time that decoding gives a row when no row before it has one."""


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
        undated: list[Callable[[], Events]] = []
        for events in filter(len, batches):
            if not events.time.any():
                leading.append(self._kept(events))
                continue
            if (untimed := (events.time == UNTIMED) | (events.label_time == UNTIMED)).any():
                undated.append(self._kept(events[untimed]))  # Some programs write 0 for "unknown".
                events = events[~untimed]
            if len(events):
                for read in leading:
                    self._spill.add(source, _dated(read(), events.time[0], events.time[0]))
                leading.clear()
                self._spill.add(source, events)
        for read in (*undated, *leading):
            self.untimed_files[file] = None
            self._waiting.append((source, read))

    def runs(self) -> list[Run]:
        """Beside files that have times, predictions without one come first, and outcomes last."""
        timed = self._spill.runs()
        if not self._waiting:
            return timed
        self.timeless = not timed
        first = min((int(run.block_starts[0]) for run in timed), default=UNTIMED)
        last = max(
            (int(run.read(slice(run.size - 1, run.size)).arrival[0]) for run in timed), default=UNTIMED
        )
        for source, read in self._waiting:
            self._spill.add(source, _dated(read(), first, last) if timed else read())
        return self._spill.runs()

    def _kept(self, events: Events) -> Callable[[], Events]:
        return partial(self._spill.keep(events), slice(0, len(events)))


def _dated(events: Events, predicted_at: int, labelled_at: int) -> Events:
    labels = events.actual.codes != ABSENT
    return replace(
        events,
        time=_or(events.time, predicted_at),
        label_time=_or(events.label_time, labelled_at),
        arrival=_or(events.arrival, np.where(labels, labelled_at, predicted_at)),
    )


def _or(times: Ints, otherwise: Ints | int) -> Ints:
    return np.where(times == UNTIMED, otherwise, times)
