"""What the shards' latest reports add up to."""

from collections import Counter
from dataclasses import fields, replace
from functools import reduce
from operator import add

import msgspec

from mccmon.base.time import NO_TIME, SECOND
from mccmon.cluster.messages import Reading, Standing
from mccmon.intake import SourceTotals
from mccmon.join.join import JoinStatus
from mccmon.snapshot import SourceState, TaskSnapshot
from mccmon.sources.batch import Progress
from mccmon.windows.delays import Delays

_LIVE_WITHIN = 30 * SECOND


class Standings(msgspec.Struct):
    shards: int
    latest: dict[int, Standing] = {}
    pending: dict[int, list[Reading]] = {}
    """By shard, its readings whose events some shard has yet to count."""
    counted: dict[int, Reading] = {}
    """By shard, its latest reading whose events are all counted."""

    def hear(self, standing: Standing) -> None:
        self.latest[standing.shard] = standing
        earlier = [
            each for each in self.pending.get(standing.shard, ()) if each.sent != standing.reading.sent
        ]
        self.pending[standing.shard] = [*earlier, standing.reading]

    def settle(self) -> None:
        if len(self.latest) < self.shards:
            return
        for shard, readings in self.pending.items():
            through = min(standing.received[shard] for standing in self.latest.values())
            while readings and readings[0].sent <= through:
                self.counted[shard] = readings.pop(0)

    @property
    def clock(self) -> int:
        """The slowest reader's."""
        return (
            min(each.clock for each in self.counted.values()) if len(self.counted) == self.shards else NO_TIME
        )

    def progress(self, wall: int) -> Progress:
        if any(standing.reading.progress is Progress.BLOCKED for standing in self.latest.values()):
            return Progress.BLOCKED
        live = all(each.progress is Progress.LIVE for each in self.counted.values())
        return Progress.LIVE if live and self.clock >= wall - _LIVE_WITHIN else Progress.BACKLOG

    def sources(self, names: list[str]) -> dict[str, SourceState]:
        def combined(states: list[SourceState]) -> SourceState:
            lags = [state.lag for state in states if state.lag is not None]
            return SourceState(
                sum(lags) if len(lags) == self.shards else None,
                next((state.problem for state in states if state.problem), None),
                dict(sum((Counter(state.incidents) for state in states), Counter())),
            )

        readings = [standing.reading for standing in self.latest.values()]
        return {name: combined([r.sources[name] for r in readings if name in r.sources]) for name in names}

    def complete(self, snapshot: TaskSnapshot) -> TaskSnapshot:
        """The leader's snapshot, with what only the shards know."""
        if not self.latest:
            return snapshot
        totals = dict(snapshot.sources)
        for reading in self.counted.values():
            totals |= {name: totals.get(name, SourceTotals()) + each for name, each in reading.totals.items()}
        by_time = sorted((r for each in self.counted.values() for r in each.rejections), key=lambda r: r.time)
        rejections = {(each.source, each.reason): each for each in by_time}
        return replace(
            snapshot,
            join=_added([standing.join for standing in self.latest.values()]),
            delays=reduce(add, (standing.delays for standing in self.latest.values()), Delays()),
            sources=totals,
            rejections=tuple(sorted(rejections.values(), key=lambda each: -each.time)),
        )


def _added(joins: list[JoinStatus]) -> JoinStatus:
    sums = {field.name: sum(getattr(join, field.name) or 0 for join in joins) for field in fields(JoinStatus)}
    oldest = min((join.oldest for join in joins if join.oldest is not None), default=None)
    return replace(JoinStatus(**sums), sample_ratio=min(join.sample_ratio for join in joins), oldest=oldest)
