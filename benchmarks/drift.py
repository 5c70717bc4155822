"""How the learned alerts do with default settings. docs/drift.md explains each table.

python -m benchmarks.drift [--seeds N] [PART...]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.drift_lives import LIVES, Life, pages
from benchmarks.drift_streams import STREAMS, from_day, real, spoiled
from mccmon import mcc
from mccmon.alerts.learned import LEARNED_ALERTS

FIRST_SEED = 1_000
"""The detector's constants were chosen on lower seeds."""
DATA = Path(__file__).parents[2] / "shared" / "data"
# Class shares and error rates.
STEPS = {
    "40% positives": ([0.6, 0.4], [0.08, 0.2]),
    "10% positives": ([0.9, 0.1], [0.04, 0.35]),
    "1.5% positives": ([0.985, 0.015], [0.004, 0.25]),
    "five classes": ([0.35, 0.35, 0.15, 0.1, 0.05], [0.1, 0.12, 0.2, 0.25, 0.3]),
}


def race(seeds):
    """Wrong verdicts on the lives."""
    from benchmarks.drift_rivals import RIVALS

    methods = {"mccmon": lambda life: pages(life.play()), **RIVALS}
    print(f"| life | {' | '.join(methods)} |")
    total = np.zeros((2, len(methods)), int)
    for name, make in LIVES.items():
        lives = [*map(make, seeds)]
        wrong = [sum(life.verdict(method(life)) is not None for life in lives) for method in methods.values()]
        total[int(lives[0].fault is not None)] += wrong
        print(f"| {name} | {' | '.join(map(str, wrong))} |", flush=True)
    for name, wrong in (("healthy lives", total[0]), ("failing lives", total[1]), ("all", total.sum(axis=0))):
        print(f"| {name} | {' | '.join(map(str, wrong))} |")


def steps(seeds):
    """Mean pairs from a clean step to the alarm, at 2,500 pairs a day after 14 to 19 steady days."""
    rng = np.random.default_rng(seeds[0])

    def steady(shares, errors, size):
        actual = rng.choice(len(shares), size, p=shares)
        wrong = rng.random(size) < np.array(errors)[actual]
        predicted = np.where(wrong, (actual + rng.integers(1, len(shares), size)) % len(shares), actual)
        return Life(np.arange(size) / 2_500, actual, predicted, np.arange(size) / 2_500, np.zeros(size, int))

    def broken(life, start, cls, share):
        """A share of one class is missed, or without a class a share of all predictions is random."""
        hit, classes = (life.made >= start) & (rng.random(len(life.made)) < share), life.actual.max() + 1
        if cls is None:
            return np.where(hit, rng.permutation(life.predicted), life.predicted)
        return np.where(
            hit & (life.actual == cls), (cls + rng.integers(1, classes, len(hit))) % classes, life.predicted
        )

    for name, stream in STEPS.items():
        sample, shares, waits = (
            steady(*stream, 200_000),
            np.append(0, np.geomspace(0.002, 1, 24)),
            {0.25: [], 0.45: []},
        )
        for cls in (0, 1, None):
            left = np.array([mcc(sample.actual, broken(sample, 0, cls, share)) for share in shares])
            for fall, start in ((fall, rng.uniform(14, 19)) for fall in waits for _ in seeds):
                life = steady(*stream, round(2_500 * (start + (16 if "1.5" in name or "10%" in name else 2))))
                share = np.interp(fall, np.maximum.accumulate(1 - left / left[0]), shares)
                found = pages(replace(life, predicted=broken(life, start, cls, share)).play())
                waits[fall].append(min([day for day, _ in found if day > start] or life.made[-1:]) - start)
        print(
            f"| {name} | {' | '.join(f'{2_500 * np.mean(days):,.0f}' for days in waits.values())} |",
            flush=True,
        )


def real_streams(seeds):
    """The public streams: untouched from each possible first day, and with a fault from one of ten days."""
    if not DATA.is_dir():
        print(f"skipped: {DATA} is missing")
        return
    rng = np.random.default_rng(seeds[0])
    faults = {
        "random": rng.permutation,
        "always one class": np.zeros_like,
        "half random": lambda p: np.where(rng.random(len(p)) < 0.5, rng.permutation(p), p),
    }
    for stream in STREAMS:
        life = real(DATA, *stream)
        tasks = [from_day(life, day).play() for day in range(int(life.made[-1]) - 8)]
        paged = [
            sum(bool(pages(task, alerts)) for task in tasks)
            for alerts in (("drift", "no_skill"), ("prediction_shift",))
        ]
        print("{} {}: of {} untouched runs, {} page and {} shift".format(*stream, len(tasks), *paged))
        for name, spoil in faults.items():
            days = np.linspace(4, life.made[-1] - 8, 10)
            waits = np.array(
                [[*pages(spoiled(life, day, spoil).play()), (np.inf,)][0][0] - day for day in days]
            )
            print(
                f"| {name} | {(waits <= 7).sum()} of 10 in a week | median {np.median(waits):.1f} days |",
                flush=True,
            )


def cost(seeds):
    """CPU time of `mccmon run` for an event of 100 models with five slices, read from Kafka.

    Runs with and without the default alerts take turns, once for each seed. The figures are medians.
    """
    from benchmarks import meter
    from benchmarks.traffic import SLICES, Backlog, Shape

    off = {name: {"enabled": False} for name in (*LEARNED_ALERTS, "stalled")}

    def each_event(topics, backlog, alerts):
        with meter.Metered(broker, topics, {"slices": [*SLICES], **alerts}) as daemon:
            starting = daemon.serve_before_reading()
            metrics = daemon.read(len(backlog))
            seconds = daemon.finish() - starting
        meter.require("Pairs", metrics.total("mccmon_pairs", window="all"), len(backlog.pairs.numbers))
        return seconds / len(backlog) * 1e6

    with meter.start_broker() as broker:
        for per_second, earlier_days in ((30, 9), (1, 0)):
            shape = Shape(models=100, slices=5)
            backlog = Backlog.until_now(1_000_000, shape, per_second=per_second, earlier_days=earlier_days)
            topics = backlog.send(broker).topics
            rounds = np.array([[each_event(topics, backlog, alerts) for alerts in ({}, off)] for _ in seeds])
            (on, without), lost = np.median(rounds, axis=0), 1 - rounds[:, 1] / rounds[:, 0]
            print(
                f"| {per_second} a second | {on:.2f} µs with the alerts | {without:.2f} µs without "
                f"| {np.median(lost):.1%} of throughput ({lost.min():.1%} to {lost.max():.1%}) |",
                flush=True,
            )


PARTS = {"race": race, "steps": steps, "real": real_streams, "cost": cost}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is named {', '.join(unknown)}. The parts are {', '.join(PARTS)}")
    for name in arguments.parts or PARTS:
        print(f"\n## {name}: {PARTS[name].__doc__}")
        PARTS[name](range(FIRST_SEED, FIRST_SEED + arguments.seeds))


if __name__ == "__main__":
    main()
