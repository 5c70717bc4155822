"""The one thread that owns a task: it reads, counts, publishes snapshots and writes checkpoints."""

import gc
import threading
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from functools import partial

from mccmon.base.errors import Failure, Unavailable
from mccmon.base.process import release_spare_memory
from mccmon.base.second_core import ahead
from mccmon.base.time import NO_TIME, SECOND, iso, wall_clock
from mccmon.base.turns import turns
from mccmon.daemon import memory
from mccmon.daemon.backfill import Backfill
from mccmon.daemon.feed import Delivery, Feed, OpenReaders
from mccmon.daemon.job import is_hung
from mccmon.daemon.journal import Journal
from mccmon.daemon.logs import task_log
from mccmon.daemon.pace import Pace
from mccmon.daemon.relabel import read_again
from mccmon.daemon.rewind import Rewind
from mccmon.settings.root import Settings
from mccmon.snapshot import Checkpoints, DaemonState, SourceState, TaskSnapshot
from mccmon.sources.batch import Positions, Progress
from mccmon.sources.kinds import open_readers
from mccmon.state.checkpoint import Checkpoint
from mccmon.state.spill import Spill
from mccmon.state.store import Store
from mccmon.task import Task

_POLL_SECONDS = 0.1
_POLL_AHEAD_SECONDS = 0.02
_WORTH_READING_AHEAD = 2_000
"""Messages in one delivery."""
_LONGEST_TURN_SECONDS = 0.3
"""Snapshots, checkpoints and other tasks wait this long."""


def _backlog(delivery: Delivery, backfill: Backfill) -> Generator[Delivery, None, None]:
    """This delivery, and for a short while further ones, as long as they are large."""
    deadline = time.monotonic() + _LONGEST_TURN_SECONDS
    yield delivery
    while delivery.messages >= _WORTH_READING_AHEAD and time.monotonic() < deadline:
        yield (delivery := backfill.poll(_POLL_AHEAD_SECONDS))


