"""The figures that a threshold alert tests: one for each model, slice value and class that it covers."""

from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mccmon.alerts.view import View
from mccmon.base.arrays import Ints
from mccmon.settings.task import AlertRule
from mccmon.stats.clustering import widened
from mccmon.stats.correlation import correlate
from mccmon.stats.figures import measure
from mccmon.stats.matrices import Floats, Matrices, distinct, one_against_rest
from mccmon.stats.metrics import proportion
from mccmon.windows.cells import Breakdown
from mccmon.windows.coverage import Coverage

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


def all_reach_threshold(rule: AlertRule, view: View, windows_in_use: Set[str]) -> bool:
    """Whether no plain figure is below the threshold in a window that has the pairs to be judged by."""
    windows = _windows(rule, view)
    if windows[0] not in windows_in_use:  # It may have gained enough pairs, and then sets the pace.
        return False
    for window in windows:
        breakdown = _breakdown(rule, view, window)
        tested = _Tested.of(rule, view, breakdown, breakdown.pairs)
        enough = tested.evidence >= (LEAST_EVIDENCE if window == windows[-1] else _AMPLE_EVIDENCE)
        if (tested.value[enough] < rule.below).any():
            return False
        if windows_in_use <= {window} and np.count_nonzero(enough) == _tests(rule, view):
            break
    return True


class _Tested(NamedTuple):
    """The rule's metric for each of its tests, sorted by key."""

    keys: Ints
    value: Floats
    evidence: Floats
    bounds: Callable[[Floats], tuple[Floats, Floats]]
    """At so many standard errors. They cost more than all the rest."""

    @classmethod
    @np.errstate(divide="ignore", invalid="ignore")
    def of(
        cls, rule: AlertRule, view: View, breakdown: Breakdown, pairs: Matrices, effects: Floats | None = None
    ) -> "_Tested":
        keys, positive = breakdown.model << 32 | breakdown.value << 16, view.positive_class
        effects = np.ones(len(keys)) if effects is None else effects
        pairs = widened(pairs, effects)
        if rule.per_class or rule.cls is not None:
            pairs, rows = one_against_rest(pairs), pairs.classes
            keys, effects, positive = keys[rows.matrix] | rows.cls, effects[rows.matrix], 1
        if rule.cls is not None:
            is_named = np.array(
                [name == view.settings.class_of(rule.cls) for name in view.names.classes], bool
            )
            wanted = is_named[keys & 0xFFFF]
            keys, effects, pairs = keys[wanted], effects[wanted], pairs.only(wanted)
        # Pairs that share their fate count as one, and since sessions differ in length, it takes more.
        worth = np.where(effects > 1, 0.5, 1)
        if rule.metric == "mcc":
            mcc = correlate(pairs.classes, pairs.tallies).mcc
            return cls(keys, mcc, worth * pairs.minority / effects, lambda z: measure(pairs).bounds(z))
        share = proportion(pairs, rule.metric, positive)
        return cls(keys, share.value, worth * np.nan_to_num(share.trials).round(6), share.bounds)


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

    def under(coverage: Coverage) -> tuple[Ints, Floats]:
        pairs, effects = coverage.judged(window, breakdown), view.effects.of(window, breakdown)
        keys, value, evidence, bounds = _Tested.of(rule, view, breakdown, pairs, effects)
        model = keys >> 32
        if coverage.selective and window in view.lengths:
            # A late lot of labels can fill a window that has too few predictions to scale them up to.
            matrix = (breakdown.model << 16 | breakdown.value).searchsorted(keys >> 16)
            most = np.where(np.isin(model, [*coverage.selective]), breakdown.predicted[matrix], np.inf)
            evidence = np.minimum(evidence, most)
        usable = (evidence >= LEAST_EVIDENCE) & ~np.isin(model, [*view.diagnosis.spoiled(window)])
        tests = np.bincount(model, usable).astype(int).tolist()
        lower, upper = bounds(np.array([_reach(count) for count in tests])[model])
        return keys, np.array((*np.where(usable, (value, lower, upper), np.nan), evidence))

    keys, figures = under(view.coverage)
    if (figures[0] < rule.below).any() and window not in view.coverage.telling:
        # This window cannot tell a new way of reviewing from labels that lag, so it must be low either way.
        other_keys, other = under(view.suspected_coverage)
        _, here, there = np.intersect1d(keys, other_keys, assume_unique=True, return_indices=True)
        figures[::2, here] = np.fmax(figures[::2, here], other[::2, there])  # The value and the upper bound.
    return keys, figures


@cache
def _reach(tests: int) -> float:
    """Standard errors, so that all of a model's tests together err as seldom as one would (Bonferroni)."""
    normal = NormalDist()
    return -normal.inv_cdf(normal.cdf(-_STANDARD_ERRORS) / max(tests, 1))
