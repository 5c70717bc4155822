import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pytest import approx

from mccmon.stats.comparison import difference
from tests.stats.dense import exact_mcc, paired_error

pytestmark = pytest.mark.filterwarnings("error")


def compare(counts, weight=1.0):
    counts = np.array(counts)
    used = counts.nonzero()
    return difference(*used, counts[used], (counts * weight)[used], (counts * weight**2)[used])


def test_the_worked_example():
    found = compare([[[370, 5], [3, 2]], [[3, 2], [1, 14]]])
    assert (found.value, (found.upper - found.value) / 1.96) == approx((-0.0051, 0.0768), abs=5e-5)
    assert found.pairs == 400


@given(
    arrays(int, st.sampled_from([(2, 2, 2), (4, 4, 4)]), elements=st.integers(0, 40), fill=st.just(0)),
    st.sampled_from([1.0, 8.0]),
)
def test_the_interval_is_that_of_the_dense_formula_whatever_weight_all_pairs_share(counts, weight):
    counts[:, 0, 0] += 1
    found = compare(counts, weight)
    champion, challenger = (exact_mcc(counts.sum(axis).tolist()) or 0 for axis in (2, 1))
    value, reach = challenger - champion, 1.96 * paired_error(counts)
    assert (found.lower, found.value, found.upper) == approx((value - reach, value, value + reach), abs=1e-9)


@pytest.mark.parametrize("first_class", [[[0, 0], [0, 0]], [[5, 1], [2, 3]]])
def test_there_is_no_difference_with_fewer_than_two_actual_classes(first_class):
    assert compare([first_class, [[0, 0], [0, 0]]]) is None
