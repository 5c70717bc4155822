"""Starts the daemon, and answers signals until it is told to end."""

import logging
import os
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from queue import Empty, SimpleQueue

from mccmon import task
from mccmon.base.errors import BadInput
from mccmon.base.process import starting
from mccmon.daemon.logs import configure_logs, task_log
from mccmon.daemon.supervisor import Supervisor
from mccmon.daemon.worker import Worker
from mccmon.decode import decoder
from mccmon.export.server import Server
from mccmon.settings.root import Settings
from mccmon.sources.kafka import reader as kafka_reader
from mccmon.sources.push.endpoint import Endpoint
from mccmon.state.folder import StateFolder

log = logging.getLogger("mccmon")

_WATCH_SECONDS = 0.5
_ENDING_SIGNALS = signal.SIGTERM, signal.SIGINT


def run(
    settings: Settings, load: Callable[[], Settings], reset: Sequence[str], relabel: Mapping[str, list[str]]
) -> None:
    """`load` gives the settings anew, for SIGHUP. `relabel` has each task's sources to read again."""
    with closing(StateFolder(settings.state_dir)) as folder:

        def hire(current: Settings, name: str) -> Worker:
            return Worker(current, name, partial(folder.open, name), relabel=relabel.get(name))

        supervisor = Supervisor(settings, hire)
        with serving(supervisor, reset, folder.reset):
            for stray in folder.strays(settings.tasks):
                log.warning("%s belongs to no task. If you renamed the task, rename that file too.", stray)
            supervise(supervisor, load)


@contextmanager
def serving(supervisor: Supervisor, reset: Sequence[str], discard: Callable[[str], str]) -> Iterator[None]:
    """`discard` says what it did. It is called once the port is taken, so a failed start costs nothing."""
    settings = supervisor.settings
    configure_logs(settings.log)
    for name in reset:
        if name not in settings.tasks:
            raise BadInput(f'--reset: there is no task "{name}". The tasks are: {", ".join(settings.tasks)}.')
    push = Endpoint(lambda: supervisor.settings)
    with Server(settings.listen, supervisor.snapshot, [push.route]) as server:
        log.info("Serving %s (Prometheus scrapes /metrics).", server.url)
        for name in reset:
            task_log(name).warning("--reset: %s", discard(name))
        yield


def supervise(
    supervisor: Supervisor, load: Callable[[], Settings], watch: Callable[[], None] = lambda: None
) -> None:
    """Run until SIGTERM or SIGINT, calling `watch` about twice a second. SIGHUP reloads the settings."""
    received: SimpleQueue[int] = SimpleQueue()
    signal.signal(signal.SIGHUP, lambda number, _: received.put(number))
    # No state is open yet, and numba would swallow an exception raised in the midst of compiling.
    for number in _ENDING_SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))
    warm_up()
    for number in _ENDING_SIGNALS:
        signal.signal(number, lambda number, _: received.put(number))
    supervisor.start()
    try:
        while True:
            supervisor.tend()
            watch()
            try:
                if received.get(timeout=_WATCH_SECONDS) != signal.SIGHUP:
                    break
            except Empty:
                continue
            supervisor.reload(load, interrupted=lambda: not received.empty())
            configure_logs(supervisor.settings.log)
    finally:
        supervisor.stop()


def warm_up() -> None:
    """Compile the kernels, or load them from the cache, so that no event has to wait for that."""
    with starting():
        for stage in (kafka_reader, decoder, task):
            stage.warm_up()
