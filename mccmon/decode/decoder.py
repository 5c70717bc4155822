"""One source's messages or rows → events."""

from dataclasses import replace

import numpy as np

from mccmon.base.arrays import Bools, Floats, Ints
from mccmon.base.errors import BadInput
from mccmon.base.time import MINUTE, NO_TIME
from mccmon.decode.batches import BatchRows, classes_at, reaches, read_vectors, split_batches
from mccmon.decode.events import ABSENT, NO_ID, WITHDRAWN, Coded, Decoded, Events, Rejection
from mccmon.decode.flaws import Flaw, Verdicts
from mccmon.decode.hashing import Hashes, combine, hash_ids
from mccmon.decode.mapping import FieldFinder, Found
from mccmon.decode.names import Names, class_names, plain_names
from mccmon.decode.numbers import numbers
from mccmon.decode.times import Times
from mccmon.decode.values import INTEGER, LIST, MISSING, NULL, Values, read_only
from mccmon.settings.classes import BLANKS
from mccmon.settings.source import RegistrySettings, SourceSettings
from mccmon.settings.task import TaskSettings
from mccmon.sources.batch import Messages, Rows, Spans, Stream

_CLOCK_TOLERANCE = 5 * MINUTE
_FLOAT32 = np.finfo(np.float32)


class AmbiguousDates(BadInput):
    """No row so far shows whether the day or the month comes first. A later part of the file still may."""


