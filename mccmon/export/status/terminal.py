"""A snapshot as tables for a terminal."""

from collections.abc import Iterable, Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from mccmon.alerts.alert import TASK_WIDE, State
from mccmon.base.text import listing, printable
from mccmon.export.status.document import Interval, ModelStatus, TaskStatus, WindowDetail, WindowFigures
from mccmon.export.status.models import add_detail, rank_by_all_pairs
from mccmon.export.status.render import outline
from mccmon.settings.windows import ALL
from mccmon.snapshot import Snapshot

_DETAILED_MODELS = 5
_WIDEST_MATRIX = 8
_MOST_ROWS = 10
_MOST_CHANGES = 20
_STYLES = {"firing": "bold red", "pending": "yellow", "unsure": "yellow", "ok": "green", "resolved": "green"}
_NONE = "–"


def print_table(snapshot: Snapshot, console: Console) -> None:
    views = {task.name: task.view for task in snapshot.tasks}
    for task in outline(snapshot).tasks:
        rank_by_all_pairs(task.models)
        add_detail(views[task.name], task.models[:_DETAILED_MODELS])
        for part in _parts(task):
            if not isinstance(part, Table) or part.row_count:
                console.print(part)
                console.print()


def _parts(task: TaskStatus) -> Iterator[RenderableType]:
    yield plain(f"Task {task.name}" + (f", at {task.clock}" if task.clock else ""), "bold")
    yield from (plain(notice, "yellow") for notice in task.notices)
    yield _models(task.models)
    for finding in task.findings:
        spoils = f"{listing(finding.models)} over {', '.join(finding.windows)}"
        yield plain(f"{finding.name}, for {spoils}: {finding.message}", "yellow")
    for model in task.models:
        if note := model.windows[ALL].note:
            if not any(model.name in finding.models for finding in task.findings):
                yield plain(f"{model.name}: {note}", "yellow")
        elif model.selective:
            yield plain(f"{model.name}: labels are selective, so trust the adjusted MCC.", "yellow")
    yield _comparisons(task)
    for model in task.models[:_DETAILED_MODELS]:
        if detail := model.windows[ALL].detail:
            yield _confusion(model, detail)
            rows = [
                (f"{s.slice}={s.value}", f"{s.pairs:,}", *_mcc(s.mcc)) for s in detail.slices[:_MOST_ROWS]
            ]
            mcc = ">adjusted MCC" if model.selective else ">MCC"
            yield _table(f"{model.name}: worst slices", ("slice", ">pairs", mcc, ">95% interval"), rows)
    if len(task.models) > _DETAILED_MODELS:
        yield plain(f"Detail is shown for the {_DETAILED_MODELS} worst models. --format json has all.", "dim")
    yield from _alerts(task)
    yield from _intake(task)


def plain(words: str, style: str = "") -> Text:
    """Text in which rich reads no markup."""
    return Text(printable(words), style)


