"""Chooses how each value and key is read. Libraries for other formats than JSON are loaded on first use."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING
from uuid import UUID

import msgspec
import numpy as np

from mccmon.base.arrays import Bools, Ints
from mccmon.base.errors import Unavailable
from mccmon.decode.documents import Read, read_each, split
from mccmon.decode.flaws import Flaw
from mccmon.decode.framing import Frame, is_framed, unframe
from mccmon.decode.hashing import distinct
from mccmon.decode.headers import header
from mccmon.decode.json_format import JsonFormat
from mccmon.decode.keys import look_like_integers, read_integers
from mccmon.decode.shape import Shape
from mccmon.decode.values import TEXT, Values, read_only
from mccmon.settings.source import RegistrySettings, SourceSettings
from mccmon.settings.task import Limits
from mccmon.sources.batch import Messages

if TYPE_CHECKING:
    from mccmon.decode.registry import Registry

ReadAll = Callable[[Values], Values]

_MAY_OPEN = np.isin(np.arange(257), list(b"{[ \t\r\n"))


class Formats:
    def __init__(self, source: SourceSettings, limits: Limits, registry: RegistrySettings | None) -> None:
        self._source = source
        self._nesting = limits.nesting
        self._registry_settings = registry
        self._registry: Registry | None = None
        self._json = cache(self._new_json)
        self._readers: dict[tuple[int | UUID, Shape], Read | JsonFormat | Flaw] = {}

    def value(self, part: Messages, wanted: Bools, shape: Shape) -> Values:
        raw = Values.texts(read_only(part.data), part.value.start, part.value.length).only(wanted)
        if self._source.format == "text":
            return raw
        schema_header = header(part, "__value_schema_id")
        framed = is_framed(raw, schema_header)
        plain = self._inference if self._source.format == "open-inference" else self._json_only
        if not np.count_nonzero(framed):
            return _convert(raw, raw.kind == TEXT, partial(plain, shape))
        documents = _convert(raw, raw.present & ~framed, partial(plain, shape))
        rows = framed.nonzero()[0]
        frames, bodies = unframe(raw[rows], schema_header[rows])
        if self._source.format == "open-inference":
            return documents.replaced(
                rows, self._inference(shape, bodies, indexed=~schema_header.present[rows])
            )
        return documents.replaced(rows, self._framed(shape, frames, bodies))

    def key(self, part: Messages, shape: Shape) -> Values:
        raw = Values.texts(read_only(part.data), part.key.start, part.key.length)
        choice = self._source.key_format
        if choice == "text":
            return raw
        if choice == "integer":
            return _convert(raw, raw.present, read_integers)
        schema_header = header(part, "__key_schema_id")
        framed, integer = is_framed(raw, schema_header), look_like_integers(raw) & ~schema_header.present
        if choice == "framed":
            integer &= ~framed
        elif self._registry_settings and len(both := np.flatnonzero(framed & integer)):
            # Eight bytes may be either. Schema ids start at 1, which settles it for the first 16 million.
            integer[both] = read_integers(raw[both]).number < 2**24
        rows = np.flatnonzero(framed & ~integer)
        quoted = (raw.first_bytes() == ord('"')) & ~integer & ~framed
        keys = _convert(_convert(raw, integer, read_integers), quoted, self._json(shape).read)
        if not len(rows):
            return keys
        return keys.replaced(rows, self._framed(shape, *unframe(raw[rows], schema_header[rows])))

    def embedded(self, values: Values, shape: Shape) -> Values:
        """With the documents that are inside text. Other text stays as it is."""
        if self._source.format == "open-inference":
            return _convert(values, _MAY_OPEN[values.first_bytes()], partial(self._inference, shape))
        return _convert(values, _MAY_OPEN[values.first_bytes()], self._json(shape).read)

    def close(self) -> None:
        if self._registry:
            self._registry.close()

    def _new_json(self, shape: Shape) -> JsonFormat:
        if self._source.format != "open-inference":
            return JsonFormat(shape, self._nesting)
        from mccmon.decode.open_inference import read_with_binary_outputs

        return JsonFormat(shape, self._nesting, read_with_binary_outputs)

    def _json_only(self, shape: Shape, texts: Values) -> Values:
        return self._json(shape).read(texts)

    def _inference(self, shape: Shape, texts: Values, indexed: Bools | None = None) -> Values:
        """The protocol's own schema is known, so framed messages need no registry."""
        from mccmon.decode.open_inference import read_protobuf
        from mccmon.decode.protobuf_format import split_indexes

        is_json = texts.first_bytes() == ord("{")
        documents = _convert(texts, is_json, self._json(shape).read)
        if indexed is not None:
            behind_indexes = partial(read_each, read=lambda body: read_protobuf(split_indexes(body)[1]))
            documents, is_json = _convert(documents, indexed & ~is_json, behind_indexes), is_json | indexed
        return _convert(
            documents, ~is_json, partial(read_each, read=read_protobuf, second_try=msgspec.json.decode)
        )

    def _framed(self, shape: Shape, frames: Values, bodies: Values) -> Values:
        if not self._registry_settings:
            documents = self._json(shape).read(bodies)  # JSON Schema needs no registry.
            # Many short Avro bodies happen to be JSON digits, so only a key may be a bare number.
            unread = (documents.kind == Flaw.MALFORMED) | (documents.kind < TEXT) & (not shape.whole)
            return documents.marked(unread, Flaw.NO_REGISTRY)
        codes, _, firsts = distinct(frames)
        groups: list[Ints] = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
        documents = Values.numbers(Flaw.MALFORMED, bodies.number)
        for frame, rows in zip(map(Frame.parse, split(frames[firsts])), groups, strict=True):
            if frame is None:
                continue
            read = self._reader(frame.schema, shape)
            if isinstance(read, Flaw):
                documents.kind[rows] = read
            elif isinstance(read, JsonFormat):
                documents = documents.replaced(rows, read.read(bodies[rows]))
            else:
                read = partial(_behind, frame.indexes, read) if frame.indexes else read
                documents = documents.replaced(rows, read_each(bodies[rows], read))
        return documents

    def _reader(self, id: int | UUID, shape: Shape) -> Read | JsonFormat | Flaw:
        from mccmon.decode.registry import Registry, UnknownSchema

        if (id, shape) not in self._readers:
            assert self._registry_settings
            self._registry = self._registry or Registry(self._registry_settings)
            try:
                schema = self._registry.schema(id)
            except UnknownSchema:
                return Flaw.UNKNOWN_SCHEMA  # Not remembered: it may be registered at any moment.
            self._readers[id, shape] = (
                self._json(shape) if schema.type == "JSON" else _compile(schema.type, schema.texts, shape)
            )
        return self._readers[id, shape]


def _compile(kind: str, texts: dict[str, str], shape: Shape) -> Read | Flaw:
    if kind == "PROTOBUF" and any("{" in text for text in texts.values()):
        raise Unavailable(
            "the schema registry gave Protobuf as source text. Reading is paused. "
            "It must support `format=serialized`: upgrade it"
        )
    if kind == "PROTOBUF":
        from mccmon.decode.protobuf_format import protobuf_reader

        build = partial(protobuf_reader, texts, shape)
    else:
        from mccmon.decode.avro_format import avro_reader

        build = partial(avro_reader, texts.values())
    try:
        return build()
    except Exception:  # Neither library has one type for a schema that it cannot use.
        return Flaw.UNKNOWN_SCHEMA


def _behind(indexes: bytes, read: Read, body: bytes) -> object:
    return read(indexes + body)


def _convert(values: Values, rows: Bools, read: ReadAll) -> Values:
    count = np.count_nonzero(rows)
    if not count:
        return values
    if count == len(values):
        return read(values)
    index = rows.nonzero()[0]
    return values.replaced(index, read(values[index]))
