"""Kafka's four codecs. Each writes into a buffer of fixed size, so a small batch cannot fill the memory."""

import cramjam
import zstandard

GZIP, SNAPPY, LZ4, ZSTD = 1, 2, 3, 4

_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER_SIZE = 16


class Inflater:
    def __init__(self) -> None:
        self._zstd = zstandard.ZstdDecompressor()

    def inflate(self, codec: int, packed: memoryview, room: memoryview) -> int | None:
        """How many bytes were written to `room`. None if they do not fit, or `packed` is damaged."""
        try:
            if codec == 0:
                room[: len(packed)] = packed
                return len(packed)
            if codec == GZIP:
                return cramjam.gzip.decompress_into(packed, room)
            if codec == SNAPPY:
                return _unsnap(packed, room)
            if codec == LZ4:
                return cramjam.lz4.decompress_into(packed, room)
            if codec == ZSTD:
                return self._unzstd(packed, room)
        except (cramjam.DecompressionError, zstandard.ZstdError, ValueError):
            pass
        return None

    def _unzstd(self, packed: memoryview, room: memoryview) -> int | None:
        # cramjam would set up a new decoder for every batch, which takes five times as long for a small one.
        reader = self._zstd.stream_reader(packed, read_across_frames=True)
        size = reader.readinto(room)
        return size if size < len(room) else None


def _unsnap(packed: memoryview, room: memoryview) -> int:
    """librdkafka writes one raw block. Java writes a header and then blocks, each behind its length."""
    if packed[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        return cramjam.snappy.decompress_raw_into(packed, room)
    rest, size = packed[_XERIAL_HEADER_SIZE:], 0
    while rest:
        end = 4 + int.from_bytes(rest[:4])
        size += cramjam.snappy.decompress_raw_into(rest[4:end], room[size:])
        rest = rest[end:]
    return size
