"""Gradient clipping. Each function takes one gradient or a tuple of them, and RowTensors stay rows."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from msnb.core import trees
from msnb.core.gradients import shaped_like_gradient
from msnb.core.promotion import widened
from msnb.core.recording import branches_on_tensors, invoke
from msnb.core.rules.complex_numbers import is_complex
from msnb.core.tensor import Axes, Numeric
from msnb.ir import dtypes
from msnb.ops.arguments import as_float
from msnb.ops.declaring import operation
from msnb.ops.tensors.reductions import root, vector_norm
from msnb.primitives import OPS, RowTensor, Tensor


def _merged(gradients: Any) -> Any:
    """A row that is given twice must be summed before it is measured."""

    def merged(leaf: object) -> Tensor | RowTensor:
        if not isinstance(leaf, Tensor | RowTensor):
            raise TypeError(f"can clip only tensors, not {type(leaf).__name__}")
        return leaf.coalesce() if isinstance(leaf, RowTensor) else leaf

    return trees.map_leaves(merged, gradients)


def _on_values(function: Callable[[Tensor], Tensor], gradients: Any) -> Any:
    def changed(leaf: Tensor | RowTensor) -> Tensor | RowTensor:
        values = Tensor(function(shaped_like_gradient(leaf)), leaf.dtype)
        return leaf.with_values(values) if isinstance(leaf, RowTensor) else values

    return trees.map_leaves(changed, gradients)


def _norm(gradients: Any, order: float) -> Tensor:
    """Of all their elements together. It is a float64, since the norm of float16 values may not fit one."""
    parts = [shaped_like_gradient(leaf) for leaf in trees.leaves(gradients)]
    parts = [abs(part) if is_complex(part) else part for part in parts]
    wide = [Tensor(part, dtypes.float64) for part in parts]
    if order == 2 and all(part.dtype is not dtypes.float64 for part in parts):  # so their squares fit too
        return root(functools.reduce(operator.add, [(part * part).sum() for part in wide]))
    return vector_norm(Tensor([vector_norm(part, order) for part in wide]), order)


def _check_positive(name: str, value: object) -> None:
    if isinstance(value, int | float) and not value > 0:
        raise ValueError(f"`{name}` must be greater than 0, not {value}")


def clipped_by_norm(x: Tensor, most: Numeric, axis: Axes | None) -> Tensor:
    """Each vector over the axes that is longer than `most`, scaled down to that. Halves become float32."""
    wide = widened(as_float(x))
    return wide * (most / OPS["maximum"](vector_norm(wide, 2, axis, True), most))


@operation()
def clip_by_global_norm(x: Any, clip_norm: Any = 1.0, use_norm: Any = None) -> Any:
    """Scale all by one factor, so that their joint norm (or `use_norm`, if given) is at most `clip_norm`."""
    _check_positive("clip_norm", clip_norm)
    x = _merged(x)
    factor = clip_norm / OPS["maximum"](_norm(x, 2) if use_norm is None else use_norm, clip_norm)
    return _on_values(lambda values: values * factor, x)


@branches_on_tensors
def _refuse_if_not_finite(norm: Tensor) -> None:
    if not norm < math.inf:
        raise RuntimeError("cannot clip the gradients, because their norm is not finite")


@operation()
def clip_by_norm(x: Any, max_norm: Any, norm_type: float = 2.0, error_if_nonfinite: bool = False) -> Any:
    """Like `clip_by_global_norm`, for a norm of any order."""
    _check_positive("norm_type", norm_type)
    x = _merged(x)
    norm = _norm(x, float(norm_type))
    if error_if_nonfinite:
        invoke(_refuse_if_not_finite, norm)
    factor = OPS["minimum"](max_norm / (norm + 1e-6), 1.0)
    return _on_values(lambda values: values * factor, x)


@operation()
def clip_by_value(x: Any, clip_value_min: Any = None, clip_value_max: Any = None) -> Any:
    """Keep each element between the bounds. Of a RowTensor, only the rows that it has are clipped."""
    if clip_value_min is None and clip_value_max is None:
        raise ValueError("give `clip_value_min`, `clip_value_max` or both")

    def clipped(values: Tensor) -> Tensor:
        values = values if clip_value_min is None else OPS["maximum"](values, clip_value_min)
        return values if clip_value_max is None else OPS["minimum"](values, clip_value_max)

    return _on_values(clipped, _merged(x))
