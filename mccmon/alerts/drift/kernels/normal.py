"""Learns each series' normal from its healthy days.

A normal grows for 28 days. After that it follows a series that gets better, and never one that gets worse.
"""

from math import sqrt

from mccmon.alerts.drift.kernels.buckets import add
from mccmon.alerts.drift.kernels.measures import LEAST_TRIALS, angle, correlation, read, read_between
from mccmon.alerts.drift.kernels.records import BY_LABEL, CALM, DAY, NORMAL, SCALED, WEEK, WINDOW, Arrays
from mccmon.alerts.drift.kernels.scan import GRAVE_LOSS, LEAST_SKILL, SUSPICIOUS, expected, judge
from mccmon.alerts.drift.kernels.wander import rung_of, start_of, work_out_variances
from mccmon.base.jit import loop

GROWN = 28 * DAY
FIRST_TRIALS, _AMPLE_TRIALS = 100, 1_700
"""A first normal needs about 30 pairs of a rare class. With under 500 it grows twice as long."""
_WANDER_DAYS = 180
_WARY, _BACK = 0.6, 0.25
"""Learning waits while this share of an incident's least loss is lost: of late, and on the last day.

Wander comes back and a fall does not, so a bad stretch is learned from only once it is over.
"""


@loop
def take_normal(arrays: Arrays, row: int) -> None:
    """Work out all that follows from the pairs in a series' NORMAL slot."""
    series, readings, shares = arrays.series[row], arrays.readings[WINDOW], arrays.watch[0].shares
    if series.days:
        read(arrays, row, arrays.buckets[row, NORMAL, BY_LABEL], readings)
        _calibrate(arrays, row)
        read(arrays, row, arrays.buckets[row, NORMAL, BY_LABEL], readings)
    for measure in range(len(readings)):
        held, reading = arrays.measures[row, measure], readings[measure]
        held.trials = reading.trials if series.days else 0.0
        held.normal = level = (reading.value * held.trials + 0.5) / (held.trials + 1)
        # Of a share the smaller side is at stake, and a new class must take one prediction in 2,500.
        stake = (
            max(min(level, 1 - level), 0.002) * (measure > 0) if shares else 1.0 if measure else level - 0.5
        )
        held.stake = stake * (held.trials >= LEAST_TRIALS)
        work_out_variances(arrays, row, measure)
    series.changed, series.touched[NORMAL], series.corrected = True, True, False


@loop
def _calibrate(arrays: Arrays, row: int) -> None:
    """Learn MCC's chance variance from the window last read. It is near kappa's (Bloch and Kraemer, 1989)."""
    series, (mcc, actuals, predictions) = arrays.series[row], correlation(arrays.sums[SCALED])
    kappa, series.diversity = abs(mcc), actuals
    spread = (1 - kappa) * (1 - 2 * kappa) + kappa * (2 - kappa) / sqrt(actuals * predictions)
    series.variance = 1.0 if arrays.watch[0].shares else spread / (1 + kappa)


@loop
def _may_be_falling(arrays: Arrays, row: int, since: int, leniency: float) -> bool:
    """A fall that is not yet sure must not become part of normal, nor pass for wander."""
    watch, readings, falling = arrays.watch[0], arrays.readings[WINDOW], False
    read_between(arrays, row, since, watch.now, WINDOW)
    judge(arrays, row, readings, watch.now - since, leniency)
    for measure, reading in enumerate(readings):
        normal = arrays.measures[arrays.series[row].reference, measure]
        too_much = 0.8 * max(normal.normal, normal.stake) if watch.shares else GRAVE_LOSS * normal.stake
        is_grave = (
            normal.stake > 0 and reading.trials >= LEAST_TRIALS and normal.normal - reading.value > too_much
        )
        falling |= is_grave or reading.shortfall > SUSPICIOUS
    return falling


@loop
def _is_better(arrays: Arrays, row: int, span: int) -> bool:
    """Whether the window last read, which is this long, is fit to be a normal, and longer or better."""
    series, watch, held = arrays.series[row], arrays.watch[0], arrays.measures[row, 0]
    value, trials = arrays.readings[WINDOW, 0].value, arrays.readings[WINDOW, 0].trials
    # Thin traffic that wanders much would never have trials enough, so four weeks need only the pairs.
    if span < watch.learn_for or trials < FIRST_TRIALS * (held.dispersion[0] if span < GROWN else 1):
        return False
    if not watch.shares and 2 * value - 1 < max(LEAST_SKILL / 2, 4 / sqrt(trials)):
        return False
    # The latest pairs have yet to be corrected, so they must also beat the normal as it was before that.
    rise = angle(value) - angle(max(held.normal, series.uncorrected))
    has_risen = rise > sqrt(2 * held.dispersion[rung_of(WEEK)] / trials)
    return bool(span > series.days * DAY or (span >= GROWN and has_risen and not watch.shares))


@loop
def _learn(arrays: Arrays, row: int) -> None:
    series, watch, now = arrays.series[row], arrays.watch[0], arrays.watch[0].now
    start = start_of(arrays, row)
    began = max(start, series.first)
    unlearned = max(series.learned, began, now - GROWN)
    if read_between(arrays, row, unlearned, now, WINDOW) < LEAST_TRIALS:
        return
    week = int(min(series.days, 7) * DAY)  # A whole one has a weekend, which a younger normal may lack.
    for since, leniency in ((unlearned, _WARY), (now - week, _WARY), (now - DAY, _BACK)):
        if _may_be_falling(arrays, row, max(since, began), leniency):
            return
    series.learned = now
    for measure in range(arrays.measures.shape[1]):
        held = arrays.measures[row, measure]
        for rung in range(len(held.strayed)):
            for column in range(2):
                held.strayed[rung, column] *= 1 - 1 / _WANDER_DAYS
                held.strayed[rung, column] += held.new_strayed[rung, column]
        held.new_strayed[:] = 0
    if watch.ripens and series.days * DAY < GROWN and series.normal_from + DAY < series.first + watch.ripens:
        series.days = 0  # As is known only now, it lacked the slow labels.
    take_normal(arrays, row)
    since = max(start, now - GROWN)
    if read_between(arrays, row, since, now, WINDOW) < _AMPLE_TRIALS and not watch.shares:
        since = max(start, now - 2 * GROWN)
    read_between(arrays, row, since, now, WINDOW)
    if not series.days:
        _calibrate(arrays, row)
        read_between(arrays, row, since, now, WINDOW)
    if _is_better(arrays, row, now - max(since, began)):
        series.normal_from, series.uncorrected = max(since, began), arrays.readings[WINDOW, 0].value
        series.days = (now - series.normal_from) / DAY
        arrays.buckets[row, NORMAL] = 0
        add(arrays.buckets[row, NORMAL, BY_LABEL], arrays.sums[WINDOW], 1)
        take_normal(arrays, row)
    # A new model is held to the task's normal until it has been no worse for a week.
    floor = 0.0 if watch.shares else expected(arrays, row, 0, arrays.measures[series.reference, 0].normal)
    if series.days >= 7 and arrays.measures[row, 0].normal >= floor:
        series.reference = row


@loop
def learn(arrays: Arrays) -> None:
    """Let the calm series learn from what they have had since they last did."""
    for row, series in enumerate(arrays.series):
        if series.state == CALM and series.pairs and series.now > series.learned:
            _learn(arrays, row)
