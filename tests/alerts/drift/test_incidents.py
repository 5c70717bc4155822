"""What an incident says, whose it is, and what ends it."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest
from pydantic import ValidationError

from benchmarks.drift_lives import REGIONS, START, Traffic, at, pages
from mccmon import mcc
from mccmon.base.time import DAY, from_datetime, iso
from mccmon.settings.drift import DriftSettings


@pytest.fixture
def x():
    """Three weeks, with the fault on day 12."""
    traffic = Traffic(0, days=21, per_day=3_000)
    traffic.fault = 12
    return traffic


def alerts(task, name="drift"):
    return {alert.model: alert for alert in task.snapshot().alerts if alert.name == name}


def firing(task, name="drift"):
    [alert] = [alert for alert in alerts(task, name).values() if alert.firing]
    return alert


def since(alert):
    return (from_datetime(datetime.fromisoformat(alert.details["since"])) - START) / DAY


@pytest.mark.parametrize("delay", [0.01, 3])
def test_it_is_dated_by_the_predictions_and_its_figures_are_those_of_the_pairs_since_then(x, delay):
    life = x.life(0.5 * x.broken(), delay=delay)
    alert = firing(life.play())
    pairs = (life.made >= since(alert)) & (life.known <= life.made[-1])
    assert since(alert) == pytest.approx(12, abs=0.1)
    assert alert.details["pairs"] == pytest.approx(pairs.sum(), rel=0.002)
    assert alert.value == pytest.approx(mcc(life.actual[pairs], life.predicted[pairs]), abs=0.002)
    assert alert.details["normal_mcc"] == pytest.approx(
        mcc(life.actual[~pairs], life.predicted[~pairs]), abs=0.08
    )
    assert (alert.model, alert.details["cause"]) == ("v0", "errors")
    assert alert.message.startswith("MCC fell from 0.")


def test_it_is_dated_rightly_when_it_began_while_no_labels_came(x):
    delay = np.where((x.t > 11) & (x.t < 18), 18 - x.t, 0.03)
    assert since(firing(x.life(0.5 * x.broken(), delay=delay).play())) == pytest.approx(12, abs=0.1)


@pytest.mark.parametrize("stop", [17, 99])
def test_its_first_message_is_dated_rightly_when_labels_had_stopped_or_turned_slow(x, stop):
    delay = np.where(x.broken(), np.clip(stop - x.t, 0.03, 5), 0.03)
    opened = x.life(0.6 * x.broken(5), delay=delay).play().snapshot().alert_history[0]
    assert opened.since == pytest.approx(at(12), abs=DAY / 4)


def test_an_earlier_dip_is_not_taken_for_its_start(x):
    life = x.life(0.2 * ((x.t > 3) & (x.t < 5)) + 0.4 * (x.t > 20))
    assert since(firing(life.play())) == pytest.approx(20, abs=0.2)


def test_it_keeps_its_date_when_the_fall_deepens(x):
    life = x.life(np.where(x.t > 15, 1.0, 0.3 * x.broken()))
    assert since(firing(life.play())) == pytest.approx(12, abs=0.2)


def test_it_names_the_errors_that_rose_and_the_slice_that_holds_them(x):
    region = x.pick(REGIONS)
    predicted = np.where(x.broken() & (region == 0) & x.some(0.8), 0, x.predict())
    alert = firing(x.life(predicted=predicted, region=region).play())
    assert [each["class"] for each in alert.details["error_rates"]] == ["1"]
    assert "region=r0" in alert.message


def test_it_names_a_class_that_is_new(x):
    predicted = x.predict()
    x.actual = np.where(x.broken() & x.some(0.15), 2, x.actual)
    details = firing(x.life(predicted=predicted).play()).details
    assert (details["cause"], details["new_classes"]) == ("new_class", ["2"])
    assert details["error_rates"] == []


def test_it_says_when_only_the_class_shares_changed(x):
    x.actual = np.where(x.broken() & x.some(0.9), 0, x.actual)
    assert firing(x.life().play()).details["cause"] == "class_shares"


def test_it_says_when_only_the_traffic_mix_changed(x):
    region = x.some(np.where(x.broken(), 0.7, 0.1)).astype(int)
    alert = firing(x.life(0.6 * region, region=region).play())
    assert alert.details["cause"] == "traffic_mix"
    assert "MCC by region is about as before" in alert.message


def test_a_slice_value_that_came_with_the_fall_is_no_change_of_mix(x):
    region = x.some(0.2) * (1 + x.broken())
    alert = firing(x.life(0.6 * (region == 2), region=region).play())
    assert alert.details["cause"] == "errors"
    assert "region=r2 has" in alert.message


def test_it_names_a_second_slice_value_that_falls_while_the_first_is_down(x):
    region = x.pick(REGIONS)
    broken = (region == 3) & (x.t > 12) | (region == 4) & (x.t > 16)
    message = firing(x.life(1.0 * broken, region=region).play()).message
    assert message.startswith("MCC for region=r3 fell")
    assert "MCC for region=r4 fell" in message


def test_a_dead_slice_value_does_not_hide_a_later_fall_of_the_whole_task(x):
    region = x.pick(REGIONS)
    guessed = np.maximum(x.broken() & (region == 4), 0.6 * ((x.t > 16) & (x.t < 18)))
    task = x.life(guessed, region=region).play()
    (first, still_open), (second, closed) = pages(task)
    assert (12 < first < 14, still_open, 16 < second < 17) == (True, None, True)
    assert [change.model for change in task.snapshot().alert_history[:2]] == ["v0", ""]
    assert closed == pytest.approx(19, abs=1)


def test_a_dead_slice_value_pages_once_through_retraining_and_a_later_outage_pages_too():
    x = Traffic(0, days=60, per_day=3_000)
    region = x.pick(REGIONS)
    task = x.life(1.0 * ((x.t > 15) & (region == 5) | (x.t > 58)), region=region, model=x.t / 7).play()
    assert [opened for opened, _ in pages(task)] == pytest.approx([15.5, 58.3], abs=0.6)


def test_a_fall_of_one_model_has_that_model_and_says_how_the_others_do(x):
    model = x.some(0.5)
    task = x.life(0.5 * (x.broken() & model), model=model).play()
    alert = firing(task)
    assert (alert.model, alerts(task)["v0"].state) == ("v1", "ok")
    assert alert.details["beside_mcc"] == pytest.approx(alerts(task)["v0"].details["normal_mcc"], abs=0.04)


def test_a_fall_of_all_models_is_one_alert_without_a_model(x):
    task = x.life(0.5 * x.broken(), model=x.pick([1, 1, 1])).play()
    states = {model: alert.state for model, alert in alerts(task).items()}
    assert states == {"": "firing", "v0": "pending", "v1": "pending", "v2": "pending"}


def test_two_models_that_fall_apart_from_each_other_are_two_incidents(x):
    model = x.pick(np.ones(8))
    task = x.life(1.0 * ((model == 2) & (x.t > 12) | (model == 5) & (x.t > 16)), model=model).play()
    assert [(change.model, change.firing) for change in task.snapshot().alert_history] == [
        ("v2", True),
        ("v5", True),
    ]


@pytest.mark.parametrize(("models", "second"), [(2, "v1"), (6, "")])
def test_one_models_incident_does_not_hide_that_the_others_fall_later(x, models, second):
    model = x.pick(np.ones(models))
    history = (
        x.life(0.8 * (x.broken() & (model == 0) | (x.t > 16)), model=model).play().snapshot().alert_history
    )
    assert [(change.model, change.firing) for change in history] == [("v0", True), (second, True)]


def test_a_model_that_is_mended_is_cleared_while_another_stays_down(x):
    model = x.pick(np.ones(3))
    task = x.life(0.6 * (x.broken(5) & (model == 0) | (x.t > 14) & (model == 1)), model=model).play()
    history = [(change.model, change.firing) for change in task.snapshot().alert_history]
    assert history == [("v0", True), ("v1", True), ("v0", False)]


def test_a_batch_model_does_not_recover_by_the_pairs_of_another_between_its_runs():
    x = Traffic(0, days=45, per_day=1_500)
    x.fault, batch = 28, x.some(0.25)
    x.t = np.where(batch, x.t // 7 * 7 + 0.1 + x.t % 0.01, x.t)
    batch, x.t = batch[x.t.argsort()], np.sort(x.t)
    task = x.life(0.6 * (batch & x.broken()), model=batch).play()
    assert [closed for _, closed in pages(task)] == [None]
    assert firing(task).details["series"] == {"model": "v1"}


def test_a_new_model_never_earns_a_lower_normal_by_lasting():
    x = Traffic(0, days=100, per_day=500)
    task = x.life(0.3 * (x.t > 20), model=x.t > 20).play()
    assert [closed for _, closed in pages(task)] == [None]
    assert firing(task).details["reference_of"] == "task"


def test_a_canary_that_meets_the_normal_is_still_held_against_a_neighbour_that_is_better_now():
    x = Traffic(0, days=40, per_day=3_000)
    canary = (x.t > 35) & x.some(0.3)
    assert firing(x.life(0.3 * ((x.t < 33) | canary), model=canary).play()).model == "v1"


def test_a_shadow_stays_out_of_the_tasks_series_and_only_informs(x):
    model = x.broken() & x.some(0.5)
    task = x.life(0.6 * model, model=model).play(shadow=["v1"])
    assert (firing(task).model, firing(task).severity) == ("v1", "info")
    assert alerts(task)[""].state == "ok"


def test_a_model_that_is_inverted_from_the_start_has_no_skill_until_it_is_mended(x):
    predicted = x.predict()
    task = x.life(predicted=np.where(x.broken(), predicted, 1 - predicted)).play()
    [(opened, closed)] = pages(task, ["no_skill"])
    assert 2 <= opened < 2.5
    assert 12 < closed < 12.5
    assert alerts(task)["v0"].state == "ok"


def test_a_weak_model_has_skill(x):
    assert pages(x.life(0.85).play()) == []


def test_a_loss_of_all_skill_is_told_once_and_without_drift_no_skill_tells_it(x):
    life = x.life(predicted=x.predict() * ~x.broken())
    assert (len(pages(life.play(), ["drift"])), pages(life.play(), ["no_skill"])) == (1, [])
    assert firing(life.play(drift={"enabled": False}), "no_skill").value == pytest.approx(0, abs=0.05)


def test_a_shift_is_followed_across_daily_versions_without_labels(x):
    predicted = x.some(np.where(x.broken(), 0.01, 0.55)).astype(int)
    task = x.life(predicted=predicted, delay=np.nan, model=x.t).play()
    [(opened, _)] = pages(task, ["prediction_shift"])
    shares = {each["class"]: each for each in firing(task, "prediction_shift").details["shares"]}
    assert 12 < opened < 13
    assert since(firing(task, "prediction_shift")) == pytest.approx(12, abs=0.1)
    assert (shares["1"]["normal"], shares["1"]["now"]) == pytest.approx((0.55, 0.01), abs=0.02)


def test_hours_and_weekends_are_no_shift_but_a_new_class_is(x):
    predicted = x.some(0.2 * (1 + 0.8 * np.sin(2 * np.pi * x.t)) * (1 + 0.5 * x.weekend)).astype(int)
    life = x.life(predicted=predicted, delay=np.nan)
    assert pages(life.play(), ["prediction_shift"]) == []
    life = replace(life, predicted=np.where((x.t > 15) & x.some(0.05), 2, predicted))
    assert firing(life.play(), "prediction_shift").details["shares"][0]["class"] == "2"


def test_a_small_canary_that_has_yet_to_predict_a_rare_class_is_no_shift(x):
    life = x.life(predicted=x.some(0.004).astype(int), delay=np.nan, model=x.broken() & x.some(0.03))
    assert pages(life.play(), ["prediction_shift"]) == []


def test_a_shift_is_found_in_thin_traffic_where_some_days_have_one_class():
    x = Traffic(0, days=200, per_day=25)
    predicted = x.some(np.where(x.broken(), 0.01, 0.4) * (x.t % 5 > 1)).astype(int)
    [(opened, closed)] = pages(x.life(predicted=predicted, delay=np.nan).play(), ["prediction_shift"])
    assert (x.fault < opened < x.fault + 14, closed) == (True, None)


def test_a_fault_that_comes_back_each_night_pages_twice_and_ends_within_a_week_of_the_last():
    x = Traffic(0, days=26, per_day=3_000)
    x.fault = 12
    (_, first_closed), (opened, closed) = pages(x.life(1.0 * (x.broken(6) & (x.t % 1 < 0.125))).play())
    assert 12.125 < first_closed < 13 < opened < 13.125
    assert 18 < closed <= 25


def test_it_does_not_resolve_for_lack_of_data(x):
    task = x.life(0.5 * x.broken()).play()
    task.read([], int(at(30)))
    task.evaluate()
    assert firing(task)


def test_it_resolves_though_labels_have_turned_slow_during_the_fall():
    x = Traffic(0, days=35, per_day=1_000)
    x.fault = 12
    [(_, closed)] = pages(x.life(0.6 * x.broken(8), delay=np.where(x.t > 15, 4, 0.03)).play())
    assert closed == pytest.approx(25.5, abs=1.5)


def test_a_backfill_that_goes_on_for_days_does_not_resolve_it():
    x = Traffic(0, days=50, per_day=1_000)
    x.fault = 38
    life = x.life(0.3 * x.broken(), delay=np.where((x.t < 36) & x.some(0.9), 40 - 0.8 * x.t, 0.03))
    assert [closed for _, closed in pages(life.play())] == [None]


def test_a_learning_model_says_what_it_waits_for():
    alert = alerts(Traffic(0, days=1).life().play())["v0"]
    assert alert.message.endswith("waiting for time to pass.")
    assert alert.progress == pytest.approx(0.5, abs=0.02)


def test_a_short_learning_time_speeds_everything_up(x):
    life = x.life(0.5 * x.broken(4), delay=0)
    life = replace(life, made=life.made / 1440, known=life.known / 1440)
    [(opened, closed)] = np.array(pages(life.play(drift={"learn_for": "2m"}))) * 1440
    assert (opened, closed) == pytest.approx((12.2, 17), abs=0.6)


def test_nothing_before_the_reference_date_counts(x):
    assert pages(x.life(0.5 * x.broken()).play(drift={"reference_from": iso(at(13))})) == []


def test_a_reference_date_that_is_none_names_the_remedy():
    with pytest.raises(ValidationError, match="Write one such as 2027-01-31"):
        DriftSettings(reference_from="last week")
