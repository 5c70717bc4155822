"""How far a healthy window strays: by chance, and by the wander that a series has shown beyond chance.

For each length, a window is compared with the one before it (Allan, 1966), so neither a step nor a slow
decline passes for wander. A window's variance is the sum of these over its own length and all longer ones, as
with Haar wavelets (Percival, 1995).
"""

from math import expm1, log1p, sqrt
from typing import Any

from mccmon.alerts.drift.kernels.measures import LEAST_TRIALS, TINY, read_between
from mccmon.alerts.drift.kernels.records import DAILY, DAY, LENGTHS, OTHER, TASK, WEEK, WINDOW, Arrays
from mccmon.base.jit import loop, step

_LEAST_COMPARED = 5


@step
def rung_of(length: float) -> int:
    rung = 0
    while rung + 1 < len(LENGTHS) and LENGTHS[rung + 1] <= length:
        rung += 1
    return rung


@step
def start_of(arrays: Arrays, row: int) -> int:
    """No window of a calm series reaches further back."""
    series, ripens = arrays.series[row], arrays.watch[0].ripens
    return int(max(series.start, max(series.first, series.counts_from) + ripens) if ripens else series.start)


@loop
def note_straying(arrays: Arrays, row: int, ended: int) -> None:
    """Compare the windows that end with this tier's bucket. It counts once the series is found healthy."""
    series, start = arrays.series[row], start_of(arrays, row)
    for rung in range(len(LENGTHS) if ended == DAILY else ended + 1):
        length, now = LENGTHS[rung], series.now
        # The earlier window may be half as long, except that only whole weeks are free of the weekly round.
        if now - (2 if length >= WEEK else 1.5) * length < max(start, series.first):
            break
        if read_between(arrays, row, now - length, now, WINDOW) < LEAST_TRIALS / 2:
            continue
        read_between(arrays, row, max(now - 2 * length, start), now - length, OTHER)
        for measure in range(arrays.readings.shape[1]):
            one, other = arrays.readings[WINDOW, measure], arrays.readings[OTHER, measure]
            trials = one.trials + other.trials
            both = (one.value * one.trials + other.value * other.trials) / max(trials, TINY)
            if min(one.trials, other.trials) >= LEAST_TRIALS / 2 and 0 < both < 1:
                chance = both * (1 - both) * trials / (one.trials * other.trials)
                strayed, fresh = arrays.measures[row, measure].new_strayed[rung], min(DAY / length, 1.0)
                strayed[0] += fresh  # Windows of several days overlap with yesterday's.
                strayed[1] += fresh * (one.value - other.value) ** 2 / chance


@step
def _excess(strayed: Any) -> float:
    """By how many times chance windows have differed, less one standard error of that figure."""
    count = max(strayed[0], TINY)
    return float(max(strayed[1] / count - 1 - sqrt(2 / count), 0.0))


@loop
def work_out_variances(arrays: Arrays, row: int, measure: int) -> None:
    """A length that has seldom been compared takes after the next shorter. All err high at first."""
    held, days, finest = arrays.measures[row, measure], max(arrays.series[row].days, 2.0), 0
    for rung in range(len(LENGTHS)):
        if held.strayed[finest, 0] < min(held.strayed[rung, 0], _LEAST_COMPARED):
            finest = rung
    of_the_task = (arrays.measures[TASK, measure].dispersion[0] - 1) * (row != TASK)
    excess = max(_excess(held.strayed[finest]), of_the_task / (1 + 10 / days))
    for rung in range(len(LENGTHS)):
        if rung > finest:
            seen, presumed = _excess(held.strayed[rung]), excess * sqrt(LENGTHS[rung] / LENGTHS[rung - 1])
            prior = 2 / (held.strayed[rung, 0] + 2)
            if LENGTHS[rung] < WEEK:
                excess = (1 - prior) * seen + prior * presumed
            else:  # A geometric mean, as weeks can be far steadier than the days and weekends within them.
                excess = expm1((1 - prior) * log1p(seen) + prior * log1p(presumed))
        held.dispersion[rung] = 1 + excess * (1 + 10 / days)
    trials, summed = max(held.trials, 1.0), 0.0
    # The normal is itself such a window, and its first days may have been alike by luck.
    doubt = held.dispersion[rung_of(days * DAY)] / trials + 0.03 / max(days, 5) ** 2
    for rung in range(len(LENGTHS) - 1, -1, -1):
        chance = days * DAY / LENGTHS[rung] / trials
        own = (held.dispersion[rung] - 1) * chance
        summed += own * (1 - LENGTHS[rung] / LENGTHS[rung + 1] if rung + 1 < len(LENGTHS) else 1)
        held.dispersion[rung], held.wander[rung] = 1 + min(own, summed) / chance, max(summed - own, 0) + doubt
