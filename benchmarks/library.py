"""Times `mccmon.mcc` beside scikit-learn, `Confusion.update` beside River, and the daemon's `measure`."""

import argparse
import math
import statistics
import time
import timeit
from dataclasses import replace

import numpy as np
import pandas as pd
from river.metrics import MCC
from sklearn.metrics import matthews_corrcoef

import mccmon
from mccmon.stats.figures import measure
from mccmon.stats.matrices import Matrices


def pairs(size, classes):
    rng = np.random.default_rng(size + classes)
    actual = rng.integers(classes, size=size)
    return actual, np.where(rng.random(size) < 0.8, actual, rng.integers(classes, size=size))


def race(name, ours, theirs, *, calls, rounds, target):
    """Print the medians of alternating rounds, in CPU time, once both give the same MCC."""
    if not math.isclose(ours(), theirs(), abs_tol=1e-9):
        raise SystemExit(f"{name}: mccmon gives {ours()} and its peer {theirs()}")
    laps = [[seconds(contestant, calls) for contestant in (ours, theirs)] for _ in range(rounds)]
    own, peer = map(statistics.median, zip(*laps, strict=True))
    print(f"{name:46} {own * 1e3:10.3f} {peer * 1e3:10.3f} {peer / own:7.1f}x {target:6}x", flush=True)


def seconds(function, calls):
    return timeit.timeit(function, number=calls, timer=time.process_time) / calls


def race_vectors(large, rounds):
    words = np.array([f"class {number}" for number in range(5)])
    cases = [
        ("integers", large, 2, np.asarray, 20),
        ("integers", large, 1000, np.asarray, 1),
        ("floats", large // 10, 2, lambda codes: codes.astype(float), 1),
        ("integers", 100, 2, np.asarray, 1),
        ("integers in a list", 100, 2, np.ndarray.tolist, 1),
        ("strings in a list", 100, 5, lambda codes: words[codes].tolist(), 1),
        ("strings in a list", large // 50, 5, lambda codes: words[codes].tolist(), 1),
        ("numpy strings", large // 50, 5, words.take, 1),
        ("pandas strings", large // 50, 5, lambda codes: pd.Series(words[codes]), 1),
        ("pandas categories", large // 50, 5, lambda codes: pd.Series(words[codes], dtype="category"), 1),
    ]
    for kind, size, classes, convert, target in cases:
        vectors = [convert(codes) for codes in pairs(size, classes)]
        race(
            f"mcc: {size:,} {kind}, {classes:,} classes",
            lambda vectors=vectors: mccmon.mcc(*vectors),
            lambda vectors=vectors: matthews_corrcoef(*vectors),
            calls=max(1, 5000 // size),
            rounds=rounds,
            target=target,
        )


def race_updates(size, rounds):
    stream = list(zip(*(codes.tolist() for codes in pairs(size, 2)), strict=True))

    def fed(metric):
        for actual, predicted in stream:
            metric.update(actual, predicted)
        return metric

    ours, theirs = lambda: fed(mccmon.Confusion()).mcc, lambda: fed(MCC()).get()
    race(f"update: {size:,} pairs, one at a time", ours, theirs, calls=1, rounds=rounds, target=1)


def time_measure(size, classes):
    counts = np.random.default_rng(0).integers(1, 100, (size, classes, classes))
    weight = counts.ravel().astype(float)
    m = Matrices(size, *counts.nonzero(), counts.ravel(), weight, weight)
    # A fresh copy each time, since matrices remember their classes.
    taken = seconds(lambda: measure(replace(m)), max(1, 10_000 // counts.size))
    print(f"{f'measure: {size:,} matrices of {classes:,} classes':46} {taken * 1e3:10.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the size, and one round")
    large, rounds = (1_000_000, 1) if parser.parse_args().quick else (10_000_000, 3)
    print(f"{'':46} {'mccmon ms':>10} {'peer ms':>10} {'ratio':>8} {'target':>7}")
    race_vectors(large, rounds)
    race_updates(large // 20, rounds)
    for size, classes in ((5, 2), (250_000, 2), (1000, 32), (1, 1000)):
        time_measure(size, classes)


if __name__ == "__main__":
    main()
