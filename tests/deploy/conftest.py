"""The whole chain on real parts: Kafka, a pair of mccmons, Prometheus, Alertmanager and a receiver."""

import itertools
import time
from contextlib import ExitStack

import pytest

from tests.parts.daemon import Daemon
from tests.parts.prometheus import Alertmanager, Prometheus, Receiver


class Chain:
    """`champion` is always right but for one id in ten. The model named `challenger` is as `send` says."""

    challenger = 'v2 (β+) "new" it\'s C:\\models\\$1.*|x'

    def __init__(self, stack, broker, folder):
        self._broker, self._ids = broker, itertools.count()
        self.topic = broker.create_topic(partitions=2)
        task = {
            "sources": [{"topic": self.topic}],
            "slices": ["country"],
            "windows": ["1h", "last_200"],
            "compare": ["champion", self.challenger],
            "alerts": [{"name": "low", "window": "last_200", "below": 0.5, "severity": "critical"}],
        }
        settings = {"kafka": {"bootstrap_servers": broker.address}, "tasks": {"fraud": task}}
        self.pair = [Daemon(folder / name, settings=settings) for name in "ab"]
        self.receiver = stack.enter_context(Receiver())
        alertmanager = stack.enter_context(Alertmanager(folder / "alertmanager", self.receiver))
        targets = [daemon.address for daemon in self.pair]
        self.prometheus = stack.enter_context(Prometheus(folder / "prometheus", targets, alertmanager))
        for daemon in self.pair:  # In turn, so that only the first may have to compile.
            stack.enter_context(daemon).caught_up(0)
        self.prometheus.until("sum(mccmon_caught_up) == 2")

    def send(self, ids, wrong_in_ten):
        now, events = time.time(), []
        for number in itertools.islice(self._ids, ids):
            label, tenth = number % 2, number // 2 % 10
            for model, wrong in (("champion", 1), (self.challenger, wrong_in_ten)):
                predicted = label ^ (tenth < wrong)
                fields = {"prediction": predicted, "score": 0.1 + 0.8 * predicted, "country": "NL"}
                events.append({"id": number, "model": model, "timestamp": now - 5, **fields})
            events.append({"id": number, "label": label, "timestamp": now})
        self._broker.produce(self.topic, events, partition=0)

    def send_junk(self):
        self._broker.produce(self.topic, ['{"id":'], partition=1)


@pytest.fixture(scope="module")
def chain(broker, tmp_path_factory):
    with ExitStack() as stack:
        yield Chain(stack, broker, tmp_path_factory.mktemp("chain"))
