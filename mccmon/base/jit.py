"""Compiles the few loops that numpy cannot express."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a loop on first use. The machine code is kept beside the package, or in the user's cache."""
    try:
        return cast(Function, numba.njit(function, nogil=True, cache=True))
    except RuntimeError:  # No folder is writable, so every start compiles.
        return cast(Function, numba.njit(function, nogil=True))


def inline(function: Function) -> Function:
    """Mark a step of a kernel. Keep it in its kernel's file: the cache notices changes to that file only."""
    return cast(Function, numba.njit(function, inline="always"))
