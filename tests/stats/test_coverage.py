import numpy as np
import pytest

from benchmarks.intervals import SIMULATIONS, coverages


@pytest.mark.parametrize("name", SIMULATIONS)
def test_intervals_hold_the_truth_about_95_times_in_100(name):
    held = coverages(name, count=20, runs=600 if "paired" in name else 2000)
    assert 0.94 <= np.median(held) <= 0.975
    assert (held > 0.92).sum() >= 19
