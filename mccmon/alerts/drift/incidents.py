"""Gathers the series that fall together into one incident, and ends it.

The series that fell first *leads* the incident, and the others *follow*. The incident keeps the model that it
opened with, since to Alertmanager an alert with another label is another alert.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mccmon.alerts.drift.kernels.buckets import edges
from mccmon.alerts.drift.kernels.measures import LEAST_TRIALS
from mccmon.alerts.drift.kernels.records import (
    BY_LABEL,
    BY_PREDICTION,
    CALM,
    DAY,
    FALL,
    FOLLOWS,
    HOUR,
    LEADS,
    MODEL,
    NO_SKILL,
    TASK,
)
from mccmon.alerts.drift.kernels.scan import CLEAR, LEAST_SKILL, SURE, SUSPICIOUS, has_left
from mccmon.alerts.drift.table import SeriesTable
from mccmon.base.arrays import Floats, Ints

_AFFECTED = 1.5
"""In standard deviations."""

RECOVERED, LEFT = "It has recovered.", "What was at fault has left the traffic."

Report = Callable[[int, str | None], None]
"""Is told the row that leads an incident, when it has opened or, with the reason, just before it closes."""


def angles(proportions: Any) -> Any:
    return 2 * np.arcsin(np.sqrt(np.clip(proportions, 0, 1)))


class Incidents:
    def __init__(self, table: SeriesTable, report: Report) -> None:
        self._table, self._report = table, report

    @property
    def leaders(self) -> list[int]:
        return [int(row) for row in self._table.where(state=LEADS)]

    def attend(self) -> None:
        """Act on the signals of the scans that have just been made."""
        series = self._table.series
        rows = np.flatnonzero(series["signal"])
        # Recoveries first, as they may clear other series. Then the task, and the clearest fall.
        for row in rows[np.lexsort((-series["signal"][rows], rows != TASK, series["state"][rows] == CALM))]:
            if series["signal"][row]:
                series["signal"][row] = 0
                (self._fell if series["state"][row] == CALM else self._recovered)(int(row))

    def review(self) -> None:
        """Once an hour: end the incidents of what has left the traffic, and date the others more exactly."""
        table = self._table
        for lead in self.leaders:
            series = table.series[lead]
            gone = [row for row in (lead, int(series["at_fault"])) if has_left(table.arrays, row)]
            if gone and table.series[gone[0]]["last"] >= series["counts_from"]:
                self.leave(lead, gone[0])
            else:
                self._date(lead)
                if series["kind"] > MODEL and self._holds(lead, TASK):
                    self._outgrow(lead)

    def leave(self, lead: int, gone: int) -> None:
        """The incident is over, unless the task or a slice value fell and what serves now is new or low."""
        series = self._table.series
        onset, after = series[lead]["onset"], series[gone]["last"] + 1
        serving = self._serving(after)
        newer = (series["first"][serving] > series[gone]["first"]) & (series["reference"][serving] == TASK)
        in_doubt = series[gone]["kind"] > MODEL or any(newer | (self._low_since(serving, onset) > SUSPICIOUS))
        in_doubt |= series[TASK]["start"] > onset - DAY  # It fell again within a day of its last incident.
        heir = lead if series[lead]["kind"] > MODEL and lead != gone else TASK
        is_low = series[heir]["state"] == CALM and self._low_since(heir, onset) > SUSPICIOUS
        if series[gone]["shadow"] or not (in_doubt and (is_low or self._holds(lead, heir))):
            self.close(lead, LEFT, after)
            return
        if lead != heir:
            series[TASK]["measure"] = series[lead]["measure"]
            self._begin(TASK, BY_LABEL, onset)
            self._begin(TASK, BY_PREDICTION, series[lead]["since"])
            self._hand_over(lead, TASK)
        series[heir]["counts_from"] = after

    def close(self, lead: int, reason: str, counts_from: int) -> None:
        """End an incident. The series that it touched start afresh, so that its pairs open no other."""
        series, at_fault = self._table.series, self._table.series[lead]["at_fault"]
        self._report(lead, reason)
        touched = ((series["kind"] != MODEL) | (at_fault == TASK)) & ~series[lead]["shadow"]
        calm = np.flatnonzero((series["state"] == CALM) & touched)
        low = calm[self._low_since(calm, series[lead]["onset"], 0.0) > _AFFECTED]
        blamed = [at_fault] if at_fault != TASK and series[at_fault]["state"] == CALM else []
        self.restart([lead, *blamed, *self._followers(lead), *low], counts_from)

    def restart(self, rows: Any, counts_from: int) -> None:
        series = self._table.series
        series["state"][rows], series["signal"][rows], series["changed"][rows] = CALM, 0, True
        series["start"][rows], self._table.arrays.measures["new_strayed"][rows] = self._table.watch["now"], 0
        series["counts_from"][rows] = np.maximum(series["counts_from"][rows], counts_from)

    def _fell(self, row: int) -> None:
        table = self._table
        edge, measure = table.series[row]["edge"], table.series[row]["measure"]
        # A slice value may be the first to show a fall that the whole task shares. Then it is the task's.
        if table.series[row]["kind"] > MODEL and table.series[TASK]["state"] == CALM and measure != NO_SKILL:
            own, shared = self._losses([row, TASK], measure, table.sums([row, TASK], BY_LABEL, edge))[0]
            row = TASK if shared >= 0.6 * own else row
        self._describe(row, edge, measure)
        blamed = int(table.series[row]["at_fault"])
        if row == TASK and self._is_one_of_several(blamed) and table.series[blamed]["state"] == CALM:
            self._describe(row := blamed, edge, measure)
        self._enter(row, next((lead for lead in self.leaders if self._is_part_of(lead, row)), row))

    def _outgrow(self, lead: int) -> None:
        """A slice value's incident must not hide a later, far larger fall. That gets an alert of its own."""
        table, series, edge = self._table, self._table.series, self._table.watch["now"] - DAY
        own, whole = np.prod(self._losses([lead, TASK], 0, table.sums([lead, TASK], BY_LABEL, edge)), axis=0)
        if whole < 4 * own or self._low_since(TASK, edge) < 2 * SURE:
            return
        self._describe(TASK, edge, 0)
        task, taken, followers = series[TASK], series["at_fault"][self.leaders], self._followers(lead)
        task["at_fault"] = TASK if task["at_fault"] in taken else task["at_fault"]
        later = followers[series["since"][followers] > series[lead]["opened"]]
        if TASK in later and task["at_fault"] not in taken:
            series["leader"][later], series["changed"][later] = TASK, True
            self._enter(TASK, TASK)

    def _describe(self, row: int, edge: int, measure: int) -> None:
        """Note a fall that the window from this edge on has shown: whose it is, and when it began."""
        fall, watch = self._table.series[row], self._table.watch
        fall["edge"], fall["measure"], fall["signal"], fall["opened"] = edge, measure, 0, watch["now"]
        fall["at_fault"] = self._suspect(row)
        self._begin(row, BY_LABEL, edge)
        self._begin(row, BY_PREDICTION, edge - watch["lag"])
        self._date(row)

    def _enter(self, row: int, lead: int) -> None:
        fall = self._table.series[row]
        fall["leader"], fall["state"] = lead, LEADS if row == lead else FOLLOWS
        if row == lead:
            self._report(row, None)

    def _is_part_of(self, lead: int, row: int) -> bool:
        series = self._table.series
        incident, fall = series[lead], series[row]
        accused, blamed, overlaps = (
            incident["at_fault"],
            fall["at_fault"],
            fall["since"] <= incident["opened"],
        )
        same = accused == blamed or (blamed != TASK and self._holds(lead, blamed))
        if incident["shadow"] or fall["shadow"]:
            return bool(same)
        if incident["measure"] == NO_SKILL != fall["measure"]:  # What never had skill explains no later fall.
            return bool(overlaps)
        # A model that took over from the incident's own carries its fall on.
        lately = max((fall["since"] + fall["opened"]) // 2, fall["opened"] - 3 * HOUR)
        is_heir = series[accused]["last"] < lately or any(series["reference"][[row, blamed]] != [row, blamed])
        return bool(same or overlaps or (self._holds(lead, TASK) and (accused == TASK or is_heir)))

    def _suspect(self, row: int) -> int:
        """The model that explains a fall better than all models together do, or else the task."""
        table, series, fall = self._table, self._table.series, self._table.series[row]
        models, is_model = table.where(kind=MODEL, shadow=False), fall["kind"] == MODEL
        serving = self._serving(fall["edge"] - 2 * table.watch["lag"] - HOUR)
        if fall["shadow"] or len(serving) <= 1:
            suspect = row if is_model else next(iter(serving), TASK)
        else:  # The fall of another model, which is known already, says nothing of this one's.
            models = models[(series["state"][models] == CALM) | (not is_model)]
            losses, trials = self._losses(models, fall["measure"], table.sums(models, BY_LABEL, fall["edge"]))
            lost = losses * trials
            alone, together = lost / np.sqrt(trials + 1e-9), lost.sum() / np.sqrt(trials.sum() + 1e-9)
            at = (models == row).argmax() if is_model else alone.argmax()
            # Among many models with few pairs, one looks worst by chance, but holds little of the loss.
            stands_out = alone[at] >= 0.99 * together
            is_clear = stands_out and trials[at] >= LEAST_TRIALS and alone[at] >= SURE
            is_known, share = series[models[at]]["state"] != CALM, lost[at] / max(lost.sum(), 1e-9)
            holds_much = share > 1 / 4 if is_known else is_clear and share > 1 / 2
            suspect = models[at] if (stands_out if is_model else holds_much) else TASK
        return TASK if has_left(table.arrays, int(suspect)) else int(suspect)

    def _recovered(self, lead: int) -> None:
        """The incident is over, unless a series that follows is still low. Then that one leads."""
        followers, mended = self._followers(lead), self._table.watch["now"] - self._table.watch["lag"]
        edge, accused = self._table.series[lead]["edge"], int(self._table.series[lead]["at_fault"])
        low = self._low_since(followers, edge)
        if self._is_one_of_several(accused) and self._holds(lead, accused):
            low = np.where(followers == accused, np.inf, 0)
        is_low = len(low) and low.max() ** 2 > CLEAR**2 + 2 * np.log(
            len(low)
        )  # Of many, one is low by chance.
        if is_low and self._table.series[lead]["measure"] != NO_SKILL:  # That alert cannot turn into `drift`.
            self._hand_over(lead, int(followers[low.argmax()]))
            self.restart([lead], mended)
        else:
            self.close(lead, RECOVERED, mended)

    def _hand_over(self, lead: int, heir: int) -> None:
        series = self._table.series
        members = [lead, heir, *self._followers(lead)]
        series["leader"][members], series["state"][members], series["changed"][members] = heir, FOLLOWS, True
        series[heir]["state"] = LEADS
        series[heir]["at_fault"], series[heir]["opened"] = series[lead]["at_fault"], series[lead]["opened"]

    def _serving(self, since: int) -> Ints:
        models = self._table.where(kind=MODEL, shadow=False)
        return models[self._table.series["last"][models] >= since]

    def _is_one_of_several(self, row: int) -> bool:
        """Whether a model serves beside others, each at its own pace. Then only its own pairs tell of it."""
        series, busy = self._table.series, self._table.watch["busy"]
        models = self._serving(series[row]["first"] + 1)
        serving = models[busy - series["last_busy"][models] <= 2 * series["pause"][models] + 1]
        return row in serving and len(serving) > 1

    def _followers(self, lead: int) -> Ints:
        return self._table.where(state=FOLLOWS, leader=lead)

    def _holds(self, lead: int, row: int) -> bool:
        return bool(self._table.series[row]["state"] != CALM and self._table.series[row]["leader"] == lead)

    def _low_since(self, rows: Any, edge: int, leniency: float = 1.0) -> Any:
        """By how many standard deviations each series' worst measure is under normal since then."""
        table, length = self._table, self._table.watch["now"] - edge
        return table.read(rows, table.sums(rows, BY_LABEL, edge), length, leniency)[1]["shortfall"].max(
            axis=-1
        )

    def _losses(self, rows: Any, measure: int, sums: Floats) -> tuple[Floats, Floats]:
        """The angle that each window has lost of its normal, and its trials."""
        table, shares = self._table, self._table.watch["shares"]
        found = table.read(rows, sums)[1][..., max(measure, 0)]
        if measure == NO_SKILL:
            return angles((1 + LEAST_SKILL) / 2) - angles(found["value"]), found["trials"]
        normal = table.arrays.measures[table.series["reference"][rows], measure]
        losses = (angles(normal["normal"]) - angles(found["value"])) * (normal["stake"] > 0)
        return abs(losses) if shares else losses, found["trials"]

    def _begin(self, row: int, dating: int, time: int) -> None:
        """From now on add up the series' pairs since this time, by their labels or their predictions."""
        series, known = self._table.series[row], edges(int(self._table.series[row]["now"]))
        series[("onset", "since")[dating]] = time = next((edge for edge in known if edge <= time), known[-1])
        self._table.arrays.buckets[row, FALL, dating] = self._table.sums(row, dating, time)
        series["touched"][FALL] = series["changed"] = True

    def _date(self, row: int) -> None:
        """Find the fall's likeliest start, by the predictions' time. Only a clearly better moves it."""
        table, series = self._table, self._table.series[row]
        earliest, latest = min(series["counts_from"], series["since"]), max(series["opened"], series["since"])
        tried = [edge for edge in edges(int(series["now"])) if earliest <= edge <= latest]
        so_far = table.arrays.buckets[row, FALL, BY_PREDICTION]
        windows = np.concatenate((so_far[None], table.sums(row, BY_PREDICTION, tried)))
        losses, trials = self._losses(row, series["measure"], windows)
        evidence = losses.clip(0) ** 2 * trials * (trials >= LEAST_TRIALS)
        # Looking back ends at a healthy stretch, since a dip before that is not this fall.
        evidence[1:] *= np.minimum.accumulate(evidence[1:] + 10 > 0.75 * np.maximum.accumulate(evidence[1:]))
        if evidence.max() > evidence[0] + 2 * (series["opened"] < table.watch["now"]):
            self._begin(row, BY_PREDICTION, tried[evidence.argmax() - 1])
