"""The memory that fetched records may take while they wait, which all readers of a process share."""

import time
from dataclasses import dataclass, field

_IDLE_SECONDS = 30
"""Among many readers with backlogs, each waits seconds for its next turn."""


@dataclass(frozen=True, slots=True)
class Budget:
    """How much to hand on at once, and how much memory may wait for that."""

    records: int = 40_000
    """In one release, about. Up to twice as many where many partitions must each be cut."""
    release: int = 12 << 20
    """The bytes in one release, about."""
    ahead: int = 32 << 20
    """The bytes to fetch ahead, over all readers and partitions."""
    least: int = 32 << 10
    most: int = 4 << 20
    """The range of one partition's share of those. It gets at least one batch, however large."""
    worthwhile: int = 2 << 20
    """The least share of one reader. With less, the fixed cost of each batch would outweigh its records."""
    crowded: int = 96 << 20
    """Past this many bytes over all readers, only the reader that holds most goes on with its backlog."""
    held: int = 192 << 20
    """Past this many bytes in one reader, its oldest records go on without waiting for older ones."""
    _readers: dict[int, tuple[int, float]] = field(default_factory=dict)
    """By reader that has a backlog, or may have one: the bytes that it holds, and when it said so."""

    def share(self, reader: int, size: int) -> int:
        """The bytes that a reader may fetch ahead, now that it holds `size`. For any thread."""
        self._readers[reader] = size, (now := time.monotonic())
        readers = self._readers.copy().values()
        # Some reader must go on, or none would ever free anything. One that has stopped cannot be it.
        most = max(size for size, said in readers if now - said < _IDLE_SECONDS)
        if size < most and sum(size for size, _ in readers) > self.crowded:
            return 0
        return max(self.ahead // len(readers), min(self.worthwhile, self.ahead))

    def leave(self, reader: int) -> None:
        """It has no backlog."""
        self._readers.pop(reader, None)


PROCESS = Budget()
