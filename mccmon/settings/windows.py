"""What the name of a window means."""

import re
from dataclasses import dataclass
from functools import cache

from mccmon.base.time import SECOND, parse_duration

ALL = "all"
PROVISIONAL = "provisional"
"""With `outcomes.settle_after`, it stands in for a window: the predictions that have yet to settle."""
_MOST_PAIRS = 1_000_000


@dataclass(frozen=True, slots=True)
class WindowSpec:
    """A time window has a `length`, a `last_N` window has `pairs`, and `all` has neither."""

    name: str
    length: int | None = None
    pairs: int | None = None


@cache
def parse_window(name: str) -> WindowSpec:
    if name == ALL:
        return WindowSpec(name)
    if match := re.fullmatch(r"last_(\d+)", name):
        if not 1 <= int(match[1]) <= _MOST_PAIRS:
            raise ValueError(f'"{name}" must hold 1 to {_MOST_PAIRS:,} pairs. For more, use a time window')
        return WindowSpec(name, pairs=int(match[1]))
    if (length := parse_duration(name)) < SECOND:
        raise ValueError(f'"{name}" is too short. A window lasts at least 1s')
    return WindowSpec(name, length=length)


@cache
def in_order(names: tuple[str, ...], with_last_n: bool = True) -> dict[str, WindowSpec]:
    """The result is shared, so it must not be changed."""
    specs = [*map(parse_window, names)]
    timed = sorted((spec for spec in specs if spec.length), key=lambda spec: (spec.length, spec.name))
    counted = [spec for spec in specs if spec.pairs and with_last_n]
    return {spec.name: spec for spec in (*timed, *counted, WindowSpec(ALL))}
