"""`mccmon run` from a real broker to /metrics."""

import time
from datetime import datetime

import pytest
from confluent_kafka import Consumer, TopicPartition

from tests import flights
from tests.parts.daemon import MIDDAY, Daemon, from_midday
from tests.parts.kafka import Broker, require_kafka

HOUR_MS = 3_600_000
BAD = [{"prediction": n % 2, "label": n // 2 % 2} for n in range(400)]
GOOD = [{"prediction": n % 2, "label": n % 2} for n in range(400)]


def reading(folder, broker, *topics, flags=(), prelude=None):
    source = "--bootstrap-servers", broker.address, *(f"--topic={topic}" for topic in topics)
    return Daemon(folder, *source, *flags, prelude=prelude)


@pytest.mark.parametrize("name", ["made up", *flights.REAL])
def test_the_flights_sent_shuffled_give_the_expected_matrices(broker, request, tmp_path, name):
    is_real = name in flights.REAL
    rows = flights.real(request.getfixturevalue("shared_data"), name) if is_real else flights.made_up(5_000)
    topics = broker.create_topic(partitions=3), broker.create_topic(partitions=5)
    messages = flights.split(rows)
    for topic, values in zip(topics, messages, strict=True):
        broker.produce(topic, values)

    with reading(tmp_path, broker, *topics, flags=["--slice", "origin"]) as daemon:
        metrics = daemon.caught_up(sum(map(len, messages)))
    flights.assert_expected(metrics, rows)
    assert metrics.total("mccmon_messages_rejected_total") == 0


def test_a_backlog_gives_the_history_that_a_live_run_would_have(broker, tmp_path):
    predictions, outcomes = broker.create_topic(partitions=2), broker.create_topic(partitions=3)
    now, size = MIDDAY * 1000, 48_000
    times = [now - 48 * HOUR_MS + n * 48 * HOUR_MS / size for n in range(size)]
    broken = range(20_000, 26_000)
    padded = [{"id": n, "prediction": n % 2, "features": "x" * 400} for n in range(size)]
    broker.produce(predictions, padded, times=times)
    broker.produce(
        outcomes, [{"id": n, "label": (n // 2 if n in broken else n) % 2} for n in range(size)], times=times
    )

    flags = ["--alert-below", "0.5"]
    with reading(tmp_path, broker, predictions, outcomes, flags=flags, prelude=from_midday()) as daemon:
        metrics = daemon.caught_up(2 * size)
        history = sorted(
            (c["time"], c["state"]) for c in daemon.status()["alert_history"] if c["alert"] == "low"
        )

    def hours_in(iso):
        return 48 + (datetime.fromisoformat(iso).timestamp() - MIDDAY) / 3600

    assert [state for _, state in history] == ["firing", "resolved"]
    assert [hours_in(iso) for iso, _ in history] == pytest.approx([20.6, 26.6], abs=0.15)
    assert metrics.value("mccmon_alert_firing", alert="low") == 0
    assert metrics.value("mccmon_pairs", window="1h") == pytest.approx(1_000, abs=60)


def test_poison_and_redelivery_cost_nothing_across_a_restart_and_lag_tools_see_the_offsets(broker, tmp_path):
    topic = broker.create_topic()
    good = [{"id": "a", "prediction": 1}, {"id": "a", "label": 1}]
    broker.produce(topic, [good[0], *[b'{"id":', b"\xff\xfe"] * 500, good[1]])

    with reading(tmp_path, broker, topic) as daemon:
        daemon.caught_up(1_002)
        assert daemon.stop() == 0
        broker.produce(topic, good)
        daemon.start()
        metrics = daemon.caught_up(1_004)
        assert daemon.stop() == 0

    assert metrics.cells() == {("1", "1"): 1}
    assert metrics.total("mccmon_messages_rejected_total") == 1_000
    assert metrics.value("mccmon_join_repeats_total") == 2
    assert 1 <= daemon.log.count("Rejected") <= 2
    assert f"{topic}[0]@1" in daemon.log
    consumer = Consumer({"bootstrap.servers": broker.address, "group.id": "mccmon-default"})
    assert consumer.committed([TopicPartition(topic, 0)], timeout=30)[0].offset == 1_004
    consumer.close()


def test_a_missing_topic_is_said_once_and_read_when_it_is_created(broker, tmp_path):
    with reading(tmp_path, broker, "created-late") as daemon:
        daemon.until(lambda metrics: metrics.value("mccmon_source_up") == 0)
        assert daemon.get("/-/ready")[0] == 503
        broker.produce(broker.create_topic("created-late"), GOOD)
        assert daemon.caught_up(400).value("mccmon_mcc", window="1h") == 1
    assert daemon.log.count('The topic "created-late" does not exist') == 1


def test_silence_is_no_label_while_a_topic_is_missing(broker, tmp_path):
    topic = broker.create_topic()
    broker.produce(
        topic,
        [{"id": n, "prediction": n % 2} for n in range(100)],
        times=[time.time() * 1000 - HOUR_MS] * 100,
    )
    task = {
        "sources": [{"topic": topic}, {"topic": "misspelt"}],
        "outcomes": {"settle_after": "1m", "default": "prediction"},
    }
    with Daemon(
        tmp_path, settings={"kafka": {"bootstrap_servers": broker.address}, "tasks": {"t": task}}
    ) as daemon:
        metrics = daemon.until(lambda metrics: metrics.total("mccmon_messages_total") == 100)
    assert metrics.all("mccmon_mcc") == []


def test_retention_passing_unread_offsets_fires_data_gap(broker, tmp_path):
    topic = broker.create_topic()
    broker.produce(topic, GOOD)
    with reading(tmp_path, broker, topic) as daemon:
        daemon.caught_up(400)
        daemon.stop()
        broker.produce(topic, GOOD)
        broker.delete_records(topic, before=700)
        daemon.start()
        metrics = daemon.caught_up(500)
    assert metrics.value("mccmon_alert_firing", alert="data_gap") == 1
    assert metrics.value("mccmon_source_incidents_total", kind="data_gap") == 1
    assert "deleted 300 messages" in daemon.log


def test_without_its_broker_it_says_so_stops_its_clock_keeps_its_alert_and_recovers(tmp_path):
    require_kafka()
    broker = Broker()
    with reading(tmp_path, broker, "events", flags=["--alert-below", "0.5", "--window", "10s"]) as daemon:
        daemon.until(lambda metrics: metrics.value("mccmon_source_up") == 0)
        with broker:
            broker.produce(broker.create_topic("events"), BAD)
            daemon.until(lambda metrics: metrics.value("mccmon_alert_firing", alert="low") == 1)
            broker.kill()
            stopped = daemon.until(lambda metrics: metrics.value("mccmon_source_up") == 0)
            later = daemon.until(
                lambda m: m.value("mccmon_clock_lag_seconds") > stopped.value("mccmon_clock_lag_seconds") + 1
            )
            assert later.value("mccmon_clock_timestamp_seconds") == stopped.value(
                "mccmon_clock_timestamp_seconds"
            )
            assert later.value("mccmon_alert_firing", alert="low") == 1

            broker.start()
            broker.produce("events", GOOD)
            daemon.caught_up(800)
            metrics = daemon.until(lambda metrics: metrics.value("mccmon_alert_firing", alert="low") == 0)
    assert metrics.value("mccmon_pairs", window="all") == 800
    assert f"Cannot read from Kafka at {broker.address}" in daemon.log
    assert "Traceback" not in daemon.log
