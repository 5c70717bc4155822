"""How soon mccmon starts, what it takes when idle, and how soon an outcome shows at /metrics under load."""

import argparse
import multiprocessing
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import meter
from benchmarks.meter import MB, Metered, print_row, require
from benchmarks.traffic import Backlog, Sender, Shape, send_live

PROBES_PER_SECOND = 40
SCRAPE_EVERY = 0.02
BEHIND = 10_000
PROBE_PAIRS = re.compile(r'^mccmon_pairs\{(?=.*model="probe")(?=.*window="all").*\} (\S+)$', re.MULTILINE)


def seconds_of(command):
    started = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - started


def commands(rounds):
    for title, command in {
        "`mccmon --help`": [Path(sys.executable).with_name("mccmon"), "--help"],
        "`import mccmon`, with Python's own start": [sys.executable, "-c", "import mccmon"],
    }.items():
        print_row(title, f"{statistics.median(seconds_of(command) for _ in range(2 * rounds + 1)):.2f} s")


def start_and_idle(broker, rounds, seconds):
    backlog = Backlog.until_now(10_000, Shape(), delay=10)
    with Metered(broker, backlog.send(broker).topics) as daemon:
        daemon.serve()
        daemon.read(len(backlog))
        starts = []
        for _ in range(rounds):
            daemon.finish()
            starts.append(daemon.serve())
        print_row("`mccmon run`, until serving on a later start", f"{statistics.median(starts):.2f} s")
        daemon.read(len(backlog))
        before, started = daemon.cpu, time.monotonic()
        for _ in range(seconds // 15):
            time.sleep(15)
            meter.check_counts(daemon.metrics(), backlog)
        share = (daemon.cpu - before) / (time.monotonic() - started)
        print_row("Idle, scraped every 15 s", f"{share:.2%} of a core, {daemon.resident / MB:.0f} MB")


def full_load(broker, predictions):
    """Events a second, by the wall clock, at which a backlog is read."""
    backlog = Backlog.until_now(predictions, Shape(), per_second=100_000, delay=0.1)
    with Metered(broker, backlog.send(broker).topics) as daemon:
        daemon.serve_before_reading()
        started = time.monotonic()
        metrics = daemon.read(len(backlog))
        rate = len(backlog) / (time.monotonic() - started)
    meter.check_counts(metrics, backlog)
    return rate


def send_probes(producer, topic, count):
    """Outcomes for the model `probe`, in one partition and so in order. Returns when each set out."""
    started, times = time.monotonic(), []
    for number in range(count):
        time.sleep(max(0, started + number / PROBES_PER_SECOND - time.monotonic()))
        times.append(time.monotonic())
        producer.produce(topic, f'{{"id":"probe-{number}","label":1}}', partition=0)
    require("Probes unsent", producer.flush(60), 0)
    return np.array(times)


def watch_probes(daemon, count):
    """When a scrape first showed each."""
    times, deadline = [], time.monotonic() + count / PROBES_PER_SECOND + 300
    while len(times) < count:
        require("Whether probes are overdue", time.monotonic() > deadline, False)
        shown = PROBE_PAIRS.search(daemon.get("/metrics")[1])
        times += [time.monotonic()] * (int(float(shown[1]) if shown else 0) - len(times))
        time.sleep(SCRAPE_EVERY)
    return np.array(times)


def under_load(broker, wanted, full, seconds):
    probes, topics = seconds * PROBES_PER_SECOND, Sender.fresh(broker, Shape()).topics
    predictions = [{"id": f"probe-{number}", "model": "probe", "prediction": 1} for number in range(probes)]
    broker.produce(topics.predictions, predictions)
    producer = broker.producer({"linger.ms": 0, "enable.idempotence": False, "acks": 1})
    producer.list_topics(topics.outcomes, 60)
    # The load comes from a process of its own, so that it never holds up the probes' timing.
    spawn = multiprocessing.get_context("spawn")
    with (
        Metered(broker, topics) as daemon,
        ProcessPoolExecutor(1, spawn) as loader,
        ThreadPoolExecutor(1) as prober,
    ):
        daemon.serve()
        daemon.read(probes)
        loader.submit(send_load, broker.address, topics, 0, 0.1).result()
        before = daemon.cpu
        load = loader.submit(send_load, broker.address, topics, wanted, seconds)
        sent = prober.submit(send_probes, producer, topics.outcomes, probes)
        delays = watch_probes(daemon, probes) - sent.result()
        pairs, events = load.result()
        busy = (daemon.cpu - before) / seconds
        metrics = daemon.read(2 * probes + events)
    require("Pairs", metrics.total("mccmon_pairs", window="all"), probes + pairs)
    median, high, most = np.percentile(delays, [50, 99, 100])
    print_row(
        f"Outcome to `/metrics` at {events / seconds:,.0f} events a second "
        f"({events / seconds / full:.0%} of full load; {wanted / full:.0%} was asked for)",
        f"median {median:.2f} s, 99th percentile {high:.2f} s, worst {most:.2f} s; {busy:.0%} of a core",
    )


def send_load(address, topics, events_per_second, seconds):
    """Returns how many pairs and how many events it sent."""
    *_, predictions = send_live(
        Sender(address, topics, Shape()), events_per_second / 2, seconds, behind=BEHIND
    )
    pairs = max(0, predictions - BEHIND)
    return pairs, predictions + pairs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="shorter, and one round")
    quick = parser.parse_args().quick
    rounds, idle, loaded, predictions = (1, 15, 8, 300_000) if quick else (3, 60, 30, 2_000_000)
    meter.print_heading("what", "measured")
    commands(rounds)
    with meter.start_broker() as broker:
        start_and_idle(broker, rounds, idle)
        full = full_load(broker, predictions)
        print_row("Full load: a backlog, by the wall clock", f"{round(full, -3):,.0f} events a second")
        for share in (0.01, 0.5):
            under_load(broker, share * full, full, loaded)


if __name__ == "__main__":
    main()
