"""A model's past in periods of a quarter of a day: what the reference is fitted to, and the weekly test."""

from dataclasses import dataclass, field
from math import hypot, nan

import numpy as np

from mccmon.alerts.drift import tally as tallies
from mccmon.alerts.drift.reference import LEAST_MCC, Reference, fit
from mccmon.alerts.drift.tally import PAIRS, SLOW
from mccmon.base.arrays import Floats
from mccmon.base.time import DAY, NO_TIME, SECOND

PERIODS_A_DAY = 4
WEEK = 25
"""In periods. Just under seven days, so that the verdict on a bad week comes within that week."""

FIRST_PAIRS, FIRST_MINORITY = 500, 20
FINAL_PAIRS, FINAL_MINORITY, FINAL_DAYS = 20_000, 1_000, 28
MAX_CLASS_PERIODS = 7_168
"""Past 64 classes, fewer periods are kept."""


@dataclass(frozen=True)
class Pace:
    """The detector's units of time, which shrink together when the learning time is short."""

    learn_for: int
    false_alarm_every: int

    @property
    def day(self) -> int:
        return min(DAY, self.learn_for // 2)

    @property
    def period(self) -> int:
        return self.day // PERIODS_A_DAY

    @property
    def second(self) -> int:
        return self.day * SECOND // DAY

    def period_end(self, time: int) -> int:
        return (time // self.period + 1) * self.period


@dataclass(frozen=True)
class Period:
    start: int
    end: int
    tally: Floats


@dataclass
class History:
    end: int = NO_TIME
    periods: list[Period] = field(default_factory=list)
    learned: Floats = field(default_factory=tallies.empty)
    """All that the reference was last fitted to."""
    learned_span: int = 0
    learned_until: int = NO_TIME
    pending: Floats = field(default_factory=tallies.empty)
    """What has come since. It joins the reference only if no alert comes of it."""
    pending_span: int = 0
    waiting_for_delay: bool = False
    week_mcc: float = nan

    def add(self, end: int, tally: Floats, pace: Pace) -> None:
        kept = min(max(MAX_CLASS_PERIODS // len(tally), WEEK + 2), FINAL_DAYS * PERIODS_A_DAY)
        self.periods = [*self.periods[1 - kept :], Period(self.end, end, tally)]
        self.pending = tallies.summed([self.pending, tally])
        self.pending_span += min(end - self.end, 7 * pace.day)
        self.end, self.waiting_for_delay = end, False
        self.week_mcc = float(tallies.mcc(self.week(pace)))

    def discard_pending(self) -> None:
        self.pending, self.pending_span = tallies.empty(), 0

    def resume(self) -> None:
        """Forget an alert's time: it is not normal, and must not raise the alert again."""
        self.discard_pending()
        self.periods = [period for period in self.periods if period.end <= self.learned_until]
        self.week_mcc = nan

    def delay_has_levelled(self) -> bool:
        """While outcomes come that are nearly as old as the model, slower ones are likely still missing."""
        seen = tallies.summed([self.learned, self.pending])
        return not (tallies.sides(seen, SLOW) >= np.maximum(3, 0.03 * tallies.sides(seen, PAIRS))).any()

    def progress(self, pace: Pace) -> tuple[float, str]:
        """The share that is there of what a first reference needs, and what is most lacking."""
        if self.waiting_for_delay:
            return 0.0, "label delay to level off"
        seen = tallies.summed([self.learned, self.pending])
        shares = {
            "time to pass": (self.learned_span + self.pending_span) / pace.learn_for,
            "more pairs": float(tallies.pairs(seen).sum()) / FIRST_PAIRS,
            "more pairs outside the most common class": tallies.minority(seen) / FIRST_MINORITY,
        }
        lacking = min(shares, key=shares.__getitem__)
        return shares[lacking], lacking if shares[lacking] < 1 else f"an MCC over {LEAST_MCC}"

    def complete(self, pace: Pace) -> bool:
        enough = tallies.pairs(self.learned).sum() >= FINAL_PAIRS
        enough &= tallies.minority(self.learned) >= FINAL_MINORITY
        return bool(enough) and self.learned_span >= FINAL_DAYS * pace.day

    def grown(self) -> bool:
        """Whether a new fit would be worth its cost."""
        pending, learned = tallies.pairs(self.pending).sum(), tallies.pairs(self.learned).sum()
        grown = pending >= learned / 4 or self.pending_span >= self.learned_span / 4
        return bool(grown) and tallies.minority(self.pending) + tallies.minority(self.learned) >= 5

    def fit(self, pace: Pace, peak: Floats) -> Reference:
        self.learned, self.learned_until = tallies.summed([self.learned, self.pending]), self.end
        self.learned_span = max(self.learned_span + self.pending_span, 1)
        self.discard_pending()
        periods = tallies.stacked([period.tally for period in self.periods], len(self.learned))
        days_ago = [(self.end - period.end + pace.period // 2) // pace.day for period in self.periods]
        days = np.add.reduceat(periods, np.flatnonzero(np.diff(days_ago, prepend=-1)))
        return fit(self.learned, self.learned_span, periods, days, peak, pace.false_alarm_every)

    def week(self, pace: Pace, length: int = WEEK) -> Floats:
        return tallies.summed([tallies.empty(2), *(period.tally for period in self._last(pace, length))])

    def _last(self, pace: Pace, length: int) -> list[Period]:
        start = self.end - length * pace.period + pace.period // 2
        return [period for period in self.periods[-length:] if period.end > start]

    def pending_is_low(self, reference: Reference) -> bool:
        return bool(tallies.mcc(self.pending) < reference.mcc - _usual_fall(reference))

    def week_is_low(self, reference: Reference, pace: Pace, was_low: bool) -> bool:
        """The slow test, for traffic that is too uneven for the fast one."""
        if not was_low and not reference.mcc - self.week_mcc > _usual_fall(reference):
            return False
        periods, week, lately = self._last(pace, WEEK), self.week(pace), self.week(pace, 2 * PERIODS_A_DAY)
        both = tallies.stacked([week, lately])
        lost = reference.mcc - tallies.mcc(both)
        allowed = max(_usual_fall(reference), 4 * hypot(tallies.noise(week), tallies.noise(reference.tally)))
        doubt = 3 * np.array([tallies.noise(tally) for tally in both])
        recovered = ((lost < allowed / 3) & (lost + doubt < min(allowed, reference.mcc))).any()
        if recovered or was_low:
            return not recovered
        whole = self.end - periods[0].start >= (WEEK - 1) * pace.period
        return bool(whole and len(periods) > 1 and lost[0] > allowed)

    def start_of_fall(self, reference: Reference) -> int:
        """The start of the period from which MCC has been most clearly low."""
        tails = tallies.stacked([period.tally for period in self.periods])[::-1].cumsum(axis=0)[::-1]
        clarity = (reference.mcc - tallies.mcc(tails)) / [tallies.noise(tail) for tail in tails]
        return self.periods[int(np.nan_to_num(clarity).argmax())].start


def _usual_fall(reference: Reference) -> float:
    """A week may be as bad as an unusual day, but however days vary it may not lose two thirds."""
    return min(max(3 * reference.daily_spread, 0.1 * reference.mcc), 2 / 3 * reference.mcc)
