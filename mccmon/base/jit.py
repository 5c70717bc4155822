"""Compiles the few loops that numpy cannot express."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic

from mccmon.base.compiled import Cache

Function = TypeVar("Function", bound=Callable[..., Any])


class _Compiled(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        super().__init__(function, targetoptions={"nopython": True, "no_cfunc_wrapper": True, **options})

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """numba would compile a function anew for each constant that a kernel passes to it."""
        plain = [
            each if isinstance(each, numba.types.StringLiteral) else numba.types.unliteral(each)
            for each in arguments
        ]
        return super().get_call_template(plain, keywords)


def kernel(function: Function, allocates: bool = True) -> Function:
    """Load a loop's machine code on first use, or compile it. Other threads run meanwhile."""
    dispatcher = _Compiled(function, nogil=True, _nrt=allocates)
    dispatcher._cache = Cache(dispatcher)
    return cast(Function, dispatcher)


def loop(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to the arrays that it passes on."""
    return kernel(function, allocates=False)


def step(function: Function) -> Function:
    """A part of kernels, from any file. It allocates nothing, and Python cannot call it."""
    return cast(Function, _Compiled(function, forceinline=True, no_cpython_wrapper=True, _nrt=False))


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        for_writing, every_cache, of_data = map(cgutils.int32_t, (1, 3, 1))
        builder.call(hint, [pointer, for_writing, every_cache, of_data])

    return numba.void(numba.intp), generate


@step
def prefetch(array: Any, index: Any) -> None:
    """Have the processor fetch an element ahead of its use. An index out of range does no harm."""
    start = numba.intp(array.ctypes.data) + numba.intp(index) * array.itemsize
    _prefetch(start)
    _prefetch(start + array.itemsize - 1)


@intrinsic  # type: ignore[untyped-decorator]
def _memcpy(_: Any, to: Any, start: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = [builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2]]
        cgutils.raw_memcpy(builder, *pointers, arguments[2], 1)

    return numba.void(*[numba.intp] * 3), generate


@step
def copy(target: Any, at: int, data: Any, start: int, size: int) -> None:
    """From one array of bytes to another. It is far quicker than a loop or a slice."""
    _memcpy(numba.intp(target.ctypes.data) + at, numba.intp(data.ctypes.data) + start, size)
