"""The series that multiply with a task's models, in tiers from the most needed to the most detailed."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from mccmon.base.arrays import Floats, Ints
from mccmon.events import Coded
from mccmon.export.prometheus.alert_series import drift_series, quiet_series
from mccmon.export.prometheus.series import Series, coded
from mccmon.export.shown import Shown, comparison, estimated, first_of_each, withhold
from mccmon.settings.windows import PROVISIONAL
from mccmon.snapshot import TaskSnapshot
from mccmon.stats.matrices import Matrices, sums

_MOST_CLASSES = 20
"""Past this many, a confusion matrix is shown as that many of its largest errors."""
_ENDS = ("", "_lower", "_upper")


class ModelSeries:
    """Past `limits.series`, the last tiers are dropped first."""

    def __init__(self, task: TaskSnapshot) -> None:
        self._task, self._view, self._names = task, task.view, task.view.names
        windows = task.view.settings.window_names
        self._windows = [Shown(task.view, name, task.view.cells(name).models) for name in windows]
        self._known = np.flatnonzero([bool(name) for name in self._names.models])

    def tiers(self) -> Iterator[Iterable[Series]]:
        yield chain(*map(self._mcc, self._windows), map(self._findings, self._view.windows))
        yield quiet_series(self._task)
        yield chain(self._whole_models(), self._provisional(), *map(self._other_figures, self._windows))
        yield chain(self._coverage(), *map(self._margins, self._windows))
        yield map(self._confusion, self._windows)
        for index in range(len(self._view.settings.slices)):
            yield chain(*(self._slice(shown.window, index) for shown in self._windows))

    def _mcc(self, shown: Shown) -> Iterator[Series]:
        model, figures = shown.breakdown.model, shown.breakdown.figures
        yield from self._with_interval("mcc", model, shown.plain, shown.window)
        yield self._by_model("pairs", self._known, self._for_known_models(model, figures.pairs), shown.window)

    def _findings(self, window: str) -> Series:
        rows = [
            (model, each.name)
            for model, found in self._view.diagnosis.findings(window).items()
            for each in found
        ]
        model = np.array([model for model, _ in rows], np.intp)
        return self._by_model("finding", model, np.ones(len(rows)), window, coded(name for _, name in rows))

    def _other_figures(self, shown: Shown) -> Iterator[Series]:
        view, window, model = self._view, shown.window, shown.breakdown.model
        yield from self._with_interval("mcc_adjusted", model, shown.adjusted, window)
        yield self._by_model("chi_square", model, shown.chi_square, window)
        yield self._by_model("mcc_estimated", self._known, estimated(view, window)[self._known], window)
        if not view.windows[window].pairs:
            predictions = self._for_known_models(model, shown.breakdown.predicted)
            yield self._by_model("predictions", self._known, predictions, window)
        if view.settings.compare:
            found, owner = comparison(view, window), np.zeros(1, np.intp)
            labels = (self._task.name, *view.settings.compare, window)
            yield Series.of("compared_pairs", owner, labels, [found.pairs if found else None])
            for end, value in zip(
                _ENDS, (found.value, found.lower, found.upper) if found else (), strict=False
            ):
                yield Series.of(f"mcc_difference{end}", owner, labels, [value])

    def _whole_models(self) -> Iterator[Series]:
        selective = np.isin(self._known, [*self._view.coverage.selective])
        yield self._by_model("labels_selective", self._known, selective)
        yield from drift_series(self._task)

    def _provisional(self) -> Iterator[Series]:
        if (cells := self._task.provisional) is None:
            return
        view, model, known = self._view, cells.models.model, self._known
        yield from self._with_interval("provisional_mcc", model, Shown(view, PROVISIONAL, cells.models).plain)
        yield self._by_model(
            "provisional_pairs", known, self._for_known_models(model, cells.models.figures.pairs)
        )
        yield self._by_model("provisional_mcc_estimated", known, estimated(view, PROVISIONAL)[known])

    def _coverage(self) -> Iterator[Series]:
        model, predicted, share = self._view.coverage.shares
        yield self._by_model("label_coverage_ratio", model, share, Coded(predicted, self._names.classes))

    def _margins(self, shown: Shown) -> Iterator[Series]:
        rows, tallies = shown.breakdown.pairs.classes, shown.breakdown.pairs.tallies
        model, classes = shown.breakdown.model[rows.matrix], Coded(rows.cls, self._names.classes)
        for name in ("actual", "predicted", "correct"):
            yield self._by_model(f"class_{name}", model, getattr(tallies, name), shown.window, classes)

    def _confusion(self, shown: Shown) -> Series:
        classes = self._names.classes
        pick = _all_cells if len(classes) <= _MOST_CLASSES else _largest_errors
        matrix, actual, predicted, weight = pick(shown.breakdown.pairs)
        labels = shown.window, Coded(actual, classes), Coded(predicted, classes)
        return self._by_model("confusion", shown.breakdown.model[matrix], weight, *labels)

    def _slice(self, window: str, index: int) -> Iterator[Series]:
        view, breakdown = self._view, self._view.cells(window).slice(index)
        shown, model = Shown(view, window, breakdown), breakdown.model
        labels = window, view.settings.slices[index], Coded(breakdown.value, self._names.slice_values[index])
        yield self._by_model(
            "slice_mcc", model, withhold(view, window, breakdown.figures.mcc, model), *labels
        )
        yield self._by_model("slice_pairs", model, breakdown.figures.pairs, *labels)
        if shown.selective.any():
            adjusted = np.where(shown.selective, shown.judged[0], np.nan)
            yield self._by_model("slice_mcc_adjusted", model, adjusted, *labels)

    def _for_known_models(self, model: Ints, values: Ints | Floats) -> Floats:
        """A count for each known model: 0 for one that is not in the window."""
        return sums(model, values, len(self._names.models))[self._known]

    def _with_interval(self, name: str, model: Ints, rows: Floats, *labels: str) -> Iterator[Series]:
        for end, values in zip(_ENDS, rows, strict=True):
            yield self._by_model(name + end, model, values, *labels)

    def _by_model(self, name: str, model: Ints, values: ArrayLike, *labels: str | Coded) -> Series:
        return Series.of(name, model, (self._task.name, Coded(model, self._names.models), *labels), values)


def _all_cells(m: Matrices) -> tuple[Ints, Ints, Ints, Floats]:
    """The empty ones too, among the classes that each matrix uses: no false positives is 0, not unknown."""
    classes = m.classes
    first = classes.matrix.searchsorted(classes.matrix)
    width = np.bincount(classes.matrix)[classes.matrix]
    row = np.repeat(np.arange(len(width)), width)
    offset = width.cumsum() - width - first
    column = np.arange(len(row)) - offset[row]
    weight = sums(offset[classes.actual_row] + classes.predicted_row, m.weight, len(row))
    return classes.matrix[row], classes.cls[row], classes.cls[column], weight


def _largest_errors(m: Matrices) -> tuple[Ints, Ints, Ints, Floats]:
    wrong = np.flatnonzero(m.actual != m.predicted)
    cells = wrong[first_of_each(m.matrix[wrong], -m.weight[wrong], _MOST_CLASSES)]
    return m.matrix[cells], m.actual[cells], m.predicted[cells], m.weight[cells]
