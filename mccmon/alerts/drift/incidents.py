"""Gathers the series that fall together into one incident, and ends it.

The series that fell first *leads* the incident, and the others *follow*. The incident keeps the model that it
opened with, since to Alertmanager an alert with another label is another alert.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mccmon.alerts.drift.falls import Falls
from mccmon.alerts.drift.kernels.records import (
    BY_LABEL,
    BY_PREDICTION,
    CALM,
    DAY,
    FOLLOWS,
    HOUR,
    LEADS,
    MODEL,
    NO_SKILL,
    TASK,
)
from mccmon.alerts.drift.kernels.scan import CLEAR, SURE, SUSPICIOUS, has_left
from mccmon.alerts.drift.table import SeriesTable
from mccmon.base.arrays import Ints

_AFFECTED = 1.5
"""In standard deviations."""

RECOVERED, LEFT = "It has recovered.", "What was at fault has left the traffic."

Report = Callable[[int, str | None], None]
"""Is told the row that leads an incident, when it has opened or, with the reason, just before it closes."""


class Incidents:
    def __init__(self, table: SeriesTable, report: Report) -> None:
        self._table, self._report, self._falls = table, report, Falls(table)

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
                self._falls.date(lead)
                if series["kind"] > MODEL and self._holds(lead, TASK):
                    self._outgrow(lead)

    def leave(self, lead: int, gone: int) -> None:
        """The incident is over, unless the task or a slice value fell and what serves now is in doubt.

        It is so if it is newer or low itself, or if the fall came within a day of the last incident.
        """
        series = self._table.series
        onset, after = series[lead]["onset"], series[gone]["last"] + 1
        serving = self._falls.serving(after)
        newer = (series["first"][serving] > series[gone]["first"]) & (series["reference"][serving] == TASK)
        is_again = series[TASK]["start"] > onset - DAY
        doubted = newer | (self._falls.shortfalls(serving, onset) > SUSPICIOUS)
        in_doubt = series[gone]["kind"] > MODEL or is_again or doubted.any()
        heir = lead if series[lead]["kind"] > MODEL and lead != gone else TASK
        is_low = series[heir]["state"] == CALM and self._falls.shortfalls(heir, onset) > SUSPICIOUS
        if series[gone]["shadow"] or not (in_doubt and (is_low or self._holds(lead, heir))):
            self.close(lead, LEFT, after)
            return
        if lead != heir:
            series[TASK]["measure"] = series[lead]["measure"]
            self._falls.begin(TASK, BY_LABEL, onset)
            self._falls.begin(TASK, BY_PREDICTION, series[lead]["since"])
            self._hand_over(lead, TASK)
        series[heir]["counts_from"] = after

    def close(self, lead: int, reason: str, counts_from: int) -> None:
        """End an incident. The series that it touched start afresh, so that its pairs open no other."""
        series, at_fault = self._table.series, self._table.series[lead]["at_fault"]
        self._report(lead, reason)
        touched = ((series["kind"] != MODEL) | (at_fault == TASK)) & ~series[lead]["shadow"]
        calm = np.flatnonzero((series["state"] == CALM) & touched)
        low = calm[self._falls.shortfalls(calm, series[lead]["onset"], 0.0) > _AFFECTED]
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
            own, shared = self._falls.losses([row, TASK], measure, edge)[0]
            row = TASK if shared >= 0.6 * own else row
        self._falls.note(row, edge, measure)
        blamed = int(table.series[row]["at_fault"])
        if row == TASK and self._falls.is_one_of_several(blamed) and table.series[blamed]["state"] == CALM:
            self._falls.note(row := blamed, edge, measure)
        self._enter(row, next((lead for lead in self.leaders if self._is_part_of(lead, row)), row))

    def _outgrow(self, lead: int) -> None:
        """A slice value's incident must not hide a later, far larger fall. That gets an alert of its own."""
        series, edge = self._table.series, self._table.watch["now"] - DAY
        if not self._falls.dwarfs(TASK, lead, edge) or self._falls.shortfalls(TASK, edge) < 2 * SURE:
            return
        self._falls.note(TASK, edge, 0)
        task, taken, followers = series[TASK], series["at_fault"][self.leaders], self._followers(lead)
        task["at_fault"] = TASK if task["at_fault"] in taken else task["at_fault"]
        later = followers[series["since"][followers] > series[lead]["opened"]]
        if TASK in later and task["at_fault"] not in taken:
            series["leader"][later], series["changed"][later] = TASK, True
            self._enter(TASK, TASK)

    def _enter(self, row: int, lead: int) -> None:
        fall = self._table.series[row]
        fall["leader"], fall["state"] = lead, LEADS if row == lead else FOLLOWS
        if row == lead:
            self._report(row, None)

    def _is_part_of(self, lead: int, row: int) -> bool:
        series = self._table.series
        incident, fall = series[lead], series[row]
        accused, blamed = incident["at_fault"], fall["at_fault"]
        overlaps = fall["since"] <= incident["opened"]
        same = accused == blamed or (blamed != TASK and self._holds(lead, blamed))
        if incident["shadow"] or fall["shadow"]:
            return bool(same)
        if incident["measure"] == NO_SKILL != fall["measure"]:  # What never had skill explains no later fall.
            return bool(overlaps)
        is_whole = fall["kind"] <= MODEL and not self._falls.is_one_of_several(row)
        if is_whole and incident["kind"] > MODEL and not self._falls.dwarfs(row, lead, fall["edge"]):
            return True
        # A model that took over from the incident's own carries its fall on.
        lately = max((fall["since"] + fall["opened"]) // 2, fall["opened"] - 3 * HOUR)
        is_heir = series[accused]["last"] < lately or any(series["reference"][[row, blamed]] != [row, blamed])
        return bool(same or overlaps or (self._holds(lead, TASK) and (accused == TASK or is_heir)))

    def _recovered(self, lead: int) -> None:
        """The incident is over, unless a series that follows is still low. Then that one leads."""
        series, watch, followers = self._table.series, self._table.watch, self._followers(lead)
        accused, mended = int(series[lead]["at_fault"]), watch["now"] - watch["lag"]
        # An alert keeps its name, so `no_skill` and `drift` cannot take over from each other.
        guesses = series["measure"] == NO_SKILL
        followers = followers[guesses[followers] == guesses[lead]]
        low = self._falls.shortfalls(followers, series[lead]["edge"])
        if self._falls.is_one_of_several(accused) and self._holds(lead, accused):
            low = np.where(followers == accused, np.inf, 0)
        if len(low) and low.max() ** 2 > CLEAR**2 + 2 * np.log(len(low)):  # Among many, one is low by chance.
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

    def _followers(self, lead: int) -> Ints:
        return self._table.where(state=FOLLOWS, leader=lead)

    def _holds(self, lead: int, row: int) -> bool:
        return bool(self._table.series[row]["state"] != CALM and self._table.series[row]["leader"] == lead)
