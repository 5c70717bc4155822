"""Keeps a job running for each task, and swaps in new settings."""

import logging
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

from mccmon.base.errors import BadInput, Failure
from mccmon.base.time import wall_clock
from mccmon.daemon import memory
from mccmon.daemon.job import Job, Running, is_hung
from mccmon.settings.changes import CountedUnder, SettingsChange
from mccmon.settings.root import Settings
from mccmon.snapshot import Snapshot

log = logging.getLogger("mccmon")

_POLL_SECONDS = 0.05


class Supervisor:
    def __init__(self, settings: Settings, hire: Callable[[Settings, str], Running]) -> None:
        self.settings = settings
        self._hire = hire
        self._jobs: dict[str, Job] = {}
        """Other threads read it, so it is replaced and never changed."""
        self._reload_problem: str | None = None
        self._clock_step = wall_clock.step
        self._snapshot: Snapshot | None = None

    def start(self) -> None:
        self._restart(self.settings.tasks)

    def tend(self) -> None:
        """One task's failure leaves the others running. Once all have failed, this raises the first's."""
        errors = [job.worker.error or job.failure for job in self._jobs.values()]
        if errors[0] and all(errors):
            raise errors[0]
        for job in self._jobs.values():
            job.tend()
        memory.tend(self.settings)
        before, self._clock_step = self._clock_step, wall_clock.step
        if self._clock_step.number > before.number and (problem := self._clock_step.problem):
            log.warning("%s", problem)
        elif before.offset and not self._clock_step.offset:
            log.info("mccmon's time agrees with the system's again.")

    def stop(self) -> None:
        """End every task. Raises an error if one of them could not write its last checkpoint."""
        self._stop(self._jobs)

    def snapshot(self) -> Snapshot | None:
        """The same object until something changes. None until every task is restored. For any thread."""
        jobs, last = self._jobs.values(), self._snapshot
        if last is None and not (jobs and all(job.started for job in jobs)):
            return None
        # In this order, the figures are never older than the word that they have caught up.
        ready = bool(last and last.ready) or all(job.worker.ready for job in jobs)
        tasks = tuple(filter(None, (job.snapshot for job in jobs)))
        stopped = {job.name: why for job in jobs if (why := job.stoppage)}
        new = Snapshot(
            tasks, ready, stopped, self._reload_problem, self._clock_step, memory.bound(self.settings)
        )
        same_tasks = last is not None and [*map(id, last.tasks)] == [*map(id, tasks)]
        if last is None or not same_tasks or replace(last, tasks=()) != replace(new, tasks=()):
            self._snapshot = last = new
        return last

    def reload(self, load: Callable[[], Settings], interrupted: Callable[[], bool]) -> None:
        """Check new settings whole, then restart the tasks that they change and wait for those."""
        old = self.settings
        try:
            new = load()
            self._require_compatible(new)
            changed = [name for name in old.tasks | new.tasks if _share(old, name) != _share(new, name)]
            self._save(changed)
        except Failure as error:
            self._refuse(error)
            return
        try:
            self._swap(new, changed, interrupted)
        except Failure as error:
            with suppress(Failure):  # A task that fails on the old settings too is retried like any other.
                self._swap(old, changed, interrupted)
            self._refuse(error)
        else:
            self._reload_problem = None
            log.info("Settings reloaded.")

    def _refuse(self, error: Failure) -> None:
        self._reload_problem = str(error)
        log.error("The old settings stay in force. %s", error)

    def _working(self, names: Collection[str]) -> list[Job]:
        return [job for name, job in self._jobs.items() if name in names and not job.worker.error]

    def _save(self, names: Collection[str]) -> None:
        """A task that restarts keeps only what is stored, so it is not stopped unless it can store all."""
        for job in self._working(names):
            if is_hung(job.worker):
                raise _hung(job)
            job.worker.save()

    def _stop(self, names: Collection[str], may_fail: Collection[str] = ()) -> None:
        jobs = self._working(names)
        for job in jobs:
            job.worker.stop()
        while any(job.worker.is_alive() and not is_hung(job.worker) for job in jobs):
            time.sleep(_POLL_SECONDS)
        for job in jobs:
            if job.worker.is_alive() or (job.worker.error and job.name not in may_fail):
                raise job.worker.error or _hung(job)

    def _restart(self, names: Collection[str]) -> None:
        def job(name: str) -> Job:
            last = self._jobs[name].snapshot if name in self._jobs else None
            return Job(name, partial(self._hire, self.settings, name), last)

        memory.window_budget.total = self.settings.window_memory
        self._jobs = {name: job(name) if name in names else self._jobs[name] for name in self.settings.tasks}

    def _swap(self, settings: Settings, names: Collection[str], interrupted: Callable[[], bool]) -> None:
        """Raises the error of a task that cannot start, unless it was failing before."""
        failing = {name for name, job in self._jobs.items() if job.stoppage}
        self._stop(names, may_fail=failing)
        self.settings = settings
        self._restart(names)
        restarted = [job for name, job in self._jobs.items() if name in names]
        # A member of a cluster waits for as long as Kafka is down.
        while not (all(job.started for job in restarted) or interrupted()):
            time.sleep(_POLL_SECONDS)
        for job in restarted:
            if (error := job.worker.error) and job.name not in failing:
                raise error if isinstance(error, Failure) else Failure(f"Task {job.name}: {error!r}.")

    def _require_compatible(self, new: Settings) -> None:
        for key in ("listen", "state_dir", "cluster"):
            if getattr(new, key) != getattr(self.settings, key):
                raise BadInput(f"`{key}` cannot change while mccmon runs. Restart it instead.")
        for name in self.settings.tasks.keys() & new.tasks.keys():
            change = SettingsChange(CountedUnder.of(self.settings.tasks[name]), new.tasks[name])
            change.require_possible(name, in_cluster=bool(new.cluster.name))


def _share(settings: Settings, task: str) -> object:
    """The part of the settings that a task's worker goes by."""
    return (
        settings.tasks.get(task),
        settings.kafka,
        settings.schema_registry,
        settings.checkpoint_every,
        settings.window_memory,
    )


def _hung(job: Job) -> Failure:
    return Failure(f"Task {job.name} is hung, so it cannot write a checkpoint. Its last good one stands.")
