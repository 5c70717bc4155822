"""All the alerts of one task: their states, the states that are exported, and their history."""

from bisect import insort
from collections.abc import Iterable, Iterator
from dataclasses import replace

import msgspec

from mccmon.alerts.alert import Alert, Transition
from mccmon.alerts.findings import FINDING_ALERTS, finding_alerts
from mccmon.alerts.late_labels import LateLabels
from mccmon.alerts.learned import LEARNED_ALERTS, Learned
from mccmon.alerts.stalled import data_gap, stalled
from mccmon.alerts.threshold import Test, Threshold
from mccmon.alerts.view import View
from mccmon.base.durable import Composite, Document, Durable, Stored
from mccmon.base.time import HOUR, NO_TIME
from mccmon.join.recoding import NamesInUse, Recoding
from mccmon.settings.task import AlertRule
from mccmon.windows.counts import TaskCounts
from mccmon.windows.observations import Observations
from mccmon.windows.tally import SCORE

HISTORY_LENGTH = 1_000


class _LastEvaluation(msgspec.Struct):
    time: int = NO_TIME
    windows_in_use: list[str] = []
    selective: bool = True
    """Whether the labels of any model were selective, when that was last judged."""
    firing: list[tuple[str, str, int]] = []
    """Name, model and since when."""
    tests: dict[str, dict[int, Test]] = {}


class Board(Composite):
    """It evaluates each kind of alert in turn, and notes which began or ceased to fire."""

    def __init__(self, counts: TaskCounts) -> None:
        self.learned = Learned(counts, self.note)
        self._late = LateLabels(counts.settings, counts.windows)
        self._settings = counts.settings
        self._vocabularies = counts.vocabularies
        self._outages = counts.outages
        self._unscored_cells = lambda window: counts.cells(window, omit_from=SCORE)
        self._last = Document("alerts/looks", _LastEvaluation, _LastEvaluation())
        self._exported = Document("alerts/exported", tuple[Alert, ...], ())
        self._history = Document("alerts/history", tuple[Transition, ...], ())
        self._thresholds = self._arm()

    @property
    def exported(self) -> tuple[Alert, ...]:
        return self._exported.value

    @property
    def history(self) -> tuple[Transition, ...]:
        return self._history.value

    @property
    def windows_in_use(self) -> list[str]:
        """The windows that threshold alerts judged at the last evaluation."""
        return self._last.value.windows_in_use

    def observe(self, observations: Observations, now: int, settled: bool = False) -> None:
        self.learned.observe(observations, now, settled)
        if self._thresholds and not settled:
            self._late.observe(observations, self.learned.backfill_after)

    def evaluate(self, view: View, export: bool) -> None:
        """Bring every alert up to date. Without `export`, changes go to the history alone."""
        last = self._last.value
        # What goes by a day or more of events is judged only hourly, unless it is to be exported.
        thorough = export or view.now // HOUR != last.time // HOUR
        if thorough:
            self._wait_for_learned(view)
        # The learned alerts note their own changes, so they need to be worked out only to be exported.
        skipped = {*(() if export else LEARNED_ALERTS), *(() if thorough else FINDING_ALERTS)}
        before = {(name, model) for name, model, _ in last.firing if name not in skipped}
        found = self._alerts(view, export, thorough)
        alerts = {(a.name, a.model): a for a in found if a.model not in self._settings.retired}
        firing = {key for key, alert in alerts.items() if alert.firing}

        def changed_at(alert: Alert | None) -> int:
            """Some alerts know just when they changed, which may be well before this evaluation."""
            known = alert.changed if alert else None
            return known if known and last.time <= known <= view.now else view.now

        for name, model in sorted(before ^ firing):
            alert, fires = alerts.get((name, model)), (name, model) in firing
            self.note(Transition(changed_at(alert), model, name, fires, alert.message if alert else ""))
        last.time, since = view.now, {(name, model): time for name, model, time in last.firing}
        last.windows_in_use = sorted({name for each in self._thresholds for name in each.windows_in_use})
        if export:
            self._exported.value = tuple(self._as_exported(a, since.get(key)) for key, a in alerts.items())

    def note(self, change: Transition) -> None:
        """Enter a change in the history, unless it is none."""
        last, key = self._last.value, (change.alert, change.model)
        others = [each for each in last.firing if each[:2] != key]
        if change.firing == (len(others) == len(last.firing)):
            last.firing = [*others, (*key, change.time)] if change.firing else others
            history = [*self.history]
            insort(history, change, key=lambda each: each.time)
            self._history.value = tuple(history[-HISTORY_LENGTH:])

    def mark_in_use(self, used: NamesInUse, now: int) -> None:
        """The models and slice values that a firing alert is about."""
        firing = {model for _, model, _ in self._last.value.firing}
        self.learned.mark_in_use(used)
        used.models[[code for code, name in enumerate(self._vocabularies.models.names) if name in firing]] = (
            True
        )
        for threshold in self._thresholds:
            if threshold.rule.slice:
                values = [value for _, value, _ in threshold.firing_tests()]
                used.values[self._settings.slices.index(threshold.rule.slice), values] = True

    def recode(self, recoding: Recoding) -> None:
        self.learned.recode(recoding)
        self._late.recode(recoding)
        for threshold in self._thresholds:
            threshold.recode(recoding, self._settings.slices)

    def rewind(self, now: int) -> None:
        """The present is earlier than was thought. The learned alerts notice that by themselves."""
        self._last.value.time = now
        for threshold in self._thresholds:
            threshold.rewind(now)

    def parts(self) -> Iterable[Durable]:
        # The learned alerts come last, since an incident may close as it is restored.
        return [self._last, self._exported, self._history, self._late, self.learned]

    def restore(self, stored: Stored) -> None:
        super().restore(stored)
        self._thresholds = self._arm()

    def _as_exported(self, alert: Alert, since: int | None) -> Alert:
        severity = "info" if alert.model in self._settings.shadow else alert.severity
        return msgspec.structs.replace(alert, changed=since, severity=severity)

    def _arm(self) -> list[Threshold]:
        """A rule keeps its tests' states across a change of settings, as long as it tests the same things."""

        def key(rule: AlertRule) -> str:
            other_metric = [] if (rule.metric, rule.cls) == ("mcc", None) else [rule.metric, rule.cls]
            return msgspec.json.encode([rule.name, rule.slice, rule.per_class, *other_metric]).decode()

        last, rules = self._last.value, self._settings.alerts
        last.tests = {key(rule): last.tests.get(key(rule), {}) for rule in rules}
        return [Threshold(rule, last.tests[key(rule)]) for rule in rules]

    def _wait_for_learned(self, view: View) -> None:
        spoiled = view.diagnosis.current.items()
        # Young labels are no reason to leave a model out: the watch itself waits for them to ripen.
        withheld = [model for model, found in spoiled if any(f.name != "labels_immature" for f in found)]
        self.learned.wait(view.now, withheld)

    def _alerts(self, view: View, export: bool, thorough: bool) -> Iterator[Alert]:
        present, last = self._late.left_out_of(view), self._last.value
        unscored = self._late.left_out_of(replace(view, cells=self._unscored_cells))
        for threshold in self._thresholds:
            if thorough or last.selective or not threshold.is_clear(unscored):
                last.selective = bool(present.coverage.selective)
                yield from threshold.evaluate(present)
        if export:
            yield from self.learned.alerts()
        if self._settings.stalled.enabled:
            yield stalled(self._outages, self._settings.stalled, view.now)
        yield data_gap(self._outages, view.now)
        if thorough:
            yield from finding_alerts(view)
