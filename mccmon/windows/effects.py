"""The design effect of each window's figures: from its own buckets, or else borrowed."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from mccmon.settings.task import TaskSettings
from mccmon.settings.windows import ALL, PROVISIONAL
from mccmon.stats.comparison import Difference
from mccmon.stats.matrices import Floats, Ints
from mccmon.windows.cells import Breakdown, Cells, stand_ins


class DesignEffects:
    """A window with too few buckets, such as `all` or a young `7d`, borrows from the next shorter one.

    A slice value with too few borrows from its model. With nothing to borrow, pairs count as independent.
    """

    def __init__(self, settings: TaskSettings, cells: Callable[[str], Cells], models: int) -> None:
        self._settings, self._cells, self._models = settings, cells, models
        self._lenders = {
            longer: shorter for shorter, longer in pairwise([*settings.window_lengths, ALL, PROVISIONAL])
        }
        self._newest = {name for name, spec in settings.window_specs.items() if spec.pairs}
        self._found: dict[str, Floats] = {}

    def by_model(self, window: str) -> Floats:
        """How many times the variance of each model's MCC exceeds that of independent pairs."""
        if window not in self._found:
            models, own = self._cells(window).models, np.full(self._models, np.nan)
            own[models.model] = models.design_effects
            self._found[window] = self._completed(window, own, np.arange(self._models), self._lent)
        return self._found[window]

    def of(self, window: str, breakdown: Breakdown) -> Floats:
        """For each matrix of one of the window's breakdowns."""
        return self._completed(window, breakdown.design_effects, breakdown.model, self.by_model)

    def comparison(self, window: str) -> Difference | None:
        found, lender = self._cells(window).comparison, self._lenders.get(window)
        if found and math.isnan(found.design_effect) and lender and (lent := self.comparison(lender)):
            return found.borrowing(lent.design_effect)
        return found

    def _completed(self, window: str, own: Floats, model: Ints, lent: Callable[[str], Floats]) -> Floats:
        """`last_N` has runs of pairs for buckets. Labels may just come sorted, so time must agree."""
        if window in self._newest:
            return np.fmin(own, lent(window)[model])
        return np.where(np.isnan(own), lent(window)[model], own) if np.isnan(own).any() else own

    def _lent(self, window: str) -> Floats:
        if window in self._newest:
            chosen = stand_ins(self._settings, window, self._cells, self._models)
            return np.select([*chosen.values()], [*map(self.by_model, chosen)])
        return self.by_model(self._lenders[window]) if window in self._lenders else np.ones(self._models)
