"""Which predictions get a label, and how to undo a review that favours some of them.

The method is post-stratification. A *stratum* is a predicted class or, where review depends on the score, a
range of scores within one. Each pair is scaled up to the predictions of its stratum in the same window.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from mccmon.base.arrays import Bools, Floats, Ints
from mccmon.join.names import NamesByCode
from mccmon.settings.task import TaskSettings
from mccmon.settings.windows import ALL
from mccmon.stats.estimate import SCORE_BINS
from mccmon.stats.matrices import MAX_UNLABELLED_SHARE, Matrices, Strata, adjusted, sums
from mccmon.windows.cells import Breakdown, Cells, stand_ins

_CLEARLY = 1.25
"""One stratum must be labelled this many times as often as another, beyond what chance explains."""
_PAIRS_PER_RANGE = 30
"""A range of scores is wide enough to expect this many pairs at its class's coverage."""


class Coverage:
    """The coverage of a task's windows at one moment."""

    def __init__(
        self, settings: TaskSettings, cells: Callable[[str], Cells], names: NamesByCode, shortest: int
    ) -> None:
        """Whether labels are selective is judged by `all`, and by the time windows of at least `shortest`."""
        self._settings, self._cells, self._models = settings, cells, len(names.models)
        self._has_scores = len(names.classes) == 2 and len(cells(ALL).scores.model) > 0
        self._newest = {name for name, spec in settings.window_specs.items() if spec.pairs}
        self._ranges = cache(lambda window: ScoreRanges(cells(window).scores, len(names.models)))
        self.telling = [name for name, length in settings.window_lengths.items() if length >= shortest]
        self.telling.append(ALL)

    @cached_property
    def shares(self) -> tuple[Ints, Ints, Floats]:
        """Over all time: each model, each class that it predicts, and the share of those with an outcome."""
        strata, silent = _by_class(self._cells(ALL).models), _by_class(Cells(self._cells(ALL).silent).models)
        heard = np.maximum(strata.labelled - silent.lookup(silent.labelled, strata.matrix, strata.cls, 0), 0)
        return strata.matrix, strata.cls, heard / np.maximum(strata.made, 1)

    @cached_property
    def selective(self) -> frozenset[int]:
        """The models whose predictions differ in how often they get a label, lately or over all time."""
        ever, found = self._cells(ALL).models, set(self._by_score)
        lifetime = _by_class(ever)
        unlabelled = sums(lifetime.of_prediction, ever.predictions.pairs, len(lifetime.cls))
        unlabelled -= lifetime.add_up(ever.pairs.pairs)
        for window in self.telling:
            models = self._cells(window).models
            strata = _by_class(models)
            usual = lifetime.lookup(lifetime.made, strata.matrix, strata.cls, 0)
            square = strata.add_up(models.pairs.square)
            neglected = _neglected(strata.matrix, strata.labelled, square, strata.made, usual)
            lacking = lifetime.lookup(unlabelled, strata.matrix, strata.cls, 0)
            neglected &= _lacks_labels(strata.add_up(models.pairs.pairs), lacking)
            found.update(strata.matrix[neglected].tolist())
        return frozenset(found)

    def adjusted(self, window: str, breakdown: Breakdown) -> Matrices:
        """The pairs, scaled up to all predictions. A matrix that has too few labels for that has no cells."""
        pairs, model = breakdown.pairs, breakdown.model[breakdown.pairs.matrix]
        if window not in self._newest:
            by_score = self.score_scales(window, model, pairs.predicted, pairs.actual)
            return adjusted(pairs.scaled(*by_score), breakdown.predictions)
        scales = np.ones((2, len(model)))
        for stand_in, models in stand_ins(self._settings, window, self._cells, self._models).items():
            strata = _by_class(self._cells(stand_in).models)
            scale = strata.made / np.where(strata.labelled > 0, strata.labelled, np.inf)
            scale = strata.lookup(np.maximum(scale, 1), model, pairs.predicted, 1)
            found = self.score_scales(stand_in, model, pairs.predicted, pairs.actual) * (scale, scale**2)
            scales = np.where(models[model], found, scales)
        return pairs.scaled(*scales)

    def judged(self, window: str, breakdown: Breakdown) -> Matrices:
        """The pairs, adjusted for those models whose labels are selective."""
        if not self.selective:
            return breakdown.pairs
        selective = np.isin(breakdown.model, [*self.selective])
        plain, scaled = breakdown.pairs, self.adjusted(window, breakdown)
        return Matrices.concat(plain[~selective[plain.matrix]], scaled[selective[scaled.matrix]])

    @cached_property
    def _by_score(self) -> list[int]:
        """The models whose review depends on the score, within one predicted class."""
        found = np.zeros(self._models, bool)
        for window in self.telling if self._has_scores else ():
            found |= self._ranges(window).are_uneven(self._ranges(ALL))
        return [*np.flatnonzero(found).tolist()]

    def score_scales(self, window: str, model: Ints, predicted: Ints, actual: Ints) -> Floats:
        """Factors for the cells' weights and squares. Slices have no scores, and so take their model's."""
        if not self._by_score:
            return np.ones((2, len(model)))
        scales = self._ranges(window).scales[:, np.minimum(model, self._models - 1), predicted, actual]
        return np.where(np.isin(model, self._by_score), scales, 1)


