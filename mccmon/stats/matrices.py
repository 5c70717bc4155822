"""Many sparse confusion matrices, held as columns, and the matrices that derive from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]

CLASS_BITS = 16
MAX_UNLABELLED_SHARE = 0.05


@dataclass(frozen=True)
class Matrices:
    """Confusion matrices in coordinate form: each column has one entry per cell that holds any pairs.

    A cell is a matrix, an actual class and a predicted class. Cells come in any order, and one that
    repeats adds up, in everything but χ².
    """

    size: int
    """How many matrices there are. Some may have no cell."""
    matrix: Ints
    """Which matrix each cell belongs to, from 0 up to `size`."""
    actual: Ints
    predicted: Ints
    pairs: NDArray[Any]
    weight: Floats
    square: Floats
    """The sum of the pairs' squared weights."""

    def __getitem__(self, cells: NDArray[Any]) -> "Matrices":
        """The same matrices with only these cells."""
        return Matrices(self.size, *(column[cells] for column in self._columns))

    def scaled(self, weight: Floats, square: Floats) -> "Matrices":
        """With a factor for each cell's weight and one for its square. A factor of NaN drops the cell."""
        return replace(self, weight=self.weight * weight, square=self.square * square)[~np.isnan(weight)]

    def only(self, wanted: NDArray[np.bool]) -> "Matrices":
        """Just these matrices, numbered anew."""
        kept = self[wanted[self.matrix]]
        return replace(kept, size=int(wanted.sum()), matrix=(wanted.cumsum() - 1)[kept.matrix])

    def concat(*parts: "Matrices") -> "Matrices":
        """The cells of all these, which are of one size."""
        columns = zip(*(part._columns for part in parts), strict=True)
        return Matrices(parts[0].size, *map(np.concatenate, columns))

    @property
    def _columns(self) -> tuple[NDArray[Any], ...]:
        return self.matrix, self.actual, self.predicted, self.pairs, self.weight, self.square

    @cached_property
    def tallies(self) -> "Tallies":
        """Of the weights."""
        return self.classes.split(self.weight)

    @cached_property
    def minority(self) -> Ints:
        """For each matrix, the unweighted pairs outside its most common actual class."""
        by_class, majority = self.classes.by_actual(self.pairs), np.zeros(self.size)
        np.maximum.at(majority, self.classes.matrix, by_class)
        return (self.classes.by_matrix(by_class) - majority).astype(np.int64)

    @cached_property
    def classes(self) -> "Classes":
        keys, rows = distinct(
            np.concatenate((_keys(self.matrix, self.actual), _keys(self.matrix, self.predicted))),
        )
        cells = len(self.matrix)
        matrix, cls = keys >> CLASS_BITS, keys & (1 << CLASS_BITS) - 1
        return Classes(self.size, matrix, cls, rows[:cells], rows[cells:])


@dataclass(frozen=True)
class Classes:
    """An index for adding up cells by class, with one row for each class that a matrix uses on either side.

    `matrix` and `cls` describe the rows, which are sorted. `actual_row` and `predicted_row` have an entry per
    cell: the rows of its two classes.
    """

    size: int
    matrix: Ints
    cls: Ints
    actual_row: Ints
    predicted_row: Ints

    def row_of(self, matrix: Ints, cls: Ints) -> Ints:
        """The rows of these classes, which must be in use."""
        return np.minimum(_keys(self.matrix, self.cls).searchsorted(_keys(matrix, cls)), len(self.cls) - 1)

    def by_actual(self, cells: NDArray[Any]) -> Floats:
        return sums(self.actual_row, cells, len(self.cls))

    def by_predicted(self, cells: NDArray[Any]) -> Floats:
        return sums(self.predicted_row, cells, len(self.cls))

    def by_matrix(self, rows: NDArray[Any]) -> Floats:
        return sums(self.matrix, rows, self.size)

    def split(self, cells: NDArray[Any]) -> "Tallies":
        """Add up a column of the cells as each class sees it."""
        wrong = cells * (self.actual_row != self.predicted_row)
        return Tallies(self.by_actual(cells - wrong), self.by_actual(wrong), self.by_predicted(wrong))


