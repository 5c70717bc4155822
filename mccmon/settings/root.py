"""All the settings of one process."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import ByteSize, Field, StringConstraints, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from mccmon.settings.cluster import ClusterSettings
from mccmon.settings.kafka import KafkaSettings
from mccmon.settings.source import RegistrySettings
from mccmon.settings.task import TaskSettings
from mccmon.settings.values import Duration, Section, written

DEFAULT_TASK = "default"
DEFAULT_LISTEN = "127.0.0.1:10622"


class LogSettings(Section):
    format: Literal["text", "json"] = "text"
    """How lines are written to standard error."""
    level: Literal["debug", "info", "warning", "error"] = "info"
    """The least level that is written."""


class Settings(Section):
    listen: str = DEFAULT_LISTEN
    """The HTTP address, as `host:port`. Only `push` needs a token, so open it only to those you trust."""
    state_dir: Path = Path("mccmon-state")
    """The folder for checkpoints. It belongs to one process."""
    checkpoint_every: Duration = written("5s", gt=0)
    """How often state is saved. A crash loses nothing either way: what came after is read again."""
    window_memory: ByteSize = written("256MiB", ge=2**20)
    """Memory for all tasks' windows, history and `drift` series. Past it, they give up detail."""
    log: LogSettings = LogSettings()
    kafka: KafkaSettings = KafkaSettings()
    cluster: ClusterSettings = ClusterSettings()
    schema_registry: RegistrySettings | None = None
    tasks: dict[Annotated[str, StringConstraints(min_length=1)], TaskSettings] = Field(
        default={}, max_length=200
    )
    """By name. A task is one thing being predicted: one space of ids, one set of classes, any models."""

    @field_validator("listen")
    @classmethod
    def _host_and_port(cls, listen: str) -> str:
        match = re.fullmatch(r".*:(\d{1,5})", listen)
        if not match or int(match[1]) > 65_535:
            raise ValueError(f'"{listen}" is not an address. Write `host:port`, such as {DEFAULT_LISTEN}')
        return listen

    @field_validator("tasks")
    @classmethod
    def _plain_names(cls, tasks: dict[str, TaskSettings]) -> dict[str, TaskSettings]:
        for name in tasks:
            # A task's name goes into the names of its state file, consumer group and topics.
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}", name):
                raise ValueError(
                    f'"{name}" cannot name a task. Use up to 100 letters, digits, `_`, `-` and `.`'
                )
        return tasks

    @model_validator(mode="after")
    def _tasks_suit_a_cluster(self) -> Self:
        for name, task in self.tasks.items() if self.cluster.name else ():
            for key in (source.key for source in task.sources if source.kind != "kafka"):
                raise ValueError(
                    f"tasks.{name}.sources: a cluster shares out Kafka partitions, so it cannot read a "
                    f"`{key}` source. Send those events to a topic, as docs/deployment.md describes"
                )
            asked_for = {*(task.windows or ()), *(rule.window for rule in task.alerts)}
            if any(spec.pairs for spec in task.window_specs.values() if spec.name in asked_for):
                raise ValueError(f"tasks.{name}.windows: a cluster has no `last_N` windows. Use a duration")
            if task.examples:
                raise ValueError(f"tasks.{name}.examples: in a cluster, ids stay with the shards. Remove it")
        return self


class Environment(Settings, BaseSettings):
    """The same settings as environment variables, such as MCCMON_KAFKA__BOOTSTRAP_SERVERS."""

    model_config = SettingsConfigDict(env_prefix="MCCMON_", env_nested_delimiter="__")
