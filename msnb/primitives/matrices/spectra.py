"""Eigenvalues and singular values, with their vectors.

Where values are equal, their vectors have no derivative: see `repeats.py`. Whatever uses the vectors takes
them through `watched`. So do the rules here, for the sake of second derivatives.

A complex vector is unique only up to a factor of size 1. LAPACK chooses that so that one element is real.
The rules first find a change that leaves the factor alone, and then turn it so that this element stays real.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from msnb.core.data import Array
from msnb.core.record import NO_GRADIENT, Trait, each
from msnb.core.rules.complex_numbers import conj, imag, is_complex, real
from msnb.core.rules.forward import of_first
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.types import TensorType
from msnb.primitives.elementwise import ABS, WHERE
from msnb.primitives.matrices.basics import (
    adjoint,
    checked,
    diagonal_of,
    factor_types,
    hermitian_part,
    offsets,
    on_diagonal,
    on_matrices,
)
from msnb.primitives.matrices.repeats import least_anchor, phases_watched, tolerance, watched
from msnb.primitives.matrices.solving import SLOGDET, SOLVE
from msnb.primitives.reductions import ARGMAX, SUM
from msnb.primitives.shapes import IOTA


def _reciprocal_or_zero(x: Tensor) -> Any:
    return WHERE(x == 0, 0, 1 / WHERE(x == 0, 1, x))


def _inverse_gaps(values: Tensor) -> Any:
    """0 between equal values. A gap that is only rounding would turn noise into a large term."""
    row, column = values[..., None, :], values[..., :, None]
    are_equal = ABS(row - column) <= tolerance(values.dtype.dtype) / 2 * (ABS(row) + ABS(column))
    return _reciprocal_or_zero(WHERE(are_equal, 0, row - column))


def _column_sums(a: Tensor) -> Any:
    return SUM(a, axes=(a.ndim - 2,), keepdims=True)


def _epsilon(x: Tensor) -> float:
    return float(dtypes.finfo(x.dtype.dtype).eps)


def watched_pairs(values: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
    return values, watched(vectors, values)


# The factor of size 1


def _anchors(vectors: Tensor, is_kept_real: Any) -> Any:
    """1 over the element of each column that stays real, and elsewhere 0. One near 0 would only add noise."""
    is_large = ABS(vectors) > least_anchor(vectors.dtype.dtype)
    return _reciprocal_or_zero(WHERE(is_kept_real & is_large, vectors, 0))


def _first_row(vectors: Tensor) -> Any:
    return IOTA(vectors.shape[-2])[:, None] == 0


def _turn(anchors: Tensor, change: Tensor) -> Any:
    """What times each column, added to its change, keeps its anchor real."""
    return -1j * imag(_column_sums(anchors * change))


def _by_turning(vectors: Tensor, g: Tensor) -> Any:
    """The gradient of that turn, for each column. It goes to the column's anchor."""
    return -1j * imag(_column_sums(conj(vectors) * g))


# Hermitian matrices. As for `cholesky`, the gradient is Hermitian too.


def _eigh_gradient(g: Any, out: Any, a: Tensor) -> Any:
    (values, vectors), (of_values, of_vectors) = watched_pairs(*out), g
    if is_complex(a):
        of_vectors += _by_turning(vectors, of_vectors) * conj(_anchors(vectors, _first_row(vectors)))
    turned = vectors @ (_inverse_gaps(values) * (adjoint(vectors) @ of_vectors))
    return hermitian_part((turned + vectors * of_values[..., None, :]) @ adjoint(vectors))


def _eigh_tangent(da: Tensor, out: Any, a: Tensor) -> Any:
    values, vectors = watched_pairs(*out)
    seen = adjoint(vectors) @ hermitian_part(da) @ vectors
    change = vectors @ (_inverse_gaps(values) * seen)
    if is_complex(a):
        change += vectors * _turn(_anchors(vectors, _first_row(vectors)), change)
    return real(diagonal_of(seen)), change


EIGH = on_matrices(
    "eigh",
    lambda a: (TensorType(dtypes.real_of(a.dtype), checked(a).shape[:-1]), a),
    lambda a: tuple(np.linalg.eigh(a)),
    each(_eigh_gradient),
    Trait.MAY_FAIL | Trait.SYMMETRIC | Trait.COMPLEX,
    several=True,
    forward=of_first(_eigh_tangent),
)


