"""Lets a test tell a task what happened, and when, without a broker or a decoder."""

import weakref
from datetime import datetime
from hashlib import blake2b

import numpy as np

from mccmon.base.time import from_datetime
from mccmon.events import ABSENT, NO_ID, WITHDRAWN, Coded, Events
from mccmon.join.records import NONE
from mccmon.settings.task import TaskSettings
from mccmon.stats.figures import measure
from mccmon.task import Task
from mccmon.windows.tally import FIRST_SLICE, WHOLE

DELETE = object()
"""A label that retracts the outcome."""


def moment(at):
    """A time from `10:30`, `10:30:15`, a date and time, or microseconds."""
    if isinstance(at, str):
        return from_datetime(datetime.fromisoformat(at if "-" in at else f"2026-03-01T{at}"))
    return int(at)


def prediction(id_, predicted, at, model=None, score=None, weight=None, **slices):
    named = {"model": model, "score": score, "weight": weight, "slices": slices}
    return {"id": id_, "predicted": predicted, "time": moment(at), **named}


def outcome(id_, actual, at, model=None, weight=None):
    return {"id": id_, "actual": actual, "time": moment(at), "model": model, "weight": weight}


def pair(actual, predicted, at, id_=None, **rest):
    return {**prediction(id_, predicted, at, **rest), "actual": actual}


def pairs(matrix, at, **rest):
    """Ready pairs that fill a confusion matrix, whose rows are the actual classes 0, 1, ..."""
    cells = [(i, j, count) for i, row in enumerate(matrix) for j, count in enumerate(row)]
    return [pair(actual, predicted, at, **rest) for actual, predicted, count in cells for _ in range(count)]


def id_hash(id_):
    return NO_ID if id_ is None else int.from_bytes(blake2b(str(id_).encode(), digest_size=8).digest())


def coded(values):
    names = {}
    special = {None: ABSENT, DELETE: WITHDRAWN}
    codes = [special[v] if v in special else names.setdefault(str(v), len(names)) for v in values]
    return Coded(np.array(codes, np.int32), list(names))


def columns(events, slices=()):
    def column(name):
        return [event.get(name) for event in events]

    time = np.array(column("time"), np.int64)
    return Events(
        id=np.array([id_hash(id_) for id_ in column("id")], np.uint64),
        model=coded(column("model")),
        predicted=coded(column("predicted")),
        actual=coded(column("actual")),
        time=time,
        label_time=time,
        arrival=np.array([event.get("arrival", event["time"]) for event in events], np.int64),
        score=np.array(column("score"), np.float32),
        weight=np.array(column("weight"), np.float32),
        slices=tuple(coded([event.get("slices", {}).get(name) for event in events]) for name in slices),
    )


def bulk(ids, times, predicted=None, actual=None, model=None, classes=("0", "1"), slices=(), **more):
    """Many events from arrays. Ids are whole numbers, classes are indexes, and slices are `Coded`."""
    size, times = len(ids), np.asarray(times, np.int64)
    mixed = np.asarray(ids).astype(np.uint64) + np.uint64(1)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0x9E3779B97F4A7C15):
        mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(multiplier)
    absent = np.full(size, ABSENT, np.int32)
    return Events(
        id=mixed,
        model=Coded(absent if model is None else np.zeros(size, np.int32), [model] if model else []),
        predicted=Coded(absent if predicted is None else np.asarray(predicted, np.int32), classes),
        actual=Coded(absent if actual is None else np.asarray(actual, np.int32), classes),
        time=times,
        label_time=times,
        arrival=np.asarray(more.get("arrival", times), np.int64),
        score=np.asarray(more.get("score", np.full(size, np.nan)), np.float32),
        weight=np.asarray(more.get("weight", np.full(size, np.nan)), np.float32),
        slices=tuple(slices),
    )


class Timeline:
    """A task, and a dict that stands in for its checkpoint store."""

    def __init__(self, **settings):
        self.settings = TaskSettings(**settings)
        self.task = Task("test", self.settings)
        self.stored = {}

    def read(self, *events, at=None):
        """Read events as a live daemon would, at the time `at` or else at the last event's."""
        self.feed(columns(events, self.settings.slices), at=at)
        self.task.evaluate()

    def feed(self, *batches, at=None, size=None):
        """Read `Events` as a backlog, in order of arrival."""
        events = Events.concat(batches)
        if size:
            events = events[events.arrival.argsort(kind="stable")]
        for start in range(0, len(events) or 1, size or len(events) or 1):
            part = events[start : start + size] if size else events
            now = part.arrival.max(initial=self.task.clock) if at is None else moment(at)
            self.task.read([("events", part)], int(now))

    def wait(self, until):
        self.read(at=until)

    def checkpoint(self):
        """Returns the bytes written."""
        changes = list(self.task.changes())
        self.stored = {
            key: value for key, value in (self.stored | dict(changes)).items() if value is not None
        }
        self.task.saved()
        return sum(len(value or b"") for _, value in changes)

    def restart(self, **settings):
        self.checkpoint()
        self.resume(**settings)

    def resume(self, **settings):
        """Start from the last checkpoint, as after a kill."""
        self.settings = TaskSettings(**settings) if settings else self.settings
        self.task = Task("test", self.settings)
        self.task.restore(self.stored)

    def snapshot(self):
        snapshot = self.task.snapshot()
        # A snapshot recalls ids only while its task lives, as it does in a daemon or a replay.
        weakref.finalize(snapshot.view, lambda task: None, self.task)
        return snapshot

    def cells(self, window="all", at=None, model="default", amount="weight", **slice_value):
        """{(actual, predicted): pairs} of one model, or of one of its slices."""
        if at is not None:
            self.wait(at)
        view = self.snapshot().view
        return cells_of(view, view.cells(window), model, amount, **slice_value)

    def figures(self, window="all", model="default"):
        """MCC with its lower and upper bound."""
        view = self.snapshot().view
        models = view.cells(window).models
        index = models.model.tolist().index(view.names.models.index(model))
        figures = measure(view.plain(window, models))
        return tuple(float(column[index]) for column in (figures.mcc, *figures.bounds()))

    def alert(self, name, model="default"):
        return next(a for a in self.snapshot().alerts if a.name == name and a.model in (model, ""))

    def history(self, name=None):
        changes = self.snapshot().alert_history
        return [
            (c.alert, c.model, "firing" if c.firing else "resolved")
            for c in changes
            if name in (None, c.alert)
        ]


def cells_of(view, cells, model="default", amount="weight", **slice_value):
    facet, value = WHOLE, None
    for name, value in slice_value.items():  # noqa: B007
        facet = FIRST_SLICE + view.settings.slices.index(name)
    names = view.names
    return {
        (names.classes[row["actual"]], names.classes[row["predicted"]]): row[amount].item()
        for row in cells.rows[(cells.rows["facet"] == facet) & (cells.rows["actual"] != NONE)]
        if names.models[row["model"]] == model
        and (value is None or names.slice_values[facet - FIRST_SLICE][row["value"]] == value)
    }
