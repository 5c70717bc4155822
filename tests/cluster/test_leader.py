"""The leader's sums, from shards that are driven by hand."""

import numpy as np
import pytest

from mccmon.base.errors import BadInput
from mccmon.base.time import DAY, HOUR, MINUTE, NO_TIME, SECOND, wall_clock
from mccmon.cluster.leader import Total
from mccmon.cluster.messages import Counted, ReadProgress, ShardReport
from mccmon.cluster.shard import ShardState
from mccmon.daemon import rewind
from mccmon.events import ABSENT, Coded, Events
from mccmon.join.names import NamesByCode
from mccmon.join.records import NONE
from mccmon.settings.task import TaskSettings
from mccmon.snapshot import SourceState
from mccmon.sources.batch import Progress
from mccmon.windows.tally import CELL, FIRST_SLICE
from tests.query.asking import ask

START = 20_000 * DAY


def events_of(now, id, predicted=None, actual=None, **slices):
    def coded(name):
        return Coded(np.array([0 if name else ABSENT], np.int32), [name] if name else [])

    times, none = np.array([now]), np.array([np.nan], np.float32)
    names = map(coded, (None, predicted, actual))
    return Events(
        np.array([id], np.uint64), *names, times, times, times, none, none, (*map(coded, slices.values()),)
    )


def pair(total, model, at):
    rows = np.zeros(1, CELL)
    rows["bucket"], rows["count"], rows["weight"], rows["square"] = at, 1, 1, 1
    total.hear(Counted(NamesByCode((model,), ("0",), ()), rows.view(np.uint8).data), at)


def report(total, shard, watermark, wall, progress=Progress.LIVE, sent_at=NO_TIME, problem=None):
    reading = ReadProgress(0, progress, watermark, {}, {"topic": SourceState(0, problem, {})}, ())
    received, reports = [0] * total.reports.shards, total.reports
    total.hear(
        ShardReport(shard, reading, received, reports.join(), reports.delays(), [], sent_at=sent_at), wall
    )


def read_until(total, watermark):
    for shard in range(total.reports.shards):
        report(total, shard, watermark, watermark)
    total.advance(watermark)


def pairs_by_model(total):
    counts = total.counts
    rows = counts.cells("all").rows
    return {counts.vocabularies.models.names[row["model"]]: row["count"] for row in rows}


class Rig:
    """Two shards and their leader, with room for one city in each."""

    def __init__(self, **settings):
        settings = TaskSettings(windows=["1h"], slices=["city"], limits={"slice_values": 1}, **settings)
        self.shards, self.total = [ShardState("t", settings, 2) for _ in range(2)], Total("t", settings, 2)

    def count(self, shard, now, city=None, **event):
        state = self.shards[shard]
        state.counting.counts.advance(now)
        for counted in state.count([("topic", events_of(now, city=city, **event))], now):
            self.total.hear(counted, now)
        read_until(self.total, now)

    def cells(self):
        counts = self.total.counts
        names, rows = counts.vocabularies.freeze(), counts.cells("all").rows
        return {
            (names.slice_values[0][row["value"]], names.classes[row["actual"]]): row["count"]
            for row in rows[(rows["facet"] == FIRST_SLICE) & (rows["count"] != 0) & (rows["actual"] != NONE)]
        }


@pytest.mark.parametrize("outcomes", [{}, {"settle_after": "1m"}])
def test_a_correction_finds_its_pair_after_one_shard_has_released_the_slice_value(outcomes):
    rig = Rig(outcomes=outcomes)
    rig.count(0, START, id=1, predicted="1", actual="1", city="Oslo")
    rig.count(1, START, id=2, predicted="1", actual="1", city="Oslo")
    rig.count(0, START + DAY, id=3, predicted="1", actual="1", city="Rome")
    for shard, id in enumerate([1, 2]):
        rig.count(shard, START + DAY + HOUR, id=id, actual="0")
    assert rig.cells() == {("__other__", "0"): 1, ("Oslo", "0"): 1, ("Rome", "1"): 1}


def test_the_leader_keeps_a_name_for_as_long_as_a_shard_does_and_no_longer():
    rig = Rig()
    rig.count(1, START, id=1, predicted="1", actual="1", city="Oslo")
    for day in range(1, 21):
        rig.count(0, START + day * DAY, id=100 + day, predicted="1", actual="1", city=f"city {day}")
    rig.count(1, START + 21 * DAY, id=1, actual="0")
    assert rig.cells() == {("Oslo", "0"): 1, ("__other__", "1"): 19, ("city 20", "1"): 1}
    assert len(rig.total.counts.vocabularies.slices[0].names) <= 6


def test_rows_that_wait_keep_their_names():
    total = Total("t", TaskSettings(windows=["1h"], limits={"models": 1}), shards=1)
    read_until(total, START)
    pair(total, "early", START + MINUTE)
    pair(total, "new", START + MINUTE)
    read_until(total, START + 2 * MINUTE)
    assert pairs_by_model(total) == {"early": 1, "new": 1}


def run_with_clocks(behind):
    """Ten seconds in which each shard's clock is so far behind the true time. Shard 0 has the leader's."""
    total = Total("t", TaskSettings(sources=[{"topic": "topic"}]), len(behind))
    for now in range(START, START + 11 * SECOND, SECOND):
        for shard, lag in enumerate(behind):
            report(total, shard, now - lag, now - behind[0], sent_at=now - lag)
        total.compare_clocks()
        progress = total.advance(now - behind[0])
    return total, progress, now


