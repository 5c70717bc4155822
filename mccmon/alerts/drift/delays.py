"""What the labels' delays say: which labels are a backfill, and when a young series' are a fair sample."""

from typing import Any

import numpy as np

from mccmon.alerts.drift.kernels.records import DAY
from mccmon.base.arrays import Floats


def learn_delays(watch: Any) -> None:
    """Take the delays since the last call into a WATCH record."""
    new, usual, reach = watch["new_delays"], watch["delays"], watch["reach"]
    if not (heard := new[..., 0] > 0).any():
        return
    mean, spread = _moments(new)
    # The reach follows a lasting change within days, but one lot of old labels hardly moves it.
    ceiling = np.where(usual[..., 0] > 0, 1.5 * reach + DAY / 2, np.inf)
    reach[heard] = np.clip(mean + 2 * spread, 0.9 * reach, ceiling)[heard]
    ordinary = heard & (mean <= ceiling)
    usual[ordinary], new[:] = (0.8 * usual + new)[ordinary], 0
    watch["backfill_after"] = 3 * reach.max() + 2 * DAY

    (mean, spread), (overall, overall_spread) = _moments(usual), _moments(usual.sum(axis=(0, 1)))
    pairs = np.maximum(usual[..., 0], 1)
    chance = 4 * np.maximum(spread, overall_spread) / np.sqrt(pairs)
    differs = (pairs >= 5) & (abs(mean - overall) > 0.2 * np.maximum(mean, overall) + chance)
    watch["lag"] = overall
    # Where one kind of pair is slower than another, a series' first labels hold too few of it.
    watch["ripens"] = (mean + spread)[pairs >= 5].max() if differs.any() else 0


def _moments(sums: Floats) -> tuple[Floats, Floats]:
    mean, square = (sums[..., power] / np.maximum(sums[..., 0], 1e-9) for power in (1, 2))
    return mean, np.sqrt(np.maximum(square - mean**2, 0))
