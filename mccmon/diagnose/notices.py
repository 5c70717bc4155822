"""Oddities that withhold nothing, since they may be just as they seem."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from mccmon.base.text import listing
from mccmon.diagnose.classes import ClassUse, near_misses
from mccmon.join.names import OTHER_VALUE
from mccmon.join.totals import JoinTotals


def about_classes(use: ClassUse) -> Iterator[str]:
    if use.declared:
        return
    unpredicted = sorted(compress(use.names, (use.labels > 0) & (use.times_predicted == 0)))
    if unpredicted and np.count_nonzero(use.times_predicted) > 1:
        yield (
            f"No model has predicted {listing(unpredicted, 12)}, so such labels count as errors. "
            "If one is no class, list it under `missing`, or as an alias under `classes`."
        )
    yield from _look_alikes("classes", tuple(use.names))


def about_ids(totals: JoinTotals) -> Iterator[str]:
    if conflicts := sum(each.conflicts for each in totals.models.values()):
        yield (
            f"Predictions whose model had already given their id another class: {conflicts:,}. Only the "
            "earliest counts. If they are other decisions, add a field to `fields.id` (--id)."
        )


def about_slice(name: str, values: tuple[str, ...], limit: int) -> Iterator[str]:
    """`values` are the slice's names by code, and `limit` is how many it may have."""
    yield from _look_alikes(f"values of {name}", values)
    kept = [value for value in values[OTHER_VALUE + 1 :] if value]
    if len(kept) >= limit:
        cause = f"The slice {name} has reached {limit:,} values, and all further ones count as __other__."
        yield f"{cause} {_coarser(name, kept)}"


def _coarser(name: str, values: list[str]) -> str:
    try:
        numbers = np.array([value.replace(",", ".") for value in values], np.float64)
    except ValueError:
        return "Choose a coarser field, or raise `limits.slice_values`."
    quartiles = np.quantile(numbers, [0.25, 0.5, 0.75], method="nearest")
    rounded = (np.format_float_positional(each, 2, fractional=False, trim="-") for each in quartiles)
    edges = ",".join(dict.fromkeys(rounded))
    return f"Give it bands: `slices: [{{{name}: [{edges}]}}]` (--slice {name}={edges})."


def _look_alikes(kind: str, names: tuple[str, ...]) -> Iterator[str]:
    if groups := [" and ".join(f'"{name}"' for name in group) for group in near_misses(names)]:
        yield f"These {kind} look alike, and are counted apart: {listing(groups)}."
