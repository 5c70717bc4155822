"""The only code that leans on kafka-python's private parts: it reads each response straight into one buffer.

The stock transport reads 4 kB at a time, and it and the parser copy every byte six times before decoding.
"""

import ssl
from typing import Any

import numpy as np
from kafka.errors import InvalidReceiveError, KafkaConnectionError
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.protocol.parser import KafkaProtocol

# Under the 352 MB that the first four bytes of a TLS alert spell.
LARGEST_RESPONSE = 256 << 20


class _Frame:
    """A response without its length prefix, as a file whose reads copy nothing."""

    def __init__(self, view: memoryview) -> None:
        self._view = view
        self._at = 0

    def read(self, size: int | None = None) -> memoryview:
        part = self._view[self._at :][:size]
        self._at += len(part)
        return part

    def seek(self, at: int) -> None:
        self._at = at

    def tell(self) -> int:
        return self._at


class FrameParser(KafkaProtocol):  # type: ignore[misc]
    def receive_bytes(self, frames: list[_Frame]) -> list[Any]:
        return [self._process_response(frame) for frame in frames]


class _ReadsFrames:
    _sock: Any

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._prefix = memoryview(bytearray(4))
        self._buffer = self._prefix
        self._filled = 0

    def _sock_recv(self) -> tuple[list[_Frame], Exception | None]:
        frames: list[_Frame] = []
        try:
            while count := self._sock.recv_into(self._buffer[self._filled :]):
                self._filled += count
                if self._filled == len(self._buffer):
                    self._start_next_buffer(frames)
            error = KafkaConnectionError("socket disconnected")
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return frames, None
        except (OSError, InvalidReceiveError) as raised:
            error = raised
        # A broker that refuses a login says why, then hangs up. The next read meets the closed socket again.
        return frames, None if frames else error

    def _start_next_buffer(self, frames: list[_Frame]) -> None:
        if self._buffer is self._prefix:
            size = int.from_bytes(self._prefix)
            if not 0 < size <= LARGEST_RESPONSE:
                raise InvalidReceiveError(size)
            self._buffer = np.empty(size, np.uint8).data
        else:
            frames.append(_Frame(self._buffer))
            self._buffer = self._prefix
        self._filled = 0


class PlainTransport(_ReadsFrames, KafkaTCPTransport):  # type: ignore[misc]
    pass


class TlsTransport(_ReadsFrames, KafkaSSLTransport):  # type: ignore[misc]
    pass
