"""Splits damaged fetches: `NUMBA_BOUNDSCHECK=1 python -m tests.sources.kafka.fuzz ROUNDS SEED`."""

import random
import sys
from collections import Counter

import numba

from mccmon.sources.batch import Stream
from mccmon.sources.kafka import wire
from mccmon.sources.kafka.records import Position, Splitter, gather
from tests.sources.kafka.batches import CODECS, batch, record, resealed, varint

EXTREMES = [
    b"\xff" * 10,
    b"\x7f\xff\xff\xff",
    b"\x80\0\0\0",
    bytes(8),
    *map(varint, (-2, 2**31, 2**62, -(2**62))),
]


def damage(rng, raw):
    at = rng.randrange(len(raw) + 1)
    patch = rng.choice([rng.randbytes(rng.randrange(4)), rng.choice(EXTREMES)])
    return raw[:at] + patch + raw[at + rng.choice([len(patch), len(patch), 0, 3]) :]


def fetch(rng):
    """Most damage gets a right checksum, since the kernels would never see it otherwise."""
    batches, offset = [], 0
    for _ in range(rng.choice([1, 2, 3, 20])):
        records = [
            record(delta, rng.randbytes(rng.randrange(20)), rng.choice([None, b"key"]), delta, [("h", b"v")])
            for delta in range(rng.randrange(1, 5))
        ]
        records = [damage(rng, each) if rng.random() < 0.1 else each for each in records]
        codec, flags = rng.choice(["none"] * 6 + list(CODECS)), rng.choice([0, 0, 0x08, 0x10, 0x30])
        raw = batch(offset, records, compression=codec, flags=flags, producer=rng.randrange(2))
        batches.append(resealed(damage(rng, raw)) if rng.random() < 0.3 else raw)
        offset += len(records)
    whole = b"".join(batches)
    return rng.choice([whole, whole, damage(rng, whole), whole[: rng.randrange(len(whole))]])


def main(rounds, seed):
    assert numba.config.BOUNDSCHECK
    rng, splitter, outcomes = random.Random(seed), Splitter(), Counter()
    for _ in range(rounds):
        start, end = Position(None, rng.choice([0, 0, 2, 9])), rng.choice([100, 2**62])
        aborted = [(rng.randrange(9), rng.randrange(2)) for _ in range(rng.randrange(3))]
        split = splitter.split(fetch(rng), start, end, aborted, now=10**15)
        chunk = split.chunk
        assert chunk.after.offset >= start.offset + bool(split.fault)
        if chunk:
            messages = gather([(Stream("t", 0), chunk)])
            for spans in (messages.key, messages.value, messages.headers):
                assert spans.start.min() >= 0 and spans.length.min() >= -1
                assert (spans.start + spans.length).max() <= len(messages.data)
            offsets = [start.offset - 1, *chunk.table[wire.OFFSET].tolist(), chunk.after.offset]
            assert offsets == sorted(set(offsets))
        outcomes["refused" if split.fault else "read" if chunk else "empty"] += 1
    assert min(outcomes["refused"], outcomes["read"]) > rounds / 10, outcomes
    print(dict(outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
