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
from mccmon.sources.kafka.cursor import Cursor, News
from mccmon.sources.kafka.network import SILENT, Address, Network
from mccmon.sources.kafka.records import Position, Splitter
from mccmon.sources.kafka.topics import Layout

PATIENCE = 4.0
"""Seconds without an answer after which a partition counts as unreadable."""

_TIMEOUT = 20
_LONG_POLL_MS = 500
_FETCH_BYTES = 8 << 20
_MOST_MEMORY_PER_FETCH = 32 << 20
# A trickle would otherwise cost a fetch for every record.
_PAUSE = 0.05
_RETRY_PAUSE = 0.25
_READ_COMMITTED = 1


@dataclass(slots=True)
class _Leader:
    """A broker, and the one request that it may have open."""

    cursors: list[Cursor] = field(default_factory=list)
    reply: Future[Any] | None = None
    questions: dict[tuple[Any, int], tuple[Cursor, Position]] = field(default_factory=dict)
    """Who asked, and from where. The key has the topic's name, or its id where the broker answers by id."""
    asked: int = 0
    sent: float = -math.inf
    rests_until: float = -math.inf


class Fetcher:
    def __init__(self, network: Network, clock: Callable[[], int]) -> None:
        self.cursors: dict[Stream, Cursor] = {}
        self.due = math.inf
        """When `request` has more to send even if no answer comes, on the monotonic clock."""
        self.confused = False
        """Whether the layout may be out of date."""
        self._network = network
        self._clock = clock
        self._splitter = Splitter()
        self._leaders: dict[Address, _Leader] = {}
        self._news = News()

    def assign(self, layout: Layout, starts: Mapping[Stream, Position | None], tail: int = 0) -> None:
        """Fetch just these partitions from now on. `starts` matters only for those that are new here."""
        cursors = {}
        for stream, start in starts.items():
            cursor, partition = self.cursors.get(stream), layout.partitions.get(stream)
            if partition:
                cursor = cursor or Cursor(stream, partition, start, tail)
                cursor.follow(partition, self._news)
            elif cursor and stream.name not in layout.withheld:
                cursor.vanish(self._clock(), self._news)
            if cursor:
                cursors[stream] = cursor
        self.cursors = cursors
        for leader in self._leaders.values():
            leader.cursors = []
        for cursor in (cursor for stream, cursor in cursors.items() if stream in layout.partitions):
            if address := cursor.partition.leader:
                self._leaders.setdefault(address, _Leader()).cursors.append(cursor)
            else:
                cursor.waiting_since = cursor.waiting_since or time.monotonic()
                cursor.problem = f'A partition of "{cursor.stream.name}" has no leader. Start its brokers.'

    def collect(self) -> News:
        """Split the answers that have come."""
        for address, leader in self._leaders.items():
            if leader.reply and leader.reply.done():
                reply, leader.reply = leader.reply, None
                try:
                    self._take(leader, reply.result())
                except Unavailable as error:
                    self._rest(leader, leader.cursors, _unreachable(address, str(error)))
        news, self._news = self._news, News()
        return news

    def request(self, appetite: Callable[[Stream], int]) -> None:
        """Ask each idle leader for more. `appetite` gives the bytes of memory that a partition may fill."""
        now, self.due = time.monotonic(), math.inf
        for address, leader in self._leaders.items():
            if leader.reply:
                continue
            wanted = [(cursor, size) for cursor in leader.cursors if (size := appetite(cursor.stream))]
            urgent = any(cursor.behind for cursor, _ in wanted)
            due = max(leader.rests_until, -math.inf if urgent else leader.sent + _PAUSE)
            if wanted and now < due:
                self.due = min(self.due, due)
            elif wanted:
                # A long poll would keep the partitions that are left out waiting, should they run dry meanwhile.
                self._send(address, leader, wanted, long_poll=urgent or len(wanted) == len(leader.cursors))

    def problems(self, patience: float = PATIENCE) -> dict[str, str]:
        """The topics with a partition that has been unreadable for too long, each with the reason."""
        now = time.monotonic()
        owed = [cursor for cursor in self.cursors.values() if cursor.waiting_since]
        self.confused = any(
            cursor.problem or now - (cursor.waiting_since or now) > PATIENCE / 2 for cursor in owed
        )
        return {
            cursor.stream.name: cursor.problem or _unreachable(cursor.partition.leader, SILENT)
            for cursor in owed
            if now - (cursor.waiting_since or now) > patience
        }

    def _send(
        self, address: Address, leader: _Leader, wanted: list[tuple[Cursor, int]], long_poll: bool
    ) -> None:
        if lost := [(cursor, size) for cursor, size in wanted if cursor.lookup]:
            wanted, request = lost, _offsets_request(cursor for cursor, _ in lost)
        else:
            # A broker fills its response in the order asked, and the oldest records are needed first.
            wanted.sort(key=lambda each: (not each[0].behind, each[0].position.arrival))
            request = _fetch_request(wanted, _LONG_POLL_MS if long_poll else 0)
        leader.asked, leader.sent, leader.questions = self._clock(), time.monotonic(), {}
        for cursor, _ in wanted:
            cursor.waiting_since = cursor.waiting_since or leader.sent
            for topic in (cursor.stream.name, cursor.position.topic_id):
                leader.questions[topic, cursor.stream.partition or 0] = (cursor, cursor.position)
        leader.reply = self._network.start(self._network.ask(address, request, _TIMEOUT))

    def _take(self, leader: _Leader, response: Any) -> None:
        is_fetch = response.API_KEY == FetchRequest.API_KEY
        if is_fetch and response.error_code:
            raise Unavailable(f"it answers {errors.for_code(response.error_code).__name__}. See its log")
        if is_fetch:
            topics = [(t.topic_id.hex if t.topic_id else t.topic, t.partitions) for t in response.responses]
        else:
            topics = [(topic.name, topic.partitions) for topic in response.topics]
        answers = [
            (leader.questions[topic, each.partition_index], each) for topic, part in topics for each in part
        ]
        crowded = is_fetch and sum(len(answer.records or b"") for _, answer in answers) > _FETCH_BYTES // 2
        now, memory = self._clock(), 0
        for (cursor, position), answer in answers:
            if cursor.position is not position or self.cursors.get(cursor.stream) is not cursor:
                continue  # Overtaken by a new leader's answer, a new topic or a new assignment.
            try:
                if not is_fetch:
                    cursor.take_offset(answer, self._news)
                elif memory < _MOST_MEMORY_PER_FETCH:
                    memory += cursor.take_records(
                        answer, self._splitter, leader.asked, now, crowded, self._news
                    )
                else:
                    cursor.waiting_since = None
            except Unavailable as error:
                self._rest(leader, [cursor], str(error))

    def _rest(self, leader: _Leader, cursors: Iterable[Cursor], problem: str) -> None:
        leader.rests_until = time.monotonic() + _RETRY_PAUSE
        for cursor in cursors:
            if cursor.waiting_since:
                cursor.problem = problem


