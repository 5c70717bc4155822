"""What is measured in a window. Every measure is a proportion, which comes with the trials that it is worth.

For `drift`, measure 0 is (1 + MCC) / 2, and with more than two classes measure 1 + k is class k's recall.
For `prediction_shift`, measures 2k and 2k + 1 are the shares of the predictions that are class k and are not.

Proportions are compared as angles, 2·asin(√p). There chance has the variance 1 / trials, whatever p is.
"""

from math import asin, log, sqrt

from mccmon.alerts.drift.kernels.records import (
    COLUMNS,
    CORRECT,
    CORRECT_SQUARES,
    MISSED,
    MISTAKEN,
    MISTAKEN_SQUARES,
    PREDICTIONS,
    Arrays,
)
from mccmon.base.arrays import Floats, Ints, Records
from mccmon.base.jit import loop, step

VALUE, TRIALS, TRAFFIC_CHANGE = range(3)
SCALE = PREDICTIONS
"""In a scaled window this column holds how many pairs each of a predicted class stands for."""
_TINY = 1e-12


@step
def angle(proportion: float) -> float:
    return 2 * asin(sqrt(min(max(proportion, 0.0), 1.0)))


@loop
def distance(proportion: float, expected: float) -> float:
    """The squared difference of the angles, or the binomial deviance where rare events make that less."""
    p, q = min(max(proportion, _TINY), 1 - _TINY), min(max(expected, _TINY), 1 - _TINY)
    deviance = 2 * (p * log(p / q) + (1 - p) * log((1 - p) / (1 - q)))
    return min(max(deviance, 0.0), (angle(p) - angle(q)) ** 2)


@step
def totals(sums: Floats) -> tuple[float, float]:
    """The weight of a window's pairs, and of a typical one among them."""
    weight = squares = _TINY
    for cls in range(len(sums)):
        weight += sums[cls, CORRECT] + sums[cls, MISTAKEN]
        squares += sums[cls, CORRECT_SQUARES] + sums[cls, MISTAKEN_SQUARES]
    return max(weight, _TINY), max(squares, _TINY) / max(weight, _TINY)


@loop
def adjust(sums: Floats, classes: Records, allowed: bool, scaled: Floats) -> None:
    """Scale each predicted class up to its share of the predictions, if its coverage clearly differs.

    Labels lag, so theirs may be any share from that of the earlier predictions to that of the window's.
    """
    (weight, unit), predictions, selective = totals(sums), _TINY, False
    for cls in range(len(sums)):
        predictions += sums[cls, PREDICTIONS]
    lacking = max(weight - predictions, 0.0)  # Labels that come in a lot have few predictions beside them.
    for cls in range(len(sums)):
        labelled, earlier = max(sums[cls, CORRECT] + sums[cls, MISTAKEN], 0.0) / weight, classes[cls].earlier
        share = max(sums[cls, PREDICTIONS] + lacking * earlier, 0.0) / (predictions + lacking)
        nearest = sqrt(min(max(labelled, min(share, earlier)), max(share, earlier)))
        selective |= abs(sqrt(labelled) - nearest) > 0.06 * nearest + 1.5 * sqrt(unit / weight)
        scaled[cls, SCALE] = share / max(labelled, 0.5 * unit / weight)
    selective &= allowed and predictions > 1
    errors = scaled_errors = 0.0
    for cls in range(len(sums)):
        scale = scaled[cls, SCALE] if selective else 1.0
        for column in range(COLUMNS):
            scaled[cls, column] = scale * sums[cls, column]
        scaled[cls, SCALE] = scale
        errors, scaled_errors = errors + sums[cls, MISTAKEN], scaled_errors + scaled[cls, MISTAKEN]
    for cls in range(len(sums) if selective else 0):  # A class's misses were predicted as the other classes.
        others = (scaled_errors - scaled[cls, MISTAKEN]) / max(errors - sums[cls, MISTAKEN], _TINY)
        scaled[cls, MISSED] = sums[cls, MISSED] * others


