"""Labels that are no fair sample of the outcomes: `labels_one_sided` and `labels_immature`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mccmon.base.arrays import Bools, Floats, Ints
from mccmon.base.time import SECOND, spell_duration
from mccmon.diagnose.finding import CheckResult, Finding, moves_mcc
from mccmon.join.names import NamesByCode
from mccmon.join.totals import ClassTotals, JoinTotals, ModelTotals
from mccmon.stats.figures import measure
from mccmon.stats.matrices import distinct, sums
from mccmon.windows.cells import Breakdown, Cells
from mccmon.windows.tally import WHOLE, select

ONE_SIDED, IMMATURE = "labels_one_sided", "labels_immature"

_MOSTLY_UNLABELLED = 0.5
_COMMON = 0.25
_SELDOM_RIGHT = 0.25
_HARDLY_EVER_RIGHT = 0.04
_LABELLED_LESS = 1.25
_ENOUGH_PAIRS = 20
_ENOUGH_LABELS = 5
_NEVER_REVIEWED = 300
"""Of so many predictions, even a review of one in 50 would nearly always have labelled some."""
_EXPECTED_BY_CHANCE, _EXPECTED_NEGATIVES = 7, 3
"""Where guessing would put so many pairs into a cell, it nearly always puts one there. Less evidence is
needed for the class 0, since a weak model does lack true positives, but hardly ever true negatives."""
_MANY_UNPREDICTED = 0.25
"""So many outcomes without a prediction for each pair are more than a lag in the predictions explains."""
_FAR_LONGER = 4
_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class _Predictions:
    """For each set of predictions: how many were made, how many have a label, and how many were right."""

    made: Floats
    labelled: Floats
    right: Floats

    def by_matrix(self, matrix: Ints, size: int, among: Bools | bool = True) -> "_Predictions":
        return _Predictions(
            *(sums(matrix, each * among, size) for each in (self.made, self.labelled, self.right))
        )

    @property
    def coverage(self) -> Floats:
        return self.labelled / np.maximum(self.made, 1)

    @property
    def coverage_at_least(self) -> Floats:
        return _beyond_chance(self.labelled, -1) / np.maximum(self.made, 1)

    @property
    def right_share(self) -> Floats:
        return self.right / np.maximum(self.labelled, 1)

    @property
    def right_at_most(self) -> Floats:
        return _beyond_chance(self.right, +1) / np.maximum(self.labelled, 1)

    @property
    def right_at_least(self) -> Floats:
        return _beyond_chance(self.right, -1) / np.maximum(self.labelled, 1)


def _beyond_chance(count: Floats, side: int) -> Floats:
    """Three standard errors from a count. On the square-root scale that is 3/2, whatever the count."""
    return np.maximum(np.sqrt(count) + 1.5 * side, 0) ** 2


def _by_predicted_class(window: Breakdown) -> tuple[Ints, _Predictions]:
    """The keys `matrix << 16 | predicted class` that are in use, and a row for each."""
    pairs, predictions = window.pairs, window.predictions
    keys, rows = distinct(np.concatenate([m.matrix << 16 | m.predicted for m in (pairs, predictions)]))
    of_pair, of_prediction = rows[: len(pairs.matrix)], rows[len(pairs.matrix) :]
    return keys, _Predictions(
        made=sums(of_prediction, predictions.pairs, len(keys)),
        labelled=sums(of_pair, pairs.pairs, len(keys)),
        right=sums(of_pair, pairs.pairs * (pairs.actual == pairs.predicted), len(keys)),
    )


def check_sides(window: Breakdown, classes: Sequence[str]) -> CheckResult[int]:
    """By model: whether predictions get a label only when they turn out wrong.

    That may hold for one predicted class, as when only what was flagged or missed is reported, or for all. A
    model that is really wrong looks different: its classes are labelled alike, or are all wrong alike.
    """
    keys, by_class = _by_predicted_class(window)
    matrix, size = keys >> 16, window.pairs.size
    whole = by_class.by_matrix(matrix, size)
    unconfirmed = (by_class.made >= _COMMON * whole.made[matrix]) & (by_class.right_share < _SELDOM_RIGHT)
    # Only the lifetime can clear a window that has fewer than two classes with right predictions.
    clear = (sums(matrix, unconfirmed, size) == 0) & (sums(matrix, by_class.right > 0, size) > 1)
    clear &= whole.right_at_least > _HARDLY_EVER_RIGHT
    clear &= whole.made > 0  # A `last_N` window has no predictions.
    found = {} if clear.all() else _find_one_sided(window, keys, by_class, classes)
    return CheckResult(found, set(window.model[clear].tolist()).__contains__)


def find_lacking(lifetime: Breakdown, classes: Sequence[str], waiting_outcomes: int) -> dict[int, Finding]:
    """By model: whether a whole part of its matrix has never had a pair, though it should have."""
    keys, by_class = _by_predicted_class(lifetime)
    return (
        _find_no_true_negatives(lifetime, keys, by_class, classes)
        | _find_unpredicted(lifetime, keys, classes, waiting_outcomes)
        | _find_unreviewed(lifetime, keys, by_class, classes)
    )


def _find_one_sided(
    window: Breakdown, keys: Ints, by_class: _Predictions, classes: Sequence[str]
) -> dict[int, Finding]:
    """`by_class` has a row for each of the `keys`, which are `matrix << 16 | predicted class`."""
    pairs, size, matrix = window.pairs, window.pairs.size, keys >> 16
    whole = by_class.by_matrix(matrix, size)
    # The quiet class is the one that holds most of the unlabelled predictions.
    is_quiet = by_class.made - by_class.labelled > np.maximum(whole.made - whole.labelled, 0)[matrix] / 2
    quiet, rest = by_class.by_matrix(matrix, size, is_quiet), by_class.by_matrix(matrix, size, ~is_quiet)
    quiet_class = sums(matrix, (keys & 0xFFFF) * is_quiet, size).astype(np.intp)
    never_a_label = sums(pairs.matrix, pairs.actual == quiet_class[pairs.matrix], size) == 0
    labelled_less = quiet.coverage * _LABELLED_LESS < rest.coverage_at_least
    # Swapped or shifted classes put each predicted class in one cell, and corrections spread it over many.
    spread = sums(pairs.matrix, pairs.actual != pairs.predicted, size) > sums(
        matrix, by_class.labelled > 0, size
    )

    seldom = np.where(quiet.made > whole.made / 2, _SELDOM_RIGHT, _HARDLY_EVER_RIGHT)
    only_misses = (quiet.coverage < _MOSTLY_UNLABELLED) & (labelled_less | never_a_label)
    only_misses &= quiet.right_at_most < np.minimum(seldom, rest.right_at_least / 2)
    only_corrections = np.maximum(quiet.coverage, rest.coverage) < _MOSTLY_UNLABELLED
    only_corrections &= (
        (labelled_less | spread) & (rest.labelled > 0) & (whole.right_at_most < _HARDLY_EVER_RIGHT)
    )

    found = {}
    for each in np.flatnonzero(only_corrections).tolist():
        found[int(window.model[each])] = _one_sided("predictions", whole, each, "prediction")
    for each in np.flatnonzero(only_misses).tolist():
        name = classes[quiet_class[each]]
        found[int(window.model[each])] = _one_sided(f"predictions of class {name}", quiet, each, name)
    return found


def _find_unreviewed(
    window: Breakdown, keys: Ints, by_class: _Predictions, classes: Sequence[str]
) -> dict[int, Finding]:
    """Pairs with one predicted class have an MCC of 0, however good the model's other predictions are."""
    size, matrix = window.pairs.size, keys >> 16
    best_coverage = np.zeros(size)
    np.maximum.at(best_coverage, matrix, by_class.coverage_at_least)
    # A few reported misses are no review.
    unreviewed = by_class.made * best_coverage[matrix] >= _NEVER_REVIEWED * (by_class.labelled + 1)
    unreviewed &= by_class.right == 0
    unreviewed &= (sums(matrix, (by_class.labelled > 0) & ~unreviewed, size) == 1)[matrix]
    found = {}
    for row in np.flatnonzero(unreviewed).tolist():
        name = classes[keys[row] & 0xFFFF]
        message = (
            f"None of the {by_class.made[row]:,.0f} predictions of class {name} has a label that confirms "
            "it, so what the model misses is unknown, and MCC is withheld. Label a random few of them. If "
            "their labels are only slow, set `outcomes.settle_after`. If silence means that they were right, "
            f"also set `outcomes.default: {name}`."
        )
        details = {"default": name, "coverage": float(by_class.coverage[row]), "right": 0.0}
        found[int(window.model[matrix[row]])] = Finding(ONE_SIDED, message, details)
    return found


