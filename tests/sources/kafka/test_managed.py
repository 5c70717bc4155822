"""Kafka as others run it: old versions of the protocol, limits on logins, and quotas."""

import uuid
from contextlib import closing

import pytest
from kafka import KafkaAdminClient
from kafka.protocol.admin import AlterClientQuotasRequest

from mccmon.base.errors import Failure
from mccmon.sources.batch import Progress
from tests.parts.managed_kafka import EventHubs, Login
from tests.sources.kafka.watch import Watch

LOGIN = {
    "security_protocol": "SASL_PLAINTEXT",
    "sasl": {"mechanism": "PLAIN", "username": "mccmon", "password": "made-up"},
}


def test_event_hubs_is_read_and_resumed_and_shows_its_offsets(broker):
    topic = broker.create_topic(partitions=2)
    broker.produce(topic, "xab", partition=0)
    broker.delete_records(topic, before=1)
    with EventHubs(broker) as hubs:
        with Watch(hubs.address, topic, group=topic) as first:
            first.until_live().reader.checkpointed(first.positions)
            first.until(lambda: broker.committed(topic) == {(topic, 0): 3, (topic, 1): 0})
        broker.produce(topic, "c", partition=1)
        with Watch(hubs.address, topic, positions=first.positions) as second:
            assert (first.values, second.until_live().values) == (["a", "b"], ["c"])
    with Watch(broker.address, topic, positions=second.positions) as upgraded:
        assert (upgraded.until_live().values, upgraded.incidents) == ([], {})


def test_too_many_connects_is_waited_out_and_not_blamed_on_the_login(broker):
    topic = broker.create_topic()
    broker.produce(topic, "a")
    refusals = ["[c4c1210b]: Too many connects"] * 1_000
    with Login(broker, refusals) as msk, Watch(msk.address, topic, **LOGIN) as watch:
        watch.until(lambda: any("Too many connects" in problem for problem in watch.problems))
        msk.refusals.clear()
        assert watch.until_live().values == ["a"]
    assert not any("password" in problem for problem in watch.problems)


def test_a_refused_login_gives_the_brokers_own_words_on_one_line(broker):
    with (
        Login(broker, ["[7d0ab893]:\nAccess denied"]) as msk,
        Watch(msk.address, "any", **LOGIN) as watch,
        pytest.raises(Failure, match=r"refuses the password.*\[7d0ab893\]: Access denied"),
    ):
        watch.until_live()


def limit_reading(broker, client, bytes_per_second):
    entry = AlterClientQuotasRequest.EntryData
    quota = entry(
        entity=[entry.EntityData(entity_type="client-id", entity_name=client)],
        ops=[entry.OpData(key="consumer_byte_rate", value=float(bytes_per_second), remove=False)],
    )
    with closing(KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        request = AlterClientQuotasRequest(entries=[quota], validate_only=False)
        admin._manager.run(admin._manager.send, request)


def test_a_quota_slows_reading_and_is_no_outage(broker):
    limit_reading(broker, client := uuid.uuid4().hex, 10_000)
    topic = broker.create_topic()  # The broker hears of changes in order, so the quota is now in force.
    # Kafka averages over ten seconds, so the one batch is five seconds too much.
    broker.produce(topic, [bytes(150_000)])
    with Watch(broker.address, topic, client_id=client) as watch:
        watch.until(lambda: watch.incidents["throttled"]).keep_on(4.5)
    assert (watch.problems, watch.incidents["unreadable"]) == (set(), 0)
    assert watch.batch.progress is not Progress.LIVE
