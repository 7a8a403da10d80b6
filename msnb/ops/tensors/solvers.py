"""Solving with matrices, factoring them, and their norms."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
import operator
from typing import Any

from msnb.core.broadcasting import full
from msnb.core.promotion import floating
from msnb.core.rules.complex_numbers import conj, is_complex, real
from msnb.core.tensor import Axes, DTypeLike, Numeric, Size, TensorLike, TensorOrTuple, Tensors, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import (
    as_inexact,
    as_tuple,
    choice,
    known_shape,
    larger,
    require_rank,
    require_same_shape,
    smaller,
)
from msnb.ops.declaring import operation, operator_class, tensor_method
from msnb.ops.tensors.arrays import concat, moveaxis
from msnb.ops.tensors.creation import eye
from msnb.ops.tensors.diagonals import tril, triu
from msnb.ops.tensors.indexing import gather_elements
from msnb.ops.tensors.reductions import reduce, vector_norm
from msnb.ops.tensors.reflectors import completed
from msnb.primitives import OPS, Tensor, matrices
from msnb.primitives.contractions import matrix_transpose
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import IN_RANGE
from msnb.primitives.matrices import offsets
from msnb.primitives.shapes import BROADCAST_TO, IOTA


@operation(method=True, mint=True, linalg="inv", overrides="linalg.inv")
def inverse(input: TensorLike) -> Tensor:
    """The inverse of each square matrix."""
    return matrices.inverse(as_tensor(input))


@operation(operator=True, settings=("adjoint",))
def matrix_solve(matrix: TensorLike, rhs: TensorLike, adjoint: bool = False) -> Tensor:
    """The x for which `matrix @ x == rhs`. With `adjoint`, its conjugate transpose takes its place."""
    return matrices.SOLVE(matrices.adjoint(as_tensor(matrix)) if adjoint else matrix, rhs)


@operation("matrix_determinant", method=True, operator="MatrixDeterminant", overrides="linalg.det")
def det(input: TensorLike) -> Tensor:
    """The determinant of each square matrix."""
    return matrices.DET(input)


@operation("log_matrix_determinant", method=True, operator="LogMatrixDeterminant", overrides="linalg.slogdet")
def slogdet(input: TensorLike) -> tuple[Tensor, Tensor]:
    """The sign of the determinant, and the logarithm of its size."""
    return matrices.SLOGDET(input)


@operation(method=True)
def logdet(input: TensorLike) -> Tensor:
    """The logarithm of each determinant, which is NaN where that is real and negative."""
    sign, size = slogdet(input)
    return size + sign.log() if is_complex(sign) else WHERE(sign < 0, math.nan, size)


@operation(method=True, operator=True, settings=("n",), numpy=True, overrides="linalg.matrix_power")
def matrix_power(input: TensorLike, n: int) -> Tensor:
    """Each square matrix times itself, `n` times over. A negative `n` takes the inverse."""
    x = require_rank("matrix_power", input, at_least=2)
    require_same_shape("a square matrix's last axis", known_shape(x)[-1:], known_shape(x)[-2:-1])
    if operator.index(n) < 0:
        return matrix_power(inverse(x), -n)
    if n <= 1:
        return (
            Tensor(x) if n else BROADCAST_TO(Tensor(matrices.offsets(*x.shape[-2:]) == 0, x.dtype), *x.shape)
        )
    half = matrix_power(x, n // 2)
    return half @ half @ x if n % 2 else half @ half


@operation(method=True, overrides="linalg.cholesky")
def cholesky(input_x: TensorLike, upper: bool = False) -> Tensor:
    """The lower triangular L for which `L @ L.H` is the matrix; or with `upper`, `L.H`."""
    if upper:
        return matrix_transpose(cholesky(matrix_transpose(as_tensor(input_x))))
    return matrices.CHOLESKY(input_x)


@operation(method=True, operator=True, settings=("upper",))
def cholesky_solve(input: TensorLike, input2: TensorLike, upper: bool = False) -> Tensor:
    """Solve `a @ x = input`, where `input2` is the Cholesky factor of `a`."""
    lower = matrices.adjoint(triu(input2)) if upper else tril(input2)
    return matrix_solve(lower, matrix_solve(lower, input), adjoint=True)


@operation(method=True)
def svd(input: TensorLike, full_matrices: bool = False, compute_uv: bool = True) -> TensorOrTuple:
    """The singular value decomposition (s, u, v), with `input == u @ diag(s) @ v.H`; or only `s`."""
    if not compute_uv:
        return matrices.SVD(input)[1]
    u, s, vt = matrices.svd_with_vectors(as_tensor(input))
    v = matrices.adjoint(vt)
    return (s, completed(u), completed(v)) if full_matrices else (s, u, v)


@operation(linalg=True)
def qr(input: TensorLike, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """Q with orthonormal columns and an upper triangular R, whose product is the matrix.

    In the mode "complete" Q is square, and in the mode "r" it is empty.
    """
    q, r = matrices.QR(input)
    if choice("mode", mode, "reduced", "complete", "r") != "complete":
        return q if mode == "reduced" else full((0,), 0, r.dtype), r
    zeros = full((*r.shape[:-2], q.shape[-2] - q.shape[-1], r.shape[-1]), 0, r.dtype)
    return completed(q), concat([r, zeros], -2)


@operation(overrides="linalg.pinv")
def pinv(
    x: TensorLike, *, atol: float | None = None, rtol: float | None = None, hermitian: bool = False
) -> Tensor:
    """The pseudo-inverse. Singular values up to `atol`, or `rtol` times the largest, count as zero.

    Of a `hermitian` matrix, only the lower triangle is read.
    """
    a = as_inexact(require_rank("pinv", x, at_least=2))
    a = hermitian_from(a, lower=True) if hermitian else a
    rounding = float(dtypes.finfo(a.dtype.dtype).eps) * larger(*a.shape[-2:])
    rtol, atol = (0 if atol else rounding) if rtol is None else rtol, atol or 0
    is_rounding = (
        all(isinstance(each, int | float) for each in (rtol, atol, rounding)) and rtol <= 4 * rounding
    )
    is_truncated = atol or not is_rounding  # then the gradient has to know of what is left out
    u, s, vh = matrices.SVD(a if is_truncated else OPS["stop_gradient"](a))
    counts = s > OPS["maximum"](rtol * s[..., :1], atol)
    found = matrices.adjoint(u * WHERE(counts, 1 / WHERE(counts, s, 1), 0)[..., None, :] @ vh)
    if is_truncated:
        a = a - u * WHERE(counts, 0, s)[..., None, :] @ vh
    return matrices.PINV(a, OPS["stop_gradient"](found))


def hermitian_from(a: Tensor, lower: bool) -> Tensor:
    """The Hermitian matrix that has one triangle of `a`."""
    beside = tril(a, -1) if lower else triu(a, 1)
    return beside + matrices.adjoint(beside) + WHERE(offsets(*a.shape[-2:]) == 0, real(a), 0)


@operation(linalg=True)
def matrix_norm(
    A: TensorLike, ord: float | str = "fro", axis: Axes = (-2, -1), keepdims: bool = False, *,
    dtype: DTypeLike | None = None,
) -> Tensor:  # fmt: skip
    """A norm of each matrix: "fro", "nuc", or of order 1, 2 or infinity, or their negatives."""
    ord = choice("ord", ord, "fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)
    x = moveaxis(as_inexact(Tensor(A, dtype)), axis, (-2, -1))
    if ord == "fro":
        result = vector_norm(x, 2, (-2, -1))
    else:
        sizes = (
            svd(x, compute_uv=False) if ord in ("nuc", 2, -2) else abs(x).sum(-2 if ord in (1, -1) else -1)
        )
        result = reduce("sum" if ord == "nuc" else "max" if ord > 0 else "min", sizes, -1)
    return moveaxis(result[..., None, None], (-2, -1), axis) if keepdims else result


@operation(method=True, linalg=True, numpy=True, overrides="linalg.norm")
def norm(
    A: TensorLike, ord: float | str | None = None, dim: Axes | None = None, keepdim: bool = False, *,
    dtype: DTypeLike | None = None,
) -> Tensor:  # fmt: skip
    """A norm, as in NumPy: over two axes `ord` names a matrix norm, and over one a vector norm."""
    x = as_tensor(A)
    axes = tuple(range(x.ndim)) if dim is None else as_tuple(dim)
    if ord is not None and len(axes) == 2:
        return matrix_norm(x, ord, axes, keepdim, dtype=dtype)
    if ord is not None and len(axes) > 2:
        raise ValueError("a norm with an `ord` is over one axis or two. For more, use `vector_norm`")
    return vector_norm(x, 2 if ord is None else ord, dim, keepdim, dtype=dtype)


@operation()
def cond(A: TensorLike, p: float | str | None = None) -> Tensor:
    """How much solving with each matrix can magnify an error, measured in the `matrix_norm` of order `p`."""
    x = as_inexact(A)
    if p in (None, 2, -2):
        s = svd(x, compute_uv=False)
        return WHERE(s[..., 0] == 0, math.inf, s[..., 0] / s[..., -1]) ** (-1 if p == -2 else 1)
    is_singular = slogdet(x)[0] == 0
    solvable = WHERE(is_singular[..., None, None], eye(x.shape[-1], dtype=x.dtype), x)
    return WHERE(is_singular, math.inf, matrix_norm(x, p or 0) * matrix_norm(inverse(solvable), p or 0))


@operator_class()
def NuclearNorm(x: TensorLike, *, dim: Axes | None = None, keepdim: bool = False) -> Tensor:
    """The sum of the singular values, over two axes."""
    return matrix_norm(require_rank("NuclearNorm", x, 2) if dim is None else x, "nuc", dim or (0, 1), keepdim)


@operator_class()
def Svd(input: TensorLike, *, full_matrices: bool = False, compute_uv: bool = True) -> Tensors:
    """The singular value decomposition (s, u, v). Without `compute_uv`, u and v are one zero each."""
    found: Any = svd(input, full_matrices, compute_uv)
    return found if compute_uv else (found, full((1,), 0, found.dtype), full((1,), 0, found.dtype))


@operator_class()
def Qr(x: TensorLike, *, full_matrices: bool = False) -> tuple[Tensor, Tensor]:
    """Q with orthonormal columns and an upper triangular R, whose product is the matrix."""
    return qr(x, "complete" if full_matrices else "reduced")


@tensor_method("qr")
def _qr_method(self: Tensor, some: bool = True) -> tuple[Tensor, Tensor]:
    """Q with orthonormal columns and an upper triangular R. Without `some`, Q is square."""
    return qr(self, "reduced" if some else "complete")


@operation(method=True, operator=True, settings=("upper",))
def cholesky_inverse(input_x: TensorLike, upper: bool = False) -> Tensor:
    """The inverse of the matrix that has this Cholesky factor."""
    factor = require_rank("cholesky_inverse", input_x, at_least=2)
    return cholesky_solve(eye(factor.shape[-1], dtype=factor.dtype), factor, upper)


@operation(ops=False, method=True, mint=True)
def triangular_solve(
    b: TensorLike, A: TensorLike, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Tensor, Tensor]:
    """The x for which `A @ x == b`, and `A`. One triangle is read; with `unitriangular`, not its diagonal."""
    a = triu(A) if upper else tril(A)
    a = WHERE(offsets(*a.shape[-2:]) == 0, 1, a) if unitriangular else a
    x = matrix_solve(matrix_transpose(a) if transpose else a, b)
    return x, BROADCAST_TO(A, *x.shape[:-2], *a.shape[-2:])


@operator_class()
def MatrixTriangularSolve(
    matrix: TensorLike, rhs: TensorLike, *, lower: bool = True, adjoint: bool = False
) -> Tensor:
    """The x for which `matrix @ x == rhs`. Only one triangle of the matrix is read."""
    return triangular_solve(rhs, conj(as_tensor(matrix)) if adjoint else matrix, not lower, adjoint)[0]


def _least_squares(matrix: TensorLike, rhs: TensorLike, penalty: Numeric) -> Tensor:
    """The penalty on the solution's size is further equations, so no product squares the condition."""
    a, b = floating(require_rank("least squares", matrix, at_least=2), as_tensor(rhs))
    if isinstance(penalty, int | float) and not penalty:
        return pinv(a) @ b
    rows, columns = a.shape[-2:]
    damping = BROADCAST_TO(
        eye(columns, dtype=a.dtype) * Tensor(penalty, a.dtype).sqrt(), *a.shape[:-2], columns, columns
    )
    return pinv(concat([a, damping], -2))[..., :rows] @ b


