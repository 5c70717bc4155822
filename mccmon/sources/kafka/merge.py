"""Hands on many partitions' records in time order, and tells how far in time everything has been read.

The order is by arrival, then by the rank of the partition, then by offset. A record's *arrival* is its time,
made never to fall within its partition. Each *release* is the next stretch of that one order, so it does not
depend on how the records were fetched.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mccmon.base.time import NEVER, NO_TIME, SECOND
from mccmon.sources.batch import Stream
from mccmon.sources.kafka.budget import PROCESS, Backlog, Budget
from mccmon.sources.kafka.cursor import Fetched
from mccmon.sources.kafka.records import Chunk, Position

LIVE_WITHIN = 30 * SECOND
# How long after a partition was found to hold no more it is taken to be idle still.
_IDLE_FOR = 5 * SECOND


class _Limit(NamedTuple):
    """The last place in the order to release."""

    arrival: int
    rank: int
    most: int = NEVER
    """Of that partition's waiting records, at most this many."""


@dataclass(slots=True)
class _Queue:
    """One partition's records that have been fetched, and wait for their turn."""

    position: Position | None
    """After what has been released."""
    chunks: deque[Chunk] = field(default_factory=deque)
    records: int = 0
    size: int = 0
    recently_released: int = 0
    fetched: int = 0
    """The offset after what has been fetched."""
    arrival: int = NO_TIME
    """Of the last record fetched."""
    horizon: int = NO_TIME
    """No record that is yet to be fetched arrives before this."""
    ends: deque[tuple[int, int]] = field(default_factory=lambda: deque(maxlen=64))
    """End offsets not yet reached, each with the time it was seen at."""
    complete: int = NO_TIME
    """Everything that the partition held at this time has been released."""
    high_watermark: int | None = None
    at_end: bool = False
    """Whether all that it was last known to hold has been fetched."""

    def note_end(self, end: int, seen: int) -> None:
        while self.ends and self.ends[-1][0] >= end:
            self.ends.pop()
        if not self.ends or seen - self.ends[-1][1] >= SECOND:
            self.ends.append((end, seen))

    def skip_empty(self) -> None:
        """Move past chunks without records, and past the ends that this reaches."""
        while self.chunks and not self.chunks[0]:
            self.position = self.chunks.popleft().after
        while self.ends and self.position and self.ends[0][0] <= self.position.offset:
            self.complete = self.ends.popleft()[1]

    def take(self, arrival: int, most: int) -> list[Chunk]:
        """Remove at most `most` records, up to and including those of `arrival`."""
        taken = []
        while self.chunks and (
            count := min(most, int(self.chunks[0].arrival.searchsorted(arrival, "right")))
        ):
            chunk = self.chunks[0]
            if partly := count < len(chunk):
                chunk, self.chunks[0] = chunk.cut(count)
            else:
                self.chunks.popleft()
            taken.append(chunk)
            self.position, most = chunk.after, most - count
            self.records, self.size = self.records - count, self.size - chunk.size
            self.recently_released += chunk.size
            self.skip_empty()
            if partly:
                break
        return taken


