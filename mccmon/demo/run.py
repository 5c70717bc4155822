"""The real daemon on simulated traffic, with a running commentary."""

from mccmon.base.time import SECOND, iso
from mccmon.daemon.logs import configure_logs
from mccmon.daemon.run import supervise
from mccmon.daemon.supervisor import Supervisor
from mccmon.daemon.worker import Worker
from mccmon.demo.reader import SimulatedReader
from mccmon.demo.traffic import BREAKS_AFTER, BROKEN_COUNTRY, BROKEN_MODEL, TOPICS
from mccmon.export.server import Server
from mccmon.settings.root import LogSettings, Settings
from mccmon.settings.task import TaskSettings
from mccmon.snapshot import Snapshot

TASK = "fraud"
TASK_SETTINGS = {
    "sources": [{"topic": topic} for topic in TOPICS],
    "slices": ["country"],
    "windows": ["5m", "1h", "24h", "7d"],
    "compare": ["v1", "v2"],
    "alerts": [{"name": "low", "below": 0.65, "severity": "critical"}],
}


def run_demo(listen: str) -> None:
    # Built without a look at the environment, whose settings are meant for `mccmon run`.
    settings = Settings(
        log=LogSettings(level="error"),
        tasks={TASK: TaskSettings.model_validate(TASK_SETTINGS)},
    )
    configure_logs(settings.log)
    supervisor = Supervisor(
        settings, lambda current, name: Worker(current, name, None, lambda *_: {"demo": SimulatedReader()})
    )
    with Server(listen, supervisor.snapshot) as server:
        print(f"Status page: {server.url}/\nMetrics:     {server.url}/metrics\n", flush=True)
        print("Loading two weeks of simulated payments. A first start also compiles for a while.", flush=True)
        commentary = _Commentary()
        supervise(supervisor, lambda: settings, lambda: commentary.note(supervisor.snapshot()))


class _Commentary:
    """Prints each alert once, as it fires or resolves."""

    def __init__(self) -> None:
        self._told: set[object] | None = None

    def note(self, snapshot: Snapshot | None) -> None:
        if not snapshot or not snapshot.ready:
            return
        history = snapshot.tasks[0].alert_history
        if self._told is None:
            print(
                f"Live. Within {BREAKS_AFTER // SECOND} s the model {BROKEN_MODEL} starts guessing for "
                f"country={BROKEN_COUNTRY}, and recovers some minutes later. Ctrl-C ends the demo.\n",
                flush=True,
            )
        else:
            for change in (change for change in history if change not in self._told):
                event = f"Alert {change.alert} is {'firing' if change.firing else 'resolved'}"
                print(f"{iso(change.time)} {event} for {change.model}. {change.message}", flush=True)
        self._told = set(history)
