"""Finds Kafka headers by name."""

import numpy as np

from mccmon.base.arrays import Bytes, Ints
from mccmon.base.jit import inline, kernel
from mccmon.decode.values import Values
from mccmon.sources.batch import Spans


def header(data: Bytes, headers: Spans, name: str) -> Values:
    """Each message's last header of that name. A null one is missing."""
    return Values.texts(
        data, *_find(data, headers.start, headers.length, np.frombuffer(name.encode(), np.uint8))
    )


@inline
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A zigzag varint and where it ends. One that is cut off ends past `end`."""
    value = shift = 0
    while at < end and shift < 35:
        byte = np.int64(data[np.uint64(at)])
        value |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return (value >> 1) ^ -(value & 1), at
    return 0, end + 1


@kernel
def _find(data: Bytes, starts: Ints, lengths: Ints, name: Bytes) -> tuple[Ints, Ints]:
    start, length = np.zeros(len(starts), np.int64), np.empty(len(starts), np.int64)
    for row in range(len(starts)):
        length[row] = -1
        end = starts[row] + lengths[row]
        count, at = _varint(data, starts[row], end)
        for _ in range(count):
            key_size, key = _varint(data, at, end)
            size, value = _varint(data, key + max(key_size, 0), end)
            at = value + max(size, 0)
            if at > end:
                break
            same = 0
            while same < key_size == len(name) and data[np.uint64(key + same)] == name[same]:
                same += 1
            if same == key_size == len(name):
                start[row], length[row] = value, size
    return start, length
