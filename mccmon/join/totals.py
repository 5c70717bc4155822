"""What the join counts for the diagnosis: how predictions repeat, and how long each class's labels take."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

import msgspec
import numpy as np

from mccmon.base.arrays import Ints, Records, reserved
from mccmon.base.durable import Change, Document, Stored
from mccmon.join.names import Vocabularies
from mccmon.join.recoding import NamesInUse, Recoding
from mccmon.join.records import CLASS_TOTALS, CODES, MODEL_TOTALS, NONE


class ModelTotals(msgspec.Struct, frozen=True, array_like=True):
    predictions: int = 0
    """Those that were the model's first for their id."""
    repeats: int = 0
    """All the others."""
    conflicts: int = 0
    """The repeats that had another class than the prediction that stands."""
    seconds: float = 0
    """The sum of the first predictions' times, which gives their mean age."""


class ClassTotals(msgspec.Struct, frozen=True, array_like=True):
    labels: int = 0
    seconds: float = 0
    """The sum of their delays."""


_Totals = TypeVar("_Totals", ModelTotals, ClassTotals)


class JoinTotals(msgspec.Struct, frozen=True):
    """Since the first start, by name. Those of a cluster's shards add up."""

    models: dict[str, ModelTotals] = {}
    classes: dict[str, ClassTotals] = {}

    def __add__(self, other: "JoinTotals") -> "JoinTotals":
        return JoinTotals(_added(self.models, other.models), _added(self.classes, other.classes))


class JoinCounters:
    """The same by code, for the join's kernels to add to. Durable."""

    def __init__(self, vocabularies: Vocabularies, pairs_made: Ints) -> None:
        self.by_model, self.by_class = reserved(CODES, MODEL_TOTALS), reserved(CODES, CLASS_TOTALS)
        self._vocabularies, self._pairs_made = vocabularies, pairs_made
        self._stored = Document("join/totals", JoinTotals, JoinTotals())

    def totals(self) -> JoinTotals:
        return JoinTotals(
            _by_name(self.by_model, self._vocabularies.models.names, ModelTotals),
            _by_name(self.by_class, self._vocabularies.classes.names, ClassTotals),
        )

    def mark_in_use(self, used: NamesInUse, now: int) -> None:
        """Totals are no reason to keep a name."""

    def recode(self, recoding: Recoding) -> None:
        for rows, codes in ((self.by_model, recoding.models), (self.by_class, recoding.classes)):
            fields = rows.dtype.names or ()
            old = np.flatnonzero(rows[fields[0]])
            kept, before = old[codes[old] != NONE], rows.copy()
            rows[old] = 0
            for field in fields:
                np.add.at(rows[field], codes[kept], before[field][kept])

    def restore(self, stored: Stored) -> None:
        """Call it after the join's. Predictions from before there were totals count as made long ago."""
        self._stored.restore(stored)
        totals = self._stored.value
        for code, name in enumerate(self._vocabularies.models.names):
            known = totals.models.get(name, ModelTotals(predictions=int(self._pairs_made[code])))
            self.by_model[code] = msgspec.structs.astuple(known)
        for code, name in enumerate(self._vocabularies.classes.names):
            self.by_class[code] = msgspec.structs.astuple(totals.classes.get(name, ClassTotals()))

    def changes(self) -> Iterator[Change]:
        self._stored.value = self.totals()
        return self._stored.changes()

    def saved(self) -> None:
        self._stored.saved()


def _by_name(rows: Records, names: Sequence[str], kind: type[_Totals]) -> dict[str, _Totals]:
    return {name: kind(*row) for name, row in zip(names, rows[: len(names)].tolist(), strict=True) if row[0]}


def _added(some: Mapping[str, _Totals], more: Mapping[str, _Totals]) -> dict[str, _Totals]:
    def add(one: _Totals, other: _Totals) -> _Totals:
        columns = zip(msgspec.structs.astuple(one), msgspec.structs.astuple(other), strict=True)
        return type(one)(*(a + b for a, b in columns))

    return {**some, **{name: add(some[name], each) if name in some else each for name, each in more.items()}}
