"""Remembers what has been read, by content, so that a file is known again under any name."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import msgspec

from mccmon.sources.files.bookmark import SAMPLE, Bookmark, checksums

_MOST_GONE = 10_000
_ROTATION = re.compile(r"([.-]\d[\d_-]*)?(\.gz)?$")


@dataclass(frozen=True, slots=True)
class Stamp:
    """What the file system says of a file. Its content is looked at only when this changes."""

    device: int
    inode: int
    size: int
    modified: int
    """In nanoseconds."""

    @property
    def identity(self) -> tuple[int, int]:
        return self.device, self.inode


@dataclass(frozen=True, slots=True)
class Entry:
    path: str
    stamp: Stamp
    """The file as it was when the bookmark last fitted."""
    bookmark: Bookmark
    done: bool = False
    """Whether that file has been read to its end."""
    gone: bool = False
    """Whether no file is known to hold this content any more."""
    overwritten: bool = False
    """Whether it went because its file was emptied or written anew."""


def stem(path: str) -> str:
    """`events`, for `events.jsonl` and for `events.jsonl.2.gz`."""
    return PurePath(_ROTATION.sub("", PurePath(path).name, count=1)).stem


def possible_stems(path: str) -> set[str]:
    """The stems of what this may be a rotated copy of: `events`, for `events-0501.jsonl`."""
    name = PurePath(path).name
    return {name[: end.start()] for end in re.finditer(r"[._-]|$", name)}


class Ledger:
    """The entries of one source, each under a number."""

    def __init__(self, stored: Mapping[str, Any]) -> None:
        self.stored: dict[str, Any] = {}
        """The entries as plain JSON values."""
        self.changed = True
        self._entries: dict[int, Entry] = {}
        self._gone: dict[int, None] = {}
        self._heads: defaultdict[int, defaultdict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        self._next = max(map(int, stored), default=0) + 1
        for number in sorted(map(int, stored)):
            self[number] = msgspec.convert(stored[str(number)], Entry)

    def __getitem__(self, number: int) -> Entry:
        return self._entries[number]

    def __setitem__(self, number: int, entry: Entry) -> None:
        self._remove(number)
        self._entries[number] = entry
        self.stored[str(number)] = msgspec.json.decode(msgspec.json.encode(entry))
        length, checksum = entry.bookmark.head
        if length:
            self._heads[length][checksum].add(number)
        if entry.gone:
            self._gone[number] = None
            if len(self._gone) > _MOST_GONE:
                self._remove(next(iter(self._gone)))

    def add(self, entry: Entry) -> int:
        self[self._next] = entry
        self._next += 1
        return self._next - 1

    def present(self) -> Iterator[tuple[int, Entry]]:
        return ((number, entry) for number, entry in self._entries.items() if not entry.gone)

    def once_at(self, path: str) -> Iterator[Entry]:
        return (self[number] for number in self._gone if self[number].path == path)

    def lose(self, number: int, overwritten: bool = False) -> None:
        if self[number].bookmark.offset:
            self[number] = replace(self[number], gone=True, overwritten=overwritten)
        else:
            self._remove(number)

    def lookalikes(self, file: io.BufferedReader, path: str, stamp: Stamp) -> list[int]:
        """The entries that start as this file does. A few bytes are no proof, unless name or time agree."""
        stems = possible_stems(path)
        return [
            number
            for length, checksum in checksums(file, self._heads)
            for number in self._heads[length].get(checksum, ())
            if length >= SAMPLE
            or stem(self[number].path) in stems
            or (self[number].gone and self[number].stamp.modified == stamp.modified)
        ]

    def _remove(self, number: int) -> None:
        self.changed = True
        if entry := self._entries.pop(number, None):
            del self.stored[str(number)]
            self._gone.pop(number, None)
            length, checksum = entry.bookmark.head
            if length:
                self._heads[length][checksum].remove(number)
                if not self._heads[length][checksum]:
                    del self._heads[length][checksum]
                if not self._heads[length]:
                    del self._heads[length]
