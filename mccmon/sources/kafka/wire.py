"""Kernels over Kafka's record batches (https://kafka.apache.org/documentation/#recordbatch).

No length or count in the bytes is trusted: every read is checked against the end of its batch or record.
"""

import numpy as np

from mccmon.base.arrays import Bytes, Ints, Records
from mccmon.base.jit import kernel, step
from mccmon.base.time import MILLISECOND, MINUTE, NO_TIME
from mccmon.base.varint import varint

# Where each field lies in a batch's header.
LENGTH_AT, EPOCH_AT, MAGIC_AT, CRC_AT, ATTRIBUTES_AT, LAST_DELTA_AT = 8, 12, 16, 17, 21, 23
FIRST_TIME_AT, LATEST_TIME_AT, PRODUCER_AT, COUNT_AT, HEADER_SIZE = 27, 35, 43, 57, 61

CODEC, BROKER_TIME, TRANSACTIONAL, CONTROL = 0x07, 0x08, 0x10, 0x20
SMALLEST_RECORD = 7

BATCH = np.dtype(
    [
        (name, np.int64)
        for name in (
            *(
                "at",
                "start",
                "end",
            ),  # The bytes of the header begin `at`, and those of the records at `start`.
            *("first_offset", "next_offset", "count", "epoch", "crc", "attributes", "producer", "time"),
        )
    ]
)

# The rows of a table of records. A record's bytes lie in its key, value and headers, in that order.
KEY, VALUE, HEADERS, KEY_LENGTH, VALUE_LENGTH, HEADERS_LENGTH, OFFSET, EPOCH, TIME, ARRIVAL = range(10)
ROWS = 10

# The four bytes, lowest first, that take the register of a CRC-32C from 0 to its initial value.
_CRC_RESTART = 0x641F6454
_LEEWAY = 5 * MINUTE
_LATEST_MILLISECOND = 2**50


@step
def _unsigned(data: Bytes, at: int, size: int) -> int:
    value = 0
    for index in range(size):
        value = (value << 8) | int(data[np.uint64(at + index)])
    return value


@step
def _int32(data: Bytes, at: int) -> int:
    return (_unsigned(data, at, 4) ^ 0x80000000) - 0x80000000


@kernel
def find_batches(data: Bytes, batches: Records, end_offset: int) -> int:
    """Fill in the headers, up to one that is cut short or makes no sense. Returns how many."""
    found = at = 0
    while at + HEADER_SIZE <= len(data):
        end = at + EPOCH_AT + _int32(data, at + LENGTH_AT)
        if not at + HEADER_SIZE <= end <= len(data) or data[at + MAGIC_AT] != 2:
            break
        batch = batches[found]
        batch["at"], batch["start"], batch["end"] = at, at + HEADER_SIZE, end
        batch["first_offset"] = _unsigned(data, at, 8)
        batch["next_offset"] = batch["first_offset"] + _unsigned(data, at + LAST_DELTA_AT, 4) + 1
        batch["count"] = _unsigned(data, at + COUNT_AT, 4)
        batch["epoch"] = _int32(data, at + EPOCH_AT)
        batch["crc"] = _unsigned(data, at + CRC_AT, 4)
        batch["attributes"] = _unsigned(data, at + ATTRIBUTES_AT, 2)
        batch["producer"] = _unsigned(data, at + PRODUCER_AT, 8)
        stamped = batch["attributes"] & BROKER_TIME
        batch["time"] = _unsigned(data, at + (LATEST_TIME_AT if stamped else FIRST_TIME_AT), 8)
        # The checksum does not cover the first offset, so this is its only test.
        earliest = batches[found - 1]["next_offset"] if found else 0
        if not earliest <= batch["first_offset"] < end_offset:
            break
        if batch["attributes"] & CONTROL:
            batch["count"] = 0
        found, at = found + 1, end
    return found


