"""Prometheus and Alertmanager on loopback, with the shipped settings and rules, and a receiver."""

import json
import shutil
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from tests.parts import eventually
from tests.parts.ports import free_port

SHIPPED = Path(__file__).parents[2] / "deploy" / "prometheus"


def program(*names):
    """The path of the first of these that is installed. Skips the calling test if none is."""
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"`{names[0]}` is not installed")


class Receiver:
    """A webhook. `notices` has each alert of each notification, in order."""

    def __init__(self):
        notices = self.notices = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                notices.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"])
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Server:
    """As a context manager it is started, and in the end killed."""

    def __init__(self, folder, settings, *command):
        folder.mkdir(parents=True)
        (folder / "settings.yaml").write_text(yaml.safe_dump(settings))
        self.address = f"127.0.0.1:{free_port()}"
        self._folder = folder
        self._command = (*command, "--config.file=settings.yaml", f"--web.listen-address={self.address}")

    def __enter__(self):
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(self._command, cwd=self._folder, stdout=log, stderr=log)
        try:
            eventually(self._is_ready, self._command[0])
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def _is_ready(self):
        assert self._process.poll() is None, (self._folder / "log").read_text()
        with suppress(OSError), urlopen(f"http://{self.address}/-/ready", timeout=5):
            return True


class Alertmanager(_Server):
    def __init__(self, folder, receiver):
        settings = yaml.safe_load((SHIPPED / "alertmanager.yaml").read_text())
        settings["route"] |= {"group_wait": "100ms", "group_interval": "250ms"}
        settings["receivers"][0]["webhook_configs"] = [{"url": receiver.url, "send_resolved": True}]
        command = program("prometheus-alertmanager", "alertmanager")
        super().__init__(folder, settings, command, "--storage.path=data", "--cluster.listen-address=")


class Prometheus(_Server):
    """Scrapes `targets` and evaluates the rules twice a second."""

    def __init__(self, folder, targets, alertmanager):
        settings = yaml.safe_load((SHIPPED / "prometheus.yaml").read_text())
        settings["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
        settings["rule_files"] = [str(SHIPPED / name) for name in settings["rule_files"]]
        settings["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager.address]}]
        settings["scrape_configs"][0]["static_configs"] = [{"targets": targets}]
        super().__init__(folder, settings, program("prometheus"), "--storage.tsdb.path=data")

    def api(self, path, **parameters):
        try:
            with urlopen(
                f"http://{self.address}/api/v1/{path}?{urlencode(parameters)}", timeout=30
            ) as answer:
                return json.load(answer)["data"]
        except HTTPError as error:
            with error:
                raise AssertionError(f"{parameters}: {error.read().decode()}") from None

    def query(self, expression):
        """Each series's labels and value."""
        return [
            (each["metric"], float(each["value"][1]))
            for each in self.api("query", query=expression)["result"]
        ]

    def until(self, expression):
        return eventually(lambda: self.query(expression), expression)

    def evaluated(self, times):
        """Returns once the rules have run this many more times."""
        seen = set()

        def enough():
            seen.add(self.api("rules")["groups"][0]["lastEvaluation"])
            return len(seen) > times

        eventually(enough, "the rules to run")
