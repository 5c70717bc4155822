"""Series held as columns, cut to a limit and written in Prometheus's text format.

prometheus-client takes 10 µs for each sample, which is too slow for the 50,000 that models may have.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from mccmon.base.arrays import Bools, Floats, Ints
from mccmon.events import Coded
from mccmon.export.prometheus.families import FAMILIES, Family

Values = ArrayLike | Sequence[float | None]
_KINDS = {"gauge": GaugeMetricFamily, "counter": CounterMetricFamily, "histogram": HistogramMetricFamily}


class Samples(Collector):
    """Gathers the series that are few enough for prometheus-client to write."""

    def __init__(self) -> None:
        self._metrics: dict[str, Any] = {}

    def add(self, name: str, labels: tuple[str, ...], *value: object) -> None:
        if name not in self._metrics:
            family = FAMILIES[name]
            self._metrics[name] = _KINDS[family.kind](family.name, family.meaning, labels=family.labels)
        self._metrics[name].add_metric(labels, *value)

    def collect(self) -> Iterable[Metric]:
        return self._metrics.values()


@dataclass(frozen=True)
class Series:
    """Some series of one family, a row for each."""

    family: Family
    owner: Ints
    """Each row's model. A model keeps or loses its rows together, so no sum over them is partial."""
    labels: tuple[str | Coded, ...]
    """In the family's order: one text for all rows, or a column."""
    values: Floats

    @classmethod
    def of(cls, name: str, owner: Ints, labels: Iterable[str | Coded], values: Values) -> "Series":
        """`name` is a key of FAMILIES. A value that is None or NaN makes no series."""
        numbers = np.asarray(values, np.float64)
        return cls(FAMILIES[name], owner, tuple(labels), numbers).only(np.isfinite(numbers))

    def only(self, keep: Bools) -> "Series":
        if keep.all():
            return self
        labels = tuple(x if isinstance(x, str) else x[keep] for x in self.labels)
        return replace(self, owner=self.owner[keep], labels=labels, values=self.values[keep])


def coded(values: Iterable[str]) -> Coded:
    names: dict[str, int] = {}
    codes = np.array([names.setdefault(value, len(names)) for value in values], np.intp)
    return Coded(codes, tuple(names))


def within(room: int, tiers: Iterable[Iterable[Series]]) -> tuple[list[Series], int]:
    """As much as there is room for, the first tiers first, and the number of series left out."""
    kept: list[Series] = []
    dropped = 0
    for tier in map(list, tiers):
        needs = np.bincount(np.concatenate([np.empty(0, np.intp), *(series.owner for series in tier)]))
        fits = needs.cumsum() <= (0 if dropped else room)
        kept += (series.only(fits[series.owner]) for series in tier)
        room -= int(needs[fits].sum())
        dropped += int(needs[~fits].sum())
    return kept, dropped


def as_text(all_series: Iterable[Series]) -> bytes:
    families: dict[Family, list[bytes]] = {}
    for series in all_series:
        if len(series.values):
            families.setdefault(series.family, [_header(series.family)]).append(_lines(series))
    return b"".join(part for parts in families.values() for part in parts)


def _header(family: Family) -> bytes:
    return f"# HELP {family.name} {family.meaning}\n# TYPE {family.name} {family.kind}\n".encode()


def _lines(series: Series) -> bytes:
    """One join over a table with a row for each series: its name, its labels, its value and a newline."""
    pieces = np.empty((len(series.values), len(series.labels) + 3), object)
    pieces[:, 0], pieces[:, -1] = f"{series.family.name}{{".encode(), b"\n"
    for place, (name, label) in enumerate(zip(series.family.labels, series.labels, strict=True), 1):
        after = "} " if place == len(series.labels) else ","
        if isinstance(label, str):
            pieces[:, place] = _spell_all(name, (label,), after)
        else:
            pieces[:, place] = _spell_all(name, tuple(label.names), after)[label.codes]
    # A JSON number is also a Prometheus one, and msgspec writes it several times as fast as repr.
    pieces[:, -2] = msgspec.json.encode(series.values.tolist())[1:-1].split(b",")
    return b"".join(pieces.ravel().tolist())


def _spell(name: str, value: str, after: str) -> bytes:
    escaped = value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{name}="{escaped}"{after}'.encode()


@lru_cache(maxsize=256)
def _spell_all(name: str, values: tuple[str, ...], after: str) -> NDArray[Any]:
    return np.array([_spell(name, value, after) for value in values], object)
