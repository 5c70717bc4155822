"""Turns a backfill, which comes in no order of time, into a backlog, which does."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from typing import TypeAlias

from mccmon.base.time import DAY, NEVER, NO_TIME
from mccmon.daemon.feed import Delivery
from mccmon.events import Decoded, Events
from mccmon.order import by_arrival, stretches
from mccmon.sources.batch import Progress
from mccmon.state.dating import dated_runs
from mccmon.state.spill import Spill

_Pieces: TypeAlias = list[tuple[str, Events]]

_LONGEST_DELIVERY = 7 * DAY
"""Alerts are evaluated as time passes, so even a few events over a long time are much work."""
_PATIENCE_SECONDS = 30
"""How long history waits for a source that is down, before it is counted without its alerts."""


class Backfill:
    """It holds a backfill until all of it is read, and then merges it with the other sources by time."""

    def __init__(
        self, poll: Callable[[float], Delivery], open_spill: Callable[[], Spill] | None, clock: int = NO_TIME
    ) -> None:
        """With nowhere to spill, as in the demo, a backfill is handed on as it comes.

        No outcome is dated before the task's `clock`, where it would lose to the label that it corrects.
        """
        self.holding = False
        """Whether events have been read that are not yet handed on. No checkpoint may be written then."""
        self._poll, self._open_spill, self._clock = poll, open_spill, clock
        self._opened = ExitStack()
        self._filling: Spill | None = None
        self._stretches: Iterator[_Pieces] = iter(())
        self._next: _Pieces = []
        self._deliveries: Iterator[Delivery] = iter(())
        self._last_progress = time.monotonic()

    def poll(self, timeout: float) -> Delivery:
        was_holding = self.holding
        while (delivery := next(self._deliveries, None)) is None:
            self._deliveries = self._in_order(self._poll(timeout))
        return replace(delivery, ends_backfill=was_holding and not self.holding)

    def close(self) -> None:
        self._opened.close()

    def _in_order(self, delivery: Delivery) -> Iterator[Delivery]:
        if delivery.progress is not Progress.BLOCKED:
            self._last_progress = time.monotonic()
        if delivery.progress is Progress.BACKFILL and self._open_spill:
            self._hold(delivery.events, self._open_spill)
            yield _without_events(delivery)
        elif self.holding and delivery.watermark is not None:
            yield from self._merged(delivery, delivery.watermark)
        elif self.holding and time.monotonic() - self._last_progress > _PATIENCE_SECONDS:
            yield delivery
            for pieces in self._release(NEVER):
                yield Delivery(_untallied(pieces), Progress.BACKFILL, None, [], delivery.outages)
            self.holding = False
        else:
            yield delivery

    def _hold(self, pieces: _Pieces, open_spill: Callable[[], Spill]) -> None:
        for source, events in pieces:
            self._filling = self._filling or self._opened.enter_context(closing(open_spill()))
            self._filling.add(source, events)
            self.holding = True

    def _merged(self, delivery: Delivery, watermark: int) -> Iterator[Delivery]:
        """The history up to the watermark, with the delivery's own events each at its time."""
        streamed = [(source, by_arrival(events)) for source, events in delivery.events]
        for pieces in self._release(NEVER if delivery.progress is Progress.LIVE else watermark):
            until = min(watermark, max(int(events.arrival[-1]) for _, events in pieces))
            due, streamed = _cut(streamed, until)
            yield Delivery(_untallied(pieces + due), Progress.BACKLOG, until, [], delivery.outages)
        self.holding = bool(self._next)
        totals = _without_events(delivery).decoded
        yield replace(delivery, decoded=_untallied(streamed) + totals)

    def _release(self, until: int) -> Iterator[_Pieces]:
        if self._filling:
            runs, self._filling = dated_runs(self._filling, not_before=self._clock), None
            self._stretches = chain(self._stretches, stretches(runs))
        while stretch := self._next or next(self._stretches, []):
            start = min(int(events.arrival[0]) for _, events in stretch)
            due, self._next = _cut(stretch, min(until, start + _LONGEST_DELIVERY))
            if not due:
                return
            yield due
        self._opened.close()


def _cut(pieces: _Pieces, until: int) -> tuple[_Pieces, _Pieces]:
    """Of events in order of arrival: those up to that time, and the rest."""
    cuts = [(source, events, int(events.arrival.searchsorted(until, "right"))) for source, events in pieces]
    early = [(source, events[:cut]) for source, events, cut in cuts if cut]
    return early, [(source, events[cut:]) for source, events, cut in cuts if cut < len(events)]


def _without_events(delivery: Delivery) -> Delivery:
    """What is left has the sources' totals."""
    decoded = [(source, replace(each, events=Events.none())) for source, each in delivery.decoded]
    return replace(delivery, decoded=decoded)


def _untallied(pieces: _Pieces) -> list[tuple[str, Decoded]]:
    return [(source, Decoded(events, 0, 0, (), {})) for source, events in pieces]
