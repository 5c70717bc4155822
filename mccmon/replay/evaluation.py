"""Questions about files and tables, for `mccmon query`, `mccmon gate` and `mccmon.evaluate`."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mccmon.base.errors import BadInput
from mccmon.join.names import OTHER_VALUE
from mccmon.query.answer import answer
from mccmon.query.document import Answer, GateAnswer
from mccmon.query.gate import gate
from mccmon.query.question import DEFAULT_MARGIN, BadQuestion, GateQuestion, Question, Selection
from mccmon.replay.inputs import FIELD_FLAGS, SETTING_FLAGS, Overrides
from mccmon.replay.run import Replay, rejection_lines, replay
from mccmon.settings.load import validated
from mccmon.settings.root import DEFAULT_TASK, Settings
from mccmon.settings.source import SourceSettings
from mccmon.settings.task import MOST_NAMES, TaskSettings
from mccmon.settings.windows import ALL
from mccmon.snapshot import TaskSnapshot

if TYPE_CHECKING:
    import pyarrow as pa

_EVERY_ID = 2**62
Time = str | date | None


@dataclass(frozen=True)
class Recorded:
    """Past events with the settings to read them by. Each question may need other columns of them."""

    patterns: Sequence[str]
    settings: Settings
    name: str
    overrides: Overrides
    tables: Sequence["pa.Table"] = ()
    progress: Callable[[float], None] = lambda share: None

    def replay(self, task: TaskSettings | None = None) -> Replay:
        settings = self.settings.model_copy(update={"tasks": {self.name: task}}) if task else self.settings
        try:
            return replay(
                self.patterns,
                settings,
                self.name,
                self.overrides,
                self.progress,
                self.tables,
                remember_all=True,
            )
        except BadInput as error:
            raise BadInput(self.overrides.worded(str(error))) from None

    def replay_for(self, selection: Selection, fields: Sequence[str] = (), errors: bool = False) -> Replay:
        """With just the columns that a question names as slices, all of their values, and no alerts."""
        task, slices = self.settings.tasks[self.name], tuple(dict.fromkeys((*fields, *selection.where)))
        changes = {
            "slices": slices,
            "bands": {name: edges for name, edges in task.bands.items() if name in slices},
            "limits": task.limits.model_copy(update={"slice_values": MOST_NAMES}),
            "examples": _EVERY_ID if errors else 0,
            "alerts": (),
        }
        for alert in ("drift", "no_skill", "prediction_shift", "stalled"):
            changes[alert] = getattr(task, alert).model_copy(update={"enabled": False})
        result = self.replay(task.model_copy(update=changes))
        for name in _not_told_apart(result.snapshot.tasks[0], slices):
            raise BadQuestion(
                "by" if name in fields else "where",
                f'"{name}" has over {MOST_NAMES:,} values. If they are numbers, give it bands',
            )
        return result


def _not_told_apart(task: TaskSnapshot, columns: Iterable[str]) -> list[str]:
    """The columns that are no slice, or that had more values than a slice may have."""
    slices, cells = task.view.settings.slices, task.view.cells(ALL)
    return [
        name for name in columns if name not in slices or OTHER_VALUE in cells.slice(slices.index(name)).value
    ]


class Evaluation:
    """What `evaluate` returns. A time is a `datetime`, ISO text, or as `7d` an age at the last event."""

    def __init__(self, recorded: Recorded) -> None:
        self._recorded, self._replay = recorded, recorded.replay()
        self._latest = self._replay
        for line in (*rejection_lines(self._task), *self._replay.notes):
            warnings.warn(line, stacklevel=3)

    def query(
        self,
        by: str | Sequence[str] = (),
        where: Mapping[str, Any] | None = None,
        model: str | Sequence[str] = (),
        start: Time = None,
        end: Time = None,
        thresholds: bool = False,
        errors: int = 0,
        positive: object = None,
    ) -> Answer:
        """Figures by model, and by any columns or "hour", "day" or "week", as `mccmon query` has them."""
        given = {"by": by, "model": model, "thresholds": thresholds, "errors": errors, "class": positive}
        question = Question.parse(_parameters(given, where, start, end))
        return answer(
            self._replay_for(question.selection, question.fields, bool(errors)).snapshot.tasks[0], question
        )

    def gate(
        self,
        champion: str,
        challenger: str,
        margin: float = DEFAULT_MARGIN,
        start: Time = None,
        end: Time = None,
        where: Mapping[str, Any] | None = None,
    ) -> GateAnswer:
        """Whether the challenger is surely no more than `margin` worse, as `mccmon gate` decides it."""
        given = {"champion": champion, "challenger": challenger, "margin": margin}
        question = GateQuestion.parse(_parameters(given, where, start, end))
        return gate(self._replay_for(question.selection).snapshot.tasks[0], question)

    @cached_property
    def alerts(self) -> list[dict[str, Any]]:
        """Each time that an alert fired or resolved, the oldest first, as the status document lists them."""
        import msgspec

        from mccmon.export.status.render import outline

        history: list[dict[str, Any]] = msgspec.to_builtins(outline(self._replay.snapshot).tasks[0].history)
        return sorted(history, key=lambda change: change["time"] or "")

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the status page as one HTML file."""
        from mccmon.export.page.render import render_report

        Path(path).write_text(render_report(self._replay.snapshot), "utf-8")

    def __repr__(self) -> str:
        pairs = self._task.view.cells(ALL).models.figures.pairs
        firing = sum(alert.firing for alert in self._task.alerts)
        return f"<Evaluation of {pairs.sum():,} pairs; models: {len(pairs):,}; alerts firing: {firing}>"

    @property
    def _task(self) -> TaskSnapshot:
        return self._replay.snapshot.tasks[0]

    def _replay_for(self, selection: Selection, fields: Sequence[str] = (), errors: bool = False) -> Replay:
        """The data is read again only if neither the first nor the latest reading can answer."""
        for replayed in (self._replay, self._latest):
            task = replayed.snapshot.tasks[0]
            has_errors = not errors or task.view.settings.examples == _EVERY_ID
            if has_errors and not _not_told_apart(task, (*fields, *selection.where)):
                return replayed
        self._latest = self._recorded.replay_for(selection, fields, errors)
        return self._latest


