"""A look at a source's newest records, which leaves no trace in Kafka."""

import math
import time
from collections.abc import Iterator

import numpy as np

from mccmon.base.errors import Failure
from mccmon.base.time import wall_clock
from mccmon.settings.kafka import KafkaSettings
from mccmon.settings.source import SourceSettings
from mccmon.sources.batch import Messages, Stream
from mccmon.sources.kafka.budget import PROCESS
from mccmon.sources.kafka.fetcher import PATIENCE, Fetcher
from mccmon.sources.kafka.network import SILENT, Network
from mccmon.sources.kafka.records import Chunk, gather
from mccmon.sources.kafka.topics import Metadata, TopicLayout

_TICK = 0.05
_FETCH = 1 << 20
# Transaction markers take offsets too, and partitions are seldom equally busy.
_SURPLUS = 4


def newest_records(
    settings: KafkaSettings, source: SourceSettings, limit: int, timeout: float
) -> Iterator[Messages]:
    """Up to `limit` of the newest records. Raises Failure if the source cannot be read in time."""
    deadline = time.monotonic() + timeout
    network = Network(settings)
    try:
        chunks = _read_tails(network, _find(network, source, deadline), limit, deadline)
    finally:
        network.close()
    if chunks:
        yield gather(_newest(chunks, limit))


def _find(network: Network, source: SourceSettings, deadline: float) -> TopicLayout:
    metadata = Metadata(network, [source])
    while not (layout := metadata.layout):
        if metadata.problem or time.monotonic() >= deadline:
            raise Failure(metadata.problem or metadata.describe(SILENT))
        network.wait(_TICK)
        metadata.refresh()
    if problem := next(iter(layout.withheld.values()), layout.absence(source)):
        raise Failure(problem)
    return layout


def _read_tails(
    network: Network, layout: TopicLayout, limit: int, deadline: float
) -> list[tuple[Stream, Chunk]]:
    fetcher = Fetcher(network, wall_clock)
    tail = math.ceil(_SURPLUS * limit / len(layout.partitions))
    fetcher.assign(layout, dict.fromkeys(layout.partitions), tail)
    unread, ends, chunks = set(layout.partitions), dict[Stream, int](), []
    while unread and time.monotonic() < deadline and not fetcher.problems():
        fetcher.request(lambda stream: _FETCH if stream in unread else 0, PROCESS.ahead)
        network.wait(_TICK)
        for fetched in fetcher.collect().fetched:
            chunks += [(fetched.stream, chunk) for chunk in fetched.chunks if chunk]
            if fetcher.cursors[fetched.stream].position.offset >= ends.setdefault(
                fetched.stream, fetched.end
            ):
                unread.discard(fetched.stream)
    if problems := fetcher.problems(patience=PATIENCE if chunks else 0):
        raise Failure(next(iter(problems.values())))
    return chunks


def _newest(chunks: list[tuple[Stream, Chunk]], limit: int) -> list[tuple[Stream, Chunk]]:
    owners = np.repeat(np.arange(len(chunks)), [len(chunk) for _, chunk in chunks])
    too_old = np.concatenate([chunk.arrival for _, chunk in chunks]).argsort(kind="stable")[:-limit]
    dropped = np.bincount(owners[too_old], minlength=len(chunks)).tolist()
    return [
        (stream, chunk.cut(count)[1] if count else chunk)
        for (stream, chunk), count in zip(chunks, dropped, strict=True)
        if count < len(chunk)
    ]
