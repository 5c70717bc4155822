"""A real Apache Kafka node on loopback. `python -m tests.parts.kafka` starts one to try mccmon by hand."""

import base64
import fcntl
import json
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import pytest
from confluent_kafka import KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic, OffsetSpec
from kafka import KafkaAdminClient
from kafka.errors import RetriableError

from tests.parts import PATIENCE, eventually
from tests.parts.ports import free_port

POM = Path(__file__).with_name("kafka.pom.xml")
CACHE = Path(__file__).parents[2] / ".cache"
LATEST, OLDER = "4.1.2", "3.3.2"
QUICK_JAVA = ("-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xshare:auto")

# Runs beside the broker and kills it once stdin closes, which happens however the parent ends.
WATCHDOG = "trap '' INT; read -r _; kill -9 $0"

PROPERTIES = {
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "broker.heartbeat.interval.ms": 500,
    # Tests send records dated years back, which the default retention would delete.
    "log.retention.ms": -1,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.index.size.max.bytes": 1 << 20,
    "num.network.threads": 2,
    "num.io.threads": 2,
    "background.threads": 2,
}

_FORMATTED = {}
"""By version, the files of a data folder that was just formatted."""


def missing_part(version=LATEST):
    """Why no broker can be started here, or None."""
    for program in ("java",) if _jar_folder(version).is_dir() else ("java", "mvn"):
        if not shutil.which(program):
            return f"Kafka needs Java 17 and Maven, and `{program}` is not installed"
    return None


def _jar_folder(version):
    return CACHE / f"kafka-{version}"


def jars(version=LATEST):
    """The folder of Kafka's jars, which Maven fills on first use."""
    folder = _jar_folder(version)
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.is_dir():
            partial = folder.with_suffix(".partial")
            options = f"-Dkafka.version={version}", f"-DoutputDirectory={partial}"
            _run("mvn", "-B", "-q", "-f", POM, "dependency:copy-dependencies", *options)
            partial.rename(folder)
    return folder


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


def _encoded(value):
    if value is None or isinstance(value, bytes):
        return value
    return (value if isinstance(value, str) else json.dumps(value)).encode()


