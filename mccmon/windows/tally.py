"""Sparse counts: a row for each cell and bucket in use, and nothing for the rest."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mccmon.base.arrays import Bools, Ints, Records
from mccmon.base.durable import Change, Stored
from mccmon.base.jit import kernel, loop, prefetch, step
from mccmon.base.table import Table
from mccmon.join.recoding import Recoding
from mccmon.join.records import NONE, Changes
from mccmon.stats.estimate import NO_SCORE

# Facets: the ways in which one pair is counted. Each says what a cell's `value` means.
WHOLE = 0
SCORE = 1
"""`value` is the bin of the prediction's score."""
COMPARISON = 2
"""`model` is the champion, and `value` is the class that the challenger predicted."""
FIRST_SLICE = 3
"""Slice n is facet FIRST_SLICE + n, and `value` is the code of its value."""

SKIP = np.iinfo(np.int64).min
"""The bucket of a row that is to be left out."""

# It is stored in checkpoints as it is, so a change needs a new format version.
CELL = np.dtype(
    [
        ("bucket", "<i8"),
        ("count", "<i8"),
        ("weight", "<f8"),
        ("square", "<f8"),
        ("facet", "<u2"),
        ("value", "<u2"),
        ("model", "<u2"),
        ("actual", "<u2"),  # NONE: the row counts predictions, labelled or not
        ("predicted", "<u2"),
    ]
)
_CODED = ("facet", "value", "model", "actual", "predicted")
_AHEAD, _CACHED_SLOTS = 12, 2**13


class _Cells(NamedTuple):
    rows: Records
    slots: Ints
    """An open-addressing index of the rows; -1 is free."""
    length: Ints
    """One element, so that the kernels can change it."""


@step
def _home(cells: _Cells, bucket: int, facet: int, value: int, cell: Any) -> Any:
    """The slot where the search for a cell's row begins."""
    mixed = np.uint64(bucket) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(facet)
    mixed ^= np.uint64(value << 48 | cell.model << 32 | cell.actual << 16 | cell.predicted)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return np.int64(mixed >> np.uint64(32)) & len(cells.slots) - 1


@step
def _probe(cells: _Cells, bucket: int, facet: int, value: int, cell: Any) -> Any:
    """The slot that holds this cell's row, or the free one where it belongs."""
    slot = _home(cells, bucket, facet, value, cell)
    while cells.slots[slot] >= 0:
        row = cells.rows[cells.slots[slot]]
        same_cell = row.model == cell.model and row.actual == cell.actual and row.predicted == cell.predicted
        if same_cell and row.bucket == bucket and row.facet == facet and row.value == value:
            break
        slot = (slot + 1) & len(cells.slots) - 1
    return slot


@step
def _row_for(cells: _Cells, bucket: int, facet: int, value: int, cell: Any) -> Any:
    slot = _probe(cells, bucket, facet, value, cell)
    if cells.slots[slot] < 0:
        cells.slots[slot] = cells.length[0]
        cells.length[0] += 1
        row = cells.rows[cells.slots[slot]]
        row.bucket, row.facet, row.value = bucket, facet, value
        row.model, row.actual, row.predicted = cell.model, cell.actual, cell.predicted
        row.count, row.weight, row.square = 0, 0.0, 0.0
    return cells.slots[slot]


@step
def _count(cells: _Cells, bucket: int, facet: int, value: int, change: Any) -> None:
    row = cells.rows[_row_for(cells, bucket, facet, value, change)]
    row.count += change.sign
    row.weight += change.sign * change.weight
    row.square += change.sign * change.weight * change.weight


@loop
def _add_changes(cells: _Cells, changes: Records, slices: Ints, buckets: Ints, scores: bool) -> int:
    for index in range(len(changes)):
        change, bucket = changes[index], buckets[index]
        if bucket == SKIP:
            continue
        if cells.length[0] + FIRST_SLICE + slices.shape[1] > len(cells.slots) // 2:
            return index
        if change.rival != NONE:
            _count(cells, bucket, COMPARISON, change.rival, change)
            continue
        _count(cells, bucket, WHOLE, 0, change)
        if scores and change.score != NO_SCORE:
            _count(cells, bucket, SCORE, change.score, change)
        for column in range(slices.shape[1]):
            if slices[index, column] != NONE:  # The slice was added after this prediction.
                _count(cells, bucket, FIRST_SLICE + column, slices[index, column], change)
    return len(changes)


@step
def _look_ahead(cells: _Cells, rows: Records, buckets: Ints, index: int) -> None:
    """In a tally too large for the processor's cache, fetch a coming row's slot, and then the row."""
    soon, later = index + _AHEAD, index + 2 * _AHEAD
    if len(cells.slots) > _CACHED_SLOTS and later < len(rows):
        prefetch(cells.slots, _home(cells, buckets[later], rows[later].facet, rows[later].value, rows[later]))
        slot = _home(cells, buckets[soon], rows[soon].facet, rows[soon].value, rows[soon])
        prefetch(cells.rows, cells.slots[slot])
        prefetch(cells.rows, cells.slots[(slot + 1) & len(cells.slots) - 1])


@loop
def _add_rows(cells: _Cells, rows: Records, buckets: Ints, touched: Ints) -> int:
    for index in range(len(rows)):
        _look_ahead(cells, rows, buckets, index)
        added, touched[index] = rows[index], -1
        if buckets[index] == SKIP or (added.count == 0 and added.weight == 0):
            continue
        if cells.length[0] >= len(cells.slots) // 2:
            return index
        touched[index] = _row_for(cells, buckets[index], added.facet, added.value, added)
        row = cells.rows[touched[index]]
        row.count += added.count
        row.weight += added.weight
        row.square += added.square
    return len(rows)


