"""One thing being predicted: its sources, windows and alerts."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ByteSize, Field, field_validator, model_validator

from mccmon.settings.classes import Classes, among, class_namer
from mccmon.settings.drift import DriftSettings, NoSkillSettings, ShiftSettings
from mccmon.settings.source import SourceSettings
from mccmon.settings.values import Duration, Section, Severity, written
from mccmon.settings.windows import WindowSpec, in_order, parse_window

AS_PREDICTED = "prediction"
_FINDINGS = ("class_mismatch", "ids_reused", "labels_one_sided", "rows_rejected")
BUILT_IN_ALERTS = ("drift", "no_skill", "prediction_shift", "stalled", "data_gap", *_FINDINGS)
_DEFAULT_WINDOWS = ("1h", "24h", "7d", "last_1000")
MOST_NAMES = 60_000
"""Names have 16-bit codes, of which a few are reserved."""


_WindowName = Annotated[str, AfterValidator(lambda name: parse_window(name).name)]
_Edges = Annotated[
    tuple[float, ...], Field(min_length=1), AfterValidator(lambda edges: tuple(sorted(set(edges))))
]


Metric = Literal["mcc", "precision", "recall", "f1", "accuracy"]


class JoinSettings(Section):
    horizon: Duration = written("90d", gt=0)
    """When memory is full, ids older than this are forgotten first. It is not a time-out."""
    max_memory: ByteSize = written("1GiB", ge=2**16, le=2**37)
    """Memory for remembered ids. If forgetting is not enough, ids are sampled."""


class HistorySettings(Section):
    max_size: ByteSize = written("256MiB", ge=2**16)
    """Room for the counts by hour and day, on disk and in memory alike. Past it, the oldest detail goes.
    In the daemon, all tasks' histories together also keep to a quarter of `window_memory`."""


class OutcomeSettings(Section):
    settle_after: Duration | None = Field(default=None, gt=0)
    """Count each pair at its prediction's time, and only once it is this old."""
    default: str | None = None
    """What no outcome by then means: a class, or `prediction` for "the model was right"."""

    @model_validator(mode="after")
    def _default_needs_a_deadline(self) -> Self:
        if self.default is not None and self.settle_after is None:
            raise ValueError("`default` needs `settle_after`, to say how long an outcome may take")
        return self


class Limits(Section):
    models: int = Field(default=1_000, ge=1, le=MOST_NAMES)
    """Events of further models are rejected."""
    classes: int = Field(default=1_000, ge=2, le=MOST_NAMES)
    """Events with further classes are rejected."""
    slice_values: int = Field(default=100, ge=1, le=MOST_NAMES)
    """Further values of a slice count as `__other__`."""
    name_length: int = Field(default=200, ge=1, le=10_000)
    """Characters in the name of a model, class or slice value."""
    series: int = Field(default=50_000, ge=100)
    """Series of this task at `/metrics`. Past it, detail goes first."""
    message_size: ByteSize = written("1MiB", ge=64)
    """Larger messages are rejected."""
    nesting: int = Field(default=64, ge=2, le=200)
    """Messages nested deeper are rejected."""
    rejected: float = Field(default=0.05, ge=0, le=1)
    """The share of a source's events that may be rejected. Past it, MCC is withheld."""


class AlertRule(Section):
    name: str = Field(min_length=1, max_length=200)
    """The `alert` label."""
    below: float = Field(gt=-1, le=1)
    """The value that the model must keep."""
    metric: Metric = "mcc"
    """What is judged. Precision, recall and F1 are those of the positive class, or the mean over classes."""
    cls: str | None = Field(default=None, alias="class")
    """Judge this class against the rest."""
    window: str | None = None
    """By default the shortest time window with enough pairs."""
    severity: Severity = "warning"
    """The `severity` label."""
    lasting: Duration = written("0s", alias="for")
    """How long the condition must hold before the alert fires."""
    models: tuple[str, ...] | None = Field(default=None, min_length=1)
    """The models to watch. By default all."""
    slice: str | None = None
    """Test each value of this slice apart."""
    per_class: bool = False
    """Test each class against the rest."""


class StalledSettings(Section):
    enabled: bool = True
    """Whether to alert when predictions or outcomes stop."""
    severity: Severity = "warning"
    """The alert's `severity` label."""
    after: Duration | None = Field(default=None, gt=0)
    """The silence that counts as a stall. By default it is learned from the usual gaps."""


