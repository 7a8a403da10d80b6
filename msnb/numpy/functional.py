"""The functions of `numpy` that take other functions, or lists of choices."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from msnb import ops
from msnb.core.broadcasting import full
from msnb.core.recording import invoke
from msnb.core.tensor import Axes, TensorLike, as_tensor
from msnb.ir import dtypes
from msnb.numpy.arrays import asarray
from msnb.ops.arguments import as_tuple, axis_of, require_rank
from msnb.ops.declaring import numpy_function
from msnb.primitives import Tensor
from msnb.primitives.indexing import written
from msnb.primitives.shapes import RESHAPE


@numpy_function()
def select(
    condlist: Sequence[TensorLike], choicelist: Sequence[TensorLike], default: TensorLike = 0
) -> Tensor:
    """In each place, the element of the first choice whose condition holds there."""
    result: Any = default
    for condition, chosen in reversed([*zip(condlist, choicelist, strict=True)]):
        result = ops.where(as_tensor(condition), asarray(chosen), result)
    return as_tensor(result)


@numpy_function(overrides=False)
def piecewise(x: TensorLike, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Tensor:
    """In each place, the last function or value whose condition holds. A spare one is for where none does.

    A function is given only its own elements, so it makes no NaN of the others, nor of their gradients.
    """
    whole, masks = asarray(x), Tensor(condlist, dtypes.bool_)
    conditions = [each.ravel() for each in (masks if masks.ndim > whole.ndim else [masks])]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~functools.reduce(operator.or_, conditions))
    if len(funclist) != len(conditions):
        raise ValueError(
            f"{len(conditions)} conditions need as many functions, or one more, not {len(funclist)}"
        )
    result = full((whole.size,), 0, whole.dtype)
    for mask, piece in zip(conditions, funclist):
        result = written(
            result, mask, invoke(piece, whole.ravel()[mask], *args, **kw) if callable(piece) else piece
        )
    return RESHAPE(result, *whole.shape)


@numpy_function(overrides=False)
def apply_along_axis(
    func1d: Callable[..., TensorLike], axis: int, arr: TensorLike, *args: Any, **kwargs: Any
) -> Tensor:
    """A function of each vector along an axis. The axes of its result take that axis's place."""
    x, axis = asarray(arr).moveaxis(axis, -1), axis_of(arr, axis)
    rows = RESHAPE(x, math.prod(x.shape[:-1]), x.shape[-1])
    results = ops.stack([asarray(invoke(func1d, row, *args, **kwargs)) for row in rows])
    added = results.ndim - 1
    return RESHAPE(results, *x.shape[:-1], *results.shape[1:]).moveaxis(
        range(-added, 0), range(axis, axis + added)
    )


@numpy_function(overrides=False)
def apply_over_axes(func: Callable[..., Tensor], a: TensorLike, axes: Axes) -> Tensor:
    """`func(a, axis)` for each axis in turn. An axis that it drops is put back, with size 1."""
    x = asarray(a)
    for axis in [axis_of(x, each) for each in as_tuple(axes)]:
        result = require_rank("the result of `func`", invoke(func, x, axis), x.ndim - 1, x.ndim)
        x = result if result.ndim == x.ndim else result.unsqueeze(axis)
    return x
