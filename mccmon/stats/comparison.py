"""The difference in MCC between two models that predicted the same ids."""

import math
from dataclasses import dataclass

import numpy as np

from mccmon.stats.correlation import correlate, influence
from mccmon.stats.figures import Z_95
from mccmon.stats.matrices import Classes, Floats, Ints, distinct
from mccmon.stats.smoothing import PseudoPair


@dataclass(frozen=True)
class Difference:
    """The challenger's MCC minus the champion's, with its 95% interval."""

    value: float
    lower: float
    upper: float
    pairs: int


@np.errstate(divide="ignore", invalid="ignore")
def difference(
    actual: Ints, champion: Ints, challenger: Ints, pairs: Ints, weight: Floats, square: Floats
) -> Difference | None:
    """Compare over cells of (actual, champion's class, challenger's class). None where MCC is undefined."""
    codes, rows = distinct(np.concatenate((actual, champion, challenger)))
    actual_row, *predicted_rows = rows.reshape(3, -1)
    count = len(codes)

    mccs, at_cells, row_means, pseudo_variance = [], [], [], 0.0
    for predicted_row in predicted_rows:
        classes = Classes(1, np.zeros(count, np.intp), codes, actual_row, predicted_row)
        tallies = classes.split(weight)
        mccs.append(correlate(classes, tallies).mcc.item())
        if math.isnan(mccs[-1]):
            return None
        usual = square.sum() / weight.sum()
        pseudo = PseudoPair.spread(classes, np.full(count, usual), np.ones(count))
        g = influence(classes, pseudo.added_to(tallies))
        at_cells.append(g.at(actual_row, predicted_row))
        row_means.append(pseudo.actual_weight * (g.actual + (g.predicted + g.correct) / 2))
        row_means[-1] += pseudo.actual_weight * pseudo.others(g.predicted) / (2 * (count - 1))
        pseudo_variance += pseudo.variance(g).item()

    # In the pseudo-pair the two models err independently, given the actual class.
    pseudo_variance -= 2 * (row_means[0] * row_means[1]).mean()
    variance = (square * (at_cells[1] - at_cells[0]) ** 2).sum() + max(pseudo_variance, 0)
    value, reach = mccs[1] - mccs[0], Z_95 * math.sqrt(variance)
    return Difference(value, value - reach, value + reach, int(pairs.sum()))
