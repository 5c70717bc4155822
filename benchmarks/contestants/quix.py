"""Quix Streams, with its default RocksDB state, changelog and checkpoints.

The join is a stateful function, which does less work than `join_interval`.
"""

import sys
import uuid

from quixstreams import Application


def main(address, predictions, outcomes, events):
    app = Application(
        address,
        consumer_group=f"quix-{uuid.uuid4()}",
        auto_offset_reset="earliest",
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        producer_extra_config={"linger.ms": 100},
        loglevel="ERROR",
    )
    cells, left = [0, 0, 0, 0], int(events)

    def join(event, state):
        nonlocal left
        part = 2 * event.get("label", 0) + event.get("prediction", 0)
        partner = state.get("part")
        if partner is None:
            state.set("part", part)
        else:
            state.delete("part")
            cells[part + partner] += 1
        left -= 1
        if not left:
            app.stop()

    app.dataframe(app.topic(predictions)).concat(app.dataframe(app.topic(outcomes))).update(
        join, stateful=True
    )
    app.run()
    print(cells)


if __name__ == "__main__":
    main(*sys.argv[1:])
