"""Alerts when MCC, or another metric, is below a threshold, and sure to be."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from mccmon.alerts.alert import Alert, State
from mccmon.alerts.readings import LEAST_EVIDENCE, Readings, all_reach_threshold, parts_of
from mccmon.alerts.view import View
from mccmon.base.text import listing
from mccmon.base.time import DAY, NEVER
from mccmon.join.recoding import Recoding
from mccmon.join.records import NONE
from mccmon.settings.task import AlertRule

_TURNS = 3


class Test(msgspec.Struct, array_like=True):
    """What is remembered of one test while it is below the threshold, fires, or has lately resolved."""

    window: str
    fired: int | None = None
    crossed: tuple[int, int] | None = None
    """The time and the model's pair count when the value went to the side that would change the state."""
    turn: int = 0
    """The longest window in use since then."""
    due: int | None = None
    """Since when it would have fired but for the rule's `for`."""
    resolved: int | None = None
    """When it recovered in `window`, for as long as a longer window still holds the fall."""


class _Reading(NamedTuple):
    """One test's figures, in the window that it is judged by."""

    key: int
    window: str
    value: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    evidence: float = 0


class Threshold:
    """One rule. It has an alert for each model, made of a *test* for each slice value and class."""

    def __init__(self, rule: AlertRule, tests: dict[int, Test]) -> None:
        self.rule = rule
        self.windows_in_use: set[str] = set()
        self._tests = tests
        self._is_by_class = rule.per_class or rule.cls is not None

    def is_clear(self, view: View) -> bool:
        """Whether `evaluate` would change nothing, if no labels are selective. This costs far less."""
        return not self._tests and all_reach_threshold(self.rule, view, self.windows_in_use)

    def evaluate(self, view: View) -> Iterator[Alert]:
        readings = Readings.take(self.rule, view)
        rows = self._choose_windows(readings, view)
        chosen = rows, np.arange(len(rows))
        value, evidence = readings.value[chosen], np.nan_to_num(readings.evidence[chosen])
        self.windows_in_use = {readings.windows[row] for row in set(rows[~np.isnan(value)].tolist())}

        # A healthy test needs no judging, unless it is its model's worst and so stands for it.
        order = np.lexsort((-evidence, value, readings.key >> 32))
        notable = (value < self.rule.below) | np.isin(readings.key, [*self._tests])
        notable[order[np.flatnonzero(np.diff(readings.key[order] >> 32, prepend=-1))]] = True
        order = order[notable[order]]
        columns = (readings.key, rows, value, readings.lower[chosen], readings.upper[chosen], evidence)
        found = {
            key: _Reading(key, readings.windows[row], *figures)
            for key, row, *figures in zip(*(column[order].tolist() for column in columns), strict=True)
        }
        found |= {key: _Reading(key, test.window) for key, test in self._tests.items() if key not in found}

        dormant = {
            name: view.dormant(name if name in view.lengths else view.covering(DAY))
            for name in {reading.window for reading in found.values()} & {*readings.windows}
        }
        by_model: dict[int, list[tuple[State, _Reading]]] = {
            code: [] for code, name in enumerate(view.names.models) if self._watches(name, view)
        }
        for key, reading in found.items():
            if (model := parts_of(key)[0]) in by_model:
                state = self._judge(reading, view, model in dormant.get(reading.window, ()))
                by_model[model].append((state, reading))
            else:
                self._tests.pop(key, None)
        return (self._alert(model, judged, readings.windows[-1], view) for model, judged in by_model.items())

    def recode(self, recoding: Recoding, slices: Sequence[str]) -> None:
        """Where tests become one, one that fires stands for them."""
        by_position = dict(zip(recoding.slices, recoding.values, strict=True))
        values = by_position.get(slices.index(self.rule.slice)) if self.rule.slice else None
        tests = sorted(self._tests.items(), key=lambda item: item[1].fired is not None)
        self._tests.clear()
        for key, test in tests:
            model, value, cls = parts_of(key)
            value = value if values is None else int(values[value])
            cls = int(recoding.classes[cls]) if self._is_by_class else cls
            if NONE not in (recoding.models[model], cls):
                self._tests[model << 32 | value << 16 | cls] = test

    def rewind(self, now: int) -> None:
        for test in self._tests.values():
            test.fired, test.due, test.crossed = test.fired and min(test.fired, now), None, None
            test.resolved = test.resolved and min(test.resolved, now)

    def firing_tests(self) -> Iterable[tuple[int, int, int]]:
        return (parts_of(key) for key, test in self._tests.items() if test.fired is not None)

    def _watches(self, model: str, view: View) -> bool:
        return bool(model) and model not in view.settings.retired and model in (self.rule.models or [model])

    def _choose_windows(self, readings: Readings, view: View) -> np.ndarray:
        rows = readings.best_windows()
        for key, test in self._tests.items():
            column = readings.key.searchsorted(key)
            changed = test.resolved if test.fired is None else test.fired
            if changed is None or test.window not in readings.windows or key not in readings.key[column:][:1]:
                continue
            # A longer window still holds the time before the test fired or resolved, and would undo that.
            while rows[column] > readings.windows.index(test.window):
                if view.now - changed >= view.lengths[readings.windows[rows[column]]]:
                    break
                rows[column] -= 1
        return rows

    def _judge(self, reading: _Reading, view: View, dormant: bool) -> State:
        test = self._tests.pop(reading.key, None) or Test(reading.window)
        if test.resolved is not None and view.now - test.resolved >= max(view.lengths.values(), default=0):
            test.resolved = None
        if test.resolved is None:
            test.window = reading.window
        if test.fired is not None:
            recovering = reading.value >= self.rule.below
            if self._has_stayed(test, recovering, reading, view) or reading.lower >= self.rule.below:
                self._tests[reading.key] = Test(reading.window, resolved=view.now)
                return State.OK
            self._tests[reading.key] = test
            return State.FIRING
        if test.resolved is not None:
            self._tests[reading.key] = Test(test.window, resolved=test.resolved)
        if not reading.value < self.rule.below:
            return State.NO_DATA if math.isnan(reading.value) else State.OK
        if dormant:
            return State.UNSURE
        self._tests[reading.key] = test
        if not (self._has_stayed(test, True, reading, view) or reading.upper < self.rule.below):
            test.due = None
            return State.UNSURE
        test.due = view.now if test.due is None else test.due
        if view.now - test.due < self.rule.lasting:
            return State.PENDING
        self._tests[reading.key] = Test(reading.window, fired=view.now)
        return State.FIRING

    def _has_stayed(self, test: Test, across: bool, reading: _Reading, view: View) -> bool:
        """Whether the value has now been across the threshold for three whole turns of the window."""
        if not across:
            test.crossed, test.turn = None, 0
            return False
        made = int(view.pairs_made[parts_of(reading.key)[0]])
        test.crossed = test.crossed or (view.now, made)
        if pairs := view.windows[reading.window].pairs:
            return made - test.crossed[1] >= _TURNS * pairs
        test.turn = max(test.turn, view.lengths.get(reading.window, NEVER))
        return view.now - test.crossed[0] >= _TURNS * test.turn

    def _alert(self, model: int, judged: list[tuple[State, _Reading]], longest: str, view: View) -> Alert:
        """One alert for the model, in the state of its worst test."""
        state = max((state for state, _ in judged), key=[*State].index, default=State.NO_DATA)
        readings = [reading for its_state, reading in judged if its_state is state] or [_Reading(0, longest)]
        worst, rule = readings[0], self.rule
        details: dict[str, object] = {"metric": rule.metric}
        name = {"mcc": "MCC", "f1": "F1"}.get(rule.metric, rule.metric)
        if state is State.NO_DATA:
            pairs = (
                "pairs outside the most common class"
                if rule.metric == "mcc"
                else f"pairs that bear on {name}"
            )
            message = f"Needs {LEAST_EVIDENCE} {pairs} in {worst.window}, and has {worst.evidence:.0f}."
            if rule.cls is not None and view.settings.class_of(rule.cls) not in view.names.classes:
                known = listing([*filter(None, view.names.classes)])
                message = f'No event has had the class "{rule.cls}". The classes so far are {known}.'
            if finding := view.diagnosis.spoiled(worst.window).get(model):
                message = f"MCC is withheld: see {finding.name}."
        elif state is State.OK:
            message = ""
        else:
            details["tests"] = [self._facts(reading, view) for reading in readings[:20]]
            name = f"Adjusted {name}" if model in view.coverage.selective else name[0].upper() + name[1:]
            found = listing([self._say(reading, view) for reading in readings])
            message = f"{name} should be at least {rule.below:g}: {found}."
        value = None if math.isnan(worst.value) else worst.value
        return Alert(
            rule.name, view.names.models[model], rule.severity, state, message,
            window=worst.window, threshold=rule.below, value=value, details=details,
        )  # fmt: skip

    def _facts(self, reading: _Reading, view: View) -> dict[str, str | float | None]:
        _, value, cls = parts_of(reading.key)
        facts: dict[str, str | float | None] = {"window": reading.window}
        facts[self.rule.metric] = None if math.isnan(reading.value) else reading.value
        if self.rule.slice:
            values = view.names.slice_values[view.settings.slices.index(self.rule.slice)]
            facts |= {"slice": self.rule.slice, "slice_value": values[value]}
        if self._is_by_class:
            facts["class"] = view.names.classes[cls]
        return facts

    def _say(self, reading: _Reading, view: View) -> str:
        facts = self._facts(reading, view)
        words = [
            "too few pairs to tell" if math.isnan(reading.value) else f"{reading.value:.3f}",
            f"over {reading.window}",
        ]
        if "slice" in facts:
            words.append(f"for {facts['slice']}={facts['slice_value']}")
        if "class" in facts:
            words.append(f"for class {facts['class']}")
        return " ".join(words)
