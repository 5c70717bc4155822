import numpy as np
import pytest
from pytest import approx

from mccmon import mcc
from tests.diagnose.scenes import counted, findings, notices, shown
from tests.timeline import Timeline, pair, prediction

GOOD = [("cat", "cat", 40), ("cat", "dog", 10), ("dog", "cat", 5), ("dog", "dog", 45)]
GOOD_MCC = mcc(confusion=[[40, 10], [5, 45]])
THREE = [*GOOD, ("sea lion", "sea lion", 20)]

MISMATCHES = {
    "words against digits, in two pairs": [("yes", 1, 1), ("no", 0, 1)],
    "three classes, in three pairs": [(n, f"LABEL_{n}", 1) for n in range(3)],
    "forty classes": [(n, f"LABEL_{n}", 2) for n in range(40)],
    "one class is shared": [(-1, 0, 7), (1, 1, 4)],
    "the common class differs": [(0, "ok", 10_000), (1, 1, 20), (1, "ok", 5)],
    "one class of five differs": [*((n, n, 30) for n in range(4)), ("other", "misc", 30)],
    "scores from 0 to 100": [(int(n > 40), n, 1) for n in range(101)],
    "scores of which 0 and 1 tell nothing": [
        *((0, n, 50) for n in range(6)),
        *((1, n, 5 if n < 6 else 50) for n in range(11)),
    ],
    "labels count from 1": [(n + 1, n, 30) for n in range(5)],
    "stars, of a model that is often one out": [
        (a, p + 1, 30 if a == p else 12) for a in range(5) for p in range(5) if abs(a - p) < 2
    ],
    "a label that is no class, and a stray prediction": [*GOOD, ("pending", "cat", 30), ("cat", "error", 1)],
    "a label that is no class": [*GOOD, ("pending", "cat", 15), ("pending", "dog", 15)],
    "many words for no label": [
        *GOOD,
        *((word, "cat", 1) for word in ["?", "-", "tbd", "todo", "later", "unknown"]),
    ],
    "half of the labels are words": [(0, 0, 20), (1, 1, 20), ("no", 0, 20), ("yes", 1, 20)],
    "half of the predictions are words": [(0, 0, 20), (1, 1, 20), (0, "no", 20), (1, "yes", 20)],
    "a label that is no class, and was predicted once": [
        *((a, p, 3 * n) for a, p, n in GOOD),
        ("waiting", "cat", 90),
        ("cat", "waiting", 1),
    ],
    "rows that are pending on both sides": [*GOOD, ("pending", "pending", 60)],
    "both sides change their spelling": [*GOOD, (0, 0, 40), (0, 1, 10), (1, 0, 5), (1, 1, 45)],
    "a full stop, among three classes": [*THREE, ("sea lion.", "sea lion", 20)],
    "a hyphen, in the predictions": [*THREE, ("sea lion", "sea-lion", 20)],
}
SOUND = {
    "a constant model": [(0, 0, 500), (1, 0, 100)],
    "a model that says only error": [(0, "error", 500), (1, "error", 100)],
    "an inverted model": [(0, 1, 500), (1, 0, 100)],
    "shifted classes": [(n, (n + 1) % 5, 30) for n in range(5)],
    "a model that rates one too low": [(n, max(n - 1, 0), 30) for n in range(5)],
    "a model that abstains": [(0, 0, 500), (1, 1, 100), (1, "abstain", 100)],
    "a model that often says junk": [*GOOD, *((c, junk, 30) for c in ("cat", "dog") for junk in ("x", "y"))],
    "a fourth class that is never predicted": [*THREE, ("fox", "dog", 30)],
    "a few stray labels among many": [*((a, p, 20 * n) for a, p, n in GOOD), ("tbd", "cat", 6)],
    "two pairs of classes with one error between them": [
        *GOOD,
        (0, 0, 40),
        (0, 1, 10),
        (1, 1, 45),
        (1, "cat", 1),
    ],
    "two stray pairs": [(0, 0, 50), (1, 1, 20), ("a", "b", 2)],
}


@pytest.mark.parametrize("cells", MISMATCHES.values(), ids=MISMATCHES)
def test_a_mismatch_fires_and_is_no_verdict_on_the_model(cells):
    task = counted(cells, alerts=[{"name": "low", "below": 0.9}])
    assert task.alert("class_mismatch").firing
    assert task.alert("low").state == "no_data"
    assert findings(task) == {"class_mismatch": ["1h", "24h", "7d", "last_1000", "all"]}
    assert shown(task) == task.alert("class_mismatch").message


