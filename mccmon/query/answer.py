"""Answers a `Question` about one task."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mccmon.base.arrays import Ints
from mccmon.base.text import listing
from mccmon.base.time import iso
from mccmon.join.records import NONE
from mccmon.query.cells import CellReader, QueryCells, has_times, require_known, require_times
from mccmon.query.document import Answer, AnswerRow, ConfusionCell, WrongPair
from mccmon.query.groups import Groups
from mccmon.query.question import PERIODS, BadQuestion, Question
from mccmon.query.thresholds import Curves
from mccmon.snapshot import TaskSnapshot
from mccmon.stats.figures import measure
from mccmon.stats.matrices import Floats, Matrices, sums
from mccmon.stats.metrics import proportion
from mccmon.windows.tally import select

_MOST_ROWS = 200_000
_ROWS_OF_A_CURVE = 20
"""However few thresholds it has, a curve takes about as much memory as this many rows."""
_MOST_CELLS = 50_000
"""Past this many in all, rows come without their confusion matrices."""
_NUMBER_OR_BAND = re.compile(r"(?:(below )|from )?(-?[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?)(?: to .*)?")


def answer(task: TaskSnapshot, question: Question) -> Answer:
    """Raises `BadQuestion`, or `Unavailable` if a newer snapshot must be asked."""
    if question.thresholds and len(task.view.names.classes) != 2:
        raise BadQuestion(
            "thresholds", f"they need two classes, and there are {len(task.view.names.classes)}"
        )
    require_times(task, question.selection, question.period)
    reader = CellReader(task, question.selection, question.fields)
    errors = _errors(task, reader, question.errors) if question.errors else None
    found = reader.cells(question.period, question.thresholds)
    require_known(question.selection.models, found.book.models, "model")
    positive = _positive(task, found, question.positive)
    rows = (_rows_by_threshold if question.thresholds else _rows)(task, question, found, positive)
    if not rows:
        found.notes.append(f"No labelled prediction{' with a score' * question.thresholds} matches.")
    if adjusted := sorted({row.model for row in rows if row.adjusted}):
        found.notes.append(
            f"Labels are selective for {listing(adjusted)}, so the "
            "figures are of the pairs scaled up to all predictions."
        )
    if errors is not None and task.daemon:
        found.notes.append(f"Errors come from the latest {task.view.settings.examples:,} wrong ids.")
    return Answer(
        task.name,
        *found.shown_range,
        by=[name for name in question.by if name != "model"],
        thresholds=question.thresholds,
        positive_class=None if positive is None else found.book.classes[positive],
        notes=found.notes,
        rows=rows,
        errors=errors,
    )


def _positive(task: TaskSnapshot, found: QueryCells, asked: str | None) -> int | None:
    if asked is None:
        return task.view.positive_class
    if (name := task.view.settings.class_of(asked)) not in found.book.classes or not name:
        known = listing(sorted(filter(None, found.book.classes)), 20)
        raise BadQuestion("class", f'there is no class "{asked[:200]}". The classes are: {known}')
    return found.book.classes.index(name)


def _rows(task: TaskSnapshot, question: Question, found: QueryCells, positive: int | None) -> list[AnswerRow]:
    groups = Groups(task.view, found, question.period)
    pairs = groups.breakdown.pairs
    counts = sums(pairs.matrix, pairs.pairs, pairs.size)
    _refuse_too_many(task, int(np.count_nonzero(counts)))
    rows = _described(
        question, found, groups, np.arange(pairs.size), counts, _figures(groups.judged, positive)
    )
    if not question.period and not question.fields and len(pairs.matrix) <= _MOST_CELLS:
        names = found.book.classes
        cells = (column.tolist() for column in (pairs.matrix, pairs.actual, pairs.predicted, pairs.weight))
        for group, actual, predicted, weight in zip(*cells, strict=True):
            rows[group].confusion = rows[group].confusion or []
            rows[group].confusion.append(ConfusionCell(names[actual], names[predicted], weight))  # type: ignore[union-attr]
    return [*rows.values()]


def _rows_by_threshold(
    task: TaskSnapshot, question: Question, found: QueryCells, positive: int | None
) -> list[AnswerRow]:
    column = "facet" if question.fields else "value"
    rows = select(found.rows, (found.rows["predicted"] < 2) & np.isin(found.rows["actual"], (0, 1, NONE)))
    bins, rows[column] = rows[column].astype(np.intp), 0
    _refuse_too_many(task, len(rows) // 4)
    groups = Groups(task.view, replace(found, rows=rows), question.period)
    _refuse_too_many(task, _ROWS_OF_A_CURVE * len(groups.start))
    curves = Curves.of(groups, rows, bins)
    if unordered := sorted({found.book.models[code] for code in groups.breakdown.model[curves.unordered]}):
        found.notes.append(
            f"No threshold on the scores of {listing(unordered)} gives the predictions, so they seem to be "
            "the confidence in whichever class was predicted. Log one class's probability as `score`."
        )
    m = curves.matrices
    figures = _figures(m, positive)
    described = _described(question, found, groups, curves.group, sums(m.matrix, m.pairs, m.size), figures)
    best: dict[int, AnswerRow] = {}
    for index, row in described.items():
        row.threshold, group = float(curves.threshold[index]), int(curves.group[index])
        if row.mcc is not None and (group not in best or row.mcc > (best[group].mcc or 0)):
            best[group] = row
    for row in best.values():
        row.best = True
    return [*described.values()]


def _figures(m: Matrices, positive: int | None) -> Floats:
    """An array with a row for each of FIGURES except `pairs`, and a column for each matrix."""
    figures = measure(m)
    others = (proportion(m, metric, positive).value for metric in ("accuracy", "precision", "recall", "f1"))
    return np.array((figures.mcc, *figures.bounds(), *others))


def _described(
    question: Question, found: QueryCells, groups: Groups, group: Ints, pairs: Floats, figures: Floats
) -> dict[int, AnswerRow]:
    """By index, in the order of the answer: a row for each of the matrices that has pairs."""
    columns = {"model": _named(found.book.models, groups.breakdown.model)}
    columns |= {
        name: _named(names, codes)
        for name, names, codes in zip(question.fields, found.values, groups.codes, strict=False)
    }
    starts, period = np.unique(groups.start, return_inverse=True)
    for name in PERIODS.keys() & question.by:
        columns[name] = np.array([iso(start) for start in starts.tolist()], object)[period], period
    by = [name for name in question.by if name != "model"]

    order = np.lexsort([columns[name][1][group] for name in reversed(["model", *by])])
    order = order[pairs[order] > 0]
    group, withheld = group[order], groups.withheld
    shown = figures[:, order].astype(object)
    shown[np.isnan(figures[:, order]) | np.isin(group, [*withheld])] = None
    # Models share the dict of each combination of values.
    combination = np.zeros(len(group), np.intp)
    for name in by:
        combination = combination * len(groups.start) + columns[name][1][group]
    _, first, place = np.unique(combination, return_index=True, return_inverse=True)
    values = np.array(
        [{name: columns[name][0][each] for name in by} for each in group[first].tolist()], object
    )
    rows = map(
        AnswerRow,
        columns["model"][0][group].tolist(),
        values[place].tolist(),
        pairs[order].astype(int).tolist(),
        *shown.tolist(),
        groups.adjusted[group].tolist(),
        map(withheld.get, group.tolist()),
    )
    return dict(zip(order.tolist(), rows, strict=True))


def _named(names: Sequence[str], codes: Ints) -> tuple[Any, Ints]:
    """Each code's name, and its rank among them."""
    used, place = np.unique(codes, return_inverse=True)
    texts = [names[code] for code in used.tolist()]
    keys = [*map(_sort_key, texts)]
    rank = np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
    return np.array(texts, object)[place], rank[place]


