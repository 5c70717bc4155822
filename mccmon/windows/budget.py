"""Keeps the windows of all a process's tasks within one amount of memory, by giving up detail."""

from collections.abc import Callable, Sequence
from weakref import WeakKeyDictionary

from mccmon.windows.window import Lifetime, Window

_STAGES: Sequence[Callable[[Window], bool]] = (
    lambda window: window.coarsen(fewest_steps=15),
    lambda window: not isinstance(window, Lifetime) and window.drop_slices(),
    lambda window: window.drop_slices(),
    lambda window: window.coarsen(fewest_steps=3),
    lambda window: window.drop_pairs(),
)
"""What to give up, the least useful first. Each says whether there was any of it left in that window."""

_SHARE_OF_SERIES = 1 / 3
_MOST_FOR_SERIES = 1 / 2
"""Tables of series never shrink, so the equal shares of those that come later must end somewhere."""
_SHARE_OF_HISTORY = 1 / 4
_ROOM_TO_GROW = 1.2
_NEGLIGIBLE = 0.02


class _Shares:
    """An owner may use whatever the others leave, and an equal share in any case. Any thread may ask."""

    def __init__(self) -> None:
        self._used: WeakKeyDictionary[object, int] = WeakKeyDictionary()

    @property
    def used(self) -> int:
        # Unlike the values, the references are copied in one step, which no other thread can interrupt.
        return sum(self._used.get(owner, 0) for each in self._used.keyrefs() if (owner := each()))

    def allowance(self, owner: object, used: int, total: int) -> int:
        self._used[owner] = used
        return max(total - (self.used - used), total // len(self._used))


class WindowBudget:
    """Shares `window_memory` among the tasks' windows, their history, and the series that drift watches."""

    def __init__(self, total: int) -> None:
        self.total = total
        self._windows, self._series, self._history = _Shares(), _Shares(), _Shares()
        self._least: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        """For windows that have nothing more to give up, what was left."""

    def for_series(self, owner: object, used: int) -> int:
        """The bytes that a table of series may grow to, if it takes this many now. It need never shrink."""
        share = self._series.allowance(owner, used, int(self.total * _SHARE_OF_SERIES))
        return min(share, used + max(int(self.total * _MOST_FOR_SERIES) - self._series.used, 0))

    def for_history(self, owner: object, used: int) -> int:
        """The bytes that a task's history may take, if it takes this many now."""
        return self._history.allowance(owner, used, int(self.total * _SHARE_OF_HISTORY))

    def enforce(self, owner: object, windows: Sequence[Window], now: int) -> None:
        """Reduce one task's windows if they are over its share. Only that task's thread calls it."""

        def size() -> int:
            return sum(window.size for window in windows)

        allowed = self._windows.allowance(
            owner, used := size(), self.total - self._series.used - self._history.used
        )
        if used <= max(allowed, self._least.get(owner, 0) * _ROOM_TO_GROW):
            return
        for window in windows:
            window.tidy(now)
        for give_up in _STAGES:
            while size() * _ROOM_TO_GROW > allowed:
                costly = [window for window in windows if window.size > _NEGLIGIBLE * allowed]
                if not any(map(give_up, sorted(costly, key=lambda window: -window.size))):
                    break
        self._least[owner] = size()
