"""MCC, and how far one more pair would move it. Callers silence numpy's warnings about 0/0."""

from dataclasses import dataclass

import numpy as np

from mccmon.stats.matrices import Classes, Floats, Ints, Tallies


@dataclass(frozen=True)
class Correlation:
    """MCC per matrix, with the sums that it was made from."""

    mcc: Floats
    """NaN with fewer than two actual classes; 0 where the model always says the same."""
    total: Floats
    actual_spread: Floats
    """n² − Σt², where t are the actual classes' weights. MCC divides by the root of the two spreads."""
    predicted_spread: Floats


def correlate(classes: Classes, t: Tallies) -> Correlation:
    """Sums TP·TN − FP·FN over the classes: n·trace − t·q would lose its digits where one dominates."""
    actual, predicted = t.actual, t.predicted
    total = classes.by_matrix(actual)
    row_total = total[classes.matrix]
    not_actual, not_predicted = _others(classes, actual, row_total), _others(classes, predicted, row_total)
    neither = np.where(not_actual < not_predicted, not_actual - t.mistaken, not_predicted - t.missed)
    covariance = classes.by_matrix(t.correct * neither - t.mistaken * t.missed)
    actual_spread = classes.by_matrix(actual * not_actual)
    predicted_spread = classes.by_matrix(predicted * not_predicted)
    mcc = np.minimum(np.maximum(covariance / np.sqrt(actual_spread * predicted_spread), -1), 1)
    mcc[predicted_spread == 0] = 0
    mcc[actual_spread == 0] = np.nan
    return Correlation(mcc, total, actual_spread, predicted_spread)


def _others(classes: Classes, margin: Floats, total: Floats) -> Floats:
    """The sum of a margin over the other classes: added up afresh where subtracting would lose digits."""
    minor = margin < 0.75 * total
    return np.where(minor, total - margin, classes.by_matrix(margin * minor)[classes.matrix])


@dataclass(frozen=True)
class Influence:
    """MCC's gradient: the change per unit of weight added to a cell, from which the delta method starts.

    It is the sum of a term for the cell's actual class, one for its predicted class and, on the diagonal, a
    third. So K classes take 3K numbers, and not K².
    """

    mcc: Floats
    actual: Floats
    predicted: Floats
    correct: Floats

    def at(self, actual_row: Ints, predicted_row: Ints) -> Floats:
        bonus: Floats = self.correct[actual_row] * (actual_row == predicted_row)
        return self.actual[actual_row] + self.predicted[predicted_row] + bonus


def influence(classes: Classes, t: Tallies) -> Influence:
    c, matrix = correlate(classes, t), classes.matrix
    scale = 1 / np.sqrt(c.actual_spread * c.predicted_spread)
    actual_pull, predicted_pull = c.mcc / c.actual_spread, c.mcc / c.predicted_spread
    shared = classes.by_matrix(t.correct) * scale - c.total * (actual_pull + predicted_pull)
    row_scale = scale[matrix]
    return Influence(
        mcc=c.mcc,
        actual=t.actual * actual_pull[matrix] - t.predicted * row_scale + shared[matrix],
        predicted=t.predicted * predicted_pull[matrix] - t.actual * row_scale,
        correct=(c.total * scale)[matrix],
    )
