"""Reductions, scans, sorting, and products of matrices."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from msnb import ops
from msnb.core.broadcasting import full
from msnb.core.promotion import in_float32
from msnb.core.tensor import Tensors
from msnb.exchange.reading.sizes import Numbers, Scalar
from msnb.exchange.reading.table import Lowering, as_one, lowers
from msnb.ir import dtypes
from msnb.ops.arguments import axis_of, known_shape
from msnb.ops.network.images import pad_axes
from msnb.ops.tensors.reductions import root
from msnb.ops.tensors.sorting import distinct
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import along
from msnb.primitives.reductions import normalize_axes
from msnb.primitives.shapes import IOTA, RESHAPE

Axes = tuple[int, ...]
Reduction = Callable[[Tensor, Axes, bool], Tensor]
"""Here no axes mean none, and not all."""


def _plain(name: str) -> Reduction:
    return lambda x, axes, keeps: OPS[name](x, axes=axes, keepdims=keeps) if axes else x


_sum = _plain("sum")


def _extreme(name: str, of_bools: str, sign: int) -> Reduction:
    def reduction(x: Tensor, axes: Axes, keeps: bool) -> Tensor:
        if dtypes.is_bool(x.dtype):
            return _plain(of_bools)(x, axes, keeps)
        if all(known_shape(x)[axis] != 0 for axis in axes):
            return _plain(name)(x, axes, keeps)
        if dtypes.is_inexact(x.dtype):
            return full(_sum(x, axes, keeps).shape, -sign * math.inf, x.dtype)
        limits = np.iinfo(x.dtype.dtype)
        return full(_sum(x, axes, keeps).shape, limits.min if sign > 0 else limits.max, x.dtype)

    return reduction


def _mean(x: Tensor, axes: Axes, keeps: bool) -> Tensor:
    return ops.mean(x, axes, keeps) if axes else x


def _in_floats(reduction: Reduction) -> Reduction:
    def wrapped(x: Tensor, axes: Axes, keeps: bool) -> Tensor:
        floats = x if dtypes.is_inexact(x.dtype) else Tensor(x, dtypes.float64)
        return in_float32(lambda wide: reduction(wide, axes, keeps), floats)

    return wrapped


_REDUCTIONS: dict[str, Reduction] = {
    "Sum": _sum,
    "Prod": _plain("prod"),
    "Max": _extreme("max", "any", 1),
    "Min": _extreme("min", "all", -1),
    "Mean": _in_floats(_mean),
    "L1": lambda x, axes, keeps: _sum(abs(x), axes, keeps),
    "SumSquare": lambda x, axes, keeps: _sum(x * x, axes, keeps),
    "L2": _in_floats(lambda x, axes, keeps: root(_sum(x * x, axes, keeps))),
    "LogSum": _in_floats(lambda x, axes, keeps: ops.log(_sum(x, axes, keeps))),
    "LogSumExp": _in_floats(lambda x, axes, keeps: ops.logsumexp(x, axes, keeps) if axes else x),
}


def _reducing(reduction: Reduction) -> Lowering:
    def lowering(
        x: Tensor, axes: Numbers | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
    ) -> Tensor:
        over = () if noop_with_empty_axes and not axes else normalize_axes(axes, x.ndim)
        return Tensor(reduction(x, over, bool(keepdims)), x.dtype)

    return lowering


for _name, _reduction in _REDUCTIONS.items():
    lowers(f"Reduce{_name}")(_reducing(_reduction))


def _position(find: Callable[[Tensor, int, bool], Tensor]) -> Lowering:
    def lowering(x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
        at = Tensor(
            find(ops.flip(x, (axis,)) if select_last_index else x, axis, bool(keepdims)), dtypes.int64
        )
        return x.shape[axis] - 1 - at if select_last_index else at

    return lowering


lowers("ArgMax")(_position(ops.argmax))
lowers("ArgMin")(_position(ops.argmin))


def _running(scan: Callable[[Tensor, int], Tensor], start: int) -> Lowering:
    def lowering(x: Tensor, axis: Scalar, *, exclusive: int, reverse: int) -> Tensor:
        axis = axis_of(x, axis)
        x = ops.flip(x, (axis,)) if reverse else x
        if exclusive:
            x = pad_axes(x, [(1, 0), *[(0, 0)] * (x.ndim - 1 - axis)], value=start)[along(axis, slice(-1))]
        y = Tensor(scan(x, axis), x.dtype)
        return ops.flip(y, (axis,)) if reverse else y

    return lowering


lowers("CumSum")(_running(ops.cumsum, 0))
lowers("CumProd")(_running(ops.cumprod, 1))


def _hardmax(x: Tensor, axis: int) -> Tensor:
    axis = axis_of(x, axis)
    positions = RESHAPE(IOTA(x.shape[axis]), x.shape[axis], *[1] * (x.ndim - 1 - axis))
    return Tensor(positions == ops.argmax(x, axis, True), x.dtype)


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    """ONNX asks for all the digits of a result near 0 too, so that one is found from the others."""

    def refined(wide: Tensor) -> Tensor:
        y = ops.log_softmax(wide, axis)
        is_likely = y > math.log(0.75)
        others = WHERE(is_likely, 0, ops.exp(y)).sum(axis, keepdims=True)
        return WHERE(is_likely, ops.log1p(-others.clamp(max=0.5)), y)

    with as_one("log_softmax"):
        return in_float32(refined, x)


def _register_normalized(name: str, function: Callable[[Tensor, int], Tensor]) -> None:
    @lowers(name)
    def over_the_rest(x: Tensor, *, axis: int) -> Tensor:
        """Before opset 13 it is over all the axes from `axis` on."""
        if (axis := axis_of(x, axis)) == x.ndim - 1:
            return function(x, axis)
        return RESHAPE(function(RESHAPE(x, *x.shape[:axis], math.prod(x.shape[axis:])), axis), *x.shape)

    lowers(name, since=13)(lambda x, *, axis: function(x, axis))


_register_normalized("Softmax", ops.softmax)
_register_normalized("LogSoftmax", _log_softmax)
_register_normalized("Hardmax", _hardmax)


@lowers("LpNormalization")
def _unit_length(x: Tensor, *, axis: int, p: int) -> Tensor:
    norm = _REDUCTIONS[f"L{p}"](x, (axis_of(x, axis),), True)
    return x / WHERE(norm == 0, 1, norm)


@lowers("TopK")
def _top(x: Tensor, k: Scalar, *, axis: int, largest: int = 1, sorted: int = 1) -> Tensors:
    values, indices = ops.topk(x, k, axis, bool(largest))
    return values, Tensor(indices, dtypes.int64)


@lowers("Unique")
def _unique(x: Tensor, *, sorted: int, axis: int | None = None) -> Tensors:
    values, which, counts = distinct(x, not sorted, None if axis is None else axis_of(x, axis))
    which = Tensor(which.ravel(), dtypes.int64)
    starts = ops.cumsum(counts, 0) - counts
    return values, Tensor(ops.argsort(which), dtypes.int64)[starts], which, counts


lowers("MatMul")(lambda a, b: a @ b)
lowers("Det")(lambda x: OPS["det"](x))
lowers("Einsum")(lambda *operands, equation: Tensor(ops.einsum(equation, *operands), operands[0].dtype))


@lowers("Gemm")
def _gemm(
    a: Tensor, b: Tensor, c: Tensor | None = None, *, alpha: float, beta: float, transA: int, transB: int,
    broadcast: int = 0,
) -> Tensor:  # fmt: skip
    def scaled(factor: float, x: Tensor) -> Tensor:
        if factor == 1 or dtypes.is_inexact(x.dtype):
            return x if factor == 1 else x * factor
        return x * int(factor) if factor.is_integer() else Tensor(x, dtypes.float64) * factor

    y = scaled(alpha, (a.swapaxes(-1, -2) if transA and a.ndim > 1 else a) @ (b.T if transB else b))
    return Tensor(y if c is None or beta == 0 else y + scaled(beta, c), a.dtype)
