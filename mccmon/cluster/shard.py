"""One shard: it forwards its share of the input, and joins the events of its share of the ids."""

import threading
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
from kafka import errors
from pydantic import ByteSize

from mccmon.base.arrays import Records
from mccmon.base.durable import Composite, Document, Durable, Stored
from mccmon.base.time import NO_TIME, wall_clock
from mccmon.base.turns import turns
from mccmon.cluster import messages
from mccmon.cluster.conform import Conformer
from mccmon.cluster.flow_control import FlowControl
from mccmon.cluster.inbox import Inbox
from mccmon.cluster.messages import CaughtUp, Counted, Forwarded, ReadProgress, ShardReport
from mccmon.cluster.releases import Releases
from mccmon.cluster.role import Role
from mccmon.cluster.rows import add_rows
from mccmon.cluster.store import KafkaStore
from mccmon.cluster.topics import LARGEST_RECORD, InternalTopics, RecordsLost
from mccmon.counting import Counting, Parts
from mccmon.daemon.feed import Delivery, Feed
from mccmon.daemon.memory import window_budget
from mccmon.events import NO_ID, Events
from mccmon.join.names import NamesByCode
from mccmon.settings.changes import Layout
from mccmon.settings.root import Settings
from mccmon.settings.task import TaskSettings
from mccmon.snapshot import SourceState
from mccmon.sources.batch import Gap, Positions, Progress, Reader, Stream
from mccmon.sources.kafka.reader import KafkaReader
from mccmon.state.checkpoint import Checkpoint
from mccmon.windows.tally import COMPARISON, SKIP, Tally
from mccmon.windows.window import Delta

_Incidents: TypeAlias = dict[str, dict[str, int]]
"""By source and kind."""

_ROUND_BYTES = 8 * 2**20
_ROWS_PER_RECORD = 50_000
_WORTHWHILE = 5_000
_PAUSE_SECONDS = 0.25
_PAUSE_WHILE_BEHIND = 0.05


