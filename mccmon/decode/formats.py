"""Chooses how each message is read."""

from collections.abc import Callable

import numpy as np

from mccmon.base.arrays import Bools
from mccmon.decode.json_format import JsonFormat
from mccmon.decode.shape import Shape
from mccmon.decode.values import TEXT, Values
from mccmon.settings.source import RegistrySettings, SourceSettings
from mccmon.settings.task import Limits


class Formats:
    def __init__(self, source: SourceSettings, limits: Limits, registry: RegistrySettings | None) -> None:
        self._nesting = limits.nesting
        self._json: dict[Shape, JsonFormat] = {}

    def value(self, raw: Values, schema: Values | None, shape: Shape) -> Values:
        return self.embedded(raw, shape)

    def key(self, raw: Values, schema: Values | None, shape: Shape) -> Values:
        return raw

    def embedded(self, values: Values, shape: Shape) -> Values:
        if shape not in self._json:
            self._json[shape] = JsonFormat(shape, self._nesting)
        return _convert(values, values.kind == TEXT, self._json[shape].read)

    def close(self) -> None:
        pass


def _convert(values: Values, rows: Bools, read: Callable[[Values], Values]) -> Values:
    count = np.count_nonzero(rows)
    if count == len(values):
        return read(values)
    if not count:
        return values
    index = rows.nonzero()[0]
    return values.replaced(index, read(values[index]))
