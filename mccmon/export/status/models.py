"""A task's models as the status document lists them: the worst first, with a reason for each gap."""

import math
from collections import defaultdict
from itertools import takewhile

import numpy as np

from mccmon.alerts.alert import Alert, State
from mccmon.alerts.view import View
from mccmon.base.time import iso, spell_duration
from mccmon.export.shown import Shown, estimated, shown_alerts
from mccmon.export.status.detail import intervals, window_details
from mccmon.export.status.document import AlertStatus, Interval, ModelStatus, WindowFigures
from mccmon.settings.windows import ALL, PROVISIONAL
from mccmon.snapshot import TaskSnapshot

WORST_FIRST = (State.FIRING, State.PENDING, State.UNSURE, State.OK, State.LEARNING, State.NO_DATA)
TROUBLE = WORST_FIRST[:3]
_SHARP_ENOUGH = 0.2
"""The widest interval of a window that can stand for its model."""
_FAR_WORSE = 0.1
"""The gap between two windows' intervals at which the shorter one is shown although it is rough."""


def alert_statuses(task: TaskSnapshot) -> dict[str, list[AlertStatus]]:
    """By model, the worst first."""
    found = defaultdict(list)
    for alert in sorted(shown_alerts(task), key=lambda alert: WORST_FIRST.index(alert.state)):
        found[alert.model].append(_alert_status(alert))
    return found


def model_statuses(task: TaskSnapshot, alerts: dict[str, list[AlertStatus]]) -> list[ModelStatus]:
    view = task.view
    windows = {name: _windows(view, name) for name in view.settings.window_names}
    provisional = _windows(view, PROVISIONAL) if task.provisional else None
    models = []
    for code, name in enumerate(view.names.models):
        if not name:
            continue
        own = {window: by_model[code] for window, by_model in windows.items()}
        model = ModelStatus(
            name=name,
            state=State.NO_DATA,
            window=ALL,
            selective=code in view.coverage.selective,
            alerts=alerts[name],
            windows=own,
            provisional=provisional[code] if provisional else None,
            retired=name in view.settings.retired,
        )
        for window, figures in own.items():
            if judged(model, window) is None and not figures.note:
                figures.note = _why_no_mcc(task, figures, own[ALL])
        model.window = _headline_window(view, model)
        troubles = [alert.state for alert in model.alerts if alert.state in TROUBLE]
        model.state = (troubles or [State.OK if judged(model, model.window) else State.NO_DATA])[0]
        models.append(model)
    return sorted(models, key=rank)


def add_detail(view: View, models: list[ModelStatus]) -> None:
    """Fill in the cells, classes, slices and coverage, which cost too much to make for every model."""
    codes = {name: code for code, name in enumerate(view.names.models)}
    chosen = {codes[model.name]: model for model in models}
    for window in view.settings.window_names if chosen else ():
        for code, detail in window_details(view, window, np.array([*chosen])).items():
            chosen[code].windows[window].detail = detail
    shares: dict[int, dict[str, float]] = {code: {} for code in chosen}
    columns = view.coverage.shares
    rows = np.isin(columns[0], [*chosen])
    for code, predicted, share in zip(*(column[rows].tolist() for column in columns), strict=True):
        shares[code][view.names.classes[predicted]] = share
    for code, model in chosen.items():
        model.coverage = shares[code]


def judged(model: ModelStatus, window: str) -> Interval | None:
    """The MCC that alerts evaluate."""
    return model.windows[window].adjusted if model.selective else model.windows[window].mcc


def rank(model: ModelStatus) -> tuple[int, float, str]:
    mcc = judged(model, model.window)
    return WORST_FIRST.index(State(model.state)), mcc.value if mcc else math.inf, model.name


def rank_by_all_pairs(models: list[ModelStatus]) -> None:
    """For a replay, which is about the whole file and not its last hour: the lowest MCC first.

    A model in trouble keeps its window, since its MCC over the whole file may hide a fall.
    """
    for model in models:
        model.window = model.window if model.state in TROUBLE else ALL
    models.sort(key=lambda model: (mcc.value if (mcc := judged(model, ALL)) else math.inf, model.name))


def _alert_status(alert: Alert) -> AlertStatus:
    return AlertStatus(
        alert=alert.name,
        severity=alert.severity,
        state=alert.state,
        message=alert.message,
        since=iso(alert.changed) if alert.changed else None,
        window=alert.window,
        threshold=alert.threshold,
        value=alert.value,
        progress=alert.progress,
        details=alert.details,
    )


def _windows(view: View, window: str) -> list[WindowFigures]:
    """By model."""
    breakdown, counts_predictions = view.cells(window).models, not view.windows[window].pairs
    shown = Shown(view, window, breakdown)
    found = [
        WindowFigures(predictions=0.0 if counts_predictions else None, estimated=_defined(expected))
        for expected in estimated(view, window).tolist()
    ]
    columns = breakdown.model, breakdown.figures.pairs, breakdown.predicted, shown.chi_square
    rows = zip(*(c.tolist() for c in columns), intervals(shown.plain), intervals(shown.adjusted), strict=True)
    for model, pairs, predictions, chi_square, mcc, adjusted in rows:
        each = found[model]
        each.pairs, each.mcc, each.adjusted, each.chi_square = pairs, mcc, adjusted, _defined(chi_square)
        each.predictions = predictions if counts_predictions else None
    for model, finding in view.diagnosis.spoiled(window).items():
        found[model].note = finding.message
    return found


def _defined(value: float) -> float | None:
    return None if math.isnan(value) else value


def _headline_window(view: View, model: ModelStatus) -> str:
    """The window of an alert in trouble, else the shortest with a narrow interval, else the longest."""
    for alert in model.alerts:
        if alert.state in TROUBLE and alert.window in model.windows:
            return alert.window
    mccs = {name: mcc for name in view.lengths if (mcc := judged(model, name))}
    sharp = [name for name, mcc in mccs.items() if mcc.upper - mcc.lower <= _SHARP_ENOUGH]
    headline = [*sharp, *reversed(mccs), ALL][0]
    # A shorter window that is far worse is news, however rough its figure.
    shorter = takewhile(lambda name: name != headline, mccs)
    return next((name for name in shorter if mccs[name].upper < mccs[headline].lower - _FAR_WORSE), headline)


def _why_no_mcc(task: TaskSnapshot, window: WindowFigures, lifetime: WindowFigures) -> str:
    settle_after = task.view.settings.outcomes.settle_after
    if window.mcc:
        return (
            "Labels are selective, and too many of this window's predictions are in classes without a label. "
            "Look at a longer window, or label a few of every predicted class."
        )
    if window.pairs:
        return "All its pairs have the same outcome, and MCC needs two classes. Wait, or use a longer window."
    if lifetime.pairs:
        return "No pairs in this window. Look at a longer one, and check that outcomes still arrive."
    if settle_after and not lifetime.predictions:
        return (
            f"No prediction is {spell_duration(settle_after)} old yet. Until then, figures are provisional."
        )
    if not lifetime.predictions:
        return "No predictions from this model yet. Check the field `model` with `mccmon check`."
    if latest := next(iter(task.rejections), None):
        rejected = sum(sum(source.rejected.values()) for source in task.sources.values())
        if rejected > task.join.waiting_outcomes:
            return (
                f"No usable outcome has arrived, and {rejected:,} events were rejected. "
                f"One is {latest.place}: {latest.detail}."
            )
    if task.join.waiting_outcomes:
        return "Outcomes arrive, but their ids match none of its predictions. Compare with `mccmon check`."
    return "No outcome has arrived for its predictions yet. If some should have, run `mccmon check`."
