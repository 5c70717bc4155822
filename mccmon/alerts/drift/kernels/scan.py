"""The test: is some window that ends now surely under normal, or surely back?

It is a window-limited generalised likelihood ratio test (Lai, 1995), on windows that grow geometrically as in
ADWIN (Bifet and Gavaldà, 2007). The binomial likelihood is a quasi-likelihood (Wedderburn, 1974): its
variance is that of chance, widened by how far healthy windows of the same length strayed.
"""

from math import cos, log, sqrt
from typing import Any

from mccmon.alerts.drift.kernels.buckets import FIRST_SLOTS, add, add_between
from mccmon.alerts.drift.kernels.measures import TRAFFIC_CHANGE, TRIALS, VALUE, angle, distance, read, totals
from mccmon.alerts.drift.kernels.records import (
    BY_LABEL,
    CALM,
    DAILY,
    DAY,
    FALL,
    FIRST_SLICE,
    FOUR_HOURLY,
    HOUR,
    HOURLY,
    LEADS,
    LENGTHS,
    NO_SKILL,
    RINGS,
    TASK,
    WEEK,
    WIDTHS,
    Arrays,
)
from mccmon.base.arrays import Floats, Ints
from mccmon.base.jit import loop, step

SUSPICIOUS, RECOVERED = 2.0, 4.0
"""In standard deviations."""
LEAST_TRIALS = 20
LEAST_LOSS, LEAST_RECALL_LOSS, LEAST_SHIFT = 0.05, 0.4, 0.2
"""The share of what is at stake that must be lost: of MCC, of a class's pairs, and of a predicted share."""
FIRST_WEEK_LOSS = 0.4
"""Until a normal holds a weekend, a smaller loss may be just that."""
LASTING_LOSS = 0.4
LEAST_SKILL, GUESSING = 0.1, 0.03
"""`no_skill` needs an MCC that is surely under the first, and measured under the second."""

_WINDOW, _OTHER = range(2)


@loop
def has_left(arrays: Arrays, row: int) -> bool:
    """Whether others have gone on predicting for far longer than this series ever paused."""
    series = arrays.series[row]
    return bool(row != TASK and arrays.watch[0].busy - series.last_busy > 3 * max(series.pause, HOUR))


@loop
def expected(arrays: Arrays, row: int, measure: int, level: float) -> float:
    """A level of the series' reference, less what a new model is allowed because the task's models differ."""
    if arrays.series[row].reference == row or not arrays.measures[row, measure].allowance:
        return level
    return (1 - cos(max(angle(level) - arrays.measures[row, measure].allowance, 0.0))) / 2


@loop
def least_loss(arrays: Arrays, normal: Any, measure: int) -> float:
    least = LEAST_SHIFT if arrays.watch[0].shares else LEAST_RECALL_LOSS if measure else LEAST_LOSS
    return float(normal.stake * (least if normal.days >= 7 else max(1.5 * least, FIRST_WEEK_LOSS)))


@step
def _rung(length: int) -> int:
    rung = 0
    while rung + 1 < len(LENGTHS) and LENGTHS[rung + 1] <= length:
        rung += 1
    return rung


@step
def _is_enough(normal: Any, trials: float) -> bool:
    return bool(trials >= LEAST_TRIALS * normal.dispersion[0])


@loop
def variance(arrays: Arrays, normal: Any, measure: int, trials: float, length: int, change: float) -> float:
    """Of the angle of a window of this size, which differs from another by `change`."""
    rung, chance = _rung(length), 1 / trials
    dispersed = normal.dispersion[rung] * chance
    # However much MCC wanders, it does not lose 40% for two weeks, or 72% for one. Nor does a class vanish.
    beyond_wander = LASTING_LOSS * max(1.0, 2 * WEEK / length) ** 0.85 * normal.stake
    if arrays.watch[0].shares:
        beyond_wander = max(beyond_wander, 0.9 * normal.normal)
    if length >= 4 * DAY and change > beyond_wander and (measure == 0 or arrays.watch[0].shares):
        return float(dispersed + normal.dispersion[DAILY] / normal.trials)
    return float(max(dispersed, chance + normal.excess[rung]) + normal.wander[rung] + normal.doubt)


@loop
def shortfall(
    arrays: Arrays, row: int, measure: int, readings: Floats, length: int, leniency: float
) -> float:
    """By how many standard deviations a window is under normal. 0 if it has lost too little to matter."""
    normal = arrays.measures[arrays.series[row].reference, measure]
    value, trials = readings[measure, VALUE], readings[measure, TRIALS]
    if not normal.stake or not _is_enough(normal, trials) or value >= normal.normal:
        return 0.0
    level = expected(arrays, row, measure, normal.normal)
    if level - value < leniency * least_loss(arrays, normal, measure):
        return 0.0
    spread = variance(arrays, normal, measure, trials, length, level - value)
    # A change of traffic is the task's matter, and only if it lasts.
    if row != TASK or measure or length < WEEK:
        spread += readings[measure, TRAFFIC_CHANGE] * max(0.25, 4 / normal.days)
    if normal.days < 7 and length < 4 * DAY and leniency >= 1:  # It must be surely worse than a weekend.
        level -= FIRST_WEEK_LOSS / 2 * normal.stake
    squared = distance(value, level) / spread
    # Each class is one more try.
    tries = len(readings) if len(arrays.scaled) > 2 and (measure or arrays.watch[0].shares) else 1
    return sqrt(max(squared - 2 * log(tries), 0.0))


