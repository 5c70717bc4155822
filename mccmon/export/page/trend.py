"""MCC over time, in stretches that are long enough for it to mean something."""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mccmon.alerts.view import View
from mccmon.base.arrays import Ints, Records
from mccmon.base.time import DAY, HOUR, NEVER, NO_TIME, SECOND, iso, spell_duration
from mccmon.export.page.document import Point, Trend
from mccmon.export.shown import first_of_each, mccs_of
from mccmon.join.records import NONE
from mccmon.query.cells import CellReader, QueryCells
from mccmon.query.groups import Groups
from mccmon.query.question import BadQuestion, Moment, Selection
from mccmon.settings.windows import ALL
from mccmon.snapshot import TaskSnapshot
from mccmon.stats.matrices import distinct, sums
from mccmon.windows.pages import MODELS, Codebook
from mccmon.windows.tally import select

_ENOUGH = 30
"""A point needs so many pairs outside the model's most common actual class."""
_DIGITS = 4
_LONGEST_BY_HOUR = 15 * DAY


def trends(task: TaskSnapshot, selection: Selection, pooled: bool) -> dict[str, Trend]:
    """By model. With `pooled`, each of the selection's has the trend of all models together."""
    start, end = selection.span(task.view.now)
    window, found, step = task.view.diagnosis.window_since(start), None, _step(task, start, end)
    if selection.where or not _window_serves(task, window, start):
        whole_steps = Moment(start - start % step if start > NO_TIME else start)
        asked = replace(selection, models=() if pooled else selection.models, start=whole_steps)
        # A whole model can be charted from its window if the history would be too much to read.
        with suppress(*() if selection.where else (BadQuestion,)):
            found = CellReader(task, asked).cells(step)
    steps = f"by the {'hour' if step == HOUR else 'day'} of the prediction"
    if found is None:
        found, step = _from_window(task, window, start, end), task.timelines[window].step
        steps = f"in steps of {spell_duration(step)}"

    result: dict[str, Trend] = {}
    for models in [[name] for name in selection.models] if pooled else [selection.models]:
        codes = [found.book.models.index(name) for name in models]
        rows = found.rows.copy() if pooled else select(found.rows, np.isin(found.rows["model"], codes))
        if pooled:
            rows["model"] = codes[0]
        points = _points(task.view, replace(found, rows=rows), step)
        result |= {
            name: Trend(points[code], step / SECOND, steps, pooled)
            for name, code in zip(models, codes, strict=True)
        }
    return result


def _window_serves(task: TaskSnapshot, window: str, start: int) -> bool:
    """A window's own steps serve for less than a day, and for times from before the history was kept."""
    lacks_history = task.counts_history.extent.whole_after.get(MODELS, NO_TIME) > start
    return lacks_history or task.view.lengths.get(window, NEVER) < DAY


def _from_window(task: TaskSnapshot, window: str, start: int, end: int) -> QueryCells:
    timeline, names = task.timelines[window], task.view.names
    rows = timeline.rows.copy()
    rows["bucket"] *= timeline.step
    rows = select(rows, (rows["bucket"] + timeline.step > start) & (rows["bucket"] < end))
    return QueryCells(Codebook(names.models, names.classes), start, end, rows)


def _step(task: TaskSnapshot, start: int, end: int) -> int:
    extent, lifetime = task.counts_history.extent, task.timelines[ALL]
    first_bucket = int(lifetime.rows["bucket"].min(initial=NEVER // lifetime.step))
    start = max(start, min(first_bucket * lifetime.step, extent.oldest_day * DAY, task.join.oldest or NEVER))
    kept_by_hour = not task.daemon or start >= extent.first_day(MODELS, hourly=True) * DAY
    return HOUR if kept_by_hour and min(end, task.view.now) - start <= _LONGEST_BY_HOUR else DAY


def _points(view: View, found: QueryCells, step: int) -> dict[int, list[Point]]:
    """By model, the oldest first."""
    points: dict[int, list[Point]] = defaultdict(list)
    rows = select(found.rows, found.rows["bucket"] > 0)  # Rows without a time are counted at 0.
    rows["bucket"] -= rows["bucket"] % step
    if not (is_pair := rows["actual"] != NONE).any():
        return points
    stretch = _stretches(rows, step)
    first, last = np.full(stretch.max() + 1, NEVER), np.zeros(stretch.max() + 1, np.int64)
    np.minimum.at(first, stretch[is_pair], rows["bucket"][is_pair])
    np.maximum.at(last, stretch[is_pair], rows["bucket"][is_pair])
    has_pairs = first[stretch] < NEVER
    rows, stretch = select(rows, has_pairs), stretch[has_pairs]
    rows["bucket"] = first[stretch]

    groups = Groups(view, replace(found, rows=rows), math.gcd(step, DAY))
    end = np.zeros(len(groups.start), np.int64)
    end[groups.of_rows(rows)] = last[stretch] + step
    end = np.maximum(np.minimum(end, view.now), groups.start + SECOND)
    mccs = mccs_of(groups.judged).round(_DIGITS)
    columns = groups.breakdown.model, groups.start, end, groups.breakdown.figures.pairs, *mccs
    for group, (model, began, ended, pairs, *mcc) in enumerate(
        zip(*(c.tolist() for c in columns), strict=True)
    ):
        if not math.isnan(mcc[0]) and group not in groups.withheld:
            points[model].append(Point(iso(began), iso(ended), pairs, *mcc))
    return points


def _stretches(rows: Records, step: int) -> Ints:
    """For each row, a number that it shares with the buckets it is merged with.

    They are filled from the newest back, so that the present is always a full stretch.
    """
    age = (rows["bucket"].max() - rows["bucket"]) // step
    buckets, place = distinct(rows["model"].astype(np.int64) << 47 | age)
    minority = sums(place, _minority(rows), len(buckets))
    stretches: list[int] = []
    stretch, held, previous = -1, 0, -1
    # What is left of each model, so that its oldest buckets join a full stretch and do not stand alone.
    left = sums(buckets >> 47, minority, 0).tolist()
    for model, pairs in zip((buckets >> 47).tolist(), minority.tolist(), strict=True):
        if model != previous or min(held, left[model]) >= _ENOUGH:
            stretch, held, previous = stretch + 1, 0, model
        held += pairs
        left[model] -= pairs
        stretches.append(stretch)
    return np.array(stretches, np.int64)[place]


def _minority(rows: Records) -> Ints:
    pairs = np.where(rows["actual"] == NONE, 0, rows["count"])
    classes, place = distinct(rows["model"].astype(np.int64) << 16 | rows["actual"])
    most_common = first_of_each(classes >> 16, -sums(place, pairs, len(classes)), 1)
    return np.where(np.isin(place, most_common), 0, pairs)
