"""The small language that says where a field is, such as `$header.ce_id | txn.id`."""

import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import TypeAlias


class Origin(StrEnum):
    ROOT = ""
    VALUE = "$value"
    KEY = "$key"
    HEADER = "$header"
    TOPIC = "$topic"
    CONSTANT = "="


@dataclass(frozen=True, slots=True)
class Match:
    """`[name=text]`: the first object of a list whose field has that value, or the object itself."""

    name: str
    text: str


@dataclass(frozen=True, slots=True)
class Every:
    """`[*]`: the list of what the remaining steps find in each element."""

    steps: tuple["Step", ...]


@dataclass(frozen=True, slots=True)
class Call:
    function: str
    arguments: tuple[int, ...]


Step: TypeAlias = str | int | Match | Every | Call


@dataclass(frozen=True, slots=True)
class Path:
    origin: Origin
    steps: tuple[Step, ...]
    """For a constant, its text."""


Choice: TypeAlias = tuple[Path, ...]
"""Paths to try in turn. The first that finds something other than null gives the value."""

_ALTERNATIVE = re.compile(r'(?:\["[^"]*"\]|[^|])+')
_ORIGIN = re.compile(r"\$\w*")
_STEP = re.compile(
    r"""\.?(?:
        (?P<function>base64|parse|tensor|decimal)\((?P<argument>(?<=decimal\()\d{1,2})?\)
      | \["(?P<quoted>[^"]*)"\]
      | \[(?P<index>\d{1,9})\]
      | \[(?P<every>\*)\]
      | \[(?P<field>[^]=]+)=(?P<text>[^]]*)\]
      | (?P<name>[^].[]+)
    )""",
    re.VERBOSE,
)


@cache
def parse_choice(text: str) -> Choice:
    paths = [path for written in _ALTERNATIVE.findall(text) for path in _readings(written.strip())]
    if not paths:
        raise ValueError("the path is empty. Name a field, or write null for none")
    return tuple(paths)


def _readings(text: str) -> list[Path]:
    if text.startswith(Origin.CONSTANT):
        return [Path(Origin.CONSTANT, (text[1:].strip(),))]
    prefix = match[0] if (match := _ORIGIN.match(text)) else ""
    if prefix not in list(Origin):
        raise ValueError(
            f'"{prefix}" is not a part of a message. Write $key, $header.NAME, $topic or $value, '
            f'or ["{prefix}"] for a field of that name'
        )
    origin, steps = Origin(prefix), () if text == "." else _steps(text, len(prefix))
    names = [step for step in steps if isinstance(step, str)]
    if not text or (origin is Origin.HEADER and not (steps and isinstance(steps[0], str))):
        raise ValueError(f'"{text}" lacks a name. Write one, as in txn.id or $header.model')
    if len(steps) == len(names) > 1:  # The dots may be part of one field's name.
        return [Path(origin, steps), Path(origin, (".".join(names),))]
    return [Path(origin, steps)]


def _steps(text: str, at: int) -> tuple[Step, ...]:
    steps: list[Step] = []
    while at < len(text):
        step = _STEP.match(text, at)
        if step is None:
            raise ValueError(
                f'"{text}" is not a path: see character {at + 1}. '
                'Write it like txn.id or outputs[0].data, and an odd name like ["a[b]"]'
            )
        at = step.end()
        if step["every"]:
            return (*steps, Every(_steps(text, at)))
        steps.append(_step(step))
    return tuple(steps)


def _step(step: re.Match[str]) -> Step:
    if step["function"]:
        return Call(step["function"], (int(step["argument"]),) if step["argument"] else ())
    if step["index"]:
        return int(step["index"])
    if step["field"]:
        return Match(step["field"].strip(), step["text"].strip())
    return step["name"] or step["quoted"]
