"""The functions that a path may call. Each takes one value, and raises if it is of the wrong sort."""

import base64
import csv
import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec


def _base64(text: str) -> bytes:
    return base64.b64decode(text, validate=True)


def _parse(text: Any) -> Any:
    """Text as JSON, or else as lines of CSV: a list of rows, each a list of cells."""
    if not isinstance(text, str | bytes):
        return text
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        text = text.decode() if isinstance(text, bytes) else text
        lines = text.strip().splitlines()
        if text.lstrip().startswith(("{", "[")):
            return [msgspec.json.decode(line) for line in lines]
        return list(csv.reader(lines))


def _tensor(tensor: dict[str, Any]) -> list[Any]:
    """The flat `data` or `values` of a tensor, cut into rows by its `shape`."""
    flat, shape = tensor.get("data", tensor.get("values")), list(map(int, tensor["shape"]))
    if not isinstance(flat, list):
        raise TypeError("the tensor holds no list")
    if not flat or isinstance(flat[0], list):
        return flat
    if math.prod(shape) != len(flat):
        raise ValueError("the shape does not fit the data")
    width = math.prod(shape[1:])
    return flat if width == 1 else [flat[start : start + width] for start in range(0, len(flat), width)]


def _decimal(value: Any, scale: int = 0) -> Any:
    """Kafka Connect's binary decimal, whose scale is in the schema or, where it varies, beside it."""
    if isinstance(value, dict):
        value, scale = value["value"], value["scale"]
    if not isinstance(value, str) or abs(scale) > 99:
        return value
    return format(Decimal(f"{int.from_bytes(_base64(value), signed=True)}e{-scale}"), "f")


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "base64": _base64,
    "parse": _parse,
    "tensor": _tensor,
    "decimal": _decimal,
}
