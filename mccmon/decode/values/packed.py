"""Documents → `Values`, and the steps into lists and maps.

Reading one attribute of each document from Python would cost more than parsing it. So documents of every
format are written as MessagePack, and kernels walk that. They never see MessagePack from outside.
"""

import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from mccmon.base.arrays import Bytes, Ints
from mccmon.base.jit import copy, kernel, step
from mccmon.decode.rejects import FIRST_REASON
from mccmon.decode.values.column import (
    BOOL,
    FLOAT,
    INTEGER,
    LIST,
    MAP,
    NULL,
    TEXT,
    UNSIGNED,
    Values,
    read_only,
)
from mccmon.decode.values.keys import Keys, find_key

_encode = msgspec.msgpack.Encoder().encode
_keys = lru_cache(maxsize=1024)(Keys.of)

# What MessagePack's tags from 0xC0 on stand for, and how many bytes of number follow each.
_TAGS = {
    0xC0: (NULL, 0), 0xC2: (BOOL, 0), 0xC3: (BOOL, 0), 0xCB: (FLOAT, 8),
    0xC4: (TEXT, 1), 0xC5: (TEXT, 2), 0xC6: (TEXT, 4), 0xD9: (TEXT, 1), 0xDA: (TEXT, 2), 0xDB: (TEXT, 4),
    0xCC: (UNSIGNED, 1), 0xCD: (UNSIGNED, 2), 0xCE: (UNSIGNED, 4), 0xCF: (UNSIGNED, 8),
    0xD0: (INTEGER, 1), 0xD1: (INTEGER, 2), 0xD2: (INTEGER, 4), 0xD3: (INTEGER, 8),
    0xDC: (LIST, 2), 0xDD: (LIST, 4), 0xDE: (MAP, 2), 0xDF: (MAP, 4),
}  # fmt: skip
_KINDS, _WIDTHS = np.array([_TAGS.get(tag, (NULL, 0)) for tag in range(256)], np.uint8).T.copy()
LONGEST_HEAD = 9
_WIDEST_TAGS = np.array([0xC0, 0xC0, 0xC2, 0xD3, 0xCF, 0xCB, 0xD3, 0xD3, 0xDB, 0xDD, 0xDF], np.uint8)
"""For each kind, the tag that can hold any value of it."""
_BINARY = 0xC6


def pack(documents: Sequence[Any]) -> Values:
    """Documents are made of JSON's types and bytes. They hold no datetime."""
    return pack_chunks([documents])


def pack_chunks(chunks: Iterable[Sequence[Any]]) -> Values:
    """Each chunk's objects can be freed before the next is made."""
    pieces, starts, count = [], [0], 0
    for documents in chunks:
        try:
            pieces.append(_encode(documents))
        except OverflowError:
            pieces.append(_encode(list(map(packed, documents))))
        starts.append(starts[-1] + len(pieces[-1]))
        count += len(documents)
        del documents
    data = np.frombuffer(b"".join(pieces), np.uint8)
    return Values(data, *_elements(data, np.array(starts[:-1], np.int64), count))


def packed(document: Any) -> msgspec.Raw:
    """One document, ready for `pack`. Integers too large for MessagePack become their digits."""
    try:
        return msgspec.Raw(_encode(document))
    except OverflowError:
        plain = json.loads(msgspec.json.encode(document), parse_int=lambda n: int(n) if len(n) < 19 else n)
        return msgspec.Raw(_encode(plain))


def members(values: Values, names: tuple[str, ...]) -> list[Values]:
    """The named fields of each map. A reject reason is handed down to them all."""
    kind, number, length = _members(values.data, values.kind, values.number, _keys(names))
    return [Values(values.data, kind[i], number[i], length[i]) for i in range(len(names))]


def sizes(values: Values) -> Ints:
    """The length of each list, and 0 for anything else."""
    return _sizes(values.data, values.kind, values.number)


def elements(values: Values) -> tuple[Values, Ints]:
    """The elements of all lists, one after another, and the `sizes`."""
    size = sizes(values)
    return Values(values.data, *_elements(values.data, values.number[size > 0], int(size.sum()))), size


def lists_of(items: Values, size: Ints) -> Values:
    """The reverse of `elements`. What is missing or unreadable becomes null."""
    data, start, length = _lists_of(*items.columns, size)
    return Values(read_only(data), np.full(len(size), LIST, np.uint8), start, length)


@step
def _head(data: Bytes, at: int) -> tuple[Any, Any, Any]:
    """The kind of the item at `at`, its number or size, and where its content starts."""
    tag = np.int64(data[np.uint64(at)])
    if 0xA0 <= tag < 0xC0:
        return TEXT, tag & 0x1F, at + 1
    if tag < 0x80 or tag >= 0xE0:
        return INTEGER, np.int64(np.int8(tag)), at + 1
    if tag < 0xA0:
        return (MAP if tag < 0x90 else LIST), tag & 0x0F, at + 1
    kind, width = np.int64(_KINDS[np.uint64(tag)]), np.int64(_WIDTHS[np.uint64(tag)])
    number = tag & 1 if kind == BOOL else -1 if kind == INTEGER and data[np.uint64(at + 1)] >= 0x80 else 0
    for i in range(width):
        number = number << 8 | np.int64(data[np.uint64(at + 1 + i)])
    return (INTEGER if kind == UNSIGNED and number >= 0 else kind), number, at + 1 + width


