"""The rules of the join, as compiled loops over its entries.

An entry holds one model's prediction for an id, and the outcome that applies to it. Every rule takes an
earliest or a latest, so neither order nor repetition matters. Whatever changes an entry first retracts
what it had counted, and then counts it anew.

Once an id has an outcome for all models, one of its entries holds just that outcome (it lacks the flag
OWN_OUTCOME), and a model that predicts later copies it from there.
"""

from typing import Any

from mccmon.base.arrays import Ints, Records
from mccmon.base.jit import loop, prefetch, step
from mccmon.base.time import DAY, NEVER, NO_TIME, SECOND
from mccmon.join.entries import (
    OWN_OUTCOME,
    SPARE,
    count_waiting,
    find,
    first_time,
    halvings_at,
    in_sample,
    is_pair,
    link,
    slot_of,
)
from mccmon.join.records import NONE, RETRACTED, REVISED, REVISED_LATE, Memory

_OF_PREDICTION, _OF_OUTCOME = 0, 1
_NEW, _REPEAT, _CONTRADICTION, _CORRECTION = range(4)
"""What an outcome is to an entry. Where it labels several, the last of these is what it counts as."""
_AHEAD = 8
CHANGES_PER_EVENT = 8
"""At most this many, and two more for each model that the event labels."""
ENTRIES_PER_EVENT = 2


@step
def _emit(memory: Memory, row: int, sign: int, labelled: bool, fresh: bool) -> Any:
    """Count an entry's prediction, or its pair. With a sign of -1, retract it."""
    entry, cursor = memory.entries[row], memory.cursor[0]
    change = memory.changes[cursor.changes]
    for column in range(memory.slices.shape[1]):
        memory.change_slices[cursor.changes, column] = memory.slices[row, column]
    cursor.changes += 1
    change.model, change.predicted, change.score = entry.model, entry.predicted, entry.score
    change.sign, change.fresh, change.revision, change.rival = sign, fresh, 0, NONE
    change.time, change.actual, change.serial, change.delay = entry.predicted_at, NONE, 0, 0.0
    change.id, change.predicted_at = entry.id, entry.predicted_at
    since, weight = entry.predicted_at, 1.0
    if labelled:
        change.actual, change.serial = entry.actual, entry.serial
        change.delay = max(entry.first_label_at - entry.predicted_at, 0) * (1 / SECOND)
        since = min(since, entry.first_label_at)
        if not memory.settling:
            change.time = entry.first_label_at
        for column in range(memory.weights.shape[1]):
            if memory.weights[row, column] > 0:
                weight = memory.weights[row, column]
    change.weight = weight * (1 << halvings_at(memory, since)) if entry.id else weight
    return change


@step
def _count_pair(memory: Memory, row: int, sign: int) -> None:
    entry = memory.entries[row]
    count_waiting(memory, entry, sign)
    if is_pair(entry):
        fresh = entry.serial == 0
        if fresh:
            memory.serials[entry.model] += 1
            entry.serial = memory.serials[entry.model]
            totals = memory.class_totals[entry.actual]
            totals.labels += 1
            totals.seconds += max(entry.first_label_at - entry.predicted_at, 0) * (1 / SECOND)
        _emit(memory, row, sign, True, fresh)


@step
def _count_prediction(memory: Memory, row: int, sign: int, fresh: bool) -> None:
    if memory.entries[row].predicted != NONE:
        _emit(memory, row, sign, False, fresh)


@step
def _count_comparison(memory: Memory, id_: Any, sign: int) -> None:
    row, rival_row = find(memory, id_, memory.champion)[0], find(memory, id_, memory.challenger)[0]
    if row < 0 or rival_row < 0:
        return
    entry, rival = memory.entries[row], memory.entries[rival_row]
    if entry.predicted != NONE and rival.predicted != NONE:
        for kind in range(2 if is_pair(entry) and entry.actual == rival.actual else 1):
            change = _emit(memory, row, sign, kind == _OF_OUTCOME, False)
            change.rival, change.serial = rival.predicted, 0
            # Both predictions must be in the sample, so the earlier of them sets the weight.
            since = first_time(entry) if kind == _OF_OUTCOME else entry.predicted_at
            change.weight *= 1 << max(0, halvings_at(memory, rival.predicted_at) - halvings_at(memory, since))


@step
def _touch(memory: Memory, row: int) -> None:
    memory.touched[memory.cursor[0].touched] = row
    memory.cursor[0].touched += 1


