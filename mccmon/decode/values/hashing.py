"""64-bit hashes of values: of ids, to join on, and of names, to tell them apart.

Checkpoints and clusters hold id hashes, so their definition can never change.
"""

import numpy as np
from numpy.typing import NDArray

from mccmon.base.arrays import Bytes, Ints
from mccmon.base.jit import kernel, step
from mccmon.decode.rejects import FIRST_REASON, RejectReason
from mccmon.decode.values.column import (
    BOOL,
    FLOAT,
    LIST,
    NULL,
    TEXT,
    UNSIGNED,
    Values,
    spells_blank,
    trimmed,
    word_at,
)
from mccmon.decode.values.packed import pack

Hashes = NDArray[np.uint64]

_POSITIVE, _NEGATIVE, _TEXT, _PAIR = np.array(
    [0x243F6A8885A308D3, 0x13198A2E03707344, 0xA4093822299F31D0, 0x082EFA98EC4E6C89], np.uint64
)
_EXACT_FLOAT = 2.0**53
_TENTH, _LAST_DIGIT = np.array(divmod(2**64 - 1, 10), np.uint64)
_SPELL_OUT = 1
NO_INTEGER = 2
"""Among the reject reasons of ids, this marks one that is sound, and is text."""
_BAD_ID = RejectReason.BAD_ID.value


def hash_ids(values: Values) -> tuple[Hashes, Bytes]:
    """Each id's hash, or 0 where there is none, and a column of reject reasons. Ids compare as text."""
    hashes, marks = _hash_ids(*values.columns)
    if _SPELL_OUT in marks.tobytes():
        rows = np.flatnonzero(marks == _SPELL_OUT)
        hashes[rows], marks[rows] = _hash_ids(
            *pack([str(id).lower() for id in values[rows].tolist()]).columns
        )
    return hashes, marks


def distinct(values: Values) -> tuple[Ints, Hashes, Ints]:
    """Number the distinct values: each row's number (int32), and each number's hash and first row."""
    return _distinct(*values.columns)


@step
def _mix(x: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64, a bijection."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@step
def _hash_text(data: Bytes, at: int, end: int) -> np.uint64:
    state = _mix(_TEXT + np.uint64(end - at))
    while end - at > 8:
        state = _mix(state ^ word_at(data, at, 8))
        at += 8
    return _mix(state ^ word_at(data, at, end - at))


@step
def _hash_integer(negative: bool, magnitude: np.uint64) -> np.uint64:
    return _mix(_mix(magnitude ^ _POSITIVE) ^ (_NEGATIVE if negative and magnitude else _POSITIVE))


@step
def _hash_id_text(data: Bytes, start: int, end: int) -> tuple[np.uint64, int]:
    """Text that is just how an integer is written, perhaps with `.0`, hashes as that integer."""
    negative = data[np.uint64(start)] == ord("-")
    first = at = start + negative
    magnitude, fits = np.uint64(0), True
    while at < end and ord("0") <= data[np.uint64(at)] <= ord("9"):
        digit = np.uint64(data[np.uint64(at)] - ord("0"))
        fits &= magnitude < _TENTH or (magnitude == _TENTH and digit <= _LAST_DIGIT)
        magnitude = magnitude * np.uint64(10) + digit
        at += 1
    whole = at == first + 1 or (at > first and data[np.uint64(first)] != ord("0"))
    if whole and at + 1 < end and data[np.uint64(at)] == ord("."):
        zeros = at + 1
        while zeros < end and data[np.uint64(zeros)] == ord("0"):
            zeros += 1
        end = at if zeros == end else end
    if whole and fits and at == end:
        return _hash_integer(negative, magnitude), 0
    return _hash_text(data, start, end), NO_INTEGER


@step
def _is_rounded(data: Bytes, start: int, end: int) -> bool:
    """Spreadsheets write long numbers like 1.23457E+11, which makes many ids one."""
    if end - start < 5 or data[np.uint64(end - 3)] != ord("+") or data[np.uint64(end - 4)] | 0x20 != ord("e"):
        return False
    return ord("1") <= data[start] <= ord("9") and (
        end - start == 5 or data[start + 1] in (ord("."), ord(","))
    )


@kernel
def _hash_ids(data: Bytes, kinds: Bytes, number: Ints, length: Ints) -> tuple[Hashes, Bytes]:
    hashes, marks = np.zeros(len(kinds), np.uint64), np.zeros(len(kinds), np.uint8)
    floats = number.view(np.float64)
    for row in range(len(kinds)):
        kind, whole = kinds[row], number[row]
        if kind == TEXT:
            start, end = trimmed(data, whole, whole + length[row])
            if _is_rounded(data, start, end):
                marks[row] = _BAD_ID
            elif not spells_blank(data, start, end):
                hashed, marks[row] = _hash_id_text(data, start, end)
                hashes[row] = max(hashed, np.uint64(1))
        elif kind <= NULL or (kind == FLOAT and np.isnan(floats[row])):
            continue
        elif kind >= LIST or (kind == FLOAT and abs(floats[row]) >= _EXACT_FLOAT):
            marks[row] = kind if kind >= FIRST_REASON else _BAD_ID
        elif kind == BOOL or (kind == FLOAT and floats[row] != np.floor(floats[row])):
            marks[row] = _SPELL_OUT
        else:
            whole = np.int64(floats[row]) if kind == FLOAT else whole
            negative = bool(whole < 0 and kind != UNSIGNED)
            hashes[row] = max(_hash_integer(negative, np.uint64(-whole if negative else whole)), np.uint64(1))
    return hashes, marks


@kernel
def combine(first: Hashes, second: Hashes) -> Hashes:
    """One hash for each ordered pair, or 0 where either is 0."""
    hashes = np.zeros(len(first), np.uint64)
    for row in range(len(first)):
        if first[row] and second[row]:
            hashes[row] = max(_mix(_mix(first[row] ^ _PAIR) + second[row]), np.uint64(1))
    return hashes


@kernel
def _distinct(data: Bytes, kinds: Bytes, number: Ints, length: Ints) -> tuple[Ints, Hashes, Ints]:
    size = 2
    while size < 2 * len(kinds):
        size *= 2
    slots, mask = np.zeros(size, np.int32), np.uint64(size - 1)
    codes = np.empty(len(kinds), np.int32)
    hashes, firsts = np.empty(len(kinds), np.uint64), np.empty(len(kinds), np.int64)
    count = 0
    for row in range(len(kinds)):
        kind = kinds[row]
        if kind == TEXT:
            key = _hash_text(data, number[row], number[row] + length[row])
        else:
            key = _mix(_PAIR * np.uint64(kind) + np.uint64(number[row] if NULL < kind < TEXT else 0))
        slot = key & mask
        while slots[slot] and hashes[np.uint32(slots[slot] - 1)] != key:
            slot = (slot + np.uint64(1)) & mask
        if not slots[slot]:
            hashes[count], firsts[count] = key, row
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - 1
    return codes, hashes[:count], firsts[:count]
