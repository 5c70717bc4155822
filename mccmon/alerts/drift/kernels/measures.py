"""What is measured in a window. Every measure is a proportion, which comes with the trials that it is worth.

For `drift`, measure 0 is (1 + MCC) / 2, and measure 1 + k is class k's recall. For `prediction_shift` each
prediction counts as a correct pair, and measure 1 + k is class k's share of them.

Variances are those of a proportion's angle, 2·asin(√p). There chance has 1 / trials, whatever p is.
"""

from math import asin, log, sqrt

from mccmon.alerts.drift.kernels.buckets import add_up
from mccmon.alerts.drift.kernels.records import (
    BY_LABEL,
    COLUMNS,
    CORRECT,
    MISSED,
    MISTAKEN,
    NORMAL,
    PREDICTIONS,
    SCALED,
    SQUARES,
    Arrays,
)
from mccmon.base.arrays import Floats, Records
from mccmon.base.jit import loop, step

LEAST_TRIALS = 20
SCALE = PREDICTIONS
"""In a scaled window this column holds how many pairs each of a predicted class stands for."""
TINY = 1e-12


@loop
def angle(proportion: float) -> float:
    return 2 * asin(sqrt(min(max(proportion, 0.0), 1.0)))


@loop
def deviance(proportion: float, expected: float) -> float:
    """Twice the log-likelihood ratio of one trial. It is near the squared difference of the angles."""
    p, q = min(max(proportion, TINY), 1 - TINY), min(max(expected, TINY), 1 - TINY)
    return max(2 * (p * log(p / q) + (1 - p) * log((1 - p) / (1 - q))), 0.0)


@step
def total(sums: Floats, column: int) -> float:
    found = 0.0
    for cls in range(len(sums)):
        found += sums[cls, column]
    return max(found, TINY)


@step
def weigh(sums: Floats) -> tuple[float, float]:
    """The weight of a window's pairs, and how many pairs of equal weight they are worth (Kish)."""
    weight = total(sums, CORRECT) + total(sums, MISTAKEN)
    return weight, weight**2 / total(sums, SQUARES)


@loop
def correlation(sums: Floats) -> tuple[float, float, float]:
    """MCC, which is 0 where a side has one class, and the diversity of the actual and predicted classes."""
    weight, agree, actuals, predictions = weigh(sums)[0], 0.0, 1.0, 1.0
    for cls in range(len(sums)):
        actual = (sums[cls, CORRECT] + sums[cls, MISSED]) / weight
        predicted = (sums[cls, CORRECT] + sums[cls, MISTAKEN]) / weight
        agree, actuals, predictions = (
            agree + actual * predicted,
            actuals - actual**2,
            predictions - predicted**2,
        )
    defined = min(actuals, predictions) > 1e-9 and weight > 1e-9
    mcc = (total(sums, CORRECT) / weight - agree) / sqrt(actuals * predictions) if defined else 0.0
    return mcc, max(actuals, TINY), max(predictions, TINY)


@step
def _adjust(sums: Floats, normal: Floats, scaled: Floats) -> float:
    """Scale each predicted class up to its share of the predictions, if its coverage clearly differs.

    Labels lag, so theirs may be any share from the normal one to the window's. Returns the largest scale.
    """
    (weight, pairs), predictions, usual = weigh(sums), total(sums, PREDICTIONS), total(normal, PREDICTIONS)
    lacking = max(weight - predictions, 0.0)  # Labels that come in a lot have few predictions beside them.
    selective, largest = False, 1.0
    for cls in range(len(sums)):
        labelled = max(sums[cls, CORRECT] + sums[cls, MISTAKEN], 0.0) / weight
        earlier = normal[cls, PREDICTIONS] / usual if usual > TINY else labelled
        share = max(sums[cls, PREDICTIONS] + lacking * earlier, 0.0) / (predictions + lacking)
        nearest = sqrt(min(max(labelled, min(share, earlier)), max(share, earlier)))
        selective |= abs(sqrt(labelled) - nearest) > 0.06 * nearest + 1.5 / sqrt(pairs)
        scaled[cls, SCALE] = share / max(labelled, 0.5 / pairs)
    for cls in range(len(sums)):
        scale = scaled[cls, SCALE] if selective else 1.0
        for column in range(COLUMNS):
            scaled[cls, column] = scale * sums[cls, column]
        scaled[cls, SCALE], largest = scale, max(largest, scale)
    errors, scaled_errors = total(sums, MISTAKEN), total(scaled, MISTAKEN)
    for cls in range(len(sums) if selective else 0):  # A class's misses were predicted as the other classes.
        others = (scaled_errors - scaled[cls, MISTAKEN]) / max(errors - sums[cls, MISTAKEN], TINY)
        scaled[cls, MISSED] = sums[cls, MISSED] * others
    return largest


@step
def _traffic_change(sums: Floats, normal: Floats) -> float:
    """How far the actual and the predicted class shares have left their normal together, beyond chance.

    Then the model has seen the traffic change, and MCC moves with the class shares however good the model is.
    It is a squared angle: the product of two Hellinger distances.
    """
    (weight, pairs), normal_weight, together = weigh(sums), weigh(normal)[0], 0.0
    for cls in range(len(sums)):
        product = 4.0
        for wrong in (MISSED, MISTAKEN):
            share = max(sums[cls, CORRECT] + sums[cls, wrong], 0.0) / weight
            usual = max(normal[cls, CORRECT] + normal[cls, wrong], 0.0) / normal_weight
            product *= sqrt(share) - sqrt(usual)
        together += product
    return max(together - 3 * len(sums) / pairs, 0.0)


@loop
def read(arrays: Arrays, row: int, sums: Floats, readings: Records) -> None:
    """Take all the measures of one of a series' windows."""
    reference, scaled, shares = arrays.series[row].reference, arrays.sums[SCALED], arrays.watch[0].shares
    usual, normal = arrays.series[reference], arrays.buckets[reference, NORMAL, BY_LABEL]
    pairs = weigh(sums)[1] / _adjust(sums, normal, scaled)
    weight, (mcc, diversity, _) = weigh(scaled)[0], correlation(scaled)
    # A window that lacks its usual rare classes is worth less than its size.
    worth = 1.0 if shares else min(1.0, 1.1 * diversity / usual.diversity) / usual.variance
    readings[0].value, readings[0].trials = (1 + mcc) / 2, worth * pairs
    readings[0].traffic_change = 0.0 if shares else _traffic_change(sums, normal)
    for cls in range(len(sums)):
        among = weight if shares else max(scaled[cls, CORRECT] + scaled[cls, MISSED], TINY)
        readings[1 + cls].value, readings[1 + cls].trials = (
            scaled[cls, CORRECT] / among,
            pairs * among / weight,
        )


@loop
def read_between(arrays: Arrays, row: int, start: int, end: int, into: int) -> float:
    """Read the pairs that were labelled between two times, into a scratch window. Returns its trials."""
    add_up(arrays, row, BY_LABEL, start, end, arrays.sums[into])
    read(arrays, row, arrays.sums[into], arrays.readings[into])
    return float(arrays.readings[into, 0].trials)
