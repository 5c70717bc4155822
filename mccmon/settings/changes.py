"""The settings that stored counts were made under, and what a change of them does to those counts."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import msgspec

from mccmon.base.durable import Stored
from mccmon.base.errors import BadInput
from mccmon.base.text import listing
from mccmon.base.time import spell_duration
from mccmon.settings.classes import among
from mccmon.settings.places import Place
from mccmon.settings.source import Fields
from mccmon.settings.task import TaskSettings

_Mapping: TypeAlias = dict[str, Any]
"""A source's settings that differ from the defaults, by their dotted keys."""

COUNTED_UNDER = "basis"
"""The key of `CountedUnder` in a checkpoint."""
_NO_PART_OF_A_MAPPING = {"name", *Place.model_fields}
_ID_KEYS = {"fields.id": list(Fields().id or ()), "fields.row": Fields().row}
"""The settings that say what an id is, with their defaults."""
_EFFECTS = {
    "windows": "A new one is filled from the remembered ids.",
    "outcomes.default": "That holds for earlier predictions too.",
    "bands": "Earlier pairs stay in the bands that they were counted in.",
}


class Layout(msgspec.Struct, frozen=True):
    """The settings that shape the join's entries and the windows' cells."""

    slices: tuple[str, ...]
    compare: tuple[str, ...]
    settle_after: int | None = msgspec.field(name="outcomes.settle_after")
    weighted: bool = msgspec.field(name="fields.weight")
    rows_are_named: bool = msgspec.field(name="fields.row")


class CountedUnder(msgspec.Struct, frozen=True):
    """What a checkpoint records of the settings."""

    layout: Layout = msgspec.field(name="fixed")
    spellings: dict[str, str]
    """What each spelling under `classes` meant."""
    mappings: dict[str, list[dict[str, Any]]]
    """By place, how each of its sources understood it."""
    others: dict[str, Any] = {}
    """The settings in `_EFFECTS`. They are stored only so that the history can tell when they changed."""
    former_classes: dict[str, str | None] = {}
    """What has become of each former class. A cluster's queued messages may still name it."""

    @classmethod
    def of(cls, settings: TaskSettings) -> "CountedUnder":
        layout = Layout(
            settings.slices,
            settings.compare or (),
            settings.outcomes.settle_after,
            settings.weighted,
            any(source.fields.row for source in settings.sources),
        )
        spellings = {
            each: name for name, aliases in (settings.classes or {}).items() for each in (name, *aliases)
        }
        mappings: dict[str, list[dict[str, Any]]] = {}
        for source in settings.sources:
            mapping = source.model_dump(mode="json", exclude_defaults=True, exclude=_NO_PART_OF_A_MAPPING)
            mappings.setdefault(source.label if source.sql or source.push else source.place, []).append(
                mapping
            )
        others = {
            "windows": [*settings.window_names],
            "outcomes.default": settings.outcomes.default,
            "bands": {name: [*edges] for name, edges in settings.bands.items()},
        }
        return cls(layout, spellings, mappings, others)

    @classmethod
    def read(cls, stored: Stored, settings: TaskSettings) -> "CountedUnder":
        """A first start counts under the settings that it has."""
        encoded = stored.get(COUNTED_UNDER)
        return msgspec.msgpack.decode(encoded, type=cls) if encoded else cls.of(settings)


class ChangeNote(msgspec.Struct, frozen=True):
    """An entry of the history of settings."""

    time: int
    """By the task's clock: what was read from then on was counted under the new settings."""
    message: str