def _sort_key(name: str) -> tuple[float, bool, list[int | str]]:
    """Numbers and bands come first, from the lowest. Other names sort naturally: v9 comes before v10."""
    parts = [int(part) if n % 2 else part for n, part in enumerate(re.split(r"([0-9]{1,18})", name))]
    number = _NUMBER_OR_BAND.fullmatch(name)
    return (float(number[2]), not number[1], parts) if number else (np.inf, True, parts)


def _refuse_too_many(task: TaskSnapshot, rows: int) -> None:
    if rows > _MOST_ROWS and task.daemon:
        raise BadQuestion(
            "by", f"the answer would have over {_MOST_ROWS:,} rows. Ask for a shorter range, or one model"
        )


def _errors(task: TaskSnapshot, reader: CellReader, most: int) -> list[WrongPair]:
    """The latest predictions that were wrong, of those whose ids are kept as text."""
    if task.remembered and not task.view.settings.examples:
        raise BadQuestion(
            "errors",
            "ids may be personal data, so the daemon keeps none unless the task has `examples: N`. "
            "Set that, or ask files",
        )
    default, texts, names = task.silence.default, task.examples, task.view.names
    kept, latest = np.sort(np.fromiter(texts, np.uint64, len(texts))), []
    for changes in reader.recall(reader.begin(), "errors", predictions=default not in (None, NONE)):
        records = changes.records
        # An entry's pair follows its prediction, so the last of each id and model is what stands.
        stands = np.append((np.diff(records["id"]) != 0) | (np.diff(records["model"]) != 0), True)
        actual = np.where(records["actual"] == NONE, default or 0, records["actual"])
        is_known = np.maximum(actual, records["predicted"]) < len(names.classes)
        wrong = select(records, stands & is_known & (actual != records["predicted"]))
        latest.append(select(wrong, kept.searchsorted(wrong["id"]) < kept.searchsorted(wrong["id"], "right")))
    if not latest:
        return []
    wrong = np.concatenate(latest)
    wrong = wrong.take(np.argsort(-wrong["predicted_at"], kind="stable")[:most])
    columns = (wrong[name].tolist() for name in ("id", "model", "predicted_at", "actual", "predicted"))
    return [
        WrongPair(
            texts[id_],
            names.models[model],
            iso(time) if has_times(task) else None,
            names.classes[(default or 0) if actual == NONE else actual],
            names.classes[predicted],
        )
        for id_, model, time, actual, predicted in zip(*columns, strict=True)
    ]
