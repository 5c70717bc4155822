"""What sequential alerts learn from: each prediction and each pair, and what corrects them.

As in the windows, a correction moves its pair to another cell at the time of its first label. Two
things are left out, as they would make the past unlike the present: a label that is withdrawn, as by a purge
of old rows, and an error that is cleared late, as by an audit.
"""

from dataclasses import dataclass

import numpy as np

from mccmon.base.arrays import Floats, Ints, Records
from mccmon.base.jit import loop
from mccmon.base.time import DAY, HOUR, MINUTE, NO_TIME, SECOND
from mccmon.join.records import NONE, REVISED_LATE, Changes
from mccmon.windows.tally import FIRST_SLICE, WHOLE, select

OBSERVATION = np.dtype(
    [
        ("time", "i8"),  # when it became known: a prediction's own time, or that of a pair's first label
        ("predicted_at", "i8"),  # rounded down to the grain of the delay
        ("weight", "f8"),
        ("square", "f8"),
        ("count", "i8"),  # the sum of those counted together, in which one that is retracted is -1
        ("model", "u2"),
        ("actual", "u2"),  # NONE for a prediction
        ("predicted", "u2"),
        ("grain", "u1"),  # its index in GRAINS
        ("whole", "?"),  # False if it counts only for a slice, as another row has it for the model
    ],
    align=True,
)

GRAINS = (SECOND, 15 * SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 4 * HOUR, DAY)
"""A pair keeps its prediction's time to a quarter of its delay, so that a cluster can add up like pairs."""
DELAYS_PER_GRAIN = 4


@dataclass(frozen=True, slots=True)
class Observations:
    """OBSERVATION records in reading order. Times mostly rise, but a late event keeps its own."""

    records: Records
    slices: Ints
    """Beside each record the codes of its slice values, or NONE where it does not count for that slice."""
    newest: int

    @classmethod
    def of_cells(cls, rows: Records, times: Ints, predicted_at: Ints, slices: int) -> "Observations":
        """From CELL rows of whole models and of slices."""
        records = np.zeros(len(rows), OBSERVATION)
        records["time"], records["predicted_at"], records["whole"] = (
            times,
            predicted_at,
            rows["facet"] == WHOLE,
        )
        for name in ("weight", "square", "count", "model", "actual", "predicted"):
            records[name] = rows[name]
        of_slice = rows["facet"][:, None] == FIRST_SLICE + np.arange(slices)
        values = np.where(of_slice, rows["value"][:, None], NONE).astype(np.uint16)
        return cls(records, values, int(times.max(initial=NO_TIME)))


def observations_of(changes: Changes, settling: bool) -> tuple[Observations, Floats]:
    """Returns also each new pair's delay in seconds. With `settling`, a change has its prediction's time."""
    records, slices = np.empty(len(changes.records), OBSERVATION), np.empty_like(changes.slices)
    delays = np.empty(len(records))
    size, pairs, newest = _gather(changes.records, changes.slices, settling, records, slices, delays)
    return Observations(records[:size], slices[:size], newest), delays[:pairs]


def settled_observations(rows: Records, step: int, slices: int) -> Observations:
    """The pairs and predictions in CELL rows whose buckets are this long, all at the predictions' time."""
    rows = select(rows, (rows["facet"] == WHOLE) | (rows["facet"] >= FIRST_SLICE))
    rows = rows.take(rows["bucket"].argsort(kind="stable"))
    return Observations.of_cells(rows, rows["bucket"] * step, rows["bucket"] * step, slices)


@loop
def _gather(
    changes: Records, values: Ints, settling: bool, records: Records, slices: Ints, delays: Floats
) -> tuple[int, int, int]:
    size, pairs, newest = 0, 0, NO_TIME
    for index, change in enumerate(changes):
        if not (change.fresh or change.revision):
            continue
        if change.revision == REVISED_LATE and changes[index + (change.sign < 0)].actual == change.predicted:
            continue
        seen, delay = records[size], int(change.delay * float(SECOND))
        seen.time = change.time + delay * settling
        seen.predicted_at, seen.grain, newest = seen.time - delay, 0, max(newest, seen.time)
        if change.fresh and change.actual != NONE:
            delays[pairs], pairs = change.delay, pairs + 1
        for grain in range(1, len(GRAINS)):
            seen.grain += DELAYS_PER_GRAIN * GRAINS[grain] <= delay
        if seen.grain:
            seen.predicted_at -= seen.predicted_at % GRAINS[seen.grain]
        seen.count, seen.weight, seen.whole = change.sign, change.sign * change.weight, True
        seen.square = seen.weight * change.weight
        seen.model, seen.actual, seen.predicted = change.model, change.actual, change.predicted
        for column in range(values.shape[1]):
            slices[size, column] = values[index, column]
        size += 1
    return size, pairs, newest