class SettingsChange:
    """What these settings would do to counts that were made under `before` and have these classes."""

    def __init__(self, before: CountedUnder, settings: TaskSettings, classes: Sequence[str] = ()) -> None:
        self.before = before
        self._settings = settings
        self._classes = classes
        self._wanted = CountedUnder.of(settings)
        self._name_of = settings.class_of

    @cached_property
    def after(self) -> CountedUnder:
        # Stored weights outlast the source that gave them, unless silence is to give every id a label.
        keeps_weights = self.before.layout.weighted and self._settings.outcomes.default is None
        layout = msgspec.structs.replace(
            self._wanted.layout, weighted=self._settings.weighted or keeps_weights
        )
        former = {
            name: self._renamed(since) if since else None
            for name, since in self.before.former_classes.items()
            if self._name_of(name) != name
        }
        named = (*self._classes, *self.before.spellings.values())
        former |= {name: new for name in named if (new := self._renamed(name)) != name}
        return msgspec.structs.replace(self._wanted, layout=layout, former_classes=former)

    @cached_property
    def class_names(self) -> dict[str, str | None]:
        """The classes that get another name, or with None are dropped."""
        return {name: new for name in self._classes if (new := self._renamed(name)) != name}

    @property
    def retimes(self) -> bool:
        """Whether the time windows need pairs at other times, or older ones, than they hold."""
        old, new = self.before.layout.settle_after, self.after.layout.settle_after
        return new > old if old and new else old != new

    @property
    def drops_weights(self) -> bool:
        return self.before.layout.weighted and not self.after.layout.weighted

    @property
    def changes_comparison(self) -> bool:
        return self.before.layout.compare != self.after.layout.compare

    @property
    def recounts(self) -> bool:
        """Whether the remembered ids stand for other cells than before, and not just for renamed ones."""
        return self._has_fewer_classes or self.retimes or self.drops_weights or self.changes_comparison

    @property
    def discards(self) -> bool:
        """Whether changing back would not undo it."""
        removes_a_slice = not {*self.before.layout.slices} <= {*self.after.layout.slices}
        return removes_a_slice or self._has_fewer_classes or self.retimes or self.drops_weights

    def require_possible(self, task: str, in_cluster: bool) -> None:
        if changed := [*self._changes_to_ids()]:
            raise BadInput(
                f"tasks.{task}: the stored ids would match no new event, because of a change to "
                f"{', '.join(changed)}. Change it back, or run once with `--reset {task}` to count afresh "
                "from what the sources still hold."
            )
        if in_cluster and (self.retimes or self.drops_weights):
            change = (
                "set, remove or raise `outcomes.settle_after`"
                if self.retimes
                else "set `outcomes.default` over counts that have weights"
            )
            raise BadInput(
                f"tasks.{task}: a cluster cannot {change}, since its leader remembers no ids to count again. "
                "Change it back, or add a task with the new settings beside this one."
            )

    def sentences(self) -> list[str]:
        """What is changed, and what becomes of the stored counts."""
        return [*self._about_slices(), *self._about_classes(), *self._about_pairs(), *self._about_mappings()]

    @property
    def _has_fewer_classes(self) -> bool:
        return len({self.class_names.get(name, name) for name in self._classes} - {None}) < len(self._classes)

    def _renamed(self, name: str) -> str | None:
        """A class goes where its name now leads, or else where one of its former aliases does."""
        if among(self._settings.missing)(name):
            return None
        aliases = (spelling for spelling, meant in self.before.spellings.items() if meant == name)
        return next(filter(None, map(self._name_of, (name, *aliases))), None)

    def _by_place(self) -> Iterator[tuple[str, list[_Mapping], list[_Mapping]]]:
        """Each place that is still read, with its mappings that have gone and those that are new."""
        for place, mappings in self._wanted.mappings.items():
            old, new = ([*map(_dotted, each)] for each in (self.before.mappings.get(place, []), mappings))
            yield place, [each for each in old if each not in new], [each for each in new if each not in old]

    def _changes_to_ids(self) -> Iterator[str]:
        if self.before.layout.rows_are_named != self.after.layout.rows_are_named:
            yield "`fields.row`"  # It enters the ids of every source.
            return
        for place, gone, come in self._by_place():
            for key, default in _ID_KEYS.items():
                old, new = ([v for each in side if (v := each.get(key, default))] for side in (gone, come))
                if old and any(value not in old for value in new):
                    yield f"`{key}` of {place}"

    def _about_slices(self) -> Iterator[str]:
        old, new = self.before.layout.slices, self.after.layout.slices
        for name in (name for name in new if name not in old):
            yield f"The slice `{name}` is added. Earlier pairs have no value there."
        for name in (name for name in old if name not in new):
            yield f"The slice `{name}` is removed. Its pairs stay counted for their models."

    def _about_classes(self) -> Iterator[str]:
        became: dict[str | None, list[str]] = {}
        for name in self._classes:
            became.setdefault(self.class_names.get(name, name), []).append(name)
        for new, olds in became.items():
            quoted = listing([f'"{name}"' for name in olds])
            if new is None:
                yield f"The pairs of {quoted} are left out, as `classes` and `missing` no longer allow them."
            elif len(olds) > 1:
                yield f'The classes {quoted} are added up as "{new}".'
            elif olds != [new]:
                yield f'The class {quoted} is renamed to "{new}".'
        for spelling, new in self.after.spellings.items():
            old = self.before.spellings.get(spelling)
            if old and old in self._classes and self.class_names.get(old, old) != new:
                yield f'"{spelling}" means "{new}" from now on. Earlier pairs stay with the class "{old}".'

    def _about_pairs(self) -> Iterator[str]:
        old, new = self.before.layout, self.after.layout
        if self.changes_comparison:
            compared = f"{new.compare[1]} is compared with {new.compare[0]}" if new.compare else ""
            yield f"{compared}, on the remembered ids too." if compared else "The comparison is removed."
        if old.settle_after != new.settle_after:
            value = spell_duration(new.settle_after) if new.settle_after else "removed"
            effect = "The windows are counted again from the remembered ids." if self.retimes else ""
            yield f"`outcomes.settle_after` is {value}. {effect}".rstrip()
        if self.drops_weights:
            yield "The remembered ids are counted again without their weights."
        for key, value in self.after.others.items():
            if self.before.others.get(key, value) != value:
                yield f"`{key}` is {_said(self.after.others, key)}. {_EFFECTS[key]}"

    def _about_mappings(self) -> Iterator[str]:
        for place, gone, come in self._by_place():
            for old, new in zip(gone, come, strict=False):
                keys = [key for key in {**old, **new} if old.get(key, ...) != new.get(key, ...)]
                changed = listing([f"`{key}` is {_said(new, key)}" for key in keys])
                yield f"For {place}, {changed} from now on. Earlier pairs stay as they were counted."


def _dotted(mapping: Mapping[str, Any]) -> _Mapping:
    rest = {key: value for key, value in mapping.items() if key not in (*_NO_PART_OF_A_MAPPING, "fields")}
    return rest | {f"fields.{key}": value for key, value in mapping.get("fields", {}).items()}


def _said(mapping: _Mapping, key: str) -> str:
    return json.dumps(mapping[key], ensure_ascii=False) if key in mapping else "as by default"
