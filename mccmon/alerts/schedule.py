"""When to evaluate the alerts as the data's time passes. It does not depend on how events are batched."""

from collections.abc import Iterable

from mccmon.base.arrays import Ints
from mccmon.base.durable import Composite, Document, Durable
from mccmon.base.time import HOUR, NEVER, NO_TIME, parse_duration
from mccmon.settings.task import TaskSettings
from mccmon.settings.windows import ALL
from mccmon.windows.window import STEPS

_EVENTS_PER_EVALUATION = 50
_STEPS_PER_EVALUATION = 10
_ROUTINE_EVENTS, _LONGEST_REST = 500, 6 * HOUR
"""The other alerts keep their own time, or are findings, which a few more events seldom change."""
_LEAST_STEP = parse_duration("1m")
"""For windows that have no step of their own."""
_TURNS_UNTIL_NOTHING_CHANGES = 5


class Schedule(Composite):
    """Every step of the finest window that an alert is using, if enough has happened, or else hourly."""

    def __init__(self, settings: TaskSettings) -> None:
        self._steps = {name: length // STEPS for name, length in settings.window_lengths.items()}
        longest = max([STEPS * step for step in self._steps.values()] + [parse_duration("7d")])
        self._memory = _TURNS_UNTIL_NOTHING_CHANGES * longest + (settings.outcomes.settle_after or 0)
        self._has_thresholds = bool(settings.alerts)
        self._unevaluated = Document("alerts/unseen", int, 0)
        self._last_event = Document("alerts/last_event", int, NO_TIME)

    def parts(self) -> Iterable[Durable]:
        return [self._unevaluated, self._last_event]

    def counted(self, events: int, now: int) -> None:
        self._unevaluated.value += events
        self._last_event.value = now

    def evaluated(self) -> None:
        self._unevaluated.value = 0

    def next_evaluation(self, now: int, coming: Ints, windows_in_use: Iterable[str]) -> int:
        """The first evaluation after `now`, if events are to arrive at the times `coming`."""
        steps = [self._steps.get(name, HOUR if name == ALL else _LEAST_STEP) for name in windows_in_use]
        step = min(steps or self._steps.values(), default=_LEAST_STEP)
        if now - self._last_event.value > self._memory:  # Decades of nothing cost no work.
            return _after(int(coming[0]), step) if len(coming) else NEVER
        if not self._has_thresholds:
            return min(self._once_there_are(_ROUTINE_EVENTS, now, coming, HOUR), _after(now, _LONGEST_REST))
        due = _after(now, min(_STEPS_PER_EVALUATION * step, HOUR) if steps else HOUR)
        return min(due, self._once_there_are(_EVENTS_PER_EVALUATION, now, coming, step))

    def _once_there_are(self, events: int, now: int, coming: Ints, step: int) -> int:
        """The end of the step in which so many will have come since the last evaluation."""
        lacking = events - self._unevaluated.value
        if lacking > len(coming):
            return NEVER
        return _after(int(coming[lacking - 1]) if lacking > 0 else now, step)


def _after(time: int, step: int) -> int:
    return (time // step + 1) * step
