"""The first half of a task: events → names → join → windows. A cluster's shard has this half alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from mccmon.base.arrays import Ints
from mccmon.base.durable import Composite, Document, Durable, Stored
from mccmon.base.time import NEVER, NO_TIME
from mccmon.diagnose.totals import Totals
from mccmon.events import ABSENT, NO_ID, Coded, Events, Rejection
from mccmon.intake import Intake
from mccmon.join.admission import admit, blank, models_of
from mccmon.join.examples import Examples
from mccmon.join.join import Join
from mccmon.join.names import Vocabularies
from mccmon.join.records import Arrivals
from mccmon.join.totals import JoinCounters
from mccmon.settings.changes import CountedUnder, Layout
from mccmon.settings.task import TaskSettings
from mccmon.windows.counts import Queue, TaskCounts
from mccmon.windows.delays import Delays
from mccmon.windows.observations import Observations, observations_of
from mccmon.windows.outages import ArrivalTimes
from mccmon.windows.window import Delta

Parts: TypeAlias = Sequence[tuple[str, Events]]
"""Events, each with the name of their source."""

Tap: TypeAlias = Callable[[Delta, Observations], None]
"""Is shown all that is counted. The delta lasts only for the call.

With a tap the history stays unsealed, for a shard to hand over.
"""


class Counting(Composite):
    def __init__(self, settings: TaskSettings, tap: Tap | None = None) -> None:
        vocabularies = Vocabularies(settings)
        self.intake = Intake(source.label for source in settings.sources)
        self.counts = TaskCounts(settings, vocabularies)
        self.counters = JoinCounters(vocabularies, self.counts.pairs_made)
        self.join = Join(settings, self.counts.pairs_made, self.counters)
        self._count_as(self.counts.counted_under.layout)
        self.counts.followers += self.join, self.counters
        self.examples = Examples(settings.examples)
        self._tap = tap
        self._delays = Document("windows/delays", Delays, Delays())

    @property
    def delays(self) -> Delays:
        return self._delays.value

    def totals(self) -> Totals:
        intake = self.intake
        return Totals(intake.totals, intake.latest, self.counters.totals(), self.join.waiting_outcomes)

    def queue(self, parts: Parts, earliest: int, latest: int) -> Queue:
        """The events in order of arrival, each taken to have arrived between these two times."""
        admitted = self._admit(parts)
        batches = [events for _, events in parts] or [Events.none()]
        times = np.concatenate([events.arrival for events in batches])
        order = times.argsort(kind="stable")
        times = times.take(order).clip(earliest, latest)
        has_prediction = np.concatenate([events.predicted.codes != ABSENT for events in batches])
        has_outcome = np.concatenate([events.actual.codes != ABSENT for events in batches])
        predictions, outcomes = np.flatnonzero(has_prediction[order]), np.flatnonzero(has_outcome[order])
        label_times = np.concatenate([events.label_time for events in batches]).take(order.take(outcomes))
        arrivals = ArrivalTimes(times.take(predictions), times.take(outcomes), label_times)
        return Queue(times, arrivals, partial(self._count, admitted, order))

    def load(self, parts: Parts, now: int) -> list[Observations]:
        """Count events that come in no known order."""
        for _, events in parts:
            self.counts.advance(min(now, int(events.arrival.max(initial=NO_TIME))))
        return [*self.counts.count_unordered(self.queue(parts, now, now))]

    def relabel(self, source: str, events: Events) -> list[Observations]:
        """Let these events' labels win over those of the remembered ids, each over all before it."""
        outcomes = events[(events.actual.codes != ABSENT) & (events.id != NO_ID)]
        outcomes = replace(outcomes, predicted=Coded(np.full(len(outcomes), ABSENT, np.int32), ()))
        return [*self._count(self._admit([(source, outcomes)]), np.arange(len(outcomes)), overrule=True)]

    def parts(self) -> Iterable[Durable]:
        return [self.intake, self.counts, self.join, self.counters, self.examples, self._delays]

    def restore(self, stored: Stored) -> None:
        """Call `follow_settings` once all the followers of the counts are restored too."""
        self.join.count_as(CountedUnder.read(stored, self.counts.settings).layout)
        super().restore(stored)

    def follow_settings(self, on_recount: Callable[[Delta], None] = lambda delta: None) -> None:
        """Bring what was restored under the task's own settings."""
        counts, windows, change = self.counts, self.counts.windows, self.counts.settings_change()
        recounts = change.recounts or bool(windows.unfilled or windows.reduced)
        self._count_as(change.before.layout)
        reweighs_history = change.drops_weights and not counts.history.is_new
        with (
            self._retracted(NO_TIME if reweighs_history else NEVER, on_recount) if recounts else nullcontext()
        ):
            counts.follow(change)
            windows.regain_detail()
            self._count_as(change.after.layout)
        windows.filled(self.join.unremembered)
        if counts.history.is_new and not self._tap:
            counts.history.fill(self.join.as_changes(), self.join.unremembered, counts.keeps_scores)

    def rewind(self, now: int) -> None:
        """The clock has run ahead of the true time. What it dated later than `now` counts as of `now`."""
        with self._retracted(history_since=now):
            self.counts.rewind(now)
            self.join.rewind(now)

    @contextmanager
    def _retracted(
        self, history_since: int, on_recount: Callable[[Delta], None] = lambda delta: None
    ) -> Iterator[None]:
        """Take what the join remembers out of the windows, and afterwards count it again.

        Inside, the windows hold only the pairs without an id, and those of forgotten ids. The history
        does the same for the predictions from `history_since` on, whose times or weights are to change.
        """
        counts = self.counts
        for changes in self.join.recount(-1):
            counts.windows.retract(changes, counts.clock, counts.keeps_scores)
            counts.history.add(changes, counts.keeps_scores, history_since)
        yield
        for changes in self.join.recount(+1):
            on_recount(counts.windows.add(changes, counts.clock, counts.keeps_scores))
            counts.history.add(changes, counts.keeps_scores, history_since)

    def _count_as(self, layout: Layout) -> None:
        self.join.count_as(layout, *map(self.counts.vocabularies.models.code, layout.compare))

    def _admit(self, parts: Parts) -> Arrivals:
        """Give codes to the events' names, and reject the events whose names get none."""
        for _, events in parts:
            self.counts.make_room_for(models_of(events), events.slices)
        admitted, start = blank(sum(len(events) for _, events in parts), self.counts.vocabularies), 0
        for source, events in parts:
            rows = slice(start, start := start + len(events))
            into = Arrivals(admitted.records[rows], admitted.slices[rows])
            refused = admit(events, self.counts.vocabularies, into)
            self._reject(source, "models", refused.models)
            self._reject(source, "classes", refused.classes)
        return admitted

    def _count(
        self, admitted: Arrivals, order: Ints, part: slice = slice(None), overrule: bool = False
    ) -> Iterator[Observations]:
        counts, is_last = self.counts, part.stop in (None, len(order))
        for changes in self.join.read(admitted, order[part], counts.clock, overrule):
            delta = counts.add(changes, may_defer=not is_last)
            observations, delays = observations_of(changes, settling=bool(counts.settling.after))
            if len(delays):
                self._delays.value = self.delays.plus(delays)
            self.examples.note(changes, counts.settling.default)
            if self._tap:
                self._tap(delta, observations)
            else:
                counts.history.seal_if_full()
            yield observations

    def _reject(self, source: str, kind: str, count: int) -> None:
        if count:
            detail = (
                f"the task is at its limit of {getattr(self.counts.settings.limits, kind):,} {kind}. "
                f"Check the field that names them, or raise `limits.{kind}`"
            )
            self.intake.reject(
                source, Rejection(f"too_many_{kind}", count, source, detail), self.counts.clock
            )
