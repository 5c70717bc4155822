"""Compiles the few loops that numpy cannot express."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _cached(function: Function, **options: bool) -> Function:
    try:
        return cast(Function, numba.njit(function, nogil=True, cache=True, **options))
    except RuntimeError:  # No folder is writable, so every start compiles.
        return cast(Function, numba.njit(function, nogil=True, **options))


def kernel(function: Function) -> Function:
    """Compile a loop on first use. The machine code is kept beside the package, or in the user's cache."""
    return _cached(function)


def inline(function: Function) -> Function:
    """Mark a step of a kernel. Keep it in its kernel's file: the cache notices changes to that file only."""
    return cast(Function, numba.njit(function, inline="always"))


def loop(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to the arrays that it passes on."""
    return _cached(function, _nrt=False)


def step(function: Function) -> Function:
    """What `inline` is to a kernel, for a loop."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(function, forceinline=True, **options))
