"""The records that the join takes, keeps and gives. Models, classes and slice values are small codes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mccmon.base.arrays import Floats, Ints, Records

NONE = 0xFFFF
"""No model or no class. In a cell's `actual`, it marks a count of predictions instead of pairs."""
CODES = NONE + 1
"""The length of an array that has an element for every code."""
RETRACTED = 0xFFFE
"""The class of an outcome that withdraws the label."""
REVISED, REVISED_LATE = 1, 2
"""A revision is late if it is the first, and comes over a day after the label."""

EVENT = np.dtype(
    [
        ("id", "u8"),
        ("time", "i8"),
        ("label_time", "i8"),
        ("weight", "f4"),  # 0 where absent
        ("model", "u2"),
        ("labelled_model", "u2"),  # NONE: the outcome labels every model
        ("predicted", "u2"),
        ("actual", "u2"),
        ("score", "u1"),
    ],
    align=True,
)

# One for each id and model. It is stored in checkpoints as it is, so a change needs a new format version.
ENTRY = np.dtype(
    [
        ("id", "<u8"),
        ("predicted_at", "<i8"),
        ("first_label_at", "<i8"),
        ("last_label_at", "<i8"),
        ("serial", "<i8"),  # the pair's place among its model's pairs, from 1; 0 before it is one
        ("next", "<i4"),  # the next entry in the same slot of the index
        ("model", "<u2"),  # NONE: it only keeps the id's outcome for models yet to come
        ("predicted", "<u2"),
        ("actual", "<u2"),
        ("score", "u1"),
        ("flags", "u1"),
    ]
)

CHANGE = np.dtype(
    [
        ("time", "i8"),
        ("predicted_at", "i8"),
        ("id", "u8"),
        ("serial", "i8"),  # 0 for predictions and comparisons
        ("weight", "f8"),
        ("delay", "f4"),  # seconds from prediction to outcome
        ("model", "u2"),
        ("actual", "u2"),
        ("predicted", "u2"),
        ("rival", "u2"),  # in a comparison, what the challenger said; else NONE
        ("score", "u1"),
        ("sign", "i1"),  # +1 made, -1 retracted
        ("fresh", "?"),  # seen for the first time: no correction or reweighting
        ("revision", "u1"),  # where an outcome retracts a pair and the next change makes it anew; else 0
    ],
    align=True,
)

COUNTERS = np.dtype(
    [
        ("waiting_predictions", "<i8"),
        ("waiting_outcomes", "<i8"),
        ("repeats", "<i8"),
        ("corrections", "<i8"),
        ("contradictions", "<i8"),  # outcomes that lost to a newer one of another class
        ("contradictions_overruled", "<i8"),  # how many there were at the last relabelling
        ("unsampled", "<i8"),  # events passed over because their id is not in the sample
        ("forgotten", "<i8"),
        ("oldest", "<i8"),  # the earliest time among the entries
        ("newest", "<i8"),  # the latest time of any event
        ("unremembered", "<i8"),  # the latest time of anything counted that has no entry
        ("swept_at", "<i8"),
    ]
)

# What each field means is with `ModelTotals` and `ClassTotals`.
MODEL_TOTALS = np.dtype([("predictions", "i8"), ("repeats", "i8"), ("conflicts", "i8"), ("seconds", "f8")])
CLASS_TOTALS = np.dtype([("labels", "i8"), ("seconds", "f8")])

CURSOR = np.dtype([("entries", "i8"), ("changes", "i8"), ("touched", "i8")])


class Memory(NamedTuple):
    """The join's state, as its kernels see it."""

    entries: Records
    slices: Ints
    weights: Floats
    """For each entry the prediction's and the outcome's weight, or no columns in a task without weights."""
    heads: Ints
    """The index: for each slot its first entry, or -1."""
    serials: Ints
    """For each model, the number of pairs made."""
    sampled_before: Ints
    """Element n is the time before which at most one id in 2**(n+1) is kept."""
    counters: Records
    model_totals: Records
    class_totals: Records
    cursor: Records
    changes: Records
    change_slices: Ints
    touched: Ints
    """Entries that changed in place."""
    champion: int
    challenger: int
    settling: bool
    """Whether a pair's time is its prediction's."""


@dataclass(frozen=True, slots=True)
class Arrivals:
    """EVENT records, and beside them the codes of their slice values."""

    records: Records
    slices: Ints


@dataclass(frozen=True, slots=True)
class Changes:
    """CHANGE records, and beside them the codes of their slice values. Valid until the join goes on."""

    records: Records
    slices: Ints

    def concat(*parts: "Changes") -> "Changes":
        """A copy, which stays valid. It is made as plain bytes, since that is several times sooner."""
        records = np.concatenate([part.records.view(np.uint8) for part in parts]).view(CHANGE)
        return Changes(records, np.concatenate([part.slices for part in parts]))
