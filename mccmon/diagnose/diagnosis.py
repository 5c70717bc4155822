"""Which models' figures cannot be trusted in which windows, and why."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from mccmon.base.time import DAY, NO_TIME
from mccmon.diagnose import classes, labels, losses, notices
from mccmon.diagnose.classes import ClassUse, check_classes
from mccmon.diagnose.finding import CheckResult, Finding, Subject
from mccmon.diagnose.labels import Maturity, check_sides, find_lacking
from mccmon.diagnose.losses import check_rejections, check_reuse, disagreement_of
from mccmon.diagnose.totals import Increase, Past, Totals
from mccmon.join.names import NamesByCode
from mccmon.settings.task import TaskSettings
from mccmon.settings.windows import ALL, PROVISIONAL
from mccmon.windows.cells import Breakdown, Cells

RECENT = DAY
"""A finding is current while it spoils the shortest window of at least this length."""
FIRING_BY_MODEL = (classes.NAME, losses.REUSED, labels.ONE_SIDED)
"""The findings about one model that need a person. So does `rows_rejected`, which is about the whole task."""

_MENDABLE = (classes.NAME, labels.ONE_SIDED)
_BUSIEST = object()
"""Stands in for a subject that has no pairs of its own in a window, such as a source."""
_NOTHING_TO_FIND: CheckResult[Any] = CheckResult({}, lambda subject: True)
_CANNOT_TELL: CheckResult[Any] = CheckResult({}, lambda subject: False)


class Diagnosis:
    """A task at one moment. Each window is examined when it is first asked about.

    In every check, a window that has too little to tell takes the result of the next longer one.
    """

    def __init__(
        self,
        settings: TaskSettings,
        now: int,
        names: NamesByCode,
        cells: Callable[[str], Cells],
        totals: Totals,
        past: Past,
    ) -> None:
        self._settings, self._now, self._names, self._cells = settings, now, names, cells
        self._totals, self._past = totals, past
        self._specs, self._lengths = settings.window_specs, settings.window_lengths
        self._models = {name: code for code, name in enumerate(names.models) if name}
        self._results: dict[tuple[str, str], CheckResult[Any]] = {}
        self._findings: dict[str, dict[int, list[Finding]]] = {}

    def spoiled(self, window: str) -> dict[int, Finding]:
        """By model, why no MCC of this window may be shown or judged. `window` may be PROVISIONAL."""
        return {model: findings[0] for model, findings in self.findings(window).items()}

    def window_since(self, time: int) -> str:
        """The shortest window that holds all the pairs from that time on."""
        end = self._now - self._settling
        return next((name for name, span in self._lengths.items() if end - span <= time), ALL)

    @cached_property
    def current(self) -> dict[int, list[Finding]]:
        """By model, what is wrong with the events of the last day or so. Alerts must not learn from them."""
        current = {model: [*findings] for model, findings in self.findings(self._recent).items()}
        for model, findings in self.findings(PROVISIONAL).items() if self._settling else ():
            current[model] = [*{each.name: each for each in (*findings, *current.get(model, ()))}.values()]
        return current

    def firing(self, model: int) -> list[Finding]:
        """The current findings, and those in `all` that the settings can mend in the stored counts too."""
        lasting = (each for each in self.findings(ALL).get(model, ()) if each.name in _MENDABLE)
        return [*{each.name: each for each in (*lasting, *self.current.get(model, ()))}.values()]

    @cached_property
    def rejecting(self) -> list[Finding]:
        """`rows_rejected` for each source of which it is current. It holds even while there is no model."""
        return self.rejections(self._recent)

    def rejections(self, window: str) -> list[Finding]:
        """`rows_rejected` for each source that spoils this window."""
        return [*self._resolve(self._rejected, window, self._totals.sources).values()]

    def findings(self, window: str) -> Mapping[int, list[Finding]]:
        """By model, all that spoil this window, the likeliest root cause first."""
        if window not in self._findings:
            self._findings[window] = self._examine(window)
        return self._findings[window]

    def notices(self) -> Iterator[str]:
        """Beside a finding, classes and ids look odd for the same reason, so that is not told again."""
        if not self.spoiled(ALL):
            yield from notices.about_classes(self._class_use)
            yield from notices.about_ids(self._totals.join)
        for name, values in zip(self._settings.slices, self._names.slice_values, strict=True):
            yield from notices.about_slice(name, values, self._settings.limits.slice_values)

    def _examine(self, window: str) -> dict[int, list[Finding]]:
        models = self._models.values()
        checks = [self._reuse, self._classes, self._sides, self._maturity]
        reused, mismatched, one_sided, immature = (self._resolve(each, window, models) for each in checks)
        rejected = self.rejections(window)
        findings = {}
        for model in models if rejected else sorted({*reused, *mismatched, *one_sided, *immature}):
            # Classes that do not match make the labels look odd too, so only the first of these is told.
            of_labels = mismatched.get(model) or one_sided.get(model) or immature.get(model)
            findings[model] = [*rejected, *filter(None, (reused.get(model), of_labels))]
        return findings

    def _resolve(
        self, check: Callable[[str], CheckResult[Subject]], window: str, subjects: Iterable[Subject]
    ) -> dict[Subject, Finding]:
        if (key := (check.__name__, window)) not in self._results:
            self._results[key] = check(window)
        result, subjects = self._results[key], [*subjects]
        found = {each: result.found[each] for each in subjects if each in result.found}
        still_open: dict[str, list[Subject]] = {}
        for subject in subjects if window != ALL else ():
            if subject not in found and not result.clear(subject):
                still_open.setdefault(self._longer(window, subject), []).append(subject)
        for longer, its_subjects in still_open.items():
            found |= self._resolve(check, longer, its_subjects)
        return found

    def _longer(self, window: str, subject: object) -> str:
        """The next longer time window. For `last_N` it is the shortest with N of the model's pairs."""
        if window in self._lengths:
            return next((name for name, span in self._lengths.items() if span > self._lengths[window]), ALL)
        if window == PROVISIONAL:
            return ALL
        wanted = self._specs[window].pairs or 0
        held = ((name, pairs.get(subject, pairs[_BUSIEST])) for name, pairs in self._pairs.items())
        return next((name for name, pairs in held if pairs >= wanted), ALL)

    def _rejected(self, window: str) -> CheckResult[str]:
        if not any(lost for _, lost in self._whole.sources.values()):
            return _NOTHING_TO_FIND
        increase = self._increase(window)
        return (
            check_rejections(increase, self._totals, self._settings.limits.rejected)
            if increase
            else _CANNOT_TELL
        )

    def _reuse(self, window: str) -> CheckResult[int]:
        if not any(each.conflicts for each in self._totals.join.models.values()):
            return _NOTHING_TO_FIND
        increase, chance = self._increase(window), disagreement_of(self._lifetime, len(self._names.models))
        return check_reuse(increase, self._models, chance) if increase else _CANNOT_TELL

    def _classes(self, window: str) -> CheckResult[int]:
        thresholds = (source.score_threshold for source in self._settings.sources)
        highest = max((each for each in thresholds if each is not None), default=None)
        return check_classes(self._cells(window), self._class_use, highest)

    def _sides(self, window: str) -> CheckResult[int]:
        if window == PROVISIONAL:  # Its labels are not expected to be in yet.
            return _CANNOT_TELL
        result = check_sides(self._cells(window).models, self._names.classes)
        if window == ALL:
            lacking = find_lacking(self._lifetime[0], self._names.classes, self._totals.waiting_outcomes)
            result = replace(result, found=lacking | {**result.found})
        if not result.found or self._delays is None:
            return result
        return self._delays.explain(result, self._lengths.get(window), self._cells(self._recent))

    def _maturity(self, window: str) -> CheckResult[int]:
        if self.maturity is None:
            return _NOTHING_TO_FIND
        if window != ALL and window not in self._lengths:
            return _CANNOT_TELL
        return self.maturity.check(self._cells(window).models, self._lengths.get(window))

    def _increase(self, window: str) -> Increase | None:
        """How the totals grew from the window's start until now. A later event can still spoil its pairs."""
        if window == ALL or self._now == NO_TIME:
            return self._whole
        if window not in self._lengths and window != PROVISIONAL:
            return None
        return self._whole.since(self._past, self._now - self._settling - self._lengths.get(window, 0))

    @property
    def _settling(self) -> int:
        return self._settings.outcomes.settle_after or 0

    @property
    def _recent(self) -> str:
        return next(
            (name for name, span in self._lengths.items() if span >= RECENT), [ALL, *self._lengths][-1]
        )

    @cached_property
    def _whole(self) -> Increase:
        return Increase.of(self._totals)

    @cached_property
    def _lifetime(self) -> list[Breakdown]:
        return [self._cells(name).models for name in ([ALL, PROVISIONAL] if self._settling else [ALL])]

    @cached_property
    def _class_use(self) -> ClassUse:
        return ClassUse.of(self._names.classes, self._settings.classes is not None, self._lifetime)

    @property
    def maturity(self) -> Maturity | None:
        """None unless one class's labels take far longer than another's."""
        return self._delays if self._delays and self._delays.is_uneven else None

    @cached_property
    def _delays(self) -> Maturity | None:
        if self._settling:  # The settings say when labels are mature.
            return None
        return Maturity(self._totals.join, self._names, self._lifetime[0], self._now)

    @cached_property
    def _pairs(self) -> dict[str, dict[object, int]]:
        """The number of pairs, by time window and model."""
        windows = {name: self._cells(name).models for name in self._lengths}
        return {
            name: dict(zip(each.model.tolist(), each.figures.pairs.tolist(), strict=True))
            | {_BUSIEST: each.figures.pairs.max(initial=0)}
            for name, each in windows.items()
        }
