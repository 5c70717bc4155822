"""Simulated lives of a production model, each with a known truth, and how a detector's pages are judged.

Times are in days. Every seed draws other rates, other error rates and another day for the fault.
"""

from dataclasses import dataclass, replace

import numpy as np

from mccmon.base.time import DAY
from mccmon.events import ABSENT, Coded, Events
from mccmon.settings.task import TaskSettings
from mccmon.task import Task

START = 20_003 * DAY
"""A Monday."""
REGIONS = np.array([30, 22, 16, 12, 8, 5, 4, 3]) / 100


@dataclass(frozen=True)
class Life:
    made: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray
    known: np.ndarray
    """When each label comes. NaN is never."""
    model: np.ndarray
    region: np.ndarray | None = None
    fault: float | None = None
    """Without one nobody may be paged. With one, exactly once, and within `notice`."""
    notice: float = 2
    mended: float | None = None
    """The page must last until then, and end within `reset`."""
    reset: float = 3

    def events(self):
        """The predictions and the labels, as events of their own in order of time."""
        labelled = np.flatnonzero(self.known <= self.made[-1])
        times = at(np.append(self.made, self.known[labelled]))
        order = times.argsort(kind="stable")
        row, times = np.append(np.arange(len(self.made)), labelled)[order], times[order]
        is_label = order >= len(self.made)

        def column(codes, absent, prefix=""):
            names = [f"{prefix}{code}" for code in range(int(codes.max()) + 1)]
            return Coded(np.where(absent, ABSENT, codes[row]).astype(np.int32), names)

        ids = np.random.default_rng(0).integers(1, 2**64, len(self.made), np.uint64)[row]
        classes = column(self.predicted, is_label), column(self.actual, ~is_label)
        slices = () if self.region is None else (column(self.region, is_label, "r"),)
        nothing = np.full(len(row), np.nan, np.float32)
        return Events(
            ids, column(self.model, is_label, "v"), *classes, times, times, times, nothing, nothing, slices
        )

    def settings(self, **more):
        return TaskSettings(slices=() if self.region is None else ("region",), windows=("7d",), **more)

    def play(self, **settings):
        """The task at the end. The learned alerts go by the events' times, so it is evaluated only then."""
        task, events = Task("life", self.settings(**settings)), self.events()
        task.load([("events", events)], int(events.arrival[-1]))
        task.evaluate()
        return task

    def verdict(self, pages):
        """What is wrong with these (opened, closed) pages, or None."""
        if len(pages) != (self.fault is not None):
            return f"{len(pages)} pages"
        for opened, closed in pages:
            if not self.fault <= opened <= self.fault + self.notice:
                return f"paged {opened - self.fault:.2f} days after the fault"
            if closed != self.mended and (
                None in (closed, self.mended) or not 0 <= closed - self.mended <= self.reset
            ):
                return f"closed at {closed}, and was mended at {self.mended}"
        return None


def at(days):
    return START + np.round(np.asarray(days) * DAY).astype(np.int64)


def pages(task, alerts=("drift", "no_skill")):
    """Each time that one of these alerts fired: from when to when. Two at once are two pages."""
    found, latest = [], {}
    for change in task.alerting.board.history:
        day, key = (change.time - START) / DAY, (change.alert, change.model)
        if change.alert in alerts and change.firing:
            latest[key] = len(found)
            found.append((day, None))
        elif change.alert in alerts:
            found[latest[key]] = found[latest[key]][0], day
    return found


class Traffic:
    """Predictions that follow the time of day, `per_day` of them give or take a third."""

    def __init__(self, seed, days=45, per_day=2_500, classes=2, positives=(0.1, 0.3), errors=(0.15, 0.3)):
        self.rng = rng = np.random.default_rng([seed, days, classes])
        even = np.sort(rng.uniform(0, days, round(days * per_day * rng.uniform(0.67, 1.33))))
        self.t = even + 0.09 * np.sin(2 * np.pi * even)
        self.fault = rng.uniform(0.55, 0.7) * days
        shares, self.errors = 1 / np.arange(3, classes + 3), np.full(classes, rng.uniform(*errors))
        if classes == 2:
            shares[1] = shares[0] * rng.uniform(*positives)
            self.errors[0] *= 0.7 * shares[1] / shares[0]
        self.actual = self.pick(shares)
        self.weekend = self.t % 7 >= 5

    def pick(self, shares):
        return (np.cumsum(shares) / np.sum(shares)).searchsorted(self.rng.random(len(self.t)))

    def some(self, share):
        return self.rng.random(len(self.t)) < share

    def broken(self, days=np.inf):
        return (self.t > self.fault) & (self.t < self.fault + days)

    def predict(self, guessed=0.0):
        """With the share `guessed` of the predictions made blindly, which costs that share of MCC."""
        other = (self.actual + self.rng.integers(1, len(self.errors), len(self.t))) % len(self.errors)
        predicted = np.where(self.some(self.errors[self.actual]), other, self.actual)
        return np.where(self.some(guessed), self.rng.permutation(predicted), predicted)

    def life(self, guessed=0.0, *, predicted=None, delay=0.03, model=0, region=None):
        predicted = self.predict(guessed) if predicted is None else predicted
        model = np.broadcast_to(model, len(self.t)).astype(int)
        return Life(self.t, self.actual, predicted, self.t + delay, model, region)

    def fails(self, life, notice, lasts=None, reset=3):
        return replace(
            life, fault=self.fault, notice=notice, mended=lasts and self.fault + lasts, reset=reset
        )

    def weather(self, spread, memory):
        """Normal values that forget their past over `memory` days."""
        hours, kept = (self.t * 24).astype(int), np.exp(-1 / 24 / memory)
        values = self.rng.normal(size=hours[-1] + 1)
        for hour in range(1, len(values)):
            values[hour] = kept * values[hour - 1] + np.sqrt(1 - kept**2) * values[hour]
        return spread * values[hours]

    def fleet(self, size=200):
        """Each prediction's model, and the share that this model always guesses."""
        model = self.pick(np.ones(size))
        return model, self.rng.uniform(0, 0.5, size)[model]


