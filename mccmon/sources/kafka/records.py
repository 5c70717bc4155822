"""One partition's part of a fetch, as columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from crc32c import crc32c

from mccmon.base.arrays import Bytes, Ints, Records
from mccmon.base.time import NO_TIME
from mccmon.sources.batch import Messages, Spans, Stream
from mccmon.sources.kafka import wire
from mccmon.sources.kafka.compression import Inflater

LARGEST_BATCH = 64 << 20
_MOST_INFLATED = 8 << 20
# For more and smaller batches than this, a call for each checksum costs more than a copy of them all.
_FEW_BATCHES, _SMALL_BATCH = 16, 1024


class Position(NamedTuple):
    """Where reading goes on in a partition."""

    topic_id: str | None
    """Or the id of the cluster, where that has no topic ids."""
    offset: int
    epoch: int = -1
    """The leader epoch of the record before, by which a broker notices that it no longer has that record."""
    arrival: int = NO_TIME
    """The arrival of the record before."""


class Chunk:
    """Consecutive committed records of one partition. There may be none, where only the position moves."""

    __slots__ = ("after", "arrival", "data", "size", "table")

    def __init__(self, data: Bytes, table: Ints, after: Position, size: int) -> None:
        self.data = data
        self.table = table
        """A column for each record, with the rows that `wire` names."""
        self.arrival: Ints = table[wire.ARRIVAL]
        self.after = after
        self.size = size
        """The memory that it takes. A part of a chunk is charged its share."""

    @classmethod
    def empty(cls, after: Position) -> Self:
        return cls(np.empty(0, np.uint8), np.empty((wire.ROWS, 0), np.int64), after, 0)

    def __len__(self) -> int:
        return len(self.arrival)

    def cut(self, count: int) -> tuple["Chunk", "Chunk"]:
        """The first `count` records, at least one, and the rest."""
        last, size = self.table[:, count - 1].tolist(), self.size * count // len(self.arrival)
        between = Position(self.after.topic_id, last[wire.OFFSET] + 1, last[wire.EPOCH], last[wire.ARRIVAL])
        return (
            Chunk(self.data, self.table[:, :count], between, size),
            Chunk(self.data, self.table[:, count:], self.after, self.size - size),
        )


@dataclass(frozen=True, slots=True)
class Split:
    """What the `Splitter` made of one partition's bytes."""

    chunk: Chunk
    used: int
    """The bytes of the fetch that the chunk stands for."""
    next_batch: int
    """The size of the batch after those, if the fetch shows it, and otherwise of the last one."""
    fault: str | None = None
    """Why the first batch cannot be read. The chunk is then empty, and its position lies past that batch."""


