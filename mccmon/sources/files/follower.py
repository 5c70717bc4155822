"""Follows the files of one glob as they appear, grow, are rotated and go."""

from collections.abc import Mapping
from typing import Any

from mccmon.base.time import NEVER
from mccmon.sources.batch import Messages, Rows
from mccmon.sources.files.cursor import missing, unreadable
from mccmon.sources.files.followed import Followed
from mccmon.sources.files.ledger import Ledger, Stamp
from mccmon.sources.files.watch import Watch, newest, rotations, stamps

_MOST_OPEN = 16
_SMALL_FILES_AT_ONCE = 64
_SMALL = 2**16


class Follower:
    """Files are told apart by inode, so a renamed file is the same file."""

    def __init__(self, pattern: str, stored: Mapping[str, Any], longest: int) -> None:
        self.ledger = Ledger(stored)
        self._watch = Watch(pattern)
        self._longest = longest
        self._files = {
            entry.stamp.identity: Followed(entry.path, entry.stamp, self.ledger, longest, number)
            for number, entry in self.ledger.present()
        }
        self._strays: dict[str, Stamp] = {}
        """Files outside the glob, to which one inside it may have been rotated."""
        self._leaving: list[Followed] = []
        """Files that were moved away or deleted, but are still open and so can be finished."""
        self._queue: list[Followed] = []
        """The files to read now, the oldest last."""
        self._due = 0
        self._open: dict[Followed, None] = {}
        self._problems: dict[Followed | None, str] = {}

    @property
    def busy(self) -> bool:
        return bool(self._queue or self._leaving) or not self._due

    @property
    def problem(self) -> str | None:
        return next(iter(self._problems.values()), None)

    def read(self, now: int) -> list[Messages | Rows]:
        """One batch of a large file, or several small files."""
        try:
            self._look(now)
        except OSError as error:
            self._problems[None] = unreadable(self._watch.pattern, error)
            self._due = self._due or now
        parts = []
        for _ in range(_SMALL_FILES_AT_ONCE):
            if not (queue := self._leaving or self._queue):
                break
            file = queue[-1]
            part = file.read(now)
            self._note(file)
            if file.overwritten:
                self._due = 0
            if part is not None:
                parts.append(part)
                if file.entry and self.ledger[file.entry].bookmark.offset > _SMALL:
                    break
            elif queue is self._leaving:
                self._forget(queue.pop())
            else:
                self._due = min(self._due, queue.pop().due)
        return parts

    def close(self) -> None:
        for file in self._open:
            file.close()

    def _look(self, now: int) -> None:
        changed = self._watch.look(now)
        strays = stamps(self._strays)
        if changed or now >= self._due or strays != self._strays:
            self._strays = strays
            self._catch_up(now)
        self._problems.pop(None, None)
        if not self._watch.files:
            self._problems[None] = missing(self._watch.pattern)

    def _catch_up(self, now: int) -> None:
        """Bring the files in line with the listing, and queue those that are due."""
        if lost := self._match():
            self._watch.relist(now)
            beside = self._strays | rotations(lost)
            inside = {stamp.identity for stamp in self._watch.files.values()}
            self._strays = newest({p: stamp for p, stamp in beside.items() if stamp.identity not in inside})
            self._match()
            for identity in self._files.keys() - inside - {s.identity for s in self._strays.values()}:
                file = self._files.pop(identity)
                if file.is_open and file.entry:
                    self._leaving.append(file)
                else:
                    self._forget(file)
            for file in self._files.values():
                if file.entry is None:  # It may fit what has just been lost.
                    file.due = 0
        due = [file for file in self._files.values() if file.due <= now]
        self._queue = sorted(due, key=lambda file: (file.stamp.modified, file.path), reverse=True)
        self._due = min((file.due for file in self._files.values() if file.due > now), default=NEVER)

    def _match(self) -> list[str]:
        """Take in new names and stamps. Gives the paths whose content has gone elsewhere."""
        listing = self._strays | self._watch.files
        paths = {stamp.identity: path for path, stamp in listing.items()}
        lost = [file.path for identity, file in self._files.items() if identity not in paths]
        for identity, path in paths.items():
            stamp, stray = listing[path], path not in self._watch.files
            if (file := self._files.get(identity)) is None:
                file = self._files[identity] = Followed(path, stamp, self.ledger, self._longest)
            if (path, stamp, stray) != (file.path, file.stamp, file.stray):
                file.path, file.stamp, file.stray, file.due = path, stamp, stray, 0
                file.verify()
                self._note(file)
            if file.overwritten:
                file.overwritten = False
                lost.append(path)
        return lost

    def _forget(self, file: Followed) -> None:
        file.close()
        file.problem = None
        self._note(file)
        if file.entry:
            self.ledger.lose(file.entry)

    def _note(self, file: Followed) -> None:
        """Keep the file's problem, and keep the latest files open."""
        self._problems.pop(file, None)
        if file.problem:
            self._problems[file] = file.problem
        self._open.pop(file, None)
        if file.is_open:
            self._open[file] = None
        if len(self._open) > _MOST_OPEN:
            oldest = next((other for other in self._open if other not in self._leaving), file)
            oldest.close()
            del self._open[oldest]
