"""Brokers that are down, killed, frozen or damaged. The tests share one, and each leaves it running."""

import socket
from contextlib import suppress

import pytest
from confluent_kafka import Consumer, TopicPartition

from mccmon.base.errors import Failure
from mccmon.base.time import HOUR, SECOND, wall_clock
from mccmon.settings.kafka import KafkaSettings
from mccmon.settings.source import SourceSettings
from mccmon.sources.batch import Progress
from mccmon.sources.kafka.tail import newest_records
from tests.parts import eventually
from tests.parts.kafka import Broker, require_kafka
from tests.parts.ports import free_port
from tests.sources.kafka.batches import flipped
from tests.sources.kafka.watch import Watch

PROPERTIES = {
    "auto.create.topics.enable": "true",
    "log.cleaner.backoff.ms": 100,
    "broker.session.timeout.ms": 3000,
}


@pytest.fixture(scope="module")
def victim():
    require_kafka()
    with Broker(PROPERTIES) as running:
        yield running


def segment(broker, topic):
    return broker.folder / "data" / f"{topic}-0" / f"{0:020}.log"


def test_a_missing_topic_is_never_created(victim):
    with Watch(victim.address, "typo") as watch:
        watch.until_problem("does not exist").keep_on(1)
    assert "typo" not in victim.admin.list_topics(timeout=30).topics


def test_a_killed_broker_stops_the_watermark_until_it_is_back(victim):
    topic, later = victim.create_topic(), [0]
    problem = f"Cannot read from Kafka at {victim.address}: nothing takes the connection."
    victim.produce(topic, "ab")
    with Watch(victim.address, topic, clock=lambda: wall_clock() + later[0]) as running:
        running.until_live(2)
        victim.kill()
        killed = wall_clock()
        running.until_problem(problem).reader.checkpointed(running.positions)
        assert running.batch.progress is Progress.BLOCKED
        assert running.clocks[-1] < killed + 6 * SECOND
        later[0] = HOUR
        with Watch(victim.address, topic) as starting:
            starting.until_problem(running.problem)
            victim.start()
            victim.produce(topic, "c")
            assert running.until_live(3).values == starting.until_live(3).values == list("abc")
    assert [each.startswith(problem) for each in running.problems] == [True]
    assert (running.problem, running.gaps, running.incidents["unreadable"]) == (None, [], 1)


def test_a_frozen_broker_stops_the_watermark_within_seconds(victim):
    topic = victim.create_topic()
    victim.produce(topic, "a")
    with Watch(victim.address, topic) as running:
        running.until_live(1)
        victim.freeze()
        frozen = wall_clock()
        try:
            with Watch(victim.address, topic) as starting:
                starting.poll()
                running.until_problem("does not answer")
                starting.until_problem(running.problem)
        finally:
            victim.thaw()
        assert running.batch.progress is Progress.BLOCKED
        assert running.clocks[-1] < frozen + 6 * SECOND
        victim.produce(topic, "b")
        assert running.until_live(2).values == ["a", "b"]


def test_after_a_crash_that_loses_the_end_of_the_log_its_new_records_are_read(victim):
    topic = victim.create_topic()
    victim.produce(topic, "ab")
    kept = segment(victim, topic).stat().st_size
    victim.produce(topic, "cd")
    with Watch(victim.address, topic) as before:
        before.until_live(4)
    victim.kill()
    segment(victim, topic).write_bytes(segment(victim, topic).read_bytes()[:kept])
    victim.start()
    victim.produce(topic, "efg")
    with Watch(victim.address, topic, positions=before.positions) as after:
        assert after.until_live().values == list("efg")
    assert after.incidents["log_truncated"] == 1


def test_a_position_past_the_end_goes_on_at_the_end_and_is_a_gap(victim):
    topic = victim.create_topic()
    victim.produce(topic, "ab")
    with Watch(victim.address, topic) as before:
        positions = before.until_live().positions
    positions[topic]["0"][1:3] = 100, -1
    with Watch(victim.address, topic, positions=positions) as after:
        after.until_live()
        victim.produce(topic, "c")
        assert after.until_live(1).values == ["c"]
    assert ["now ends at 2" in gap.message for gap in after.gaps] == [True]


