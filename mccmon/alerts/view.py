"""A task's counts at one moment, with the judgements that alerts and exports must agree on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mccmon.base.arrays import Floats, Ints
from mccmon.base.time import DAY
from mccmon.diagnose.diagnosis import Diagnosis
from mccmon.diagnose.totals import Past, Totals
from mccmon.join.names import NamesByCode
from mccmon.settings.task import TaskSettings
from mccmon.settings.windows import ALL, PROVISIONAL, WindowSpec
from mccmon.stats.clustering import widened
from mccmon.stats.matrices import Matrices
from mccmon.windows.calibration import estimated
from mccmon.windows.cells import Breakdown, Cells
from mccmon.windows.coverage import Coverage
from mccmon.windows.effects import DesignEffects


@dataclass(frozen=True)
class View:
    settings: TaskSettings
    now: int
    names: NamesByCode
    cells: Callable[[str], Cells]
    """By the window's name."""
    pairs_made: Ints
    """By model, since the start."""
    totals: Totals
    past_totals: Past

    def frozen(self) -> "View":
        """A view that no longer depends on the task, and that any thread may read."""
        cells = {name: self.cells(name) for name in self.windows}
        return replace(
            self, cells=cells.__getitem__, pairs_made=self.pairs_made[: len(self.names.models)].copy()
        )

    @cached_property
    def windows(self) -> dict[str, WindowSpec]:
        """Those that `cells` has: the settings' own, and PROVISIONAL where pairs have to settle."""
        unsettled = {PROVISIONAL: WindowSpec(PROVISIONAL)} if self.settings.outcomes.settle_after else {}
        return self.settings.window_specs | unsettled

    @cached_property
    def lengths(self) -> dict[str, int]:
        """The time windows, from short to long."""
        return self.settings.window_lengths

    @cached_property
    def coverage(self) -> Coverage:
        """In a window shorter than a day, the labels' usual delay can look like a change in review."""
        return Coverage(self.settings, self.cells, self.names, shortest=DAY)

    @cached_property
    def suspected_coverage(self) -> Coverage:
        """What `coverage` would be if the shorter windows were believed too."""
        return Coverage(self.settings, self.cells, self.names, shortest=0)

    @cached_property
    def effects(self) -> DesignEffects:
        return DesignEffects(self.settings, self.cells, len(self.names.models))

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis(self.settings, self.now, self.names, self.cells, self.totals, self.past_totals)

    @cached_property
    def positive_class(self) -> int | None:
        """Of two classes: 1 (which `true` is too), or else the second that `classes` lists."""
        names, declared = self.names.classes, [*(self.settings.classes or ())]
        if max(sum(map(bool, names)), len(declared)) > 2:
            return None
        return next((names.index(name) for name in ("1", *declared[1:]) if name in names), None)

    def covering(self, duration: int) -> str:
        """The shortest time window that is at least this long, or else the longest."""
        long_enough = [name for name, length in self.lengths.items() if length >= duration]
        return (long_enough or [*reversed(self.lengths), ALL])[0]

    def dormant(self, window: str) -> set[int]:
        """The models that have predicted nothing for the whole window, while others went on."""
        models = self.cells(window).models
        active = set(models.model[models.predicted > 0].tolist())
        return set(range(len(self.names.models))) - active if active else set()

    def plain(self, window: str, breakdown: Breakdown) -> Matrices:
        """The pairs as they are. Here and below, their variance allows for pairs that share their fate."""
        return widened(breakdown.pairs, self.effects.of(window, breakdown))

    def adjusted(self, window: str, breakdown: Breakdown) -> Matrices:
        """The pairs, scaled up to all the window's predictions."""
        return widened(self.coverage.adjusted(window, breakdown), self.effects.of(window, breakdown))

    def to_judge(self, window: str, breakdown: Breakdown) -> Matrices:
        """The pairs, adjusted for those models whose labels are selective."""
        return widened(self.coverage.judged(window, breakdown), self.effects.of(window, breakdown))

    def estimated(self, window: str) -> Floats:
        """By model, the MCC that the scores of the window's predictions lead one to expect, or NaN.

        It learns from the pairs of a window that is at least as long as this one, and as a day.
        """
        cells, size, names = self.cells(window), len(self.names.models), [*self.lengths, ALL]
        if len(self.names.classes) != 2 or not len(cells.scores.predictions.matrix):
            return np.full(size, np.nan)
        first = max(names.index(name) for name in (self.covering(DAY), window) if name in names)
        scores = [self.cells(name).scores for name in names]
        effects = [self.effects.by_model(name) for name in names]
        return estimated(cells.scores, scores[first:], [*zip(scores, effects, strict=True)], size)
