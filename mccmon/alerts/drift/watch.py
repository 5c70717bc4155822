"""Watches all the series of a task for one kind of change. It goes by the observations' own times."""

from collections.abc import Callable, Iterable
from math import log

import msgspec
import numpy as np

from mccmon.alerts.drift.delays import learn_delays
from mccmon.alerts.drift.falls import angles
from mccmon.alerts.drift.incidents import LEFT, Incidents, Report
from mccmon.alerts.drift.inherit import Inheritance, inherit
from mccmon.alerts.drift.kernels.count import DONE, NEEDS_ROOM, count, pass_time
from mccmon.alerts.drift.kernels.measures import LEAST_TRIALS
from mccmon.alerts.drift.kernels.normal import learn, take_normal
from mccmon.alerts.drift.kernels.records import (
    BY_LABEL,
    CALM,
    DAILY,
    DAY,
    FIRST_SLICE,
    FOUR_HOURLY,
    HOUR,
    HOURLY,
    MISSED,
    MISTAKEN,
    MODEL,
    MOST_CLASSES,
    NO_SKILL,
    NORMAL,
    SQUARES,
    TASK,
    UNWATCHED,
    WEEK,
)
from mccmon.alerts.drift.table import Room, SeriesTable
from mccmon.base import time
from mccmon.base.arrays import Ints, Records
from mccmon.base.durable import Composite, Document, Durable, Stored
from mccmon.base.time import NEVER, NO_TIME
from mccmon.join.names import OTHER_VALUE
from mccmon.join.recoding import Recoding
from mccmon.join.records import NONE
from mccmon.settings.task import TaskSettings
from mccmon.windows.observations import Observations

BOUND = 4.65
"""In standard deviations, how far under normal the task must be in a window of half a day or more."""
_TIMES = ("first", "last", "counts_from", "start", "learned", "normal_from")
_TIMES_OF_A_FALL = ("onset", "since", "opened", "low_at")
_GRACE = 5 * time.SECOND
"""How long stragglers are waited for, when no later observation comes to end a tick."""


class _Progress(msgspec.Struct):
    reference_from: int | None = None
    newest: int = NO_TIME
    heard: int = NO_TIME
    """The task's clock when the newest observation came."""