@loop
def _index(cells: _Cells) -> None:
    rows = cells.rows[: cells.length[0]]
    for number, row in enumerate(rows):
        later = rows[min(number + 2 * _AHEAD, len(rows) - 1)]
        prefetch(cells.slots, _home(cells, later.bucket, later.facet, later.value, later))
        slot = _home(cells, row.bucket, row.facet, row.value, row)
        while cells.slots[slot] >= 0:  # No two rows are of one cell, so none need be compared.
            slot = (slot + 1) & len(cells.slots) - 1
        cells.slots[slot] = number


@kernel
def of_facets(rows: Records, wanted: Bools) -> Bools:
    """Whether each row's facet is wanted. The last of `wanted` stands for all further facets."""
    found = np.empty(len(rows), np.bool_)
    for index, row in enumerate(rows):
        found[index] = wanted[min(row.facet, len(wanted) - 1)]
    return found


def select(rows: Records, keep: Any) -> Records:
    """`rows[keep]`, several times sooner: a mask makes numpy copy structured rows field by field."""
    return rows.compress(keep)


def summed(rows: Records, buckets: Ints) -> Records:
    """The rows moved to these buckets and added up. Cells that hold nothing are left out."""
    tally = Tally(slots=min(1 << (2 * len(rows)).bit_length(), 2**12))
    tally.add(rows, buckets)
    return select(tally.rows, tally.rows["count"] > 0)


def netted(rows: Records, buckets: Ints) -> Records:
    """Like `summed`, for rows that are only a part of their cells: what they retract stays, as a negative."""
    tally = Tally(slots=1 << (2 * len(rows)).bit_length())
    tally.add(rows, buckets)
    return select(tally.rows, holds_any(tally.rows))


def holds_any(rows: Records) -> Bools:
    found: Bools = (rows["count"] != 0) | (rows["weight"] != 0)
    return found


def joined(parts: Sequence[Records]) -> Records:
    """`np.concatenate` of CELL rows, as plain bytes, which is several times sooner."""
    return np.concatenate([np.empty(0, np.uint8), *(part.view(np.uint8) for part in parts)]).view(CELL)


def recoded(rows: Records, recoding: Recoding) -> Records:
    """The rows in the new codes, without those of dropped names. Several may now be of one cell."""
    new = rows.copy()
    new["model"] = recoding.models.take(rows["model"])
    new["actual"], new["predicted"] = (recoding.classes.take(rows[side]) for side in ("actual", "predicted"))
    np.copyto(new["value"], recoding.classes.take(rows["value"]), where=rows["facet"] == COMPARISON)
    for old, (position, values) in enumerate(zip(recoding.slices, recoding.values, strict=True)):
        of_slice = rows["facet"] == FIRST_SLICE + old
        new["facet"][of_slice] = NONE if position == NONE else FIRST_SLICE + position
        new["value"][of_slice] = values.take(rows["value"][of_slice])
    dropped = [(new[column] == NONE) & (rows[column] != NONE) for column in _CODED]
    return select(new, ~np.any(dropped, axis=0))


class Tally:
    """A hash table of CELL rows. Adding a row to it adds to the row of the same cell and bucket."""

    def __init__(self, key: str = "", slots: int = 2**8) -> None:
        self.version = 0
        """Rises with every change."""
        self._table = Table(key, np.zeros(max(slots, 64) // 2, CELL))
        self._resize(max(slots, 64))

    @property
    def rows(self) -> Records:
        """A view that lasts until the next change. A row may have been counted back down to nothing."""
        return self._cells.rows[: self._table.length]

    def add(self, rows: Records, buckets: Ints) -> None:
        done, touched = 0, np.empty(len(rows), np.int32)
        buckets = np.ascontiguousarray(buckets)  # Another layout would need a kernel of its own.
        while done < len(rows):
            done += _add_rows(self._cells, rows[done:], buckets[done:], touched[done:])
            self._after_adding(full=done < len(rows))
        self._table.touch(touched)

    def replace(self, rows: Records, buckets: Ints) -> None:
        """Hold just these rows, moved to these buckets."""
        self.hold(summed(rows, buckets))

    def hold(self, rows: Records) -> None:
        """Hold just these rows, which must be of different cells and belong to nobody else."""
        self._table.columns, self._table.length = (rows if len(rows) else np.empty(1, CELL),), len(rows)
        self._table.renumbered()
        self._resize(max(64, 1 << (2 * len(rows)).bit_length()))
        self.version += 1

    def clear(self) -> None:
        self._cells.slots.fill(-1)
        self._cells.length[0] = self._table.length = 0

    def restore(self, stored: Stored) -> None:
        self._table.restore(stored)
        self._resize(max(64, 1 << (2 * self._table.length).bit_length()))
        self.version += 1

    def changes(self) -> Iterator[Change]:
        return self._table.changes()

    def saved(self) -> None:
        self._table.saved()

    def _after_adding(self, full: bool) -> None:
        self.version += 1
        self._table.length = int(self._cells.length[0])
        if full:
            self._resize(2 * len(self._cells.slots))

    def _resize(self, slots: int) -> None:
        self._table.reserve(slots // 2)
        self._cells = _Cells(
            self._table.columns[0], np.full(slots, -1, np.int32), np.array([self._table.length])
        )
        _index(self._cells)


class WayStation(Tally):
    """Adds up a batch of changes on their way to the tallies that are stored. It is never stored itself."""

    def sum_of(self, changes: Changes, buckets: Ints, scores: bool) -> Records:
        """Each change counted in every facet. The rows last until the next call."""
        self.clear()
        done = 0
        while done < len(buckets):
            records, slices = changes.records[done:], changes.slices[done:]
            done += _add_changes(self._cells, records, slices, buckets[done:], scores)
            self._after_adding(full=done < len(buckets))
        return self.rows
