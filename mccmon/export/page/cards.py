"""The figures on a model's cards. A range's are those that `mccmon query` and `mccmon gate` would give."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mccmon.base.time import DAY, HOUR, NO_TIME, SECOND
from mccmon.export.page.document import Cards, Focus, ThresholdFigures
from mccmon.export.page.trend import trends
from mccmon.export.status.detail import Judged, JudgedSlice, details_of, intervals
from mccmon.export.status.document import ModelStatus, WindowDetail, WindowFigures
from mccmon.query.answer import answer
from mccmon.query.cells import CellReader, has_times
from mccmon.query.document import GateAnswer
from mccmon.query.gate import gate
from mccmon.query.groups import Groups
from mccmon.query.question import DEFAULT_MARGIN, BadQuestion, GateQuestion, Moment, Question, Selection
from mccmon.settings.windows import ALL
from mccmon.snapshot import TaskSnapshot

_NO_PAIRS = "No prediction that was made in this range has a label. Choose a longer one."
_ONE_CLASS = "All its pairs have the same outcome, and MCC needs two classes. Choose a longer range."


def cards_of(
    task: TaskSnapshot,
    models: Sequence[ModelStatus],
    focus: Focus,
    lead_in: bool = False,
    pooled: bool = False,
) -> list[Cards]:
    """The models must have their detail. With `lead_in`, the chart starts earlier, to show what came before.

    Raises `BadQuestion` for a range that cannot be read.
    """
    selection = _selection(task, models, focus)
    notes: list[str] = []
    if focus.window:
        figures = {model.name: model.windows[focus.window] for model in models}
    else:
        figures, notes = _range_figures(task, selection)
    charted = replace(selection, where={focus.slice: frozenset([focus.value or ""])} if focus.slice else {})
    if lead_in and not focus.window:
        charted = replace(charted, start=Moment(_earlier(task, selection.start.at(task.view.now))))
    trend, thresholds = trends(task, charted, pooled), _thresholds(task, selection)
    return [
        Cards(task.name, name, focus, figures[name], trend[name], thresholds[name], notes)
        for name in selection.models
    ]


def compared(task: TaskSnapshot, model: ModelStatus, rival: str, focus: Focus) -> GateAnswer:
    selection = replace(_selection(task, [model], focus), models=[rival, model.name])
    return gate(task, GateQuestion(selection, DEFAULT_MARGIN))


def _selection(task: TaskSnapshot, models: Sequence[ModelStatus], focus: Focus) -> Selection:
    """The predictions that a focus is about. For a window, those are the ones that most of its pairs have."""
    names, view = [model.name for model in models], task.view
    selection = Question.parse([("from", focus.start or ""), ("to", focus.end or "")]).selection
    window = focus.window
    if window and view.windows[window].pairs:
        holding = (
            name
            for name in view.lengths
            if all(m.windows[name].pairs >= m.windows[window].pairs for m in models)
        )
        window = next(holding, ALL)
    if window not in view.lengths or view.now == NO_TIME or not has_times(task):
        return replace(selection, models=names)
    length, usual_delay = view.lengths[window], (task.delays.bound(0.5) or 0) * SECOND
    start = view.now - length - (view.settings.outcomes.settle_after or 0)
    if length >= DAY:
        if not view.settings.outcomes.settle_after and usual_delay > length / 4:
            start -= usual_delay
        start += -start % HOUR  # Whole hours come from the history, which is far quicker than the ids.
    return replace(selection, models=names, start=Moment(start))


def _earlier(task: TaskSnapshot, start: int) -> int:
    """Where the chart of a fall starts: as long before it as it has lasted, and at least two days.

    A fall that has only just begun is charted over the shortest window instead.
    """
    view = task.view
    lasted, shortest = view.now - start, min(view.lengths.values(), default=0)
    return view.now - shortest if lasted < shortest / 2 < DAY / 2 else start - max(lasted, 2 * DAY)


def _range_figures(task: TaskSnapshot, selection: Selection) -> tuple[dict[str, WindowFigures], list[str]]:
    def judged(groups: Groups) -> Judged:
        return Judged(
            groups.breakdown, groups.judged, np.isin(np.arange(len(groups.start)), [*groups.withheld])
        )

    found, slices = CellReader(task, selection).cells(), []
    groups = Groups(task.view, found, None)
    for name in task.view.settings.slices:
        by_value = CellReader(task, selection, [name]).cells()
        slices.append(JudgedSlice(name, by_value.values[0], judged(Groups(task.view, by_value, None))))
    whole = judged(groups)
    details = details_of(found.book.classes, whole, slices)

    figures = {
        name: WindowFigures(note=_NO_PAIRS, detail=WindowDetail([], [], [])) for name in selection.models
    }
    columns = groups.breakdown.model.tolist(), groups.breakdown.figures.pairs.tolist(), intervals(whole.mccs)
    for group, (model, pairs, mcc) in enumerate(zip(*columns, strict=True)):
        note = None if mcc else groups.withheld.get(group, _ONE_CLASS) if pairs else _NO_PAIRS
        each = figures[found.book.models[model]] = WindowFigures(pairs, note=note, detail=details[model])
        each.adjusted, each.mcc = (mcc, None) if groups.adjusted[group] else (None, mcc)
    return figures, found.notes


def _thresholds(task: TaskSnapshot, selection: Selection) -> dict[str, list[ThresholdFigures]]:
    """By model. There are none without scores, or with more than two classes."""
    found = defaultdict(list)
    if len(task.view.cells(ALL).scores.model):
        with suppress(BadQuestion):
            for row in answer(task, Question(selection, (), None, thresholds=True, errors=0)).rows:
                found[row.model].append(
                    ThresholdFigures(row.threshold, row.mcc, row.precision, row.recall, row.best)
                )
    return found