class Watch(Composite):
    def __init__(
        self, task: TaskSettings, shares: bool, is_shadow: Callable[[int], bool], report: Report, room: Room
    ) -> None:
        """With `shares` it watches the shares of the predicted classes, and else the pairs."""
        self.key = "series/predictions" if shares else "series/pairs"
        self.shares, self._task, self._is_shadow = shares, task, is_shadow
        self.settings = task.prediction_shift if shares else task.drift
        # A short `learn_for` shrinks the tick, and every span with it.
        self.tick = max(min(time.DAY, self.settings.learn_for // (7 if shares else 2)) // DAY, 1)
        self.lag = 0 if shares else task.outcomes.settle_after or 0
        """Pairs that have to settle are observed once they have, on a clock that is this much behind."""
        self._slices = len(task.slices) if task.drift.enabled and not shares else 0
        self.table = SeriesTable(self.key, self._slices, room)
        self.incidents = Incidents(self.table, report)
        self._progress = Document(f"{self.key}/progress", _Progress, _Progress(self.settings.reference_from))
        self._plan()

    def observe(self, observations: Observations, clock: int) -> None:
        records, slices, progress, index = observations.records, observations.slices, self._progress.value, 0
        if (clock := clock - self.lag) // self.tick < self.table.watch["now"] - HOUR:
            self._rewind(clock)
        while True:
            index, why = count(self.table.arrays, records, slices, index, clock)
            if why == DONE:
                break
            if why == NEEDS_ROOM:
                self._make_room(records[index], slices[index])
            else:
                self._attend()
        if (newest := min(observations.newest, clock)) > progress.newest:
            progress.newest, progress.heard = newest, clock

    def wait(self, clock: int, withheld: Iterable[int]) -> None:
        """While nothing newer comes, let the observations' time run on with the task's clock.

        The pairs of the `withheld` models, which cannot be trusted, are left out from now on.
        """
        series, progress = self.table.series, self._progress.value
        silenced = np.zeros(len(series), np.bool_)
        silenced[[row for row in self.table.rows[MODEL, [*withheld]] if row > TASK and not self.shares]] = (
            True
        )
        series["changed"] |= series["silenced"] != silenced
        series["silenced"] = silenced
        if progress.heard > NO_TIME:
            waited = clock - self.lag - progress.heard - min(_GRACE, self.tick // 3)
            until = (progress.newest + waited) // self.tick
            while until > self.table.watch["now"] and pass_time(self.table.arrays, until):
                self._attend()

    def recode(self, recoding: Recoding) -> None:
        table = self.table
        columns = recoding.classes[: table.arrays.sums.shape[1]].astype(int)
        if (columns != np.arange(len(columns))).any():
            columns = np.where(columns == NONE, -1, columns % MOST_CLASSES)
            self._move_classes(columns, max(int(columns.max()) + 1, 2))
        kinds = [(MODEL, recoding.models)]
        kinds += [
            (FIRST_SLICE + at, values) for at, values in zip(recoding.slices, recoding.values, strict=True)
        ]
        series, taken = table.series, set()
        for row in (row for row in np.argsort(-series["pairs"]).tolist() if series[row]["kind"] > TASK):
            (kind, codes), old = kinds[series[row]["kind"] - MODEL], series[row]["code"]
            code = int(codes[old]) if kind < len(table.rows) else NONE
            # Of two values that become one, the larger's series goes on.
            if code == NONE or (kind, code) in taken or (kind > MODEL and old != code == OTHER_VALUE):
                self._end_incidents_of(row)
                table.remove(row)
            else:
                taken.add((kind, code))
                series[row]["kind"], series[row]["code"], series[row]["changed"] = kind, code, True
        table.index()
        self._plan()

    def parts(self) -> Iterable[Durable]:
        return [self.table, self._progress]

    def restore(self, stored: Stored) -> None:
        super().restore(stored)
        table, progress = self.table, self._progress.value
        if table.watch["tick"] != self.tick:  # Buckets mean nothing once ticks have another length.
            table.clear()
        self._plan()
        if packed := stored.get(f"{self.key}/inherited"):
            inherit(table, inheritance := msgspec.msgpack.decode(packed, type=Inheritance))
            progress.reference_from = inheritance.reference_from
        series = table.series
        for row in table.where(kind=MODEL).tolist():
            if series[row]["shadow"] != self._is_shadow(int(series[row]["code"])):
                self._end_incidents_of(row)
                series[row]["shadow"], series[row]["changed"] = not series[row]["shadow"], True
        accepted = progress.reference_from != self.settings.reference_from
        for lead in self.incidents.leaders:
            alert = self._task.no_skill if series[lead]["measure"] == NO_SKILL else self.settings
            if accepted or not alert.enabled:
                self.incidents.close(lead, "The settings have accepted it.", NO_TIME)
        if accepted or not self.settings.enabled:
            progress.reference_from, series["reference"] = (
                self.settings.reference_from,
                np.arange(len(series)),
            )
            series["days"] = table.arrays.measures["stake"] = 0
            series["start"] = series["counts_from"] = series["learned"] = series["normal_from"] = NO_TIME
            self._plan()
            learn(table.arrays)  # The days since the new date are at hand, so they need not be waited for.
        self._plan()

    def _end_incidents_of(self, row: int) -> None:
        series = self.table.series
        for lead in self.incidents.leaders:
            if row == lead and series[row]["kind"] != MODEL:
                self.incidents.leave(lead, row)
            elif row in (lead, series[lead]["at_fault"]):
                self.incidents.close(lead, LEFT, series[row]["last"] + 1)
        series[row]["state"] = CALM

    def _rewind(self, now: int) -> None:
        """The present is earlier than was thought. Normals and incidents stay, and windows start again."""
        series, tick = self.table.series, now // self.tick
        self.table.arrays.buckets[:, :NORMAL], series["touched"], series["changed"] = 0, True, True
        self.table.watch["now"] = self.table.watch["latest"] = series["now"] = tick
        for field in (*_TIMES, *_TIMES_OF_A_FALL):
            series[field] = np.minimum(series[field], tick)
        self._progress.value.newest = self._progress.value.heard = now
        self._plan()

    def _attend(self) -> None:
        table, watch = self.table, self.table.watch
        self.incidents.attend()
        if watch["ended"] >= HOURLY:
            self.incidents.review()
        if watch["ended"] >= self._learns_at():
            # Not in a fall, which a backfill could then end, unless no label comes in time to end it.
            is_falling = table.series[TASK]["state"] != CALM and watch["delays"].any()
            if not (is_falling and table.sums(TASK, BY_LABEL, watch["now"] - DAY)[:, SQUARES].any()):
                learn_delays(watch)
            self._plan()
            learn(table.arrays)
            table.index()
        self._plan()

    def _learns_at(self) -> int:
        """The tier whose buckets' ends are the times to learn. A first normal need not wait for midnight."""
        task = self.table.series[TASK]
        young = self.table.watch["now"] - max(task["start"], task["first"]) < 8 * DAY
        return FOUR_HOURLY if young and not task["days"] else DAILY

    def _plan(self) -> None:
        """Tell the kernels the settings, when to stop next, where windows may begin, and the bounds."""
        watch, series, settings = self.table.watch, self.table.series, self.settings
        watch["tick"], watch["shares"] = self.tick, self.shares
        watch["no_skill"] = self._task.no_skill.enabled and not self.shares
        watch["learn_for"] = settings.learn_for // self.tick if settings.enabled else NEVER
        watch["wake"] = HOURLY if series["state"].any() else self._learns_at()
        if settings.reference_from is not None:
            series["counts_from"] = np.maximum(series["counts_from"], settings.reference_from // self.tick)
        series["start"] = np.maximum(series["start"], series["counts_from"])
        active = series["kind"][series["last"] > watch["latest"] - DAY].clip(TASK, FIRST_SLICE)
        watch["tries"] = np.bincount(active, minlength=FIRST_SLICE + 1).clip(1)
        years = 1 if self.shares else self._task.drift.false_alarm_every / (365 * time.DAY)
        watch["bound"] = BOUND**2 + 2 * log(years)

    def _make_room(self, seen: Records, slices: Ints) -> None:
        table, classes = self.table, self.table.arrays.sums.shape[1]
        widest = max(int(code) % MOST_CLASSES for code in (seen["predicted"], seen["actual"]) if code != NONE)
        if widest >= classes:
            self._move_classes(np.arange(classes), widest + 1)
        for kind, code in enumerate([int(seen["model"]), *slices[: self._slices].tolist()], MODEL):
            if code != NONE and not table.rows[kind, code] and (row := table.add(kind, code)) != UNWATCHED:
                table.series[row]["shadow"] = kind == MODEL and self._is_shadow(code)
                if kind == MODEL and table.series[TASK]["days"]:  # Else it is there from the start.
                    self._hold_to_the_task(row)
        self._plan()

    def _hold_to_the_task(self, row: int) -> None:
        """A new model is allowed three standard deviations of how the last week's healthy models differ."""
        table, task = self.table, self.table.arrays.measures[TASK]
        rows = table.where(kind=MODEL, state=CALM, shadow=False)
        week = table.read(rows, table.sums(rows, BY_LABEL, table.watch["now"] - WEEK))[1]
        usable = week["trials"] >= LEAST_TRIALS
        models, turned = usable.sum(axis=0).clip(1), angles(week["value"]) * usable
        spread = (((turned - turned.sum(axis=0) / models) * usable) ** 2).sum(axis=0) / (models - 1).clip(1)
        chance = task["dispersion"][:, HOURLY] * (usable / week["trials"].clip(1)).sum(axis=0) / models
        allowance = 3 * np.sqrt((spread - chance * (1 + 2 * np.sqrt(2 / models))).clip(0))
        table.arrays.measures["allowance"][row], table.series[row]["reference"] = allowance, TASK

    def _move_classes(self, columns: Ints, classes: int) -> None:
        table = self.table
        table.move_classes(columns, classes)
        if len({*columns[columns >= 0]}) < len(columns):
            # Margins cannot tell which errors a merger has put right. So the normals err low, and will rise.
            errors = table.arrays.buckets[:, NORMAL, BY_LABEL, :, MISSED : MISTAKEN + 1]
            totals = errors.sum(axis=1, keepdims=True).clip(1e-9)
            errors *= totals.min(axis=2, keepdims=True) / totals
            self.incidents.restart(table.where(state=CALM), NO_TIME)
        for row in range(len(table.series)):
            take_normal(table.arrays, row)