@operation(method=True)
def lstsq(input: TensorLike, A: TensorLike) -> Tensor:
    """The x that brings `input @ x` nearest to `A`. Of several, it is the smallest."""
    return _least_squares(input, A, 0)


@operator_class()
def Lstsq(x: TensorLike, a: TensorLike, *, fast: bool = True, l2_regularizer: float = 0.0) -> Tensor:
    """The y that brings `x @ y` nearest to `a`. The method is a careful one, which `fast` allows too."""
    return _least_squares(x, a, l2_regularizer)


@operator_class()
def MatrixSolveLs(
    matrix: TensorLike, rhs: TensorLike, l2_regularizer: Numeric, *, fast: bool = True
) -> Tensor:
    """The x that brings `matrix @ x` nearest to `rhs`. As in MindSpore, only `fast` has a regularizer."""
    return _least_squares(matrix, rhs, l2_regularizer if fast else 0)


def row_order(pivots: Tensor, rows: Size) -> Tensor:
    """The order in which the rows end up. Pivot i is the row, counted from 1, that row i was swapped with."""
    positions, partners = IOTA(rows), IN_RANGE(Tensor(pivots, dtypes.int64) - 1, rows, what="pivot less one")
    order = BROADCAST_TO(positions, *pivots.shape[:-1], rows)
    for row, partner in enumerate(partners[..., None].unbind(-2)):
        order = gather_elements(
            order, -1, WHERE(positions == row, partner, WHERE(positions == partner, row, positions))
        )
    return order


