"""A label that is corrected counts as what it was corrected to."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.drift_lives import Traffic, at, pages
from mccmon import mcc
from mccmon.events import ABSENT, WITHDRAWN, Coded
from mccmon.task import Task


@pytest.fixture
def x():
    traffic = Traffic(0, days=30, per_day=1_500)
    traffic.fault = 20
    return traffic


def play(life, first_labels):
    """Each prediction gets its first label at once. The life's own labels come later, and correct them."""
    first = replace(life, actual=first_labels, known=life.made + 0.001)
    task = Task("life", life.settings())
    task.read([("first", first.events()), ("corrected", life.events())], int(at(life.made[-1])))
    task.evaluate()
    return task


def test_a_fall_that_only_corrections_show_pages_once_with_the_corrected_figures(x):
    life = x.life(0.6 * x.broken(), delay=0.25)
    first = np.where(x.some(np.where(x.broken(), 0.6, 0)), life.predicted, life.actual)
    task = play(life, first)
    [(opened, closed)] = pages(task)
    [alert] = [alert for alert in task.snapshot().alerts if alert.name == "drift"]
    assert (20 < opened < 22, closed) == (True, None)
    assert alert.value == pytest.approx(mcc(life.actual[x.broken()], life.predicted[x.broken()]), abs=0.02)


def test_wrong_labels_that_are_soon_corrected_page_nobody(x):
    assert pages(play(x.life(delay=0.004), x.actual ^ (x.broken() & x.some(0.2)))) == []


def test_an_audit_that_clears_old_errors_pages_nobody():
    x = Traffic(0, days=70, per_day=1_000)
    life = x.life(delay=21 - x.t % 7)
    assert (
        pages(play(replace(life, actual=np.where(x.some(0.5), life.predicted, life.actual)), life.actual))
        == []
    )


def test_a_purge_of_old_labels_leaves_the_normal_whole(x):
    life = x.life(0.5 * x.broken())
    events, task = life.events(), Task("life", life.settings())
    old = events[(events.actual.codes != ABSENT) & (events.label_time < at(17))]
    then, withdrawal = np.full(len(old), at(18)), Coded(np.full(len(old), WITHDRAWN, np.int32), ())
    purge = replace(old, actual=withdrawal, label_time=then, arrival=then)
    task.read([("events", events), ("purge", purge)], int(events.arrival[-1]))
    task.evaluate()
    [(opened, closed)] = pages(task)
    assert task.counting.join.status().corrections == len(old)
    assert (20 < opened < 21, closed) == (True, None)


@pytest.mark.parametrize("days", [1, 7, 30])
def test_misses_that_come_to_light_in_regular_lots_page_within_two_lots_of_a_rise(days):
    x = Traffic(0, days=115, per_day=500)
    x.fault = 60
    life = x.life(
        predicted=x.predict() * ~(x.broken() & (x.actual == 1) & x.some(0.7)), delay=days - x.t % days
    )
    [(opened, closed)] = pages(play(life, life.actual * life.predicted))
    assert (60 < opened <= 60 + 2 * days, closed) == (True, None)
