"""The memory that fetched records may take while they wait, which all readers of a process share."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

_IDLE_SECONDS = 10
"""A reader that has not asked for this long is held up, and must not hold up the others."""


class Backlog(NamedTuple):
    task: str
    size: int
    """The bytes that the reader holds."""
    lag: int
    """The records that it has yet to hand on, as far as it knows."""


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
    worthwhile: int = 8 << 20
    """The least share of a long backlog. With less, the fixed cost of each batch outweighs its records."""
    held: int = 192 << 20
    """Past this many bytes in one reader, its oldest records go on without waiting for older ones."""
    _readers: dict[int, tuple[Backlog, float]] = field(default_factory=dict)
    """Those that have a backlog, or may have one, and when they said so."""

    def share(self, reader: int, backlog: Backlog) -> int:
        """The bytes that a reader may fetch ahead. For any thread.

        The tasks that lag least go first, as many as there is room for. So a long backlog never delays a task
        that is nearly live, and those that wait hold next to nothing. A task's readers, as in a cluster,
        wait for each other, so they go together.
        """
        self._readers[reader] = backlog, (now := time.monotonic())
        backlogs = [each for each, said in self._readers.copy().values() if now - said < _IDLE_SECONDS]
        sizes, lags = Counter[str](), Counter[str]()
        for each in backlogs:
            sizes[each.task] += each.size
            lags[each.task] += each.lag
        going, room = set(), self.ahead
        for task in sorted(lags, key=lambda task: (lags[task], task)):
            if room > 0:
                going.add(task)
                room -= max(sizes[task], self.worthwhile if lags[task] > self.records else 0)
        return self.ahead // sum(each.task in going for each in backlogs) if backlog.task in going else 0

    def leave(self, reader: int) -> None:
        """It has no backlog."""
        self._readers.pop(reader, None)


PROCESS = Budget()
