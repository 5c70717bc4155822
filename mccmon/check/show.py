"""Prints what a check found. Whatever came from a message stays text."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from mccmon.base.time import iso
from mccmon.check.remarks import Level, Remark
from mccmon.check.sample import Example
from mccmon.events import WITHDRAWN, Events
from mccmon.export.status.terminal import plain
from mccmon.join.admission import models_of
from mccmon.settings.task import TaskSettings

_LONGEST = 600
_MOST_EVENTS = 3
_MARKS = {
    Level.FACT: ("", "dim"),
    Level.WARNING: ("warning: ", "yellow"),
    Level.PROBLEM: ("problem: ", "bold red"),
}


def print_heading(console: Console, words: str) -> None:
    console.line()
    console.print(plain(words, "bold"), soft_wrap=True)


def print_remarks(console: Console, remarks: Iterable[Remark]) -> None:
    """One line each, left to the terminal to wrap, so that a path can be copied whole."""
    for remark in remarks:
        mark, style = _MARKS[remark.level]
        line = Text.assemble("  ", plain(f"{mark}{remark.subject}: ", style), plain(remark.text))
        console.print(line, soft_wrap=True)


def print_examples(console: Console, examples: list[Example], task: TaskSettings) -> None:
    table = Table(box=box.HORIZONTALS, show_lines=True, pad_edge=False, expand=True)
    table.add_column("message", overflow="fold", ratio=1)
    table.add_column("understood as", overflow="fold", ratio=1)
    for example in examples:
        table.add_row(Text("\n").join(_raw(example)), Text("\n").join(_understood(example, task)))
    if examples:
        console.print(Padding(table, (0, 0, 0, 2)))


def _raw(example: Example) -> Iterator[Text]:
    yield plain(example.place, "dim")
    if example.raw.key is not None:
        yield plain(f"key {_written(example.raw.key)}")
    if example.raw.headers:
        yield plain(f"headers {_written(example.raw.headers)}")
    yield plain(_written(example.raw.value))


def _written(value: Any) -> str:
    try:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    except (TypeError, RecursionError):
        text = f"a {type(value).__name__} that JSON cannot show"
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}… ({len(text):,} characters)"


def _understood(example: Example, task: TaskSettings) -> Iterator[Text]:
    events = example.events
    if example.rejection:
        yield plain(f"rejected: {example.rejection.reason}", "yellow")
    elif not len(events):
        yield plain("ignored: by `where`, as a delete, or for want of a label", "dim")
    if len(events):
        yield plain(f"id {', '.join(map(_written, example.id))}" if example.id else "no id")
    for row in range(min(len(events), _MOST_EVENTS)):
        yield from map(plain, _event(events[row : row + 1], task))
    if len(events) > _MOST_EVENTS:
        yield plain(f"and {len(events) - _MOST_EVENTS:,} more", "dim")


def _event(event: Events, task: TaskSettings) -> Iterator[str]:
    def at(time: int) -> str:
        return f" at {iso(time)}" if time > 0 else " at the time of reading"

    if (predicted := event.predicted.codes[0]) >= 0:
        model = models_of(event)
        yield f"prediction {event.predicted.names[predicted]}{at(event.time[0])}"
        details = [f"model {model.names[model.codes[0]]}"]
        numbers = {"score": event.score[0], "weight": event.weight[0]}
        details += [f"{name} {value:.4g}" for name, value in numbers.items() if not np.isnan(value)]
        slices = zip(task.slices, event.slices, strict=True)
        details += [
            f"{name} {column.names[column.codes[0]]}" for name, column in slices if column.codes[0] >= 0
        ]
        yield f"  {', '.join(details)}"
    if (actual := event.actual.codes[0]) >= 0:
        yield f"outcome {event.actual.names[actual]}{at(event.label_time[0])}"
    elif actual == WITHDRAWN:
        yield f"outcome retracted{at(event.label_time[0])}"
