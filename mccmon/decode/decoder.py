"""One source's messages or rows → events."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mccmon.base.arrays import Bools
from mccmon.decode.fields.batches import set_vectors_apart, split_batches
from mccmon.decode.fields.conventions import Conventions, Learned
from mccmon.decode.fields.ids import Ids
from mccmon.decode.fields.measures import Amounts, scores
from mccmon.decode.fields.names import class_names, model_names, slice_values
from mccmon.decode.fields.predictions import choose, choose_predictions, may_be_confidence, score_over_class
from mccmon.decode.fields.timing import Timing
from mccmon.decode.paths.mapping import FieldFinder
from mccmon.decode.paths.needed import require_columns
from mccmon.decode.rejects import RejectReason, Rejects
from mccmon.decode.values.column import MISSING, Values, read_only
from mccmon.events import ABSENT, NO_ID, WITHDRAWN, Coded, Decoded, Events, Rejection
from mccmon.settings.classes import class_name
from mccmon.settings.source import Fields, SourceSettings
from mccmon.settings.task import TaskSettings
from mccmon.sources.batch import Messages, Rows, Spans, Stream
from mccmon.sources.schema import SchemaRegistry

# A deleted row's old content says nothing, and its old label's time is not when it was deleted.
_FIELDS_OF_A_DELETE = ("model", "row", "timestamp")


class Decoder:
    """Finds the fields of each message by the source's paths, then reads each as what it stands for."""

    def __init__(
        self,
        source: SourceSettings,
        task: TaskSettings,
        registry: SchemaRegistry | None = None,
        learned: Learned | None = None,
    ) -> None:
        """`learned` is what `conventions` had learned from the messages before, in an earlier run."""
        self.conventions = Conventions(learned)
        self._source = source
        self._task = task
        self._finder = FieldFinder(source, task, registry)
        longest = task.limits.name_length
        self._classes = class_names(task)
        self._models = model_names(longest)
        self._slices = slice_values(longest)
        self._ids = Ids(any(other.fields.row for other in (source, *task.sources)), self.conventions)
        self._amounts = Amounts(source.decimal_mark, self.conventions)
        self._timing = Timing(source, self.conventions)

    def undo_point(self) -> Callable[[], None]:
        """A call that makes the decoder forget whatever it decodes from now on."""
        before = self.conventions.learned, self._timing.last_time

        def undo() -> None:
            self.conventions.learned, self._timing.last_time = before

        return undo

    def decode(self, part: Messages | Rows, now: int) -> Decoded:
        """Raises Unavailable while the schema registry is, and BadInput for a table that cannot be used."""
        malformed: tuple[Rejection, ...] = ()
        if isinstance(part, Rows):
            require_columns(part, self._finder, self._source, self._task)
            for number, problem in part.malformed[:1]:
                place = Stream(part.name).place(number)
                malformed = (Rejection("malformed_row", len(part.malformed), place, problem),)
        rejects = Rejects(len(part), part.place)
        self.conventions.begin(part)
        events = self._events(part, rejects, now)
        rejections, ignored = rejects.close()
        if np.count_nonzero(rejects.kept) < len(events):
            events = _without_unused_names(events[rejects.kept.nonzero()[0]])
        read = len(part) + sum(rejection.count for rejection in malformed)
        return Decoded(events, read, ignored, rejections + malformed, rejects.faults)

    def _events(self, part: Messages | Rows, rejects: Rejects, now: int) -> Events:
        """One row for each row of `rejects`, kept or not."""
        found = self._finder.find(part, rejects)
        set_vectors_apart(found, self._source.lists, self.conventions, rejects)
        if self._source.score_threshold is not None:
            scored = found.fields["score"].only(~found.fields["probabilities"].present)
            found.fields["prediction"] = found.fields["prediction"].or_else(scored)
        found, rows = split_batches(found, rejects)
        fields = found.fields
        if found.withdrawn is not None:
            fields = {
                n: v if n in _FIELDS_OF_A_DELETE else v.only(~found.withdrawn) for n, v in fields.items()
            }
        fields["prediction"] = self._judged(fields, rejects)
        chosen = choose_predictions(fields, self._source)
        predicted = self._classes.read(chosen.values)
        rejects.reject_marked(-predicted.codes, "`prediction`")
        actual = self._labels(fields["label"], found.withdrawn, rejects)
        predicts, labels = predicted.codes >= 0, actual.codes != ABSENT
        if np.count_nonzero(neither := ~(predicts | labels)):
            rejects.ignore(neither & (fields["label"].kind != MISSING))  # The label is not known yet.
            rejects.reject(neither, RejectReason.NO_CLASS, "the message")
        ids = self._ids.read(found, rows, rejects)
        if np.count_nonzero(alone := (ids == NO_ID) & (~(predicts & labels) | self._source.repeats)):
            unlabelled = ~labels & (fields["label"].kind != MISSING)
            rejects.reject(alone & unlabelled, RejectReason.NO_LABEL, "`label`")
            rejects.reject(alone, RejectReason.NO_ID, "`id`")
        model = self._models.read(fields["model"])
        rejects.reject_marked(-model.codes, "`model`")
        named_slices = zip(self._task.slices, found.slices, strict=True)
        slices = tuple(self._slice(name, values.only(predicts), rejects) for name, values in named_slices)
        weight = self._amounts.weights(fields["weight"].only(rejects.kept), rejects)
        times = {"timestamp": fields["timestamp"].only(rejects.kept)}
        if not fields["label_timestamp"].absent:
            times["label_timestamp"] = fields["label_timestamp"].only(labels & rejects.kept)
        when = self._timing.read(times, predicts, part, rejects, now)
        score = scores(fields["score"], chosen.score, rejects)
        texts = self._ids.texts(found, rows) if self._task.examples else None
        return Events(ids, model, predicted, actual, *when, score, weight, slices, texts)

    def _judged(self, fields: dict[str, Values], rejects: Rejects) -> Values:
        """The predictions, with the score in place of the class where the threshold is to judge that."""
        source, prediction, score = self._source, fields["prediction"], fields["score"]
        named = source.fields.model_fields_set & {"prediction", "score"}
        # Where only `prediction` is named, a field that happens to be called `score` may mean anything.
        if source.score_threshold is None or named == {"prediction"} or score.absent:
            return prediction
        judged = score_over_class(fields)
        if not named and len(rows := np.flatnonzero(may_be_confidence(score, source.score_threshold))):
            stated, negative = self._classes.read(prediction[rows]), (source.classes_by_position or "0")[0]
            is_negative = [name == class_name(negative, self._task.classes) for name in stated.names]
            rows = rows[np.isin(stated.codes, np.flatnonzero(is_negative))]
            return judged.marked(rows[~fields["probabilities"].present[rows]], RejectReason.AMBIGUOUS_SCORE)
        return judged

    def _labels(self, values: Values, withdrawn: Bools | None, rejects: Rejects) -> Coded:
        actual = self._classes.read(choose(values, self._source.classes_by_position, None).values)
        rejects.reject_marked(-actual.codes, "`label`")
        if withdrawn is not None:
            actual.codes[withdrawn] = WITHDRAWN
        return actual

    def _slice(self, name: str, values: Values, rejects: Rejects) -> Coded:
        edges = self._task.bands.get(name)
        column = self._amounts.bands(values, name, edges) if edges else self._slices.read(values)
        if np.count_nonzero(unusable := column.codes < ABSENT):
            rejects.reject(
                column.codes == -RejectReason.NAME_TOO_LONG, RejectReason.NAME_TOO_LONG, f"the slice `{name}`"
            )
            rejects.fault(unusable, "bad_slice")
            column.codes[unusable] = ABSENT
        return column


def _without_unused_names(events: Events) -> Events:
    """So that a skipped message cannot take the place of a model or class."""
    model, predicted, actual, *slices = map(
        Coded.pruned, (events.model, events.predicted, events.actual, *events.slices)
    )
    return replace(events, model=model, predicted=predicted, actual=actual, slices=tuple(slices))


def warm_up() -> None:
    """Compile the kernels, or load them from the cache, ahead of the first message."""
    value, headers = b'{"id": "a", "prediction": [0, 1]}', b"\2\2a\2b"
    zeros = np.zeros(2, np.int64)
    whole_and_cut, end = np.array([len(value), 1]), zeros + len(value)
    spans = Spans(zeros, whole_and_cut), Spans(zeros, zeros - 1), Spans(end, zeros + len(headers))
    part = Messages(read_only(value + headers), *spans, zeros, None, zeros, zeros, (Stream(""),))
    Decoder(SourceSettings(topic="warm-up", fields=Fields(weight="id")), TaskSettings()).decode(part, 0)
