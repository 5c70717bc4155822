import numpy as np
import pytest
from pytest import approx

from tests.diagnose.scenes import Traffic, at, findings, shown
from tests.timeline import Timeline, bulk

EVERY_WINDOW = ["1h", "24h", "7d", "last_1000", "all"]
ONE_SIDED = {
    "flagged or missed": lambda t: (t.actual | t.predicted) > 0,
    "flagged": lambda t: t.predicted > 0,
    "positives": lambda t: t.actual > 0,
    "nearly only those": lambda t: ((t.actual | t.predicted) > 0) | t.chance(0.002),
    "mistakes": lambda t: t.actual != t.predicted,
}


@pytest.mark.parametrize("labelled", ONE_SIDED.values(), ids=ONE_SIDED)
def test_labels_that_leave_out_the_right_predictions_fire(labelled):
    traffic = Traffic(days=3, per_day=10_000, positives=0.15)
    task = traffic.play(labelled(traffic))
    assert findings(task) == {"labels_one_sided": EVERY_WINDOW}
    assert task.alert("labels_one_sided").firing


def test_an_hour_with_few_new_predictions_does_not_pass_for_sound():
    traffic = Traffic(days=3, per_day=5_000)
    traffic.days += 0.04
    task = traffic.play(ONE_SIDED["flagged or missed"](traffic), delay=0.5)
    assert findings(task) == {"labels_one_sided": EVERY_WINDOW}


def test_corrections_among_many_classes_are_one_sided():
    random, ids = np.random.default_rng(1), np.arange(8_000)
    actual = random.integers(8, size=len(ids))
    predicted = np.where(random.random(len(ids)) < 0.9, actual, random.integers(8, size=len(ids)))
    wrong, times, classes = actual != predicted, at(ids / len(ids)), list("abcdefgh")
    task = Timeline()
    task.feed(bulk(ids, times, predicted, np.where(wrong, actual, -1), classes=classes))
    assert "`outcomes.default: prediction`" in shown(task)


def test_the_remedy_that_it_names_brings_the_true_figure_back():
    traffic = Traffic()
    task = traffic.play(ONE_SIDED["flagged or missed"](traffic))
    assert "`outcomes.default: 0`" in shown(task)
    task.restart(outcomes={"default": "0", "settle_after": "1h"})
    task.wait(at(traffic.days + 0.001))
    assert task.alert("labels_one_sided").state == "ok"
    assert shown(task) == approx(traffic.truth, abs=0.01)


def test_labels_that_turn_one_sided_spoil_only_the_windows_since():
    traffic = Traffic(days=20)
    task = traffic.play((traffic.day < 18) | ONE_SIDED["flagged or missed"](traffic))
    assert findings(task)["labels_one_sided"][:2] == ["1h", "24h"]
    assert "all" not in findings(task)["labels_one_sided"]
    assert task.alert("labels_one_sided").firing


@pytest.mark.parametrize("positives", [0.02, 0.1, 0.5])
@pytest.mark.parametrize("review", ["all", "a tenth", "the flagged and a few"])
@pytest.mark.parametrize("model", ["healthy", "inverted", "always wrong", "random", "all 0", "all 1"])
def test_a_fair_or_selective_review_withholds_from_no_model(model, review, positives):
    traffic = Traffic(days=1, per_day=20_000, positives=positives)
    traffic.predicted = {
        "healthy": traffic.predicted,
        "inverted": 1 - traffic.predicted,
        "always wrong": 1 - traffic.actual,
        "random": traffic.random.permutation(traffic.predicted),
        "all 0": 0 * traffic.actual,
        "all 1": 0 * traffic.actual + 1,
    }[model]
    chance = {"all": 1, "a tenth": 0.1, "the flagged and a few": np.where(traffic.predicted, 1, 0.02)}[review]
    task = traffic.play(traffic.chance(chance))
    assert not findings(task)
    assert not task.history("labels_one_sided")


