"""What can be asked. Parameters are text, as a URL and a command line both have them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from mccmon.base.arrays import Ints
from mccmon.base.errors import BadInput
from mccmon.base.time import DAY, HOUR, NEVER, NO_TIME, from_datetime, parse_duration
from mccmon.settings.classes import visible

Parameters = Iterable[tuple[str, str]]

PERIODS = {"hour": HOUR, "day": DAY, "week": 7 * DAY}
_MONDAY = 4 * DAY
"""The first Monday of 1970. Periods are counted from it, so weeks begin on Mondays in UTC."""
DEFAULT_MARGIN = 0.02
_MOST_ERRORS = 100_000
_MOST_FIELDS = 2
_FURTHEST = 1_000 * 365 * DAY
"""A time further from 1970 than this, such as 9999-12-31, stands for no bound."""
_WHOLE_NUMBER = re.compile(r"^(-?[0-9]+)\.0$")


class BadQuestion(BadInput):
    """Its message begins with the parameter at fault, so `--` in front makes that a flag."""

    def __init__(self, parameter: str, cause: str) -> None:
        super().__init__(f"{parameter}: {cause}.")


@dataclass(frozen=True)
class Moment:
    time: int
    ago: bool = False
    """Whether `time` is counted back from the task's present."""

    def at(self, now: int) -> int:
        return max(now - self.time, NO_TIME) if self.ago else self.time


@dataclass(frozen=True)
class Selection:
    """Which predictions a question is about: from `start` up to but not including `end`."""

    models: Sequence[str]
    """Empty for all models."""
    start: Moment
    end: Moment
    where: Mapping[str, frozenset[str]]
    """For each field the values that it may have, as `comparable` spells them."""

    def span(self, now: int) -> tuple[int, int]:
        start, end = self.start.at(now), self.end.at(now)
        if start >= end > NO_TIME:
            raise BadQuestion("from", "it must be earlier than the end of the range")
        return start, end


@dataclass(frozen=True)
class Question:
    selection: Selection
    by: Sequence[str]
    """Fields and at most one period, in the order of the answer's columns."""
    positive: str | None
    thresholds: bool
    errors: int

    @classmethod
    def parse(cls, parameters: Parameters) -> "Question":
        given = _Parameters(parameters, "model", "by", "class", "thresholds", "errors")
        question = cls(
            given.selection(given.all("model")),
            [*dict.fromkeys(name.strip() for names in given.all("by") for name in names.split(","))],
            given.one("class"),
            given.switch("thresholds"),
            int(given.number("errors", 0, _MOST_ERRORS, whole=True)),
        )
        if "" in question.by or sum(name in PERIODS for name in question.by) > 1:
            raise BadQuestion("by", "write fields with commas between, and at most one of hour, day and week")
        if len(question.fields) + question.thresholds > _MOST_FIELDS:
            raise BadQuestion("by", "name at most two fields, or one with thresholds. Filter by the others")
        return question

    @property
    def fields(self) -> list[str]:
        """The fields to group by. Every answer is by model anyway."""
        return [name for name in self.by if name not in PERIODS and name != "model"]

    @property
    def period(self) -> int | None:
        return next((PERIODS[name] for name in self.by if name in PERIODS), None)


@dataclass(frozen=True)
class GateQuestion:
    selection: Selection
    """Its models are the champion and the challenger."""
    margin: float

    @classmethod
    def parse(cls, parameters: Parameters) -> "GateQuestion":
        given = _Parameters(parameters, "champion", "challenger", "margin")
        models = [given.one(role) or "" for role in ("champion", "challenger")]
        if "" in models:
            raise BadQuestion("challenger" if models[0] else "champion", "this is required. Name a model")
        if models[0] == models[1]:
            raise BadQuestion("challenger", "it is the champion too. Name another model")
        return cls(given.selection(models), given.number("margin", DEFAULT_MARGIN, 1))


def comparable(value: str) -> str:
    """A column of whole numbers has 10.0 for 10 once pandas has held it with a blank. 1.10 is not 1.1."""
    return _WHOLE_NUMBER.sub(r"\1", value)


def period_start(times: Ints, period: int) -> Ints:
    return (times - _MONDAY) // period * period + _MONDAY


class _Parameters:
    """A question's parameters. An empty one counts as not given, since templates leave them so."""

    def __init__(self, parameters: Parameters, *known: str) -> None:
        self._values: dict[str, list[str]] = {name: [] for name in ("task", "from", "to", "where", *known)}
        for name, value in parameters:
            if name not in self._values:
                raise BadQuestion(name[:50], f"there is no such parameter. Use {', '.join(self._values)}")
            self._values[name] += [value] if value else []

    def all(self, name: str) -> list[str]:
        return self._values[name]

    def one(self, name: str) -> str | None:
        if len(set(self._values[name])) > 1:
            raise BadQuestion(name, "it is given twice. Remove one")
        return next(iter(self._values[name]), None)

    def switch(self, name: str) -> bool:
        if (text := (self.one(name) or "false").lower()) not in ("true", "false", "1", "0"):
            raise BadQuestion(name, "write true or false")
        return text in ("true", "1")

    def number(self, name: str, default: float, most: float, whole: bool = False) -> float:
        number = math.nan
        with suppress(ValueError):
            number = float(self.one(name) or default)
        if not 0 <= number <= most or (whole and number % 1):
            raise BadQuestion(name, f"write a {'whole ' * whole}number from 0 to {most:,}")
        return number

    def selection(self, models: Sequence[str]) -> Selection:
        where: dict[str, frozenset[str]] = {}
        for condition in self.all("where"):
            field, _, value = condition.partition("=")
            if not field.strip() or not value.strip():
                raise BadQuestion("where", "write FIELD=VALUE, such as country=fi. No value is `__none__`")
            where[field.strip()] = where.get(field.strip(), frozenset()) | {comparable(visible(value))}
        return Selection(models, self._moment("from", NO_TIME), self._moment("to", NEVER), where)

    def _moment(self, name: str, default: int) -> Moment:
        if (text := self.one(name)) is None:
            return Moment(default)
        with suppress(ValueError, OverflowError):
            time = from_datetime(datetime.fromisoformat(text))
            return Moment(NEVER if time > _FURTHEST else NO_TIME if time < -_FURTHEST else time)
        with suppress(ValueError):
            return Moment(parse_duration(text), ago=True)
        raise BadQuestion(
            name, "write a time such as 2026-03-01 or 2026-03-01T12:00:00Z, or how long ago, such as 7d"
        )
