import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from crc32c import crc32c
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka import IsolationLevel, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.record import MemoryRecords
from kafka.record.legacy_records import LegacyRecordBatchBuilder

from mccmon.base.time import HOUR, MILLISECOND, NO_TIME
from mccmon.sources.batch import Stream
from mccmon.sources.kafka import wire
from mccmon.sources.kafka.reader import warm_up
from mccmon.sources.kafka.records import LARGEST_BATCH, Position, Splitter, gather
from tests.sources.kafka.batches import CODECS, batch, flipped, marker, plain, record
from tests.sources.kafka.watch import Record, records_of

NOW = 10**15
splitter = Splitter()


def split(fetched, offset=0, aborted=(), end=10**9):
    return splitter.split(fetched, Position("id", offset), end, aborted, NOW)


def records(result):
    return records_of(gather([(Stream("t", 0), result.chunk)])) if result.chunk else []


def values(result):
    return [each.value for each in records(result)]


def stock_parser(fetched, offset, aborted):
    parser = Fetcher.PartitionRecords(
        offset,
        TopicPartition("t", 0),
        MemoryRecords(fetched),
        isolation_level=IsolationLevel.READ_COMMITTED,
        aborted_transactions=[SimpleNamespace(first_offset=first, producer_id=who) for first, who in aborted],
    )
    found = [
        Record("t", 0, r.offset, r.timestamp * MILLISECOND, r.key, r.value, r.headers) for r in parser.take()
    ]
    return found, max(offset, parser.next_fetch_offset)


some_bytes = st.none() | st.binary(max_size=20) | st.integers(100, 20_000).map(bytes)
contents = st.tuples(
    some_bytes,
    some_bytes,
    st.integers(-1000, 10**9),
    st.lists(st.tuples(st.text(max_size=3), some_bytes), max_size=2),
)


@st.composite
def fetches(draw):
    """A log with transactions and compacted offsets, fetched from any offset and cut at any byte."""
    log, offset, begun, aborted = [], 0, {}, []
    for _ in range(draw(st.integers(1, 10))):
        offset += draw(st.sampled_from([0, 0, 3]))
        producer = draw(st.sampled_from([-1, 1, 2]))
        if producer in begun and draw(st.booleans()):
            first, commit, span = begun.pop(producer), draw(st.booleans()), 1
            aborted += [] if commit else [(first, producer, offset)]
            raw = marker(offset, producer, commit)
        else:
            span = draw(st.integers(1, 6))
            kept = [
                record(delta, *draw(contents)) for delta in sorted(draw(st.sets(st.integers(0, span - 1))))
            ]
            flags = draw(st.sampled_from([0, wire.BROKER_TIME])) | (wire.TRANSACTIONAL if producer > 0 else 0)
            codec = draw(st.sampled_from(list(CODECS))) if kept else "none"
            raw = batch(offset, kept, span=span, compression=codec, flags=flags, producer=producer)
            if producer > 0:
                begun.setdefault(producer, offset)
        offset += span
        log.append((offset, raw))
    start = draw(st.just(0) | st.integers(0, offset - 1))
    fetched = b"".join(raw for end, raw in log if end > start)
    fetched = fetched[: len(fetched) - draw(st.just(0) | st.integers(0, len(fetched)))]
    return fetched, start, [(first, producer) for first, producer, last in aborted if last >= start]


@settings(max_examples=300)
@given(fetches())
def test_records_and_position_are_those_of_the_stock_parser(fetch):
    result = split(*fetch)
    assert (records(result), result.chunk.after.offset) == stock_parser(*fetch)
    assert not result.fault


def test_compaction_leaves_holes_that_are_no_fault():
    result = split(batch(0, [record(0, b"a"), record(2, b"b")], span=6) + plain(9, b"c"))
    assert [(each.offset, each.value) for each in records(result)] == [(0, b"a"), (2, b"b"), (9, b"c")]
    assert (result.chunk.after.offset, result.fault) == (10, None)


def test_a_batch_cut_short_tells_its_size_for_the_next_fetch():
    large = plain(1, bytes(5000))
    assert split(plain(0, b"a") + large[:40]).next_batch == len(large)


