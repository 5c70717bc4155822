"""Lists in a message: the rows of a batch, and vectors of probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mccmon.base.arrays import Bools, Floats, Ints
from mccmon.decode.flaws import Flaw, Verdicts
from mccmon.decode.mapping import Found
from mccmon.decode.numbers import numbers
from mccmon.decode.packed import elements, pack, sizes
from mccmon.decode.values import INTEGER, LIST, NULL, Values

_SUM_TOLERANCE = 0.02
"""Probabilities are often rounded for the log."""


@dataclass(frozen=True, slots=True)
class BatchRows:
    """Where each event stood in its document."""

    document: Ints
    row: Ints
    count: Ints
    """The rows that share this event's id: 1 where each has its own."""


def split_batches(found: Found, verdicts: Verdicts) -> tuple[Found, BatchRows | None]:
    """One event for each row. A list of the batch's length gives a value to each, and anything else to all."""
    prediction, label, vectors = (found.fields[name] for name in ("prediction", "label", "probabilities"))
    many_vectors = _holds_lists(vectors) if vectors.holds(LIST) else None
    if not (prediction.holds(LIST) or label.holds(LIST) or (many_vectors is not None and many_vectors.any())):
        return found, None
    predicted = _rows(prediction)
    if many_vectors is not None:
        predicted = np.where(
            predicted >= 0, predicted, np.where(many_vectors, sizes(vectors), _rows(vectors).clip(-1, 1))
        )
    labelled = _rows(label)
    verdicts.reject(
        (predicted >= 0) & (labelled >= 0) & (predicted != labelled), Flaw.BATCH_LENGTH, "`label`"
    )
    count = np.where(verdicts.kept, np.abs(np.maximum(predicted, labelled)), 0)
    document = np.arange(len(count)).repeat(count)
    row = np.arange(len(document)) - (count.cumsum() - count)[document]
    verdicts.spread(document)

    def spread(values: Values, allowed: Bools | None = None) -> Values:
        if not values.holds(LIST):
            return values[document]
        items, size = elements(values)
        events = np.flatnonzero((size == count if allowed is None else allowed & (size == count))[document])
        return values[document].replaced(
            events, items[(size.cumsum() - size)[document[events]] + row[events]]
        )

    fields = {name: spread(v, many_vectors if v is vectors else None) for name, v in found.fields.items()}
    own_ids = np.any([values.kind == LIST for values in found.ids], axis=0)
    withdrawn = None if found.withdrawn is None else found.withdrawn[document]
    return (
        Found(fields, list(map(spread, found.ids)), list(map(spread, found.slices)), withdrawn),
        BatchRows(document, row, np.where(own_ids, 1, count)[document]),
    )


def _rows(values: Values) -> Ints:
    """The rows that each value stands for, or -1 for no value."""
    return np.where(values.kind == LIST, sizes(values), np.where(values.kind > NULL, 1, -1))


def _holds_lists(values: Values) -> Bools:
    items, size = elements(values)
    found = size > 0
    found[found] = items.kind[(size.cumsum() - size)[found]] == LIST
    return found


def read_vectors(
    values: Values, classes: Sequence[str] | None, threshold: float | None, raw_scores: bool = False
) -> tuple[Values, Floats]:
    """In place of each vector, the class of its largest number. A vector of one is that value itself.

    Also the score: of two classes the second's probability, and of more the largest.
    """
    items, size = elements(values)
    first = size.cumsum() - size
    score = np.full(len(values), np.nan)
    single, rows = np.flatnonzero(size == 1), np.flatnonzero(size > 1)
    values = values.marked(values.kind == LIST, Flaw.BAD_VECTOR).replaced(single, items[first[single]])
    if not len(rows):
        return values, score
    number = numbers(items)[0][(size > 1).repeat(size)]
    size = size[rows]
    first = size.cumsum() - size
    with np.errstate(invalid="ignore", over="ignore"):
        largest, total = np.maximum.reduceat(number, first), np.add.reduceat(number, first)
    probable = (np.minimum.reduceat(number, first) >= 0) & (np.abs(total - 1) <= _SUM_TOLERANCE)
    valid = (np.isfinite(total) if raw_scores else probable) & (size == len(classes) if classes else True)
    at_largest = np.where(number == largest.repeat(size), np.arange(len(number)), len(number))
    position = np.minimum.reduceat(at_largest, first) - first
    if threshold is not None:
        position = np.where(size == 2, reaches(number[first + 1], threshold), position)
    score[rows] = np.where(probable, np.where(size == 2, number[first + 1], largest), np.nan)
    return values.replaced(rows[valid], classes_at(position[valid], classes)), score


def classes_at(position: Ints, classes: Sequence[str] | None) -> Values:
    return pack(classes)[position] if classes else Values.numbers(INTEGER, position)


def reaches(score: Floats, threshold: float) -> Bools:
    """Compared as float32, so that 0.22 reaches 0.22 in whichever width it was stored."""
    with np.errstate(over="ignore"):
        return score.astype(np.float32) >= np.float32(threshold)
