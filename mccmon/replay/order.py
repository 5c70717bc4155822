"""Puts rows in the order in which a live run would have met them, so that no label is seen early."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mccmon.base.arrays import Bools, Ints
from mccmon.decode.events import ABSENT, NO_ID, Coded, Events

UNTIMED = 0
"""The time that decoding gives a row when no row before it has one."""
_EVENTS_AT_ONCE = 2**17
_MOST_STRETCHES = 256
"""Shuffled rows put a piece of every run in every stretch, so this keeps the work linear."""
_SAMPLE_EVERY = 256

Run = tuple[str, Events]
"""Events in order of arrival, with the name of their source."""


def runs_of(rows: Events) -> list[Events]:
    """A row whose label came at another time becomes two events. Without an id it waits for its label."""
    predicts, labels = rows.predicted.codes != ABSENT, rows.actual.codes != ABSENT
    apart = predicts & labels & (rows.id != NO_ID) & (rows.label_time != rows.time)
    whole = predicts & labels & ~apart
    predictions = replace(rows, actual=_only(rows.actual, np.zeros_like(apart)), arrival=rows.time)
    arrival = np.where(whole, np.maximum(rows.time, rows.label_time), rows.label_time)
    outcomes = replace(rows, predicted=_only(rows.predicted, whole), arrival=arrival)
    return [
        _sorted(events, wanted)
        for events, wanted in ((predictions, predicts & ~whole), (outcomes, labels))
        if wanted.any()
    ]


def _only(column: Coded, rows: Bools) -> Coded:
    if not rows.any():
        return Coded(np.broadcast_to(np.int32(ABSENT), len(rows)), ())
    return Coded(np.where(rows, column.codes, ABSENT), column.names)


def _sorted(events: Events, wanted: Bools) -> Events:
    if wanted.all() and (events.arrival[:-1] <= events.arrival[1:]).all():
        return events
    rows = np.flatnonzero(wanted)
    return events[rows.take(events.arrival.take(rows).argsort(kind="stable"))]


def date_untimed(runs: Sequence[Run]) -> list[Run]:
    """Beside files that have times, predictions without one come first, and outcomes last."""
    timed = [e.arrival[e.arrival.searchsorted(UNTIMED, "right") :] for _, e in runs]
    ends = [int(times[end]) for times in timed if len(times) for end in (0, -1)]
    first, last = min(ends, default=UNTIMED), max(ends, default=UNTIMED)

    def dated(events: Events) -> Events:
        if events.arrival[0] != UNTIMED or not ends:
            return events
        labels = events.actual.codes != ABSENT
        events = replace(
            events,
            time=_or(events.time, first),
            label_time=_or(events.label_time, last),
            arrival=_or(events.arrival, np.where(labels, last, first)),
        )
        return _sorted(events, np.ones_like(labels))

    return [(source, dated(events)) for source, events in runs]


def _or(times: Ints, otherwise: Ints | int) -> Ints:
    return np.where(times == UNTIMED, otherwise, times)


def stretches(runs: Sequence[Run]) -> Iterator[list[Run]]:
    """The runs cut at common times, earliest first. Where times tie, the order of the runs holds."""
    sample = np.sort(np.concatenate([events.arrival[::_SAMPLE_EVERY] for _, events in runs]))
    every = max(_EVENTS_AT_ONCE // _SAMPLE_EVERY, len(sample) // _MOST_STRETCHES)
    cuts = np.unique(sample[every::every])
    bounds = [[0, *events.arrival.searchsorted(cuts).tolist(), len(events)] for _, events in runs]
    for index in range(len(cuts) + 1):
        pieces = [
            (source, events[at[index] : at[index + 1]])
            for (source, events), at in zip(runs, bounds, strict=True)
            if at[index] < at[index + 1]
        ]
        if len({int(events.arrival[end]) for _, events in pieces for end in (0, -1)}) == 1:
            yield from ([piece] for piece in pieces)  # All at one time, and perhaps all that there is.
        elif pieces:
            yield pieces
