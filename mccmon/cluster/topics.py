"""One task's internal topics: their names, making them, and keeping them small."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.protocol.consumer import OffsetSpec

from mccmon.base.errors import BadInput, Failure
from mccmon.daemon.logs import task_log
from mccmon.settings.root import Settings
from mccmon.sources.kafka.network import in_its_own_words
from mccmon.sources.kafka.options import client_options
from mccmon.sources.kafka.topics import reads
from mccmon.state.folder import state_file

LARGEST_RECORD = 8 * 2**20

_COMMON = {"max.message.bytes": str(LARGEST_RECORD)}
# Only closed segments are compacted or freed. Some services choose these themselves, and allow no say.
_TUNING = {
    "segment.bytes": str(64 * 2**20),
    "segment.ms": "600000",
    "delete.retention.ms": "3600000",
    "message.timestamp.type": "CreateTime",
}
_SETTINGS_REFUSED = errors.InvalidConfigurationError, errors.PolicyViolationError, errors.InvalidRequestError
_MOST_COPIES = 3
_COORDINATOR_SECONDS = 20
_COMPACTED = {"cleanup.policy": "compact"}
# A queue loses nothing however long the cluster is down: its reader deletes what it has counted.
_QUEUE = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}


@dataclass(frozen=True)
class InternalTopics:
    settings: Settings
    task: str

    @property
    def prefix(self) -> str:
        """Of the topics, the transactional ids and the consumer group."""
        return f"mccmon.{self.settings.cluster.name}.{self.task}."

    @property
    def shards(self) -> int:
        return self.settings.cluster.shards

    @property
    def events(self) -> str:
        """A partition for each shard, with the events of its ids."""
        return f"{self.prefix}events"

    @property
    def cells(self) -> str:
        """What the shards have counted, for the leader."""
        return f"{self.prefix}cells"

    @property
    def state(self) -> str:
        """A partition of checkpoints for each shard, and the last one for the leader."""
        return f"{self.prefix}state"

    @property
    def group(self) -> str:
        return f"{self.prefix}members"

    @property
    def offsets_group(self) -> str:
        """It shows the lag. And since it outlives these topics, it shows that they were deleted."""
        return self.settings.kafka.group_of(self.task) or f"{self.prefix}offsets"

    @property
    def names(self) -> list[str]:
        return [*self._plan]

    @property
    def permissions(self) -> str:
        return (
            f'Grant its user, on the prefix "{self.prefix}": Read, Write, Delete and DescribeConfigs on '
            "topics (and Create, if mccmon is to make them), Read on groups, and Write on transactional ids."
        )

    def prepare(self) -> None:
        """Make them at the first start, and check them at every later one."""
        with self._admin() as admin:
            # Offsets are committed after a checkpoint, so in this order a first start elsewhere is no loss.
            earlier_run = self._earlier_run(admin)
            found = self._partitions(admin)
            missing = [name for name in self.names if name not in found]
            for name, partitions in found.items():
                self._check(admin, name, partitions)
            if self.state in found and self._holds_a_checkpoint(admin):
                if missing:
                    raise RecordsLost(self, f'"{missing[0]}" does not exist.')
            elif earlier_run:
                raise Failure(
                    f'Task {self.task} has been counted before ({earlier_run}), but "{self.state}" holds no '
                    "checkpoint. Either that topic was deleted, or the counts are those of a single process "
                    "or of another cluster. To count afresh from what Kafka still holds, run one member "
                    f"once with `--reset {self.task}`. That touches no other state."
                )
            elif missing:
                self._create(admin, missing)

    def trim(self, topic: str, partition: int, before: int) -> None:
        with self._admin() as admin:
            admin.delete_records({TopicPartition(topic, partition): before})

    def renew(self) -> None:
        """Delete them, and make them again empty."""
        with self._admin() as admin:
            if _of_group(admin.describe_groups, self.group)["members"]:
                raise Failure(f"--reset: task {self.task} still has members. Stop them all first.")
            if existing := [*self._partitions(admin)]:
                admin.delete_topics(existing)
            while self._partitions(admin):
                time.sleep(0.1)
            self._create(admin, self.names)

    @property
    def _plan(self) -> dict[str, tuple[int, dict[str, str]]]:
        return {
            self.events: (self.shards, _QUEUE),
            self.cells: (1, _QUEUE),
            self.state: (self.shards + 1, _COMPACTED),
        }

    @contextmanager
    def _admin(self) -> Iterator[Any]:
        with closing(KafkaAdminClient(**client_options(self.settings.kafka))) as admin:
            yield admin

    def _partitions(self, admin: Any) -> dict[str, int]:
        """Of the topics that exist."""
        described = admin.describe_topics(self.names)
        return {topic["name"]: len(topic["partitions"]) for topic in described if topic["partitions"]}

    def _holds_a_checkpoint(self, admin: Any) -> bool:
        ends = {TopicPartition(self.state, number): OffsetSpec.LATEST for number in range(self.shards + 1)}
        return any(end.offset for end in admin.list_partition_offsets(ends).values())

    def _earlier_run(self, admin: Any) -> str | None:
        """What shows, outside these topics, that the task has had counts."""
        if (file := state_file(self.settings.state_dir, self.task)).exists():
            return f"its state is in {file}"
        group, sources = self.offsets_group, self.settings.tasks[self.task].sources
        with suppress(errors.GroupAuthorizationFailedError):
            for place, committed in _of_group(admin.list_group_offsets, group).items():
                if committed.offset > 0 and any(reads(source, place.topic) for source in sources):
                    return f'the group "{group}" has its offsets'
        return None

    def _create(self, admin: Any, names: list[str]) -> None:
        """Ask for the best, and settle for what this Kafka allows."""
        fixed = self.settings.cluster.replication_factor
        copies, tuning = fixed or _MOST_COPIES, _TUNING
        while error := self._try_to_create(admin, names, copies, tuning):
            if isinstance(error, errors.InvalidReplicationFactorError) and not fixed and copies > 1:
                copies -= 1
            elif isinstance(error, _SETTINGS_REFUSED) and tuning:
                tuning = {}
                task_log(self.task).info("Leaving segment settings to Kafka (%s).", in_its_own_words(error))
            elif isinstance(error, errors.RetriableError):
                raise error
            else:
                commands = "".join(f"\n  {self._command(name, copies, tuning)}" for name in names)
                remedy = f"{self.permissions} " if isinstance(error, errors.AuthorizationError) else ""
                raise Failure(
                    f"mccmon cannot create its internal topics ({in_its_own_words(error)}). {remedy}"
                    f"To make them yourself:{commands}"
                )
        admin.wait_for_topics(names)
        task_log(self.task).info("Created %s.", ", ".join(names))

    def _try_to_create(
        self, admin: Any, names: list[str], copies: int, tuning: dict[str, str]
    ) -> Exception | None:
        wanted = {
            name: {
                "num_partitions": partitions,
                "replication_factor": copies,
                "configs": _COMMON | tuning | configs,
            }
            for name, (partitions, configs) in self._plan.items()
            if name in names
        }
        for answer in admin.create_topics(wanted, raise_errors=False)["topics"]:
            kind: type[Exception] = errors.for_code(answer["error_code"])
            if kind not in (errors.NoError, errors.TopicAlreadyExistsError):
                return kind(answer.get("error_message"))
        return None

    def _command(self, name: str, copies: int, tuning: dict[str, str]) -> str:
        partitions, configs = self._plan[name]
        return (
            f"kafka-topics.sh --bootstrap-server {self.settings.kafka.bootstrap_servers} --create "
            f"--topic {name} --partitions {partitions} --replication-factor {copies} "
            + " ".join(f"--config {key}={value}" for key, value in (_COMMON | tuning | configs).items())
        )

    def _check(self, admin: Any, name: str, partitions: int) -> None:
        wanted, configs = self._plan[name]
        if partitions != wanted:
            raise BadInput(
                f'cluster.shards: "{name}" has {partitions} partitions, and {self.shards} shards need '
                f"{wanted}. Change it back, or stop all members and run one with `--reset {self.task}`."
            )
        described = admin.describe_configs(
            [ConfigResource(ConfigResourceType.TOPIC, name)], config_filter="all"
        )
        for key in configs:
            if described["topic"][name].get(key, {}).get("value", configs[key]) != configs[key]:
                raise Failure(f'The topic "{name}" could lose counts. Set its {key} to {configs[key]}.')


def _of_group(ask: Callable[[list[str]], Any], group: str) -> Any:
    """A new Kafka cluster has no coordinator for groups until a moment after it is first asked for one."""
    deadline = time.monotonic() + _COORDINATOR_SECONDS
    while time.monotonic() < deadline:
        with suppress(errors.RetriableError):
            return ask([group])[group]
        time.sleep(0.2)
    return ask([group])[group]


class RecordsLost(Failure):
    def __init__(self, topics: InternalTopics, cause: str) -> None:
        super().__init__(
            f"The internal topics of task {topics.task} have lost records, so its counts cannot be trusted. "
            f"Stop all members and run one with `--reset {topics.task}`. {cause}"
        )
