"""A finding, and the result of a check that looks for one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from mccmon.base.arrays import Bools, Floats

TOLERANCE = 0.02
"""A fault in the pairs that moves MCC by less than this is no reason to withhold it."""

Subject = TypeVar("Subject")


@dataclass(frozen=True, slots=True)
class Finding:
    """A reason why the pairs' MCC is not the model's."""

    name: str
    message: str
    """The cause and the remedy."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """The message's facts, as plain JSON values."""


@dataclass(frozen=True, slots=True)
class CheckResult(Generic[Subject]):
    """What one window shows of each model or source. For those in neither part, a longer window decides."""

    found: Mapping[Subject, Finding]
    clear: Callable[[Subject], bool]
    """Whether the window holds enough to show that this subject is sound."""


def moves_mcc(before: Floats, after: Floats) -> Bools:
    """For each matrix, whether mending it would change its MCC, or leave it without one."""
    return np.asarray(~np.isnan(before) & ~(np.abs(after - before) <= TOLERANCE))
