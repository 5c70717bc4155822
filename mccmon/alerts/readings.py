"""The figures that a threshold alert tests: one for each model, slice value and class that it covers."""

from collections.abc import Set
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mccmon.alerts.view import View
from mccmon.base.arrays import Bools, Floats, Ints
from mccmon.settings.task import AlertRule
from mccmon.stats.correlation import correlate
from mccmon.stats.figures import Figures, measure
from mccmon.stats.matrices import Matrices, distinct, one_against_rest
from mccmon.stats.metrics import Proportion, proportion
from mccmon.windows.cells import Breakdown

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
        windows = _windows(rule, view)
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


@np.errstate(divide="ignore", invalid="ignore")
def all_reach_threshold(rule: AlertRule, view: View, windows_in_use: Set[str]) -> bool:
    """Whether no plain figure is below the threshold in a window that has the pairs to be judged by."""
    windows = _windows(rule, view)
    if windows[0] not in windows_in_use:  # It may have gained enough pairs, and then sets the pace.
        return False
    for window in windows:
        breakdown = _breakdown(rule, view, window)
        tested = _Tested.of(rule, view, breakdown, breakdown.pairs)
        if rule.metric == "mcc":
            value = correlate(tested.matrices.classes, tested.matrices.tallies).mcc
            evidence = tested.matrices.minority.astype(float)
        else:
            share = proportion(tested.matrices, rule.metric, tested.positive)
            value, evidence = share.value, share.trials.round(6)
        enough = tested.wanted & (evidence >= (LEAST_EVIDENCE if window == windows[-1] else _AMPLE_EVIDENCE))
        if (value[enough] < rule.below).any():
            return False
        if windows_in_use <= {window} and np.count_nonzero(enough) == _tests(rule, view):
            break
    return True


class _Tested(NamedTuple):
    """A matrix for each test, and perhaps some that are not `wanted`."""

    keys: Ints
    matrices: Matrices
    origin: Ints | slice
    """For each, the breakdown's matrix that it was made of."""
    positive: int | None
    wanted: Bools

    @classmethod
    def of(cls, rule: AlertRule, view: View, breakdown: Breakdown, matrices: Matrices) -> "_Tested":
        keys = breakdown.model << 32 | breakdown.value << 16
        if not rule.per_class and rule.cls is None:
            return cls(keys, matrices, slice(None), view.positive_class, np.ones(len(keys), bool))
        matrices, rows = one_against_rest(matrices)
        wanted = np.array(
            [rule.cls is None or name == view.settings.class_of(rule.cls) for name in view.names.classes],
            bool,
        )
        return cls(keys[rows.matrix] | rows.cls, matrices, rows.matrix, 1, wanted[rows.cls])


def _windows(rule: AlertRule, view: View) -> list[str]:
    return [rule.window] if rule.window else [*view.lengths] or [view.settings.window_names[0]]


def _breakdown(rule: AlertRule, view: View, window: str) -> Breakdown:
    cells = view.cells(window)
    return cells.slice(view.settings.slices.index(rule.slice)) if rule.slice else cells.models


def _tests(rule: AlertRule, view: View) -> int:
    """How many the rule can have at most."""
    names, count = view.names, 1
    if rule.slice:
        count = len(names.slice_values[view.settings.slices.index(rule.slice)])
    return count * len(names.models) * (len(names.classes) if rule.per_class else 1)


def _read(rule: AlertRule, view: View, window: str) -> tuple[Ints, Floats]:
    breakdown = _breakdown(rule, view, window)
    keys, matrices, origin, positive, wanted = _Tested.of(
        rule, view, breakdown, view.to_judge(window, breakdown)
    )
    effects = view.effects.of(window, breakdown)[origin]
    figures: Figures | Proportion
    if rule.metric == "mcc":
        figures = breakdown.figures if matrices is breakdown.pairs else measure(matrices)
        value, evidence = figures.mcc, figures.minority / effects
    else:
        figures = proportion(matrices, rule.metric, positive)
        value, evidence = figures.value, np.nan_to_num(figures.trials).round(6)
    # Pairs that share their fate count as one, and since sessions differ in length, it takes more of those.
    evidence = np.where(effects > 1, evidence / 2, evidence)
    model, usable = keys >> 32, wanted & (evidence >= LEAST_EVIDENCE)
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
