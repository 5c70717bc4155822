import itertools
import random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mccmon.base.time import HOUR, SECOND
from mccmon.sources.batch import Stream
from mccmon.sources.kafka import wire
from mccmon.sources.kafka.budget import Budget
from mccmon.sources.kafka.cursor import Fetched
from mccmon.sources.kafka.merge import Merge
from mccmon.sources.kafka.records import Chunk, Position

NOW = 1000 * HOUR
SIZE = 100


def merge_of(count, positions=None, **budget):
    merge = Merge("task", lambda stream: stream.partition, Budget(**budget))
    for partition in reversed(range(count)):
        merge.open(Stream("t", partition), (positions or {}).get(Stream("t", partition)))
    return merge


def feed(merge, partition, arrivals, *, end, offset=0, at=NOW):
    table = np.zeros((wire.ROWS, len(arrivals)), np.int64)
    table[wire.ARRIVAL], table[wire.OFFSET] = arrivals, range(offset, offset + len(arrivals))
    after = Position("id", offset + len(arrivals), 0, *arrivals[-1:])
    chunk = Chunk(np.empty(0, np.uint8), table, after, SIZE * len(arrivals))
    merge.add(Fetched(Stream("t", partition), [chunk], end, end, at))


def release(merge):
    """Each as (arrival, partition, offset)."""
    return sorted(
        (arrival, stream.partition, offset)
        for stream, chunk in merge.release()
        for arrival, offset in zip(chunk.arrival.tolist(), chunk.table[wire.OFFSET].tolist(), strict=True)
    )


def times(merge):
    return [arrival for arrival, _, _ in release(merge)]


logs = st.lists(
    st.lists(st.sampled_from([0, 0, 0, 1, 5]), max_size=60).map(
        lambda steps: list(itertools.accumulate(steps))
    ),
    min_size=1,
    max_size=5,
)


@settings(max_examples=300)
@given(logs, st.integers(1, 50), st.integers())
def test_the_order_does_not_depend_on_fetch_sizes_release_sizes_or_restarts(logs, records, seed):
    rng, budget = random.Random(seed), {"records": records, "least": 5 * SIZE, "ahead": 100 * SIZE}
    merge, fetched, seen, saved = merge_of(len(logs), **budget), [0] * len(logs), [], {}
    for _ in range(20_000):
        partition = rng.randrange(len(logs))
        if merge.appetite(Stream("t", partition)):
            log, offset = logs[partition], fetched[partition]
            fetched[partition] = min(len(log), offset + rng.randint(1, 30))
            if offset < len(log) or not log:
                feed(merge, partition, log[offset : fetched[partition]], offset=offset, end=len(log))
            else:
                merge.add(Fetched(Stream("t", partition), [], offset, offset, NOW))
        if rng.random() < 0.5:
            released = release(merge)
            assert len(released) <= 2 * records + len(logs)
            seen += released
        if merge.is_live(NOW):
            break
        if rng.random() < 0.02:
            saved |= merge.positions
            merge = merge_of(len(logs), saved, **budget)
            fetched = [saved.get(Stream("t", p), Position(None, 0)).offset for p in range(len(logs))]
    assert seen == sorted((time, p, offset) for p, log in enumerate(logs) for offset, time in enumerate(log))


def test_a_partition_that_is_fetched_slowly_holds_the_others_and_the_watermark():
    merge = merge_of(2)
    feed(merge, 0, [10, 20, 30, 40], end=4)
    assert (times(merge), merge.advance_watermark(NOW, merge.is_live(NOW))) == ([], None)
    feed(merge, 1, [15, 25], end=3)
    assert (times(merge), merge.advance_watermark(NOW, merge.is_live(NOW))) == ([10, 15, 20, 25], 25)
    assert merge.lags() == {"t": 3}
    feed(merge, 1, [35], offset=2, end=3)
    assert (times(merge), merge.advance_watermark(NOW, merge.is_live(NOW))) == ([30, 35, 40], NOW)


