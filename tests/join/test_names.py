from mccmon.base.time import DAY
from tests.timeline import Timeline, moment, outcome, pair, prediction

LATER = moment("10:00") + 8 * DAY


def rejected(task):
    return task.snapshot().sources["events"].rejected


def test_fifty_thousand_new_model_names_are_capped_and_counted_and_known_models_go_on():
    task = Timeline()
    task.read(pair(1, 1, at="10:00", model="real"))
    task.read(*(prediction(n, 1, at="10:01", model=f"junk-{n}") for n in range(50_000)))
    task.read(pair(0, 0, at="10:02", model="real"))

    assert len(task.snapshot().view.names.models) == 1_000
    assert rejected(task) == {"too_many_models": 50_000 - 999}
    assert task.cells(model="real") == {("1", "1"): 1, ("0", "0"): 1}


def test_an_event_with_a_class_past_the_limit_is_rejected():
    task = Timeline(limits={"classes": 2})
    task.read(pair("a", "b", at="10:00"), pair("a", "c", at="10:00"), pair("a", "a", at="10:00"))
    assert task.cells() == {("a", "b"): 1, ("a", "a"): 1}
    assert rejected(task) == {"too_many_classes": 1}


def test_slice_values_past_the_limit_count_as_other_and_missing_ones_as_none():
    task = Timeline(slices=["city"], limits={"slice_values": 2})
    task.read(*(pair(1, 1, at="10:00", city=city) for city in ("a", "b", "c", "d", None, "a")))
    counted = [task.cells(city=city)["1", "1"] for city in ("a", "b", "__other__", "__none__")]
    assert counted == [2, 1, 2, 1]


def test_a_model_in_no_time_window_gives_up_its_place_and_leaves_nothing_behind():
    task = Timeline(limits={"models": 2})
    task.read(prediction("a", 0, at="10:00", model="junk"), outcome("a", 1, at="10:00"))
    task.read(pair(1, 1, at=LATER, model="real"))
    task.read(prediction("a", 1, at=LATER + 1, model="new"))
    task.restart()

    assert task.snapshot().view.names.models == ("new", "real")
    assert task.cells(model="new") == {("1", "1"): 1}


def test_a_model_with_a_prediction_waiting_keeps_its_place_until_the_horizon():
    task = Timeline(limits={"models": 1}, join={"horizon": "10d"})
    task.read(prediction("a", 0, at="10:00", model="slow"))
    task.wait(LATER)
    task.read(pair(1, 1, at=LATER, model="new"))
    assert rejected(task) == {"too_many_models": 1}
    task.wait(LATER + 3 * DAY)
    task.read(pair(1, 1, at=LATER + 3 * DAY, model="new"))
    assert task.cells(model="new") == {("1", "1"): 1}


def test_an_idle_slice_value_gives_up_its_place_and_its_pairs_become_other():
    task = Timeline(slices=["city"], limits={"slice_values": 1})
    task.read(prediction("a", 1, at="10:00", city="junk"), outcome("a", 1, at="10:00"))
    task.wait(LATER)
    task.read(pair(0, 0, at=LATER, city="real"), outcome("a", 0, at=LATER))

    assert task.cells(city="real") == {("0", "0"): 1}
    assert task.cells(city="__other__") == {("0", "1"): 1}
