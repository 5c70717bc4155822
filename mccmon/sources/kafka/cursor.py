"""How far one partition has been fetched, and what each answer of its leader means for that."""

import time
from dataclasses import dataclass, field
from typing import Any

from kafka import errors

from mccmon.base.errors import Unavailable
from mccmon.sources.batch import Stream
from mccmon.sources.kafka.records import Chunk, Position, Splitter
from mccmon.sources.kafka.topics import Partition, unreadable

EARLIEST, LATEST = -2, -1

_LARGEST_GUESS = 16 << 20
# Offsets that stay empty for this many seconds were compacted away, and not just slow to come from storage.
_HOLLOW_AFTER = 10


@dataclass(frozen=True, slots=True)
class Fetched:
    """One answer about one partition."""

    stream: Stream
    chunks: list[Chunk]
    end: int
    """The offset below which all is committed or aborted. An open transaction holds it back."""
    high_watermark: int
    asked: int
    """The wall clock when the question went out."""


@dataclass(frozen=True, slots=True)
class Loss:
    """Messages that were gone before they were fetched."""

    topic: str
    message: str
    until: int


@dataclass(slots=True)
class News:
    """All that fetching has brought since it was last asked."""

    fetched: list[Fetched] = field(default_factory=list)
    losses: list[Loss] = field(default_factory=list)
    incidents: list[tuple[str, str]] = field(default_factory=list)
    """Each as the topic and what befell it."""


@dataclass(frozen=True, slots=True)
class ResponseContext:
    """What the answers in one response share."""

    splitter: Splitter
    asked: int
    now: int
    crowded: bool
    """Whether the response is so full that a partition may have found no room in it."""


