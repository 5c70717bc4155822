"""Lets other threads read the join's entries while it goes on, without a lock or a copy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mccmon.base.arrays import Bools
from mccmon.base.errors import Unavailable
from mccmon.join import rules
from mccmon.join.records import CHANGE, CURSOR, Changes, Memory

_ENTRIES_AT_ONCE = 2**14


@dataclass(frozen=True)
class Remembered:
    """The entries that the join had at one moment. One that has been labelled since shows that label.

    It works as a seqlock does: the join only appends and updates in place, except when it sweeps. A reader
    checks after each stretch that no sweep has begun.
    """

    memory: Callable[[], Memory | None]
    """None once entries have moved, or the join is gone."""
    length: int
    whole_after: int
    """Up to this time, some pairs have no entry."""
    is_sampled: bool

    def recall(self, models: Bools, start: int, end: int, predictions: bool) -> Iterator[Changes]:
        """The pairs that these models predicted in this range, and if asked those predictions too.

        Raises `Unavailable` if the entries move meanwhile. A newer snapshot can then be asked.
        """
        memory = self._unmoved()
        cursor, changes = np.zeros(1, CURSOR), np.empty(2 * _ENTRIES_AT_ONCE, CHANGE)
        slices = np.empty((len(changes), memory.slices.shape[1]), np.uint16)
        memory = memory._replace(cursor=cursor, changes=changes, change_slices=slices)
        for first in range(0, self.length, _ENTRIES_AT_ONCE):
            last = min(first + _ENTRIES_AT_ONCE, self.length)
            count = rules.recall(memory, first, last, models, start, end, predictions)
            self._unmoved()
            if count:
                yield Changes(changes[:count], slices[:count])

    def _unmoved(self) -> Memory:
        if (memory := self.memory()) is None:
            raise Unavailable("The remembered ids are being tidied. Ask again.")
        return memory