@step
def _append(memory: Memory, id_: Any, model: int, shared: int) -> int:
    """A new entry without a prediction. It starts with the outcome of the entry `shared`, if there is one."""
    row: int = memory.cursor[0].entries
    entry = memory.entries[row]
    entry.id, entry.model, entry.flags, entry.serial = id_, model, 0, 0
    entry.predicted, entry.predicted_at = NONE, NEVER
    entry.actual, entry.first_label_at, entry.last_label_at = NONE, NEVER, NO_TIME
    if shared >= 0 and memory.entries[shared].actual != NONE:
        source = memory.entries[shared]
        entry.actual, entry.flags = source.actual, SPARE
        entry.first_label_at, entry.last_label_at = source.first_label_at, source.last_label_at
    if memory.weights.shape[1]:
        memory.weights[row, _OF_PREDICTION] = 0
        memory.weights[row, _OF_OUTCOME] = memory.weights[shared, _OF_OUTCOME] if shared >= 0 else 0
    if id_:  # A pair without an id is counted from here, and the next entry overwrites it.
        memory.cursor[0].entries += 1
        link(memory, row)
    return row


@step
def _set_prediction(memory: Memory, row: int, event: Any, slices: Ints) -> None:
    entry = memory.entries[row]
    fresh = entry.predicted == NONE
    totals = memory.model_totals[event.model]
    if fresh:
        totals.predictions += 1
        totals.seconds += event.time * (1 / SECOND)
    else:
        totals.repeats += 1
        totals.conflicts += event.predicted != entry.predicted
        memory.counters[0].repeats += 1
        if event.time >= entry.predicted_at:
            return
    _count_prediction(memory, row, -1, False)
    _count_pair(memory, row, -1)
    entry.model, entry.predicted, entry.predicted_at = event.model, event.predicted, event.time
    entry.score = event.score
    for column in range(len(slices)):
        memory.slices[row, column] = slices[column]
    if memory.weights.shape[1]:
        memory.weights[row, _OF_PREDICTION] = event.weight
    _count_prediction(memory, row, 1, fresh)
    _count_pair(memory, row, 1)
    _touch(memory, row)


@step
def _set_outcome(memory: Memory, row: int, event: Any) -> int:
    entry = memory.entries[row]
    known, differs = entry.actual != NONE, event.actual != entry.actual
    earliest = event.label_time < entry.first_label_at and event.actual != RETRACTED
    latest = event.label_time >= entry.last_label_at
    relabels = latest and differs
    reweighs = latest and memory.weights.shape[1] > 0 and memory.weights[row, _OF_OUTCOME] != event.weight
    recount = earliest or relabels or reweighs
    is_late = entry.first_label_at == entry.last_label_at < event.label_time - DAY
    first = memory.cursor[0].changes
    if recount:
        _count_pair(memory, row, -1)
    if recount or event.label_time > entry.last_label_at:
        _touch(memory, row)
    if earliest:
        entry.first_label_at = event.label_time
    if latest:
        entry.actual, entry.last_label_at = event.actual, event.label_time
    if reweighs:
        memory.weights[row, _OF_OUTCOME] = event.weight
    if recount:
        _count_pair(memory, row, 1)
    if memory.cursor[0].changes == first + 2:
        for index in (first, first + 1):
            memory.changes[index].revision = REVISED_LATE if is_late else REVISED
    if not known:
        return _NEW
    return _CORRECTION if relabels else _CONTRADICTION if differs else _REPEAT


@step
def _predict(memory: Memory, event: Any, slices: Ints) -> None:
    own, shared = find(memory, event.id, event.model)
    if own < 0:
        vacant = shared >= 0 and memory.entries[shared].model == NONE
        own = shared if vacant else _append(memory, event.id, event.model, shared)
    _set_prediction(memory, own, event, slices)


@step
def _label_one_model(memory: Memory, event: Any) -> int:
    own, shared = find(memory, event.id, event.labelled_model)
    if own < 0:
        own = _append(memory, event.id, event.labelled_model, shared)
    entry = memory.entries[own]
    if not entry.flags & OWN_OUTCOME:
        if shared < 0 and entry.actual != NONE:
            _append(memory, event.id, NONE, own)
        entry.flags |= OWN_OUTCOME
        _touch(memory, own)
    return _set_outcome(memory, own, event)


@step
def _label_all_models(memory: Memory, event: Any) -> int:
    found = shared = False
    kind = _NEW
    row = int(memory.heads[slot_of(memory, event.id)])
    while row >= 0:
        entry = memory.entries[row]
        if entry.id == event.id:
            found, shared = True, shared or not entry.flags & OWN_OUTCOME
            kind = max(kind, _set_outcome(memory, row, event))
        row = entry.next
    if not shared:
        row = _append(memory, event.id, NONE, -1)
        memory.entries[row].flags = SPARE if found else 0
        _set_outcome(memory, row, event)
    return kind


