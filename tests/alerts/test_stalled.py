import numpy as np

from mccmon.base.time import DAY, HOUR, MINUTE
from tests.timeline import Timeline, bulk, moment

START = moment("00:00")
QUIET = {"drift": {"enabled": False}, "prediction_shift": {"enabled": False}}


def minutes(first_day, last_day):
    return START + np.arange(int(first_day * 1440), int(last_day * 1440)) * MINUTE


def traffic(prediction_times, outcome_times):
    predictions = bulk(prediction_times, prediction_times, np.zeros(len(prediction_times)))
    return predictions, bulk(outcome_times, outcome_times, actual=np.zeros(len(outcome_times)))


def test_it_fires_when_outcomes_stop_and_resolves_when_they_resume():
    task = Timeline(**QUIET)
    task.feed(*traffic(minutes(0, 2.5), minutes(0, 2)), size=500)
    task.task.evaluate()
    assert task.alert("stalled").message.startswith("No outcomes since 2026-03-02T23:59:00Z")
    task.feed(*traffic(minutes(2.5, 3), minutes(2.5, 3)), size=500)
    times = [change.time for change in task.snapshot().alert_history]
    assert times == [START + 2 * DAY + 14 * MINUTE, START + 2 * DAY + 12 * HOUR]


def test_a_stall_shorter_than_the_time_between_looks_is_in_the_history():
    task = Timeline(**QUIET)
    times = np.delete(minutes(0, 3), np.s_[2_885:2_915])
    task.feed(*traffic(times, times))
    assert task.history() == [("stalled", "", "firing"), ("stalled", "", "resolved")]


def test_nightly_labels_and_office_hours_are_no_stall():
    task = Timeline(**QUIET)
    office = minutes(0, 5)[(minutes(0, 5) - START) % DAY < 8 * HOUR]
    nightly = minutes(0, 5)[(minutes(0, 5) - START) % DAY < 30 * MINUTE]
    task.feed(*traffic(office, nightly), size=300)
    assert task.history() == []


def test_one_outage_does_not_become_a_usual_gap():
    task = Timeline(**QUIET)
    times = np.concatenate((minutes(0, 16), minutes(17, 18)))[::3]
    task.feed(*traffic(times, times), size=5_000)
    task.wait(times[-1] + HOUR)
    assert task.alert("stalled").firing


def test_a_fixed_patience_needs_no_learning():
    task = Timeline(stalled={"after": "5m"})
    task.feed(*traffic(minutes(0, 0.002), minutes(0, 0.002)))
    task.wait("00:07")
    assert task.alert("stalled").firing


def test_a_data_gap_fires_for_a_day_and_through_a_restart():
    task = Timeline()
    task.wait("10:00")
    task.task.lose("Offsets 5 to 9 were gone.", until=moment("11:00"), found=moment("12:00"))
    task.restart()
    task.wait("12:00")
    assert (task.alert("data_gap").state, task.alert("data_gap").message) == (
        "firing",
        "Offsets 5 to 9 were gone.",
    )
    task.wait(moment("12:00") + DAY)
    assert task.alert("data_gap").state == "ok"
