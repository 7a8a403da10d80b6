"""The vectors of a repeated eigenvalue or singular value are not unique, and have no derivative.

The rules take them not to turn into each other. That is right for a result that depends only on the space
that they span, and lacks a term for `V @ diag(f(w)) @ V.T`. A rule cannot tell the two apart, since both can
send it the same gradients. So a derivative that goes through such vectors says so.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from msnb.core.broadcasting import broadcast
from msnb.core.data import Array
from msnb.core.errors import ShapeError
from msnb.core.record import NO_GRADIENT, Kind, Op, Trait, each
from msnb.core.rules.forward import of_first
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.callers import warn
from msnb.ir.types import TensorType

_ROUNDINGS = 16
_MESSAGE = (
    "a derivative goes through the vectors of a matrix that has equal eigenvalues or singular values. Those "
    "vectors have no derivative, so it is right only if the result depends on no more than the space that "
    "they span. For a function of the matrix, such as `V @ diag(sqrt(w)) @ V.T`, use SciPy's "
    "`sqrtm`, `logm` or `expm`"
)


def tolerance(dtype: np.dtype[Any]) -> float:
    """LAPACK gives equal values back this far apart, relative to their size."""
    return _ROUNDINGS * float(dtypes.finfo(dtype).eps)


def _have_repeats(row: Array, length: int) -> bool:
    """If the vectors are longer than the row of their values, the values that are left out are 0."""
    if length > row.shape[-1]:
        row = np.concatenate([row, np.zeros_like(row[..., :1])], axis=-1)
    rounding = tolerance(row.dtype) * abs(row).max(-1, keepdims=True, initial=0)
    are_close = abs(row - row.swapaxes(-1, -2)) <= rounding
    return bool(np.triu(are_close, 1).any())


def _type(vectors: TensorType, row: TensorType, is_derivative: bool) -> TensorType:
    batch = broadcast(vectors.shape[:-2], row.shape[:-2])
    if batch is None or min(len(vectors.shape), len(row.shape)) < 2:
        raise ShapeError("{0} are not vectors for the values {1}")
    return TensorType(vectors.dtype, batch + vectors.shape[-2:])


def _kernel(vectors: Array, row: Array, is_derivative: bool) -> Array:
    if is_derivative and _have_repeats(row, max(vectors.shape[-2:])):
        warn(_MESSAGE, RuntimeWarning)
    return np.broadcast_to(vectors, np.broadcast_shapes(vectors.shape, (*row.shape[:-1], 1))).copy()


def _derivative(change: Tensor, out: Tensor, vectors: Tensor, row: Tensor, is_derivative: bool) -> Any:
    return WATCH_REPEATS(change, row, is_derivative=True)


WATCH_REPEATS = Op(
    "watch_repeats",
    Kind.MATRICES,
    _type,
    _kernel,
    each(_derivative, NO_GRADIENT),
    traits=Trait.COMPLEX,
    forward=of_first(_derivative),
)


def watched(vectors: Tensor, values: Tensor) -> Any:
    """The same vectors. A derivative that goes through them warns if any of the values are equal."""
    return WATCH_REPEATS(vectors, values[..., None, :], is_derivative=False)
