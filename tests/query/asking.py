"""Asks a task as the daemon would, and works out the same answer with pandas and scikit-learn."""

from dataclasses import replace
from urllib.parse import parse_qsl

import pandas as pd
from pytest import approx
from sklearn import metrics

from mccmon.query.answer import answer
from mccmon.query.gate import gate
from mccmon.query.question import GateQuestion, Question
from mccmon.snapshot import DaemonState
from mccmon.sources.batch import Progress

QUIET = {name: {"enabled": False} for name in ("drift", "no_skill", "prediction_shift", "stalled")}


def served(timeline):
    return replace(timeline.snapshot(), daemon=DaemonState(0, Progress.LIVE, True, {}, None))


def ask(timeline, parameters=""):
    return answer(served(timeline), Question.parse(parse_qsl(parameters)))


def decide(timeline, parameters="champion=old&challenger=new"):
    return gate(served(timeline), GateQuestion.parse(parse_qsl(parameters)))


def frame(rows):
    """The labelled flights, with a column for each period."""
    table = pd.DataFrame(rows).query("label != ''")
    time = pd.to_datetime(table.timestamp)
    day = time.dt.floor("D")
    starts = {"hour": time.dt.floor("h"), "day": day, "week": day - pd.to_timedelta(day.dt.day_of_week, "D")}
    return table.assign(**{name: start.dt.strftime("%Y-%m-%dT%H:%M:%SZ") for name, start in starts.items()})


def figures_of(actual, predicted):
    is_binary = {*actual, *predicted} <= {"0", "1"}
    how = {"pos_label": "1", "average": "binary"} if is_binary else {"average": "macro"}
    undefined = float("nan") if is_binary else 0
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        actual, predicted, zero_division=undefined, **how
    )
    mcc = metrics.matthews_corrcoef(actual, predicted) if len({*actual}) > 1 else float("nan")
    return [len(actual), mcc, metrics.accuracy_score(actual, predicted), precision, recall, f1]


def assert_agrees(records, table, by=()):
    """`records` are an answer's rows as flat dicts, in any types."""
    found = pd.DataFrame(records).set_index(["model", *by], drop=False)
    expected = dict(iter(table.groupby(["model", *by])))
    assert len(found) == len(expected) > 0
    for row in found.to_dict("records"):
        part = expected[tuple(row[name] for name in ("model", *by))]
        figures = [row[name] for name in ("pairs", "mcc", "accuracy", "precision", "recall", "f1")]
        figures = [float("nan" if value in (None, "") else value) for value in figures]
        assert figures == approx(figures_of(part.label, part.prediction), abs=1e-11, nan_ok=True)
