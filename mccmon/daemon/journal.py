"""Tells the log what changed between a task's snapshots, at a limited rate."""

from collections.abc import Iterable

from mccmon.base.time import MINUTE, NO_TIME, iso
from mccmon.daemon.logs import task_log
from mccmon.snapshot import DaemonState, TaskSnapshot

_BETWEEN_REJECTIONS = MINUTE
_MOST_ALERTS = 20


class Journal:
    def __init__(self, first: TaskSnapshot, notes: Iterable[str]) -> None:
        self._log = task_log(first.name)
        for note in notes:
            self._log.info("%s", note)
        self._last = first
        self._troubles: dict[str, str] = {}
        self._rejected = {
            (source, reason): (count, NO_TIME)
            for source, totals in first.sources.items()
            for reason, count in totals.rejected.items()
        }

    def note(self, snapshot: TaskSnapshot, daemon: DaemonState) -> None:
        self._note_troubles(daemon)
        self._note_rejections(snapshot, daemon.taken)
        for notice in daemon.notices:
            if not (self._last.daemon and notice in self._last.daemon.notices):
                self._log.warning("%s", notice)
        if daemon.ready and not (self._last.daemon and self._last.daemon.ready):
            self._log.info(
                "Caught up, at %s messages.", f"{sum(t.messages for t in snapshot.sources.values()):,}"
            )
        if snapshot.join.sample_ratio < self._last.join.sample_ratio:
            self._log.warning("%s", snapshot.sampling_advice)
        if snapshot.contradiction_advice and not self._last.contradiction_advice:
            self._log.warning("%s", snapshot.contradiction_advice)
        if snapshot.reduced != self._last.reduced and snapshot.reduced:
            self._log.warning("%s", snapshot.memory_advice)
        if snapshot.alerts is not self._last.alerts:
            self._note_alerts(snapshot)
        self._last = snapshot

    def _note_troubles(self, daemon: DaemonState) -> None:
        troubles = {
            f"Reading {name}": state.problem for name, state in daemon.sources.items() if state.problem
        }
        if daemon.checkpoints and daemon.checkpoints.problem:
            troubles["Writing checkpoints"] = daemon.checkpoints.problem
        for problem in sorted({*troubles.values()} - {*self._troubles.values()}):
            self._log.error("%s", problem)
        for activity in sorted(self._troubles.keys() - troubles.keys()):
            self._log.info("%s works again.", activity)
        self._troubles = troubles

    def _note_rejections(self, snapshot: TaskSnapshot, now: int) -> None:
        for each in snapshot.rejections:
            total = snapshot.sources[each.source].rejected[each.reason]
            noted, noted_at = self._rejected.get((each.source, each.reason), (0, NO_TIME))
            if total > noted and now - noted_at >= _BETWEEN_REJECTIONS:
                self._rejected[each.source, each.reason] = total, now
                self._log.warning(
                    "Rejected %d (%s), such as %s: %s", total - noted, each.reason, each.place, each.detail
                )

    def _note_alerts(self, snapshot: TaskSnapshot) -> None:
        before, after = ({(a.name, a.model): a for a in s.alerts if a.firing} for s in (self._last, snapshot))
        for name, model in sorted(before.keys() ^ after.keys())[:_MOST_ALERTS]:
            subject = f"Alert {name} of model {model}" if model else f"Alert {name}"
            if alert := after.get((name, model)):
                self._log.warning(
                    "%s is firing since %s. %s", subject, iso(alert.changed or 0), alert.message
                )
            else:
                self._log.info("%s has resolved.", subject)
