"""One followed file: ties it to its entry in the registry, and reads on when its writer allows."""

import io
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mccmon.base.errors import BadInput
from mccmon.base.time import MINUTE, NEVER, NO_TIME, SECOND
from mccmon.sources.batch import Part
from mccmon.sources.files.cursor import FileCursor, open_cursor
from mccmon.sources.files.disk.registry import Entry, FileRegistry
from mccmon.sources.files.disk.resume import Relatives, replaced_export
from mccmon.sources.files.fingerprint import SAMPLE, Bookmark, is_gzip
from mccmon.sources.files.options import ReadOptions, Writer
from mccmon.sources.files.paths import shown, unreadable
from mccmon.sources.files.watch import DiskWatch, Listed, Stamp

_PAUSE = 2 * SECOND
"""After this long without a change, a copy or a gzip file is taken to be complete."""
_LONG_PAUSE = MINUTE
"""The same for an export, which may stall, and for a last CSV row without a line break."""
_LONGEST_WAIT = 5 * MINUTE
_RETRY = 5 * SECOND
_WRITE_BUFFER = 4096
_ALWAYS_CHECKED = 2**20
_CHECKED_PER_SECOND = 10 * 2**20


class FollowedFile:
    def __init__(
        self, listed: Listed, registry: FileRegistry, watch: DiskWatch, longest: int, number: int = 0
    ) -> None:
        self.listed = listed
        self.number = number
        """That of its entry in the registry, or 0 until it is clear whose content it holds."""
        self.due = NEVER
        """When to try it again, if it does not change before."""
        self.problem: str | None = None
        self.before = Bookmark()
        """Where the latest batch started."""
        self._registry = registry
        self._watch = watch
        self._longest = longest
        self._file: io.BufferedReader | None = None
        self._cursor: FileCursor | None = None
        self._writer = Writer.ACTIVE
        self._waiting_since: int | None = None
        self._refused_until = NO_TIME

    @property
    def is_open(self) -> bool:
        return self._file is not None

    @property
    def done(self) -> bool:
        return bool(self.number) and self._registry[self.number].done and not self._has_changed

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = self._cursor = None

    def forget(self) -> None:
        """The file has gone."""
        self.close()
        if self.number:
            self._registry.lose(self.number)
        self.number, self.due, self.problem = 0, NEVER, None

    def update(self, listed: Listed) -> None:
        """Take in a new name or stamp. A gzip file is checked only when it is read, after it has rested."""
        self.listed = listed
        with suppress(OSError):  # Reading will report it.
            if self._has_changed and not is_gzip(file := self._open()):
                self._check(file)

    def read(self, now: int) -> Part | None:
        """The next batch. After None, `due` says when to ask again."""
        if now < self._refused_until:
            self.due = self._refused_until
            return None
        self.due, self.problem = NEVER, None
        try:
            return self._read(now)
        except BadInput as error:
            # Half a Parquet or gzip file is no problem while it is being written.
            patient = self._quiet(now) < _PAUSE or self._has_changed
            self.problem, self.due = (None, now + _PAUSE) if patient else (str(error), NEVER)
        except OSError as error:
            self.problem, self.due = unreadable(self.listed.path, error), now + _RETRY
        self.close()
        return None

    def refuse(self, back_to: Bookmark, problem: str, now: int) -> None:
        """What was read from there on is of no use. It is read again once the file has changed."""
        self.close()
        self._registry[self.number] = replace(self._registry[self.number], bookmark=back_to, done=False)
        self.due, self.problem, self._refused_until = NEVER, problem, now + _RETRY

    @property
    def _has_changed(self) -> bool:
        return bool(self.number) and self._registry[self.number].stamp != self.listed.stamp

    def _read(self, now: int) -> Part | None:
        file, path = self._open(), shown(self.listed.path)
        # Gzip is unpacked from its start on every visit, so visits are few and are not broken off.
        if not (packed := is_gzip(file)) or self._cursor is None:
            if packed and self._wait(now, _PAUSE):
                return None
            if self._has_changed:
                self._check(file)
        if not (self.number or self._register(file, now)) or self.done:
            return None
        entry, self._waiting_since = self._registry[self.number], None
        # A writer that stops at the end of its buffer has stopped in the middle of a line.
        may_end = self.listed.stamp.size % _WRITE_BUFFER != 0
        writer = Writer.PAUSED if may_end and self._quiet(now) >= _LONG_PAUSE else Writer.ACTIVE
        if self._cursor is None or (writer is not self._writer and not packed):
            self._cursor = open_cursor(path, file, entry.bookmark, ReadOptions(self._longest, writer))
        cursor, self._writer = self._cursor, writer
        if (part := cursor.read(now)) is not None:
            self.before = entry.bookmark
            self._registry[self.number] = replace(entry, path=path, bookmark=cursor.bookmark)
            return replace(part, read_before=entry.read_before)
        self._cursor, self.due = None, now + _PAUSE if self._has_changed else NEVER
        if not cursor.unfinished:
            self._registry[self.number] = replace(entry, path=path, done=True)
        elif may_end and writer is Writer.ACTIVE:
            self.due = now + _LONG_PAUSE - self._quiet(now)
        return None

    def _check(self, file: io.BufferedReader) -> None:
        """The file has changed. It keeps its entry if it still fits the bookmark, and else is a new file."""
        entry, stamp, self._cursor = self._registry[self.number], self.listed.stamp, None
        # A correction in the middle of an export leaves both ends alike, so all of it is compared,
        # except in a large file that grows often: that is a log.
        pause = abs(stamp.modified - entry.stamp.modified) / 1e9
        is_log = stamp.size > max(entry.stamp.size, _ALWAYS_CHECKED + pause * _CHECKED_PER_SECOND)
        fits = entry.bookmark.fits_at_both_ends if is_log and not is_gzip(file) else entry.bookmark.fits
        if entry.bookmark.offset and fits(file):
            self._registry[self.number] = replace(entry, stamp=stamp, done=False)
        else:
            self._registry.lose(self.number, overwritten=True)
            self.number = 0

    def _register(self, file: io.BufferedReader, now: int) -> bool:
        """Give a new file its entry, unless it is too soon to tell whose content it holds."""
        path, stamp, stray = shown(self.listed.path), self.listed.stamp, self.listed.stray
        relatives = Relatives(file, path, stamp, self._registry)
        if relatives.longer and self._wait(now, _LONG_PAUSE):  # It may be on its way to becoming one of them.
            return False
        original = self._registry[relatives.furthest] if relatives.furthest else None
        if original and original.gone:
            self.number = relatives.furthest
            self._registry[self.number] = Entry(path, stamp, original.bookmark)
        elif original and self._wait(now, _PAUSE, at_least=_PAUSE):  # The original may be about to go.
            return False
        elif stray:  # It is read only as the rest of a file that has gone.
            self._waiting_since = None
        else:
            start = original.bookmark if original and original.bookmark.offset >= SAMPLE else Bookmark()
            start = relatives.end_of_early_copy() or start
            before = NO_TIME if start.offset else replaced_export(path, self._registry, self._watch.recent())
            self.number = self._registry.add(Entry(path, stamp, start, read_before=before))
        return bool(self.number)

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
        return max(0, now - self.listed.stamp.written)

    def _open(self) -> io.BufferedReader:
        file = self._file or Path(self.listed.path).open("rb")  # noqa: SIM115
        stamp = Stamp.of(os.fstat(file.fileno()))
        if stamp.identity != self.listed.stamp.identity:
            file.close()
            raise OSError("it was replaced while being opened")
        self._file, self.listed = file, self.listed._replace(stamp=stamp)
        return file
