"""The shape of the status document. Times are ISO 8601, and what is undefined is null."""

from typing import Any

from msgspec import Struct


class _Part(Struct, gc=False):
    """The document has no cycles, and tracking its many small parts would set off full collections."""


class Interval(_Part):
    """An MCC, or a difference of two, with the ends of its 95% interval."""

    value: float
    lower: float
    upper: float


class ClassFigures(_Part, rename={"name": "class"}):
    name: str
    actual: float
    predicted: float
    correct: float
    mcc: Interval | None
    """This class against the rest; adjusted where labels are selective."""


class SliceFigures(_Part):
    slice: str
    value: str
    pairs: int
    mcc: Interval
    """Adjusted where labels are selective."""


class Cell(_Part):
    actual: str
    predicted: str
    count: float


class WindowDetail(_Part):
    """What explains one window's MCC."""

    confusion: list[Cell]
    """The cells in use, the largest first."""
    classes: list[ClassFigures]
    """Classes and slices are ordered by the upper end of their interval, the lowest first."""
    slices: list[SliceFigures]


class WindowFigures(_Part):
    """One model's figures in one window."""

    pairs: int = 0
    predictions: float | None = None
    mcc: Interval | None = None
    adjusted: Interval | None = None
    estimated: float | None = None
    chi_square: float | None = None
    note: str | None = None
    """Why there is no MCC, and what to do."""
    detail: WindowDetail | None = None


class AlertStatus(_Part):
    alert: str
    severity: str
    state: str
    message: str
    since: str | None
    window: str | None
    threshold: float | None
    value: float | None
    progress: float | None
    details: dict[str, Any]


class ModelStatus(_Part, omit_defaults=True):
    name: str
    state: str
    """That of its worst alert, else `ok` or `no_data`."""
    window: str
    """The window that says most about it now."""
    selective: bool
    """Whether coverage clearly differs by predicted class, so that alerts judge the adjusted MCC."""
    alerts: list[AlertStatus]
    windows: dict[str, WindowFigures]
    provisional: WindowFigures | None
    coverage: dict[str, float] | None = None
    """By predicted class."""
    retired: bool = False


class Comparison(_Part):
    """The challenger's MCC minus the champion's, on the ids that both predicted."""

    champion: str
    challenger: str
    window: str
    pairs: int | None
    """None for `last_N`, which counts each model's pairs apart."""
    difference: Interval | None


class DelayBucket(_Part):
    up_to_seconds: int | None
    pairs: int


class SourceStatus(_Part):
    name: str
    messages: int
    ignored: int
    rejected: dict[str, int]
    faults: dict[str, int]
    lag: int | None
    problem: str | None


class RejectionStatus(_Part):
    """The latest message that a source rejected for one reason."""

    time: str | None
    source: str
    reason: str
    place: str
    detail: str


class AlertChange(_Part):
    time: str | None
    task: str
    model: str
    alert: str
    state: str


class ExplainedAlertChange(AlertChange):
    message: str
    since: str | None
    """When the fall began, by the predictions' time, where the alert knows."""


class SettingsNote(_Part):
    time: str
    message: str


class FindingStatus(_Part):
    """A reason why figures are withheld."""

    name: str
    message: str
    models: list[str]
    windows: list[str]


class TaskStatus(_Part):
    name: str
    clock: str | None
    progress: str | None
    """`live`, `backlog` or `blocked`; null in a replay."""
    windows: tuple[str, ...]
    slices: tuple[str, ...]
    findings: list[FindingStatus]
    notices: list[str]
    """What someone should know before trusting the figures."""
    alerts: list[AlertStatus]
    """Those about the whole task."""
    models: list[ModelStatus]
    """The worst first."""
    comparisons: list[Comparison]
    label_delay: list[DelayBucket]
    sources: list[SourceStatus]
    rejections: list[RejectionStatus]
    join: dict[str, Any]
    checkpoints: dict[str, Any] | None
    history: list[ExplainedAlertChange]
    settings_history: list[SettingsNote]
    """The changes of settings that bear on the counts, the oldest first."""


class Status(_Part):
    ready: bool
    healthy: bool
    stopped_tasks: dict[str, str]
    """Why each task that has failed or is hung is not at work."""
    reload_problem: str | None
    clock_problem: str | None
    tasks: list[TaskStatus]
    """The worst first."""
    alert_history: list[AlertChange]
    """The oldest first."""
