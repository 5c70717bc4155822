"""The same events give the same incidents, however they are read, and whatever happens to the process."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from benchmarks.drift_lives import REGIONS, Traffic, at
from mccmon.base.time import MINUTE, iso
from mccmon.cluster.leader import Total
from mccmon.cluster.messages import Counted
from mccmon.cluster.rows import add_rows
from mccmon.counting import Counting
from mccmon.windows.budget import WindowBudget
from mccmon.windows.tally import Tally
from tests.cluster.test_leader import read_until
from tests.timeline import Timeline

SETTINGS = {"slices": ["region"], "windows": ["7d"], "stalled": {"enabled": False}}


@pytest.fixture(scope="module")
def life():
    """Three classes. Twenty blind minutes within one hour of day 4, and from day 6 on a bad deploy."""
    x = Traffic(0, days=7, per_day=9_000, classes=3)
    guessed = 1.0 * ((x.t > 4.51) & (x.t < 4.524)) + 0.6 * (x.t > 6)
    return x.life(guessed, delay=x.rng.exponential(0.002, len(x.t)), model=x.t > 6, region=x.pick(REGIONS))


@pytest.fixture(scope="module")
def history(life):
    found = life.play(stalled={"enabled": False}).snapshot().alert_history
    assert [(change.model, change.firing) for change in found] == [("v0", True), ("v0", False), ("v1", True)]
    return found


@pytest.fixture
def fallen(life):
    timeline = Timeline(**SETTINGS)
    timeline.task.load([("events", life.events())], int(at(7)))
    timeline.task.evaluate()
    return timeline


def changed(timeline, **settings):
    timeline.restart(**SETTINGS | settings)
    timeline.task.evaluate()
    return timeline.alert("drift", "v1")


def test_a_backlog_has_a_fault_that_came_and_went_between_two_evaluations(life, history):
    timeline = Timeline(**SETTINGS)
    timeline.feed(life.events())
    assert timeline.snapshot().alert_history == history


def test_live_reading_and_restarts_change_nothing(life, history):
    timeline, events = Timeline(**SETTINGS), life.events()
    often = at(4.5) + MINUTE // 7 * np.arange(400)
    cuts = np.unique([0, *events.arrival.searchsorted([*at(np.arange(0.3, 7, 0.37)), *often]), len(events)])
    for number, (start, stop) in enumerate(pairwise(cuts)):
        timeline.feed(events[start:stop])
        timeline.task.evaluate()
        if number < 12 or number % 40 == 0 or stop > 0.8 * len(events):
            timeline.restart()
    assert timeline.snapshot().alert_history == history


def test_a_clusters_leader_finds_them_in_the_sums_of_its_shards(life, history):
    settings, events = life.settings(stalled={"enabled": False}), life.events()
    total = Total("t", settings, shards=1)
    for shard in range(3):
        counted = Tally()
        counting = Counting(settings, partial(add_rows, counted))
        counting.load([("events", events[events.id % 3 == shard])], int(at(7)))
        total.hear(Counted(counting.counts.vocabularies.freeze(), counted.rows.view(np.uint8).data), 0)
    read_until(total, int(at(7)))
    assert total.snapshot().alert_history == history


def test_pairs_that_settle_raise_it_later_by_that_time_and_are_dated_by_their_predictions(life):
    timeline = Timeline(**SETTINGS | {"windows": ["1h"], "outcomes": {"settle_after": "12h"}})
    timeline.feed(life.events())
    last = timeline.snapshot().alert_history[-1]
    assert (last.model, last.firing) == ("v1", True)
    assert last.since == pytest.approx(at(6), abs=60 * MINUTE)
    assert at(6.5) < last.time < at(6.8)


def test_a_new_reference_date_accepts_the_fall(fallen):
    assert changed(fallen).firing
    assert changed(fallen, drift={"reference_from": iso(at(6.1))}).state == "learning"
    assert fallen.history("drift")[-1] == ("drift", "v1", "resolved")


def test_a_reference_date_in_the_past_needs_no_wait(fallen):
    changed(fallen, drift={"reference_from": iso(at(1))})
    assert fallen.alert("drift", "v0").details["normal_mcc"] > 0.5


def test_retiring_the_model_ends_its_incident(fallen):
    fallen.restart(**SETTINGS | {"retired": ["v1"]})
    assert fallen.history("drift")[-1] == ("drift", "v1", "resolved")


@pytest.mark.parametrize(
    "settings",
    [{"slices": []}, {"slices": ["new", "region"]}, {"classes": {"c": ["2"], "b": ["1"], "a": ["0"]}}],
)
def test_other_slices_or_names_keep_the_incident_and_its_figures(fallen, settings):
    before, after = fallen.alert("drift", "v1"), changed(fallen, **settings)
    assert after.firing
    assert (after.value, after.details["normal_mcc"]) == pytest.approx(
        (before.value, before.details["normal_mcc"])
    )


def test_merged_classes_keep_the_incident(fallen):
    assert changed(fallen, classes={"a": ["0"], "b": ["1", "2"]}).firing


def test_a_disabled_alert_resolves_and_leaves_nothing_behind(fallen):
    fallen.restart(
        **SETTINGS | {name: {"enabled": False} for name in ("drift", "no_skill", "prediction_shift")}
    )
    fallen.task.evaluate()
    fallen.checkpoint()
    assert fallen.history("drift")[-1] == ("drift", "v1", "resolved")
    assert not [key for key in fallen.stored if key.startswith("series/")]


def test_a_checkpoint_holds_little_more_than_what_changed(fallen, life):
    whole = fallen.checkpoint()
    fallen.feed(replace(life, made=life.made + 7, known=life.known + 7).events()[:10])
    assert fallen.checkpoint() < whole / 10


def test_a_model_for_which_there_is_no_room_says_so():
    x, timeline = Traffic(0, days=1), Timeline(**SETTINGS)
    timeline.task.counts.windows.budget = WindowBudget(2 * 2**20)
    timeline.feed(x.life(model=x.pick(np.ones(60)), region=x.pick(REGIONS) * (x.t > 0.5)).events())
    timeline.task.evaluate()
    unwatched = [a for a in timeline.snapshot().alerts if a.name == "drift" and "no room" in a.message]
    assert 30 < len(unwatched) < 60
