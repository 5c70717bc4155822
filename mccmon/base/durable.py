"""How the parts of a task take part in a checkpoint, without knowing where it is stored."""

from collections.abc import Iterator, Mapping
from typing import Protocol, TypeAlias

Change: TypeAlias = tuple[str, bytes | None]
"""A put of bytes under a key, or with None its deletion."""

Stored: TypeAlias = Mapping[str, bytes]
"""The last checkpoint. It is empty on a first start."""


class Durable(Protocol):
    """State that survives a restart. Each part owns the keys under its own prefix."""

    def restore(self, stored: Stored) -> None:
        """Become what was saved. Called at most once, before any event."""

    def changes(self) -> Iterator[Change]:
        """What changed since the last `saved`. A checkpoint can fail, so this forgets nothing."""

    def saved(self) -> None:
        """The changes just given are safely stored."""
