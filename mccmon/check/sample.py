"""A few thousand messages of one source, and what decoding makes of them."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from mccmon.base.errors import BadInput, Failure, Unavailable
from mccmon.base.time import wall_clock
from mccmon.decode.decoder import Decoder
from mccmon.decode.lookahead import decode_looking_ahead
from mccmon.decode.paths.mapping import FieldFinder, Found
from mccmon.decode.paths.needed import fields_found
from mccmon.decode.preview import Preview, preview
from mccmon.decode.rejects import Rejects
from mccmon.decode.values.hashing import hash_ids
from mccmon.events import Events, Rejection
from mccmon.settings.root import Settings
from mccmon.settings.source import SourceSettings
from mccmon.settings.task import TaskSettings
from mccmon.sources.batch import Part, Rows
from mccmon.sources.kinds import kind_of
from mccmon.sources.schema import SchemaRegistry

_PREVIEWS = 100
_EXAMPLES = 2
_MOST_BYTES = 128 * 2**20


@dataclass(frozen=True, slots=True)
class Example:
    """One message, beside what was made of it."""

    place: str
    raw: Preview
    id: list[object]
    """The values that make up its id."""
    events: Events
    rejection: Rejection | None


@dataclass
class Sample:
    """All that `check` learned of one source."""

    source: SourceSettings
    complete: bool = False
    """Whether it is all that the source holds."""
    messages: int = 0
    ignored: int = 0
    events: list[Events] = field(default_factory=list)
    rejections: dict[str, Rejection] = field(default_factory=dict)
    faults: Counter[str] = field(default_factory=Counter)
    found: set[str] = field(default_factory=set)
    """The fields that some message has, named as under `fields`: `id`, `label`, `slices.country`..."""
    id_texts: dict[int, object] = field(default_factory=dict)
    """Each id as it was written, by its hash. It is empty where an id has several fields."""
    examples: list[Example] = field(default_factory=list)
    head: Part | None = None
    """The first few messages."""
    previews: list[Preview] = field(default_factory=list)
    error: Failure | None = None


def take_sample(
    settings: Settings,
    task: str,
    source: SourceSettings,
    registry: SchemaRegistry | None,
    limit: int,
    timeout: float,
) -> Sample:
    sampler = _Sampler(source, settings.tasks[task], registry)
    sample, size = sampler.sample, 0
    try:
        for part in kind_of(source).sample(settings, task, source, limit, timeout):
            if isinstance(part, Failure):
                sample.error = sample.error or part
                continue
            sampler.add(part.cut(0, limit - sample.messages))
            size += part.table.nbytes if isinstance(part, Rows) else len(part.data)
            if sample.messages >= limit or size >= _MOST_BYTES:
                break
        else:
            sample.complete = source.retains and not sample.error
    except Unavailable as error:
        sample.error = Failure(str(error))
    except Failure as error:
        sample.error = error
    return sample


class _Sampler:
    """Decodes parts into a `Sample`."""

    def __init__(self, source: SourceSettings, task: TaskSettings, registry: SchemaRegistry | None) -> None:
        self.sample = Sample(source)
        self._task = task
        self._registry = registry
        self._decoder = Decoder(source, task, self._registry)
        self._finder = FieldFinder(source, task, self._registry)

    def add(self, part: Part) -> None:
        sample = self.sample
        if sample.head is None and len(part):
            sample.head = part.cut(0, _PREVIEWS)
            sample.previews = preview(sample.head, sample.source, self._task, self._registry)
        self._note_fields(self._find(part))
        try:
            decoded = decode_looking_ahead(self._decoder, part, lambda file: (), wall_clock())
        except BadInput as error:
            sample.error, sample.messages = sample.error or error, sample.messages + len(part)
            return
        sample.messages += decoded.messages
        sample.ignored += decoded.ignored
        sample.faults.update(decoded.faults)
        if len(decoded.events):
            sample.events.append(decoded.events)
            self._add_usable_examples(part)
        for rejection in decoded.rejections:
            if earlier := sample.rejections.get(rejection.reason):
                rejection = replace(earlier, count=earlier.count + rejection.count)
            else:
                rows = (row for row in range(len(part)) if part.place(row) == rejection.place)
                sample.examples += (self._example(part, row) for row in islice(rows, 1))
            sample.rejections[rejection.reason] = rejection
        if not sample.examples and len(part):
            sample.examples.append(self._example(part, 0))

    def _find(self, part: Part) -> Found:
        return self._finder.find(part, Rejects(len(part), part.place))

    def _note_fields(self, found: Found) -> None:
        self.sample.found |= fields_found(found, self._task)
        if len(found.ids) == 1:
            self.sample.id_texts.update(
                zip(hash_ids(found.ids[0])[0].tolist(), found.ids[0].tolist(), strict=True)
            )

    def _add_usable_examples(self, part: Part) -> None:
        """Examples come from all over the part, and if possible include a prediction and an outcome."""
        usable = [example for example in self.sample.examples if len(example.events)]
        if len(usable) >= _EXAMPLES:
            return
        rows = np.unique(np.r_[: min(len(part), 10), np.linspace(0, len(part) - 1, 20).astype(int)])
        examples = [each for each in (self._example(part, row) for row in rows.tolist()) if len(each.events)]
        kinds = {
            (e.events.predicted.codes[0] >= 0, e.events.actual.codes[0] >= 0): e for e in reversed(examples)
        }
        chosen = {example.place: example for example in (*reversed(kinds.values()), *examples)}
        self.sample.examples += islice(chosen.values(), _EXAMPLES - len(usable))

    def _example(self, part: Part, row: int) -> Example:
        one = part.cut(row, row + 1)
        if isinstance(one, Rows):
            one = replace(one, malformed=())
        decoded = self._decoder.decode(one, wall_clock())
        (raw,) = preview(one, self.sample.source, self._task, self._registry)
        ids = [value for values in self._find(one).ids for value in values.tolist()[:1] if value is not None]
        return Example(part.place(row), raw, ids, decoded.events, next(iter(decoded.rejections), None))
