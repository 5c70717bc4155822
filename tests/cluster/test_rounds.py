import pytest

from mccmon.base.time import NEVER
from mccmon.cluster.messages import Mark
from mccmon.cluster.rounds import LEAD, Rounds


def ahead(clock, live=False):
    """Shard 0 of two, after as many rounds as it may lead by. It has heard its own marks."""
    rounds = Rounds.start(2)
    for _ in range(LEAD):
        assert not rounds.must_wait
        rounds.hear(dict(rounds.complete(0, had_events=True, clock=clock, live=live))[0])
    return rounds


def test_a_shard_waits_until_the_others_have_counted_what_it_sent():
    rounds = ahead(100, live=True)
    assert rounds.must_wait
    rounds.hear(Mark(sender=1, sent=0, received=1, holds_at=NEVER))
    assert not rounds.must_wait


@pytest.mark.parametrize("live", [False, True])
def test_it_also_waits_for_the_slowest_reader(live):
    rounds = ahead(100, live)
    rounds.hear(Mark(sender=1, sent=0, received=LEAD, holds_at=99))
    assert rounds.must_wait
    rounds.hear(Mark(sender=1, sent=0, received=LEAD, holds_at=100))
    assert not rounds.must_wait


def test_idle_shards_send_each_other_nothing():
    rounds = Rounds.start(3)
    assert len(rounds.complete(0, had_events=False, clock=1, live=True)) == 3
    assert rounds.complete(0, had_events=False, clock=2, live=True) == []


def test_a_missing_round_is_noticed():
    assert not Rounds.start(2).hear(Mark(sender=1, sent=2, received=0, holds_at=0))
