"""Real workers on scripted readers and stores: what one task's trouble means for it and for the others."""

import threading
import time
from collections import defaultdict

import pytest

from mccmon.base.errors import Failure, Unavailable
from mccmon.base.time import DAY, SECOND, SteadyClock, wall_clock
from mccmon.daemon import job, rewind, worker
from mccmon.daemon.supervisor import Supervisor
from mccmon.daemon.worker import Worker
from mccmon.export.prometheus.render import render_metrics
from mccmon.export.status.render import render_status
from mccmon.settings.root import Settings
from mccmon.sources.batch import Batch, Progress
from mccmon.task import Task
from tests.parts.daemon import Metrics


class Outside:
    """One task's reader and store, which misbehave on request."""

    def __init__(self):
        self.error, self.full, self.workers, self.ahead = None, False, 0, 0
        self.answering = threading.Event()
        self.answering.set()
        self.stored = {}

    def poll(self, timeout):
        time.sleep(0.01)
        self.answering.wait()
        if self.error:
            raise self.error
        ahead, self.ahead = self.ahead, 0
        return Batch((), {}, Progress.LIVE, wall_clock() + ahead, ())

    def load(self):
        self.workers += 1
        if self.stored is None:
            raise Failure("The state is damaged.")
        return self.stored

    def commit(self, changes):
        if self.full:
            raise Unavailable("The disk is full.")
        self.stored = {key: value for key, value in (self.stored | dict(changes)).items() if value}

    def checkpointed(self, positions):
        pass

    def close(self):
        pass


def settings(**of_b):
    source = {"sources": [{"file": "unread"}], "join": {"max_memory": "1MiB"}}
    return Settings.model_validate({"checkpoint_every": "1h", "tasks": {"a": source, "b": source | of_b}})


class Running:
    def __init__(self):
        self.outside = outside = defaultdict(Outside)
        self.supervisor = Supervisor(
            settings(),
            lambda now, name: Worker(now, name, lambda: outside[name], lambda *_: {"x": outside[name]}),
        )

    def until(self, holds):
        deadline = time.monotonic() + 60
        while not ((snapshot := self.supervisor.snapshot()) and holds(snapshot)):
            assert time.monotonic() < deadline
            self.supervisor.tend()
            time.sleep(0.01)
        return snapshot

    def by_task(self, metric):
        metrics = Metrics(render_metrics(self.supervisor.snapshot()).decode())
        return {sample.labels["task"]: sample.value for sample in metrics.all(metric)}


@pytest.fixture
def running(monkeypatch):
    monkeypatch.setattr(job, "FIRST_RETRY_SECONDS", 0.05)
    running = Running()
    running.supervisor.start()
    running.until(lambda snapshot: snapshot.ready)
    yield running
    for each in running.outside.values():
        each.full, each.error = False, None
        each.answering.set()
    running.supervisor.stop()


def test_it_is_ready_only_once_the_figures_that_it_shows_have_caught_up(monkeypatch):
    evaluating, go_on = threading.Barrier(3, timeout=60), threading.Event()
    monkeypatch.setattr(Task, "evaluate", lambda _: go_on.is_set() or (evaluating.wait(), go_on.wait(60)))
    running = Running()
    running.supervisor.start()
    try:
        evaluating.wait()
        assert not running.supervisor.snapshot().ready
    finally:
        go_on.set()
        running.supervisor.stop()


def test_a_task_that_fails_leaves_the_others_running_and_comes_back_by_itself(running):
    running.outside["b"].error = KeyError("hunter2")
    snapshot = running.until(lambda _: running.outside["b"].workers > 2)
    assert not snapshot.healthy
    assert running.by_task("mccmon_task_up") == running.by_task("mccmon_caught_up") == {"a": 1, "b": 0}
    assert b"KeyError" in render_status(snapshot)
    assert b"hunter2" not in render_status(snapshot)

    running.outside["b"].error = None
    running.until(lambda snapshot: snapshot.healthy)
    assert running.outside["a"].workers == 1


def test_once_every_task_has_failed_the_process_ends(running):
    for each in running.outside.values():
        each.error = Failure("The password is wrong.")
    with pytest.raises(Failure, match="password"):
        running.until(lambda _: False)


