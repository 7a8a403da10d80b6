"""`mindspore.scipy.linalg`.

Integers are taken as float64. As in MindSpore, the `overwrite_` options, `check_finite`, `turbo` and `debug`
change nothing: no argument is written, and a NaN gives NaNs or the kernel's error.
"""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb import ops
from msnb.core.broadcasting import full
from msnb.core.promotion import common
from msnb.core.rules.complex_numbers import conj, squared_size
from msnb.core.tensor import TensorLike, TensorOrTuple, Tensors, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import choice, known_shape, larger, real_dtype, require_rank
from msnb.ops.declaring import scipy_function
from msnb.ops.tensors.solvers import hermitian_from, lu_parts, row_order, triangular_solve
from msnb.primitives import Tensor
from msnb.primitives.matrices import EIGH, LU, adjoint, eigh_with_vectors

__all__ = [
    "block_diag", "cho_factor", "cho_solve", "cholesky", "det", "eigh", "inv", "lstsq", "lu", "lu_factor",
    "lu_solve", "solve_triangular",
]  # fmt: skip

_WAYS = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


def _inexact(x: TensorLike) -> Tensor:
    x = as_tensor(x)
    return Tensor(x, None if dtypes.is_inexact(x.dtype) else dtypes.float64)


def _matrices(name: str, a: TensorLike) -> Tensor:
    return require_rank(name, _inexact(a), at_least=2)


def _as_columns(a: Tensor, b: TensorLike) -> tuple[Tensor, bool]:
    """The right-hand side as matrices, and whether it was vectors, which have an axis less than `a`."""
    b = as_tensor(b)
    are_vectors = b.ndim in (1, a.ndim - 1)
    return b[..., None] if are_vectors else b, are_vectors


@scipy_function("linalg")
def block_diag(*arrs: TensorLike) -> Tensor:
    """A matrix with these along its diagonal, and zeros elsewhere. A vector is a row."""
    if not arrs:
        return full((1, 0), 0, dtypes.float32)
    return ops.block_diag(*common(*(require_rank("block_diag", each, 0, 1, 2) for each in arrs)))


