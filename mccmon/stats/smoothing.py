"""The pseudo-pair that keeps an interval honest where cells are empty, without ever laying out K×K cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mccmon.stats.correlation import Influence
from mccmon.stats.matrices import Classes, Floats, Tallies


@dataclass(frozen=True)
class PseudoPair:
    """One pair spread over each matrix: half along the diagonal, half over the other cells.

    Its weight in a cell is that of the cell's predicted class, or else that of its actual class. All
    columns have one row per class.
    """

    classes: Classes
    on_diagonal: Floats
    off_diagonal: Floats
    weight: Floats
    by_predicted: NDArray[np.bool]

    def added_to(self, t: Tallies) -> Tallies:
        actual, predicted = self._sides(self.weight)
        return Tallies(
            correct=t.correct + self.on_diagonal * self.weight,
            missed=t.missed + self.off_diagonal * actual * self._others(predicted),
            mistaken=t.mistaken + self.off_diagonal * predicted * self._others(actual),
        )

    def unseen(self) -> Floats:
        """Squared weight that stands for one more right and one more wrong pair in each thinned class.

        A few heavy errors can decide MCC there, and a sample that happens to lack them looks too sure.
        """
        lightest = np.full(self.classes.size, np.inf)
        np.minimum.at(lightest, self.classes.matrix, self.weight)
        excess: Floats = self.weight - lightest[self.classes.matrix]
        return excess**2 / self.on_diagonal

    def variance(self, g: Influence, square: Floats) -> Floats:
        """Its part in each matrix's variance: the sum of share · square · influence² over all K×K cells."""
        actual, predicted = self._sides(square)
        moment = predicted * g.predicted
        wrong = g.actual * (g.actual * self._others(predicted) + 2 * self._others(moment))
        wrong += self._others(moment * g.predicted)
        right = predicted * (g.actual + g.predicted + g.correct) ** 2
        return self.classes.by_matrix(actual * (self.off_diagonal * wrong + self.on_diagonal * right))

    def row_sums(self, g: Influence) -> Floats:
        """The sum of share · weight · influence along each actual class's row."""
        actual, predicted = self._sides(self.weight)
        wrong = g.actual * self._others(predicted) + self._others(predicted * g.predicted)
        right = predicted * (g.actual + g.predicted + g.correct)
        return actual * (self.off_diagonal * wrong + self.on_diagonal * right)

    def _sides(self, rows: Floats) -> tuple[Floats, Floats]:
        """A factor per actual class and one per predicted class, whose product is a cell's value."""
        return np.where(self.by_predicted, 1, rows), np.where(self.by_predicted, rows, 1)

    def _others(self, rows: Floats) -> Floats:
        return self.classes.by_matrix(rows)[self.classes.matrix] - rows


def pseudo_pair(classes: Classes, pairs: NDArray[Any], weight: Floats, square: Floats) -> PseudoPair:
    """Weigh the pseudo-pair like the pairs that could have fallen in each cell.

    Sampling usually goes by predicted class (selective review) or by actual class (thinned negatives), so
    the side that explains more of the weights lends its own.
    """
    matrix = classes.matrix
    actual, predicted = classes.by_actual(weight), classes.by_predicted(weight)
    actual_square, predicted_square = classes.by_actual(square), classes.by_predicted(square)
    explained_by_actual = classes.by_matrix(actual**2 / np.maximum(classes.by_actual(pairs), 1))
    explained_by_predicted = classes.by_matrix(predicted**2 / np.maximum(classes.by_predicted(pairs), 1))
    by_predicted = (explained_by_predicted >= explained_by_actual)[matrix]
    own = np.where(by_predicted, predicted_square / predicted, actual_square / actual)
    usual = (classes.by_matrix(actual_square) / classes.by_matrix(actual))[matrix]
    count = np.bincount(matrix)[matrix]
    share = 0.5 / count
    return PseudoPair(classes, share, share / (count - 1), np.where(own > 0, own, usual), by_predicted)