@pytest.mark.parametrize(
    ("behind", "shard", "words"),
    [([0, 0, MINUTE], 2, "60s behind"), ([MINUTE, 0, 0], 0, "60s behind"), ([-DAY, 0, 0], 0, "24h ahead")],
)
def test_one_wrong_clock_is_named_and_stops_no_alert(behind, shard, words):
    total, progress, now = run_with_clocks(behind)
    assert (progress, total.counts.clock) == (Progress.LIVE, now)
    assert f"shard {shard} is {words}" in total.clocks.problem()


def test_of_two_clocks_that_disagree_the_slower_one_counts():
    total, progress, now = run_with_clocks([0, MINUTE])
    assert (progress, total.counts.clock) == (Progress.LIVE, now - MINUTE)


def test_a_report_that_was_held_up_is_not_taken_for_a_slow_clock():
    total, _, now = run_with_clocks([0, 0])
    for shard in range(2):
        report(total, shard, now, now + HOUR, sent_at=now)
    total.compare_clocks()
    assert (total.advance(now + HOUR), total.counts.clock) == (Progress.BACKLOG, now)


def test_while_a_missing_topic_stops_the_watermark_no_rows_are_held_and_nothing_settles():
    settings = TaskSettings(outcomes={"settle_after": "1h", "default": "0"})
    shard, total = ShardState("t", settings, 1), Total("t", settings, 1)
    for second in range(100):
        now = START + second * SECOND
        for counted in shard.count([("topic", events_of(now, id=second + 1, predicted="1"))], NO_TIME):
            total.hear(counted, now)
        report(total, 0, NO_TIME, now, Progress.BLOCKED, problem="The topic does not exist.")
        assert total.advance(now) is Progress.BLOCKED
    assert (len(total._early.rows), pairs_by_model(total)) == (0, {})
    read_until(total, START + 2 * HOUR)
    assert pairs_by_model(total) == {"default": 100}


def test_the_leader_keeps_the_history_and_refuses_by_name_what_needs_the_ids():
    rig = Rig()
    for shard, id_ in enumerate((1, 2)):
        rig.count(shard, START + shard * HOUR, id=id_, predicted="1", city="oslo")
    for shard, id_ in enumerate((1, 2)):
        rig.count(shard, START + DAY, id=id_, actual="1")
    rows = ask(rig.total, "by=hour,city").rows
    assert [(row.by["hour"][11:16], row.by["city"], row.pairs) for row in rows] == [
        ("00:00", "oslo", 1),
        ("01:00", "oslo", 1),
    ]
    with pytest.raises(BadInput, match="errors: this needs the remembered ids, which in a cluster"):
        ask(rig.total, "errors=5")


def test_a_time_behind_the_counts_changes_nothing_until_it_has_lasted():
    total, _, now = run_with_clocks([0])
    pair(total, "m", now)
    for _ in range(3):
        report(total, 0, now - DAY, now - DAY, sent_at=now - DAY)
        total.compare_clocks()
    assert (total.advance(now - DAY), total.counts.clock) == (Progress.BLOCKED, now)
    assert "until the clock is right" in total.sources()["topic"].problem

    read_until(total, now + SECOND)
    assert (total.counts.cells("1h").rows["count"].sum(), total.sources()["topic"].problem) == (1, None)


def test_a_start_from_zero_is_shown_for_a_day_also_after_a_failover():
    first, second = (Total("t", TaskSettings(), 1) for _ in range(2))
    first.restore({})
    read_until(first, now := wall_clock())
    second.restore(dict(first.changes()))
    assert "began to count from zero" in next(second.notices(now))
    assert [*second.notices(now + DAY)] == []


def test_after_every_clock_has_run_ahead_the_windows_come_back_as_soon_as_they_are_whole(monkeypatch):
    monkeypatch.setattr(rewind, "LASTING_STEP", 0)
    total = Total("t", TaskSettings(windows=["1h", "7d"]), shards=1)

    def at(now):
        for _ in range(3):
            report(total, 0, now, now, sent_at=now)
            total.compare_clocks()
        pair(total, "m", now)
        assert (total.advance(now), total.counts.clock) == (Progress.LIVE, now)
        return [total.counts.cells(window).rows["count"].sum() for window in ("1h", "7d", "all")]

    assert at(START) == [1, 1, 1]
    assert at(START + DAY) == [1, 2, 2]
    assert at(START + 10 * MINUTE) == [0, 0, 3]
    assert at(START + 2 * HOUR) == [1, 0, 4]
    assert at(START + DAY + 4 * HOUR) == [1, 5, 5]


def test_a_shard_that_is_short_of_memory_keeps_its_names_and_dates_its_cells_as_finely_as_before():
    rig = Rig()
    (window,) = rig.shards[0].counting.counts.windows.sliding.values()
    rig.count(0, START, id=1, predicted="1", actual="1", city="Oslo")
    rig.shards[0].counting.counts.windows.lifetime.drop_slices()
    assert window.coarsen(fewest_steps=3)
    rig.count(0, START + DAY + MINUTE, id=2, predicted="1", actual="1", city="Rome")
    assert rig.total.counts.windows.sliding["1h"].tally.rows["bucket"].max() == (START + DAY) // MINUTE + 1
    rig.count(0, START + DAY + HOUR, id=1, actual="0")
    assert rig.cells() == {("Oslo", "0"): 1, ("__other__", "1"): 1}
