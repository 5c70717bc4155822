"""The alerts that learn what is normal for each model."""

from typing import Literal

from mccmon.settings.values import Section


class DriftSettings(Section):
    enabled: bool = True
    """Whether to alert when MCC falls from a model's own normal."""
    severity: Literal["info", "warning", "critical"] = "warning"
    """The alert's `severity` label."""


class ShiftSettings(Section):
    enabled: bool = True
    """Whether to alert when the share of a predicted class leaves its normal range."""
    severity: Literal["info", "warning", "critical"] = "info"
    """The alert's `severity` label."""
