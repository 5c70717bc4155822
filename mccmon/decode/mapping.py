"""Finds the fields that a source's settings name, in messages or in the rows of a table."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

import numpy as np

from mccmon.base.arrays import Bools, Ints
from mccmon.base.errors import BadInput
from mccmon.decode.cursor import Cursor, Place, follow
from mccmon.decode.flaws import Flaw, Verdicts
from mccmon.decode.formats import Formats
from mccmon.decode.headers import header
from mccmon.decode.names import Test
from mccmon.decode.packed import elements, pack
from mccmon.decode.shape import Shape
from mccmon.decode.values import LIST, MISSING, NULL, Values, read_only
from mccmon.settings.paths import Choice, Origin, Path, parse_choice
from mccmon.settings.source import Condition, RegistrySettings, SourceSettings
from mccmon.settings.task import TaskSettings
from mccmon.sources.batch import Messages, Rows

_FIELDS = (
    "model",
    "prediction",
    "probabilities",
    "score",
    "label",
    "timestamp",
    "label_timestamp",
    "weight",
    "row",
)


@dataclass(frozen=True, slots=True)
class Found:
    """What the paths found, with one row for each document."""

    fields: dict[str, Values]
    ids: list[Values]
    slices: list[Values]
    withdrawn: Bools | None
    """Where the document takes an outcome back."""


class FieldFinder:
    def __init__(self, source: SourceSettings, task: TaskSettings, registry: RegistrySettings | None) -> None:
        self._source = source
        self._largest = int(task.limits.message_size)
        self.formats = Formats(source, task.limits, registry)
        self.fields = {name: _choice(getattr(source.fields, name)) for name in _FIELDS}
        self.ids = [parse_choice(text) for text in source.fields.id or ()]
        self.slices = [_slice_choice(name, source) for name in task.slices]
        self._where = _tests(source.where)
        self._delete_when = _tests(source.delete_when)
        # A root's own paths start at the value. A tombstone has none, so there the key stands in for it.
        root = _choice(source.root or ".")
        self._root = tuple(Path(path.origin or Origin.VALUE, path.steps) for path in root)
        conditions = [choice for choice, _ in (*self._where, *self._delete_when)]
        self._shapes = _shapes(self._root, [*self.fields.values(), *self.ids, *self.slices, *conditions])

    def find(self, part: Messages | Rows, verdicts: Verdicts) -> Found:
        origins = _Origins(len(part), self._shapes, self.formats)
        tombstone = None
        if isinstance(part, Rows):
            origins.add_rows(part)
        else:
            tombstone = self._open(part, origins, verdicts)
        origins.set_root(self._root)
        for choice, test in self._where:
            passed = test.passed(origins.first(choice))
            verdicts.ignore(~passed if tombstone is None else ~passed & ~tombstone)
        return Found(
            {name: origins.first(choice) for name, choice in self.fields.items()},
            [origins.first(choice) for choice in self.ids],
            [origins.first(choice) for choice in self.slices],
            self._withdrawn(origins, tombstone, verdicts),
        )

    def _open(self, part: Messages, origins: "_Origins", verdicts: Verdicts) -> Bools | None:
        """Read the values. Returns where there is a tombstone that counts."""
        origins.add_envelopes(part)
        # What a header rules out is never parsed: it may be large, or in any format.
        for choice, test in self._where:
            outer = tuple(takewhile(lambda path: path.origin in (Origin.HEADER, Origin.TOPIC), choice))
            if outer and not (values := origins.first(outer)).absent:
                verdicts.ignore(values.present & ~test.passed(values))
        length = part.value.length
        tombstone = length < 0
        if "tombstone" not in self._source.withdraw_on:
            verdicts.ignore(tombstone)
        verdicts.reject(length > self._largest, Flaw.TOO_LARGE, "the message")
        raw = Values.texts(origins.data, part.value.start, length).only(verdicts.kept)
        schema = header(origins.data, part.headers, "__value_schema_id")
        documents = self.formats.value(raw, schema, self._shapes[Origin.VALUE])
        verdicts.reject_flawed(documents.kind, "the message")
        if (
            documents.holds(LIST)
            and not self._shapes[Origin.VALUE].steps.keys() - self._shapes[Origin.VALUE].names
        ):
            if not self._shapes[Origin.VALUE].whole:
                documents, parent = _events_of_arrays(documents)
                verdicts.spread(parent)
                origins.spread(parent)
                tombstone = tombstone[parent]
        origins.add(Origin.VALUE, documents)
        return tombstone if "tombstone" in self._source.withdraw_on else None

    def _withdrawn(self, origins: "_Origins", tombstone: Bools | None, verdicts: Verdicts) -> Bools | None:
        if not self._delete_when:
            return tombstone
        deleted: Bools = np.any([test.passed(origins.first(choice)) for choice, test in self._delete_when], 0)
        if "delete" not in self._source.withdraw_on:
            verdicts.ignore(deleted)
            return tombstone
        return deleted if tombstone is None else deleted | tombstone


class _Origins:
    """The places where paths start. Each is read when a path first asks for it."""

    def __init__(self, count: int, shapes: Mapping[Origin, Shape], formats: Formats) -> None:
        self._count = count
        self._shapes = shapes
        self._formats = formats
        self._places: dict[Origin | str, Place] = {}
        self._part: Messages | None = None
        self._names = [""]
        self._parent: Ints | None = None
        self._nothing = Values.missing(count)

    def add(self, origin: Origin, values: Values) -> None:
        self._places[origin] = Cursor(values, self._shapes[origin], self._formats.embedded)

    def add_envelopes(self, part: Messages) -> None:
        self._part, self.data = part, read_only(part.data)

    def add_rows(self, part: Rows) -> None:
        from mccmon.decode.tables import Columns

        shape = self._shapes[Origin.VALUE]
        self._places[Origin.VALUE] = Columns(
            part.table.to_struct_array(), shape, self._formats.embedded, part.file
        )
        self._names = [part.file]

    def spread(self, parent: Ints) -> None:
        """From now on there is one row for each of `parent`, which indexes the messages."""
        self._parent, self._count, self._nothing = parent, len(parent), Values.missing(len(parent))
        self._places.clear()

    def set_root(self, root: Choice) -> None:
        if root == (Path(Origin.VALUE, ()),):
            self._places[Origin.ROOT] = self._places[Origin.VALUE]
        else:
            self.add(Origin.ROOT, self.first(root))

    def first(self, choice: Choice) -> Values:
        """For each row, the first value other than null. Failing that, null if any path found one."""
        if len(choice) == 1:
            return self._follow(choice[0])
        result = self._nothing
        for path in choice:
            if (values := self._follow(path)).absent:
                continue
            if result is not self._nothing:
                rows = np.flatnonzero((result.kind <= NULL) & (values.kind != MISSING))
                values = result.replaced(rows, values[rows])
            result = values
            if result.present.all():
                break
        return result

    def _follow(self, path: Path) -> Values:
        origin, steps = path.origin, path.steps
        if origin is Origin.CONSTANT:
            return pack(steps)[np.zeros(self._count, np.int64)]
        key, shape = origin, self._shapes[origin]
        if origin is Origin.HEADER:
            key, shape, steps = f"{origin}.{steps[0]}", shape.steps[steps[0]], steps[1:]
        if key not in self._places:
            self._places[key] = Cursor(self._envelope(path), shape, self._formats.embedded)
        return follow(self._places[key], steps)

    def _envelope(self, path: Path) -> Values:
        part = self._part
        if part is None:
            return (
                pack(self._names)[np.zeros(self._count, np.int64)]
                if path.origin is Origin.TOPIC
                else self._nothing
            )
        if path.origin is Origin.TOPIC:
            values = pack([stream.name for stream in part.streams])[part.stream]
        elif path.origin is Origin.HEADER:
            values = header(self.data, part.headers, str(path.steps[0]))
        else:
            raw = Values.texts(self.data, part.key.start, part.key.length)
            schema = header(self.data, part.headers, "__key_schema_id")
            values = self._formats.key(raw, schema, self._shapes[Origin.KEY])
        return values if self._parent is None else values[self._parent]


def _choice(text: str | None) -> Choice:
    return parse_choice(text) if text else ()


def _slice_choice(name: str, source: SourceSettings) -> Choice:
    try:
        return _choice(source.fields.slices.get(name, name))
    except ValueError:  # The name is no path, so it can only be a field's whole name.
        return (Path(Origin.ROOT, (name,)),)


def _tests(conditions: Mapping[str, Condition]) -> list[tuple[Choice, Test]]:
    return [(parse_choice(text), Test(condition)) for text, condition in conditions.items()]


def _shapes(root: Choice, choices: Iterable[Choice]) -> dict[Origin, Shape]:
    shapes = {origin: Shape() for origin in Origin}
    roots = [shapes[Origin.ROOT], *(shapes[path.origin].add(path.steps) for path in root)]
    for choice in choices:
        for path in choice:
            for start in roots if path.origin is Origin.ROOT else [shapes[path.origin]]:
                start.add(path.steps).whole = True
    return shapes


def _events_of_arrays(documents: Values) -> tuple[Values, Ints]:
    """Each element of an array as a document of its own, and the message of each."""
    items, size = elements(documents)
    arrays = documents.kind == LIST
    parent = np.arange(len(documents)).repeat(np.where(arrays, size, 1))
    return documents[parent].replaced(np.flatnonzero(arrays[parent]), items), parent
