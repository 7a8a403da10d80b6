"""The vectors of a repeated eigenvalue or singular value are not unique, and have no derivative.

The rules take them not to turn into each other. That is right for a result that depends only on the space
that they span, and lacks a term for `V @ diag(f(w)) @ V.T`. A rule cannot tell the two apart, since both can
send it the same gradients. So a derivative that goes through such vectors says so.

The same holds for the phase of a complex vector, if the element that fixes it is near 0: see `spectra.py`.
And it holds for the columns that only complete a basis, if there are several.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from msnb.core.broadcasting import broadcast
from msnb.core.data import Array
from msnb.core.errors import ShapeError
from msnb.core.record import NO_GRADIENT, Kind, Op, Trait, each
from msnb.core.rules.complex_numbers import is_complex
from msnb.core.rules.forward import of_first
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.callers import warn
from msnb.ir.types import TensorType

_ROUNDINGS = 16
_OF_PHASES = (
    "a derivative goes through complex eigenvectors or singular vectors whose phase is fixed by an element "
    "near 0. That phase is taken not to turn, so the derivative is right only if the result does not "
    "depend on it, as `abs(v)` and `v @ v.conj().T` do not"
)
_OF_FURTHER_COLUMNS = (
    "a derivative goes through the further columns of a full SVD. Those are an arbitrary choice, so it is "
    "right only if the result depends on no more than the space that they span. If they are not needed, "
    "pass `full_matrices=False`"
)
_OF_REPEATS = (
    "a derivative goes through the vectors of a matrix that has equal eigenvalues or singular values. Those "
    "vectors have no derivative, so it is right only if the result depends on no more than the space that "
    "they span. For a function of the matrix, such as `V @ diag(sqrt(w)) @ V.T`, use SciPy's "
    "`sqrtm`, `logm` or `expm`"
)


def tolerance(dtype: np.dtype[Any]) -> float:
    """LAPACK gives equal values back this far apart, relative to their size."""
    return _ROUNDINGS * float(dtypes.finfo(dtype).eps)


def least_anchor(dtype: np.dtype[Any]) -> float:
    """A second derivative divides rounding by the square of the element that fixes a phase."""
    return float(float(dtypes.finfo(dtype).eps) ** 0.25)


def _have_repeats(row: Array, length: int) -> bool:
    """If the vectors are longer than the row of their values, the values that are left out are 0."""
    if length > row.shape[-1]:
        row = np.concatenate([row, np.zeros_like(row[..., :1])], axis=-1)
    rounding = tolerance(row.dtype) * abs(row).max(-1, keepdims=True, initial=0)
    are_close = abs(row - row.swapaxes(-1, -2)) <= rounding
    return bool(np.triu(are_close, 1).any())


def _type(vectors: TensorType, row: TensorType, of: str, is_derivative: bool) -> TensorType:
    batch = broadcast(vectors.shape[:-2], row.shape[:-2])
    if batch is None or min(len(vectors.shape), len(row.shape)) < 2:
        raise ShapeError("{0} are not vectors for the values {1}")
    return TensorType(vectors.dtype, batch + vectors.shape[-2:])


def _kernel(vectors: Array, row: Array, of: str, is_derivative: bool) -> Array:
    """The row is one `of` their "values", or of their "anchors". For "further" columns it is not read."""
    if is_derivative and of == "further" and vectors.shape[-1] > 1 and vectors.any():
        warn(_OF_FURTHER_COLUMNS, RuntimeWarning)
    if is_derivative and of == "values" and _have_repeats(row, max(vectors.shape[-2:])):
        warn(_OF_REPEATS, RuntimeWarning)
    if is_derivative and of == "anchors" and (abs(row) <= least_anchor(row.dtype)).any():
        warn(_OF_PHASES, RuntimeWarning)
    return np.broadcast_to(vectors, np.broadcast_shapes(vectors.shape, (*row.shape[:-1], 1))).copy()


def _derivative(
    change: Tensor, out: Tensor, vectors: Tensor, row: Tensor, of: str, is_derivative: bool
) -> Any:
    return WATCH_VECTORS(change, row, of=of, is_derivative=True)


WATCH_VECTORS = Op(
    "watch_vectors",
    Kind.MATRICES,
    _type,
    _kernel,
    each(_derivative, NO_GRADIENT),
    traits=Trait.COMPLEX,
    forward=of_first(_derivative),
)


def watched(vectors: Tensor, values: Tensor) -> Any:
    """The same vectors. A derivative that goes through them warns if any of the values are equal."""
    return WATCH_VECTORS(vectors, values[..., None, :], of="values", is_derivative=False)


def phases_watched(vectors: Tensor, anchors: Tensor) -> Any:
    """The same vectors. If they are complex, a derivative warns if any of the row of anchors is near 0."""
    return (
        WATCH_VECTORS(vectors, anchors, of="anchors", is_derivative=False) if is_complex(vectors) else vectors
    )


def further_watched(columns: Tensor) -> Any:
    """The same columns, which complete a basis. A derivative warns if there was a choice."""
    return WATCH_VECTORS(columns, columns[..., :1, :], of="further", is_derivative=False)
