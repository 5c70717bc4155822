"""What the detector counts: an array with a row for each class and the columns named here."""

import numpy as np

from mccmon.base.arrays import Floats
from mccmon.stats.correlation import correlate
from mccmon.stats.matrices import Classes, Tallies

# Each of these is two columns, for the pairs of an actual class that were predicted RIGHT and WRONG.
WEIGHT, PAIRS, DELAY, SLOW = 0, 2, 4, 6
"""DELAY is a sum of seconds. SLOW pairs have waited for most of the model's life so far."""
RIGHT, WRONG = 0, 1
MISTAKEN = 8
"""The weight of other classes' pairs that were predicted as this class."""
COLUMNS = 9


def empty(width: int = 0) -> Floats:
    return np.zeros((width, COLUMNS))


def resized(rows: Floats, width: int) -> Floats:
    if len(rows) >= width:
        return rows[:width]
    return np.concatenate((rows, np.zeros((width - len(rows), *rows.shape[1:]))))


def stacked(tallies: list[Floats], width: int = 0) -> Floats:
    width = width or max(map(len, tallies))
    return np.array([resized(tally, width) for tally in tallies])


def summed(tallies: list[Floats]) -> Floats:
    total: Floats = stacked(tallies).sum(axis=0)
    return total


def sides(tally: Floats, column: int) -> Floats:
    """A column's RIGHT and WRONG halves."""
    return tally[..., column : column + 2]


def pairs(tally: Floats) -> Floats:
    return tally[..., PAIRS + RIGHT] + tally[..., PAIRS + WRONG]


def minority(tally: Floats) -> float:
    """The pairs outside the most common actual class."""
    by_class = pairs(tally)
    return float(by_class.sum() - by_class.max(initial=0))


def noise(tally: Floats) -> float:
    """Roughly the largest standard error that chance alone gives a tally's MCC."""
    return float(0.5 / np.sqrt(max(minority(tally), 0.1)))


def mcc(tally: Floats) -> Floats:
    """The MCC of a tally, or of each in a stack."""
    return mcc_of(tally[..., WEIGHT + RIGHT], tally[..., WEIGHT + WRONG], tally[..., MISTAKEN])


@np.errstate(divide="ignore", invalid="ignore")
def mcc_of(correct: Floats, missed: Floats, mistaken: Floats) -> Floats:
    """Classes run along the last axis."""
    rows = np.arange(correct.size)
    matrix, cls = np.divmod(rows, correct.shape[-1])
    classes = Classes(correct.size // correct.shape[-1], matrix, cls, rows, rows)
    tallies = Tallies(*(np.asarray(side, np.float64).ravel() for side in (correct, missed, mistaken)))
    return correlate(classes, tallies).mcc.reshape(correct.shape[:-1])
