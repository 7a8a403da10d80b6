"""What values are when a graph runs.

    tensor      a NumPy array, never changed in place unless one Tensor alone holds it
    number      a Python bool, int, float or complex
    ref         the Parameter itself
    rows        a `Rows`
    stack       `()`, or a tuple of the rest of the stack followed by the values on top, and its bytes
    list        None if it is empty, or else nested dicts: see `primitives/containers/lists.py`
    object      anything

On autograd's tape, a tensor or a `Rows` is inside a Box.
"""

from __future__ import annotations

import contextvars
import functools
from typing import Any, NamedTuple

import numpy as np
from autograd.tracer import Box

from msnb.ir.graph import Value
from msnb.ir.types import NUMBER_KINDS, OBJECT, NumberType, RowType, TensorType, Type

Array = np.ndarray[Any, Any]
Sizes = tuple[int, ...]


class Rows(NamedTuple):
    indices: Array
    values: Array
    shape: tuple[int, ...]


def unboxed(data: Any) -> Any:
    while isinstance(data, Box):
        data = data._value
    return data


def stretched(array: Any, shape: tuple[int, ...]) -> Array:
    """`np.broadcast_to`, which takes as long as five small kernels."""
    if (
        type(array) is np.ndarray
        and (strides := _stretched_strides(array.shape, array.strides, shape)) is not None
    ):
        memory = array if array.flags.c_contiguous else stored_part(array)
        if memory.flags.c_contiguous:
            result = np.ndarray(shape, array.dtype, memory, 0, strides)
            result.flags.writeable = False
            return result
    return np.broadcast_to(array, shape)


@functools.lru_cache(maxsize=1024)
def _stretched_strides(shape: Sizes, strides: Sizes, wanted: Sizes) -> Sizes | None:
    added = len(wanted) - len(shape)
    if added < 0 or 0 in shape or any(size not in (1, other) for size, other in zip(shape, wanted[added:])):
        return None
    return (0,) * added + tuple(0 if size == 1 else stride for size, stride in zip(shape, strides))


def stored_part(array: Array) -> Array:
    """Without the repeats that broadcasting made: each such axis is cut to one element."""
    return array[(*[slice(None if stride else 1) for stride in array.strides], ...)]


def _without_warnings() -> contextvars.Context:
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    return context


quiet = _without_warnings().copy
"""`quiet().run(kernel, ...)` does what `np.errstate(all="ignore")` would, in a tenth of the time."""

# Eager mode asks for a type several times in each operation, so these are made once.
ARRAYS = np.ndarray, np.generic
tensor_type = functools.lru_cache(maxsize=1024)(TensorType)


def type_of(data: Any) -> Type:
    """The type of run-time data, or of the graph's value that stands for it."""
    if isinstance(data, ARRAYS):
        return tensor_type(data.dtype, data.shape)
    if isinstance(data, Value):
        return data.type
    if isinstance(data, Box):
        return type_of(data._value)
    if isinstance(data, TensorType):  # all that the tape keeps of a value that no rule needs
        return data
    if isinstance(data, Rows):
        indices, values = (TensorType(part.dtype, part.shape) for part in data[:2])
        return RowType(indices, values, data.shape)
    return NumberType(type(data)) if type(data) in NUMBER_KINDS else OBJECT