def lu_parts(packed: Tensor, order: Tensor, swaps_dtype: DTypeLike) -> tuple[Tensor, Tensor, Tensor]:
    """P, L and U, from the two triangles in one matrix and the order of its rows."""
    rows, inner = packed.shape[-2], smaller(*packed.shape[-2:])
    swaps = Tensor(IOTA(rows)[:, None] == order[..., None, :], swaps_dtype)
    lower = tril(packed[..., :inner], -1) + eye(rows, inner, packed.dtype)
    return swaps, lower, triu(packed[..., :inner, :])


@operation(operator=True, settings=("unpack_data", "unpack_pivots"))
def lu_unpack(
    LU_data: TensorLike, LU_pivots: TensorLike, unpack_data: bool = True, unpack_pivots: bool = True
) -> tuple[Any, Any, Any]:
    """The P, L and U of a packed LU factorization. Those that are not asked for are None."""
    packed, pivots = require_rank("lu_unpack", LU_data, at_least=2), as_tensor(LU_pivots)
    rows, inner = packed.shape[-2], smaller(*packed.shape[-2:])
    wanted = *known_shape(packed)[:-2], inner if isinstance(inner, int) else None
    require_same_shape("`LU_pivots`", known_shape(pivots), wanted)
    swaps, lower, upper = lu_parts(packed, row_order(pivots, rows), packed.dtype)
    return swaps if unpack_pivots else None, lower if unpack_data else None, upper if unpack_data else None


@operation(method=True, operator=True)
def lu_solve(b: TensorLike, LU_data: TensorLike, LU_pivots: TensorLike) -> Tensor:
    """The x for which `a @ x == b`, from the packed LU factorization of `a`."""
    swaps, lower, upper = lu_unpack(LU_data, LU_pivots)
    return matrix_solve(upper, matrix_solve(lower, swaps.mT @ b))
