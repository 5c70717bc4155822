"""`mccmon query` and `mccmon gate`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer import Argument, Option

from mccmon.base.errors import BadInput, Failure
from mccmon.base.text import printable
from mccmon.cli import options

if TYPE_CHECKING:
    from mccmon.query.question import Selection
    from mccmon.replay.run import Replay

Document = TypeVar("Document")
_PATIENCE_SECONDS = 60

Files = Annotated[list[str] | None, Argument(metavar="FILE...", help="CSV, Parquet or JSON Lines.")]
Url = Annotated[str | None, Option("--url", metavar="URL", help="A running mccmon to ask instead of files.")]
From = Annotated[
    str | None,
    Option("--from", metavar="TIME", help="Predictions from then on: 2026-03-01, or 7d ago as 7d."),
]
To = Annotated[str | None, Option("--to", metavar="TIME", help="Up to but not including then.")]
Where = Annotated[
    list[str] | None, Option(metavar="FIELD=VALUE", help="Only predictions with this value. Repeatable.")
]


class AnswerFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    OPENMETRICS = "openmetrics"


class VerdictFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


@options.reads_files
def query(
    context: typer.Context,
    files: Files = None,
    url: Url = None,
    models: Annotated[list[str] | None, Option("--model", metavar="NAME", help="Only this model.")] = None,
    start: From = None,
    end: To = None,
    where: Where = None,
    by: Annotated[
        list[str] | None, Option(metavar="FIELD[,FIELD]", help="Fields to group by, or hour, day or week.")
    ] = None,
    positive: Annotated[
        str | None, Option("--class", metavar="CLASS", help="Whose precision, recall and F1 to give.")
    ] = None,
    thresholds: Annotated[bool, Option("--thresholds", help="The figures at each score threshold.")] = False,
    errors: Annotated[int, Option(metavar="N", help="List the latest ids that were wrong.")] = 0,
    output: Annotated[AnswerFormat, Option("--format", help="What to print.")] = AnswerFormat.TABLE,
) -> None:
    """Give MCC, accuracy, precision, recall and F1 for any range of time, field or threshold."""
    import msgspec

    from mccmon.base.time import wall_clock
    from mccmon.export.answers import openmetrics, tables
    from mccmon.query.document import Answer
    from mccmon.query.question import Question

    asked = {"model": models, "by": by, "class": positive, "thresholds": thresholds, "errors": errors}
    parameters = _parameters(context, asked)
    with _in_flags():
        question = Question.parse(parameters)
        if output is AnswerFormat.OPENMETRICS:
            openmetrics.require_series(question)
        if url:
            found = _fetch(context, "query", parameters, Answer)
        else:
            from mccmon.query.answer import answer

            replayed = _replay(context, question.selection, question.fields, bool(question.errors))
            found = answer(replayed.snapshot.tasks[0], question)
    render: dict[AnswerFormat, Callable[[Answer], str | bytes]] = {
        AnswerFormat.TABLE: tables.render_table,
        AnswerFormat.CSV: lambda found: tables.render_csv(found).encode(),
        AnswerFormat.JSON: lambda found: msgspec.json.encode(found) + b"\n",
        AnswerFormat.OPENMETRICS: lambda found: openmetrics.render_openmetrics(found, wall_clock()),
    }
    typer.echo(render[output](found), nl=False)
    for line in tables.remarks(found):
        typer.echo(line, err=True)


@options.reads_files
def gate(
    context: typer.Context,
    champion: Annotated[str, Option(metavar="NAME", help="The model in service.")],
    challenger: Annotated[str, Option(metavar="NAME", help="The model that might replace it.")],
    files: Files = None,
    url: Url = None,
    margin: Annotated[float, Option(metavar="MCC", help="How much worse the challenger may be.")] = 0.02,
    start: From = None,
    end: To = None,
    where: Where = None,
    output: Annotated[VerdictFormat, Option("--format", help="What to print.")] = VerdictFormat.TEXT,
) -> None:
    """Exit with 0 if the challenger is surely good enough, 3 if it surely is not, and 4 if too early."""
    import msgspec

    from mccmon.query.document import GateAnswer
    from mccmon.query.question import GateQuestion

    parameters = _parameters(context, {"champion": champion, "challenger": challenger, "margin": str(margin)})
    with _in_flags():
        question = GateQuestion.parse(parameters)
        if url:
            found = _fetch(context, "gate", parameters, GateAnswer)
        else:
            from mccmon.query.gate import gate as decide

            replayed = _replay(context, question.selection, [], errors=False)
            found = decide(replayed.snapshot.tasks[0], question)
    typer.echo(msgspec.json.encode(found) if output is VerdictFormat.JSON else printable(found.message))
    for line in found.notes:
        typer.echo(printable(line), err=True)
    raise typer.Exit(found.exit_code)


def _parameters(context: typer.Context, asked: Mapping[str, Any]) -> list[tuple[str, str]]:
    flags = context.params
    given = {
        "task": flags["task"],
        "from": flags["start"],
        "to": flags["end"],
        "where": flags["where"],
        **asked,
    }
    return [
        (name, str(value))
        for name, values in given.items()
        for value in (values if isinstance(values, list | tuple) else [values])
        if value
    ]


@contextmanager
def _in_flags() -> Iterator[None]:
    from mccmon.query.question import BadQuestion

    try:
        yield
    except BadQuestion as error:
        raise BadInput(f"--{error}") from None


def _replay(context: typer.Context, selection: "Selection", fields: list[str], errors: bool) -> "Replay":
    from mccmon.cli.mapping import overrides_of
    from mccmon.cli.replay import progress_bar
    from mccmon.query.question import BadQuestion
    from mccmon.replay.evaluation import Recorded
    from mccmon.replay.run import rejection_lines
    from mccmon.settings.load import Flags, load_settings
    from mccmon.settings.windows import ALL

    flags = context.params
    if not any(flags[name] for name in ("files", "predictions", "outcomes", "config")):
        raise BadInput("There is nothing to ask. Name a file, or a running mccmon with --url.")
    settings = load_settings(flags["config"], Flags(slices=flags["slices"]))
    name, overrides = options.chosen_task(flags["task"], settings), overrides_of(flags)
    try:
        with progress_bar() as progress:
            recorded = Recorded(flags["files"] or (), settings, name, overrides, progress=progress)
            result = recorded.replay_for(selection, fields, errors)
    except BadQuestion:
        raise
    except BadInput as error:
        message = str(error).replace("--model.", "--model-field.")
        raise BadInput(message.replace("Correct the slice", "Correct --by or --where")) from None
    task = result.snapshot.tasks[0]
    for line in (*rejection_lines(task), *result.notes):
        typer.echo(line, err=True)
    if lost := task.view.diagnosis.rejections(ALL):
        raise BadInput("\n".join(finding.message for finding in lost))
    return result


def _fetch(
    context: typer.Context, endpoint: str, parameters: list[tuple[str, str]], kind: type[Document]
) -> Document:
    import httpx
    import msgspec

    # The settings file may come from the environment.
    for_files = {"files", *options.READING} - {"task", "config"}
    for each in context.command.params:
        if each.name in for_files and context.params[each.name] not in (None, (), []):
            raise BadInput(
                f"--url: a running mccmon reads its own sources by its own settings. Leave out "
                f"{'the files' if each.name == 'files' else each.opts[0]}, or else --url."
            )
    given: str = context.params["url"]
    try:
        base = httpx.URL(given if "://" in given else f"http://{given}")
        url = base.copy_with(path=f"{base.path.rstrip('/')}/api/v1/{endpoint}", query=None, fragment=None)
        place = url.copy_with(userinfo=b"")  # A password must not reach a CI log.
        response = httpx.get(url, params=tuple(parameters), timeout=_PATIENCE_SECONDS)
    except (httpx.InvalidURL, httpx.UnsupportedProtocol):
        raise BadInput("--url: this is not an address. Write one such as http://127.0.0.1:10622.") from None
    except httpx.HTTPError as error:
        raise Failure(f"--url: {place} does not answer ({error}). Check that mccmon listens there.") from None
    try:
        if response.status_code == httpx.codes.OK:
            return msgspec.json.decode(response.content, type=kind)
        cause = printable(msgspec.json.decode(response.content, type=dict[str, str])["error"])
    except (msgspec.DecodeError, KeyError):
        raise Failure(
            f"--url: {place} answers with the status {response.status_code}, and not as mccmon does. "
            "Check the address, and that mccmon there is no older than this one."
        ) from None
    raise (
        BadInput(f"--{cause}")
        if response.status_code == httpx.codes.BAD_REQUEST
        else Failure(f"{place}: {cause}")
    )