@dataclass(frozen=True)
class Tallies:
    """Each class's true positives, false negatives and false positives: all that MCC depends on."""

    correct: Floats
    missed: Floats
    """Pairs of this actual class that were predicted as another."""
    mistaken: Floats
    """Pairs of another actual class that were predicted as this one."""

    @property
    def actual(self) -> Floats:
        return self.correct + self.missed

    @property
    def predicted(self) -> Floats:
        return self.correct + self.mistaken


def sums(group: Ints, values: NDArray[Any], size: int) -> Floats:
    """The sum of the values in each of `size` groups."""
    # Without any values, bincount would answer in integers.
    return np.bincount(group, values, size).astype(np.float64, copy=False)


def distinct(keys: Ints) -> tuple[Ints, Ints]:
    """The sorted distinct keys, and each key's place among them."""
    return np.unique(keys, return_inverse=True)


def _keys(matrix: Ints, cls: Ints) -> Ints:
    keys = matrix.astype(np.int64) << CLASS_BITS
    keys |= cls.astype(np.int64, copy=False)
    return keys


def one_against_rest(m: Matrices) -> Matrices:
    """A 2×2 matrix for each row of `m.classes`, in which 1 is the row's class and 0 is every other."""
    classes = m.classes

    def quadrants(cells: NDArray[Any]) -> Floats:
        t = classes.split(cells)
        total = classes.by_matrix(t.actual)[classes.matrix]
        neither = np.maximum(total - t.correct - t.missed - t.mistaken, 0)
        return np.array((neither, t.mistaken, t.missed, t.correct))

    pairs = quadrants(m.pairs)
    quadrant, row = used = pairs.nonzero()
    return Matrices(
        size=len(classes.cls),
        matrix=row,
        actual=quadrant >> 1,
        predicted=quadrant & 1,
        pairs=pairs[used].astype(np.int64),
        weight=quadrants(m.weight)[used],
        square=quadrants(m.square)[used],
    )


@dataclass(frozen=True)
class Strata:
    """One row for each matrix and predicted class, sorted, with the weight that was made and labelled."""

    matrix: Ints
    cls: Ints
    made: Floats
    labelled: Floats
    of_pair: Ints
    """Each cell's row, like `of_prediction`."""
    of_prediction: Ints

    @classmethod
    def of(cls, pairs: Matrices, predictions: Matrices) -> "Strata":
        keys, rows = distinct(np.concatenate([_keys(m.matrix, m.predicted) for m in (pairs, predictions)]))
        of_pair, of_prediction = np.split(rows, [len(pairs.matrix)])
        made, labelled = (
            sums(of_prediction, predictions.weight, len(keys)),
            sums(of_pair, pairs.weight, len(keys)),
        )
        return cls(keys >> CLASS_BITS, keys & (1 << CLASS_BITS) - 1, made, labelled, of_pair, of_prediction)

    def add_up(self, pair_cells: NDArray[Any]) -> Floats:
        return sums(self.of_pair, pair_cells, len(self.cls))

    def lookup(self, column: Floats, matrix: Ints, cls: Ints, otherwise: float) -> Floats:
        keys, wanted = _keys(self.matrix, self.cls), _keys(matrix, cls)
        rows = keys.searchsorted(wanted)
        return np.where(np.append(keys, -1)[rows] == wanted, np.append(column, 0)[rows], otherwise)


@np.errstate(divide="ignore", invalid="ignore")
def adjusted(m: Matrices, predictions: Matrices) -> Matrices:
    """Scale each predicted class to its share of all predictions, which undoes selective review.

    `predictions` has one cell per matrix and predicted class. A matrix comes back without cells where too
    many of its predictions are in classes without a pair.
    """
    strata = Strata.of(m, predictions)
    owner, labelled, wanted = strata.matrix, strata.labelled, strata.made
    known = (labelled > 0) & (wanted > 0)

    unlabelled = sums(owner, wanted * ~known, m.size)
    usable = unlabelled <= MAX_UNLABELLED_SHARE * sums(owner, wanted, m.size)
    # Leaving out the rare class of two would make a working model look collapsed.
    usable &= (unlabelled == 0) | (sums(owner, known, m.size) > 1)

    scale = np.where(known & usable[owner], wanted / labelled, np.nan)
    # A class's share is known only as well as its predictions tell, however many pairs it has.
    surplus = strata.add_up(m.pairs) / sums(strata.of_prediction, predictions.pairs, len(owner))
    return m.scaled(scale[strata.of_pair], (scale**2 * np.maximum(surplus, 1))[strata.of_pair])
