"""A member under its supervisor on a real broker, in this process, so that its roles can be held up."""

import threading
import time
import uuid

import pytest
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from kafka.coordinator.consumer import ConsumerCoordinator

from mccmon.cluster import member
from mccmon.cluster.leader import Total
from mccmon.cluster.member import Member
from mccmon.cluster.shard import Shard
from mccmon.daemon import job, memory
from mccmon.daemon.supervisor import Supervisor
from mccmon.export.prometheus.render import render_metrics
from mccmon.settings.root import Settings
from tests.parts.daemon import PATIENCE, Metrics

SIZE = 4_000


def until(supervisor, holds):
    deadline = time.monotonic() + PATIENCE
    while not ((snapshot := supervisor.snapshot()) and holds(snapshot)):
        assert time.monotonic() < deadline
        supervisor.tend()
        time.sleep(0.05)
    return snapshot


@pytest.fixture(scope="module")
def supervisor(broker, tmp_path_factory):
    topic = broker.create_topic(partitions=2)
    pairs = [
        {"id": n, "model": n % 20, "prediction": n // 20 % 2, "label": n // 40 % 2, "city": n % 97}
        for n in range(SIZE)
    ]
    broker.produce(topic, pairs)
    settings = Settings(
        kafka={"bootstrap_servers": broker.address},
        cluster={"name": uuid.uuid4().hex, "shards": 2},
        state_dir=tmp_path_factory.mktemp("state"),
        window_memory="1MiB",
        tasks={"t": {"sources": [{"topic": topic}], "slices": ["city"]}},
    )
    before, supervisor = memory.window_budget.total, Supervisor(settings, Member)
    supervisor.start()
    until(supervisor, lambda snapshot: snapshot.ready)
    yield supervisor
    supervisor.stop()
    memory.window_budget.total = before


def test_past_its_window_memory_slices_go_and_whole_models_stay_exact(supervisor):
    snapshot = until(supervisor, lambda now: any(task.join.entries == SIZE for task in now.tasks))
    metrics = Metrics(render_metrics(snapshot).decode())
    assert metrics.value("mccmon_window_reduced", window="1h") == 1
    assert not metrics.all("mccmon_slice_pairs", window="1h")
    assert metrics.cells("1h", model="7") == {(a, p): SIZE / 80 for a in "01" for p in "01"}


@pytest.mark.parametrize(("role", "step"), [(Shard, "_report"), (Total, "advance")])
def test_it_is_hung_for_as_long_as_a_shard_or_the_leader_is(supervisor, monkeypatch, role, step):
    held, freed, work = threading.Event(), threading.Event(), getattr(role, step)
    monkeypatch.setattr(role, step, lambda *arguments: held.set() or (freed.wait() and work(*arguments)))
    assert held.wait(PATIENCE)
    # The other roles take a turn every second, so only the one that is held can be this late for good.
    monkeypatch.setattr(job, "HUNG_SECONDS", 2)
    try:
        assert until(supervisor, lambda snapshot: snapshot.stopped).stopped["t"].hung
    finally:
        freed.set()
    until(supervisor, lambda snapshot: snapshot.healthy)


def test_a_rebalance_that_outlasts_a_poll_is_finished(supervisor, monkeypatch):
    """Otherwise its heartbeats stay off, and it works on at shards that the group has given to another."""
    poll, assign, dealt = ConsumerCoordinator.poll, StickyPartitionAssignor.assign, threading.Event()

    def poll_after_new_metadata(coordinator, **options):
        monkeypatch.setattr(ConsumerCoordinator, "poll", poll)
        monkeypatch.setattr(coordinator, "_assignment_snapshot", {})
        return poll(coordinator, **options)

    def assign_slowly(*arguments):
        monkeypatch.setattr(StickyPartitionAssignor, "assign", assign)
        time.sleep(2 * member._POLL_SECONDS)
        return assign(*arguments)

    monkeypatch.setattr(Member, "_hold", lambda *_: dealt.set())
    monkeypatch.setattr(StickyPartitionAssignor, "assign", assign_slowly)
    monkeypatch.setattr(ConsumerCoordinator, "poll", poll_after_new_metadata)
    assert dealt.wait(PATIENCE)
