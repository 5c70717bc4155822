from mccmon.base.time import NEVER
from mccmon.cluster.messages import Mark
from mccmon.cluster.rounds import LEAD, Rounds


def ahead(holds_at):
    """Shard 0 of two, after as many rounds as it may lead by. It has heard its own marks."""
    rounds = Rounds.start(2)
    for _ in range(LEAD):
        assert not rounds.must_wait
        rounds.hear(dict(rounds.complete(0, had_events=True, holds_at=holds_at))[0])
    return rounds


def test_a_shard_waits_until_the_others_have_counted_what_it_sent():
    rounds = ahead(NEVER)
    assert rounds.must_wait
    rounds.hear(Mark(sender=1, sent=0, received=1, holds_at=0))
    assert not rounds.must_wait


def test_in_a_backlog_it_also_waits_for_the_slowest_reader():
    rounds = ahead(100)
    rounds.hear(Mark(sender=1, sent=0, received=LEAD, holds_at=99))
    assert rounds.must_wait
    rounds.hear(Mark(sender=1, sent=0, received=LEAD, holds_at=100))
    assert not rounds.must_wait


def test_idle_shards_send_each_other_nothing():
    rounds = Rounds.start(3)
    assert len(rounds.complete(0, had_events=False, holds_at=NEVER)) == 3
    assert rounds.complete(0, had_events=False, holds_at=NEVER) == []


def test_a_missing_round_is_noticed():
    assert not Rounds.start(2).hear(Mark(sender=1, sent=2, received=0, holds_at=0))