class Worker(threading.Thread):
    """Runs one task until it is stopped or fails. Other threads use only what `Running` lists."""

    def __init__(
        self,
        settings: Settings,
        name: str,
        open_store: Callable[[], Store] | None,
        readers: OpenReaders = open_readers,
        relabel: list[str] | None = None,
    ) -> None:
        """The sources in `relabel` are read again once it has caught up, and then leave that list."""
        super().__init__(name=name, daemon=True)
        self.snapshot: TaskSnapshot | None = None
        """None until the state is restored."""
        self.error: Exception | None = None
        self.heartbeat = time.monotonic()
        self._settings = settings
        self._open_store = open_store
        self._readers = readers
        self._relabel = relabel or []
        self._log = task_log(name)
        self._stopping = threading.Event()
        self._progress = Progress.BACKLOG
        self._is_first_start = False
        self._rewind = Rewind()
        self._save_asked = threading.Event()
        self._checkpoints = Checkpoints() if open_store else None

    @property
    def serving(self) -> bool:
        return self.snapshot is not None

    @property
    def ready(self) -> bool:
        return bool((shown := self.snapshot) and shown.daemon and shown.daemon.ready)

    def save(self) -> None:
        self._save_asked.set()
        while self._save_asked.is_set() and self.serving and self.is_alive() and not is_hung(self):
            time.sleep(_POLL_SECONDS)
        self._require_saved()

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        gc.collect()  # The parts of a task refer to each other, so only this frees the one before a reload.
        try:
            with ExitStack() as stack:
                task = Task(self.name, self._settings.tasks[self.name])
                task.counts.windows.budget = memory.window_budget
                checkpoint = self._open_store and Checkpoint(
                    stack.enter_context(closing(self._open_store())), task
                )
                positions: Positions = checkpoint.resume() if checkpoint else {}
                self._is_first_start = task.clock == NO_TIME
                journal = Journal(task.snapshot(), checkpoint.notes if checkpoint else ())
                while not self._stopping.is_set():
                    if not self._is_ahead(task):
                        positions = self._read_from(positions, task, checkpoint, journal)
                    elif self._rewind.is_due:
                        self._set_back(task, checkpoint)
                    else:
                        self._wait_for_the_time(task, journal)
        except Exception as error:  # A batch may be half counted, so no checkpoint follows.
            self.error = error

    def _is_ahead(self, task: Task) -> bool:
        return self._rewind.must_wait(task.clock, wall_clock(), wall_clock.step.offset)

    def _wait_for_the_time(self, task: Task, journal: Journal) -> None:
        self.heartbeat, self._progress = time.monotonic(), Progress.BLOCKED
        state = SourceState(problem=self._rewind.problem)
        self._publish(task, {source.label: state for source in task.settings.sources}, journal)
        self._save_asked.clear()  # All that was counted has been saved.
        self._stopping.wait(10 * _POLL_SECONDS)

    def _set_back(self, task: Task, checkpoint: Checkpoint | None) -> None:
        kept = checkpoint.keep_copy() if checkpoint else []
        self._log.warning(
            "%s", " ".join([f"The clock had run ahead to {iso(task.clock)}, and is set back.", *kept])
        )
        task.rewind(wall_clock())

    def _read_from(
        self, positions: Positions, task: Task, checkpoint: Checkpoint | None, journal: Journal
    ) -> Positions:
        """Work until it is stopped, or the time has stepped back, after which the readers start anew."""
        spill = partial(Spill, self._settings.state_dir, task.settings.limits) if checkpoint else None
        with (
            closing(Feed(self._settings, self.name, positions, self._readers)) as feed,
            closing(Backfill(feed.poll, spill, task.clock)) as backfill,
        ):
            self._work(task, feed, backfill, checkpoint, journal)
        return feed.positions

    def _work(
        self, task: Task, feed: Feed, backfill: Backfill, checkpoint: Checkpoint | None, journal: Journal
    ) -> None:
        checkpoint_due = self.heartbeat = time.monotonic()
        self._progress = Progress.BACKLOG
        self._publish(task, feed.states(), journal)
        pace = Pace(len(self._settings.tasks))
        while not self._stopping.is_set() and (backfill.holding or not self._is_ahead(task)):
            self.heartbeat = time.monotonic()
            rest = self._take_turn(task, feed, backfill, pace)
            must_relabel = self._relabel and self._progress is Progress.LIVE
            if must_relabel and not self._read_again(task, feed, checkpoint):
                return
            if pace.snapshot_is_due:
                with pace.publishing():
                    self._publish(task, feed.states(), journal)
            if (asked := self._save_asked.is_set()) or time.monotonic() >= checkpoint_due:
                self._save(None if backfill.holding else checkpoint, feed)
                if asked:
                    self._save_asked.clear()
                checkpoint_due = time.monotonic() + self._settings.checkpoint_every / SECOND
            self._stopping.wait(rest)
        self._save(None if backfill.holding else checkpoint, feed)
        self._require_saved()

    def _take_turn(self, task: Task, feed: Feed, backfill: Backfill, pace: Pace) -> float:
        """Count what has come, or a part of a backlog, and return the seconds to rest before the next."""
        before = self._progress
        was_behind = before is Progress.BACKLOG or feed.lagging
        with turns.to_read() if was_behind else nullcontext():
            messages = self._count_next(task, backfill, 0 if was_behind else pace.poll_seconds)
        is_live = self._progress is Progress.LIVE
        pace.has_news |= (
            messages > 0 and self._progress is not Progress.BACKLOG
        ) or self._progress is not before
        if is_live and before is Progress.BACKLOG:
            release_spare_memory()
        if is_live and not feed.lagging:
            return pace.rest_when_live(messages)
        return pace.rest_when_behind(messages) if was_behind else 0

    def _count_next(self, task: Task, backfill: Backfill, timeout: float) -> int:
        """Returns the number of messages. All that was read is then counted, as a checkpoint needs."""
        first, messages = backfill.poll(timeout), 0
        backlog = _backlog(first, backfill)
        with closing(ahead(backlog) if first.messages >= _WORTH_READING_AHEAD else backlog) as deliveries:
            for delivery in deliveries:
                self._count(task, delivery)
                messages += delivery.messages
        return messages

    def _count(self, task: Task, delivery: Delivery) -> None:
        self._progress, task.counts.outages.unread = delivery.progress.shown, delivery.outages
        if self._is_first_start and delivery.ends_backfill:
            task.counts.outages.forget_cadence(task.clock, delivery.watermark or wall_clock())
        for gap in delivery.gaps:
            task.lose(gap.message, gap.until, found=wall_clock())
        if delivery.progress is Progress.BACKFILL:
            task.load(delivery.events, wall_clock())
        else:
            task.read(delivery.events, task.clock if delivery.watermark is None else delivery.watermark)
        for source, decoded in delivery.decoded:
            task.tally(source, decoded)

    def _read_again(self, task: Task, feed: Feed, checkpoint: Checkpoint | None) -> bool:
        """Returns False if it is stopped midway. A label may then be out of date, so nothing may be saved."""
        self._save(checkpoint, feed)
        before = task.counting.join.status().corrections
        for source in self._relabel:
            for events in read_again(self._settings, self.name, source, feed.positions):
                self.heartbeat = time.monotonic()
                if self._stopping.is_set():
                    self._log.warning("--relabel was interrupted, and has changed nothing.")
                    return False
                if len(events):
                    task.relabel(source, events)
        self._save(checkpoint, feed)
        changed = task.counting.join.status().corrections - before
        self._log.info("Read %s again, which changed %s labels.", ", ".join(self._relabel), f"{changed:,}")
        self._relabel.clear()
        return True

    def _require_saved(self) -> None:
        if self._checkpoints and self._checkpoints.problem:
            raise Failure(f"Task {self.name} cannot save what it has counted. {self._checkpoints.problem}")

    def _publish(self, task: Task, sources: Mapping[str, SourceState], journal: Journal) -> None:
        task.counts.windows.keep_within_budget(task.clock)  # Its share shrinks as other tasks grow.
        if is_live := self._progress is Progress.LIVE:
            task.evaluate()
        daemon = DaemonState(wall_clock(), self._progress, self.ready or is_live, sources, self._checkpoints)
        journal.note(snapshot := replace(task.snapshot(), daemon=daemon), daemon)
        self.snapshot = snapshot

    def _save(self, checkpoint: Checkpoint | None, feed: Feed) -> None:
        if checkpoint is None:
            return
        before, started = self._checkpoints or Checkpoints(), time.monotonic()
        try:
            checkpoint.write(feed.positions)
        except Unavailable as outage:
            self._checkpoints = replace(before, failed=before.failed + 1, problem=str(outage))
        else:
            self._checkpoints = Checkpoints(
                before.written + 1, before.failed, wall_clock(), time.monotonic() - started
            )
            feed.checkpointed()
