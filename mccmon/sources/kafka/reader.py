"""Reads every partition of one task's topics."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from mccmon.base.time import NO_TIME, wall_clock
from mccmon.settings.kafka import KafkaSettings
from mccmon.settings.source import SourceSettings
from mccmon.sources.batch import Batch, Gap, Health, Messages, Positions, Progress, Stream
from mccmon.sources.kafka import wire
from mccmon.sources.kafka.cursor import News
from mccmon.sources.kafka.fetcher import Fetcher
from mccmon.sources.kafka.group import Group
from mccmon.sources.kafka.merge import Merge
from mccmon.sources.kafka.network import Network
from mccmon.sources.kafka.positions import Replacements, from_positions, to_positions
from mccmon.sources.kafka.records import Chunk, Position, gather
from mccmon.sources.kafka.topics import Metadata, TopicLayout, reads

# Retries and time-outs are noticed at least this often.
_TICK, _TICK_WHILE_LIVE = 0.25, 1.0


def warm_up() -> None:
    """Compile the kernels, so that the first records do not wait for that."""
    data, batches = np.frombuffer(b"", np.uint8), np.empty(0, wire.BATCH)
    table, none = np.empty((wire.ROWS, 0), np.int64), np.empty(0, np.int64)
    wire.find_batches(data, batches, 0)
    wire.chain_checksums(data.copy(), batches)
    wire.empty_aborted(batches, none, none)
    wire.count_records(batches)
    wire.split_records(data, batches, 0, table)
    wire.fill_arrivals(table, 0, 0, 0)


class KafkaReader:
    """A `Reader`. It connects in the background, so only a file named in the settings can fail it at once."""

    def __init__(
        self,
        settings: KafkaSettings,
        task: str,
        sources: Mapping[int, SourceSettings],
        positions: Positions,
        clock: Callable[[], int] = wall_clock,
        only: Callable[[Stream], bool] = lambda _: True,
    ) -> None:
        """`only` picks the partitions of a reader that shares the topics with others."""
        self._only = only
        self._sources = dict(sorted(sources.items()))
        self._wall_clock = clock
        self._now = clock()
        # Kept for topics that are missing or no longer named, too, so that none is ever read twice.
        self._saved = {
            stream: place._replace(arrival=min(place.arrival, self._now))
            for stream, place in from_positions(positions).items()
        }
        self._positions = positions
        self._replacements = Replacements(positions)
        self._network = Network(settings)
        self._metadata = Metadata(self._network, self._sources.values())
        self._fetcher = Fetcher(self._network, self._clock)
        self._merge = Merge(
            task, lambda stream: (self._readers[stream.name][0], stream.name, stream.partition)
        )
        self._released_to = self._merge.positions
        self._group = Group(self._network, name) if (name := settings.group_of(task)) else None
        self._layout = self._whole_layout = TopicLayout({}, frozenset(), {})
        self._absences: dict[int, str | None] = {}
        self._readers: dict[str, list[int]] = {}
        """The sources that read each topic."""
        self._progress = Progress.BLOCKED
        self._stalled = False
        self._gaps: list[Gap] = []
        self._incidents: list[tuple[int, str]] = []

    def poll(self, timeout: float) -> Batch:
        deadline, before = time.monotonic() + timeout, self._progress
        while True:
            problems = self._step()
            # Other partitions wait for an unreadable one, so that the history is that of an undisturbed run.
            released = [] if problems else self._merge.release()
            self._fetcher.request(self._merge.appetite, self._merge.ahead)
            watermark = self._judge(problems, released)
            if self._progress is Progress.LIVE and not released:
                self._report(News(losses=[*self._replacements.losses_at_the_end(self._now)]))
            now = time.monotonic()
            if released or self._gaps or self._progress != before or now >= deadline:
                return self._batch(released, problems, watermark)
            tick = _TICK_WHILE_LIVE if self._progress is Progress.LIVE else _TICK
            self._network.wait(min(deadline, self._fetcher.due, now + tick) - now)

    def checkpointed(self, positions: Positions) -> None:
        if self._group:
            offsets = {
                stream: place.offset
                for stream, place in from_positions(positions).items()
                if (partition := self._layout.partitions.get(stream)) and partition.log_id == place.topic_id
            }
            self._group.commit(offsets, self._metadata.broker)

    def close(self) -> None:
        if self._group:
            self._group.close(self._metadata.broker)
        self._network.close()
        self._merge.discard()

    def _clock(self) -> int:
        """It stands still while the wall clock makes up a step back, so new records keep their turn."""
        self._now = max(self._now, self._wall_clock())
        return self._now

    def _step(self) -> dict[str, str]:
        """Take in what the brokers have answered. Returns why each unreadable topic is so."""
        self._report(self._fetcher.collect())
        self._metadata.refresh(hurry=self._fetcher.is_confused() or any(self._absences.values()))
        if self._metadata.layout and self._metadata.layout is not self._whole_layout:
            whole = self._whole_layout = self._metadata.layout
            self._follow(
                replace(whole, partitions={s: p for s, p in whole.partitions.items() if self._only(s)})
            )
        if self._group:
            self._group.resume(self._metadata.broker)
        return self._fetcher.problems() | self._layout.withheld

    def _follow(self, layout: TopicLayout) -> None:
        old, self._layout = self._layout, layout
        self._absences = {index: layout.absence(source) for index, source in self._sources.items()}
        for topic in {*layout.topics, *layout.withheld} - self._readers.keys():
            self._readers[topic] = [index for index, source in self._sources.items() if reads(source, topic)]
        for stream in old.partitions.keys() - layout.partitions.keys():
            self._merge.close(stream)
        for stream, partition in layout.partitions.items():
            if stream not in old.partitions or old.partitions[stream].log_id != partition.log_id:
                self._merge.open(stream, self._saved.get(stream))
        self._notice_replacements(layout)
        grown = {stream.name for stream in layout.partitions.keys() - old.partitions.keys()} & old.topics
        deleted = old.topics - layout.topics - layout.withheld.keys()
        streams = [*self._fetcher.cursors, *layout.partitions]
        self._fetcher.assign(layout, {stream: self._saved.get(stream) for stream in streams})
        incidents = [(topic, "partitions_added") for topic in grown] + [(t, "topic_deleted") for t in deleted]
        self._report(News(incidents=incidents))

    def _notice_replacements(self, layout: TopicLayout) -> None:
        cursors = self._fetcher.cursors
        places: defaultdict[str, list[Position]] = defaultdict(list)
        for stream, place in (self._saved | {s: cursor.position for s, cursor in cursors.items()}).items():
            places[stream.name].append(place)
        for topic, partition in {stream.name: each for stream, each in layout.partitions.items()}.items():
            if places[topic] and all(map(partition.replaces, places[topic])):
                behind = [cursor.behind for stream, cursor in cursors.items() if stream.name == topic]
                self._replacements.begin(
                    topic, places[topic], read_to_its_end=bool(behind) and not any(behind)
                )
                self._report(News(incidents=[(topic, "topic_recreated")]))

    def _report(self, news: News) -> None:
        for fetched in news.fetched:
            self._merge.add(fetched)
        # Each partition of a deleted topic tells the same story.
        for loss in {loss.message: loss for loss in news.losses}.values():
            self._gaps += [Gap(source, loss.message, loss.until) for source in self._readers[loss.topic]]
        for topic, incident in news.incidents:
            self._incidents += [(source, incident) for source in self._readers[topic]]

    def _judge(self, problems: dict[str, str], released: list[tuple[Stream, Chunk]]) -> int | None:
        """Set the progress, and return the watermark."""
        if problems and not self._stalled:
            self._report(News(incidents=[(topic, "unreadable") for topic in problems]))
        self._stalled = bool(problems)
        now = self._clock()
        live = bool(self._layout.topics) and self._merge.is_live(now)
        blocked = problems or not (self._layout.topics or released)
        watermark = None if blocked else self._merge.advance_watermark(now, live)
        self._progress = (
            Progress.BLOCKED if watermark is None else Progress.LIVE if live else Progress.BACKLOG
        )
        return watermark

    def _batch(
        self, released: list[tuple[Stream, Chunk]], problems: dict[str, str], watermark: int | None
    ) -> Batch:
        parts = self._parts(released)
        for topic in self._replacements.read_before.keys() & {stream.name for stream, _ in released}:
            arrivals = np.concatenate([chunk.arrival for stream, chunk in released if stream.name == topic])
            losses = self._replacements.losses(topic, int(arrivals.min()), int(arrivals.max()))
            self._report(News(losses=[*losses]))
        if self._released_to is not self._merge.positions:
            self._released_to = self._merge.positions
            self._positions = to_positions(self._saved | self._released_to, self._replacements.read_before)
        gaps, incidents = tuple(self._gaps), tuple(self._incidents)
        self._gaps, self._incidents = [], []
        health = self._health(problems)
        return Batch(parts, self._positions, self._progress, watermark, health, gaps, incidents)

    def _parts(self, released: list[tuple[Stream, Chunk]]) -> tuple[tuple[int, Messages], ...]:
        chunks = defaultdict(list)
        for stream, chunk in released:
            for source in self._readers[stream.name]:
                chunks[source, self._replacements.read_before.get(stream.name, NO_TIME)].append(
                    (stream, chunk)
                )
        return tuple(
            (source, replace(gather(chunks[source, read_before]), read_before=read_before))
            for source, read_before in sorted(chunks)
        )

    def _health(self, problems: dict[str, str]) -> tuple[Health, ...]:
        lags = self._merge.lags()
        health = []
        for source in self._sources:
            topics = [topic for topic, sources in self._readers.items() if source in sources]
            known = [
                lag for topic in topics if topic not in problems and (lag := lags.get(topic, 0)) is not None
            ]
            problem = next((problems[topic] for topic in topics if topic in problems), None)
            if not self._layout.partitions:
                problem = self._metadata.problem or problem
            lag = sum(known) if topics and len(known) == len(topics) else None
            health.append(Health(source, lag, problem or self._absences.get(source)))
        return tuple(health)
