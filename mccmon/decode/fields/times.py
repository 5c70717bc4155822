"""Values → times. ISO 8601 and epoch numbers are read by a kernel, and other spellings in `dates`."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from mccmon.base.arrays import Bytes, Ints
from mccmon.base.jit import kernel, step
from mccmon.base.time import DAY, HOUR, MINUTE, NEVER, NO_TIME, SECOND, from_datetime
from mccmon.decode.fields.conventions import Ambiguity, Conventions
from mccmon.decode.fields.dates import DAY_FIRST, EITHER, MONTH_FIRST, NO_MATTER, Spellings
from mccmon.decode.rejects import FIRST_REASON, RejectReason
from mccmon.decode.values.column import FLOAT, INTEGER, LOCAL_TIME, NULL, TEXT, TIME, Values, trimmed
from mccmon.decode.values.hashing import distinct
from mccmon.decode.values.numbers import numbers
from mccmon.settings.source import DAY_COUNTS, EPOCH_UNITS, SourceSettings

_DONE, _LOCAL, _SPELLED = range(3)
_BAD_TIME = RejectReason.BAD_TIME.value
_BY_SIZE = 0
_DAYS_BEFORE = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_ZONE_STEP = 15 * MINUTE
"""No zone changes its offset between two of these."""
_PLAINLY_A_TIME = 20 * 365 * DAY
_LAST_YEAR = 8_000 * 365 * DAY
_DAYS_FROM, _DAYS_TO = 10_957, 73_051
"""The year 2000 in days since 1970, and the year 2100 as a spreadsheet counts."""
_MOST_DAYS = 10**6


class Times:
    """Reads columns of times by one source's `time_format` and `time_zone`."""

    def __init__(self, source: SourceSettings, conventions: Conventions) -> None:
        written = source.time_format or ""
        self._unit = EPOCH_UNITS.get(written, _BY_SIZE)
        self._epoch_day = DAY_COUNTS.get(written)
        self._layout = None if written in EPOCH_UNITS | DAY_COUNTS else source.time_format
        self._zone: tzinfo = UTC if source.time_zone == "UTC" else ZoneInfo(source.time_zone)
        self._spellings = Spellings(self._layout, self._zone)
        self._conventions = conventions

    def read(self, columns: Sequence[Values], now: int) -> list[tuple[Ints, Bytes]]:
        """For each column its times, with NO_TIME for none, and its reject reasons."""
        results = [_times(*values.columns, self._unit) for values in columns]
        for values, (times, marks) in zip(columns, results, strict=True):
            if self._unit == _BY_SIZE:
                self._read_calendar_numbers(values, times, marks, now)
            if self._zone is not UTC and len(rows := np.flatnonzero(marks == _LOCAL)):
                times[rows] -= self._offsets(times[rows])
        if self._layout or any(_SPELLED in marks.tobytes() for _, marks in results):
            self._read_spelled(columns, results)
        return results

    def _read_calendar_numbers(self, values: Values, times: Ints, marks: Bytes, now: int) -> None:
        """Mend numbers that make no sense as seconds: counts of days, and hours written as 2026031413."""
        odd = ((times > 0) & (times < _MOST_DAYS * SECOND)) | (times > now + DAY)
        if not len(rows := np.flatnonzero(odd)):
            return
        number = numbers(values[rows])[0]
        if self._epoch_day is None:
            marks[rows[(number >= _DAYS_FROM) & (number < _DAYS_TO)]] = RejectReason.AMBIGUOUS_TIME
        else:
            days = number < _MOST_DAYS
            # A spreadsheet's fraction of a day is exact only to the millisecond.
            time = np.round((number[days] - self._epoch_day) * (DAY // 1000)).astype(np.int64) * 1000
            times[rows[days]], marks[rows[days]] = (
                np.where(time > 0, time, NO_TIME),
                np.where(time > 0, _LOCAL, _DONE),
            )
        for digits in np.unique(number[(number > 20e8) & (number < 21e8) & (number == number.round())]):
            with suppress(ValueError):
                hour = from_datetime(datetime.strptime(f"{digits:.0f} Z", "%Y%m%d%H %z"))
                times[rows[number == digits]], marks[rows[number == digits]] = hour, _LOCAL

    def _read_spelled(self, columns: Sequence[Values], results: list[tuple[Ints, Bytes]]) -> None:
        spelled, orders = [], np.full((len(columns), len(columns[0])), NO_MATTER, np.uint8)
        for values, (_, marks), order in zip(columns, results, orders, strict=True):
            rows = np.flatnonzero(
                np.isin(values.kind, (TEXT, INTEGER)) if self._layout else marks == _SPELLED
            )
            codes, _, firsts = distinct(values[rows])
            written = values[rows[firsts]].tolist()
            order[rows] = self._spellings.orders(written)[codes]
            spelled.append((rows, codes, written))
        # One column may show the order of day and month for another.
        answer, doubtful = self._conventions.decide(
            Ambiguity("first in a date", self._conventions.file),
            {"day": (orders == DAY_FIRST).any(axis=0), "month": (orders == MONTH_FIRST).any(axis=0)},
            (orders == EITHER).any(axis=0),
        )
        for (times, marks), (rows, codes, written), order in zip(results, spelled, orders, strict=True):
            found, reasons = self._spellings.read(written, answer == "day")
            # One layout serves all of a source's fields, so what is plainly a time need not fit it.
            taken = (reasons[codes] == 0) | (times[rows] < _PLAINLY_A_TIME)
            times[rows[taken]], marks[rows[taken]] = found[codes[taken]], reasons[codes[taken]]
            marks[doubtful & (order != NO_MATTER)] = RejectReason.AMBIGUOUS_DATE

    def _offsets(self, local: Ints) -> Ints:
        steps, index = np.unique(local.clip(0, _LAST_YEAR) // _ZONE_STEP, return_inverse=True)
        epoch, microsecond = datetime(1970, 1, 1, tzinfo=self._zone), timedelta(microseconds=1)
        offsets = [(epoch + count * _ZONE_STEP * microsecond).utcoffset() for count in steps.tolist()]
        return np.array([(offset or timedelta()) // microsecond for offset in offsets], np.int64)[index]


@step
def _byte(data: Bytes, at: int, end: int) -> int:
    return int(np.int64(data[np.uint64(at)])) if at < end else 0


@step
def _two(data: Bytes, at: int) -> int:
    """Two digits, or a number too large for any part of a time."""
    tens, ones = np.uint8(data[np.uint64(at)] - ord("0")), np.uint8(data[np.uint64(at + 1)] - ord("0"))
    return int(np.int64(tens) * 10 + np.int64(ones)) if max(tens, ones) < 10 else 100_000


@step
def _fraction(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Millionths, if a decimal mark is at `at`, and where they end."""
    millionths, scale = 0, np.uint32(100_000)
    if _byte(data, at, end) | 2 == ord("."):  # Or a comma.
        at += 1
        while at < end and ord("0") <= data[np.uint64(at)] <= ord("9"):
            millionths += (data[np.uint64(at)] - ord("0")) * scale
            scale = np.uint32(scale // np.uint32(10))
            at += 1
    return millionths, at


@step
def _date(data: Bytes, at: int) -> int:
    """The start of the day written as YYYY-MM-DD, or NO_TIME."""
    year, month, day = _two(data, at) * 100 + _two(data, at + 2), _two(data, at + 5), _two(data, at + 8)
    # Within these years every fourth is a leap year. The rest are left to `dates`.
    if not (1970 <= year < 2100 and 1 <= month <= 12):
        return NO_TIME
    leap = year & 3 == 0
    if not 1 <= day <= _DAYS_BEFORE[month] - _DAYS_BEFORE[month - 1] + (leap and month == 2):
        return NO_TIME
    days = (year - 1970) * 365 + ((year - 1969) >> 2) + _DAYS_BEFORE[month - 1] + (leap and month > 2)
    return int(days + day - 1) * DAY


@step
def _zoned(data: Bytes, at: int, end: int, local: int) -> tuple[int, int]:
    at += _byte(data, at, end) == ord(" ")
    sign, left = _byte(data, at, end), end - at - 1
    if left < 0:
        return local, _LOCAL
    if left == 0 and sign == ord("Z"):
        return local, _DONE
    if left == 2 and sign == ord("U") and data[at + 1] == ord("T") and data[at + 2] == ord("C"):
        return local, _DONE
    if (sign == ord("+") or sign == ord("-")) and (
        left in (2, 4) or (left == 5 and data[at + 3] == ord(":"))
    ):
        hours, minutes = _two(data, at + 1), _two(data, end - 2) if left > 2 else 0
        if hours < 24 and minutes < 60:
            return local + (hours * HOUR + minutes * MINUTE) * (1 if sign == ord("-") else -1), _DONE
    return NO_TIME, _SPELLED


@step
def _iso(data: Bytes, at: int, end: int) -> tuple[int, int]:
    day = _date(data, at)
    if day == NO_TIME or end - at < 16:
        return (day, _LOCAL) if day != NO_TIME and end - at == 10 else (NO_TIME, _SPELLED)
    mark, hour, minute, second = data[np.uint64(at + 10)], _two(data, at + 11), _two(data, at + 14), 0
    valid = (mark == ord("T") or mark == ord(" ")) and data[np.uint64(at + 13)] == ord(":")
    at, millionths = at + 16, 0
    if end - at >= 3 and data[np.uint64(at)] == ord(":"):
        second = _two(data, at + 1)
        millionths, at = _fraction(data, at + 3, end)
    if not valid or hour > 23 or minute > 59 or second > 60:
        return NO_TIME, _SPELLED
    return _zoned(data, at, end, day + hour * HOUR + minute * MINUTE + second * SECOND + millionths)


@step
def _epoch(whole: int, millionths: int, unit: int) -> tuple[int, int]:
    if unit == _BY_SIZE:
        # As an epoch, 20260301, 202603011200 or 20260301120000 would lie before 1977 or after 2600.
        if 2000_00_00 < whole < 2100_00_00 or 20e10 < whole < 21e10 or 20e12 < whole < 21e12:
            return NO_TIME, _SPELLED
        unit = 10**9 if whole < 10**11 else 10**6 if whole < 10**14 else 10**3 if whole < 10**17 else 1
    if whole <= 0:  # What Protobuf and many programs write for "no time".
        return NO_TIME, _DONE
    if float(whole) * unit > 1e3 * NEVER:
        return NEVER, _DONE
    if unit == 1:
        return whole // 1000, _DONE
    return whole * (unit // 1000) + millionths * unit // 10**9, _DONE


@step
def _split_number(data: Bytes, start: int, end: int) -> tuple[int, int, bool]:
    whole, at = 0, start
    while at < min(end, start + 19) and ord("0") <= data[np.uint64(at)] <= ord("9"):
        whole = whole * 10 + data[np.uint64(at)] - ord("0")
        at += 1
    millionths, at = _fraction(data, at, end)
    return whole, millionths, at == end and whole >= 0


@kernel
def _times(data: Bytes, kinds: Bytes, number: Ints, length: Ints, unit: int) -> tuple[Ints, Bytes]:
    times, marks = np.empty(len(kinds), np.int64), np.empty(len(kinds), np.uint8)
    floats = number.view(np.float64)
    for row in range(len(kinds)):
        kind, time, mark = kinds[row], NO_TIME, _DONE
        whole, millionths, is_epoch = number[row], 0, kinds[row] == INTEGER
        if kind == TEXT:
            start, end = trimmed(data, whole, whole + length[row])
            if end - start >= 10 and data[np.uint64(start + 4)] == data[np.uint64(start + 7)] == ord("-"):
                time, mark = _iso(data, start, end)
            else:
                whole, millionths, is_epoch = _split_number(data, start, end)
                mark = _SPELLED
        elif kind == FLOAT and not np.isnan(floats[row]):
            real = min(max(floats[row], 0.0), 9e18)
            whole, millionths, is_epoch = int(real), int(real % 1 * 1e6 + 0.5), True
        elif kind in (TIME, LOCAL_TIME):
            time, mark = (min(whole, NEVER), _DONE if kind == TIME else _LOCAL) if whole > 0 else (time, mark)
        elif kind > NULL and kind not in (INTEGER, FLOAT):
            mark = kind if kind >= FIRST_REASON else _BAD_TIME
        if is_epoch:
            time, mark = _epoch(whole, millionths, unit)
        times[row], marks[row] = time, mark
    return times, marks
