import numpy as np
import pytest

from mccmon.alerts.schedule import Schedule
from mccmon.base.time import HOUR
from mccmon.settings.task import TaskSettings


@pytest.mark.parametrize(("events_an_hour", "hours"), [(10_000, 1), (200, 3), (10, 6)])
def test_without_thresholds_a_backlog_is_evaluated_less_often_the_fewer_its_events(events_an_hour, hours):
    schedule = Schedule(TaskSettings())
    schedule.counted(0, now=0)
    coming = np.arange(0, 24 * HOUR, HOUR // events_an_hour)
    assert schedule.next_evaluation(0, coming, []) == hours * HOUR
