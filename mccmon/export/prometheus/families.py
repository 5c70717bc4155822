"""Every metric family at /metrics. docs/metrics.md is generated from this table.

To add one, declare it here and yield its values in model_series.py, alert_series.py or pipeline_series.py.
"""

from typing import Literal, NamedTuple


class Family(NamedTuple):
    name: str
    kind: Literal["gauge", "counter", "histogram"]
    labels: tuple[str, ...]
    meaning: str


def _gauge(name: str, labels: str, meaning: str) -> Family:
    return Family(f"mccmon_{name}", "gauge", ("task", *labels.split()), meaning)


def _counter(name: str, labels: str, meaning: str) -> Family:
    return _gauge(name, labels, meaning)._replace(kind="counter")


def _with_interval(name: str, labels: str, meaning: str) -> tuple[Family, ...]:
    return (
        _gauge(name, labels, meaning),
        _gauge(f"{name}_lower", labels, f"The lower end of the 95% interval of mccmon_{name}."),
        _gauge(f"{name}_upper", labels, f"The upper end of the 95% interval of mccmon_{name}."),
    )


_WINDOW = "model window"
_SLICE = "model window slice slice_value"
_ALERT = "model alert severity"
_COMPARISON = "champion challenger window"

# fmt: off
SECTIONS: dict[str, tuple[Family, ...]] = {
    "Models": (
        *_with_interval("mcc", _WINDOW, "The Matthews correlation coefficient of the window's pairs."),
        _gauge("pairs", _WINDOW, "Pairs in the window, each counted once whatever its weight."),
        _gauge("finding", f"{_WINDOW} finding", "1 while this finding withholds the window's MCC."),
        _gauge("predictions", _WINDOW, "Predictions made in a time window, labelled or not."),
        _gauge("chi_square", _WINDOW, "Pearson's chi-square of the confusion matrix."),
        _gauge("confusion", f"{_WINDOW} actual predicted",
               "Cells of the confusion matrix; past 20 classes, the 20 largest errors."),
        _gauge("class_actual", f"{_WINDOW} class", "Pairs whose outcome is this class."),
        _gauge("class_predicted", f"{_WINDOW} class", "Pairs whose prediction is this class."),
        _gauge("class_correct", f"{_WINDOW} class", "Pairs whose prediction and outcome are this class."),
        _gauge("slice_mcc", _SLICE, "MCC of the pairs with this slice value."),
        _gauge("slice_mcc_adjusted", _SLICE, "Adjusted MCC of a slice value, where labels are selective."),
        _gauge("slice_pairs", _SLICE, "Pairs with this slice value."),
        *_with_interval("mcc_difference", _COMPARISON, "The challenger's MCC minus the champion's."),
        _gauge("compared_pairs", _COMPARISON, "Labelled ids that both models predicted."),
    ),
    "Late and selective labels": (
        *_with_interval("mcc_adjusted", _WINDOW,
                        "MCC with each predicted class scaled up to its share of all predictions."),
        _gauge("labels_selective", "model",
               "1 if coverage differs by predicted class or score, so that alerts judge the adjusted MCC."),
        _gauge("mcc_estimated", _WINDOW, "The MCC that the scores lead one to expect. Two classes only."),
        _gauge("label_coverage_ratio", "model predicted",
               "The share of all predictions of this class that have an outcome."),
        Family("mccmon_label_delay_seconds", "histogram", ("task",),
               "The time from a prediction to its first outcome."),
        *_with_interval("provisional_mcc", "model", "MCC of the predictions that have yet to settle."),
        _gauge("provisional_mcc_estimated", "model", "The MCC that their scores lead one to expect."),
        _gauge("provisional_pairs", "model", "Pairs that have yet to settle."),
    ),
    "Alerts": (
        _gauge("alert_firing", _ALERT, "1 while the alert fires, else 0."),
        _gauge("alert_info", f"{_ALERT} window message",
               "1 while the alert fires, with the window it judges and what it said when it began."),
        _gauge("alert_since_timestamp_seconds", _ALERT, "When a firing alert began."),
        _gauge("alert_threshold", _ALERT, "The MCC, or the rule's other metric, that the model must keep."),
        _gauge("alert_value", _ALERT, "The value that the alert judges: that of its worst slice or class."),
        _gauge("alert_state", f"{_ALERT} state",
               "1 for the present state: no_data, learning, ok, unsure, pending or firing."),
        _gauge("alert_learning_ratio", _ALERT, "How far a learning alert has come, from 0 to 1."),
        _gauge("drift_normal_mcc", "model", "The MCC that drift takes as this model's normal."),
        _gauge("drift_dispersion", "model", "How many times more the errors vary than chance explains."),
    ),
    "Sources": (
        _counter("messages_total", "source", "Messages read. All other figures already include them."),
        _counter("messages_rejected_total", "source reason", "Messages that could not be used."),
        _counter("messages_ignored_total", "source", "Messages passed over on purpose."),
        _counter("message_faults_total", "source reason", "Faults in messages that were used nevertheless."),
        _gauge("source_up", "source", "1 if the source can be read, else 0."),
        _gauge("source_lag_messages", "source", "Messages not yet read."),
        _counter("source_incidents_total", "source kind", "What befell the source, such as a data_gap."),
    ),
    "The join": (
        _gauge("join_waiting", "kind", "Predictions or outcomes without a partner."),
        _gauge("join_sample_ratio", "", "The share of ids kept."),
        _gauge("join_entries", "", "Remembered ids, one for each model."),
        _gauge("join_memory_bytes", "", "The memory that they take."),
        _gauge("join_max_memory_bytes", "", "The setting join.max_memory."),
        _gauge("join_reach_seconds", "", "The age of the oldest remembered event."),
        _gauge("join_horizon_seconds", "", "The setting join.horizon."),
        _gauge("join_horizon_needed_seconds", "", "The delay within which 99.9% of outcomes have come."),
        _counter("join_repeats_total", "", "Events that were already known."),
        _counter("join_corrections_total", "", "Outcomes that changed a label."),
        _counter("join_contradictions_total", "", "Outcomes that differed from a newer label, and so lost."),
        _counter("join_unsampled_total", "", "Events passed over because their id is not in the sample."),
        _counter("join_forgotten_total", "", "Entries forgotten because memory was full."),
    ),
    "The daemon": (
        _gauge("ready", "", "1 once the task has caught up since the start."),
        _gauge("caught_up", "", "1 while the task is caught up, 0 in a backlog or while it is blocked."),
        _gauge("clock_timestamp_seconds", "", "The task's clock, at which its windows end."),
        _gauge("clock_lag_seconds", "", "How far that is behind the wall clock."),
        _gauge("snapshot_timestamp_seconds", "", "When these figures were taken, by the wall clock."),
        _counter("checkpoints_total", "", "Checkpoints written."),
        _counter("checkpoint_failures_total", "", "Checkpoints that could not be written."),
        _gauge("checkpoint_failing", "", "1 if the last checkpoint failed, else 0."),
        _gauge("checkpoint_timestamp_seconds", "", "When the last checkpoint was written."),
        _gauge("checkpoint_duration_seconds", "", "How long it took."),
        _gauge("series_dropped", "", "Series left out to keep within limits.series."),
        _gauge("window_reduced", "window", "1 if the window has given up detail for want of memory."),
        _gauge("task_up", "", "0 while the task has failed or is hung, else 1."),
        Family("mccmon_healthy", "gauge", (), "0 while any task has failed or is hung, else 1."),
        Family("mccmon_memory_bound_bytes", "gauge", (), "The memory that the process stays under."),
        Family("mccmon_clock_steps_total", "counter", (), "Steps of the system's clock."),
        Family("mccmon_clock_offset_seconds", "gauge", (), "The size of a step that is not yet believed."),
        Family("mccmon_reload_successful", "gauge", (), "0 if the last reload of settings failed, else 1."),
        Family("mccmon_build_info", "gauge", ("version",), "Always 1."),
    ),
}
# fmt: on

FAMILIES = {family.name.removeprefix("mccmon_"): family for each in SECTIONS.values() for family in each}
"""By name, less the prefix."""
