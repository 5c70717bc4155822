"""How much less pairs tell when neighbours in time share their fate, as the rows of one session do.

The measure is Kish's *design effect*: a figure's true variance over that of independent pairs.
The true variance is the cluster-robust one (Deng, Lu and Qin, arXiv 2105.14705), with batches of neighbouring
pairs as the clusters. It is the linear form of a jackknife that leaves out one batch at a time.
"""

from dataclasses import dataclass, replace

import numpy as np

from mccmon.stats.correlation import influence
from mccmon.stats.matrices import Floats, Ints, Matrices, distinct, sums
from mccmon.stats.smoothing import pseudo_pair

LEAST_BATCHES = 6
"""With fewer, a change in the model could not be told from shared fate."""
_BATCHES_OF_FEW_PAIRS = 10
_CLEAR_STEP = 30
"""The F statistic from which one change of level, and not shared fate, is why batches differ."""
_FEW_SESSIONS = 20
"""With fewer outside the most common class, the batches' pulls cannot be trusted to show them."""
_LEAST_VARIANCE = 3
"""Counts that chance would move less than this are too few to show whether they come in lumps."""


@dataclass(frozen=True)
class Bucketed:
    """Cells that are further split by time, and so may repeat. Only the order of the buckets matters."""

    cells: Matrices
    bucket: Ints


def design_effects(whole: Matrices, parts: Bucketed) -> Floats:
    """For each matrix the design effect of its MCC, or NaN where its pairs span too few buckets to tell."""
    return effects_of(gradient(whole, parts.cells), parts)


@np.errstate(divide="ignore", invalid="ignore")
def gradient(whole: Matrices, cells: Matrices) -> Floats:
    """How far a unit of weight in each of these cells moves the MCC of its matrix in `whole`."""
    classes = whole.classes
    pseudo = pseudo_pair(classes, whole.pairs, whole.weight, whole.square)
    g = influence(classes, pseudo.added_to(classes.split(whole.weight)))
    return g.at(classes.row_of(cells.matrix, cells.actual), classes.row_of(cells.matrix, cells.predicted))


@np.errstate(divide="ignore", invalid="ignore")
def effects_of(slope: Floats, parts: Bucketed) -> Floats:
    """The design effect of any figure that a unit of weight in each cell moves by `slope`.

    It is exactly 1 unless the batches differ by more than chance explains, so that independent pairs keep
    their plain interval.
    """
    cells, size = parts.cells, parts.cells.size
    buckets = _Buckets.of(parts)
    mean = sums(cells.matrix, cells.weight * slope, size) / sums(cells.matrix, cells.weight, size)
    centred = slope - mean[cells.matrix]
    pull, independent = (
        buckets.add_up(cells.weight * centred),
        sums(cells.matrix, cells.square * centred**2, size),
    )

    batch, owner = buckets.batches(size)
    batch_pairs = sums(batch, buckets.pairs, len(owner))
    pairs, degrees = sums(owner, batch_pairs, size), np.bincount(owner, minlength=size) - 1
    even_buckets = pairs**2 / sums(buckets.matrix, buckets.pairs**2, size)

    def ratio_of(pull: Floats, pairs_in: Floats, matrix: Ints) -> Floats:
        return sums(matrix, pull**2 / (1 - pairs_in / pairs[matrix]), size) / independent

    def ratio_and_effect(pull: Floats) -> tuple[Floats, Floats]:
        """Batches hold long sessions whole. Buckets are many, and so tell short ones from chance sooner."""
        by_batch = ratio_of(sums(batch, pull, len(owner)), batch_pairs, owner)
        by_bucket = ratio_of(pull, buckets.pairs, buckets.matrix)
        is_chance = (by_batch <= _by_chance(degrees)) & (by_bucket <= _by_chance(even_buckets - 1))
        return by_batch, np.where(is_chance, 1, np.maximum(by_batch, by_bucket))

    ratio, effect = ratio_and_effect(pull)
    if (effect > 1).any():
        # A model that has just failed also makes batches differ, and that must not hide the failure.
        rest, of_rest = ratio_and_effect(buckets.without_a_step(pull, buckets.add_up(cells.weight), size))
        is_step = (effect > 1) & ((ratio - rest) * (degrees - 2) > _CLEAR_STEP * rest)
        effect = np.where(is_step, of_rest, effect)
    effect[degrees + 1 < LEAST_BATCHES] = np.nan
    # A few sessions may pull nowhere, cancel or look like a step, but they still come in lumps.
    lump = _overdispersion(cells, batch[buckets.of_cell], batch_pairs, owner)
    are_few = (lump > _by_chance(degrees)) & (cells.minority < _FEW_SESSIONS * lump)
    effect = np.where(are_few, np.fmax(effect, lump), effect)
    # A variance from few batches is itself unsure. This is about the square of Student's t over 1.96.
    return np.where(effect == 1, 1, effect * (1 + 3 / degrees))


