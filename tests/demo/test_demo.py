import json
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from mccmon import mcc
from mccmon.base.time import HOUR, MINUTE, SECOND
from mccmon.demo.run import TASK, TASK_SETTINGS
from mccmon.demo.traffic import TOPICS, Traffic
from tests.parts.daemon import Daemon, from_midday, mccmon_command
from tests.parts.kafka import Broker, require_kafka
from tests.timeline import moment

CONFIG = Path(__file__).parents[2] / "config" / "demo.yaml"


@contextmanager
def demo(folder, *flags, prelude=None):
    command = (*mccmon_command(prelude), "demo", *flags)
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def line_with(words, process):
    return next(line for line in process.stdout if words in line)


def mccs_until(traffic, now):
    """By model and whether the payment is from the US."""
    predictions, outcomes = traffic.until(now)
    labels = {
        each["id"]: each["label"]
        for each in map(json.loads, (v for v in outcomes.values if v.endswith(b"}")))
    }
    groups = {}
    for each in map(json.loads, predictions.values):
        if each["id"] in labels:
            groups.setdefault((each["model"], each["country"] == "US"), []).append(
                (labels[each["id"]], each["prediction"])
            )
    return {key: mcc(*map(list, zip(*pairs, strict=True))) for key, pairs in groups.items()}


def test_one_model_breaks_in_one_country_and_recovers():
    start = moment("10:00")
    traffic = Traffic(start, HOUR)
    assert min(mccs_until(traffic, start + 10 * SECOND).values()) > 0.7
    broken = mccs_until(traffic, start + MINUTE)
    assert broken.pop(("v2", True)) == pytest.approx(0, abs=0.1)
    assert min(broken.values()) > 0.7
    traffic.until(start + 5 * MINUTE)
    assert min(mccs_until(traffic, start + 6 * MINUTE).values()) > 0.7


def test_the_example_file_has_the_demos_own_settings():
    assert yaml.safe_load(CONFIG.read_text())["tasks"] == {TASK: TASK_SETTINGS}


def test_the_demo_has_history_at_once_then_alerts_and_leaves_nothing_behind(tmp_path):
    with demo(tmp_path, "--listen", "127.0.0.1:0", prelude=from_midday()) as process:
        url = line_with("Status page", process).split()[-1]
        line_with("Live", process)
        page = httpx.get(f"{url}api/v1/page?window=7d", timeout=30).json()
        (task,), (cards,) = page["status"]["tasks"], page["cards"]
        assert len(cards["trend"]["points"]) > 50
        assert task["history"]
        assert task["rejections"]

        assert "Alert drift is firing for v2" in line_with("is firing", process)
        status = httpx.get(f"{url}api/v1/status", timeout=30).json()
        assert [(m["name"], m["state"]) for m in status["tasks"][0]["models"]] == [
            ("v2", "firing"),
            ("v1", "ok"),
        ]
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    assert not list(tmp_path.iterdir())


def test_the_same_traffic_reaches_a_daemon_through_kafka(tmp_path):
    require_kafka()
    with Broker() as broker:
        for topic in TOPICS:
            broker.create_topic(topic)
        flags = ("--config", CONFIG, "--bootstrap-servers", broker.address)
        with demo(tmp_path, "--send-to", broker.address) as sender, Daemon(tmp_path, *flags) as daemon:
            metrics = daemon.until(lambda each: each.total("mccmon_pairs", window="all", model="v2") > 5000)
            assert metrics.value("mccmon_mcc", window="all", model="v2") == pytest.approx(0.82, abs=0.08)
            sender.terminate()
            assert sender.wait(30) == 0
