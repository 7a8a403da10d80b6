"""Kernels that add up many floats, with an error that does not grow with their number.

Each term that joins a running total is rounded to that total's precision. After 2,048 ones a float16 total
stops moving, and a float32 one is a percent off after a million tenths. So no total here takes in more than
a short run of terms, unless it is held in a wider dtype.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from msnb.core.data import Array
from msnb.ir import dtypes

RUN = 256
"""The most terms that a sum adds one after another."""

LONG_RUN = 2048
"""The same, where a shorter run would make everyday work slower."""

HALVES, SINGLE, DOUBLE = dtypes.HALVES, dtypes.float32.dtype, dtypes.float64.dtype
SINGLES = SINGLE, dtypes.complex64.dtype
_add_up: Any = np.add.reduce  # its stubs want keywords, which take longer


def summed(x: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
    """The sum over some axes, in the dtype of `x`."""
    dtype = x.dtype
    if dtype in HALVES:
        return summed(x.astype(SINGLE), axes, keepdims).astype(dtype)
    if x.size > RUN and dtypes.is_inexact(dtype):
        while (axis := _axis_to_fold(x.shape, x.strides, x.itemsize, axes)) is not None:
            x = _folded(x, axis)
    return _add_up(x, axes, dtype, None, keepdims)


@functools.lru_cache(4096)
def _axis_to_fold(
    shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int, axes: tuple[int, ...]
) -> int | None:
    """NumPy adds neighbours in memory by halving, which is accurate, but goes down other axes in one run."""
    is_broadcast = any(size > 1 and not stride for size, stride in zip(shape, strides))
    neighbours, others = itemsize, []
    for axis in sorted(axes, key=lambda axis: abs(strides[axis])):
        if abs(strides[axis]) == neighbours and not is_broadcast:
            neighbours *= shape[axis]
        else:
            others.append(axis)
    return max(others, key=shape.__getitem__) if math.prod(shape[axis] for axis in others) > RUN else None


def _folded(x: Array, axis: int) -> Array:
    """Cut an axis into about RUN pieces, and add those. The axis is then as long as one piece."""
    size, before = x.shape[axis], (slice(None),) * axis
    length = -(-size // RUN)
    count, rest = divmod(size, length)
    pieces = x[(*before, slice(size - rest))].reshape(*x.shape[:axis], count, length, *x.shape[axis + 1 :])
    total: Array = np.add.reduce(pieces, axis)
    if rest:
        total[(*before, slice(rest))] += x[(*before, slice(size - rest, None))]
    return total


def running_dtype(x: Array, axis: int) -> dtypes.NumpyDtype:
    """For a total that is wanted after each term, and so cannot be made in pieces."""
    is_narrow = x.dtype in HALVES or x.dtype in SINGLES and x.shape[axis] > RUN
    return dtypes.promote([x.dtype, DOUBLE]) if is_narrow else x.dtype


def running(ufunc: np.ufunc, x: Array, axis: int) -> Any:
    """The sum or the product so far, at each place along an axis."""
    return ufunc.accumulate(x, axis, running_dtype(x, axis)).astype(x.dtype, copy=False)


def add_at(x: Array, subscript: Any, indices: list[Array], values: Array) -> None:
    """Add to `x` in place, once for each time that the subscript's integer `indices` pick an element."""
    if x.dtype in (*HALVES, *SINGLES) and _repeats_more_than(1 if x.dtype in HALVES else LONG_RUN, indices):
        wide = x.astype(dtypes.promote([x.dtype, DOUBLE]))
        np.add.at(wide, subscript, values.astype(wide.dtype))
        x[...] = wide
    else:
        np.add.at(x, subscript, values)


def _repeats_more_than(times: int, indices: list[Array]) -> bool:
    if np.broadcast(*indices).size <= times:
        return False
    places: Any = np.int64(0)  # one number for each combination of indices
    for index in indices:
        places = places * (int(index.max()) - int(index.min()) + 1) + index
    places = np.sort(places, axis=None)
    return bool((places[times:] == places[:-times]).any())


def in_single(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel of two arrays that multiplies and adds halves in float32, where BLAS can, and rounds once."""

    @functools.wraps(kernel)
    def careful(a: Array, b: Array, *sizes: int, **attrs: Any) -> Any:
        if a.dtype not in HALVES:
            return kernel(a, b, *sizes, **attrs)
        return kernel(a.astype(SINGLE), b.astype(SINGLE), *sizes, **attrs).astype(a.dtype)

    return careful