class TaskSettings(Section):
    sources: tuple[SourceSettings, ...] = ()
    """Where events come from. Any source may carry predictions, outcomes or both."""
    classes: Classes | None = None
    """Fixes the classes and their aliases, and rejects the rest."""
    missing: tuple[str, ...] = ()
    """Values that are no class and count as blank, such as a label `pending`."""
    slices: tuple[str, ...] = Field(default=(), max_length=16)
    """Fields of a prediction to break results down by. `{amount: [10, 100]}` gives one its `bands`."""
    bands: dict[str, _Edges] = Field(default_factory=dict)
    """For each slice that is a number: where one band ends and the next begins."""
    outcomes: OutcomeSettings = OutcomeSettings()
    windows: tuple[_WindowName, ...] | None = Field(None, max_length=16)
    """Durations, or `last_N` pairs. By default 1h, 24h, 7d and last_1000. `all` always exists."""
    join: JoinSettings = JoinSettings()
    history: HistorySettings = HistorySettings()
    examples: int = Field(default=0, ge=0, le=10_000)
    """How many of the latest wrong ids to keep, for `query --errors`. Anyone who can reach HTTP sees them."""
    alerts: tuple[AlertRule, ...] = ()
    """Threshold alerts."""
    drift: DriftSettings = DriftSettings()
    no_skill: NoSkillSettings = NoSkillSettings()
    prediction_shift: ShiftSettings = ShiftSettings()
    stalled: StalledSettings = StalledSettings()
    shadow: tuple[str, ...] = ()
    """Models whose predictions are not acted on. They stay out of the task's series, and their
    alerts have the severity `info`."""
    retired: tuple[str, ...] = ()
    """Models that are no longer in use. Their alerts are dropped, also those that were firing."""
    compare: tuple[str, str] | None = None
    """A champion and a challenger, to compare on the ids that both predicted."""
    limits: Limits = Limits()

    @property
    def window_specs(self) -> dict[str, WindowSpec]:
        """By name: the time windows from short to long, then `last_N` windows, then `all`."""
        if self.windows is not None:
            return in_order(self.windows)
        return in_order(_DEFAULT_WINDOWS, with_last_n=not self.outcomes.settle_after)

    @property
    def window_names(self) -> tuple[str, ...]:
        return tuple(self.window_specs)

    @property
    def window_lengths(self) -> dict[str, int]:
        """The time windows, from short to long."""
        return {name: spec.length for name, spec in self.window_specs.items() if spec.length}

    @property
    def class_of(self) -> Callable[[str], str | None]:
        """From a spelling to its class, or to None if it is `missing`, blank, or not among `classes`."""
        name_of, is_missing = class_namer(self.classes), among(self.missing)
        return lambda spelling: None if is_missing(spelling) else name_of(spelling)

    @property
    def weighted(self) -> bool:
        return any(source.weighted for source in self.sources)

    @model_validator(mode="before")
    @classmethod
    def _bands_among_slices(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(slices := given.get("slices"), list | tuple):
            return given
        bands = {name: edges for each in slices if isinstance(each, dict) for name, edges in each.items()}
        if not bands or not isinstance(others := given.get("bands", {}), dict):
            return given
        names = [name for each in slices for name in (each if isinstance(each, dict) else [each])]
        return given | {"slices": names, "bands": others | bands}

    @field_validator("slices", "compare")
    @classmethod
    def _no_repeats(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if names and len(set(names)) < len(names):
            raise ValueError("a name appears twice. Remove one")
        return names

    @field_validator("sources")
    @classmethod
    def _told_apart(cls, sources: tuple[SourceSettings, ...]) -> tuple[SourceSettings, ...]:
        """A query's position and a pushed request are stored under their source's name."""
        names = [(each.label, each.sql and each.sql.words) for each in sources if each.sql or each.push]
        for label, _ in (name for name in names if names.count(name) > 1):
            raise ValueError(f'two sources are called "{label}". Give each its own `name`')
        return sources

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if self.outcomes.settle_after and any(spec.pairs for spec in self.window_specs.values()):
            raise ValueError("windows: `last_N` cannot be used with `outcomes.settle_after`. Use a duration")
        if self.join.horizon < (self.outcomes.settle_after or 0):
            raise ValueError("join.horizon: ids could be forgotten before `outcomes.settle_after`. Raise it")
        for name, edges in self.bands.items():
            if name not in self.slices:
                raise ValueError(f'bands: "{name}" is not a slice. Add it to `slices`')
            if len(edges) >= self.limits.slice_values:
                raise ValueError(f'bands: "{name}" has more than `limits.slice_values`. Give fewer edges')
        for spelling in self.missing if self.classes else ():
            if meant := class_namer(self.classes)(spelling):
                raise ValueError(
                    f'missing: "{spelling}" also means the class "{meant}". Remove it from one list'
                )
        if self.outcomes.default is not None:
            self._check_default(self.outcomes.default)
        for index, rule in enumerate(self.alerts):
            self._check_rule(f"alerts[{index}]", rule, [earlier.name for earlier in self.alerts[:index]])
        return self

    def _check_default(self, default: str) -> None:
        if default != AS_PREDICTED and self.class_of(default) is None:
            raise ValueError(f'outcomes.default: "{default}" is not a class. Name one, or write `prediction`')
        if default == AS_PREDICTED and self.compare:
            raise ValueError(
                "outcomes.default: `prediction` cannot hold for two models on one id. Name a class"
            )
        if any(each.sql and each.sql.every >= (self.outcomes.settle_after or 0) for each in self.sources):
            raise ValueError(
                "outcomes.settle_after: a label not yet polled would be silence. Lower `sql.every`"
            )
        if self.weighted:
            raise ValueError("outcomes.default: with it every id is labelled, so remove `fields.weight`")

    def _check_rule(self, place: str, rule: AlertRule, earlier: list[str]) -> None:
        if rule.name in (*earlier, *BUILT_IN_ALERTS):
            raise ValueError(f'{place}.name: there is already an alert named "{rule.name}". Choose another')
        if rule.metric != "mcc" and rule.below <= 0:
            raise ValueError(f"{place}.below: {rule.metric} is never below 0. Write a share, such as 0.8")
        if rule.cls is not None and rule.per_class:
            raise ValueError(f"{place}.class: `per_class` already tests every class. Remove one of the two")
        if rule.cls is not None and self.class_of(rule.cls) is None:
            raise ValueError(f'{place}.class: "{rule.cls}" is not one of this task\'s `classes`. Name one')
        for key, name, known in (
            ("window", rule.window, self.window_names),
            ("slice", rule.slice, self.slices),
        ):
            if name is not None and name not in known:
                listed = ", ".join(known) or "none"
                raise ValueError(
                    f'{place}.{key}: "{name}" is not among this task\'s {key}s ({listed}). '
                    f"Add it to `{key}s`, or name one of those"
                )