class Broker:
    """One KRaft node. As a context manager it is started, and in the end killed and its data removed.

    `properties` are added to the server's. `listeners` maps further listener names to their protocols, and
    `addresses` says where each is. `joins` makes this a second node in another broker's cluster.
    Benchmarks pass `quick=False`, for a JVM that starts slower and runs faster.
    """

    def __init__(
        self,
        properties=None,
        *,
        port=None,
        listeners=None,
        joins=None,
        heap="512m",
        quick=True,
        version=LATEST,
    ):
        protocols = {"PLAINTEXT": "PLAINTEXT", **(listeners or {})}
        if not joins:
            protocols["CONTROLLER"] = "PLAINTEXT"
        ports = {name: free_port() for name in protocols}
        self.port = ports["PLAINTEXT"] = port or ports["PLAINTEXT"]
        self.addresses = {name: f"127.0.0.1:{number}" for name, number in ports.items()}
        self.address = self.addresses["PLAINTEXT"]
        self.version = version
        self.cluster_id = (
            joins.cluster_id if joins else base64.b64encode(uuid.uuid4().hex[:16].encode()).decode()[:22]
        )
        self.node = joins.node + 1 if joins else 1
        self.folder = Path(tempfile.mkdtemp(prefix="mccmon-kafka-"))
        self.properties = {
            **PROPERTIES,
            "node.id": self.node,
            "process.roles": "broker" if joins else "broker,controller",
            "controller.quorum.voters": f"1@{(joins or self).addresses['CONTROLLER']}",
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(
                f"{name}:{protocol}" for name, protocol in {**protocols, "CONTROLLER": "PLAINTEXT"}.items()
            ),
            "log.dirs": self.folder / "data",
            **(properties or {}),
        }
        self._java = ("java", f"-Xmx{heap}", *(QUICK_JAVA if quick else ()))
        self._process = self._watchdog = self._admin = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def pid(self):
        return self._process.pid

    def start(self):
        """Start, or start again with the same data and ports. Returns once clients are served."""
        settings, log = self.folder / "server.properties", self.folder / "server.log"
        settings.write_text("".join(f"{key}={value}\n" for key, value in self.properties.items()))
        java = (*self._java, "-cp", f"{jars(self.version)}/*")
        if not (self.folder / "data").exists():
            self._format(java, settings)
        with log.open("w") as output:
            # In its own session: a process group that is orphaned with a frozen member gets SIGHUP.
            self._process = subprocess.Popen(
                (*java, "kafka.Kafka", settings),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._watchdog = subprocess.Popen(("sh", "-c", WATCHDOG, str(self.pid)), stdin=subprocess.PIPE)
        deadline = time.monotonic() + PATIENCE
        while "Kafka Server started" not in (text := log.read_text()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Kafka did not start:\n{text[-3000:]}")
            time.sleep(0.05)

    def _format(self, java, settings):
        """Kafka's tool takes seconds, so it runs once for each version, and later nodes copy its result."""
        data = self.folder / "data"
        if self.version not in _FORMATTED:
            _run(*java, "kafka.tools.StorageTool", "format", "-t", self.cluster_id, "-c", settings)
            _FORMATTED[self.version] = {file.name: file.read_bytes() for file in data.iterdir()}
        data.mkdir(exist_ok=True)
        for name, content in _FORMATTED[self.version].items():
            (data / name).write_bytes(content)
        identity = f"version=1\ncluster.id={self.cluster_id}\nnode.id={self.node}\n"
        (data / "meta.properties").write_text(identity)

    def stop(self):
        """Shut down in good order, which hands leadership to another node."""
        self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    def freeze(self):
        """Keep every connection open, and answer nothing."""
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def _end(self, how):
        self._admin = None
        if self._process:
            self._process.send_signal(how)
            self.thaw()
            self._process.wait(PATIENCE)
            self._watchdog.kill()
            self._watchdog.communicate()
            self._process = None

    @property
    def admin(self):
        """A confluent-kafka admin client."""
        if self._admin is None:
            self._admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        return self._admin

    def create_topic(self, name=None, partitions=1, config=None, replicas=None):
        """Returns the name, by default a fresh one.

        `replicas` lists each partition's nodes. Kafka is never left to choose, as it may pick a killed one.
        """
        name = name or f"topic-{uuid.uuid4().hex[:12]}"
        replicas = replicas or [[self.node]] * partitions
        topic = NewTopic(name, len(replicas), config=config or {}, replica_assignment=replicas)
        self.admin.create_topics([topic])[name].result(PATIENCE)
        self._await_leaders(name, topic.num_partitions)
        return name

    def add_partitions(self, topic, total):
        self.admin.create_partitions([NewPartitions(topic, total)])[topic].result(PATIENCE)
        self._await_leaders(topic, total)

    def delete_topic(self, topic):
        self.admin.delete_topics([topic])[topic].result(PATIENCE)
        # That was the controller's word, and the broker hears of it a moment later.
        eventually(lambda: topic not in self.admin.list_topics(timeout=PATIENCE).topics, f"{topic} to go")

    def delete_records(self, topic, before, partition=0):
        """Do what retention does: drop the offsets below `before`."""
        for answer in self.admin.delete_records([TopicPartition(topic, partition, before)]).values():
            answer.result(PATIENCE)

    def committed(self, group):
        """A consumer group's offsets by (topic, partition)."""
        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin, suppress(RetriableError):
            return {place: at.offset for place, at in admin.list_group_offsets(group)[group].items()}
        return {}

    def _await_leaders(self, topic, partitions):
        wanted = {TopicPartition(topic, number): OffsetSpec.latest() for number in range(partitions)}

        def all_answer():
            with suppress(KafkaException):
                self.admin.list_topics(topic, 2)  # The client would go on with the partitions it has cached.
                answers = self.admin.list_offsets(wanted, request_timeout=2).values()
                # For a leader that does not answer in time, it gives a negative offset and no error.
                return all(answer.result().offset >= 0 for answer in answers)

        eventually(all_answer, f"the leaders of {topic}")

    def producer(self, options=None):
        """A confluent-kafka producer. `options` are librdkafka's, such as `transactional.id`."""
        defaults = {"bootstrap.servers": self.address, "enable.idempotence": True, "log_level": 0}
        return Producer({**defaults, "retry.backoff.ms": 20, **(options or {})})

    def produce(self, topic, values, *, keys=None, times=None, partition=None, headers=None, options=None):
        """Send bytes, text, or anything else as JSON, and wait until all is stored.

        `keys` and `times` (epoch milliseconds) go with the values one by one.
        """
        errors = []
        producer = self.producer(
            {"on_delivery": lambda error, _: errors.append(error), "delivery.report.only.error": True}
            | (options or {})
        )
        producer.list_topics(topic, PATIENCE)  # Otherwise librdkafka looks the topic up a second later.
        for index, value in enumerate(values):
            if index % 10_000 == 9_999:
                producer.flush(PATIENCE)
            producer.produce(
                topic,
                _encoded(value),
                None if keys is None else _encoded(keys[index]),
                partition=-1 if partition is None else partition,
                timestamp=0 if times is None else int(times[index]),
                headers=headers,
            )
        if producer.flush(PATIENCE) or errors:
            raise RuntimeError(f"not all messages reached {topic}: {errors[:1]}")


def require_kafka(version=LATEST):
    """Skip the calling test or fixture where no broker can be started."""
    if reason := missing_part(version):
        pytest.skip(reason)


@pytest.fixture(scope="session")
def broker():
    """Shared by all tests: use fresh topic names, and start a `Broker` of your own to break."""
    require_kafka()
    with Broker() as running:
        yield running


HOW_TO_TRY = """\
Kafka is at {address}, with the topics `predictions` and `outcomes`. In another terminal, run

    .venv/bin/mccmon run --bootstrap-servers {address} --topic predictions --topic outcomes

Each line typed or piped here is sent: to `predictions` if it holds "prediction", else to `outcomes`. Try

    {{"id": "a1", "prediction": 1}}
    {{"id": "a1", "label": 1}}

Ctrl-C stops the broker and removes its data."""


def main(port=9092):
    if reason := missing_part():
        sys.exit(reason)
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        sys.exit(f"Cannot listen on 127.0.0.1:{port}: {error.strerror}. Stop what uses it, or name a port.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting Kafka. The first start downloads it.", flush=True)
    with suppress(KeyboardInterrupt), Broker(port=port) as running:
        for topic in ("predictions", "outcomes"):
            running.create_topic(topic, partitions=3)
        print(HOW_TO_TRY.format(address=running.address), flush=True)
        producer = running.producer()
        for line in filter(None, map(str.strip, sys.stdin)):
            producer.produce("predictions" if '"prediction"' in line else "outcomes", line)
            producer.poll(0)
        signal.pause()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
