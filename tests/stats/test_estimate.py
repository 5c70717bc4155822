import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from mccmon import mcc
from mccmon.stats.estimate import NO_SCORE, SCORE_BINS, Scored, estimate, score_bins
from mccmon.stats.matrices import Matrices

pytestmark = pytest.mark.filterwarnings("error")

MEANINGS = {
    "probability of 1": lambda p, predicted: p,
    "probability of 0": lambda p, predicted: 1 - p,
    "confidence": lambda p, predicted: np.where(predicted, p, 1 - p),
    "overconfident": lambda p, predicted: p**2 / (p**2 + (1 - p) ** 2),
    "margin": lambda p, predicted: np.log(p / (1 - p)),
    "percent": lambda p, predicted: 100 * p,
}


def traffic(spread, size=100_000, mean=-2):
    """Actual classes, predicted classes, and the true chance of class 1."""
    rng = np.random.default_rng(size + spread)
    chance = 1 / (1 + np.exp(-rng.normal(mean, spread, size)))
    return (rng.random(size) < chance).astype(int), (chance > 0.3).astype(int), chance


def scored(actual, predicted, scores, model=0, size=1):
    ones = np.ones(len(actual))
    cells = Matrices(size, np.zeros(len(actual), int) + model, actual, predicted, ones, ones, ones)
    return Scored(cells, score_bins(scores.astype(np.float32)))


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1))
def test_bins_keep_the_order_of_any_scores(scores):
    bins = score_bins(np.sort(np.array(scores, np.float32))).tolist()
    assert bins == sorted(bins)
    assert bins[-1] < SCORE_BINS <= 64


def test_bins_tell_small_chances_apart_at_both_ends():
    small = np.array([0.0003, 0.001, 0.003, 0.01], np.float32)
    assert len(set(score_bins(np.concatenate((small, 1 - small))))) == 8


def test_a_missing_score_has_its_own_bin():
    assert score_bins(np.array([np.nan, -np.nan], np.float32)).tolist() == [NO_SCORE] * 2


@pytest.mark.parametrize("meaning", MEANINGS.values(), ids=MEANINGS)
def test_the_estimate_follows_harder_inputs_whatever_the_score_means(meaning):
    before, now = traffic(spread=3), traffic(spread=2)
    found = estimate(*(scored(a, p, meaning(chance, p)) for a, p, chance in (before, now)))
    assert mcc(*before[:2]) - mcc(*now[:2]) > 0.1
    assert found == approx([mcc(*now[:2])], abs=0.025)


def test_selective_review_does_not_bias_the_estimate():
    actual, predicted, chance = everything = traffic(spread=2, size=400_000)
    reviewed = (predicted == 1) | (np.arange(len(actual)) % 50 == 0)
    found = estimate(scored(actual[reviewed], predicted[reviewed], chance[reviewed]), scored(*everything))
    assert found == approx([mcc(actual, predicted)], abs=0.02)


def test_models_do_not_affect_each_other():
    first, second = traffic(spread=2, size=2000), traffic(spread=3, size=2000)
    both = scored(*map(np.concatenate, zip(first, second, strict=True)), np.repeat([0, 2], 2000), size=3)
    assert estimate(both, both) == approx([mcc(*first[:2]), np.nan, mcc(*second[:2])], nan_ok=True)


def test_there_is_no_estimate_without_the_evidence_for_one():
    actual, predicted, chance = traffic(spread=2, size=2000)
    usual, flagged = scored(actual, predicted, chance), predicted == 1
    too_few = scored(actual[:90], predicted[:90], chance[:90])
    one_sided = scored(actual[flagged], predicted[flagged], chance[flagged])
    for labelled in (too_few, one_sided):
        assert np.isnan(estimate(labelled, usual))
    assert np.isnan(estimate(usual, scored(actual[:0], predicted[:0], chance[:0])))
