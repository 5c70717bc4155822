"""Follows paths through a whole column of documents at once."""

import csv
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from mccmon.base.arrays import Ints
from mccmon.decode.flaws import FIRST_FLAW, Flaw
from mccmon.decode.functions import FUNCTIONS
from mccmon.decode.names import Test
from mccmon.decode.packed import elements, members, pack, packed
from mccmon.decode.shape import Shape
from mccmon.decode.values import MAP, TEXT, Values
from mccmon.settings.paths import Call, Every, Match, Step
from mccmon.settings.source import Condition

OpenText = Callable[[Values, Shape], Values]
"""Reads the documents that are inside text."""


class Place(Protocol):
    """Somewhere in each of many messages."""

    @property
    def values(self) -> Values: ...

    def step(self, step: Step) -> "Place": ...


def follow(place: Place, steps: Iterable[Step]) -> Values:
    for step in steps:
        place = place.step(step)
    return place.values


class Cursor:
    """Takes each step once, and only when a path asks for it."""

    def __init__(self, values: Values, shape: Shape, open_text: OpenText) -> None:
        self.values = values
        self._shape = shape
        self._open_text = open_text
        self._next: dict[Step, Cursor] = {}

    def step(self, step: Step) -> "Cursor":
        if step not in self._next:
            if self.values.absent:
                return self
            if isinstance(step, str):
                self._keep(self._shape.names, members(self._opened, self._shape.names))
            else:
                self._keep([step], [self._take(step)])
        return self._next[step]

    def _keep(self, steps: Iterable[Step], columns: Iterable[Values]) -> None:
        for step, values in zip(steps, columns, strict=True):
            self._next[step] = Cursor(values, self._shape.steps[step], self._open_text)

    @cached_property
    def _opened(self) -> Values:
        return self._open_text(self.values, self._shape) if self.values.holds(TEXT) else self.values

    def _take(self, step: int | Match | Every | Call) -> Values:
        if isinstance(step, Call):
            return _call(step, self.values)
        values = self._opened
        items, size = elements(values)
        first = size.cumsum() - size
        flaws = values.only(values.kind >= FIRST_FLAW)
        if isinstance(step, int):
            rows = np.flatnonzero(size > step)
            return flaws.replaced(rows, items[first[rows] + step])
        if isinstance(step, Every):
            found = follow(Cursor(items, self._shape.steps[step], self._open_text), step.steps)
            return _regroup(flaws, found, size)
        test = Test(Condition(one_of=(step.text,)))
        hits = np.flatnonzero(test.passed(members(items, (step.name,))[0]))
        rows, firsts = np.unique(np.arange(len(size)).repeat(size)[hits], return_index=True)
        itself = (values.kind == MAP) & test.passed(members(values, (step.name,))[0])
        return values.only(itself | flaws.present).replaced(rows, items[hits[firsts]])


def _regroup(others: Values, found: Values, size: Ints) -> Values:
    """A list for each row in which some element had what was looked for."""
    parent = np.arange(len(size)).repeat(size)
    rows = np.unique(parent[found.kind > 0])
    items, ends = found.tolist(), size.cumsum()[rows]
    lists = [items[end - count : end] for end, count in zip(ends.tolist(), size[rows].tolist(), strict=True)]
    return others.replaced(rows, pack(lists)).marked(parent[found.kind >= FIRST_FLAW], Flaw.MALFORMED)


def _call(call: Call, values: Values) -> Values:
    function = FUNCTIONS[call.function]
    rows = np.flatnonzero(values.present & (values.kind < FIRST_FLAW))
    results: list[Any] = []
    failed = []
    for row, value in zip(rows.tolist(), values[rows].tolist(), strict=True):
        try:
            results.append(packed(function(value, *call.arguments)))
        except (
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            ArithmeticError,
            RecursionError,
            csv.Error,
        ):
            results.append(None)
            failed.append(row)
    return values.replaced(rows, pack(results)).marked(np.array(failed, np.int64), Flaw.MALFORMED)
