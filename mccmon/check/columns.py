"""Guesses which columns of some files are the prediction and the label, and what else a replay needs."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from heapq import nlargest
from itertools import product
from pathlib import PurePath
from typing import Any

import numpy as np

from mccmon.base.arrays import Floats
from mccmon.check.suggest import Leaves, could_hold, likelihood, suggest_paths, words_in
from mccmon.decode.values.meanings import spell
from mccmon.decode.values.numbers import numbers
from mccmon.decode.values.packed import pack
from mccmon.settings.classes import class_name
from mccmon.stats.library import mcc

_FILE_WORDS = {
    "prediction": {"submission", "pred", "preds", "prediction", "predictions", "scores"},
    "label": {"solution", "truth", "label", "labels", "actual", "actuals", "answers", "outcomes", "gold"},
}
_SOME_SKILL = 0.15
_CONVINCING = 1.3
"""Past this fit the label's name does not matter: the classes agree, or each has a column of its own."""
_MOST_LABELS = 8

Guess = dict[str, Any]
"""A value for each field or setting that is guessed. `predictions` and `outcomes` name one side's file."""


@dataclass(frozen=True)
class _Column:
    file: str
    path: str
    values: list[Any]
    names: list[str]
    """The class of each value. Empty if the column cannot hold classes."""

    @cached_property
    def classes(self) -> frozenset[str]:
        return frozenset(filter(None, self.names))

    def lines_up_with(self, other: "_Column") -> bool:
        """Whether the values are of the same rows. Empty cells are not among them."""
        return self.file == other.file and len(self.values) == len(other.values)


def guess_mapping(files: Mapping[str, Leaves], given: Mapping[str, Any]) -> Guess:
    """`given` has the paths of the fields that the user named. Empty if nothing looks like a pair."""
    columns = [_column(file, *each) for file, leaves in files.items() for each in leaves.items()]
    predictions, labels = (
        [column for column in columns if column.path == given.get(side)] or columns
        for side in ("prediction", "label")
    )
    # A wide table has many features, and each pair costs time.
    labels = nlargest(_MOST_LABELS, labels, key=lambda column: (bool(column.classes), _says(column, "label")))
    readings = [
        (fit + _says(label, "label") + _together(prediction, label, files), reading, prediction, label)
        for prediction, label in product(predictions, labels)
        if label.classes and prediction is not label
        for fit, reading in _readings(prediction, label, files[prediction.file])
        if fit > _CONVINCING or _says(label, "label") or label.path == given.get("label")
    ]
    if not readings:
        return {}
    _, guess, prediction, label = max(readings, key=lambda each: each[0])
    guess["label"] = label.path
    shared = prediction.path in files[label.file] or label.path in files[prediction.file]
    if prediction.file != label.file and shared:
        guess |= {"predictions": prediction.file, "outcomes": label.file}
    taken = {prediction.path, label.path, *guess.get("probabilities", {}).values()}
    return guess | _other_fields(files[prediction.file], files[label.file], taken)


def _column(file: str, path: str, values: list[Any]) -> _Column:
    name_of = cache(lambda text: class_name(text, None) or "")
    return _Column(
        file, path, values, [name_of(spell(v)) for v in values] if could_hold("label", values) else []
    )


def _says(column: _Column, field: str) -> float:
    """How much the names of the column and of its file say that it holds the field."""
    in_file = _FILE_WORDS.get(field, set()) & {*words_in(PurePath(column.file).name)}
    return likelihood(field, field, column.path, column.values) + 0.1 * bool(in_file)


def _together(prediction: _Column, label: _Column, files: Mapping[str, Leaves]) -> float:
    """Files with the same columns are more often parts of one table than its two sides."""
    return -0.3 * (
        prediction.file != label.file and files[prediction.file].keys() == files[label.file].keys()
    )


def _readings(column: _Column, label: _Column, beside: Leaves) -> Iterator[tuple[float, Guess]]:
    """The ways in which the column could give a prediction of this label, each with how well it fits."""
    if column.classes:
        fit = len(column.classes & label.classes) / len(column.classes | label.classes)
        if fit and column.lines_up_with(label):  # A feature may have the same classes, but agrees less.
            fit *= 1.5 if mcc(label.names, column.names) > _SOME_SKILL else 0.4
        yield fit + _says(column, "prediction"), {"prediction": column.path}
    elif could_hold("score", column.values):
        if by_class := _one_for_each_class(column.path, label.classes, beside):
            yield 1.4, {"probabilities": by_class}
        if len(label.classes) <= 2:
            named = max(_says(column, "score"), likelihood("prediction", "prediction", column.path, []))
            threshold = {"score": column.path, "score_threshold": 0.5}
            yield 0.5 + 0.6 * named, threshold | _classes_by_score(column, label)


def _one_for_each_class(path: str, classes: frozenset[str], beside: Leaves) -> dict[str, str]:
    """Columns such as prob_cat and prob_dog, by class, if this is one of them."""
    for name in sorted(classes):
        start, found, end = map(re.escape, path.casefold().rpartition(name))
        siblings = (re.fullmatch(f"{start}(.+){end}", other, re.I) for other in beside if found)
        by_class = {each[1]: each[0] for each in siblings if each and _are_shares(beside[each[0]])}
        if len(by_class) > 1 and classes <= {class_name(each, None) for each in by_class}:
            return by_class
    return {}


def _numbers(values: list[Any]) -> Floats:
    return numbers(pack([*map(str, values)]))[0]


def _are_shares(values: list[Any]) -> bool:
    return could_hold("score", values) and bool(np.nanmax(_numbers(values)) <= 1)


def _classes_by_score(score: _Column, label: _Column) -> Guess:
    """Classes with names need their order. The one whose rows score higher is the positive one."""
    if label.classes <= {"0", "1"} or len(label.classes) < 2 or not score.lines_up_with(label):
        return {}
    scores, names = np.nan_to_num(_numbers(score.values)), np.array(label.names)
    return {"vector_classes": sorted(label.classes, key=lambda name: scores[names == name].mean())}


def _other_fields(predictions: Leaves, outcomes: Leaves, taken: set[str]) -> Guess:
    """An id must be in both files. Where one row holds a pair, it is left out unless it is surely one."""
    taken = {path.casefold() for path in taken}
    guess: Guess = suggest_paths({name: name for name in ("model", "timestamp")}, predictions, taken)
    keyed = {
        path: values
        for path, values in predictions.items()
        if path in outcomes and path.casefold() not in taken
    }
    unique = {path: values for path, values in keyed.items() if len({*map(str, values)}) == len(values)}
    if predictions is outcomes:
        return guess | suggest_paths({"id": "id"}, unique, taken)
    found = suggest_paths({"id": "id"}, unique, taken) or suggest_paths({"id": "id"}, keyed, taken)
    return guess | (found or ({"id": next(iter(unique))} if unique else {}))
