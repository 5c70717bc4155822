"""What a shard has sent to the others and received from them, and whether it is too far ahead to read on."""

import msgspec

from mccmon.base.time import NEVER, NO_TIME
from mccmon.cluster.messages import Mark

LEAD = 8
"""The rounds by which a shard may run ahead. This bounds the events topic, and what the leader holds back."""


class Rounds(msgspec.Struct):
    sent: int
    received: list[int]
    """By sender."""
    acknowledged: list[int]
    """By addressee, how many of this shard's rounds it has counted."""
    holds_at: list[int]
    """By shard, the time up to which it has read."""
    clocks: list[int]
    """The time up to which this shard had read after each of its latest rounds."""
    told: list[Mark | None]
    """By addressee."""

    @classmethod
    def start(cls, shards: int) -> "Rounds":
        return cls(0, [0] * shards, [0] * shards, [NO_TIME] * shards, [], [None] * shards)

    @property
    def must_wait(self) -> bool:
        unread = self.sent - min(self.acknowledged)
        return unread >= LEAD or (len(self.clocks) == LEAD and min(self.holds_at) < self.clocks[0])

    def hear(self, mark: Mark) -> bool:
        """Returns False if a round has gone missing."""
        follows = 0 <= mark.sent - self.received[mark.sender] <= 1 and mark.received <= self.sent
        self.received[mark.sender], self.acknowledged[mark.sender] = mark.sent, mark.received
        self.holds_at[mark.sender] = mark.holds_at
        return follows

    def complete(self, shard: int, had_events: bool, clock: int, live: bool) -> list[tuple[int, Mark]]:
        """End a round. Returns the marks that have news for their addressees."""
        if had_events:
            self.sent += 1
            self.clocks = [*self.clocks, clock][-LEAD:]
        holds_at = NEVER if live and not self.must_wait else clock
        marks = [Mark(shard, self.sent, received, holds_at) for received in self.received]
        news = [(other, mark) for other, mark in enumerate(marks) if mark != self.told[other]]
        self.told = [*marks]
        return news
