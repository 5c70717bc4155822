"""Short names for the types of numpy columns, and arrays that are mostly never used."""

import mmap
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Bools: TypeAlias = NDArray[np.bool_]
Bytes: TypeAlias = NDArray[np.uint8]
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Records: TypeAlias = NDArray[Any]
"""An array with a structured dtype."""


def reserved(length: int, dtype: DTypeLike) -> Records:
    """Zeros that take memory only where they are written. `np.zeros` may clear reused memory instead."""
    return np.frombuffer(mmap.mmap(-1, length * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE), dtype)