def _for_one_shard(settings: TaskSettings, shards: int) -> TaskSettings:
    """A shard has its share of the memory. What silence means is for the leader, who alone sees the whole."""
    memory = ByteSize(max(settings.join.max_memory // shards, 2**16))
    join = settings.join.model_copy(update={"max_memory": memory})
    outcomes = settings.outcomes.model_copy(update={"default": None})
    return settings.model_copy(update={"join": join, "outcomes": outcomes})


def _records(source: str, events: Events, layout: Layout) -> Iterator[bytes]:
    """The events in order, in records that Kafka takes however long their names are."""
    record = messages.encode(Forwarded.of(source, events, layout))
    if len(record) > LARGEST_RECORD // 2 and (half := len(events) // 2):
        yield from _records(source, events[:half], layout)
        yield from _records(source, events[half:], layout)
    else:
        yield record


class ShardState(Composite):
    """All that a shard checkpoints, and what it has counted since."""

    def __init__(self, name: str, settings: TaskSettings, shards: int) -> None:
        self.name, self.settings = name, settings
        self._counted = Tally()
        self.counting = Counting(_for_one_shard(settings, shards), partial(add_rows, self._counted))
        self._releases = Releases(self.counting.counts.windows)
        self.counting.counts.followers.append(self._releases)
        self.conformer = Conformer(self.counting.counts)
        self.flow = Document("cluster/rounds", FlowControl, FlowControl.start(shards))
        self.watermark = Document("cluster/read_until", int, NO_TIME)
        self._incidents = Document[_Incidents]("cluster/incidents", _Incidents, {})
        self._earlier_incidents = self._incidents.value

    def parts(self) -> Iterable[Durable]:
        return [self.counting, self.conformer, self.flow, self.watermark, self._incidents]

    def restore(self, stored: Stored) -> None:
        super().restore(stored)
        new_comparison = self.counting.counts.settings_change().changes_comparison

        def tell_leader(recounted: Delta) -> None:
            """It renames its own cells, but cannot make a new comparison from them."""
            wanted = new_comparison & (recounted.rows["facet"] == COMPARISON)
            self._counted.add(recounted.rows, np.where(wanted, recounted.times, SKIP))

        self.counting.follow_settings(tell_leader)
        self._earlier_incidents = self._incidents.value

    def parts_of(self, forwarded: Sequence[Forwarded], now: int) -> Parts:
        by_source: dict[str, list[Events]] = {}
        for each in forwarded:
            by_source.setdefault(each.source, []).append(self.conformer.events(each.events(now), each.layout))
        return [(source, Events.concat(batches)) for source, batches in by_source.items()]

    def count(self, parts: Parts, now: int) -> Iterator[Counted]:
        """Count the events, and give what the leader must hear of it."""
        before = self.counting.counts.vocabularies.freeze()
        self.counting.load(parts, now)
        yield from self._messages(before, self._releases.take())
        yield from self.news()

    def news(self) -> Iterator[Counted]:
        """What has been counted and not yet given: by `count`, or by a change of settings."""
        names = self.counting.counts.vocabularies.freeze()
        yield from self._messages(names, self._counted.rows)
        yield from self._messages(names, self.counting.counts.history.hand_over(), for_history=True)
        self._counted.clear()

    def _messages(self, names: NamesByCode, rows: Records, for_history: bool = False) -> Iterator[Counted]:
        for start in range(0, len(rows), _ROWS_PER_RECORD):
            yield Counted(
                names,
                rows[start : start + _ROWS_PER_RECORD].view(np.uint8).data,
                self.conformer.layout,
                for_history,
            )

    def with_earlier_incidents(self, states: dict[str, SourceState]) -> dict[str, SourceState]:
        """A feed counts incidents from its own start, but the counter must outlast a failover."""
        totals = self._incidents.value = {
            name: dict(Counter(state.incidents) + Counter(self._earlier_incidents.get(name, {})))
            for name, state in states.items()
        }
        return {name: replace(state, incidents=totals[name]) for name, state in states.items()}


class Shard(Role):
    def __init__(
        self, topics: InternalTopics, settings: TaskSettings, number: int, restoring: threading.Lock
    ) -> None:
        super().__init__(topics, f"shard {number}", number)
        self._settings = settings
        self._restoring = restoring
        self._was_live = False
        """Whether its inbox had caught up at the last poll, so that what comes now is news."""

    def work(self, store: KafkaStore, stack: ExitStack) -> None:
        topics, state = self.topics, ShardState(self.topics.task, self._settings, self.topics.shards)
        state.counting.counts.windows.budget = window_budget
        checkpoint = Checkpoint(store, state, in_cluster=True)
        positions = self._restore(checkpoint)
        for counted in state.news():
            store.send(topics.cells, 0, messages.encode(counted))
        feed = stack.enter_context(closing(Feed(topics.settings, topics.task, positions, self._open_readers)))
        inbox = stack.enter_context(
            closing(Inbox(topics, topics.events, self.partition, positions.get("inbox", {})))
        )
        progress = Progress.BACKLOG
        while self.goes_on():
            read, gaps = 0, list[Gap]()
            for left in self.round():
                with turns.to_read():
                    handled = self._receive(inbox, state, store, progress)
                    if not state.flow.value.must_wait:
                        delivery = feed.poll(0)
                        progress, gaps = delivery.progress, gaps + delivery.gaps
                        self._forward(delivery, state, store)
                        read, handled = read + delivery.messages, handled + delivery.messages
                if store.outbox_bytes >= _ROUND_BYTES:
                    break
                if handled < _WORTHWHILE:
                    behind = progress is Progress.BACKLOG or feed.lagging
                    self.stopping.wait(min(left, _PAUSE_WHILE_BEHIND if behind else _PAUSE_SECONDS))
            self._report(state, store, feed, progress, read > 0, gaps)
            checkpoint.write(feed.positions | {"inbox": inbox.positions})
            feed.checkpointed()
            self.trim(inbox)

    def _restore(self, checkpoint: Checkpoint) -> Positions:
        """A member's shards take turns, since a checkpoint is read whole into memory first."""
        while not self._restoring.acquire(timeout=_PAUSE_SECONDS):
            if not self.goes_on():
                raise errors.Cancelled
        try:
            return checkpoint.resume()
        finally:
            self._restoring.release()

    def _open_readers(self, settings: Settings, task: str, positions: Positions) -> dict[str, Reader]:
        def is_mine(stream: Stream) -> bool:
            return (
                zlib.crc32(stream.name.encode()) + (stream.partition or 0)
            ) % self.topics.shards == self.partition

        sources = dict(enumerate(self._settings.sources))
        kafka = settings.kafka.model_copy(update={"group": self.topics.offsets_group})
        return {"kafka": KafkaReader(kafka, task, sources, positions.get("kafka", {}), only=is_mine)}

    def _forward(self, delivery: Delivery, state: ShardState, store: KafkaStore) -> None:
        # The member that had this shard before may have had a faster clock.
        state.watermark.value = min(max(state.watermark.value, delivery.watermark or NO_TIME), wall_clock())
        for source, decoded in delivery.decoded:
            state.counting.intake.book(source, decoded, state.watermark.value)
            for shard, events in self._by_shard(decoded.events):
                for record in _records(source, events, state.conformer.layout):
                    store.send(self.topics.events, shard, record)

    def _by_shard(self, events: Events) -> Iterable[tuple[int, Events]]:
        if not len(events):
            return
        shards = np.uint64(self.topics.shards)
        owner = (events.id - events.id // shards * shards).astype(np.uint8)
        owner[events.id == NO_ID] = self.partition
        # By arrival within each shard, since of two outcomes with one time the one read later counts.
        by_arrival = events.arrival.argsort(kind="stable")
        events = events[by_arrival[owner[by_arrival].argsort(kind="stable")]]
        ends = np.bincount(owner).cumsum().tolist()
        for shard, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
            if start < end:
                yield shard, events[start:end]

    def _receive(self, inbox: Inbox, state: ShardState, store: KafkaStore, progress: Progress) -> int:
        """Returns the number of events counted."""
        flow, forwarded = state.flow.value, []
        for record in inbox.poll(0):
            message = messages.decode_for_shard(record.value or b"")
            if isinstance(message, Forwarded):
                forwarded.append(message)
            elif isinstance(message, CaughtUp):
                self.ready |= self._was_live and progress is Progress.LIVE
            elif not flow.hear(message):
                raise RecordsLost(
                    self.topics, f"Shards {message.sender} and {self.partition} disagree on what was sent."
                )
        self._was_live = inbox.live
        if not forwarded:
            return 0
        # Ids age by the slowest reader's watermark, so that none is forgotten before its partner is read.
        now = max(state.counting.counts.clock, min(wall_clock(), *flow.watermarks))
        parts = state.parts_of(forwarded, now)
        for counted in state.count(parts, now):
            store.send(self.topics.cells, 0, messages.encode(counted))
        return sum(len(events) for _, events in parts)

    def _report(
        self,
        state: ShardState,
        store: KafkaStore,
        feed: Feed,
        progress: Progress,
        read: bool,
        gaps: list[Gap],
    ) -> None:
        counting, flow, watermark = state.counting, state.flow.value, state.watermark.value
        for shard, mark in flow.complete(self.partition, read, watermark, progress is Progress.LIVE):
            store.send(self.topics.events, shard, messages.encode(mark))
        counting.counts.settle()  # Lets `all` fold what has settled.
        sources = state.with_earlier_incidents(feed.states())
        reading = ReadProgress(
            flow.sent, progress, watermark, counting.intake.totals, sources, counting.intake.latest
        )
        report = ShardReport(
            self.partition,
            reading,
            flow.received,
            counting.join.status(),
            counting.delays,
            gaps,
            counting.counters.totals(),
            sent_at=wall_clock(),
        )
        store.send(self.topics.cells, 0, messages.encode(report))