def eigh_with_vectors(a: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = watched_pairs(*EIGH(a))
    return values, phases_watched(vectors, vectors[..., :1, :])


# Any square matrix. The results are complex, and each vector has length 1.


def _eig_types(a: TensorType) -> tuple[TensorType, TensorType]:
    dtype = dtypes.complex_of(checked(a).dtype)
    return TensorType(dtype, a.shape[:-1]), TensorType(dtype, a.shape)


def _eig(a: Array) -> tuple[Array, ...]:
    return tuple(part.astype(dtypes.complex_of(a.dtype), copy=False) for part in np.linalg.eig(a))


def _largest_anchors(vectors: Tensor) -> Any:
    """Here LAPACK makes the largest element real. Of several as large, that is how to tell which."""
    sizes = WHERE(imag(vectors) == 0, ABS(vectors), 0)
    largest = ARGMAX(sizes, axes=(sizes.ndim - 2,), keepdims=True)
    return _anchors(vectors, IOTA(vectors.shape[-2])[:, None] == largest)


def _independent(vectors: Tensor) -> Any:
    """A defective matrix has too few eigenvectors. LAPACK repeats one, so those are nudged apart."""
    are_dependent = SLOGDET(vectors)[1] < np.log(dtypes.finfo(vectors.dtype.dtype).tiny) / 2
    nudge = Tensor(offsets(*vectors.shape[-2:]) == 0, vectors.dtype) * _epsilon(vectors)
    return WHERE(are_dependent[..., None, None], vectors + nudge, vectors)


def _eig_gradient(g: Any, out: Any, a: Tensor) -> Any:
    (values, vectors), (of_values, of_vectors) = watched_pairs(*out), g
    of_vectors += _by_turning(vectors, of_vectors) * conj(_largest_anchors(vectors))
    of_vectors -= vectors * _column_sums(conj(vectors) * of_vectors)  # their lengths do not change
    middle = conj(_inverse_gaps(values)) * (adjoint(vectors) @ of_vectors) + on_diagonal(of_values)
    basis = adjoint(_independent(vectors))
    return SOLVE(basis, middle @ basis)


def _eig_tangent(da: Tensor, out: Any, a: Tensor) -> Any:
    values, vectors = watched_pairs(*out)
    basis = _independent(vectors)
    seen = SOLVE(basis, da @ basis)
    change = vectors @ (_inverse_gaps(values) * seen)
    change -= vectors * _column_sums(conj(vectors) * change)
    return diagonal_of(seen), change + vectors * _turn(_largest_anchors(vectors), change)


EIG = on_matrices(
    "eig",
    _eig_types,
    _eig,
    each(_eig_gradient),
    Trait.MAY_FAIL | Trait.COMPLEX,
    several=True,
    forward=of_first(_eig_tangent),
)

# Singular values. The vectors of those that are 0 are not unique either.


def _watched_factors(u: Tensor, s: Tensor, vh: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return watched(u, s), s, watched(vh, s)


def _inverse_gaps_of_squares(s: Tensor) -> Any:
    return _inverse_gaps(s) * _reciprocal_or_zero(s[..., None, :] + s[..., :, None])


def _svd_anchors(u: Tensor, v: Tensor) -> tuple[Any, Any]:
    """A left and a right vector share one factor. It makes real the first element of the shorter."""
    is_wide = Tensor(u.shape[-2] < v.shape[-2])
    return _anchors(u, _first_row(u) & is_wide), _anchors(v, _first_row(v) & ~is_wide)


def _svd_gradient(g: Any, out: Any, a: Tensor) -> Any:
    (u, s, vh), (gu, gs, gvh), h = _watched_factors(*out), g, adjoint
    v, gv, row, column = h(vh), h(gvh), s[..., None, :], s[..., :, None]
    if is_complex(a):
        by_turning, (of_u, of_v) = _by_turning(u, gu) + _by_turning(v, gv), _svd_anchors(u, v)
        gu, gv = gu + by_turning * conj(of_u), gv + by_turning * conj(of_v)
    turn_u, turn_v = h(u) @ gu, vh @ gv
    turns = (turn_u - h(turn_u)) * row + column * (turn_v - h(turn_v))
    if is_complex(a):
        gs += 1j * imag(diagonal_of(turn_u)) * _reciprocal_or_zero(s)
    within = turns * _inverse_gaps_of_squares(s) + on_diagonal(gs)
    beyond_u = (gu - u @ turn_u) * _reciprocal_or_zero(row)
    beyond_v = (gv - v @ turn_v) * _reciprocal_or_zero(row)
    return (u @ within + beyond_u) @ vh + u @ h(beyond_v)


def _svd_tangent(da: Tensor, out: Any, a: Tensor) -> Any:
    (u, s, vh), h = _watched_factors(*out), adjoint
    v, row, column = h(vh), s[..., None, :], s[..., :, None]
    seen, gaps = h(u) @ da @ v, _inverse_gaps_of_squares(s)
    du = u @ (gaps * (seen * row + column * h(seen))) + (da @ v - u @ seen) * _reciprocal_or_zero(row)
    dv = v @ (gaps * (column * seen + h(seen) * row)) + (h(da) @ u - v @ h(seen)) * _reciprocal_or_zero(row)
    if is_complex(a):  # the singular values stay real, so the left vectors take up the rest
        du += u * (1j * imag(diagonal_of(seen)) * _reciprocal_or_zero(s))[..., None, :]
        of_u, of_v = _svd_anchors(u, v)
        turn = _turn(of_u, du) + _turn(of_v, dv)
        du, dv = du + u * turn, dv + v * turn
    return du, real(diagonal_of(seen)), h(dv)


SVD = on_matrices(
    "svd",
    factor_types,
    lambda a: tuple(np.linalg.svd(a, full_matrices=False)),
    each(_svd_gradient),
    Trait.MAY_FAIL | Trait.COMPLEX,
    several=True,
    forward=of_first(_svd_tangent),
)


def svd_with_vectors(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    u, s, vh = _watched_factors(*SVD(a))
    if not is_complex(a):
        return u, s, vh
    anchors = WHERE(Tensor(u.shape[-2] < vh.shape[-1]), u[..., :1, :], adjoint(vh[..., :1]))
    return phases_watched(u, anchors), s, phases_watched(vh, anchors)


def _whole_bases_types(a: TensorType) -> tuple[TensorType, ...]:
    *batch, m, n = checked(a, is_square=False).shape
    return tuple(TensorType(a.dtype, (*batch, size, size)) for size in (m, n))


# The square `u` and `vh`. The vectors that `svd` lacks are only LAPACK's choice.
WHOLE_BASES = on_matrices(
    "whole_bases",
    _whole_bases_types,
    lambda a: tuple(np.linalg.svd(a))[::2],
    NO_GRADIENT,
    Trait.MAY_FAIL | Trait.COMPLEX,
    several=True,
)
