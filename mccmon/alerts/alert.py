"""What every kind of alert reports."""

from enum import StrEnum
from typing import Any

import msgspec

TASK_WIDE = ""
"""The model of an alert that is about the whole task."""


class State(StrEnum):
    NO_DATA = "no_data"
    LEARNING = "learning"
    OK = "ok"
    UNSURE = "unsure"
    """Below the threshold, but chance could explain it."""
    PENDING = "pending"
    """Would fire, but has yet to last as long as its `for`."""
    FIRING = "firing"


class Alert(msgspec.Struct, frozen=True):
    name: str
    model: str
    severity: str
    state: State
    message: str = ""
    """For people: why it fires, or what it is waiting for."""
    changed: int | None = None
    """When it last changed state. In a snapshot: since when it is firing, else None."""
    window: str | None = None
    threshold: float | None = None
    value: float | None = None
    """The MCC, or the rule's other metric, that was judged."""
    progress: float | None = None
    """While learning, from 0 to 1."""
    details: dict[str, Any] = {}
    """The message's facts, as plain JSON values."""

    @property
    def firing(self) -> bool:
        return self.state is State.FIRING


class Transition(msgspec.Struct, frozen=True):
    """An entry of the history: an alert began or ceased to fire."""

    time: int
    model: str
    alert: str
    firing: bool
    message: str
    since: int | None = None
    """For an incident that opens: when the fall began, by the predictions' time."""
