"""What one series' fall is: how much it has lost, which model explains that, and when it began."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mccmon.alerts.drift.kernels.buckets import edges
from mccmon.alerts.drift.kernels.measures import LEAST_TRIALS
from mccmon.alerts.drift.kernels.records import (
    BY_LABEL,
    BY_PREDICTION,
    CALM,
    FALL,
    HOUR,
    MODEL,
    NO_SKILL,
    TASK,
)
from mccmon.alerts.drift.kernels.scan import LEAST_SKILL, SURE, has_left
from mccmon.alerts.drift.table import SeriesTable
from mccmon.base.arrays import Floats, Ints


def angles(proportions: Any) -> Any:
    return 2 * np.arcsin(np.sqrt(np.clip(proportions, 0, 1)))


@dataclass(frozen=True)
class Falls:
    table: SeriesTable

    def note(self, row: int, edge: int, measure: int) -> None:
        """Record the fall that the window from this edge on has shown."""
        fall, watch = self.table.series[row], self.table.watch
        fall["edge"], fall["measure"], fall["signal"], fall["opened"] = edge, measure, 0, watch["now"]
        fall["at_fault"] = self._suspect(row)
        self.begin(row, BY_LABEL, edge)
        self.begin(row, BY_PREDICTION, edge - watch["lag"])
        self.date(row)

    def begin(self, row: int, dating: int, time: int) -> None:
        """From now on add up the series' pairs since this time, by their labels or their predictions."""
        series, known = self.table.series[row], edges(int(self.table.series[row]["now"]))
        series[("onset", "since")[dating]] = time = next((edge for edge in known if edge <= time), known[-1])
        self.table.arrays.buckets[row, FALL, dating] = self.table.sums(row, dating, time)
        series["touched"][FALL] = series["changed"] = True

    def date(self, row: int) -> None:
        """Find the fall's likeliest start, by the predictions' time. Only a clearly better one moves it."""
        table, series = self.table, self.table.series[row]
        earliest, latest = min(series["counts_from"], series["since"]), max(series["opened"], series["since"])
        tried = [edge for edge in edges(int(series["now"])) if earliest <= edge <= latest]
        so_far = table.arrays.buckets[row, FALL, BY_PREDICTION]
        windows = np.concatenate((so_far[None], table.sums(row, BY_PREDICTION, tried)))
        losses, trials = self._losses(row, series["measure"], windows)
        evidence = losses.clip(0) ** 2 * trials * (trials >= LEAST_TRIALS)
        # Looking back ends at a healthy stretch, since a dip before that is not this fall.
        evidence[1:] *= np.minimum.accumulate(evidence[1:] + 10 > 0.75 * np.maximum.accumulate(evidence[1:]))
        if evidence.max() > evidence[0] + 2 * (series["opened"] < table.watch["now"]):
            self.begin(row, BY_PREDICTION, tried[evidence.argmax() - 1])

    def shortfalls(self, rows: Any, edge: int, leniency: float = 1.0) -> Any:
        """By how many standard deviations each series' worst measure is under normal since then."""
        sums, length = self.table.sums(rows, BY_LABEL, edge), self.table.watch["now"] - edge
        return self.table.read(rows, sums, length, leniency)[1]["shortfall"].max(axis=-1)

    def losses(self, rows: Any, measure: int, edge: int) -> tuple[Floats, Floats]:
        """The angle that each series has lost of its normal since then, and its trials."""
        return self._losses(rows, measure, self.table.sums(rows, BY_LABEL, edge))

    def dwarfs(self, row: int, part: int, edge: int) -> bool:
        """Whether a series has lost four times as much since then as a part of it accounts for."""
        whole, own = np.prod(self.losses([row, part], 0, edge), axis=0)
        return bool(whole > 4 * own)

    def serving(self, since: int) -> Ints:
        models = self.table.where(kind=MODEL, shadow=False)
        return models[self.table.series["last"][models] >= since]

    def is_one_of_several(self, row: int) -> bool:
        """Whether a model serves beside others, each at its own pace. Then only its own pairs tell of it."""
        series, models = self.table.series, self.serving(self.table.series[row]["first"] + 1)
        silent_for = self.table.watch["busy"] - series["last_busy"][models]
        serving = models[silent_for <= 2 * series["pause"][models] + 1]
        return row in serving and len(serving) > 1

    def _suspect(self, row: int) -> int:
        """The model that explains a fall better than all models together do, or else the task."""
        table, series, fall = self.table, self.table.series, self.table.series[row]
        models, is_model = table.where(kind=MODEL, shadow=False), fall["kind"] == MODEL
        serving = self.serving(fall["edge"] - 2 * table.watch["lag"] - HOUR)
        if fall["shadow"] or len(serving) <= 1:
            suspect = row if is_model else next(iter(serving), TASK)
        else:  # The fall of another model, which is known already, says nothing of this one's.
            models = models[(series["state"][models] == CALM) | (not is_model)]
            losses, trials = self.losses(models, fall["measure"], fall["edge"])
            lost = losses * trials
            alone, together = lost / np.sqrt(trials + 1e-9), lost.sum() / np.sqrt(trials.sum() + 1e-9)
            at = (models == row).argmax() if is_model else alone.argmax()
            # Among many models with few pairs, one looks worst by chance, but holds little of the loss.
            stands_out = alone[at] >= 0.99 * together
            sure = SURE + 8 / max(trials[at], 1)  # The angle of a few pairs exaggerates.
            is_clear = stands_out and alone[at] >= sure
            is_known, share = series[models[at]]["state"] != CALM, lost[at] / max(lost.sum(), 1e-9)
            holds_much = share > 1 / 4 if is_known else is_clear and share > 1 / 2
            suspect = models[at] if (stands_out if is_model else holds_much) else TASK
        return TASK if has_left(table.arrays, int(suspect)) else int(suspect)

    def _losses(self, rows: Any, measure: int, sums: Floats) -> tuple[Floats, Floats]:
        table, found = self.table, self.table.read(rows, sums)[1][..., max(measure, 0)]
        if measure == NO_SKILL:
            return angles((1 + LEAST_SKILL) / 2) - angles(found["value"]), found["trials"]
        normal = table.arrays.measures[table.series["reference"][rows], measure]
        losses = (angles(normal["normal"]) - angles(found["value"])) * (normal["stake"] > 0)
        return abs(losses) if table.watch["shares"] else losses, found["trials"]
