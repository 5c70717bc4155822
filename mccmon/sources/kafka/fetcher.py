"""Fetches the committed records of given partitions from their leaders, and never waits for an answer."""

import math
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from kafka import errors
from kafka.protocol.consumer import FetchRequest, ListOffsetsRequest

from mccmon.base.errors import Unavailable
from mccmon.sources.batch import Stream
from mccmon.sources.kafka.cursor import News, PartitionCursor, ResponseContext
from mccmon.sources.kafka.network import SILENT, Address, Network
from mccmon.sources.kafka.records import Position, Splitter
from mccmon.sources.kafka.topics import TopicLayout

PATIENCE = 4.0
"""Seconds without an answer after which a partition counts as unreadable."""

_TIMEOUT = 20
_LONG_POLL_MS = 1_000
_FETCH_BYTES = 8 << 20
_LEAST_FETCH_BYTES = 256 << 10
# A fetch is this part of the memory that its records may take, once they are inflated.
_INFLATION = 4
# A trickle would otherwise cost a fetch for every record.
_PAUSE = 0.05
_RETRY_PAUSE = 0.25
_READ_COMMITTED = 1


@dataclass(slots=True)
class _Leader:
    """A broker, and the one request that it may have open."""

    address: Address
    cursors: list[PartitionCursor] = field(default_factory=list)
    reply: Future[Any] | None = None
    questions: dict[PartitionCursor, Position] = field(default_factory=dict)
    """Who asked, and from where."""
    room: int = _FETCH_BYTES
    """The bytes that the response may have."""
    asked: int = 0
    sent: float = -math.inf
    rests_until: float = -math.inf

    def fail(self, cursors: Iterable[PartitionCursor], problem: str) -> None:
        self.rests_until = time.monotonic() + _RETRY_PAUSE
        for cursor in cursors:
            cursor.problem = problem

    def match(self, topics: Iterable[tuple[str, list[Any]]]) -> list[tuple[PartitionCursor, Any]]:
        """Each answer with who asked, unless it has moved on since. A topic may go by its name or its id."""
        askers = {
            (topic, cursor.stream.partition): cursor
            for cursor in self.cursors
            if self.questions.get(cursor) is cursor.position
            for topic in (cursor.stream.name, cursor.partition.topic_id)
        }
        return [
            (cursor, answer)
            for topic, answers in topics
            for answer in answers
            if (cursor := askers.get((topic, answer.partition_index)))
        ]


