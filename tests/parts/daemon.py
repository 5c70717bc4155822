"""`mccmon run` as users run it: a process of its own, watched over HTTP."""

import json
import os
import signal
import subprocess
import sys
import time
from urllib.error import HTTPError
from urllib.request import urlopen

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.parts.ports import free_port

PATIENCE = 180
"""Seconds. A first start compiles, and may share its cores with a broker."""
MIDDAY = 1_773_231_900
"""2026-03-11 12:25 UTC. Windows and alerts go by steps of the clock, so one story can end in several ways."""


def from_midday():
    """A prelude that sets mccmon's clock, so that it is `MIDDAY` now."""
    behind = time.time_ns() - MIDDAY * 10**9
    return f"import time; time.time_ns = lambda real=time.time_ns: real() - {behind}"


def mccmon_command(prelude=None):
    """`prelude` is Python that the process runs first."""
    run = ("-c", f"{prelude}\nimport mccmon.__main__") if prelude else ("-m", "mccmon")
    return sys.executable, *run


class Metrics:
    """One scrape."""

    def __init__(self, text):
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    def all(self, name, **labels):
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def value(self, name, **labels):
        """The one series with these labels, or None if it is absent."""
        (sample,) = self.all(name, **labels) or (None,)
        return sample and sample.value

    def total(self, name, **labels):
        return sum(sample.value for sample in self.all(name, **labels))

    def cells(self, window="all", **labels):
        samples = self.all("mccmon_confusion", window=window, **labels)
        return {(s.labels["actual"], s.labels["predicted"]): s.value for s in samples if s.value}


class Daemon:
    """Works in `folder`. `settings` go to a file there; as a context manager it is started, then killed."""

    def __init__(self, folder, *flags, settings=None, env=None, prelude=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.address = f"127.0.0.1:{free_port()}"
        self.process = None
        self._flags = [*map(str, flags), *(["--config", "mccmon.yaml"] if settings else [])]
        self._env = env or {}
        self._mccmon = mccmon_command(prelude)
        if settings:
            self.configure(settings)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def configure(self, settings):
        (self.folder / "mccmon.yaml").write_text(yaml.safe_dump(settings))

    def start(self, *flags):
        command = (*self._mccmon, "run", "--listen", self.address, *self._flags, *flags)
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, env=os.environ | self._env, stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """SIGTERM. Returns the exit code."""
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def reload(self):
        self.process.send_signal(signal.SIGHUP)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def get(self, path):
        """The status code and the body; (None, "") while nothing listens."""
        try:
            with urlopen(f"http://{self.address}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except HTTPError as error:
            with error:
                return error.code, error.read().decode()
        except OSError:
            return None, ""

    def metrics(self):
        code, text = self.get("/metrics")
        return Metrics(text if code == 200 else "")

    def status(self):
        return json.loads(self.get("/api/v1/status")[1])

    def until(self, holds, seconds=PATIENCE):
        """The first scrape of which `holds` is true."""
        return self._wait(lambda: (metrics := self.metrics()).samples and holds(metrics) and metrics, seconds)

    def _wait(self, find, seconds=PATIENCE):
        deadline = time.monotonic() + seconds
        while not (found := find()):
            assert self.process.poll() is None, f"mccmon ended with {self.process.returncode}:\n{self.log}"
            assert time.monotonic() < deadline, f"mccmon never got there:\n{self.log}"
            time.sleep(0.1)
        return found

    def caught_up(self, messages):
        """A scrape that includes this many messages, and the alerts that follow from them."""
        self._wait(lambda: self.get("/-/ready")[0] == 200)
        return self.until(lambda metrics: metrics.total("mccmon_messages_total") >= messages)