class PartitionCursor:
    """Fetching runs ahead of counting, so this position is later than the one that a checkpoint stores."""

    def __init__(
        self, stream: Stream, partition: Partition, position: Position | None, tail: int = 0
    ) -> None:
        """Without a position it starts at the earliest offset, or `tail` offsets before the latest."""
        self.stream = stream
        self.partition = partition
        self.position = position or Position(partition.log_id, 0)
        self.end: int | None = None
        self.lookup: int | None = LATEST if tail else None
        """EARLIEST or LATEST, if that offset must be looked up before fetching can go on."""
        self.waiting_since: float | None = None
        """Since when an answer has been owed."""
        self.problem: str | None = None
        self._tail = tail
        self._placed = position is not None
        self._reported = position
        self._loss: str | None = None
        self._suspect: int | None = None
        self._empty_since: float | None = None
        self._batch_size = 1
        self._expansion = 1.0
        self._memory = 0

    @property
    def behind(self) -> bool:
        return self.end is None or self.position.offset < self.end

    def bytes_for(self, memory: int) -> int:
        """How much to fetch to fill this much memory: whole batches, since a part of one is thrown away."""
        self._memory = memory
        batches = max(1, int(memory / self._expansion) // self._batch_size)
        return min(batches * self._batch_size + self._batch_size // 16 + 64, _LARGEST_GUESS)

    def follow(self, partition: Partition, news: News) -> None:
        """Take note of a new leader, or of a new topic under the old name."""
        topic = self.stream.name
        if partition.replaces(self.position):
            self.position = Position(partition.log_id, 0, arrival=self.position.arrival)
            self.end, self.lookup, self._placed = None, None, False
        elif partition.leader and partition.leader != self.partition.leader:
            news.incidents.append((topic, "leader_changed"))
        if partition.log_id not in (None, self.position.topic_id):
            self.position = self.position._replace(topic_id=partition.log_id)
        if not partition.leader:
            self.waiting_since = self.waiting_since or time.monotonic()
            self.problem = (
                f'A partition of the topic "{topic}" has no leader. Start the brokers that hold it.'
            )
        self.partition = partition

    def vanish(self, now: int, news: News) -> None:
        """The topic is gone."""
        if self.end is not None and self.behind:
            message = f'The topic "{self.stream.name}" was deleted. What was unread is lost.'
            news.losses.append(Loss(self.stream.name, message, now))
        self.end = self.position.offset
        self.answered()

    def take_offset(self, answer: Any, news: News) -> None:
        """Go on from the answer to a lookup."""
        self._check(answer.error_code)
        offset, lookup, self.lookup = self.position.offset, self.lookup, None
        if self._tail:
            offset, self._tail = max(0, answer.offset - self._tail), 0
        elif lookup == EARLIEST and answer.offset > offset:
            if self._placed:
                self._loss = (
                    f"{self.stream.place(offset)}: Kafka deleted {answer.offset - offset:,} messages before "
                    "they were read. Raise the topic's retention, or keep mccmon's lag below it."
                )
            offset = answer.offset
        elif lookup == EARLIEST:
            self.lookup = LATEST
            return
        elif answer.offset < offset:
            self._loss = (
                f"{self.stream.place(offset)}: the partition now ends at {answer.offset}, and reading goes "
                "on there. Messages that were written since it shrank may have been missed."
            )
            news.incidents.append((self.stream.name, "log_truncated"))
            offset = answer.offset
        self.position = self.position._replace(offset=offset, epoch=-1)

    def take_records(self, answer: Any, context: ResponseContext, news: News, has_room: bool) -> int:
        """Go on from the answer to a fetch, and return the memory that it takes.

        Without room its records are dropped, but it still tells how long the backlog is.
        """
        if answer.error_code == errors.OffsetOutOfRangeError.errno:
            self.answered()
            self.lookup = EARLIEST
            return 0
        self._check(answer.error_code)
        if (fork := answer.diverging_epoch) and fork.end_offset >= 0:
            offset = min(self.position.offset, fork.end_offset)
            self.position, self.end = self.position._replace(offset=offset, epoch=fork.epoch), None
            news.incidents.append((self.stream.name, "log_truncated"))
            return 0
        self._placed = True
        self.end = answer.last_stable_offset if answer.last_stable_offset >= 0 else answer.high_watermark
        jump = [] if self.position is self._reported else [Chunk.empty(self.position)]
        chunk = self._split(answer, self.end, context, news) if answer.records and has_room else None
        if chunk is not None or not self.behind:
            self._empty_since = None
        elif has_room and not context.crowded:
            self._got_no_batch(cut_short=bool(answer.records))
        if self._loss and (chunk or not self.behind):
            until = int(chunk.arrival[0]) if chunk else context.now
            news.losses.append(Loss(self.stream.name, self._loss, until))
            self._loss = None
        self._reported, chunks = self.position, jump if chunk is None else [*jump, chunk]
        news.fetched.append(Fetched(self.stream, chunks, self.end, answer.high_watermark, context.asked))
        return chunk.size if chunk else 0

    def answered(self) -> None:
        self.waiting_since = self.problem = None

    def _check(self, code: int) -> None:
        if code:
            error = errors.for_code(code)
            # A broker that is coming back gives passing errors, which belong to the outage already reported.
            known = self.problem if issubclass(error, errors.RetriableError) else None
            raise Unavailable(known or unreadable(self.stream.name, error))
        self.answered()

    def _split(self, answer: Any, end: int, context: ResponseContext, news: News) -> Chunk | None:
        aborted = [(each.first_offset, each.producer_id) for each in answer.aborted_transactions or ()]
        split = context.splitter.split(answer.records, self.position, end, aborted, context.now, self._memory)
        self._batch_size = split.next_batch or self._batch_size
        if split.fault and self._suspect != self.position.offset:
            self._suspect = self.position.offset  # It may have been damaged on the way, so ask once more.
            return None
        if split.chunk.after is self.position:
            return None
        if split.fault:
            self._suspect = split.chunk.after.offset if self._loss else None
            if not self._loss:
                news.incidents.append((self.stream.name, "corrupt_batch"))
                place = self.stream.place(self.position.offset)
                self._loss = f"{place}: a record batch {split.fault}, so its messages were skipped."
        elif split.chunk:
            self._expansion = max(1.0, split.chunk.size / split.used)
        self.position = split.chunk.after
        return split.chunk

    def _got_no_batch(self, cut_short: bool) -> None:
        if not cut_short:  # A broker sends nothing of a batch that is larger than what was asked for.
            self._batch_size = min(max(4 * self._batch_size, 256 << 10), _LARGEST_GUESS)
        self._empty_since = self._empty_since or time.monotonic()
        if time.monotonic() - self._empty_since < _HOLLOW_AFTER:
            return
        if cut_short:
            self.waiting_since = self._empty_since
            place = self.stream.place(self.position.offset)
            raise Unavailable(f"{place}: the broker sends no whole record batch. Repair or delete it there.")
        self.end = self.position.offset