def arrivals(*times):
    fetched = b"".join(plain(offset, b"x", time=time) for offset, time in enumerate(times))
    return [arrival // MILLISECOND for arrival in split(fetched).chunk.arrival]


def test_arrival_never_falls_and_never_passes_the_wall_clock():
    now = NOW // MILLISECOND
    assert arrivals(5, 9, 7, 12, now + 1000) == [5, 9, 9, 12, now]


def test_a_time_that_is_missing_or_far_ahead_does_not_put_its_partition_last():
    assert arrivals(5, -1, (NOW + HOUR) // MILLISECOND, 2**62, 6) == [5, 5, 5, 5, 6]


def test_a_partition_without_times_arrives_when_it_is_read():
    assert arrivals(-1) == [NOW // MILLISECOND]
    assert records(split(plain(0, b"x", time=-1)))[0].time == NO_TIME


@pytest.mark.parametrize("count", [3, 40])
def test_any_flipped_bit_under_a_checksum_stops_before_its_batch(count):
    batches = [plain(offset, b"%d" % offset) for offset in range(count)]
    assert len(split(b"".join(batches)).chunk) == count
    for damaged in (0, 1, count - 1):
        for at in range(wire.CRC_AT, len(batches[damaged])):
            fetched = [
                *batches[:damaged],
                flipped(batches[damaged], at, 1 << at % 8),
                *batches[damaged + 1 :],
            ]
            assert len(split(b"".join(fetched)).chunk) == damaged


def test_many_small_batches_take_one_checksum_call(monkeypatch):
    calls = []
    monkeypatch.setattr("mccmon.sources.kafka.records.crc32c", lambda raw: calls.append(1) or crc32c(raw))
    assert len(split(b"".join(plain(offset, b"%d" % offset) for offset in range(500))).chunk) == 500
    assert len(calls) == 1


@pytest.mark.parametrize("at", [0, wire.LAST_DELTA_AT, wire.COUNT_AT, -1])
def test_a_corrupt_batch_costs_only_its_own_records(at):
    fetched = flipped(plain(0, b"a", b"b"), at) + plain(2, b"c")
    result = split(fetched)
    assert (result.fault, values(result), result.chunk.after.offset) == ("is corrupt", [], 2)


def test_a_corrupt_batch_that_the_broker_sends_again_is_passed_over():
    fetched = flipped(plain(0, b"a", b"b"), wire.LAST_DELTA_AT) + plain(2, b"c")
    assert values(split(fetched, offset=2)) == [b"c"]


def test_messages_in_the_old_format_are_skipped_together_and_named():
    old = LegacyRecordBatchBuilder(magic=1, compression_type=0, batch_size=10_000)
    for offset in range(3):
        old.append(offset, 1000, None, b"old")
    result = split(bytes(old.build()) + plain(3, b"new"))
    assert "Kafka 0.10" in result.fault
    assert result.chunk.after.offset == 3


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_a_decompression_bomb_is_refused(codec):
    result = split(plain(0, bytes(LARGEST_BATCH), compression=codec) + plain(1, b"next"))
    assert "inflates to over 64 MiB" in result.fault
    assert result.chunk.after.offset == 1


def test_a_fetch_that_inflates_hugely_is_taken_a_part_at_a_time():
    result = split(b"".join(plain(offset, bytes(3 << 20), compression="zstd") for offset in range(20)))
    assert (len(result.chunk), result.chunk.after.offset, result.fault) == (3, 3, None)


def test_warming_up_compiles_each_kernel_as_it_is_used():
    kernels = [each for each in vars(wire).values() if getattr(each, "targetoptions", {}).get("nogil")]
    warm_up()
    compiled = [len(each.signatures) for each in kernels]
    split(b"".join(plain(offset, b"a") for offset in range(40)), aborted=[(0, 1), (3, 2)])
    split(plain(0, b"a", compression="lz4"), aborted=[(0, 1)])
    assert min(compiled) >= 1
    assert [len(each.signatures) for each in kernels] == compiled


def test_no_damaged_fetch_reads_out_of_bounds_or_hangs(tmp_path):
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.sources.kafka.fuzz", "10000", "1"]
    subprocess.run(command, env=checked, cwd=Path(__file__).parents[3], timeout=120, check=True)


def test_no_more_batches_are_inflated_than_the_partition_has_room_for():
    fetched = b"".join(plain(offset, bytes(100_000), compression="zstd") for offset in range(10))
    result = splitter.split(fetched, Position("id", 0), 10, (), NOW, enough=250_000)
    assert (len(result.chunk), result.chunk.after.offset) == (3, 3)
