"""Members on a real broker, coming and going."""

import signal
import time

import pytest

from tests import flights
from tests.cluster.members import Cluster
from tests.parts.daemon import MIDDAY, PATIENCE, Daemon, from_midday
from tests.parts.kafka import OLDER, Broker, require_kafka

HOUR_MS = 3_600_000


def test_the_matrices_stay_exact_while_members_are_added_killed_and_frozen(broker, tmp_path):
    topics = broker.create_topic(partitions=3), broker.create_topic(partitions=5)
    rows = flights.made_up(30_000)
    predictions, outcomes = flights.split(rows)
    without_ids = [{"model": "guess", "prediction": n % 2, "label": n // 2 % 2} for n in range(2_000)]
    rule = {"name": "low", "below": 0.2, "window": "all", "models": ["guess"]}
    task = {"sources": [{"topic": topic} for topic in topics], "slices": ["origin"], "alerts": [rule]}
    sent, firing_since = [], set()

    def send_a_fifth():
        fifth = len(sent)
        parts = predictions[fifth::5], [*outcomes[fifth::5], *without_ids, b"{"]
        for topic, values in zip(topics, parts, strict=True):
            broker.produce(topic, values)
        sent.append(sum(map(len, parts)))

    def still_firing(metrics):
        assert metrics.value("mccmon_alert_firing", alert="low") == 1
        firing_since.add(metrics.value("mccmon_alert_since_timestamp_seconds", alert="low"))
        return True

    with Cluster(broker, tmp_path, task) as cluster:
        send_a_fifth()
        cluster.add()
        still_firing(cluster.caught_up(sum(sent))[1])

        cluster.add()
        send_a_fifth()
        cluster.add()
        leader, _ = cluster.until(still_firing)

        send_a_fifth()
        leader.kill()
        cluster.members.remove(leader)
        sleeper, _ = cluster.until(still_firing)

        send_a_fifth()
        sleeper.process.send_signal(signal.SIGSTOP)
        cluster.members.remove(sleeper)
        cluster.until(lambda m: still_firing(m) and m.total("mccmon_messages_total") == sum(sent))

        send_a_fifth()
        sleeper.process.send_signal(signal.SIGCONT)
        assert not sleeper.until(lambda _: True).all("mccmon_mcc")
        cluster.members.append(sleeper)
        cluster.caught_up(sum(sent))
        assert cluster.members.pop(0).stop() == 0
        leader, metrics = cluster.until(lambda m: still_firing(m) and m.value("mccmon_caught_up"))
        history = [change["state"] for change in leader.status()["alert_history"] if change["alert"] == "low"]

    flights.assert_expected(metrics, rows)
    assert metrics.cells(model="guess") == {(a, p): 2_500 for a in "01" for p in "01"}
    assert metrics.total("mccmon_messages_total") == sum(sent)
    assert metrics.total("mccmon_messages_rejected_total") == 5
    assert (history, len(firing_since)) == (["firing"], 1)


def test_a_cluster_shows_what_a_single_process_shows_and_refuses_other_settings(broker, tmp_path):
    predictions, outcomes = broker.create_topic(partitions=3), broker.create_topic(partitions=2)
    start, size = MIDDAY * 1000 - 50 * HOUR_MS, 24_000
    times = [start + n * 44 * HOUR_MS / size for n in range(size)]
    for model, errs_every in (("a", 10), ("b", 7)):
        said = [(n % 2) ^ (n % errs_every == 0 or (10_000 < n < 14_000 and n % 4 < 2)) for n in range(size)]
        values = [
            {"id": n, "model": model, "prediction": p, "score": 0.2 + p / 2, "city": n % 3}
            for n, p in enumerate(said)
        ]
        broker.produce(predictions, values, times=times, partition="ab".index(model))
    broker.produce(
        outcomes, [{"id": n, "label": 1} for n in range(1, size, 2)], times=[t + 60_000 for t in times[1::2]]
    )
    task = {
        "sources": [{"topic": predictions}, {"topic": outcomes}],
        "windows": ["1h", "7d"],
        "slices": ["city"],
        "compare": ["a", "b"],
        "outcomes": {"settle_after": "30m", "default": "0"},
        "alerts": [{"name": "low", "below": 0.4, "window": "1h"}],
        "drift": {"learn_for": "4h"},
    }
    compared = (
        "mccmon_mcc",
        "mccmon_confusion",
        "mccmon_slice",
        "mccmon_label_cov",
        "mccmon_join_wait",
        "mccmon_compared",
    )

    def shown(daemon, metrics):
        figures = {
            (s.name, *sorted(s.labels.items())): s.value
            for s in metrics.samples
            if s.name.startswith(compared)
        }
        changes = daemon.status()["tasks"][0]["history"]
        low = sorted((c["model"], c["state"]) for c in changes if c["alert"] == "low")
        return figures, low, [c for c in changes if c["alert"] == "drift"]

    with Cluster(broker, tmp_path, task, shards=3, prelude=from_midday()) as cluster:
        with Daemon(tmp_path / "single", settings=cluster.settings, prelude=cluster.prelude) as single:
            figures, history, incidents = shown(single, metrics := single.caught_up(60_000))
            pairs = metrics.total("mccmon_pairs", window="all")
            single.until(lambda _: (outcomes, 0) in broker.committed("mccmon-t"))
        refused = cluster.daemon()
        assert refused.process.wait(PATIENCE) == 1
        assert "has been counted before" in refused.log
        member = cluster.add("--reset", "t")
        assert shown(*cluster.caught_up(60_000)) == (pytest.approx(figures), history, incidents)
        assert [(c["model"], c["state"]) for c in incidents] == [("", "firing"), ("", "resolved")]
        assert len(history) == 4

        other = cluster.daemon("--slice", "country")
        assert other.process.wait(PATIENCE) == 2
        assert "members run with other settings" in other.log

        assert member.stop() == 0
        cluster.members = [cluster.daemon("--slice", "country", "--reset", "t")]
        by_country = cluster.caught_up(60_000)[1].total("mccmon_slice_pairs", window="all", slice="country")
        assert by_country == pairs > size


def test_a_flood_of_long_names_is_capped_and_a_refused_reload_leaves_the_member_running(broker, tmp_path):
    topic, size = broker.create_topic(), 3_000
    values = [{"id": n, "prediction": 1, "label": n % 2, "city": f"{n:04}" * 1_000} for n in range(size)]
    broker.produce(topic, values, options={"compression.type": "zstd"})
    task = {"sources": [{"topic": topic}], "slices": ["city"], "limits": {"name_length": 4_000}}
    with Cluster(broker, tmp_path, task, shards=2) as cluster:
        cluster.add()
        assert cluster.caught_up(size)[1].value("mccmon_pairs", window="all") == size

        other = cluster.add()
        other.configure(cluster.settings | {"tasks": {"t": task | {"slices": []}}})
        other.reload()
        other.until(lambda _: "The old settings stay in force" in other.log)
        assert "Settings reloaded" not in other.log
        other.until(lambda metrics: metrics.value("mccmon_reload_successful") == 0)


def test_new_alerts_roll_out_one_member_at_a_time_and_the_incidents_stay_counted(broker, tmp_path):
    topic = broker.create_topic()
    broker.produce(topic, [{"prediction": n % 2, "label": n // 2 % 2} for n in range(2_000)])
    task = {"sources": [{"topic": topic}]}
    with Cluster(broker, tmp_path, task, shards=2) as cluster:
        old = cluster.add()
        cluster.caught_up(2_000)
        broker.add_partitions(topic, 3)
        cluster.until(lambda m: m.value("mccmon_source_incidents_total", kind="partitions_added") == 2)

        task |= {"alerts": [{"name": "low", "below": 0.2, "window": "all"}], "windows": ["1h", "2h"]}
        new = cluster.add()
        new.until(lambda _: new.get("/-/ready")[0] == 200)
        assert old.stop() == 0
        cluster.members.remove(old)
        cluster.until(lambda metrics: metrics.value("mccmon_alert_firing", alert="low") == 1)
        broker.produce(topic, [{"prediction": 1, "label": 1}])
        _, metrics = cluster.caught_up(2_001)
    assert metrics.value("mccmon_pairs", window="all") == 2_001
    assert metrics.value("mccmon_source_incidents_total", kind="partitions_added") == 2


def test_no_member_is_ready_while_the_task_cannot_catch_up(broker, tmp_path):
    topic = f"late-{time.time_ns()}"
    with Cluster(broker, tmp_path, {"sources": [{"topic": topic}]}, shards=2) as cluster:
        cluster.members += cluster.daemon(), cluster.daemon()
        cluster.until(lambda _: any("This member runs shard 1." in each.log for each in cluster.members))
        cluster.until(lambda metrics: metrics.value("mccmon_source_up") == 0)
        assert [member.get("/-/ready")[0] for member in cluster.members] == [503, 503]
        broker.create_topic(topic)
        cluster.until(lambda _: all(member.get("/-/ready")[0] == 200 for member in cluster.members))


def test_on_an_older_kafka_it_counts_and_never_starts_from_zero_when_its_topics_are_deleted(tmp_path):
    require_kafka(OLDER)
    task = {"sources": [{"topic": "t"}]}
    with Broker(version=OLDER) as broker, Cluster(broker, tmp_path, task, shards=2) as cluster:
        broker.produce(broker.create_topic("t"), [{"id": 1, "prediction": 1}, {"id": 1, "label": 1}])
        member = cluster.add()
        assert cluster.caught_up(2)[1].cells() == {("1", "1"): 1}

        for name in ("events", "cells", "state"):
            broker.delete_topic(f"mccmon.{cluster.name}.t.{name}")
        assert member.process.wait(PATIENCE) == 1
        assert "was deleted" in member.log

        member.start()
        assert member.process.wait(PATIENCE) == 1
        assert 'has been counted before (the group "mccmon-t" has its offsets)' in member.log

        member.start("--reset", "t")
        assert cluster.caught_up(2)[1].cells() == {("1", "1"): 1}


def test_it_outlasts_a_killed_broker_and_can_be_stopped_without_one(tmp_path):
    require_kafka()
    pairs = [{"prediction": n % 2, "label": n % 2} for n in range(100)]
    with Broker() as broker, Cluster(broker, tmp_path, {"sources": [{"topic": "t"}]}, shards=2) as cluster:
        broker.produce(broker.create_topic("t"), pairs)
        member = cluster.add()
        cluster.caught_up(100)
        broker.kill()
        broker.start()
        broker.produce("t", pairs)
        assert cluster.caught_up(200)[1].cells() == {("0", "0"): 100, ("1", "1"): 100}

        broker.kill()
        member.configure(cluster.settings | {"tasks": {"t": {"sources": [{"topic": "other"}]}}})
        member.reload()
        member.until(lambda metrics: not metrics.all("mccmon_ready"))
        assert member.stop() == 0
    assert "Traceback" not in member.log
