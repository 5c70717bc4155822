"""The few series about a task's sources, join and daemon."""

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from mccmon.base.time import NO_TIME, SECOND
from mccmon.snapshot import DaemonState, TaskSnapshot
from mccmon.sources.batch import Progress
from mccmon.windows.delays import DELAY_BOUNDS, Delays


class PipelineSample(NamedTuple):
    """The present value of one series."""

    family: str
    """Its key in FAMILIES."""
    value: float | None
    """None makes no series."""
    labels: tuple[str, ...] = ()
    """Those after `task`."""


def pipeline_samples(task: TaskSnapshot) -> list[PipelineSample]:
    samples = [*_sources(task), *_join(task)]
    now = None if task.view.now == NO_TIME else task.view.now
    samples.append(PipelineSample("clock_timestamp_seconds", _seconds(now)))
    if task.daemon:
        samples += _daemon(task.daemon, now)
        samples += (
            PipelineSample("window_reduced", w in task.reduced, (w,)) for w in task.view.settings.window_names
        )
    return [sample for sample in samples if sample.value is not None]


def delay_buckets(delays: Delays) -> list[tuple[str, float]]:
    bounds = (*(str(float(bound)) for bound in DELAY_BOUNDS), "+Inf")
    return list(zip(bounds, accumulate(delays.counts), strict=True))


def _seconds(time: int | None) -> float | None:
    return None if time is None else time / SECOND


def _sources(task: TaskSnapshot) -> Iterator[PipelineSample]:
    for source, totals in task.sources.items():
        yield PipelineSample("messages_total", totals.messages, (source,))
        yield PipelineSample("messages_ignored_total", totals.ignored, (source,))
        for reason, count in totals.rejected.items():
            yield PipelineSample("messages_rejected_total", count, (source, reason))
        for reason, count in totals.faults.items():
            yield PipelineSample("message_faults_total", count, (source, reason))


def _join(task: TaskSnapshot) -> Iterator[PipelineSample]:
    join = task.join
    yield PipelineSample("join_waiting", join.waiting_predictions, ("predictions",))
    yield PipelineSample("join_waiting", join.waiting_outcomes, ("outcomes",))
    yield PipelineSample("join_sample_ratio", join.sample_ratio)
    yield PipelineSample("join_entries", join.entries)
    yield PipelineSample("join_memory_bytes", join.memory_bytes)
    yield PipelineSample("join_max_memory_bytes", join.max_memory_bytes)
    yield PipelineSample("join_reach_seconds", _seconds(join.oldest and max(task.view.now - join.oldest, 0)))
    yield PipelineSample("join_horizon_seconds", _seconds(task.view.settings.join.horizon))
    yield PipelineSample("join_horizon_needed_seconds", task.horizon_needed)
    yield PipelineSample("join_repeats_total", join.repeats)
    yield PipelineSample("join_corrections_total", join.corrections)
    yield PipelineSample("join_contradictions_total", join.contradictions)
    yield PipelineSample("join_unsampled_total", join.unsampled)
    yield PipelineSample("join_forgotten_total", join.forgotten)


def _daemon(daemon: DaemonState, now: int | None) -> Iterator[PipelineSample]:
    yield PipelineSample("ready", daemon.ready)
    yield PipelineSample("caught_up", daemon.progress is Progress.LIVE)
    yield PipelineSample("clock_lag_seconds", _seconds(now and max(daemon.taken - now, 0)))
    yield PipelineSample("snapshot_timestamp_seconds", _seconds(daemon.taken))
    for source, state in daemon.sources.items():
        yield PipelineSample("source_up", state.problem is None, (source,))
        yield PipelineSample("source_lag_messages", state.lag, (source,))
        for kind, count in state.incidents.items():
            yield PipelineSample("source_incidents_total", count, (source, kind))
    if checkpoints := daemon.checkpoints:
        yield PipelineSample("checkpoints_total", checkpoints.written)
        yield PipelineSample("checkpoint_failures_total", checkpoints.failed)
        yield PipelineSample("checkpoint_failing", checkpoints.problem is not None)
        if checkpoints.last_written is not None:
            yield PipelineSample("checkpoint_timestamp_seconds", _seconds(checkpoints.last_written))
            yield PipelineSample("checkpoint_duration_seconds", checkpoints.last_seconds)
