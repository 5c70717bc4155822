"""The requests that a task has accepted, on disk until a checkpoint holds their counts.

It is a SQLite file with one row for each request, so a request is stored whole or not at all.
"""

import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

import numpy as np

from mccmon.base.errors import Unavailable
from mccmon.base.time import wall_clock
from mccmon.settings.root import Settings
from mccmon.sources.push.body import Pieces

LENGTH = np.dtype("<i4")
_PAGE = 16_384
_KEPT = 2**19
"""Bytes of the newest requests that stay after they are counted, so that `check` has something to show."""
_SCHEMA = f"""
    PRAGMA page_size = {_PAGE};
    PRAGMA auto_vacuum = FULL;
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS identity (id INTEGER PRIMARY KEY, name TEXT);
    CREATE TABLE IF NOT EXISTS requests (
        number INTEGER PRIMARY KEY AUTOINCREMENT, source TEXT, time INTEGER,
        value_lengths BLOB, header_lengths BLOB, data BLOB
    );
"""
_SESSION = f"""
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = OFF;
    PRAGMA journal_size_limit = {2**24};
    PRAGMA wal_autocheckpoint = {2**23 // _PAGE};
"""
_OPENING = threading.Lock()
"""SQLite does not wait for a second connection that is setting up the same new file."""


class SpooledRequest(NamedTuple):
    """One request."""

    number: int
    """Counted from 1, without gaps."""
    source: str
    time: int
    value_lengths: bytes
    """A `LENGTH` for each message."""
    header_lengths: bytes
    """Likewise, or empty if no message has headers."""
    data: bytes
    """All the values, and then all the headers."""


class Spool:
    """One thread's connection to the file. Every method raises Unavailable where the disk fails it."""

    def __init__(self, settings: Settings, task: str) -> None:
        self.path = settings.state_dir / "spool" / f"{task}.sqlite"
        pushed = [source.push for source in settings.tasks[task].sources if source.push]
        self._capacity = int(max(push.max_spool for push in pushed))
        self._largest = int(max(push.max_body for push in pushed))
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        """The open file's inode. Writing on to one that was deleted would lose all that follows."""

    def append(self, source: str, values: Pieces, headers: Pieces) -> None:
        """When it returns, the messages would outlast a power cut."""
        lengths = (np.fromiter(map(len, pieces), LENGTH).tobytes() for pieces in (values, headers))
        with self._connected() as db:
            self._require_room(db)
            row = (source, wall_clock(), *lengths, b"".join([*values, *headers]))
            db.execute("INSERT INTO requests VALUES (NULL, ?, ?, ?, ?, ?)", row)

    def require_room(self) -> None:
        with self._connected() as db:
            self._require_room(db)

    def identity(self) -> str:
        """A name that differs for each file, since numbers start again in a spool that was deleted."""
        with self._connected() as db:
            return str(db.execute("SELECT name FROM identity").fetchone()[0])

    def shared_up_to(self, number: int, time: int) -> int:
        """The last request in common with a reader that has read up to this number, and none after this time.

        That is `number`, unless the file is an older copy, whose numbers were given out again.
        """
        select = """
            SELECT coalesce(
                (SELECT min(number) - 1 FROM requests WHERE number <= :number AND time > :time),
                (SELECT min(seq, :number) FROM sqlite_sequence),
                0
            )
        """
        with self._connected() as db:
            return int(db.execute(select, {"number": number, "time": time}).fetchone()[0])

    def after(self, number: int, most_bytes: int) -> tuple[list[SpooledRequest], bool]:
        """The requests that follow, and whether they are all."""
        entries, size = list[SpooledRequest](), 0
        select = "SELECT * FROM requests WHERE number > ? ORDER BY number"
        with self._connected() as db, closing(db.execute(select, (number,))) as rows:
            for entry in map(SpooledRequest._make, rows):
                if size >= most_bytes:
                    return entries, False
                entries.append(entry)
                size += len(entry.data)
        return entries, True

    def newest(self, source: str, messages: int) -> list[SpooledRequest]:
        """Enough requests to hold that many messages, oldest first. It creates no file."""
        if not self.path.exists():
            return []
        entries = []
        select = "SELECT * FROM requests WHERE source = ? ORDER BY number DESC"
        with self._connected() as db, closing(db.execute(select, (source,))) as rows:
            for entry in map(SpooledRequest._make, rows):
                entries.append(entry)
                if (messages := messages - len(entry.value_lengths) // LENGTH.itemsize) <= 0:
                    break
        return entries[::-1]

    def trim(self, counted: int) -> None:
        """Delete the requests up to this number, but for the newest few."""
        room = min(_KEPT, self._capacity // 8)
        select = "SELECT number, length(data) + length(value_lengths) + 64 FROM requests ORDER BY number DESC"
        with self._connected() as db:
            with closing(db.execute(select)) as rows:
                surplus = next((number for number, size in rows if (room := room - size) < 0), 0)
            db.execute("DELETE FROM requests WHERE number <= ?", (min(counted, surplus),))

    def close(self) -> None:
        if self._db is not None:
            with suppress(sqlite3.Error):
                self._db.close()
        self._db = None

    def _require_room(self, db: sqlite3.Connection) -> None:
        if db.execute("PRAGMA page_count").fetchone()[0] * _PAGE + self._largest > self._capacity:
            raise Unavailable(
                f"The spool {self.path} is full, so events are refused until the next checkpoint. "
                "If that lasts, see why checkpoints fail, or raise `push.max_spool`."
            )

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _OPENING:
            db = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
            db.executescript(_SCHEMA + _SESSION)
            db.execute("INSERT OR IGNORE INTO identity VALUES (1, ?)", (secrets.token_hex(8),))
        self._inode = self.path.stat().st_ino
        return db

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._db is None or not self.path.exists() or self.path.stat().st_ino != self._inode:
                self.close()
                self._db = self._open()
            yield self._db
        except (sqlite3.Error, OSError) as error:
            self.close()
            raise Unavailable(
                f"The spool {self.path} cannot be used ({error}). Check the disk and its permissions."
            ) from None
