"""Follows the file sources of one task."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

from mccmon.base.errors import Failure
from mccmon.base.time import NEVER, wall_clock
from mccmon.events import Decoded
from mccmon.settings.source import SourceSettings
from mccmon.settings.task import Limits
from mccmon.sources.batch import Batch, Part, Positions, Progress, Rows
from mccmon.sources.files.cursor import files_of, read_file
from mccmon.sources.files.disk.follower import Follower
from mccmon.sources.files.options import ReadOptions
from mccmon.sources.files.overlap import Overlap
from mccmon.sources.files.paths import is_url
from mccmon.sources.files.problems import Problems
from mccmon.sources.files.watch import Stamp

_TICK = 0.1
_NO_STRAY_LINES = 10


class _Following(Protocol):
    """One source, on disk or in an object store."""

    problems: Problems
    progress: Progress

    @property
    def busy(self) -> bool: ...
    @property
    def positions(self) -> Mapping[str, Any]: ...
    def read(self, now: int) -> list[Part]: ...
    def refuse(self, part: Rows, problem: str) -> None: ...
    def close(self) -> None: ...


class FileReader:
    """A `Reader` and a `Rereader`."""

    def __init__(
        self,
        sources: Mapping[int, SourceSettings],
        positions: Positions,
        limits: Limits,
        clock: Callable[[], int] = wall_clock,
    ) -> None:
        self._clock = clock
        self._names = _position_names(sources)
        self._sources: dict[int, _Following] = {}
        self._overlaps: dict[int, Overlap] = {}
        for index, stored in _claim(self._names, sources, positions).items():
            self._overlaps[index] = Overlap(sources[index], map(sources.__getitem__, self._sources))
            self._sources[index] = _follow(sources[index].place, stored, int(limits.message_size))
        self._options = ReadOptions(limits.message_size)
        self._reread: dict[str, Stamp] = {}

    def poll(self, timeout: float) -> Batch:
        deadline, sources = time.monotonic() + timeout, self._sources.items()
        backfill = self._progress is Progress.BACKFILL
        while True:
            now = self._clock()
            parts = tuple((i, self._marked(i, part)) for i, source in sources for part in source.read(now))
            left = deadline - time.monotonic()
            if parts or backfill or any(source.busy for _, source in sources) or left <= 0:
                break
            time.sleep(min(_TICK, left))
        health = tuple(source.problems.health(index, source.busy) for index, source in sorted(sources))
        watermark = now if self._progress is Progress.LIVE else None
        return Batch(parts, self._positions, self._progress, watermark, health)

    def reread(self, name: str) -> Iterator[Part]:
        with suppress(Failure):  # Reading it in its turn will report that.
            before, self._reread = self._reread, files_of(name)
            if before != self._reread:
                yield from read_file(name, self._options)

    def refuse(self, source: int, part: Rows, problem: str) -> Positions:
        self._sources[source].refuse(part, problem)
        return self._positions

    def note_decoded(self, source: int, decoded: Decoded) -> None:
        """Lines that are all rejected are as bad as a file that cannot be read, until some line is of use."""
        problems = self._sources[source].problems
        if sum(each.count for each in decoded.rejections) < decoded.messages:
            problems.clear("lines")
        elif decoded.messages >= _NO_STRAY_LINES:
            first = decoded.rejections[0]
            message = f"All the latest lines are rejected. {first.place}: {first.detail}."
            problems.note("lines", message, self._clock())

    def checkpointed(self, positions: Positions) -> None:
        """Files need not be told."""

    def close(self) -> None:
        for source in self._sources.values():
            source.close()

    @property
    def _progress(self) -> Progress:
        return Progress.slowest(source.progress for source in self._sources.values())

    @property
    def _positions(self) -> Positions:
        return {self._names[index]: source.positions for index, source in self._sources.items()}

    def _marked(self, source: int, part: Part) -> Part:
        name = part.name if isinstance(part, Rows) else part.streams[0].name
        return replace(part, read_before=NEVER) if name in self._overlaps[source] else part


def _follow(pattern: str, stored: Mapping[str, Any], longest: int) -> _Following:
    if not is_url(pattern):
        return Follower(pattern, stored, longest)
    from mccmon.sources.files.objects.follower import BucketFollower  # Only object stores pay for pyarrow.

    return BucketFollower(pattern, stored, longest)


def _position_names(sources: Mapping[int, SourceSettings]) -> dict[int, str]:
    """By label, which outlasts a change of order. Two sources may share one."""
    seen: Counter[str] = Counter()
    names = {}
    for index, source in sources.items():
        seen[source.label] += 1
        names[index] = f"{source.label} #{seen[source.label]}"
    return names


def _claim(
    names: Mapping[int, str], sources: Mapping[int, SourceSettings], positions: Positions
) -> dict[int, Mapping[str, Any]]:
    """Each source's position, those that have been read longest first.

    A source whose glob or name was edited takes a position that has lost its name, so that it does not
    count the same files again.
    """
    claimed = {}
    for name, stored in positions.items():
        heirs = [index for index in names if names[index] == name] or [
            index for index in names if names[index] not in positions and index not in claimed
        ]
        for index in [index for index in heirs if is_url(sources[index].place) == ("objects" in stored)][:1]:
            claimed[index] = stored
    return claimed | {index: {} for index in names if index not in claimed}
