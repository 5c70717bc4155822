"""MCC, its interval and χ², for many matrices at once."""

import math
from dataclasses import dataclass

import numpy as np

from mccmon.stats.correlation import Correlation, correlate, influence
from mccmon.stats.matrices import Floats, Ints, Matrices, sums
from mccmon.stats.smoothing import pseudo_pair

Z_95 = 1.96
ALMOST_ONE = 1 - 1e-15


@dataclass(frozen=True)
class Figures:
    """What is known of each matrix, with one value per matrix.

    MCC, its bounds and χ² are NaN with fewer than two actual classes.
    """

    pairs: Ints
    weight: Floats
    minority: Ints
    """Unweighted pairs outside the most common actual class."""
    mcc: Floats
    chi_square: Floats
    degrees: Ints
    """The degrees of freedom of χ²."""
    centre: Floats
    """Fisher's z of the smoothed MCC."""
    error: Floats
    """The standard error of `centre`."""

    def bounds(self, z: float | Floats = Z_95) -> tuple[Floats, Floats]:
        """The interval of `z` standard errors each way, which always contains the MCC."""
        reach = z * self.error
        lower, upper = np.tanh(self.centre - reach), np.tanh(self.centre + reach)
        return np.minimum(lower, self.mcc), np.maximum(upper, self.mcc)


@np.errstate(divide="ignore", invalid="ignore")
def measure(m: Matrices) -> Figures:
    """The interval comes from the delta method on Fisher's z, after smoothing with one pseudo-pair."""
    classes = m.classes
    tallies = m.tallies
    plain = correlate(classes, tallies)

    pseudo = pseudo_pair(classes, m.pairs, m.weight, m.square)
    g = influence(classes, pseudo.added_to(tallies))
    variance = sums(m.matrix, m.square * g.at(classes.actual_row, classes.predicted_row) ** 2, m.size)
    variance += pseudo.variance(g, pseudo.weight**2 + pseudo.unseen())
    smoothed = np.minimum(np.maximum(g.mcc, -ALMOST_ONE), ALMOST_ONE)

    rows, columns = classes.by_matrix(tallies.actual > 0), classes.by_matrix(tallies.predicted > 0)
    degrees = np.maximum(rows - 1, 0) * (columns - 1)
    return Figures(
        pairs=sums(m.matrix, m.pairs, m.size).astype(np.int64),
        weight=plain.total,
        minority=m.minority,
        mcc=plain.mcc,
        chi_square=_chi_square(m, plain, degrees),
        degrees=degrees.astype(np.int64),
        centre=np.arctanh(smoothed),
        error=np.sqrt(variance) / (1 - smoothed**2),
    )


def _chi_square(m: Matrices, c: Correlation, degrees: Floats) -> Floats:
    """Pearson's χ². Weighted pairs count as the number of equal ones that would tell as much."""
    classes, t = m.classes, m.tallies
    ratios = m.weight**2 / (t.actual[classes.actual_row] * t.predicted[classes.predicted_row])
    per_pair = np.maximum(sums(m.matrix, np.fmax(ratios, 0), m.size) - 1, 0)
    # Subtracting 1 loses a tiny χ², so MCC² serves wherever it is the same thing.
    same = (degrees == 0) | (np.bincount(classes.matrix, minlength=m.size) == 2)
    return np.where(same, c.mcc**2, per_pair) * c.total * (c.total / sums(m.matrix, m.square, m.size))


def p_value(chi_square: float, degrees: int) -> float:
    """The upper tail of the χ² distribution, which for whole degrees of freedom is a finite sum."""
    if not chi_square > 0:
        return math.nan if math.isnan(chi_square) else 1.0
    half, odd = chi_square / 2, degrees % 2
    # The terms fall off like a Poisson distribution's, so only those near the largest matter.
    largest = min(int(half), degrees // 2)
    reach = 10 * math.isqrt(largest) + 50
    powers = (k + odd / 2 for k in range(max(largest - reach, 0), min(largest + reach, degrees // 2)))
    tail = math.fsum(math.exp(k * math.log(half) - half - math.lgamma(k + 1)) for k in powers)
    return min(tail + odd * math.erfc(math.sqrt(half)), 1.0)
