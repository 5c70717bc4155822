"""Events per CPU-second of mccmon and its peers, which all join the same two topics on a real broker.

Each contestant is a process, and all of its threads count, from its start to its exit. Each runs twice in a
round: on its backlog, and on a backlog of a tenth of that. Its figure is the further events divided by the
further CPU time, which takes out start-up, shut-down and JIT warm-up in the same way for all.
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import meter, peers
from benchmarks.meter import Metered, cpu_of_ended_children, note, require
from benchmarks.traffic import Backlog, Shape

SCRIPTS = Path(__file__).with_name("contestants")
QUIX = ("quixstreams==3.28.1",)
TASK = {"slices": ["country"], "alerts": [{"name": "low", "below": 0.5}]}
"""What a user would add to the defaults, which keep a history and have the learned alerts on."""
LEARNING_DAYS = 9


def run_mccmon(broker, topics, backlog):
    with Metered(broker, topics, TASK) as daemon:
        daemon.start()
        metrics = daemon.read(len(backlog))
        seconds = daemon.finish()
        meter.check_counts(metrics, backlog)
        require("mccmon's cells", meter.cells_of(metrics), backlog.cells)
        daemon.serve(gate_open=False)
        require("mccmon's checkpointed cells", meter.cells_of(daemon.metrics()), backlog.cells)
    return seconds


def run_peer(command, broker, topics, backlog, expected=lambda backlog: backlog.cells):
    """A peer is told where to read and how many events there are, and prints its counts as JSON."""
    line = [*command(), broker.address, *topics, str(len(backlog))]
    before = cpu_of_ended_children()
    with tempfile.TemporaryDirectory(prefix="mccmon-bench-") as folder:
        done = subprocess.run(line, cwd=folder, stdout=subprocess.PIPE, check=True, timeout=900)
    seconds = cpu_of_ended_children() - before
    require(f"The counts of {line[:-4]}", json.loads(done.stdout), expected(backlog))
    return seconds


def script(name):
    return lambda: [sys.executable, "-P", SCRIPTS / f"{name}.py"]


def quix():
    return [peers.python_with("quix", QUIX), "-P", SCRIPTS / "quix.py"]


@cache
def streams():
    source, built = SCRIPTS / "streams", peers.CACHE / "streams"
    maven = ["mvn", "-B", "-q", "-f", source / "pom.xml", "dependency:copy-dependencies"]
    jars = built / hashlib.sha256((source / "pom.xml").read_bytes()).hexdigest()[:8]
    if not jars.is_dir():
        subprocess.run([*maven, f"-DoutputDirectory={jars}.partial"], check=True, stdout=sys.stderr)
        Path(f"{jars}.partial").rename(jars)
    subprocess.run(["javac", "-cp", f"{jars}/*", "-d", built, source / "Join.java"], check=True)
    # The collector that takes the least CPU, with room enough to run seldom.
    return ["java", "-XX:+UseSerialGC", "-Xms2g", "-Xmx2g", "-cp", f"{built}:{jars}/*", "Join"]


def sizes(backlog):
    """The floor joins nothing, so it counts the predictions and the outcomes that it has decoded."""
    return [len(backlog.predictions.numbers), len(backlog.outcomes.numbers)]


class Contestant(NamedTuple):
    title: str
    run: Callable
    share: int = 1
    """A slow one reads a backlog that is this many times shorter."""


CONTESTANTS = {
    "mccmon": Contestant("mccmon", run_mccmon),
    "floor": Contestant("The floor: fetch and decode", partial(run_peer, script("floor"), expected=sizes)),
    "tuned": Contestant("The tuned script: confluent-kafka, msgspec", partial(run_peer, script("tuned"))),
    "streams": Contestant("Kafka Streams", partial(run_peer, streams)),
    "usual": Contestant("The usual script: kafka-python, River", partial(run_peer, script("usual")), 10),
    "quix": Contestant("Quix Streams", partial(run_peer, quix), 10),
}


class Lap(NamedTuple):
    events: int
    rate: float
    rate_with_start: float


def lap(contestant, broker, short, long):
    """`short` and `long` are each topics and the backlog in them."""
    less, more = contestant.run(broker, *short), contestant.run(broker, *long)
    events = len(long[1])
    return Lap(events, (events - len(short[1])) / (more - less), events / more)


def report(laps):
    medians = {name: statistics.median(each.rate for each in its) for name, its in laps.items()}
    meter.print_heading(
        "contestant", "events", "events per CPU-second", "range", "with start-up", "mccmon's multiple"
    )
    for name, its in laps.items():
        rates = [each.rate for each in its]
        meter.print_row(
            CONTESTANTS[name].title,
            f"{its[0].events:,}",
            f"{round(medians[name], -3):,.0f}",
            f"{round(min(rates), -3):,.0f} to {round(max(rates), -3):,.0f}",
            f"{round(statistics.median(each.rate_with_start for each in its), -3):,.0f}",
            f"{medians['mccmon'] / medians[name]:.2f}" if "mccmon" in medians else "",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a sixth of the size, and one round")
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS, default=[*CONTESTANTS])
    arguments = parser.parse_args()
    predictions, rounds = (500_000, 1) if arguments.quick else (3_000_000, 3)
    laps = {name: [] for name in arguments.only}

    with meter.start_broker() as broker:

        @cache
        def stored(predictions):
            backlog = Backlog.until_now(predictions, Shape(), earlier_days=LEARNING_DAYS)
            sender = backlog.send(broker)
            note(f"Sent {len(backlog):,} events of {sender.bytes / len(backlog):.0f} bytes on average.")
            return sender.topics, backlog

        for name in laps:  # Whatever is downloaded, compiled or cached on first use is in no round.
            CONTESTANTS[name].run(broker, *stored(predictions // 100))
        for number in range(rounds):
            for name in reversed(laps) if number % 2 else laps:
                size = predictions // CONTESTANTS[name].share
                laps[name].append(lap(CONTESTANTS[name], broker, stored(size // 10), stored(size)))
                note(f"Round {number + 1}, {name}: {laps[name][-1].rate:,.0f} events per CPU-second")
    report(laps)
    print(f"\nMedians of {rounds} alternating round(s) on {os.cpu_count()} cores. All counts were right.")


if __name__ == "__main__":
    main()