def slow_positives(days, **settings):
    traffic = Traffic(days, per_day=1_500)
    delay = np.where(traffic.actual, traffic.random.uniform(3, 9, len(traffic.day)), 0.01)
    return traffic, traffic.play(delay=delay, **settings)


def test_slow_labels_of_one_class_withhold_without_an_alert():
    _, task = slow_positives(days=7)
    assert findings(task) == {"labels_immature": EVERY_WINDOW}
    assert "Labels of class 1 take 4d" in shown(task)
    assert not [alert for alert in task.snapshot().alerts if alert.firing]


def test_time_windows_come_back_once_slow_labels_arrive_at_their_full_rate():
    traffic, task = slow_positives(days=25)
    assert shown(task, "7d") == approx(traffic.truth, abs=0.04)
    assert findings(task) == {"labels_immature": ["all"]}


def test_negatives_that_are_on_their_way_are_not_taken_for_unreported():
    traffic = Traffic(days=7)
    task = traffic.play(delay=np.where(traffic.actual, 0.01, traffic.random.uniform(6, 20, len(traffic.day))))
    assert [*findings(task)] == ["labels_immature"]
    assert not task.alert("labels_one_sided").firing


@pytest.mark.parametrize("negatives_stop", [False, True])
def test_a_young_version_waits_for_the_labels_that_older_ones_have_had(negatives_stop):
    traffic, task = Traffic(days=8, per_day=4_000, positives=0.2), Timeline()
    label_day = traffic.day + np.where(traffic.actual, traffic.random.exponential(2, len(traffic.day)), 1)
    seen = (label_day < traffic.days) & ~(negatives_stop & (traffic.day >= 4) & (traffic.actual == 0))
    seen &= label_day >= 1  # Nothing could tell the very first version's early labels from one-sided ones.
    versions = [traffic.day.astype(int) == day for day in range(traffic.days)]
    task.feed(
        *(
            bulk(traffic.ids[its], at(traffic.day[its]), traffic.predicted[its], model=f"v{day}")
            for day, its in enumerate(versions)
        ),
        bulk(traffic.ids[seen], at(label_day[seen]), actual=traffic.actual[seen]),
    )
    assert task.history("labels_one_sided")[:1] == [("labels_one_sided", "v4", "firing")] * negatives_stop
    assert ("labels_one_sided" if negatives_stop else "labels_immature") in findings(task)


def test_the_first_reported_misses_do_not_pass_for_a_review():
    traffic = Traffic(days=8, per_day=5_000, positives=0.02)
    task = traffic.play(ONE_SIDED["flagged or missed"](traffic), delay=np.where(traffic.predicted, 0.5, 6))
    assert task.history("labels_one_sided") == [("labels_one_sided", "default", "firing")]


def test_settling_needs_no_waiting_for_the_full_rate():
    traffic, task = slow_positives(days=14, outcomes={"settle_after": "9d"})
    assert shown(task) == approx(traffic.truth, abs=0.04)


def test_once_every_label_has_come_nothing_is_immature():
    traffic = Traffic(days=3)
    traffic.days = 12
    assert shown(traffic.play(delay=np.where(traffic.actual, 8, 0.01))) == approx(traffic.truth)


def test_labels_that_are_all_slow_are_a_fair_sample():
    traffic = Traffic(days=7)
    assert not findings(traffic.play(delay=traffic.random.exponential(6, len(traffic.day))))


def test_slow_labels_do_not_hide_an_inverted_model():
    traffic = Traffic(days=7)
    traffic.predicted = 1 - traffic.predicted
    assert shown(traffic.play(delay=np.where(traffic.actual, 5, 0.01))) < -0.3


def test_an_old_model_is_not_taken_for_young_after_an_upgrade():
    _, task = slow_positives(days=7)
    task.checkpoint()
    del task.stored["join/totals"]
    task.restart()
    assert not findings(task)
