"""A block of JSON Lines → messages."""

import codecs
from dataclasses import dataclass

import msgspec
import numpy as np

from mccmon.base.arrays import Ints
from mccmon.sources.batch import Messages, Spans, Stream

_NEWLINE, _SPACE = b"\n "


class CutOff(Messages):
    """The last line of a finished file, which has no line break and is no whole JSON object."""


@dataclass(frozen=True, slots=True)
class JsonLines:
    file: str
    header: int
    """Bytes before the first line."""
    header_lines: int = 0

    @classmethod
    def of(cls, file: str, head: bytes) -> "JsonLines":
        return cls(file, len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0)

    def cut(self, block: bytes, line: int, time: int, last: bool) -> tuple[Messages, int, int]:
        """The whole lines of a block that starts at `line`, and the bytes and lines that they take up."""
        data = np.frombuffer(block, np.uint8)
        ends = np.flatnonzero(data == _NEWLINE)
        lines, used = len(ends), block.rfind(b"\n") + 1
        if used < len(block) and _is_whole(block[used:]):
            ends, used = np.append(ends, len(block)), len(block)
        elif last and not used and block.strip():
            return self._single(CutOff, block, line, time), len(block), 0
        starts = np.append(0, ends + 1)[:-1]
        # A line's largest byte tells whether it is blank, but few lines start like a blank one.
        filled = data[starts] > _SPACE
        if not filled.all():
            filled = np.maximum.reduceat(data[:used], starts) > _SPACE
        value = Spans(starts[filled], (ends - starts)[filled])
        return self._messages(Messages, block, value, line + np.flatnonzero(filled), time), used, lines

    def too_long(self, start: bytes, line: int, time: int) -> Messages:
        """Decoding rejects this by its size, as it would have the whole line."""
        return self._single(Messages, start, line, time)

    def _single(self, kind: type[Messages], text: bytes, line: int, time: int) -> Messages:
        return self._messages(kind, text, Spans(np.array([0]), np.array([len(text)])), np.array([line]), time)

    def _messages(self, kind: type[Messages], block: bytes, value: Spans, lines: Ints, time: int) -> Messages:
        zeros = np.zeros(len(lines), np.int64)
        null = Spans(zeros, zeros - 1)
        data = np.frombuffer(block, np.uint8)
        return kind(data, value, null, null, zeros + time, None, lines, zeros, (Stream(self.file),))


def _is_whole(line: bytes) -> bool:
    """No part of a JSON object is itself one, so a whole object need not wait for its newline."""
    try:
        return line.rstrip().endswith(b"}") and bool(msgspec.json.decode(line, type=msgspec.Raw))
    except (msgspec.DecodeError, RecursionError):
        return False
