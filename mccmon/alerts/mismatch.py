"""Finds models whose predictions and outcomes spell their classes differently, such as yes/no and 1/0."""

from dataclasses import dataclass

import numpy as np

from mccmon.alerts.alert import listing
from mccmon.base.arrays import Bools, Ints
from mccmon.join.names import Names
from mccmon.stats.matrices import Margins, margins, sums
from mccmon.windows.cells import Breakdown

_LEAST_PAIRS = 20
_LEAST_SHARE = 0.05


@dataclass(frozen=True, slots=True)
class Mismatch:
    predicted: list[str]
    actual: list[str]

    @property
    def message(self) -> str:
        return (
            f"Predictions use the classes {listing(self.predicted)} but outcomes use {listing(self.actual)}, "
            "so MCC is withheld. Give the spellings as aliases under `classes`."
        )


def find_mismatches(lifetime: Breakdown, names: Names) -> dict[int, Mismatch]:
    rows, size = margins(lifetime.pairs), len(lifetime.model)
    actual, predicted = rows.actual_pairs, rows.predicted_pairs
    if predicted.all() or actual.all():
        return {}
    lopsided = _has_own_class(rows, actual, predicted, size) & _has_own_class(rows, predicted, actual, size)
    disjoint = (
        (sums(rows.matrix, actual > 0, size) == 2)
        & (sums(rows.matrix, predicted > 0, size) == 2)
        & (np.bincount(rows.matrix, minlength=size) == 4)
    )

    def classes(matrix: int, pairs: Ints) -> list[str]:
        return sorted(names.classes[code] for code in rows.cls[(rows.matrix == matrix) & (pairs > 0)])

    return {
        int(lifetime.model[matrix]): Mismatch(classes(matrix, predicted), classes(matrix, actual))
        for matrix in np.flatnonzero(lopsided | disjoint).tolist()
    }


def _has_own_class(rows: Margins, side: Ints, other_side: Ints, size: int) -> Bools:
    most = np.zeros(size)
    np.maximum.at(most, rows.matrix, side)
    outside_most_common = (sums(rows.matrix, side, size) - most)[rows.matrix]
    own = (other_side == 0) & (side >= _LEAST_PAIRS) & (side >= _LEAST_SHARE * outside_most_common)
    return sums(rows.matrix, own, size) > 0
