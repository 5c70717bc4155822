"""Reads finished files into a task."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mccmon.base.errors import BadInput
from mccmon.base.second_core import ahead
from mccmon.base.text import listing
from mccmon.base.time import DAY
from mccmon.counting import Parts
from mccmon.decode.fields.batches import lists_in_doubt
from mccmon.events import NO_ID, Decoded, Events
from mccmon.order import stretches
from mccmon.replay.dating import Dating
from mccmon.replay.inputs import Overrides, choose_inputs
from mccmon.replay.reading import Reading
from mccmon.replay.trailing import TrailingLearned
from mccmon.replay.wanted import Wanted
from mccmon.settings.root import Settings
from mccmon.settings.source import SourceSettings
from mccmon.settings.task import TaskSettings
from mccmon.snapshot import Snapshot, TaskSnapshot
from mccmon.sources.kinds import open_registry
from mccmon.state.spill import Spill
from mccmon.task import Task
from mccmon.windows.window import STEPS

if TYPE_CHECKING:
    import pyarrow as pa

_READING = 0.2
"""The share of the time that reading takes, roughly."""
_WORTH_TRAILING = 2**19
"""With so many events, the learned alerts run on another core."""
_MEMORY_SHARE = 4
"""Events that wait to be counted go to disk once they take this part of `join.max_memory`."""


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
    limits, in_memory = settings.tasks[name].limits, settings.tasks[name].join.max_memory // _MEMORY_SHARE
    with open_registry(settings) as registry, closing(Spill(None, limits, in_memory)) as spill:
        if tables:
            source = overrides.apply(SourceSettings(file="table"))
            inputs = [(f"table {number + 1}", source) for number in range(len(tables))]
        else:
            inputs = choose_inputs(patterns, settings.tasks[name], overrides, registry)
        files, sources = [file for file, _ in inputs], {each.model_dump_json(): each for _, each in inputs}
        task = Task(name, settings.tasks[name].model_copy(update={"sources": (*sources.values(),)}))
        wanted, dating = Wanted(task.settings, overrides, registry), Dating(spill)
        reading = Reading(task.settings, registry, wanted)
        from_files = reading.files(inputs, lambda share: progress(_READING * share))
        for (file, source), batches in zip(
            inputs, reading.tables(inputs, tables) if tables else from_files, strict=True
        ):
            dating.add(file, source.label, _tallied(batches, source.label, task, overrides))
        if lists_in_doubt(reading.conventions):
            raise BadInput(
                f"{listing(files, 1)}: every list adds up to 1, so they may be one-hot or probabilities "
                "rather than batches. Set `lists` to vectors or batches."
            )
        if not (runs := dating.runs()):
            raise BadInput(_why_nothing(files, task))
        notes = wanted.notes() + ([_untimed_note(dating)] if dating.untimed_files else [])
        # If no event has a time, none will pass either, and so predictions start out as settled.
        age = _settled_age(task.settings) if dating.timeless else 0
        prepared = ahead(_prepared(stretches(runs), age, remember_all))
        _count(prepared, sum(run.size for run in runs), task, progress)
    return Replay(Snapshot((task.snapshot(),)), [*map(overrides.worded, notes)], task)


def _count(stretches: Iterable[Parts], events: int, task: Task, progress: Callable[[float], None]) -> None:
    done, board = 0, task.alerting.board
    board.learned = learned = TrailingLearned(task.counts, board.note)
    # Thresholds need the learned alerts as they go, to ask them what a backfill is.
    trailing = learned.trailing if events >= _WORTH_TRAILING and not task.settings.alerts else nullcontext
    for pieces in stretches:
        with trailing():
            task.read(pieces, max(int(piece.arrival[-1]) for _, piece in pieces))
        done += sum(len(piece) for _, piece in pieces)
        progress(_READING + (1 - _READING) * done / events)
    task.evaluate()


def _tallied(batches: Iterable[Decoded], source: str, task: Task, overrides: Overrides) -> Iterator[Events]:
    for decoded in batches:
        reworded = (replace(each, detail=overrides.worded(each.detail)) for each in decoded.rejections)
        task.tally(source, replace(decoded, rejections=tuple(reworded)))
        yield decoded.events


def _settled_age(task: TaskSettings) -> int:
    """When a prediction has settled in every window, each of which ends on a whole step."""
    step = max(task.window_lengths.values(), default=DAY) // STEPS
    return task.outcomes.settle_after + step if task.outcomes.settle_after else 0


def _prepared(stretches: Iterable[Parts], age: int, with_ids: bool) -> Iterator[Parts]:
    """Made older by `age`. Missing ids become random, so a collision is as unlikely as between hashes."""
    random = np.random.default_rng(0)

    def prepared(events: Events) -> Events:
        if with_ids and (missing := events.id == NO_ID).any():
            events = replace(
                events, id=np.where(missing, random.integers(1, 2**64, len(events), np.uint64), events.id)
            )
        return replace(events, time=events.time - age) if age else events

    return ([(source, prepared(events)) for source, events in pieces] for pieces in stretches)


def _untimed_note(dating: Dating) -> str:
    effect = (
        "every time window holds all pairs"
        if dating.timeless
        else "an outcome there counts at its prediction's time, and a prediction at the start"
    )
    return (
        f"{listing([*dating.untimed_files], 1)}: no times were found, so {effect}. "
        "If a field does hold them, name it with `fields.timestamp`."
    )


def _why_nothing(files: Sequence[str], task: Task) -> str:
    place = listing(files, 1)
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
