"""What a task has counted: names, windows, history, outages and the clock. Alerts read nothing else."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mccmon.base.arrays import Ints
from mccmon.base.durable import Composite, Document, Durable, Stored
from mccmon.base.time import MINUTE, NO_TIME, SECOND
from mccmon.events import Coded
from mccmon.join.names import Vocabularies
from mccmon.join.recoding import KeyedByCode, NamesInUse, Recoding
from mccmon.join.records import CODES, NONE, Changes
from mccmon.settings.changes import COUNTED_UNDER, ChangeNote, CountedUnder, SettingsChange
from mccmon.settings.classes import class_name
from mccmon.settings.task import AS_PREDICTED, TaskSettings
from mccmon.windows.cells import Cells, Timeline
from mccmon.windows.history import History
from mccmon.windows.observations import Observations, settled_observations
from mccmon.windows.outages import ArrivalTimes, Outages
from mccmon.windows.silence import Settling
from mccmon.windows.tally import COMPARISON, FIRST_SLICE, SCORE, recoded, select
from mccmon.windows.window import Delta
from mccmon.windows.windows import Windows

_BETWEEN_RELEASES = MINUTE
"""Searching for idle names reads the whole join, so junk must not set it off for every batch."""
_TIMELINES_LAST = 2 * SECOND
_MOST_NOTES = 200
_MOST_DEFERRED = 2**15


@dataclass(frozen=True, slots=True)
class Queue:
    """Things to count, in order of arrival: events, or cells that were counted on other machines."""

    times: Ints
    arrivals: ArrivalTimes
    count: Callable[[slice], Iterable[Observations]]
    """Adds a part of the queue to the windows, as far as the result is iterated."""


class TaskCounts(Composite):
    """It is filled from a join, or in a cluster's leader from the cells that the shards send."""

    def __init__(self, settings: TaskSettings, vocabularies: Vocabularies) -> None:
        self.settings = settings
        self.vocabularies = vocabularies
        self.pairs_made: Ints = np.zeros(CODES, "<i8")
        """By model. A join keeps it up, and `last_N` windows go by it."""
        self.outages = Outages(settings)
        self.settling = Settling(settings.outcomes.settle_after, self._default_class())
        self.windows = Windows(settings, self.settling, self.pairs_made)
        self.history = History(settings, vocabularies, lambda: self.clock, self._history_size)
        self.followers: list[KeyedByCode] = [self.history]
        """The other parts of the task that keep something by the code of a name."""
        self._deferred: list[Changes] = []
        """What the history and the `last_N` windows have yet to take. It is empty between batches."""
        self._deferred_length = 0
        self._clock = Document("clock", int, NO_TIME)
        self._released = Document("names/released", int, NO_TIME)
        self._counted_under = Document(COUNTED_UNDER, CountedUnder, CountedUnder.of(settings))
        self._settings_history = Document("settings/history", tuple[ChangeNote, ...], ())
        self._timelines: tuple[int, dict[str, Timeline]] = (NO_TIME, {})

    @property
    def clock(self) -> int:
        """The time at which the windows end. It follows the watermark, and is NO_TIME before the first."""
        return self._clock.value

    @property
    def keeps_scores(self) -> bool:
        return len(self.vocabularies.classes.names) <= 2

    @property
    def counted_under(self) -> CountedUnder:
        return self._counted_under.value

    @property
    def settings_history(self) -> tuple[ChangeNote, ...]:
        return self._settings_history.value

    def settings_change(self) -> SettingsChange:
        """From the settings of the restored counts to the task's own."""
        return SettingsChange(self.counted_under, self.settings, [*self.vocabularies.classes.names])

    def follow(self, change: SettingsChange) -> None:
        """Bring the restored counts, and every follower's, into the codes of the task's own settings."""
        unwanted = [COMPARISON] * change.changes_comparison + [SCORE] * (not self.keeps_scores)
        self.windows.rewrite(lambda rows: select(rows, ~np.isin(rows["facet"], unwanted)), self.clock)
        self._recode(self.vocabularies.follow(change))
        self.settling.after, self.settling.default = (
            change.after.layout.settle_after or 0,
            self._default_class(),
        )
        if change.retimes:
            self.windows.empty_time_windows(self.clock)
            if self.settling.after and self.clock > NO_TIME:  # What is old enough has been observed.
                self.windows.lifetime.newly_settled(self.clock)
        notes = [ChangeNote(self.clock, sentence) for sentence in change.sentences() if self.clock > NO_TIME]
        self._settings_history.value = (*self.settings_history, *notes)[-_MOST_NOTES:]
        self._counted_under.value = change.after

    def advance(self, now: int) -> None:
        self._clock.value = max(self.clock, now)

    def rewind(self, now: int) -> None:
        self.windows.rewind(self.clock, now)
        self._clock.value, self._released.value = now, min(self._released.value, now)
        self.outages.rewind(now)
        self._review_outages()

    def count(self, queue: Queue, part: slice, arrivals: ArrivalTimes) -> Iterable[Observations]:
        """Count a part of the queue, whose events came at these times, as far as the result is iterated."""
        self.outages.observe(arrivals)
        yield from queue.count(part)

    def add(self, changes: Changes, may_defer: bool) -> Delta:
        """A backlog comes in small parts, and what is seldom read between them takes many parts at once."""
        self._deferred_length += len(changes.records)
        if may_defer and self._deferred_length < _MOST_DEFERRED:
            self._deferred.append(Changes.concat(changes))
        else:
            self._catch_up(changes)
        return self.windows.add_by_time(changes, self.clock, self.keeps_scores)

    def count_unordered(self, queue: Queue) -> Iterable[Observations]:
        """Count events whose partners may be yet to come, so that silence means nothing for now."""
        self.settling.suspend()
        return self.count(queue, slice(None), queue.arrivals)

    def lose(self, message: str, until: int, found: int) -> None:
        """The messages from the present time up to `until` were gone before they were read."""
        self.outages.note_gap(message, (min(self.clock, until), max(self.clock, until)), found)
        self._review_outages()

    def settle(self) -> Observations | None:
        """Let the pairs settle that are old enough by now, and return them."""
        self._review_outages()
        lifetime = self.windows.lifetime
        if (rows := lifetime.newly_settled(self.clock)) is None:
            return None
        return settled_observations(rows, lifetime.step, len(self.settings.slices))

    def cells(self, window: str, omit_from: int = NONE) -> Cells:
        if window in self.windows.newest:
            self._catch_up()
        return self.windows.cells(window, self.clock, omit_from)

    def timelines(self) -> dict[str, Timeline]:
        """They cost more than the cells do, so they may be a few seconds old."""
        if not 0 < self.clock - self._timelines[0] < _TIMELINES_LAST:
            self._timelines = self.clock, self.windows.timelines(self.clock)
        return self._timelines[1]

    def make_room_for(self, models: Coded, slices: Sequence[Coded]) -> None:
        """If these names would not all fit, free the places of those that nothing uses any more.

        An idle slice value's pairs stay in `all`, as `__other__`.
        """
        if self.clock < self._released.value + _BETWEEN_RELEASES:
            return
        if not self.vocabularies.lack_room_for(models, slices):
            return
        self._released.value = self.clock
        if recoding := self.vocabularies.release_idle(self._names_in_use()):
            self._recode(recoding)

    def parts(self) -> Iterable[Durable]:
        documents = (
            self._clock,
            self._released,
            self._counted_under,
            self._settings_history,
        )
        return [self.vocabularies, self.outages, self.settling, self.windows, self.history, *documents]

    def restore(self, stored: Stored) -> None:
        """They are then as they were stored, under the old settings, until `follow`."""
        super().restore(stored)
        self.settling.after = self.counted_under.layout.settle_after or 0

    def _catch_up(self, *more: Changes) -> None:
        parts = [*self._deferred, *more]
        for changes in [Changes.concat(*parts)] if len(parts) > 1 else parts:
            self.history.add(changes, self.keeps_scores)
            for window in self.windows.newest.values():
                window.add(changes, self.clock)
        self._deferred, self._deferred_length = [], 0

    def _recode(self, recoding: Recoding) -> None:
        self._timelines = NO_TIME, {}
        self.windows.rewrite(lambda rows: recoded(rows, recoding), self.clock)
        for follower in self.followers:
            follower.recode(recoding)

    def _history_size(self, used: int) -> int:
        budget, most = self.windows.budget, self.settings.history.max_size
        return min(most, budget.for_history(self, used)) if budget else most

    def _review_outages(self) -> None:
        self.settling.note_outages(self.outages.heard_until(self.clock), self.outages.spans(self.clock))

    def _names_in_use(self) -> NamesInUse:
        used = NamesInUse(np.zeros(CODES, bool), np.zeros((len(self.settings.slices), CODES), bool))
        recent = self.windows.recent_rows(self.clock)
        sliced = select(recent, recent["facet"] >= FIRST_SLICE)
        used.models[recent["model"]] = True
        used.models[[*map(self.vocabularies.models.code, self.settings.compare or ())]] = True
        used.values[sliced["facet"] - FIRST_SLICE, sliced["value"]] = True
        for follower in self.followers:
            follower.mark_in_use(used, self.clock)
        return used

    def _default_class(self) -> int | None:
        default = self.settings.outcomes.default
        if default is None:
            return None
        if default == AS_PREDICTED:
            return NONE
        return self.vocabularies.classes.code(class_name(default, self.settings.classes) or default)