def _by_chance(degrees: Floats | Ints) -> Floats:
    """The ratio of variances that chance exceeds one time in 200 (Wilson and Hilferty's form of χ²)."""
    variance = 2 / (9 * degrees)
    return (1 - variance + 2.576 * np.sqrt(variance)) ** 3


def _overdispersion(cells: Matrices, batch: Ints, batch_pairs: Floats, owner: Ints) -> Floats:
    """How many times more than by chance each class's pairs and errors vary by batch: each matrix's least.

    Sessions make all of these lumpy. A model that fails leaves the actual classes as they were, and a class
    whose labels come in lots has its errors spread evenly over them.
    """
    classes, size = cells.classes, len(cells.classes.cls)
    keys, row = distinct(batch * size + classes.actual_row)
    batch, cls = np.divmod(keys, size)
    pairs = sums(row, cells.pairs, len(keys))
    errors = sums(row, cells.pairs * (cells.actual != cells.predicted), len(keys))

    def binomial(hits: Floats, trials: Floats, total: Floats, squares: Floats) -> Floats:
        """`total` and `squares` add up the trials of all batches, also of those without the class."""
        share = sums(cls, hits, size) / total
        found = sums(cls, hits * (hits - 2 * share[cls] * trials), size) + share**2 * squares
        expected = share * (1 - share) * (total - squares / total)
        return np.where(expected >= _LEAST_VARIANCE, found / expected, np.nan)

    of_matrix = (sums(owner, batch_pairs**power, cells.size)[classes.matrix] for power in (1, 2))
    of_class = (sums(cls, pairs**power, size) for power in (1, 2))
    least = np.full(cells.size, np.nan)
    np.fmin.at(least, classes.matrix, binomial(pairs, batch_pairs[batch], *of_matrix))
    np.fmin.at(least, classes.matrix, binomial(errors, pairs, *of_class))
    return least


@dataclass(frozen=True)
class _Buckets:
    """One row for each matrix and bucket in use, sorted."""

    matrix: Ints
    pairs: Floats
    of_cell: Ints

    @classmethod
    def of(cls, parts: Bucketed) -> "_Buckets":
        times, time = distinct(parts.bucket)
        keys, rows = distinct(parts.cells.matrix.astype(np.int64) * len(times) + time)
        return cls(keys // max(len(times), 1), sums(rows, parts.cells.pairs, len(keys)), rows)

    def add_up(self, cells: Floats) -> Floats:
        return sums(self.of_cell, cells, len(self.matrix))

    def batches(self, size: int) -> tuple[Ints, Ints]:
        """Each row's batch, and each batch's matrix.

        A batch is neighbouring buckets with about 3√n of the matrix's n pairs, as in the method of batch
        means: long enough to hold whole sessions, and numerous enough to show a variance.
        """
        earlier, total = self._running(self.pairs, size)
        place = (earlier - self.pairs) // np.minimum(3 * np.sqrt(total), total / _BATCHES_OF_FEW_PAIRS)
        begins = (np.diff(self.matrix, prepend=-1) != 0) | (np.diff(place, prepend=0) != 0)
        return begins.cumsum() - 1, self.matrix[begins]

    def without_a_step(self, pull: Floats, weight: Floats, size: int) -> Floats:
        """What is left of each row's pull once its matrix has one level before a moment and one after.

        That moment is the one that explains the most, by least squares.
        """
        (pulled, _), (before, total) = self._running(pull, size), self._running(weight, size)
        is_last = np.diff(self.matrix, append=-1) != 0
        explained = np.where(is_last, -1, np.nan_to_num(pulled**2 / (before * (total - before))))
        split = np.zeros(size, np.intp)
        split[self.matrix[is_last]] = np.lexsort((explained, self.matrix))[is_last]
        at = split[self.matrix]
        level = np.where(
            np.arange(len(pull)) <= at, pulled[at] / before[at], -pulled[at] / (total - before[at])
        )
        rest: Floats = pull - weight * level
        return rest

    def _running(self, rows: Floats, size: int) -> tuple[Floats, Floats]:
        """For each row, the sum over its matrix up to and including it, and over all of its matrix."""
        total = sums(self.matrix, rows, size)
        return rows.cumsum() - (total.cumsum() - total)[self.matrix], total[self.matrix]


def widened(m: Matrices, effects: Floats) -> Matrices:
    """The same figures, with each matrix's variance multiplied by its effect.

    The pseudo-pair of the interval grows alike, and so stands for a whole session.
    """
    return m if (effects == 1).all() else replace(m, square=m.square * effects[m.matrix])
