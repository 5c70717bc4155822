"""Threads take turns at long computations.

At once they would each hold tens of megabytes, and gain little: numpy gives up the interpreter at nearly
every call, and a thread waits milliseconds to get it back. A scrape could then take minutes.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_LONGEST_TURN_SECONDS = 2.0
"""After that the next turn begins beside it, so a thread that hangs stops no other."""
_LONGEST_WAIT_SECONDS = 30.0
_POLL_SECONDS = 0.01


class _Turn:
    def __init__(self) -> None:
        self.begun, self.ended = threading.Event(), threading.Event()


class Turns:
    """First come, first served."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: _Turn | None = None
        self._rested_at = 0.0

    @contextmanager
    def to_read(self) -> Iterator[None]:
        with self._lock:
            before, self._last = self._last, (mine := _Turn())
        try:
            if before and before.begun.wait(_LONGEST_WAIT_SECONDS):
                before.ended.wait(_LONGEST_TURN_SECONDS)
            mine.begun.set()
            yield
        finally:
            mine.ended.set()

    @contextmanager
    def to_answer(self) -> Iterator[None]:
        """While others want turns, answers get at most half of the time, however many are asked for."""
        while time.monotonic() < self._rested_at and self._last and not self._last.ended.is_set():
            time.sleep(_POLL_SECONDS)
        with self.to_read():
            began = time.monotonic()
            yield
            self._rested_at = (now := time.monotonic()) + min(now - began, _LONGEST_TURN_SECONDS)


turns = Turns()
