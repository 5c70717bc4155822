"""Owns the series of one alert: their rows, their memory and their checkpoints."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from mccmon.alerts.drift.kernels.records import (
    CALM,
    COLUMNS,
    FIRST_SLICE,
    MEASURE,
    MODEL,
    READING,
    SERIES,
    SLOTS,
    TASK,
    UNWATCHED,
    WATCH,
    WEEK,
    Arrays,
)
from mccmon.alerts.drift.kernels.windows import add_up_all, read_all
from mccmon.base.arrays import Floats, Ints, Records
from mccmon.base.durable import Change, Composite, Document, Durable, Stored
from mccmon.base.table import Table
from mccmon.base.time import NEVER, NO_TIME
from mccmon.join.records import CODES

Room = Callable[[object, int], int]
"""Says how many bytes a table may grow to, given what it takes now."""

_FREE = -1
"""The kind of a row that no series has."""


class SeriesTable(Composite):
    def __init__(self, key: str, slices: int, room: Room) -> None:
        self._room, self._classes = room, Document(f"{key}/classes", int, 2)
        self._watch, self._series, self._slots = (
            Table(f"{key}/{name}", np.zeros(1, WATCH)) for name in ("watch", "series", "buckets")
        )
        self.watch: Any = self._watch.columns[0][0]
        self.rows = np.zeros((FIRST_SLICE + slices, CODES), np.int32)
        self.clear()

    @property
    def most_rows(self) -> int:
        size = self._series.row_bytes + SLOTS * self._slots.row_bytes
        return self._room(self, size * self._series.length) // size

    def where(self, **fields: int) -> Ints:
        """The rows of the series that have these values."""
        return np.flatnonzero(np.all([self.series[name] == value for name, value in fields.items()], axis=0))

    def clear(self) -> None:
        """Leave only the task's series, with nothing in it."""
        self._watch.columns[0][0], self._watch.length, self.rows[:] = 0, 1, 0
        self.watch["now"] = self.watch["latest"] = NO_TIME
        self.watch["backfill_after"] = NEVER
        self._lay_out()
        self._blank(TASK, TASK, 0)

    def add(self, kind: int, code: int) -> int:
        """Give a series a row, or make it UNWATCHED.

        Without room it takes the row of one that is long idle. A slice value may take the smallest model's.
        """
        series = self.series
        row = next(iter(self.where(kind=_FREE)), len(series) if len(series) < self.most_rows else UNWATCHED)
        if row == UNWATCHED:
            # One that has just got its row is not idle, or two series would take it from each other for good.
            idle = (series["last"] > NO_TIME) & (series["last"] < self.watch["latest"] - WEEK)
            spare = (series["state"] == CALM) & (idle | (series["kind"] == MODEL) & (kind != MODEL))
            spare[series["at_fault"][series["state"] != CALM]] = spare[TASK] = False
            if spare.any():
                self.remove(row := int(np.where(spare, series["pairs"] * ~idle, NEVER).argmin()))
        self.rows[kind, code] = row
        if row != UNWATCHED:
            self._blank(row, kind, code)
        return int(row)

    def remove(self, row: int) -> None:
        self._blank(row, _FREE, 0)
        self.index()

    def index(self) -> None:
        """Look up anew which series has which row. Those that were UNWATCHED try again."""
        self.rows[:], kinds = 0, self.series["kind"]
        used = np.flatnonzero(
            (kinds > TASK) & (kinds < len(self.rows))
        )  # A removed slice is yet to be recoded.
        self.rows[kinds[used], self.series["code"][used]] = used

    def move_classes(self, columns: Ints, classes: int) -> None:
        """Add each class to its new column among this many, or with -1 drop it.

        With more classes fewer series fit, and the last to come give way.
        """
        old, self._classes.value, fallen = self.arrays, classes, np.flatnonzero(self.series["state"])
        needed = 1 + np.append(fallen, self.series["at_fault"][fallen]).max(initial=0)
        self._lay_out()
        self._resize(rows := min(len(old.series), max(self.most_rows, needed)))
        new = self.arrays
        new.series[:], new.measures[:, 0] = old.series[:rows], old.measures[:rows, 0]
        for source in np.flatnonzero(columns >= 0):
            new.buckets[..., columns[source], :] += old.buckets[:rows, ..., source, :]
            new.measures[:, 1 + columns[source]] = old.measures[:rows, 1 + source]
        measure = new.series["measure"]
        measure[measure > 0] = 1 + columns[measure[measure > 0] - 1]
        self.index()

    def sums(self, rows: Any, dating: int, starts: Any) -> Floats:
        """The windows of these series from these ticks until now. The two are broadcast together."""
        shape = np.broadcast(rows, starts).shape
        sums = np.zeros((*shape, *self.arrays.sums.shape[1:]))
        add_up_all(self.arrays, _flat(rows, shape), dating, _flat(starts, shape), _stacked(sums))
        return sums

    def read(self, rows: Any, sums: Floats, length: int = 1, leniency: float = 1.0) -> tuple[Floats, Records]:
        """The windows, each scaled by its own coverage where that differs by class, and their READINGs."""
        shape, measures = sums.shape[:-2], 1 + self._classes.value
        scaled, readings = np.zeros(sums.shape), np.zeros((*shape, measures), READING)
        results = _stacked(scaled), readings.reshape(-1, measures)
        read_all(self.arrays, _flat(rows, shape), _stacked(sums), max(int(length), 1), leniency, *results)
        return scaled, readings

    def parts(self) -> Iterable[Durable]:
        return [self._classes, self._watch, self._series, self._slots]

    def restore(self, stored: Stored) -> None:
        self._classes.restore(stored)
        self._lay_out()
        super().restore(stored)
        if self._series.length:
            self._resize(self._series.length)
            self.index()
        else:
            self.clear()

    def changes(self) -> Iterator[Change]:
        if self.series["changed"].any():
            self._watch.renumbered()
            self._series.touch(np.flatnonzero(self.series["changed"]))
            self._slots.touch(np.flatnonzero(self.series["touched"]))
            self.series["changed"] = self.series["touched"] = False
        return super().changes()

    def _lay_out(self) -> None:
        """Start empty tables for the number of classes."""
        self._series.hold(np.zeros(1, SERIES), np.zeros((1, 1 + self._classes.value), MEASURE))
        self._slots.hold(np.zeros((SLOTS, 2, self._classes.value, COLUMNS)))

    def _resize(self, rows: int) -> None:
        for table, length in ((self._series, rows), (self._slots, rows * SLOTS)):
            table.reserve(length)
            table.length = length
        series, measures = (column[:rows] for column in self._series.columns)
        slots = self._slots.columns[0][: rows * SLOTS]
        buckets = slots.reshape(rows, SLOTS, *slots.shape[1:])
        scratch = np.zeros((3, *slots.shape[2:])), np.zeros((2, measures.shape[1]), READING)
        self.series: Records = series
        self.arrays: Arrays = Arrays(self._watch.columns[0], self.rows, series, measures, buckets, *scratch)

    def _blank(self, row: int, kind: int, code: int) -> None:
        self._resize(max(self._series.length, row + 1))
        self.series[row] = self.arrays.measures[row] = self.arrays.buckets[row] = 0
        series = self.series[row]
        series["kind"], series["code"], series["reference"], series["first"] = kind, code, row, NEVER
        series["now"], series["last_busy"] = self.watch["now"], self.watch["busy"]
        series["changed"] = series["touched"] = series["variance"] = series["diversity"] = 1
        series["last"] = series["counts_from"] = series["start"] = series["normal_from"] = NO_TIME
        series["low_at"] = NO_TIME


def _flat(values: Any, shape: tuple[int, ...]) -> Ints:
    return np.broadcast_to(values, shape).astype(np.int64, order="C").reshape(-1)


def _stacked(sums: Floats) -> Floats:
    return np.ascontiguousarray(sums).reshape(-1, *sums.shape[-2:])
