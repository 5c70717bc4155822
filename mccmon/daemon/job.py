"""One task's workers, one after another: a worker that fails is replaced, ever less often."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from mccmon.base.errors import Failure
from mccmon.daemon.logs import task_log
from mccmon.snapshot import Stoppage, TaskSnapshot
from mccmon.sources.batch import Progress

HUNG_SECONDS = 120
"""No one turn of work takes this long, not even a checkpoint that rewrites the whole join."""
FIRST_RETRY_SECONDS = 5
_LONGEST_RETRY_SECONDS = 300
_HUNG = Stoppage(f"It has done no work for over {HUNG_SECONDS} s. Restart mccmon.", hung=True)


class Running(Protocol):
    """A task at work in a thread of its own."""

    error: Exception | None
    """What ended it."""

    @property
    def heartbeat(self) -> float:
        """`time.monotonic()` at its last turn of work."""

    @property
    def serving(self) -> bool:
        """Whether it is past starting and restoring."""

    @property
    def snapshot(self) -> TaskSnapshot | None:
        """None until then, and where another member of a cluster exports the task."""

    @property
    def ready(self) -> bool:
        """Whether the task has caught up since this worker started."""

    def start(self) -> None: ...

    def save(self) -> None:
        """Write a checkpoint now, and wait for it. If that fails it raises `Failure`, and works on."""

    def stop(self) -> None:
        """Ask it to write a last checkpoint and end."""

    def is_alive(self) -> bool: ...


def is_hung(worker: Running) -> bool:
    return worker.serving and not worker.error and time.monotonic() - worker.heartbeat > HUNG_SECONDS


class Job:
    """The supervisor's thread calls its methods. Any thread may read its properties."""

    def __init__(self, name: str, hire: Callable[[], Running], stand_in: TaskSnapshot | None = None) -> None:
        """`stand_in` is shown until the worker has restored the task, so that firing alerts stay firing."""
        self.name = name
        self.failure: Exception | None = None
        """Why the last worker ended, until another has caught up."""
        self._hire = hire
        self._stand_in = stand_in
        self._log = task_log(name)
        self._pause = self._retry_at = 0.0
        self._was_hung = False
        self._blocked: tuple[TaskSnapshot, TaskSnapshot] | None = None
        self._start()

    @property
    def started(self) -> bool:
        """Whether there is anything to say of it yet."""
        return self.worker.serving or bool(self.stoppage)

    @property
    def stoppage(self) -> Stoppage | None:
        if is_hung(self.worker):
            return _HUNG
        if (error := self.worker.error or self.failure) is None:
            return None
        # The words of an error that nobody foresaw might quote data or a secret, so they are not served.
        return Stoppage(str(error) if isinstance(error, Failure) else f"{type(error).__name__}. See the log.")

    @property
    def snapshot(self) -> TaskSnapshot | None:
        """The same object until something changes. A task that has stopped never shows as caught up."""
        worker = self.worker
        last = worker.snapshot if worker.serving else self._stand_in
        if not (last and last.daemon and self.stoppage):
            return last
        if (blocked := self._blocked) is None or blocked[0] is not last:
            daemon = replace(last.daemon, progress=Progress.BLOCKED)
            self._blocked = blocked = last, replace(last, daemon=daemon)
        return blocked[1]

    def tend(self) -> None:
        """Log what has befallen the worker, and replace it if it has failed and the time has come."""
        worker, was_hung, self._was_hung = self.worker, self._was_hung, is_hung(self.worker)
        if self._was_hung and not was_hung:
            self._log.error("The task is hung. %s", _HUNG.reason)
        if worker.serving:
            self._stand_in = worker.snapshot
        if worker.error is None:
            if self.failure and worker.ready:
                self.failure, self._pause = None, 0
                self._log.info("The task works again.")
        elif worker.error is not self.failure:
            self._note_failure(worker.error)
        elif time.monotonic() >= self._retry_at:
            self._start()

    def _start(self) -> None:
        self.worker = self._hire()
        self.worker.start()

    def _note_failure(self, error: Exception) -> None:
        self.failure = error
        self._pause = min(max(2 * self._pause, FIRST_RETRY_SECONDS), _LONGEST_RETRY_SECONDS)
        self._retry_at = time.monotonic() + self._pause
        self._log.error(
            "The task has failed, and starts again from its last checkpoint in %d s. %s",
            self._pause,
            error,
            exc_info=None if isinstance(error, Failure) else error,
        )
