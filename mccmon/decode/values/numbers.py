"""Values → floats, also from text with a decimal point or a decimal comma."""

import numpy as np

from mccmon.base.arrays import Bools, Bytes, Floats, Ints
from mccmon.base.jit import kernel, step
from mccmon.decode.values.column import FLOAT, INTEGER, NULL, TEXT, UNSIGNED, Values, spells_blank, trimmed
from mccmon.decode.values.packed import lists_of

_POWERS = 10.0 ** np.arange(309)
_PARTINGS = tuple(b",.' ")
"""What may stand between thousands, besides any character beyond ASCII."""


def numbers(values: Values) -> tuple[Floats, Bools]:
    """Each value as a float64 or NaN, and where there was something other than a number or a blank."""
    return _numbers(*values.columns)


def amounts(values: Values) -> tuple[Floats, Bools, Bytes, Bools]:
    """Like `numbers`, also from text such as 1,234.5 or 1 234,5.

    Third is the decimal mark of each text, or 0. Last is where that may mark thousands instead, as in 1,250.
    """
    number, other = numbers(values)
    return number, other, *_read_groups(*values.columns, number, other)


def lists_in_text(values: Values) -> Values:
    """With a list in place of text that is numbers in brackets, as JSON, numpy and PostgreSQL write them."""
    if values.absent:
        return values
    cells, size = _cells(*values.columns)
    if not len(cells):
        return values
    rows = np.flatnonzero(size)
    return values.replaced(rows, lists_of(Values.numbers(FLOAT, cells.view(np.int64)), size[rows]))


@step
def _digits(data: Bytes, at: int, end: int, value: float) -> tuple[float, int]:
    while at < end and ord("0") <= data[np.uint64(at)] <= ord("9"):
        value = value * 10 + (data[np.uint64(at)] - ord("0"))
        at += 1
    return value, at


@step
def _sign(data: Bytes, at: int, end: int) -> tuple[float, int]:
    byte = data[np.uint64(at)] if at < end else 0
    return (-1.0 if byte == ord("-") else 1.0), at + (byte == ord("-") or byte == ord("+"))


@step
def _parse(data: Bytes, at: int, end: int) -> float:
    """Correctly rounded up to 15 digits, and far closer than a float32 beyond."""
    sign, first = _sign(data, at, end)
    value, at = _digits(data, first, end, 0.0)
    count, exponent = at - first, 0.0
    if at < end and (data[np.uint64(at)] == ord(".") or data[np.uint64(at)] == ord(",")):
        first = at + 1
        value, at = _digits(data, first, end, value)
        count, exponent = count + at - first, float(first - at)
    if at < end and data[np.uint64(at)] | 0x20 == ord("e"):
        direction, first = _sign(data, at + 1, end)
        written, at = _digits(data, first, end, 0.0)
        count, exponent = count * (at > first), exponent + direction * written
    if at < end or not count:
        return np.nan
    scale: float = _POWERS[int(min(abs(exponent), len(_POWERS) - 1))]
    return sign * (value / scale if exponent < 0 else value * scale)


@kernel
def _numbers(data: Bytes, kinds: Bytes, number: Ints, length: Ints) -> tuple[Floats, Bools]:
    result, other = np.empty(len(kinds), np.float64), np.zeros(len(kinds), np.bool_)
    floats = number.view(np.float64)
    for row in range(len(kinds)):
        kind = kinds[row]
        if kind == FLOAT:
            result[row] = floats[row]
        elif kind in (INTEGER, UNSIGNED):
            result[row] = number[row] + (2.0**64 if kind == UNSIGNED else 0.0)
        elif kind == TEXT:
            start, end = trimmed(data, number[row], number[row] + length[row])
            result[row] = _parse(data, start, end)
            if np.isnan(result[row]):
                other[row] = not spells_blank(data, start, end)
        else:
            result[row], other[row] = np.nan, kind > NULL
    return result, other


@step
def _is_bracketed(data: Bytes, start: int, length: int) -> bool:
    """Square or curly, which differ in one bit."""
    return length > 2 and (data[start] | 0x20, data[start + length - 1] | 0x20) == (ord("{"), ord("}"))


@kernel
def _cells(data: Bytes, kinds: Bytes, start: Ints, length: Ints) -> tuple[Floats, Ints]:
    """The numbers between commas or spaces, and how many each row has: none unless it has nothing else."""
    size, room = np.zeros(len(kinds), np.int64), 0
    for row in range(len(kinds)):
        if kinds[row] == TEXT and _is_bracketed(data, start[row], length[row]):
            size[row], room = 1, room + length[row] // 2
    cells, count = np.empty(room, np.float64), 0
    for row in range(len(kinds) if room else 0):
        first, found, last = start[row] + 1, 0, start[row] + length[row] - 1
        for at in range(first, last + 1 if size[row] else first):
            if at == last or data[at] == ord(",") or data[at] <= ord(" "):
                if at > first:
                    cells[count + found] = _parse(data, first, at)
                    if np.isnan(cells[count + found]):
                        found = 0
                        break
                    found += 1
                first = at + 1
        size[row], count = found, count + found
    return cells[:count], size


@step
def _grouped(data: Bytes, at: int, end: int) -> tuple[float, int, int]:
    """The value of digits in groups of three, the last byte of what parts them, and where they end."""
    value, stop = _digits(data, at, end, 0.0)
    parting = 0
    while 0 < stop - at <= 3 and value and stop < end:
        at = stop + 1
        while at < end and 0x80 <= data[at] < 0xC0:  # The rest of a character, such as a no-break space.
            at += 1
        byte = int(np.int64(data[at - 1]))
        more, after = _digits(data, at, end, value)
        if after - at != 3 or (parting and parting != byte) or not (byte >= 0x80 or byte in _PARTINGS):
            break
        value, parting, stop = more, byte, after
    return value, parting, stop


@kernel
def _read_groups(
    data: Bytes, kinds: Bytes, starts: Ints, length: Ints, number: Floats, other: Bools
) -> tuple[Bytes, Bools]:
    """Mends `number` and `other` in place."""
    marks, either = np.zeros(len(kinds), np.uint8), np.zeros(len(kinds), np.bool_)
    for row in range(len(kinds)):
        if kinds[row] != TEXT:
            continue
        start, end = trimmed(data, starts[row], starts[row] + length[row])
        sign, start = _sign(data, start, end)
        whole, parting, at = _grouped(data, start, end)
        mark = data[at] if at < end and data[at] in (ord("."), ord(",")) else 0
        if not other[row]:
            either[row] = parting != 0 and at == end
            marks[row] = parting or mark
        elif parting and mark != parting:
            fraction, stop = _digits(data, at + 1, end, 0.0) if mark else (0.0, at)
            if stop == end:
                number[row] = sign * (whole + fraction / 10.0 ** (stop - at - 1))
                other[row], marks[row] = False, mark
    return marks, either
