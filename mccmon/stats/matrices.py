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


@dataclass(frozen=True)
class Margins:
    """The row sum, column sum and diagonal of each class in each matrix, sorted by matrix and class."""

    matrix: Ints
    cls: Ints
    actual: Floats
    predicted: Floats
    correct: Floats
    actual_pairs: Ints
    predicted_pairs: Ints


def sums(group: Ints, values: NDArray[Any], size: int) -> Floats:
    """The sum of the values in each of `size` groups."""
    # Without any values, bincount would answer in integers.
    return np.bincount(group, values, size).astype(np.float64, copy=False)


def distinct(keys: Ints) -> tuple[Ints, Ints]:
    """The sorted distinct keys, and each key's place among them."""
    order = keys.argsort()
    ordered = keys[order]
    first = np.empty(len(keys), bool)
    first[:1] = True
    first[1:] = ordered[1:] != ordered[:-1]
    place = np.empty(len(keys), np.intp)
    place[order] = first.cumsum() - 1
    return ordered[first], place


def _keys(matrix: Ints, cls: Ints) -> Ints:
    keys = matrix.astype(np.int64) << CLASS_BITS
    keys |= cls.astype(np.int64, copy=False)
    return keys


def margins(m: Matrices) -> Margins:
    classes = m.classes
    return Margins(
        matrix=classes.matrix,
        cls=classes.cls,
        actual=classes.by_actual(m.weight),
        predicted=classes.by_predicted(m.weight),
        correct=classes.by_actual(m.weight * (m.actual == m.predicted)),
        actual_pairs=classes.by_actual(m.pairs).astype(np.int64),
        predicted_pairs=classes.by_predicted(m.pairs).astype(np.int64),
    )


def one_against_rest(m: Matrices) -> tuple[Matrices, Margins]:
    """A 2×2 matrix for each row of the margins, in which 1 is the row's class and 0 is every other."""
    classes = m.classes

    def quadrants(cells: NDArray[Any]) -> Floats:
        t = classes.split(cells)
        total = classes.by_matrix(t.correct + t.missed)[classes.matrix]
        neither = np.maximum(total - t.correct - t.missed - t.mistaken, 0)
        return np.array((neither, t.mistaken, t.missed, t.correct))

    pairs = quadrants(m.pairs)
    quadrant, row = used = pairs.nonzero()
    binary = Matrices(
        size=len(classes.cls),
        matrix=row,
        actual=quadrant >> 1,
        predicted=quadrant & 1,
        pairs=pairs[used].astype(np.int64),
        weight=quadrants(m.weight)[used],
        square=quadrants(m.square)[used],
    )
    return binary, margins(m)


def adjusted(m: Matrices, predictions: Matrices) -> Matrices:
    """Scale each predicted class to its share of all predictions, which undoes selective review.

    `predictions` has one cell per matrix and predicted class. A matrix comes back without cells where too
    many of its predictions are in classes without a pair.
    """
    keys, columns = distinct(
        np.concatenate((_keys(m.matrix, m.predicted), _keys(predictions.matrix, predictions.predicted))),
    )
    owner, size = keys >> CLASS_BITS, len(keys)
    column, wanted_column = columns[: len(m.matrix)], columns[len(m.matrix) :]
    labelled, wanted = sums(column, m.weight, size), sums(wanted_column, predictions.weight, size)
    known = (labelled > 0) & (wanted > 0)

    unlabelled = sums(owner, wanted * ~known, m.size)
    usable = unlabelled <= MAX_UNLABELLED_SHARE * sums(owner, wanted, m.size)
    # Leaving out the rare class of two would make a working model look collapsed.
    usable &= (unlabelled == 0) | (sums(owner, known, m.size) > 1)

    keep = known[column] & usable[m.matrix]
    kept = column[keep]
    scale = wanted[kept] / labelled[kept]
    # A class's share is known only as well as its predictions tell, however many pairs it has.
    surplus = sums(column, m.pairs, size)[kept] / sums(wanted_column, predictions.pairs, size)[kept]
    return replace(
        m[keep], weight=m.weight[keep] * scale, square=m.square[keep] * scale**2 * np.maximum(surplus, 1)
    )
