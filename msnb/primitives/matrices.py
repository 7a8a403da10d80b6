"""Small linear algebra, on the last two axes. The kernels are LAPACK's, through NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from msnb.core import promotion
from msnb.core.broadcasting import broadcast, full
from msnb.core.errors import DtypeError, ShapeError
from msnb.core.record import Kind, Op, Trait, each
from msnb.core.rules.forward import of_first, total
from msnb.core.tensor import Size, Tensor
from msnb.ir.types import TensorType
from msnb.primitives.contractions import matrix_transpose
from msnb.primitives.elementwise import WHERE
from msnb.primitives.reductions import SUM
from msnb.primitives.shapes import CONCAT, IOTA

MAX_ORDER_FOR_MINORS = 12
"""Up to this size the gradient of `det` is made of minors, which is right for singular matrices too."""


def _checked(a: TensorType, is_square: bool = True) -> TensorType:
    if a.dtype.itemsize < 4:
        raise DtypeError("linear algebra needs float32 or float64, not {0}")
    if len(a.shape) < 2 or is_square and len(set(a.shape[-2:]) - {None}) > 1:
        raise ShapeError(f"{{0}} is not a {'square ' * is_square}matrix, or a batch of them")
    return a


def _solve_type(a: TensorType, b: TensorType) -> TensorType:
    batch = broadcast(_checked(a).shape[:-2], b.shape[:-2])
    if batch is None or len(b.shape) < 2 or len({a.shape[-1], b.shape[-2]} - {None}) > 1:
        raise ShapeError("cannot solve {0} for {1}", "Both must be matrices, with the same number of rows.")
    return TensorType(a.dtype, batch + b.shape[-2:])


def _number_per_matrix(a: TensorType) -> TensorType:
    return TensorType(a.dtype, _checked(a).shape[:-2])


def _factor_types(a: TensorType) -> tuple[TensorType, ...]:
    """[m, k], [k] and [k, n], where k is the smaller of m and n."""
    *batch, m, n = _checked(a, is_square=False).shape
    k = None if m is None or n is None else min(m, n)
    return tuple(TensorType(a.dtype, (*batch, *shape)) for shape in ((m, k), (k,), (k, n)))


def offsets(rows: Size, columns: Size) -> Any:
    """For each place in a matrix, how far above the diagonal it is."""
    return IOTA(columns) - IOTA(rows)[:, None]


def inverse(a: Tensor) -> Any:
    order = a.shape[-1] if a.ndim else 1
    return SOLVE(a, offsets(order, order) == 0)


def _solve_gradient(wanted: Any, g: Tensor, out: Tensor, a: Tensor, b: Tensor) -> list[Any]:
    of_b = SOLVE(matrix_transpose(a), g)
    return [of_b if index else -of_b @ matrix_transpose(out) for index in wanted]


def _det_gradient(g: Tensor, out: Tensor, a: Tensor) -> Any:
    order = a.shape[-1]
    if not isinstance(order, int) or not 0 < order <= MAX_ORDER_FOR_MINORS:
        return (g * out)[..., None, None] * matrix_transpose(inverse(a))
    others = np.array([np.delete(np.arange(order), left_out) for left_out in range(order)])
    minors = DET(a[..., others[:, None, :, None], others[None, :, None, :]])
    return g[..., None, None] * WHERE(offsets(order, order) % 2 == 0, minors, -minors)


def _lower_half(a: Tensor) -> Any:
    """What is below the diagonal, and half of the diagonal."""
    above = offsets(*a.shape[-2:])
    return WHERE(above < 0, a, WHERE(above == 0, a / 2, 0))


def _cholesky_gradient(g: Tensor, lower: Tensor, a: Tensor) -> Any:
    """The matrix is taken to be symmetric, so its gradient is too."""
    upper = matrix_transpose(lower)
    middle = _lower_half(upper @ g)
    gradient = SOLVE(upper, matrix_transpose(SOLVE(upper, middle)))
    return (gradient + matrix_transpose(gradient)) / 2


def _reciprocal_or_zero(x: Tensor) -> Any:
    return WHERE(x == 0, 0, 1 / WHERE(x == 0, 1, x))


def _svd_gradient(g: Any, out: Any, a: Tensor) -> Any:
    """Where singular values are equal or zero their vectors are not unique, and pass nothing back."""
    (u, s, vt), (gu, gs, gvt), t = out, g, matrix_transpose
    row, column = s[..., None, :], s[..., :, None]
    turn_u, turn_v = t(u) @ gu, vt @ t(gvt)
    turns = (turn_u - t(turn_u)) * row + column * (turn_v - t(turn_v))
    stretches = WHERE(offsets(s.shape[-1], s.shape[-1]) == 0, gs[..., None, :], 0)
    within = turns * _reciprocal_or_zero(row * row - column * column) + stretches
    beyond_u = (gu - u @ turn_u) * _reciprocal_or_zero(row)
    beyond_v = _reciprocal_or_zero(column) * (gvt - t(turn_v) @ vt)
    return (u @ within + beyond_u) @ vt + u @ beyond_v


def _inverse_gaps(values: Tensor) -> Any:
    """Where eigenvalues are equal their vectors are not unique, and are taken not to turn."""
    return _reciprocal_or_zero(values[..., None, :] - values[..., :, None])


def _eigh_gradient(g: Any, out: Any, a: Tensor) -> Any:
    """As for `cholesky`, the matrix is taken to be symmetric."""
    (values, vectors), (of_values, of_vectors), t = out, g, matrix_transpose
    turned = vectors @ (_inverse_gaps(values) * (t(vectors) @ of_vectors))
    gradient = (turned + vectors * of_values[..., None, :]) @ t(vectors)
    return (gradient + t(gradient)) / 2


def _qr_gradient(g: Any, out: Any, a: Tensor) -> Any:
    """A wide matrix is a square one with more columns beside it, which `q` only turns."""
    (q, r), (gq, gr), t = out, g, matrix_transpose
    k = q.shape[-1]
    gq = gq + a[..., k:] @ t(gr[..., k:])
    product = r[..., :k] @ t(gr[..., :k]) - t(gq) @ q
    symmetric = WHERE(offsets(k, k) <= 0, product, t(product))
    return CONCAT(t(SOLVE(r[..., :k], t(gq + q @ symmetric))), q @ gr[..., k:], axis=a.ndim - 1)


# Forward rules


def _inner(a: Tensor, b: Tensor) -> Any:
    """For each pair of matrices, the sum of the products of their elements."""
    return SUM(a * b, axes=(a.ndim - 2, a.ndim - 1), keepdims=False)


def _solve_tangent(tangents: Any, out: Tensor, a: Tensor, b: Tensor) -> Any:
    of_a, of_b = tangents
    return SOLVE(a, total([None if of_a is None else -of_a @ out, of_b]))


def _det_tangent(da: Tensor, out: Tensor, a: Tensor) -> Any:
    return _inner(da, _det_gradient(full(out.shape, 1, out.dtype), out, a))


def _cholesky_tangent(da: Tensor, lower: Tensor, a: Tensor) -> Any:
    symmetric = (da + matrix_transpose(da)) / 2
    return lower @ _lower_half(SOLVE(lower, matrix_transpose(SOLVE(lower, symmetric))))


def _svd_tangent(da: Tensor, out: Any, a: Tensor) -> Any:
    """As in the gradient, vectors that are not unique are taken not to turn."""
    (u, s, vt), t = out, matrix_transpose
    row, column = s[..., None, :], s[..., :, None]
    seen, gaps = t(u) @ da @ t(vt), _reciprocal_or_zero(row * row - column * column)
    turn_u, turn_v = gaps * (seen * row + column * t(seen)), gaps * (column * seen + t(seen) * row)
    beyond_u = (da @ t(vt) - u @ seen) * _reciprocal_or_zero(row)
    beyond_v = _reciprocal_or_zero(column) * (t(u) @ da - seen @ vt)
    diagonal = IOTA(s.shape[-1])
    return u @ turn_u + beyond_u, seen[..., diagonal, diagonal], t(turn_v) @ vt + beyond_v


def _eigh_tangent(da: Tensor, out: Any, a: Tensor) -> Any:
    (values, vectors), t = out, matrix_transpose
    seen, diagonal = t(vectors) @ ((da + t(da)) / 2) @ vectors, IOTA(values.shape[-1])
    return seen[..., diagonal, diagonal], vectors @ (_inverse_gaps(values) * seen)


def _qr_tangent(da: Tensor, out: Any, a: Tensor) -> Any:
    """`q` turns just so far that `r` stays triangular."""
    (q, r), t = out, matrix_transpose
    k = q.shape[-1]
    scaled = t(SOLVE(t(r[..., :k]), t(da[..., :k])))
    seen = t(q) @ scaled
    below = WHERE(offsets(k, k) < 0, seen, 0)
    turn = below - t(below)
    return q @ (turn - seen) + scaled, WHERE(offsets(*r.shape[-2:]) < 0, 0, t(q) @ da - turn @ r)


def _on_matrices(name: str, type_rule: Any, kernel: Any, rule: Callable[..., Any] | None, **more: Any) -> Op:
    return Op(name, Kind.MATRICES, type_rule, kernel, rule, prepare=promotion.floating, **more)


SOLVE = _on_matrices(
    "solve", _solve_type, np.linalg.solve, _solve_gradient, traits=Trait.MAY_FAIL, forward=_solve_tangent
)
DET = _on_matrices(
    "det", _number_per_matrix, np.linalg.det, each(_det_gradient), forward=of_first(_det_tangent)
)
SLOGDET = _on_matrices(
    "slogdet",
    lambda a: (_number_per_matrix(a),) * 2,
    lambda a: tuple(np.linalg.slogdet(a)),
    each(lambda g, out, a: g[1][..., None, None] * matrix_transpose(inverse(a))),
    several=True,
    forward=of_first(lambda da, out, a: (None, _inner(da, matrix_transpose(inverse(a))))),
)
CHOLESKY = _on_matrices(
    "cholesky",
    _checked,
    np.linalg.cholesky,
    each(_cholesky_gradient),
    traits=Trait.MAY_FAIL | Trait.SYMMETRIC,
    forward=of_first(_cholesky_tangent),
)
SVD = _on_matrices(
    "svd",
    _factor_types,
    lambda a: tuple(np.linalg.svd(a, full_matrices=False)),
    each(_svd_gradient),
    several=True,
    traits=Trait.MAY_FAIL,
    forward=of_first(_svd_tangent),
)
EIGH = _on_matrices(
    "eigh",
    lambda a: (TensorType(a.dtype, _checked(a).shape[:-1]), a),
    lambda a: tuple(np.linalg.eigh(a)),
    each(_eigh_gradient),
    several=True,
    traits=Trait.MAY_FAIL | Trait.SYMMETRIC,
    forward=of_first(_eigh_tangent),
)
QR = _on_matrices(
    "qr",
    lambda a: _factor_types(a)[::2],
    lambda a: tuple(np.linalg.qr(a)),
    each(_qr_gradient),
    several=True,
    forward=of_first(_qr_tangent),
)
