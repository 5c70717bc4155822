"""Follows the files of one glob as they appear, grow, are rotated and go."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

from mccmon.base.errors import BadInput
from mccmon.base.time import NEVER
from mccmon.sources.batch import Part, Progress, Rows
from mccmon.sources.files.disk.followed import FollowedFile
from mccmon.sources.files.disk.registry import FileRegistry
from mccmon.sources.files.fingerprint import Bookmark
from mccmon.sources.files.paths import missing, unreadable
from mccmon.sources.files.problems import Problems
from mccmon.sources.files.watch import DiskWatch, Identity, Listed

_MOST_OPEN = 16
_SMALL_FILES_AT_ONCE = 256
_SMALL = 2**16


class Follower:
    """Queues each file that has changed, and reads the queue oldest first."""

    def __init__(self, pattern: str, stored: Mapping[str, Any], longest: int) -> None:
        self.problems = Problems()
        self.progress = Progress.BACKFILL
        self._registry = FileRegistry(stored)
        self._watch = DiskWatch(pattern)
        self._longest = longest
        self._files = {
            entry.stamp.identity: FollowedFile(
                Listed(entry.path, entry.stamp), self._registry, self._watch, longest, n
            )
            for n, entry in self._registry.present()
        }
        self._changed = set(self._files)
        self._queue: OrderedDict[FollowedFile, None] = OrderedDict()
        self._waiting: set[FollowedFile] = set()
        """Files that are to be tried again even if they do not change."""
        self._open: dict[FollowedFile, None] = {}
        self._handed: dict[tuple[str, int], tuple[FollowedFile, Bookmark]] = {}
        """By name and first row, the tables of the last `read`, with their files and the bookmarks before."""
        self._visited: dict[FollowedFile, None] = {}

    @property
    def busy(self) -> bool:
        return bool(self._queue or self._registry.emptied)

    @property
    def positions(self) -> Mapping[str, Any]:
        return self._registry.stored

    def read(self, now: int) -> list[Part]:
        """One batch of a large file, or several small files."""
        self._accept()
        try:
            self._look(now)
            self.problems.of_source = missing(self._watch.pattern) if self._watch.empty else None
        except OSError as error:
            self.problems.of_source = unreadable(self._watch.pattern, error)
        except BadInput as error:
            self.problems.of_source = str(error)
        parts: list[Part] = []
        for _ in range(_SMALL_FILES_AT_ONCE):
            if (file := next(iter(self._queue), None)) is None:
                break
            if (part := file.read(now)) is None:
                del self._queue[file]
                if self._files.get(file.listed.stamp.identity) is not file:
                    file.forget()
            self._note(file)
            if part is not None:
                parts.append(part)
                if isinstance(part, Rows):
                    self._handed[part.name, part.first] = file, file.before
                if self._registry[file.number].bookmark.offset > _SMALL:
                    break
        if not (parts or self.busy):
            self.progress = Progress.LIVE
        return parts

    def refuse(self, part: Rows, problem: str) -> None:
        file, before = self._handed[part.name, part.first]
        if file.number:
            file.refuse(before, problem, part.time)
            self._queue.pop(file, None)
            self._note(file)

    def close(self) -> None:
        for file in self._open:
            file.close()

    def _accept(self) -> None:
        """A file has no problem only once what it gave has not been refused, which is known a poll later."""
        for file in self._visited:
            if not file.problem:
                self.problems.clear(file)
                if file.number and self._registry[file.number].bookmark.offset:
                    self.problems.note_read(file.listed.stamp.written)
        self._visited.clear()
        self._handed.clear()

    def _look(self, now: int) -> None:
        self._changed |= self._watch.look(now)
        self._update(self._changed)
        due = {file for file in self._waiting if file.due <= now}
        vanished = [self._files[i] for i in self._changed if i not in self._watch.files and i in self._files]
        if lost := [*(file.listed.path for file in vanished), *self._registry.emptied]:
            self._registry.emptied.clear()
            self._changed |= self._watch.relist(now, rotated=lost)
            self._update(self._changed)
            due |= {file for file in self._files.values() if not file.number}  # They may fit what was lost.
        due |= {self._files[identity] for identity in self._changed if identity in self._files}
        self._changed.clear()
        for file in sorted(due, key=lambda file: (file.listed.stamp.modified, file.listed.path)):
            self._enqueue(file)

    def _update(self, identities: Iterable[Identity]) -> None:
        """Take in new names and stamps, so that all losses are known before any new file is judged."""
        for identity in identities:
            if listed := self._watch.files.get(identity):
                if identity not in self._files:
                    self._files[identity] = FollowedFile(listed, self._registry, self._watch, self._longest)
                self._files[identity].update(listed)
                self._note(self._files[identity])

    def _enqueue(self, file: FollowedFile) -> None:
        """A file that has gone can be finished if it is still open. It goes first, before any copy of it."""
        identity = file.listed.stamp.identity
        if not (listed := identity in self._watch.files):
            self._files.pop(identity, None)
        if (listed and not file.done) or (not listed and file.is_open and file.number):
            self._queue[file] = None
            self._queue.move_to_end(file, last=listed)
        elif not listed:
            self._queue.pop(file, None)
            file.forget()
            self._note(file)

    def _note(self, file: FollowedFile) -> None:
        """Keep track of the file's problem and its wait, and keep the latest files open."""
        self._visited[file] = None
        if file.problem:
            self.problems.note(file, file.problem, file.listed.stamp.written)
        self._waiting.discard(file)
        if file.due != NEVER and file not in self._queue:
            self._waiting.add(file)
        self._open.pop(file, None)
        if file.is_open:
            self._open[file] = None
        if len(self._open) > _MOST_OPEN:
            listed = (other for other in self._open if other.listed.stamp.identity in self._watch.files)
            (oldest := next(listed, file)).close()
            del self._open[oldest]