@step
def _admit(memory: Memory, id_: Any, time: int) -> bool:
    counters = memory.counters[0]
    counters.newest = max(counters.newest, time)
    if not in_sample(id_, halvings_at(memory, time)):
        counters.unsampled += 1
        return False
    counters.oldest = min(counters.oldest, time)
    return True


@step
def _apply(memory: Memory, event: Any, slices: Ints) -> None:
    if memory.champion != NONE:
        _count_comparison(memory, event.id, -1)
    if event.predicted != NONE and _admit(memory, event.id, event.time):
        _predict(memory, event, slices)
    if event.actual != NONE and _admit(memory, event.id, event.label_time):
        of_all = event.labelled_model == NONE
        kind = _label_all_models(memory, event) if of_all else _label_one_model(memory, event)
        counters = memory.counters[0]
        counters.repeats += kind == _REPEAT
        counters.corrections += kind == _CORRECTION
        counters.contradictions += kind == _CONTRADICTION
    if memory.champion != NONE:
        _count_comparison(memory, event.id, 1)


@step
def _apply_without_id(memory: Memory, event: Any, slices: Ints) -> None:
    if is_pair(event):
        row = _append(memory, event.id, event.model, -1)
        _set_prediction(memory, row, event, slices)
        _set_outcome(memory, row, event)
        counters = memory.counters[0]
        counters.unremembered = max(counters.unremembered, event.time, event.label_time)


@step
def _overrule(memory: Memory, event: Any) -> bool:
    """Date an outcome after each remembered one that it differs from. Returns whether there is any."""
    differs = False
    row = int(memory.heads[slot_of(memory, event.id)])
    while row >= 0:
        entry = memory.entries[row]
        applies = entry.id == event.id and (
            event.labelled_model == NONE or event.labelled_model == entry.model
        )
        if applies and entry.actual != event.actual:
            differs, event.label_time = True, max(event.label_time, entry.last_label_at + 1)
        row = entry.next
    return differs


@step
def _look_ahead(memory: Memory, soon: Any, later: Any, last: Any) -> None:
    """Fetch a coming id's slot, then its first entry, then its second, each `_AHEAD` ids apart."""
    prefetch(memory.heads, slot_of(memory, last.id))
    prefetch(memory.entries, memory.heads[slot_of(memory, later.id)])
    first = memory.heads[slot_of(memory, soon.id)]
    prefetch(memory.entries, memory.entries[max(first, 0)].next)
    prefetch(memory.slices, first * memory.slices.shape[1])


@loop
def join(
    memory: Memory,
    events: Records,
    slices: Ints,
    order: Ints,
    most_entries: int,
    most_changes: int,
    overrule: bool,
) -> int:
    """Apply events until the entries or the changes reach their bound. Returns how many were applied."""
    cursor = memory.cursor[0]
    for done in range(len(order)):
        if cursor.entries >= most_entries or max(cursor.changes, cursor.touched) >= most_changes:
            return done
        if done + 5 * _AHEAD < len(order):
            prefetch(events, order[done + 5 * _AHEAD])
            prefetch(slices, order[done + _AHEAD] * slices.shape[1])
            soon, later, last = order[done + _AHEAD], order[done + 2 * _AHEAD], order[done + 3 * _AHEAD]
            _look_ahead(memory, events[soon], events[later], events[last])
        event = events[order[done]]
        if overrule and not _overrule(memory, event):
            continue
        if event.id:
            _apply(memory, event, slices[order[done]])
        else:
            _apply_without_id(memory, event, slices[order[done]])
    return len(order)


@loop
def recount(memory: Memory, start: int, stop: int, sign: int) -> None:
    """Count all that these entries stand for, or retract it."""
    for row in range(start, stop):
        entries, entry = memory.entries, memory.entries[row]
        if memory.champion != NONE and row + 3 * _AHEAD < stop:
            _look_ahead(memory, entries[row + _AHEAD], entries[row + 2 * _AHEAD], entries[row + 3 * _AHEAD])
        _count_prediction(memory, row, sign, False)
        _count_pair(memory, row, sign)
        if entry.model == memory.champion != NONE:
            _count_comparison(memory, entry.id, sign)


@loop
def recall(
    memory: Memory, first: int, last: int, models: Any, start: int, end: int, predictions: bool
) -> int:
    """Describe what these models predicted in a range of time, and change no entry. Returns the changes."""
    memory.cursor[0].changes = 0
    for row in range(first, last):
        entry = memory.entries[row]
        if entry.predicted != NONE and start <= entry.predicted_at < end and models[entry.model]:
            if predictions:
                _emit(memory, row, 1, False, False)
            if is_pair(entry):
                _emit(memory, row, 1, True, False)
    return int(memory.cursor[0].changes)
