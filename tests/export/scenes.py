"""Snapshots worth looking at, and ways to read what is made of them."""

import json
from dataclasses import replace

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from mccmon.base.time import DAY, HOUR, MINUTE, SECOND
from mccmon.events import Coded, Rejection
from mccmon.export.prometheus.render import render_metrics
from mccmon.export.status.render import render_status
from mccmon.snapshot import Checkpoints, DaemonState, Snapshot, SourceState
from mccmon.sources.batch import Progress
from tests.timeline import Timeline, bulk, moment, outcome, pair, pairs, prediction

HOSTILE = "<script>window.hacked=1</script>"


def snapshot_of(timeline):
    return Snapshot((timeline.snapshot(),))


def as_daemon(snapshot, progress=Progress.LIVE, problem=None):
    def running(task):
        taken = max(task.view.now, moment("00:00")) + SECOND
        sources = {name: SourceState(7, problem, {"partitions_added": 1}) for name in task.sources}
        return replace(
            task, daemon=DaemonState(taken, progress, True, sources, Checkpoints(3, 0, taken, 0.25))
        )

    return replace(snapshot, tasks=tuple(map(running, snapshot.tasks)))


def status_of(timeline):
    return json.loads(render_status(snapshot_of(timeline)))


class Scrape:
    """/metrics as prometheus-client's parser reads it."""

    def __init__(self, snapshot):
        self.text = render_metrics(snapshot).decode()
        self.samples = [s for family in text_string_to_metric_families(self.text) for s in family.samples]

    def all(self, name, **labels):
        return [s for s in self.samples if s.name == f"mccmon_{name}" and labels.items() <= s.labels.items()]

    def value(self, name, **labels):
        found = self.all(name, **labels)
        assert len(found) <= 1
        return found[0].value if found else None


def small():
    """A little of everything, with figures that can be checked by hand."""
    timeline = Timeline(
        sources=[{"topic": "events"}],
        windows=["1h"],
        slices=["country"],
        compare=["v1", "v2"],
        alerts=[{"name": "low", "below": 0.6}],
    )
    events = []
    for index in range(200):
        actual, country = index % 2, "NL" if index < 120 else "DE"
        for model, wrong in (("v1", index % 20 < 2), ("v2", index % 5 < 2)):
            said = actual ^ wrong
            events.append(prediction(index, said, "10:00", model, score=0.2 + 0.6 * said, country=country))
    timeline.read(*events, prediction("unlabelled", 1, "10:00", "v1", country="NL"))
    timeline.read(*(outcome(index, index % 2, "10:05") for index in range(200)))
    timeline.task.intake.reject(
        "events", Rejection("bad_json", 2, "events[0]@17", "it is cut off"), moment("10:05")
    )
    return timeline


def selective():
    """All 200 flagged items are reviewed, and 100 of the 2,000 others."""
    timeline = Timeline(windows=["1h", "last_1000"], slices=["country"])
    unlabelled = [prediction(index, 0, "10:00", country="NL") for index in range(1900)]
    timeline.read(*pairs([[95, 40], [5, 160]], "10:00", country="NL"), *unlabelled)
    return timeline


def mismatched():
    timeline = Timeline(slices=["country"], alerts=[{"name": "low", "below": 0.5}])
    timeline.read(*(pair(i % 2, ("no", "yes")[i % 2], "10:00", score=0.5, country="NL") for i in range(100)))
    return timeline


def fleet(models=1, classes=2, slice_values=5, size=3000, broken=(), hours=48, **settings):
    """Models that err on one pair in ten. Those in `broken` guess in the last six hours."""
    names = [f"model-{index}" for index in range(models)] if isinstance(models, int) else models
    timeline = Timeline(
        sources=[{"topic": "events"}], slices=["country"], alerts=[{"name": "low", "below": 0.5}], **settings
    )
    random, size = np.random.default_rng(1), size * len(names)
    times = moment("00:00") + np.sort(random.integers(hours * HOUR, size=size))
    model, actual = random.integers(len(names), size=size), random.integers(classes, size=size)
    is_broken = np.isin(model, [names.index(name) for name in broken]) & (times > times[-1] - 6 * HOUR)
    guessed = random.random(size) < np.where(is_broken, 0.95, 0.2)
    predicted = np.where(guessed, random.integers(classes, size=size), actual)
    countries = Coded(
        random.integers(slice_values, size=size, dtype=np.int32), [f"c{i}" for i in range(slice_values)]
    )
    class_names = [f"queue-{index}" for index in range(classes)]
    events = bulk(np.arange(size), times, predicted, actual, classes=class_names, slices=[countries])
    timeline.task.load(
        [("events", replace(events, model=Coded(model.astype(np.int32), names)))], int(times[-1])
    )
    timeline.task.evaluate()
    return timeline


def incident(days=30, fault=3, per_day=1_500, **settings):
    """v2 guesses in the country fi for the last `fault` days. v1 serves beside it. br was always weak."""
    timeline = Timeline(sources=[{"topic": "events"}], slices=["country"], **settings)
    random, size = np.random.default_rng(1), days * per_day
    day, ids = np.linspace(0, days, size, endpoint=False), np.arange(size)
    times, actual = moment("00:00") + (day * DAY).astype(np.int64), random.random(size) < 0.3
    country = Coded(random.choice(4, size, p=[0.4, 0.3, 0.2, 0.1]).astype(np.int32), ["us", "fi", "de", "br"])
    batches = [bulk(ids, times + MINUTE, actual=actual, slices=[country])]
    for model, skill in (("v1", 2.6), ("v2", 3.2)):
        blind = (model == "v2") & (country.codes == 1) & (day >= days - fault)
        seen = np.where(blind, random.random(size) < 0.3, actual)
        signal = random.normal(skill * np.where(country.codes == 3, 0.6, 1) * (seen - 0.5))
        score = 1 / (1 + np.exp(-2 * signal))
        batches.append(bulk(ids, times, score >= 0.5, model=model, slices=[country], score=score))
    timeline.feed(*batches, at=moment("00:00") + days * DAY)
    timeline.task.evaluate()
    return timeline
