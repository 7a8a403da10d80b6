"""The exponential, the logarithm and the square root of a matrix."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from msnb.core.broadcasting import full
from msnb.core.data import Array
from msnb.core.record import Trait, each
from msnb.core.rules.forward import of_first
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.types import TensorType
from msnb.primitives.contractions import matrix_transpose
from msnb.primitives.elementwise import ABS, STOP_GRADIENT, WHERE
from msnb.primitives.matrices.basics import checked, on_matrices
from msnb.primitives.reductions import SUM
from msnb.primitives.shapes import CONCAT


def _type(a: TensorType, *, function: str) -> TensorType:
    if function not in ("exp", "log", "sqrt"):
        raise ValueError(f"a matrix has an exp, a log and a sqrt, but no {function!r}")
    return checked(a)


def _kernel(a: Array, function: str) -> Array:
    from scipy import linalg

    results = np.full(a.shape, np.nan, a.dtype)
    for at in np.ndindex(a.shape[:-2]):
        if a.size and np.isfinite(a[at]).all():
            with warnings.catch_warnings(action="ignore"):
                found = getattr(linalg, f"{function}m")(a[at].astype(np.promote_types(a.dtype, np.float64)))
            results[at] = found if dtypes.is_complex(a.dtype) else _real(found, function)
    return results


def _real(result: Array, function: str) -> Array:
    if np.abs(result.imag).max() > 1e-8 * np.abs(result.real).max():
        raise ValueError(
            f"the {function} of this real matrix is complex. Convert it to a complex dtype first"
        )
    return result.real


def _size(a: Tensor) -> Any:
    size = STOP_GRADIENT(SUM(ABS(a), axes=(a.ndim - 2, a.ndim - 1), keepdims=True))
    return WHERE(size == 0, 1, size)


def _along(da: Tensor, a: Tensor, function: str) -> Any:
    """The function of [[a, da], [0, a]] has the derivative along `da` in its corner.

    That is linear in `da`, which is first made about as large as `a`, so that neither drowns the other.
    """
    scale, order = _size(da) / _size(a), a.shape[-1]
    upper = CONCAT(a, da / scale, axis=a.ndim - 1)
    lower = CONCAT(full(a.shape, 0, a.dtype), a, axis=a.ndim - 1)
    whole = MATRIX_FUNCTION(CONCAT(upper, lower, axis=a.ndim - 2), function=function)
    return whole[..., :order, order:] * scale


MATRIX_FUNCTION = on_matrices(
    "matrix_function",
    _type,
    _kernel,
    each(lambda g, out, a, function: _along(g, matrix_transpose(a), function)),
    Trait.MAY_FAIL | Trait.HOLOMORPHIC,
    forward=of_first(lambda da, out, a, function: _along(da, a, function)),
)
