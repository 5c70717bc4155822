"""A worker's rhythm: how long it waits for messages, when it shows new counts, and when it rests."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_IDLE_SECONDS = 1.0
_IDLE_SECONDS_FOR_EACH_TASK = 0.2
"""Many tasks without news are shown less often, so that they leave the time to those with work."""
_LONGEST_IDLE_SECONDS = 10.0
_LONGEST_POLL_SECONDS = 2.0
_FRESH_SECONDS = 0.2
"""How soon new counts are shown, unless showing them would take more than its share of the time."""
_SHARE_FOR_SNAPSHOTS = 0.05
_SHARE_FOR_ALL_SNAPSHOTS = 0.2
_LEAST_REST_SECONDS = 0.002
_FILLING_SECONDS = 0.1
_WORTHWHILE_BATCH = 5_000


class Pace:
    def __init__(self, tasks: int) -> None:
        self.has_news = False
        """Whether anything has changed since the last snapshot."""
        self._share = min(_SHARE_FOR_SNAPSHOTS, _SHARE_FOR_ALL_SNAPSHOTS / tasks)
        self._idle = min(max(_IDLE_SECONDS, _IDLE_SECONDS_FOR_EACH_TASK * tasks), _LONGEST_IDLE_SECONDS)
        self._published = time.monotonic()
        self._pause = self._rest = 0.0

    @property
    def poll_seconds(self) -> float:
        return _FRESH_SECONDS if self.has_news else min(self._idle / 2, _LONGEST_POLL_SECONDS)

    @property
    def snapshot_is_due(self) -> bool:
        pause = max(self._pause, _FRESH_SECONDS if self.has_news else self._idle)
        return time.monotonic() - self._published >= pause

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """The more a snapshot costs, the later the next one is due."""
        started = time.thread_time()
        yield
        self._pause = (time.thread_time() - started) / self._share
        self._published, self.has_news = time.monotonic(), False

    def rest_when_behind(self, messages: int) -> float:
        """It waits outside its turn, ever longer while nothing comes, so the busy tasks get the turns."""
        self._rest = 0 if messages else min(2 * self._rest + _LEAST_REST_SECONDS, self._idle / 10)
        return self._rest

    def rest_when_live(self, messages: int) -> float:
        """Each batch has a fixed cost, so after a small one the next is left to fill."""
        return _FILLING_SECONDS if 0 < messages < _WORTHWHILE_BATCH else 0
