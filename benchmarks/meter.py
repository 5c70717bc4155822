"""Runs `mccmon run` on a benchmark's topics, checks its counts, and reads what it cost. Linux only."""

import os
import resource
import shutil
import socket
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import mccmon
from tests.parts.daemon import Daemon
from tests.parts.kafka import Broker, missing_part

MB = 1e6
_PATIENCE = 900


def start_broker():
    if reason := missing_part():
        sys.exit(reason)
    return Broker(heap="1g", quick=False)


def note(text):
    """Progress goes to standard error, which leaves only Markdown on standard output."""
    print(text, file=sys.stderr, flush=True)


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*names):
    print_row(*names)
    print_row("---", *["---:"] * (len(names) - 1))


def require(what, found, expected):
    if found != expected:
        sys.exit(f"{what}: found {found}, expected {expected}")


def cpu_of_ended_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Metered(Daemon):
    """One task with default settings, but for `task` and `settings`. Its folder is removed in the end."""

    def __init__(self, broker, topics, task=None, settings=None):
        self.settings = {
            "kafka": {"bootstrap_servers": broker.address},
            "tasks": {"default": {"sources": [{"topic": topic} for topic in topics], **(task or {})}},
            **(settings or {}),
        }
        super().__init__(Path(tempfile.mkdtemp(prefix="mccmon-bench-")), settings=self.settings)
        self.state = self.folder / "mccmon-state"
        self._broker = broker

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.kill()
        shutil.rmtree(self.folder)

    @property
    def cpu(self):
        """Seconds so far, of all threads, in the process and in the kernel."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    @property
    def resident(self):
        return self._memory("VmRSS")

    @property
    def peak(self):
        return self._memory("VmHWM")

    @property
    def disk(self):
        return sum(file.stat().st_size for file in self.state.iterdir())

    def _memory(self, name):
        return 1024 * int(
            Path(f"/proc/{self.process.pid}/status").read_text().split(f"{name}:")[1].split()[0]
        )

    def await_ok(self, path, every=0.1):
        deadline = time.monotonic() + _PATIENCE
        while self.get(path)[0] != 200:
            if self.process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"mccmon never answered at {path}:\n{self.log}")
            time.sleep(every)

    def serve(self):
        """Start. Returns the seconds until /metrics shows the task."""
        started = time.monotonic()
        self.start()
        self.await_ok("/metrics", every=0.02)
        return time.monotonic() - started

    def serve_before_reading(self):
        """Start while the broker is held still. Returns the CPU seconds that starting took."""
        self._broker.freeze()
        try:
            self.serve()
            return self.cpu
        finally:
            self._broker.thaw()

    def read(self, messages):
        """A scrape that includes this many. Scrapes cost CPU, so until then only readiness is asked for."""
        self.await_ok("/-/ready")
        return self.until(lambda metrics: metrics.total("mccmon_messages_total") >= messages, _PATIENCE)

    def finish(self):
        """SIGTERM, and so a last checkpoint. Returns the CPU seconds of the process's whole life."""
        before = cpu_of_ended_children()
        require(f"{self.log}\nmccmon's exit code", self.stop(), 0)
        return cpu_of_ended_children() - before

    @contextmanager
    def cut_off(self):
        """Meanwhile a start finds a broker that never answers, so it can show only what was checkpointed."""
        with socket.create_server(("127.0.0.1", 0)) as silent:
            address = f"127.0.0.1:{silent.getsockname()[1]}"
            self.configure(self.settings | {"kafka": {"bootstrap_servers": address}})
            yield
        self.configure(self.settings)


def check_counts(metrics, backlog):
    """Every message is read, every id kept, and each window and model holds what was sent."""
    shape, (numbers, times) = backlog.shape, backlog.pairs
    require("Messages read", metrics.total("mccmon_messages_total"), len(backlog))
    require("Messages rejected", metrics.total("mccmon_messages_rejected_total"), backlog.bad_messages)
    require("The share of ids kept", metrics.value("mccmon_join_sample_ratio"), 1)
    predictions = np.count_nonzero(~shape.is_bad(backlog.predictions.numbers))
    require("Ids kept", metrics.value("mccmon_join_entries"), predictions)
    require("Pairs", metrics.total("mccmon_pairs", window="all"), len(numbers))

    clock = metrics.value("mccmon_clock_timestamp_seconds")
    for window, seconds in {"1h": 3600, "24h": 86_400, "7d": 604_800}.items():
        start = (clock - seconds) // (seconds / 60) * (seconds / 60)
        held = np.count_nonzero(times >= 1000 * start)
        require(f"Pairs in {window}", metrics.total("mccmon_pairs", window=window), held)

    models, actual, predicted = shape.model(numbers), shape.actual(numbers), shape.predicted(numbers)
    shown = {sample.labels["model"]: sample.value for sample in metrics.all("mccmon_mcc", window="all")}
    for model in np.unique(models):
        sides = actual[models == model], predicted[models == model]
        if all(map(np.ptp, sides)):  # With one class on either side, MCC is undefined.
            difference = abs(shown.get(f"fraud-v{model}", np.nan) - mccmon.mcc(*sides))
            require(f"The error in the MCC of model {model}", round(difference, 6), 0)


def cells_of(metrics):
    """Of two classes: TN, FP, FN and TP."""
    cells = metrics.cells()
    return [int(cells.get((actual, predicted), 0)) for actual in "01" for predicted in "01"]
