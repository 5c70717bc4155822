"""`mccmon run` and `mccmon demo`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from mccmon.cli import options

if TYPE_CHECKING:
    from mccmon.settings.root import Settings


def run(
    config: options.Config = None,
    bootstrap_servers: options.BootstrapServers = None,
    topics: options.Topics = None,
    files: options.Files = None,
    alert_below: options.AlertBelow = None,
    slices: options.Slices = None,
    windows: options.Windows = None,
    listen: options.Listen = None,
    state_dir: options.StateDir = None,
    reset: Annotated[
        list[str] | None,
        Option(metavar="TASK", help="Move this task's state aside and count afresh. Repeatable."),
    ] = None,
    relabel: Annotated[
        list[str] | None,
        Option(
            metavar="SOURCE", help="Read it again, and let its labels win whatever their times. Repeatable."
        ),
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="NAME", help="Share the work with the other processes of this name.")
    ] = None,
    log_format: Annotated[
        str | None, Option(metavar="text|json", help="How to log.", show_default="text")
    ] = None,
) -> None:
    """Watch Kafka topics or growing files, and serve MCC and alerts."""
    from mccmon.settings.load import Flags, load_settings, require_sources

    flags = Flags(
        listen=listen,
        state_dir=state_dir,
        bootstrap_servers=bootstrap_servers,
        topics=topics,
        files=files,
        slices=slices,
        windows=windows,
        alert_below=alert_below,
        log_format=log_format,
        cluster=cluster,
    )

    def load() -> "Settings":
        settings = load_settings(config, flags)
        require_sources(settings, settings.tasks)
        return settings

    settings = load()
    from mccmon.daemon.relabel import sources_to_relabel

    sources = sources_to_relabel(settings, relabel or ())
    if settings.cluster.name:
        from mccmon.cluster import run as member

        member.run(settings, load, reset or ())
    else:
        from mccmon.daemon import run as daemon

        daemon.run(settings, load, reset or (), sources)


def demo(
    listen: options.Listen = None,
    send_to: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Only send the simulated traffic, to these Kafka brokers."),
    ] = None,
) -> None:
    """Watch a simulated model degrade and an alert fire. Needs nothing else."""
    from mccmon.demo import run_demo, send_traffic
    from mccmon.settings.root import DEFAULT_LISTEN

    if send_to:
        send_traffic(send_to)
    else:
        run_demo(listen or DEFAULT_LISTEN)
