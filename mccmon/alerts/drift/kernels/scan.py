"""The test: is some window that ends now surely under normal, or surely back?

It is a window-limited generalised likelihood ratio test (Lai, 1995), on windows that grow geometrically as in
ADWIN (Bifet and Gavaldà, 2007). The binomial likelihood is a quasi-likelihood (Wedderburn, 1974): its
variance is that of chance, widened by how far healthy windows of the same length strayed.
"""

from math import cos, log, sqrt
from typing import Any

import numpy as np

from mccmon.alerts.drift.kernels.buckets import FIRST_SLOTS, add, add_up
from mccmon.alerts.drift.kernels.measures import (
    LEAST_TRIALS,
    TINY,
    angle,
    correlation,
    deviance,
    read,
    total,
    weigh,
)
from mccmon.alerts.drift.kernels.records import (
    BY_LABEL,
    CALM,
    DAILY,
    DAY,
    FALL,
    FIRST_SLICE,
    HOUR,
    HOURLY,
    MISTAKEN,
    NO_SKILL,
    OTHER,
    OVERTURNED,
    PREDICTIONS,
    RINGS,
    TASK,
    WEEK,
    WIDTHS,
    WINDOW,
    Arrays,
)
from mccmon.alerts.drift.kernels.wander import note_straying, rung_of, start_of
from mccmon.base.arrays import Records
from mccmon.base.jit import loop, step

SUSPICIOUS, CLEAR, SURE = 2.0, 3.0, 4.0
"""In standard deviations."""
LEAST_LOSS, LEAST_RECALL_LOSS, LEAST_SHIFT = 0.05, 0.4, 0.2
"""The share of what is at stake that must be lost: of MCC, of a class's pairs, and of a predicted share."""
GRAVE_LOSS = 0.4
"""No weekend takes so much of MCC, and no wander for two weeks."""
LEAST_SKILL, GUESSING = 0.1, 0.03
"""`no_skill` needs an MCC that is surely under the first, and measured under the second."""


@loop
def has_left(arrays: Arrays, row: int) -> bool:
    """Whether others have gone on predicting for far longer than this series ever paused."""
    series = arrays.series[row]
    return bool(row != TASK and arrays.watch[0].busy - series.last_busy > 3 * max(series.pause, HOUR))


@loop
def expected(arrays: Arrays, row: int, measure: int, level: float) -> float:
    """A level of the series' reference, less what a new model is allowed because the task's models differ."""
    if arrays.series[row].reference == row:
        return level
    return (1 - cos(max(angle(level) - arrays.measures[row, measure].allowance, 0.0))) / 2


@loop
def _variance(arrays: Arrays, normal: Any, measure: int, trials: float, length: int, change: float) -> float:
    """Of the angle of a window of this size, which differs from another by `change`."""
    shares, rung = arrays.watch[0].shares, rung_of(length)
    # However much MCC wanders, it does not lose 40% for two weeks, or 72% for one. Nor does a class vanish.
    if length >= 4 * DAY and (measure == 0 or shares):
        beyond_wander = GRAVE_LOSS * max(1.0, 2 * WEEK / length) ** 0.85 * normal.stake
        if change > max(beyond_wander, 0.9 * normal.normal * shares):
            return float(normal.dispersion[HOURLY] * (1 / max(trials, TINY) + 1 / max(normal.trials, TINY)))
    return float(normal.dispersion[rung] / max(trials, TINY) + normal.wander[rung])


@step
def _least_loss(arrays: Arrays, normal: Any, measure: int) -> float:
    least = LEAST_SHIFT if arrays.watch[0].shares else LEAST_RECALL_LOSS if measure else LEAST_LOSS
    return float(least * normal.stake)


@loop
def judge(arrays: Arrays, row: int, readings: Records, length: int, leniency: float) -> int:
    """Note by how many standard deviations each measure fell, if enough to matter. Returns the worst."""
    reference, shares, worst = arrays.series[row].reference, arrays.watch[0].shares, 0
    days = arrays.series[reference].days
    for measure in range(len(readings)):
        normal, reading = arrays.measures[reference, measure], readings[measure]
        reading.shortfall, level, least = 0.0, normal.normal, _least_loss(arrays, normal, measure)
        if reading.value < level:
            level = max(expected(arrays, row, measure, level), reading.value)
        change = level - reading.value
        # It may be the first weekend, so only a grave loss counts.
        if days < 7 and length < WEEK and not shares:
            least = np.inf if measure else GRAVE_LOSS * normal.stake
            level -= least / 2 if length < 4 * DAY and leniency >= 1 else 0.0
        # Where MCC is clearly down, one class's errors may show more surely that this is no chance.
        supports = readings[0].shortfall > CLEAR and change > 0 and days >= 7
        matters = (abs(change) if shares else change) > leniency * least
        if not (supports or matters):
            continue
        spread = _variance(arrays, normal, measure, reading.trials, length, change)
        if measure and not shares:  # A class's own errors are too few to show how they cluster.
            of_mcc = _variance(arrays, arrays.measures[reference, 0], 0, readings[0].trials, length, 0.0)
            spread = max(spread, of_mcc * readings[0].trials / max(reading.trials, TINY))
        if not normal.stake or spread * LEAST_TRIALS > 1:
            continue
        if row != TASK or measure or length < WEEK:  # A change of traffic is the task's matter, if it lasts.
            spread += readings[0].traffic_change / 2
        tries, found = len(readings) - 1 if measure else 1, 0 if supports else measure
        shortfall = sqrt(max(deviance(reading.value, level) / spread - 2 * log(tries), 0.0))
        readings[found].shortfall = max(readings[found].shortfall, shortfall)
        worst = found if shortfall > readings[worst].shortfall else worst
    return worst


