"""`mccmon check`."""

from typing import Annotated

import typer
from typer import Option

from mccmon.cli import options


def check(
    config: options.Config = None,
    task: Annotated[str | None, Option(metavar="NAME", help="Check only this task.")] = None,
    bootstrap_servers: options.BootstrapServers = None,
    topics: options.Topics = None,
    files: options.Files = None,
    alert_below: options.AlertBelow = None,
    slices: options.Slices = None,
    windows: options.Windows = None,
    state_dir: options.StateDir = None,
    messages: Annotated[
        int, Option(min=1, max=10_000_000, metavar="N", help="How many to sample from each source.")
    ] = 20_000,
    timeout: Annotated[
        float, Option(min=0.1, max=3_600, metavar="SECONDS", help="How long to wait for each topic.")
    ] = 10,
) -> None:
    """Validate the settings, show how each source is understood, and say what a reload would do."""
    from mccmon.settings.load import Flags, load_settings, require_sources

    flags = Flags(
        state_dir=state_dir,
        bootstrap_servers=bootstrap_servers,
        topics=topics,
        files=files,
        slices=slices,
        windows=windows,
        alert_below=alert_below,
    )
    settings = load_settings(config, flags)
    names = [options.chosen_task(task, settings)] if task else [*settings.tasks]
    require_sources(settings, names)

    from rich.console import Console

    from mccmon.check import run

    console = Console(file=typer.get_text_stream("stdout", errors="replace"), highlight=False)
    raise typer.Exit(
        run.check(settings, names, messages, timeout, console, with_state=bool(config or state_dir))
    )
