import numpy as np
import pytest

from mccmon.base.time import DAY, HOUR, MINUTE
from mccmon.events import Coded
from tests.timeline import Timeline, bulk, moment, outcome, pairs, prediction

GOOD, BAD = [[190, 10], [10, 190]], [[110, 90], [90, 110]]
JUST_BELOW, JUST_ABOVE = [[37, 13], [13, 37]], [[38, 12], [12, 38]]
START = moment("10:00")


def watching(rule=(), **settings):
    return Timeline(alerts=[{"name": "low", "below": 0.5, "window": "1h", **dict(rule)}], **settings)


def keep_sending(task, matrix, start, minutes):
    for minute in range(0, minutes + 1, 30):
        task.read(*pairs(matrix, at=start + minute * MINUTE))


def test_it_needs_ten_pairs_outside_the_most_common_class():
    task = watching()
    task.read(*pairs([[500, 500], [9, 0]], at="10:00"))
    assert task.alert("low").state == "no_data"
    task.read(*pairs([[0, 0], [1, 0]], at="10:01"))
    assert task.alert("low").state == "firing"


def test_it_is_ok_at_the_threshold_and_unsure_just_below():
    task = watching()
    task.read(*pairs([[30, 10], [10, 30]], at="10:00"))
    assert task.alert("low").state == "ok"
    task.read(*pairs([[0, 1], [0, 0]], at="10:01"))
    assert task.alert("low").state == "unsure"


def test_a_clear_fall_fires_at_once_and_a_clear_recovery_resolves():
    task = watching()
    task.read(*pairs(BAD, at="10:00"))
    assert task.alert("low").message == "MCC should be at least 0.5: 0.100 over 1h."
    task.read(*pairs(GOOD, at="11:30"))
    assert task.history("low") == [("low", "default", "firing"), ("low", "default", "resolved")]


def test_a_collapsed_model_fires():
    task = watching()
    task.read(*pairs([[950, 0], [50, 0]], at="10:00"))
    assert (task.alert("low").state, task.alert("low").value) == ("firing", 0)


def test_staying_just_across_the_threshold_takes_three_turns_of_the_window_each_way():
    task = watching()
    keep_sending(task, JUST_BELOW, START, 150)
    assert task.alert("low").state == "unsure"
    keep_sending(task, JUST_BELOW, START + 3 * HOUR, 30)
    assert task.alert("low").state == "firing"
    keep_sending(task, JUST_ABOVE, START + 4 * HOUR, 180)
    assert task.alert("low").state == "firing"
    keep_sending(task, JUST_ABOVE, START + 7 * HOUR + 30 * MINUTE, 30)
    assert task.alert("low").state == "ok"


def test_a_turn_of_last_n_is_n_pairs():
    task = watching({"window": "last_100"}, windows=["last_100"])
    keep_sending(task, JUST_BELOW, START, 60)
    assert task.alert("low").state == "unsure"
    task.read(*pairs(JUST_BELOW, at="12:00"))
    assert task.alert("low").state == "firing"


def test_a_firing_alert_outlasts_missing_data_and_a_restart():
    task = watching()
    task.read(*pairs(BAD, at="10:00"))
    task.restart()
    assert task.alert("low").firing
    task.wait(START + 100 * DAY)
    assert (task.alert("low").state, task.alert("low").value, task.alert("low").changed) == (
        "firing",
        None,
        START,
    )


def test_in_a_backlog_changes_go_to_the_history_and_the_exported_state_stays():
    task = watching()
    task.read(*pairs(BAD, at="10:00"))
    task.feed(bulk(np.arange(400), np.full(400, START + 2 * HOUR), np.arange(400) % 2, np.arange(400) % 2))
    task.task.read([], START + 2 * HOUR + 5 * MINUTE)
    assert task.history("low")[-1] == ("low", "default", "resolved")
    assert task.alert("low").firing
    task.task.evaluate()
    assert not task.alert("low").firing


