"""Reads finished files into a task."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from mccmon.base.errors import BadInput, Failure, Unavailable
from mccmon.base.time import DAY, NEVER, NO_TIME, wall_clock
from mccmon.decode.decoder import Decoder
from mccmon.decode.fields.batches import lists_in_doubt
from mccmon.decode.fields.conventions import Conventions
from mccmon.decode.lookahead import decode_looking_ahead
from mccmon.events import NO_ID, Decoded
from mccmon.order import Run, stretches
from mccmon.replay.inputs import Overrides, choose_inputs
from mccmon.replay.order import UNTIMED, Runs, Sorted, dated_from_below
from mccmon.replay.wanted import Wanted, columns_of
from mccmon.settings.root import Settings
from mccmon.settings.source import SourceSettings
from mccmon.settings.task import TaskSettings
from mccmon.snapshot import Snapshot, TaskSnapshot
from mccmon.sources.batch import Part, Rows
from mccmon.sources.files.cursor import read_file
from mccmon.sources.files.formats.jsonl import CutOff
from mccmon.sources.files.options import ReadOptions
from mccmon.sources.files.overlap import read_same_pairs
from mccmon.sources.files.paths import resolved
from mccmon.sources.files.watch import stamps
from mccmon.sources.kinds import open_registry
from mccmon.sources.repeats import without_repeats
from mccmon.task import Task
from mccmon.windows.window import STEPS

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_AT_ONCE = 2**16
_LARGE_FILE = 2**22
_READING = 0.3
"""The share of the time that reading takes, roughly."""
_BIASING = {"ambiguous_date", "ambiguous_number", "ambiguous_list", "ambiguous_score"}
"""Reject reasons that go by the day, the weight or the class, and so leave no fair sample."""


@dataclass(frozen=True, slots=True)
class Replay:
    snapshot: Snapshot
    notes: list[str]
    """What to know about the files before trusting the figures."""
    task: Task
    """The snapshot can recall ids only while this is kept."""


def replay(
    patterns: Sequence[str],
    settings: Settings,
    name: str,
    overrides: Overrides,
    progress: Callable[[float], None] = lambda share: None,
    tables: Sequence["pa.Table"] = (),
    remember_all: bool = False,
) -> Replay:
    """The task as it stands at the last event. `progress` is told the share that is done.

    `tables` take the place of files. With `remember_all`, pairs without an id get one, so that questions
    can find them in the join.
    """
    with open_registry(settings) as registry:
        if tables:
            inputs = [
                (f"table {number + 1}", overrides.apply(SourceSettings(file="table")))
                for number in range(len(tables))
            ]
        else:
            inputs = choose_inputs(patterns, settings.tasks[name], overrides, registry)
        sources = tuple({source.model_dump_json(): source for _, source in inputs}.values())
        task = Task(name, settings.tasks[name].model_copy(update={"sources": sources}))
        wanted, collected = Wanted(task.settings, overrides, registry), Runs()
        untimed: dict[str, None] = {}
        conventions: list[Conventions] = []
        opened = _open(inputs, task.settings, lambda share: progress(_READING * share))
        for file, source, parts in _batches(inputs, tables) if tables else opened:
            decoder = Decoder(source, task.settings, registry)
            conventions.append(decoder.conventions)
            for decoded in dated_from_below(_decode(wanted.watch(source, parts), decoder)):
                reworded = (
                    replace(each, detail=overrides.worded(each.detail)) for each in decoded.rejections
                )
                task.tally(source.label, replace(decoded, rejections=tuple(reworded)))
                collected.add(source.label, decoded.events)
                if UNTIMED in decoded.events.arrival[:1]:
                    untimed[file] = None
    files = [file for file, _ in inputs]
    if lists_in_doubt(conventions):
        raise BadInput(
            f"{_place(files)}: every list adds up to 1, so they may be one-hot or probabilities rather than "
            "batches. Set `lists` to vectors or batches."
        )
    if not (runs := collected.finish(_settled_age(task.settings))):
        raise BadInput(_why_nothing(files, task))
    notes = wanted.notes() + ([_untimed_note([*untimed])] if untimed else [])
    notes = [*map(overrides.worded, notes)]
    _count(
        _with_ids(runs) if remember_all else runs,
        task,
        lambda share: progress(_READING + (1 - _READING) * share),
    )
    return Replay(Snapshot((task.snapshot(),)), notes, task)


def _batches(
    inputs: Sequence[tuple[str, SourceSettings]], tables: Sequence["pa.Table"]
) -> Iterator[tuple[str, SourceSettings, Iterator[Part]]]:
    for (name, source), table in zip(inputs, tables, strict=True):
        batches = table.to_batches(_ROWS_AT_ONCE)
        firsts = accumulate(map(len, batches), initial=1)
        yield (
            name,
            source,
            iter([Rows(rows, name, first, NO_TIME) for rows, first in zip(batches, firsts, strict=False)]),
        )


def _settled_age(task: TaskSettings) -> int:
    """When a prediction has settled in every window, each of which ends on a whole step."""
    step = max(task.window_lengths.values(), default=DAY) // STEPS
    return task.outcomes.settle_after + step if task.outcomes.settle_after else 0


def _with_ids(runs: Sequence[Sorted]) -> list[Sorted]:
    """Random ids, in which a collision is as unlikely as between hashes."""
    random = np.random.default_rng(0)
    return [
        (
            source,
            replace(
                events,
                id=np.where(events.id == NO_ID, random.integers(1, 2**64, len(events), np.uint64), events.id),
            ),
        )
        for source, events in runs
    ]


def _open(
    inputs: Sequence[tuple[str, SourceSettings]], task: TaskSettings, progress: Callable[[float], None]
) -> Iterator[tuple[str, SourceSettings, Iterator[Part]]]:
    known = stamps(file for file, _ in inputs)
    sizes = [known[file].size if file in known else 0 for file, _ in inputs]
    done, total = 0, max(sum(sizes), 1)
    readers: defaultdict[str, list[SourceSettings]] = defaultdict(list)
    for (file, source), size in zip(inputs, sizes, strict=True):
        if source.sql and file == source.label:
            from mccmon.sources.sql import read_all

            yield file, source, _ahead(read_all(source))
            continue

        def advance(share: float, done: int = done, size: int = size) -> None:
            progress((done + share * size) / total)

        options = ReadOptions(task.limits.message_size, columns=columns_of(source, task))
        parts = read_file(file, options, advance)
        earlier = readers[resolved(file)]
        if any(read_same_pairs(source, other) for other in earlier):
            parts = (replace(part, read_before=NEVER) for part in parts)
        earlier.append(source)
        yield file, source, _ahead(parts) if size > _LARGE_FILE else parts
        done += size


def _ahead(parts: Iterator[Part]) -> Iterator[Part]:
    """Read the next batch on another core while this one is decoded."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, parts, None)
        while (part := coming.result()) is not None:
            coming = thread.submit(next, parts, None)
            yield part


