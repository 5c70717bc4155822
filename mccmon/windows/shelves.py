"""The history's sealed pages, and how they are merged and stored.

The pages of a shelf are merged as in a log-structured merge tree: whenever the newer has grown to half of the
older. So late labels cost little, however large the day that they belong to.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby

import msgspec

from mccmon.base.arrays import Records
from mccmon.base.durable import Change, Stored
from mccmon.windows.pages import Codebook, Page, Shelf, rows_of
from mccmon.windows.tally import joined, netted

_PAGE_PREFIX = "history/page/"
_PART_BYTES = 2**19
"""Small enough for a Kafka record."""
_MOST_MERGED_ROWS = 2**18
"""Merging or reading a page takes about 200 bytes for each of its rows, and compressed they take 5."""
_PAGE_OVERHEAD = 400
"""The bytes that a page takes beside its content."""


class Shelves:
    """The sealed pages. Each is stored under a number of its own, in as many parts as it needs."""

    def __init__(self) -> None:
        self.pages: dict[Shelf, tuple[Page, ...]] = {}
        """The oldest first."""
        self.size = 0
        self._keys: dict[Shelf, list[tuple[Page, list[str]]]] = {}
        """What is stored."""
        self._offered: dict[Shelf, list[tuple[Page, list[str]]]] = {}
        self._changed: set[Shelf] = set()
        self._numbered = 0

    def add(self, shelf: Shelf, rows: Records, book: Codebook) -> None:
        pages = [*self.pages.get(shelf, ())]
        while pages and pages[-1].length <= min(2 * len(rows), _MOST_MERGED_ROWS - len(rows)):
            rows = joined([rows_of([pages.pop()], book), rows])
            rows = netted(rows, rows["bucket"].copy())
        self.put(shelf, (*pages, *([Page.of(shelf, rows, book)] if len(rows) else [])))

    def put(self, shelf: Shelf, pages: tuple[Page, ...]) -> None:
        self.size += size_of(pages) - size_of(self.pages.pop(shelf, ()))
        if pages:
            self.pages[shelf] = pages
        self._changed.add(shelf)

    def drop(self, shelves: Iterable[Shelf]) -> None:
        for shelf in [*shelves]:
            self.put(shelf, ())

    def restore(self, stored: Stored) -> None:
        keys = sorted(key for key in stored if key.startswith(_PAGE_PREFIX))
        for number, group in groupby(keys, lambda key: int(key.split("/")[2])):
            parts = [*group]
            page = msgspec.msgpack.decode(b"".join(stored[key] for key in parts), type=Page)
            self.put(page.shelf, (*self.pages.get(page.shelf, ()), page))
            self._keys.setdefault(page.shelf, []).append((page, parts))
            self._numbered = number
        self._changed.clear()

    def changes(self) -> Iterator[Change]:
        self._offered = {}
        for shelf in self._changed:
            old = {id(page): keys for page, keys in self._keys.get(shelf, ())}
            new = self._offered[shelf] = []
            for page in self.pages.get(shelf, ()):
                if (keys := old.pop(id(page), None)) is None:
                    parts = self._parts(page)
                    keys = [*parts]
                    yield from parts.items()
                new.append((page, keys))
            yield from ((key, None) for keys in old.values() for key in keys)

    def saved(self) -> None:
        self._keys = {shelf: pages for shelf, pages in (self._keys | self._offered).items() if pages}
        self._changed.clear()

    def _parts(self, page: Page) -> dict[str, bytes]:
        self._numbered += 1
        data = msgspec.msgpack.encode(page)
        return {
            f"{_PAGE_PREFIX}{self._numbered:012}/{start // _PART_BYTES:04}": data[start : start + _PART_BYTES]
            for start in range(0, len(data), _PART_BYTES)
        }


def size_of(pages: Iterable[Page]) -> int:
    return sum(page.size + _PAGE_OVERHEAD for page in pages)
