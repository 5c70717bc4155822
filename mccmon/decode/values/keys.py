"""Finds the keys of maps among the wanted names, from a kernel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mccmon.base.arrays import Bytes, Ints
from mccmon.base.jit import step

_SLOTS = 256


class Keys(NamedTuple):
    """Some names end to end, with a hash table that goes by a name's length and its last byte."""

    data: Bytes
    bounds: Ints
    heads: Ints
    """For each slot its first name, or -1."""
    next: Ints
    """For each name the next one in its slot."""

    @classmethod
    def of(cls, names: Sequence[str]) -> "Keys":
        encoded = [name.encode() for name in names]
        heads, following = np.full(_SLOTS, -1), np.full(len(names), -1)
        for index, name in enumerate(encoded):
            slot = _slot.py_func(len(name), name[-1] if name else 0)  # type: ignore[attr-defined]
            heads[slot], following[index] = index, heads[slot]
        data = np.frombuffer(b"".join(encoded), np.uint8)
        return cls(data, np.cumsum([0, *map(len, encoded)]), heads, following)


@step
def _slot(size: int, last_byte: int) -> int:
    return (size * 37 + last_byte) & _SLOTS - 1


@step
def find_key(keys: Keys, first: int, stop: int, data: Bytes, at: int, size: int) -> int:
    """Which of the names from `first` to `stop` these bytes spell, or -1."""
    index = keys.heads[np.uint64(_slot(size, data[np.uint64(at + size - 1)] if size > 0 else 0))]
    while index >= 0:
        name, same = keys.bounds[np.uint64(index)], 0
        if first <= index < stop and keys.bounds[np.uint64(index + 1)] - name == size:
            while same < size and data[np.uint64(at + same)] == keys.data[np.uint64(name + same)]:
                same += 1
            if same == size:
                break
        index = keys.next[np.uint64(index)]
    return int(index)