LIVES = {}


def life(**traffic):
    def register(make):
        LIVES[make.__name__] = lambda seed: make(Traffic(seed, **traffic))

    return register


@life(days=60)
def regions_differ(x):
    region = x.pick(REGIONS)
    return x.life(0.08 * region, region=region)


@life(days=30, per_day=6_000)
def some_regions_have_one_class(x):
    """In one nothing is ever flagged, in one nothing is positive, and in one both."""
    region = x.pick(REGIONS)
    x.actual = x.actual * ~np.isin(region, (2, 3)) * ((region != 1) | x.some(0.1))
    return x.life(predicted=x.predict() * ~np.isin(region, (1, 3)), region=region)


@life(per_day=3_000)
def in_one_region_positives_are_rare(x):
    """Its MCC is near 0, and yet the model flags them far more often than the rest."""
    region = x.some(0.3).astype(int)
    x.actual = x.actual * ((region == 0) | x.some(0.01))
    return x.life(0.65 * region, region=region)


@life()
def weekends_are_weak(x):
    return x.life(0.25 * x.weekend)


@life(days=30, per_day=8_000)
def nights_are_weak(x):
    return x.life(0.15 + 0.15 * np.cos(2 * np.pi * x.t))


@life(days=90, per_day=1_500)
def skill_wanders(x):
    return x.life(0.2 + x.weather(0.07, x.rng.choice([0.2, 1, 3])))


@life(days=200, per_day=70)
def traffic_is_thin(x):
    return x.life()


@life(per_day=6_000, positives=(0.003, 0.01))
def positives_are_rare(x):
    return x.life()


@life(classes=12)
def twelve_classes(x):
    return x.life()


@life(days=70)
def traffic_has_gaps(x):
    busy = ~x.weekend & ((x.t < 30) | (x.t > 41))
    x.t, x.actual = x.t[busy], x.actual[busy]
    return x.life()


@life()
def rows_come_in_sessions(x):
    first = np.maximum.accumulate(np.arange(len(x.t)) * x.some(0.06))
    return replace(x.life(predicted=x.predict()[first]), actual=x.actual[first])


@life()
def retrained_daily(x):
    return x.life(model=x.t)


@life()
def equal_models_are_compared(x):
    return x.life(model=x.broken(14) & x.some(0.5))


@life(per_day=5_000)
def review_is_cut(x):
    predicted = x.predict()
    return x.life(
        predicted=predicted, delay=np.where(x.broken() & (predicted == 0) & x.some(0.9), np.nan, 0.1)
    )


@life(days=100, per_day=1_500)
def positives_are_slow(x):
    return x.life(delay=np.where(x.actual, x.rng.gamma(4, 2.5, len(x.t)), 0.1), model=x.t / 14)


@life(days=90, per_day=1_500)
def errors_are_slow(x):
    predicted = x.predict()
    return x.life(predicted=predicted, delay=x.rng.random(len(x.t)) * np.where(predicted == x.actual, 1, 12))


@life(days=70, per_day=2_000)
def errors_are_slow_and_traffic_drops(x):
    kept = ~x.broken() | x.some(0.25)
    x.t, x.actual = x.t[kept], x.actual[kept]
    predicted = x.predict()
    return x.life(predicted=predicted, delay=x.rng.exponential(np.where(predicted == x.actual, 0.5, 5)))


@life(days=24, per_day=12_000, positives=(0.4, 0.9))
def fleet_of_200_takes_on_more(x):
    model, guessed = x.fleet()
    serving = (model < 190) | x.broken()
    x.t, x.actual = x.t[serving], x.actual[serving]
    return x.life(guessed[serving], model=model[serving])


@life()
def halved_for_a_week(x):
    return x.fails(x.life(0.5 * x.broken(7)), notice=1, lasts=7)


@life(days=90, per_day=1_200)
def slight_lasting_fall(x):
    return x.fails(x.life(0.15 * x.broken()), notice=14)


@life(days=150, per_day=800)
def slow_decline(x):
    x.fault = 30
    return x.fails(x.life(0.004 * (x.t - 30).clip(0), model=x.t / 7), notice=70)