def evaluate(table_or_paths: Any, **settings: Any) -> Evaluation:
    """Run predictions and outcomes through the pipeline of `mccmon replay`.

    It takes a pandas, polars or Arrow table, a path or a glob, or a list of either. The settings are those of
    a task (such as `slices` and `alerts`), those of a source (`fields`, `score_threshold`), and for short
    the fields themselves (`label="y"`).
    """
    given = table_or_paths if isinstance(table_or_paths, list | tuple) else [table_or_paths]
    patterns = [os.fspath(each) for each in given if isinstance(each, str | os.PathLike)]
    if not given or 0 < len(patterns) < len(given):
        raise BadInput("table_or_paths: give one or more tables, or one or more paths, but not both.")
    of_a_source = {*SETTING_FLAGS, *SourceSettings.model_fields} - {*TaskSettings.model_fields}
    fields = {
        **settings.pop("fields", {}),
        **{name: settings.pop(name) for name in FIELD_FLAGS if name in settings},
    }
    of_sources = {name: settings.pop(name) for name in of_a_source & settings.keys()}
    overrides = Overrides(fields, of_sources, term="`{}=`".format)
    checked = validated({"evaluate": {"tasks": {DEFAULT_TASK: settings}}})
    tables = [] if patterns else [*map(_as_arrow, given)]
    return Evaluation(Recorded(patterns, checked, DEFAULT_TASK, overrides, tables))


def _as_arrow(table: Any) -> "pa.Table":
    import pyarrow as pa

    if type(table).__module__.partition(".")[0] == "pandas" and hasattr(table, "columns"):
        # A named index is a column like any other. Columns of mixed types are text, as in a CSV file.
        frame = table.reset_index(drop=all(name is None or name in table for name in table.index.names))
        columns = []
        for _, column in frame.items():
            try:
                columns.append(pa.array(column, from_pandas=True))
            except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
                columns.append(pa.array(column.astype("string"), from_pandas=True))
        return pa.table(columns, [*map(str, frame.columns)])
    try:
        return pa.table(table)
    except (TypeError, ValueError) as error:
        raise BadInput(
            f"table_or_paths: a {type(table).__name__} is no table ({error}). "
            "Give a pandas, polars or Arrow table, or a path."
        ) from None


def _parameters(
    given: Mapping[str, Any], where: Mapping[str, Any] | None, start: Time, end: Time
) -> Iterator[tuple[str, str]]:
    for name, values in {**given, "from": start, "to": end}.items():
        yield from ((name, text) for text in _texts(values))
    for field, values in (where or {}).items():
        if not (texts := _texts(values, blank=["__none__"])):
            raise BadQuestion("where", f'"{field}" has an empty list. Give it a value, or leave it out')
        yield from (("where", f"{field}={text}") for text in texts)


def _texts(values: Any, blank: Sequence[str] = ()) -> Sequence[str]:
    """`blank` is what None, and pandas's kinds of it, stand for."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return [text for value in values for text in _texts(value, blank)]
    if isinstance(values, bool | np.bool_):
        return [str(values).lower()]
    if not isinstance(values, str) and str(values) in ("None", "nan", "<NA>"):
        return blank
    return [values.isoformat() if isinstance(values, date) else str(values)]
