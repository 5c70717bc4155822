"""History's unit of storage: compressed cells of one day, which carry the names that their codes stand for.

So a page outlives the task's own codes, which are reused once a model or a slice value has gone idle.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np
import zstandard

from mccmon.base.arrays import Ints, Records
from mccmon.base.errors import BadInput
from mccmon.base.time import DAY, HOUR
from mccmon.join.records import CODES, NONE
from mccmon.settings.task import MOST_NAMES
from mccmon.windows.tally import CELL, joined, select

HOURS_PER_DAY = DAY // HOUR
MODELS, SCORES = "models", "scores"
"""The subjects other than slices."""

_SMALL_COLUMNS = ("value", "model", "actual", "predicted")


def slice_subject(name: str) -> str:
    return f"slice {name}"


class Shelf(NamedTuple):
    """Where a page belongs. The pages of one shelf add up."""

    subject: str
    hourly: bool
    day: int
    """Counted from 1970, in UTC."""


class Codebook:
    """Codes for the names that are met while reading, which go on from those given at the start."""

    def __init__(
        self, models: Sequence[str] = (), classes: Sequence[str] = (), values: Sequence[str] = ()
    ) -> None:
        self.names = self.models, self.classes, self.values = [*models], [*classes], [*values]
        self._codes = [{name: code for code, name in enumerate(names)} | {"": NONE} for names in self.names]

    def learn(self, kind: int, names: Sequence[str]) -> list[int]:
        """The codes of these models (0), classes (1) or values (2). The empty name is NONE."""
        known, codes = self.names[kind], self._codes[kind]
        with suppress(KeyError):
            return [*map(codes.__getitem__, names)]
        for name in names:
            if name not in codes:
                codes[name] = len(known)
                known.append(name)
        if len(known) > MOST_NAMES:
            raise BadInput(f"from: the range holds over {MOST_NAMES:,} names. Ask for a shorter one.")
        return [codes[name] for name in names]


class Page(msgspec.Struct, frozen=True, array_like=True):
    """Its rows' buckets are hours since 1970. A page that is not hourly has all in the day's first hour.

    Counts may be negative: they retract what an earlier page of the shelf holds.
    """

    shelf: Shelf
    length: int
    names: bytes
    columns: bytes

    @classmethod
    def of(cls, shelf: Shelf, rows: Records, book: Codebook) -> "Page":
        small = np.array([rows[name] for name in _SMALL_COLUMNS])
        names = [
            _renumber(codes, known)
            for codes, known in zip((small[1], small[2:], small[0]), book.names, strict=True)
            if known
        ]
        hours = (rows["bucket"] - shelf.day * HOURS_PER_DAY).astype("<u2")
        count = np.ascontiguousarray(rows["count"])
        amounts = np.array([rows["weight"], rows["square"]], "<f8")
        columns = [hours, small, count, *([amounts] if (amounts != count).any() else [])]
        return cls(shelf, len(rows), _pack(names), _compressed(b"".join(c.data for c in columns)))

    @property
    def size(self) -> int:
        return len(self.names) + len(self.columns)

    def rows(self, book: Codebook) -> Records:
        """CELL rows in the book's codes. Their facet is 0."""
        data, length = zstandard.decompress(self.columns), self.length
        hours, value, model, actual, predicted = np.frombuffer(data, "<u2", 5 * length).reshape(5, -1)
        count = np.frombuffer(data, "<i8", length, 10 * length)
        amounts = np.frombuffer(data, "<f8", offset=18 * length).reshape(-1, length)
        models, classes, *values = (
            np.array([*book.learn(kind, names), NONE], np.uint16)
            for kind, names in enumerate(_unpack(self.names))
        )
        rows = np.empty(length, CELL)
        rows["bucket"], rows["facet"] = hours + np.int64(self.shelf.day * HOURS_PER_DAY), 0
        rows["count"], (rows["weight"], rows["square"]) = count, amounts if len(amounts) else (count, count)
        rows["model"], rows["value"] = models.take(model), values[0].take(value) if values else value
        rows["actual"], rows["predicted"] = classes.take(actual, mode="clip"), classes.take(predicted)
        if NONE not in classes[:-1]:
            return rows
        return select(rows, (rows["predicted"] != NONE) & ((rows["actual"] != NONE) | (actual == NONE)))

    def renamed(self, classes: Mapping[str, str | None]) -> "Page":
        """With these classes under their new names, or with None left out."""
        names = _unpack(self.names)
        names[1] = [classes.get(name, name) or "" for name in names[1]]
        return msgspec.structs.replace(self, names=_pack(names))


def rows_of(pages: Iterable[Page], book: Codebook) -> Records:
    return joined([page.rows(book) for page in pages])


def _renumber(codes: Ints, names: Sequence[str]) -> list[str]:
    """Number the codes in use from 0 up, in place, and return their names. NONE stays."""
    used = np.flatnonzero(np.bincount(np.minimum(codes.ravel(), len(names)))[: len(names)])
    table = np.full(min(len(names) + 1, CODES), NONE, np.uint16)
    table[used] = np.arange(len(used))
    codes[...] = table.take(codes, mode="clip")
    return [names[code] for code in used.tolist()]


def _compressed(data: bytes) -> bytes:
    # A copy, since zstandard's own result keeps all the memory that the worst case would have needed.
    return bytes(memoryview(zstandard.compress(data, 1)))


def _pack(names: Iterable[list[str]]) -> bytes:
    return _compressed(msgspec.msgpack.encode([*names]))


def _unpack(packed: bytes) -> list[list[str]]:
    return msgspec.msgpack.decode(zstandard.decompress(packed), type=list[list[str]])
