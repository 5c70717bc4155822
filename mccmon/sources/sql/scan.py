"""One poll of a query: every row from the position on, in pages."""

import pickle
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray

from mccmon.base.errors import BadInput, Unavailable
from mccmon.base.time import NO_TIME, SECOND, wall_clock
from mccmon.settings.source import SourceSettings
from mccmon.sources.batch import Rows
from mccmon.sources.files.options import letters
from mccmon.sources.sql.columns import QueryRows, digests, to_array
from mccmon.sources.sql.database import Chunk, Condition, Database
from mccmon.sources.sql.overlap import QueryPosition, Scale, after_poll, rank

_PAGE_IN_MEMORY = 32 * 2**20
_DIGESTS_STORED = 100_000
"""Every checkpoint writes these digests. They are the oldest rows', so no repeat can undo a later row."""

T = TypeVar("T")


class Scanner:
    """Polls one source. Of the overlap, it hands on only the rows that are new or have changed.

    A repeat would hide that a table has stopped filling. And where rows have no time of their own, it would
    pass for a newer label, and undo a correction that came from another source.
    """

    def __init__(self, source: SourceSettings, position: QueryPosition, timeout: float | None = None) -> None:
        assert source.sql is not None
        self.settings = source.sql
        self.name = source.label
        self.database = Database(self.name, source.sql, timeout or source.sql.timeout / SECOND)
        self._zone = ZoneInfo(source.time_zone)
        self._position = position
        self._seen = np.sort(np.frombuffer(b64decode(position.seen), np.uint64))
        """The sorted digests of the rows in the overlap."""

    def scan(self) -> Iterator[tuple[Rows | None, QueryPosition]]:
        """Rows, if any, and where to resume once they are counted. Raises Unavailable."""
        database, seen = self.database, [self._seen[:0]]
        with database.connected():
            scale, highest = self._highest()
            # Rows without a cursor have no place in the order, so every poll reads them.
            yield from self._page(database.cursor.is_(None), scale, seen)
            floor, goal = self._position.floor, QueryPosition()
            if highest is not None:
                goal = after_poll(self._position, highest, scale, self.settings.overlap, wall_clock())
            # The next overlap. If a table was restored or emptied, it starts below the last one.
            overlap = database.since(scale.value(goal.floor))
            for page, end in self._pages(database.since(scale.value(floor)) & ~overlap):
                yield from self._page(page, scale, None)
                if end is not None:
                    self._position = replace(self._position, floor=end)
                    yield None, self._position
            for page, _ in self._pages(overlap):
                yield from self._page(page, scale, seen)
        in_order = np.concatenate(seen)
        self._seen = np.sort(in_order)
        self._position = replace(goal, seen=b64encode(in_order[:_DIGESTS_STORED].tobytes()).decode())
        yield None, self._position

    def newest(self, limit: int) -> list[Rows]:
        with self.database.connected():
            scale, _ = self._highest()
            tables = (
                _table(names, [*zip(*rows, strict=True)]) for names, rows in self.database.newest(limit)
            )
            return [self._rows(table, scale) for table in tables]

    def _highest(self) -> tuple[Scale, int | None]:
        database = self.database
        value = database.highest(database.until(None))
        scale, highest = Scale(value), rank(value)
        if value is not None and highest is None:
            raise BadInput(
                f"{self.name}: the cursor `{self.settings.cursor}` holds {value!r:.50}, which is neither a "
                "number nor an ISO time. Name another column, or convert it in the query."
            )
        if scale.of_times and self.settings.overlap.isdecimal():
            raise BadInput(f"{self.name}: the cursor holds times, so give `overlap` a unit, such as 1h.")
        present = scale.present(wall_clock(), self._zone)
        if scale.of_times and highest is not None and highest > present:
            # One row dated in the future must not move the position past all that are still to come.
            highest = rank(database.highest(database.until(scale.value(present))))
        return scale, highest

    def _pages(self, whole: Condition) -> Iterator[tuple[Condition, int | None]]:
        """Each page, with the rank at which it ends. No cursor value is split between two pages."""
        rest, start = whole, None
        # A value that the driver has rounded may come again. Then all the rest is one page.
        while (end := self.database.value_at(self.settings.page - 1, rest)) not in (None, start):
            yield rest & self.database.until(end), rank(end)
            rest, start = whole & ~self.database.until(end), end
        yield rest, None

    def _page(
        self, page: Condition, scale: Scale, seen: list[NDArray[np.uint64]] | None
    ) -> Iterator[tuple[Rows, QueryPosition]]:
        """The rows that are new. The digests of all are added to `seen`, if the next poll will meet them."""
        for table in _drained(self._new_rows(chunk, seen) for chunk in self.database.rows(page)):
            if len(table):
                yield self._rows(table, scale), self._position

    def _new_rows(self, chunk: Chunk, seen: list[NDArray[np.uint64]] | None) -> pa.RecordBatch:
        names, rows = chunk
        columns = [*zip(*rows, strict=True)]
        if seen is None and not len(self._seen):
            return _table(names, columns)
        found = digests(columns)
        if seen is not None:
            seen.append(found)
        new = self._seen.searchsorted(found) == self._seen.searchsorted(found, "right")
        return _table(names, columns).filter(new) if new.any() else pa.record_batch({})

    def _rows(self, table: pa.RecordBatch, scale: Scale) -> Rows:
        cursor = table.schema.names.index(self.database.cursor.name)
        if scale.of_times and "timestamp" not in map(letters, table.schema.names):
            # The cursor stands in, as a Kafka record's time does.
            table = table.append_column("timestamp", table.column(cursor))
        return QueryRows(table, self.name, 1, NO_TIME, cursor=cursor)


def _table(names: list[str], columns: list[tuple[Any, ...]]) -> pa.RecordBatch:
    return pa.record_batch([*map(to_array, columns)], names)


def _drained(items: Iterable[T]) -> Iterator[T]:
    """Takes all the items before it gives the first, so that no transaction waits for counting."""
    try:
        with SpooledTemporaryFile(_PAGE_IN_MEMORY) as file:
            count = 0
            for item in items:
                pickle.dump(item, file)
                count += 1
            file.seek(0)
            for _ in range(count):
                yield pickle.load(file)
    except OSError as error:
        raise Unavailable(
            f"A page of rows cannot be put aside ({error.strerror}). Set TMPDIR to a folder with room."
        ) from None
