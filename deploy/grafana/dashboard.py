"""The source of dashboard.json. `python -m deploy.grafana.dashboard` writes it."""

from collections.abc import Iterator
from pathlib import Path

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync, VariableRefresh, VariableSort

from deploy.grafana.panels import DATA_SOURCE, chart, line, listing, matrix, number, timeline

FILE = Path(__file__).with_suffix(".json")

# Grafana's own escaping lets a double quote through. Its `regex` format in a raw string keeps any name as
# text, except one with a backtick, which the variables therefore do not offer.
JOB = "job=~`${job:regex}`"
TASK = f"{JOB}, task=~`${{task:regex}}`"
MODEL = f"{TASK}, model=~`${{model:regex}}`"
WINDOW = "window=~`${window:regex}`"
IN_WINDOW = f"{MODEL}, {WINDOW}"

STATES = {
    "no_data": "text",
    "learning": "blue",
    "ok": "green",
    "unsure": "yellow",
    "pending": "orange",
    "firing": "red",
}
TO_MODEL = dashboard.DashboardLink("Show this model below").url(
    "/d/mccmon?${__url_time_range}&${datasource:queryparam}&${job:queryparam}&${window:queryparam}"
    "&var-task=${__data.fields.task:percentencode}&var-model=${__data.fields.model:percentencode}"
)


def one(name: str, matchers: str = IN_WINDOW, by: str = "") -> str:
    """A family as the copy with the newest clock has it, so that all the figures come from one process.

    `max` meets a single series, and only drops the labels that would break a line when the copy changes.
    """
    newest = f"topk by (task) (1, mccmon_clock_timestamp_seconds{{{JOB}}})"
    return f"max by ({by}) (mccmon_{name}{{{matchers}}} and on (task, instance) {newest})"


def each(name: str) -> str:
    """A family as every process has it."""
    return f"mccmon_{name}{{{TASK}}}"


def per_second(name: str) -> str:
    """A crash sets a total back to its checkpoint. rate() would take that for a reset to 0, and spike."""
    return f"clamp_min(deriv({each(name)}[$__rate_interval]), 0)"


def interval(name: str, matchers: str, by: str = "") -> dict[str, str]:
    return {
        "MCC": one(name, matchers, by),
        **{end: one(f"{name}_{end}", matchers, by) for end in ("lower", "upper")},
    }


def interval_chart(title: str, queries: dict[str, str], span: int):
    return (
        chart(title, queries, "none", span)
        .with_override(*line("blue", [], ["MCC"]))
        .with_override(*line("blue", [2, 4], ["lower", "upper"]))
    )


def fleet() -> Iterator:
    firing, tasks = f"alert:mccmon_alert_firing:held{{{JOB}}}", f"task:mccmon_expected:timestamp{{{JOB}}}"
    down = f"{tasks} unless on (task) mccmon_ready{{{JOB}}}"
    for title, counted in {"Alerts firing": firing, "Tasks down": down}.items():
        panel = number(title, f"count({counted}) or 0 * count({tasks})", bad_from=1)
        yield panel.no_value("Load mccmon's rules")
    yield number("Models", f"count({one('pairs', f'{JOB}, window=`all`', 'task, model')})")
    yield number("Furthest behind", f"max(mccmon_clock_lag_seconds{{{JOB}}})", "s", bad_from=300)

    by, matchers = "task, model", f"{JOB}, {WINDOW}"
    columns = interval("mcc", matchers, by) | {"pairs": one("pairs", matchers, by)}
    yield (
        listing("Models, worst first", by, columns)
        .description("Those of every task that has the chosen window. Without two classes there is no MCC.")
        .data_links([TO_MODEL])
    )
    by = "task, model, alert, severity"
    since = f"min by ({by}) (mccmon_alert_since_timestamp_seconds{{{JOB}}})"
    yield listing("Firing now", by, {"minutes": f"round((time() - {since}) / 60)"}).data_links([TO_MODEL])
    yield chart(
        "MCC of the task's models", {"{{model}}": one("mcc", f"{TASK}, {WINDOW}", "model")}, "none", 24
    )


