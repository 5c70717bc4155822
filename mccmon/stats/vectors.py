"""Reads a caller's vectors of classes and weights, whatever holds them."""

import math
from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mccmon.stats.matrices import Floats, Ints

# MCC multiplies four sums, which must stay within a float's range.
MIN_WEIGHT, MAX_WEIGHT = 1e-50, 1e50
MAX_SPAN = 4096


@dataclass(frozen=True)
class Vector:
    """Each value as an index into `classes`, some of which may be unused."""

    classes: list[Hashable]
    codes: Ints


def is_vector(value: object) -> bool:
    return (
        isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0
    )


def fault(cls: Any) -> str | None:
    """Why a value is no class, with the remedy."""
    try:
        missing = cls is None or bool(cls != cls) or (isinstance(cls, str) and not cls.strip())
    except TypeError:  # pandas.NA refuses to be true or false.
        missing = True
    if missing:
        return f"is missing ({cls!r}). Leave out the pairs that are not complete."
    if isinstance(cls, Real | Decimal) and (cls in (math.inf, -math.inf) or cls % 1):
        return f"is {cls}, which is a score and not a class. Apply a threshold first, as in `scores >= 0.5`."
    return None


def plain(cls: Any) -> Any:
    """An array library's scalar as Python's own. Times stay as they are: some would turn into integers."""
    if getattr(cls, "ndim", None) != 0 or isinstance(cls, np.datetime64 | np.timedelta64):
        return cls
    return None if cls is np.ma.masked else cls.item()


def read_classes(values: Any, name: str) -> Vector:
    if not is_vector(values) or isinstance(values, Set | Mapping):
        raise TypeError(f"{name} must be a list, array or series of classes, not {type(values).__name__}.")
    dtype = getattr(values, "dtype", None)
    if hasattr(values, "factorize") and not (isinstance(dtype, np.dtype) and dtype.kind in "biuf"):
        codes, classes = values.factorize(use_na_sentinel=False)
        vector = Vector([plain(cls) for cls in classes], codes)
    elif hasattr(values, "__array__"):
        array = _column(np.asanyarray(values), name)
        if whole := _from_whole_numbers(array):
            return whole
        vector = _from_objects(list(array) if array.dtype.kind in "mM" else array.tolist(), name)
    else:
        vector = _from_objects(list(values), name)
    for code, cls in enumerate(vector.classes):
        if problem := fault(cls):
            raise ValueError(f"{name}[{(vector.codes == code).argmax()}] {problem}")
    return vector


def _column(array: NDArray[Any], name: str) -> NDArray[Any]:
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{name} has the shape {array.shape}, but must hold one class per pair. "
            "For one-hot rows or class probabilities, pass `.argmax(axis=1)`."
        )
    return array if np.ma.is_masked(array) else np.asarray(array).ravel()


def _from_whole_numbers(array: NDArray[Any]) -> Vector | None:
    """Numbers that lie close together are their own codes, with no hashing or sorting."""
    if array.dtype.kind not in "biuf" or not array.size or np.ma.is_masked(array):
        return None
    if array.dtype.kind == "b":
        return Vector([False, True], array.astype(np.uint8))
    low, high = array.min().item(), array.max().item()
    if not high - low < MAX_SPAN or (array.dtype.kind == "f" and (array != np.rint(array)).any()):
        return None
    classes: list[Hashable] = list(range(int(low), int(high) + 1))
    if array.dtype.kind == "f":
        return Vector(classes, np.subtract(array, low, dtype=np.float64).astype(np.uint16))
    # A difference that overflows a signed type is still right when read as unsigned.
    return Vector(classes, (array - low).view(f"u{array.itemsize}") if low else array)


def _from_objects(values: list[Any], name: str) -> Vector:
    try:
        index = {cls: code for code, cls in enumerate(dict.fromkeys(values))}
    except TypeError as error:
        raise TypeError(f"{name} must be flat, with one hashable class per pair ({error}).") from None
    codes = np.fromiter(map(index.__getitem__, values), np.intp, len(values))
    return Vector([plain(cls) for cls in index], codes)


def read_weights(values: Any, name: str) -> Floats:
    """Weights or counts, of any shape."""
    try:
        weights: Floats = np.ma.filled(np.asanyarray(values, np.float64), np.nan)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold numbers only, in rows of equal length ({error}).") from None
    largest = weights.max(initial=0)
    if not (weights.min(initial=0) >= 0 and largest < math.inf):
        place = np.argwhere(~((weights >= 0) & (weights < math.inf)))[0].tolist()
        raise ValueError(f"{name}{place or ''} is {weights[*place]}, but must be finite and not negative.")
    if largest and not MIN_WEIGHT <= largest <= MAX_WEIGHT:
        raise ValueError(f"{name} peaks at {largest:g}. Scale it into {MIN_WEIGHT:g} to {MAX_WEIGHT:g}.")
    return np.asarray(weights)
