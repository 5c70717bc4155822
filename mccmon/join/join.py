"""Remembers ids within a memory budget, and says which pairs each event makes and retracts."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass, fields

import msgspec
import numpy as np

from mccmon.base.arrays import Floats, Ints, reserved
from mccmon.base.durable import Change, Document, Stored
from mccmon.base.table import Table
from mccmon.base.time import NEVER, NO_TIME
from mccmon.join import rules, upkeep
from mccmon.join.recoding import NamesInUse, Recoding, alters
from mccmon.join.records import CHANGE, CODES, COUNTERS, CURSOR, ENTRY, NONE, Arrivals, Changes, Memory
from mccmon.join.remembered import Remembered
from mccmon.join.totals import JoinCounters
from mccmon.settings.changes import Layout
from mccmon.settings.task import TaskSettings

_CHANGES_AT_ONCE = 2**15
"""Few enough to stay in the processor's cache on their way to the windows."""
_INDEX_BYTES = 8
"""For each entry, at worst: the index doubles when it has as many entries as slots."""
_ENOUGH_ROOM = 1 / 8
_MOST_HALVINGS = 62
_SWEEPS_PER_HORIZON = 16


@dataclass(frozen=True, slots=True)
class JoinStatus:
    entries: int
    """One for each remembered id and model."""
    memory_bytes: int
    max_memory_bytes: int
    sample_ratio: float
    oldest: int | None
    """The time of the oldest remembered event."""
    waiting_predictions: int
    waiting_outcomes: int
    repeats: int
    corrections: int
    unsampled: int
    """Events passed over because their id is not in the sample."""
    forgotten: int
    contradictions: int = 0
    """Outcomes that gave an id another label than the one that stands, but were older than it."""
    contradictions_overruled: int = 0
    """Those from before the last `--relabel`."""


class _StoredCounters(msgspec.Struct):
    named: dict[str, int] = {}
    sampled_before: list[int] = []
    serials: list[int] = []


def bytes_per_entry(slices: int, weighted: bool) -> int:
    return ENTRY.itemsize + 2 * slices + 8 * weighted + _INDEX_BYTES


