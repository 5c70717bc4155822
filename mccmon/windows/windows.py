"""All the windows of one task."""

import math
from collections.abc import Callable, Iterable, Sequence

from mccmon.base.arrays import Ints, Records
from mccmon.base.durable import Composite, Durable, Obsolete, Stored
from mccmon.base.time import parse_duration
from mccmon.join.records import Changes
from mccmon.settings.task import TaskSettings
from mccmon.settings.windows import ALL, PROVISIONAL
from mccmon.windows.budget import WindowBudget
from mccmon.windows.cells import NOTHING, Cells, Timeline
from mccmon.windows.silence import Settling
from mccmon.windows.tally import COMPARISON, FIRST_SLICE, WHOLE, WayStation
from mccmon.windows.window import STEPS, Delta, Lifetime, LifetimeTimeline, Newest, Sliding, Timed

_PREFIX = "window/"
_DEFAULT_STEP = parse_duration("1m")


class Windows(Composite):
    """The windows that the settings name, `all`, and the timeline of `all`."""

    def __init__(self, settings: TaskSettings, settling: Settling, pairs_made: Ints) -> None:
        alerted = {FIRST_SLICE + settings.slices.index(rule.slice) for rule in settings.alerts if rule.slice}
        bucketed = [WHOLE, COMPARISON, *alerted]
        self.sliding = {
            name: Sliding(_PREFIX + name, length, settling, bucketed)
            for name, length in settings.window_lengths.items()
        }
        self.newest = {
            name: Newest(_PREFIX + name, spec.pairs, pairs_made, bucketed)
            for name, spec in settings.window_specs.items()
            if spec.pairs
        }
        finest = min(
            (w.step for w in self.sliding.values()), default=settling.after // STEPS or _DEFAULT_STEP
        )
        self.lifetime = Lifetime(_PREFIX + ALL, finest, settling)
        self._trend = LifetimeTimeline(_PREFIX + "trend", finest, settling)
        self._named: dict[str, Timed | Newest] = {**self.sliding, **self.newest, ALL: self.lifetime}
        self._every = [*self._named.values(), self._trend]
        self._timed: list[Timed] = [*self.sliding.values(), self.lifetime, self._trend]
        self.tick = math.gcd(finest, *(length // STEPS for length in settings.window_lengths.values()))
        """It divides every step that these settings give, so a shard's deltas suit the leader's windows."""
        self._way_station = WayStation()
        self._removed = Obsolete(_PREFIX, lambda key: key.split("/")[0] in (*self._named, "trend"))
        self.unfilled: list[Timed | Newest] = []
        """Those that have yet to be filled from the remembered ids, because they are new."""
        self._weigh_at = 0
        """The rows from which a batch has the windows held against the budget again."""
        self.budget: WindowBudget | None = None
        """The daemon gives it one. Without, the windows take what they need."""

    @property
    def reduced(self) -> dict[str, list[str]]:
        """The windows that have given up detail for want of memory, and what each has given up."""
        return {name: window.reductions for name, window in self._named.items() if window.reductions}

    def keep_within_budget(self, now: int) -> None:
        if self.budget:
            self.budget.enforce(self, self._every, now)
            self._weigh_at = self._rows() * 9 // 8

    def regain_detail(self) -> None:
        for window in self._every:
            window.regain_detail()

    def add(self, changes: Changes, now: int, scores: bool) -> Delta:
        """Returns the changes added up, which lasts until the next call."""
        return self._add(self._every, changes, now, scores)

    def add_by_time(self, changes: Changes, now: int, scores: bool) -> Delta:
        """Like `add`, but it leaves out the `last_N` windows."""
        return self._add(self._timed, changes, now, scores)

    def add_delta(self, delta: Delta, now: int) -> None:
        """For a task without `last_N` windows, which need each pair on its own."""
        for window in self._timed:
            window.add(delta, now)
        self.keep_within_budget(now)

    def cells(self, name: str, now: int, omit_from: int) -> Cells:
        if name == PROVISIONAL:
            return self.lifetime.unsettled(now, omit_from)
        return self._named[name].cells(now, omit_from)

    def timelines(self, now: int) -> dict[str, Timeline]:
        timed: dict[str, Timed] = {**self.sliding, ALL: self._trend}
        return {name: window.timeline(*window.span(now)) for name, window in timed.items()}

    def recent_rows(self, now: int) -> Records:
        """The rows that some time window holds or will hold. Without time windows, all rows."""
        if not self.sliding:
            return self.lifetime.tally.rows
        longest = [*self.sliding.values()][-1]
        rows = longest.tally.rows
        return rows[(rows["bucket"] >= longest.span(now)[0]) & (rows["count"] > 0)]

    def retract(self, changes: Changes, now: int, scores: bool) -> None:
        """Take what the join remembers out of the windows that have it."""
        self._add([window for window in self._every if window not in self.unfilled], changes, now, scores)

    def rewrite(self, edit: Callable[[Records], Records], now: int) -> None:
        """Put each window's rows through a function that drops or renames some."""
        for window in self._every:
            window.hold(edit(window.tally.rows), now)

    def rewind(self, clock: int, now: int) -> None:
        for window in self._timed:
            window.rewind(clock, now)

    def empty_time_windows(self, now: int) -> None:
        for window in self.sliding.values():
            window.hold(NOTHING, now)
            self.unfilled.append(window)

    def filled(self, whole_after: int) -> None:
        """The unfilled windows now have every pair after that time."""
        for window in self.unfilled:
            if isinstance(window, Timed):
                window.lacks_pairs_up_to(whole_after)
        self.unfilled = []

    def parts(self) -> Iterable[Durable]:
        return [self._removed, *self._every]

    def restore(self, stored: Stored) -> None:
        super().restore(stored)
        held = {key.split("/")[1] for key in stored if key.startswith(_PREFIX)}
        self.unfilled = [window for name, window in self._named.items() if name not in held]

    def _add(self, windows: Sequence[Timed | Newest], changes: Changes, now: int, scores: bool) -> Delta:
        # Adding up once by tick leaves each window a few rows to take, instead of every change.
        tick = math.gcd(self.tick, *(each.step for each in self._timed))
        rows = self._way_station.sum_of(changes, changes.records["time"] // tick, scores)
        delta = Delta(rows, rows["bucket"] * tick)
        for window in windows if len(changes.records) else ():
            if isinstance(window, Timed):
                window.add(delta, now)
            else:
                window.add(changes, now)
        if self._rows() > self._weigh_at:
            self.keep_within_budget(now)
        return delta

    def _rows(self) -> int:
        return sum(len(window.tally.rows) for window in self._every)
