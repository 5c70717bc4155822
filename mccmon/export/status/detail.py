"""What explains a model's MCC: its cells, and its worst classes and slices."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from mccmon.alerts.view import View
from mccmon.base.arrays import Bools, Floats, Ints
from mccmon.export.shown import first_of_each, mccs_of
from mccmon.export.status.document import Cell, ClassFigures, Interval, SliceFigures, WindowDetail
from mccmon.stats.matrices import Matrices, one_against_rest
from mccmon.windows.cells import Breakdown

_MOST_CELLS = 2_500
_MOST_SLICES = 10


def intervals(rows: Floats) -> list[Interval | None]:
    return [None if math.isnan(column[0]) else Interval(*column) for column in rows.T.tolist()]


@dataclass(frozen=True)
class Judged:
    """A breakdown as alerts would judge it."""

    breakdown: Breakdown
    matrices: Matrices
    """Its pairs, adjusted where labels are selective."""
    withheld: Bools

    @cached_property
    def mccs(self) -> Floats:
        """Three rows: the value, and the ends of its interval."""
        return np.where(self.withheld, np.nan, mccs_of(self.matrices))


class JudgedSlice(NamedTuple):
    name: str
    values: Sequence[str]
    judged: Judged


def window_details(view: View, window: str, models: Ints) -> dict[int, WindowDetail]:
    """By model."""
    cells, spoiled = view.cells(window).of_models(models), [*view.diagnosis.spoiled(window)]

    def judged(breakdown: Breakdown) -> Judged:
        return Judged(breakdown, view.to_judge(window, breakdown), np.isin(breakdown.model, spoiled))

    slices = [
        JudgedSlice(name, view.names.slice_values[index], judged(cells.slice(index)))
        for index, name in enumerate(view.settings.slices)
    ]
    found = details_of(view.names.classes, judged(cells.models), slices)
    return {model: found[model] for model in models.tolist()}


def details_of(
    classes: Sequence[str], whole: Judged, slices: Sequence[JudgedSlice]
) -> dict[int, WindowDetail]:
    """By model. One without pairs has an empty detail."""
    found: dict[int, WindowDetail] = defaultdict(lambda: WindowDetail([], [], []))
    for model, cell in _cells(classes, whole.breakdown):
        found[model].confusion.append(cell)
    for model, figures in _classes(classes, whole):
        found[model].classes.append(figures)
    for model, value in chain(*map(_slices, slices)):
        found[model].slices.append(value)
    for detail in found.values():
        detail.slices.sort(key=lambda each: each.mcc.upper)
    return found


def _cells(names: Sequence[str], breakdown: Breakdown) -> Iterator[tuple[int, Cell]]:
    pairs = breakdown.pairs
    rows = first_of_each(pairs.matrix, -pairs.weight, _MOST_CELLS)
    columns = breakdown.model[pairs.matrix], pairs.actual, pairs.predicted, pairs.weight
    for model, actual, predicted, weight in zip(*(column[rows].tolist() for column in columns), strict=True):
        yield model, Cell(names[actual], names[predicted], weight)


def _classes(names: Sequence[str], whole: Judged) -> Iterator[tuple[int, ClassFigures]]:
    breakdown = whole.breakdown
    binary, judged = one_against_rest(whole.matrices), whole.matrices.classes
    keys = zip(judged.matrix.tolist(), judged.cls.tolist(), strict=True)
    shown = np.where(whole.withheld[judged.matrix], np.nan, mccs_of(binary))
    mccs = dict(zip(keys, intervals(shown), strict=True))
    rows, sums = breakdown.pairs.classes, breakdown.pairs.tallies
    columns = rows.matrix, breakdown.model[rows.matrix], rows.cls, sums.actual, sums.predicted, sums.correct
    found = [
        (model, ClassFigures(names[cls], actual, predicted, correct, mccs.get((matrix, cls))))
        for matrix, model, cls, actual, predicted, correct in zip(*(c.tolist() for c in columns), strict=True)
    ]
    yield from sorted(found, key=lambda each: each[1].mcc.upper if each[1].mcc else math.inf)


def _slices(of: JudgedSlice) -> Iterator[tuple[int, SliceFigures]]:
    """Ranked by the upper end of the interval, so that a handful of unlucky pairs does not come first."""
    breakdown, mccs = of.judged.breakdown, of.judged.mccs
    defined = np.flatnonzero(~np.isnan(mccs[0]))
    rows = defined[first_of_each(breakdown.model[defined], mccs[2, defined], _MOST_SLICES)]
    columns = breakdown.model, breakdown.value, breakdown.figures.pairs, *mccs
    for model, value, pairs, *mcc in zip(*(column[rows].tolist() for column in columns), strict=True):
        yield model, SliceFigures(of.name, of.values[value], pairs, Interval(*mcc))
