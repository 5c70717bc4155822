"""What the page is given. Unlike the status document, its form may change from release to release."""

from msgspec import Struct

from mccmon.export.status.document import Status, WindowFigures
from mccmon.query.document import GateAnswer


class Focus(Struct, frozen=True, omit_defaults=True, rename={"start": "from", "end": "to"}):
    """What the cards are about: a window, or the predictions made in a range of time."""

    window: str | None = None
    start: str | None = None
    end: str | None = None
    slice: str | None = None
    """With `value`, what the chart shows instead of the whole model."""
    value: str | None = None


class Point(Struct, array_like=True, gc=False):
    """The MCC of one stretch of time."""

    start: str
    end: str
    pairs: int
    mcc: float
    lower: float
    upper: float


class Trend(Struct):
    """MCC over time."""

    points: list[Point]
    step_seconds: float
    steps: str
    """How the points are cut, in words, such as "by the day of the prediction"."""
    pooled: bool = False
    """Whether it is that of all models together."""


class ThresholdFigures(Struct, gc=False):
    threshold: float | None
    mcc: float | None
    precision: float | None
    recall: float | None
    best: bool


class Cards(Struct):
    """All that the page shows of one model under one focus."""

    task: str
    model: str
    focus: Focus
    figures: WindowFigures
    trend: Trend
    thresholds: list[ThresholdFigures]
    notes: list[str]
    comparisons: list[GateAnswer] = []


class PageData(Struct):
    status: Status
    task: str | None
    """The task that the page opens on."""
    cards: list[Cards]
    """A task or a model opens on the first of its cards."""
