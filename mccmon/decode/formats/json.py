"""JSON → documents that hold only the wanted fields. yyjson parses, and no Python object is made."""

import re
from typing import NamedTuple

import numpy as np

from mccmon.base.arrays import Bytes, Ints
from mccmon.base.jit import copy, loop, step
from mccmon.decode.formats.documents import split
from mccmon.decode.formats.shape import Shape
from mccmon.decode.formats.yyjson import (
    WORDS,
    Parser,
    after,
    convert,
    kind_of,
    number_of,
    parse,
    parser_for,
    size_of,
)
from mccmon.decode.rejects import RejectReason
from mccmon.decode.values.column import LIST, MAP, TEXT, Values, read_only
from mccmon.decode.values.keys import Keys, find_key
from mccmon.decode.values.packed import LONGEST_HEAD, describe, pack, write_head, write_size

_MALFORMED, _TOO_DEEP = RejectReason.MALFORMED.value, RejectReason.TOO_DEEP.value
_PACKED_BYTES_PER_BYTE = 3
"""At most. Two digits and a comma may become nine bytes."""
_SHORT = 32
"""A copy of a fixed size needs no call. Both the pool and the target have this much to spare."""
_DAMAGE = "\uffff".encode()
"""A code point that Unicode keeps for a program's own use, so no text has it."""
_SURROGATES = re.compile("[\ud800-\udfff]")
_ESCAPE = re.compile(rb"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)", re.IGNORECASE)
"""Its group is half of a surrogate pair, as is left where a text was cut inside an emoji."""


class _Wanted(NamedTuple):
    """A `Shape` as arrays. Name 0 stands for the root, and each name may have a range of others below it."""

    names: Keys
    first: Ints
    stop: Ints

    @classmethod
    def of(cls, shape: Shape) -> "_Wanted":
        names, nodes, ranges = [""], [shape], []
        for node in nodes:
            below = node.names if node.only_named else ()
            ranges.append((len(names), len(names) + len(below)))
            names += below
            nodes += [node.steps[name] for name in below]
        return cls(Keys.of(names), *np.array(ranges).T.copy())


_OPEN = np.dtype([("kind", "i8"), ("end", "i8"), ("name", "i8"), ("head", "i8"), ("size", "i8")])
"""A list or map that is being written: where it ends in the pool, and where its head is in the target."""


class JsonFormat:
    def __init__(self, shape: Shape, nesting: int) -> None:
        self._wanted = _Wanted.of(shape)
        self._nesting = nesting

    def read(self, texts: Values) -> Values:
        """Damaged characters cost a message nothing, unless they are in a wanted field."""
        documents = self._read(texts)
        if not documents.holds(_MALFORMED):
            return documents
        rows = np.flatnonzero(documents.kind == _MALFORMED)
        mended = self._read(pack([*map(_mended, split(texts[rows]))]))
        whole = (mended.kind >= TEXT) & (mended.kind <= MAP)
        as_bytes = Values.texts(mended.data, mended.number, mended.length * whole)
        sound = np.flatnonzero(whole & [_DAMAGE not in each for each in split(as_bytes)])
        return documents.replaced(rows[sound], mended[sound])

    def _read(self, texts: Values) -> Values:
        longest, count = int(texts.length.max()), len(texts)
        parser, stack = parser_for(longest), np.empty(self._nesting + 1, _OPEN)
        kind, number, length = np.empty(count, np.uint8), np.empty(count, np.int64), np.empty(count, np.int64)
        spare = _PACKED_BYTES_PER_BYTE * longest + LONGEST_HEAD + _SHORT
        target, done, used = np.empty(int(texts.length.sum()) + spare, np.uint8), 0, 0
        while True:
            done, used = _read(
                parser, self._wanted, stack, texts.columns, (target, kind, number, length), done, used, spare
            )
            if done == count:
                return Values(read_only(target[:used]), kind, number, length)
            target = np.concatenate([target, target])


