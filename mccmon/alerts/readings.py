"""The figures that a threshold alert tests: one for each model, slice value and class that it covers."""

from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from mccmon.alerts.view import View
from mccmon.base.arrays import Floats, Ints
from mccmon.settings.task import AlertRule
from mccmon.stats.figures import Figures, measure
from mccmon.stats.matrices import distinct, one_against_rest
from mccmon.stats.metrics import Proportion, proportion

LEAST_EVIDENCE = 10
_AMPLE_EVIDENCE = 100
_STANDARD_ERRORS = 3


def parts_of(key: int) -> tuple[int, int, int]:
    """A test's model, slice value and class."""
    return key >> 32, key >> 16 & 0xFFFF, key & 0xFFFF


@dataclass(frozen=True)
class Readings:
    """A column for each test, sorted by key, and a row for each window. NaN where there is too little."""

    windows: list[str]
    key: Ints
    value: Floats
    lower: Floats
    upper: Floats
    evidence: Floats
    """Independent pairs: for MCC those outside the most common class, else those that the share is of."""

    @classmethod
    def take(cls, rule: AlertRule, view: View) -> "Readings":
        windows = [rule.window] if rule.window else [*view.lengths] or [view.settings.window_names[0]]
        taken = [_read(rule, view, windows[0])]
        # A test is never judged by a longer window than the first that has ample pairs for it.
        while len(taken) < len(windows) and np.sum(taken[-1][1][-1] >= _AMPLE_EVIDENCE) < _tests(rule, view):
            taken.append(_read(rule, view, windows[len(taken)]))
        taken += [(np.empty(0, np.int64), np.empty((4, 0)))] * (len(windows) - len(taken))
        keys, columns = distinct(np.concatenate([keys for keys, _ in taken]))
        rows = np.repeat(np.arange(len(windows)), [len(keys) for keys, _ in taken])
        table = np.full((4, len(windows), len(keys)), np.nan)
        table[:, rows, columns] = np.concatenate([figures for _, figures in taken], axis=1)
        return cls(windows, keys, *table)

    def best_windows(self) -> Ints:
        """For each test the shortest window with ample pairs, else the longest."""
        ample = self.evidence >= _AMPLE_EVIDENCE
        ample[-1] = True
        best: Ints = ample.argmax(axis=0)
        return best


def _tests(rule: AlertRule, view: View) -> int:
    """How many the rule can have at most."""
    names, count = view.names, 1
    if rule.slice:
        count = len(names.slice_values[view.settings.slices.index(rule.slice)])
    return count * len(names.models) * (len(names.classes) if rule.per_class else 1)


def _read(rule: AlertRule, view: View, window: str) -> tuple[Ints, Floats]:
    cells = view.cells(window)
    breakdown = cells.slice(view.settings.slices.index(rule.slice)) if rule.slice else cells.models
    matrices = view.to_judge(window, breakdown)
    keys, effects = breakdown.model << 32 | breakdown.value << 16, view.effects.of(window, breakdown)
    positive = view.positive_class
    if rule.per_class or rule.cls is not None:
        (matrices, rows), positive = one_against_rest(matrices), 1
        keys, effects = keys[rows.matrix] | rows.cls, effects[rows.matrix]
    figures: Figures | Proportion
    if rule.metric == "mcc":
        figures = breakdown.figures if matrices is breakdown.pairs else measure(matrices)
        value, evidence = figures.mcc, figures.minority / effects
    else:
        figures = proportion(matrices, rule.metric, positive)
        value, evidence = figures.value, np.nan_to_num(figures.trials).round(6)
    # Pairs that share their fate count as one, and since sessions differ in length, it takes more of those.
    evidence = np.where(effects > 1, evidence / 2, evidence)
    model, wanted = keys >> 32, np.ones(len(keys), bool)
    if rule.cls is not None:
        wanted = (np.array(view.names.classes, object) == view.settings.class_of(rule.cls))[keys & 0xFFFF]
    usable = wanted & (evidence >= LEAST_EVIDENCE)
    if spoiled := view.diagnosis.spoiled(window):
        usable &= ~np.isin(model, [*spoiled])
    tests = np.bincount(model, usable).astype(int).tolist()
    lower, upper = figures.bounds(np.array([_reach(count) for count in tests])[model])
    return keys[wanted], np.array((*np.where(usable, (value, lower, upper), np.nan), evidence))[:, wanted]


@cache
def _reach(tests: int) -> float:
    """Standard errors, so that all of a model's tests together err as seldom as one would (Bonferroni)."""
    normal = NormalDist()
    return -normal.inv_cdf(normal.cdf(-_STANDARD_ERRORS) / max(tests, 1))
