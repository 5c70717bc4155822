"""Which fields a source needs, and which it has. `run`, `replay` and `check` all ask here.

Fields are named as under `fields` in the settings: `id`, `label`, `slices.country` and so on.
"""

import glob
from collections.abc import Callable, Collection, Iterator, Set
from itertools import islice
from pathlib import Path

from mccmon.base.errors import BadInput
from mccmon.decode.paths.mapping import FieldFinder, Found
from mccmon.settings.paths import Choice, Origin, parse_choice
from mccmon.settings.source import SourceSettings
from mccmon.settings.task import TaskSettings
from mccmon.sources.batch import Rows

SIDES = frozenset({"prediction", "label"})
_MOST_COLUMNS = 100


def slice_fields(task: TaskSettings) -> list[str]:
    return [f"slices.{name}" for name in task.slices]


def fields_found(found: Found, task: TaskSettings) -> set[str]:
    """The fields that some message has."""
    columns = found.fields | dict(zip(slice_fields(task), found.slices, strict=True))
    has_id = found.ids and not any(values.absent for values in found.ids)
    return {name for name, values in columns.items() if not values.absent} | ({"id"} if has_id else set())


def sides_of(present: Set[str], source: SourceSettings) -> set[str]:
    """Which of `prediction` and `label` these fields give."""
    derived = "probabilities" in present or ("score" in present and source.score_threshold is not None)
    return {*SIDES & present} | ({"prediction"} if derived else set())


def fields_needed(present: Set[str], source: SourceSettings, task: TaskSettings) -> set[str]:
    """What messages with these fields must have to be counted, besides any that the user named."""
    sides = sides_of(present, source)
    needed = set() if sides == SIDES and not source.repeats else {"id"} if sides else {"id", *SIDES}
    return needed | {*slice_fields(task)} if "prediction" in sides else needed


def columns_and_remedy(names: Collection[str], remedy: str) -> str:
    """What to tell someone whose table lacks a column."""
    listed = ", ".join(map(repr, islice(names, _MOST_COLUMNS)))
    if len(names) == 1:
        return (
            f"The only column is {listed}. If there should be more, no separator was found: save the table "
            f"as CSV, with commas, semicolons, tabs or |. Otherwise, {remedy[0].lower()}{remedy[1:]}"
        )
    return f"The columns are {listed}. {remedy}"


def require_columns(part: Rows, finder: FieldFinder, source: SourceSettings, task: TaskSettings) -> None:
    """Refuse a table that lacks a needed column, instead of rejecting its every row."""
    from mccmon.decode.paths.tables import find_column  # Only tables pay for pyarrow.

    names = part.table.schema.names
    if source.root is not None or not names:
        return

    def has(choice: Choice) -> bool:
        return any(
            find_column(names, str(path.steps[0]), part.name) is not None
            if path.origin in (Origin.ROOT, Origin.VALUE) and path.steps
            else path.origin in (Origin.CONSTANT, Origin.TOPIC)
            for path in choice
        )

    for column, remedy in _missing_columns(has, finder, source, task):
        raise BadInput(f'{part.name}: there is no column "{column}". {columns_and_remedy(names, remedy)}')


def _missing_columns(
    has: Callable[[Choice], bool], finder: FieldFinder, source: SourceSettings, task: TaskSettings
) -> Iterator[tuple[str, str]]:
    """Each with the remedy."""
    present = {name for name, choice in finder.fields.items() if has(choice)}
    fields, named, needed = (
        source.fields,
        source.fields.model_fields_set,
        fields_needed(present, source, task),
    )
    if needed >= SIDES:
        either = '" or "'.join(filter(None, (fields.prediction, fields.label)))
        yield either, "Name the right one with `fields.prediction` or `fields.label`"
    for text, choice in zip(fields.id or (), finder.ids, strict=True):
        if "id" in needed | named and not has(choice):
            lacking = (f", or the {side} with `fields.{side}`" for side in SIDES - sides_of(present, source))
            yield text, f"Name the column that holds the id with `fields.id`{''.join(lacking)}"
    for name, field, choice in zip(task.slices, slice_fields(task), finder.slices, strict=True):
        if field in needed and choice and not has(choice):
            yield name, "Correct the slice, or give its column or null in `fields.slices`"
    if isinstance(fields.probabilities, dict) and (
        "probabilities" in present or not _is_shared("probabilities", source, task)
    ):
        lacking = (text for text in fields.probabilities.values() if not has(parse_choice(text)))
        yield from ((text, "Correct `fields.probabilities`") for text in lacking)
    for text, condition in source.where.items():
        if condition.one_of and None not in condition.one_of and not has(parse_choice(text)):
            yield text, "Correct `where`"
    for name, choice in finder.fields.items():
        if name in named and choice and name not in present and not _is_shared(name, source, task):
            yield getattr(fields, name), f"Correct `fields.{name}`"


def _is_shared(name: str, source: SourceSettings, task: TaskSettings) -> bool:
    """Whether the field was named for several files or by a preset, so that one file may lack it."""
    file = source.file
    several = file is not None and (glob.has_magic(file) or "://" in file or Path(file).is_dir())
    alike = sum(getattr(other.fields, name) == getattr(source.fields, name) for other in task.sources)
    return several or bool(source.preset) or alike > 1
