"""What every reader hands on: raw messages, how far it has read, and how its sources are doing."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from mccmon.base.arrays import Bytes, Ints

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
    """A partition of a topic, or with no partition a file."""

    name: str
    partition: int | None = None

    def place(self, offset: int) -> str:
        if self.partition is None:
            return f"{self.name}:{offset}"
        return f"{self.name}[{self.partition}]@{offset}"


@dataclass(frozen=True, slots=True)
class Messages:
    """Kafka records or lines of a file, as stretches of one buffer. Every column is int64."""

    data: Bytes
    value: Spans
    key: Spans
    headers: Spans
    """As on the wire: a varint count, then each name and value behind its varint length."""
    time: Ints
    """The record's time, or the time of reading. NO_TIME where there is neither."""
    arrival: Ints | None
    """Record times, made never to fall within a stream. None for files, which have no such time."""
    offset: Ints
    """The Kafka offset, or the line number."""
    stream: Ints
    """An index into `streams`."""
    streams: tuple[Stream, ...]

    def __len__(self) -> int:
        return len(self.offset)

    def place(self, index: int) -> str:
        return self.streams[int(self.stream[index])].place(int(self.offset[index]))


@dataclass(frozen=True, slots=True)
class Rows:
    """Rows of a CSV or Parquet file, under the file's own column names. CSV cells are all text."""

    table: "pa.RecordBatch"
    file: str
    first: int
    """The number of the first row, as a user would count in that file."""
    time: int
    """The time of reading, or NO_TIME in a replay."""
    malformed: tuple[tuple[int, str], ...] = ()
    """Rows that are not in `table`: the number of each, and what is wrong with it."""

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def place(self, index: int) -> str:
        return Stream(self.file).place(self.first + index)


class Progress(StrEnum):
    LIVE = "live"
    """Caught up, so the clock is the wall clock."""
    BACKLOG = "backlog"
    BLOCKED = "blocked"
    """Something cannot be reached, so the clock stands still."""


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


@dataclass(frozen=True, slots=True)
class Batch:
    """All that one poll brought. It may hold no messages."""

    parts: tuple[tuple[int, Messages | Rows], ...]
    """Each with the index of its source. Two sources on one topic both get its messages."""
    positions: Positions
    """Where to resume once this batch and all before it are counted."""
    progress: Progress
    clock: int | None
    """The time up to which everything has been handed on. None if blocked, and in a backlog of files."""
    health: tuple[Health, ...]
    gaps: tuple[Gap, ...] = ()
    incidents: tuple[tuple[int, str], ...] = ()
    """What else befell a source since the last poll, for a counter: such as `partitions_added`."""


class Reader(Protocol):
    """Reads some of one task's sources. Only that task's thread calls it."""

    def poll(self, timeout: float) -> Batch:
        """Wait up to `timeout` seconds for messages. Trouble that may pass is reported, not raised."""

    def checkpointed(self, positions: Positions) -> None:
        """These positions are safely stored. Never blocks."""

    def close(self) -> None: ...
