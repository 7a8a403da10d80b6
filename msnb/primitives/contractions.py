"""The matrix product, with NumPy's rules for vectors and batches."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from msnb.core import promotion
from msnb.core.broadcasting import broadcast
from msnb.core.errors import ShapeError
from msnb.core.record import Kind, Op, each
from msnb.core.rules.costs import elements
from msnb.core.tensor import Tensor
from msnb.ir.types import TensorType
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


MATMUL = Op(
    "matmul",
    Kind.CONTRACTION,
    _matmul_type,
    np.matmul,
    each(_left_gradient, _right_gradient),
    prepare=promotion.common,
    code="{0} @ {1}",
    cost=lambda out, a, b: 2 * elements((*out, a[-1])),
)
