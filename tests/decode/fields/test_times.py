from datetime import date, datetime, timedelta, timezone

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mccmon.base.time import MINUTE, NEVER, NO_TIME, from_datetime
from tests.decode.wire import NOW, RECORD_TIME, at, decode, decoder, messages, reasons, rows

NOON = at("2026-03-01T12:00")


def stamped(*stamps):
    return [{"id": 1, "prediction": 1, "timestamp": stamp} for stamp in stamps]


def times(*stamps, **settings):
    return decode(*stamped(*stamps), **settings).events.time.tolist()


def table(stamps, file="events.csv", **more):
    return rows(
        {"prediction": [1] * len(stamps), "label": [1] * len(stamps), "timestamp": stamps} | more, file
    )


@pytest.mark.parametrize(
    "stamp",
    [
        *(1772366400, 1772366400000, 1772366400000000, 1772366400000000000, 1772366400.0, 1.7723664e12),
        *("1772366400", "1772366400000.0", "1772366400000000000", " 1772366400,0", "1772366400  "),
        *(
            "2026-03-01T12:00:00Z",
            "2026-03-01 12:00",
            "2026-03-01T13:30:00+01:30",
            "2026-03-01T07:00:00-0500",
        ),
        *(
            "2026-03-01 13:00:00+01",
            "2026-03-01 12:00:00 UTC",
            "2026-03-01t12:00:00z",
            " 2026-03-01T12:00:00Z ",
        ),
        *("2026/03/01 12:00", "2026-3-1 12:00:00", "20260301T120000Z", 20260301120000, "202603011200"),
        *("1 March 2026 12:00", "Mar 1, 2026 12:00 PM", "01-Mar-2026 12:00:00", "01.03.2026 12:00"),
        *(
            "Sun, 01 Mar 2026 13:00:00 +0100",
            "Sun Mar 01 2026 13:00:00 GMT+0100",
            "Sun Mar  1 12:00:00 UTC 2026",
        ),
        "2026-03-01T13:00:00+01:00[Europe/Amsterdam]",
        "Sun Mar 01 2026 13:00:00 GMT+0100 (Central European Standard Time)",
    ],
)
def test_spellings_of_one_instant(stamp):
    assert times(stamp) == [NOON]


def test_fractions_are_kept_to_the_microsecond():
    found = times("2026-03-01T12:00:00.123456789Z", 1772366400.25, "1772366400000.5", "1 Mar 2026 12:00:01,5")
    assert [time - NOON for time in found] == [123_456, 250_000, 500, 1_500_000]


@given(
    st.datetimes(datetime.fromisoformat("1970-01-03"), datetime.fromisoformat("2200-01-01")),
    st.integers(-14 * 60, 14 * 60),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S.%f%z", "%d %b %Y %I:%M:%S.%f %p %z", None]),
)
def test_times_agree_with_the_standard_library(moment, offset, layout):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=offset)))
    part = messages(stamped(moment.strftime(layout) if layout else moment.isoformat()))
    assert decoder().decode(part, NEVER).events.time.tolist() == [from_datetime(moment)]


@pytest.mark.parametrize(
    "stamp",
    [
        "soon",
        "2026-02-30T00:00:00Z",
        "2026-03-01T25:00",
        "10:30",
        "March 2026",
        "1 Mar 2026 10:00 CST",
        True,
        {},
    ],
)
def test_what_is_no_time_is_rejected(stamp):
    assert reasons(decode(*stamped(stamp))) == {"bad_time": 1}


@pytest.mark.parametrize("stamp", [None, "", "NaT", float("nan"), 0, "0001-01-01T00:00:00Z"])
def test_without_a_time_the_records_serves(stamp):
    assert times(stamp) == [RECORD_TIME]


def test_a_time_far_ahead_of_the_clock_is_a_fault_and_missing():
    decoded = decode(*stamped(NOW + 5 * MINUTE, NOW + 6 * MINUTE, "9999-12-31", 1e300))
    assert decoded.events.time.tolist() == [NOW + 5 * MINUTE, *[RECORD_TIME] * 3]
    assert decoded.faults == {"future_time": 3}


def test_an_outcomes_time_is_its_own_or_else_the_events():
    pair = {"prediction": 1, "label": 1, "timestamp": NOON}
    events = decode(
        pair | {"label_timestamp": NOON + 5}, pair, {"id": 1, "prediction": 1, "label_timestamp": "?"}
    ).events
    assert (events.label_time[:2].tolist(), len(events)) == ([NOON + 5, NOON], 3)


