"""Runs `mccmon run` on a benchmark's topics, checks its counts, and reads what it cost. Linux only."""

import os
import resource
import shutil
import socket
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from select import select
from threading import Thread

import numpy as np

import mccmon
from tests.parts.daemon import Daemon
from tests.parts.kafka import Broker, missing_part

MB = 1e6
_PATIENCE = 900


@contextmanager
def start_broker(properties=None):
    if reason := missing_part():
        sys.exit(reason)
    with Broker(properties, heap="1g", quick=False) as broker:
        try:
            yield broker
        except Exception as error:
            error.add_note(
                f"The end of the broker's log:\n{(broker.folder / 'server.log').read_text()[-2000:]}"
            )
            raise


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


class Gate:
    """An address to bootstrap from, which answers nothing until it is opened.

    Records never pass through it: a client fetches them from the address that the broker advertises.
    """

    def __init__(self, broker_port):
        self._broker = "127.0.0.1", broker_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"

    def open(self):
        Thread(target=self._admit, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _admit(self):
        with suppress(OSError):
            while True:
                Thread(target=self._relay, args=self._listener.accept()[:1], daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(self._broker) as broker:
            while data := (sender := select([client, broker], [], [])[0][0]).recv(1 << 16):
                (broker if sender is client else client).sendall(data)


class Costed(Daemon):
    """A daemon that tells what it has cost so far."""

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

    def _memory(self, name):
        return 1024 * int(
            Path(f"/proc/{self.process.pid}/status").read_text().split(f"{name}:")[1].split()[0]
        )


class Metered(Costed):
    """One task with default settings, but for `task` and `settings`. Its folder is removed in the end."""

    def __init__(self, broker, topics, task=None, settings=None):
        self._settings = {
            "tasks": {"default": {"sources": [{"topic": topic} for topic in topics], **(task or {})}},
            **(settings or {}),
            "kafka": {"bootstrap_servers": broker.address, **(settings or {}).get("kafka", {})},
        }
        super().__init__(Path(tempfile.mkdtemp(prefix="mccmon-bench-")), settings=self._settings)
        self.state = self.folder / "mccmon-state"
        self._broker, self._gate = broker, Gate(broker.port)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.kill()
        self._gate.close()
        shutil.rmtree(self.folder)

    @property
    def disk(self):
        return sum(file.stat().st_size for file in self.state.iterdir())

    def await_ok(self, path, every=0.1):
        deadline = time.monotonic() + _PATIENCE
        while self.get(path)[0] != 200:
            if self.process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"mccmon never answered at {path}:\n{self.log}")
            time.sleep(every)

    def serve(self, *, gate_open=True):
        """Start. Returns the seconds until /metrics shows the task.

        Behind a shut gate it finds a broker that never answers, so it shows only what was checkpointed.
        """
        started = time.monotonic()
        self.launch(gate_open=gate_open)
        self.await_ok("/metrics", every=0.02)
        return time.monotonic() - started

    def launch(self, *, gate_open):
        address = self._broker.address if gate_open else self._gate.address
        self.configure(self._settings | {"kafka": self._settings["kafka"] | {"bootstrap_servers": address}})
        self.start()

    def serve_before_reading(self):
        """Start, and let it reach the broker only once it serves. Returns the CPU seconds that took."""
        self.serve(gate_open=False)
        return self.open_gate()

    def open_gate(self):
        """Returns the CPU seconds so far."""
        starting = self.cpu
        self._gate.open()
        return starting

    def read(self, messages):
        """A scrape that includes this many. Scrapes cost CPU, so until then only readiness is asked for."""
        self.await_ok("/-/ready")
        return self.until(lambda metrics: metrics.total("mccmon_messages_total") >= messages, _PATIENCE)

    def finish(self):
        """SIGTERM, and so a last checkpoint. Returns the CPU seconds of the process's whole life."""
        before = cpu_of_ended_children()
        require(f"{self.log}\nmccmon's exit code", self.stop(), 0)
        return cpu_of_ended_children() - before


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
        if metrics.total("mccmon_window_reduced", window=window):
            note(f"The window {window} has given up detail, so its count is not checked.")
            continue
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
