"""What every reader hands on: raw messages, how far it has read, and how its sources are doing.

A *position* says where to resume after a restart. A *watermark* is a time up to which everything has been
handed on, so that an outcome that has not come by then was not sent by then.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable

from mccmon.base.arrays import Bytes, Ints
from mccmon.base.time import NO_TIME

if TYPE_CHECKING:
    import pyarrow as pa

Positions: TypeAlias = Mapping[str, Any]
"""Where a reader resumes. Plain JSON values, which only that reader interprets."""


@dataclass(frozen=True, slots=True)
class Spans:
    """One stretch of `Messages.data` for each message (int64). A length of -1 is null."""

    start: Ints
    length: Ints


@dataclass(frozen=True, slots=True)
class Stream:
    """What an offset counts within: a partition of a topic, or with no partition a file or a query."""

    name: str
    partition: int | None = None

    def place(self, offset: int) -> str:
        if self.partition is None:
            return f"{self.name}:{offset}"
        return f"{self.name}[{self.partition}]@{offset}"


@dataclass(frozen=True, slots=True)
class Messages:
    """Undecoded messages, such as Kafka records or lines, as stretches of one buffer. Columns are int64."""

    data: Bytes
    value: Spans
    key: Spans
    headers: Spans
    """As on the wire: a varint count, then each name and value behind its varint length."""
    time: Ints
    """The record's time, or the time of reading. NO_TIME where there is neither."""
    arrival: Ints | None
    """Record times, made never to fall within a stream. None where the source has no such time."""
    offset: Ints
    """The Kafka offset, or the line number."""
    stream: Ints
    """An index into `streams`."""
    streams: tuple[Stream, ...]
    read_before: int = field(default=NO_TIME, kw_only=True)
    """As for `Rows`."""

    def __len__(self) -> int:
        return len(self.offset)

    def place(self, index: int) -> str:
        return self.streams[int(self.stream[index])].place(int(self.offset[index]))

    def cut(self, start: int, stop: int) -> "Messages":
        rows = slice(start, stop)
        value, key, headers = (
            Spans(s.start[rows], s.length[rows]) for s in (self.value, self.key, self.headers)
        )
        arrival = None if self.arrival is None else self.arrival[rows]
        columns = self.time[rows], arrival, self.offset[rows], self.stream[rows]
        return Messages(self.data, value, key, headers, *columns, self.streams)


@dataclass(frozen=True, slots=True)
class Rows:
    """Rows of a table, under its own column names. CSV cells are all text."""

    table: "pa.RecordBatch"
    name: str
    """What a user calls the table, such as the path of its file."""
    first: int
    """The number of the first row, as a user would count in that table."""
    time: int
    """The time of reading, or NO_TIME in a replay."""
    malformed: tuple[tuple[int, str], ...] = ()
    """Rows that are not in `table`: the number of each, and what is wrong with it."""
    read_before: int = field(default=NO_TIME, kw_only=True)
    """Rows up to this time may have been handed on already. NEVER if all are, by another source."""

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def place(self, index: int) -> str:
        return Stream(self.name).place(self.first + index)

    def cut(self, start: int, stop: int) -> "Rows":
        """Malformed rows stay with a cut from the start."""
        table = self.table.slice(start, stop - start)
        return Rows(table, self.name, self.first + start, self.time) if start else replace(self, table=table)


Part: TypeAlias = Messages | Rows
"""What one source brought in one piece."""


class Progress(StrEnum):
    """How far along a reader is, from the furthest to the least."""

    LIVE = "live"
    """Caught up, so the watermark is the wall clock."""
    BACKLOG = "backlog"
    """Catching up in order of time, so the watermark moves through the past."""
    BACKFILL = "backfill"
    """Loading what was stored before the start, in no order of time. There is no watermark yet."""
    BLOCKED = "blocked"
    """Something cannot be reached. There is no watermark, so the task's time stands still."""

    @staticmethod
    def slowest(several: Iterable["Progress"]) -> "Progress":
        return max(several, key=[*Progress].index)

    @property
    def shown(self) -> "Progress":
        """To a user, a backfill is a backlog like any other."""
        return Progress.BACKLOG if self is Progress.BACKFILL else self


@dataclass(frozen=True, slots=True)
class Gap:
    """Messages that were gone before they were read."""

    source: int
    """An index into the task's `sources`."""
    message: str
    until: int
    """The record time at which reading took up again."""


@dataclass(frozen=True, slots=True)
class Health:
    """How one source is doing."""

    source: int
    lag: int | None
    """Messages not yet handed on, where that is known."""
    problem: str | None = None
    """Why it cannot be read now, with the remedy."""
    outages: tuple[tuple[int, int], ...] = ()
    """If the problem is confined to some files: the start and end of the time whose events each may hold."""


@dataclass(frozen=True, slots=True)
class Batch:
    """All that one poll brought. It may hold no messages."""

    parts: tuple[tuple[int, Part], ...]
    """Each with the index of its source. Two sources on one topic both get its messages."""
    positions: Positions
    """Where to resume once this batch and all before it are counted."""
    progress: Progress
    watermark: int | None
    """It never falls. None in a backfill, and while blocked."""
    health: tuple[Health, ...]
    gaps: tuple[Gap, ...] = ()
    incidents: tuple[tuple[int, str], ...] = ()
    """What else befell a source since the last poll, for a counter: such as `partitions_added`."""


class Reader(Protocol):
    """Reads some of one task's sources. Only one thread at a time calls it."""

    def poll(self, timeout: float) -> Batch:
        """Wait up to `timeout` seconds for messages. Trouble that may pass is reported, not raised."""

    def checkpointed(self, positions: Positions) -> None:
        """These positions are safely stored. Never blocks."""

    def close(self) -> None: ...


@runtime_checkable
class Rereader(Protocol):
    """A reader that can go back in a table."""

    def reread(self, name: str) -> Iterator[Part]:
        """All of the table with this `Rows.name`, in case some of its rows explain the dates in others.

        Nothing if it is unchanged since the last call.
        """

    def refuse(self, source: int, part: Rows, problem: str) -> Positions:
        """Take back a part of the last batch, and the rest of its table. Gives the positions without them.

        The source has this problem until the table changes, or a new reader tries it again.
        """
