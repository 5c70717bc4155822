"""Decides which files a replay reads, and by the mapping of which source."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from pydantic import ValidationError

from mccmon.base.errors import BadInput
from mccmon.base.time import wall_clock
from mccmon.decode.decoder import Decoder
from mccmon.events import ABSENT, NO_ID
from mccmon.replay.dating import UNTIMED
from mccmon.settings.places import Place
from mccmon.settings.source import SourceSettings
from mccmon.settings.task import TaskSettings
from mccmon.sources.files.cursor import files_of, read_file
from mccmon.sources.files.options import ReadOptions
from mccmon.sources.files.paths import as_regex, resolved
from mccmon.sources.files.watch import possible_stems
from mccmon.sources.schema import SchemaRegistry

Inputs: TypeAlias = list[tuple[str, SourceSettings]]
"""Each file, query or table by its name, with a source that reads it."""

_PLACE = {*Place.model_fields, "name"}
FIELD_FLAGS = (
    "id", "prediction", "label", "model", "score", "probabilities", "weight", "timestamp", "label_timestamp"
)  # fmt: skip
SETTING_FLAGS = (
    "score_threshold", "vector_classes", "lists", "decimal_mark", "time_format", "time_zone", "preset"
)  # fmt: skip
SIDE_FLAGS = {
    "predictions": ("label", "label_timestamp"),
    "outcomes": ("prediction", "probabilities", "score"),
}
"""For a file that holds one side only, the fields that are not read from it."""
_KEY = re.compile(rf"`(?:fields\.({'|'.join(FIELD_FLAGS)})|({'|'.join(SETTING_FLAGS)}))`")


def flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


@dataclass(frozen=True, slots=True)
class Overrides:
    """What flags, or the keywords of `evaluate`, lay over every source."""

    fields: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    sides: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The patterns of files that hold only `predictions`, or only `outcomes`."""
    term: Callable[[str], str] = flag
    """What this user writes to override a field or a setting."""
    has_settings_file: bool = False

    def for_side(self, side: str | None) -> "Overrides":
        return replace(self, fields={**self.fields, **dict.fromkeys(SIDE_FLAGS.get(side or "", ()))})

    def worded(self, message: str) -> str:
        """The message in this user's terms. Only those who have a settings file know its keys."""
        if self.has_settings_file:
            return message
        return _KEY.sub(lambda key: self.term(key[1] or key[2]), message)

    def apply(self, source: SourceSettings) -> SourceSettings:
        if not self.fields and not self.settings:
            return source
        given = source.model_dump(exclude_unset=True, by_alias=True)
        try:
            fields = {**given.get("fields", {}), **self.fields}
            return SourceSettings.model_validate({**given, **self.settings, "fields": fields})
        except ValidationError as error:
            details = error.errors()[0]
            name = next((part for part in details["loc"] if part != "fields"), "preset")
            cause = details["msg"].removeprefix("Value error, ").removeprefix(f"{name}: ")
            raise BadInput(f"{self.term(str(name))}: {cause}.") from None


def choose_inputs(
    patterns: Sequence[str], task: TaskSettings, overrides: Overrides, registry: SchemaRegistry | None
) -> Inputs:
    """Without `patterns`, the task's files and queries."""
    groups: dict[str | None, Sequence[str]] = {None: patterns} if patterns or not overrides.sides else {}
    return [
        each
        for side, its_patterns in (*groups.items(), *overrides.sides.items())
        for each in _inputs(its_patterns, task, overrides.for_side(side), registry)
    ]


def _inputs(
    patterns: Sequence[str], task: TaskSettings, overrides: Overrides, registry: SchemaRegistry | None
) -> Inputs:
    sources = [overrides.apply(source) for source in task.sources]
    if not patterns:
        if not (stored := [source for source in sources if source.file or source.sql]):
            raise BadInput(
                "There is nothing to replay. Name a file, or give the task a `file` or `sql` source."
            )
        return [(name, s) for s in stored for name in (files_of(s.file) if s.file else [s.label])]
    files = {resolved(file): (file, pattern) for pattern in patterns for file in files_of(pattern)}
    if not sources:
        made = {pattern: overrides.apply(SourceSettings(file=pattern)) for pattern in patterns}
        return [(file, made[pattern]) for file, pattern in files.values()]
    owned = [(source, as_regex(resolved(source.file))) for source in sources if source.file]
    inputs = []
    for path, (file, _) in files.items():
        chosen = [source for source, glob in owned if glob.fullmatch(path)]
        chosen = chosen or [source for source in sources if _is_named_for(file, source)]
        chosen = chosen or [_best_reader(file, sources, task, registry)]
        inputs += [(file, source) for source in {mapping_of(source): source for source in chosen}.values()]
    return inputs


def mapping_of(source: SourceSettings) -> str:
    return source.model_dump_json(exclude=_PLACE)


def _is_named_for(file: str, source: SourceSettings) -> bool:
    if source.file and Path(source.file).name.strip("*") and fnmatch(Path(file).name, Path(source.file).name):
        return not Path(source.file).name.startswith("*")
    return bool({source.name, source.topic} & possible_stems(file))


def _best_reader(
    file: str, sources: Sequence[SourceSettings], task: TaskSettings, registry: SchemaRegistry | None
) -> SourceSettings:
    """The source whose mapping finds the most in the file's first rows, if there is no doubt of it."""
    distinct = list({mapping_of(source): source for source in reversed(sources)}.values())
    if len(distinct) == 1:
        return distinct[0]
    first = next(read_file(file, ReadOptions(task.limits.message_size)), None)
    readings: dict[int, dict[bytes, SourceSettings]] = {}
    for source in distinct:
        with suppress(BadInput):
            decoder = Decoder(source, task, registry)
            if first is not None and len(events := decoder.decode(first, wall_clock()).events):
                classes = events.predicted.codes, events.actual.codes
                found = [*(codes != ABSENT for codes in classes), events.model.codes != ABSENT]
                found += [events.id != NO_ID, events.arrival != UNTIMED]
                result = b"".join(column.tobytes() for column in (*classes, events.id, events.arrival))
                readings.setdefault(int(np.count_nonzero(found)), {})[result] = source
    best = readings[max(readings)] if readings else {}
    if len(best) == 1 or first is None:
        return next(iter(best.values()), distinct[0])
    raise BadInput(
        f"{file}: {'several' if best else 'none'} of the task's sources can read it "
        f"({', '.join(source.label for source in sources)}). Start the file's name with the topic or `name` "
        "of the right one, or see with `mccmon check --file` what it holds."
    )
