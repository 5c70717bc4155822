"""yyjson's C interface, for kernels. Its wheel exports that without promising to, so the version is pinned.

yyjson parses a message into a *pool* of memory. Its *values* lie there in the order of the text, each as two
words, and a key is a value too. A value's position is the index of its first word.
"""

import ctypes
from typing import Any, NamedTuple

import cyyjson
import numpy as np

from mccmon.base.arrays import Bytes, Ints
from mccmon.base.jit import step
from mccmon.decode.values.column import BOOL, FLOAT, INTEGER, LIST, MAP, NULL, TEXT, UNSIGNED

WORDS = 2
"""In a value."""

_ALLOW_INF_AND_NAN, _NUMBERS_AS_TEXT, _BIG_NUMBERS_AS_TEXT = 1 << 4, 1 << 5, 1 << 7
_NUMBER_AS_TEXT = 1
_KINDS = np.full(32, TEXT, np.uint8)
"""By the low bits of a value's first word, which are its type and subtype."""
_KINDS[[2, 3, 11, 4, 12, 20, 6, 7]] = NULL, BOOL, BOOL, UNSIGNED, INTEGER, FLOAT, LIST, MAP
_ALLOCATOR_BYTES = 64
_BYTES_PER_BYTE, _SPARE_BYTES = 13, 512
"""What parsing takes at most, as `yyjson_read_max_memory_usage` has it, and some to read past the end."""

_library, _word = ctypes.CDLL(cyyjson.__file__), ctypes.c_int64
_new_pool = ctypes.CFUNCTYPE(ctypes.c_bool, *[_word] * 3)(("yyjson_alc_pool_init", _library))
_read = ctypes.CFUNCTYPE(_word, *[_word] * 5)(("yyjson_read_opts", _library))
_read_number = ctypes.CFUNCTYPE(_word, *[_word] * 5)(("yyjson_read_number", _library))


class Parser(NamedTuple):
    pool: Bytes
    words: Ints
    """The same memory as `pool`."""
    new_pool: Any
    read: Any
    read_number: Any


def parser_for(longest: int) -> Parser:
    """For messages of up to this many bytes."""
    words = np.empty((_BYTES_PER_BYTE * longest + _SPARE_BYTES) // 8, np.int64)
    return Parser(words.view(np.uint8), words, _new_pool, _read, _read_number)


@step
def parse(parser: Parser, data: Bytes, start: int, length: int) -> int:
    """The position of the document's root, or 0 if the bytes are not JSON. It lasts until the next call."""
    base = np.int64(parser.pool.ctypes.data)
    parser.new_pool(base, base + _ALLOCATOR_BYTES, len(parser.pool) - 2 * _ALLOCATOR_BYTES)
    flags = _ALLOW_INF_AND_NAN | _NUMBERS_AS_TEXT
    document = parser.read(np.int64(data.ctypes.data) + start, length, flags, base, 0)
    return int(parser.words[(document - base) >> 3] - base) >> 3 if document else 0


@step
def convert(parser: Parser, at: int) -> None:
    """Numbers stay text until this is called, since most of those in a large message are never wanted."""
    if parser.words[np.uint64(at)] & 7 == _NUMBER_AS_TEXT:
        text, value = parser.words[np.uint64(at + 1)], np.int64(parser.pool.ctypes.data) + 8 * at
        parser.read_number(text, value, _ALLOW_INF_AND_NAN | _BIG_NUMBERS_AS_TEXT, 0, 0)
        # An integer past 64 bits stays text, as it may be an id. A float past them is infinite.
        start = number_of(parser, at)
        for digit in range(start, start + size_of(parser, at) if kind_of(parser, at) == TEXT else start):
            if parser.pool[digit] > ord("9"):
                parser.read_number(text, value, _ALLOW_INF_AND_NAN, 0, 0)


@step
def kind_of(parser: Parser, at: int) -> int:
    return int(np.int64(_KINDS[np.uint64(parser.words[np.uint64(at)] & 31)]))


@step
def size_of(parser: Parser, at: int) -> int:
    """The bytes of a text, the elements of a list, or the members of a map."""
    return int(parser.words[np.uint64(at)] >> 8)


@step
def number_of(parser: Parser, at: int) -> int:
    """As `Values` holds it. A text starts there in the pool."""
    kind, content = kind_of(parser, at), parser.words[np.uint64(at + 1)]
    if kind == BOOL:
        return int(parser.words[np.uint64(at)] >> 3 & 1)
    return int(content - np.int64(parser.pool.ctypes.data) if kind == TEXT else content)


@step
def after(parser: Parser, at: int) -> int:
    """The position that follows a value and all that is inside it."""
    is_container = parser.words[np.uint64(at)] & 6 == 6
    return at + int(parser.words[np.uint64(at + 1)] >> 3 if is_container else WORDS)