@loop
def correlation(sums: Floats) -> tuple[float, float]:
    """MCC, which is 0 where a side has one class, and the diversity of the actual classes."""
    weight, correct, agree, actuals, predictions = totals(sums)[0], 0.0, 0.0, 1.0, 1.0
    for cls in range(len(sums)):
        actual = (sums[cls, CORRECT] + sums[cls, MISSED]) / weight
        predicted = (sums[cls, CORRECT] + sums[cls, MISTAKEN]) / weight
        correct, agree = correct + sums[cls, CORRECT] / weight, agree + actual * predicted
        actuals, predictions = actuals - actual**2, predictions - predicted**2
    defined = min(actuals, predictions) > 1e-9
    return (correct - agree) / sqrt(actuals * predictions) if defined else 0.0, max(actuals, 0.0)


@step
def _traffic_change(scaled: Floats, classes: Records, pairs: float) -> float:
    """How far the actual and the predicted class shares have left their normal together, beyond chance.

    Then the model has seen the traffic change, and MCC moves with the class shares however good the model is.
    It is a squared angle: the product of two Hellinger distances.
    """
    weight, normal_weight, together = totals(scaled)[0], 0.0, 0.0
    for cls in range(len(scaled)):
        normal_weight += classes[cls].normal[CORRECT] + classes[cls].normal[MISSED]
    for cls in range(len(scaled) if normal_weight else 0):
        product, normal = 4.0, classes[cls].normal
        for wrong in (MISSED, MISTAKEN):
            share = max(scaled[cls, CORRECT] + scaled[cls, wrong], 0.0) / weight
            product *= sqrt(share) - sqrt((normal[CORRECT] + normal[wrong]) / normal_weight)
        together += product
    return max(together - 3 * len(scaled) / pairs, 0.0)


@loop
def read(arrays: Arrays, row: int, sums: Floats, readings: Floats) -> None:
    """Take all the measures of one of a series' windows."""
    reference, scaled = arrays.series[row].reference, arrays.scaled
    weight, unit = totals(sums)
    if arrays.watch[0].shares:
        for cls in range(len(sums)):
            share = sums[cls, CORRECT] / weight
            readings[2 * cls, VALUE], readings[2 * cls + 1, VALUE] = share, 1 - share
            readings[2 * cls, TRIALS] = readings[2 * cls + 1, TRIALS] = weight / unit
        return
    adjust(sums, arrays.classes[row], arrays.series[row].selective, scaled)
    (mcc, diversity), usual, variance = correlation(scaled), arrays.series[reference], _TINY
    largest = 0.0
    for cls in range(len(sums)):
        variance += arrays.classes[reference, cls].variance * scaled[cls, SCALE]
        largest = max(largest, scaled[cls, SCALE])
    # A window that lacks its usual rare classes is worth less than its size.
    worth = min(1.0, 1.1 * diversity / usual.diversity) * usual.unit / unit if usual.diversity else 0.0
    readings[0, VALUE], readings[0, TRIALS] = (1 + mcc) / 2, worth * weight / variance
    readings[:, TRAFFIC_CHANGE] = _traffic_change(scaled, arrays.classes[reference], weight / unit)
    for cls in range(len(readings) - 1):
        actual = max(scaled[cls, CORRECT] + scaled[cls, MISSED], _TINY)
        readings[1 + cls, VALUE] = scaled[cls, CORRECT] / actual
        readings[1 + cls, TRIALS] = actual / (unit * max(largest, _TINY))


@loop
def read_all(arrays: Arrays, rows: Ints, sums: Floats, readings: Floats) -> None:
    for index, row in enumerate(rows):
        read(arrays, row, sums[index], readings[index])


@loop
def adjust_all(arrays: Arrays, rows: Ints, sums: Floats, scaled: Floats) -> None:
    for index, row in enumerate(rows):
        adjust(sums[index], arrays.classes[row], arrays.series[row].selective, scaled[index])
