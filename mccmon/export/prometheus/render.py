"""Puts together the body of /metrics, within each task's `limits.series`."""

from importlib.metadata import version

from prometheus_client import generate_latest

from mccmon.base.time import SECOND
from mccmon.export.prometheus.alert_series import firing_series
from mccmon.export.prometheus.model_series import ModelSeries
from mccmon.export.prometheus.pipeline_series import delay_buckets, pipeline_samples
from mccmon.export.prometheus.series import Samples, Series, as_text, within
from mccmon.snapshot import Snapshot

_VERSION = version("mccmon")


def render_metrics(snapshot: Snapshot) -> bytes:
    pipeline = Samples()
    series: list[Series] = []
    for task in snapshot.tasks:
        samples, buckets = pipeline_samples(task), delay_buckets(task.delays)
        for sample in samples:
            pipeline.add(sample.family, (task.name, *sample.labels), sample.value)
        pipeline.add("label_delay_seconds", (task.name,), buckets, task.delays.total_seconds)

        firing = list(firing_series(task))
        # Four more: the histogram's sum and count, `task_up`, and the number dropped.
        used = len(samples) + len(buckets) + 4 + sum(len(each.values) for each in firing)
        kept, dropped = within(task.view.settings.limits.series - used, ModelSeries(task).tiers())
        series += kept + firing
        pipeline.add("series_dropped", (task.name,), dropped)

    pipeline.add("build_info", (_VERSION,), 1)
    if all(task.daemon for task in snapshot.tasks):  # Not in a replay.
        for name in dict.fromkeys([*(task.name for task in snapshot.tasks), *snapshot.stopped]):
            pipeline.add("task_up", (name,), name not in snapshot.stopped)
        pipeline.add("healthy", (), snapshot.healthy)
        if snapshot.memory_bound:
            pipeline.add("memory_bound_bytes", (), snapshot.memory_bound)
        pipeline.add("clock_steps_total", (), snapshot.clock_step.number)
        pipeline.add("clock_offset_seconds", (), snapshot.clock_step.offset / SECOND)
        pipeline.add("reload_successful", (), snapshot.reload_problem is None)
    return as_text(series) + generate_latest(pipeline)
