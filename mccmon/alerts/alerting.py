"""The second half of a task: it evaluates the alerts as the counts move through time.

A cluster's leader has this half, over the sum of what its shards count.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial

from mccmon.alerts.board import Board
from mccmon.alerts.schedule import Schedule
from mccmon.alerts.view import View
from mccmon.base.durable import Composite, Durable
from mccmon.base.time import NEVER, NO_TIME
from mccmon.diagnose.totals import PastTotals, Totals
from mccmon.join.records import NONE
from mccmon.windows.counts import Queue, TaskCounts
from mccmon.windows.observations import Observations
from mccmon.windows.tally import FIRST_SLICE


class Alerting(Composite):
    def __init__(self, counts: TaskCounts, totals: Callable[[], Totals]) -> None:
        self.counts = counts
        self._totals, self._past = totals, PastTotals(counts.settings)
        self.board = Board(counts)
        self._schedule = Schedule(counts.settings)
        counts.followers.append(self.board)

    def work_through(self, queue: Queue, now: int) -> None:
        """Have the queue counted up to `now`, and stop to evaluate the alerts whenever that is due.

        What these evaluations find goes to the history, and changes no state that is exported.
        """
        counts = self.counts
        if now < counts.clock:  # History from files has run ahead, so nothing seen now is that time's truth.
            self.observe(counts.count_unordered(queue))
            return
        if counts.clock == NO_TIME and len(queue.times):
            counts.advance(int(queue.times[0]))
        done = 0
        while counts.clock > NO_TIME and (due := self._next_evaluation(queue, done)) <= now:
            done = self._count(queue, done, due)
            counts.advance(due)
            self.evaluate(export=False)
            self._schedule.evaluated()
        self._count(queue, done, NEVER)
        counts.advance(now)

    def observe(self, counted: Iterable[Observations]) -> None:
        for observations in counted:
            self.board.observe(observations, self.counts.clock)

    def evaluate(self, export: bool = True) -> None:
        """Evaluate the alerts now. Export their states only when caught up."""
        if self.counts.clock == NO_TIME:
            return
        if settled := self.counts.settle():
            self.board.observe(settled, self.counts.clock, settled=True)
        view = self.view(omit_from=NONE if export else FIRST_SLICE)
        self._past.note(view.totals, view.now)
        self.board.evaluate(view, export)

    def view(self, omit_from: int = NONE) -> View:
        counts = self.counts
        names, cells = counts.vocabularies.freeze(), cache(partial(counts.cells, omit_from=omit_from))
        return View(
            counts.settings,
            counts.clock,
            names,
            cells,
            counts.pairs_made,
            self._totals(),
            self._past.readings,
        )

    def parts(self) -> Iterable[Durable]:
        return [self.board, self._schedule, self._past]

    def _next_evaluation(self, queue: Queue, done: int) -> int:
        now = self.counts.clock
        scheduled = self._schedule.next_evaluation(now, queue.times[done:], self.board.windows_in_use)
        return self.counts.outages.next_stall(queue.arrivals, now, scheduled)

    def _count(self, queue: Queue, done: int, before: int) -> int:
        """Have counted what arrived before that time. Returns how much of the queue is then done."""
        stop = int(queue.times.searchsorted(before))
        if stop > done:
            arrivals = queue.arrivals.between(self.counts.clock, before)
            self.counts.advance(int(queue.times[stop - 1]))
            self.observe(self.counts.count(queue, slice(done, stop), arrivals))
            self._schedule.counted(stop - done, self.counts.clock)
        return stop
