"""The leader: it adds up the shards' cells, runs the alerts, and has the task's snapshot."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace

import msgspec
import numpy as np

from mccmon.alerts.alerting import Alerting
from mccmon.base.arrays import Records
from mccmon.base.durable import Composite, Document, Durable, Stored
from mccmon.base.time import DAY, NEVER, NO_TIME, SECOND, iso, wall_clock
from mccmon.cluster import messages
from mccmon.cluster.clocks import Clocks
from mccmon.cluster.conform import Conformer
from mccmon.cluster.inbox import Inbox
from mccmon.cluster.messages import CaughtUp, Counted, ShardReport, ToLeader
from mccmon.cluster.releases import mark_counted
from mccmon.cluster.reports import ShardReports
from mccmon.cluster.role import Role
from mccmon.cluster.rows import are_events, name_columns, split_rows, times_of, translated
from mccmon.cluster.store import KafkaStore
from mccmon.cluster.topics import InternalTopics
from mccmon.daemon.journal import Journal
from mccmon.daemon.logs import task_log
from mccmon.daemon.memory import window_budget
from mccmon.daemon.rewind import Rewind
from mccmon.diagnose.totals import Totals
from mccmon.join.names import Vocabularies
from mccmon.join.recoding import NamesInUse, Recoding
from mccmon.join.records import NONE
from mccmon.settings.task import TaskSettings
from mccmon.snapshot import Checkpoints, DaemonState, SourceState, TaskSnapshot
from mccmon.sources.batch import Progress
from mccmon.state.checkpoint import Checkpoint
from mccmon.windows.counts import Queue, TaskCounts
from mccmon.windows.observations import Observations
from mccmon.windows.outages import ArrivalTimes
from mccmon.windows.tally import CELL, COMPARISON, Tally, recoded, select

_POLL_SECONDS = 0.25
_ROUNDS_BETWEEN_NEWS = 3


class Total(Composite):
    """The whole task: the sum of the cells that its shards send, and the alerts on that sum."""

    def __init__(self, name: str, settings: TaskSettings, shards: int) -> None:
        self.name, self.settings = name, settings
        self.counts = TaskCounts(settings, Vocabularies(settings, shards))
        self.alerting = Alerting(self.counts, self._totals)
        self._reports = Document("cluster/standings", ShardReports, ShardReports(shards))
        self._conformer = Conformer(self.counts)
        self._early = Tally("cluster/early")
        """Rows whose time the slowest reader has yet to reach."""
        self._began = Document("cluster/began", int, NO_TIME)
        """When it first started, without a checkpoint."""
        self.clocks, self._rewind = Clocks(shards), Rewind()
        self._heard: dict[int, tuple[int, int]] = {}
        """By shard, when its last report of this round was sent and heard."""
        self.counts.followers.append(self)

    @property
    def reports(self) -> ShardReports:
        return self._reports.value

    def parts(self) -> Iterable[Durable]:
        return [self.counts, self.alerting, self._reports, self._early, self._conformer, self._began]

    def restore(self, stored: Stored) -> None:
        super().restore(stored)
        if self.counts.clock == self._began.value == NO_TIME:
            self._began.value = wall_clock()
        self.counts.follow(change := self.counts.settings_change())
        if change.changes_comparison:
            self._early.hold(select(self._early.rows, self._early.rows["facet"] != COMPARISON))
        # Only the shards remember ids, so a window that is new starts empty.
        self.counts.windows.filled(whole_after=self.counts.clock)

    def hear(self, message: ToLeader, wall: int) -> None:
        if isinstance(message, Counted):
            sent = np.frombuffer(message.rows, CELL)
            rows, names = self._conformer.cells(sent, message.names, message.layout)
            self.counts.make_room_for(*name_columns(rows, names))
            rows = translated(rows, names, self.counts.vocabularies)
            if message.for_history:
                self.counts.history.take_over(rows)
            else:
                self._early.add(rows, rows["bucket"].copy())
        else:
            self.reports.hear(self._by_the_clusters_time(message))
            if message.sent_at > NO_TIME:
                self._heard[message.shard] = message.sent_at, wall
            for gap in message.gaps:
                self.counts.lose(gap.message, gap.until, wall)

    def compare_clocks(self) -> None:
        """Call it once a round, unless the leader is so far behind that every report is old."""
        while self._heard:
            shard, (sent, heard) = self._heard.popitem()
            self.clocks.observe(shard, sent, heard)

    def mark_in_use(self, used: NamesInUse, now: int) -> None:
        for rows in (self.counts.windows.lifetime.tally.rows, self._early.rows):
            mark_counted(rows, used)

    def recode(self, recoding: Recoding) -> None:
        rows = recoded(self._early.rows, recoding)
        self._early.hold(np.empty(0, CELL))  # `replace` would drop the retractions.
        self._early.add(rows, rows["bucket"].copy())

    def advance(self, wall: int) -> Progress:
        """Count what the slowest reader has passed, in time order, as a single process would have."""
        self.reports.acknowledge()
        wall = self.clocks.now(wall)
        if self._rewind.must_wait(self.counts.clock, wall):
            if not (self._rewind.is_due and self.clocks.all_heard):
                return Progress.BLOCKED
            self._set_back(wall)
        progress, now = self.reports.progress(wall), min(self.reports.watermark, wall)
        held = self._early.rows
        # Where silence is a label, a source in trouble stops the watermark but not the reading of the others.
        stands_still = self.settings.outcomes.default is not None and self.reports.has_a_problem
        due = times_of(held) < (NEVER if progress is Progress.LIVE or stands_still else now)
        rows = select(held, due)
        if len(rows):
            self._early.hold(select(held, ~due))
        rows = rows.take(times_of(rows).argsort(kind="stable"))
        times = times_of(rows).clip(min(self.counts.clock, now), now)
        observed, is_pair = are_events(rows), rows["actual"] != NONE
        predictions, outcomes = observed & ~is_pair, observed & is_pair
        arrivals = ArrivalTimes(times[predictions], times[outcomes], times_of(rows)[outcomes])
        self.alerting.work_through(Queue(times, arrivals, lambda part: self._add_up(rows[part])), now)
        return progress

    def sources(self) -> dict[str, SourceState]:
        states = self.reports.sources([source.label for source in self.settings.sources])
        return {
            name: replace(state, problem=self._rewind.problem or state.problem)
            for name, state in states.items()
        }

    def notices(self, wall: int) -> Iterator[str]:
        if wall < self._began.value + DAY:
            yield (
                f"The cluster found no checkpoint at {iso(self._began.value)}, and began to count from zero. "
                "Unless that was its first start or a `--reset`, its internal topics were deleted."
            )
        if problem := self.clocks.problem():
            yield problem

    def snapshot(self) -> TaskSnapshot:
        return TaskSnapshot.take(self.name, self.alerting, self.reports.join(), self.reports.delays())

    def _set_back(self, now: int) -> None:
        """What the time windows dropped too early cannot be counted again, so they wait until it is past."""
        ahead = self.counts.clock
        task_log(self.name).warning("The clock had run ahead to %s, and is set back.", iso(ahead))
        for window in self.counts.windows.sliding.values():
            first, end = window.span(ahead)
            if first < end:  # Otherwise it is known to lack more than that.
                window.lacks_pairs_up_to(ahead - window.length)
        self.counts.rewind(now)
        self.alerting.board.rewind(now)

    def _by_the_clusters_time(self, report: ShardReport) -> ShardReport:
        """In a backlog a watermark is the time of a record. Once caught up, it is the shard's clock."""
        if report.reading.progress is not Progress.LIVE:
            return report
        watermark = report.reading.watermark + self.clocks.behind(report.shard)
        return msgspec.structs.replace(
            report, reading=msgspec.structs.replace(report.reading, watermark=watermark)
        )

    def _totals(self) -> Totals:
        reports, sources = self.reports, [source.label for source in self.settings.sources]
        waiting = reports.join().waiting_outcomes
        return Totals(reports.totals(sources), reports.rejections(), reports.join_totals(), waiting)

    def _add_up(self, rows: Records) -> Iterator[Observations]:
        delta, observations = split_rows(rows, len(self.settings.slices))
        self.counts.windows.add_delta(delta, self.counts.clock)
        yield observations


