"""The alerts that learn what is normal for each model."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from mccmon.base.time import SECOND, from_datetime
from mccmon.settings.values import Duration, Section, written


def _moment(value: Any) -> int:
    try:
        return from_datetime(datetime.fromisoformat(str(value).strip()))
    except ValueError:
        raise ValueError(
            f'"{value}" is not a date. Write one such as 2027-01-31, or 2027-01-31T09:00:00Z'
        ) from None


Moment = Annotated[int, BeforeValidator(_moment, json_schema_input_type=str)]
"""Written in ISO 8601, held as microseconds."""


class DriftSettings(Section):
    enabled: bool = True
    """Whether to alert when MCC falls from a model's own normal."""
    severity: Literal["info", "warning", "critical"] = "warning"
    """The alert's `severity` label."""
    reference_from: Moment | None = None
    """Learn what is normal from this date on (UTC). Setting or changing it starts every model afresh, which
    is how to accept a lasting fall."""
    learn_for: Duration = written("2d", ge=SECOND)
    """How long to learn before the first alert. Under 2 days, the detector's other spans shrink with it."""
    false_alarm_every: Duration = written("365d", ge=SECOND)
    """The least mean time between false alarms for a steady model. A longer one delays alerts a little."""


class ShiftSettings(Section):
    enabled: bool = True
    """Whether to alert when the share of a predicted class leaves its normal range."""
    severity: Literal["info", "warning", "critical"] = "info"
    """The alert's `severity` label."""
    reference_from: Moment | None = None
    """Learn the normal ranges from this date on (UTC). Setting or changing it starts every model afresh."""
    learn_for: Duration = written("7d", ge=SECOND)
    """How long to learn before the first alert. Under 7 days, the day that is judged shrinks with it."""
