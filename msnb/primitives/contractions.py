"""The matrix product, with NumPy's rules for vectors and batches."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.core import dispatch, promotion
from msnb.core.broadcasting import broadcast, row_length
from msnb.core.errors import ShapeError
from msnb.core.modes import Attrs
from msnb.core.record import NO_GRADIENT, Kind, Op, each
from msnb.core.rules.batching import BatchedCall, moved, padded
from msnb.core.rules.costs import elements, shape_of
from msnb.core.rules.factors import Factoring, Makers, axes_of, last, named
from msnb.core.rules.shards import Shards
from msnb.core.tensor import Tensor, as_tensor
from msnb.ir.graph import Node
from msnb.ir.types import TensorType
from msnb.primitives.accumulation import LONG_RUN, SINGLES, in_single
from msnb.primitives.reductions import SUM
from msnb.primitives.shapes import RESHAPE, TRANSPOSE


def _matmul_type(a: TensorType, b: TensorType) -> TensorType:
    problem = "cannot multiply matrices {0} and {1}"
    if not a.shape or not b.shape:
        raise ShapeError(problem, "Each needs at least one dimension. To scale by a number, use `*`.")
    inner, other = a.shape[-1], b.shape[-min(len(b.shape), 2)]
    if inner != other and None not in (inner, other):
        which = "first" if len(b.shape) <= 2 else "second to last"
        raise ShapeError(
            problem,
            f"The last dimension of {{0.name}} ({inner}) must equal the {which} of {{1.name}} ({other}).",
        )
    batch = broadcast(a.shape[:-2], b.shape[:-2])
    if batch is None:
        raise ShapeError(problem, "The dimensions before the last two do not broadcast.")
    return TensorType(a.dtype, batch + a.shape[-2:-1] + (b.shape[-1:] if len(b.shape) > 1 else ()))


def matrix_transpose(x: Tensor) -> Any:
    return TRANSPOSE(x, axes=(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def _left_gradient(g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Any:
    if b.ndim == 1:
        return g[..., None] * b
    return g @ matrix_transpose(b) if a.ndim > 1 else (b @ g[..., None])[..., 0]


def _right_gradient(g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Any:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 2 < a.ndim:  # one product over all rows, not one for each matrix and then their sum
        rows = math.prod(a.shape[:-1])
        a, g = RESHAPE(a, rows, a.shape[-1]), RESHAPE(g, rows, g.shape[-1])
    return matrix_transpose(a) @ g if b.ndim > 1 else (g[..., None, :] @ a)[..., 0, :]


def _batched(call: BatchedCall) -> Any:
    (a, b), (a_is_batched, b_is_batched) = call.operands, call.is_batched
    a_rank, b_rank = a.ndim - a_is_batched, b.ndim - b_is_batched
    if not b_is_batched and b_rank <= 2:  # the batch is just more rows
        return a @ b
    if not a_is_batched and a_rank <= 2 and b_rank == 1:
        return b @ moved(a, a_rank - 1, 0)
    # Vectors become matrices, or the batch would be taken for their other axis.
    a, b = a[..., None, :] if a_rank == 1 else a, b[..., None] if b_rank == 1 else b
    rank = max(a_rank, b_rank, 2)
    product = (padded(a, rank) if a_is_batched else a) @ (padded(b, rank) if b_is_batched else b)
    if min(a_rank, b_rank) > 1:
        return product
    return product[..., 0 if a_rank == 1 else slice(None), 0 if b_rank == 1 else slice(None)]


def _factors(node: Node, makers: Makers) -> Factoring:
    a, b = map(shape_of, node.inputs)
    batch = list(range(max(len(a), len(b), 2) - 2))
    left = last([*batch, "m", "k"], node.inputs[0])
    right = last([*batch, "k", "n"], node.inputs[1]) if len(b) > 1 else ["k"]
    return named(node, [left, right], [*batch, *["m"] * (len(a) > 1), *["n"] * (len(b) > 1)], ["k"])


LONG = 1 << 15
"""Summed in one run, this many products can cost a float32 its last two digits."""


class _Product(Op):
    def in_full(self, operands: Sequence[Any], attrs: Attrs) -> Any:
        if row_length(operands[0]) <= LONG:
            return dispatch.apply(self, operands, attrs)
        a, b = promotion.common(*map(as_tensor, operands))
        self.check(a, b)
        return promotion.in_float32(_long_product, a, b)


def _long_product(a: Tensor, b: Tensor) -> Any:
    """BLAS sums a product of two matrices in blocks, but one with a vector in a single run. So cut that."""
    rows, columns = a.shape[-2] if a.ndim > 1 else 1, b.shape[-1] if b.ndim > 1 else 1
    if a.dtype.dtype not in SINGLES or not any(type(size) is int and size == 1 for size in (rows, columns)):
        return dispatch.apply(MATMUL, (a, b), {})
    left, right = a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None]
    count, rest = divmod(a.shape[-1], LONG_RUN)
    end = count * LONG_RUN
    of_left = RESHAPE(left[..., :end], *left.shape[:-1], count, LONG_RUN)
    of_right = RESHAPE(right[..., :end, :], *right.shape[:-2], count, LONG_RUN, columns)
    parts = moved(of_left, left.ndim - 1, left.ndim - 2) @ of_right
    total = SUM(parts, axes=(parts.ndim - 3,), keepdims=False)
    total = total + left[..., end:] @ right[..., end:, :] if rest else total
    return RESHAPE(total, *total.shape[:-2], *[rows] * (a.ndim > 1), *[columns] * (b.ndim > 1))


MATMUL: Op = _Product(
    "matmul",
    Kind.CONTRACTION,
    _matmul_type,
    in_single(np.matmul),
    each(_left_gradient, _right_gradient),
    prepare=promotion.common,
    code="{0} @ {1}",
    cost=lambda out, a, b: 2 * elements((*out, a[-1])),
    linear_in_each=2,
    batch=_batched,
    factors=_factors,
)


def _folded_product(shards: Shards) -> Any:
    a, b = (RESHAPE(x, math.prod(x.shape[:-1]), x.shape[-1]) for x in shards.operands)
    return matrix_transpose(a) @ b


def _factors_over_rows(node: Node, makers: Makers) -> Factoring:
    rows = axes_of(node.inputs[0])[:-1]
    return named(node, [[*rows, "k"], [*rows, "n"]], ["k", "n"], rows, on_shards=_folded_product)


# [..., k] and [..., n] give [k, n]. Only the planner makes it, after every gradient and `vmap`, and the
# shard pass turns it back into a `matmul`: see `sharding/search/unfolding.py`.
MATMUL_OVER_ROWS = Op(
    "matmul_over_rows",
    Kind.DEVICE,
    lambda a, b: TensorType(a.dtype, (a.shape[-1], b.shape[-1])),
    in_single(lambda a, b: np.tensordot(a, b, (range(a.ndim - 1), range(b.ndim - 1)))),
    NO_GRADIENT,
    cost=lambda out, a, b: 2 * elements(a + b[-1:]),
    factors=_factors_over_rows,
)
