"""The numbers that an event may carry: its score, its weight, and those that are sliced into bands."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mccmon.base.arrays import Bools, Floats, Ints
from mccmon.decode.fields.conventions import Ambiguity, Conventions
from mccmon.decode.rejects import RejectReason, Rejects
from mccmon.decode.values.column import Values
from mccmon.decode.values.numbers import amounts, numbers
from mccmon.events import ABSENT, Coded

_SMALLEST, _LARGEST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)


def scores(values: Values, implied: Floats | None, rejects: Rejects) -> Floats:
    score, unusable = numbers(values)
    if implied is not None:
        score = np.where(np.isnan(score), implied, score)
        unusable &= np.isnan(score)
    unusable |= np.abs(score) > _LARGEST
    if np.count_nonzero(unusable):
        rejects.fault(unusable, "bad_score")
        score[unusable] = np.nan
    return score.astype(np.float32)


class Amounts:
    """Reads numbers that may reach a thousand, so that the comma in 1,250 may be no decimal mark."""

    def __init__(self, decimal_mark: str | None, conventions: Conventions) -> None:
        self._decimal_mark = decimal_mark
        self._conventions = conventions

    def weights(self, values: Values, rejects: Rejects) -> Floats:
        if values.absent:
            return np.full(len(values), np.nan, np.float32)
        weight, unusable, ambiguous = self._read(values, "weight")
        unusable |= (weight < _SMALLEST) | (weight > _LARGEST)
        rejects.reject(ambiguous, RejectReason.AMBIGUOUS_NUMBER, "`weight`")
        rejects.reject(unusable, RejectReason.BAD_WEIGHT, "`weight`")
        return np.where(unusable, np.nan, weight).astype(np.float32)

    def bands(self, values: Values, name: str, edges: Sequence[float]) -> Coded:
        """A band includes its lower edge. A code below ABSENT is a negated `RejectReason`."""
        number, unusable, ambiguous = self._read(values, f"slices.{name}")
        codes: Ints = np.searchsorted(edges, number, "right").astype(np.int32)
        codes[np.isnan(number)] = ABSENT
        codes[unusable | ambiguous] = -RejectReason.MALFORMED
        written = [f"{edge:.15g}" for edge in edges]
        between = (f"{low} to {high}" for low, high in pairwise(written))
        return Coded(codes, [f"below {written[0]}", *between, f"from {written[-1]}"])

    def _read(self, values: Values, field: str) -> tuple[Floats, Bools, Bools]:
        """The numbers, where there was something else, and where the decimal mark is in doubt."""
        number, unusable, marks, grouped = amounts(values)
        ambiguous = np.zeros(len(values), np.bool_)
        if not marks.any():
            return number, unusable, ambiguous
        point, comma = marks == ord("."), marks == ord(",")
        if (mark := self._decimal_mark) is None:
            question = Ambiguity(f"decimal mark of {field}", self._conventions.file)
            showing = {".": point, ",": comma & ~grouped}
            mark, ambiguous = self._conventions.decide(question, showing, comma & grouped)
        thousands = grouped & (point if mark == "," else comma)
        return np.where(thousands, np.round(number * 1000), number), unusable, ambiguous
