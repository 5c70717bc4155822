import pytest

from mccmon.base.time import DAY
from tests.timeline import DELETE, Timeline, moment, outcome, pair, prediction


@pytest.fixture
def task():
    return Timeline()


def test_an_outcome_labels_every_model_whichever_came_first(task):
    task.read(prediction("a", 1, at="10:00", model="old"), outcome("a", 1, at="10:05"))
    task.read(prediction("a", 0, at="10:10", model="new"))
    assert task.cells(model="old") == {("1", "1"): 1}
    assert task.cells(model="new") == {("1", "0"): 1}


def test_an_outcome_that_names_a_model_labels_only_that(task):
    task.read(prediction("a", 1, at="10:00", model="old"), prediction("a", 1, at="10:00", model="new"))
    task.read(outcome("a", 0, at="10:05", model="new"))
    assert task.cells(model="old") == {}
    assert task.cells(model="new") == {("0", "1"): 1}


def test_the_earliest_prediction_stands(task):
    task.read(prediction("a", 1, at="10:02"), outcome("a", 1, at="10:05"))
    task.read(prediction("a", 0, at="10:01"), prediction("a", 1, at="10:03"), at="10:06")
    assert task.cells() == {("1", "0"): 1}


def test_a_correction_moves_the_pair_to_its_new_cell(task):
    task.read(prediction("a", 1, at="10:00"), outcome("a", 0, at="10:05"))
    task.read(outcome("a", 1, at="10:30"))
    assert task.cells("1h", at="10:31") == {("1", "1"): 1}
    assert task.snapshot().join.corrections == 1


def test_of_two_outcomes_at_one_time_the_one_read_later_gives_the_label(task):
    task.read(prediction("a", 1, at="10:00"), outcome("a", 0, at="10:05"), outcome("a", 1, at="10:05"))
    assert task.cells() == {("1", "1"): 1}


def test_a_nightly_export_of_old_labels_changes_nothing(task):
    task.read(prediction("a", 1, at="10:00"), outcome("a", 0, at="10:05"))
    task.read(outcome("a", 0, at="23:00"))
    assert task.cells("1h") == {}
    assert task.cells() == {("0", "1"): 1}
    assert task.snapshot().join.repeats == 1


def test_an_outcome_can_be_taken_back_and_given_again(task):
    task.read(prediction("a", 1, at="10:00"), outcome("a", 0, at="10:05"), outcome("a", DELETE, at="10:06"))
    assert task.cells() == {}
    task.read(outcome("a", 1, at="10:07"))
    assert task.cells() == {("1", "1"): 1}


def test_there_is_no_time_out(task):
    task.read(prediction("a", 1, at="10:00"))
    task.read(outcome("a", 1, at=moment("10:00") + 400 * DAY))
    assert task.cells("1h") == {("1", "1"): 1}


def test_pairs_without_an_id_each_count_and_take_no_memory(task):
    task.read(pair(1, 1, at="10:00"), pair(1, 1, at="10:00"))
    assert task.cells() == {("1", "1"): 2}
    assert task.snapshot().join.entries == 0


def test_events_without_a_partner_are_waiting(task):
    task.read(prediction("a", 1, at="10:00"), prediction("b", 1, at="10:00"), outcome("c", 1, at="10:00"))
    join = task.snapshot().join
    assert (join.waiting_predictions, join.waiting_outcomes) == (2, 1)
    task.read(outcome("a", 1, at="10:01"), prediction("c", 1, at="10:01"))
    join = task.snapshot().join
    assert (join.waiting_predictions, join.waiting_outcomes) == (1, 0)


def test_the_weight_of_the_outcome_wins_over_that_of_the_prediction():
    task = Timeline(sources=[{"topic": "t", "fields": {"weight": "w"}}])
    task.read(prediction("a", 1, at="10:00", weight=3), prediction("b", 0, at="10:00", weight=3))
    task.read(outcome("a", 1, at="10:05"), outcome("b", 0, at="10:05", weight=50))
    assert task.cells() == {("1", "1"): 3, ("0", "0"): 50}
    task.read(outcome("b", 0, at="10:06", weight=20))
    assert task.cells(amount="square") == {("1", "1"): 9, ("0", "0"): 400}
