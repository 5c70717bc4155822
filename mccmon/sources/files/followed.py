"""One followed file: decides where reading takes up each time that the file has changed."""

import io
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mccmon.base.errors import BadInput
from mccmon.base.time import MINUTE, NEVER, SECOND
from mccmon.sources.batch import Messages, Rows
from mccmon.sources.files.bookmark import GZIP, SAMPLE, Bookmark
from mccmon.sources.files.cursor import Cursor, open_cursor, unreadable
from mccmon.sources.files.ledger import Entry, Ledger, Stamp
from mccmon.sources.files.likeness import compare, early_copy
from mccmon.sources.files.reading import Reading, Writer
from mccmon.sources.files.watch import stamp_of

_PAUSE = 2 * SECOND
"""After this long without a change, a copy or a gzip file is taken to be complete."""
_LONG_PAUSE = MINUTE
"""The same for an export, which may stall, and for a last CSV row without a line break."""
_LONGEST_WAIT = 5 * MINUTE
_RETRY = 5 * SECOND
_WRITE_BUFFER = 4096
_ALWAYS_CHECKED = 2**20
_CHECKED_PER_SECOND = 10 * 2**20


class Followed:
    def __init__(
        self, path: str, stamp: Stamp, ledger: Ledger, longest: int, entry: int | None = None
    ) -> None:
        self.path = path
        self.stamp = stamp
        self.entry = entry
        """Its number in the ledger, once it is clear whose content it holds."""
        self.stray = False
        """Whether it is outside the source's glob, so that it is read only as the rest of a known file."""
        self.due = NEVER if entry and ledger[entry].done and ledger[entry].stamp == stamp else 0
        """When it is next worth a look, if it does not change before."""
        self.overwritten = False
        """Set when it gives up its entry, until someone has looked for a copy."""
        self.problem: str | None = None
        self._ledger = ledger
        self._longest = longest
        self._file: io.BufferedReader | None = None
        self._cursor: Cursor | None = None
        self._writer = Writer.ACTIVE
        self._waiting_since: int | None = None

    @property
    def is_open(self) -> bool:
        return self._file is not None

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = self._cursor = None

    def verify(self) -> None:
        """Give up the entry if the file no longer starts with what was read. Gzip is left to `read`."""
        with suppress(OSError):  # Reading will report it.
            if self.entry and not _is_packed(file := self._open()):
                self._verify(file)

    def read(self, now: int) -> Messages | Rows | None:
        """The next batch. After None, `due` says when to ask again."""
        try:
            part = self._read(now)
            self.problem = None
            return part
        except BadInput as error:
            # Half a Parquet or gzip file is no problem while it is being written.
            patient = self._quiet(now) < _PAUSE or self._has_changed
            self.problem, self.due = (None, now + _PAUSE) if patient else (str(error), NEVER)
        except OSError as error:
            self.problem, self.due = unreadable(self.path, error), now + _RETRY
        self.close()
        return None

    @property
    def _has_changed(self) -> bool:
        return self.entry is not None and self._ledger[self.entry].stamp != self.stamp

    def _read(self, now: int) -> Messages | Rows | None:
        file = self._open()
        # Gzip is unpacked from its start on every visit, so visits are few and are not broken off.
        if not (packed := _is_packed(file)) or self._cursor is None:
            if packed and self._wait(now, _PAUSE):
                return None
            self._verify(file)
        if self.entry is None and not self._recognise(file, now):
            return None
        assert self.entry is not None
        entry, self._waiting_since = self._ledger[self.entry], None
        if entry.done:
            self.due = NEVER
            return None
        # A writer that stops at the end of its buffer has stopped in the middle of a line.
        may_end = self.stamp.size % _WRITE_BUFFER != 0
        writer = Writer.PAUSED if may_end and self._quiet(now) >= _LONG_PAUSE else Writer.ACTIVE
        if self._cursor is None or (writer is not self._writer and not packed):
            self._cursor = open_cursor(self.path, file, entry.bookmark, Reading(self._longest, writer))
        cursor, self._writer = self._cursor, writer
        if (part := cursor.read(now)) is not None:
            self._ledger[self.entry] = replace(entry, path=self.path, bookmark=cursor.bookmark)
            return part
        self._cursor, self.due = None, now + _PAUSE if self._has_changed else NEVER
        if not cursor.unfinished:
            self._ledger[self.entry] = replace(entry, path=self.path, done=True)
        elif may_end and writer is Writer.ACTIVE:
            self.due = now + _LONG_PAUSE - self._quiet(now)
        return None

    def _verify(self, file: io.BufferedReader) -> None:
        if self.entry is None or not self._has_changed:
            return
        entry, stamp, self._cursor = self._ledger[self.entry], self.stamp, None
        if not entry.bookmark.offset:  # Nothing was read, so it may yet turn out to be a known file.
            self._ledger.lose(self.entry)
            self.entry = None
            return
        # A correction in the middle of an export leaves both ends alike, so all of it is compared,
        # except in a large file that grows often: that is a log.
        pause = abs(stamp.modified - entry.stamp.modified) / 1e9
        is_log = stamp.size > max(entry.stamp.size, _ALWAYS_CHECKED + pause * _CHECKED_PER_SECOND)
        if (
            entry.bookmark.seems_to_fit(file)
            if is_log and not _is_packed(file)
            else entry.bookmark.fits(file)
        ):
            self._ledger[self.entry] = replace(entry, stamp=stamp, done=False)
        else:
            self._ledger.lose(self.entry, overwritten=True)
            self.entry, self.overwritten = None, True

    def _recognise(self, file: io.BufferedReader, now: int) -> bool:
        """Find the entry of a file that is new here, or say that it is too soon to tell."""
        likeness = compare(file, self.path, self.stamp, self._ledger)
        if likeness.longer and self._wait(now, _LONG_PAUSE):  # It may be on its way to becoming one of those.
            return False
        bookmark = Bookmark()
        if likeness.continues is not None:
            original = self._ledger[likeness.continues]
            if original.gone:
                self.entry = likeness.continues
                self._ledger[self.entry] = Entry(self.path, self.stamp, original.bookmark)
                return True
            if self._wait(now, _PAUSE, at_least=_PAUSE):  # The original may be about to go.
                return False
            if original.bookmark.offset >= SAMPLE:
                bookmark = original.bookmark
        if self.stray:
            self.due, self._waiting_since = NEVER, None
            return False
        if likeness.longer:
            bookmark = early_copy(file, self.path, self.stamp, likeness.longer) or bookmark
        self.entry = self._ledger.add(Entry(self.path, self.stamp, bookmark))
        return True

    def _wait(self, now: int, pause: int, at_least: int = 0) -> bool:
        """Whether to leave the file until its writer has paused for this long."""
        if self._waiting_since is None:
            self._waiting_since = now
        waited = now - self._waiting_since
        wait = min(max(pause - self._quiet(now), at_least - waited), _LONGEST_WAIT - waited)
        if wait > 0:
            self.due = now + wait
        return wait > 0

    def _quiet(self, now: int) -> int:
        return max(0, now - self.stamp.modified // 1_000)

    def _open(self) -> io.BufferedReader:
        file = self._file or Path(self.path).open("rb")  # noqa: SIM115
        stamp = stamp_of(os.fstat(file.fileno()))
        if self._file is None and stamp.identity != self.stamp.identity:
            file.close()
            raise OSError("it was replaced while being opened")
        self._file, self.stamp = file, stamp
        return file


def _is_packed(file: io.BufferedReader) -> bool:
    return os.pread(file.fileno(), len(GZIP), 0) == GZIP
