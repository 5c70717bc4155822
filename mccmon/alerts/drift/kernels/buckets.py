"""A series' past, in buckets that widen with age: an exponential histogram (Datar and others, 2002).

Each moment lies in exactly one bucket, of the finest tier whose ring reaches back to it. A bucket that leaves
its ring is added to a wider one. So memory is fixed, and every window that ends now has an edge nearby.
"""

from itertools import accumulate

from mccmon.alerts.drift.kernels.records import COLUMNS, RINGS, WIDTHS, Arrays
from mccmon.base.arrays import Floats, Ints
from mccmon.base.jit import loop, step

FIRST_SLOTS = (0, *accumulate(RINGS[:-1]))
TOO_OLD = -1


@step
def slot_of(tick: int, now: int) -> int:
    if tick >= now:
        return now % RINGS[0]
    for tier in range(len(WIDTHS)):
        if now - tick < RINGS[tier] * WIDTHS[tier]:
            number = tick // WIDTHS[tier]
            if now // WIDTHS[tier] - number < RINGS[tier]:
                return FIRST_SLOTS[tier] + number % RINGS[tier]
    return TOO_OLD


@step
def add(total: Floats, sums: Floats, sign: float) -> None:
    for cls in range(len(sums)):
        for column in range(COLUMNS):
            total[cls, column] += sign * sums[cls, column]


@loop
def advance(arrays: Arrays, row: int, now: int) -> None:
    """Lay a series' buckets out for a later time."""
    then, buckets = arrays.series[row].now, arrays.buckets[row]
    moved = 0
    while moved < len(WIDTHS) and then // WIDTHS[moved] < now // WIDTHS[moved]:
        moved += 1
    for tier in range(moved - 1, -1, -1):  # The wider buckets must make room first.
        width, ring = WIDTHS[tier], RINGS[tier]
        for number in range(then // width - ring + 1, min(then // width, now // width - ring) + 1):
            slot = FIRST_SLOTS[tier] + number % ring
            if not arrays.filled[row, slot]:
                continue
            wider = slot_of(number * width, now)
            if wider != TOO_OLD:
                for dating in range(buckets.shape[1]):
                    add(buckets[wider, dating], buckets[slot, dating], 1)
                arrays.filled[row, wider] = arrays.touched[row, wider] = True
            buckets[slot] = 0
            arrays.filled[row, slot], arrays.touched[row, slot] = False, True
    arrays.series[row].now = max(then, now)


@loop
def add_between(arrays: Arrays, row: int, dating: int, start: int, end: int, total: Floats) -> None:
    """Add the buckets that begin from `start` up to but not including `end`."""
    now = arrays.series[row].now
    for tier in range(len(WIDTHS)):
        width, ring = WIDTHS[tier], RINGS[tier]
        if end > now - ring * width:
            first, last = max(-(-start // width), now // width - ring + 1), min(end - 1, now) // width
            for number in range(first, last + 1):
                slot = FIRST_SLOTS[tier] + number % ring
                if arrays.filled[row, slot]:
                    add(total, arrays.buckets[row, slot, dating], 1)


@loop
def add_all(arrays: Arrays, rows: Ints, dating: int, starts: Ints, ends: Ints, totals: Floats) -> None:
    for index, row in enumerate(rows):
        add_between(arrays, row, dating, starts[index], ends[index], totals[index])


def edges(now: int) -> list[int]:
    """The times at which buckets begin, the latest first."""
    found = [now + 1]
    for width, ring in zip(WIDTHS, RINGS, strict=True):
        found += range((found[-1] - 1) // width * width, (now // width - ring) * width, -width)
    return found[1:]
