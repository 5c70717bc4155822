"""The arrays that the kernels work on. They are stored as they are, so a change needs a new format version.

A *series* is the pairs of the whole task, of one model or of one slice value. A *measure* is a proportion
that is watched in each series. Times are in *ticks*, which last 15 seconds unless `learn_for` is short.
"""

from typing import NamedTuple

import numpy as np

from mccmon.base.arrays import Floats, Ints, Records

# Buckets come in tiers, from one tick to a day wide. Each tier holds a ring of the latest.
WIDTHS = (1, 4, 20, 60, 240, 960, 5_760)
RINGS = (8, 10, 9, 12, 12, 12, 57)
HOURLY, FOUR_HOURLY, DAILY = 4, 5, 6
HOUR, DAY = WIDTHS[HOURLY], WIDTHS[DAILY]
WEEK = 7 * DAY
LENGTHS = (*WIDTHS, 2 * DAY, 4 * DAY, WEEK, 2 * WEEK, 4 * WEEK)
"""The lengths of window whose wander is learned. Any other takes that of the next shorter."""

# After the rings' slots, one holds a series' normal, and one adds up what it has had since it fell.
NORMAL, FALL, SLOTS = range(sum(RINGS), sum(RINGS) + 3)

# A pair is counted twice: at the time when its label came, and at the time of its prediction.
BY_LABEL, BY_PREDICTION = range(2)

# A bucket has these sums of weights for each class. MISSED goes by the actual class, the rest the predicted.
# OVERTURNED has the pairs that seemed right until they were corrected, each times how long that took.
CORRECT, MISSED, MISTAKEN, SQUARES, PREDICTIONS, OVERTURNED, COLUMNS = range(7)
MOST_CLASSES = 64
"""Further classes share the columns of these."""

TASK, MODEL, FIRST_SLICE = range(3)
"""Kinds of series. The task's is also row 0, and slice n is kind FIRST_SLICE + n."""
UNWATCHED = -1

CALM, LEADS, FOLLOWS = range(3)
"""An incident has one series that leads it, whose recovery ends it. Others that fall with it follow."""

NO_SKILL = -1
"""The measure of a series that has no normal, and is no better than guessing."""

WATCH = np.dtype(
    [
        ("tick", "<i8"),  # in microseconds
        ("now", "<i8"),
        ("unscanned", "<i8"),  # the finest tier that has not ended a bucket since the last event
        ("ended", "<i8"),  # the widest tier whose bucket ended at `now`
        ("wake", "<i8"),  # the kernel stops whenever a bucket of this tier ends
        ("latest", "<i8"),  # the latest prediction of any model
        ("busy", "<i8"),  # a clock that stops when predictions have paused for an hour
        ("learn_for", "<i8"),
        ("backfill_after", "<i8"),
        ("lag", "<i8"),  # the mean delay of a label
        ("ripens", "<i8"),  # how old a series must be before its labels are a fair sample
        # By actual class, right and wrong apart: pairs, and the sums of their delays and squared delays.
        ("new_delays", "<f8", (MOST_CLASSES, 2, 3)),
        ("delays", "<f8", (MOST_CLASSES, 2, 3)),
        ("reach", "<f8", (MOST_CLASSES, 2)),  # the delay that few labels exceed
        ("bound", "<f8"),  # in standard deviations, squared
        ("tries", "<i8", FIRST_SLICE + 1),  # how many series of each kind are in use
        ("shares", "?"),  # whether the measures are the shares of the predicted classes
        ("no_skill", "?"),
    ],
    align=True,
)

SERIES = np.dtype(
    [
        ("kind", "<i8"),
        ("code", "<i8"),
        ("now", "<i8"),  # its buckets are laid out for this time, and newer pairs join the newest
        ("pairs", "<i8"),
        ("scanned", "<i8", DAILY + 1),  # `pairs` when each tier last ended a bucket
        ("first", "<i8"),  # its first and last prediction
        ("last", "<i8"),
        ("last_busy", "<i8"),  # on the `busy` clock, its last prediction and its longest pause
        ("pause", "<i8"),
        ("counts_from", "<i8"),  # labels of earlier predictions say nothing of the present
        ("start", "<i8"),  # no window reaches further back
        ("reference", "<i8"),  # the row whose normal it is held to: its own, or the task's
        ("learned", "<i8"),  # when it was last found healthy
        ("normal_from", "<i8"),
        ("days", "<f8"),  # how long its normal is; 0 without one
        ("uncorrected", "<f8"),  # the normal's first measure as it was taken, before any later correction
        ("diversity", "<f8"),  # the chance that two of its pairs are of different actual classes
        ("variance", "<f8"),  # what one pair gives MCC's angle by chance
        ("state", "<i8"),
        ("signal", "<f8"),  # how surely the last scan found a fall or a recovery; else 0
        ("edge", "<i8"),  # where the window that showed it begins
        ("measure", "<i8"),
        ("onset", "<i8"),  # when the fall began by the labels' time, and by the predictions'
        ("since", "<i8"),
        ("opened", "<i8"),
        ("low_at", "<i8"),  # where the latest window that was surely low begins; a recovery comes after it
        ("leader", "<i8"),
        ("at_fault", "<i8"),  # the row of the model that explains its incident, or the task's
        ("shadow", "?"),
        ("silenced", "?"),
        ("corrected", "?"),  # whether its normal's pairs have changed since its measures were worked out
        ("changed", "?"),  # since the last checkpoint: the series, and each of its slots
        ("touched", "u1", SLOTS),
    ],
    align=True,
)

MEASURE = np.dtype(
    [
        ("normal", "<f8"),
        ("trials", "<f8"),
        ("stake", "<f8"),  # how much of it there is to lose; 0 without a normal
        ("allowance", "<f8"),  # by what angle a new model may be under the task, as its models differ
        # By length: how many pairs of windows were compared, and the sum of their differences over chance.
        ("new_strayed", "<f8", (len(LENGTHS), 2)),
        ("strayed", "<f8", (len(LENGTHS), 2)),
        ("dispersion", "<f8", len(LENGTHS)),  # a window's variance is dispersion / trials + wander
        ("wander", "<f8", len(LENGTHS)),
    ]
)

READING = np.dtype([("value", "<f8"), ("trials", "<f8"), ("traffic_change", "<f8"), ("shortfall", "<f8")])
"""One measure in one window."""
WINDOW, OTHER, SCALED = range(3)


class Arrays(NamedTuple):
    """All the series of one alert."""

    watch: Records
    """One WATCH record."""
    rows: Ints
    """By kind and code, a series' row: 0 before it has one, or UNWATCHED."""
    series: Records
    measures: Records
    buckets: Floats
    """By series, slot, way of dating, class and column."""
    sums: Floats
    """Scratch: a WINDOW, an OTHER to hold it against, and the one that was last read, SCALED for coverage."""
    readings: Records
    """Scratch: the measures of the first two."""
