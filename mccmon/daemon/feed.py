"""One task's readers and decoders as one stream of decoded batches, with one watermark."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from mccmon.base.errors import BadInput, Unavailable
from mccmon.base.time import wall_clock
from mccmon.decode.decoder import Decoder
from mccmon.decode.lookahead import decode_looking_ahead
from mccmon.events import Decoded, Events
from mccmon.settings.root import Settings
from mccmon.snapshot import SourceState
from mccmon.sources.batch import Batch, Gap, Health, Positions, Progress, Reader, Rereader, Rows
from mccmon.sources.files.reader import FileReader
from mccmon.sources.kinds import open_registry
from mccmon.sources.repeats import without_repeats

OpenReaders: TypeAlias = Callable[[Settings, str, Positions], Mapping[str, Reader]]
"""From the settings, a task's name and the stored positions: its readers, by the key of their positions."""

_RETRY_SECONDS = 1
_CONVENTIONS = "conventions"
"""The key, among the positions, of what each source's messages up to them have shown."""


@dataclass(frozen=True, slots=True)
class Delivery:
    """What one poll of all the readers brought."""

    decoded: list[tuple[str, Decoded]]
    """Each with the name of its source."""
    progress: Progress
    watermark: int | None
    """The earliest of the readers'. None in a backfill, and while blocked."""
    gaps: list[Gap]
    outages: Sequence[tuple[int, int]] = ()
    """Where silence is a label: the spans of time whose outcomes may lie in files that cannot be read."""
    ends_backfill: bool = False

    @property
    def messages(self) -> int:
        return sum(decoded.messages for _, decoded in self.decoded)

    @property
    def events(self) -> list[tuple[str, Events]]:
        return [(source, decoded.events) for source, decoded in self.decoded if len(decoded.events)]


class Feed:
    """Reads and decodes. While the schema registry is down it holds what it read, so nothing is lost."""

    def __init__(self, settings: Settings, task: str, positions: Positions, readers: OpenReaders) -> None:
        self.positions: dict[str, Any] = {**positions}
        """Where to resume once every delivery so far is counted."""
        self._sources = settings.tasks[task].sources
        self._opened = ExitStack()
        registry = self._opened.enter_context(open_registry(settings))
        learned = positions.get(_CONVENTIONS, {})
        self._keys = [f"{index} {source.label}" for index, source in enumerate(self._sources)]
        self._decoders = [
            Decoder(source, settings.tasks[task], registry, learned.get(key))
            for source, key in zip(self._sources, self._keys, strict=True)
        ]
        self._readers = readers(settings, task, positions)
        self._silence_is_a_label = settings.tasks[task].outcomes.default is not None
        self._horizon = settings.tasks[task].join.horizon
        self._held: dict[str, Batch] = {}
        self._busy: set[str] = set()
        self._health = {index: Health(index, None) for index in range(len(self._sources))}
        self._incidents: Counter[tuple[int, str]] = Counter()

    def poll(self, timeout: float) -> Delivery:
        if self._held:
            time.sleep(_RETRY_SECONDS)
        batches = self._held = self._held or self._poll_readers(timeout)
        self._health |= {health.source: health for batch in batches.values() for health in batch.health}
        try:
            decoded = [*self._decode_held()]
        except Unavailable:  # The batches stay held, and are decoded again at the next poll.
            return Delivery([], Progress.BLOCKED, None, [], self._outages())

        self._held = {}
        self.positions |= {name: batch.positions for name, batch in batches.items()}
        learned = (decoder.conventions.learned for decoder in self._decoders)
        self.positions[_CONVENTIONS] = dict(zip(self._keys, learned, strict=True))
        gaps = [gap for batch in batches.values() for gap in batch.gaps]
        self._incidents.update(incident for batch in batches.values() for incident in batch.incidents)
        self._incidents.update((gap.source, "data_gap") for gap in gaps)
        if self._silence_is_a_label and any(h.problem and not h.outages for h in self._health.values()):
            # The missing source may be the one with the outcomes, so nothing may settle without it.
            return Delivery(decoded, Progress.BLOCKED, None, gaps, self._outages())
        progress = Progress.slowest(batch.progress for batch in batches.values())
        marks = [batch.watermark for batch in batches.values() if batch.watermark is not None]
        watermark = min(marks) if len(marks) == len(batches) else None
        return Delivery(decoded, progress, watermark, gaps, self._outages())

    @property
    def lagging(self) -> bool:
        return any(health.lag for health in self._health.values())

    def states(self) -> dict[str, SourceState]:
        states = {}
        for index, source in enumerate(self._sources):
            health = self._health[index]
            incidents = {kind: count for (its, kind), count in self._incidents.items() if its == index}
            # Of two sources with one name, the one in trouble shows.
            if health.problem or source.label not in states:
                states[source.label] = SourceState(health.lag, health.problem, incidents)
        return states

    def checkpointed(self) -> None:
        for name, reader in self._readers.items():
            reader.checkpointed(self.positions.get(name, {}))

    def close(self) -> None:
        for reader in self._readers.values():
            reader.close()
        self._opened.close()

    def _outages(self) -> list[tuple[int, int]]:
        return [span for each in self._health.values() for span in each.outages if self._silence_is_a_label]

    def _poll_readers(self, timeout: float) -> dict[str, Batch]:
        batches = {}
        for name, reader in self._readers.items():
            # An idle reader must not make a busy one wait.
            wait = timeout / len(self._readers) if name in self._busy or not self._busy else 0
            batch = batches[name] = reader.poll(wait)
            if batch.progress is Progress.BACKFILL:
                break  # History is read before the streams that follow on from it.
        self._busy = {name for name, batch in batches.items() if batch.parts}
        return batches

    def _note_problem(self, source: int, problem: str) -> None:
        self._health[source] = replace(self._health[source], problem=problem, outages=())

    def _decode_held(self) -> Iterator[tuple[str, Decoded]]:
        """An unusable table must not stop the rest. Its reader takes it back."""
        undo_points = [decoder.undo_point() for decoder in self._decoders]
        refused = set()
        for name, (source, part) in [(name, each) for name, b in self._held.items() for each in b.parts]:
            if isinstance(part, Rows) and (source, part.name) in refused:
                continue
            reader, label = self._readers[name], self._sources[source].label
            others = reader.reread if isinstance(reader, Rereader) else lambda _: iter(())
            try:
                decoded = decode_looking_ahead(self._decoders[source], part, others, wall_clock())
            except Unavailable as outage:
                for undo in undo_points:
                    undo()
                self._note_problem(source, str(outage))
                raise
            except BadInput as error:
                assert isinstance(reader, Rereader) and isinstance(part, Rows)  # Only a table is unusable.
                self._held[name] = replace(
                    self._held[name], positions=reader.refuse(source, part, f"{error}.")
                )
                self._note_problem(source, f"{error}.")
                refused.add((source, part.name))
                continue
            if isinstance(reader, FileReader):
                reader.note_decoded(source, decoded)
            yield label, without_repeats(decoded, part, self._horizon)
