import numpy as np
import pytest
from pytest import approx

from mccmon.base.time import DAY, HOUR, MINUTE
from mccmon.diagnose.totals import PastTotals, Totals
from mccmon.events import Decoded, Events, Rejection
from mccmon.intake import SourceTotals
from mccmon.join.totals import JoinTotals
from mccmon.settings.task import TaskSettings
from tests.diagnose.scenes import Traffic, at, findings, notices, shown
from tests.timeline import Timeline, bulk, pairs


@pytest.mark.parametrize("positives", [0.3, 0.005])
def test_ids_that_start_again_each_day_fire_however_rare_a_class_is(positives):
    traffic = Traffic(days=3, positives=positives)
    traffic.ids %= 2_000
    task = traffic.play()
    assert task.alert("ids_reused").firing
    assert task.alert("ids_reused").details["share"] > 0.6
    assert "`fields.id`" in shown(task)


@pytest.mark.parametrize(("share", "fires"), [(0.03, False), (0.08, True)])
def test_the_limit_is_one_prediction_in_twenty_whatever_the_retries(share, fires):
    traffic = Traffic()
    traffic.ids -= traffic.chance(share)
    retried = traffic.chance(0.1)
    retries = bulk(traffic.ids[retried], at(traffic.day[retried]) + 1, predicted=traffic.predicted[retried])
    task = traffic.play(more=[retries])
    assert ("ids_reused" in findings(task)) == task.alert("ids_reused").firing == fires
    assert ("Only the earliest counts" in notices(task)) != fires


def test_a_log_that_is_sent_again_days_later_is_no_reuse():
    traffic = Traffic()
    again = bulk(traffic.ids, np.full(len(traffic.ids), at(9.9999)), predicted=traffic.predicted)
    task = traffic.play(more=[again])
    assert not findings(task)
    assert shown(task) == approx(traffic.truth, abs=0.001)


def test_reuse_that_has_ended_leaves_the_short_windows_and_stops_firing():
    traffic = Traffic()
    traffic.ids = np.where((traffic.day > 5) & (traffic.day < 7), traffic.ids - 5_000, traffic.ids)
    task = traffic.play()
    task.restart()
    assert findings(task) == {"ids_reused": ["7d", "all"]}
    assert task.history("ids_reused") == [
        ("ids_reused", "default", state) for state in ("firing", "resolved")
    ]


def read(task, when, good, bad, reason="malformed", ignored=0):
    rejections = (Rejection(reason, bad, "events[0]@7", "it is cut off"),) if bad else ()
    task.task.tally("events", Decoded(Events.none(), good + bad + ignored, ignored, rejections, {}))
    task.read(*pairs([[good // 2, 0], [0, good // 2]], when), at=when)
    return task


def test_rejections_over_the_limit_fire_with_their_cause_until_the_limit_is_raised():
    task = read(Timeline(), "10:00", good=180, bad=20, ignored=5_000)
    assert task.alert("rows_rejected").firing
    assert "20 of 200 events from events were rejected (10%)" in shown(task)
    assert "events[0]@7: it is cut off" in shown(task)
    task.restart(limits={"rejected": 0.2})
    task.wait("10:01")
    assert (task.alert("rows_rejected").state, shown(task)) == ("ok", 1)


@pytest.mark.parametrize(
    ("good", "bad", "reason"), [(960, 40, "malformed"), (20, 4, "malformed"), (100, 100, "unknown_class")]
)
def test_few_rejections_and_those_that_the_settings_ask_for_withhold_nothing(good, bad, reason):
    assert shown(read(Timeline(), "10:00", good, bad, reason)) == 1


def test_a_few_rejections_withhold_once_they_could_move_mcc_past_its_interval():
    assert "9 of 29 events" in shown(read(Timeline(), "10:00", good=20, bad=9))


def test_a_source_whose_events_are_all_rejected_fires_before_there_is_a_model():
    task = read(Timeline(), "10:00", good=0, bad=50)
    assert task.alert("rows_rejected").firing
    assert findings(task) == {"rows_rejected": []}


def test_new_rejections_show_at_once_however_long_the_healthy_past_and_end_a_day_after_the_last():
    task = Timeline()
    hours = iter(at(np.arange(1_000) / 24))
    for _ in range(200):
        read(task, next(hours), good=100, bad=0)
    for _ in range(4):
        read(task, next(hours), good=20, bad=80)
    assert findings(task) == {"rows_rejected": ["1h", "24h", "last_1000"]}
    for _ in range(29):
        read(task, next(hours), good=100, bad=0)
    assert not findings(task)
    assert task.history("rows_rejected") == [("rows_rejected", "", state) for state in ("firing", "resolved")]


def test_past_totals_stay_few_and_place_every_window_to_a_quarter_of_its_length():
    past = PastTotals(TaskSettings())
    for now in range(0, 20 * DAY, 10 * MINUTE):
        past.note(Totals({"events": SourceTotals(now)}, (), JoinTotals()), now)
    ages = [now - then for then, _ in past.readings]
    assert len(ages) < 80
    for length in (HOUR, DAY, 7 * DAY):
        assert min(age for age in ages if age >= length) <= 1.25 * length