def model() -> Iterator:
    lines = interval("mcc", IN_WINDOW) | {"adjusted": one("mcc_adjusted"), "estimated": one("mcc_estimated")}
    thresholds = {"threshold of {{alert}}": one("alert_threshold", MODEL, "alert")}
    yield (
        interval_chart("MCC and its 95% interval", lines | thresholds, span=16)
        .with_override(*line("purple", [], ["adjusted"]))
        .with_override(*line("yellow", [], ["estimated"]))
        .with_override(*line("red", [10, 10], [*lines], mode="exclude"))
        .description(
            "Adjusted: corrected for labels that favour a predicted class. "
            "Estimated: what the scores lead one to expect, before any label."
        )
    )
    cells = matrix("Confusion matrix", "actual", "predicted", one("confusion", by="actual, predicted"))
    yield cells.description("Past 20 classes, only the 20 largest errors.")

    its = f"{TASK}, model=~`${{model:regex}}|`"  # An alert about the whole task has no model.
    states = (one("alert_state", f"{its}, state=`{state}`", "alert") for state in STATES)
    places = " or ".join(f"{place} * {state}" for place, state in enumerate(states))
    yield timeline("Alerts", {"{{alert}}": places}, STATES)
    by = "slice, slice_value"
    columns = {"MCC": one("slice_mcc", by=by), "pairs": one("slice_pairs", by=by)}
    yield listing("Slices, worst first", by, columns, span=8)
    correct, actual, predicted = (
        one(f"class_{name}", by="class") for name in ("correct", "actual", "predicted")
    )
    shares = {"recall": f"{correct} / ({actual} > 0)", "precision": f"{correct} / ({predicted} > 0)"}
    yield listing("Classes, worst first", "class", shares | {"pairs": actual}, span=8)

    yield chart("In the window", {"pairs": one("pairs"), "predictions": one("predictions")})
    coverage = one("label_coverage_ratio", MODEL, "predicted")
    yield chart("Predictions with an outcome", {"predicted {{predicted}}": coverage}, "percentunit").min(0)
    difference = interval("mcc_difference", f"{TASK}, {WINDOW}")
    yield interval_chart("Challenger minus champion", difference, span=8).no_value(
        "The task has no `compare`"
    )


def pipeline() -> Iterator:
    source = "{{source}} at {{instance}}"
    yield chart("Messages read", {source: per_second("messages_total")}, "cps")
    rejected = {f"{{{{reason}}}}: {source}": per_second("messages_rejected_total")}
    yield chart("Messages rejected", rejected, "cps").no_value("None")
    yield chart("Messages not yet read", {source: each("source_lag_messages")})

    yield chart("Clock behind by", {"{{instance}}": each("clock_lag_seconds")}, "s")
    age = f"time() - {each('checkpoint_timestamp_seconds')}"
    yield chart("Age of the last checkpoint", {"{{instance}}": age}, "s")
    delays = f"rate({each('label_delay_seconds_bucket')}[1h])"
    quantiles = {
        f"{name} at {{{{instance}}}}": f"histogram_quantile({share}, {delays})"
        for name, share in {"median": 0.5, "99%": 0.99}.items()
    }
    yield chart("From prediction to outcome, over an hour", quantiles, "s")

    yield chart("Waiting for a partner", {"{{kind}} at {{instance}}": each("join_waiting")}, span=6)
    join = {
        "memory used at {{instance}}": f"{each('join_memory_bytes')} / {each('join_max_memory_bytes')}",
        "ids kept at {{instance}}": each("join_sample_ratio"),
    }
    yield chart("The join", join, "percentunit", span=6).description(
        "When memory is full, fewer ids are kept. MCC stays unbiased, and its interval widens."
    )
    cpu = f"rate(process_cpu_seconds_total{{{JOB}}}[$__rate_interval])"
    yield chart("CPU", {"{{instance}}": cpu}, "percentunit", span=6)
    yield chart("Memory", {"{{instance}}": f"process_resident_memory_bytes{{{JOB}}}"}, "bytes", span=6)


def variable(label: str, matchers: str = "", family: str = "pairs") -> dashboard.QueryVariable:
    selector = ", ".join(filter(None, (matchers, f'{label}!~".*`.*"')))
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(DATA_SOURCE)
        .query(f"label_values(mccmon_{family}{{{selector}}}, {label})")
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.NATURAL_ASC)
        .allow_custom_value(False)
    )


def render() -> str:
    board = (
        dashboard.Dashboard("mccmon")
        .uid("mccmon")
        .description("Whether production classifiers have got worse.")
        .tags(["mccmon"])
        .time("now-1h", "now")
        .refresh("10s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(variable("job", family="ready"))
        .with_variable(variable("task", JOB, family="ready"))
        .with_variable(variable("model", TASK))
        .with_variable(variable("window", TASK))
    )
    rows = {"Fleet": fleet(), "Model $model over $window": model(), "Pipeline of $task": pipeline()}
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    for place, panel in enumerate(built.panels, 1):
        panel.id_val = place
    return JSONEncoder(sort_keys=True, indent=2).encode(built) + "\n"


if __name__ == "__main__":
    FILE.write_text(render())
