from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pytest import approx
from scipy import stats

from mccmon.stats.figures import measure, p_value
from mccmon.stats.matrices import Matrices
from tests.stats import dense
from tests.stats.dense import sparse

pytestmark = pytest.mark.filterwarnings("error")


def stacks(counts):
    shapes = st.tuples(st.integers(1, 4), st.integers(1, 5)).map(lambda sizes: (*sizes, sizes[1]))
    return arrays(np.int64, shapes, elements=counts, fill=st.just(0))


@pytest.mark.parametrize(
    ("table", "mcc", "lower", "upper"),
    [
        ([[375, 5], [5, 15]], 0.7368421, 0.5331, 0.8520),
        ([[950, 0], [10, 0]], 0, -0.2275, 0.4195),
        ([[950, 0], [50, 0]], 0, -0.1089, 0.1985),
    ],
)
def test_worked_examples(table, mcc, lower, upper):
    figures = measure(sparse(table))
    assert figures.mcc == approx([mcc])
    assert np.ravel(figures.bounds()) == approx([lower, upper], abs=5e-5)


@pytest.mark.parametrize("table", [[[0, 0], [0, 0]], [[0, 0], [0, 7]], [[3, 4], [0, 0]]])
def test_fewer_than_two_actual_classes_leave_everything_undefined(table):
    figures = measure(sparse(table))
    assert np.isnan([figures.mcc, figures.chi_square, *figures.bounds()]).all()
    assert (figures.pairs, figures.minority, figures.degrees) == (np.sum(table), 0, 0)


@given(stacks(st.integers(0, 60)))
def test_each_matrix_of_many_gets_the_figures_of_the_dense_formulas(tables):
    figures = measure(sparse(*tables))
    bounds = np.transpose(figures.bounds())
    for index, table in enumerate(tables):
        assert figures.minority[index] == table.sum() - table.sum(1).max()
        if figures.minority[index]:
            assert bounds[index] == approx(dense.interval(table), abs=1e-9)
            pearson = stats.chi2_contingency(table[table.any(1)][:, table.any(0)], correction=False)
            assert figures.chi_square[index] == approx(pearson.statistic, abs=1e-9)
            assert figures.degrees[index] == pearson.dof


@given(stacks(st.integers(0, 9) | st.integers(10**15 - 9, 10**15) | st.integers(0, 10**15)))
def test_mcc_keeps_twelve_digits_up_to_huge_counts(tables):
    figures = measure(sparse(*tables))
    lower, upper = figures.bounds()
    for index, table in enumerate(tables):
        if (exact := dense.exact_mcc(table.tolist())) is not None:
            assert figures.mcc[index] == approx(exact, abs=1e-12)
            assert -1 <= lower[index] <= figures.mcc[index] <= upper[index] <= 1


@given(stacks(st.integers(0, 60)), st.sampled_from([0.001, 2.0, 1024.0]))
def test_a_weight_that_all_pairs_share_changes_nothing(tables, weight):
    plain, weighted = measure(sparse(*tables)), measure(sparse(*tables, weight=weight))
    expected = np.array([plain.mcc, plain.chi_square, *plain.bounds()])
    found = np.array([weighted.mcc, weighted.chi_square, *weighted.bounds()])
    assert found == approx(expected, nan_ok=True, abs=1e-9)


def test_class_codes_may_be_narrow_far_apart_and_in_any_order():
    m = sparse([[375, 5], [5, 15]], [[1, 2], [3, 4]])
    codes = np.array([65535, 7], np.uint16)
    scattered = replace(m, matrix=m.matrix.astype("u1"), actual=codes[m.actual], predicted=codes[m.predicted])
    columns = ("matrix", "actual", "predicted", "pairs", "weight", "square")
    backwards = Matrices(2, *(getattr(scattered, name)[::-1] for name in columns))
    assert np.array(measure(backwards).bounds()) == approx(np.array(measure(m).bounds()))


def test_the_most_classes_need_no_dense_matrix():
    codes, ones = np.arange(65536), np.ones(65536)
    assert measure(Matrices(1, codes * 0, codes, codes, ones, ones, ones)).mcc == 1


def test_each_matrix_may_have_its_own_number_of_standard_errors():
    figures = measure(sparse([[375, 5], [5, 15]], [[375, 5], [5, 15]]))
    lower, upper = figures.bounds(np.array([1.96, 3]))
    assert lower[1] < lower[0] == figures.bounds()[0][0] < upper[0] < upper[1]


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 9, 81, 1521, 998_001])
@pytest.mark.parametrize("tail", [1 - 1e-9, 0.9, 0.5, 0.05, 1e-6, 1e-200])
def test_p_values_agree_with_scipy(degrees, tail):
    assert p_value(stats.chi2.isf(tail, degrees), degrees) == approx(tail, rel=1e-7, abs=0)
