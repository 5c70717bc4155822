"""Sets up the process's memory for work in large batches."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def starting() -> Iterator[None]:
    """What is made inside, such as numba's tables, lives for good, so the collector never looks at it."""
    # Once glibc has freed a block this large, it reuses smaller ones instead of asking the kernel anew.
    np.empty(31 << 20, np.uint8)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
