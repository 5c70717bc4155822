"""What one window holds at one moment, and the figures that follow from it. Nothing here ever changes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mccmon.base.arrays import Bools, Ints, Records
from mccmon.join.records import NONE
from mccmon.settings.task import TaskSettings
from mccmon.settings.windows import ALL
from mccmon.stats.clustering import Bucketed, design_effects
from mccmon.stats.comparison import Difference, difference
from mccmon.stats.figures import Figures, measure
from mccmon.stats.matrices import Floats, Matrices, distinct, sums
from mccmon.windows.tally import CELL, COMPARISON, FIRST_SLICE, SCORE, WHOLE, select

NOTHING = np.empty(0, CELL)
_FEW_ROWS = 5_000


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
    bucketed: Records
    """The pairs' rows before their buckets were added up, where those were kept."""

    @classmethod
    def of(
        cls, rows: Records, values: Ints, bucketed: Records = NOTHING, models: Ints | None = None
    ) -> "Breakdown":
        """`models` takes the place of the rows' own, for matrices by something else."""
        lowest = values.min(initial=0).astype(np.int64)
        keys, matrix = distinct(
            (rows["model"] if models is None else models).astype(np.int64) << 40 | values - lowest
        )
        is_pair = rows["actual"] != NONE
        pairs, predictions = (
            as_matrices(select(rows, kind), matrix[kind], len(keys)) for kind in (is_pair, ~is_pair)
        )
        return cls(keys >> 40, (keys & (1 << 40) - 1) + lowest, pairs, predictions, bucketed)

    @cached_property
    def figures(self) -> Figures:
        return measure(self.pairs)

    @cached_property
    def design_effects(self) -> Floats:
        """For each matrix, NaN where its own buckets cannot tell."""
        rows = self.bucketed
        if not len(rows) or not len(self.pairs.matrix):
            return np.full(len(self.model), np.nan)
        keys = rows["model"].astype(np.int64) << 16 | rows["value"]
        matrix = np.minimum((self.model << 16 | self.value).searchsorted(keys), len(self.model) - 1)
        return design_effects(
            self.pairs, Bucketed(as_matrices(rows, matrix, len(self.model)), rows["bucket"])
        )

    @cached_property
    def predicted(self) -> Floats:
        """For each matrix, how many predictions the window's stand for."""
        return sums(self.predictions.matrix, self.predictions.weight, len(self.model))


class Cells:
    """CELL rows, one for each cell in use. With `outcomes.default`, silence has been counted as pairs."""

    def __init__(
        self, rows: Records = NOTHING, silent: Records = NOTHING, bucketed: Records = NOTHING
    ) -> None:
        self.rows = rows
        self.silent = silent
        """The part of `rows` that no outcome stands behind."""
        self.bucketed = select(bucketed, (bucketed["actual"] != NONE) & (bucketed["count"] > 0))
        """Some facets' pairs, still apart by bucket, which show whether neighbours share their fate."""
        self._breakdowns: dict[int, Breakdown] = {}

    def of_models(self, models: Ints) -> "Cells":
        parts = self.rows, self.silent, self.bucketed
        return Cells(*(select(rows, np.isin(rows["model"], models)) for rows in parts))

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
        rows = self.bucketed if len(self.bucketed) else self.rows
        rows = select(rows, (rows["facet"] == COMPARISON) & (rows["actual"] != NONE))
        actual, champion, challenger = (rows[key].astype(np.intp) for key in ("actual", "predicted", "value"))
        if not len(rows):
            return None
        return difference(
            actual, champion, challenger, rows["count"], rows["weight"], rows["square"], rows["bucket"]
        )

    def _by(self, facet: int) -> Breakdown:
        if (breakdown := self._breakdowns.get(facet)) is None:
            rows, bucketed = _of_facet(self.rows, facet), _of_facet(self.bucketed, facet)
            breakdown = Breakdown.of(rows, rows["value"], bucketed)
            # A slice's figures take several times the memory of its rows, and are seldom needed twice.
            if facet < FIRST_SLICE or len(self.rows) <= _FEW_ROWS:
                self._breakdowns[facet] = breakdown
        return breakdown


def _of_facet(rows: Records, facet: int) -> Records:
    wanted = rows["facet"] == facet
    return rows if wanted.all() else select(rows, wanted)


def stand_ins(
    settings: TaskSettings, newest: str, cells: Callable[[str], Cells], models: int
) -> dict[str, Bools]:
    """A `last_N` window knows no predictions or times, so the shortest window with N pairs stands in for it.

    Returns for each window the models that it stands in for.
    """
    wanted, left, found = settings.window_specs[newest].pairs or 0, np.ones(models, bool), {}
    for name in settings.window_lengths:
        held = cells(name).models
        enough = sums(held.model[held.pairs.matrix], held.pairs.pairs, models) >= wanted
        found[name], left = left & enough, left & ~enough
    return found | {ALL: left}


@dataclass(frozen=True)
class Timeline:
    """Whole models' CELL rows, still apart by bucket. Bucket b starts at the time `b * step`."""

    step: int
    rows: Records