def test_in_a_replay_a_row_takes_the_time_of_the_one_before():
    reader = decoder()

    def read(*stamps):
        return reader.decode(messages(stamped(*stamps), NO_TIME), NOW).events.arrival.tolist()

    assert read(None) == [0]
    assert read(None, NOON, None, NOON + 1) == [NOON, NOON, NOON, NOON + 1]
    assert read(None) == [NOON + 1]
    assert read(NOON + 7, "junk") == [NOON + 7]
    assert read(None, NOON) == [NOON + 7, NOON]


def test_in_a_file_an_event_arrives_at_its_own_time():
    columns = {"id": [1, 2], "prediction": [1, None], "label": [1, 1], "timestamp": [NOON, NOON]}
    events = decode(rows(columns | {"label_timestamp": [NOON + 5] * 2})).events
    assert events.arrival.tolist() == [NOON, NOON + 5]


def test_the_zone_applies_only_to_times_that_name_none():
    stamps = ["2026-03-01 13:00", "2026-03-01T12:00Z", 1772366400, "1 Mar 2026 13:00", "2026-07-01 14:00"]
    assert times(*stamps, time_zone="Europe/Amsterdam") == [*[NOON] * 4, at("2026-07-01T12:00")]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_typed_columns_of_times(unit):
    moment = datetime.fromisoformat("2026-03-01T12:00")
    for zone, expected in (("Asia/Tokyo", NOON), (None, NOON - 60 * MINUTE)):
        column = pa.array([moment, None], pa.timestamp(unit)).cast(pa.timestamp(unit, zone))
        assert decode(table(column), time_zone="Europe/Amsterdam").events.time.tolist() == [expected] * 2
    assert decode(table([date(2026, 3, 1)])).events.time.tolist() == [at("2026-03-01")]


def test_a_format_goes_first_and_plain_times_still_count():
    stamps = ["2026-01-03 12:00", 1772366400000, "2026-03-01T12:00:00Z", "17", "tomorrow"]
    assert times(*stamps, time_format="%Y-%d-%m %H:%M") == [NOON] * 3
    assert times(86_400_000, "5", time_format="epoch_ms") == [at("1970-01-02"), 5_000]


@pytest.mark.parametrize(
    "stamps", [["04/05/2026", "25/05/2026"], ["5/4/26", "5/25/26"], ["04-05-2026", "25-05-2026"]]
)
def test_the_column_shows_the_order_of_day_and_month(stamps):
    assert decode(table(stamps)).events.time.tolist() == [at("2026-05-04"), at("2026-05-25")]


def test_another_column_or_an_earlier_part_of_the_same_file_shows_it_too():
    reader = decoder()
    first = reader.decode(table(["04/05/2026"], label_timestamp=["25/05/2026"]), NOW)
    assert first.events.time == at("2026-05-04")
    assert reasons(reader.decode(table(["06/05/2026"], "other.csv"), NOW)) == {"ambiguous_date": 1}
    assert reader.decode(table(["06/05/2026"]), NOW).events.time == at("2026-05-06")


def test_in_a_topic_only_an_earlier_message_shows_it():
    decoded = decode(*stamped("04/05/2026", "25/05/2026", "06/05/2026"))
    assert decoded.events.time.tolist() == [at("2026-05-25"), at("2026-05-06")]
    assert "Set `time_format`" in decoded.rejections[0].detail


def test_once_both_orders_have_been_shown_neither_is_assumed():
    decoded = decode(table(["25/05/2026", "05/25/2026", "04/05/2026", "26/05/2026"]))
    assert (len(decoded.events), reasons(decoded)) == (2, {"ambiguous_date": 2})


@pytest.mark.parametrize(
    ("number", "time_format", "meant"),
    [
        (46082.5, "excel_days", "2026-03-01T11:00"),
        ("46082,041666666664", "excel_days", "2026-03-01T00:00"),
        (20513, "epoch_days", "2026-02-28T23:00"),
    ],
)
def test_a_count_of_days_is_named_and_then_read_in_the_sources_zone(number, time_format, meant):
    (rejection,) = decode(*stamped(number)).rejections
    assert (rejection.reason, time_format in rejection.detail) == ("ambiguous_time", True)
    settings = {"time_format": time_format, "time_zone": "Europe/Amsterdam"}
    assert times(number, 1772366400000, **settings) == [at(meant), NOON]


def test_ten_digits_are_an_hour_only_while_as_seconds_they_lie_ahead():
    assert times(2026030112, "2026030112") == [NOON] * 2
    later = decoder().decode(messages(stamped(2026030112)), at("2035-01-01"))
    assert later.events.time.tolist() == [2026030112 * 10**6]
