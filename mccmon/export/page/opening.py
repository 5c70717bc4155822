"""Where the page opens: on the gravest alert, and on the time since its fall began."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

from mccmon.alerts.alert import State
from mccmon.export.page.document import Focus
from mccmon.export.status.document import AlertStatus, ModelStatus, TaskStatus
from mccmon.settings.values import Severity
from mccmon.settings.windows import ALL

_CALM = (1, False, "")


def gravest_task(tasks: Sequence[TaskStatus]) -> TaskStatus | None:
    """The task with the gravest alert. Among equals, the order of the status document decides."""
    return min(tasks, key=lambda task: _gravest([*task.alerts, *_of_models(task)]), default=None)


def gravest_first(task: TaskStatus) -> list[ModelStatus]:
    """A fall of the whole task is shown on the model that has the most recent pairs."""
    fall = _fall(task.alerts)
    busiest = max(
        task.models, key=lambda model: [each.pairs for each in model.windows.values()], default=None
    )

    def key(model: ModelStatus) -> tuple[bool, tuple[int, bool, str]]:
        return model.retired, _gravest([*model.alerts, *([fall] if fall and model is busiest else [])])

    return sorted(task.models, key=key)


def opening_focus(task: TaskStatus, model: ModelStatus, calm: str) -> Focus:
    """`calm` is the window for a model that no alert says has fallen."""
    if not (alert := _fall([*model.alerts, *task.alerts])):
        return Focus(calm)
    series = _series(alert)
    part = {"slice": series.get("slice"), "value": series.get("slice_value")}
    if since := alert.details.get("since"):
        return Focus(start=since, **part)
    # A threshold alert does not know when the fall began, so its own window stands for that.
    return Focus(alert.window if alert.window in task.windows else ALL, **part)


def is_pooled(task: TaskStatus, model: ModelStatus, focus: Focus) -> bool:
    """Whether this is the focus of a fall that no one model explains."""
    fall = _fall([*model.alerts, *task.alerts])
    return any(fall is alert for alert in task.alerts) and focus == opening_focus(task, model, ALL)


def _fall(alerts: Sequence[AlertStatus]) -> AlertStatus | None:
    """The gravest firing alert that is about an MCC."""
    return min(
        (each for each in alerts if each.state == State.FIRING and _is_fall(each)), key=_rank, default=None
    )


def _is_fall(alert: AlertStatus) -> bool:
    return "mcc" in alert.details or "tests" in alert.details


def _series(alert: AlertStatus) -> dict[str, Any]:
    series: dict[str, Any] = alert.details.get("series") or next(iter(alert.details.get("tests", ())), {})
    return series


def _rank(alert: AlertStatus) -> tuple[int, bool, str]:
    """By severity, then falls with a known start before other alerts, then the oldest first."""
    if alert.state != State.FIRING:
        return _CALM
    return (
        -get_args(Severity).index(alert.severity),
        not (_is_fall(alert) and "since" in alert.details),
        alert.since or "",
    )


def _gravest(alerts: Sequence[AlertStatus]) -> tuple[int, bool, str]:
    return min(map(_rank, alerts), default=_CALM)


def _of_models(task: TaskStatus) -> Iterator[AlertStatus]:
    return (alert for model in task.models for alert in model.alerts)
