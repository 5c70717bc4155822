"""The difference in MCC between two models that predicted the same ids."""

import math
from dataclasses import dataclass

import numpy as np

from mccmon.stats.correlation import correlate, influence
from mccmon.stats.figures import Z_95
from mccmon.stats.matrices import Classes, Floats, Ints, distinct
from mccmon.stats.smoothing import pseudo_pair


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
    count, cells = len(codes), len(actual)
    # The models are two matrices over the same classes, so that each term below is worked out for both.
    model = np.arange(2)[:, None]
    actual_row = (rows[:cells] + count * model).ravel()
    predicted_row = (rows[cells:].reshape(2, cells) + count * model).ravel()
    classes = Classes(2, model.repeat(count), np.tile(codes, 2), actual_row, predicted_row)
    both_weights = np.tile(weight, 2)

    tallies = classes.split(both_weights)
    value = np.diff(correlate(classes, tallies).mcc).item()
    if math.isnan(value):
        return None

    pseudo = pseudo_pair(classes, np.tile(pairs, 2), both_weights, np.tile(square, 2))
    g = influence(classes, pseudo.added_to(tallies))
    on_champion, on_challenger = g.at(actual_row, predicted_row).reshape(2, cells)
    # In the pseudo-pair the two models err independently, given the actual class.
    shared = count * pseudo.row_sums(g).reshape(2, count).prod(axis=0).sum()
    pseudo_variance = max(pseudo.variance(g, pseudo.weight**2).sum() - 2 * shared, 0)
    reach = Z_95 * math.sqrt((square * (on_challenger - on_champion) ** 2).sum() + pseudo_variance)
    return Difference(value, value - reach, value + reach, int(pairs.sum()))
