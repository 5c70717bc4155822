"""How often the 95% intervals hold the true value, in seeded simulations."""

import argparse
import itertools
from dataclasses import dataclass

import numpy as np

from mccmon import mcc
from mccmon.stats.comparison import difference
from mccmon.stats.figures import measure
from mccmon.stats.matrices import Matrices, adjusted

MIN_EXPECTED = 10


@dataclass(frozen=True)
class Setting:
    """A model, and how many pairs of it are seen."""

    shares: np.ndarray
    errors: np.ndarray
    """The chance of each predicted class, with a row per actual class."""
    pairs: int

    @property
    def cells(self):
        return self.shares[:, None] * self.errors


def settings(rng):
    """Endless random models: most have two classes and 0.2 to 50% positives, the rest up to 40 classes."""
    while True:
        if rng.random() < 0.7:
            positive, miss = log_uniform(rng, 0.002, 0.5), rng.uniform(0.03, 0.8)
            false_alarm = min(positive * log_uniform(rng, 0.03, 3), 0.5)
            shares = np.array([1 - positive, positive])
            errors = np.array([[1 - false_alarm, false_alarm], [miss, 1 - miss]])
        else:
            classes = rng.choice([3, 5, 10, 40])
            shares = np.sort(rng.dirichlet(np.ones(classes)))[::-1]
            wrong = rng.uniform(0.5, 1.2, (classes, 1)) * rng.uniform(0.05, 0.8)
            errors = (1 - wrong) * np.eye(classes) + wrong * rng.dirichlet(shares * classes + 0.1, classes)
        yield Setting(shares, errors, int(log_uniform(rng, 10, 1000) / (1 - shares.max())))


def log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def too_small(expected):
    """Whether too few pairs are expected outside the largest row or column for an alert to be judged."""
    return min(expected.sum() - expected.sum(axis).max() for axis in (0, 1)) < MIN_EXPECTED


def matrices(pairs, weight=1.0):
    used = pairs.nonzero()
    return Matrices(len(pairs), *used, pairs[used], (pairs * weight)[used], (pairs * weight**2)[used])


def draw(rng, pairs, chances, runs):
    return rng.multinomial(pairs, chances.ravel(), runs).reshape(runs, *chances.shape)


def share_held(lower, upper, truth):
    """Runs without an interval claim nothing, so they count neither way."""
    held = ((lower <= truth) & (truth <= upper))[~np.isnan(lower)]
    return held.mean() if len(held) >= len(lower) / 2 else None


def coverage(m, setting):
    return share_held(*measure(m).bounds(), mcc(confusion=setting.cells))


def plain(rng, setting, runs):
    if too_small(setting.pairs * setting.cells):
        return None
    return coverage(matrices(draw(rng, setting.pairs, setting.cells, runs)), setting)


def sample(rng, setting, weight, runs):
    """Keep one pair in `weight`, from a stream long enough to leave about `setting.pairs`."""
    kept = setting.cells / weight
    kept /= kept.sum()
    return None if too_small(setting.pairs * kept) else draw(rng, setting.pairs, kept, runs)


def review(rng, setting):
    """Weights per class, where the most common one is looked at 2, 10 or 50 times more seldom."""
    return np.where(np.arange(len(setting.shares)) == 0, rng.choice([2.0, 10.0, 50.0]), 1.0)


def by_predicted(rng, setting, runs):
    weight = review(rng, setting)
    pairs = sample(rng, setting, weight, runs)
    return None if pairs is None else coverage(matrices(pairs, weight), setting)


def by_actual(rng, setting, runs):
    weight = review(rng, setting)[:, None]
    pairs = sample(rng, setting, weight, runs)
    return None if pairs is None else coverage(matrices(pairs, weight), setting)


def by_id(rng, setting, runs):
    """Three spells of a full join, in which all ids were kept, a half, and a quarter."""
    if too_small(setting.pairs * setting.cells):
        return None
    spells = {k: draw(rng, setting.pairs * 4 // (7 * k), setting.cells, runs) for k in (1.0, 2.0, 4.0)}
    pairs, weight, square = (sum(cells * k**power for k, cells in spells.items()) for power in range(3))
    used = pairs.nonzero()
    return coverage(Matrices(runs, *used, pairs[used], weight[used], square[used]), setting)


def selective(rng, setting, runs):
    """Selective review without weights: only the predictions tell what was left out."""
    reviewed = rng.choice([0.1, 1.0]) / review(rng, setting)
    stream = int(setting.pairs / (setting.cells * reviewed).sum())
    if too_small(stream * setting.cells * reviewed):
        return None
    everything = draw(rng, stream, setting.cells, runs)
    labelled = matrices(rng.binomial(everything, reviewed))
    return coverage(adjusted(labelled, matrices(everything.sum(axis=1, keepdims=True))), setting)


def paired(rng, setting, runs, weighted=False):
    """A challenger that copies the champion some of the time, and otherwise errs a little more or less."""
    classes = len(setting.shares)
    own = setting.errors ** rng.uniform(0.8, 1.25)
    own /= own.sum(axis=1, keepdims=True)
    copies = rng.choice([0, 0.5, 0.8])
    joint = setting.cells[:, :, None] * (copies * np.eye(classes) + (1 - copies) * own[:, None, :])
    weight = np.ones(joint.shape)
    if weighted:  # An id goes to review when either model flags it.
        weight[:, 0, 0] = review(rng, setting)[0]
    kept = joint / weight / (joint / weight).sum()
    if classes > 10 or any(too_small(setting.pairs * kept.sum(axis)) for axis in (1, 2)):
        return None
    bounds = np.full((2, runs), np.nan)
    for run, counts in enumerate(draw(rng, setting.pairs, kept, runs)):
        used = counts.nonzero()
        pairs, each = counts[used], weight[used]
        if found := difference(*used, pairs, pairs * each, pairs * each**2):
            bounds[:, run] = found.lower, found.upper
    return share_held(*bounds, mcc(confusion=joint.sum(1)) - mcc(confusion=joint.sum(2)))


def paired_weighted(rng, setting, runs):
    return paired(rng, setting, runs, weighted=True)


SIMULATIONS = {
    "plain": plain,
    "weighted by predicted class": by_predicted,
    "weighted by actual class": by_actual,
    "weighted by id": by_id,
    "adjusted": selective,
    "paired": paired,
    "paired and weighted": paired_weighted,
}


def coverages(name, count, runs, seed=0):
    """The share of `runs` intervals that hold the truth, in each of `count` settings."""
    rng = np.random.default_rng(seed)
    found = (SIMULATIONS[name](rng, setting, runs) for setting in settings(rng))
    return np.array(list(itertools.islice((share for share in found if share is not None), count)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="20 settings of 500 runs, not 200 of 2,000")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    count, runs = (20, 500) if options.quick else (200, 2000)
    print("| interval | median coverage | settings over 92% | worst |\n|---|---|---|---|")
    for name in SIMULATIONS:
        held = coverages(name, count, runs, options.seed)
        print(
            f"| {name} | {np.median(held):.1%} | {(held > 0.92).mean():.1%} | {held.min():.1%} |", flush=True
        )


if __name__ == "__main__":
    main()
