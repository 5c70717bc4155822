"""Past `window_memory`, windows give up detail, and what they still show is right."""

import tracemalloc

import numpy as np
import pytest

from mccmon.base.time import DAY, HOUR
from mccmon.events import Coded
from mccmon.windows import shelves
from mccmon.windows.budget import WindowBudget
from mccmon.windows.pages import Codebook, Shelf
from mccmon.windows.tally import CELL
from tests.timeline import Timeline, bulk, moment

SIZE = 20_000
START = moment("00:00")
SETTINGS = {"slices": ["city", "shop"], "windows": ["24h", "last_1000"]}
VALUES = [f"v{number}" for number in range(50)]


def traffic(first_id=0, flipped=False):
    random = np.random.default_rng(0)
    ids, (predicted, actual) = np.arange(SIZE), random.integers(2, size=(2, SIZE))
    slices = [Coded(random.integers(50, size=SIZE).astype(np.int32), VALUES) for _ in range(2)]
    times = START + ids * (20 * HOUR // SIZE) + flipped
    return bulk(ids + first_id, times, predicted, actual ^ flipped, slices=slices)


def fed(budget=None, **settings):
    timeline = Timeline(**SETTINGS | settings)
    timeline.task.counts.windows.budget = budget
    timeline.feed(traffic(), size=1_000)
    return timeline


@pytest.fixture(scope="module")
def unbounded():
    return fed()


def test_time_is_made_coarser_before_any_figure_goes(unbounded):
    timeline = fed(WindowBudget(6_000_000))
    assert timeline.snapshot().reduced == {"24h": ["moves in steps of 96m"]}
    assert timeline.cells("24h", city="v7") == unbounded.cells("24h", city="v7") != {}


def test_slices_go_next_and_those_of_all_time_last(unbounded):
    timeline = fed(WindowBudget(1_900_000))
    assert "24h moves in steps of 96m and has no slices" in timeline.snapshot().memory_advice
    assert timeline.cells("24h", city="v7") == {}
    assert timeline.cells("all", city="v7") == unbounded.cells("all", city="v7")
    for window in ("24h", "last_1000", "all"):
        assert timeline.cells(window) == unbounded.cells(window)


def test_a_slice_that_an_alert_watches_is_never_given_up(unbounded):
    timeline = fed(WindowBudget(1_000), alerts=[{"name": "low", "below": 0.5, "slice": "shop"}])
    assert timeline.cells("24h", city="v7") == {}
    assert timeline.cells("24h", shop="v7") == unbounded.cells("24h", shop="v7")


def test_corrections_stay_exact_and_a_start_with_more_memory_brings_everything_back():
    timeline, unbounded = fed(WindowBudget(1_000)), fed()
    for each in (timeline, unbounded):
        each.feed(traffic(flipped=True), at=START + 21 * HOUR)
    assert timeline.cells("24h") == unbounded.cells("24h")

    timeline.restart()
    assert timeline.snapshot().reduced == {}
    for window in ("24h", "last_1000", "all"):
        for value in ({}, {"city": "v7"}):
            later = {"at": START + 30 * HOUR, **value}
            assert timeline.cells(window, **later) == unbounded.cells(window, **later) != {}


def test_pairs_that_have_yet_to_settle_are_kept_in_fewer_steps_and_all_settle():
    settings = {"windows": ["1h"], "outcomes": {"settle_after": "10d"}}
    timeline, unbounded = fed(WindowBudget(5_000_000), **settings), fed(**settings)
    rows = [len(each.task.counts.windows.lifetime.tally.rows) for each in (timeline, unbounded)]
    assert rows[0] < rows[1] / 4
    assert timeline.cells(at=START + 12 * DAY, city="v7") == unbounded.cells(at=START + 12 * DAY, city="v7")


def test_a_task_takes_what_the_others_leave_and_gives_way_when_they_grow():
    budget = WindowBudget(11_000_000)
    first = fed(budget)
    assert not first.snapshot().reduced
    second = fed(budget)
    first.task.counts.windows.keep_within_budget(first.task.clock)
    assert second.snapshot().reduced.keys() | first.snapshot().reduced.keys() == {"24h"}


def test_tables_of_series_that_come_one_after_another_stop_at_half_of_the_memory():
    class Table:
        pass

    budget, tables, sizes = WindowBudget(6_000), [Table() for _ in range(4)], []
    for table in tables:
        sizes.append(budget.for_series(table, 0))
        budget.for_series(table, sizes[-1])
    assert sizes == [2_000, 1_000, 0, 0]


def test_the_history_takes_the_memory_that_it_says_and_no_merge_takes_much_more(monkeypatch):
    monkeypatch.setattr(shelves, "_MOST_MERGED_ROWS", SIZE)
    held, rows, book = shelves.Shelves(), np.zeros(SIZE // 2, CELL), Codebook(["m"], ["0"])
    rows["count"] = rows["weight"] = rows["square"] = 1
    tracemalloc.start()
    for start in range(0, 3 * SIZE, len(rows)):
        rows["value"] = np.arange(start, start + len(rows))
        held.add(Shelf("scores", False, 0), rows, book)
    taken = sum(trace.size for trace in tracemalloc.take_snapshot().traces if "pages.py" in str(trace))
    tracemalloc.stop()
    assert [page.length for page in held.pages["scores", False, 0]] == [SIZE] * 3
    assert held.size / 2 < taken < 2 * held.size