@loop
def shortfalls(
    arrays: Arrays, rows: Ints, readings: Floats, lengths: Ints, leniency: float, found: Floats
) -> None:
    for index, row in enumerate(rows):
        for measure in range(readings.shape[1]):
            found[index, measure] = shortfall(arrays, row, measure, readings[index], lengths[index], leniency)


@loop
def _behind_neighbours(arrays: Arrays, row: int, edge: int, length: int) -> float:
    """By how many standard deviations a new model's window is under that of the models beside it."""
    normal, own, others = arrays.measures[TASK, 0], arrays.readings[_WINDOW, 0], arrays.sums[_OTHER]
    series = arrays.series[row]
    if series.reference == row or arrays.watch[0].shares or own[TRIALS] < LEAST_TRIALS:
        return 0.0
    if length < 4 * HOUR or edge % HOUR:  # Two series agree only on the edges of hours.
        return 0.0
    others[:] = 0
    start = max(edge, series.first // HOUR * HOUR)
    add_between(arrays, TASK, BY_LABEL, start, edge + length, others)
    add(others, arrays.sums[_WINDOW], series.shadow - 1.0)
    read(arrays, TASK, others, arrays.readings[_OTHER])
    value, trials = arrays.readings[_OTHER, 0, VALUE], arrays.readings[_OTHER, 0, TRIALS]
    level, enough = expected(arrays, row, 0, value), _is_enough(normal, min(trials / 4, own[TRIALS]))
    if not enough or level - own[VALUE] < 2 * least_loss(arrays, normal, 0):
        return 0.0
    # They meet the same weather, so most of the wander cancels.
    wander = (normal.excess[_rung(length)] + own[TRAFFIC_CHANGE]) / 4
    chance = 1.25 * normal.dispersion[DAILY] * (1 / own[TRIALS] + 1 / trials)
    return sqrt(distance(own[VALUE], level) / (chance + wander))


@loop
def _test_fall(arrays: Arrays, row: int, edge: int, length: int) -> None:
    series, readings, watch = arrays.series[row], arrays.readings[_WINDOW], arrays.watch[0]
    # Short windows come oftener, and a variance from few days is itself unsure.
    bound = watch.bound[min(series.kind, FIRST_SLICE)] + 2 * log(max(DAY / 2 / length, 1.0))
    bound *= 1 + 6 / arrays.measures[series.reference, 0].days ** 2
    surest, found = _behind_neighbours(arrays, row, edge, length), 0
    for measure in range(len(readings)):
        sureness = shortfall(arrays, row, measure, readings, length, 1.0)
        if sureness > surest:
            surest, found = sureness, measure
    if surest**2 <= bound or surest <= series.signal:
        return
    if not series.selective:  # Review may have turned selective today, so the adjusted window must agree.
        series.selective = True
        read(arrays, row, arrays.sums[_WINDOW], readings)
        adjusted = shortfall(arrays, row, found, readings, length, 1.0)
        agrees = max(adjusted, _behind_neighbours(arrays, row, edge, length)) ** 2 > bound
        series.selective = False
        if not agrees:
            return
    series.signal, series.edge, series.measure = surest, edge, found


@loop
def _test_skill(arrays: Arrays, row: int, edge: int, length: int) -> None:
    """For a series without a normal: is MCC surely that of a guess, or else surely above?"""
    series, (weight, unit) = arrays.series[row], totals(arrays.sums[_WINDOW])
    mcc, trials = 2 * arrays.readings[_WINDOW, 0, VALUE] - 1, arrays.readings[_WINDOW, 0, TRIALS]
    spread = sqrt(max(arrays.measures[row, 0].dispersion[DAILY], 1.0) / max(min(trials, weight / unit), 1e-9))
    if series.state == LEADS:
        found = mcc - RECOVERED * spread > LEAST_SKILL / 2
    else:
        age, upper = series.now - max(edge, series.first), mcc + 3 * spread
        found = (age >= WEEK and mcc < GUESSING and upper < LEAST_SKILL) or (
            age >= 2 * DAY and upper < -LEAST_SKILL
        )
    if found and trials * series.diversity >= LEAST_TRIALS and not series.signal:
        series.signal, series.edge, series.measure = RECOVERED, edge, NO_SKILL


@loop
def _test_recovery(arrays: Arrays, row: int, edge: int, length: int) -> None:
    series, readings = arrays.series[row], arrays.readings[_WINDOW]
    lead = series.measure
    normal = arrays.measures[series.reference, lead]
    value, trials = readings[lead, VALUE], readings[lead, TRIALS]
    if not _is_enough(normal, trials) or length < min((edge - series.onset) // 4, DAY) or series.signal:
        return
    before = arrays.sums[_OTHER]
    before[:] = 0
    add(before, arrays.buckets[row, FALL, BY_LABEL], 1)
    add(before, arrays.sums[_WINDOW], -1)
    read(arrays, row, before, arrays.readings[_OTHER])
    low, low_trials = arrays.readings[_OTHER, lead, VALUE], arrays.readings[_OTHER, lead, TRIALS]
    level = expected(arrays, row, lead, normal.normal)
    reached, both = min(value, level), 1 / (1 / trials + 1 / max(low_trials, 1e-9))
    rise = sqrt(distance(low, reached) / variance(arrays, normal, lead, both, length, reached - low))
    risen = level - value < (level - low) / 4 and rise > RECOVERED
    # A fall that was slight, or only chance, leaves nothing to rise from.
    at_least = angle(value) - sqrt(variance(arrays, normal, lead, trials, length, 0.0))
    is_long = length >= max(WEEK, series.opened - series.onset)
    faded = is_long and at_least > angle(level - least_loss(arrays, normal, lead) / 2)
    if not (risen or faded):
        return
    lowest = _behind_neighbours(arrays, row, edge, length)
    for measure in range(len(readings)):
        lowest = max(lowest, shortfall(arrays, row, measure, readings, length, 1.0))
    if lowest < SUSPICIOUS:
        series.signal, series.edge = RECOVERED, edge


@loop
def _note_straying(arrays: Arrays, row: int, tier: int) -> None:
    """Learn how far a bucket lies from the day before it. A step in the level hardly enters that.

    For the tier of days, note the last 24 hours as that day.
    """
    sums, readings = arrays.sums[_WINDOW], arrays.readings[_WINDOW]
    sums[:] = 0
    now = arrays.series[row].now
    add_between(arrays, row, BY_LABEL, now - WIDTHS[tier], now, sums)
    weight, unit = totals(sums)
    if weight < unit * LEAST_TRIALS / 2:
        return
    read(arrays, row, sums, readings)
    for measure in range(len(readings)):
        recent, strayed = arrays.measures[row, measure].recent, arrays.measures[row, measure].strayed
        trials = readings[measure, TRIALS]
        if trials < LEAST_TRIALS:
            continue
        if tier == DAILY:
            recent[VALUE], recent[TRIALS] = readings[measure, VALUE], trials
        elif recent[TRIALS]:
            square = distance(readings[measure, VALUE], recent[VALUE])
            chance = 1 / trials + 1 / recent[TRIALS]
            for column, amount in enumerate((1.0, square, square / chance, chance)):
                strayed[tier, column] += amount


@step
def _is_worth_a_test(arrays: Arrays, length: int, tested: float) -> bool:
    """Long windows are whole weeks, in which weekends cancel. Others must be clearly larger than the last."""
    weight, unit = totals(arrays.sums[_WINDOW])
    if weight < unit * LEAST_TRIALS / 2 or length < max(1, arrays.watch[0].shares * DAY):
        return False
    return length % WEEK < DAY if length >= WEEK else weight >= 1.15 * tested


@loop
def _test_windows(arrays: Arrays, row: int, start: int, widest: int) -> None:
    series, window = arrays.series[row], arrays.sums[_WINDOW]
    has_normal = arrays.measures[series.reference, 0].days > 0
    window[:] = 0
    now, edge, tested = series.now, series.now + 1, 0.0
    for tier in range(widest + 1):
        width = WIDTHS[tier]
        oldest = max(now // width - RINGS[tier], (start - 1) // width)
        for number in range((edge - 1) // width, oldest, -1):
            edge, slot = number * width, FIRST_SLOTS[tier] + number % RINGS[tier]
            if arrays.filled[row, slot]:
                add(window, arrays.buckets[row, slot, BY_LABEL], 1)
            elif now - edge < DAY:
                continue
            if not _is_worth_a_test(arrays, now - edge, tested):
                continue
            tested = totals(window)[0]
            read(arrays, row, window, arrays.readings[_WINDOW])
            if series.measure == NO_SKILL if series.state == LEADS else not has_normal:
                _test_skill(arrays, row, edge, now - edge)
            elif series.state == LEADS:
                _test_recovery(arrays, row, edge, now - edge)
            else:
                _test_fall(arrays, row, edge, now - edge)


@loop
def scan(arrays: Arrays, row: int, ended: int) -> None:
    """Test a series' windows, as far back as the tier after the one that has just ended a bucket.

    What it finds is left in the series' `signal`, `edge` and `measure`.
    """
    series, start = arrays.series[row], arrays.series[row].onset
    if series.state == CALM:
        if series.silenced or has_left(arrays, row) or series.start >= series.now:
            return
        for tier in range((DAILY if ended >= FOUR_HOURLY else ended) + 1):
            _note_straying(arrays, row, tier)
        start, days = series.start, arrays.measures[series.reference, 0].days
        if days:  # What came before the normal may have been worse, and is over.
            start = max(start, arrays.series[series.reference].normal_until - int(days * DAY))
        elif not (arrays.watch[0].no_skill and series.kind < FIRST_SLICE and ended >= HOURLY):
            return
    _test_windows(arrays, row, start, min(ended + 1, DAILY))