@pytest.mark.parametrize("cells", SOUND.values(), ids=SOUND)
def test_a_model_that_is_simply_wrong_keeps_its_mcc(cells):
    task = counted(cells)
    actual, predicted = zip(*((str(a), str(p)) for a, p, n in cells for _ in range(n)), strict=True)
    assert task.alert("class_mismatch").state == "ok"
    assert shown(task) == approx(mcc(actual, predicted))


def test_a_weak_model_with_more_classes_than_pairs_is_no_mismatch():
    random = np.random.default_rng(1)
    actual = random.zipf(1.2, 400) % 900
    predicted = np.where(random.random(400) < 0.3, actual, random.zipf(1.2, 400) % 900)
    assert not findings(counted(zip(actual.tolist(), predicted.tolist(), [1] * 400, strict=True)))


def test_the_message_names_both_spellings_however_many_classes_there_are():
    cells = [*((f"class {n}", f"class {n}", 10) for n in range(30)), ("zoo", "zoo", 5), ("zoo.", "zoo", 40)]
    message = shown(counted(cells))
    assert "Predictions use the classes zoo, " in message
    assert "outcomes use zoo., zoo, " in message


def test_each_kind_of_mismatch_names_its_own_remedy():
    assert "`score_threshold`" in shown(counted(MISMATCHES["scores from 0 to 100"]))
    assert "count from 0" in shown(counted(MISMATCHES["labels count from 1"]))
    assert "`missing`" in shown(counted(MISMATCHES["a label that is no class"]))
    assert "`missing`" in shown(counted(MISMATCHES["a label that is no class, and a stray prediction"]))
    assert "aliases under `classes`" in shown(counted(MISMATCHES["forty classes"]))


def test_a_third_class_that_the_settings_list_is_real():
    task = counted([*GOOD, ("fox", "dog", 30)], classes=["cat", "dog", "fox"])
    assert shown(task) < GOOD_MCC - 0.1


def test_a_third_class_that_is_often_predicted_but_never_reviewed_is_real():
    task = counted([*GOOD, ("fox", "dog", 30)])
    task.read(*(prediction(n, "fox", "10:00") for n in range(100)))
    assert "class_mismatch" not in findings(task)


def test_an_unpredicted_class_among_many_counts_and_is_named():
    assert "No model has predicted fox," in notices(counted(SOUND["a fourth class that is never predicted"]))


def test_slice_values_that_look_alike_are_named():
    task = Timeline(slices=["country"])
    countries = "Peru", "PERU", "peru.", "Chad", "1.5", "15"
    task.read(*(pair(1, 1, "10:00", country=each) for each in countries))
    assert notices(task).endswith('look alike, and are counted apart: "PERU" and "Peru" and "peru.".')


def test_only_the_model_that_spells_otherwise_is_spoiled():
    task = Timeline()
    for n in range(40):
        task.read(pair(n % 2, n % 2, "10:00", model="old"), pair(n % 2, "ny"[n % 2], "10:00", model="new"))
    assert [task.alert("class_mismatch", model).firing for model in ("old", "new")] == [False, True]


def test_short_windows_recover_after_a_rollback_and_the_alert_waits_for_an_alias():
    task = Timeline()
    for day, spelling in (("01", "01"), ("02", "ny"), ("04", "01")):
        task.read(*(pair(n % 2, spelling[n % 2], f"2026-03-{day}") for n in range(100)))
    assert findings(task) == {"class_mismatch": ["7d", "last_1000", "all"]}
    assert shown(task, "24h") == 1
    assert task.alert("class_mismatch").firing


def test_a_mismatch_is_found_before_any_pair_has_settled():
    task = counted(MISMATCHES["forty classes"], outcomes={"settle_after": "30d"})
    assert findings(task) == {"class_mismatch": ["provisional"]}
    assert task.alert("class_mismatch").firing


@pytest.mark.parametrize(
    ("more", "remedy"),
    [
        ([("pending", "cat", 30)], {"missing": ["Pending"]}),
        ([(a[0], p[0], n) for a, p, n in GOOD], {"classes": {"cat": ["c"], "dog": ["d"]}}),
        ([(f"{a}!", p, n) for a, p, n in GOOD], {"classes": {"cat": ["cat!"], "dog": ["dog!"]}}),
    ],
)
def test_the_figures_come_back_once_the_settings_are_mended(more, remedy):
    task = counted([*GOOD, *more])
    assert task.alert("class_mismatch").firing
    task.restart(**remedy)
    task.wait("10:01")
    assert task.alert("class_mismatch").state == "ok"
    assert shown(task) == approx(GOOD_MCC)
