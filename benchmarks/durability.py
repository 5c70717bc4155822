"""What it costs mccmon to remember many ids: memory, checkpoints, a restart, and making room."""

import argparse
import shutil
import statistics
import time
from typing import NamedTuple

import numpy as np

from benchmarks import meter
from benchmarks.meter import MB, Metered, print_row, require
from benchmarks.traffic import Backlog, Events, Sender, Shape, now_ms

NO_EVENTS = Events(np.empty(0, np.int64), np.empty(0, np.int64))
HOUR_MS = 3_600_000


def spread(numbers, start, end):
    return Events(numbers, np.linspace(start, end, len(numbers)).astype(np.int64))


class Holding:
    """Topics that hold four days of predictions, none with an outcome yet."""

    def __init__(self, broker, ids):
        self.ids = ids
        self.sender = Sender.fresh(broker, Shape())
        self.predictions = spread(np.arange(ids), now_ms() - 96 * HOUR_MS, now_ms() - 1000)
        self.sender.send(self.predictions, NO_EVENTS)

    def go_on(self, more):
        """Send `more` predictions, and as many outcomes, which fall at random among all ids. Returns all."""
        numbers, now = np.arange(self.ids + more), now_ms()
        predictions = spread(numbers[self.ids :], now - 1000, now)
        outcomes = spread(np.random.default_rng(0).choice(numbers, more, replace=False), now, now + 1000)
        self.sender.send(predictions, outcomes)
        return Backlog(
            Events(*map(np.concatenate, zip(self.predictions, predictions, strict=True))), outcomes, Shape()
        )


def await_checkpoint(daemon):
    """Returns once all that has been read is saved."""
    asked = time.time()
    while (daemon.metrics().value("mccmon_checkpoint_timestamp_seconds") or 0) < asked:
        require(f"{daemon.log}\nmccmon's exit code", daemon.process.poll(), None)
        time.sleep(0.5)


def idle_memory(broker):
    with Metered(broker, Sender.fresh(broker, Shape()).topics) as daemon:
        for _ in range(2):  # The first start compiles, and keeps the memory for that.
            daemon.serve()
            daemon.read(0)
            resident = daemon.resident
            daemon.finish()
    return resident


def remember(daemon, ids, idle):
    daemon.serve()
    require("Ids kept", daemon.read(ids).value("mccmon_join_entries"), ids)
    await_checkpoint(daemon)
    resident, peak = daemon.resident, daemon.peak
    daemon.finish()
    return {
        "Resident bytes for each prediction, over idle": f"{(resident - idle) / ids:.1f}",
        "Resident bytes for each prediction, in all": f"{resident / ids:.1f}",
        "Peak memory": f"{peak / MB:,.0f} MB",
        "Bytes on disk for each prediction": f"{daemon.disk / ids:.1f}",
    }


def restart(daemon, ids):
    seconds = daemon.serve(gate_open=False)
    require("Ids restored", daemon.metrics().value("mccmon_join_entries"), ids)
    peak = daemon.peak
    daemon.kill()
    return {
        "A restart, until serving": f"{seconds:.1f} s",
        "Peak memory in that restart": f"{peak / MB:,.0f} MB",
    }


class Room(NamedTuple):
    title: str
    horizon: str
    shows_in: str


ROOMS = (
    Room("forgetting old ids", "1d", "mccmon_join_forgotten_total"),
    Room("sampling ids", "90d", "mccmon_join_unsampled_total"),
)


def make_room(broker, holding, room, idle):
    budget = holding.ids * 25  # Enough for about half of them.
    task = {"join": {"max_memory": budget, "horizon": room.horizon}}
    with Metered(broker, holding.sender.topics, task) as daemon:
        daemon.serve()
        require(f"Whether it was {room.title}", daemon.read(holding.ids).value(room.shows_in) > 0, True)
        await_checkpoint(daemon)
        print_row(
            f"Peak memory while {room.title}, at `max_memory` {budget / MB:,.0f} MB",
            f"{daemon.peak / MB:,.0f} MB: idle + `max_memory` + {(daemon.peak - idle - budget) / MB:,.0f} MB",
        )


def read_on(broker, topics, state, backlog, *, saving):
    """The CPU seconds to read the rest of the backlog, from a copy of `state`."""
    with Metered(broker, topics, settings=None if saving else {"checkpoint_every": "1d"}) as daemon:
        shutil.copytree(state, daemon.state)
        starting = daemon.serve_before_reading()
        metrics = daemon.read(len(backlog))
        if saving:
            await_checkpoint(daemon)
        seconds = daemon.cpu - starting
    meter.check_counts(metrics, backlog)
    return seconds


def checkpoint_cost(broker, holding, state, more, rounds):
    backlog, topics = holding.go_on(more), holding.sender.topics
    laps = [
        [read_on(broker, topics, state, backlog, saving=on) for on in (False, True)] for _ in range(rounds)
    ]
    without, saving = map(statistics.median, zip(*laps, strict=True))
    print_row(
        f"Throughput lost to checkpoints, over {2 * more:,} events, from {holding.ids:,} ids held",
        f"{1 - without / saving:.0%} ({without:.2f} CPU-seconds without, {saving:.2f} with)",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the size, and one round")
    scale, rounds = (10, 1) if parser.parse_args().quick else (1, 3)
    few, many, more = 100_000 // scale, 10_000_000 // scale, 2_000_000 // scale

    with meter.start_broker() as broker:
        idle = idle_memory(broker)
        meter.print_heading(f"with {many:,} ids", "measured")
        print_row("Resident memory when idle", f"{idle / MB:,.0f} MB")
        for ids in (many, few):
            holding = Holding(broker, ids)
            with Metered(broker, holding.sender.topics) as daemon:
                figures = remember(daemon, ids, idle)
                if ids == many:
                    for row in (figures | restart(daemon, ids)).items():
                        print_row(*row)
                    for room in ROOMS:
                        make_room(broker, holding, room, idle)
                checkpoint_cost(broker, holding, daemon.state, more, rounds)


if __name__ == "__main__":
    main()