class Decoder:
    def __init__(
        self, source: SourceSettings, task: TaskSettings, registry: RegistrySettings | None = None
    ) -> None:
        self._source = source
        self._task = task
        self._finder = FieldFinder(source, task, registry)
        longest = task.limits.name_length
        self._classes = class_names(task.classes, longest)
        self._models = plain_names(longest)
        self._slices = plain_names(longest, BLANKS - {"NA"})  # Namibia, and North America.
        self._times = Times(source)
        self._rows_are_named = any(other.fields.row for other in (source, *task.sources))
        self._last_time = NO_TIME

    def decode(self, part: Messages | Rows, now: int) -> Decoded:
        """Raises Unavailable while the schema registry is, and BadInput for a table that cannot be used."""
        verdicts = Verdicts(len(part), part.place)
        if isinstance(part, Rows):
            from mccmon.decode.needed import require_columns

            require_columns(part, self._finder, self._source, self._task)
        found = self._finder.find(part, verdicts)
        if self._source.score_threshold is not None:
            found.fields["prediction"] = _or_else(found.fields["prediction"], found.fields["score"])
        found, rows = split_batches(found, verdicts)
        events = self._events(found, rows, part, verdicts, now)
        rejections, ignored = verdicts.close()
        if rejections:
            events = _without_unused_names(events)
        malformed = part.malformed if isinstance(part, Rows) else ()
        if malformed:
            number, problem = malformed[0]
            place = Stream(part.file).place(number)
            rejections += (Rejection("malformed_row", len(malformed), place, problem),)
        return Decoded(events, len(part) + len(malformed), ignored, rejections, verdicts.faults)

    def close(self) -> None:
        self._finder.formats.close()

    def _events(
        self, found: Found, rows: BatchRows | None, part: Messages | Rows, verdicts: Verdicts, now: int
    ) -> Events:
        fields = found.fields
        if found.withdrawn is not None:
            # A deleted row's old content says nothing, and its old times are not when it was deleted.
            kept = ("model", "row", "timestamp")
            fields = {name: v if name in kept else v.only(~found.withdrawn) for name, v in fields.items()}
        predicted, score = self._predictions(fields, verdicts)
        actual = self._labels(fields["label"], found.withdrawn, verdicts)
        predicts, labels = predicted.codes >= 0, actual.codes != ABSENT
        if np.count_nonzero(neither := ~(predicts | labels)):
            verdicts.ignore(neither & (fields["label"].kind != MISSING))
            verdicts.reject(neither, Flaw.NO_CLASS, "the message")
        ids = self._ids(found, rows, ~(predicts & labels), verdicts)
        model = _names(self._models, fields["model"], "`model`", verdicts)
        slices = tuple(
            self._slice(name, values.only(predicts), verdicts)
            for name, values in zip(self._task.slices, found.slices, strict=True)
        )
        weight = _weights(fields["weight"], verdicts)
        time, label_time = self._own_times(fields, labels, part, verdicts, now)
        events = Events(ids, model, predicted, actual, time, label_time, time, score, weight, slices)
        if np.count_nonzero(verdicts.kept) < len(events):
            events = events[verdicts.kept.nonzero()[0]]
        return self._timed(events, part, verdicts, now)

    def _predictions(self, fields: dict[str, Values], verdicts: Verdicts) -> tuple[Coded, Floats]:
        values, vectors, threshold = (
            fields["prediction"],
            fields["probabilities"],
            self._source.score_threshold,
        )
        order = self._source.vector_classes
        score, unreadable = numbers(fields["score"])
        implied = []
        if values.holds(LIST):
            values, probability = read_vectors(values, order, threshold)
            implied.append(probability)
        if not vectors.absent:
            likeliest, probability = read_vectors(vectors, order, threshold, raw_scores=True)
            values = _or_else(values, likeliest)
            implied.append(probability)
        if threshold is not None:
            number = numbers(values)[0]
            for probability in implied:
                number[~np.isnan(probability)] = np.nan
            scored = np.flatnonzero(~np.isnan(number))
            values = values.replaced(
                scored, classes_at(reaches(number[scored], threshold).astype(np.int64), order)
            )
            implied.append(number)
        for probability in implied:
            score = np.where(np.isnan(score), probability, score)
        predicted = _names(self._classes, values, "`prediction`", verdicts)
        unreadable |= np.abs(score) > _FLOAT32.max
        verdicts.fault(unreadable, "bad_score")
        score[unreadable] = np.nan
        return predicted, score.astype(np.float32)

    def _labels(self, values: Values, withdrawn: Bools | None, verdicts: Verdicts) -> Coded:
        if values.holds(LIST):
            values = read_vectors(values, self._source.vector_classes, None)[0]
        actual = _names(self._classes, values, "`label`", verdicts)
        if withdrawn is not None:
            actual.codes[withdrawn] = WITHDRAWN
        return actual

    def _ids(self, found: Found, rows: BatchRows | None, needed: Bools, verdicts: Verdicts) -> Hashes:
        ids = np.zeros(len(needed), np.uint64)
        for index, values in enumerate(found.ids):
            hashes, flaws = hash_ids(values)
            verdicts.reject_flawed(flaws, "`id`")
            ids = combine(ids, hashes) if index else hashes
        if self._rows_are_named:
            position = np.zeros(len(ids), np.int64) if rows is None else rows.row * (rows.count > 1)
            hashes, flaws = hash_ids(_or_else(found.fields["row"], Values.numbers(INTEGER, position)))
            verdicts.reject_flawed(flaws, "`row`")
            ids = combine(ids, hashes)
        elif rows is not None and np.count_nonzero(shared := rows.count > 1):
            # The length is part of the id, so that a list of another length joins nothing.
            position = hash_ids(Values.numbers(INTEGER, rows.count << 32 | rows.row))[0]
            ids = np.where(shared, combine(ids, position), ids)
        verdicts.reject((ids == NO_ID) & needed, Flaw.NO_ID, "`id`")
        return ids

    def _slice(self, name: str, values: Values, verdicts: Verdicts) -> Coded:
        column = self._slices.read(values)
        if np.count_nonzero(flawed := column.codes < ABSENT):
            verdicts.reject(column.codes == -Flaw.NAME_TOO_LONG, Flaw.NAME_TOO_LONG, f"the slice `{name}`")
            verdicts.fault(flawed, "bad_slice")
            column.codes[flawed] = ABSENT
        return column

    def _own_times(
        self, fields: dict[str, Values], labels: Bools, part: Messages | Rows, verdicts: Verdicts, now: int
    ) -> list[Ints]:
        columns = {"timestamp": fields["timestamp"].only(verdicts.kept)}
        if not fields["label_timestamp"].absent:
            columns["label_timestamp"] = fields["label_timestamp"].only(labels & verdicts.kept)
        file = part.file if isinstance(part, Rows) else ""
        result = []
        for name, (times, flaws) in zip(columns, self._times.read(list(columns.values()), file), strict=True):
            if file and Flaw.AMBIGUOUS_DATE in flaws.tobytes():
                raise AmbiguousDates(
                    f"{file}: the dates in `{name}` do not settle whether the day or the month comes first. "
                    "Set `time_format`, such as %d/%m/%Y %H:%M or %m/%d/%Y %H:%M"
                )
            verdicts.reject_flawed(flaws, f"`{name}`")
            if np.count_nonzero(ahead := times > now + _CLOCK_TOLERANCE):
                verdicts.fault(ahead, "future_time")
                times[ahead] = NO_TIME
            result.append(times)
        time, label_time = result[0], result[-1]
        return [time, time if label_time is time else np.where(label_time == NO_TIME, time, label_time)]

    def _timed(self, events: Events, part: Messages | Rows, verdicts: Verdicts, now: int) -> Events:
        """With a time for those that name none, and their arrival."""
        time, label_time = events.time, events.label_time
        if np.count_nonzero(untimed := time == NO_TIME):
            given = np.full(len(time), part.time) if isinstance(part, Rows) else verdicts.of_kept(part.time)
            given = np.where(given > now + _CLOCK_TOLERANCE, now, given)
            if np.count_nonzero(given == NO_TIME):
                given = np.where(
                    given == NO_TIME, self._row_before(np.where(untimed, label_time, time)), given
                )
            time, label_time = (
                np.where(untimed, given, time),
                np.where(label_time == NO_TIME, given, label_time),
            )
        elif len(time):
            self._last_time = int(time[-1])
        if isinstance(part, Messages) and part.arrival is not None:
            arrival = verdicts.of_kept(part.arrival)
        else:
            arrival = np.where(events.predicted.codes >= 0, time, label_time)
        return replace(events, time=time, label_time=label_time, arrival=arrival)

    def _row_before(self, own: Ints) -> Ints:
        """For each row, the last time before it. Leading rows get the first time that follows."""
        known = own[own != NO_TIME]
        start = self._last_time if self._last_time != NO_TIME else known[0] if len(known) else 0
        if len(known):
            self._last_time = int(known[-1])
        return np.concatenate([[start], known])[(own != NO_TIME).cumsum() - (own != NO_TIME)]


