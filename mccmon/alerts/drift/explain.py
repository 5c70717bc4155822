"""The facts of an incident: since when, how far, in which slice, and why. All by the predictions' time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from mccmon.alerts.drift.kernels.measures import SCALE, correlation
from mccmon.alerts.drift.kernels.records import (
    BY_LABEL,
    BY_PREDICTION,
    CORRECT,
    DAY,
    FALL,
    FIRST_SLICE,
    FOLLOWS,
    MISSED,
    MISTAKEN,
    MODEL,
    MOST_CLASSES,
    NO_SKILL,
    NORMAL,
    TASK,
)
from mccmon.alerts.drift.kernels.scan import has_left
from mccmon.alerts.drift.table import SeriesTable
from mccmon.base.arrays import Floats, Ints
from mccmon.base.text import listing
from mccmon.base.time import NEVER, iso
from mccmon.join.names import NamesByCode

Facts: TypeAlias = dict[str, Any]

_MOST_NAMED = 5
_LEAST_BLAME, _DISPROPORTION = 0.25, 1.5
"""A slice value is named with this share of the extra errors, if that is so many times its share of pairs."""


@dataclass(frozen=True)
class Explainer:
    table: SeriesTable
    names: NamesByCode
    slices: tuple[str, ...]

    def facts(self, lead: int) -> Facts:
        table, series = self.table, self.table.series[lead]
        has_gone = has_left(table.arrays, int(series["at_fault"]))
        spread = {"spread": True} if has_gone else {}
        if table.watch["shares"]:
            return self._series(lead) | spread | {"shares": self._shares(lead)}
        fall, normal = self._fall(lead), self._normal(lead)
        facts: Facts = self._figures(lead) | spread | {"adjusted": bool((fall[:, SCALE] != 1).any())}
        if series["measure"] == NO_SKILL:
            return facts | {"cause": "no_skill"}
        if series["reference"] != lead:
            facts["reference_of"] = "task"
        if series["measure"]:
            facts["series"]["class"] = self._class(series["measure"] - 1)
        followers = table.where(state=FOLLOWS, leader=lead)
        facts["also"] = [self._figures(row) for row in followers[:_MOST_NAMED]]
        facts["error_rates"], facts["new_classes"] = (
            self._error_rates(fall, normal),
            self._new_classes(fall, normal),
        )
        facts["slices"] = [*self._slices_to_blame(series["since"])] if series["kind"] < FIRST_SLICE else []
        facts |= {"cause": "new_class"} if facts["new_classes"] else self._cause(lead, fall, normal)
        others = table.where(kind=MODEL, shadow=False)
        beside = table.sums(others[others != series["at_fault"]], BY_PREDICTION, series["since"]).sum(axis=0)
        if series["at_fault"] and not has_gone and _actual(beside).sum() > _actual(fall).sum() / 10 + 100:
            facts["beside_mcc"] = _mcc(table.read(TASK, beside)[0])
        return facts

    def _fall(self, row: int) -> Floats:
        return self.table.read(row, self.table.arrays.buckets[row, FALL, BY_PREDICTION])[0]

    def _normal(self, rows: int | Ints, before: int = NEVER) -> Floats:
        """A series is held to the task's normal if it has none, or none that began before this time."""
        table, reference = self.table, self.table.series["reference"][rows]
        days, began = table.series["days"][reference], table.series["normal_from"][reference]
        reference = np.where((days > 0) & (began < before - DAY), reference, TASK)
        return table.read(reference, table.arrays.buckets[reference, NORMAL, BY_LABEL])[0]

    def _class(self, column: Any) -> str:
        return listing([name for name in self.names.classes[column::MOST_CLASSES] if name], 3)

    def _series(self, row: int) -> Facts:
        series, names = self.table.series[row], {}
        kind, code = int(series["kind"]), int(series["code"])
        if kind == MODEL:
            names = {"model": self.names.models[code]}
        elif kind != TASK:
            index = kind - FIRST_SLICE
            names = {"slice": self.slices[index], "slice_value": self.names.slice_values[index][code]}
        tick = int(self.table.watch["tick"])
        return {"series": names, "since": iso(max(series["since"], series["first"]) * tick)}

    def _figures(self, row: int) -> Facts:
        pairs = _actual(self.table.arrays.buckets[row, FALL, BY_PREDICTION]).sum()
        normal = None if self.table.series[row]["measure"] == NO_SKILL else _mcc(self._normal(row))
        mcc = _mcc(self._fall(row)) if pairs else None
        return self._series(row) | {"normal_mcc": normal, "mcc": mcc, "pairs": round(pairs)}

    def _shares(self, lead: int) -> list[Facts]:
        normal, now = (
            each / max(each.sum(), 1e-9) for each in map(_actual, (self._normal(lead), self._fall(lead)))
        )
        clarity = abs(np.sqrt(now) - np.sqrt(normal))
        return self._moved(clarity, normal, now, clarity.max() / 4)

    def _error_rates(self, fall: Floats, normal: Floats) -> list[Facts]:
        before, now = _error_rate(normal), _error_rate(fall)
        # The 1 keeps a stray error or two in a small class from looking clear.
        clarity = (now - before) * _actual(fall) / np.sqrt(_actual(fall) * before * (1 - before) + 1)
        return self._moved(clarity * (_actual(normal) > 0), before, now, min(clarity.max(), 3))

    def _moved(self, clarity: Floats, normal: Floats, now: Floats, least: float) -> list[Facts]:
        """The classes that moved most clearly, down to the `least` clarity."""
        return [
            {"class": self._class(cls), "normal": float(normal[cls]), "now": float(now[cls])}
            for cls in np.argsort(-clarity, kind="stable")[:_MOST_NAMED]
            if clarity[cls] > 0 and clarity[cls] >= least
        ]

    def _new_classes(self, fall: Floats, normal: Floats) -> list[str]:
        """Those that were all but unknown, and now have a part in many of the errors."""
        known, seen = (
            sums[:, : MISTAKEN + 1].sum(axis=1) / max(_actual(sums).sum(), 1e-9) for sums in (normal, fall)
        )
        errors = fall[:, MISSED] + fall[:, MISTAKEN]
        extra = max((fall - _expected(fall, normal))[:, MISSED].sum(), 3)
        return [self._class(cls) for cls in np.flatnonzero((known < seen / 20) & (errors > extra / 3))]

    def _cause(self, lead: int, fall: Floats, normal: Floats) -> Facts:
        """Whether two thirds of the fall would have come with every error rate as it was."""
        series, most = self.table.series[lead], (_mcc(normal) + 2 * _mcc(fall)) / 3
        if series["measure"] or most >= _mcc(normal):
            return {"cause": "errors"}
        if _mcc(_expected(fall, normal)) < most:
            return {"cause": "class_shares"}
        for kind in range(MODEL, len(self.table.arrays.rows) if series["kind"] < FIRST_SLICE else 0):
            rows, sums = self._parts(kind, series["since"])
            same_pairs = abs(_actual(sums).sum() / _actual(fall).sum() - 1) < 0.2
            if same_pairs and _mcc(_expected(sums, self._normal(rows, series["since"])).sum(axis=0)) < most:
                return {"cause": "traffic_mix", "mix_of": ("model", *self.slices)[kind - MODEL]}
        return {"cause": "errors"}

    def _parts(self, kind: int, since: int) -> tuple[Ints, Floats]:
        rows = self.table.where(kind=kind, shadow=False)
        return rows, self.table.read(rows, self.table.sums(rows, BY_PREDICTION, since))[0]

    def _slices_to_blame(self, since: int) -> Iterator[Facts]:
        for index, name in enumerate(self.slices):
            rows, sums = self._parts(FIRST_SLICE + index, since)
            expected = _expected(sums, self._normal(rows, since))[..., MISSED].sum(axis=1)
            extra, pairs = sums[..., MISSED].sum(axis=1) - expected, _actual(sums).sum(axis=1)
            if extra.sum() <= 3 * np.sqrt(expected.sum()):
                continue
            blame, size = (extra / extra.sum()).clip(max=1), pairs / pairs.sum()
            for at in np.flatnonzero(blame >= np.maximum(_LEAST_BLAME, _DISPROPORTION * size)):
                value = self.names.slice_values[index][self.table.series[rows[at]]["code"]]
                shares = {"share_of_extra_errors": float(blame[at]), "share_of_pairs": float(size[at])}
                yield {"slice": name, "slice_value": value} | shares


def _mcc(sums: Floats) -> float:
    return correlation(np.ascontiguousarray(sums))[0]


def _actual(sums: Floats) -> Floats:
    return sums[..., CORRECT] + sums[..., MISSED]


def _error_rate(sums: Floats) -> Floats:
    rates: Floats = sums[..., MISSED] / _actual(sums).clip(1e-9)
    return rates


def _expected(sums: Floats, normal: Floats) -> Floats:
    """The windows, had each actual class been missed as often as is normal, and in the same way."""
    expected, mistaken = np.zeros_like(sums), normal[..., MISTAKEN]
    expected[..., MISSED] = _actual(sums) * _error_rate(normal)
    expected[..., CORRECT] = _actual(sums) - expected[..., MISSED]
    sent = expected[..., MISSED] / (mistaken.sum(axis=-1, keepdims=True) - mistaken).clip(1e-9)
    expected[..., MISTAKEN] = mistaken * (sent.sum(axis=-1, keepdims=True) - sent)
    return expected
