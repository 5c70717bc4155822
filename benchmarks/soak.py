"""Whether memory and disk stay flat while steady traffic keeps the join at `max_memory`."""

import argparse
import time

import numpy as np

from benchmarks import meter
from benchmarks.meter import MB, Metered, require
from benchmarks.traffic import Sender, Shape, send_live

PER_SECOND = 5_000
"""Predictions, and as many outcomes."""
BEHIND = 10_000
JOIN = {"max_memory": "8MiB", "horizon": "15s"}
"""Full after half a minute, and from then on making room about every 17 seconds."""
ROWS = 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--quick", action="store_const", dest="minutes", const=1.5, help="90 seconds")
    seconds = 60 * parser.parse_args().minutes

    with meter.start_broker() as broker:
        sender = Sender.fresh(broker, Shape())
        with Metered(broker, sender.topics, {"join": JOIN}) as daemon:
            daemon.serve()
            daemon.finish()  # The first start compiles, and keeps the memory for that.
            daemon.serve()
            meter.print_heading(
                "until minute", "predictions", "ids forgotten", "most MB resident", "most MB on disk"
            )
            started, highs, samples = time.monotonic(), [], []
            for sent in send_live(sender, PER_SECOND, seconds + 1, behind=BEHIND):
                samples.append((daemon.resident, daemon.disk))
                if (
                    len(highs) < ROWS
                    and (elapsed := time.monotonic() - started) >= (len(highs) + 1) * seconds / ROWS
                ):
                    highs.append(np.max(samples, axis=0) / MB)
                    samples.clear()
                    forgotten = daemon.metrics().value("mccmon_join_forgotten_total")
                    meter.print_row(
                        f"{elapsed / 60:.1f}", f"{sent:,}", f"{forgotten:,.0f}", *highs[-1].round(1)
                    )
            metrics = daemon.read(2 * sent - BEHIND)

    require("Whether memory was ever full", metrics.value("mccmon_join_forgotten_total") > 0, True)
    shape, paired = Shape(), np.arange(sent - BEHIND)
    require("The cells", meter.cells_of(metrics), shape.cells(paired))
    memory, disk = np.max(highs[-3:], axis=0) - np.max(highs[2:5], axis=0)
    print(f"\nFrom rows 3 to 5 to the last three, memory grew by {memory:.1f} MB and disk by {disk:.1f} MB.")


if __name__ == "__main__":
    main()