@loop
def _behind_neighbours(arrays: Arrays, row: int, edge: int, length: int) -> float:
    """By how many standard deviations a new model's window is under that of the models beside it."""
    series, normal = arrays.series[row], arrays.measures[TASK, 0]
    # Two series agree only on the edges of hours.
    if series.reference == row or arrays.watch[0].shares or length < 4 * HOUR or edge % HOUR:
        return 0.0
    add_up(arrays, TASK, BY_LABEL, max(edge, series.first // HOUR * HOUR), edge + length, arrays.sums[OTHER])
    add(arrays.sums[OTHER], arrays.sums[WINDOW], series.shadow - 1.0)
    read(arrays, TASK, arrays.sums[OTHER], arrays.readings[OTHER])
    own, others = arrays.readings[WINDOW, 0], arrays.readings[OTHER, 0]
    level = expected(arrays, row, 0, others.value)
    if min(others.trials / 4, own.trials) < LEAST_TRIALS * normal.dispersion[0]:
        return 0.0
    # They meet the same weather, so most of the wander cancels.
    wander = normal.wander[max(rung_of(length) - 1, 0)] / 4
    chance = 1.25 * normal.dispersion[0] * (1 / own.trials + 1 / others.trials)
    matters = level - own.value > 2 * LEAST_LOSS * normal.stake
    # Both sides are unsure, so their angles are compared. A deviance would take the others' luck for truth.
    return (angle(level) - angle(own.value)) / sqrt(chance + wander) if matters else 0.0


@loop
def _lowest(arrays: Arrays, row: int, edge: int, length: int) -> tuple[float, int]:
    """The window's largest shortfall, and its measure."""
    worst = judge(arrays, row, arrays.readings[WINDOW], length, 1.0)
    shortfall = arrays.readings[WINDOW, worst].shortfall
    behind = _behind_neighbours(arrays, row, edge, length)
    return max(shortfall, behind), worst if shortfall > behind else 0


@step
def _bound(arrays: Arrays, tries: int, length: int) -> float:
    """In standard deviations. So many series together err as seldom as one would (Bonferroni)."""
    oftener = max(DAY / 2 / length, 1.0)  # Short windows are more tries too.
    return sqrt(arrays.watch[0].bound + 2 * log(tries * oftener))


@loop
def _allow_for_slow_errors(arrays: Arrays, row: int, edge: int, length: int) -> None:
    """After traffic has dropped, slow labels still come at the old rate. They may be those of the errors."""
    series = arrays.series[row]
    start = max(edge - 2 * arrays.watch[0].ripens, series.first, series.now - (RINGS[DAILY] - 1) * DAY)
    add_up(arrays, row, BY_LABEL, start, edge, arrays.sums[OTHER])
    before = total(arrays.sums[OTHER], PREDICTIONS) / max(edge - start, 1)
    drop = max(before * length / max(total(arrays.sums[WINDOW], PREDICTIONS), 1.0) / 1.1, 1.0)
    for reading in arrays.readings[WINDOW]:
        reading.value /= reading.value + (1 - reading.value) / drop


@loop
def _test_fall(arrays: Arrays, row: int, edge: int, length: int) -> None:
    if arrays.watch[0].ripens:
        _allow_for_slow_errors(arrays, row, edge, length)
    series, (shortfall, measure) = arrays.series[row], _lowest(arrays, row, edge, length)
    if shortfall > series.signal:
        unsure = sqrt(1 + 2 / arrays.series[series.reference].days ** 2)  # Few days may have misled.
        if shortfall > unsure * _bound(arrays, arrays.watch[0].tries[min(series.kind, FIRST_SLICE)], length):
            series.signal, series.edge, series.measure = shortfall, edge, measure


@loop
def _test_recovery(arrays: Arrays, row: int, edge: int, length: int) -> None:
    series, before = arrays.series[row], arrays.sums[OTHER]
    lead, fall = series.measure, arrays.buckets[row, FALL, BY_LABEL]
    normal, now = arrays.measures[series.reference, lead], arrays.readings[WINDOW, lead]
    shortfall = _lowest(arrays, row, edge, length)[0]
    if shortfall > _bound(arrays, 1, length):
        series.low_at = max(series.low_at, edge)
    # What fell again within a day of its last incident must stay well for a whole day (flap damping).
    lasting = DAY if series.onset - DAY < series.start else min((edge - series.onset) // 4, DAY)
    # If the fall's errors came to light through corrections, the newest pairs always look well.
    hidden_for = min(4 * total(fall, OVERTURNED) / (total(fall, MISTAKEN) + 1), 6 * WEEK)
    is_well = shortfall < SUSPICIOUS and edge > series.low_at and length >= max(lasting, hidden_for)
    if not is_well or now.trials < LEAST_TRIALS * normal.dispersion[0] or series.signal:
        return
    before[:] = 0
    add(before, fall, 1)
    add(before, arrays.sums[WINDOW], -1)
    read(arrays, row, before, arrays.readings[OTHER])
    low, level = arrays.readings[OTHER, lead], expected(arrays, row, lead, normal.normal)
    sign = -1 if arrays.watch[0].shares and low.value > level else 1  # A share may have moved either way.
    lost, still_lost = sign * (level - low.value), max(sign * (level - now.value), 0.0)
    reached, both = level - sign * still_lost, 1 / (1 / now.trials + 1 / max(low.trials, 1e-9))
    spread = _variance(arrays, normal, lead, both, length, reached - low.value)
    rise = abs(angle(reached) - angle(low.value)) / sqrt(spread)
    risen = still_lost < lost / 4 and rise > _bound(arrays, 1, length)
    # A fall that was slight, or only chance, leaves nothing to rise from.
    margin = sign * (angle(now.value) - angle(level - sign * _least_loss(arrays, normal, lead) / 2))
    is_long = length >= max(WEEK, series.opened - series.onset)
    faded = is_long and margin > sqrt(_variance(arrays, normal, lead, now.trials, length, 0.0))
    if risen or faded:
        series.signal, series.edge = SURE, edge


@loop
def _test_skill(arrays: Arrays, row: int, edge: int) -> None:
    """For a series without a normal: is MCC surely that of a guess, or else surely above?"""
    series, reading = arrays.series[row], arrays.readings[WINDOW, 0]
    pairs, (_, actual, predicted) = weigh(arrays.sums[WINDOW])[1], correlation(arrays.sums[WINDOW])
    # It may be right to predict one class for all of a slice value in which the others are rare.
    is_lopsided = series.kind >= FIRST_SLICE and actual < arrays.series[TASK].diversity / 2
    diversity = min(actual, predicted) if is_lopsided else actual
    if min(reading.trials, pairs * diversity) < LEAST_TRIALS or series.signal:
        return
    # MCC is low even with skill where a class is far rarer than its predictions. Informedness is not.
    scale, age = sqrt(max(actual, predicted) / diversity), series.now - max(edge, series.first)
    skill = scale * (2 * reading.value - 1)
    # By chance a guess strays so far, or a model with the least skill finds none of a rare class.
    chance = max(scale**2 / min(reading.trials, pairs), 2 * LEAST_SKILL / (pairs * diversity))
    spread = sqrt(max(arrays.measures[row, 0].dispersion[HOURLY], 1.0) * chance)
    guesses = age >= WEEK and skill < GUESSING and skill + 3 * spread < LEAST_SKILL
    inverted = age >= 2 * DAY and skill + 3 * spread < -LEAST_SKILL
    if (guesses or inverted) if series.state == CALM else skill - 5 * spread > LEAST_SKILL / 2:
        series.signal, series.edge, series.measure = SURE, edge, NO_SKILL


@loop
def scan(arrays: Arrays, row: int, ended: int) -> None:
    """Test a series' windows, as far back as the tier after the one that has just ended a bucket.

    What it finds is left in the series' `signal`, `edge` and `measure`.
    """
    series, window, watch = arrays.series[row], arrays.sums[WINDOW], arrays.watch[0]
    reference, skill = arrays.series[series.reference], series.measure == NO_SKILL
    start = max(series.onset, series.low_at)
    if series.state == CALM:
        if series.silenced or has_left(arrays, row):
            return
        note_straying(arrays, row, ended)
        # What came before the normal may have been worse, and is over.
        start, skill = max(start_of(arrays, row), reference.normal_from), not reference.days
        if skill and not (watch.no_skill and ended >= HOURLY):
            return
    window[:] = 0
    now, edge, tested = series.now, series.now + 1, 0.0
    for tier in range(min(ended + 1, DAILY) + 1):
        width = WIDTHS[tier]
        for number in range((edge - 1) // width, max(now // width - RINGS[tier], (start - 1) // width), -1):
            edge = number * width
            add(window, arrays.buckets[row, FIRST_SLOTS[tier] + number % RINGS[tier], BY_LABEL], 1)
            length, pairs = now - edge, weigh(window)[1]
            # Long windows are whole weeks, in which weekends cancel. Others must grow by a fifth.
            is_due = length % WEEK < DAY if length >= WEEK else pairs >= 1.2 * tested
            if not is_due or pairs < LEAST_TRIALS * reference.variance or length < max(1, watch.shares * DAY):
                continue
            tested = pairs
            read(arrays, row, window, arrays.readings[WINDOW])
            if skill:
                _test_skill(arrays, row, edge)
            elif series.state == CALM:
                _test_fall(arrays, row, edge, length)
            else:
                _test_recovery(arrays, row, edge, length)
