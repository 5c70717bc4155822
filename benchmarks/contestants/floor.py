"""Fetches the bytes and parses the JSON, and nothing else.

The fastest ways known in Python are mccmon's own, which make no object for a message.
"""

import sys

from mccmon.decode.formats.json import JsonFormat
from mccmon.decode.formats.shape import Shape
from mccmon.decode.values.column import MAP, Values, read_only
from mccmon.settings.kafka import KafkaSettings
from mccmon.settings.source import SourceSettings
from mccmon.sources.kafka.reader import KafkaReader

FIELDS = ("id", "timestamp", "model", "prediction", "score", "label", "country")


def main(address, predictions, outcomes, events):
    sources = {0: SourceSettings(topic=predictions), 1: SourceSettings(topic=outcomes)}
    reader = KafkaReader(KafkaSettings(bootstrap_servers=address, group=None), "floor", sources, {})
    parse = JsonFormat(Shape({name: Shape(whole=True) for name in FIELDS}), nesting=64).read
    decoded = [0, 0]
    while sum(decoded) < int(events):
        for source, messages in reader.poll(1).parts:
            texts = Values.texts(read_only(messages.data), messages.value.start, messages.value.length)
            decoded[source] += int((parse(texts).kind == MAP).sum())
    reader.close()
    print(decoded)


if __name__ == "__main__":
    main(*sys.argv[1:])
