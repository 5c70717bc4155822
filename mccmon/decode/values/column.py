"""A column of values of any type. Every format becomes these, so each field is interpreted in one place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from mccmon.base.arrays import Bools, Bytes, Ints
from mccmon.base.jit import kernel, step
from mccmon.settings.classes import BLANKS

MISSING, NULL, BOOL, INTEGER, UNSIGNED, FLOAT, TIME, LOCAL_TIME, TEXT, LIST, MAP = range(11)
"""The kinds. UNSIGNED is an integer from 2⁶³ up. A column may hold a `RejectReason` in place of a kind."""

NO_DATA = np.frombuffer(b"", np.uint8)
_NO_BYTE = 256
_LONGEST_BLANK = max(map(len, BLANKS))
_BLANKS = np.array(sorted(int.from_bytes(blank.encode(), "little") for blank in BLANKS), np.uint64)


def read_only(data: Any) -> Bytes:
    """A view of any buffer as the one type that the kernels are compiled for."""
    return np.frombuffer(memoryview(data).toreadonly(), np.uint8)


@dataclass(slots=True)
class Values:
    data: Bytes
    """Read-only. It holds text as UTF-8, and lists and maps as MessagePack."""
    kind: NDArray[np.uint8]
    number: Ints
    """An integer, the bits of a float, microseconds, or from TEXT on the start in `data` (int64)."""
    length: Ints
    """From TEXT on, the number of bytes in `data` (int64)."""

    @classmethod
    def missing(cls, count: int) -> "Values":
        zeros = np.zeros(count, np.int64)
        return cls(NO_DATA, np.zeros(count, np.uint8), zeros, zeros)

    @classmethod
    def numbers(cls, kind: int, number: Ints) -> "Values":
        return cls(NO_DATA, np.full(len(number), kind, np.uint8), number, number)

    @classmethod
    def texts(cls, data: Bytes, start: Ints, length: Ints) -> "Values":
        """A negative length is a missing value."""
        return cls(data, (length >= 0).view(np.uint8) * np.uint8(TEXT), start, length)

    def __len__(self) -> int:
        return len(self.kind)

    def __getitem__(self, rows: Ints | slice) -> "Values":
        return Values(self.data, self.kind[rows], self.number[rows], self.length[rows])

    @property
    def columns(self) -> tuple[Bytes, NDArray[np.uint8], Ints, Ints]:
        """As kernels take them."""
        return self.data, self.kind, self.number, self.length

    @property
    def present(self) -> Bools:
        return self.kind > NULL

    @property
    def absent(self) -> bool:
        """Whether no row has the field at all, so that there is nothing to interpret."""
        return not np.count_nonzero(self.kind)

    def holds(self, kind: int) -> bool:
        return kind in self.kind.tobytes()

    def first_bytes(self) -> Ints:
        """Of each text. Anything else gives 256, and so does empty text."""
        return _first_bytes(*self.columns)

    def or_else(self, others: "Values") -> "Values":
        rows = np.flatnonzero((self.kind <= NULL) & others.present)
        return self.replaced(rows, others[rows]) if len(rows) else self

    def only(self, rows: Bools) -> "Values":
        """The others go missing."""
        return Values(self.data, self.kind * rows, self.number, self.length)

    def marked(self, rows: Bools | Ints, kind: int) -> "Values":
        kinds = self.kind.copy()
        kinds[rows] = kind
        return Values(self.data, kinds, self.number, self.length)

    def replaced(self, rows: Ints, others: "Values") -> "Values":
        """With one of `others` at each of `rows`, which rise."""
        if len(rows) in (0, len(self)):
            return others if len(rows) else self
        data, kind, number, length = self.data, self.kind.copy(), self.number.copy(), self.length.copy()
        kind[rows], number[rows], length[rows] = others.kind, others.number, others.length
        if not len(data):
            data = others.data
        elif len(others.data) and others.data is not data:
            number[rows[others.kind >= TEXT]] += len(data)
            data = read_only(np.concatenate([data, others.data]))
        return Values(data, kind, number, length)

    def converted(self, rows: Bools, convert: Callable[["Values"], "Values"]) -> "Values":
        """With those rows passed through `convert`, which never gets an empty column."""
        count = np.count_nonzero(rows)
        if count in (0, len(self)):
            return convert(self) if count else self
        index = rows.nonzero()[0]
        return self.replaced(index, convert(self[index]))

    def tolist(self) -> list[Any]:
        """As Python objects: slow, so for rare values. Text that is not UTF-8 stays bytes."""
        data = self.data.data
        columns = self.kind.tolist(), self.number.tolist(), self.length.tolist()
        floats: Sequence[float] = self.number.view(np.float64).tolist()
        return [
            _object(kind, data[number : number + length]) if kind >= TEXT else _scalar(kind, number, real)
            for kind, number, length, real in zip(*columns, floats, strict=True)
        ]


def _scalar(kind: int, number: int, real: float) -> Any:
    if kind <= BOOL:
        return bool(number) if kind == BOOL else None
    return real if kind == FLOAT else number + 2**64 if kind == UNSIGNED else number


def _object(kind: int, data: memoryview) -> Any:
    if kind != TEXT:
        return msgspec.msgpack.decode(data) if kind in (LIST, MAP) else None
    try:
        return str(data, "utf-8")
    except UnicodeDecodeError:
        return bytes(data)


@step
def trimmed(data: Bytes, start: int, end: int) -> tuple[int, int]:
    while start < end and data[np.uint64(start)] == ord(" "):
        start += 1
    while start < end and data[np.uint64(end - 1)] == ord(" "):
        end -= 1
    return start, end


@step
def word_at(data: Bytes, at: int, size: int) -> np.uint64:
    word = np.uint64(0)
    for i in range(size):
        word |= np.uint64(data[np.uint64(at) + np.uint64(i)]) << np.uint64(8 * i)
    return word


@step
def spells_blank(data: Bytes, start: int, end: int) -> bool:
    found = False
    if end - start <= _LONGEST_BLANK:
        word = word_at(data, start, end - start)
        for i in range(len(_BLANKS)):
            found |= word == _BLANKS[i]
    return found


@kernel
def _first_bytes(data: Bytes, kind: Bytes, start: Ints, length: Ints) -> Ints:
    first = np.empty(len(kind), np.int16)
    for row in range(len(kind)):
        first[row] = data[np.uint64(start[row])] if kind[row] == TEXT and length[row] else _NO_BYTE
    return first