def _find_no_true_negatives(
    window: Breakdown, keys: Ints, by_class: _Predictions, classes: Sequence[str]
) -> dict[int, Finding]:
    """One of two classes is often right and the other never, as in an export of flagged or missed items."""
    pairs, size, matrix = window.pairs, window.pairs.size, keys >> 16
    whole = by_class.by_matrix(matrix, size)
    # The other class's wrong predictions are all the labels that this class has.
    others = whole.labelled[matrix] - by_class.labelled
    by_chance = by_class.labelled * (others - whole.right[matrix]) / np.maximum(whole.labelled[matrix], 1)
    is_negative = np.array([name == "0" for name in classes], bool)[keys & 0xFFFF]
    enough = np.where(is_negative, _EXPECTED_NEGATIVES, _EXPECTED_BY_CHANCE)
    lacking = (by_class.right == 0) & (by_chance >= enough)
    lacking &= _beyond_chance(whole.right, -1)[matrix] > _SELDOM_RIGHT * others
    lacking &= (np.bincount(pairs.classes.matrix, minlength=size) == 2)[matrix]
    found = {}
    for row in np.flatnonzero(lacking).tolist():
        name = classes[keys[row] & 0xFFFF]
        message = (
            f"None of the {by_class.labelled[row]:,.0f} labelled predictions of class {name} was right. "
            "Right ones seem to be left out, so MCC is withheld. Include every prediction, and if silence "
            f"means that it was right, set `outcomes.default: {name}` and `outcomes.settle_after`."
        )
        details = {"default": name, "coverage": float(by_class.coverage[row]), "right": 0.0}
        found[int(window.model[matrix[row]])] = Finding(ONE_SIDED, message, details)
    return found


