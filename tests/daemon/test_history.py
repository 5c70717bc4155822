"""The thirtieth day: settings change, a table is restored, and history comes from files."""

import json
import random
import re
import subprocess
import sys
import time

import msgspec
import pytest

from mccmon.export.page.data import page_data
from mccmon.replay.inputs import Overrides
from mccmon.replay.run import replay
from mccmon.settings.root import Settings
from tests.parts.daemon import MIDDAY, Daemon, from_midday

DAY = 86_400
NOW = int(time.time())


def write(path, events, mode="w"):
    with path.open(mode) as file:
        file.writelines(f"{json.dumps(event)}\n" for event in events)


def mccmon(folder, *arguments):
    command = [sys.executable, "-m", "mccmon", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, check=False)
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def settings(**task):
    return {"tasks": {"t": {"sources": [{"file": "events.jsonl"}], **task}}}


def decisions(numbers, **fields):
    for n in numbers:
        said, at = ["ham", "spam"][n % 2], NOW - 600
        yield {
            "id": n,
            "prediction": said,
            "label": "pending" if n % 10 == 0 else said,
            "timestamp": at,
            **fields,
        }


def test_check_says_what_a_reload_will_do_and_the_reload_does_it(tmp_path):
    write(tmp_path / "events.jsonl", decisions(range(100), city="Oslo"))
    with Daemon(tmp_path, settings=settings()) as daemon:
        daemon.caught_up(100)
        daemon.stop()
        daemon.start()
        daemon.caught_up(100)
        source = {"file": "events.jsonl", "score_threshold": 0.7}
        classes = {"junk": ["spam"], "ham": []}
        daemon.configure(settings(sources=[source], slices=["city"], classes=classes, missing=["pending"]))
        code, said = mccmon(tmp_path, "check", "--config", "mccmon.yaml")
        daemon.reload()
        daemon.until(lambda metrics: metrics.cells().get(("junk", "junk")))
        write(tmp_path / "events.jsonl", decisions([101], city="Oslo"), "a")
        metrics, (task,) = daemon.caught_up(101), daemon.status()["tasks"]

    assert metrics.cells() == metrics.cells("1h") == {("ham", "ham"): 40, ("junk", "junk"): 51}
    assert [(s.labels["slice_value"], s.value) for s in metrics.all("mccmon_slice_pairs", window="all")] == [
        ("Oslo", 1)
    ]
    notes = [note["message"] for note in task["settings_history"]]
    assert len(notes) == 4
    assert "`score_threshold` is 0.7 from now on" in notes[-1]
    assert code == 0
    assert all(note.replace("`", "") in said.replace("`", "") and note in daemon.log for note in notes)
    assert (tmp_path / "mccmon-state" / "t.sqlite.before-change").exists()


def test_a_change_to_what_an_id_is_needs_a_reset_which_moves_the_old_state_aside(tmp_path):
    write(tmp_path / "events.jsonl", decisions(range(1, 4), day=1))
    with Daemon(tmp_path, settings=settings()) as daemon:
        daemon.caught_up(3)
        daemon.stop()
        write(tmp_path / "events.jsonl", decisions([5], day=1))
        daemon.configure(settings(sources=[{"file": "events.jsonl", "fields": {"id": ["id", "day"]}}]))
        for command in (["check"], ["run", "--listen", daemon.address]):
            code, said = mccmon(tmp_path, *command, "--config", "mccmon.yaml")
            assert (code, "--reset t" in said) == (2, True)
        daemon.start("--reset", "t")
        assert daemon.caught_up(1).value("mccmon_pairs", window="all") == 1
        daemon.stop()

        aside = tmp_path / re.search(r"the old state is now (\S+)\. ", daemon.log)[1]
        aside.rename(tmp_path / "mccmon-state" / "t.sqlite")
        daemon.configure(settings())
        daemon.start()
        assert daemon.caught_up(4).value("mccmon_pairs", window="all") == 4


