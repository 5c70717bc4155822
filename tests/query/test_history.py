"""The daemon's counts by hour and day: what they keep, through restarts and changes of settings."""

from dataclasses import replace

import numpy as np
import pytest

from mccmon.base.errors import BadInput, Unavailable
from mccmon.base.time import DAY, HOUR, MINUTE
from mccmon.events import Coded
from mccmon.query import answer as answering
from mccmon.query.question import Question
from tests.query.asking import QUIET, ask, served
from tests.timeline import DELETE, Timeline, bulk, moment, outcome, pair, pairs, prediction

START = moment("00:00")
GOOD = [[40, 10], [10, 40]]


def counts(answer):
    return {(row.model, *row.by.values()): row.pairs for row in answer.rows}


def seal(task):
    task.task.counts.history.seal()


def steady(days, per_hour=2, **settings):
    ids = np.arange(days * 24 * per_hour)
    task, cities = Timeline(slices=["city"], **QUIET, **settings), Coded(ids.astype(np.int32) % 2, ["a", "b"])
    task.task.load(
        [("", bulk(ids, START + ids * (HOUR // per_hour), ids % 2, ids % 2, slices=[cities]))],
        START + days * DAY,
    )
    seal(task)
    return task


def test_a_pair_counts_at_its_predictions_hour_and_a_correction_finds_it_in_a_sealed_page():
    task = Timeline(**QUIET)
    task.read(*(prediction(n, 1, at="10:30") for n in range(3)))
    task.read(*(outcome(n, 1, at=START + 3 * DAY) for n in range(3)))
    seal(task)
    task.restart()
    task.read(outcome(0, 0, at=START + 4 * DAY), outcome(1, DELETE, at=START + 4 * DAY))
    for _ in range(2):
        (row,) = ask(task, "by=hour").rows
        assert (row.by, row.pairs, row.precision) == ({"hour": "2026-03-01T10:00:00Z"}, 2, 0.5)
        seal(task)
        task.restart()


def test_hours_are_kept_for_35_days_and_days_for_two_years_and_the_answer_says_so():
    task = steady(days=800, per_hour=1)
    by_hour, by_day = ask(task, "by=hour"), ask(task, "by=day")
    assert (len(by_hour.rows), len(by_day.rows)) == (36 * 24, 732)
    assert "kept by hour only from" in by_hour.notes[0] and by_hour.start == by_hour.rows[0].by["hour"]
    assert "kept by day only from" in by_day.notes[0]
    assert ask(task, "by=day&from=2027-01-01").notes == []
    cut = ask(task, "from=2027-01-01T06:00&to=2027-01-02T06:00")
    assert (cut.start, cut.end, cut.rows[0].pairs) == ("2027-01-01T00:00:00Z", "2027-01-03T00:00:00Z", 48)


def test_past_its_size_it_gives_up_old_slices_before_whole_models():
    task = steady(days=80, history={"max_size": "100KiB"})
    assert task.task.counts.history.size <= 100 * 1024
    assert (len(ask(task, "by=day").rows), ask(task, "by=day").notes) == (80, [])
    assert "covers part of the range" in ask(task, "by=city").notes[0]


def test_it_follows_renamed_classes_and_changed_slices():
    task = Timeline(slices=["city", "shop"], **QUIET)
    for is_sealed in (True, False):
        task.read(*(pair(a, p, "10:00", city="oslo", shop="x") for a, p in ("aa", "ab", "bb", "cc", "cd")))
        if is_sealed:
            seal(task)
    task.restart(slices=["size", "shop"], classes={"a": ["b"], "c": []}, **QUIET)
    task.read(pair("a", "c", "11:00", shop="x", size="big"))
    cells = {(cell.actual, cell.predicted): cell.count for cell in ask(task).rows[0].confusion}
    assert cells == {("a", "a"): 6, ("c", "c"): 2, ("a", "c"): 1}
    assert counts(ask(task, "by=shop")) == {("default", "x"): 9}
    added = ask(task, "by=size")
    assert counts(added) == {("default", "big"): 1} and "whole only after" in added.notes[0]


def test_a_model_keeps_its_history_after_its_place_has_gone_to_another():
    task = Timeline(limits={"models": 1}, **QUIET)
    task.read(*pairs(GOOD, at="10:00", model="v1"))
    task.wait(START + 30 * DAY)
    task.read(*pairs(GOOD, at=START + 30 * DAY, model="v2"))
    assert task.snapshot().view.names.models == ("v2",)
    assert counts(ask(task)) == {("v1",): 100, ("v2",): 100}


def test_state_from_before_there_was_a_history_starts_one_from_the_remembered_ids():
    task = Timeline(**QUIET)
    task.read(pair(1, 1, "09:00"), pair(1, 1, "10:00", id_=1))
    task.checkpoint()
    task.stored = {key: value for key, value in task.stored.items() if not key.startswith("history/")}
    task.resume()
    assert counts(ask(task)) == {("default",): 1} and "whole only after" in ask(task).notes[0]
    assert ask(task, "from=2026-03-01T10:00").notes == []


@pytest.mark.parametrize("by", ["", "by=city,shop"])
def test_silence_is_a_label_once_it_has_settled(by):
    task = Timeline(
        slices=["city", "shop"], outcomes={"settle_after": "1d", "default": 0}, examples=9, **QUIET
    )
    task.read(*(prediction(n, n % 2, at="10:00") for n in range(4)), outcome(1, 1, at="10:05"))
    task.read(prediction(9, 1, at=START + 2 * DAY))
    (row,) = ask(task, by).rows
    assert (row.pairs, row.precision, row.recall) == (4, 0.5, 1)


def test_a_finding_withholds_every_figure_and_says_why():
    task = Timeline(**QUIET)
    task.read(*(pair(n % 2, ("no", "yes")[n % 2], "10:00") for n in range(100)))
    (row,) = ask(task, "by=day").rows
    assert (row.pairs, row.mcc, row.accuracy) == (100, None, None) and "`classes`" in row.note


def test_young_predictions_are_withheld_while_one_classes_labels_are_still_coming():
    rng, ids = np.random.default_rng(0), np.arange(30_000)
    times, actual = START + ids * (60 * DAY // len(ids)), rng.random(len(ids)) < 0.2
    labelled = times + np.where(actual, rng.exponential(3 * DAY, len(ids)), MINUTE).astype(int)
    task = Timeline(**QUIET)
    outcomes = bulk(ids, labelled, actual=actual)[labelled < times[-1]]
    task.task.load([("", bulk(ids, times, actual ^ (ids % 10 == 0))), ("", outcomes)], times[-1])
    rows = ask(task, "by=day").rows
    assert all(row.mcc for row in rows[:45]) and all("still to come" in row.note for row in rows[-2:])


def test_selective_labels_give_adjusted_figures():
    ids = np.arange(20_000)
    times, actual, predicted = START + ids * 10**6, ids % 10 == 0, ids % 20 == 0
    seen = predicted | (np.random.default_rng(0).random(len(ids)) < 0.2)
    task = Timeline(**QUIET)
    task.feed(bulk(ids, times, predicted), bulk(ids, times, actual=actual)[seen])
    (row,) = ask(task).rows
    assert row.adjusted and row.recall == pytest.approx(0.5, abs=0.04)


def test_two_fields_say_when_they_are_a_sample_and_never_read_ids_that_have_moved():
    def send(ids):
        half = [Coded(ids.astype(np.int32) % 2, ["a", "b"])] * 2
        task.feed(bulk(ids, START + ids, ids % 2, ids % 2, slices=half))

    task = Timeline(slices=["city", "shop"], join={"max_memory": "64KiB"}, **QUIET)
    send(np.arange(500))
    before = served(task)
    send(np.arange(500, 5_000))
    assert "a sample" in ask(task, "by=city,shop").notes[0]
    with pytest.raises(Unavailable):
        answering.answer(before, Question.parse([("by", "city,shop")]))


def test_ids_are_neither_kept_nor_shown_without_examples():
    events = replace(bulk([1], [START], [1], [0]), id_text=np.array([b"private"]))
    task = Timeline(examples=5, **QUIET)
    task.feed(events)
    task.restart()
    assert [error.id for error in ask(task, "errors=5").errors] == ["private"]
    task.restart(**QUIET)
    task.checkpoint()
    assert not any(b"private" in value for value in task.stored.values())
    with pytest.raises(BadInput, match="examples: N"):
        ask(task, "errors=5")


def test_a_daemon_refuses_an_answer_that_is_too_large(monkeypatch):
    monkeypatch.setattr(answering, "_MOST_ROWS", 100)
    with pytest.raises(BadInput, match="by: the answer would have over 100 rows"):
        ask(steady(days=10), "by=hour")


def test_a_daemon_refuses_many_threshold_curves_however_short_they_are(monkeypatch):
    task = Timeline(**QUIET)
    task.read(*(pair(n % 2, n % 2, at=START, model=f"v{n // 2}", score=0.2 + n % 2 / 2) for n in range(20)))
    assert len(ask(task, "thresholds=true").rows) == 10
    monkeypatch.setattr(answering, "_MOST_ROWS", 100)
    with pytest.raises(BadInput, match="over 100 rows"):
        ask(task, "thresholds=true")
