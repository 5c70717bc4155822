"""After `kill -9` at any instant, counts, windows and alerts are those of an undisturbed run.

`make kills` runs it with 120 kills.
"""

import json
import os
import random
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing

import msgspec

from mccmon.sources.kafka.positions import from_positions
from tests.parts.daemon import MIDDAY, PATIENCE, Daemon, from_midday

KILLS = int(os.environ.get("KILLS", "6"))
IDS_PER_KILL = 20_000
HOUR_MS = 3_600_000
COMPARED = (
    "mccmon_confusion",
    "mccmon_slice_pairs",
    "mccmon_join_",
    "mccmon_messages_",
    "mccmon_alert_state",
    "mccmon_label_",
)
# In its usual turn a fast machine reads the whole story, which leaves no checkpoint in its midst to kill at.
SHORT_TURNS = """
from unittest.mock import patch
from mccmon.sources.kafka.budget import PROCESS
patch("mccmon.daemon.worker._LONGEST_TURN_SECONDS", 0.001).start()
object.__setattr__(PROCESS, "records", 5_000)
"""


def story(rng, count):
    """Messages in time order: pairs with and without ids, corrections, repeats, junk, and two bad spells."""
    messages, truth = [], Counter()
    for n in range(count):
        actual = rng.random() < 0.3
        predicted = actual ^ (rng.random() < (0.5 if n * 4 // count % 2 else 0.1))
        said = {"prediction": predicted, "city": rng.choice("abc")}
        truth[str(int(actual)), str(int(predicted))] += 1
        if n % 4 == 0:
            messages.append((n, 0, said | {"label": actual}))
            continue
        delay = rng.randrange(1, IDS_PER_KILL)
        messages += [(n, 0, said | {"id": n}), (n + delay, 1, {"id": n, "label": actual})]
        if n % 10 == 1:
            messages += [
                (n + delay - 1, 1, {"id": n, "label": not actual}),
                (n + 5, 0, said | {"id": n}),
                (n, 1, b"{"),
            ]
    return sorted(messages, key=lambda message: message[0]), dict(truth)


def await_checkpoint(daemon, holds):
    """Checkpoints take milliseconds, so it looks more often than other waits do."""
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert daemon.process.poll() is None and time.monotonic() < deadline, daemon.log
        time.sleep(0.0005)


def freeze_in_mid_checkpoint(daemon, journal):
    """SQLite's journal is there just while a checkpoint is being written."""
    while True:
        await_checkpoint(daemon, journal.exists)
        daemon.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
        if journal.exists():
            return
        daemon.process.send_signal(signal.SIGCONT)


def messages_stored(state):
    try:
        with closing(sqlite3.connect(f"file:{state}?mode=ro", uri=True)) as db:
            ((stored,),) = db.execute("SELECT value FROM state WHERE key = 'positions'").fetchall()
    except (sqlite3.Error, ValueError):  # Not there yet, or a kill has left it for mccmon to roll back.
        return 0
    positions = json.loads(msgspec.msgpack.decode(stored)).get("kafka", {})
    return sum(place.offset for place in from_positions(positions).values())


def test_random_kills_leave_no_trace(broker, tmp_path):
    rng = random.Random(KILLS)
    messages, truth = story(rng, KILLS * IDS_PER_KILL)
    topics = broker.create_topic(partitions=2), broker.create_topic(partitions=3)
    # Ten hours that end two hours ago, so that no window's edge passes through them during the test.
    start, pace = MIDDAY * 1000 - 12 * HOUR_MS, 10 * HOUR_MS / messages[-1][0]
    for side, topic in enumerate(topics):
        sent = [(start + n * pace, message) for n, its_side, message in messages if its_side == side]
        broker.produce(topic, [message for _, message in sent], times=[at for at, _ in sent])
    task = {
        "sources": [{"topic": t} for t in topics],
        "slices": ["city"],
        "limits": {"rejected": 1},  # There is enough junk for MCC to be withheld.
        "alerts": [{"name": "low", "below": 0.5}],
    }
    settings = {
        "kafka": {"bootstrap_servers": broker.address},
        "checkpoint_every": "1ms",
        "tasks": {"t": task},
    }

    def result(daemon):
        samples = daemon.caught_up(len(messages)).samples
        history = [change for change in daemon.status()["alert_history"] if change["alert"] == "low"]
        steady = [s for s in samples if s.name.startswith(COMPARED) and "reach" not in s.name]
        return {(s.name, *sorted(s.labels.items())): round(s.value, 0) for s in steady}, history

    clock = from_midday()
    with Daemon(tmp_path / "undisturbed", settings=settings, prelude=clock) as daemon:
        expected = result(daemon)
        assert daemon.metrics().cells() == truth

    torn, places, state = 0, set(), tmp_path / "killed" / "mccmon-state" / "t.sqlite"
    journal = state.with_suffix(".sqlite-journal")
    with Daemon(tmp_path / "killed", settings=settings, prelude=clock + SHORT_TURNS) as daemon:
        for kill in range(KILLS):
            if rng.random() < 0.1:
                time.sleep(2 * rng.random())  # While it starts, or restores.
            else:
                share = len(messages) * (kill + 1) // (KILLS + 1)
                await_checkpoint(daemon, lambda share=share: messages_stored(state) >= share)
                places.add(messages_stored(state))
                if kill % 2:
                    time.sleep(rng.random() * 0.03)
                else:
                    freeze_in_mid_checkpoint(daemon, journal)
            daemon.kill()
            torn += journal.exists()
            daemon.start()
        assert result(daemon) == expected

    print(f"{KILLS} kills, {torn} in mid-checkpoint, killed at {len(places)} places")
    assert len(expected[1]) >= 3
    assert torn > 0
    assert len(places) > KILLS // 4
