"""Puts stored rows in the order in which a live run would have met them, so that no label is seen early.

It is a merge sort. Each batch of rows is sorted into *runs*, which may be kept anywhere, and the runs are
merged one *stretch* of time after another.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from mccmon.base.arrays import Bools, Ints
from mccmon.events import ABSENT, NO_ID, Coded, Events

EVENTS_AT_ONCE = 2**17
_BLOCK = 2**9
"""The merge knows where in time each block of this many events begins."""
_OF_A_PREDICTION = {"model", "predicted", "score", "weight", "slices"}
_OF_AN_OUTCOME = {"model", "actual", "weight"}
_OF_A_PAIR = _OF_A_PREDICTION | _OF_AN_OUTCOME | {"time", "label_time"}


@dataclass(frozen=True, slots=True)
class Run:
    """One source's events in order of arrival."""

    source: str
    size: int
    block_starts: Ints
    read: Callable[[slice], Events]

    @classmethod
    def of(cls, source: str, events: Events, read: Callable[[slice], Events]) -> "Run":
        return cls(source, len(events), events.arrival[::_BLOCK].copy(), read)


def stretches(runs: Sequence[Run]) -> Iterator[list[tuple[str, Events]]]:
    """The runs cut at common times, earliest first. Where times tie, the order of the runs holds."""
    starts = np.concatenate([run.block_starts for run in runs])
    owners = np.repeat(np.arange(len(runs)), [len(run.block_starts) for run in runs])
    order = starts.argsort(kind="stable")
    # Shuffled rows put a piece of every run in every stretch. A block for each keeps the work linear.
    blocks = max(EVENTS_AT_ONCE // _BLOCK, len(runs))
    begun, done = np.zeros(len(runs), np.int64), np.zeros(len(runs), np.int64)
    sizes = np.array([run.size for run in runs])
    for first in range(0, len(order), blocks):
        np.add.at(begun, owners[order[first : first + blocks]], _BLOCK)
        pieces = []
        for index in np.flatnonzero(done < np.minimum(begun, sizes)).tolist():
            events = runs[index].read(slice(done[index], min(begun[index], sizes[index])))
            for next_block in order[first + blocks :][:1]:
                ties_go_first = index <= owners[next_block]
                events = events[: events.arrival.searchsorted(starts[next_block] + ties_go_first)]
            done[index] += len(events)
            pieces += [(runs[index].source, events)] if len(events) else []
        yield pieces


def by_arrival(events: Events) -> Events:
    return _pick(events, np.ones(len(events), np.bool_), events.arrival, _OF_A_PAIR)


def sorted_runs(rows: Events) -> list[Events]:
    """The rows as runs of events in order of arrival.

    A row whose label came at another time becomes two events. Without an id it waits for its label.
    """
    predicts, labels = rows.predicted.codes != ABSENT, rows.actual.codes != ABSENT
    apart = predicts & labels & (rows.id != NO_ID) & (rows.label_time != rows.time)
    whole = predicts & labels & ~apart
    runs = []
    if (wanted := predicts & ~whole).any():
        runs.append(_pick(rows, wanted, rows.time, _OF_A_PREDICTION))
    if whole.any():
        arrival = np.where(whole, np.maximum(rows.time, rows.label_time), rows.label_time)
        predicted = Coded(np.where(whole, rows.predicted.codes, ABSENT), rows.predicted.names)
        runs.append(_pick(replace(rows, predicted=predicted), labels, arrival, _OF_A_PAIR))
    elif labels.any():
        runs.append(_pick(rows, labels, rows.label_time, _OF_AN_OUTCOME))
    return runs


def _pick(events: Events, wanted: Bools, arrival: Ints, columns: Set[str]) -> Events:
    """The wanted events in order of `arrival`. Other columns take no room."""
    rows: Ints | slice = slice(None)
    if not wanted.all() or (arrival[1:] < arrival[:-1]).any():
        rows = np.flatnonzero(wanted)
        rows = rows.take(_stable_order(arrival.take(rows)))
    arrival = arrival[rows]
    none = Coded(np.broadcast_to(np.int32(ABSENT), len(arrival)), ())
    nan = np.broadcast_to(np.float32(np.nan), len(arrival))
    kept = {name: getattr(events, name)[rows] for name in columns - {"slices"}}
    if "weight" in kept and np.isnan(kept["weight"]).all():
        del kept["weight"]
    slices = tuple(column[rows] if "slices" in columns else none for column in events.slices)
    texts = None if events.id_text is None else events.id_text[rows]
    return replace(
        Events(events.id[rows], none, none, none, arrival, arrival, arrival, nan, nan, slices, texts), **kept
    )


def _stable_order(times: Ints) -> Ints:
    """Sorting plain numbers is several times faster than `argsort`, so each carries its index if it fits."""
    bits, since = len(times).bit_length(), times - times.min()
    if int(since.max()).bit_length() + bits > 63:
        return times.argsort(kind="stable")
    order: Ints = np.sort(since << bits | np.arange(len(times))) & (2**bits - 1)
    return order
