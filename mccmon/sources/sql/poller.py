"""Polls one query again and again, in a thread of its own, so that no database holds up counting."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from queue import Full, Queue
from typing import TypeAlias

from mccmon.base.errors import Unavailable
from mccmon.base.time import NO_TIME, SECOND, spell_duration, wall_clock
from mccmon.settings.source import SourceSettings
from mccmon.sources.batch import Progress, Rows
from mccmon.sources.sql.overlap import QueryPosition
from mccmon.sources.sql.scan import Scanner

_RETRY_SECONDS = 5


@dataclass(frozen=True, slots=True)
class PollState:
    """How far one source has got, once all the rows that it sent so far are counted."""

    position: QueryPosition
    progress: Progress = Progress.BACKFILL
    due: int = NO_TIME
    """When the next poll starts. The watermark waits there until that poll is through."""
    problem: str | None = None

    def failed(self, problem: str) -> "PollState":
        return replace(self, progress=Progress.slowest([self.progress, Progress.BACKLOG]), problem=problem)


PollResult: TypeAlias = tuple["Poller", Rows | None, PollState] | Exception


class Poller(threading.Thread):
    def __init__(self, source: SourceSettings, state: PollState, results: Queue[PollResult]) -> None:
        super().__init__(name=source.label, daemon=True)
        self._scanner = Scanner(source, state.position)
        self._state = state
        self._results = results
        self._stopping = threading.Event()

    @property
    def silence(self) -> str | None:
        """The problem, if the thread is stuck in waiting for the database. Any thread may ask."""
        since, timeout = self._scanner.database.waiting_since, self._scanner.settings.timeout
        if since is None or time.monotonic() - since < timeout / SECOND:
            return None
        return (
            f"{self.name}: the database has not answered for {spell_duration(timeout)}. "
            "Check that it is up. If the query is slow, index the cursor or raise `timeout`."
        )

    def stop(self) -> None:
        """If it is waiting for the database, it ends when that answers."""
        self._stopping.set()

    def run(self) -> None:
        every = self._scanner.settings.every / SECOND
        retry = min(every, _RETRY_SECONDS)
        try:
            pause = retry if self._state.problem else 0
            while not self._stopping.wait(pause):
                self._poll()
                self._send((self, None, self._state))
                pause = retry if self._state.problem else every
        except Exception as error:  # The task's own thread raises it.
            self._send(error)

    def _poll(self) -> None:
        try:
            for rows, position in self._scanner.scan():
                self._state = replace(self._state, position=position, problem=None)
                if not self._send((self, rows, self._state)):
                    return
        except Unavailable as outage:
            self._state = self._state.failed(str(outage))
        else:
            due = wall_clock() + self._scanner.settings.every
            self._state = replace(self._state, progress=Progress.LIVE, due=due)

    def _send(self, result: PollResult) -> bool:
        """Wait for room. Returns False once it is told to stop."""
        while not self._stopping.is_set():
            with suppress(Full):
                self._results.put(result, timeout=0.1)
                return True
        return False
