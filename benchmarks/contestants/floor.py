"""Fetches the bytes and decodes the JSON, and nothing else.

The fastest fetch known in Python is mccmon's own reader, which makes no object for a record. msgspec then
decodes the fields that mccmon needs, many messages to a call, trusting that none of them is bad.
"""

import gc
import sys

import msgspec
import numba
import numpy as np

from mccmon.settings.kafka import KafkaSettings
from mccmon.settings.source import SourceSettings
from mccmon.sources.kafka.reader import KafkaReader

AT_ONCE = 1_000
"""Few enough for their objects to stay in the processor's cache."""


class Event(msgspec.Struct, gc=False):
    id: str
    timestamp: str
    model: str = ""
    prediction: int = 0
    score: float = 0
    label: int = 0


@numba.njit(cache=True)
def lines(data, starts, lengths):
    text, at = np.empty(lengths.sum() + len(lengths), np.uint8), 0
    for row in range(len(starts)):
        source, target = data[starts[row] :], text[at:]
        for index in range(np.uint64(lengths[row])):
            target[index] = source[index]
        target[lengths[row]] = ord("\n")
        at += lengths[row] + 1
    return text


def main(address, predictions, outcomes, events):
    gc.disable()
    sources = {0: SourceSettings(topic=predictions), 1: SourceSettings(topic=outcomes)}
    reader = KafkaReader(KafkaSettings(bootstrap_servers=address, group=None), "floor", sources, {})
    decode = msgspec.json.Decoder(Event).decode_lines
    decoded = [0, 0]
    while sum(decoded) < int(events):
        for source, messages in reader.poll(1).parts:
            for first in range(0, len(messages), AT_ONCE):
                rows = slice(first, first + AT_ONCE)
                text = lines(messages.data, messages.value.start[rows], messages.value.length[rows])
                decoded[source] += len(decode(text))
    reader.close()
    print(decoded)


if __name__ == "__main__":
    main(*sys.argv[1:])
