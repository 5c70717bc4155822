"""What an event costs mccmon on traffic unlike the headline's, at a small size and at ten times that.

Every case has the headline's settings. CPU time runs from when `mccmon run` serves until it has exited, its
last checkpoint included. Memory is the peak. From both, what a run on empty topics takes is subtracted. The
headline's traffic is read again just before and after each large run, so that a machine whose speed wanders
does not bend the ratio.
"""

import argparse
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks import formats, meter, throughput
from benchmarks.meter import MB, Metered
from benchmarks.traffic import SLICES, Backlog, Shape


@dataclass(frozen=True)
class Case:
    title: str
    shape: Shape = field(default_factory=Shape)
    predictions: int = 1_000_000
    """In the large run. Unless `timing` delays them, there are about as many outcomes."""
    timing: dict = field(default_factory=dict)
    task: dict = field(default_factory=dict)
    beside: str | None = None
    """A contestant of `throughput` that reads the same topics."""


def compressed(codec):
    return Case(codec, Shape(producer={"compression.type": codec}))


ONE_BY_ONE = {"batch.num.messages": 1, "linger.ms": 0}
CASES = {
    "headline": Case("The headline"),
    "defaults": Case("No threshold alert", task={"alerts": []}),
    "dense": Case("1,000 predictions a second", timing={"per_second": 1_000, "delay": 20}),
    "single": Case("Batches of one record", Shape(producer=ONE_BY_ONE), 100_000, beside="usual"),
    "2kB": Case("2 kB messages", Shape(features=250), 250_000, beside="tuned"),
    **{codec: compressed(codec) for codec in ("gzip", "snappy", "lz4", "zstd")},
    "avro": Case("Avro", Shape(serialize=formats.avro), 500_000),
    "protobuf": Case("Protobuf", Shape(serialize=formats.protobuf), 500_000),
    "json-schema": Case("JSON Schema", Shape(serialize=formats.json_schema)),
    "uuid": Case("UUIDs", Shape(ids="uuid")),
    "integer": Case("Integer ids", Shape(ids="integer")),
    "partitions": Case("200 partitions a topic", Shape(partitions=200)),
    "models": Case("1,000 models", Shape(models=1_000)),
    "unsliced": Case("1,000 models, without the slice", Shape(models=1_000), task={"slices": []}),
    "classes": Case("1,000 classes", Shape(classes=1_000)),
    "slices": Case("Five slices", Shape(slices=5), task={"slices": [*SLICES]}),
    "bad": Case("1% bad messages", Shape(bad_every=100)),
    "sparse": Case("One prediction a second", timing={"per_second": 1}),
    # Outcomes take 100 days, so that all but a fiftieth of the ids are still waiting.
    "waiting": Case("10 million waiting ids", predictions=10_200_000, timing={"delay": 100 * 86_400}),
}


class Cost(NamedTuple):
    seconds: float
    memory: float

    def less(self, other):
        return Cost(self.seconds - other.seconds, self.memory - other.memory)


class Run(NamedTuple):
    events: int
    bytes: int
    cost: Cost
    headline: float
    """The seconds that one of the headline's events took meanwhile."""
    peer: float | None
    """Its CPU seconds on the same topics, start-up included."""


class Bench:
    def __init__(self, broker, registry, share):
        self._broker = broker
        self._settings = {"schema_registry": {"url": registry}}
        nothing = Backlog.until_now(0, Shape())
        topics = nothing.send(broker).topics
        self._cost(topics, nothing, CASES["headline"])  # The first start compiles.
        idle = [self._cost(topics, nothing, CASES["headline"]) for _ in range(3)]
        self._idle = Cost(*map(statistics.median, zip(*idle, strict=True)))
        backlog = Backlog.until_now(CASES["headline"].predictions // share, Shape())
        self._headline = backlog.send(broker).topics, backlog

    def run(self, case, predictions, *, compared):
        backlog = Backlog.until_now(predictions, case.shape, **case.timing)
        sender = backlog.send(self._broker)
        if case.beside:  # The first to read a topic pays for bringing its pages back into memory.
            throughput.CONTESTANTS["floor"].run(self._broker, sender.topics, backlog)
        before = compared and self._headline_event()
        cost = self._cost(sender.topics, backlog, case).less(self._idle)
        headline = compared and (before + self._headline_event()) / 2
        beside = case.beside and throughput.CONTESTANTS[case.beside].run(self._broker, sender.topics, backlog)
        for topic in sender.topics:
            self._broker.delete_topic(topic)
        return Run(len(backlog), sender.bytes, cost, headline, beside)

    def _headline_event(self):
        return self._cost(*self._headline, CASES["headline"]).less(self._idle).seconds / len(
            self._headline[1]
        )

    def _cost(self, topics, backlog, case):
        task = throughput.TASK | case.task
        with Metered(self._broker, topics, task, case.shape.serialize and self._settings) as daemon:
            starting = daemon.serve_before_reading()
            metrics, peak = daemon.read(len(backlog)), daemon.peak
            seconds = daemon.finish() - starting
        meter.check_counts(metrics, backlog)
        return Cost(seconds, peak)


def growth(small, large):
    return f"{large / small:.1f}" if small > 0 else "too small to tell"


def report(case, small, large):
    each = large.cost.seconds / large.events
    meter.print_row(
        case.title,
        f"{large.events:,}",
        f"{large.bytes / large.events:,.0f}",
        f"{each * 1e6:.2f}",
        f"{each / large.headline:.2f}",
        f"{large.cost.memory / MB:,.0f}",
        growth(small.events, large.events),
        *map(growth, small.cost, large.cost),
    )
    if case.beside:
        each = (large.peer - small.peer) / (large.events - small.events)
        relative = each / large.headline
        meter.print_row(
            f"The {case.beside} script on those", "", "", f"{each * 1e6:.2f}", f"{relative:.2f}", *[""] * 4
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a fifth of the size")
    parser.add_argument("--only", nargs="+", choices=CASES, default=[*CASES])
    arguments = parser.parse_args()
    with meter.start_broker() as broker, formats.registry() as registry:
        share = 5 if arguments.quick else 1
        bench = Bench(broker, registry, share)
        meter.print_heading(
            *("case", "events", "bytes each", "CPU µs each", "× the headline", "MB over idle"),
            *("large ÷ small: events", "time", "memory"),
        )
        for name in arguments.only:
            case = CASES[name]
            size = case.predictions // share
            report(case, bench.run(case, size // 10, compared=False), bench.run(case, size, compared=True))


if __name__ == "__main__":
    main()
