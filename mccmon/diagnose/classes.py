"""`class_mismatch`: the two sides spell classes differently, or a label is no class at all.

A class that only one side ever uses is *foreign*. That alone proves nothing: a model may never predict a rare
class, or may abstain. So each sign below picks out foreign cells that a real class would not explain.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mccmon.base.arrays import Bools, Floats, Ints
from mccmon.base.text import listing
from mccmon.diagnose.finding import CheckResult, Finding, moves_mcc
from mccmon.stats.estimate import lowest_scores
from mccmon.stats.figures import measure
from mccmon.stats.matrices import Matrices, sums
from mccmon.windows.cells import Breakdown, Cells

NAME = "class_mismatch"
_ENOUGH_PAIRS = 20
_NO_ACCIDENT = 3
"""Among many classes and few pairs, a foreign cell may hold a pair or two by chance."""
_NO_RARE_CLASS = 5
"""A model that knows a class has nearly always predicted it by the time that it has this many labels."""
_MANY_NUMBERS = 5
_SOME_SKILL = 0.25
"""The share of pairs that a model gets right, once its classes are counted from the right start."""
_STANDARD_ERRORS = 4
_HARDLY_EVER = 0.02
"""A class that is predicted at most this often for each of its labels is as good as never predicted."""
_NOT_KNOWN_YET = {"pending", "tbd", "todo", "unlabeled", "unlabelled", "unreviewed", "in review", "?"}
"""No count tells these from real classes once a model has logged them too."""
_MOST_CLASSES_TO_GROUP = 64
_ENOUGH_ERRORS = 15
"""Even if only neighbouring classes are confused, so many errors nearly always link all the groups."""
_FAR_ABOVE_ONE = 16
_SOME_SCORES = 0.05


@lru_cache(maxsize=64)
def near_misses(names: tuple[str, ...]) -> list[list[str]]:
    """The groups of names that differ only in letter case, spaces or punctuation."""
    groups = defaultdict(list)
    for name in names:
        if any(map(str.isalpha, name)):  # Between digits, punctuation has a meaning.
            significant = (char for char in name.casefold() if unicodedata.category(char)[0] not in "PZ")
            groups["".join(significant)].append(name)
    return [sorted(group) for group in groups.values() if len(group) > 1]


@dataclass(frozen=True)
class ClassUse:
    """Which side has used which class, since the first start."""

    names: Sequence[str]
    declared: bool
    """Whether `classes` lists them, and so vouches for each."""
    labels: Floats
    """By actual class, the number of pairs."""
    predictions: Ints
    """`model << 16 | class` in rising order, for each class that a model has predicted."""
    pairs: Matrices
    """The pairs of all models."""
    times_predicted: Floats
    """By class, its predictions, labelled or not."""

    @classmethod
    def of(cls, names: Sequence[str], declared: bool, lifetime: Sequence[Breakdown]) -> "ClassUse":
        pairs = Matrices.concat(*(each.pairs for each in lifetime))
        labels = sums(pairs.actual, pairs.pairs, len(names))
        keys = [b.model[m.matrix] << 16 | m.predicted for b in lifetime for m in (b.pairs, b.predictions)]
        made = Matrices.concat(*(each.predictions for each in lifetime))
        times = np.maximum(*(sums(m.predicted, m.pairs, len(names)) for m in (pairs, made)))
        return cls(names, declared, labels, np.unique(np.concatenate(keys)), pairs, times)

    @cached_property
    def hardly_predicted(self) -> Bools:
        return self.times_predicted <= _HARDLY_EVER * self.labels

    @cached_property
    def placeholder(self) -> Bools:
        """By class, whether its name says that the label is not known yet."""
        return np.array([name in _NOT_KNOWN_YET and not self.declared for name in self.names], bool)

    @cached_property
    def group(self) -> Ints | None:
        """By class, its group, if the classes fall into groups of one size between which there is no error.

        That is how it looks when both sides have changed their spelling at once.
        """
        errors, size = self.pairs[self.pairs.actual != self.pairs.predicted], len(self.names)
        if self.declared or not 4 <= size <= _MOST_CLASSES_TO_GROUP or errors.pairs.sum() < _ENOUGH_ERRORS:
            return None
        linked = np.eye(size, dtype=bool)
        linked[errors.actual, errors.predicted] = linked[errors.predicted, errors.actual] = True
        group: Ints = np.linalg.matrix_power(linked, size).argmax(axis=1)
        _, sizes = np.unique(group[self.labels > 0], return_counts=True)
        return group if len(sizes) > 1 and sizes.min() == sizes.max() > 1 else None

    def by_model(self, classes: Bools) -> Floats:
        """How many of these classes each model has predicted."""
        model = self.predictions >> 16
        return sums(model, classes[self.predictions & 0xFFFF], int(model.max(initial=0)) + 1)

    @cached_property
    def numbers(self) -> Floats:
        """By class, the whole number that it is, or NaN."""
        return np.array(
            [float(name) if name.removeprefix("-").isdecimal() else np.nan for name in self.names]
        )

    @cached_property
    def near_miss(self) -> Bools:
        alike = {name for group in near_misses(tuple(self.names)) for name in group}
        return np.array([name in alike for name in self.names], bool)


def check_classes(window: Cells, use: ClassUse, threshold: float | None) -> CheckResult[int]:
    """Which models' classes do not match. `threshold` is the task's `score_threshold`."""
    results = [_check_foreign(window.models, use)]
    if use.group is not None:
        results.append(_check_groups(window.models, use, use.group))
    if threshold is not None and 0 < threshold < 1 and not use.declared:
        results.append(_check_scale(window.scores, threshold))
    found = {model: finding for each in results for model, finding in each.found.items()}
    return CheckResult(found, lambda model: all(each.clear(model) for each in results))


def _check_foreign(window: Breakdown, use: ClassUse) -> CheckResult[int]:
    cells = _ForeignCells(window, use)
    mismatched = moved = np.zeros(window.pairs.size, bool)
    if (cells.never_predicted | cells.never_actual).any() and (suspect := cells.suspect()).any():
        moved = moves_mcc(window.figures.mcc, measure(cells.mended(suspect)).mcc)
        suspects = sums(window.pairs.matrix, window.pairs.pairs * suspect, window.pairs.size)
        mismatched = moved & (suspects >= np.minimum(_NO_ACCIDENT, window.figures.pairs))
    ample = sums(window.pairs.matrix, window.pairs.pairs, window.pairs.size) >= _ENOUGH_PAIRS
    found = {int(window.model[each]): cells.finding(each) for each in np.flatnonzero(mismatched).tolist()}
    return CheckResult(found, set(window.model[ample & ~moved].tolist()).__contains__)


def _check_groups(window: Breakdown, use: ClassUse, group: Ints) -> CheckResult[int]:
    """Telling the groups apart passes for skill, so MCC is held against its mean within the groups."""
    pairs, size = window.pairs, len(use.names)
    parts = measure(replace(pairs, size=pairs.size * size, matrix=pairs.matrix * size + group[pairs.actual]))
    weight = np.where(np.isnan(parts.mcc), 0, parts.weight).reshape(-1, size)
    within = (np.nan_to_num(parts.mcc).reshape(-1, size) * weight).sum(1) / np.maximum(weight.sum(1), 1e-9)
    moved = moves_mcc(window.figures.mcc, within)
    names = np.array(use.names)
    groups = [sorted(names[group == each].tolist()) for each in np.unique(group[use.labels > 0])]
    message = (
        f"The classes fall into groups that are never confused with each other "
        f"({'; '.join(listing(each) for each in groups[:5])}), as when both sides change their spelling, "
        "so MCC is withheld. Give the spellings as aliases under `classes`. If these are real classes, list "
        "all under `classes`."
    )
    finding = Finding(NAME, message, {"groups": groups})
    return CheckResult(dict.fromkeys(window.model[moved].tolist(), finding), lambda model: True)


def _check_scale(scores: Breakdown, threshold: float) -> CheckResult[int]:
    """A threshold for probabilities makes nearly all percentages positive. Logits have negative scores."""
    model, score = scores.model[scores.pairs.matrix], lowest_scores()[scores.value[scores.pairs.matrix]]
    every, negative, above_one, high = (
        sums(model, scores.pairs.pairs * among, int(model.max(initial=0)) + 1)
        for among in (True, score < -1e-9, score > 1, score >= _FAR_ABOVE_ONE)
    )
    message = (
        f"`score_threshold` is {threshold:g}, as for probabilities, but the scores reach {_FAR_ABOVE_ONE} "
        "and more, so MCC is withheld. Give the threshold on the scores' own scale, such as 50 for "
        "percentages. If it is meant so, list both classes under `classes`."
    )
    off_scale = (negative == 0) & (high >= np.maximum(_NO_RARE_CLASS, _SOME_SCORES * every))
    found = dict.fromkeys(
        np.flatnonzero(off_scale).tolist(), Finding(NAME, message, {"threshold": threshold})
    )
    in_doubt = set(np.flatnonzero(above_one).tolist())
    return CheckResult(found, lambda model: model not in in_doubt)


class _ForeignCells:
    """The signs of a mismatch, each as a mask over the cells of a window's matrices."""

    def __init__(self, window: Breakdown, use: ClassUse) -> None:
        self._cells, self._use = window.pairs, use
        self._model = window.model[window.pairs.matrix]
        keys, known = self._model << 16 | window.pairs.actual, use.predictions
        self.never_predicted: Bools = known.searchsorted(keys) == known.searchsorted(keys, "right")
        self.never_predicted |= (use.hardly_predicted | use.placeholder)[window.pairs.actual]
        self.never_actual: Bools = use.labels[window.pairs.predicted] == 0

    def suspect(self) -> Bools:
        signs = self._whole_side()
        if not self._use.declared:
            signs |= self._both_sides() | self._third_class() | self._telling() | self._alike()
            signs |= self._scores | self._off_by_one | self._use.placeholder[self._cells.actual]
        # However its one class is spelled, a constant model's MCC is 0, and that must be seen.
        return signs & (self._distinct(self._cells.classes.predicted_row) > 1)

    def mended(self, suspect: Bools) -> Matrices:
        """The pairs if every suspect prediction was right, and every suspect foreign label is left out."""
        cells = replace(self._cells, predicted=np.where(suspect, self._cells.actual, self._cells.predicted))
        return cells[~(suspect & self.never_predicted)]

    def finding(self, matrix: int) -> Finding:
        cells, own = self._cells, self._cells.matrix == matrix

        def names(side: Ints, among: Bools) -> list[str]:
            return sorted(self._use.names[code] for code in set(side[among].tolist()))

        predicted, actual = names(cells.predicted, own), names(cells.actual, own)
        if self._scores[own].any():
            remedy = "If the predictions are scores, set `score_threshold` to where the class 1 starts."
        elif self._off_by_one[own].any():
            remedy = (
                "One side seems to count from 0 and the other from 1. Mend the producer, or have the model "
                "log its probabilities and name their positions in `vector_classes`."
            )
        elif {*predicted}.isdisjoint(actual):
            remedy = "Give the spellings as aliases under `classes`."
        else:
            remedy = (
                "Give other spellings as aliases under `classes`, and list labels that mean "
                '"not known yet" under `missing`. If these are real classes, list all under `classes`.'
            )
        # In a long list, the classes at fault and those that they resemble must not be the ones cut off.
        foreign = {*names(cells.predicted, own & self.never_actual)}
        foreign |= {*names(cells.actual, own & self.never_predicted)}
        alike = {
            name for group in near_misses(tuple(self._use.names)) if foreign & {*group} for name in group
        }
        said, seen = (
            listing(sorted(side, key=lambda name: (name not in alike, name not in foreign)), 12)
            for side in (predicted, actual)
        )
        message = f"Predictions use the classes {said} but outcomes use {seen}, so MCC is withheld. {remedy}"
        return Finding(NAME, message, {"predicted": predicted[:100], "actual": actual[:100]})

    def _whole_side(self) -> Bools:
        """Every class on one side is foreign, as with yes/no against 1/0. Few pairs must show it on both."""
        pairs = self._cells.pairs
        sides = [self._total(pairs * ~foreign) == 0 for foreign in (self.never_predicted, self.never_actual)]
        wholly: Bools = np.where(
            self._total(pairs) >= _ENOUGH_PAIRS, sides[0] | sides[1], sides[0] & sides[1]
        )
        return wholly & (self._distinct(self._cells.classes.actual_row) > 1)

    def _both_sides(self) -> Bools:
        """Two foreign classes keep meeting, as -1 and 0 do with -1/1 against 0/1."""
        return self.never_predicted & self.never_actual & (self._cells.pairs >= _NO_ACCIDENT)

    def _third_class(self) -> Bools:
        """A label that the models hardly ever predict, where the model has two real classes."""
        use = self._use
        unknown = use.hardly_predicted
        binary: Bools = use.by_model((use.labels > 0) & ~unknown)[self._model] == 2
        return binary & unknown[self._cells.actual] & bool(use.labels[unknown].sum() >= _NO_RARE_CLASS)

    def _telling(self) -> Bools:
        """Foreign predictions that tell the actual classes apart, as after a release that respells them.

        A broken model's junk tells nothing. The test is that of adjusted residuals, on those cells alone.
        """
        classes, pairs = self._cells.classes, self._cells.pairs * self.never_actual
        total = np.maximum(self._total(pairs), 1)
        row = classes.by_actual(pairs)[classes.actual_row] / total
        column = classes.by_predicted(pairs)[classes.predicted_row] / total
        expected = total * row * column
        noise = np.sqrt(expected * (1 - row) * (1 - column))
        telling = (pairs >= _NO_RARE_CLASS) & (pairs > expected + _STANDARD_ERRORS * noise + 1)
        return self.never_actual & (self._total(telling) > 0)

    @cached_property
    def _scores(self) -> Bools:
        """Many foreign whole numbers against two actual classes, such as scores from 0 to 100."""
        cells, use = self._cells, self._use
        numbers: Bools = self.never_actual & ~np.isnan(use.numbers[cells.predicted])
        return numbers & (self._total(numbers) >= _MANY_NUMBERS) & bool(np.count_nonzero(use.labels) == 2)

    @cached_property
    def _off_by_one(self) -> Bools:
        """Each side has a foreign class, and the labels are the predictions plus one, or minus one."""
        cells, use = self._cells, self._use
        labelled = use.labels > 0
        both_sides: Bools = (use.by_model(~labelled) > 0) & (use.by_model(labelled) < labelled.sum())
        offset = use.numbers[cells.actual] - use.numbers[cells.predicted]
        below, right, above = (self._total(cells.pairs * (offset == each)) for each in (-1, 0, 1))
        by_chance = np.maximum(right, _SOME_SKILL * self._total(cells.pairs))
        shifted: Bools = np.maximum(below, above) > np.maximum(by_chance, _NO_ACCIDENT)
        return shifted & both_sides[self._model]

    def _alike(self) -> Bools:
        """A foreign class that differs from another only in spaces or punctuation."""
        near_miss, cells = self._use.near_miss, self._cells
        return self.never_predicted & near_miss[cells.actual] | self.never_actual & near_miss[cells.predicted]

    def _total(self, values: NDArray[Any]) -> Floats:
        """For each cell, the sum over its matrix."""
        return sums(self._cells.matrix, values, self._cells.size)[self._cells.matrix]

    def _distinct(self, rows: Ints) -> Ints:
        """For each cell, how many classes its matrix has on the side that these rows are of."""
        matrices = self._cells.classes.matrix[np.unique(rows)]
        return np.bincount(matrices, minlength=self._cells.size)[self._cells.matrix]
