"""The fields that a replay needs. Some file must have each, though none need have them all."""

from collections.abc import Iterable, Iterator

from mccmon.base.errors import BadInput
from mccmon.decode.paths.mapping import EASILY_MISSED, FieldFinder
from mccmon.decode.paths.needed import columns_and_remedy, fields_found, sides_of, slice_fields
from mccmon.decode.preview import preview
from mccmon.decode.rejects import Rejects
from mccmon.replay.inputs import Overrides
from mccmon.settings.paths import Origin, parse_choice
from mccmon.settings.source import SourceSettings
from mccmon.settings.task import TaskSettings
from mccmon.sources.batch import Part, Rows
from mccmon.sources.schema import SchemaRegistry

_FIRST_FILES, _FIRST_MESSAGES = 100, 20
"""Where keys in the wrong letter case are looked for, which costs more than decoding."""


def columns_of(source: SourceSettings, finder: FieldFinder) -> set[str] | None:
    """The columns at which the source's paths start, or None if it may need any."""
    choices = [*finder.fields.values(), *finder.ids, *finder.slices]
    choices += map(parse_choice, (*source.where, *source.delete_when))
    paths = [path for choice in choices for path in choice if path.origin in (Origin.ROOT, Origin.VALUE)]
    if source.root or not all(path.steps and isinstance(path.steps[0], str) for path in paths):
        return None
    return {str(path.steps[0]) for path in paths}


class Wanted:
    """Ticks off those fields as the parts of a replay go by."""

    def __init__(self, task: TaskSettings, overrides: Overrides, registry: SchemaRegistry | None) -> None:
        self._task = task
        self._registry = registry
        sides = ["prediction", "label"] if task.outcomes.default is None else ["prediction"]
        paths = {side: side for side in sides} | {
            n: path for n, path in overrides.fields.items() if n != "id" and isinstance(path, str)
        }
        self._term = overrides.term
        self._unseen = {
            name: (path, f"Name the right one with {self._term(name)}") for name, path in paths.items()
        }
        """For each field that no part has had so far: its path, and the remedy."""
        for field, name in zip(slice_fields(task), task.slices, strict=True):
            self._unseen[field] = name, "Correct the slice"
        self._columns: dict[str, None] = {}
        self._json_files = 0
        self._unread_keys: set[str] = set()

    def watch(self, source: SourceSettings, finder: FieldFinder, parts: Iterable[Part]) -> Iterator[Part]:
        for index, part in enumerate(parts):
            if isinstance(part, Rows):
                self._columns |= dict.fromkeys(part.table.schema.names)
            else:
                self._json_files += index == 0
                if index == 0 and self._json_files <= _FIRST_FILES:
                    self._unread_keys |= self._in_other_case(finder, source, part.cut(0, _FIRST_MESSAGES))
            # Looking costs as much as decoding, so it is done for batches 1, 2, 4, 8 and so on.
            if self._unseen and index & (index + 1) == 0:
                self._look(finder, source, part)
            yield part

    def notes(self) -> list[str]:
        """Raises BadInput for a column that no table has. For JSON, which may add it later, gives notes."""
        notes = [
            f'The key "{key}" was not read, since letter case matters in JSON. '
            f"If it holds the {key.lower()}, add {self._term(key.lower())} {key}."
            for key in sorted(self._unread_keys)
        ]
        for path, remedy in self._unseen.values():
            if not self._json_files:
                raise BadInput(f'No file has a column "{path}". {columns_and_remedy(self._columns, remedy)}.')
            notes.append(f'No field "{path}" was found in the rows sampled. {remedy}.')
        return notes

    def _in_other_case(self, finder: FieldFinder, source: SourceSettings, head: Part) -> set[str]:
        """The keys that would be the model or the time, but for their letter case."""
        read = {path.steps for name in EASILY_MISSED for path in finder.fields[name]}
        unnamed = {*EASILY_MISSED} - source.fields.model_fields_set
        values = (each.value for each in preview(head, source, self._task, self._registry))
        keys = {str(key) for value in values if isinstance(value, dict) for key in value}
        return {key for key in keys if key.lower() in unnamed and (key,) not in read}

    def _look(self, finder: FieldFinder, source: SourceSettings, part: Part) -> None:
        seen = fields_found(finder.find(part, Rejects(len(part), part.place)), self._task)
        turned_off = {f"slices.{name}" for name, path in source.fields.slices.items() if path is None}
        for name in seen | sides_of(seen, source) | turned_off:
            self._unseen.pop(name, None)
