"""How a task is spread over many processes."""

from pydantic import Field

from mccmon.base.time import SECOND
from mccmon.settings.values import Duration, Section, written


class ClusterSettings(Section):
    name: str | None = Field(default=None, pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")
    """Processes with the same name share the work. Without one, this process does all of it."""
    shards: int = Field(default=8, ge=1, le=128)
    """The parts that each task is cut into, and so the most members that can share it. It cannot change."""
    session_timeout: Duration = written("10s", ge=2 * SECOND, le=300 * SECOND)
    """How long a member may be silent before others take over its shards."""
    replication_factor: int | None = Field(default=None, ge=1)
    """For the internal topics. By default 3, or as many as there are brokers."""
