"""Reductions, and operations along one axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from msnb.ops.methods import tensor_method
from msnb.primitives import OPS, Tensor, dtypes
from msnb.primitives.reductions import normalize_axes
from msnb.primitives.shapes import normalize_axis
from msnb.primitives.tensor import as_tensor


def reduce(op: str, input: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return OPS[op](input, axes=normalize_axes(axis, as_tensor(input).ndim), keepdims=bool(keepdims))


def _reduction(name: str, op: str) -> Callable[..., Any]:
    def function(input: Any, axis: Any = None, keepdims: bool = False, *, keep_dims: bool = False) -> Any:
        return reduce(op, input, axis, keepdims or keep_dims)

    function.__name__ = function.__qualname__ = name
    return tensor_method()(function)


amax, amin = _reduction("amax", "max"), _reduction("amin", "min")
tensor_method("max")(amax)
tensor_method("min")(amin)
prod, all, any = _reduction("prod", "prod"), _reduction("all", "all"), _reduction("any", "any")
argmax, argmin = _reduction("argmax", "argmax"), _reduction("argmin", "argmin")


def sum(input: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    """Booleans and integers are added up as int64, unless `dtype` says otherwise."""
    x = as_tensor(input)
    return reduce(
        "sum", Tensor(x, dtype or (x.dtype if x.dtype.dtype.kind == "f" else dtypes.int64)), dim, keepdim
    )


@tensor_method("sum")
def _sum_method(self: Tensor, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Any:
    return sum(self, axis, keepdims, dtype=dtype)


@tensor_method()
def mean(x: Any, axis: Any = None, keep_dims: bool = False) -> Any:
    x = as_tensor(x)
    return sum(x, axis, keep_dims) / math.prod(x.shape[each] for each in normalize_axes(axis, x.ndim))


@tensor_method()
def softmax(input: Any, axis: int = -1) -> Any:
    return OPS["softmax"](input, axis=normalize_axis(axis, as_tensor(input).ndim))


@tensor_method()
def log_softmax(logits: Any, axis: int = -1) -> Any:
    return OPS["log_softmax"](logits, axis=normalize_axis(axis, as_tensor(logits).ndim))