def _or_else(values: Values, others: Values) -> Values:
    rows = np.flatnonzero((values.kind <= NULL) & others.present)
    return values.replaced(rows, others[rows]) if len(rows) else values


def _names(names: Names, values: Values, subject: str, verdicts: Verdicts) -> Coded:
    column = names.read(values)
    verdicts.reject_flawed(-column.codes, subject)
    return column


def _weights(values: Values, verdicts: Verdicts) -> Floats:
    if values.absent:
        return np.full(len(values), np.nan, np.float32)
    weight, unusable = numbers(values)
    unusable |= (weight < _FLOAT32.tiny) | (weight > _FLOAT32.max)
    verdicts.reject(unusable, Flaw.BAD_WEIGHT, "`weight`")
    return np.where(unusable, np.nan, weight).astype(np.float32)


def _without_unused_names(events: Events) -> Events:
    """So that a rejected message cannot take the place of a model or class."""

    def used(column: Coded) -> Coded:
        seen = np.zeros(len(column.names) + 2, np.bool_)
        seen[column.codes] = True  # The two negative codes land past the names.
        if (seen := seen[:-2]).all():
            return column
        names = [name for name, wanted in zip(column.names, seen.tolist(), strict=True) if wanted]
        return Coded(column.translate((seen.cumsum() - 1).tolist()), names)

    columns = {name: used(getattr(events, name)) for name in ("model", "predicted", "actual")}
    return replace(events, **columns, slices=tuple(map(used, events.slices)))


def warm_up() -> None:
    """Compile the kernels, or load them from the cache, ahead of the first message."""
    value = b'{"id": "a", "prediction": [0, 1], "timestamp": "2026-01-01T00:00:00Z"}'
    zero = np.zeros(1, np.int64)
    null, whole = Spans(zero, zero - 1), Spans(zero, zero + len(value))
    part = Messages(read_only(value), whole, null, null, zero, None, zero, zero, (Stream(""),))
    Decoder(SourceSettings(topic="warm-up"), TaskSettings()).decode(part, 0)
