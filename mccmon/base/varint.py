"""The zigzag varints of Kafka's records and of a schema registry's Protobuf frames."""

import numpy as np

from mccmon.base.arrays import Bytes
from mccmon.base.jit import step


@step
def varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A zigzag varint and the place after it, which is past `end` if the varint is cut off."""
    bits = shift = 0
    while at < end and shift < 64:
        byte = int(data[np.uint64(at)])
        at += 1
        bits |= (byte & 0x7F) << shift
        if byte < 0x80:
            return ((bits >> 1) & 0x7FFFFFFFFFFFFFFF) ^ -(bits & 1), at
        shift += 7
    return 0, end + 1
