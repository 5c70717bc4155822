"""The alerts that learn what is normal for a task."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator

from mccmon.base.time import SECOND, from_datetime
from mccmon.settings.values import Duration, Section, Severity, written


def _date(value: Any) -> int:
    try:
        return from_datetime(datetime.fromisoformat(str(value).strip()))
    except ValueError:
        raise ValueError(
            f'"{value}" is not a date. Write one such as 2027-01-31, or 2027-01-31T09:00:00Z'
        ) from None


Date = Annotated[int, BeforeValidator(_date, json_schema_input_type=str)]
"""Written in ISO 8601, held as microseconds."""


class DriftSettings(Section):
    enabled: bool = True
    """Whether to alert when MCC falls from its normal: in the whole task, a model or a slice value."""
    severity: Severity = "warning"
    """The alert's `severity` label."""
    reference_from: Date | None = None
    """Learn what is normal from this date on (UTC). Setting or changing it starts every normal afresh, which
    is how to accept a lasting fall."""
    learn_for: Duration = written("2d", ge=SECOND)
    """How long to learn before the first alert. Under 2 days, the detector's other spans shrink with it."""
    false_alarm_every: Duration = written("365d", ge=SECOND)
    """The least mean time between false alarms in a steady task. A longer one delays alerts a little."""


class NoSkillSettings(Section):
    enabled: bool = True
    """Whether to alert when a model or slice value that has no normal is surely no better than guessing."""
    severity: Severity = "warning"
    """The alert's `severity` label."""


class ShiftSettings(Section):
    enabled: bool = True
    """Whether to alert when the share of a predicted class leaves its normal."""
    severity: Severity = "info"
    """The alert's `severity` label."""
    reference_from: Date | None = None
    """Learn the normal shares from this date on (UTC). Setting or changing it starts every normal afresh."""
    learn_for: Duration = written("7d", ge=SECOND)
    """How long to learn before the first alert. Under 7 days, the alert's other spans shrink with it."""
