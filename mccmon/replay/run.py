"""Reads finished files into a task."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from mccmon.base.errors import BadInput, Failure, Unavailable
from mccmon.base.time import NO_TIME, wall_clock
from mccmon.decode.decoder import Decoder
from mccmon.decode.events import Decoded, Events
from mccmon.decode.timing import AmbiguousDates
from mccmon.replay.inputs import Overrides, choose_inputs
from mccmon.replay.order import UNTIMED, Run, date_untimed, runs_of, stretches
from mccmon.replay.wanted import Wanted
from mccmon.settings.root import Settings
from mccmon.snapshot import Snapshot, TaskSnapshot
from mccmon.sources.batch import Messages, Rows
from mccmon.sources.files.cursor import read_file
from mccmon.sources.files.jsonl import CutOff
from mccmon.task import Task

_SMALL_BATCH = 2**12
_READING = 0.5
"""The share of the time that reading takes, roughly."""


@dataclass(frozen=True, slots=True)
class Replay:
    snapshot: Snapshot
    notes: list[str]
    """What to know about the files before trusting the figures."""


def replay(
    patterns: Sequence[str],
    settings: Settings,
    name: str,
    overrides: Overrides,
    progress: Callable[[float], None] = lambda share: None,
) -> Replay:
    """The task as it stands at the last event. `progress` is told the share that is done."""
    registry, longest = settings.schema_registry, settings.tasks[name].limits.message_size
    inputs = choose_inputs(patterns, settings.tasks[name], overrides, registry)
    sources = tuple({source.model_dump_json(): source for _, source in inputs}.values())
    task = Task(name, settings.tasks[name].model_copy(update={"sources": sources}))
    wanted = Wanted(task.settings, overrides, registry)
    sizes = [Path(file).stat().st_size + 1 for file, _ in inputs]
    runs: list[Run] = []
    untimed: dict[str, None] = {}
    done, total = 0, sum(sizes)
    for (file, source), size in zip(inputs, sizes, strict=True):

        def advance(share: float, done: int = done, size: int = size) -> None:
            progress(_READING * (done + share * size) / total)

        with closing(Decoder(source, task.settings, registry)) as decoder:
            for decoded in _decode(wanted.watch(source, read_file(file, longest, NO_TIME, advance)), decoder):
                task.tally(source.label, decoded)
                runs += ((source.label, run) for run in runs_of(decoded.events))
                if len(decoded.events) and decoded.events.arrival[0] == UNTIMED:
                    untimed[file] = None
        done += size
    if not runs:
        raise BadInput(_why_nothing([file for file, _ in inputs], task))
    notes = wanted.verdict() + ([_untimed_note([*untimed])] if untimed else [])
    _count(date_untimed(_merge_small(runs)), task, lambda share: progress(_READING + (1 - _READING) * share))
    return Replay(Snapshot((task.snapshot(),)), notes)


def _decode(parts: Iterable[Messages | Rows], decoder: Decoder) -> Iterator[Decoded]:
    """Dates such as 04/05 wait for a later row to show whether the day or the month comes first."""
    now, doubt = wall_clock(), None
    held: list[Messages | Rows] = []
    for part in parts:
        held.append(part)
        try:
            if len(held) > 1:
                decoder.decode(part, now)
            while held:
                decoded = decoder.decode(held[0], now)
                yield _as_cut_off(decoded) if isinstance(held.pop(0), CutOff) else decoded
        except AmbiguousDates as error:
            doubt = error
        except Unavailable as error:
            raise Failure(str(error)) from None
    if held and doubt:
        raise doubt


def _as_cut_off(decoded: Decoded) -> Decoded:
    detail = "the file ends in the middle of this line, so it is cut off. Let it be finished"
    rejections = (
        replace(each, reason="cut_off", detail=detail) if each.reason == "malformed" else each
        for each in decoded.rejections
    )
    return replace(decoded, rejections=tuple(rejections))


def _merge_small(runs: list[Run]) -> list[Run]:
    """So that thousands of small files cost no more than one large one."""
    merged: list[Run] = []
    for (source, small), group in groupby(runs, lambda run: (run[0], len(run[1]) < _SMALL_BATCH)):
        if small:
            events = Events.concat([events for _, events in group])
            merged.append((source, events[events.arrival.argsort(kind="stable")]))
        else:
            merged += group
    return merged


def _count(runs: list[Run], task: Task, progress: Callable[[float], None]) -> None:
    done, total = 0, sum(len(events) for _, events in runs)
    for pieces in stretches(runs):
        task.read(pieces, max(int(events.arrival[-1]) for _, events in pieces))
        done += sum(len(events) for _, events in pieces)
        progress(done / total)
    task.look()


def _place(files: Sequence[str]) -> str:
    return files[0] if len(files) == 1 else f"{files[0]} and {len(files) - 1:,} more"


def _untimed_note(files: Sequence[str]) -> str:
    return (
        f"{_place(files)}: no times were found, so predictions count from the start and outcomes at the end. "
        "For time windows and alert history, name their field with --timestamp."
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
