"""Lists the files of a source, as often as their number allows, and says which have changed."""

import heapq
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import NamedTuple, TypeAlias

from mccmon.base.time import MILLISECOND
from mccmon.sources.files.paths import matching

Identity: TypeAlias = tuple[int, int]
"""A device and an inode, which stay the same when a file is renamed."""

_FEW = 32
# Looking at a file takes some 10 µs, so an idle source costs a few thousandths of a core.
_REST_PER_FILE = 3 * MILLISECOND
_REST_PER_FILE_WHEN_BUSY = MILLISECOND // 5
_ROTATION = re.compile(r"([.-]\d[\d_-]*)?(\.gz)?$")


@dataclass(frozen=True, slots=True)
class Stamp:
    """What the file system says of a file. Its content is looked at only when this changes."""

    device: int
    inode: int
    size: int
    modified: int
    """In nanoseconds."""

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)

    @property
    def written(self) -> int:
        """`modified`, in the unit of every other time."""
        return self.modified // 1_000

    @property
    def identity(self) -> Identity:
        return self.device, self.inode


class Listed(NamedTuple):
    path: str
    stamp: Stamp
    stray: bool = False
    """Whether it is outside the glob, and listed only because a file inside may have been rotated to it."""


def stamps(paths: Iterable[str]) -> dict[str, Stamp]:
    """Of those paths that are files."""
    found = {}
    for path in paths:
        with suppress(OSError):
            if stat.S_ISREG((status := os.stat(path)).st_mode):  # noqa: PTH116
                found[path] = Stamp.of(status)
    return found


def unrotated(path: str) -> str:
    """`events.jsonl`, for `events.jsonl.2.gz`."""
    return _ROTATION.sub("", path, count=1)


def stem(path: str) -> str:
    """`events`, for `events.jsonl` and for `events.jsonl.2.gz`."""
    return PurePath(unrotated(PurePath(path).name)).stem


def possible_stems(path: str) -> set[str]:
    """The stems of what this may be a rotated copy of: `events`, for `events-0501.jsonl`."""
    name = PurePath(path).name
    return {name[: end.start()] for end in re.finditer(r"[._-]|$", name)}


class DiskWatch:
    """Between full listings, it looks only at the strays, the newest files and their folders."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.files: dict[Identity, Listed] = {}
        self._listed = 0
        self._newest: list[Identity] = []
        self._strays: list[Identity] = []
        self._folders: dict[Path, int] = {}

    @property
    def empty(self) -> bool:
        return not self._newest

    def recent(self) -> Iterator[Listed]:
        """The newest files and the strays."""
        return (self.files[identity] for identity in self._newest + self._strays)

    def look(self, now: int) -> set[Identity]:
        """Bring `files` up to date. Gives those that have come, changed or gone."""
        count, rested = len(self.files) - len(self._strays), abs(now - self._listed)
        if count <= _FEW or rested >= count * _REST_PER_FILE:
            return self.relist(now)
        if rested >= count * _REST_PER_FILE_WHEN_BUSY and self._folders != _times(self._folders):
            return self.relist(now)
        before = {file.stamp.identity: file for file in self.recent()}
        seen = stamps(file.path for file in before.values())
        if {path: stamp.identity for path, stamp in seen.items()} != {f.path: i for i, f in before.items()}:
            return self.relist(now)
        self.files |= {identity: file._replace(stamp=seen[file.path]) for identity, file in before.items()}
        return {identity for identity, file in before.items() if file != self.files[identity]}

    def relist(self, now: int, rotated: Collection[str] = ()) -> set[Identity]:
        """The same by a full listing. From now on it includes what may be copies of the `rotated` paths."""
        folders = _times(self._folders)  # First, so that a file made during the listing is not missed.
        inside = {s.identity: Listed(path, s) for path, s in stamps(matching(self.pattern)).items()}
        near = stamps([*(self.files[identity].path for identity in self._strays), *_named_after(rotated)])
        beside = {s.identity: Listed(p, s, stray=True) for p, s in near.items() if s.identity not in inside}
        self._newest, self._strays, self._listed = _newest(inside), _newest(beside), now
        before, self.files = self.files, inside | {identity: beside[identity] for identity in self._strays}
        parents = {folder for identity in self._newest for folder in Path(inside[identity].path).parents[:2]}
        self._folders = {folder: folders.get(folder, 0) for folder in parents}
        return {i for i in before.keys() | self.files.keys() if before.get(i) != self.files.get(i)}


def _newest(files: dict[Identity, Listed]) -> list[Identity]:
    return heapq.nlargest(_FEW, files, key=lambda identity: files[identity].stamp.modified)


def _named_after(paths: Collection[str]) -> list[str]:
    """The files beside these that are named like rotated copies of them."""
    stems, found = set(map(stem, paths)), []
    for folder in {Path(path).parent for path in paths}:
        with suppress(OSError):
            found += [str(other) for other in folder.iterdir() if stems & possible_stems(other.name)]
    return found


def _times(folders: Iterable[Path]) -> dict[Path, int]:
    times = dict.fromkeys(folders, 0)
    for folder in times:
        with suppress(OSError):
            times[folder] = folder.stat().st_mtime_ns
    return times