def test_a_quiet_partition_holds_nothing_back():
    merge = merge_of(3)
    feed(merge, 0, [1], end=1)
    feed(merge, 1, [], end=0)
    feed(merge, 2, [10, 20], end=9)
    assert times(merge) == [1, 10, 20]


def test_a_partition_that_was_quiet_long_ago_is_asked_again_before_later_records_pass():
    merge = merge_of(2)
    feed(merge, 0, [], end=0, at=NOW - HOUR)
    feed(merge, 1, [NOW - 2 * HOUR, NOW - SECOND], end=2)
    assert times(merge) == [NOW - 2 * HOUR]
    feed(merge, 0, [], end=0)
    assert times(merge) == [NOW - SECOND]


def test_a_deleted_partition_holds_nothing_back_and_keeps_what_it_brought():
    merge = merge_of(2)
    feed(merge, 0, [5], end=100)
    feed(merge, 1, [10], end=1)
    merge.close(Stream("t", 0))
    assert (times(merge), merge.is_live(NOW)) == ([5, 10], True)


def test_it_is_live_while_every_end_seen_30_seconds_ago_is_read():
    merge = merge_of(1)
    feed(merge, 0, [1], end=2)
    release(merge)
    assert not merge.is_live(NOW)
    feed(merge, 0, [2], offset=1, end=1000, at=NOW + 10 * SECOND)
    release(merge)
    assert merge.is_live(NOW + 30 * SECOND)
    assert not merge.is_live(NOW + 31 * SECOND)


def test_the_watermark_does_not_run_backwards_with_the_wall_clock():
    merge = merge_of(1)
    assert [merge.advance_watermark(now, live=True) for now in (NOW, NOW - HOUR)] == [NOW, NOW]


def test_with_memory_full_the_oldest_records_go_on_and_nothing_more_is_fetched():
    merge = merge_of(2, held=5 * SIZE, records=3)
    feed(merge, 0, [1, 2, 3, 4, 5, 6], end=9)
    assert not merge.appetite(Stream("t", 1))
    assert times(merge) == [1, 2, 3]
    assert merge.appetite(Stream("t", 1))
    assert times(merge) == []


def behind(budget, task, lag, holding=1):
    merge = Merge(task, lambda stream: stream.partition, budget)
    for partition, arrivals in enumerate([range(1, holding + 1), [0]]):
        merge.open(Stream("t", partition), None)
        feed(merge, partition, arrivals, end=lag // 2)
    release(merge)
    return merge


def shares(merges):
    return [release(merge) or merge.ahead >> 20 for merge in merges]


def test_the_shortest_backlogs_share_what_may_be_fetched_ahead_and_the_others_wait():
    budget = Budget()
    merges = [behind(budget, f"task {n}", n * 100_000) for n in range(6, 0, -1)]
    assert shares(merges) == [0, 0, 8, 8, 8, 8]
    for merge in merges[1:]:
        merge.discard()
    assert shares(merges[:1]) == [32]


def test_tasks_that_are_nearly_live_neither_wait_for_a_backlog_nor_keep_it_waiting():
    budget = Budget()
    assert shares([behind(budget, f"task {n}", 100 if n else 10**9) for n in range(8)]) == [4] * 8


def test_the_readers_of_one_task_go_together():
    budget = Budget()
    assert shares([behind(budget, "task", n * 100_000) for n in range(1, 9)]) == [4] * 8


def test_while_one_reader_needs_all_the_memory_the_others_wait_and_none_gives_up_its_order():
    budget = Budget(ahead=5 * SIZE)
    large, small = behind(budget, "a", 100, holding=8), behind(budget, "b", 200, holding=4)
    assert (times(large), times(small)) == ([], [])
    assert [bool(merge.appetite(Stream("t", 1))) for merge in (large, small)] == [True, False]
    feed(large, 1, [9], offset=1, end=50)
    assert (len(times(large)), times(small)) == (8, [])
    assert small.appetite(Stream("t", 1))
