"""A task in one process: counting, and alerting on those counts. It does no I/O and is told the time."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from pydantic import ByteSize

from mccmon.alerts.alerting import Alerting
from mccmon.base.durable import Composite, Durable, Stored
from mccmon.base.time import DAY
from mccmon.counting import Counting, Parts
from mccmon.events import Coded, Decoded, Events
from mccmon.settings.task import JoinSettings, TaskSettings
from mccmon.snapshot import TaskSnapshot


class Task(Composite):
    def __init__(self, name: str, settings: TaskSettings) -> None:
        self.name = name
        self.settings = settings
        self.counting = Counting(settings)
        self.counts, self.intake = self.counting.counts, self.counting.intake
        self.alerting = Alerting(self.counts, self.counting.totals)

    @property
    def clock(self) -> int:
        return self.counts.clock

    def tally(self, source: str, decoded: Decoded) -> None:
        """Add a batch's messages and rejections to its source's totals."""
        self.intake.book(source, decoded, self.clock)

    def read(self, parts: Parts, watermark: int) -> None:
        """Count what arrived up to the watermark, and evaluate the alerts on the way, for the history."""
        queue = self.counting.queue(parts, min(self.clock, watermark), watermark)
        self.alerting.work_through(queue, watermark)
        self.counting.examples.name([events for _, events in parts])

    def load(self, parts: Parts, now: int) -> None:
        """Count history that comes in no known order. No alert is evaluated, as its other half may follow."""
        self.alerting.observe(self.counting.load(parts, now))
        self.counting.examples.name([events for _, events in parts])

    def relabel(self, source: str, events: Events) -> None:
        """Let these events' labels win over the remembered ones, whatever their times."""
        self.alerting.observe(self.counting.relabel(source, events))
        self.counting.examples.name([events])

    def lose(self, message: str, until: int, found: int) -> None:
        """The messages from the task's present time up to `until` were gone before they were read."""
        self.counts.lose(message, until, found)

    def rewind(self, now: int) -> None:
        """Set the clock back to the true time, and fill the windows again from the remembered ids."""
        self.counting.rewind(now)
        self.alerting.board.rewind(now)

    def evaluate(self) -> None:
        """Evaluate the alerts now, and export their states. Call it only when caught up."""
        self.alerting.evaluate()

    def snapshot(self) -> TaskSnapshot:
        counting = self.counting
        snapshot = TaskSnapshot.take(self.name, self.alerting, counting.join.status(), counting.delays)
        return replace(snapshot, remembered=counting.join.remembered(), examples=counting.examples.texts)

    def parts(self) -> Iterable[Durable]:
        return [self.counting, self.alerting]

    def restore(self, stored: Stored) -> None:
        super().restore(stored)
        self.counting.follow_settings()


def warm_up() -> None:
    """Compile the kernels, or load them, so that no event has to wait for that."""
    task, size = Task("warm-up", TaskSettings(join=JoinSettings(max_memory=ByteSize(2**16)))), 2_000
    times, absent = np.arange(size), np.full(size, np.nan, np.float32)
    names = Coded(np.arange(size, dtype=np.int32) % 2, ["0", "1"])
    ids = (times.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    task.read([("", Events(ids, names, names, names, times, times, times, absent, absent, ()))], size)
    task.evaluate()
    next(task.counting.join.remembered().recall(np.ones(2, bool), 0, size, predictions=True), None)
    task.read([], 3 * DAY)  # The learned alerts have kernels that first run at the end of a day.
    task.evaluate()