def test_a_hung_task_is_neither_healthy_nor_caught_up_and_does_not_hold_up_the_end(running, monkeypatch):
    monkeypatch.setattr(job, "HUNG_SECONDS", 1)
    running.outside["b"].answering.clear()
    snapshot = running.until(lambda snapshot: [*snapshot.stopped] == ["b"])
    assert snapshot.stopped["b"].hung
    assert running.by_task("mccmon_caught_up")["b"] == 0
    with pytest.raises(Failure, match="b is hung"):
        running.supervisor.stop()
    monkeypatch.undo()


def test_a_reload_is_refused_while_the_counts_cannot_be_saved(running):
    running.outside["b"].full = True
    running.supervisor.reload(lambda: settings(windows=["5m"]), lambda: False)
    assert "The disk is full" in running.supervisor.snapshot().reload_problem
    assert (running.outside["b"].workers, running.supervisor.settings) == (1, settings())

    running.outside["b"].full = False
    running.supervisor.reload(lambda: settings(windows=["5m"]), lambda: False)
    assert running.supervisor.snapshot().reload_problem is None
    assert (running.outside["a"].workers, running.outside["b"].workers) == (1, 2)


@pytest.mark.parametrize("is_starting", [False, True])
def test_a_task_that_was_failing_does_not_veto_a_reload(running, monkeypatch, is_starting):
    broken, load, tried_again = running.outside["b"], running.outside["b"].load, threading.Event()

    def load_slowly_once():
        if not tried_again.is_set():
            tried_again.set()
            threading.current_thread()._stopping.wait(60 if is_starting else 0)
        return load()

    monkeypatch.setattr(broken, "load", load_slowly_once)
    broken.error, broken.stored = Failure("The disk is gone."), None
    running.until(lambda _: tried_again.is_set())
    running.supervisor.reload(lambda: settings(windows=["5m"]), lambda: False)
    snapshot = running.until(lambda snapshot: "b" in snapshot.stopped)
    assert (snapshot.reload_problem, running.supervisor.settings) == (None, settings(windows=["5m"]))


def test_a_last_checkpoint_that_fails_is_a_failure(running):
    running.outside["b"].full = True
    with pytest.raises(Failure, match="Task b cannot save"):
        running.supervisor.stop()


def test_a_task_that_was_led_ahead_of_the_wall_clock_comes_back_to_it(running, caplog, monkeypatch):
    monkeypatch.setattr(rewind, "LASTING_STEP", 0)
    running.outside["b"].ahead = DAY
    running.until(lambda _: "is set back" in caplog.text)
    snapshot = running.until(
        lambda snapshot: snapshot.tasks[1].daemon.taken > caplog.records[0].created * 1e6
    )
    assert snapshot.healthy
    assert snapshot.tasks[1].view.now <= wall_clock()


def test_a_step_of_the_clock_is_shown_and_empties_nothing(running, monkeypatch, caplog):
    system = wall_clock._system
    monkeypatch.setattr(wall_clock, "step", wall_clock.step)
    with monkeypatch.context() as machine:
        machine.setattr(wall_clock, "_system", lambda: system() + DAY)
        snapshot = running.until(lambda _: "has stepped 24h ahead" in caplog.text)
        assert Metrics(render_metrics(snapshot).decode()).value("mccmon_clock_steps_total") == 1
        assert b"has stepped 24h ahead" in render_status(snapshot)
        later = running.until(lambda now: now.tasks[0].view.now > snapshot.tasks[0].view.now)
    assert later.tasks[0].view.now < system() + SECOND


@pytest.mark.parametrize("lasts", [False, True])
def test_a_start_before_the_stored_time_changes_nothing_unless_that_lasts(running, monkeypatch, lasts):
    def b():
        return running.supervisor.snapshot().tasks[1]

    running.supervisor.stop()
    counted_up_to = b().view.now
    with monkeypatch.context() as machine:
        machine.setattr(worker, "wall_clock", SteadyClock(lambda: wall_clock() - 2 * DAY, wall_clock))
        for each in running.outside.values():
            each.answering.clear()
        running.supervisor.start()
        running.until(lambda _: running.by_task("mccmon_source_up").get("b") == 0)
        assert running.by_task("mccmon_caught_up")["b"] == 0
        assert b"Nothing is counted until the clock is right" in render_status(running.supervisor.snapshot())
        assert b().view.now >= counted_up_to
        if lasts:
            machine.setattr(rewind, "LASTING_STEP", 0)
            running.until(lambda _: b().view.now < counted_up_to - DAY)
    for each in running.outside.values():
        each.answering.set()
    running.until(lambda _: running.by_task("mccmon_caught_up")["b"] == 1)
