import numpy as np
from pytest import approx

from mccmon.stats.figures import measure
from mccmon.stats.matrices import adjusted, one_against_rest
from tests.stats.dense import exact_mcc, sparse

THREE_CLASSES = [[5, 1, 0], [2, 7, 3], [0, 0, 0]]


def width(m):
    lower, upper = measure(m).bounds()
    return upper - lower


def test_tallies_have_a_row_for_each_class_in_use_on_either_side():
    m = sparse(THREE_CLASSES, np.zeros((3, 3), int), np.diag([0, 4, 0]), weight=2.0)
    assert (m.classes.matrix.tolist(), m.classes.cls.tolist()) == ([0, 0, 0, 2], [0, 1, 2, 1])
    assert m.tallies.actual.tolist() == [12, 24, 0, 8]
    assert m.tallies.predicted.tolist() == [14, 16, 6, 8]
    assert m.tallies.correct.tolist() == [10, 14, 0, 8]


def test_each_class_against_the_rest_is_a_binary_matrix():
    binary = one_against_rest(sparse(THREE_CLASSES, weight=3.0))
    expected = sparse([[10, 2], [1, 5]], [[5, 1], [5, 7]], [[15, 3], [0, 0]], weight=3.0)
    assert measure(binary).mcc == approx(measure(expected).mcc, nan_ok=True)
    assert width(binary) == approx(width(expected), nan_ok=True)


def test_adjusting_undoes_selective_review():
    everything, reviewed = [[95_000, 1000], [1500, 2500]], [[1900, 1000], [30, 2500]]
    found = measure(adjusted(sparse(reviewed), sparse([[96_500, 3500]])))
    assert found.mcc == approx([exact_mcc(everything)])
    assert found.pairs == 5430


def test_adjusting_changes_nothing_where_every_prediction_has_its_outcome():
    m = sparse([[375, 5], [5, 15]])
    assert width(adjusted(m, sparse([[380, 20]]))) == approx(width(m))


def test_few_predictions_leave_the_shares_unsure_however_many_pairs_there_are():
    m = sparse([[37_500, 500], [500, 1500]])
    assert width(adjusted(m, sparse([[380, 20]]))) > 5 * width(m)


def test_adjusted_is_undefined_where_over_a_twentieth_of_predictions_has_no_pair():
    table = [[40, 5, 0], [5, 40, 0], [0, 0, 0]]
    predictions = sparse([[48, 48, 4]], [[47, 47, 6]], [[0, 0, 0]])
    assert measure(adjusted(sparse(table, table, table), predictions)).pairs.tolist() == [90, 0, 0]


def test_a_rare_class_without_pairs_does_not_pass_for_a_collapse():
    table = [[900, 0], [12, 0]]
    found = measure(adjusted(sparse(table, table), sparse([[990, 10]], [[1000, 0]])))
    assert found.mcc == approx([np.nan, 0], nan_ok=True)
