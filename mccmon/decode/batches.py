"""Messages that hold a batch: a list of predictions or labels, with one event for each row."""

from dataclasses import dataclass

import numpy as np

from mccmon.base.arrays import Bools, Ints
from mccmon.decode.flaws import Flaw, Verdicts
from mccmon.decode.mapping import Found
from mccmon.decode.packed import elements, sizes
from mccmon.decode.values import LIST, NULL, Values


@dataclass(frozen=True, slots=True)
class BatchRows:
    """Where each event stood in its document."""

    row: Ints
    count: Ints
    """The rows that share this event's id: 1 where each has its own."""


def split_batches(found: Found, verdicts: Verdicts) -> tuple[Found, BatchRows | None]:
    """One event for each row. A list of the batch's length gives each a value, and the rest is shared."""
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
        BatchRows(row, np.where(own_ids, 1, count)[document]),
    )


def _rows(values: Values) -> Ints:
    """The rows that each value stands for, or -1 for no value."""
    return np.where(values.kind == LIST, sizes(values), np.where(values.kind > NULL, 1, -1))


def _holds_lists(values: Values) -> Bools:
    items, size = elements(values)
    found = size > 0
    found[found] = items.kind[(size.cumsum() - size)[found]] == LIST
    return found
