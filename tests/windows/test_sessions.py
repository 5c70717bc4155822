"""Intervals and threshold alerts where rows in a row share their fate."""

import numpy as np
import pytest

from mccmon import mcc
from mccmon.base.time import DAY, HOUR, MINUTE
from mccmon.stats.clustering import Bucketed, design_effects, widened
from mccmon.stats.figures import measure
from mccmon.stats.matrices import Matrices
from tests.timeline import Timeline, bulk, moment, pairs

CHANCES = np.array([0.82, 0.02, 0.04, 0.12])
TRUTH = mcc(confusion=CHANCES.reshape(2, 2))
QUIET = {"drift": {"enabled": False}, "prediction_shift": {"enabled": False}}


def draw(rng, size, session):
    """Each row's cell, as twice its actual class plus its predicted one. `session` is a mean length."""
    first = np.maximum.accumulate(np.where(rng.random(size) < 1 / session, np.arange(size), 0))
    return rng.choice(4, size, p=CHANCES)[first]


def traffic(cells, days, **more):
    times = moment("00:00") + np.arange(len(cells)) * (days * DAY // len(cells))
    return bulk(np.arange(len(cells)), times, cells % 2, cells // 2, **more)


def simulated_windows(session, runs=600, size=7_200):
    rng, buckets = np.random.default_rng(0), np.arange(size) // (size // 60)
    counts = np.array(
        [np.bincount(4 * buckets + draw(rng, size, session), minlength=240) for _ in range(runs)]
    )
    run, place = used = counts.nonzero()
    pairs = counts[used].astype(float)
    cells = Matrices(runs, run, place % 4 // 2, place % 2, pairs, pairs, pairs)
    return cells, design_effects(cells, Bucketed(cells, place // 4))


def share_held(cells):
    lower, upper = measure(cells).bounds()
    return ((lower <= TRUTH) & (upper >= TRUTH)).mean()


@pytest.mark.parametrize("session", [3, 19])
def test_intervals_hold_the_truth_about_95_times_in_100_where_plain_ones_do_not(session):
    cells, effects = simulated_windows(session)
    assert share_held(cells) < 0.7
    assert 0.92 <= share_held(widened(cells, effects)) <= 0.98


def test_sessions_too_short_for_a_few_batches_to_show_are_allowed_for():
    assert share_held(widened(*simulated_windows(session=1.5, size=1_200))) >= 0.93


@pytest.mark.parametrize("size", [1_200, 7_200])
def test_independent_pairs_nearly_always_keep_their_plain_interval(size):
    assert (simulated_windows(session=1, size=size)[1] == 1).mean() > 0.98


@pytest.mark.parametrize("window", ["24h", "7d", "last_1000", "all"])
def test_every_window_widens_whether_or_not_it_has_buckets_of_its_own(window):
    def width(session):
        task = Timeline(**QUIET)
        task.feed(traffic(draw(np.random.default_rng(1), 14_000, session), days=7))
        _, lower, upper = task.figures(window)
        return upper - lower

    assert width(session=19) > 2.5 * width(session=1)


def test_the_difference_between_two_models_widens_too():
    def error(session):
        rng, task = np.random.default_rng(1), Timeline(compare=["a", "b"], **QUIET)
        cells = draw(rng, 7_000, session)
        task.feed(
            traffic(cells, 7, model="a"), traffic(cells ^ (draw(rng, 7_000, session) == 3), 7, model="b")
        )
        return [task.snapshot().view.effects.comparison(window).error for window in ("7d", "all")]

    assert (np.divide(error(session=19), error(session=1)) > 2.5).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_threshold_somewhat_under_the_truth_pages_nobody_and_a_real_fall_does(seed):
    rng = np.random.default_rng(seed)
    cells = draw(rng, 12_000, session=19)
    cells[8_000:] = cells[8_000:] & 2 | draw(rng, 4_000, session=19) & 1  # The model guesses.
    task = Timeline(alerts=[{"name": "low", "below": TRUTH - 0.12}], **QUIET)
    events = traffic(cells, days=12)
    task.feed(events[:8_000])
    assert task.history("low") == []
    task.feed(events[8_000:])
    assert task.history("low")[0] == ("low", "default", "firing")


def test_a_first_session_of_the_rare_class_that_is_missed_pages_nobody():
    cells, ids = np.repeat([0, 1, 2, 0], [200, 1, 26, 220]), np.arange(447)
    task = Timeline(alerts=[{"name": "low", "below": 0.7}], **QUIET)
    task.feed(bulk(ids, moment("00:00") + ids * MINUTE // 2, cells % 2, cells // 2))
    task.task.evaluate()
    assert (task.history("low"), task.alert("low").state) == ([], "no_data")


def test_a_class_whose_labels_come_in_lots_is_not_taken_for_sessions():
    task = Timeline(alerts=[{"name": "low", "below": 0.9, "window": "7d"}], **QUIET)
    for hour in range(0, 96, 4):
        task.read(*pairs([[50, 0], [0, 0] if hour % 24 else [15, 15]], at=moment("00:00") + hour * HOUR))
    assert task.alert("low").firing


def test_a_fall_is_not_taken_for_shared_fate_so_it_is_noticed_as_soon():
    rng = np.random.default_rng(0)
    cells = draw(rng, 24_000, session=1)
    cells[20_000:] ^= 1
    task = Timeline(alerts=[{"name": "low", "below": 0}], **QUIET)
    task.feed(traffic(cells, days=1))
    assert task.snapshot().alert_history[0].time <= moment("20:45")
