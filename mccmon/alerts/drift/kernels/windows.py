"""Sums up and judges many windows in one call, for the code that is not compiled."""

from mccmon.alerts.drift.kernels.buckets import add, add_up
from mccmon.alerts.drift.kernels.measures import read
from mccmon.alerts.drift.kernels.records import SCALED, Arrays
from mccmon.alerts.drift.kernels.scan import judge
from mccmon.base.arrays import Floats, Ints, Records
from mccmon.base.jit import loop


@loop
def add_up_all(arrays: Arrays, rows: Ints, dating: int, starts: Ints, sums: Floats) -> None:
    for index, row in enumerate(rows):
        add_up(arrays, row, dating, starts[index], arrays.watch[0].now + 1, sums[index])


@loop
def read_all(
    arrays: Arrays, rows: Ints, sums: Floats, length: int, leniency: float, scaled: Floats, readings: Records
) -> None:
    for index, row in enumerate(rows):
        read(arrays, row, sums[index], readings[index])
        judge(arrays, row, readings[index], length, leniency)
        add(scaled[index], arrays.sums[SCALED], 1)
