import numpy as np
import pytest
from sklearn.metrics import matthews_corrcoef

from mccmon.base.time import DAY, HOUR, SECOND
from mccmon.events import Coded
from mccmon.stats.figures import measure
from tests.timeline import Timeline, bulk, moment


def review(flagged_share, other_share, **settings):
    rng, size = np.random.default_rng(0), 200_000
    ids, times = np.arange(size), moment("10:00") + np.arange(size) * SECOND // 100
    actual = rng.random(size) < 0.05
    predicted = np.where(actual, rng.random(size) < 0.4, rng.random(size) < 0.01)
    seen = rng.random(size) < np.where(predicted, flagged_share, other_share)
    task = Timeline(**settings)
    task.feed(bulk(ids, times, predicted), bulk(ids, times + SECOND, actual=actual)[seen])
    task.task.evaluate()
    return task, matthews_corrcoef(actual, predicted)


def test_labels_that_are_missing_at_random_are_not_selective():
    coverage = review(0.3, 0.3)[0].snapshot().view.coverage
    assert coverage.shares[2] == pytest.approx([0.3, 0.3], abs=0.02)
    assert not coverage.selective


@pytest.mark.parametrize("window", ["1h", "last_9000"])
def test_under_selective_review_alerts_judge_the_adjusted_mcc(window):
    task, truth = review(1, 0.02, windows=[window], alerts=[{"name": "low", "below": 0.62, "window": window}])
    assert task.figures(window)[0] > 0.62 > truth
    assert task.alert("low").firing
    assert task.alert("low").value == pytest.approx(truth, abs=0.04)
    assert task.alert("low").message.startswith("Adjusted MCC")


