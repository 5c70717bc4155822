"""Every time and duration inside mccmon is a whole number of microseconds, since the epoch for times."""

import re
import time
from datetime import UTC, datetime, timedelta

MILLISECOND = 1_000
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# Beyond any real time, yet far enough inside int64 that adding a duration cannot overflow.
NO_TIME = -(2**61)
NEVER = 2**61

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": MILLISECOND}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|[wdhms])\s*")
_LONGEST = 36_500 * DAY


def wall_clock() -> int:
    return time.time_ns() // 1_000


def from_datetime(moment: datetime) -> int:
    """A time without a zone is UTC."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def iso(moment: int) -> str:
    """ISO 8601 in UTC, to the second."""
    return (_EPOCH + timedelta(seconds=int(moment) // SECOND)).isoformat().replace("+00:00", "Z")


def parse_duration(text: str) -> int:
    """Read a duration such as `90s`, `24h` or `1h30m`."""
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text).strip():
        raise ValueError(
            f'"{text}" is not a duration. Write a number and a unit, such as 30s, 15m, 24h or 7d'
        )
    duration = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if duration > _LONGEST:
        raise ValueError(f'"{text}" is over the limit of 100 years')
    return round(duration)


def spell_duration(duration: float) -> str:
    """A duration in the largest unit that it holds at least twice, such as `36h`."""
    unit = next((unit for unit in "dhm" if duration >= 2 * _UNITS[unit]), "s")
    return f"{duration / _UNITS[unit]:.0f}{unit}"
