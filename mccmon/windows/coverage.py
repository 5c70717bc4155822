"""Which predictions get a label, and whether that depends on what was predicted."""

from dataclasses import dataclass

import numpy as np

from mccmon.base.arrays import Floats, Ints
from mccmon.stats.matrices import distinct, sums
from mccmon.windows.cells import Cells
from mccmon.windows.tally import WHOLE, select

_CLEARLY = 1.25
"""One class must be labelled this many times as often as another, beyond what chance explains."""


@dataclass(frozen=True)
class Coverage:
    """One row for each model and predicted class, sorted, over all time."""

    model: Ints
    predicted: Ints
    share: Floats
    """The share of these predictions that have an outcome."""
    scales: dict[int, dict[int, float]]
    """For the models whose labels are selective: how many predictions a pair stands for, by class."""

    @classmethod
    def of(cls, lifetime: Cells) -> "Coverage":
        models, silent = lifetime.models, select(lifetime.silent, lifetime.silent["facet"] == WHOLE)
        pairs, predictions = models.pairs, models.predictions
        keys, rows = distinct(
            np.concatenate(
                (
                    models.model[pairs.matrix] << 16 | pairs.predicted,
                    models.model[predictions.matrix] << 16 | predictions.predicted,
                )
            )
        )
        model, predicted, size = keys >> 16, keys & 0xFFFF, len(keys)
        of_pair, of_prediction = rows[: len(pairs.matrix)], rows[len(pairs.matrix) :]
        made = np.maximum(sums(of_prediction, predictions.weight, size), 1)
        labelled = sums(of_pair, pairs.weight, size)
        unheard = sums(
            keys.searchsorted(silent["model"].astype(np.int64) << 16 | silent["predicted"]),
            silent["weight"],
            size,
        )

        # On the square-root scale a count's standard error is 1/2, whatever the count.
        unit = np.divide(sums(of_pair, pairs.square, size), labelled, out=np.zeros(size), where=labelled > 0)
        unit[labelled == 0] = unit.max(initial=1)
        root = np.sqrt(labelled / unit)
        at_least, at_most = np.maximum(root - 1.5, 0) ** 2 * unit / made, (root + 2.5) ** 2 * unit / made
        highest = np.zeros(model.max(initial=0) + 1)
        np.maximum.at(highest, model, at_least)
        scales: dict[int, dict[int, float]] = {
            code: {} for code in model[highest[model] > _CLEARLY * at_most].tolist()
        }
        for row in np.flatnonzero(np.isin(model, [*scales]) & (labelled > 0)) if scales else ():
            scales[int(model[row])][int(predicted[row])] = float(made[row] / labelled[row])
        return cls(model, predicted, np.maximum(labelled - unheard, 0) / made, scales)