@life()
def halved_beside_weak_weekends(x):
    return x.fails(x.life(1 - (1 - 0.25 * x.weekend) * (1 - 0.55 * x.broken())), notice=4)


@life(days=70, per_day=1_500)
def weekdays_turn_as_weak_as_weekends(x):
    return x.fails(x.life(0.3 * (x.weekend | x.broken())), notice=15)


@life(days=5, per_day=60_000)
def blind_for_twenty_minutes(x):
    return x.fails(x.life(1.0 * x.broken(1 / 72), delay=0), notice=1 / 72, lasts=1 / 72, reset=1 / 8)


@life(days=120, per_day=90)
def thin_traffic_is_halved(x):
    return x.fails(x.life(0.5 * x.broken()), notice=10)


@life(per_day=6_000, positives=(0.003, 0.01))
def rare_positives_are_halved(x):
    return x.fails(x.life(0.5 * x.broken()), notice=4)


@life(errors=(0.002, 0.01))
def nearly_flawless_model_slips(x):
    return x.fails(x.life(0.15 * x.broken(5)), notice=1, lasts=5)


@life(classes=40, errors=(0.08, 0.2))
def one_class_of_40_breaks(x):
    return x.fails(x.life(0.9 * (x.broken(8) & (x.actual == 17))), notice=2, lasts=8)


@life(classes=5)
def five_classes_fall_in_every_region(x):
    return x.fails(x.life(0.35 * x.broken(6), region=x.pick(REGIONS)), notice=1, lasts=6)


@life(per_day=4_000)
def small_region_dies(x):
    region = x.pick(REGIONS)
    return x.fails(x.life(1.0 * (x.broken(9) & (region == 6)), region=region), notice=3, lasts=9)


@life(per_day=3_000)
def small_region_stays_dead_through_retraining(x):
    region = x.pick(REGIONS)
    return x.fails(x.life(1.0 * (x.broken() & (region == 7)), model=x.t / 7, region=region), notice=4)


@life(days=20, positives=(0.4, 0.9))
def a_third_is_lost_in_the_first_week(x):
    x.fault = x.rng.uniform(3, 5)
    return x.fails(x.life(0.32 * x.broken()), notice=9)


@life()
def daily_versions_fail(x):
    return x.fails(x.life(0.6 * x.broken(6), model=x.t), notice=1, lasts=6)


@life(per_day=5_000)
def bad_canary_is_promoted(x):
    new = x.broken() & x.some(np.where(x.t > x.fault + 8, 1, 0.05))
    return x.fails(x.life(0.5 * new, model=new), notice=6)


@life()
def bad_deploy_is_rolled_back(x):
    return x.fails(x.life(0.5 * x.broken(2), model=x.broken(2)), notice=1, lasts=2, reset=1)


@life()
def rollback_does_not_help(x):
    return x.fails(x.life(0.5 * x.broken(), model=(x.t > x.fault - 5) & (x.t < x.fault + 2)), notice=1)


@life()
def new_region_is_inverted(x):
    region, predicted = (x.broken() & x.some(0.025)).astype(int), x.predict()
    return x.fails(x.life(predicted=predicted ^ region, region=region), notice=5)


@life()
def labels_come_in_a_daily_lot(x):
    return x.fails(x.life(0.4 * x.broken(8), delay=np.ceil(x.t) + 0.25 - x.t), notice=2.5, lasts=8, reset=3.5)


@life(days=70, per_day=1_500)
def labels_take_days(x):
    return x.fails(
        x.life(0.7 * x.broken(8), delay=x.rng.exponential(3, len(x.t))), notice=3, lasts=8, reset=12
    )


@life()
def backfill_comes_during_a_fall(x):
    held_back = (x.t < x.fault - 5) & x.some(0.7)
    return x.fails(x.life(0.5 * x.broken(), delay=np.where(held_back, x.fault + 4 - x.t, 0.1)), notice=2)


@life(days=20)
def guessing_from_the_start(x):
    x.fault = 0
    return x.fails(x.life(1.0, model=x.t), notice=9)


@life(days=25, per_day=6_000)
def small_region_guesses_from_the_start(x):
    x.fault, region = 0, x.pick(REGIONS)
    return x.fails(x.life(1.0 * (region == 6), region=region), notice=21)


@life(days=25, per_day=6_000)
def small_region_is_never_flagged(x):
    x.fault, region = 0, x.pick(REGIONS)
    return x.fails(x.life(predicted=x.predict() * (region != 6), region=region), notice=10)


@life(days=24, per_day=12_000, positives=(0.4, 0.9))
def one_of_a_fleet_of_200_dies(x):
    model, guessed = x.fleet()
    return x.fails(x.life(np.where(model == 7, x.broken(), guessed), model=model), notice=4)


@life(days=24, per_day=12_000, positives=(0.4, 0.9))
def fleet_of_200_falls_together(x):
    model, guessed = x.fleet()
    return x.fails(x.life(1 - (1 - guessed) * (1 - 0.7 * x.broken(4)), model=model), notice=1, lasts=4)
