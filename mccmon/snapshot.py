"""Everything there is to show, at one consistent moment. Any thread may read it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mccmon.alerts.alert import Alert, Transition
from mccmon.alerts.alerting import Alerting
from mccmon.alerts.view import View
from mccmon.base.time import SECOND, ClockStep, spell_duration
from mccmon.intake import LatestRejection, SourceTotals
from mccmon.join.join import JoinStatus
from mccmon.join.remembered import Remembered
from mccmon.settings.changes import ChangeNote
from mccmon.settings.windows import PROVISIONAL
from mccmon.sources.batch import Progress
from mccmon.windows.cells import Cells, Timeline
from mccmon.windows.delays import Delays
from mccmon.windows.history import FrozenHistory
from mccmon.windows.silence import Settling

_SHARE_WITHIN_HORIZON = 0.999


@dataclass(frozen=True, slots=True)
class SourceState:
    lag: int | None = None
    problem: str | None = None
    """Why it cannot be read now, with the remedy."""
    incidents: Mapping[str, int] = field(default_factory=dict)
    """How many of each kind since the start, such as `data_gap` or `partitions_added`."""


@dataclass(frozen=True, slots=True)
class Checkpoints:
    """How checkpoints have gone since the start."""

    written: int = 0
    failed: int = 0
    last_written: int | None = None
    """By the wall clock."""
    last_seconds: float = 0
    problem: str | None = None
    """Why the last one failed."""


@dataclass(frozen=True, slots=True)
class DaemonState:
    """How the daemon is faring with one task."""

    taken: int
    """When this was taken, by the wall clock. The task's clock may be behind."""
    progress: Progress
    ready: bool
    """Whether it has caught up since the start."""
    sources: Mapping[str, SourceState]
    checkpoints: Checkpoints | None
    """None where nothing is stored, as in the demo."""
    notices: Sequence[str] = ()
    """What else an operator should know."""


@dataclass(frozen=True)
class TaskSnapshot:
    name: str
    view: View
    """The settings, the clock (NO_TIME before the first event of a backlog), the names and the windows."""
    timelines: Mapping[str, Timeline]
    """For each time window and `all`. They may be a few seconds older than the rest."""
    blind_spans: tuple[tuple[int, int], ...]
    """Predictions made in these are left out, as their outcomes may be lost. An open one ends at NEVER."""
    reduced: Mapping[str, Sequence[str]]
    """By window, what it has given up for want of memory."""
    alerts: tuple[Alert, ...]
    alert_history: tuple[Transition, ...]
    """Each time that an alert fired or resolved."""
    settings_history: tuple[ChangeNote, ...]
    join: JoinStatus
    delays: Delays
    sources: Mapping[str, SourceTotals]
    rejections: tuple[LatestRejection, ...]
    counts_history: FrozenHistory
    silence: Settling
    """Counts silence as pairs, where `outcomes.default` says so."""
    remembered: Remembered | None = None
    """None in a cluster, where the shards have the ids."""
    examples: Mapping[int, str] = field(default_factory=dict)
    """The latest wrong ids, by their hashes."""
    daemon: DaemonState | None = None
    """None in a replay."""

    @classmethod
    def take(
        cls,
        name: str,
        alerting: Alerting,
        join: JoinStatus,
        delays: Delays,
    ) -> "TaskSnapshot":
        """`join` and `delays` are given, since in a cluster only the shards know them."""
        counts, view = alerting.counts, alerting.view().frozen()
        return cls(
            name=name,
            view=view,
            timelines=counts.timelines(),
            blind_spans=counts.settling.blind_spans,
            reduced=counts.windows.reduced,
            alerts=alerting.board.exported,
            alert_history=alerting.board.history,
            settings_history=counts.settings_history,
            join=join,
            delays=delays,
            sources=view.totals.sources,
            rejections=view.totals.rejections,
            counts_history=counts.history.frozen(),
            silence=Settling(counts.settling.after, counts.settling.default),
        )

    @property
    def provisional(self) -> Cells | None:
        """With `outcomes.settle_after`: the predictions that have yet to settle."""
        return self.view.cells(PROVISIONAL) if PROVISIONAL in self.view.windows else None

    @property
    def horizon_needed(self) -> int | None:
        """The seconds within which nearly all outcomes have come."""
        return self.delays.bound(_SHARE_WITHIN_HORIZON)

    @property
    def contradiction_advice(self) -> str | None:
        if not (count := self.join.contradictions - self.join.contradictions_overruled):
            return None
        return (
            f"{count:,} of the labels read contradict the one that stands for their id, and lost because "
            "they are older. If a table was restored, run once with `--relabel SOURCE`, or send its labels "
            "with new times."
        )

    @property
    def memory_advice(self) -> str | None:
        if not self.reduced:
            return None
        losses = "; ".join(f"{name} {' and '.join(words)}" for name, words in self.reduced.items())
        return (
            f"The windows have outgrown their memory, and given up detail: {losses}. "
            "Raise `window_memory`, or use fewer slices or windows."
        )

    @property
    def sampling_advice(self) -> str | None:
        if self.join.sample_ratio == 1:
            return None
        advice = (
            f"Memory is full, so 1 id in {1 / self.join.sample_ratio:.0f} is kept. MCC stays unbiased, with "
            "wider intervals. Raise `join.max_memory`"
        )
        needed = (self.horizon_needed or 0) * SECOND
        if needed:
            needed = max(needed, self.view.settings.outcomes.settle_after or 0)
        if not 0 < needed < self.view.settings.join.horizon:
            return f"{advice}."
        return (
            f"{advice}, or lower `join.horizon`: {_SHARE_WITHIN_HORIZON:.1%} of the outcomes so far "
            f"would allow {spell_duration(needed)}."
        )


@dataclass(frozen=True, slots=True)
class Stoppage:
    """Why a task is not at work."""

    reason: str
    hung: bool = False
    """A task that has failed is started again, but a hung one cannot be."""


@dataclass(frozen=True)
class Snapshot:
    tasks: tuple[TaskSnapshot, ...]
    ready: bool = True
    """Whether every task has caught up since the start."""
    stopped: Mapping[str, Stoppage] = field(default_factory=dict)
    """By task. One that failed before its state was restored is not among `tasks`."""
    reload_problem: str | None = None
    """Why the last SIGHUP left the old settings in force."""
    clock_step: ClockStep = field(default_factory=ClockStep)
    memory_bound: int | None = None

    @property
    def healthy(self) -> bool:
        return not self.stopped
