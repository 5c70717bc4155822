"""A task whose clock was led a day ahead, and is then told the true time."""

import pytest

from mccmon.base.time import DAY
from tests.query.asking import ask
from tests.timeline import Timeline, moment, outcome, pair, pairs, prediction

GOOD, BAD = [[45, 5], [5, 45]], [[25, 25], [25, 25]]


def with_ids(events, prefix):
    return [event | {"id": f"{prefix}{number}"} for number, event in enumerate(events)]


@pytest.mark.parametrize("restart", [False, True])
def test_windows_fill_again_and_alerts_fire(restart):
    timeline = Timeline(alerts=[{"name": "low", "below": 0.7, "window": "1h"}])
    timeline.read(*with_ids(pairs(GOOD, "10:00"), "before"))
    timeline.read(pair(1, 1, moment("10:01") + DAY, "ahead"), pair(0, 0, moment("10:01") + DAY))
    assert sum(timeline.cells("1h").values()) == 2
    if restart:
        timeline.restart()

    assert timeline.task.clock > moment("10:00") + DAY
    timeline.task.rewind(moment("10:02"))
    assert timeline.cells("1h") == {("0", "0"): 46, ("0", "1"): 5, ("1", "0"): 5, ("1", "1"): 46}

    timeline.read(outcome("ahead", 0, "10:03"), *pairs(BAD, "10:03"), *pairs(BAD, "10:04"))
    assert timeline.cells("1h")["0", "1"] == 5 + 1 + 50
    assert timeline.alert("low").firing
    assert timeline.cells("1h", at="11:10") == {}
    assert sum(timeline.cells("all").values()) == 302


def test_what_settled_too_early_waits_again():
    timeline = Timeline(outcomes={"settle_after": "6h", "default": "0"})
    timeline.read(prediction("a", 1, "10:00"))
    assert timeline.cells(at=moment("10:01") + DAY) == {("0", "1"): 1}

    timeline.task.rewind(moment("10:02"))
    assert timeline.cells(at="10:03") == {}
    assert timeline.cells(at="16:30") == {("0", "1"): 1}


def test_the_history_follows_a_prediction_that_is_dated_back():
    timeline = Timeline()
    timeline.read(prediction("a", 1, moment("10:01") + DAY), outcome("a", 1, moment("10:01") + DAY))
    timeline.task.rewind(moment("10:02"))
    timeline.read(outcome("a", 0, "10:03"))
    (row,) = ask(timeline, "by=hour").rows
    assert (row.by, row.pairs, row.accuracy) == ({"hour": "2026-03-01T10:00:00Z"}, 1, 0)