def _decode(parts: Iterator[Part], decoder: Decoder) -> Iterator[Decoded]:
    now, held = wall_clock(), deque[Part]()

    def read_ahead(_: str) -> Iterator[Part]:
        """What is read ahead is held for its turn, since a pipe cannot be read twice."""
        for part in parts:
            held.append(part)
            yield part

    try:
        while (part := held.popleft() if held else next(parts, None)) is not None:
            decoded = without_repeats(decode_looking_ahead(decoder, part, read_ahead, now), part)
            for each in decoded.rejections:
                if each.reason in _BIASING:
                    raise BadInput(f"{each.place}: {each.detail}.")
            yield _as_cut_off(decoded) if isinstance(part, CutOff) else decoded
    except Unavailable as error:
        raise Failure(str(error)) from None


def _as_cut_off(decoded: Decoded) -> Decoded:
    detail = "the file ends in the middle of this line, so it is cut off. Let it be finished"
    rejections = (
        replace(each, reason="cut_off", detail=detail) if each.reason == "malformed" else each
        for each in decoded.rejections
    )
    return replace(decoded, rejections=tuple(rejections))


def _count(runs: list[Sorted], task: Task, progress: Callable[[float], None]) -> None:
    done, total = 0, sum(len(events) for _, events in runs)
    for pieces in stretches([Run.of(*run) for run in runs]):
        task.read(pieces, max(int(events.arrival[-1]) for _, events in pieces))
        done += sum(len(events) for _, events in pieces)
        progress(done / total)
    task.evaluate()


def _place(files: Sequence[str]) -> str:
    return files[0] if len(files) == 1 else f"{files[0]} and {len(files) - 1:,} more"


def _untimed_note(files: Sequence[str]) -> str:
    return (
        f"{_place(files)}: no times were found, so predictions count from the start and outcomes at the end. "
        "For time windows and alert history, name their field with `fields.timestamp`."
    )


def _why_nothing(files: Sequence[str], task: Task) -> str:
    place = _place(files)
    totals = task.intake.totals.values()
    if not (read := sum(source.messages for source in totals)):
        return f"{place}: there are no rows. Check the export."
    lines = [f"{place}: none of the {read:,} rows could be used.", *rejection_lines(task.snapshot())]
    if ignored := sum(source.ignored for source in totals):
        lines.append(f"{ignored:,} ignored: left out by `where`, or without a label yet.")
    return "\n".join([*lines, "`mccmon check --file FILE` shows how they are understood."])


def rejection_lines(task: TaskSnapshot) -> list[str]:
    return [
        f"{task.sources[each.source].rejected[each.reason]:,} rejected ({each.reason}), "
        f"such as {each.place}: {each.detail}."
        for each in task.rejections
    ]