class ScoreRanges:
    """The strata of two classes with scores: neighbouring bins, pooled until they can expect enough pairs.

    Arrays are indexed by model and predicted class first. The ranges go by the predictions alone, so that
    scores which nobody reviews show as such and do not vanish into a neighbour.
    """

    def __init__(self, scores: Breakdown, models: int) -> None:
        self._scores, self._size = scores, models * 2 * SCORE_BINS
        pairs, predictions = scores.pairs, scores.predictions
        self.by_bin = sums(self._bins(predictions), predictions.weight, self._size).reshape(-1, SCORE_BINS)
        labelled = sums(self._bins(pairs) // SCORE_BINS, pairs.pairs, 2 * models)[:, None]
        ranges = np.clip(labelled // _PAIRS_PER_RANGE, 1, None)
        middle = (self.by_bin.cumsum(1) - self.by_bin / 2) / np.maximum(self.by_bin.sum(1, keepdims=True), 1)
        rank = np.minimum(middle * ranges // 1, ranges - 1)
        begins = np.diff(rank, prepend=-1) != 0
        self._range_of_bin = begins.ravel().cumsum() - 1
        self._owner = begins.nonzero()[0]
        """For each range, twice its model plus its class."""
        self._range_of_pair = self._range_of_bin[self._bins(pairs)]
        self._made = self._pooled(self.by_bin)
        self._labelled = sums(self._range_of_pair, pairs.weight, len(self._owner))

    def are_uneven(self, lifetime: "ScoreRanges") -> Bools:
        """By model."""
        square = sums(self._range_of_pair, self._scores.pairs.square, len(self._owner))
        neglected = _neglected(self._owner, self._labelled, square, self._made, self._pooled(lifetime.by_bin))
        pairs = sums(self._range_of_pair, self._scores.pairs.pairs, len(self._owner))
        neglected &= _lacks_labels(pairs, self._pooled(lifetime.unlabelled_by_bin))
        return sums(self._owner // 2, neglected, len(self.by_bin) // 2) > 0

    @cached_property
    def unlabelled_by_bin(self) -> Floats:
        """How many more predictions there are than pairs, whatever their weights."""
        made, labelled = (
            sums(self._bins(cells), cells.pairs, self._size)
            for cells in (self._scores.predictions, self._scores.pairs)
        )
        return made - labelled

    @property
    def pair_scales(self) -> Floats:
        """For each cell of pairs, how many predictions of its range a unit of its weight stands for."""
        scales: Floats = self._made[self._range_of_pair] / self._labelled[self._range_of_pair]
        return scales

    @cached_property
    @np.errstate(divide="ignore", invalid="ignore")
    def scales(self) -> Floats:
        """Factors for weights and for squares, by model, predicted and actual class.

        They even out the scores within each class. NaN for a model whose ranges without a pair hold too much.
        """
        pairs, owner, models = self._scores.pairs, self._owner, len(self.by_bin) // 2
        usual = sums(owner, self._made, 2 * models) / sums(owner, self._labelled, 2 * models)
        scale = np.nan_to_num(self.pair_scales / usual[owner[self._range_of_pair]], nan=1)
        cell = 2 * owner[self._range_of_pair] + pairs.actual
        scales = [
            sums(cell, amount * factor, 4 * models) / sums(cell, amount, 4 * models)
            for amount, factor in ((pairs.weight, scale), (pairs.square, scale**2))
        ]
        unlabelled = sums(owner // 2, self._made * (self._labelled == 0), models)
        usable = unlabelled <= MAX_UNLABELLED_SHARE * sums(owner // 2, self._made, models)
        return np.where(usable[:, None, None], np.nan_to_num(scales, nan=1).reshape(2, models, 2, 2), np.nan)

    def _bins(self, cells: Matrices) -> Ints:
        model, bins = self._scores.model[cells.matrix], self._scores.value[cells.matrix]
        return (2 * model + cells.predicted) * SCORE_BINS + bins

    def _pooled(self, by_bin: Floats) -> Floats:
        return sums(self._range_of_bin, by_bin.ravel(), len(self._owner))


def _by_class(models: Breakdown) -> Strata:
    """Each stratum's `matrix` is its model's code."""
    strata = Strata.of(models.pairs, models.predictions)
    return replace(strata, matrix=models.model[strata.matrix])


def _lacks_labels(pairs: Floats, ever_unlabelled: Floats) -> Bools:
    """The strata of which enough predictions have no label for review to have passed them over.

    Any other only looks neglected, because of when its labels came or what they weigh.
    """
    return ever_unlabelled > (_CLEARLY - 1) * pairs


@np.errstate(divide="ignore", invalid="ignore")
def _neglected(owner: Ints, labelled: Floats, square: Floats, made: Floats, usual: Floats) -> Bools:
    """The strata that are labelled clearly less often than another of the same owner.

    Labels lag behind their predictions, so a change in what is predicted leaves the pairs somewhere between
    the window's own mix, `made`, and the lifetime's, `usual`. Only what lies outside both is selective.
    An owner that predicted nothing in the window has no mix there, and so none of its strata is neglected.
    """
    size = owner.max(initial=0) + 1
    mixes = [amount / sums(owner, amount, size)[owner] for amount in (made, usual)]
    least, most = np.minimum(*mixes), np.maximum(*mixes)
    # On the square-root scale a count's standard error is 1/2, whatever the count.
    unit = np.where(labelled > 0, square / labelled, 0)
    unit[labelled == 0] = unit.max(initial=1)
    root = np.sqrt(labelled / unit)
    at_least = np.where(most > 0, np.maximum(root - 1.5, 0) ** 2 * unit / most, 0)
    at_most = (root + 2.5) ** 2 * unit / least
    highest = np.zeros(size)
    np.maximum.at(highest, owner, at_least)
    return highest[owner] > _CLEARLY * at_most
