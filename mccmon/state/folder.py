"""The state folder, which belongs to one process at a time."""

import fcntl
from collections.abc import Collection
from pathlib import Path

from mccmon.base.errors import Failure
from mccmon.state.sqlite import SqliteStore

_SUFFIX = ".sqlite"


class StateFolder:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = (path / "lock").open("a")
        except OSError as error:
            raise Failure(f"{path}: {error.strerror}. Give a writable folder as `--state-dir`.") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise Failure(
                f"{path} is in use by another mccmon. Stop that one, or give this one its own `--state-dir`."
            ) from None

    def open(self, task: str) -> SqliteStore:
        return SqliteStore(self._file(task), task)

    def reset(self, task: str) -> None:
        self._file(task).unlink(missing_ok=True)

    def strays(self, tasks: Collection[str]) -> list[Path]:
        """The state of tasks that are not among these."""
        return sorted(file for file in self._path.glob(f"*{_SUFFIX}") if file.stem not in tasks)

    def close(self) -> None:
        self._lock.close()

    def _file(self, task: str) -> Path:
        return self._path / f"{task}{_SUFFIX}"
