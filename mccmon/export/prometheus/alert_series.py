"""The series about a task's alerts."""

from collections.abc import Iterator, Sequence

import numpy as np

from mccmon.alerts.alert import Alert
from mccmon.base.time import SECOND
from mccmon.events import Coded
from mccmon.export.prometheus.series import Series, Values, coded
from mccmon.export.shown import shown_alerts
from mccmon.snapshot import TaskSnapshot


def firing_series(task: TaskSnapshot) -> Iterator[Series]:
    """These are exempt from `limits.series`: a series that vanished would look like recovery."""
    alerts = [alert for alert in shown_alerts(task) if alert.firing]
    rows = _AlertRows(task.name, alerts)
    yield from rows.states()
    # The live message has moving figures in it, and as a label would make a new series at every evaluation.
    said = {(each.alert, each.model, each.time): each.message for each in task.alert_history}
    messages = coded(said.get((alert.name, alert.model, alert.changed or 0), "") for alert in alerts)
    windows = coded(alert.window or "" for alert in alerts)
    yield rows.series("alert_info", np.ones(len(alerts)), windows, messages)
    yield rows.series("alert_since_timestamp_seconds", np.array([a.changed for a in alerts], float) / SECOND)


def quiet_series(task: TaskSnapshot) -> Iterator[Series]:
    """The series of the alerts that are not firing."""
    return _AlertRows(task.name, [alert for alert in shown_alerts(task) if not alert.firing]).states()


def drift_series(task: TaskSnapshot) -> Iterator[Series]:
    drift = [alert for alert in task.alerts if alert.name == "drift"]
    models = coded(alert.model for alert in drift)
    for fact in ("normal_mcc", "dispersion"):
        values = [alert.details.get(fact) for alert in drift]
        yield Series.of(f"drift_{fact}", models.codes, (task.name, models), values)


class _AlertRows:
    """Makes series with a row for each of these alerts, and the labels task, model, alert and severity."""

    def __init__(self, task: str, alerts: Sequence[Alert]) -> None:
        self._alerts = alerts
        self._models = coded(alert.model for alert in alerts)
        names, severities = coded(a.name for a in alerts), coded(a.severity for a in alerts)
        self._labels = task, self._models, names, severities

    def series(self, name: str, values: Values, *more_labels: Coded) -> Series:
        return Series.of(name, self._models.codes, (*self._labels, *more_labels), values)

    def states(self) -> Iterator[Series]:
        alerts = self._alerts
        yield self.series("alert_firing", [alert.firing for alert in alerts])
        yield self.series("alert_threshold", [alert.threshold for alert in alerts])
        yield self.series("alert_value", [alert.value for alert in alerts])
        yield self.series("alert_learning_ratio", [alert.progress for alert in alerts])
        yield self.series("alert_state", np.ones(len(alerts)), coded(alert.state for alert in alerts))
