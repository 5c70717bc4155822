"""Lets the learned alerts, which are a quarter of a replay's work, trail the counting on the second core."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import call
from queue import SimpleQueue
from typing import Any

from mccmon.alerts.alert import Transition
from mccmon.alerts.learned import Learned
from mccmon.base.second_core import meanwhile
from mccmon.windows.counts import TaskCounts

_Step = Callable[[], None]


class TrailingLearned(Learned):
    def __init__(self, counts: TaskCounts, tell: Callable[[Transition], None]) -> None:
        super().__init__(counts, lambda change: self._tell_by(partial(tell, change)))
        self._learn_by: Callable[[_Step], None] = call
        self._tell_by: Callable[[_Step], None] = call

    def observe(self, *arguments: Any, **keywords: Any) -> None:
        self._learn_by(partial(super().observe, *arguments, **keywords))

    def wait(self, *arguments: Any, **keywords: Any) -> None:
        self._learn_by(partial(super().wait, *arguments, **keywords))

    @contextmanager
    def trailing(self) -> Iterator[None]:
        """For one batch, since the next may change the names' codes. What it finds is told at the end."""
        steps, findings = SimpleQueue[_Step | None](), list[_Step]()
        self._learn_by, self._tell_by = steps.put, findings.append
        with meanwhile(lambda: [step() for step in iter(steps.get, None)], lambda: steps.put(None)) as done:
            yield
        self._learn_by = self._tell_by = call
        done.result()
        for tell in findings:
            tell()