@step
def describe(data: Bytes, at: int) -> tuple[int, int]:
    """The kind and number of the item at `at`, as `Values` holds them."""
    kind, size, content = _head(data, at)
    return kind, size if kind < TEXT else content if kind == TEXT else at


@step
def _item(data: Bytes, at: int) -> tuple[int, int, int]:
    """Like `describe`, and where the item ends."""
    # Calling that, in whatever way, makes the kernels that walk documents 5% slower or more.
    kind, size, end = _head(data, at)
    if kind < TEXT:
        return kind, size, end
    if kind == TEXT:
        return kind, end, end + size
    left = size if kind == LIST else 2 * size
    while left:
        inner, size, end = _head(data, end)
        left += (size if inner == LIST else 2 * size if inner == MAP else 0) - 1
        end += size if inner == TEXT else 0
    return kind, at, end


@kernel
def _sizes(data: Bytes, kind: Bytes, start: Ints) -> Ints:
    size = np.zeros(len(kind), np.int64)
    for row in range(len(kind)):
        if kind[row] == LIST:
            size[row] = _head(data, start[row])[1]
    return size


@kernel
def _elements(data: Bytes, lists: Ints, total: int) -> tuple[Bytes, Ints, Ints]:
    kind, number, length = np.empty(total, np.uint8), np.empty(total, np.int64), np.empty(total, np.int64)
    row = 0
    for start in lists:
        _, size, at = _head(data, start)
        for _ in range(size):
            kind[row], number[row], at = _item(data, at)
            length[row] = at - number[row]
            row += 1
    return kind, number, length


@kernel
def _members(data: Bytes, kinds: Bytes, starts: Ints, names: Keys) -> tuple[Bytes, Ints, Ints]:
    count = len(names.bounds) - 1
    shape = (count, len(kinds))
    kind, number, length = np.zeros(shape, np.uint8), np.empty(shape, np.int64), np.empty(shape, np.int64)
    for row in range(len(kinds)):
        if kinds[row] != MAP:
            for field in range(count if kinds[row] >= FIRST_REASON else 0):
                kind[field, row] = kinds[row]
            continue
        _, size, at = _head(data, starts[row])
        for _ in range(size):
            key_kind, key, at = _item(data, at)
            field = find_key(names, 0, count, data, key, at - key if key_kind == TEXT else -1)
            found, value, at = _item(data, at)
            if field >= 0:
                kind[field, row], number[field, row], length[field, row] = found, value, at - value
    return kind, number, length


@step
def write_head(target: Bytes, at: int, kind: int, number: int) -> int:
    """The reverse of `_head`. Returns where the content starts."""
    if (kind == TEXT or INTEGER <= kind <= UNSIGNED) and 0 <= number < 32:
        target[np.uint64(at)] = number + 0xA0 * (kind == TEXT)
        return at + 1
    target[np.uint64(at)] = _WIDEST_TAGS[kind] + (number if kind == BOOL else 0)
    if kind >= TEXT:
        return write_size(target, at, number)
    for i in range(8):
        target[np.uint64(at) + np.uint64(8 - i)] = number >> (8 * i) & 0xFF
    return at + (1 if kind <= BOOL else 9)


@step
def write_size(target: Bytes, head: int, size: int) -> int:
    """Into the head of a long text, or of any list or map. Returns where the content starts."""
    for i in range(4):
        target[np.uint64(head) + np.uint64(4 - i)] = size >> (8 * i) & 0xFF
    return head + 5


@kernel
def _lists_of(data: Bytes, kinds: Bytes, number: Ints, length: Ints, size: Ints) -> tuple[Bytes, Ints, Ints]:
    room = LONGEST_HEAD * (len(size) + len(kinds))
    for item in range(len(kinds)):
        room += length[item] if TEXT <= kinds[item] <= MAP else 0
    target, start, extent = np.empty(room, np.uint8), np.empty_like(size), np.empty_like(size)
    at = item = 0
    for row in range(len(size)):
        start[row] = at
        at = write_head(target, at, LIST, size[row])
        for _ in range(size[row]):
            kind = kinds[item] if kinds[item] <= MAP else NULL
            if kind < TEXT:
                at = write_head(target, at, kind, number[item])
            if kind == TEXT:  # As bytes, since it may not be UTF-8.
                target[at] = _BINARY
                at = write_size(target, at, length[item])
            if kind >= TEXT:
                copy(target, at, data, number[item], length[item])
                at += length[item]
            item += 1
        extent[row] = at - start[row]
    return target[:at], start, extent