class Leader(Role):
    def __init__(self, topics: InternalTopics, settings: TaskSettings) -> None:
        super().__init__(topics, "the leader", topics.shards)
        self._settings = settings
        self._published: tuple[TaskSnapshot | None, float] = None, 0

    @property
    def snapshot(self) -> TaskSnapshot | None:
        """None unless a recent commit proves that no other member leads."""
        snapshot, proven = self._published
        lease = self.topics.settings.cluster.session_timeout / SECOND
        return snapshot if time.monotonic() - proven < lease and not self.stopping.is_set() else None

    def work(self, store: KafkaStore, stack: ExitStack) -> None:
        topics, total = self.topics, Total(self.topics.task, self._settings, self.topics.shards)
        total.counts.windows.budget = window_budget
        checkpoint = Checkpoint(store, total, in_cluster=True)
        inbox = stack.enter_context(closing(Inbox(topics, topics.cells, 0, checkpoint.resume())))
        journal = Journal(total.snapshot(), checkpoint.notes)
        began, checkpoints = wall_clock(), Checkpoints()
        while self.goes_on():
            for left in self.round():
                for record in inbox.poll(min(left, _POLL_SECONDS)):
                    total.hear(messages.decode_for_leader(record.value or b""), wall_clock())
            if inbox.live:
                total.compare_clocks()
            progress = total.advance(wall_clock())
            if progress is Progress.LIVE:
                total.alerting.evaluate()
            # The reports from before a restart may say that all was read, for up to 30 seconds.
            caught_up = progress is Progress.LIVE and total.reports.watermark >= total.clocks.now(began)
            if caught_up and not (self.ready and checkpoints.written % _ROUNDS_BETWEEN_NEWS):
                for shard in range(topics.shards):
                    store.send(topics.events, shard, messages.encode(CaughtUp()))
            # What is shown is committed first, so that no successor ever retracts an alert.
            started = time.monotonic()
            checkpoint.write({**inbox.positions})
            checkpoints = Checkpoints(checkpoints.written + 1, 0, wall_clock(), time.monotonic() - started)
            now, ready = wall_clock(), self.ready or caught_up
            daemon = DaemonState(now, progress, ready, total.sources(), checkpoints, [*total.notices(now)])
            self._published = (snapshot := replace(total.snapshot(), daemon=daemon)), started
            self.ready = ready
            journal.note(snapshot, daemon)
            self.trim(inbox)