def _mended(message: bytes) -> bytes:
    """Without a byte order mark, and with `_DAMAGE` for whatever is no character."""
    text = _SURROGATES.sub(_DAMAGE.decode(), message.decode("utf-8-sig", "surrogateescape")).encode()
    return _ESCAPE.sub(lambda escape: _DAMAGE if escape[1] else escape[0], text)


@step
def _is_too_deep(parser: Parser, at: int, stack: np.ndarray) -> bool:
    limit, depth, end = len(stack) - 1, 0, after(parser, at)
    while at < end and end - at > WORDS * (limit - depth):
        while depth and at >= stack[depth - 1].end:
            depth -= 1
        if kind_of(parser, at) >= LIST:
            if depth == limit:
                return True
            stack[depth].end = after(parser, at)
            depth += 1
            if depth < limit and after(parser, at) == at + WORDS * (1 + size_of(parser, at)):
                at += WORDS * size_of(parser, at)  # Its elements have nothing inside.
        at += WORDS
    return False


@step
def _write_value(parser: Parser, at: int, target: Bytes, to: int) -> int:
    """Of a list or a map, only the head."""
    convert(parser, at)
    kind, number, size = kind_of(parser, at), number_of(parser, at), size_of(parser, at)
    to = write_head(target, to, kind, number if kind < TEXT else size)
    if kind != TEXT:
        return to
    copy(target, to, parser.pool, number, _SHORT)
    if size > _SHORT:
        copy(target, to, parser.pool, number, size)
    return to + size


@step
def _write_document(
    parser: Parser, at: int, wanted: _Wanted, stack: np.ndarray, target: Bytes, to: int
) -> int:
    """Write what is wanted of the value at `at`. A list's elements are wanted as the list itself is."""
    name = depth = 0
    while True:
        kind, end = kind_of(parser, at), after(parser, at)
        if kind >= LIST and wanted.first[np.uint64(name)] < wanted.stop[np.uint64(name)]:
            opened, depth = stack[depth], depth + 1
            opened.kind, opened.end, opened.name, opened.head, opened.size = kind, end, name, to, 0
            end = at + WORDS
        while at < end:
            to, at = _write_value(parser, at, target, to), at + WORDS
        name = -1
        while depth and name < 0:
            inside = stack[depth - 1]
            if at == inside.end:
                write_size(target, inside.head, inside.size)
                depth -= 1
            elif inside.kind == LIST:
                name, inside.size = inside.name, inside.size + 1
            else:
                key, size = number_of(parser, at), size_of(parser, at)
                name = find_key(
                    wanted.names, wanted.first[inside.name], wanted.stop[inside.name], parser.pool, key, size
                )
                if name >= 0:
                    to, inside.size = _write_value(parser, at, target, to), inside.size + 1
                at = at + WORDS if name >= 0 else after(parser, at + WORDS)
        if name < 0:
            return to


@loop
def _read(
    parser: Parser,
    wanted: _Wanted,
    stack: np.ndarray,
    texts: tuple[Bytes, Bytes, Ints, Ints],
    documents: tuple[Bytes, Bytes, Ints, Ints],
    done: int,
    used: int,
    spare: int,
) -> tuple[int, int]:
    """Go on while the target has `spare` bytes left. Returns the rows done and the bytes used by then."""
    (data, _, starts, lengths), (target, kind, number, length) = texts, documents
    while done < len(kind) and used + spare <= len(target):
        root = parse(parser, data, starts[done], lengths[done])
        if not root or _is_too_deep(parser, root, stack):
            kind[done], number[done], length[done] = _TOO_DEEP if root else _MALFORMED, 0, 0
        else:
            end = _write_document(parser, root, wanted, stack, target, used)
            kind[done], number[done] = describe(target, used)
            length[done], used = end - number[done], end
        done += 1
    return done, used
