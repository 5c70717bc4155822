"""Keeps the kernels' machine code in files, each named by a digest of all that it was compiled from.

numba's own cache notices changes to a kernel's file only, is tied to that file's path, and is not read from
a folder that cannot be written to. So it could not come with the package.
"""

import logging
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from inspect import getfile
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from uuid import uuid4

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

SHIPPED = Path(__file__).parents[1] / "machine_code"
"""What was compiled when the package was built. A checkout has no such folder."""
OWN = Path(numba.config.CACHE_DIR or user_cache_dir("mccmon", appauthor=False))
"""What had to be compiled since."""

in_use: set[Path] = set()
"""The files that this process has loaded or saved."""


class Cache(NullCache):  # type: ignore[misc]
    """A damaged file or a full disk costs only the time to compile."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would also import all that it needs to compile, which takes longer than loading every kernel.
        rtsys.initialize(context)
        name = self._file_name(signature, context.codegen())
        for file in (SHIPPED / name, OWN / name):
            with suppress(Exception):  # Unpickling a damaged file can raise anything.
                compiled = CompileResult._rebuild(context, *pickle.loads(file.read_bytes()))
                in_use.add(file)
                return compiled
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # It holds addresses, which differ in the next process.
            return
        file, draft = OWN / self._file_name(signature, compiled.codegen), OWN / uuid4().hex
        with suppress(OSError):
            OWN.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(dumps(compiled._reduce()))
                in_use.add(draft.replace(file))
            finally:
                draft.unlink(missing_ok=True)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        platform = sys.implementation.cache_tag, numba.__version__, numba.config.BOUNDSCHECK
        facts = _facts((self._kernel, signature, platform, codegen.magic_tuple()), set())
        digest = sha256(repr([*facts]).encode()).hexdigest()[:24]
        return f"{self._kernel.__module__}.{self._kernel.__name__}-{digest}.nbc"


@cache
def _announce_compiling() -> None:
    # A warning is shown even where no logging is set up, which suits someone who waits at a terminal.
    level = logging.WARNING if os.isatty(2) else logging.INFO
    message = "Compiling for this machine, which can take a minute. The result is kept in %s."
    logging.getLogger("mccmon").log(level, message, OWN)


def _facts(value: Any, seen: set[FunctionType]) -> Iterator[object]:
    """All that the compiler can learn from a value. That includes the steps and constants of a function."""
    parts: Any = ()
    if isinstance(value, tuple | list):
        yield len(value)
        parts = value if type(value) in (tuple, list) else (type(value), *value)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, numba.types.BaseTuple):
        parts = getattr(value, "instance_class", None), value.types
    elif numba.extending.is_jitted(value):
        yield sorted(value.targetoptions.items())
        parts = _function(value.py_func, seen)
    elif isinstance(function := getattr(value, "__wrapped__", value), FunctionType) and _is_ours(function):
        parts = _function(function, seen)  # An intrinsic, or what one calls.
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames
        parts = value.co_consts
    elif isinstance(value, type) and _is_ours(value):
        yield value.__name__, Path(getfile(value)).read_bytes()
    else:
        yield getattr(value, "__name__", None) or repr(value)
    for part in parts:
        yield from _facts(part, seen)


def _function(function: FunctionType, seen: set[FunctionType]) -> list[object]:
    if function in seen:
        return [function.__module__, function.__name__]
    seen.add(function)
    names, scope = [*_names(function.__code__)], function.__globals__
    used = [scope[name] for name in names if name in scope]
    modules = [vars(each) for each in used if isinstance(each, ModuleType) and _is_ours(each)]
    used += [module[name] for module in modules for name in names if name in module]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    return [function.__code__, function.__defaults__, *used]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_ours(thing: Any) -> bool:
    module: str = getattr(thing, "__module__", None) or thing.__name__
    return module.startswith("mccmon.")