@pytest.mark.parametrize("window", ["1h", "last_1000"])
def test_a_backlog_gives_the_history_of_a_live_run_however_it_is_batched(window):
    rng, size = np.random.default_rng(1), 12_000
    times, actual = START + np.arange(size) * (10 * HOUR // size), rng.integers(0, 2, size)
    broken = (times > START + 3 * HOUR) & (times < START + 6 * HOUR)
    events = bulk(np.arange(size), times, actual ^ (rng.random(size) < np.where(broken, 0.5, 0.1)), actual)

    live, whole, cut = (watching({"window": window}) for _ in range(3))
    for start in range(0, size, 20):
        live.feed(events[start : start + 20])
        live.task.evaluate()
    whole.feed(events)
    for start in range(0, size, 1_700):
        cut.feed(events[start : start + 1_700])
        cut.restart()

    assert live.cells("last_1000") == whole.cells("last_1000") == cut.cells("last_1000")
    assert whole.snapshot().alert_history == cut.snapshot().alert_history
    assert live.history() == whole.history() == [("low", "default", "firing"), ("low", "default", "resolved")]
    for a, b in zip(live.snapshot().alert_history, whole.snapshot().alert_history, strict=True):
        assert abs(a.time - b.time) <= 5 * MINUTE


def test_without_a_window_it_takes_the_shortest_with_a_hundred_such_pairs():
    task = watching({"window": None})
    task.read(*pairs(JUST_ABOVE, at="08:00"))
    assert task.alert("low").window == "7d"
    task.read(*pairs(JUST_ABOVE, at="10:00"))
    assert task.alert("low").window == "24h"
    task.read(*pairs(JUST_ABOVE, at="10:10"))
    assert task.alert("low").window == "1h"


def test_while_firing_it_moves_to_a_longer_window_only_after_firing_for_that_long():
    task = watching({"window": None})
    task.read(*pairs(np.multiply(GOOD, 10), at="08:00"))
    task.read(*pairs(BAD, at="10:00"))
    task.wait("15:00")
    assert (task.alert("low").state, task.alert("low").window) == ("firing", "1h")
    task.wait(START + 25 * HOUR)
    assert (task.alert("low").state, task.alert("low").window) == ("firing", "24h")


def test_a_longer_window_that_still_holds_a_mended_fall_does_not_fire_again_but_a_new_fall_does():
    task = watching({"window": None})
    task.read(*pairs(np.multiply(BAD, 10), at="08:00"))
    task.read(*pairs(GOOD, at="10:00"))
    task.restart()
    task.read(*pairs([[19, 1], [1, 19]], at="12:00"))
    task.wait("15:00")
    assert task.history("low") == [("low", "default", "firing"), ("low", "default", "resolved")]
    task.read(*pairs([[20, 20], [20, 20]], at="16:00"))
    assert (task.alert("low").state, task.alert("low").window) == ("firing", "1h")


def test_a_model_that_has_stopped_predicting_starts_no_alert_with_its_slow_outcomes():
    task = watching()
    task.read(*(prediction(n, 0, at="08:00", model="old") for n in range(200)))
    task.read(*pairs(GOOD, at="10:00", model="new"), *(outcome(n, n % 2, at="10:00") for n in range(200)))
    assert task.alert("low", "old").state == "unsure"


def test_for_holds_an_alert_back_until_it_has_lasted():
    task = watching({"for": "10m"})
    task.read(*pairs(BAD, at="10:00"))
    task.wait("10:09")
    assert task.alert("low").state == "pending"
    task.wait("10:10")
    assert task.alert("low").state == "firing"


def test_a_model_that_is_not_listed_pages_nobody():
    task = watching({"models": ["live"]})
    task.read(*pairs(BAD, at="10:00", model="shadow"), *pairs(GOOD, at="10:00", model="live"))
    assert [(a.model, a.state) for a in task.snapshot().alerts if a.name == "low"] == [("live", "ok")]


def test_retiring_a_model_resolves_its_alerts():
    task = watching()
    task.read(*pairs(BAD, at="10:00", model="v2"))
    task.restart(alerts=task.settings.alerts, retired=["v2"])
    task.wait("10:01")
    assert task.history("low") == [("low", "v2", "firing"), ("low", "v2", "resolved")]


def test_one_broken_slice_value_fires_and_is_named_though_the_whole_is_fine():
    task = watching({"slice": "language"}, slices=["language"])
    task.read(
        *pairs(np.multiply(GOOD, 10), at="10:00", language="en"), *pairs(BAD, at="10:00", language="fi")
    )
    assert task.figures()[0] > 0.8
    assert task.alert("low").message == "MCC should be at least 0.5: 0.100 over 1h for language=fi."


def test_one_broken_class_fires_and_is_named():
    task = watching({"per_class": True})
    task.read(*pairs([[500, 0, 0], [0, 500, 0], [40, 40, 5]], at="10:00"))
    assert [test["class"] for test in task.alert("low").details["tests"]] == ["2"]
    assert task.alert("low").firing


def test_intervals_widen_with_the_number_of_tests():
    borderline = pairs([[67, 33], [33, 67]], at="10:00", language="fi") + pairs(
        [[33, 17], [17, 33]], at="10:00", language="fi"
    )
    alone, among_many = (watching({"slice": "language"}, slices=["language"]) for _ in range(2))
    alone.read(*borderline)
    among_many.read(
        *borderline, *(p for n in range(90) for p in pairs([[20, 0], [0, 20]], at="10:00", language=n))
    )
    assert (alone.alert("low").state, among_many.alert("low").state) == ("firing", "unsure")


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"metric": "recall"}, "Recall should be at least 0.8: 0.400 over 1h."),
        ({"metric": "f1"}, "F1 should be at least 0.8: 0.556 over 1h."),
        ({"metric": "precision", "class": 0}, "Precision should be at least 0.8: 0.700 over 1h for class 0."),
        ({"metric": "accuracy"}, "Accuracy should be at least 0.8: 0.738 over 1h."),
        (
            {"metric": "recall", "per_class": True},
            "Recall should be at least 0.8: 0.400 over 1h for class 1.",
        ),
        ({"metric": "precision"}, ""),
        ({"metric": "recall", "class": "false"}, ""),
    ],
)
def test_a_rule_judges_its_own_metric_and_class(rule, message):
    task = watching({"below": 0.8, **rule})
    task.read(*pairs([[700, 20], [300, 200]], at="10:00"))
    assert (task.alert("low").firing, task.alert("low").message) == (bool(message), message)


