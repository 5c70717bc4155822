"""What one window holds at one moment, and the figures that follow from it. Nothing here ever changes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mccmon.base.arrays import Floats, Ints, Records
from mccmon.join.records import NONE
from mccmon.stats.comparison import Difference, difference
from mccmon.stats.figures import Figures, measure
from mccmon.stats.matrices import Matrices, adjusted, distinct, sums
from mccmon.windows.tally import CELL, COMPARISON, FIRST_SLICE, SCORE, WHOLE, select

NOTHING = np.empty(0, CELL)


def as_matrices(rows: Records, matrix: Ints, size: int) -> Matrices:
    actual, predicted = rows["actual"].astype(np.intp), rows["predicted"].astype(np.intp)
    return Matrices(size, matrix, actual, predicted, rows["count"], rows["weight"], rows["square"])


@dataclass(frozen=True)
class Breakdown:
    """A confusion matrix for each model and value that has pairs or predictions, sorted by their codes."""

    model: Ints
    value: Ints
    """A slice value's code, a score bin, or a timeline's bucket. 0 for whole models."""
    pairs: Matrices
    predictions: Matrices
    """Those made in the window, labelled or not; `actual` means nothing. `last_N` windows have none."""

    @classmethod
    def of(cls, rows: Records, values: Ints) -> "Breakdown":
        lowest = values.min(initial=0).astype(np.int64)
        keys, matrix = distinct(rows["model"].astype(np.int64) << 47 | values - lowest)
        is_pair = rows["actual"] != NONE
        pairs, predictions = (
            as_matrices(select(rows, kind), matrix[kind], len(keys)) for kind in (is_pair, ~is_pair)
        )
        return cls(keys >> 47, (keys & (1 << 47) - 1) + lowest, pairs, predictions)

    @cached_property
    def figures(self) -> Figures:
        return measure(self.pairs)

    @cached_property
    def adjusted(self) -> Matrices:
        """The pairs, with each predicted class scaled up to its share of all predictions."""
        return adjusted(self.pairs, self.predictions)

    @cached_property
    def adjusted_figures(self) -> Figures:
        return measure(self.adjusted)

    @cached_property
    def predicted(self) -> Floats:
        """For each matrix, how many predictions the window's stand for."""
        return sums(self.predictions.matrix, self.predictions.weight, len(self.model))


class Cells:
    """CELL rows, one for each cell in use. With `outcomes.default`, silence has been counted as pairs."""

    def __init__(self, rows: Records = NOTHING, silent: Records = NOTHING) -> None:
        self.rows = rows
        self.silent = silent
        """The part of `rows` that no outcome stands behind."""
        self._breakdowns: dict[int, Breakdown] = {}

    @property
    def models(self) -> Breakdown:
        return self._by(WHOLE)

    @property
    def scores(self) -> Breakdown:
        """Predictions without a score are left out. It is kept up only while a task has two classes."""
        return self._by(SCORE)

    def slice(self, index: int) -> Breakdown:
        return self._by(FIRST_SLICE + index)

    @cached_property
    def comparison(self) -> Difference | None:
        """The challenger's MCC minus the champion's, on the ids that both predicted."""
        rows = select(self.rows, (self.rows["facet"] == COMPARISON) & (self.rows["actual"] != NONE))
        actual, champion, challenger = (rows[key].astype(np.intp) for key in ("actual", "predicted", "value"))
        if not len(rows):
            return None
        return difference(actual, champion, challenger, rows["count"], rows["weight"], rows["square"])

    def _by(self, facet: int) -> Breakdown:
        if facet not in self._breakdowns:
            rows = select(self.rows, self.rows["facet"] == facet)
            self._breakdowns[facet] = Breakdown.of(rows, rows["value"])
        return self._breakdowns[facet]


@dataclass(frozen=True)
class Timeline:
    """Whole models' CELL rows, still apart by bucket. Bucket b starts at the time `b * step`."""

    step: int
    rows: Records
