import doctest
import enum
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.metrics import confusion_matrix, matthews_corrcoef

from mccmon import Confusion, mcc

pytestmark = pytest.mark.filterwarnings("error", "ignore:A single label was found")

ACTUAL, PREDICTED = [0, 0, 1, 1, 1], [1, 0, 1, 1, 0]
Animal = enum.Enum("Animal", "CAT DOG")
weighted_pairs = st.lists(st.tuples(st.integers(-1, 3), st.integers(-1, 3), st.floats(0.1, 50)), min_size=1)


def words(codes):
    return [("no", "yes")[code] for code in codes]


HOLDERS = {
    "list": list,
    "tuple": tuple,
    "iterator": iter,
    "words": words,
    "enums": lambda codes: [Animal(code + 1) for code in codes],
    "tuples as classes": lambda codes: [("a", code) for code in codes],
    "huge integers": lambda codes: [2**70 + code for code in codes],
    "booleans": lambda codes: np.array(codes, bool),
    "floats": lambda codes: np.array(codes, np.float32) - 1,
    "whole int8 range": lambda codes: np.array([-128, 127], np.int8)[codes],
    "top of uint64": lambda codes: np.array([2**64 - 2, 2**64 - 1], np.uint64)[codes],
    "big-endian": lambda codes: np.array([3, 300], ">i4")[codes],
    "far apart": lambda codes: np.array([-(2**63), 2**63 - 1])[codes],
    "column": lambda codes: np.array(codes)[:, None],
    "numpy strings": lambda codes: np.array(words(codes)),
    "numpy bytes": lambda codes: np.array(words(codes), "S"),
    "dates": lambda codes: np.array(codes, "datetime64[D]"),
    "series": lambda codes: pd.Series(codes, index=[9, 8, 7, 6, 5]),
    "frame": lambda codes: pd.DataFrame({"label": codes}),
    "nullable integers": lambda codes: pd.Series(codes, dtype="Int64"),
    "nullable booleans": lambda codes: pd.array(codes, dtype="boolean"),
    "pandas strings": lambda codes: pd.Series(words(codes), dtype="string"),
    "categories": lambda codes: pd.Categorical(words(codes), ["unused", *dict.fromkeys(words(codes))]),
    "arrow": lambda codes: pa.array(words(codes)),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_any_holder_of_any_classes_gives_the_same_mcc(hold):
    c = Confusion()
    c.update(hold(ACTUAL), hold(PREDICTED))
    assert mcc(hold(ACTUAL), hold(PREDICTED)) == c.mcc == approx(1 / 6)
    assert c.matrix.tolist() == [[1, 1], [1, 2]]


def test_worked_examples():
    assert mcc(confusion=[[375, 5], [5, 15]]) == approx(0.7368421)
    assert mcc(confusion=[[1, 1], [2, 2]]) == 0


def test_every_published_value_holds(shared_data):
    values = json.loads((shared_data / "published_values.json").read_text())["values"]
    assert len(values) == 27
    for value in values:
        table, exact = value["confusion_matrix"], approx(value["exact"] or 0, abs=1e-12)
        assert mcc(confusion=table) == Confusion(table).mcc == exact, value["id"]


def test_the_published_interval_holds_but_for_the_pseudo_pair(shared_data):
    (value,) = json.loads((shared_data / "published_values.json").read_text())["intervals"]
    published = value["published"]
    bounds = Confusion(value["confusion_matrix"]).interval()
    assert bounds == approx((published["lower"], published["upper"]), abs=1e-3)


@given(weighted_pairs, st.booleans())
def test_mcc_and_the_matrix_agree_with_scikit_learn(pairs, weighted):
    actual, predicted, weights = map(np.array, zip(*pairs, strict=True))
    weights = np.ceil(weights * 8) / 8 if weighted else None  # scikit-learn's sums must come out exact.
    c = Confusion()
    c.update(actual, predicted, weights)
    expected = matthews_corrcoef(actual, predicted, sample_weight=weights)
    assert [mcc(actual, predicted, weights), c.mcc] == approx([expected] * 2, abs=1e-12)
    assert c.matrix == approx(confusion_matrix(actual, predicted, sample_weight=weights))


@pytest.mark.parametrize("classes", [2, 150, 1000])
def test_long_vectors_agree_with_scikit_learn(classes):
    rng = np.random.default_rng(classes)
    actual, noise = rng.integers(classes, size=(2, 100_001))
    predicted, weights = np.where(noise % 2, actual, noise), rng.random(len(actual))
    expected = matthews_corrcoef(actual, predicted, sample_weight=weights)
    assert mcc(actual, predicted, weights) == approx(expected)


@given(weighted_pairs, weighted_pairs)
def test_batches_single_pairs_sums_and_differences_all_count_alike(first, second):
    a, b, both = Confusion(), Confusion(), Confusion()
    a.update(*zip(*first, strict=True))
    b.update(*zip(*second, strict=True))
    for pair in first + second:
        both.update(*pair)
    for found, expected in ((a + b, both), (both - b, a)):
        assert found.classes == expected.classes
        assert found.matrix == approx(expected.matrix)
        assert found.interval() == approx(expected.interval(), nan_ok=True, abs=1e-6)


@pytest.mark.parametrize("scale", [1, 10**12, 10**20])
def test_large_counts_do_not_overflow(scale):
    right, wrong = 90_000 * scale, 10_000 * scale
    assert mcc(confusion=[[right, wrong], [wrong, right]]) == approx(0.8, abs=1e-12)


def test_spellings_of_a_number_are_one_class():
    c = Confusion()
    c.update([1, 1, 1, 1, 1, "false"], [True, "True", 1, 1.0, "1", 0])
    assert (c.classes, c.matrix.tolist(), c.mcc) == ([0, 1], [[1, 0], [0, 5]], 1)
    assert mcc([str(code) for code in ACTUAL], PREDICTED) == approx(1 / 6)


def test_beside_text_or_numbers_bytes_are_their_text():
    words = ["cat", "émeu", "cat", "1"]
    assert mcc(np.array([word.encode() for word in words]), words) == 1
    assert mcc(np.array([b"0", b"1"]), [0, 1]) == 1
    with pytest.raises(ValueError, match="not UTF-8"):
        mcc([b"\xe9meu", b"cat"], ["émeu", "cat"])


def test_words_may_stand_beside_numbers():
    c = Confusion()
    c.update(["cat", 404, "007", 7], ["cat", 404, "007", 7])
    assert (c.classes, c.mcc) == (["007", 404, 7, "cat"], 1)


def test_the_matrix_grows_for_a_class_seen_late():
    c = Confusion()
    for pair in ("aa", "bb", "ca"):
        c.update(*pair)
    assert (c.classes, c.mcc) == (["a", "b", "c"], approx(0.6124, abs=5e-5))


def test_a_crosstab_is_read_by_its_names():
    actual, predicted = pd.Series(list("aabbb")), pd.Series(list("bcbbc"))
    assert mcc(confusion=pd.crosstab(actual, predicted)) == approx(mcc(actual, predicted))


def test_one_actual_class_gives_zero_and_no_interval():
    c = Confusion([[4, 1], [0, 0]])
    assert c.mcc == 0
    assert np.isnan([*c.interval(), c.chi_square, c.p_value]).all()


def test_chi_square_and_its_p_value():
    c = Confusion([[24, 96], [28, 229]])
    assert (c.chi_square, c.p_value) == approx((377 * c.mcc**2, 0.01693), rel=1e-3)
    assert Confusion([[950, 0], [50, 0]]).p_value == 1


def test_a_higher_level_widens_the_interval():
    c = Confusion([[375, 5], [5, 15]])
    assert c.interval(0.95001) == approx(c.interval(), abs=1e-4)
    assert c.interval(0.99)[0] < c.interval()[0]


def test_a_weight_adds_no_certainty_and_a_zero_weight_no_pair():
    plain, weighted = Confusion(), Confusion()
    plain.update(ACTUAL, PREDICTED)
    weighted.update([*ACTUAL, 2], [*PREDICTED, 2], [100] * 5 + [0])
    weighted.update(3, 3, 0)
    assert (weighted.classes, weighted.interval()) == ([0, 1], approx(plain.interval()))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mcc([], []), "no pairs"),
        (lambda: mcc([0, 1], [0, 1], [0, 0]), "no pairs"),
        (lambda: mcc(confusion=[[0, 0], [0, 0]]), "no pairs"),
        (lambda: Confusion().mcc, "no pairs"),
        (lambda: mcc([0, 1, 1], [0, 1]), "actual has 3 values and predicted 2"),
        (lambda: mcc([0, None], [0, 1]), r"actual\[1\] is missing"),
        (lambda: mcc(["a", ""], ["a", "b"]), r"actual\[1\] is missing"),
        (lambda: mcc([0, 1], np.array([0, np.nan])), r"predicted\[1\] is missing"),
        (lambda: mcc(pd.Series([0, None], dtype="Int64"), [0, 1]), r"actual\[1\] is missing"),
        (lambda: mcc(pd.Series(["a", None], dtype="category"), [0, 1]), r"actual\[1\] is missing"),
        (lambda: mcc(np.ma.array([0, 1], mask=[0, 1]), [0, 1]), r"actual\[1\] is missing"),
        (lambda: mcc([0, 1], np.array([0, 0.93])), r"predicted\[1\] is 0.93, which is a score"),
        (lambda: mcc([0, 1], np.array([0, np.inf])), r"predicted\[1\] is inf"),
        (lambda: mcc([0, 1], ["0.07", "0.93"]), "none can match"),
        (lambda: mcc([0, 1], np.eye(2)), "argmax"),
        (lambda: mcc(["no", "yes"], [0, 1]), "none can match"),
        (lambda: mcc(range(70_000), range(70_000)), "70,000 classes"),
        (lambda: mcc([0, 1], [0, 1], [1, -1]), r"sample_weight\[1\] is -1"),
        (lambda: mcc([0, 1], [0, 1], [1, np.nan]), r"sample_weight\[1\] is nan"),
        (lambda: mcc([0, 1], [0, 1], [1, 1e200]), "Scale it"),
        (lambda: mcc([0, 1], [0, 1], [1]), "there are 2 pairs"),
        (lambda: mcc(confusion=[[1, 2, 3], [4, 5, 6]]), "must be square"),
        (lambda: mcc(confusion=[[1, 2], [3]]), "rows of equal length"),
        (lambda: mcc(confusion=[[1, -2], [3, 4]]), r"confusion\[0, 1\] is -2"),
        (lambda: Confusion([[1, 2], [3, 4]], classes=["a", "a"]), "each of the 2 rows once"),
        (lambda: Confusion([[1, 2], [3, 4]]).interval(95), "between 0 and 1"),
        (lambda: Confusion([[1, 2], [3, 4]]) - Confusion([[2]]), "never added"),
        (lambda: Confusion().update(1, 0.93), "predicted is 0.93"),
        (lambda: Confusion().update(pd.NA, 1), "actual is missing"),
        (lambda: Confusion().update(1, 1, -1), "sample_weight is -1"),
    ],
)
def test_bad_values_are_refused_with_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mcc([[375, 5], [5, 15]]), r"mcc\(confusion=matrix\)"),
        (lambda: mcc("ab", "ab"), "not str"),
        (lambda: mcc({0, 1}, {0, 1}), "not set"),
        (lambda: mcc([[0, 1], [1, 0]], [0, 1]), "must be flat"),
        (lambda: Confusion().update([0, 1], 1), "predicted must be a list"),
    ],
)
def test_bad_types_are_refused_with_their_cause(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_a_refused_update_counts_nothing():
    c = Confusion([[1, 2], [3, 4]])
    for arguments in (([0, 1, None], [0, 1, 1]), (5, 5, -1)):
        with pytest.raises(ValueError):
            c.update(*arguments)
    assert c == Confusion([[1, 2], [3, 4]])


def test_a_confusion_can_be_sent_to_another_process():
    c = Confusion([[1, 2], [3, 4]], classes=["a", "b"])
    assert pickle.loads(pickle.dumps(c)) == c


def test_importing_loads_nothing_and_using_loads_only_numpy():
    script = (
        "import sys, mccmon; print('numpy' in sys.modules); mccmon.mcc([0], [0]);"
        "print({'numba', 'kafka', 'httpx', 'starlette', 'scipy', 'pandas', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "set()"]


@pytest.mark.parametrize("page", ["queries.md", "statistics.md"])
def test_the_examples_in_the_manual_run(page):
    failed, tried = doctest.testfile(str(Path(__file__).parents[2] / "docs" / page), module_relative=False)
    assert tried and not failed
