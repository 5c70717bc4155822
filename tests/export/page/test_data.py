from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from mccmon import mcc
from mccmon.base.time import DAY
from mccmon.events import Rejection
from mccmon.export.page.data import page_data, report_data
from mccmon.export.page.document import Focus
from mccmon.snapshot import Snapshot
from tests.export.scenes import as_daemon, incident, mismatched, selective, snapshot_of
from tests.timeline import Timeline, bulk, moment, pair, pairs, prediction


def cards(timeline, **asked):
    (found,) = page_data(as_daemon(snapshot_of(timeline)), asked).cards
    return found


def trend(timeline, **asked):
    """[start, end, pairs, MCC] of each point, with times of day."""
    return [[p.start[11:16], p.end[11:16], p.pairs, p.mcc] for p in cards(timeline, **asked).trend.points]


@pytest.fixture(scope="module")
def broken_country():
    return incident()


def test_thin_buckets_merge_until_they_hold_enough_from_the_newest_back():
    timeline = Timeline()
    for minute in range(7):
        timeline.read(*pairs([[10, 0], [0, 10]] if minute < 4 else [[5, 5], [5, 5]], f"10:0{minute}:30"))
    timeline.wait("10:20")
    assert trend(timeline, window="1h") == [["10:00", "10:04", 80, 1], ["10:04", "10:07", 60, 0]]


@pytest.mark.parametrize("window", ["1h", "all"])
def test_the_trend_of_a_selectively_labelled_model_is_adjusted(window):
    ((*_, value),) = trend(selective(), window=window)
    assert value == approx(mcc(confusion=[[1900, 40], [100, 160]]), abs=1e-4)


@pytest.mark.parametrize("asked", [{"window": "all"}, {"from": "2026-03-01"}])
def test_a_withheld_mcc_is_on_no_card(asked):
    found = cards(mismatched(), **asked)
    assert (found.trend.points, found.figures.mcc, found.figures.detail.slices) == ([], None, [])
    assert "MCC is withheld" in found.figures.note
    assert not any(each.mcc for each in found.figures.detail.classes)


def test_a_year_is_charted_by_whole_days_and_a_week_of_it_by_whole_hours():
    timeline, ids = Timeline(drift={"enabled": False}), np.arange(365 * 24 * 4)
    times = moment("00:00") + ids * (DAY // 96)
    timeline.task.load([("events", bulk(ids, times, ids % 2, ids % 2))], int(times[-1]))
    year = cards(timeline, window="all").trend.points
    assert (len(year), {point.start[10:] for point in year}) == (365, {"T00:00:00Z"})
    week = cards(timeline, window="7d").trend
    assert (week.step_seconds, {point.start[13:] for point in week.points}) == (3600, {":00:00Z"})


def test_a_slices_alert_charts_that_slice():
    timeline = Timeline(slices=["country"], alerts=[{"name": "low", "below": 0.5, "slice": "country"}])
    timeline.read(
        *pairs([[900, 0], [0, 900]], "10:00", country="us"), *pairs([[50] * 2] * 2, "10:00", country="fi")
    )
    found = cards(timeline)
    assert (found.focus.slice, found.focus.value) == ("country", "fi")
    assert [(point.pairs, point.mcc) for point in found.trend.points] == [(200, 0)]


def test_it_opens_on_the_alert_of_the_highest_severity_and_not_the_lowest_mcc():
    def task(name, severity, matrix):
        rule = {"name": "low", "below": 0.9, "severity": severity}
        timeline = Timeline(alerts=[rule], no_skill={"enabled": False})
        timeline.read(*pairs(matrix, "10:00"))
        return replace(timeline.snapshot(), name=name)

    tasks = task("toy", "info", [[50, 50], [50, 50]]), task("fraud", "critical", [[80, 20], [20, 80]])
    assert page_data(Snapshot(tasks), {}).task == "fraud"


def test_a_ranges_cards_hold_just_its_predictions(broken_country):
    found = cards(broken_country, model="v2", **{"from": "2026-03-29", "to": "2026-03-30"})
    assert found.figures.pairs == sum(each.pairs for each in found.figures.detail.slices) == 1_500
    assert sum(cell.count for cell in found.figures.detail.confusion) == 1_500
    assert found.figures.detail.slices[0].value == "fi"
    assert [(each.champion.model, each.champion.pairs) for each in found.comparisons] == [("v1", 1_500)]
    assert sum(each.best for each in found.thresholds) == 1


def test_a_fall_that_no_one_model_explains_is_charted_for_all_together():
    timeline, random, ids = Timeline(), np.random.default_rng(1), np.arange(2_000)
    for day in range(16):
        actual = random.random(len(ids)) < 0.3
        predicted = actual ^ (random.random(len(ids)) < (0.05 if day < 12 else 0.3))
        times = moment("00:00") + day * DAY + ids * (DAY // len(ids))
        timeline.feed(
            *(
                bulk(day * 2_000 + ids[h::2], times[h::2], predicted[h::2], actual[h::2], f"{m}{day}")
                for h, m in enumerate("ab")
            )
        )
    timeline.task.evaluate()
    found = cards(timeline)
    assert found.trend.pooled
    assert found.trend.points[0].mcc > 0.7 > found.trend.points[-1].mcc


def test_a_report_ranks_models_by_the_whole_file():
    timeline = Timeline()
    timeline.read(
        *pairs([[600, 400], [400, 600]], "01:00", model="weak"),
        *pairs([[999, 1], [1, 999]], "01:00", model="strong"),
    )
    timeline.read(
        *pairs([[200, 0], [0, 200]], "10:00", model="weak"),
        *pairs([[180, 20], [20, 180]], "10:00", model="strong"),
    )
    data = report_data(snapshot_of(timeline))
    assert [(model.name, model.window) for model in data.status.tasks[0].models] == [
        ("weak", "all"),
        ("strong", "all"),
    ]
    assert (data.cards[0].model, data.cards[0].focus) == ("weak", Focus("all"))


def test_a_report_lists_and_compares_a_fallen_model_by_its_fall(broken_country):
    data = report_data(snapshot_of(broken_country))
    fall = data.cards[0]
    assert {model.name: model.window == "all" for model in data.status.tasks[0].models}["v2"] is False
    assert (fall.model, fall.comparisons[0].start) == ("v2", fall.focus.start)
    assert fall.comparisons[0].difference < 0


def test_last_n_compares_the_time_that_holds_its_pairs():
    timeline = Timeline(compare=["v1", "v2"])
    timeline.read(*(pair(n % 2, n % 2, "10:00", n, model=model) for n in range(60) for model in ("v1", "v2")))
    data = page_data(snapshot_of(timeline), {"window": "last_1000"})
    assert data.cards[0].comparisons[0].champion.pairs == 60
    assert {each.window: each.pairs for each in data.status.tasks[0].comparisons}["last_1000"] is None


def test_rejected_outcomes_are_named_as_the_reason_for_no_mcc():
    timeline = Timeline()
    timeline.read(prediction("a", 1, "10:00"))
    rejection = Rejection("unknown_class", 3, "labels[0]@5", "`label` is not among `classes`")
    timeline.task.intake.reject("labels", rejection, moment("10:00"))
    assert "3 events were rejected. One is labels[0]@5: `label` is not" in cards(timeline).figures.note
