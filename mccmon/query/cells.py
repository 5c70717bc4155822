"""Finds the cells that a question is about: in the history, or else in the remembered ids."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mccmon.base.arrays import Bools, Ints, Records
from mccmon.base.text import listing
from mccmon.base.time import DAY, HOUR, MINUTE, NEVER, NO_TIME, iso, spell_duration
from mccmon.join.records import CODES, NONE, Changes
from mccmon.query.question import BadQuestion, Selection, comparable, period_start
from mccmon.snapshot import TaskSnapshot
from mccmon.stats.estimate import NO_SCORE
from mccmon.windows.pages import MODELS, SCORES, Codebook, slice_subject
from mccmon.windows.tally import CELL, SKIP, Tally, select

_MOST_ROWS_READ = 20_000_000
_MOST_ROWS_HELD = 1_000_000
"""These limits hold in a daemon, which has other work to do. A question about files has none."""
_ROWS_WORTH_THEIR_HOURS = 100_000
"""Up to this many, hours are read where days would do, since they show whether pairs share their fate."""
_QUICK_TO_RECALL = 2_000_000
_BUCKETS = (60, 60, 12)
"""Remembered ids are split into so many buckets of time for the same purpose, with 0, 1 or 2 fields."""


@dataclass
class QueryCells:
    """CELL rows whose `value` and `facet` are the codes of the first and the second column to group by.

    Their bucket is the time at which it starts. Silence has been counted as pairs.
    """

    book: Codebook
    """Its models and classes begin with those of the snapshot, so that the codes agree."""
    start: int
    end: int
    rows: Records = field(default_factory=lambda: np.empty(0, CELL))
    values: list[Sequence[str]] = field(default_factory=list)
    """For each field to group by, the names of its codes."""
    notes: list[str] = field(default_factory=list)

    @property
    def shown_range(self) -> tuple[str | None, str | None]:
        return iso(self.start) if self.start > NO_TIME else None, iso(self.end) if self.end < NEVER else None


class CellReader:
    def __init__(self, task: TaskSnapshot, selection: Selection, fields: Sequence[str] = ()) -> None:
        """`fields` are those to group by."""
        self._task, self._view, self._selection, self._fields = task, task.view, selection, fields
        self._slices = slices = task.view.settings.slices
        for parameter, names in (("by", fields), ("where", selection.where)):
            if unknown := [name for name in names if name not in slices]:
                raise BadQuestion(
                    parameter,
                    f'"{unknown[0][:100]}" is not among this task\'s slices ({", ".join(slices) or "none"}). '
                    "Add it to `slices`, or ask files, where any column serves",
                )

    def cells(
        self, period: int | None = None, scores: bool = False, partly_by_day: bool = False
    ) -> QueryCells:
        """With `scores`, the score's bin is the last column to group by.

        `partly_by_day` takes whole days where the hours of `period` are no longer kept.
        """
        involved = {*self._fields, *self._selection.where}
        if len(involved) + scores > 1 or self._ids_are_better():
            return self._from_ids(period, scores)
        subject = SCORES if scores else next(map(slice_subject, involved), MODELS)
        return self._from_history(subject, period == HOUR, partly_by_day)

    @cached_property
    def _needs_predictions(self) -> bool:
        """Predictions add to the work, and matter only to adjustment, immature labels and silence."""
        view = self._view
        return bool(view.coverage.selective or view.diagnosis.maturity or view.settings.outcomes.default)

    def _ids_are_better(self) -> bool:
        """The ids know each prediction's time to the microsecond, but all of them have to be read."""
        task, (start, end) = self._task, self._selection.span(self._view.now)
        if (
            not task.remembered
            or task.remembered.is_sampled
            or NO_TIME < task.remembered.whole_after >= start
        ):
            return False
        cuts_an_hour = any(NO_TIME < time < NEVER and time % HOUR for time in (start, end))
        return task.daemon is None or (cuts_an_hour and task.remembered.length <= _QUICK_TO_RECALL)

    def begin(self) -> QueryCells:
        """An empty result that covers as much of the range as has settled."""
        view, after = self._view, self._view.settings.outcomes.settle_after
        found = QueryCells(Codebook(view.names.models, view.names.classes), *self._selection.span(view.now))
        if after and found.end > view.now - after:
            found.end = max(view.now - after, NO_TIME)
            found.notes.append(
                f"Predictions of the last {spell_duration(after)} have yet to settle, and are left out."
            )
        if any(start < found.end and end > found.start for start, end in self._task.blind_spans):
            found.notes.append("Predictions whose outcomes may have been lost in an outage are left out.")
        return found

    def recall(self, found: QueryCells, parameter: str, predictions: bool) -> Iterator[Changes]:
        """The selection's remembered pairs, and if asked its predictions. It notes what they lack."""
        if (remembered := self._task.remembered) is None:
            raise BadQuestion(
                parameter,
                "this needs the remembered ids, which in a cluster are spread over the shards. Ask about one "
                "field at a time, or ask files",
            )
        if remembered.whole_after > NO_TIME and remembered.whole_after >= found.start:
            found.notes.append(
                "This comes from the remembered ids, which lack some pairs up to "
                f"{iso(remembered.whole_after)}: those that had no id, or have been forgotten."
            )
        if remembered.is_sampled:
            found.notes.append("This comes from a sample of the ids. For all, raise `join.max_memory`.")
        where = [
            (
                self._slices.index(name),
                self._allowed(name, self._view.names.slice_values[self._slices.index(name)]),
            )
            for name in self._selection.where
        ]
        for changes in remembered.recall(
            self._wanted_models(found.book), found.start, found.end, predictions
        ):
            kept = self._outside_outages(changes.records["predicted_at"], 1)
            for column, allowed in where:
                kept &= allowed.take(changes.slices[:, column])
            yield changes if kept.all() else Changes(select(changes.records, kept), changes.slices[kept])

    def finish(self, found: QueryCells, rows: Records) -> QueryCells:
        """Take these rows, one for each cell, except those with a name that is newer than the snapshot."""
        classes = len(found.book.classes)
        kept = (
            (rows["count"] > 0)
            & (rows["predicted"] < classes)
            & ((rows["actual"] < classes) | (rows["actual"] == NONE))
        )
        for column, names in zip(("value", "facet"), found.values, strict=False):
            kept &= rows[column] < len(names)
        found.rows = self._task.silence.with_silence(select(rows, kept))[0]
        self._note_unknown_values(found)
        return found

    def _step(self, found: QueryCells, buckets: int) -> int:
        """The length of a bucket, for about this many over what the range holds."""
        start = max(found.start, self._task.join.oldest or NO_TIME)
        return max((min(found.end, self._view.now) - start) // buckets, MINUTE)

    def _from_ids(self, period: int | None, scores: bool) -> QueryCells:
        found, view, tally = self.begin(), self._view, Tally()
        columns = [self._slices.index(name) for name in self._fields]
        found.values = [view.names.slice_values[column] for column in columns]
        buckets = _BUCKETS[len(columns) + scores]
        step = max(period // min(buckets, 24), HOUR) if period else self._step(found, buckets)
        for changes in self.recall(
            found, "where" if self._selection.where else "by", self._needs_predictions
        ):
            codes = [changes.slices[:, column] for column in columns]
            if scores:
                codes.append(np.where((bins := changes.records["score"]) == NO_SCORE, np.uint16(NONE), bins))
            rows, times = as_cells(changes.records, *codes), changes.records["predicted_at"]
            lacks_a_value = (rows["value"] == NONE) | (rows["facet"] == NONE)
            tally.add(rows, np.where(lacks_a_value, SKIP, period_start(times, step)))
            self._refuse_past(len(tally.rows), _MOST_ROWS_HELD)
        self._note_late_subjects(found, map(slice_subject, {*self._fields, *self._selection.where}))
        return self.finish(found, tally.rows)

    def _from_history(self, subject: str, hourly: bool, partly_by_day: bool) -> QueryCells:
        found, history, names = self.begin(), self._task.counts_history, self._view.names
        field = next(iter({*self._fields, *self._selection.where}), None)
        values = names.slice_values[self._slices.index(field)] if field else ()
        found.book = book = Codebook(names.models, names.classes, values)
        found.values = [book.values for _ in self._fields]
        self._fit_to_history(found, subject, hourly and not partly_by_day)

        pages = history.pages(subject, found.start, found.end, hourly=True)
        if not hourly and sum(page.length for page in pages) > _ROWS_WORTH_THEIR_HOURS:
            pages = history.pages(subject, found.start, found.end, hourly=False)
        self._refuse_past(length := sum(page.length for page in pages), _MOST_ROWS_READ)
        tally = Tally(slots=1 << min(length, _MOST_ROWS_HELD // 2).bit_length() + 1)
        for step, rows in history.read(subject, pages, book):
            times = rows["bucket"] * HOUR
            kept = (times >= found.start) & (times < found.end)
            kept &= self._outside_outages(times, step)
            if not self._needs_predictions:
                kept &= rows["actual"] != NONE
            if self._selection.models:
                kept &= self._wanted_models(book).take(rows["model"])
            if field and field in self._selection.where:
                kept &= self._allowed(field, book.values).take(rows["value"])
                rows["value"] *= bool(self._fields)
            tally.add(rows, np.where(kept, times, SKIP))
            self._refuse_past(len(tally.rows), _MOST_ROWS_HELD)
        return self.finish(found, tally.rows)

    def _fit_to_history(self, found: QueryCells, subject: str, hourly: bool) -> None:
        """Cut the range to what is kept, and widen it to whole hours, or whole days where only those are."""
        extent = self._task.counts_history.extent
        kept_from = extent.first_day(subject, hourly) * DAY
        if max(found.start, extent.oldest_day * DAY) < kept_from:
            found.start = kept_from
            found.notes.append(
                f"These counts are kept by {'hour' if hourly else 'day'} only from {iso(kept_from)} on, "
                "so the answer covers part of the range."
            )
        asked, first_hour = (found.start, found.end), extent.first_day(subject, hourly=True) * DAY
        start_step, end_step = (HOUR if time >= first_hour else DAY for time in asked)
        if found.start > NO_TIME:
            found.start -= found.start % start_step
        if NO_TIME < found.end < NEVER:
            settled = self._view.now - (self._view.settings.outcomes.settle_after or -NEVER)
            found.end = min(found.end + -found.end % end_step, settled - settled % end_step)
        if (found.start, found.end) != asked:
            start, end = found.shown_range
            found.notes.append(
                f"Counts are kept by whole hours or days, so the answer covers {start or 'the start'} "
                f"to {end or 'now'}."
            )
        self._note_late_subjects(found, [subject])

    def _note_late_subjects(self, found: QueryCells, subjects: Iterable[str]) -> None:
        whole_after = self._task.counts_history.extent.whole_after
        since = max((whole_after.get(subject, NO_TIME) for subject in subjects), default=NO_TIME)
        if since > NO_TIME and since >= found.start:
            found.notes.append(
                f"These counts are whole only after {iso(since)}, so the answer covers part of the range."
            )

    def _wanted_models(self, book: Codebook) -> Bools:
        wanted = np.zeros(CODES, bool)
        wanted[: len(book.models)] = not self._selection.models
        wanted[[book.models.index(name) for name in self._selection.models if name in book.models]] = True
        return wanted

    def _allowed(self, field: str, values: Sequence[str]) -> Bools:
        allowed, wanted = np.zeros(CODES, bool), self._selection.where[field]
        allowed[[code for code, name in enumerate(values) if comparable(name) in wanted]] = True
        return allowed

    def _note_unknown_values(self, found: QueryCells) -> None:
        for name, wanted in self._selection.where.items():
            values = {*self._view.names.slice_values[self._slices.index(name)], *found.book.values} - {""}
            if unknown := sorted(wanted - {*map(comparable, values)}):
                known = listing(sorted(values, key=lambda value: (value.startswith("__"), value)), 20)
                found.notes.append(f'"{name}" has no value "{unknown[0][:200]}". Its values are: {known}.')

    def _outside_outages(self, times: Ints, length: int) -> Bools:
        kept = np.ones(len(times), bool)
        for start, end in self._task.blind_spans:
            kept &= (times + length <= start) | (times > end)
        return kept

    def _refuse_past(self, rows: int, most: int) -> None:
        if rows > most and self._task.daemon:
            raise BadQuestion(
                "from",
                f"the answer takes over {most:,} cells. Ask for a shorter range, one model or fewer fields",
            )


def as_cells(changes: Records, value: Ints | int = 0, facet: Ints | int = 0) -> Records:
    """A CELL row for each CHANGE record, without a bucket."""
    rows = np.empty(len(changes), CELL)
    for name in ("model", "actual", "predicted", "weight"):
        rows[name] = changes[name]
    rows["count"], rows["square"], rows["value"], rows["facet"] = 1, changes["weight"] ** 2, value, facet
    return rows


def has_times(task: TaskSnapshot) -> bool:
    """A replay of files without times runs at the time 0."""
    return bool(task.daemon or task.view.now)


def require_times(task: TaskSnapshot, selection: Selection, period: int | None = None) -> None:
    needs = {"by": period, "from": selection.start.time > NO_TIME, "to": selection.end.time < NEVER}
    if not has_times(task) and (parameter := next(filter(needs.get, needs), None)):
        raise BadQuestion(parameter, "the predictions have no times. Name their column as the timestamp")


def require_known(models: Sequence[str], known: Sequence[str], parameter: str) -> None:
    if unknown := [name for name in models if name not in known]:
        others = listing(sorted(filter(None, known)), 20) or "none yet"
        raise BadQuestion(parameter, f'there is no model "{unknown[0][:200]}". The models are: {others}')
