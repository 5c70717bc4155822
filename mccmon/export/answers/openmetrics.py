"""An answer by hour, day or week as OpenMetrics, for `promtool tsdb create-blocks-from openmetrics`.

The series are those of /metrics, with the window that is as long as the period. So the history shows in the
same panels.
"""

from datetime import datetime

from prometheus_client.openmetrics.exposition import generate_latest

from mccmon.base.time import SECOND, from_datetime
from mccmon.export.prometheus.series import Samples
from mccmon.query.document import Answer
from mccmon.query.question import PERIODS, BadQuestion, Question

_WINDOWS = {"hour": "1h", "day": "24h", "week": "7d"}


def require_series(question: Question) -> None:
    if not question.period or len(question.fields) > 1 or question.thresholds or question.errors:
        raise BadQuestion("format", "openmetrics needs `--by` hour, day or week, with at most one field")
    if question.selection.where:
        raise BadQuestion("format", "in openmetrics a filter would pass for the whole. Use `--by` for it")


def render_openmetrics(answer: Answer, now: int) -> bytes:
    """A sample stands at the end of its period. One that has not ended by `now` is left out."""
    (period,), fields = PERIODS.keys() & answer.by, [name for name in answer.by if name not in PERIODS]
    figures = ("mcc", "pairs") if fields else ("mcc", "mcc_lower", "mcc_upper", "pairs")
    samples = Samples()
    # The samples of one series must be together, and in order of time.
    for row in sorted(answer.rows, key=lambda row: (row.model, *(row.by[by] for by in (*fields, period)))):
        end = from_datetime(datetime.fromisoformat(row.by[period])) + PERIODS[period]
        of_slice = [each for name in fields for each in (name, row.by[name])]
        labels = answer.task, row.model, _WINDOWS[period], *of_slice
        for figure in figures if end <= now else ():
            if (value := getattr(row, figure)) is not None:
                name = figure.replace("mcc", "mcc_adjusted") if row.adjusted else figure
                samples.add(f"slice_{name}" if fields else name, labels, value, end // SECOND)
    return generate_latest(samples)  # type: ignore[no-untyped-call, no-any-return, unused-ignore]
