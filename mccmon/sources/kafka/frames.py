"""The only code that leans on kafka-python's private parts: it reads each response straight into one buffer.

The stock transport reads 4 kB at a time, and it and the parser copy every byte six times before decoding.
"""

import socket
import ssl
from typing import Any

import numpy as np
from kafka.errors import InvalidReceiveError, KafkaConnectionError
from kafka.net.transport import KafkaSSLTransport, KafkaTCPTransport
from kafka.protocol.parser import KafkaProtocol

# Under the 352 MB that the first four bytes of a TLS alert spell.
LARGEST_RESPONSE = 256 << 20
_MOST_TO_GATHER = 1 << 20
# Bytes that have left the socket, but lie in a TLS record that is not whole yet.
_TLS_MAY_HOLD = 32 << 10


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
    """For connections with one open request at a time, so no second response lies unseen in TLS's buffer."""

    _sock: Any

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._prefix = memoryview(bytearray(4))
        self._buffer = self._prefix
        self._spare = self._prefix
        self._filled = 0

    def _sock_recv(self) -> tuple[list[_Frame], Exception | None]:
        # At most one frame: it must be decoded before its buffer is used again, and before a broker that has
        # said why it refuses a login is found to have hung up.
        try:
            while count := self._sock.recv_into(self._buffer[self._filled :]):
                self._filled += count
                if self._filled < len(self._buffer):
                    continue
                full, self._filled = self._buffer, 0
                if full is not self._prefix:
                    self._buffer = self._prefix
                    self._wake_after(1)
                    return [_Frame(full)], None
                self._buffer = self._room_for(int.from_bytes(full))
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            self._wake_after(len(self._buffer) - self._filled - _TLS_MAY_HOLD)
            return [], None
        except (OSError, InvalidReceiveError) as error:
            return [], error
        return [], KafkaConnectionError("socket disconnected")

    def _wake_after(self, size: int) -> None:
        """A turn of the event loop costs as much as reading a megabyte, so let the bytes gather."""
        self._sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, min(max(size, 1), _MOST_TO_GATHER))

    def _room_for(self, size: int) -> memoryview:
        if not 0 < size <= LARGEST_RESPONSE:
            raise InvalidReceiveError(size)
        # Fresh memory costs more than the copy into it, so a buffer is kept until responses get far smaller.
        if not size <= len(self._spare) <= 64 * size:
            self._spare = np.empty(2 * size, np.uint8).data
        return self._spare[:size]


class PlainTransport(_ReadsFrames, KafkaTCPTransport):  # type: ignore[misc]
    pass


class TlsTransport(_ReadsFrames, KafkaSSLTransport):  # type: ignore[misc]
    pass
