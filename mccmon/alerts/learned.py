"""The alerts `drift`, `no_skill` and `prediction_shift`: what their watches find, as alerts and history."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np

from mccmon.alerts.alert import TASK_WIDE, Alert, State, Transition
from mccmon.alerts.drift.explain import Explainer, Facts
from mccmon.alerts.drift.kernels.measures import LEAST_TRIALS
from mccmon.alerts.drift.kernels.normal import FIRST_TRIALS
from mccmon.alerts.drift.kernels.records import BY_LABEL, HOURLY, MODEL, NO_SKILL, TASK, WEEK
from mccmon.alerts.drift.kernels.scan import LEAST_SKILL
from mccmon.alerts.drift.watch import Watch
from mccmon.alerts.drift.words import describe
from mccmon.base.durable import Composite, Durable, Obsolete
from mccmon.base.time import NEVER, from_datetime
from mccmon.join.recoding import NamesInUse, Recoding
from mccmon.windows.counts import TaskCounts
from mccmon.windows.observations import Observations

LEARNED_ALERTS = ("drift", "no_skill", "prediction_shift")
_MOST_BYTES = 256 * 2**20
"""For the series of one watch, where no budget says otherwise: in a replay."""
_UNWATCHED = "It is watched only as part of the task: there is no room for more. Raise `window_memory`."
_UNSEEN = "Learning what is normal: waiting for its first events."


class Learned(Composite):
    def __init__(self, counts: TaskCounts, tell: Callable[[Transition], None]) -> None:
        """`tell` is called the moment that an incident opens or closes."""
        settings = self._settings = counts.settings
        self._windows, self._vocabularies, self._tell = counts.windows, counts.vocabularies, tell
        # Thresholds ask the watch of the pairs what a backfill is.
        pairs = settings.drift.enabled or settings.no_skill.enabled or settings.alerts
        self._watches = {
            shares: Watch(settings, shares, self._is_apart, partial(self._report, shares), self._room)
            for shares, needed in ((False, pairs), (True, settings.prediction_shift.enabled))
            if needed
        }
        # What a disabled alert learned would miss the changes of names to come.
        kept = tuple(watch.key.removeprefix("series/") for watch in self._watches.values())
        self._obsolete = Obsolete(
            "series/", lambda key: key.startswith(kept) and not key.endswith("inherited")
        )

    @property
    def backfill_after(self) -> int:
        """A label that took longer than this is a backfill, and says nothing of the present."""
        watch = self._watches.get(False)
        return min(int(watch.table.watch["backfill_after"]) * watch.tick, NEVER) if watch else NEVER

    def observe(self, observations: Observations, now: int, settled: bool = False) -> None:
        for watch in self._watches.values():
            if settled == bool(watch.lag):
                watch.observe(observations, now)

    def wait(self, now: int, withheld: list[int]) -> None:
        for watch in self._watches.values():
            watch.wait(now, withheld)

    def alerts(self) -> Iterator[Alert]:
        for watch in self._watches.values():
            firing = [self._firing(watch, lead) for lead in watch.incidents.leaders]
            alerts = {(alert.name, alert.model): alert for alert in (*self._quiet(watch), *firing)}
            yield from (alert for alert in alerts.values() if getattr(self._settings, alert.name).enabled)

    def mark_in_use(self, used: NamesInUse) -> None:
        for watch in self._watches.values():
            for series in watch.table.series[watch.incidents.leaders]:
                if series["kind"] != TASK:
                    [used.models, *used.values][series["kind"] - MODEL][series["code"]] = True

    def recode(self, recoding: Recoding) -> None:
        for watch in self._watches.values():
            watch.recode(recoding)

    def parts(self) -> Iterable[Durable]:
        return [*self._watches.values(), self._obsolete]

    def _room(self, table: object, used: int) -> int:
        return self._windows.budget.for_series(table, used) if self._windows.budget else _MOST_BYTES

    def _is_apart(self, model: int) -> bool:
        return self._vocabularies.models.names[model] in (*self._settings.shadow, *self._settings.retired)

    def _model(self, watch: Watch, row: int) -> str:
        return TASK_WIDE if row == TASK else self._vocabularies.models.names[watch.table.series[row]["code"]]

    def _alert(self, name: str, model: str, state: State, message: str = "", **more: Any) -> Alert:
        return Alert(name, model, getattr(self._settings, name).severity, state, message, **more)

    def _report(self, shares: bool, lead: int, ending: str | None) -> None:
        watch = self._watches[shares]
        time, series = int(watch.table.watch["now"]) * watch.tick + watch.lag, watch.table.series[lead]
        model, name = self._model(watch, series["at_fault"]), _name(watch, series["measure"])
        if ending:
            self._tell(Transition(time, model, name, False, ending))
        elif model not in self._settings.retired:
            alert = self._firing(watch, lead)
            since = from_datetime(datetime.fromisoformat(alert.details["since"]))
            self._tell(Transition(time, model, name, True, alert.message, since))

    def _firing(self, watch: Watch, lead: int) -> Alert:
        series = watch.table.series[lead]
        facts = Explainer(watch.table, self._vocabularies.freeze(), self._settings.slices).facts(lead)
        name, model = _name(watch, series["measure"]), self._model(watch, series["at_fault"])
        facts = _normal(watch, lead) | facts if name == "drift" else facts
        message = describe(facts, model)
        return self._alert(name, model, State.FIRING, message, value=facts.get("mcc"), details=facts)

    def _quiet(self, watch: Watch) -> Iterator[Alert]:
        """The alerts of each model, and of a task with several, as they are while they do not fire."""
        table, models, name = watch.table, watch.table.where(kind=MODEL), _name(watch)
        unwatched = (
            (State.LEARNING, _UNSEEN) if len(table.series) < table.most_rows else (State.NO_DATA, _UNWATCHED)
        )
        for code, model in enumerate(self._vocabularies.models.names):
            if model and table.rows[MODEL, code] <= 0:
                yield self._alert(name, model, *unwatched)
        rows = np.append(models, TASK) if len(models) > 1 else models
        weeks = table.read(rows, table.sums(rows, BY_LABEL, table.watch["now"] - WEEK))[1][:, 0]
        for row, (value, trials) in zip(rows.tolist(), weeks[["value", "trials"]].tolist(), strict=True):
            model, (state, message, progress) = self._model(watch, row), self._standing(watch, row, trials)
            if watch.shares:
                yield self._alert(name, model, state, message, progress=progress)
                continue
            mcc, normal = (
                2 * value - 1 if state is State.OK and trials >= LEAST_TRIALS else None,
                _normal(watch, row),
            )
            yield self._alert(name, model, state, message, value=mcc, progress=progress, details=normal)
            if state in (State.OK, State.LEARNING) and not table.series[row]["state"]:
                yield self._alert("no_skill", model, State.OK)
            else:
                yield self._alert("no_skill", model, State.NO_DATA, "Another alert tells of this trouble.")

    def _standing(self, watch: Watch, row: int, trials: float) -> tuple[State, str, float | None]:
        """A series' state, why, and how near it is to its first normal. `trials` are its last week's."""
        table, series = watch.table, watch.table.series[row]
        has_normal = table.series[series["reference"]]["days"] > 0
        if series["state"] and has_normal:
            owner = self._model(watch, table.series[series["leader"]]["at_fault"])
            whose = f"model {owner}" if owner else "the task"
            return State.PENDING, f"It is part of the incident of {whose}.", None
        if series["silenced"] or has_normal:
            return (State.NO_DATA, "MCC is withheld.", None) if series["silenced"] else (State.OK, "", None)
        age, ripens = int(table.watch["now"] - max(series["start"], series["first"])), table.watch["ripens"]
        share, lacking = min(
            (
                (age - ripens) / table.watch["learn_for"],
                "label delay to level off" if age < ripens else "time to pass",
            ),
            (
                trials / FIRST_TRIALS,
                "more predictions" if watch.shares else "more pairs outside the most common class",
            ),
            (1, "more days" if watch.shares else f"more days with an MCC surely over {LEAST_SKILL / 2}"),
        )
        subject = "the normal share of each predicted class" if watch.shares else "the normal MCC"
        return State.LEARNING, f"Learning {subject}: waiting for {lacking}.", float(min(max(share, 0), 0.99))


def _name(watch: Watch, measure: int = 0) -> str:
    return "prediction_shift" if watch.shares else "no_skill" if measure == NO_SKILL else "drift"


def _normal(watch: Watch, row: int) -> Facts:
    reference = watch.table.series[row]["reference"]
    normal = watch.table.arrays.measures[reference, 0]
    if not watch.table.series[reference]["days"]:
        return {"normal_mcc": None, "dispersion": None}
    facts = {"normal_mcc": float(2 * normal["normal"] - 1), "dispersion": float(normal["dispersion"][HOURLY])}
    return facts | ({"reference_of": "task"} if reference != row else {})
