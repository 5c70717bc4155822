"""What each feature costs through flags, HTTP, the page and the library, in CPU-seconds.

python -m benchmarks.interfaces [IDS...]

Two models predict the same ids for 60 days, and for the last three one of them guesses in one country.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import numpy as np
import pandas as pd

import mccmon
from mccmon.export.server import Server
from mccmon.replay.inputs import Overrides
from mccmon.replay.run import replay
from mccmon.settings.load import load_settings
from tests.export.scenes import as_daemon

TASK = {"slices": ["country", "device"], "compare": ["v1", "v2"]}
GATE = "--champion v1 --challenger v2"
COMMANDS = {
    "replay": "replay events.parquet",
    "replay, with slices and compare": "replay events.parquet --config task.yaml",
    "replay --report, the same": "replay events.parquet --config task.yaml --report report.html",
    "replay, with a finding": "replay pending.parquet",
    "query --by day": "query events.parquet --by day",
    "query --by country,device": "query events.parquet --by country,device",
    "query --thresholds": "query events.parquet --thresholds",
    "query --errors 20": "query events.parquet --errors 20",
    "gate": f"gate events.parquet {GATE}",
    "check": "check --file events.parquet",
}
REQUESTS = {
    "query by day": "query?by=day",
    "query by two fields": "query?by=country,device",
    "query for thresholds": "query?thresholds=true",
    "gate": "gate?champion=v1&challenger=v2",
    "status, with compare": "status",
    "page, on the incident": "page",
    "page, on all time": "page?window=all",
    "page, on 24h": "page?window=24h",
}


def events(ids):
    random, day = np.random.default_rng(0), np.linspace(0, 60, ids, endpoint=False)
    label, country = random.random(ids) < 0.3, random.integers(10, size=ids) % 7
    shared = {
        "id": np.arange(ids),
        "timestamp": pd.Timestamp("2026-03-01") + pd.to_timedelta((day * 86_400).round(), "s"),
        "label": label.astype(int),
        "country": np.array([*"abcdefg"])[country],
        "device": np.array(["phone", "tablet", "desktop"])[random.integers(3, size=ids)],
    }

    def predictions(model, guesses):
        seen = np.where(guesses, random.random(ids) < 0.3, label)
        score = 1 / (1 + np.exp(-2 * random.normal(3 * (seen - 0.5))))
        return pd.DataFrame(shared | {"model": model, "prediction": (score >= 0.5) * 1, "score": score})

    both = predictions("v1", False), predictions("v2", (country == 1) & (day >= 57))
    return pd.concat(both).sort_values("timestamp", kind="stable", ignore_index=True)


def seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def command(arguments):
    """A whole process, with its start-up."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "mccmon", *arguments.split()], **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 3, 4):  # 3 and 4 are verdicts.
        raise SystemExit(f"`mccmon {arguments}` ended with {process.returncode}")
    return usage.ru_utime + usage.ru_stime


def over_http():
    """Each request meets a new view, so no judgement is reused. The client's own time is included."""
    replayed = replay(["events.parquet"], load_settings("task.yaml"), "task", Overrides())
    (task,), latest = as_daemon(replayed.snapshot).tasks, [None]
    if not any(alert.firing and alert.name == "drift" for alert in task.alerts):
        raise SystemExit("There is no incident for the page to open on")

    def ask(path):
        latest[0] = replace(replayed.snapshot, tasks=(replace(task, view=replace(task.view)),))
        return seconds(lambda: urlopen(f"{server.url}/api/v1/{path}").read())

    def findings():
        view = replace(task.view)
        return seconds(lambda: [view.diagnosis.findings(window) for window in view.windows])

    with Server("127.0.0.1:0", lambda: latest[0]) as server:
        for name, path in REQUESTS.items():
            yield name, median(ask(path) for _ in range(3))
        yield "the findings alone", median(findings() for _ in range(3))
        yield "query --url, the client", command(f"query --url {server.url} --by day")


def in_the_library(table):
    began = time.process_time()
    result = mccmon.evaluate(table, **TASK)
    yield "evaluate", time.process_time() - began
    for name, work in {
        "query by day": lambda: result.query(by="day"),
        "query by two fields": lambda: result.query(by=["country", "device"]),
        "the same, with one filtered": lambda: result.query(by="country", where={"device": "phone"}),
        "query for thresholds": lambda: result.query(thresholds=True),
        "gate": lambda: result.gate("v1", "v2"),
        "report": lambda: result.report("report.html"),
    }.items():
        yield name, seconds(work)


def measure(ids):
    table = events(ids)
    table.to_parquet("events.parquet")
    labels = table["label"].astype(str).mask(table["id"] % 5 == 0, "pending")
    table.assign(label=labels).to_parquet("pending.parquet")
    Path("task.yaml").write_text(json.dumps({"tasks": {"task": TASK}}))
    command(COMMANDS["replay"])  # It may have to compile.
    flags = ((name, command(arguments)) for name, arguments in COMMANDS.items())
    print(f"{ids:,} ids")
    for interface, figures in (("flags", flags), ("HTTP", over_http()), ("library", in_the_library(table))):
        for name, taken in figures:
            print(f"  {interface:9}{name:34}{taken:8.3f}", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        for size in map(int, sys.argv[1:] or (50_000, 1_000_000)):
            measure(size)