class Splitter:
    """Checks and inflates record batches, and finds each record in them without making an object of it."""

    def __init__(self) -> None:
        self._inflater = Inflater()
        self.free_memory()

    def free_memory(self) -> None:
        """Only the pages that get written take memory, so a new buffer has none."""
        self._inflated = np.empty(_MOST_INFLATED + LARGEST_BATCH, np.uint8).data

    def split(
        self,
        fetched: bytes,
        start: Position,
        end_offset: int,
        aborted: Iterable[tuple[int, int]],
        now: int,
        enough: int = _MOST_INFLATED,
    ) -> Split:
        """The committed records from `start` on, as far as the batches are whole and sound.

        `aborted` gives the first offset and the producer of each aborted transaction. Once `enough` bytes are
        inflated, the rest is left for the next fetch.
        """
        fetched = _skip_read_batches(fetched, start.offset)
        data = np.frombuffer(fetched, np.uint8)
        batches = np.empty(len(data) // wire.HEADER_SIZE, wire.BATCH)
        batches = batches[: wire.find_batches(data, batches, end_offset)]
        batches = batches[: _count_intact(fetched, batches)]
        if transactions := sorted(aborted):
            first_offsets, producers = np.array(transactions, np.int64).T.copy()
            wire.empty_aborted(batches, producers, first_offsets)
        fault = "is corrupt"
        if (batches["attributes"] & wire.CODEC).any():
            data, batches = self._inflate(fetched, batches, min(enough, _MOST_INFLATED))
            if not len(batches):
                fault = f"is corrupt, or inflates to over {LARGEST_BATCH >> 20} MiB"
        plausible, most = wire.count_records(batches)
        table = np.empty((wire.ROWS, most), np.int64)
        sound, count = wire.split_records(data, batches[:plausible], start.offset, table)
        if not sound:
            return _nothing_read(fetched, start, end_offset, fault)
        arrival = wire.fill_arrivals(table, count, start.arrival, now)
        last = batches[sound - 1]
        size = _batch_size(fetched, int(last["at"]))
        used = int(last["at"]) + size
        after = Position(start.topic_id, int(last["next_offset"]), int(last["epoch"]), arrival)
        if after.offset <= start.offset:
            after = start
        chunk = (
            Chunk(data, table[:, :count], after, data.nbytes + table.nbytes) if count else Chunk.empty(after)
        )
        return Split(chunk, used, _batch_size(fetched, used) or size)

    def _inflate(self, fetched: bytes, batches: Records, enough: int) -> tuple[Bytes, Records]:
        """The records of the first batches, one after another, and those batches pointing at them."""
        view, bounds = memoryview(fetched), [0]
        for start, end, attributes, count in batches[["start", "end", "attributes", "count"]].tolist():
            room = self._inflated[bounds[-1] : bounds[-1] + LARGEST_BATCH]
            size = self._inflater.inflate(attributes & wire.CODEC, view[start:end], room) if count else 0
            if size is None:
                break
            bounds.append(bounds[-1] + size)
            if bounds[-1] >= enough:
                break
        batches = batches[: len(bounds) - 1]
        batches["start"], batches["end"] = bounds[:-1], bounds[1:]
        return np.frombuffer(bytes(self._inflated[: bounds[-1]]), np.uint8), batches


def gather(chunks: Sequence[tuple[Stream, Chunk]]) -> Messages:
    """Copy chunks, none of them empty, into one buffer and one set of columns."""
    streams = {stream: index for index, stream in enumerate(dict.fromkeys(stream for stream, _ in chunks))}
    stretches, shifts, size = [], [], 0
    for _, chunk in chunks:
        first = chunk.table.item(wire.KEY, 0)
        last = chunk.table.item(wire.HEADERS, -1) + chunk.table.item(wire.HEADERS_LENGTH, -1)
        stretches.append(chunk.data[first:last])
        shifts.append(size - first)
        size += last - first
    counts = [len(chunk) for _, chunk in chunks]
    table = np.concatenate([chunk.table for _, chunk in chunks], axis=1)
    table[wire.KEY : wire.HEADERS + 1] += np.repeat(shifts, counts)
    return Messages(
        data=np.concatenate(stretches),
        value=Spans(table[wire.VALUE], table[wire.VALUE_LENGTH]),
        key=Spans(table[wire.KEY], table[wire.KEY_LENGTH]),
        headers=Spans(table[wire.HEADERS], table[wire.HEADERS_LENGTH]),
        time=table[wire.TIME],
        arrival=table[wire.ARRIVAL],
        offset=table[wire.OFFSET],
        stream=np.repeat([streams[stream] for stream, _ in chunks], counts),
        streams=tuple(streams),
    )


def _count_intact(fetched: bytes, batches: Records) -> int:
    """How many batches come before the first whose checksum is wrong."""
    if len(batches) > _FEW_BATCHES and batches["end"][-1] < len(batches) * _SMALL_BATCH:
        chained = np.frombuffer(fetched, np.uint8)[: batches["end"][-1]].copy()
        wire.chain_checksums(chained, batches)
        if crc32c(chained[wire.ATTRIBUTES_AT :].data) == batches["crc"][-1]:
            return len(batches)
    covered = map(slice, (batches["at"] + wire.ATTRIBUTES_AT).tolist(), batches["end"].tolist())
    checksums = map(crc32c, map(memoryview(fetched).__getitem__, covered))
    wrong = np.fromiter(checksums, np.int64, len(batches)) != batches["crc"]
    return int(wrong.argmax()) if wrong.any() else len(batches)


def _number(fetched: bytes, at: int, size: int) -> int:
    return int.from_bytes(fetched[at : at + size])


def _batch_size(fetched: bytes, at: int) -> int:
    """0 where the fetch ends before it says."""
    return (
        wire.EPOCH_AT + _number(fetched, at + wire.LENGTH_AT, 4) if at + wire.EPOCH_AT <= len(fetched) else 0
    )


def _is_old(fetched: bytes, at: int) -> bool:
    return at + wire.MAGIC_AT < len(fetched) and fetched[at + wire.MAGIC_AT] < 2


def _skip_read_batches(fetched: bytes, offset: int) -> bytes:
    """A broker sends a batch with a damaged last offset again, even when asked for the one after it."""
    at = 0
    while (size := _batch_size(fetched, at)) and _batch_size(fetched, at + size):
        if not _number(fetched, at, 8) < offset or _number(fetched, at + size, 8) > offset:
            break
        at += size
    return fetched[at:]


def _nothing_read(fetched: bytes, start: Position, end_offset: int, fault: str) -> Split:
    """Either the first batch is cut short, or it is unreadable and reading can go on after it."""
    size = _batch_size(fetched, 0)
    if not 0 < size <= len(fetched):
        return Split(Chunk.empty(start), 0, size)
    first, count = _number(fetched, 0, 8), _number(fetched, wire.COUNT_AT, 4)
    if _is_old(fetched, 0):
        fault, at = "is in the format of Kafka 0.10 or older", 0
        while _is_old(fetched, at):
            resume, at = _number(fetched, at, 8) + 1, at + _batch_size(fetched, at)
    elif _batch_size(fetched, size):
        resume = _number(fetched, size, 8)
    else:
        # Trust the damaged header only where two of its fields agree.
        resume = first + count if count == _number(fetched, wire.LAST_DELTA_AT, 4) + 1 else 0
    offset = resume if start.offset < resume <= end_offset else start.offset + 1
    return Split(Chunk.empty(start._replace(offset=offset, epoch=-1)), size, size, fault)
