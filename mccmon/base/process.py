"""Looks after the process's memory around work in large batches."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_C_LIBRARY = ctypes.CDLL(None)


@contextmanager
def starting() -> Iterator[None]:
    """What is made inside, such as numba's tables, lives for good, so the collector never looks at it."""
    # Once glibc has freed a block this large, it reuses smaller ones instead of asking the kernel anew.
    np.empty(16 << 20, np.uint8)
    # glibc keeps freed memory apart for each arena, and would make an arena for each task's thread.
    _call_glibc("mallopt", _M_ARENA_MAX, 2)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def release_spare_memory() -> None:
    """Give back what glibc has kept for reuse. Other C libraries do so unasked."""
    _call_glibc("malloc_trim", 0)


def keep_no_large_blocks() -> None:
    """From now on they go back to the system as soon as they are freed, which costs page faults."""
    _call_glibc("mallopt", _M_MMAP_THRESHOLD, 2**20)


def _call_glibc(name: str, *arguments: int) -> None:
    if function := getattr(_C_LIBRARY, name, None):
        function(*arguments)
