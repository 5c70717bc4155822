"""Notices when predictions or outcomes stop for far longer than their usual gaps, and keeps the outages.

A *stall* is such a silence. A *data gap* is a run of messages that were deleted before they were read.
Both are *outages*: spans of time whose outcomes may be lost.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from mccmon.base.arrays import Ints
from mccmon.base.durable import Composite, Document, Durable
from mccmon.base.time import DAY, HOUR, MINUTE, NEVER, NO_TIME
from mccmon.settings.task import TaskSettings

_FAR_LONGER = 4
_SHORTEST_STALL = 15 * MINUTE
_LEAST_EVENTS = 20
_DAILY_RHYTHM = 26 * HOUR
_DAYS_REMEMBERED = 35
_DAYS_TO_SEE_A_WEEKEND_TWICE = 15

Span = tuple[int, int]
"""A start and an end. An outage that is still going on ends at NEVER."""


@dataclass(frozen=True, slots=True)
class ArrivalTimes:
    """When events arrived, in rising order."""

    predictions: Ints
    outcomes: Ints
    label_times: Ints
    """For each of `outcomes`, the time that the outcome itself gives."""

    def between(self, start: int, stop: int) -> "ArrivalTimes":
        outcomes = slice(*self.outcomes.searchsorted((start, stop)))
        predictions = slice(*self.predictions.searchsorted((start, stop)))
        return ArrivalTimes(
            self.predictions[predictions], self.outcomes[outcomes], self.label_times[outcomes]
        )


class LastHeard(NamedTuple):
    """When the last event of one kind arrived, and how long a silence after it is a stall."""

    time: int
    timeout: int
    """NEVER until enough events have come to know their usual gaps."""

    def is_stalled(self, now: int) -> bool:
        return self.timeout < NEVER and now - self.time >= self.timeout


class _Cadence(msgspec.Struct):
    """The usual gaps between events of one kind."""

    first: int = NO_TIME
    last: int = NO_TIME
    events: int = 0
    longest_gaps: dict[int, int] = {}
    """For each of the latest days that had events."""

    def observe(self, times: Ints) -> None:
        if not self.events:
            self.first = self.last = int(times[0])
        day, gap = int(times[-1]) // DAY, int((times[1:] - times[:-1]).max(initial=times[0] - self.last))
        self.longest_gaps[day] = max(self.longest_gaps.get(day, 0), gap)
        if len(self.longest_gaps) > _DAYS_REMEMBERED:
            del self.longest_gaps[min(self.longest_gaps)]
        self.last, self.events = max(self.last, int(times[-1])), self.events + len(times)

    def timeout(self) -> int:
        """The silence that counts as a stall."""
        if self.events < _LEAST_EVENTS:
            return NEVER
        gaps = sorted(self.longest_gaps.values())
        # Once there is enough history, one outage does not pass for a usual gap.
        usual = gaps[-2] if len(gaps) >= _DAYS_TO_SEE_A_WEEKEND_TWICE else gaps[-1]
        # Until a whole day has been seen, silence may only be the night.
        return max(_SHORTEST_STALL, _FAR_LONGER * usual, _DAILY_RHYTHM - (self.last - self.first))


class _OutageLog(msgspec.Struct):
    predictions: _Cadence = msgspec.field(default_factory=_Cadence)
    outcomes: _Cadence = msgspec.field(default_factory=_Cadence)
    resumed: int = NO_TIME
    stalls: list[tuple[int, int, int]] = []
    """Past stalls of outcomes that nothing has filled since: start, end and the timeout then."""
    gaps: list[Span] = []
    gap_message: str = ""
    gap_found: int = NO_TIME


class Outages(Composite):
    """Past outages are kept only where silence is a label, since only there do they spoil the counts."""

    def __init__(self, settings: TaskSettings) -> None:
        self._settings = settings.stalled
        self._silence_is_a_label = settings.outcomes.default is not None
        self._log = Document("alerts/flow", _OutageLog, _OutageLog())
        self.unread: Sequence[Span] = ()
        """The outages of files that cannot be read for now. They are found again after a restart."""

    def parts(self) -> Iterable[Durable]:
        return [self._log]

    @property
    def last_heard(self) -> dict[str, LastHeard]:
        """For `predictions` and for `outcomes`."""
        log = self._log.value
        return {"predictions": self._last_heard(log.predictions), "outcomes": self._last_heard(log.outcomes)}

    @property
    def resumed(self) -> int:
        """When the latest stall ended."""
        return self._log.value.resumed

    @property
    def latest_gap(self) -> tuple[int, str]:
        """When the latest data gap was found, and what was lost."""
        return self._log.value.gap_found, self._log.value.gap_message

    def observe(self, arrivals: ArrivalTimes) -> None:
        log = self._log.value
        for cadence, times in self._by_kind(arrivals):
            if not len(times) or times[0] == NO_TIME:
                continue
            if (heard := self._last_heard(cadence)).is_stalled(int(times[0])):
                log.resumed = int(times[0])
                if cadence is log.outcomes and self._silence_is_a_label:
                    log.stalls.append((heard.time, log.resumed, heard.timeout))
            cadence.observe(np.maximum(times, cadence.last))
        if log.stalls:
            self._fill_stalls(np.sort(arrivals.label_times))

    def forget_cadence(self, history_end: int, now: int) -> None:
        """History has been loaded. Its own times do not tell how often its files will bring more.

        So what flowed up to its last day counts as heard just now.
        """
        for cadence in (self._log.value.predictions, self._log.value.outcomes):
            if history_end - cadence.last < _DAILY_RHYTHM:
                cadence.first, cadence.last, cadence.longest_gaps = now, now, {now // DAY: 0}

    def rewind(self, now: int) -> None:
        """Forget the silence that a clock that ran ahead seemed to show."""
        log = self._log.value
        for cadence in (log.predictions, log.outcomes):
            cadence.first, cadence.last = min(cadence.first, now), min(cadence.last, now)
            gaps = cadence.longest_gaps
            cadence.longest_gaps = {day: gaps[day] for day in gaps if day < now // DAY} | {now // DAY: 0}
        log.stalls = [stall for stall in log.stalls if stall[1] <= now]
        log.gaps = [(min(start, now), min(end, now)) for start, end in log.gaps]
        log.gap_found = min(log.gap_found, now)

    def note_gap(self, message: str, span: Span, found: int) -> None:
        log = self._log.value
        log.gap_message, log.gap_found = message, found
        if self._silence_is_a_label:
            log.gaps.append(span)

    def next_stall(self, coming: ArrivalTimes, after: int, latest: int) -> int:
        """When a stall begins past `after`, if just these events are to come, or else `latest`."""
        begins = latest
        for cadence, times in self._by_kind(coming):
            last, timeout = self._last_heard(cadence)
            if timeout < NEVER and min(last, after) + timeout < latest:
                times = np.concatenate(([last], times[slice(*times.searchsorted((after, latest)))], [NEVER]))
                starts = times[:-1][np.diff(times) > timeout] + timeout
                begins = min(begins, int(starts[starts > after].min(initial=NEVER)))
        return begins

    def heard_until(self, now: int) -> int:
        """The time up to which outcomes are known to have flowed. A stall may yet prove to begin there."""
        outcomes = self._last_heard(self._log.value.outcomes)
        return min(now, outcomes.time) if self._silence_is_a_label and outcomes.timeout < NEVER else now

    def spans(self, now: int) -> list[Span]:
        log = self._log.value
        outcomes = self._last_heard(log.outcomes)
        ongoing = [(outcomes.time, NEVER)] if self._silence_is_a_label and outcomes.is_stalled(now) else []
        return [*log.gaps, *((start, end) for start, end, _ in log.stalls), *ongoing, *self.unread]

    def _by_kind(self, arrivals: ArrivalTimes) -> list[tuple[_Cadence, Ints]]:
        log = self._log.value
        return [(log.predictions, arrivals.predictions), (log.outcomes, arrivals.outcomes)]

    def _last_heard(self, cadence: _Cadence) -> LastHeard:
        watched = self._settings.enabled and cadence.events
        return LastHeard(cadence.last, (self._settings.after or cadence.timeout()) if watched else NEVER)

    def _fill_stalls(self, label_times: Ints) -> None:
        """Outcomes whose own times run on through a stall were only late, not lost."""
        unfilled = []
        for start, end, timeout in self._log.value.stalls:
            times = np.concatenate(([start], label_times[(label_times > start) & (label_times < end)], [end]))
            if len(breaks := np.flatnonzero(np.diff(times) >= timeout)):
                unfilled.append((int(times[breaks[0]]), end, timeout))
        self._log.value.stalls = unfilled