@kernel
def chain_checksums(data: Bytes, batches: Records) -> None:
    """Rewrite `data` so that one CRC-32C, from the first batch's attributes on, tests every batch.

    The bytes that a batch's checksum leaves out are made to clear the register if the batch before was
    intact, and then to start it afresh. So the whole has the last batch's checksum.
    """
    for index in range(1, len(batches)):
        at, register = batches[index]["at"], ~batches[index - 1]["crc"]
        for place in range(4, CRC_AT):
            data[at + place] = 0
        for place in range(4):
            data[at + place] = (register >> 8 * place) & 0xFF
            data[at + CRC_AT + place] = (_CRC_RESTART >> 8 * place) & 0xFF


@kernel
def empty_aborted(batches: Records, producers: Ints, first_offsets: Ints) -> None:
    """Set the count of each aborted batch to 0. A transaction lasts until its producer's next marker."""
    index = 0
    for transaction in range(len(producers)):
        while index < len(batches) and batches[index]["next_offset"] <= first_offsets[transaction]:
            index += 1
        for later in range(index, len(batches)):
            batch = batches[later]
            if batch["producer"] == producers[transaction] and batch["attributes"] & TRANSACTIONAL:
                if batch["attributes"] & CONTROL:
                    break
                batch["count"] = 0


@kernel
def count_records(batches: Records) -> tuple[int, int]:
    """How many batches come before one that claims more records than fit in it, and their records."""
    records = 0
    for index in range(len(batches)):
        batch = batches[index]
        if batch["count"] * SMALLEST_RECORD > batch["end"] - batch["start"]:
            return index, records
        records += batch["count"]
    return len(batches), records


@step
def _field(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The start and length of bytes behind their length, and the place after: past `end` if cut off."""
    length, start = varint(data, at, end)
    return start, length, start + max(length, 0) if -1 <= length <= end - start else end + 1


@kernel
def split_records(data: Bytes, batches: Records, offset: int, table: Ints) -> tuple[int, int]:
    """Fill `table` from `offset` on, up to a malformed batch. Returns the whole batches and their records."""
    filled = 0
    for index in range(len(batches)):
        batch = batches[index]
        at, row, previous = batch["start"], filled, -1
        for _ in range(batch["count"]):
            start, length, at = _field(data, at, batch["end"])
            if length < 0 or at > batch["end"]:
                return index, filled
            time_delta, inner = varint(data, start + 1, at)
            offset_delta, inner = varint(data, inner, at)
            table[KEY, row], table[KEY_LENGTH, row], inner = _field(data, inner, at)
            table[VALUE, row], table[VALUE_LENGTH, row], inner = _field(data, inner, at)
            if inner >= at or not previous < offset_delta < batch["next_offset"] - batch["first_offset"]:
                return index, filled
            previous = offset_delta
            time = batch["time"] + (0 if batch["attributes"] & BROKER_TIME else time_delta)
            table[TIME, row] = time * MILLISECOND if 0 <= time < _LATEST_MILLISECOND else NO_TIME
            table[HEADERS, row], table[HEADERS_LENGTH, row] = inner, at - inner
            table[OFFSET, row], table[EPOCH, row] = batch["first_offset"] + offset_delta, batch["epoch"]
            row += table[OFFSET, row] >= offset
        if batch["count"] and at != batch["end"]:
            return index, filled
        filled = row
    return len(batches), filled


@kernel
def fill_arrivals(table: Ints, count: int, arrival: int, now: int) -> int:
    """The running maximum of record times, at most `now`. Returns the last.

    A missing time moves nothing, nor does one far ahead, which would put the whole partition last.
    """
    for row in range(count):
        if NO_TIME < table[TIME, row] <= now + _LEEWAY:
            arrival = max(arrival, min(table[TIME, row], now))
        elif arrival == NO_TIME:
            arrival = now
        table[ARRIVAL, row] = arrival
    return arrival