def test_a_corrupt_batch_is_a_gap_and_costs_no_neighbour(victim):
    topic = victim.create_topic()
    for values in (["a"], ["damaged", "beside it"], ["b"]):
        victim.produce(topic, values, options={"linger.ms": 1000})
    with segment(victim, topic).open("r+b") as log:
        raw = log.read()
        log.seek(0)
        log.write(flipped(raw, raw.index(b"damaged")))
    with Watch(victim.address, topic) as watch:
        assert watch.until_live().values == ["a", "b"]
    assert [gap.message for gap in watch.gaps] == [
        f"{topic}[0]@1: a record batch is corrupt, so its messages were skipped."
    ]
    assert watch.incidents["corrupt_batch"] == 1


def test_compaction_of_unread_offsets_is_no_gap(victim):
    config = {"cleanup.policy": "compact", "segment.ms": 100, "min.cleanable.dirty.ratio": 0}
    topic = victim.create_topic(config=config)
    with Watch(victim.address, topic) as before:
        before.until_live()
    victim.produce(topic, ["stale", "a", "stale", "b"], keys="yxyy", times=[1000] * 4)
    victim.produce(topic, ["c"], keys="z")

    def is_compacted():
        with suppress(FileNotFoundError):  # The cleaner is swapping the segment.
            return b"stale" not in segment(victim, topic).read_bytes()

    eventually(is_compacted, "compaction")
    with Watch(victim.address, topic, positions=before.positions) as after:
        assert (after.until_live().values, after.gaps, after.batch.health[0].lag) == (list("abc"), [], 0)


def test_a_group_that_others_use_is_left_alone_with_one_warning(victim, caplog):
    topic = victim.create_topic()
    victim.produce(topic, "a")
    member = Consumer({"bootstrap.servers": victim.address, "group.id": topic, "enable.auto.commit": False})
    member.subscribe([topic])
    while not member.assignment():
        member.poll(0.1)
    with Watch(victim.address, topic, group=topic) as watch:
        for count in (2, 3):
            watch.until_live().reader.checkpointed(watch.positions)
            victim.produce(topic, "a")
            watch.until_live(count)
    assert member.committed([TopicPartition(topic, 0)])[0].offset < 0
    member.close()
    assert [f'consumer group "{topic}"' in message for message in caplog.messages] == [True]


def test_reading_follows_a_leader_and_waits_for_a_partition_that_has_none(victim):
    with Broker(PROPERTIES, joins=victim) as second:
        moving = victim.create_topic(replicas=[[second.node, victim.node]])
        lonely = victim.create_topic(replicas=[[second.node], [victim.node]])
        victim.produce(moving, "ab")
        with Watch(second.address, moving) as follower, Watch(victim.address, lonely) as waiter:
            follower.until_live(2)
            waiter.until_live()
            second.stop()
            victim.produce(moving, "c")
            assert follower.until_live(3).values == list("abc")
            assert follower.incidents["leader_changed"] == 1
            waiter.until_problem("has no leader")
            victim.produce(lonely, "x", partition=1)
            assert (waiter.keep_on(0.5).values, waiter.batch.progress) == ([], Progress.BLOCKED)
            second.start()
            assert waiter.until_live(1).values == ["x"]
        second.stop()  # Clients would go on being sent to a killed node until its session ends.


def test_one_live_bootstrap_server_is_enough(broker):
    dead = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    with Watch(",".join([*dead, broker.address]), broker.create_topic()) as watch:
        assert not watch.until_live().problems


def test_a_port_that_speaks_something_else_is_named():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        with Watch(f"127.0.0.1:{server.getsockname()[1]}", "any") as watch:
            watch.poll()
            with server.accept()[0] as connection:
                connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
                watch.until_problem("its answer is not Kafka's")


def test_a_sample_from_an_unreachable_broker_says_so():
    settings = KafkaSettings(bootstrap_servers=f"127.0.0.1:{free_port()}")
    with pytest.raises(Failure, match="nothing takes the connection"):
        list(newest_records(settings, SourceSettings(topic="any"), 10, timeout=30))