class Merge:
    def __init__(self, task: str, order: Callable[[Stream], Any], budget: Budget = PROCESS) -> None:
        """`order` is the sort key of partitions, which decides between records of one arrival."""
        self.positions: dict[Stream, Position] = {}
        """After what has been released. Replaced, never changed."""
        self.ahead = budget.least
        """The bytes that this merge may fetch ahead, as of its last release."""
        self._task = task
        self._order = order
        self._budget = budget
        self._queues: dict[Stream, _Queue] = {}
        self._size = 0
        self._recently_released = 0
        self._watermark = self._released_until = NO_TIME
        self._moved = False

    def open(self, stream: Stream, position: Position | None) -> None:
        """Wait for this partition from now on. `position` matters only if it is new here."""
        if stream not in self._queues:
            start = position or Position(None, 0)
            self._queues[stream] = _Queue(position, fetched=start.offset, arrival=start.arrival)
            self._queues = {each: self._queues[each] for each in sorted(self._queues, key=self._order)}
            self._moved = True
        queue = self._queues[stream]
        queue.horizon, queue.complete, queue.high_watermark = queue.arrival, NO_TIME, None

    def close(self, stream: Stream) -> None:
        """No more will come from this partition. What it has brought is still released."""
        queue = self._queues[stream]
        queue.ends.clear()
        queue.horizon = queue.complete = NEVER
        queue.high_watermark, queue.at_end = 0, True

    def add(self, fetched: Fetched) -> None:
        queue = self._queues[fetched.stream]
        for chunk in fetched.chunks:
            queue.chunks.append(chunk)
            queue.fetched, queue.arrival = chunk.after.offset, chunk.after.arrival
            queue.records, queue.size = queue.records + len(chunk), queue.size + chunk.size
            self._size += chunk.size
            self._moved = True
        queue.at_end = queue.fetched >= fetched.end
        queue.horizon = max(queue.arrival, fetched.asked + _IDLE_FOR) if queue.at_end else queue.arrival
        queue.high_watermark = fetched.high_watermark
        queue.note_end(fetched.end, fetched.asked)
        queue.skip_empty()

    def appetite(self, stream: Stream) -> int:
        """The bytes to fetch for a partition now. A busy one gets a larger share."""
        budget, queue = self._budget, self._queues[stream]
        weight = queue.recently_released + budget.least
        total = self._recently_released + budget.least * len(self._queues)
        share = min(max(self.ahead * weight // (2 * total), budget.least), budget.most)
        # However crowded the process is, a partition at its end is asked, so that it is known to be there.
        allowed = self._size <= budget.held and (self.ahead or queue.at_end)
        return share if allowed and queue.size < share else 0

    def release(self) -> list[tuple[Stream, Chunk]]:
        """The next records that nothing unfetched can come before, by partition."""
        released = []
        if self._size:
            limit = self._safe_limit() if self._size <= self._budget.held else _Limit(NEVER, 0)
            limit = min(limit, self._moderate_limit())
            for rank, (stream, queue) in enumerate(self._queues.items()):
                if queue.chunks:
                    most = limit.most if rank == limit.rank else NEVER
                    released += [
                        (stream, chunk) for chunk in queue.take(limit.arrival - (rank > limit.rank), most)
                    ]
        if released:
            self._released_until = max(self._released_until, *(chunk.after.arrival for _, chunk in released))
            self._recount()
        if released or self._moved:
            self.positions = {
                stream: queue.position for stream, queue in self._queues.items() if queue.position
            }
            self._moved = False
        lag = sum(filter(None, self.lags().values()))
        self.ahead = self._budget.share(id(self), Backlog(self._task, self._size, lag))
        if not self._size and all(queue.at_end for queue in self._queues.values()):
            self.discard()
        return released

    def discard(self) -> None:
        """Give its share of the budget back."""
        self._budget.leave(id(self))

    def is_live(self, now: int) -> bool:
        """Whether every end offset that was seen 30 s ago has been released."""
        return all(queue.complete >= now - LIVE_WITHIN for queue in self._queues.values())

    def advance_watermark(self, now: int, live: bool) -> int | None:
        """The time up to which everything has been released. None until that is known."""
        self._watermark = max(self._watermark, self._released_until, now if live else NO_TIME)
        return None if self._watermark == NO_TIME else self._watermark

    def lags(self) -> dict[str, int | None]:
        """For each topic, how many offsets have not been released, where that is known."""
        lags: dict[str, int | None] = {}
        for stream, queue in self._queues.items():
            total = lags.get(stream.name, 0)
            if total is None or queue.high_watermark is None:
                lags[stream.name] = None
            else:
                lags[stream.name] = total + queue.records + max(0, queue.high_watermark - queue.fetched)
        return lags

    def _safe_limit(self) -> _Limit:
        return _Limit(*min((queue.horizon, rank) for rank, queue in enumerate(self._queues.values())))

    def _moderate_limit(self) -> _Limit:
        """Where a release of about the budgeted size ends, judged by every so many records."""
        queues = self._queues.values()
        waiting = sum(queue.records for queue in queues)
        records = self._budget.records * min(200, 100 + len(queues)) // 100
        wanted = max(1, min(records, self._budget.release * waiting // self._size))
        if waiting <= wanted:
            return _Limit(NEVER, 0)
        step = max(1, wanted // (4 * sum(queue.records > 0 for queue in queues)))
        samples, places = [], []
        for rank, queue in enumerate(queues):
            before = 0
            for chunk in queue.chunks:
                if before < wanted:
                    skipped = (step - 1 - before) % step
                    samples.append(chunk.arrival[skipped : wanted - before : step])
                    places.append((rank, before + skipped + 1))
                before += len(chunk)
        arrivals = np.concatenate(samples)
        if len(arrivals) < wanted // step:
            return _Limit(NEVER, 0)
        chosen = int(arrivals.argsort(kind="stable")[wanted // step - 1])
        starts = np.cumsum([0, *map(len, samples)])
        sample = int(starts.searchsorted(chosen, "right")) - 1
        rank, count = places[sample]
        return _Limit(int(arrivals[chosen]), rank, count + (chosen - int(starts[sample])) * step)

    def _recount(self) -> None:
        queues = self._queues.values()
        if self._recently_released > self._budget.ahead:
            for queue in queues:
                queue.recently_released //= 2
        self._size = sum(queue.size for queue in queues)
        self._recently_released = sum(queue.recently_released for queue in queues)