@scipy_function("linalg")
def inv(a: TensorLike, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    """The inverse of a square matrix."""
    return ops.inverse(_inexact(a))


@scipy_function("linalg")
def det(a: TensorLike, overwrite_a: bool = False, check_finite: bool = True) -> Tensor:
    """The determinant of a square matrix."""
    return ops.det(_inexact(a))


@scipy_function("linalg")
def solve_triangular(
    a: TensorLike, b: TensorLike, trans: int | str = 0, lower: bool = False, unit_diagonal: bool = False,
    overwrite_b: bool = False, debug: object = None, check_finite: bool = True,
) -> Tensor:  # fmt: skip
    """The x for which `a @ x == b`; with `trans` 1 or "T", `a.T @ x`; with 2 or "C", `a.H @ x`.

    One triangle of `a` is read. With `unit_diagonal`, its diagonal is taken to be ones.
    """
    matrix, way = require_rank("solve_triangular", a, at_least=2), _WAYS[choice("trans", trans, *_WAYS)]
    columns, are_vectors = _as_columns(matrix, b)
    x = triangular_solve(
        columns, conj(matrix) if way == "C" else matrix, not lower, way != "N", unit_diagonal
    )[0]
    return x[..., 0] if are_vectors else x


@scipy_function("linalg")
def cholesky(
    a: TensorLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Tensor:
    """The triangular U with `U.H @ U == a`, or with `lower` the L with `L @ L.H == a`.

    Only that triangle of `a` is read.
    """
    return ops.cholesky(hermitian_from(_matrices("cholesky", a), lower), not lower)


@scipy_function("linalg")
def cho_factor(
    a: TensorLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Tensor, bool]:
    """What `cho_solve` takes: `a` with Cholesky's factor in one of its triangles, and `lower`."""
    matrix = _matrices("cho_factor", a)
    return cholesky(matrix, lower) + (ops.triu(matrix, 1) if lower else ops.tril(matrix, -1)), lower


@scipy_function("linalg")
def cho_solve(
    c_and_lower: tuple[TensorLike, bool], b: TensorLike, overwrite_b: bool = False, check_finite: bool = True
) -> Tensor:
    """The x for which `a @ x == b`, from what `cho_factor(a)` gave."""
    factor, lower = _matrices("cho_solve", c_and_lower[0]), c_and_lower[1]
    columns, are_vectors = _as_columns(factor, b)
    x = ops.cholesky_solve(columns, factor, not lower)
    return x[..., 0] if are_vectors else x


@scipy_function("linalg")
def lu_factor(a: TensorLike, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Tensor, Tensor]:
    """U with L below it, and for each row the one that it was swapped with. The diagonal of L is ones."""
    return LU(_inexact(a))[:2]


@scipy_function("linalg")
def lu(
    a: TensorLike, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Tensors:
    """A permutation P, and a lower and an upper triangle, with `P @ L @ U == a`; or `P @ L` and U."""
    packed, _, order = LU(_inexact(a))
    swaps, lower, upper = lu_parts(packed, order, real_dtype(packed))
    return (swaps @ lower, upper) if permute_l else (swaps, lower, upper)


@scipy_function("linalg")
def lu_solve(
    lu_and_piv: tuple[TensorLike, TensorLike], b: TensorLike, trans: int = 0, overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:  # fmt: skip
    """The x for which `a @ x == b`, from what `lu_factor(a)` gave. `trans` is as for `solve_triangular`."""
    packed = require_rank("lu_solve", lu_and_piv[0], 2)
    order = row_order(as_tensor(lu_and_piv[1]) + 1, packed.shape[0])
    if _WAYS[choice("trans", trans, *_WAYS)] == "N":
        return solve_triangular(packed, solve_triangular(packed, as_tensor(b)[order], 0, True, True))
    return solve_triangular(packed, solve_triangular(packed, b, trans), trans, True, True)[ops.argsort(order)]


@scipy_function("linalg")
def eigh(
    a: TensorLike, b: TensorLike | None = None, lower: bool = True, eigvals_only: bool = False,
    overwrite_a: bool = False, overwrite_b: bool = False, turbo: bool = True,
    eigvals: tuple[int, int] | None = None, type: int = 1, check_finite: bool = True,
) -> TensorOrTuple:  # fmt: skip
    """The eigenvalues w of a Hermitian matrix, in rising order, and a column v for each.

    With a positive definite `b`, the `type` 1 solves `a @ v == w * b @ v`, 2 solves `a @ b @ v == w * v`, and
    3 `b @ a @ v == w * v`. `eigvals` has the numbers of the first and the last that are wanted.
    """
    matrix, type = hermitian_from(_matrices("eigh", a), lower), choice("type", type, 1, 2, 3)
    solve = EIGH if eigvals_only else eigh_with_vectors
    if b is None:
        values, vectors = solve(matrix)
    else:  # with b = L @ L.H, each is a plain problem in other coordinates
        root = ops.cholesky(hermitian_from(_matrices("eigh", b), lower))
        change = ops.inverse(root) if type == 1 else adjoint(root)
        values, vectors = solve(change @ matrix @ adjoint(change))
        vectors = root @ vectors if type == 3 else ops.matrix_solve(root, vectors, adjoint=True)
    if eigvals is not None:
        first, last = eigvals
        if not 0 <= first <= last < (known_shape(matrix)[-1] or last + 1):
            raise ValueError(f"`eigvals` must be two rising numbers of eigenvalues, from 0 on, not {eigvals}")
        values, vectors = values[..., first : last + 1], vectors[..., first : last + 1]
    return values if eigvals_only else (values, vectors)


@scipy_function("linalg")
def lstsq(A: TensorLike, B: TensorLike, rcond: float | None = None, driver: str | None = None) -> Tensors:
    """The smallest X that brings `A @ X` nearest to B, the squared errors, the rank and the singular values.

    Singular values up to `rcond` times the largest count as zero. `driver` only says which of the last three
    are empty: "gelsy", as by default, gives the rank, "gels" the errors, and "gelsd" and "gelss" all.
    """
    driver = choice("driver", driver, None, "gels", "gelsy", "gelsd", "gelss") or "gelsy"
    a = _matrices("lstsq", A)
    b, are_vectors = _as_columns(a, B)
    (rows, columns), sizes = a.shape[-2:], ops.svd(a, compute_uv=False)
    x, nothing = ops.pinv(a, rtol=rcond) @ b, full((0,), 0, sizes.dtype)
    least = float(dtypes.finfo(sizes.dtype.dtype).eps) * larger(rows, columns) if rcond is None else rcond
    return (
        x[..., 0] if are_vectors else x,
        squared_size(a @ x - b).sum(-2) if driver != "gelsy" and rows > columns else nothing,
        (sizes > least * sizes[..., :1]).sum(-1) if driver != "gels" else full((0,), 0, dtypes.int64),
        sizes if driver in ("gelsd", "gelss") else Tensor(nothing),
    )
