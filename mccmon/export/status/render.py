"""A snapshot as /api/v1/status shows it."""

from collections.abc import Iterator
from dataclasses import asdict

import msgspec

from mccmon.alerts.alert import TASK_WIDE, State
from mccmon.alerts.board import HISTORY_LENGTH
from mccmon.alerts.view import View
from mccmon.base.time import DAY, NEVER, NO_TIME, iso, spell_duration
from mccmon.export.shown import comparison
from mccmon.export.status import document
from mccmon.export.status.models import add_detail, alert_statuses, model_statuses, rank
from mccmon.snapshot import Snapshot, SourceState, TaskSnapshot
from mccmon.sources.batch import Progress
from mccmon.windows.delays import DELAY_BOUNDS


def render_status(snapshot: Snapshot) -> bytes:
    return msgspec.json.encode(describe(snapshot))


def describe(snapshot: Snapshot) -> document.Status:
    status, views = outline(snapshot), {task.name: task.view for task in snapshot.tasks}
    for task in status.tasks:
        add_detail(views[task.name], task.models)
    return status


def outline(snapshot: Snapshot) -> document.Status:
    """The document without any model's detail."""
    tasks = [_task(task) for task in snapshot.tasks]
    changes = sorted(
        (change for task in tasks for change in task.history), key=lambda change: change.time or ""
    )
    history = [
        document.AlertChange(c.time, c.task, c.model, c.alert, c.state) for c in changes[-HISTORY_LENGTH:]
    ]
    tasks.sort(key=_task_rank)
    stopped = {name: why.reason for name, why in snapshot.stopped.items()}
    problems = snapshot.reload_problem, snapshot.clock_step.problem
    return document.Status(snapshot.ready, snapshot.healthy, stopped, *problems, tasks, history)


def _task_rank(task: document.TaskStatus) -> tuple[int, float, str]:
    if task.progress == Progress.BLOCKED or any(alert.state == State.FIRING for alert in task.alerts):
        return -1, 0, task.name
    return rank(task.models[0]) if task.models else (len(State), 0, task.name)


def _time(moment: int | None) -> str | None:
    """A replay of files without times runs at the time 0."""
    return None if not moment or moment == NO_TIME else iso(moment)


def _task(task: TaskSnapshot) -> document.TaskStatus:
    alerts, daemon = alert_statuses(task), task.daemon
    checkpoints = daemon.checkpoints if daemon else None
    delays = zip((*DELAY_BOUNDS, None), task.delays.counts, strict=True)
    return document.TaskStatus(
        name=task.name,
        clock=_time(task.view.now),
        progress=daemon.progress if daemon else None,
        windows=task.view.settings.window_names,
        slices=task.view.settings.slices,
        findings=finding_statuses(task.view),
        notices=list(_notices(task)),
        alerts=alerts[TASK_WIDE],
        models=model_statuses(task, alerts),
        comparisons=list(_comparisons(task)),
        label_delay=[document.DelayBucket(*bucket) for bucket in delays],
        sources=list(_sources(task)),
        rejections=[
            document.RejectionStatus(_time(r.time), r.source, r.reason, r.place, r.detail)
            for r in task.rejections
        ],
        join=asdict(task.join) | {"oldest": _time(task.join.oldest)},
        checkpoints=asdict(checkpoints) | {"last_written": _time(checkpoints.last_written)}
        if checkpoints
        else None,
        history=[
            document.ExplainedAlertChange(
                _time(c.time),
                task.name,
                c.model,
                c.alert,
                "firing" if c.firing else "resolved",
                c.message,
                _time(c.since),
            )
            for c in task.alert_history
        ],
        settings_history=[
            document.SettingsNote(iso(note.time), note.message) for note in task.settings_history
        ],
    )


def finding_statuses(view: View) -> list[document.FindingStatus]:
    """Each finding is told once for all its models, in the words of the longest window that it spoils."""
    messages: dict[tuple[str, object, int], str] = {}
    windows: dict[tuple[str, object, int], list[str]] = {}
    for window in view.windows:
        for model, findings in view.diagnosis.findings(window).items():
            for finding in findings:
                key = finding.name, finding.details.get("source"), model
                messages[key] = finding.message
                windows.setdefault(key, []).append(window)

    statuses: dict[tuple[str, ...], document.FindingStatus] = {}
    for key, message in messages.items():
        name, _, model = key
        status = statuses.setdefault(
            (message, *windows[key]), document.FindingStatus(name, message, [], windows[key])
        )
        status.models.append(view.names.models[model])
    without_models = () if any(view.names.models) else view.diagnosis.rejecting
    return [
        *statuses.values(),
        *(document.FindingStatus(each.name, each.message, [], []) for each in without_models),
    ]


def _comparisons(task: TaskSnapshot) -> Iterator[document.Comparison]:
    if compared := task.view.settings.compare:
        for window in task.view.settings.window_names:
            found = comparison(task.view, window)
            difference = document.Interval(found.value, found.lower, found.upper) if found else None
            pairs = None if task.view.windows[window].pairs else found.pairs if found else 0
            yield document.Comparison(*compared, window, pairs, difference)


def _sources(task: TaskSnapshot) -> Iterator[document.SourceStatus]:
    states = task.daemon.sources if task.daemon else {}
    for name, totals in task.sources.items():
        state = states.get(name, SourceState())
        yield document.SourceStatus(
            name, **msgspec.structs.asdict(totals), lag=state.lag, problem=state.problem
        )


def _notices(task: TaskSnapshot) -> Iterator[str]:
    if daemon := task.daemon:
        yield from dict.fromkeys(state.problem for state in daemon.sources.values() if state.problem)
        yield from daemon.notices
        if daemon.progress is not Progress.LIVE and task.view.now != NO_TIME:
            cause = "Reading a backlog" if daemon.progress is Progress.BACKLOG else "A source is down"
            behind = spell_duration(max(daemon.taken - task.view.now, 0))
            yield f"{cause}: figures are {behind} behind, and alerts keep their states until caught up."
        if daemon.checkpoints and daemon.checkpoints.problem:
            yield f"Checkpoints are failing: {daemon.checkpoints.problem}"
    if not any(task.view.names.models):
        yield _why_no_models(task)
    yield from task.view.diagnosis.notices()
    yield from filter(None, (task.sampling_advice, task.memory_advice, task.contradiction_advice))
    shown_from = task.view.now - max(task.view.lengths.values(), default=DAY)
    for note in [note for note in task.settings_history if note.time >= shown_from][-3:]:
        yield f"The settings changed at {iso(note.time)}: {note.message}"
    if settle_after := task.view.settings.outcomes.settle_after:
        yield f"Every window ends {spell_duration(settle_after)} ago, when its outcomes had settled."
    for start, end in task.blind_spans[-3:]:
        span = f"from {_time(start) or 'the start'} " + ("on" if end == NEVER else f"to {iso(end)}")
        yield f"Predictions {span} are left out, as their outcomes may be lost."


def _why_no_models(task: TaskSnapshot) -> str:
    if not any(totals.messages for totals in task.sources.values()):
        return "No message has been read yet. Send some, or see with `mccmon check` what the sources hold."
    return "No message has held a prediction yet. See with `mccmon check` how they are understood."