def _find_unpredicted(
    window: Breakdown, keys: Ints, classes: Sequence[str], waiting_outcomes: int
) -> dict[int, Finding]:
    """Only one class is ever predicted and many outcomes have no prediction, as when the other is blank."""
    predicted = np.unique(keys & 0xFFFF)
    if len(predicted) != 1:
        return {}
    if waiting_outcomes < max(_ENOUGH_PAIRS, _MANY_UNPREDICTED * window.figures.pairs.max(initial=0)):
        return {}
    message = (
        f"Every prediction is of class {classes[predicted[0]]}, and {waiting_outcomes:,} outcomes have no "
        "prediction. The other predictions seem to be blank or left out, so MCC is withheld. Log every "
        "prediction with its class."
    )
    finding = Finding(ONE_SIDED, message, {"waiting_outcomes": waiting_outcomes})
    return dict.fromkeys(window.model[window.figures.pairs > 0].tolist(), finding)


def _one_sided(which: str, group: _Predictions, matrix: int, default: str) -> Finding:
    coverage, right = float(group.coverage[matrix]), float(group.right_share[matrix])
    message = (
        f"Only {coverage:.1%} of the {which} have a label, and {1 - right:.0%} of those labels say that the "
        "model was wrong. Right predictions seem to go unreported, so MCC is withheld. If silence means that "
        f"they were right, set `outcomes.default: {default}` and `outcomes.settle_after`."
    )
    return Finding(ONE_SIDED, message, {"default": default, "coverage": coverage, "right": right})


