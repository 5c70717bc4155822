"""The script after profiling: confluent-kafka, msgspec, a dict and four counters.

It reads no times, has no windows, forgets an id once it is paired, and saves nothing.
"""

import gc
import sys

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

AT_ONCE = 300
"""Quicker than 1,000 or 10,000, since the messages stay in the processor's cache."""
SETTINGS = {
    "group.id": "tuned",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "fetch.queue.backoff.ms": 10,  # By default a full queue stops fetching for a second.
}


class Event(msgspec.Struct, gc=False):
    id: str
    prediction: int = 0
    label: int = 0


def main(address, predictions, outcomes, events):
    gc.disable()
    consumer = Consumer({"bootstrap.servers": address, **SETTINGS})
    consumer.assign(
        [
            TopicPartition(topic, number, OFFSET_BEGINNING)
            for topic in (predictions, outcomes)
            for number in consumer.list_topics(topic).topics[topic].partitions
        ]
    )
    decode = msgspec.json.Decoder(Event).decode_lines
    cells, waiting, left = [0, 0, 0, 0], {}, int(events)
    pop = waiting.pop
    while left:
        messages = consumer.consume(min(left, AT_ONCE), 1)
        left -= len(messages)
        for event in decode(b"\n".join(map(Message.value, messages))):
            # Each side gives its part of the cell's index, so it does not matter which comes first.
            part = 2 * event.label + event.prediction
            partner = pop(event.id, None)
            if partner is None:
                waiting[event.id] = part
            else:
                cells[part + partner] += 1
    print(cells)


if __name__ == "__main__":
    main(*sys.argv[1:])
