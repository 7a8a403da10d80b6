"""Solving with matrices, their determinants, and the factorizations that take finitely many steps."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from msnb.core.broadcasting import broadcast, full
from msnb.core.data import Array
from msnb.core.errors import ShapeError
from msnb.core.record import NO_GRADIENT, Trait, each
from msnb.core.rules.batching import all_whole
from msnb.core.rules.complex_numbers import conj, imag, is_complex, real
from msnb.core.rules.forward import of_first, total
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.types import TensorType
from msnb.primitives.contractions import matrix_transpose
from msnb.primitives.elementwise import WHERE
from msnb.primitives.matrices.basics import (
    adjoint,
    checked,
    factor_types,
    hermitian_part,
    offsets,
    on_matrices,
)
from msnb.primitives.reductions import SUM
from msnb.primitives.shapes import CONCAT, IOTA

MAX_ORDER_FOR_MINORS = 12
"""Up to this size the gradient of `det` is made of minors, which is right for singular matrices too."""


def _solve_type(a: TensorType, b: TensorType) -> TensorType:
    batch = broadcast(checked(a).shape[:-2], b.shape[:-2])
    if batch is None or len(b.shape) < 2 or len({a.shape[-1], b.shape[-2]} - {None}) > 1:
        raise ShapeError("cannot solve {0} for {1}", "Both must be matrices, with the same number of rows.")
    return TensorType(a.dtype, batch + b.shape[-2:])


def inverse(a: Tensor) -> Any:
    order = a.shape[-1] if a.ndim else 1
    return SOLVE(a, offsets(order, order) == 0)


def divided(b: Tensor, a: Tensor) -> Any:
    """`b @ inverse(a)`."""
    return matrix_transpose(SOLVE(matrix_transpose(a), matrix_transpose(b)))


def _solve_gradient(wanted: Any, g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> list[Any]:
    of_b = SOLVE(matrix_transpose(a), g)
    return [of_b if index else -of_b @ matrix_transpose(out) for index in wanted]


def _solve_tangent(tangents: Any, out: Tensor, a: Tensor, b: Tensor) -> Any:
    of_a, of_b = tangents
    return SOLVE(a, total([None if of_a is None else -of_a @ out, of_b]))


SOLVE = on_matrices(
    "solve",
    _solve_type,
    np.linalg.solve,
    _solve_gradient,
    Trait.MAY_FAIL | Trait.HOLOMORPHIC,
    forward=_solve_tangent,
)

# `pinv(a, x)` is `x`, the pseudo-inverse of `a` as its singular vectors gave it. Those have no derivative
# where two singular values are equal, as the identity's are. These rules hold while the rank stays the same.


def _pinv_gradient(g: Tensor, x: Tensor, a: Tensor, given: Tensor) -> Any:
    xh, gh = adjoint(x), adjoint(g)
    left, right = gh @ x @ xh, xh @ (x @ gh)
    return left - a @ (x @ left) + right - right @ x @ a - xh @ (g @ xh)


def _pinv_tangent(da: Tensor, x: Tensor, a: Tensor, given: Tensor) -> Any:
    xh, dh = adjoint(x), adjoint(da)
    left, right = x @ xh @ dh, dh @ xh @ x
    return left - left @ a @ x + right - x @ a @ right - x @ da @ x


PINV = on_matrices(
    "pinv",
    lambda a, x: x,
    lambda a, x: x,
    each(_pinv_gradient, NO_GRADIENT),
    Trait.COMPLEX,
    forward=of_first(_pinv_tangent),
    batch=all_whole,
)

# Determinants


def _number_per_matrix(a: TensorType) -> TensorType:
    return TensorType(a.dtype, checked(a).shape[:-2])


def _inner(a: Tensor, b: Tensor) -> Any:
    """For each pair of matrices, the sum of the products of their elements."""
    return SUM(a * b, axes=(a.ndim - 2, a.ndim - 1), keepdims=False)


def _det_gradient(g: Tensor, out: Tensor, a: Tensor) -> Any:
    order = a.shape[-1]
    if not isinstance(order, int) or not 0 < order <= MAX_ORDER_FOR_MINORS:
        return (g * out)[..., None, None] * matrix_transpose(inverse(a))
    others = np.array([np.delete(np.arange(order), left_out) for left_out in range(order)])
    minors = DET(a[..., others[:, None, :, None], others[None, :, None, :]])
    return g[..., None, None] * WHERE(offsets(order, order) % 2 == 0, minors, -minors)


def _det_tangent(da: Tensor, out: Tensor, a: Tensor) -> Any:
    return _inner(da, _det_gradient(full(out.shape, 1, out.dtype), out, a))


def _slogdet_gradient(g: Any, out: Any, a: Tensor) -> Any:
    """The angle of a complex sign is the imaginary part of the logarithm, and the second result its real."""
    of_logarithm = g[1] + 1j * imag(g[0] * conj(out[0])) if is_complex(a) else g[1]
    return of_logarithm[..., None, None] * adjoint(inverse(a))


def _slogdet_tangent(da: Tensor, out: Any, a: Tensor) -> Any:
    change = _inner(da, matrix_transpose(inverse(a)))
    return 1j * imag(change) * out[0] if is_complex(a) else None, real(change)


DET = on_matrices(
    "det",
    _number_per_matrix,
    np.linalg.det,
    each(_det_gradient),
    Trait.HOLOMORPHIC,
    forward=of_first(_det_tangent),
)
SLOGDET = on_matrices(
    "slogdet",
    lambda a: (_number_per_matrix(a), TensorType(dtypes.real_of(a.dtype), a.shape[:-2])),
    lambda a: tuple(np.linalg.slogdet(a)),
    each(_slogdet_gradient),
    Trait.COMPLEX,
    several=True,
    forward=of_first(_slogdet_tangent),
)

# Cholesky's factor. The matrix is taken to be Hermitian, so its gradient is too.


def _lower_half(a: Tensor) -> Any:
    """What is below the diagonal, and half of the diagonal."""
    above = offsets(*a.shape[-2:])
    return WHERE(above < 0, a, WHERE(above == 0, a / 2, 0))


def _cholesky_gradient(g: Tensor, lower: Tensor, a: Tensor) -> Any:
    upper = adjoint(lower)
    return hermitian_part(SOLVE(upper, adjoint(SOLVE(upper, _lower_half(upper @ g)))))


def _cholesky_tangent(da: Tensor, lower: Tensor, a: Tensor) -> Any:
    return lower @ _lower_half(SOLVE(lower, adjoint(SOLVE(lower, hermitian_part(da)))))


CHOLESKY = on_matrices(
    "cholesky",
    checked,
    np.linalg.cholesky,
    each(_cholesky_gradient),
    Trait.MAY_FAIL | Trait.SYMMETRIC | Trait.COMPLEX,
    forward=of_first(_cholesky_tangent),
)

# QR. The diagonal of `r` is real.


def _qr_gradient(g: Any, out: Any, a: Tensor) -> Any:
    """A wide matrix is a square one with more columns beside it, which `q` only turns."""
    (q, r), (gq, gr), h = out, g, adjoint
    k = q.shape[-1]
    gq = gq + a[..., k:] @ h(gr[..., k:])
    product = r[..., :k] @ h(gr[..., :k]) - h(gq) @ q
    mirrored = 2 * hermitian_part(_lower_half(product))
    return CONCAT(h(SOLVE(r[..., :k], h(gq + q @ mirrored))), q @ gr[..., k:], axis=a.ndim - 1)


def _qr_tangent(da: Tensor, out: Any, a: Tensor) -> Any:
    """`q` turns just so far that `r` stays triangular."""
    q, r = out
    k = q.shape[-1]
    scaled = divided(da[..., :k], r[..., :k])
    seen = adjoint(q) @ scaled
    below = _lower_half(seen)
    turn = below - adjoint(below)
    return q @ (turn - seen) + scaled, WHERE(offsets(*r.shape[-2:]) < 0, 0, adjoint(q) @ da - turn @ r)


QR = on_matrices(
    "qr",
    lambda a: factor_types(a)[::2],
    lambda a: tuple(np.linalg.qr(a)),
    each(_qr_gradient),
    Trait.COMPLEX,
    several=True,
    forward=of_first(_qr_tangent),
)

# LU gives both triangles in one matrix, the row that each row was swapped with, and the rows' final order.


def _lu_types(a: TensorType) -> tuple[TensorType, ...]:
    pivots = TensorType(dtypes.int32.dtype, factor_types(a)[1].shape)
    return a, pivots, TensorType(dtypes.int64.dtype, a.shape[:-1])


def _lu(a: Array) -> tuple[Array, ...]:
    from scipy import linalg

    packed, pivots = np.array(a), np.zeros((*a.shape[:-2], min(a.shape[-2:])), np.int32)
    orders = np.zeros(a.shape[:-1], np.int64) + np.arange(a.shape[-2])
    for at in np.ndindex(a.shape[:-2]) if a.size else ():
        with warnings.catch_warnings(action="ignore"):  # a singular matrix has factors too
            packed[at], pivots[at] = linalg.lu_factor(a[at], check_finite=False)
        for row, other in enumerate(pivots[at]):
            orders[at][[row, other]] = orders[at][[other, row]]
    return packed, pivots, orders


def _square_factors(packed: Tensor, order: Tensor) -> tuple[Any, Any, Any]:
    """P, L and U, with `P @ a == L @ U`. The identity fills the triangles up until they are square."""
    m, n = packed.shape[-2:]
    lower, upper = packed @ (offsets(n, m) == 0), (offsets(n, m) == 0) @ packed
    is_of_packed = (offsets(n, n) >= 0) & (IOTA(n)[:, None] < m)
    return (
        order[..., None] == IOTA(m),
        WHERE(offsets(m, m) < 0, lower, offsets(m, m) == 0),
        WHERE(is_of_packed, upper, offsets(n, n) == 0),
    )


def _lu_gradient(g: Any, out: Any, a: Tensor) -> Any:
    swaps, lower, upper = map(matrix_transpose, _square_factors(out[0], out[2]))
    middle = WHERE(offsets(*a.shape[-2:]) < 0, lower @ g[0], g[0] @ upper)
    return swaps @ divided(SOLVE(lower, middle), upper)


def _lu_tangent(da: Tensor, out: Any, a: Tensor) -> Any:
    swaps, lower, upper = _square_factors(out[0], out[2])
    middle, is_below = divided(SOLVE(lower, swaps @ da), upper), offsets(*a.shape[-2:]) < 0
    return lower @ WHERE(is_below, middle, 0) + WHERE(is_below, 0, middle) @ upper, None, None


LU = on_matrices(
    "lu", _lu_types, _lu, each(_lu_gradient), Trait.HOLOMORPHIC, several=True, forward=of_first(_lu_tangent)
)