def scored_review(chance_of_review, days=8, size=60_000):
    """Calibrated scores. `chance_of_review` takes the scores and the share of the time that has passed."""
    rng, ids = np.random.default_rng(0), np.arange(size)
    times, score = moment("10:00") + ids * (days * DAY // size), rng.beta(0.2, 0.5, size)
    actual, predicted = rng.random(size) < score, score >= 0.5
    seen = rng.random(size) < chance_of_review(score, ids / size)
    task = Timeline(slices=["half"], drift={"enabled": False})
    half = [Coded(ids.astype(np.int32) % 2, ["even", "odd"])]
    task.feed(
        bulk(ids, times, predicted, score=score, slices=half),
        bulk(ids, times + SECOND, actual=actual, slices=half)[seen],
    )
    return task.snapshot().view, matthews_corrcoef(actual, predicted)


def judged(view, window, breakdown=None):
    return measure(view.to_judge(window, breakdown or view.cells(window).models)).mcc


def test_review_of_mostly_unsure_scores_is_undone_in_every_window_and_slice():
    view, truth = scored_review(lambda score, _: np.where(abs(score - 0.5) < 0.25, 0.9, 0.08))
    assert view.cells("all").models.figures.mcc[0] < truth - 0.2
    for window in ("24h", "7d", "last_1000", "all"):
        assert judged(view, window) == pytest.approx([truth], abs=0.04)
    assert judged(view, "7d", view.cells("7d").slice(0)) == pytest.approx([truth] * 2, abs=0.04)


def test_where_sure_scores_are_never_reviewed_there_is_no_figure_to_judge():
    view, _ = scored_review(lambda score, _: abs(score - 0.5) < 0.25)
    assert np.isnan([judged(view, window) for window in ("7d", "last_1000", "all")]).all()


def test_scores_that_are_reviewed_at_random_are_not_selective():
    assert not scored_review(lambda score, _: 0.2)[0].coverage.selective


def test_a_new_way_of_reviewing_is_undone_before_it_shows_in_the_lifetime_coverage():
    view, truth = scored_review(
        lambda score, age: np.where((age > 0.96) & (score < 0.5), 0.05, 1), 30, 150_000
    )
    assert view.coverage.shares[2].min() > 0.95
    assert view.cells("24h").models.figures.mcc[0] < truth - 0.12
    for window in ("24h", "last_1000"):
        assert judged(view, window) == pytest.approx([truth], abs=0.08)


def an_eventful_hour(positives=0.3, reviewed=1.0, guessed=0.0, delay=SECOND):
    """After two days of labels for everything, with MCC at 0.77. `reviewed` is of the unflagged."""
    rng, ids = np.random.default_rng(0), np.arange(24_000)
    times = moment("00:00") + np.where(ids < 20_000, ids * 8 * SECOND, 2 * DAY + (ids - 20_000) * SECOND)
    is_new = ids >= 20_000
    actual = rng.random(len(ids)) < np.where(is_new, positives, 0.3)
    predicted = actual ^ (rng.random(len(ids)) < np.where(is_new, 0.1 + 0.4 * guessed, 0.1))
    seen = ~is_new | predicted | (rng.random(len(ids)) < reviewed)
    task = Timeline(alerts=[{"name": "low", "below": 0.68, "window": "1h"}], drift={"enabled": False})
    task.feed(bulk(ids, times, predicted), bulk(ids, times + delay, actual=actual)[seen])
    return task


def test_review_that_abruptly_turns_selective_pages_nobody():
    task = an_eventful_hour(reviewed=0.1)
    assert task.figures("1h")[2] < 0.68
    assert task.history("low") == []


def test_a_fall_that_comes_with_selective_review_still_pages():
    assert an_eventful_hour(reviewed=0.1, guessed=0.5).history("low") == [("low", "default", "firing")]


def test_the_late_labels_of_a_past_surge_are_not_selective_and_page_nobody():
    task = an_eventful_hour(positives=0.65, delay=3 * HOUR)
    assert not task.snapshot().view.coverage.selective
    assert task.history("low") == []


def test_a_surge_of_one_class_whose_labels_are_yet_to_come_is_not_selective():
    rng, ids = np.random.default_rng(0), np.arange(60_000)
    times = moment("10:00") + ids * (30 * DAY // len(ids))
    predicted = rng.random(len(ids)) < np.where(ids < 58_000, 0.1, 0.5)
    task = Timeline(drift={"enabled": False})
    task.feed(bulk(ids, times, predicted), bulk(ids, times + 2 * DAY, actual=predicted)[:56_000])
    assert not task.snapshot().view.coverage.selective


@pytest.mark.parametrize(("flagged", "others"), [(1, 1), (0.5, 0.5), (1, 0.3)])
@pytest.mark.parametrize("wait", [SECOND, HOUR // 2, 12 * HOUR, 2 * DAY])
def test_one_late_lot_of_labels_shows_a_breach_and_is_selective_only_if_review_was(wait, flagged, others):
    rng, ids = np.random.default_rng(1), np.arange(3_000)
    times, actual = moment("10:00") + ids * 150 * SECOND, rng.random(len(ids)) < 0.25
    score = (0.3 + 0.35 * actual + rng.normal(0, 0.18, len(ids))).clip(0, 1)
    task = Timeline(alerts=[{"name": "low", "below": 0.9}], drift={"enabled": False})
    seen = rng.random(len(ids)) < np.where(score >= 0.5, flagged, others)
    lot = bulk(ids, np.full(len(ids), times[-1] + wait), actual=actual)[seen]
    task.feed(bulk(ids, times, score >= 0.5, score=score), lot)
    task.task.evaluate()
    assert bool(task.snapshot().view.coverage.selective) == (flagged != others)
    assert task.alert("low").firing


def test_predictions_that_all_have_a_label_are_not_selective_whatever_the_labels_weigh():
    ids = np.arange(3_000)
    times, flagged = moment("10:00") + ids * SECOND, ids % 4 == 0
    task = Timeline(drift={"enabled": False})
    task.feed(bulk(ids, times, flagged, flagged, weight=np.where(flagged, 50.0, 1.0)))
    assert not task.snapshot().view.coverage.selective
