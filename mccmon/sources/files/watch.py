"""Lists the files of a source, as often as their number allows."""

import heapq
import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from mccmon.base.time import MILLISECOND
from mccmon.sources.files.cursor import matching
from mccmon.sources.files.ledger import Stamp, possible_stems, stem

_FEW = 32
# Looking at a file takes some 10 µs, so an idle source costs a few thousandths of a core.
_REST_PER_FILE = 3 * MILLISECOND
_REST_PER_FILE_WHEN_BUSY = MILLISECOND // 5


def stamp_of(status: os.stat_result) -> Stamp:
    return Stamp(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)


def stamps(paths: Iterable[str]) -> dict[str, Stamp]:
    """Of those paths that are files."""
    found = {}
    for path in paths:
        with suppress(OSError):
            if stat.S_ISREG((status := os.stat(path)).st_mode):  # noqa: PTH116
                found[path] = stamp_of(status)
    return found


def rotations(paths: Iterable[str]) -> dict[str, Stamp]:
    """The files beside these that are named like rotated copies of them."""
    stems = defaultdict(set)
    for path in paths:
        stems[Path(path).parent].add(stem(path))
    found: list[str] = []
    for folder, wanted in stems.items():
        with suppress(OSError):
            found += (str(other) for other in folder.iterdir() if wanted & possible_stems(other.name))
    return stamps(found)


def newest(files: Mapping[str, Stamp]) -> dict[str, Stamp]:
    return dict(heapq.nlargest(_FEW, files.items(), key=lambda file: file[1].modified))


class Watch:
    """Between full listings, it looks only at the newest files and at their folders."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.files: dict[str, Stamp] = {}
        self._listed = 0
        self._newest: list[str] = []
        self._folders: dict[Path, int] = {}

    def look(self, now: int) -> bool:
        """Bring `files` up to date, and say whether they changed."""
        count, rested = len(self.files), abs(now - self._listed)
        if count <= _FEW or rested >= count * _REST_PER_FILE:
            return self.relist(now)
        if rested >= count * _REST_PER_FILE_WHEN_BUSY and self._folders != _times(self._folders):
            return self.relist(now)
        seen = stamps(self._newest)
        if all(seen.get(path) == self.files[path] for path in self._newest):
            return False
        if any(path not in seen or seen[path].inode != self.files[path].inode for path in self._newest):
            return self.relist(now)
        self.files.update(seen)
        return True

    def relist(self, now: int) -> bool:
        before, self._listed = self.files, now
        folders = _times(self._folders)  # First, so that a file made during the listing is not missed.
        self.files = stamps(matching(self.pattern))
        if self.files != before:
            self._newest = [*newest(self.files)]
        parents = {folder for path in self._newest for folder in Path(path).parents[:2]}
        self._folders = {folder: folders.get(folder, 0) for folder in parents}
        return self.files != before


def _times(folders: Iterable[Path]) -> dict[Path, int]:
    times = dict.fromkeys(folders, 0)
    for folder in times:
        with suppress(OSError):
            times[folder] = folder.stat().st_mtime_ns
    return times
