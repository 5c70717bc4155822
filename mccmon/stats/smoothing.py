"""The pseudo-pair that keeps an interval honest where cells are empty, without ever laying out K×K cells."""

from dataclasses import dataclass

import numpy as np

from mccmon.stats.correlation import Influence
from mccmon.stats.matrices import Classes, Floats, Matrices, Tallies


@dataclass(frozen=True)
class PseudoPair:
    """One pair spread over each matrix: half along the diagonal, half over the other cells.

    In cell (i, j) it weighs `actual_weight[i] * predicted_weight[j]`. All columns have one row per class.
    """

    classes: Classes
    on_diagonal: Floats
    off_diagonal: Floats
    actual_weight: Floats
    predicted_weight: Floats

    @classmethod
    def spread(cls, classes: Classes, actual_weight: Floats, predicted_weight: Floats) -> "PseudoPair":
        count = np.bincount(classes.matrix)[classes.matrix]
        on_diagonal = 0.5 / count
        return cls(classes, on_diagonal, on_diagonal / (count - 1), actual_weight, predicted_weight)

    def added_to(self, t: Tallies) -> Tallies:
        actual, predicted = self.actual_weight, self.predicted_weight
        return Tallies(
            correct=t.correct + self.on_diagonal * actual * predicted,
            missed=t.missed + self.off_diagonal * actual * self.others(predicted),
            mistaken=t.mistaken + self.off_diagonal * predicted * self.others(actual),
        )

    def variance(self, g: Influence) -> Floats:
        """Its part in each matrix's variance: the sum of share · weight² · influence² over all K×K cells."""
        actual, predicted = self.actual_weight**2, self.predicted_weight**2
        moment = predicted * g.predicted
        wrong = g.actual * (g.actual * self.others(predicted) + 2 * self.others(moment))
        wrong += self.others(moment * g.predicted)
        right = predicted * (g.actual + g.predicted + g.correct) ** 2
        return self.classes.by_matrix(actual * (self.off_diagonal * wrong + self.on_diagonal * right))

    def others(self, rows: Floats) -> Floats:
        return self.classes.by_matrix(rows)[self.classes.matrix] - rows


def pseudo_pair(m: Matrices, actual: Floats, predicted: Floats) -> PseudoPair:
    """Weigh the pseudo-pair like the pairs that could have fallen in each cell, given the weighted margins.

    Sampling usually goes by predicted class (selective review) or by actual class (thinned negatives), so
    the side that explains more of the weights lends its own.
    """
    classes, matrix = m.classes, m.classes.matrix
    actual_square, predicted_square = classes.by_actual(m.square), classes.by_predicted(m.square)
    usual = (classes.by_matrix(actual_square) / classes.by_matrix(actual))[matrix]
    lead = predicted**2 / np.maximum(classes.by_predicted(m.pairs), 1)
    lead -= actual**2 / np.maximum(classes.by_actual(m.pairs), 1)
    by_predicted = (classes.by_matrix(lead) >= 0)[matrix]
    weight = np.where(by_predicted, predicted_square / predicted, actual_square / actual)
    weight = np.where(weight > 0, weight, usual)
    return PseudoPair.spread(classes, np.where(by_predicted, 1, weight), np.where(by_predicted, weight, 1))
