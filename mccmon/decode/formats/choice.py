"""Chooses how each value and key is read. Libraries for other formats than JSON load only when needed."""

from functools import cache, partial

import numpy as np

from mccmon.base.arrays import Bools
from mccmon.decode.formats.documents import read_each
from mccmon.decode.formats.envelope import header, look_like_integers, read_integers
from mccmon.decode.formats.framing import is_framed, unframe
from mccmon.decode.formats.json import JsonFormat
from mccmon.decode.formats.shape import Shape
from mccmon.decode.rejects import FIRST_REASON, RejectReason
from mccmon.decode.values.column import TEXT, Values, read_only
from mccmon.events import Coded
from mccmon.settings.source import SourceSettings
from mccmon.settings.task import Limits
from mccmon.sources.batch import Messages
from mccmon.sources.schema import SchemaRegistry

_MAY_OPEN_JSON = np.isin(np.arange(257), list(b"{[ \t\r\n"))


class Formats:
    """Reads one source's values and keys, each in the format that the settings or its first bytes show."""

    def __init__(self, source: SourceSettings, limits: Limits, registry: SchemaRegistry | None) -> None:
        self._format = source.format
        self._key_format = source.key_format
        self._json = cache(partial(JsonFormat, nesting=limits.nesting))
        self._schemas = None
        if registry:
            from mccmon.decode.formats.schemas import Schemas

            self._schemas = Schemas(registry, self._json)

    def value(self, part: Messages, wanted: Bools, shape: Shape) -> Values:
        raw = Values.texts(read_only(part.data), part.value.start, part.value.length).only(wanted)
        if self._format == "text":
            return raw
        schema = header(part, "__value_schema_id")
        framed = is_framed(raw, schema)
        documents = raw.converted(raw.present & ~framed, partial(self._unframed, shape))
        if not len(rows := framed.nonzero()[0]):
            return documents
        frames, bodies = unframe(raw[rows], schema[rows])
        if self._format == "open-inference":  # Its schema is known, so no registry is needed.
            return documents.replaced(rows, self._inference(bodies, ~schema.present[rows], shape))
        return documents.replaced(rows, self._framed(frames, bodies, _subjects(part, "value")[rows], shape))

    def key(self, part: Messages, shape: Shape) -> Values:
        raw = Values.texts(read_only(part.data), part.key.start, part.key.length)
        if self._key_format == "text":
            return raw
        if self._key_format == "integer":
            return raw.converted(raw.present, read_integers)
        schema = header(part, "__key_schema_id")
        framed, integer = is_framed(raw, schema), look_like_integers(raw) & ~schema.present
        if self._key_format == "framed":
            integer &= ~framed
        elif not self._schemas:
            framed &= ~integer
        quoted = (raw.first_bytes() == ord('"')) & ~integer & ~framed
        keys = raw.converted(integer, read_integers).converted(quoted, self._json(shape).read)
        if not len(rows := framed.nonzero()[0]):
            return keys
        documents = self._framed(*unframe(raw[rows], schema[rows]), _subjects(part, "key")[rows], shape)
        # An integer may look framed, and so may any long key that starts with the byte of a GUID.
        # They are what they are, unless a schema reads them exactly.
        by_chance = integer | (raw.first_bytes() == 1) & ~schema.present & (self._key_format == "auto")
        chosen = np.flatnonzero((documents.kind < FIRST_REASON) | ~by_chance[rows])
        return keys.replaced(rows[chosen], documents[chosen])

    def embedded(self, values: Values, shape: Shape) -> Values:
        """With the documents that are inside text. Other text stays as it is."""
        return values.converted(_MAY_OPEN_JSON[values.first_bytes()], partial(self._unframed, shape))

    def _unframed(self, shape: Shape, texts: Values) -> Values:
        if self._format == "open-inference":
            return self._inference(texts, np.zeros(len(texts), np.bool_), shape)
        return self._json(shape).read(texts)

    def _framed(self, frames: Values, bodies: Values, subjects: Coded, shape: Shape) -> Values:
        if self._schemas:
            return self._schemas.read(frames, bodies, subjects, shape)
        documents = self._json(shape).read(bodies)  # JSON Schema needs no registry.
        # A short Avro body may happen to be digits, so a bare number counts only where a path asks for one.
        unread = (documents.kind == RejectReason.MALFORMED) | (documents.kind < TEXT) & (not shape.whole)
        return documents.marked(unread, RejectReason.NO_REGISTRY)

    def _inference(self, texts: Values, indexed: Bools, shape: Shape) -> Values:
        """Where `indexed`, Protobuf starts with a frame's message indexes."""
        from mccmon.decode.formats.open_inference import read_binary, read_indexed_protobuf

        documents = self._json(shape).read(texts)
        rows = np.flatnonzero((documents.kind == RejectReason.MALFORMED) | (documents.kind < TEXT))
        others = texts[rows].converted(~indexed[rows], partial(read_each, read=read_binary))
        others = others.converted(indexed[rows], partial(read_each, read=read_indexed_protobuf))
        return documents.replaced(rows, others)


def _subjects(part: Messages, side: str) -> Coded:
    """Each message's subject in a schema registry, as serializers name it by default."""
    by_stream = Coded(part.stream, [f"{stream.name}-{side}" for stream in part.streams])
    return Coded.concat([by_stream])  # The partitions of a topic get one code.
