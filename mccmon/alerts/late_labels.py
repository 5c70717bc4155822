"""Keeps a backfill of old labels out of threshold alerts.

Windows go by the outcome's time, so they count such labels now. But those say nothing of how the model does
now, and must neither fire an alert nor resolve one.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np

from mccmon.alerts.view import View
from mccmon.base.arrays import Records
from mccmon.base.durable import Composite, Durable
from mccmon.base.time import NEVER
from mccmon.join.recoding import Recoding
from mccmon.join.records import NONE
from mccmon.settings.task import TaskSettings
from mccmon.settings.windows import ALL
from mccmon.stats.matrices import sums
from mccmon.windows.cells import Cells, stand_ins
from mccmon.windows.observations import Observations
from mccmon.windows.tally import CELL, FIRST_SLICE, SKIP, WHOLE, Tally, joined, recoded, select, summed
from mccmon.windows.windows import Windows

_NEGLIGIBLE_SHARE = 0.05


class LateLabels(Composite):
    """The pairs of backfills by their labels' time, for as long as a time window holds them."""

    def __init__(self, settings: TaskSettings, windows: Windows) -> None:
        # Pairs that have to settle are counted at their prediction's time anyway.
        self._windows = windows.sliding if settings.alerts and not settings.outcomes.settle_after else {}
        self._tick = windows.tick
        self._columns = {settings.slices.index(rule.slice) for rule in settings.alerts if rule.slice}
        self._tally = Tally("alerts/late_labels")

    def observe(self, observations: Observations, backfill_after: int) -> None:
        if not self._windows:
            return
        records = observations.records
        if not len(late := np.flatnonzero(records["time"] - records["predicted_at"] > backfill_after)):
            return
        seen, rows = records.take(late), np.zeros(len(late), CELL)
        for name in ("model", "actual", "predicted", "count", "weight", "square"):
            rows[name] = seen[name]
        times = seen["time"] // self._tick * self._tick
        self._tally.add(rows, np.where(seen["whole"], times, SKIP))
        for column in self._columns:
            rows["facet"], rows["value"] = FIRST_SLICE + column, observations.slices[late, column]
            self._tally.add(rows, np.where(rows["value"] == NONE, SKIP, times))

    def left_out_of(self, view: View) -> View:
        """The view without them. `all` keeps them, as it is not about the present."""
        if not len(rows := self._tally.rows):
            return view
        starts = (window.span(view.now)[0] * window.step for window in self._windows.values())
        if (expired := rows["bucket"] < min(starts, default=NEVER)).any():
            self._tally.hold(select(rows, ~expired))

        @cache
        def cells(window: str) -> Cells:
            if window in self._windows:
                return self._subtracted(view.cells(window), self._in_window(window, view.now))
            if not view.windows[window].pairs or not self._windows:
                return view.cells(window)
            # `last_N` cannot give back the pairs that a backfill has pushed out, so for a while it has none.
            size, is_clean = len(view.names.models), np.ones(len(view.names.models), bool)
            for name, models in stand_ins(view.settings, window, cells, size).items():
                name = [*self._windows][-1] if name == ALL else name
                late, rest = (
                    _pairs(each, size) for each in (self._in_window(name, view.now), cells(name).rows)
                )
                is_clean &= ~models | (late <= _NEGLIGIBLE_SHARE * rest)
            return view.cells(window).of_models(np.flatnonzero(is_clean))

        return replace(view, cells=cells)

    def recode(self, recoding: Recoding) -> None:
        rows = recoded(self._tally.rows[: 0 if recoding.retimed else None], recoding)
        self._tally.replace(rows, rows["bucket"].copy())

    def parts(self) -> Iterable[Durable]:
        return [self._tally]

    def _in_window(self, window: str, now: int) -> Records:
        """In that window's own buckets."""
        rows, sliding = self._tally.rows, self._windows[window]
        buckets = rows["bucket"] // sliding.step
        return summed(rows, np.where(buckets >= sliding.span(now)[0], buckets, SKIP))

    @staticmethod
    def _subtracted(cells: Cells, late: Records) -> Cells:
        for amount in ("count", "weight", "square"):
            late[amount] *= -1
        rows, bucketed = joined([cells.rows, late]), joined([cells.bucketed, late])
        return Cells(
            summed(rows, np.zeros(len(rows), np.int64)),
            cells.silent,
            summed(bucketed, bucketed["bucket"].copy()),
        )


def _pairs(rows: Records, models: int) -> np.ndarray:
    return sums(rows["model"], rows["count"] * ((rows["facet"] == WHOLE) & (rows["actual"] != NONE)), models)
