"""History in no order, beside a stream that has one."""

from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from mccmon.base.errors import Failure
from mccmon.base.time import NO_TIME
from mccmon.daemon import backfill
from mccmon.daemon.backfill import Backfill
from mccmon.daemon.feed import Delivery
from mccmon.events import Coded, Decoded
from mccmon.settings.task import Limits
from mccmon.sources.batch import Progress
from mccmon.state import spill
from mccmon.state.spill import Spill
from tests.timeline import bulk


def delivery(progress, times=(), watermark=None, source="file", **more):
    times = np.asarray(times, np.int64)
    decoded = Decoded(bulk(times, times, times % 2, **more), len(times), 0, (), {})
    return Delivery([(source, decoded)], progress, watermark, [])


def handed_on(folder, *deliveries, clock=NO_TIME):
    """Each delivery that comes out, and whether a checkpoint could follow it."""
    coming, found = [*deliveries], []
    with closing(Backfill(lambda _: coming.pop(0), partial(Spill, folder, Limits()), clock)) as ordered:
        while coming or ordered.holding:
            found.append((ordered.poll(0), not ordered.holding))
    return found


def times_of(delivery):
    return sorted(time for _, decoded in delivery.decoded for time in decoded.events.arrival.tolist())


def test_history_and_a_stream_are_merged_by_time_and_no_checkpoint_comes_between(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "_ROWS_PER_RUN", 20_000)
    history = np.random.default_rng(1).permutation(np.arange(0, 600_000, 2))
    stream = np.arange(300_001, 700_000, 2)
    found = handed_on(
        tmp_path,
        *(delivery(Progress.BACKFILL, part) for part in np.split(history, 30)),
        delivery(Progress.BLOCKED),
        delivery(Progress.BACKLOG, stream[:100_000], 500_000, "topic"),
        delivery(Progress.LIVE, stream[100_000:], 700_000, "topic"),
    )

    assert [time for each, _ in found for time in times_of(each)] == sorted([*history, *stream])
    assert all(time <= each.watermark for each, _ in found for time in times_of(each)[-1:])
    assert max(len(times_of(each)) for each, _ in found) < 250_000
    assert [may_save for _, may_save in found] == [False] * (len(found) - 1) + [True]
    assert sum(decoded.messages for each, _ in found for _, decoded in each.decoded) == 500_000


def test_rows_of_one_time_keep_the_order_of_their_file(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "_ROWS_PER_RUN", 50_000)
    scores = np.split(np.arange(300_000), 6)
    parts = [delivery(Progress.BACKFILL, np.full(50_000, 7), score=score) for score in scores]
    found = handed_on(tmp_path, *parts, delivery(Progress.LIVE, watermark=9))
    batches = [decoded.events.score for each, _ in found for _, decoded in each.decoded]
    assert np.concatenate(batches).tolist() == [*range(300_000)]


@pytest.mark.parametrize(("clock", "dated"), [(NO_TIME, [10, 30, 99]), (20, [20, 30, 99])])
def test_an_undated_outcome_takes_its_first_predictions_time_but_none_before_a_restart(
    tmp_path, clock, dated
):
    predictions = bulk(np.array([1, 2, 1]), np.array([10, 30, 40]), np.ones(3, bool))
    outcomes = replace(
        bulk(np.array([3, 2, 1]), np.full(3, 99), actual=np.ones(3, bool)), time=np.full(3, NO_TIME)
    )
    parts = [("labels", Decoded(outcomes, 3, 0, (), {})), ("log", Decoded(predictions, 3, 0, (), {}))]
    history = Delivery(parts, Progress.BACKFILL, None, [])
    found = handed_on(tmp_path, history, delivery(Progress.LIVE, watermark=100), clock=clock)
    (labels,) = [events for each, _ in found for source, events in each.events if source == "labels"]
    assert (labels.id.tolist(), labels.label_time.tolist()) == (outcomes.id[::-1].tolist(), dated)


def test_history_does_not_wait_for_good_for_a_source_that_is_down(tmp_path, monkeypatch):
    monkeypatch.setattr(backfill, "_PATIENCE_SECONDS", -1)
    found = handed_on(tmp_path, delivery(Progress.BACKFILL, [3, 1, 2]), *[delivery(Progress.BLOCKED)] * 2)
    assert [(each.progress, times_of(each)) for each, _ in found if times_of(each)] == [
        (Progress.BACKFILL, [1, 2, 3])
    ]
    assert found[-1][1]


def test_junk_names_past_any_limit_become_one(tmp_path):
    junk = Coded(np.arange(50_000, dtype=np.int32), [f"user {n}" for n in range(50_000)])
    found = handed_on(
        tmp_path,
        delivery(Progress.BACKFILL, range(50_000), slices=[junk]),
        delivery(Progress.LIVE, watermark=10**6),
    )
    names = {
        name
        for each, _ in found
        for _, d in each.decoded
        for column in d.events.slices
        for name in column.names
    }
    assert {"user 0", "__other__"} <= names
    assert len(names) < 12_000


def test_a_folder_that_cannot_take_the_history_is_named(tmp_path):
    with pytest.raises(Failure, match=r"gone: No such file.*--state-dir"):
        handed_on(tmp_path / "gone", delivery(Progress.BACKFILL, range(300_000)))