class Fetcher:
    """Its owner calls `request` to send questions, and `collect` to take in the answers that have come."""

    def __init__(self, network: Network, clock: Callable[[], int]) -> None:
        self.cursors: dict[Stream, PartitionCursor] = {}
        self.due = math.inf
        """When `request` has more to send even if no answer comes, on the monotonic clock."""
        self._network = network
        self._clock = clock
        self._splitter = Splitter()
        self._leaders: dict[Address, _Leader] = {}
        self._news = News()

    def assign(self, layout: TopicLayout, starts: Mapping[Stream, Position | None], tail: int = 0) -> None:
        """Fetch just these partitions from now on. `starts` matters only for those that are new here."""
        known, self.cursors = self.cursors, {}
        for leader in self._leaders.values():
            leader.cursors = []
        for stream, start in starts.items():
            if partition := layout.partitions.get(stream):
                cursor = self.cursors[stream] = known.get(stream) or PartitionCursor(
                    stream, partition, start, tail
                )
                cursor.follow(partition, self._news)
                if address := partition.leader:
                    self._leaders.setdefault(address, _Leader(address)).cursors.append(cursor)
            elif stream in known:
                self.cursors[stream] = known[stream]
                if stream.name not in layout.withheld:
                    known[stream].vanish(self._clock(), self._news)

    def request(self, appetite: Callable[[Stream], int], memory: int) -> None:
        """Ask each idle leader for more. Each partition may fill its `appetite`, and all of them `memory`."""
        now, self.due = time.monotonic(), math.inf
        for leader in self._leaders.values():
            if leader.reply or not leader.cursors:
                continue
            if now < leader.rests_until:
                self.due = min(self.due, leader.rests_until)
                continue
            leader.room = min(max(memory // _INFLATION, _LEAST_FETCH_BYTES), _FETCH_BYTES)
            # One that is owed an answer asks until it has one, or it would count as unreadable for good.
            wanted = [
                (cursor, cursor.bytes_for(share))
                for cursor in leader.cursors
                if (share := appetite(cursor.stream)) or cursor.waiting_since
            ]
            if any(cursor.behind for cursor, _ in wanted):
                # A partition whose end is unknown may be empty, and is not caught up until that is heard.
                known = all(cursor.end is not None for cursor, _ in wanted)
                self._send(leader, wanted, _LONG_POLL_MS if known else 0)
            elif wanted and now < leader.sent + _PAUSE:
                self.due = min(self.due, leader.sent + _PAUSE)
            elif wanted:
                # A long poll would hold up the partitions that are left out, once they want more.
                self._send(leader, wanted, _LONG_POLL_MS if len(wanted) == len(leader.cursors) else 0)

    def collect(self) -> News:
        """Split the answers that have come."""
        for leader in self._leaders.values():
            if leader.reply and leader.reply.done():
                reply, leader.reply = leader.reply, None
                try:
                    self._take(leader, reply.result())
                except Unavailable as error:
                    asked = [cursor for cursor in leader.cursors if cursor in leader.questions]
                    leader.fail(asked, self._unreachable(leader.address, str(error)))
        news, self._news = self._news, News()
        return news

    def problems(self, patience: float = PATIENCE) -> dict[str, str]:
        """The topics with a partition that has been owed an answer for too long, each with the reason."""
        since = time.monotonic() - patience
        return {
            cursor.stream.name: cursor.problem or self._unreachable(cursor.partition.leader, SILENT)
            for cursor in self.cursors.values()
            if cursor.waiting_since and cursor.waiting_since < since
        }

    def is_confused(self) -> bool:
        """Whether a fresh layout might help."""
        since = time.monotonic() - PATIENCE / 2
        return any(
            cursor.problem or cursor.waiting_since < since
            for cursor in self.cursors.values()
            if cursor.waiting_since
        )

    def _send(self, leader: _Leader, wanted: list[tuple[PartitionCursor, int]], wait_ms: int) -> None:
        if cursors := [cursor for cursor, _ in wanted if cursor.lookup]:
            request = _offsets_request(cursors)
        else:
            sizes = _most_urgent(wanted, leader.room)
            cursors, request = list(sizes), _fetch_request(sizes, leader.room, wait_ms)
        leader.asked, leader.sent = self._clock(), time.monotonic()
        leader.questions = {cursor: cursor.position for cursor in cursors}
        for cursor in cursors:
            cursor.waiting_since = cursor.waiting_since or leader.sent
        leader.reply = self._network.start(self._network.ask(leader.address, request, _TIMEOUT))

    def _take(self, leader: _Leader, response: Any) -> None:
        if response.throttle_time_ms:
            # To enforce a quota, a broker leaves the partitions out of its answer and says how long to wait.
            leader.rests_until = time.monotonic() + response.throttle_time_ms / 1000
            for cursor in leader.questions:
                cursor.answered()
            topics = {cursor.stream.name for cursor in leader.questions}
            self._news.incidents += [(topic, "throttled") for topic in topics]
        if response.API_KEY == FetchRequest.API_KEY:
            self._take_records(leader, response)
            return
        for cursor, answer in leader.match((topic.name, topic.partitions) for topic in response.topics):
            try:
                cursor.take_offset(answer, self._news)
            except Unavailable as error:
                leader.fail([cursor], str(error))

    def _take_records(self, leader: _Leader, response: Any) -> None:
        if response.error_code:
            raise Unavailable(f"it answers {errors.for_code(response.error_code).__name__}. See its log")
        answers = leader.match(
            (topic.topic_id.hex if topic.topic_id else topic.topic, topic.partitions)
            for topic in response.responses
        )
        crowded = sum(len(answer.records or b"") for _, answer in answers) > leader.room // 2
        context, memory = ResponseContext(self._splitter, leader.asked, self._clock(), crowded), 0
        for cursor, answer in answers:
            try:
                memory += cursor.take_records(answer, context, self._news, memory <= leader.room * _INFLATION)
            except Unavailable as error:
                leader.fail([cursor], str(error))
        if not memory:
            self._splitter.free_memory()

    def _unreachable(self, address: Address | None, cause: str) -> str:
        problem = f"Cannot read from Kafka at {address}: {cause}."
        if address in self._network.bootstrap:
            return problem
        return f"{problem} That address comes from the broker's `advertised.listeners`."


def _most_urgent(wanted: list[tuple[PartitionCursor, int]], whole: int) -> dict[PartitionCursor, int]:
    """In the order that a broker should fill its response in, less those it would have to cut short."""
    sizes, room = {}, whole
    for cursor, size in sorted(wanted, key=lambda each: (not each[0].behind, each[0].position.arrival)):
        if cursor.end is None or cursor.waiting_since or not cursor.behind:
            sizes[cursor] = size
        elif size <= room or room == whole:
            sizes[cursor] = size
            room -= size
    return sizes


def _fetch_request(sizes: dict[PartitionCursor, int], room: int, wait_ms: int) -> Any:
    topics: list[Any] = []
    for cursor, size in sizes.items():
        name, position = cursor.stream.name, cursor.position
        if not topics or topics[-1].topic != name:
            topic_id = uuid.UUID(cursor.partition.topic_id) if cursor.partition.topic_id else None
            topics.append(FetchRequest.FetchTopic(topic=name, topic_id=topic_id, partitions=[]))
        topics[-1].partitions.append(
            FetchRequest.FetchTopic.FetchPartition(
                partition=cursor.stream.partition,
                current_leader_epoch=cursor.partition.leader_epoch,
                fetch_offset=position.offset,
                last_fetched_epoch=position.epoch,
                log_start_offset=-1,
                partition_max_bytes=size,
            )
        )
    return FetchRequest(
        max_wait_ms=wait_ms,
        min_bytes=1,
        max_bytes=room,
        isolation_level=_READ_COMMITTED,
        topics=topics,
        forgotten_topics_data=[],
        rack_id="",
        # From version 13 on, a fetch names topics by id, so it cannot stray into a new one of the same name.
        max_version=16 if all(topic.topic_id for topic in topics) else 12,
    )


def _offsets_request(cursors: Iterable[PartitionCursor]) -> Any:
    partitions = defaultdict(list)
    for cursor in cursors:
        partitions[cursor.stream.name].append(
            ListOffsetsRequest.ListOffsetsTopic.ListOffsetsPartition(
                partition_index=cursor.stream.partition,
                current_leader_epoch=cursor.partition.leader_epoch,
                timestamp=cursor.lookup,
            )
        )
    topics = [
        ListOffsetsRequest.ListOffsetsTopic(name=name, partitions=each) for name, each in partitions.items()
    ]
    return ListOffsetsRequest(replica_id=-1, topics=topics, max_version=7)
