"""Three simulated teams, from their own messages through their examples in config/ to /metrics."""

import json
from pathlib import Path

import numpy as np
import yaml
from sklearn.metrics import matthews_corrcoef

from tests.parts.daemon import MIDDAY, Daemon, from_midday

DAY = 86_400_000


def watch(broker, folder, example, streams):
    """`streams` has for each source its messages, and how many days ago each was sent."""
    settings = yaml.safe_load((Path(__file__).parents[1] / "config" / example).read_text())
    settings["kafka"], now = {"bootstrap_servers": broker.address}, MIDDAY * 1000
    (task,) = settings["tasks"].values()
    sent = 0
    for source, (messages, ages) in zip(task["sources"], streams, strict=True):
        source["topic"] = broker.create_topic(partitions=2)
        order = np.argsort(-ages)[: np.count_nonzero(ages > 0)]
        broker.produce(
            source["topic"], [json.dumps(messages[i]) for i in order], times=now - ages[order] * DAY
        )
        sent += len(order)
    with Daemon(folder, settings=settings, prelude=from_midday()) as daemon:
        metrics, status = daemon.caught_up(sent), daemon.status()
    assert metrics.total("mccmon_messages_rejected_total") == 0
    assert not status["tasks"][0]["findings"]
    started = {}
    for change in sorted(status["alert_history"], key=lambda change: change["time"]):
        age = (now - np.datetime64(change["time"].removesuffix("Z"), "ms").astype(float)) / DAY
        started.setdefault(change["alert"], age)
    return metrics, started


def assert_covers(metrics, truth, name="mccmon_mcc", **labels):
    assert metrics.value(f"{name}_lower", **labels) < truth < metrics.value(f"{name}_upper", **labels)


def message_of(metrics, alert):
    (info,) = metrics.all("mccmon_alert_info", alert=alert)
    return info.labels["message"]


def test_card_fraud(broker, tmp_path):
    rng, size, broke = np.random.default_rng(1), 600_000, 72
    age = np.linspace(100, 0, size)
    fraud = rng.random(size) < 0.002
    flagged = np.where(fraud, rng.random(size) < np.where(age < broke, 0.15, 0.8), rng.random(size) < 0.0004)
    scores = [{"txn": n, "model": "v7", "score": 0.9 if f else 0.1} for n, f in enumerate(flagged.tolist())]
    chargebacks = [{"payment": {"id": n}} for n in np.flatnonzero(fraud).tolist()]
    delay = rng.uniform(2, 60, len(chargebacks))
    metrics, started = watch(
        broker, tmp_path, "card-fraud.yaml", [(scores, age), (chargebacks, age[fraud] - delay)]
    )

    for window, days in (("7d", 7), ("all", 40)):
        settled = (age > 60) & (age < 60 + days)
        assert_covers(metrics, matthews_corrcoef(fraud[settled], flagged[settled]), window=window)
    assert (
        metrics.value("mccmon_alert_firing", alert="low")
        == metrics.value("mccmon_alert_firing", alert="drift")
        == 1
    )
    assert started.keys() <= {"low", "drift", "prediction_shift"}
    assert max(started["low"], started["drift"]) < broke - 60
    assert metrics.value("mccmon_provisional_pairs") > 350_000


def test_ticket_routing(broker, tmp_path):
    rng, size, broke = np.random.default_rng(2), 75_000, 5
    age = np.linspace(25, 0, size)
    shares = 1 / np.arange(4, 44)
    queue = rng.choice(40, size, p=shares / shares.sum())
    misrouted = rng.random(size) < np.where((queue == 12) & (age < broke), 0.9, 0.1)
    routed = np.where(misrouted, (queue + rng.integers(1, 40, size)) % 40, queue)
    tickets = [{"ticket": n, "queue": f"queue-{q}"} for n, q in enumerate(routed.tolist())]
    moves = [{"ticket": n, "to": f"queue-{queue[n]}"} for n in np.flatnonzero(misrouted).tolist()]
    delay = rng.uniform(0.01, 1.5, len(moves))
    metrics, started = watch(
        broker, tmp_path, "ticket-routing.yaml", [(tickets, age), (moves, age[misrouted] - delay)]
    )

    week = (age > 2) & (age < 9)
    assert_covers(metrics, matthews_corrcoef(queue[week], routed[week]), window="7d")
    assert "for class queue-12." in message_of(metrics, "queue")
    assert broke - 3.5 < started["queue"] < broke - 2
    assert started.keys() <= {"queue", "drift", "prediction_shift"}
    assert started.get("drift", 0) < broke - 2


def test_moderation(broker, tmp_path):
    rng, size, broke = np.random.default_rng(3), 560_000, 7
    age = np.linspace(14, 0, size)
    language = rng.choice(["en", "de", "fi"], size, p=[0.7, 0.24, 0.06])
    harmful = rng.random(size) < 0.1
    caught = np.where((language == "fi") & (age < broke), 0.1, 0.7)
    flagged = np.where(harmful, rng.random(size) < caught, rng.random(size) < 0.03)
    reviewed = flagged | (rng.random(size) < 1 / 50)
    posts = [{"post": n, "flagged": f, "language": str(language[n])} for n, f in enumerate(flagged.tolist())]
    verdicts = [
        {"post": n, "verdict": "remove" if harmful[n] else "keep"} for n in np.flatnonzero(reviewed).tolist()
    ]
    delay = rng.exponential(0.02, len(verdicts))
    metrics, started = watch(
        broker, tmp_path, "moderation.yaml", [(posts, age), (verdicts, age[reviewed] - delay)]
    )

    truth = matthews_corrcoef(harmful[age < 7], flagged[age < 7])
    assert metrics.value("mccmon_labels_selective") == 1
    assert_covers(metrics, truth, "mccmon_mcc_adjusted", window="7d")
    assert abs(metrics.value("mccmon_mcc", window="7d") - truth) > 0.05
    assert "for language=fi." in message_of(metrics, "language")
    assert max(started.values()) < broke
