"""Cells and observations on their way from the shards to the leader, as rows of one tally.

A cell's bucket is its time. An observation's is its time to the second plus `_OBSERVED`, and the digits under
the second say when its prediction was made: which grain that time has, and how many grains earlier it is.
"""

import numpy as np

from mccmon.base.arrays import Bools, Ints, Records
from mccmon.base.time import SECOND
from mccmon.events import ABSENT, Coded
from mccmon.join.names import OTHER_VALUE, REFUSED, NamesByCode, Vocabularies, Vocabulary
from mccmon.join.records import NONE
from mccmon.windows.observations import GRAINS, Observations
from mccmon.windows.tally import CELL, COMPARISON, FIRST_SLICE, SKIP, WHOLE, Tally, select
from mccmon.windows.window import Delta

_OBSERVED = 2**40 * SECOND
_PER_GRAIN = 100_000
_GRAINS = np.array(GRAINS)
_FORMAT_1 = 0xFFFF
"""The facet of observations in format 1, with their total delay in `square`. Some may still be queued."""


def add_rows(tally: Tally, delta: Delta, observations: Observations) -> None:
    tally.add(delta.rows, delta.times)
    seen, rows = observations.records, np.zeros(len(observations.records), CELL)
    for name in ("model", "actual", "predicted", "count", "weight", "square"):
        rows[name] = seen[name]
    grain = _GRAINS[seen["grain"]]
    earlier = (seen["time"] // grain - seen["predicted_at"] // grain).clip(0, _PER_GRAIN - 1)
    buckets = _OBSERVED + seen["time"] // SECOND * SECOND + _PER_GRAIN * seen["grain"].astype(int) + earlier
    tally.add(rows, buckets)
    for index, values in enumerate(observations.slices.T):
        rows["facet"], rows["value"] = FIRST_SLICE + index, values
        tally.add(rows, np.where(values == NONE, SKIP, buckets))


def times_of(rows: Records) -> Ints:
    buckets = rows["bucket"]
    return np.where(buckets > _OBSERVED // 2, (buckets - _OBSERVED) // SECOND * SECOND, buckets)


def are_events(rows: Records) -> Bools:
    """The rows that count each prediction and each pair once."""
    found: Bools = (rows["bucket"] > _OBSERVED // 2) & (rows["facet"] == WHOLE) | (rows["facet"] == _FORMAT_1)
    return found


def split_rows(rows: Records, slices: int) -> tuple[Delta, Observations]:
    observed = (rows["bucket"] > _OBSERVED // 2) | (rows["facet"] == _FORMAT_1)
    cells, seen = select(rows, ~observed), select(rows, observed)
    times, (grain, earlier) = times_of(seen), np.divmod(seen["bucket"] % SECOND, _PER_GRAIN)
    predicted_at = (times // _GRAINS[grain] - earlier) * _GRAINS[grain]
    if (old := seen["facet"] == _FORMAT_1).any():
        predicted_at[old] -= (SECOND * seen["square"][old] / seen["count"][old]).astype(np.int64)
        seen["facet"][old], seen["square"][old] = WHOLE, seen["weight"][old] ** 2 / seen["count"][old]
    return Delta(cells, cells["bucket"].copy()), Observations.of_cells(seen, times, predicted_at, slices)


def name_columns(rows: Records, names: NamesByCode) -> tuple[Coded, list[Coded]]:
    """The rows' models, and for each slice their values."""
    slices = [
        _coded(np.where(rows["facet"] == FIRST_SLICE + index, rows["value"], NONE), values)
        for index, values in enumerate(names.slice_values)
    ]
    return _coded(rows["model"], names.models), slices


def translated(rows: Records, names: NamesByCode, vocabularies: Vocabularies) -> Records:
    """A shard's rows in the leader's codes."""
    rows, (models, slices) = rows.copy(), name_columns(rows, names)
    rows["model"] = _encode(vocabularies.models, models)
    for side in ("actual", "predicted"):
        rows[side] = _encode(vocabularies.classes, _coded(rows[side], names.classes))
    compared = rows["facet"] == COMPARISON
    rows["value"][compared] = _encode(vocabularies.classes, _coded(rows["value"][compared], names.classes))
    for vocabulary, values in zip(vocabularies.slices, slices, strict=True):
        np.copyto(rows["value"], _encode(vocabulary, values, OTHER_VALUE), where=values.codes != ABSENT)
    refused = [rows[column] == REFUSED for column in ("model", "actual", "predicted", "value")]
    return select(rows, ~np.any(refused, axis=0))


def _coded(codes: Ints, names: tuple[str, ...]) -> Coded:
    return Coded(np.where(codes == NONE, ABSENT, codes.astype(np.int32)), names)


def _encode(vocabulary: Vocabulary, column: Coded, refused: int = REFUSED) -> Ints:
    vocabulary.learn(column)
    return vocabulary.encode(column, NONE, refused)
