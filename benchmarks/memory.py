"""The most memory that the process takes, against the bound that it states, where windows or tasks abound."""

import argparse
import time

from benchmarks import meter
from benchmarks.durability import await_checkpoint
from benchmarks.meter import Metered, print_heading, print_row, require
from benchmarks.traffic import SLICES, Backlog, Shape

MIB = 2**20
PAGES = ("/metrics", "/api/v1/status", "/api/v1/page")


def measure(name, broker, backlog, task, tasks=1):
    """It is asked for everything that it serves, all the while it reads and for a while after."""
    topics = backlog.send(broker).topics
    task = {"sources": [{"topic": topic} for topic in topics], **task}
    with Metered(broker, topics, settings={"tasks": {f"t{n}": task for n in range(tasks)}}) as daemon:
        daemon.serve()
        while daemon.get("/-/ready")[0] != 200:
            require(f"{daemon.log}\nmccmon's exit code", daemon.process.poll(), None)
            for page in PAGES:
                daemon.get(page)
            time.sleep(5)
        daemon.read(tasks * len(backlog))
        for page in PAGES * 3:
            require(page, daemon.get(page)[0], 200)
        if tasks == 1:
            await_checkpoint(daemon)
        metrics, peak, cpu = daemon.metrics(), daemon.peak, daemon.cpu
    require("The least share of ids kept", min(s.value for s in metrics.all("mccmon_join_sample_ratio")), 1)
    require("Pairs", metrics.total("mccmon_pairs", window="all"), tasks * len(backlog.pairs.numbers))
    reduced = {sample.labels["window"] for sample in metrics.all("mccmon_window_reduced") if sample.value}
    bound = metrics.value("mccmon_memory_bound_bytes")
    cost = f"{cpu / tasks / len(backlog) * 1e6:.1f}"
    print_row(name, f"{peak / MIB:,.0f}", f"{bound / MIB:,.0f}", cost, ", ".join(sorted(reduced)) or "none")
    return peak <= bound


def many_cells(broker, scale):
    """The pairs all fall within the shortest window, which is the worst case."""
    pairs = 400_000 * scale
    shape = Shape(models=1_000, classes=10, slices=3, slice_values=100)
    backlog = Backlog.until_now(pairs, shape, per_second=pairs / 3_000, delay=10)
    task = {"slices": [*SLICES][:3], "join": {"max_memory": f"{26 * scale}MiB"}}
    return measure(f"1,000 models, 10 classes, 3 slices of 100, {pairs:,} pairs", broker, backlog, task)


def many_tasks(broker, scale):
    backlog = Backlog.until_now(100_000 * scale, Shape())
    task = {"slices": ["country"], "join": {"max_memory": f"{8 * scale}MiB"}}
    return measure(f"50 tasks, each with {100_000 * scale:,} ids", broker, backlog, task, tasks=50)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--only", choices=["many_cells", "many_tasks"])
    options = parser.parse_args()
    cases = [case for case in (many_cells, many_tasks) if options.only in (None, case.__name__)]
    print_heading("", "peak, MiB", "stated bound, MiB", "CPU µs an event", "windows reduced")
    with meter.start_broker() as broker:
        held = [case(broker, scale) for scale in options.scales for case in cases]
    require("Cases within the bound", sum(held), len(held))


if __name__ == "__main__":
    main()
