"""Broadcasting, and its opposite, which every gradient needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.core.data import stretched
from msnb.core.registry import OPS
from msnb.core.tensor import Size, Tensor
from msnb.ir import dtypes
from msnb.ir.types import Shape


def broadcast(*shapes: Shape) -> Shape | None:
    """The shape that all of these broadcast to, or None if there is none."""
    rank = max(map(len, shapes))
    result = []
    for column in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes)):
        known = set(column) - {1, None}
        if len(known) > 1:
            return None
        result.append(known.pop() if known else None if None in column else 1)
    return tuple(result)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target))
    return len(shape) <= len(target) and all(m in (1, n, None) or n is None for m, n in pairs)


def stretched_axes(shape: Shape, original: Shape) -> tuple[int, ...]:
    """The axes of `shape` that broadcasting `original` added or stretched."""
    padded = (-1,) * (len(shape) - len(original)) + original
    return tuple(axis for axis, (size, was) in enumerate(zip(shape, padded)) if size != was)


def sum_to(x: Tensor, like: Tensor) -> Any:
    """The opposite of broadcasting `like` to the shape of `x`."""
    shape, target = x._tensor_type.shape, like._tensor_type.shape
    if None in shape or None in target:
        return OPS["sum_to"](x, *like.shape)
    if shape == target:
        return x
    same_rank = len(shape) == len(target)
    total = OPS["sum"](x, axes=stretched_axes(shape, target), keepdims=same_rank)
    return total if total.shape == target else OPS["reshape"](total, *target)


def full(shape: Sequence[Size], value: Any, dtype: Any) -> Any:
    """A tensor with `value` everywhere. Of a known shape, it is a constant that stores one element."""
    if isinstance(value, int | float | complex) and all(isinstance(size, int) for size in shape):
        element = np.array(value, dtypes.to_numpy(dtype))
        return Tensor._of(stretched(element, tuple(shape)) if shape else element)
    return OPS["broadcast_to"](Tensor(value, dtype), *shape)


def broadcast_like(x: Any, like: Tensor) -> Any:
    shape = like._tensor_type.shape
    return x if None not in shape and x._tensor_type.shape == shape else OPS["broadcast_to"](x, *like.shape)


def row_length(x: Any) -> int:
    """The size of the last axis of a tensor or an array, or 0 if it has none that is known. This is quick."""
    data = x._data if isinstance(x, Tensor) else x
    shape = data.shape if type(data) is np.ndarray else x._tensor_type.shape if isinstance(x, Tensor) else ()
    return (shape[-1] or 0) if shape else 0
