"""MCC before the outcomes arrive: what the scores of a two-class model lead one to expect."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from mccmon.stats.correlation import correlate
from mccmon.stats.matrices import Classes, Floats, Ints, Matrices, Tallies, distinct, sums

MIN_PAIRS = 100
MIN_MINORITY = 10
NO_SCORE = 255

# Probabilities get most bins: a quarter of a logit wide around 0.5, and reaching to 1e-4 from either end.
# The rest order raw margins, percentages and points out of 1,000.
_LOGITS = 3 * np.sinh(np.linspace(-1.8, 1.8, 41))
_BELOW_ZERO = (-8, -4, -2, -1, -1e-30)
_ABOVE_ONE = (1, 2, 3, 5, 8, 16, 32, 48, 64, 80, 100, 200, 350, 500, 650, 800, 900)
_EDGES = np.concatenate((_BELOW_ZERO, 1 / (1 + np.exp(-_LOGITS)), _ABOVE_ONE))
SCORE_BINS = len(_EDGES) + 1
_DROPPED_BITS = 19


@np.errstate(invalid="ignore")
def _bin_table() -> NDArray[np.uint8]:
    leading = np.arange(1 << 32 - _DROPPED_BITS, dtype=np.uint32)
    distance = (leading << _DROPPED_BITS).view(np.float32).astype(np.float64)
    scores = np.column_stack((distance, 1 - distance)).ravel()
    return np.where(np.isnan(scores), NO_SCORE, _EDGES.searchsorted(scores)).astype(np.uint8)


_BIN_TABLE = _bin_table()


def score_bins(scores: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Each score's bin, in the scores' order; NO_SCORE for NaN."""
    # The leading bits of the distance to 0 or 1 index a table, which is much quicker than a search.
    index = np.minimum(scores, 1 - scores, dtype=np.float32).view(np.uint32) >> _DROPPED_BITS
    index <<= 1
    index |= scores > 0.5
    return _BIN_TABLE.take(index)


@cache
def lowest_scores() -> Floats:
    """For each bin, the lowest score that falls in it or above, in as few digits as keep it that."""
    low, high = np.full(SCORE_BINS, -1e6), np.full(SCORE_BINS, 1e6)
    for _ in range(200):
        middle = (low + high) / 2
        reaches = score_bins(middle.astype(np.float32)) >= np.arange(SCORE_BINS)
        low, high = np.where(reaches, low, middle), np.where(reaches, middle, high)
    return np.array([round(float(str(score)), 12) + 0.0 for score in high.astype(np.float32)])


@dataclass(frozen=True)
class Scored:
    """Cells that are further split by score bin. Unlike those of plain matrices, they may repeat."""

    cells: Matrices
    bin: Ints

    @property
    def column(self) -> Ints:
        """For each cell, twice its matrix plus its predicted class."""
        return 2 * self.cells.matrix.astype(np.intp) + self.cells.predicted


@np.errstate(divide="ignore", invalid="ignore")
def estimate(labelled: Scored, predictions: Scored) -> Floats:
    """The MCC that each model's predictions should reach, if scores mean what they did in `labelled`.

    The classes are 0 and 1, and the predictions' `actual` is ignored. NaN unless the model has enough
    labelled pairs, and some for each class that it predicts.
    """
    known, wanted, size = labelled.cells, predictions.cells, labelled.cells.size
    usable = (sums(known.matrix, known.pairs, size) >= MIN_PAIRS) & (known.minority >= MIN_MINORITY)
    if not usable.any():
        return np.full(size, np.nan)

    chance, wanted_column = _chance_correct(labelled, predictions), predictions.column
    correct = sums(wanted_column, wanted.weight * chance, 2 * size)
    mistaken = sums(wanted_column, wanted.weight * (1 - chance), 2 * size)
    rows = np.arange(2 * size)
    both = Classes(size, rows >> 1, rows & 1, rows, rows)
    return np.where(usable, correlate(both, Tallies(correct, mistaken[rows ^ 1], mistaken)).mcc, np.nan)


def _chance_correct(labelled: Scored, predictions: Scored) -> Floats:
    """How often a prediction is right, learnt for each predicted class as a monotone curve of the score."""
    cells, columns = labelled.cells, 2 * labelled.cells.size
    keys, place = distinct(labelled.column * SCORE_BINS + labelled.bin)
    curve, bins = np.divmod(keys, SCORE_BINS)
    weight = sums(place, cells.weight, len(keys))
    right = sums(place, cells.weight * (cells.actual == cells.predicted), len(keys))

    # The data say which way a curve runs, so a score may be either class's probability, or a confidence.
    mean = sums(curve, right, columns) / sums(curve, weight, columns)
    sign = np.where(sums(curve, bins * (right - mean[curve] * weight), columns) < 0, -1, 1)[curve]
    fitted = sign * _rising(curve, sign * right, weight)

    start = predictions.column * SCORE_BINS
    first, last = keys.searchsorted(start), keys.searchsorted(start + SCORE_BINS) - 1
    within = np.clip(start + predictions.bin, keys.take(first, mode="clip"), keys[last])
    return np.where(first <= last, np.interp(within, keys, fitted), np.nan)


def _rising(curve: Ints, total: Floats, weight: Floats) -> Floats:
    """Isotonic regression of total / weight along every curve at once, by pooling adjacent violators."""
    starts = np.arange(len(curve))
    while True:
        means: Floats = np.add.reduceat(total, starts) / np.add.reduceat(weight, starts)
        owner = curve[starts]
        falls = (means[1:] < means[:-1]) & (owner[1:] == owner[:-1])
        if not falls.any():
            return means.repeat(np.diff(starts, append=len(curve)))
        starts = starts[np.concatenate(([True], ~falls))]
