"""Refuses a table that lacks a needed column, instead of rejecting its every row."""

import glob

from mccmon.base.errors import BadInput
from mccmon.decode.mapping import FieldFinder
from mccmon.decode.tables import find_column
from mccmon.settings.paths import Choice, Origin
from mccmon.settings.source import SourceSettings
from mccmon.settings.task import TaskSettings
from mccmon.sources.batch import Rows


def require_columns(part: Rows, finder: FieldFinder, source: SourceSettings, task: TaskSettings) -> None:
    names = part.table.schema.names
    if source.root is not None or not names:
        return

    def has(choice: Choice) -> bool:
        return any(
            find_column(names, str(path.steps[0]), part.file) is not None
            if path.origin in (Origin.ROOT, Origin.VALUE) and path.steps
            else path.origin in (Origin.CONSTANT, Origin.TOPIC)
            for path in choice
        )

    def refuse(column: str | None, remedy: str) -> BadInput:
        found = ", ".join(map(repr, names[:100]))
        return BadInput(f'{part.file}: there is no column "{column}". The columns are {found}. {remedy}')

    present = {name for name, choice in finder.fields.items() if has(choice)}
    scored = source.score_threshold is not None and "score" in present
    predicts, labels = scored or bool(present & {"prediction", "probabilities"}), "label" in present
    fields, named = source.fields, source.fields.model_fields_set
    if not predicts and not labels:
        either = '" or "'.join(filter(None, (fields.prediction, fields.label)))
        raise refuse(either, "Name the right one in `fields.prediction` or `fields.label`")
    for text, choice in zip(fields.id or (), finder.ids, strict=True):
        if not has(choice) and ("id" in named or not (predicts and labels)):
            raise refuse(text, "Name the column that holds the id in `fields.id`")
    for name, choice in zip(task.slices, finder.slices, strict=True):
        if predicts and choice and not has(choice):
            raise refuse(name, "Correct the slice, or give its column or null in `fields.slices`")
    # Where several files share these settings, a field may be meant for another of them.
    shared = glob.has_magic(source.file or "") or sum(other.fields == fields for other in task.sources) > 1
    for name, choice in finder.fields.items():
        if name in named and choice and name not in present and not shared and not source.preset:
            raise refuse(getattr(fields, name), f"Correct `fields.{name}`")
