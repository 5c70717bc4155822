"""One process's part in one task: it stays in the consumer group, and runs the roles that it is dealt."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing

from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition, errors

from mccmon.base.errors import BadInput, Unavailable
from mccmon.base.time import MILLISECOND
from mccmon.cluster.assignor import assignor
from mccmon.cluster.leader import Leader
from mccmon.cluster.role import Role, refusal
from mccmon.cluster.shard import Shard
from mccmon.cluster.topics import InternalTopics
from mccmon.cluster.watch import TopicWatch
from mccmon.daemon.logs import task_log
from mccmon.settings.root import Settings
from mccmon.settings.windows import ALL
from mccmon.snapshot import TaskSnapshot
from mccmon.sources.kafka.network import in_its_own_words
from mccmon.sources.kafka.options import client_options
from mccmon.state.checkpoint import FORMAT

_POLL_SECONDS = 0.25
_RETRY_SECONDS = 2.0
_HANDOVER_SECONDS = 5.0
_MAY_DIFFER = (
    "alerts",
    "drift",
    "no_skill",
    "prediction_shift",
    "stalled",
    "history",
    "shadow",
    "retired",
    "windows",
    "join",
    "limits",
)
"""The settings of a task that leave the messages between members alone. The leader's own are in force."""


class Member(threading.Thread):
    def __init__(self, settings: Settings, name: str) -> None:
        super().__init__(name=name, daemon=True)
        self.error: Exception | None = None
        self.serving = False
        """Whether it has been let into the group."""
        self._topics = InternalTopics(settings, name)
        task = settings.tasks[name]
        self._task = task.model_copy(update={"windows": (*task.window_lengths, ALL)})
        self._log = task_log(name)
        self._stopping = threading.Event()
        self._restoring = threading.Lock()
        self._roles: list[Role] = []
        """Other threads read it, so it is replaced and never changed."""

    @property
    def snapshot(self) -> TaskSnapshot | None:
        return next((role.snapshot for role in self._roles if isinstance(role, Leader)), None)

    @property
    def ready(self) -> bool:
        return self.serving and all(role.ready for role in self._roles)

    @property
    def heartbeat(self) -> float:
        """Roles beat also while they wait for Kafka, since a restart would not mend that."""
        return min((role.heartbeat for role in self._roles), default=time.monotonic())

    def save(self) -> None:
        """Each round of work is committed before it is shown, so there is nothing to save."""

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        try:
            with closing(TopicWatch(self._topics)) as watch:
                while self._await_kafka(watch):
                    self._join(watch)
        except Exception as error:
            self.error = error

    def _await_kafka(self, watch: TopicWatch) -> bool:
        """Returns False once it is asked to stop."""
        said = None
        while not self._stopping.is_set():
            watch.check()
            if watch.connected:
                return True
            if watch.problem != said:
                self._log.error("%s", said := watch.problem)
            self._stopping.wait(_POLL_SECONDS)
        return False

    def _join(self, watch: TopicWatch) -> None:
        try:
            self._take_part(watch)
        except errors.InconsistentGroupProtocolError:
            raise BadInput(
                f"tasks.{self.name}: the cluster's members run with other settings for what is counted, or "
                "another state format. Give this one the same, or stop them all and start them with the new "
                f"ones. Only these may differ between members: {', '.join(_MAY_DIFFER)}. The windows must "
                "keep their greatest common divisor."
            ) from None
        except (errors.KafkaError, Unavailable) as error:
            if failure := refusal(self._topics, error):
                raise failure from None
            if not self._stopping.wait(_RETRY_SECONDS):
                self._log.warning("Joining the cluster again, after %s.", in_its_own_words(error))

    def _take_part(self, watch: TopicWatch) -> None:
        self._topics.prepare()
        with closing(self._consumer()) as consumer:
            consumer.subscribe([self._topics.events], listener=_Dealer(consumer, self._accept))
            try:
                while not self._stopping.is_set():
                    consumer.poll(timeout_ms=_POLL_SECONDS * 1000)
                    watch.check()
                    if failed := next((role.error for role in self._roles if role.error), None):
                        raise failed
            finally:
                roles = self._roles
                self._hold(())
                deadline = time.monotonic() + _HANDOVER_SECONDS
                for role in roles:
                    role.join(max(deadline - time.monotonic(), 0))

    def _consumer(self) -> KafkaConsumer:
        """It reads nothing: it is there for the group, which deals out the shards."""
        settings = self._topics.settings
        counted = self._task.model_dump_json(exclude_defaults=True, exclude={*_MAY_DIFFER})
        tick = math.gcd(*self._task.window_lengths.values())  # Shards date their cells this finely.
        agreed = f"{FORMAT} {self._topics.shards} {tick} {counted}"
        session = settings.cluster.session_timeout // MILLISECOND
        return KafkaConsumer(
            **client_options(settings.kafka),
            group_id=self._topics.group,
            partition_assignment_strategy=[assignor(self._topics, agreed)],
            session_timeout_ms=session,
            heartbeat_interval_ms=min(session // 4, 1_000),
            max_poll_interval_ms=max(session, 30_000),
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            metrics_enabled=False,
            retry_backoff_ms=_POLL_SECONDS * 1000,
            reconnect_backoff_max_ms=1_000,
        )

    def _accept(self, numbers: Iterable[int]) -> None:
        before = self._roles
        self._hold(numbers)
        if before != self._roles or not self.serving:
            self._log.info("This member runs %s.", ", ".join(role.name for role in self._roles) or "no shard")
        self.serving = True

    def _hold(self, numbers: Iterable[int]) -> None:
        """A role that is taken away need not be waited for: whoever takes it over fences it."""
        before, numbers = self._roles, sorted(numbers)
        running = {role.partition: role for role in before}
        roles = [running.get(n) or Shard(self._topics, self._task, n, self._restoring) for n in numbers]
        if 0 in numbers:
            roles.append(running.get(self._topics.shards) or Leader(self._topics, self._task))
        self._roles = roles
        for role in {*before} - {*self._roles}:
            role.stopping.set()
        for role in {*self._roles} - {*before}:
            role.start()


class _Dealer(ConsumerRebalanceListener):  # type: ignore[misc]
    """Roles go on through a rebalance, and only those that it moves are stopped."""

    def __init__(self, consumer: KafkaConsumer, hold: Callable[[Iterable[int]], None]) -> None:
        self._consumer = consumer
        self._hold = hold

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        # kafka-python forgets a rebalance that new metadata began, if a poll ends in its midst. It then
        # sends no more heartbeats, and never learns that the shards have gone to another member.
        self._consumer._coordinator.request_rejoin()

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        self._hold(each.partition for each in assigned)

    def on_partitions_lost(self, lost: Iterable[TopicPartition]) -> None:
        self._hold(())