@pytest.mark.parametrize("rule", [{"window": None}, {"window": "last_1000"}, {"window": "24h", "slice": "s"}])
@pytest.mark.parametrize("is_broken_now", [True, False])
def test_a_backfill_of_old_labels_neither_resolves_nor_fires(rule, is_broken_now):
    rng, ids = np.random.default_rng(0), np.arange(30_000)
    times, actual = START + ids * (10 * DAY // len(ids)), rng.integers(0, 2, len(ids))
    is_old = times < START + 4 * DAY
    is_late = is_old & (ids % 4 > 0)
    is_broken = times > START + 8 * DAY if is_broken_now else is_late
    predicted = actual ^ (rng.random(len(ids)) < np.where(is_broken, 0.5, 0.05))
    task, slices = watching(rule, slices=["s"]), [Coded(np.zeros(len(ids), np.int32), ["x"])]
    labelled = np.where(is_late, START + 9 * DAY + 12 * HOUR + ids * 1_000, times + MINUTE)
    task.feed(bulk(ids, times, predicted, slices=slices), bulk(ids, labelled, actual=actual, slices=slices))
    assert (task.figures("24h")[0] > 0.5) == is_broken_now
    assert task.history("low") == [("low", "default", "firing")] * is_broken_now


def test_a_backfill_is_left_out_for_as_long_as_a_coarsened_window_holds_it():
    task, ids = watching({"window": "24h"}), np.arange(7_200)
    while task.task.counts.windows.sliding["24h"].coarsen(fewest_steps=3):
        pass
    times, actual, is_late = START + ids * 2 * MINUTE, ids // 2 % 2, (ids < 3_000) & (ids % 2 == 0)
    labelled = np.where(is_late, START + 8 * DAY, times + MINUTE)
    task.feed(bulk(ids, times, actual ^ is_late), bulk(ids, labelled, actual=actual))
    assert task.history("low") == []


def test_a_class_that_no_event_has_is_named():
    timeline = Timeline(alerts=[{"name": "low", "below": 0.5, "metric": "recall", "class": "frad"}])
    timeline.read(*pairs([[40, 10], [10, 40]], "10:00"))
    assert timeline.alert("low").message == 'No event has had the class "frad". The classes so far are 0, 1.'


@pytest.mark.parametrize(
    ("fault", "model"),
    [([[100, 4900], [4900, 100]], "default"), ([[20, 80], [80, 20]], "new")],
    ids=["surge", "new model"],
)
def test_a_backlog_misses_no_fault_of_a_few_minutes(fault, model):
    task, events = watching(), []
    for minute in range(20):
        events += pairs(GOOD, at=START + minute * MINUTE)
        if matrix := {12: fault, 14: [[20_000, 0], [0, 20_000]]}.get(minute):
            events += pairs(matrix, at=START + minute * MINUTE, model=model)
    task.read(*events)
    assert task.history("low")[0] == ("low", model, "firing")
