from contextlib import ExitStack

import pandas as pd

from benchmarks.drift_lives import Traffic
from tests.parts import eventually
from tests.parts.daemon import MIDDAY, Daemon, from_midday
from tests.parts.prometheus import Alertmanager, Prometheus, Receiver

ROUNDS = 5
"""Evaluations of the rules in which a notice, if there were one, would have reached the receiver."""


def test_a_degrading_model_notifies_once_through_any_restart_and_recovery_resolves_it(chain):
    prometheus, notices, (first, second) = chain.prometheus, chain.receiver.notices, chain.pair

    def heard_once(expression):
        prometheus.until(expression)
        prometheus.evaluated(ROUNDS)
        return [notice["status"] for notice in notices]

    chain.send(400, wrong_in_ten=1)
    assert heard_once('count(mccmon_alert_state{alert="low", state="ok"}) == 4') == []

    chain.send(400, wrong_in_ten=5)
    eventually(lambda: notices, "the alert")
    assert heard_once("sum(mccmon_alert_firing) == 2") == ["firing"]
    assert notices[0]["labels"] == {
        "alertname": "MccmonAlert",
        "job": "mccmon",
        "task": "fraud",
        "model": chain.challenger,
        "alert": "low",
        "severity": "critical",
    }
    assert notices[0]["annotations"]["description"].startswith("When it began: MCC should be at least 0.5: ")

    assert first.stop() == 0
    assert heard_once("sum(up) == 1") == ["firing"]
    second.kill()
    assert heard_once("sum(up) == 0") == ["firing"]
    second.start()
    assert heard_once("sum(mccmon_caught_up) == 1") == ["firing"]

    chain.send(400, wrong_in_ten=0)
    eventually(lambda: len(notices) > 1, "the recovery")
    first.start()  # Its checkpoint says that the alert is firing.
    assert heard_once("sum(mccmon_caught_up) == 2") == ["firing", "resolved"]
    assert [
        rule["name"] for rule in prometheus.api("rules")["groups"][0]["rules"] if rule["health"] != "ok"
    ] == []


def test_a_fall_that_goes_on_through_versions_and_slices_notifies_once(tmp_path):
    x, file = Traffic(0, days=14, per_day=1_500), tmp_path / "events.jsonl"
    x.fault = 8
    life = x.life(0.7 * x.broken(), model=x.t, region=x.pick([2, 1]))
    rows = pd.DataFrame(
        {"model": life.model, "prediction": life.predicted, "label": life.actual, "region": life.region}
    )
    rows["timestamp"] = MIDDAY - 14 * 86_400 + life.made * 86_400
    file.write_text(rows[life.made < 9].to_json(orient="records", lines=True))
    task = {"sources": [{"file": str(file)}], "slices": ["region"], "stalled": {"enabled": False}}

    with ExitStack() as stack:
        daemon = Daemon(tmp_path / "daemon", settings={"tasks": {"fraud": task}}, prelude=from_midday())
        stack.enter_context(daemon)
        receiver = stack.enter_context(Receiver())
        alertmanager = stack.enter_context(Alertmanager(tmp_path / "alertmanager", receiver))
        prometheus = stack.enter_context(Prometheus(tmp_path / "prometheus", [daemon.address], alertmanager))
        eventually(lambda: receiver.notices, "the alert")
        with file.open("a") as more:
            more.write(rows[life.made >= 9].to_json(orient="records", lines=True))
        prometheus.until('mccmon_alert_state{alert="drift", model="13"}')
        prometheus.evaluated(ROUNDS)

    assert [(n["status"], n["labels"]["alert"], n["labels"]["model"]) for n in receiver.notices] == [
        ("firing", "drift", "8")
    ]
    assert "MCC fell from" in receiver.notices[0]["annotations"]["description"]
