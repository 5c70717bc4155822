"""Counts each observation in its series, and has series scanned as the observations' own time passes.

Whatever is rare is left to Python: the kernel stops, and is called again from the same observation. So
nothing depends on where a batch ends, or on when the alerts are evaluated.
"""

from typing import Any

from mccmon.alerts.drift.kernels.buckets import TOO_OLD, advance, slot_of
from mccmon.alerts.drift.kernels.normal import take_normal
from mccmon.alerts.drift.kernels.records import (
    BY_LABEL,
    BY_PREDICTION,
    CALM,
    CORRECT,
    DAILY,
    DAY,
    FALL,
    FIRST_SLICE,
    FOLLOWS,
    FOUR_HOURLY,
    HOUR,
    HOURLY,
    MISSED,
    MISTAKEN,
    MODEL,
    MOST_CLASSES,
    NORMAL,
    OVERTURNED,
    PREDICTIONS,
    SQUARES,
    TASK,
    UNWATCHED,
    WIDTHS,
    Arrays,
)
from mccmon.alerts.drift.kernels.scan import scan
from mccmon.base.arrays import Floats, Ints, Records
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
        for row in range(0 if watch.shares and ended < HOURLY else len(arrays.series)):  # Shares go by days.
            series = arrays.series[row]
            if series.corrected:
                take_normal(arrays, row)
            # The more series there are of a kind, the more trials a bucket must hold to be worth a scan.
            trials = min(4 * watch.tries[min(series.kind, FIRST_SLICE)], 200)
            least = 1 if ended >= FOUR_HOURLY else trials * max(arrays.series[series.reference].variance, 1)
            is_due = series.pairs - series.scanned[ended] >= least
            for tier in range(ended + 1):
                series.scanned[tier] = series.pairs
            if is_due:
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
def _add(series: Any, buckets: Floats, slot: int, dating: int, seen: Any, watch: Any) -> None:
    predicted, shares, series.touched[slot] = seen.predicted % MOST_CLASSES, watch.shares, True
    if seen.actual == NONE and not shares:
        buckets[slot, dating, predicted, PREDICTIONS] += seen.weight
        return
    is_wrong = seen.actual != seen.predicted and not shares
    buckets[slot, dating, predicted, SQUARES] += seen.square
    buckets[slot, dating, predicted, MISTAKEN if is_wrong else CORRECT] += seen.weight
    if is_wrong:
        buckets[slot, dating, seen.actual % MOST_CLASSES, MISSED] += seen.weight
    elif seen.count < 0:
        buckets[slot, dating, predicted, OVERTURNED] -= seen.weight * (watch.now - seen.time // watch.tick)


@step
def _count(arrays: Arrays, row: int, seen: Any, tick: int, made: int, silenced: bool) -> None:
    series, watch, buckets = arrays.series[row], arrays.watch[0], arrays.buckets[row]
    series.first, series.changed = min(series.first, made), True
    if made > series.last:
        series.pause = max(series.pause, watch.busy - series.last_busy)
        series.last_busy, series.last = watch.busy, made
    if silenced:
        return
    if series.now < watch.now - watch.now % HOUR:  # Between its scans a series' clock may stand for an hour.
        advance(arrays, row, watch.now)
    slot, has_fallen = slot_of(tick, series.now), series.state != CALM
    if slot != TOO_OLD and made >= series.counts_from and tick - made <= watch.backfill_after:
        series.pairs += abs(seen.count) * (seen.actual != NONE or watch.shares)
        _add(series, buckets, slot, BY_LABEL, seen, watch)
        if has_fallen and tick >= series.onset:
            _add(series, buckets, FALL, BY_LABEL, seen, watch)
        if series.normal_from <= tick < series.normal_from + round(series.days * DAY):
            _add(series, buckets, NORMAL, BY_LABEL, seen, watch)
            series.corrected = True
    slot = slot if made == tick else slot_of(made, series.now)
    if slot != TOO_OLD:
        _add(series, buckets, slot, BY_PREDICTION, seen, watch)
    if has_fallen and made >= series.since:
        _add(series, buckets, FALL, BY_PREDICTION, seen, watch)


@step
def _lacks_room(arrays: Arrays, seen: Any, values: Ints) -> bool:
    widest = max(seen.predicted % MOST_CLASSES, seen.actual % MOST_CLASSES * (seen.actual != NONE))
    lacks = widest >= arrays.sums.shape[1] or not arrays.rows[MODEL, seen.model]
    for column in range(len(arrays.rows) - FIRST_SLICE):
        lacks |= values[column] != NONE and not arrays.rows[FIRST_SLICE + column, values[column]]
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
        if _lacks_room(arrays, seen, slices[index]):
            return index, NEEDS_ROOM
        made = tick if seen.predicted_at == seen.time else min(seen.predicted_at // watch.tick, tick)
        watch.unscanned, model = 0, arrays.rows[MODEL, seen.model]
        if made > watch.latest:
            watch.busy, watch.latest = watch.busy + min(made - watch.latest, HOUR), made
        if seen.whole and seen.actual != NONE and seen.count > 0:
            delays, term = (
                watch.new_delays[seen.actual % MOST_CLASSES, int(seen.actual != seen.predicted)],
                1.0,
            )
            for power in range(3):
                delays[power] += seen.count * term
                term *= tick - made
        own = arrays.series[max(model, TASK)]
        for kind in range(len(arrays.rows)):
            if kind >= FIRST_SLICE:
                value = slices[index, kind - FIRST_SLICE]
                row = UNWATCHED if value == NONE else arrays.rows[kind, value]
            else:
                row = UNWATCHED if not seen.whole else model if kind == MODEL else TASK
            if row != UNWATCHED and (kind == MODEL or not own.shadow):
                _count(arrays, row, seen, tick, made, own.silenced)
    return len(records), DONE