def _table(title: str, headers: Iterable[str], rows: Iterable[Iterable[str | Text]]) -> Table:
    """A header that starts with > is that of a column of numbers."""
    heading = plain(title, "bold")
    table = Table(title=heading, title_justify="left", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.min_width = min(len(heading), 78)
    table.collapse_padding = True
    for header in headers:
        justify = "right" if header.startswith(">") else "left"
        table.add_column(plain(header.removeprefix(">")), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return table


def _mcc(mcc: Interval | None) -> tuple[str, str]:
    return (f"{mcc.value:.4f}", f"{mcc.lower:.3f} to {mcc.upper:.3f}") if mcc else (_NONE, "")


def _models(models: list[ModelStatus]) -> Table:
    rows: list[tuple[str, str, WindowFigures]] = []
    for model in models:
        windows = model.windows | ({"provisional": model.provisional} if model.provisional else {})
        rows += [("" if index else model.name, *each) for index, each in enumerate(windows.items())]
    adjusted, estimated = any(m.selective for m in models), any(w.estimated is not None for *_, w in rows)
    headers = ["model", "window", ">pairs", ">MCC", ">95% interval"]
    headers += [">adjusted"] * adjusted + [">estimated"] * estimated

    def cells(model: str, name: str, window: WindowFigures) -> Iterator[str]:
        yield from (model, name, f"{window.pairs:,}", *_mcc(window.mcc))
        if adjusted:
            yield _mcc(window.adjusted)[0]
        if estimated:
            yield _NONE if window.estimated is None else f"{window.estimated:.4f}"

    return _table("Models, the worst first", headers, (cells(*row) for row in rows))


def _comparisons(task: TaskStatus) -> Table:
    title = "".join(f"{each.challenger} minus {each.champion}" for each in task.comparisons[:1])
    rows = [
        (each.window, f"{each.pairs:,}", *_mcc(each.difference))
        for each in task.comparisons
        if each.pairs is not None
    ]
    return _table(title, ("window", ">same ids", ">difference", ">95% interval"), rows)


def _confusion(model: ModelStatus, detail: WindowDetail) -> Table:
    classes = sorted(each.name for each in detail.classes)
    if len(classes) > _WIDEST_MATRIX:
        errors = [
            (c.actual, c.predicted, f"{c.count:,.0f}") for c in detail.confusion if c.actual != c.predicted
        ]
        return _table(f"{model.name}: largest errors", ("actual", "predicted", ">pairs"), errors[:_MOST_ROWS])
    counts = {(cell.actual, cell.predicted): cell.count for cell in detail.confusion}
    rows = [(row, *(f"{counts.get((row, column), 0):,.0f}" for column in classes)) for row in classes]
    return _table(
        f"{model.name}: all pairs", ("actual \\ predicted", *(f">{name}" for name in classes)), rows
    )


def _state(state: str) -> Text:
    return plain(state, _STYLES.get(state, "dim"))


def _alerts(task: TaskStatus) -> Iterator[RenderableType]:
    def why(alert: str, message: str) -> str:
        return "See above." if any(finding.name == alert for finding in task.findings) else message

    owners = [(TASK_WIDE, task.alerts), *((model.name, model.alerts) for model in task.models)]
    rows = [
        (model, alert.alert, _state(alert.state), why(alert.alert, alert.message))
        for model, alerts in owners
        for alert in alerts
        if alert.state != State.OK or alert.threshold is not None
    ]
    yield _table("Alerts", ("model", "alert", "state", "why"), rows)
    shown = task.history[-_MOST_CHANGES:]
    title = "Alert history" + (
        f", the last {len(shown)} of {len(task.history)}" if shown != task.history else ""
    )
    changes = [
        (each.time or _NONE, each.model, each.alert, _state(each.state), why(each.alert, each.message))
        for each in shown
    ]
    yield _table(title, ("time", "model", "alert", "state", "why"), changes)


def _intake(task: TaskStatus) -> Iterator[RenderableType]:
    rejected = {source.name: source.rejected for source in task.sources}
    rows = [
        (f"{rejected[each.source].get(each.reason, 0):,}", each.reason, f"{each.place}: {each.detail}")
        for each in task.rejections
        if each.source in rejected
    ]
    yield _table("Rejected", (">rows", "reason", "the latest"), rows)
    faults = [(f"{count:,}", reason) for source in task.sources for reason, count in source.faults.items()]
    yield _table("Used despite a fault", (">rows", "fault"), faults)
    join = task.join
    counts = {
        "rows read": sum(source.messages for source in task.sources),
        "rejected": sum(sum(reasons.values()) for reasons in rejected.values()),
        "ignored": sum(source.ignored for source in task.sources),
        "repeats": join["repeats"],
        "corrections": join["corrections"],
        "older labels that contradict": join["contradictions"],
        "predictions without an outcome": join["waiting_predictions"],
        "outcomes without a prediction": join["waiting_outcomes"],
    }
    yield plain(", ".join(f"{count:,} {what}" for what, count in counts.items() if count), "dim")
