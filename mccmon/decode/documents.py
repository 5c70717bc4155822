"""Messages → documents, one call for each, so that a bad one can never touch its neighbours."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from mccmon.base.arrays import Bytes, Ints
from mccmon.base.jit import kernel
from mccmon.decode.flaws import Flaw
from mccmon.decode.packed import pack
from mccmon.decode.values import Values

Read = Callable[[bytes], Any]
"""Makes a document of one message."""

_BIN32, _ARRAY32, _HEAD = 0xC6, 0xDD, 5
_unpack = msgspec.msgpack.Decoder(list[bytes]).decode


def split(texts: Values) -> list[bytes]:
    """Each text as a bytes object. msgspec makes them in a third of the time that slicing takes."""
    return _unpack(_as_messagepack(texts.data, texts.number, texts.length).data)


def read_each(texts: Values, read: Read, second_try: Read | None = None) -> Values:
    """`read` is on the hot path, and `second_try` gets what it refuses."""
    messages = split(texts)
    documents: list[Any] = []
    flaws: dict[int, Flaw] = {}
    results = map(read, messages)
    while len(documents) < len(messages):
        try:
            documents.extend(results)  # It keeps what it had when a message raises.
        except Exception as error:  # Each library has many ways of saying that bytes make no sense.
            document = _rescue(messages[len(documents)], error, second_try)
            if isinstance(document, Flaw):
                flaws[len(documents)], document = document, None
            documents.append(document)
    values = pack(documents)
    if flaws:
        values.kind[list(flaws)] = list(flaws.values())
    return values


def _rescue(message: bytes, error: Exception, second_try: Read | None) -> Any:
    if isinstance(error, RecursionError):
        return Flaw.TOO_DEEP
    try:
        return second_try(message) if second_try else Flaw.MALFORMED
    except Exception:
        return Flaw.MALFORMED


@kernel
def _as_messagepack(data: Bytes, start: Ints, length: Ints) -> Bytes:
    packed = np.empty(_HEAD * (len(start) + 1) + length.sum(), np.uint8)
    at = 0
    for row in range(-1, len(start)):
        packed[at], size = (_ARRAY32, len(start)) if row < 0 else (_BIN32, length[row])
        for i in range(4):
            packed[np.uint64(at + 1 + i)] = size >> (24 - 8 * i) & 0xFF
        at += _HEAD
        if row >= 0:
            target, source = np.uint64(at), np.uint64(start[row])
            for j in range(np.uint64(size)):
                packed[target + j] = data[source + j]
            at += size
    return packed
