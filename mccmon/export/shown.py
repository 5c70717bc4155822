"""The figures that may be shown. Metrics, status and page all take them from here, so they agree."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from msgspec.structs import replace

from mccmon.alerts.alert import Alert
from mccmon.alerts.view import View
from mccmon.base.arrays import Bools, Floats, Ints
from mccmon.settings.windows import ALL
from mccmon.snapshot import TaskSnapshot
from mccmon.stats.comparison import Difference
from mccmon.stats.figures import measure
from mccmon.stats.matrices import Matrices
from mccmon.windows.cells import Breakdown


@dataclass(frozen=True)
class Shown:
    """One value for each matrix of a breakdown, NaN where it is undefined or withheld.

    MCCs come as three rows: the value, and the lower and upper end of its interval.
    """

    view: View
    window: str
    breakdown: Breakdown

    @cached_property
    def selective(self) -> Bools:
        """Whether the model's predictions differ in how often they get a label."""
        return np.isin(self.breakdown.model, [*self.view.coverage.selective])

    @cached_property
    def plain(self) -> Floats:
        """The MCC of the pairs as they are."""
        return self._mccs(self.view.plain(self.window, self.breakdown))

    @cached_property
    def judged(self) -> Floats:
        """What alerts evaluate: adjusted where labels are selective."""
        if not self.selective.any():
            return self.plain
        return self._mccs(self.view.to_judge(self.window, self.breakdown))

    @cached_property
    def adjusted(self) -> Floats:
        """The MCC with the pairs scaled up to all predictions."""
        if self.view.windows[self.window].pairs:
            return np.where(self.selective, self.judged, np.nan)
        return self._mccs(self.view.adjusted(self.window, self.breakdown))

    @cached_property
    def chi_square(self) -> Floats:
        return withhold(self.view, self.window, self.breakdown.figures.chi_square, self.breakdown.model)

    def _mccs(self, matrices: Matrices) -> Floats:
        # Most pairs are neither widened nor adjusted, and the breakdown has measured those already.
        figures = self.breakdown.figures if matrices is self.breakdown.pairs else measure(matrices)
        mccs = np.array((figures.mcc, *figures.bounds()))
        return withhold(self.view, self.window, mccs, self.breakdown.model)


def mccs_of(matrices: Matrices) -> Floats:
    """Three rows: each matrix's MCC, and the lower and upper end of its interval."""
    figures = measure(matrices)
    return np.array((figures.mcc, *figures.bounds()))


def withhold(view: View, window: str, values: Floats, model: Ints | None = None) -> Floats:
    """NaN for the models that a finding spoils in this window. Without `model`, the values are by model."""
    if not (spoiled := view.diagnosis.spoiled(window)):
        return values
    model = np.arange(len(values)) if model is None else model
    return np.where(np.isin(model, [*spoiled]), np.nan, values)


def estimated(view: View, window: str) -> Floats:
    """By model. The estimate may learn from all time's labels, so those must be sound too."""
    return withhold(view, ALL, withhold(view, window, view.estimated(window)))


def shown_alerts(task: TaskSnapshot) -> list[Alert]:
    """During a backlog the alerts are older than the counts, so a value may since have been withheld."""
    view = task.view

    @cache
    def withheld(window: str | None) -> set[str]:
        codes = (
            view.diagnosis.spoiled(window) if window and window in view.windows else view.diagnosis.current
        )
        return {view.names.models[code] for code in codes}

    return [
        replace(each, value=None) if each.model in withheld(each.window) else each for each in task.alerts
    ]


def comparison(view: View, window: str) -> Difference | None:
    compared = view.settings.compare
    if not compared or any(view.names.models[model] in compared for model in view.diagnosis.spoiled(window)):
        return None
    return view.effects.comparison(window)


def first_of_each(group: Ints, rank: Floats, most: int) -> Ints:
    """The rows that rank lowest within their group, sorted by group and rank."""
    order = np.lexsort((rank, group))
    groups = group[order]
    return order[np.arange(len(order)) - groups.searchsorted(groups) < most]
