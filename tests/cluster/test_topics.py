import uuid
from contextlib import closing
from types import SimpleNamespace

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AclBinding, OffsetSpec
from kafka.cluster import ClusterMetadata
from kafka.errors import KafkaError, KafkaTimeoutError

from mccmon.base.errors import BadInput, Failure
from mccmon.cluster.assignor import assignor
from mccmon.cluster.inbox import Inbox
from mccmon.cluster.role import Role
from mccmon.cluster.store import KafkaStore
from mccmon.cluster.topics import InternalTopics, RecordsLost
from mccmon.settings.root import Settings
from tests.parts.daemon import PATIENCE, Daemon
from tests.parts.kafka import Broker, require_kafka
from tests.parts.managed_kafka import TopicPolicy


def topics_on(broker, name=None, **cluster):
    cluster = {"name": name or uuid.uuid4().hex, "shards": 2, **cluster}
    kafka, tasks = {"bootstrap_servers": broker.address}, {"t": {"sources": [{"topic": "unused"}]}}
    return InternalTopics(Settings(kafka=kafka, cluster=cluster, tasks=tasks), "t")


def test_the_number_of_shards_cannot_change(broker):
    topics_on(broker, "fixed").prepare()
    with pytest.raises(BadInput, match=r"3 shards need .*--reset t"):
        topics_on(broker, "fixed", shards=3).prepare()


def test_every_shard_is_dealt_out_before_the_consumer_has_heard_of_the_topic():
    topics = InternalTopics(Settings(cluster={"name": "c", "shards": 3}), "t")
    dealer = assignor(topics, "")()
    member = SimpleNamespace(member_id="only", metadata=dealer.metadata([topics.events]))
    dealt = dealer.assign(ClusterMetadata(), [member])["only"].partitions()
    assert sorted(each.partition for each in dealt) == [0, 1, 2]


def test_a_topic_made_by_hand_that_could_lose_counts_is_refused(broker):
    topics = topics_on(broker)
    broker.create_topic(topics.state, partitions=3)
    with pytest.raises(Failure, match=r"Set its cleanup\.policy to compact"):
        topics.prepare()


def test_segment_settings_that_a_service_forbids_are_left_to_it(broker):
    with TopicPolicy(broker, forbidden="segment.bytes") as serverless:
        topics = topics_on(serverless)
        topics.prepare()
        topics.prepare()
    assert {*topics.names} <= broker.admin.list_topics(timeout=30).topics.keys()


def test_a_setting_that_it_cannot_do_without_is_refused_in_the_brokers_own_words(broker):
    with (
        TopicPolicy(broker, forbidden="retention.bytes") as strict,
        pytest.raises(Failure, match=r"retention\.bytes cannot be set here"),
    ):
        topics_on(strict).prepare()


def test_a_queue_that_is_gone_is_not_made_again_beside_a_checkpoint(broker):
    topics = topics_on(broker)
    topics.prepare()
    broker.produce(topics.state, [b"value"], keys=["key"])
    broker.delete_topic(topics.cells)
    with pytest.raises(RecordsLost, match='cells" does not exist'):
        topics.prepare()


def test_a_switch_from_a_single_process_does_not_start_from_zero_unasked(broker, tmp_path):
    (tmp_path / "t.sqlite").touch()
    settings = topics_on(broker).settings.model_copy(update={"state_dir": tmp_path})
    with pytest.raises(Failure, match=r"counted before \(its state is in .*--reset t"):
        InternalTopics(settings, "t").prepare()


@pytest.mark.parametrize(("taken_over", "error"), [(True, KafkaError), (False, RecordsLost)])
def test_only_a_role_that_nobody_has_taken_over_may_say_that_records_are_lost(broker, taken_over, error):
    class Thawed(Role):
        def work(self, store, stack):
            if taken_over:
                KafkaStore(self.topics, 0, self.goes_on).close()
            broker.produce(self.topics.events, "ab", partition=0)
            self.topics.trim(self.topics.events, 0, before=2)
            position = {self.topics.events: {"0": [None, 1]}}
            inbox = stack.enter_context(closing(Inbox(self.topics, self.topics.events, 0, position)))
            while not inbox.at_end:
                inbox.poll(1)

    topics = topics_on(broker)
    topics.prepare()
    with pytest.raises(error):
        Thawed(topics, "shard 0", 0)._resume()


def test_a_queue_is_trimmed_to_what_has_not_been_read(broker):
    topics = topics_on(broker)
    topics.prepare()
    with (
        closing(KafkaStore(topics, 0, lambda: True)) as store,
        closing(Inbox(topics, topics.events, 1, {})) as inbox,
    ):
        store.send(topics.events, 1, b"read")
        store.commit([])
        while not inbox.poll(1):
            pass
        store.send(topics.events, 1, b"unread")
        store.commit([])
        inbox.trim()

    (earliest,) = broker.admin.list_offsets(
        {TopicPartition(topics.events, 1): OffsetSpec.earliest()}
    ).values()
    assert earliest.result().offset in (1, 2)


def test_a_commit_that_kafka_never_answers_fails_and_leaves_no_thread(broker, monkeypatch):
    topics = topics_on(broker)
    topics.prepare()
    store = KafkaStore(topics, 0, lambda: True)
    store.commit([("key", b"first")])
    monkeypatch.setattr("mccmon.cluster.store._PATIENCE_SECONDS", 0.5)
    broker.freeze()
    try:
        with closing(store), pytest.raises(KafkaTimeoutError):
            store.commit([("key", b"second")])
        store._producer._sender.join(10)
        assert not store._producer._sender.is_alive()
    finally:
        broker.thaw()


def test_it_says_which_topics_and_permissions_it_needs_and_those_suffice(tmp_path):
    require_kafka()
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "listener.name.login.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.login.plain.sasl.jaas.config": (
            'org.apache.kafka.common.security.plain.PlainLoginModule required user_mccmon="made-up";'
        ),
    }
    with Broker(properties, listeners={"LOGIN": "SASL_PLAINTEXT"}) as broker:

        def grant(kind, prefix, *operations):
            bindings = [
                AclBinding(kind, prefix, "PREFIXED", "User:mccmon", "*", each, "ALLOW") for each in operations
            ]
            for granted in broker.admin.create_acls(bindings).values():
                granted.result()

        broker.produce(broker.create_topic("events"), [{"id": 1, "prediction": 1, "label": 1}])
        grant("TOPIC", "events", "READ")
        login = {"mechanism": "PLAIN", "username": "mccmon", "password": "made-up"}
        kafka = {
            "bootstrap_servers": broker.addresses["LOGIN"],
            "security_protocol": "SASL_PLAINTEXT",
            "sasl": login,
        }
        settings = {"kafka": kafka, "cluster": {"name": "c", "shards": 1}}
        with Daemon(tmp_path, "--topic", "events", settings=settings) as daemon:
            assert daemon.process.wait(PATIENCE) == 1
            assert '"mccmon.c.default."' in daemon.log
            assert "--topic mccmon.c.default.state --partitions 2 --replication-factor" in daemon.log

            grant("TOPIC", "mccmon.c.default.", "CREATE", "READ", "WRITE", "DELETE", "DESCRIBE_CONFIGS")
            grant("GROUP", "mccmon.c.default.", "READ")
            grant("TRANSACTIONAL_ID", "mccmon.c.default.", "WRITE")
            daemon.start()
            assert daemon.caught_up(1).cells() == {("1", "1"): 1}