@dataclass(frozen=True)
class Maturity:
    """How long each class's labels take, and for how long they have had time to come."""

    totals: JoinTotals
    names: NamesByCode
    lifetime: Breakdown
    now: int

    @cached_property
    def delay(self) -> Floats:
        """By class, the mean so far in seconds; NaN where it has too few labels to tell."""
        by_class = [self.totals.classes.get(name, ClassTotals()) for name in self.names.classes]
        return np.array(
            [each.seconds / each.labels if each.labels >= _ENOUGH_LABELS else np.nan for each in by_class]
        )

    @cached_property
    def is_uneven(self) -> bool:
        """Whether one class's labels take far longer than another's."""
        known = self.delay[~np.isnan(self.delay)]
        return bool(len(known) and known.max() > _FAR_LONGER * known.min())

    @cached_property
    def age(self) -> Floats:
        """By model, twice its predictions' mean age in seconds: at a steady rate, how long it has served."""
        by_model = [self.totals.models.get(name, ModelTotals()) for name in self.names.models]
        made_at = np.array([each.seconds / max(each.predictions, 1) for each in by_model])
        ages: Floats = np.maximum(2 * (self.now / SECOND - made_at), 1)
        return ages

    @cached_property
    def unlabelled(self) -> Floats:
        """By model, the predictions whose label could still come."""
        waiting = self.lifetime.predicted - self.lifetime.figures.weight
        return sums(self.lifetime.model, np.maximum(waiting, 0), len(self.names.models))

    def check(self, window: Breakdown, length: int | None) -> CheckResult[int]:
        """By model: whether the labels that this window still lacks would move its MCC.

        Delays are taken as exponential. At the age t, a class's labels then come at 1 − exp(−t / delay) of
        their final rate. The mean so far is short of the true one, so this errs toward showing the MCC.
        """
        pairs, size, age = window.pairs, window.pairs.size, self.age[window.model]
        span = np.minimum(age, length / SECOND if length else np.inf)
        immature, lacking = self._would_move(window, age, span, self.unlabelled[window.model])
        complete = sums(pairs.matrix, lacking > 1 - _NEARLY_ALL, size) == 0
        clear = ~immature & (complete | (window.figures.minority >= _ENOUGH_PAIRS))
        found = dict.fromkeys(window.model[immature].tolist(), self._finding(self._slowest))
        return CheckResult(found, set(window.model[clear].tolist()).__contains__)

    def check_cohorts(self, cohorts: Breakdown, oldest: Ints, youngest: Ints) -> dict[int, Finding]:
        """By matrix, the same for pairs that are chosen by their prediction's age, from and to."""
        age = np.minimum(oldest / SECOND, np.maximum(self.age[cohorts.model], youngest / SECOND + 1))
        unlabelled = np.maximum(cohorts.predicted - cohorts.figures.weight, 0)
        immature, _ = self._would_move(cohorts, age, np.maximum(age - youngest / SECOND, 1), unlabelled)
        return dict.fromkeys(np.flatnonzero(immature).tolist(), self._finding(self._slowest))

    def _would_move(
        self, window: Breakdown, age: Floats, span: Floats, unlabelled: Floats
    ) -> tuple[Bools, Floats]:
        """For each matrix whether it is immature, and for each cell the share of its labels still to come."""
        pairs = window.pairs
        age, span, delay = age[pairs.matrix], span[pairs.matrix], np.fmax(self.delay[pairs.actual], 1e-6)
        lacking = np.minimum(
            delay / span * np.exp(np.minimum(span - age, 0) / delay) * -np.expm1(-span / delay), _NEARLY_ALL
        )
        to_come = pairs.weight * lacking / (1 - lacking)
        expected = sums(pairs.matrix, to_come, pairs.size)
        to_come *= np.minimum(unlabelled / np.maximum(expected, 1e-9), 1)[pairs.matrix]

        mcc, mature = window.figures.mcc, measure(replace(pairs, weight=pairs.weight + to_come)).mcc
        # More labels of one class cannot give skill to a model without any, and its alerts must not wait.
        return moves_mcc(mcc, mature) & (mcc > 0), lacking

    def explain(self, one_sided: CheckResult[int], length: int | None, recent: Cells) -> CheckResult[int]:
        """Labels that seem one-sided are only immature if the class they lack has not had time to come.

        That needs a sign that it comes at all: it is far slower than the others, or the task's `recent`
        labels, those of all models together, are sound.
        """
        if np.isnan(self.delay).all():
            return one_sided
        codes = {name: code for code, name in enumerate(self.names.classes)}
        rows = select(recent.rows, recent.rows["facet"] == WHOLE)
        together = Breakdown.of(rows, rows["value"], models=np.zeros(len(rows), np.int64))
        is_coming = check_sides(together, self.names.classes).clear(0)

        def explained(model: int, finding: Finding) -> Finding:
            named = codes.get(finding.details.get("default", ""))
            lacking = self._slowest if named is None else named
            # A slow class may come in batches, so a short window can lack it at any age.
            is_slow = self.is_uneven and named == self._slowest
            waited = min(self.age[model], length / SECOND if length and is_slow else np.inf)
            may_come = waited < _FAR_LONGER * self.delay[lacking] and (is_slow or is_coming)
            return self._finding(lacking) if may_come else finding

        return replace(one_sided, found={model: explained(model, f) for model, f in one_sided.found.items()})

    @property
    def _slowest(self) -> int:
        return int(np.nanargmax(self.delay))

    def _finding(self, lacking: int) -> Finding:
        name, seconds = self.names.classes[lacking], float(self.delay[lacking])
        message = (
            f"Labels of class {name} take {spell_duration(int(seconds * SECOND))} on average so far, and "
            "more of them are still to come than of others, so MCC is withheld. Wait, or set "
            "`outcomes.settle_after` to the longest that a label takes."
        )
        return Finding(IMMATURE, message, {"class": name, "mean_delay_seconds": seconds})
