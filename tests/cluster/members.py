"""Members of a cluster, each a process of its own."""

import time
import uuid
from contextlib import ExitStack

from tests.parts.daemon import PATIENCE, Daemon


class Cluster(ExitStack):
    def __init__(self, broker, folder, task, shards=4, prelude=None):
        super().__init__()
        self.name, self.folder, self.members = uuid.uuid4().hex[:8], folder, []
        self.prelude = prelude
        cluster = {"shards": shards, "session_timeout": "4s"}
        self.settings = {
            "kafka": {"bootstrap_servers": broker.address},
            "cluster": cluster,
            "tasks": {"t": task},
        }

    def daemon(self, *flags):
        folder = self.folder / uuid.uuid4().hex[:8]
        daemon = Daemon(folder, "--cluster", self.name, *flags, settings=self.settings, prelude=self.prelude)
        return self.enter_context(daemon)

    def add(self, *flags):
        self.members.append(member := self.daemon(*flags))
        member.until(lambda _: True)
        return member

    def until(self, holds):
        """The one exporting member and its scrape, once `holds` is true of that."""
        deadline = time.monotonic() + PATIENCE
        while True:
            scrapes = [(member, member.metrics()) for member in self.members]
            exporting = [(member, metrics) for member, metrics in scrapes if metrics.all("mccmon_ready")]
            if len(exporting) == 1 and holds(exporting[0][1]):
                return exporting[0]
            logs = "\n".join(member.log for member in self.members)
            assert all(member.process.poll() is None for member in self.members), logs
            assert time.monotonic() < deadline, logs
            time.sleep(0.2)

    def caught_up(self, messages):
        return self.until(
            lambda m: m.total("mccmon_messages_total") >= messages and m.value("mccmon_caught_up")
        )