class Join:
    """A hash table with an entry for each id and model. Its rules are in `rules`.

    When it is full it forgets the ids past the horizon. If that is not enough it keeps half of the ids,
    chosen by their hash, and lets each count double.
    """

    def __init__(self, settings: TaskSettings, serials: Ints, totals: JoinCounters) -> None:
        """It keeps each model's number of pairs in `serials`. Call `count_as` next."""
        self._settings = settings
        self._capacity = 0
        # Reserved whole, so that it never has to be copied. The system lends pages only as they fill.
        rows = settings.join.max_memory // bytes_per_entry(0, weighted=False) + rules.ENTRIES_PER_EVENT
        entries, values, weights = (
            np.zeros(rows, ENTRY),
            np.zeros((rows, 0), "<u2"),
            np.zeros((rows, 0), "<f4"),
        )
        self._table = Table("join/entries", entries, values, weights)
        counters = np.zeros(1, COUNTERS)
        counters["oldest"] = NEVER
        counters["newest"] = counters["unremembered"] = counters["swept_at"] = NO_TIME
        changes = _CHANGES_AT_ONCE + rules.CHANGES_PER_EVENT + 2 * CODES
        self._memory = Memory(
            entries=entries,
            slices=values,
            weights=weights,
            heads=np.full(1024, -1, np.int32),
            serials=serials,
            sampled_before=np.full(_MOST_HALVINGS + 1, NO_TIME, "<i8"),
            counters=counters,
            model_totals=totals.by_model,
            class_totals=totals.by_class,
            cursor=np.zeros(1, CURSOR),
            changes=reserved(changes, CHANGE),
            change_slices=np.zeros((changes, 0), np.uint16),
            touched=reserved(changes, np.int32),
            champion=NONE,
            challenger=NONE,
            settling=False,
        )
        self._counters = counters[0]
        self._cursor = self._memory.cursor[0]
        self._moves = 0
        """Rises before entries move or their codes change, so that other threads can tell."""
        self._stored = Document("join/counters", _StoredCounters, _StoredCounters())

    @property
    def unremembered(self) -> int:
        """Everything that was counted at a later time still has its entry."""
        return int(self._counters["unremembered"])

    @property
    def waiting_outcomes(self) -> int:
        return int(self._counters["waiting_outcomes"])

    def count_as(self, layout: Layout, champion: int = NONE, challenger: int = NONE) -> None:
        """Give the entries the columns of this layout, and count by its rules from now on.

        New columns start empty. The slices of entries that exist must have been moved by `recode`.
        """
        _, values, weights = self._table.columns
        if values.shape[1] != len(layout.slices):
            values = np.zeros((len(values), len(layout.slices)), values.dtype)
        if weights.shape[1] != 2 * layout.weighted:
            weights = np.zeros((len(weights), 2 * layout.weighted), weights.dtype)
        self._hold(values, weights)
        settling = layout.settle_after is not None
        self._memory = self._memory._replace(champion=champion, challenger=challenger, settling=settling)
        self._capacity = self._settings.join.max_memory // bytes_per_entry(
            len(layout.slices), layout.weighted
        )

    def read(self, arrivals: Arrivals, order: Ints, now: int, overrule: bool = False) -> Iterator[Changes]:
        """Apply the events at these indexes, in this order.

        With `overrule` they are outcomes that win whatever their times, and only for the remembered ids.
        """
        if overrule:
            self._counters["contradictions_overruled"] = self._counters["contradictions"]
        self._relax_sampling(now)
        while len(order):
            if self._table.length >= self._capacity:
                yield from self._make_room(now)
            if self._table.length >= len(self._memory.heads):
                self._reindex()
            most = min(self._capacity, len(self._memory.heads))
            done = rules.join(
                self._memory, arrivals.records, arrivals.slices, order, most, _CHANGES_AT_ONCE, overrule
            )
            order = order[done:]
            yield self._collect()

    def recount(self, sign: int) -> Iterator[Changes]:
        """Retract all that is remembered, with -1. Then, with +1, count it again."""
        size = _CHANGES_AT_ONCE  # Each makes at most four changes, for which there is room.
        for start in range(0, self._table.length, size):
            rules.recount(self._memory, start, min(start + size, self._table.length), sign)
            yield self._collect()

    def as_changes(self) -> Iterator[Changes]:
        """All that is remembered, for a part that has yet to count it. The join's own counters stay."""
        counters = self._memory.counters.copy()
        yield from self.recount(+1)
        self._memory.counters[:] = counters

    def rewind(self, now: int) -> None:
        """Date at `now` whatever is dated later."""
        entries = self._memory.entries[: self._table.length]
        for name in ("predicted_at", "first_label_at", "last_label_at"):
            entries[name][(entries[name] > now) & (entries[name] < NEVER)] = now
        for name in ("newest", "unremembered", "swept_at"):
            self._counters[name] = min(self._counters[name], now)
        self._table.renumbered()

    def remembered(self) -> Remembered:
        join, moves = weakref.ref(self), self._moves  # An old snapshot must not keep all this memory alive.

        def memory() -> Memory | None:
            return alive._memory if (alive := join()) and alive._moves == moves else None

        return Remembered(
            memory, self._table.length, self.unremembered, bool(self._memory.sampled_before[0] > NO_TIME)
        )

    def mark_in_use(self, used: NamesInUse, now: int) -> None:
        """Those that have something waiting within the horizon."""
        upkeep.mark_waiting(self._memory, now - self._settings.join.horizon, used.models, used.values)

    def recode(self, recoding: Recoding) -> None:
        self._moves += 1
        if recoding.dropped_models:
            upkeep.doom_models(self._memory, recoding.models != np.arange(CODES))
            self._memory.serials[recoding.dropped_models] = 0
            self._sweep()
        if alters(recoding.classes):
            upkeep.recode_classes(self._memory, recoding.classes)
            self._sweep()
        unmoved = recoding.slices == tuple(range(len(self._settings.slices)))
        if not unmoved or any(map(alters, recoding.values)):
            old, length = self._memory.slices, self._table.length
            values = np.zeros((len(old), len(self._settings.slices)), old.dtype)
            values[:length] = NONE
            for column, (position, table) in enumerate(zip(recoding.slices, recoding.values, strict=True)):
                if position != NONE:
                    values[:length, position] = table[old[:length, column]]
            self._hold(values, self._memory.weights)

    def status(self) -> JoinStatus:
        length, counters = self._table.length, self._named_counters()
        oldest = counters.pop("oldest")
        return JoinStatus(
            entries=length,
            memory_bytes=length * self._table.row_bytes + self._memory.heads.nbytes,
            max_memory_bytes=int(self._settings.join.max_memory),
            sample_ratio=0.5**self._halvings,
            oldest=oldest if length else None,
            **{field.name: counters[field.name] for field in fields(JoinStatus) if field.name in counters},
        )

    def restore(self, stored: Stored) -> None:
        self._stored.restore(stored)
        if (counted := self._stored.value).named:
            for name, value in counted.named.items():
                self._counters[name] = value
            self._memory.sampled_before[:] = counted.sampled_before
            self._memory.serials[: len(counted.serials)] = counted.serials
        self._table.restore(stored)
        # With less memory than before, the table has grown past its capacity until the next event.
        self._table.reserve(self._table.length + rules.ENTRIES_PER_EVENT)
        entries, slices, weights = self._table.columns
        self._memory = self._memory._replace(entries=entries, slices=slices, weights=weights)
        self._cursor["entries"] = self._table.length
        self._reindex()

    def changes(self) -> Iterator[Change]:
        serials = np.trim_zeros(self._memory.serials, "b").tolist()
        self._stored.value = _StoredCounters(
            self._named_counters(), self._memory.sampled_before.tolist(), serials
        )
        yield from self._stored.changes()
        yield from self._table.changes()

    def saved(self) -> None:
        self._stored.saved()
        self._table.saved()

    @property
    def _halvings(self) -> int:
        return int(np.count_nonzero(self._memory.sampled_before == NEVER))

    def _named_counters(self) -> dict[str, int]:
        return dict(zip(COUNTERS.names or (), self._counters.item(), strict=True))

    def _cutoff(self, now: int) -> int:
        # Old events that are loaded in bulk age by their own time, or none would ever meet its partner.
        return min(now, int(self._counters["newest"])) - self._settings.join.horizon

    def _collect(self) -> Changes:
        entries, changes, touched = self._cursor.item()
        self._cursor["changes"] = self._cursor["touched"] = 0
        self._table.length = entries
        self._table.touch(self._memory.touched[:touched])
        return Changes(self._memory.changes[:changes], self._memory.change_slices[:changes])

    def _hold(self, values: Ints, weights: Floats) -> None:
        if values is not self._memory.slices or weights is not self._memory.weights:
            self._table.columns = self._memory.entries, values, weights
            self._table.renumbered()
            change_slices = np.zeros((len(self._memory.changes), values.shape[1]), np.uint16)
            self._memory = self._memory._replace(slices=values, weights=weights, change_slices=change_slices)

    def _make_room(self, now: int) -> Iterator[Changes]:
        self._forget_old_ids(now)
        while self._table.length > self._capacity * (1 - _ENOUGH_ROOM):
            yield from self.recount(-1)
            self._memory.sampled_before[self._halvings] = NEVER
            upkeep.doom_unsampled(self._memory, self._halvings)
            self._sweep()
            yield from self.recount(+1)

    def _forget_old_ids(self, now: int) -> None:
        self._counters["swept_at"] = now
        if self._counters["oldest"] < self._cutoff(now):
            upkeep.doom_older_than(self._memory, self._cutoff(now))
            self._sweep()

    def _relax_sampling(self, now: int) -> None:
        """Keep twice as many of the ids still to come, if memory has emptied."""
        due = self._counters["swept_at"] + self._settings.join.horizon // _SWEEPS_PER_HORIZON
        if self._memory.sampled_before[0] == NEVER and now >= due:
            self._forget_old_ids(now)
            if self._table.length < self._capacity / 4:
                self._memory.sampled_before[self._halvings - 1] = self._counters["newest"] + 1

    def _sweep(self) -> None:
        self._moves += 1
        upkeep.sweep(self._memory)
        self._table.length = int(self._cursor["entries"])
        self._table.renumbered()
        upkeep.reindex(self._memory)

    def _reindex(self) -> None:
        slots = max(len(self._memory.heads), 1 << self._table.length.bit_length())
        # The old index is released before the new one is written to, so both are never resident.
        self._memory = self._memory._replace(heads=np.empty(slots, np.int32))
        upkeep.reindex(self._memory)
