"""`mccmon replay`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from mccmon.base.errors import BadInput
from mccmon.cli import options

if TYPE_CHECKING:
    from mccmon.snapshot import Snapshot


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    METRICS = "metrics"


@options.reads_files
def replay(
    context: typer.Context,
    files: Annotated[
        list[str] | None,
        Argument(metavar="FILE...", help="CSV, Parquet or JSON Lines. By default the task's own files."),
    ] = None,
    output: Annotated[Format, Option("--format", help="What to print.")] = Format.TABLE,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write an HTML report.")] = None,
    alert_below: options.AlertBelow = None,
    windows: options.Windows = None,
    model: Annotated[str | None, options.field("model", "the model's name")] = None,
) -> None:
    """Show the MCC and the alerts that past predictions and outcomes would have given."""
    from mccmon.base.process import starting

    with starting():
        from mccmon.cli.mapping import overrides_of
        from mccmon.replay import run
        from mccmon.settings.load import Flags, load_settings
        from mccmon.settings.windows import ALL

    if report and not report.parent.is_dir():
        raise BadInput(f"--report: there is no folder {report.parent}. Create it, or choose another.")
    if report and report.is_file() and report.suffix.lower() not in (".html", ".htm"):
        raise BadInput(f"--report: {report} would be overwritten, and is no HTML file. Choose another name.")
    flags = Flags(slices=context.params["slices"], windows=windows, alert_below=alert_below)
    settings = load_settings(context.params["config"], flags)
    task = options.chosen_task(context.params["task"], settings)
    overrides = overrides_of(context.params)
    try:
        with progress_bar() as progress:
            result = run.replay(files or (), settings, task, overrides, progress)
    except BadInput as error:
        raise BadInput("\n".join([overrides.worded(str(error)), *_advice(context)])) from None
    _print(result.snapshot, output)
    rejections = [] if output is Format.TABLE else run.rejection_lines(result.snapshot.tasks[0])
    for line in (*rejections, *result.notes):
        typer.echo(line, err=True)
    if report:
        _write_report(result.snapshot, report)
    view = result.snapshot.tasks[0].view
    if lost := view.diagnosis.rejections(ALL):
        raise BadInput("\n".join([*(finding.message for finding in lost), *_advice(context)]))
    if not view.cells(ALL).models.figures.pairs.any():
        for line in _advice(context):
            typer.echo(line, err=True)
    alerts = result.snapshot.tasks[0].alerts
    if critical := sorted({alert.name for alert in alerts if alert.firing and alert.severity == "critical"}):
        typer.echo(f"Critical and still firing at the end: {', '.join(critical)}.", err=True)
        raise typer.Exit(3)


def _advice(context: typer.Context) -> list[str]:
    """A whole command that is likely to work, if a guess at the columns gives one."""
    from mccmon.cli.mapping import command_to_try

    line = None if context.params["config"] else command_to_try("replay", context.params)
    return [f"Going by the first rows, this may be what you mean:\n  {line}"] if line else []


@contextmanager
def progress_bar() -> Iterator[Callable[[float], None]]:
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        line = bar.add_task("Replaying", total=1)
        yield lambda share: bar.update(line, completed=share)


def _print(snapshot: "Snapshot", output: Format) -> None:
    if output is Format.JSON:
        from mccmon.export.status.render import render_status

        typer.echo(render_status(snapshot))
    elif output is Format.METRICS:
        from mccmon.export.prometheus.render import render_metrics

        typer.echo(render_metrics(snapshot), nl=False)
    else:
        from rich.console import Console

        from mccmon.export.status.terminal import print_table

        print_table(snapshot, Console(file=typer.get_text_stream("stdout", errors="replace")))


def _write_report(snapshot: "Snapshot", path: Path) -> None:
    from mccmon.export.page.render import render_report

    try:
        path.write_text(render_report(snapshot), "utf-8")
    except OSError as error:
        raise BadInput(f"--report: {path} cannot be written ({error.strerror}). Choose another.") from None
