"""Takes up the normals and open incidents that a migration of older state has left for a watch."""

import msgspec
import numpy as np

from mccmon.alerts.drift.kernels.normal import take_normal
from mccmon.alerts.drift.kernels.records import (
    DAILY,
    DAY,
    FALL,
    HOURLY,
    LEADS,
    MODEL,
    NORMAL,
    SQUARES,
    TASK,
    UNWATCHED,
)
from mccmon.alerts.drift.table import SeriesTable

_COMPARED = 20
"""How many comparisons of windows an inherited variance counts as."""


class InheritedModel(msgspec.Struct):
    """Times are in microseconds, and sums have a row for each class."""

    code: int
    last: int
    span: int
    normal: list[list[float]]
    dispersion: float
    wander: list[float]
    """The variance beyond chance of a day's angle: one for all measures, or one for each."""
    since: int | None
    """If it is firing."""
    fall: list[list[float]]


class Inheritance(msgspec.Struct):
    reference_from: int | None
    now: int
    models: list[InheritedModel]


def inherit(table: SeriesTable, inheritance: Inheritance) -> None:
    models, tick = inheritance.models, table.watch["tick"]
    table.move_classes(np.arange(2), max(2, *(len(sums) for m in models for sums in (m.normal, m.fall))))
    now = table.watch["now"] = table.watch["latest"] = table.series["now"] = inheritance.now // tick
    serving = [model for model in models if model.last > max(each.last for each in models) - DAY * tick]
    # The mix of several models may have changed since they learned, so their task learns its normal afresh.
    heirs = [(TASK, serving[0])] if len(serving) == 1 else []
    for row, model in heirs + [(table.add(MODEL, model.code), model) for model in models]:
        if row == UNWATCHED:
            continue
        series, buckets, measures = table.series[row], table.arrays.buckets[row], table.arrays.measures[row]
        series["last"], series["days"] = min(model.last // tick, now), min(model.span / tick / DAY, 28)
        series["first"] = series["normal_from"] = series["last"] - model.span // tick
        buckets[NORMAL, :, : len(model.normal), : SQUARES + 1] = model.normal
        take_normal(table.arrays, row)
        daily = (
            model.dispersion + np.resize(model.wander, len(measures)) * measures["trials"] / series["days"]
        )
        measures["strayed"][:, [HOURLY, DAILY]] = _COMPARED
        measures["strayed"][:, HOURLY, 1] *= model.dispersion
        measures["strayed"][:, DAILY, 1] *= daily
        take_normal(table.arrays, row)
        if model.since is not None and row != TASK:
            buckets[FALL, :, : len(model.fall), : SQUARES + 1] = model.fall
            series["state"], series["leader"], series["at_fault"] = LEADS, row, row
            series["onset"] = series["since"] = series["opened"] = min(model.since // tick, now)
            series["measure"] = table.read(row, buckets[FALL, 0], 28 * DAY, 0.0)[1]["shortfall"].argmax()
