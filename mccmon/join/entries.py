"""Steps that the join's kernels share: finding an entry, and telling what it holds."""

from typing import Any

import numpy as np

from mccmon.base.jit import step
from mccmon.base.time import NEVER
from mccmon.join.records import NONE, RETRACTED, Memory

OWN_OUTCOME = 1
"""An outcome that names this entry's model has been applied."""
SPARE = 2
"""The outcome already has a partner in another entry, so it is not waiting."""
DOOMED = 4


@step
def slot_of(memory: Memory, id_: Any) -> Any:
    # Mixed again, because sampling and sharding each leave only ids with some bits in common.
    return ((id_ * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)) & np.uint64(len(memory.heads) - 1)


@step
def link(memory: Memory, row: int) -> None:
    slot = slot_of(memory, memory.entries[row].id)
    memory.entries[row].next = memory.heads[slot]
    memory.heads[slot] = row


@step
def halvings_at(memory: Memory, time: int) -> int:
    halvings = 0
    while time < memory.sampled_before[halvings]:
        halvings += 1
    return halvings


@step
def in_sample(id_: Any, halvings: int) -> Any:
    return (id_ >> np.uint64(1)) >> np.uint64(63 - halvings) == 0


@step
def first_time(entry: Any) -> Any:
    if entry.predicted == NONE and entry.first_label_at == NEVER:
        return entry.last_label_at
    return min(entry.predicted_at, entry.first_label_at)


@step
def is_pair(entry: Any) -> Any:
    return entry.predicted != NONE and entry.actual < RETRACTED


@step
def count_waiting(memory: Memory, entry: Any, sign: int) -> None:
    if entry.predicted != NONE:
        if entry.actual >= RETRACTED:
            memory.counters[0].waiting_predictions += sign
    elif entry.actual < RETRACTED and not entry.flags & SPARE:
        memory.counters[0].waiting_outcomes += sign


@step
def find(memory: Memory, id_: Any, model: int) -> tuple[int, int]:
    """The model's entry for an id, and another that holds only outcomes for all models; -1 for none."""
    own = shared = -1
    row = int(memory.heads[slot_of(memory, id_)])
    while row >= 0:
        entry = memory.entries[row]
        if entry.id == id_:
            if entry.model == model:
                own = row
            elif not entry.flags & OWN_OUTCOME:
                shared = row
        row = entry.next
    return own, shared
