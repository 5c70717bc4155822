"""Ports on loopback for servers that start later, start again, or must be absent."""

import fcntl
import os
import socket
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

# Below the ports that Linux and macOS give to outgoing connections and to servers that ask for port 0.
_UNTRIED = iter(range(20_000, 32_768))


@cache
def _claims():
    """A process claims a port by locking that byte of this file, and keeps it until it ends."""
    return os.open(Path(tempfile.gettempdir(), f"mccmon-test-ports-{os.getuid()}"), os.O_CREAT | os.O_RDWR)


def free_port():
    """Nothing listens on it, and no other test gets it, in this process or in another."""
    for port in _UNTRIED:
        with suppress(OSError):
            fcntl.lockf(_claims(), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            socket.create_server(("127.0.0.1", port)).close()
            return port
    raise RuntimeError("no port is left")
