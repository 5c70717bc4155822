"""Opens a replay's files, queries or tables, and decodes each by its source's mapping."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from mccmon.base.errors import BadInput, Failure, Unavailable
from mccmon.base.second_core import ahead
from mccmon.base.time import NEVER, NO_TIME, wall_clock
from mccmon.decode.decoder import Decoder
from mccmon.decode.fields.conventions import Conventions
from mccmon.decode.lookahead import decode_looking_ahead
from mccmon.decode.paths.mapping import FieldFinder
from mccmon.events import Decoded
from mccmon.replay.inputs import Inputs, mapping_of
from mccmon.replay.wanted import Wanted, columns_of
from mccmon.settings.source import SourceSettings
from mccmon.settings.task import TaskSettings
from mccmon.sources.batch import Part, Rows
from mccmon.sources.files.cursor import read_file
from mccmon.sources.files.formats.jsonl import CutOff
from mccmon.sources.files.options import ReadOptions
from mccmon.sources.files.overlap import read_same_pairs
from mccmon.sources.files.paths import is_url, resolved
from mccmon.sources.files.watch import stamps
from mccmon.sources.repeats import without_repeats
from mccmon.sources.schema import SchemaRegistry

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_AT_ONCE = 2**16
_LARGE_FILE = 2**22
_BIASING = {"ambiguous_date", "ambiguous_number", "ambiguous_list", "ambiguous_score"}
"""Reject reasons that go by the day, the weight or the class, and so leave no fair sample."""


class _Mapping:
    """It serves all the files that are read alike, since making it costs more than decoding a small file."""

    def __init__(self, source: SourceSettings, task: TaskSettings, registry: SchemaRegistry | None) -> None:
        self.finder = FieldFinder(source, task, registry)
        self.decoder = Decoder(source, task, registry)
        self.forget = self.decoder.undo_point()
        self.options = ReadOptions(task.limits.message_size, columns=columns_of(source, self.finder))


class Reading:
    def __init__(self, task: TaskSettings, registry: SchemaRegistry | None, wanted: Wanted) -> None:
        self.conventions: list[Conventions] = []
        """What each file has shown."""
        self._task, self._registry, self._wanted = task, registry, wanted
        self._mappings: dict[object, _Mapping] = {}

    def tables(self, inputs: Inputs, tables: Sequence["pa.Table"]) -> Iterator[Iterator[Decoded]]:
        """The batches of each in turn."""
        for (name, source), table in zip(inputs, tables, strict=True):
            parts = partial(_parts_of, name, table)
            yield self._decoded(source, self._mapping(name, source), parts(), parts)

    def files(self, inputs: Inputs, progress: Callable[[float], None]) -> Iterator[Iterator[Decoded]]:
        """The same for files and queries. `progress` is told the share of all bytes that has been read."""
        sizes = {name: stamp.size for name, stamp in stamps(name for name, _ in inputs).items()}
        done, total = 0, max(sum(sizes.get(name, 0) for name, _ in inputs), 1)
        readers: defaultdict[str, list[SourceSettings]] = defaultdict(list)

        def advance(done: int, size: int, share: float) -> None:
            progress((done + share * size) / total)

        for name, source in inputs:
            mapping, size = self._mapping(name, source), sizes.get(name, 0)
            if source.sql and name == source.label:
                from mccmon.sources.sql import read_all

                yield self._decoded(source, mapping, ahead(read_all(source)), partial(read_all, source))
                continue
            parts = read_file(name, mapping.options, partial(advance, done, size))
            earlier = readers[resolved(name)]
            if any(read_same_pairs(source, other) for other in earlier):
                parts = (replace(part, read_before=NEVER) for part in parts)
            earlier.append(source)
            again = partial(read_file, name, mapping.options) if name in sizes or is_url(name) else None
            yield self._decoded(source, mapping, ahead(parts) if size > _LARGE_FILE else parts, again)
            done += size

    def _mapping(self, name: str, source: SourceSettings) -> _Mapping:
        key = mapping_of(source), source.file == name or source.label
        if key not in self._mappings:
            self._mappings[key] = _Mapping(source, self._task, self._registry)
        return self._mappings[key]

    def _decoded(
        self,
        source: SourceSettings,
        mapping: _Mapping,
        parts: Iterator[Part],
        again: Callable[[], Iterator[Part]] | None,
    ) -> Iterator[Decoded]:
        """`again` reads from the start, in case a later row explains an earlier one. A pipe cannot."""
        now, parts, held = wall_clock(), self._wanted.watch(source, mapping.finder, parts), deque[Part]()

        def others(_: str) -> Iterator[Part]:
            for part in again() if again else parts:
                if not again:
                    held.append(part)
                yield part

        try:
            while (part := held.popleft() if held else next(parts, None)) is not None:
                decoded = without_repeats(decode_looking_ahead(mapping.decoder, part, others, now), part)
                for each in decoded.rejections:
                    if each.reason in _BIASING:
                        raise BadInput(f"{each.place}: {each.detail}.")
                yield _as_cut_off(decoded) if isinstance(part, CutOff) else decoded
        except Unavailable as error:
            raise Failure(str(error)) from None
        self.conventions.append(Conventions(mapping.decoder.conventions.learned))
        mapping.forget()


def _parts_of(name: str, table: "pa.Table") -> Iterator[Part]:
    first = 1
    for rows in table.to_batches(_ROWS_AT_ONCE):
        yield Rows(rows, name, first, NO_TIME)
        first += len(rows)


def _as_cut_off(decoded: Decoded) -> Decoded:
    detail = "the file ends in the middle of this line, so it is cut off. Let it be finished"
    rejections = (
        replace(each, reason="cut_off", detail=detail) if each.reason == "malformed" else each
        for each in decoded.rejections
    )
    return replace(decoded, rejections=tuple(rejections))