def test_a_restored_table_is_shown_to_contradict_and_wins_once_it_is_relabelled(tmp_path):
    def labels(at, flip):
        return [{"id": n, "label": n % 2 ^ flip, "timestamp": at} for n in range(100)]

    without_id = {"prediction": 1, "label": 1, "timestamp": NOW - DAY}
    table, sources = (
        tmp_path / "labels.jsonl",
        [{"file": "events.jsonl"}, {"file": "labels.jsonl", "name": "labels"}],
    )
    write(
        tmp_path / "events.jsonl",
        ({"id": n, "prediction": n % 2, "timestamp": NOW - 3 * DAY} for n in range(100)),
    )
    write(table, [without_id, *labels(NOW - 2 * DAY, flip=0), *labels(NOW - DAY, flip=1)])
    with Daemon(tmp_path, settings=settings(sources=sources)) as daemon:
        daemon.caught_up(301)
        write(table, labels(NOW - 2 * DAY, flip=0), "a")
        metrics = daemon.caught_up(401)
        assert metrics.cells() == {("0", "1"): 50, ("1", "0"): 50, ("1", "1"): 1}
        assert [metrics.value(f"mccmon_join_{kind}_total") for kind in ("contradictions", "repeats")] == [
            100,
            0,
        ]
        assert "--relabel" in " ".join(daemon.status()["tasks"][0]["notices"])
        daemon.stop()

        daemon.start("--relabel", "labels")
        assert daemon.caught_up(401).cells() == {("0", "0"): 50, ("1", "1"): 51}
        assert "--relabel" not in " ".join(daemon.status()["tasks"][0]["notices"])
        write(table, labels(NOW - DAY, flip=1), "a")
        assert daemon.caught_up(501).cells() == {("0", "0"): 50, ("1", "1"): 51}


def test_in_a_topic_the_last_label_read_wins_once_it_is_relabelled(broker, tmp_path):
    topic, said = broker.create_topic(), {"id": 1, "prediction": 1, "timestamp": NOW - 3 * DAY}
    right, wrong = (
        {"id": 1, "label": label, "timestamp": NOW - ago * DAY} for label, ago in ((1, 2), (0, 1))
    )
    broker.produce(topic, [said, right, wrong, right])
    with Daemon(
        tmp_path, "--bootstrap-servers", broker.address, "--topic", topic, "--relabel", topic
    ) as daemon:
        metrics = daemon.caught_up(4)
    assert (metrics.cells(), metrics.total("mccmon_messages_total")) == ({("1", "1"): 1}, 4)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--topic", "a", "--relabel", "b"], 'there is no source "b". The sources are: a.'),
        (["--topic", "a", "--relabel", "a", "--cluster", "c"], "a cluster cannot do this"),
    ],
)
def test_a_source_that_cannot_be_relabelled_is_refused(tmp_path, flags, said):
    code, message = mccmon(tmp_path, "run", *flags)
    assert (code, said in message) == (2, True)


def test_shuffled_history_gives_the_windows_charts_and_alerts_that_replay_gives(tmp_path):
    """Two months, with a bad week in the second."""
    chance, size, now = random.Random(1), 30_000, MIDDAY
    predictions, outcomes = [], []
    for n in range(size):
        at, label = now - 60 * DAY + n * 60 * DAY // size - 60, chance.random() < 0.3
        wrong = chance.random() < (0.4 if 35 < n * 60 / size < 42 else 0.1)
        predictions.append({"id": n, "prediction": int(label ^ wrong), "timestamp": at})
        outcomes.append({"id": n, "label": int(label), "timestamp": at + 60})
    for name, events in (("a.jsonl", outcomes), ("b.jsonl", predictions)):
        write(tmp_path / name, chance.sample(events, size))
    low = {"name": "low", "below": 0.5, "window": "7d"}
    task = settings(sources=[{"file": "?.jsonl"}], windows=["7d", "last_1000"], alerts=[low])

    with Daemon(tmp_path, settings=task, prelude=from_midday()) as daemon:
        daemon.caught_up(2 * size)
        live = json.loads(daemon.get("/api/v1/page?window=all")[1])
    files = [str(tmp_path / name) for name in ("a.jsonl", "b.jsonl")]
    snapshot = replay(files, Settings(**task), "t", Overrides()).snapshot
    replayed = json.loads(msgspec.json.encode(page_data(snapshot, {"window": "all"})))

    def shown(page):
        (task,), (cards,) = page["status"]["tasks"], page["cards"]
        (model,) = task["models"]
        drift = next(alert for alert in model["alerts"] if alert["alert"] == "drift")
        # The newest point of the chart ends at the clock, which in the daemon has gone on.
        chart = [(start, *rest) for start, _, *rest in cards["trend"]["points"]]
        return (
            task["history"],
            chart,
            model["windows"]["all"],
            model["windows"]["last_1000"],
            drift["details"],
        )

    assert {"low", "drift"} <= {change["alert"] for change in shown(live)[0]}
    assert len(shown(live)[1]) > 10
    assert shown(live) == shown(replayed)