def _unreachable(address: Address | None, cause: str) -> str:
    return f"Cannot read from the Kafka broker that advertises itself as {address}: {cause}."


def _fetch_request(wanted: list[tuple[Cursor, int]], wait_ms: int) -> Any:
    topics: list[Any] = []
    for cursor, memory in wanted:
        name, position = cursor.stream.name, cursor.position
        if not topics or topics[-1].topic != name:
            topic_id = uuid.UUID(position.topic_id) if position.topic_id else None
            topics.append(FetchRequest.FetchTopic(topic=name, topic_id=topic_id, partitions=[]))
        topics[-1].partitions.append(
            FetchRequest.FetchTopic.FetchPartition(
                partition=cursor.stream.partition,
                current_leader_epoch=cursor.partition.leader_epoch,
                fetch_offset=position.offset,
                last_fetched_epoch=position.epoch,
                log_start_offset=-1,
                partition_max_bytes=cursor.bytes_for(memory),
            )
        )
    return FetchRequest(
        max_wait_ms=wait_ms,
        min_bytes=1,
        max_bytes=_FETCH_BYTES,
        isolation_level=_READ_COMMITTED,
        topics=topics,
        forgotten_topics_data=[],
        rack_id="",
        # From version 13 on, a fetch names topics by id, so it cannot stray into a new one of the same name.
        max_version=16 if all(topic.topic_id for topic in topics) else 12,
    )


def _offsets_request(cursors: Iterable[Cursor]) -> Any:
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
