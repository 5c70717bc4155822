"""Reads a task's spool, and trims it behind the checkpoints."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from mccmon.base.arrays import Ints
from mccmon.base.errors import BadInput, Unavailable
from mccmon.base.time import NO_TIME, wall_clock
from mccmon.settings.source import SourceSettings
from mccmon.sources.batch import Batch, Gap, Health, Messages, Positions, Progress, Spans, Stream
from mccmon.sources.push.access import token_of
from mccmon.sources.push.spool import LENGTH, Spool, SpooledRequest

_TICK = 0.1
_BATCH_BYTES = 8 * 2**20


class PushReader:
    """A `Reader`. While requests are being refused, the task's time stands still."""

    def __init__(self, spool: Spool, sources: Mapping[int, SourceSettings], positions: Positions) -> None:
        for source in sources.values():
            token_of(source)
        self._spool = spool
        self._sources = sources
        self._identity: str | None = positions.get("spool")
        self._number: int = positions.get("request", 0)
        self._time: int = positions.get("time", NO_TIME)
        """The time of the latest request that was read."""
        self._fits = False
        """Whether the position is known to be one in this spool."""
        self._counted: int | None = None
        """The number of the last request in a checkpoint, until the spool is trimmed to it."""
        self._watermark = NO_TIME

    def poll(self, timeout: float) -> Batch:
        deadline = time.monotonic() + timeout
        while True:
            batch = self._read()
            if batch.parts or batch.gaps or (left := deadline - time.monotonic()) <= 0:
                return batch
            time.sleep(min(_TICK, left))

    def checkpointed(self, positions: Positions) -> None:
        if positions.get("spool") == self._identity:
            self._counted = positions.get("request")

    def close(self) -> None:
        self._trim()
        self._spool.close()

    def _read(self) -> Batch:
        now, entries, whole, problem = wall_clock(), list[SpooledRequest](), False, None
        gaps = []
        try:
            identity = self._spool.identity()
            if identity != self._identity or not self._fits:
                same = identity == self._identity
                number = self._spool.shared_up_to(self._number, self._time) if same else 0
                if self._identity and (identity, number) != (self._identity, self._number):
                    gaps.append(self._gap("The spool was deleted or replaced", now))
                self._identity, self._number, self._counted, self._fits = identity, number, None, True
            self._trim()
            entries, whole = self._spool.after(self._number, _BATCH_BYTES)
            self._spool.require_room()
            for source in self._sources.values():
                token_of(source)
        except (Unavailable, BadInput) as error:
            problem = str(error)
        if entries and 0 < self._number < entries[0].number - 1:
            gaps.append(
                self._gap("The stored state is older than the spool's first request", entries[0].time)
            )
        self._number = entries[-1].number if entries else self._number
        self._time = max([self._time, *(entry.time for entry in entries)])
        if not problem:
            self._watermark = max(self._watermark, now if whole else min(now, entries[-1].time))
        return Batch(
            self._parts(entries),
            {"spool": self._identity, "request": self._number, "time": self._time},
            Progress.BLOCKED if problem else Progress.LIVE if whole else Progress.BACKLOG,
            None if problem else self._watermark,
            tuple(Health(index, 0 if whole else None, problem) for index in self._sources),
            tuple(gaps),
        )

    def _trim(self) -> None:
        if self._counted is not None:
            with suppress(Unavailable):  # It is tried again at the next poll.
                self._spool.trim(self._counted)
                self._counted = None

    def _gap(self, cause: str, until: int) -> Gap:
        return Gap(min(self._sources), f"{cause}, so pushed events may be lost. Send them again.", until)

    def _parts(self, entries: Sequence[SpooledRequest]) -> tuple[tuple[int, Messages], ...]:
        """Requests for a source that has since been renamed or removed go to the first."""
        indexes = {source.label: index for index, source in self._sources.items()}
        groups = defaultdict(list)
        for entry in entries:
            groups[indexes.get(entry.source, min(self._sources))].append(entry)
        return tuple((i, as_messages(group, self._sources[i].label)) for i, group in groups.items())


def as_messages(entries: Sequence[SpooledRequest], name: str) -> Messages:
    """A message's place is the number of its request, and its own number within that."""
    values = _lengths([entry.value_lengths for entry in entries])
    headers = _lengths([entry.header_lengths or bytes(len(entry.value_lengths)) for entry in entries])
    counts = np.array([len(entry.value_lengths) for entry in entries]) // LENGTH.itemsize
    request, firsts = np.arange(len(entries)).repeat(counts), counts.cumsum() - counts
    # Before a value lie all earlier values, and the headers of earlier requests. For headers it is mirrored.
    values_before, headers_before = values.cumsum() - values, headers.cumsum() - headers
    value = Spans(values_before + headers_before[firsts][request], values)
    header = Spans(
        headers_before + values.cumsum()[firsts + counts - 1][request], np.where(headers, headers, -1)
    )
    data = np.frombuffer(b"".join(entry.data for entry in entries), np.uint8)
    no_key = Spans(np.zeros_like(values), np.full_like(values, -1))
    times = np.array([entry.time for entry in entries])[request]
    streams = tuple(Stream(name, entry.number) for entry in entries)
    offset = np.arange(len(values)) - firsts[request] + 1
    return Messages(
        data, value, no_key, header, times, np.maximum.accumulate(times), offset, request, streams
    )


def _lengths(blobs: Sequence[bytes]) -> Ints:
    return np.frombuffer(b"".join(blobs), LENGTH).astype(np.int64)
