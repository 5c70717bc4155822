"""A question's cells → a confusion matrix for each row of an answer, and what must be said about each."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from mccmon.alerts.view import View
from mccmon.base.arrays import Bools, Ints, Records
from mccmon.join.records import NONE
from mccmon.query.cells import QueryCells
from mccmon.query.question import period_start
from mccmon.settings.windows import ALL
from mccmon.stats.clustering import Bucketed, design_effects, widened
from mccmon.stats.matrices import Floats, Matrices, distinct
from mccmon.windows.cells import NOTHING, Breakdown, as_matrices
from mccmon.windows.tally import select, summed

_TOO_FEW_LABELS = (
    "Labels are selective, and too many of these predictions are of a kind that has no label. "
    "Ask about a longer range, or label a few of every predicted class and score."
)


class Groups:
    """A group is one model, combination of values and period that has pairs or predictions."""

    def __init__(self, view: View, found: QueryCells, period: int | None) -> None:
        self.view, self._period, self._bucketed = view, period, found.rows
        begins = self._begins(found.rows)
        is_added_up = period and (begins == found.rows["bucket"]).all()
        rows = found.rows if is_added_up else summed(found.rows, begins)
        self._has_buckets = len(rows) < len(found.rows)
        self._series, self._periods = np.unique(_series(rows)), np.unique(rows["bucket"])
        self._numbers, group = distinct(self._number(rows))
        series, period_number = np.divmod(self._numbers, max(len(self._periods), 1))
        key, size, is_pair = self._series[series], len(series), rows["actual"] != NONE
        pairs, predictions = (
            as_matrices(select(rows, kind), group[kind], size) for kind in (is_pair, ~is_pair)
        )

        self.breakdown = Breakdown(key >> 32, key >> 16 & 0xFFFF, pairs, predictions, NOTHING)
        self.codes = self.breakdown.value, key & 0xFFFF
        """Each group's value of the first and of the second field."""
        self.start: Ints = self._periods[period_number] if period else np.full(size, found.start)
        self.end: Ints = np.minimum(self.start + period, found.end) if period else np.full(size, found.end)

    def of_rows(self, rows: Records) -> Ints:
        """The group of each of the question's rows."""
        return self._numbers.searchsorted(self._number(rows))

    @cached_property
    def adjusted(self) -> Bools:
        return np.isin(self.breakdown.model, [*self.view.coverage.selective])

    @cached_property
    def judged(self) -> Matrices:
        """The pairs, adjusted where labels are selective, and widened where they share their fate."""
        return widened(self.view.coverage.judged(ALL, self.breakdown), self.effects)

    @cached_property
    def effects(self) -> Floats:
        """Each group's design effect. One with too few buckets takes its model's, in a window as long."""
        length = int((np.minimum(self.end, self.view.now) - self.start).max(initial=0))
        borrowed = np.append(self.view.effects.by_model(self.view.covering(length)), 1)
        borrowed, pairs = borrowed.take(self.breakdown.model, mode="clip"), self.breakdown.pairs
        if not self._has_buckets or not len(pairs.matrix):
            return borrowed
        rows = select(self._bucketed, self._bucketed["actual"] != NONE)
        own = design_effects(
            pairs, Bucketed(as_matrices(rows, self.of_rows(rows), pairs.size), rows["bucket"])
        )
        return np.where(np.isnan(own), borrowed, own)

    @cached_property
    def withheld(self) -> dict[int, str]:
        """By group, why it has no figures."""
        diagnosis, model = self.view.diagnosis, self.breakdown.model
        lost = self.adjusted & (np.bincount(self.judged.matrix, minlength=len(model)) == 0)
        notes = dict.fromkeys(np.flatnonzero(lost).tolist(), _TOO_FEW_LABELS)
        if maturity := diagnosis.maturity:
            ages = (np.clip(self.view.now - time, 0, None) for time in (self.start, self.end))
            known = replace(self.breakdown, model=np.minimum(model, len(self.view.names.models) - 1))
            notes |= {group: each.message for group, each in maturity.check_cohorts(known, *ages).items()}
        starts, start = np.unique(self.start, return_inverse=True)
        windows = np.array([diagnosis.window_since(time) for time in starts.tolist()])
        for window in set(windows.tolist()):
            if spoiled := diagnosis.spoiled(window):
                groups = np.flatnonzero((windows == window)[start] & np.isin(model, [*spoiled])).tolist()
                notes |= {group: spoiled[int(model[group])].message for group in groups}
        return notes

    def _begins(self, rows: Records) -> Ints:
        if not self._period:
            return np.zeros(len(rows), np.int64)
        return period_start(rows["bucket"], self._period)

    def _number(self, rows: Records) -> Ints:
        series, period = (
            self._series.searchsorted(_series(rows)),
            self._periods.searchsorted(self._begins(rows)),
        )
        return series * len(self._periods) + period


def _series(rows: Records) -> Ints:
    keys: Ints = rows["model"].astype(np.int64) << 32 | rows["value"].astype(np.int64) << 16 | rows["facet"]
    return keys
