"""Counts each observation in its series, and has series scanned as the observations' own time passes.

Whatever is rare is left to Python: the kernel stops, and is called again from the same observation. So
nothing depends on where a batch ends, or on when the alerts are evaluated.
"""

from typing import Any

from mccmon.alerts.drift.kernels.buckets import TOO_OLD, advance, slot_of
from mccmon.alerts.drift.kernels.records import (
    BY_LABEL,
    BY_PREDICTION,
    CALM,
    CORRECT,
    CORRECT_SQUARES,
    DAILY,
    FALL,
    FIRST_SLICE,
    FOLLOWS,
    FOUR_HOURLY,
    HOUR,
    HOURLY,
    MISSED,
    MISTAKEN,
    MISTAKEN_SQUARES,
    MODEL,
    MOST_CLASSES,
    PREDICTIONS,
    TASK,
    UNWATCHED,
    WIDTHS,
    Arrays,
)
from mccmon.alerts.drift.kernels.scan import scan
from mccmon.base.arrays import Ints, Records
from mccmon.base.jit import loop, step
from mccmon.join.records import NONE

DONE, NEEDS_ROOM, NEEDS_ATTENTION = range(3)


@loop
def pass_time(arrays: Arrays, until: int) -> bool:
    """Move on to this tick. Returns True if it stopped on the way, for a signal or to wake Python."""
    watch = arrays.watch[0]
    while watch.unscanned <= DAILY:
        width = WIDTHS[watch.unscanned]
        now = (watch.now // width + 1) * width
        if now > until:
            break
        ended = watch.unscanned
        while ended < DAILY and now % WIDTHS[ended + 1] == 0:
            ended += 1
        watch.now, watch.ended, watch.unscanned = now, ended, ended + 1
        stop = ended >= watch.wake
        for row in range(0 if watch.shares and ended < HOURLY else watch.rows):  # Shares go by whole days.
            series = arrays.series[row]
            if series.pairs - series.scanned[ended] >= (1 if ended >= FOUR_HOURLY else series.step):
                series.scanned[: ended + 1] = series.pairs
                series.changed = True
                advance(arrays, row, now)
                if series.state != FOLLOWS:
                    scan(arrays, row, ended)
                    stop |= series.signal > 0
        if stop:
            return True
    watch.now = max(watch.now, until)
    return False


@step
def _add(arrays: Arrays, row: int, slot: int, dating: int, seen: Any, actual: int, predicted: int) -> None:
    arrays.filled[row, slot] = arrays.touched[row, slot] = True
    if seen.actual == NONE:
        arrays.buckets[row, slot, dating, predicted, PREDICTIONS] += seen.weight
    if actual == NONE:
        return
    if seen.actual == seen.predicted or seen.actual == NONE:
        arrays.buckets[row, slot, dating, predicted, CORRECT] += seen.weight
        arrays.buckets[row, slot, dating, predicted, CORRECT_SQUARES] += seen.square
    else:
        arrays.buckets[row, slot, dating, actual, MISSED] += seen.weight
        arrays.buckets[row, slot, dating, predicted, MISTAKEN] += seen.weight
        arrays.buckets[row, slot, dating, predicted, MISTAKEN_SQUARES] += seen.square


@step
def _note_prediction(arrays: Arrays, row: int, made: int) -> None:
    series = arrays.series[row]
    series.first, series.changed = min(series.first, made), True
    if made > series.last:
        busy = arrays.watch[0].busy
        series.pause, series.last_busy, series.last = max(series.pause, busy - series.last_busy), busy, made


@step
def _count(arrays: Arrays, row: int, seen: Any, tick: int, made: int, actual: int, predicted: int) -> None:
    series, watch = arrays.series[row], arrays.watch[0]
    if series.now < watch.now - watch.now % HOUR:  # Between its scans a series' clock may stand for an hour.
        advance(arrays, row, watch.now)
    slot, fallen = slot_of(tick, series.now), series.state != CALM
    if slot != TOO_OLD and made >= series.counts_from and tick - made <= watch.backfill_after:
        series.pairs += seen.count * (actual != NONE)
        _add(arrays, row, slot, BY_LABEL, seen, actual, predicted)
        if fallen and tick >= series.onset:
            _add(arrays, row, FALL, BY_LABEL, seen, actual, predicted)
    if not watch.shares:
        slot = slot if made == tick else slot_of(made, series.now)
        if slot != TOO_OLD:
            _add(arrays, row, slot, BY_PREDICTION, seen, actual, predicted)
        if fallen and made >= series.since:
            _add(arrays, row, FALL, BY_PREDICTION, seen, actual, predicted)


@step
def _lacks_room(arrays: Arrays, seen: Any, slices: Ints, index: int, widest: int) -> bool:
    lacks = widest >= len(arrays.scaled) or not arrays.rows[MODEL, seen.model]
    for column in range(len(arrays.rows) - FIRST_SLICE):
        lacks |= (
            slices[index, column] != NONE and not arrays.rows[FIRST_SLICE + column, slices[index, column]]
        )
    return bool(lacks)


@loop
def count(arrays: Arrays, records: Records, slices: Ints, start: int, clock: int) -> tuple[int, int]:
    """Returns the observation that it stopped before, and why. None counts as later than the `clock`."""
    watch = arrays.watch[0]
    for index in range(start, len(records)):
        seen = records[index]
        if watch.shares and (seen.actual != NONE or not seen.whole):
            continue
        tick = min(seen.time, clock) // watch.tick
        if tick > watch.now and pass_time(arrays, tick):
            return index, NEEDS_ATTENTION
        made = tick if seen.predicted_at == seen.time else min(seen.predicted_at // watch.tick, tick)
        predicted, is_pair = seen.predicted % MOST_CLASSES, seen.actual != NONE
        actual = seen.actual % MOST_CLASSES if is_pair else predicted if watch.shares else NONE
        if _lacks_room(arrays, seen, slices, index, max(predicted, actual * is_pair)):
            return index, NEEDS_ROOM
        watch.unscanned, model = 0, arrays.rows[MODEL, seen.model]
        if made > watch.latest:
            watch.busy, watch.latest = watch.busy + min(made - watch.latest, HOUR), made
        if seen.whole:
            for power in range(3 * is_pair):
                delays = arrays.delays[actual, int(seen.actual != seen.predicted)]
                delays.today[power] += seen.count * float(tick - made) ** power
        own = arrays.series[max(model, 0)]
        for kind in range(len(arrays.rows)):
            if kind >= FIRST_SLICE:
                value = slices[index, kind - FIRST_SLICE]
                row = UNWATCHED if value == NONE else arrays.rows[kind, value]
            else:
                row = UNWATCHED if not seen.whole else model if kind == MODEL else TASK
            if row != UNWATCHED and (kind == MODEL or not own.shadow):
                _note_prediction(arrays, row, made)
                if not own.silenced:
                    _count(arrays, row, seen, tick, made, actual, predicted)
    return len(records), DONE
