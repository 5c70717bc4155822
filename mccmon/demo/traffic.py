"""Payments, two fraud models' predictions for each, and the outcomes that follow."""

from dataclasses import dataclass
from itertools import pairwise

import msgspec
import numpy as np

from mccmon.base.arrays import Bools, Ints, Records
from mccmon.base.time import DAY, HOUR, MILLISECOND, MINUTE, SECOND

TOPICS = ("predictions", "outcomes")
BROKEN_MODEL, BROKEN_COUNTRY = "v2", "US"
BREAKS_AFTER = 10 * SECOND
_BROKEN_FOR, _BREAKS_EVERY = 4 * MINUTE, 15 * MINUTE
_PAST_INCIDENT = (-9 * HOUR, -6 * HOUR)

_SKILL = {"v1": 2.7, "v2": 3.0}
"""How many standard deviations each model puts between fraud and the rest."""
_COUNTRIES = {"US": 0.5, "DE": 0.16, "GB": 0.12, "BR": 0.1, "IN": 0.07, "NL": 0.05}
_FRAUD_SHARE, _LABELLED_SHARE, _GARBLED_SHARE = 0.2, 0.92, 0.0002
# Payments a second. The past is thin so that it loads at once, and the present busy so that it shows a fall.
_PAST_RATE, _LAST_HOUR_RATE, _LIVE_RATE = 0.1, 2, 80
_OUTCOME = np.dtype([("time", np.int64), ("id", np.int64), ("fraud", np.int8)])


@dataclass(frozen=True, slots=True)
class Sent:
    """One topic's JSON messages, in order of time."""

    times: Ints
    values: list[bytes]


class Traffic:
    """From `history` before `start` on. Shortly after `start`, one model breaks in one country."""

    def __init__(self, start: int, history: int) -> None:
        self.start = start
        self.clock = start - history
        self._random = np.random.default_rng(0)
        self._awaited: Records = np.empty(0, _OUTCOME)

    def until(self, now: int) -> tuple[Sent, Sent]:
        """What was sent to each topic since the last call."""
        times = self._payment_times(now)
        self.clock = max(self.clock, now)
        fraud = self._random.random(len(times)) < _FRAUD_SHARE
        return self._predictions(times, fraud), self._outcomes(times, fraud)

    def _payment_times(self, now: int) -> Ints:
        edges = np.clip((self.clock, self.start - HOUR, self.start, now), self.clock, max(self.clock, now))
        stretches = zip(pairwise(edges), (_PAST_RATE, _LAST_HOUR_RATE, _LIVE_RATE), strict=True)
        times = [
            self._random.integers(first, end, self._random.poisson(rate * (end - first) / SECOND))
            for (first, end), rate in stretches
        ]
        return np.unique(np.concatenate(times))  # A payment's time is also its id.

    def _is_broken(self, times: Ints) -> Bools:
        age = times - self.start
        live = (age >= BREAKS_AFTER) & ((age - BREAKS_AFTER) % _BREAKS_EVERY < _BROKEN_FOR)
        broken: Bools = live | (_PAST_INCIDENT[0] <= age) & (age < _PAST_INCIDENT[1])
        return broken

    def _predictions(self, times: Ints, fraud: Bools) -> Sent:
        random, size = self._random, len(times)
        countries = random.choice([*_COUNTRIES], size, p=[*_COUNTRIES.values()])
        blind = self._is_broken(times) & (countries == BROKEN_COUNTRY)
        # A broken model's scores look as they always did, but have nothing to do with the payment.
        seen = {BROKEN_MODEL: np.where(blind, random.random(size) < _FRAUD_SHARE, fraud)}
        scores = []
        for model, skill in _SKILL.items():
            signal = random.normal(skill * (seen.get(model, fraud) - 0.5))
            scores.append(1 / (1 + np.exp(-skill * signal) * (1 - _FRAUD_SHARE) / _FRAUD_SHARE))
        rows = zip(times.tolist(), countries.tolist(), np.round(scores, 3).T.tolist(), strict=True)
        values = [
            msgspec.json.encode(
                {
                    "id": time,
                    "model": model,
                    "prediction": "fraud" if score >= 0.5 else "fine",
                    "score": score,
                    "country": country,
                    "timestamp": time // MILLISECOND,
                }
            )
            for time, country, own_scores in rows
            for model, score in zip(_SKILL, own_scores, strict=True)
        ]
        return Sent(times.repeat(len(_SKILL)), values)

    def _outcomes(self, times: Ints, fraud: Bools) -> Sent:
        random, new = self._random, np.empty(len(times), _OUTCOME)
        delays = np.minimum(random.lognormal(np.log(2 * SECOND), 1.6, len(times)), DAY)
        new["time"], new["id"], new["fraud"] = times + delays.astype(np.int64), times, fraud
        awaited = np.concatenate((self._awaited, new[random.random(len(new)) < _LABELLED_SHARE]))
        awaited = awaited[awaited["time"].argsort()]
        due, self._awaited = np.split(awaited, [awaited["time"].searchsorted(self.clock)])
        values = [
            msgspec.json.encode(
                {"id": id_, "label": ("fine", "fraud")[label], "timestamp": time // MILLISECOND}
            )
            for time, id_, label in due.tolist()
        ]
        for index in np.flatnonzero(random.random(len(values)) < _GARBLED_SHARE):
            values[index] = values[index][:-9]
        return Sent(due["time"].copy(), values)
