"""The SQL sources of one task, as one `Reader`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from queue import Empty, Queue

import msgspec
from xxhash import xxh3_64_hexdigest

from mccmon.base.time import NO_TIME, wall_clock
from mccmon.settings.source import SourceSettings
from mccmon.sources.batch import Batch, Health, Positions, Progress, Rows
from mccmon.sources.sql.overlap import QueryPosition
from mccmon.sources.sql.poller import Poller, PollResult, PollState

_AHEAD = 8
"""Chunks of rows that the pollers may be ahead of counting."""


class SqlReader:
    """A `Rereader`. A task's time stands still while one of its queries cannot be read."""

    def __init__(self, sources: Mapping[int, SourceSettings], positions: Positions) -> None:
        self._sources = sources
        self._keys = {index: _position_key(source) for index, source in sources.items()}
        self._states = {
            index: PollState(msgspec.convert(positions.get(key, {}), QueryPosition))
            for index, key in self._keys.items()
        }
        self._before_last_batch = {**self._states}
        self._watermark = NO_TIME
        self._results: Queue[PollResult] = Queue(_AHEAD)
        self._pollers = {
            index: Poller(sources[index], state, self._results) for index, state in self._states.items()
        }
        for poller in self._pollers.values():
            poller.start()

    def poll(self, timeout: float) -> Batch:
        self._before_last_batch = {**self._states}
        parts = tuple(self._take_results(timeout))
        # Rows may yet be refused, so what follows them shows only in the next batch.
        states = self._before_last_batch if parts else self._states
        health = tuple(
            Health(
                i, 0 if state.progress is Progress.LIVE else None, state.problem or self._pollers[i].silence
            )
            for i, state in states.items()
        )
        progress = Progress.slowest(state.progress for state in states.values())
        progress = Progress.BLOCKED if any(each.problem for each in health) else progress
        self._watermark = max(self._watermark, min(wall_clock(), *(state.due for state in states.values())))
        timed = progress in (Progress.LIVE, Progress.BACKLOG)
        return Batch(parts, self._positions(), progress, self._watermark if timed else None, health)

    def reread(self, name: str) -> Iterator[Rows]:
        """No table is searched for a date that explains others. `time_format` must say."""
        return iter(())

    def refuse(self, source: int, part: Rows, problem: str) -> Positions:
        self._pollers[source].stop()
        self._states[source] = self._before_last_batch[source].failed(problem)
        self._pollers[source] = Poller(self._sources[source], self._states[source], self._results)
        self._pollers[source].start()
        return self._positions()

    def checkpointed(self, positions: Positions) -> None:
        """A database is never written to."""

    def close(self) -> None:
        for poller in self._pollers.values():
            poller.stop()
        for poller in self._pollers.values():
            poller.join(1)

    def _take_results(self, timeout: float) -> Iterator[tuple[int, Rows]]:
        indexes = {poller: index for index, poller in self._pollers.items()}
        with suppress(Empty):
            for turn in range(_AHEAD):
                result = self._results.get(timeout=0 if turn else timeout)
                if isinstance(result, Exception):
                    raise result
                poller, rows, state = result
                if poller in indexes:  # Otherwise its rows were refused.
                    self._states[indexes[poller]] = state
                    if rows:
                        yield indexes[poller], replace(rows, time=wall_clock())

    def _positions(self) -> Positions:
        return {self._keys[i]: msgspec.to_builtins(state.position) for i, state in self._states.items()}


def _position_key(source: SourceSettings) -> str:
    """A position holds for one query and cursor. Any other starts from the first row."""
    assert source.sql is not None
    return f"{source.label} #{xxh3_64_hexdigest(source.sql.words.encode())}"
