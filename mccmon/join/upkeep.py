"""Compiled loops that forget, recode and index the join's entries. They count nothing in the windows."""

from typing import Any

from mccmon.base.arrays import Ints
from mccmon.base.jit import loop
from mccmon.base.time import NEVER, NO_TIME
from mccmon.join.entries import (
    DOOMED,
    OWN_OUTCOME,
    SPARE,
    count_waiting,
    first_time,
    in_sample,
    is_pair,
    link,
    slot_of,
)
from mccmon.join.records import NONE, Memory


@loop
def reindex(memory: Memory) -> None:
    for slot in range(len(memory.heads)):
        memory.heads[slot] = -1
    for row in range(memory.cursor[0].entries):
        link(memory, row)


@loop
def doom_older_than(memory: Memory, cutoff: int) -> None:
    """Mark whole ids, since an entry left behind could pair a second time with a repeat."""
    counters = memory.counters[0]
    for old in range(memory.cursor[0].entries):
        id_ = memory.entries[old].id
        if memory.entries[old].flags & DOOMED or first_time(memory.entries[old]) >= cutoff:
            continue
        row = memory.heads[slot_of(memory, id_)]
        while row >= 0:
            entry = memory.entries[row]
            if entry.id == id_:
                entry.flags |= DOOMED
                counters.forgotten += 1
                count_waiting(memory, entry, -1)
                if entry.predicted != NONE:
                    last = entry.first_label_at if is_pair(entry) else NO_TIME
                    counters.unremembered = max(counters.unremembered, entry.predicted_at, last)
            row = entry.next


@loop
def doom_unsampled(memory: Memory, halvings: int) -> None:
    for entry in memory.entries[: memory.cursor[0].entries]:
        if not in_sample(entry.id, halvings):
            entry.flags |= DOOMED


@loop
def doom_models(memory: Memory, doomed: Any) -> None:
    """Mark these models' entries. One that may be the last to hold its id's outcome stays, for that alone."""
    for entry in memory.entries[: memory.cursor[0].entries]:
        if doomed[entry.model]:
            count_waiting(memory, entry, -1)
            if entry.actual == NONE or entry.flags & OWN_OUTCOME:
                entry.flags |= DOOMED
            else:
                entry.model, entry.predicted, entry.predicted_at = NONE, NONE, NEVER
                entry.serial, entry.flags = 0, SPARE


@loop
def recode_classes(memory: Memory, classes: Ints) -> None:
    """A prediction or label of a dropped class is as if it had never come."""
    for entry in memory.entries[: memory.cursor[0].entries]:
        predicted, actual = classes[entry.predicted], classes[entry.actual]
        if predicted == NONE != entry.predicted:
            entry.predicted_at, entry.serial = NEVER, 0
        if actual == NONE != entry.actual:
            entry.first_label_at, entry.last_label_at, entry.serial = NEVER, NO_TIME, 0
        entry.predicted, entry.actual = predicted, actual
        if predicted == actual == NONE:
            entry.flags |= DOOMED


@loop
def sweep(memory: Memory) -> None:
    """Close the ranks over the marked entries, in place."""
    kept, oldest = 0, NEVER
    for row in range(memory.cursor[0].entries):
        if memory.entries[row].flags & DOOMED:
            continue
        oldest = min(oldest, first_time(memory.entries[row]))
        memory.entries[kept] = memory.entries[row]
        for column in range(memory.slices.shape[1]):
            memory.slices[kept, column] = memory.slices[row, column]
        for column in range(memory.weights.shape[1]):
            memory.weights[kept, column] = memory.weights[row, column]
        kept += 1
    memory.cursor[0].entries, memory.counters[0].oldest = kept, oldest


@loop
def mark_waiting(memory: Memory, since: int, models: Any, values: Any) -> None:
    """Mark the models and slice values of the entries that have been without a partner since then."""
    for row in range(memory.cursor[0].entries):
        entry = memory.entries[row]
        if not is_pair(entry) and first_time(entry) >= since:
            models[entry.model] = True
            for column in range(memory.slices.shape[1] if entry.predicted != NONE else 0):
                values[column, memory.slices[row, column]] = True
