"""What the samples of one task show, each source alone and all together."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from mccmon.base.arrays import Bools
from mccmon.base.text import listing
from mccmon.base.time import DAY, SECOND, spell_duration, wall_clock
from mccmon.check.sample import Sample
from mccmon.check.suggest import leaves_of, suggest_paths, suggest_preset
from mccmon.decode.paths.needed import SIDES, fields_needed, sides_of, slice_fields
from mccmon.diagnose.labels import IMMATURE
from mccmon.events import ABSENT, NO_ID, Coded, Decoded, Events
from mccmon.export.status.render import finding_statuses
from mccmon.join.admission import models_of
from mccmon.join.join import bytes_per_entry
from mccmon.settings.task import TaskSettings
from mccmon.sources.kinds import kind_of
from mccmon.sources.schema import SchemaRegistry
from mccmon.task import Task

_MOST_NAMES = 12
_FEW_JOIN = 0.5
_FOR_EVER = 3_650 * DAY


class Level(Enum):
    FACT = auto()
    WARNING = auto()
    PROBLEM = auto()
    """The task cannot give a right MCC like this."""


@dataclass(frozen=True, slots=True)
class Remark:
    subject: str
    text: str
    level: Level = Level.FACT


def about_source(sample: Sample, task: TaskSettings, registry: SchemaRegistry | None) -> Iterator[Remark]:
    if sample.error:
        yield Remark("cannot be read", str(sample.error), Level.PROBLEM)
    elif not sample.messages:
        yield Remark("empty", "There are no messages yet, so the mapping is untested.", Level.WARNING)
    else:
        yield _counts(sample)
    for each in sample.rejections.values():
        text = f"{each.count:,} ({each.reason}), such as {each.place}: {each.detail}."
        yield Remark("rejected", text, Level.WARNING)
    for fault, count in sample.faults.items():
        yield Remark("used despite", f"{count:,} with {fault}", Level.WARNING)
    if sample.head is None:
        return
    if not sample.events and not sample.source.preset:
        preset = suggest_preset(sample.head, sample.source, task, registry)
        if preset:
            yield Remark("preset", f"These can be read with `preset: {preset}`.", Level.WARNING)
            return
    yield from _missing_fields(sample, task)


def _counts(sample: Sample) -> Remark:
    counts = {
        "predictions": sum(int(np.count_nonzero(e.predicted.codes != ABSENT)) for e in sample.events),
        "outcomes": sum(int(np.count_nonzero(e.actual.codes != ABSENT)) for e in sample.events),
        "ignored": sample.ignored,
        "rejected": sum(each.count for each in sample.rejections.values()),
    }
    which = "all" if sample.complete else kind_of(sample.source).SAMPLED
    parts = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    level = Level.FACT if sample.events else Level.PROBLEM if sample.rejections else Level.WARNING
    return Remark("sampled", f"{which} {sample.messages:,} messages: {parts}", level)


def _useful(sample: Sample, task: TaskSettings) -> set[str]:
    """The fields that are worth suggesting, whether or not the source needs them."""
    sides = sides_of(sample.found, sample.source)
    useful = {"id", "label"} if "label_timestamp" in sample.found else {"id", "label", "timestamp"}
    return useful | ({"prediction"} if sides == {"label"} else {"model", "score", *slice_fields(task)})


def _missing_fields(sample: Sample, task: TaskSettings) -> Iterator[Remark]:
    fields, found = sample.source.fields, sample.found
    slices = {f"slices.{name}": fields.slices.get(name, name) for name in task.slices}
    paths = {"id": ", ".join(fields.id or ())} | fields.model_dump(exclude={"id", "slices"}) | slices
    named = set() if sample.source.preset else fields.model_fields_set
    needed, useful = fields_needed(found, sample.source, task) | named, _useful(sample, task)
    missing = {name: path for name, path in paths.items() if path and name in (needed | useful) - found}
    taken = {path.strip().casefold() for name, path in paths.items() if path and name in found}
    leaves = leaves_of(sample.previews)
    guesses = suggest_paths(missing, leaves, taken)
    if guesses.keys() & SIDES:  # One side is enough for a source.
        needed -= SIDES - fields.model_fields_set - guesses.keys()
    for name, path in missing.items():
        text = f"Nothing is at `{path}`."
        if guess := guesses.get(name):
            values = [*dict.fromkeys(map(str, leaves[guess]))][:3]
            text += f" Try `fields.{name}: {guess}`, which holds {_listed(values)}."
        elif name in needed:
            text += f" The messages have {_listed([*leaves], 30) or 'no fields'}."
        if guess or name in needed:
            yield Remark(name, text, Level.WARNING if name in needed else Level.FACT)


def _listed(values: Sequence[object], most: int = _MOST_NAMES) -> str:
    return listing([str(value)[:80] for value in values], most)


def about_task(samples: Sequence[Sample], task: TaskSettings) -> Iterator[Remark]:
    if not (batches := [events for sample in samples for events in sample.events]):
        return
    events = Events.concat(batches)
    predicts, labels = events.predicted.codes >= 0, events.actual.codes >= 0
    texts = {key: text for sample in samples for key, text in sample.id_texts.items()}
    if models := _count_names(models_of(events), predicts):
        yield Remark("models", _with_counts(models))
    yield from _classes(_count_names(events.predicted, predicts), _count_names(events.actual, labels), task)
    for name, column in zip(task.slices, events.slices, strict=True):
        if values := _count_names(column, predicts):
            yield Remark(f"slice {name}", _with_counts(values))
    if predicts.any() and labels.any():
        yield _joining(events, predicts, labels, texts, all(sample.complete for sample in samples))
    if (predicts & (events.id != NO_ID)).any():
        yield _reach(samples, task)
    yield from _findings(samples, task)


def _count_names(column: Coded, rows: Bools) -> Counter[str]:
    counts = np.bincount(column.codes[rows & (column.codes >= 0)], minlength=len(column.names))
    tally: Counter[str] = Counter()
    for name, count in zip(column.names, counts.tolist(), strict=True):
        tally[name] += count
    return +tally


def _with_counts(tally: Counter[str]) -> str:
    return _listed([f"{name} ({count:,})" for name, count in tally.most_common()])


def _classes(predicted: Counter[str], actual: Counter[str], task: TaskSettings) -> Iterator[Remark]:
    for subject, kind, tally in (
        ("predicted classes", "predictions", predicted),
        ("actual classes", "outcomes", actual),
    ):
        if tally:
            yield Remark(subject, _with_counts(tally))
        elif kind == "predictions" or task.outcomes.default is None:
            yield Remark(subject, f"None: the samples hold no {kind}, so there is no MCC yet.", Level.WARNING)
    # Samples of different days share no ids. Without pairs, `class_mismatch` cannot be found.
    only_predicted, only_actual = (
        [*a.keys() - b.keys()] for a, b in ((predicted, actual), (actual, predicted))
    )
    if only_predicted and only_actual and task.outcomes.default is None:
        text = (
            f"Only predictions say {_listed(sorted(only_predicted))}, and only outcomes say "
            f"{_listed(sorted(only_actual))}. If they mean the same, make them aliases in `classes`."
        )
        yield Remark("classes differ", text, Level.WARNING)


def _joining(
    events: Events, predicts: Bools, labels: Bools, texts: dict[int, object], complete: bool
) -> Remark:
    keyed = events.id != NO_ID
    predicted, labelled = np.unique(events.id[predicts & keyed]), np.unique(events.id[labels & keyed])
    if not len(labelled) or not len(predicted):
        return Remark("ids that join", "Pairs come ready, without ids. One that is sent twice counts twice.")
    both = len(np.intersect1d(predicted, labelled, assume_unique=True))
    text = (
        f"{both / len(labelled):.1%} of {len(labelled):,} outcome ids have a prediction, and "
        f"{both / len(predicted):.1%} of {len(predicted):,} predicted ids an outcome."
    )
    if both >= _FEW_JOIN * min(len(labelled), len(predicted)):
        return Remark("ids that join", text)
    alone = [np.setdiff1d(a, b).tolist() for a, b in ((predicted, labelled), (labelled, predicted))]
    one, other = ([texts[key] for key in keys if key in texts] for keys in alone)
    if one and other:
        examples = (_listed([*map(repr, ids[:3])]) for ids in (one, other))
        text += " Unmatched predictions have ids like {}, and outcomes like {}.".format(*examples)
    if complete:
        return Remark("ids that join", f"{text} Check `fields.id`.", Level.WARNING if both else Level.PROBLEM)
    # Samples of different days share no ids however right the settings are, but their ids look alike.
    if one and other and {*map(_character_kinds, one)}.isdisjoint(map(_character_kinds, other)):
        return Remark("ids that join", f"{text} These look different: check `fields.id`.", Level.WARNING)
    text = (
        f"Unknown. The samples have {both:,} ids in common, and are only parts of their sources, so the "
        "partners may lie outside the samples. Raise --messages to see more."
    )
    return Remark("ids that join", text)


def _character_kinds(id: object) -> frozenset[str]:
    """The kinds of character in an id: digits, capitals, small letters, and each other character."""
    return frozenset(
        c if not c.isalnum() else "0" if c.isdigit() else "A" if c.isupper() else "a" for c in str(id)
    )


def _findings(samples: Sequence[Sample], settings: TaskSettings) -> Iterator[Remark]:
    """What `run` would find wrong with the figures, if the samples were all there is."""
    task = Task("check", settings.model_copy(update={"windows": ()}))
    for each in samples:
        totals = Decoded(Events.none(), each.messages, each.ignored, tuple(each.rejections.values()), {})
        task.tally(each.source.label, totals)
    task.load([(each.source.label, events) for each in samples for events in each.events], wall_clock())
    view = task.alerting.view()
    for finding in finding_statuses(view):
        level = Level.WARNING if finding.name == IMMATURE else Level.PROBLEM
        yield Remark(finding.name, finding.message, level)
    yield from (Remark("notice", text, Level.WARNING) for text in view.diagnosis.notices())


def _reach(samples: Sequence[Sample], task: TaskSettings) -> Remark:
    rate = sum(map(_entries_per_second, samples))
    if not rate:
        return Remark("memory", "The samples span too little time to tell the rate.")
    capacity = task.join.max_memory // bytes_per_entry(len(task.slices), task.weighted)
    reach = capacity / rate * SECOND
    pace = f"{rate:,.0f} a second" if rate >= 10 else f"{rate * 86_400:,.0f} a day"
    text = (
        f"{task.join.max_memory.human_readable()} holds {capacity:,} predictions. At {pace}, "
        f"that reaches back {'over 10 years' if reach > _FOR_EVER else spell_duration(reach)}."
    )
    if reach >= task.join.horizon:
        return Remark("memory", text)
    text += (
        f" That is less than `join.horizon` ({spell_duration(task.join.horizon)}), so ids will be sampled "
        "and intervals wider. Raise `join.max_memory`, or lower the horizon to the longest label delay."
    )
    return Remark("memory", text, Level.WARNING)


def _entries_per_second(sample: Sample) -> float:
    """The join keeps one entry for each id and model."""
    if not sample.events:
        return 0
    events = Events.concat(sample.events)
    events = events[(events.predicted.codes >= 0) & (events.id != NO_ID) & (events.time > 0)]
    if len(events) < 2:
        return 0
    # The middle half, so that a stray old time does not stretch the span.
    early, late = np.quantile(events.time, [0.25, 0.75])
    entries = len(np.unique(events.id + models_of(events).codes.astype(np.uint64)))
    return float(entries / 2 / (late - early) * SECOND) if late - early >= SECOND / 2 else 0
