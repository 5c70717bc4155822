"""Messages that hold a batch: a list of predictions or labels, with one event for each row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mccmon.base.arrays import Bools, Ints
from mccmon.decode.fields.conventions import Ambiguity, Conventions
from mccmon.decode.fields.predictions import adding_up_to_one
from mccmon.decode.paths.mapping import Found
from mccmon.decode.paths.needed import SIDES
from mccmon.decode.rejects import RejectReason, Rejects
from mccmon.decode.values.column import FLOAT, LIST, MISSING, NULL, Values
from mccmon.decode.values.numbers import numbers
from mccmon.decode.values.packed import elements, lists_of, sizes

_NONE = -1
"""The rows of a field that is absent. A document with no class at all still makes one, to be judged."""
_BATCHES, _DOUBTS = Ambiguity("lists"), Ambiguity("lists that add up to 1")
_BY_CHANCE = 10
"""So many batches of classes in a row add up to 1 at most once in a thousand."""


@dataclass(frozen=True, slots=True)
class BatchRows:
    """Where each event stood in its document."""

    row: Ints
    count: Ints
    """The rows that share this event's id: 1 where each has its own."""


def set_vectors_apart(found: Found, lists: str, conventions: Conventions, rejects: Rejects) -> None:
    """Tell a list with a number for each class from a batch, by making the former a batch of one."""
    fields = found.fields
    if lists == "batches" or not any(fields[side].holds(LIST) for side in SIDES):
        return
    if lists == "vectors":
        for side in SIDES:
            fields[side] = _as_one_row(fields[side], ~_holds_lists(fields[side]))
        return
    prediction, label = fields["prediction"], fields["label"]
    # No batch has a single label, and whole numbers are more likely its classes than probabilities.
    vector = label.present & (label.kind != LIST) & ~_is_blank(label)
    if vector.any():
        vector &= adding_up_to_one(prediction) & (_first_kinds(prediction) == FLOAT)
        fields["prediction"] = _as_one_row(prediction, vector)
    if not conventions.answers(_BATCHES):
        _doubt_batches(found, rejects.kept & ~vector, conventions, rejects)


def _doubt_batches(found: Found, rows: Bools, conventions: Conventions, rejects: Rejects) -> None:
    """`[0, 1]` is a batch of two, unless the source's lists add up to 1 so often that it is no chance."""
    sides = [found.fields[side] for side in SIDES]
    listed = rows & np.any([sizes(values) > 0 for values in sides], axis=0)
    plain = [(sizes(values) > 0) & ~adding_up_to_one(values) for values in sides]
    batch = listed & np.any([*plain, *(ids.kind == LIST for ids in found.ids)], axis=0)
    _, doubtful = conventions.decide(_BATCHES, {"batches": batch}, listed & ~batch)
    rejects.reject(
        conventions.beyond(_DOUBTS, doubtful, _BY_CHANCE), RejectReason.AMBIGUOUS_LIST, "the message"
    )


def lists_in_doubt(files: Sequence[Conventions]) -> bool:
    """Whether finished files held lists that add up to 1, and none that shows them to be batches."""
    return any(each.count(_DOUBTS) for each in files) and not any(each.answers(_BATCHES) for each in files)


def _as_one_row(values: Values, wanted: Bools) -> Values:
    rows = np.flatnonzero(wanted & (sizes(values) > 1))
    return values.replaced(rows, lists_of(values[rows], np.ones(len(rows), np.int64)))


def split_batches(found: Found, rejects: Rejects) -> tuple[Found, BatchRows | None]:
    """One event for each row. A list of the batch's length gives each a value, and the rest is shared."""
    prediction, label, vectors = (found.fields[name] for name in ("prediction", "label", "probabilities"))
    if not any(values.holds(LIST) for values in (prediction, label, vectors)):
        return found, None
    label = label.marked(_is_blank(label), NULL)
    many_vectors = _holds_lists(vectors)
    predicted = np.where(many_vectors, sizes(vectors), np.where(vectors.present, 1, _NONE))
    predicted, labelled = np.where(prediction.present, _rows(prediction), predicted), _rows(label)
    unequal = (predicted != _NONE) & (labelled != _NONE) & (predicted != labelled)
    rejects.reject(unequal, RejectReason.BATCH_LENGTH, "`label`")
    count = np.where(rejects.kept, np.abs(np.maximum(predicted, labelled)), 0)
    document = np.arange(len(count)).repeat(count)
    row = np.arange(len(document)) - (count.cumsum() - count)[document]
    rejects.spread(document)
    batches = (prediction.kind == LIST) | (label.kind == LIST) | many_vectors

    def spread(values: Values, allowed: Bools = batches) -> Values:
        if values.absent:
            return Values.missing(len(document))
        if not values.holds(LIST):
            return values[document]
        items, size = elements(values)
        events = np.flatnonzero((allowed & (size == count))[document])
        return values[document].replaced(
            events, items[(size.cumsum() - size)[document[events]] + row[events]]
        )

    fields = {
        name: spread(values, many_vectors if name == "probabilities" else batches)
        for name, values in (found.fields | {"label": label}).items()
    }
    own_ids = np.any([values.kind == LIST for values in found.ids], axis=0)
    withdrawn = None if found.withdrawn is None else found.withdrawn[document]
    return (
        Found(fields, list(map(spread, found.ids)), list(map(spread, found.slices)), withdrawn),
        BatchRows(row, np.where(own_ids, 1, count)[document]),
    )


def _rows(values: Values) -> Ints:
    """The rows that each value stands for."""
    return np.where(values.kind == LIST, sizes(values), np.where(values.present, 1, _NONE))


def _is_blank(values: Values) -> Bools:
    number, other = numbers(values)
    return np.where(values.kind == LIST, sizes(values) == 0, values.present & np.isnan(number) & ~other)


def _holds_lists(values: Values) -> Bools:
    holds: Bools = _first_kinds(values) == LIST
    return holds


def _first_kinds(values: Values) -> Ints:
    """The kind of each list's first element."""
    items, size = elements(values)
    kinds = np.full(len(size), MISSING)
    kinds[size > 0] = items.kind[(size.cumsum() - size)[size > 0]]
    return kinds
