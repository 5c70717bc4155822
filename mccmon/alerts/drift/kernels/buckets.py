"""A series' past, in buckets that widen with age: an exponential histogram (Datar and others, 2002).

Each moment lies in exactly one bucket, of the finest tier whose ring reaches back to it. A bucket that leaves
its ring is added to a wider one. So memory is fixed, and every window that ends now has an edge nearby.
"""

from itertools import accumulate

from mccmon.alerts.drift.kernels.records import COLUMNS, RINGS, WIDTHS, Arrays
from mccmon.base.arrays import Floats
from mccmon.base.jit import loop, step

FIRST_SLOTS = (0, *accumulate(RINGS[:-1]))
TOO_OLD = -1


@step
def slot_of(tick: int, now: int) -> int:
    if tick >= now:
        return now % RINGS[0]
    for tier in range(len(WIDTHS)):
        width, ring = WIDTHS[tier], RINGS[tier]
        if now - tick < ring * width and now // width - tick // width < ring:
            return FIRST_SLOTS[tier] + tick // width % ring
    return TOO_OLD


@step
def add(total: Floats, sums: Floats, sign: float) -> bool:
    """Returns whether there was anything to add."""
    anything = False
    for cls in range(len(sums)):
        for column in range(COLUMNS):
            total[cls, column] += sign * sums[cls, column]
            anything |= sums[cls, column] != 0
    return anything


@loop
def advance(arrays: Arrays, row: int, now: int) -> None:
    """Lay a series' buckets out for a later time."""
    series, buckets, moved = arrays.series[row], arrays.buckets[row], 0
    while moved < len(WIDTHS) and series.now // WIDTHS[moved] < now // WIDTHS[moved]:
        moved += 1
    for tier in range(moved - 1, -1, -1):  # The wider buckets must make room first.
        width, ring, newest = WIDTHS[tier], RINGS[tier], series.now // WIDTHS[tier]
        for number in range(newest - ring + 1, min(newest, now // width - ring) + 1):
            slot, wider = FIRST_SLOTS[tier] + number % ring, slot_of(number * width, now)
            series.touched[slot] |= wider == TOO_OLD
            for dating in range(0 if wider == TOO_OLD else buckets.shape[1]):
                if add(buckets[wider, dating], buckets[slot, dating], 1):
                    series.touched[wider] = series.touched[slot] = True
            buckets[slot] = 0
    series.now = max(series.now, now)


@loop
def add_up(arrays: Arrays, row: int, dating: int, start: int, end: int, total: Floats) -> None:
    """Make `total` the sum of the buckets that begin from `start` up to but not including `end`."""
    total[:], now = 0, arrays.series[row].now
    for tier in range(len(WIDTHS)):
        width, ring = WIDTHS[tier], RINGS[tier]
        first, last = max(-(-start // width), now // width - ring + 1), min(end - 1, now) // width
        for number in range(first, last + 1):
            add(total, arrays.buckets[row, FIRST_SLOTS[tier] + number % ring, dating], 1)


def edges(now: int) -> list[int]:
    """The times at which buckets begin, the latest first."""
    found = [now + 1]
    for width, ring in zip(WIDTHS, RINGS, strict=True):
        found += range((found[-1] - 1) // width * width, (now // width - ring) * width, -width)
    return found[1:]
