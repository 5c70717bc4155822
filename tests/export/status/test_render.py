import json
from dataclasses import replace

from pytest import approx

from mccmon import mcc
from mccmon.export.status.render import render_status
from mccmon.snapshot import Snapshot
from mccmon.sources.batch import Progress
from tests.export.scenes import as_daemon, fleet, mismatched, small, snapshot_of, status_of
from tests.timeline import Timeline, outcome, pair, pairs, prediction


def first_model(timeline):
    return status_of(timeline)["tasks"][0]["models"][0]


def test_the_history_lists_changes_with_exactly_five_keys():
    assert status_of(small())["alert_history"] == [
        {"time": "2026-03-01T10:05:00Z", "task": "test", "model": "v2", "alert": "low", "state": "firing"}
    ]


def test_the_history_of_all_tasks_is_the_newest_thousand_in_order():
    task = small().snapshot()
    (change,) = task.alert_history

    def with_history(name, seconds):
        history = tuple(type(change)(s * 10**6, "v2", "low", s % 4 < 2, "") for s in seconds)
        return replace(task, name=name, alert_history=history)

    tasks = with_history("even", range(0, 1200, 2)), with_history("odd", range(1, 1200, 2))
    history = json.loads(render_status(Snapshot(tasks)))["alert_history"]
    assert (len(history), history[0]["time"]) == (1000, "1970-01-01T00:03:20Z")
    assert [each["task"] for each in history[:3]] == ["even", "odd", "even"]
    assert {each["state"] for each in history} == {"firing", "resolved"}


def test_tasks_and_models_come_worst_first():
    tasks = replace(fleet(size=300).snapshot(), name="fine"), small().snapshot()
    worst, fine = json.loads(render_status(Snapshot(tasks)))["tasks"]
    assert [(each["name"], each["state"]) for each in worst["models"]] == [("v2", "firing"), ("v1", "ok")]
    assert fine["name"] == "fine"


def test_a_fall_in_a_short_window_is_not_hidden_by_a_sharper_long_one():
    timeline = Timeline()
    timeline.read(*pairs([[900, 100], [100, 900]], "08:00"))
    timeline.read(*pairs([[9, 1], [1, 9]], "09:30"))
    assert first_model(timeline)["window"] == "24h"
    timeline.read(*pairs([[15, 15], [15, 15]], "11:00"))
    assert first_model(timeline)["window"] == "1h"


def test_a_slice_that_is_surely_bad_comes_before_one_that_may_be():
    timeline = Timeline(slices=["country"])
    timeline.read(
        *pairs([[1, 1], [1, 1]], "10:00", country="tiny"),
        *pairs([[90, 10], [10, 90]], "10:00", country="good"),
    )
    timeline.read(*pairs([[60, 40], [40, 60]], "10:00", country="bad"))
    slices = first_model(timeline)["windows"]["all"]["detail"]["slices"]
    assert [each["value"] for each in slices] == ["bad", "tiny", "good"]


def test_the_worst_class_comes_first():
    timeline = Timeline()
    timeline.read(*pairs([[90, 0, 0], [0, 80, 10], [0, 20, 5]], "10:00"))
    worst = first_model(timeline)["windows"]["all"]["detail"]["classes"][0]
    assert [worst[key] for key in ("class", "actual", "predicted", "correct")] == ["2", 25, 15, 5]
    assert worst["mcc"]["value"] == approx(mcc(confusion=[[170, 10], [20, 5]]))


def test_each_missing_mcc_has_its_reason():
    timeline = Timeline()
    note = lambda: first_model(timeline)["windows"]["1h"]["note"]  # noqa: E731
    assert "No message has been read" in status_of(timeline)["tasks"][0]["notices"][0]
    timeline.read(prediction("a", 1, "10:00"))
    assert "No outcome has arrived" in note()
    timeline.read(outcome("A", 1, "10:01"))
    assert "ids match none" in note()
    timeline.read(outcome("a", 1, "10:02"))
    assert "same outcome" in note()
    timeline.read(pair(0, 0, "10:03"))
    assert note() is None
    timeline.wait("12:00")
    assert "No pairs in this window" in note()


def test_before_anything_has_settled_the_figures_are_provisional():
    timeline = Timeline(outcomes={"settle_after": "30d"})
    timeline.read(*pairs([[9, 1], [1, 9]], "10:00"))
    model = first_model(timeline)
    assert "No prediction is 30d old yet" in model["windows"]["all"]["note"]
    assert model["provisional"]["mcc"]["value"] == approx(0.8)


def test_mismatched_classes_withhold_every_kind_of_mcc():
    window = first_model(mismatched())["windows"]["all"]
    assert [window[key] for key in ("mcc", "adjusted", "estimated", "chi_square")] == [None] * 4
    assert not window["detail"]["slices"]
    assert not any(each["mcc"] for each in window["detail"]["classes"])
    assert "no, yes" in window["note"]


def test_a_source_that_is_down_is_named_before_any_figure():
    snapshot = as_daemon(snapshot_of(small()), Progress.BLOCKED, "Cannot reach Kafka.")
    problem, behind = json.loads(render_status(snapshot))["tasks"][0]["notices"]
    assert problem == "Cannot reach Kafka."
    assert "figures are 1s behind" in behind
