"""Reads framed messages, each by the schema that it names. Imported only where there is a registry."""

from collections.abc import Callable
from functools import partial
from uuid import UUID

import numpy as np

from mccmon.base.arrays import Ints
from mccmon.decode.avro_format import avro_reader
from mccmon.decode.documents import Read, read_each, split
from mccmon.decode.flaws import Flaw
from mccmon.decode.framing import Frame
from mccmon.decode.hashing import distinct
from mccmon.decode.json_format import JsonFormat
from mccmon.decode.protobuf_format import protobuf_reader
from mccmon.decode.registry import Registry, Schema, UnknownSchema
from mccmon.decode.shape import Shape
from mccmon.decode.values import Values
from mccmon.settings.source import RegistrySettings


class Schemas:
    def __init__(self, settings: RegistrySettings, json: Callable[[Shape], JsonFormat]) -> None:
        self._registry = Registry(settings)
        self._json = json
        self._readers: dict[tuple[int | UUID, Shape], Read | JsonFormat | Flaw] = {}

    def read(self, frames: Values, bodies: Values, shape: Shape) -> Values:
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

    def close(self) -> None:
        self._registry.close()

    def _reader(self, id: int | UUID, shape: Shape) -> Read | JsonFormat | Flaw:
        if (id, shape) not in self._readers:
            try:
                self._readers[id, shape] = self._compile(self._registry.schema(id), shape)
            except UnknownSchema:
                return Flaw.UNKNOWN_SCHEMA  # Not remembered: it may be registered at any moment.
        return self._readers[id, shape]

    def _compile(self, schema: Schema, shape: Shape) -> Read | JsonFormat | Flaw:
        if schema.type == "JSON":
            return self._json(shape)
        try:
            if schema.type == "PROTOBUF":
                return protobuf_reader(schema.texts, shape)
            return avro_reader(schema.texts.values())
        except Exception:  # Neither library has one type for a schema that it cannot use.
            return Flaw.UNKNOWN_SCHEMA


def _behind(indexes: bytes, read: Read, body: bytes) -> object:
    return read(indexes + body)
