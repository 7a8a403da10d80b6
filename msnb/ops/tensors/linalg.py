"""Products of vectors and matrices, and small linear algebra."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from msnb.core.promotion import common, floating, in_float32, widened
from msnb.core.tensor import (
    Axes,
    DTypeLike,
    Numeric,
    TensorLike,
    TensorOrTuple,
    as_tensor,
)
from msnb.ops.arguments import (
    as_float,
    as_tuple,
    choice,
    known_shape,
    larger,
    require_rank,
    require_same_shape,
)
from msnb.ops.declaring import (
    operation,
    tensor_method,
)
from msnb.ops.tensors.arrays import moveaxis, transpose
from msnb.ops.tensors.indexing import diagonal, tril, triu
from msnb.ops.tensors.reductions import centred, in_total_dtype, reduce, vector_norm
from msnb.primitives import OPS, Tensor, matrices
from msnb.primitives.contractions import MATMUL, matrix_transpose
from msnb.primitives.elementwise import WHERE
from msnb.primitives.shapes import BROADCAST_TO, RESHAPE


@operation(method=True, mint=True, ufunc=True)
def matmul(input: TensorLike, other: TensorLike) -> Tensor:
    """The matrix product, over the last two axes. The others broadcast."""
    return MATMUL(input, other)


@operation(method=True, mint=True)
def mm(input: TensorLike, mat2: TensorLike) -> Tensor:
    """The product of two matrices."""
    return MATMUL(require_rank("mm", input, 2), require_rank("mm", mat2, 2))


@operation(method=True, mint=True)
def bmm(input_x: TensorLike, mat2: TensorLike) -> Tensor:
    """The product of each pair in two batches of matrices."""
    return MATMUL(require_rank("bmm", input_x, at_least=3), require_rank("bmm", mat2, at_least=2))


@operation(mint=True)
def mv(mat: TensorLike, vec: TensorLike) -> Tensor:
    """The product of a matrix and a vector."""
    return MATMUL(require_rank("mv", mat, 2), require_rank("mv", vec, 1))


@operation(operator=True, functional="linear")
def dense(input: TensorLike, weight: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """`input @ weight.T + bias`."""
    y = MATMUL(input, transpose(require_rank("the weight of dense", weight, 1, 2)))
    return y if bias is None else y + bias


def _blended(
    input: TensorLike, multiply: Callable[..., Tensor], a: TensorLike, b: TensorLike, beta: Numeric,
    alpha: Numeric,
) -> Tensor:  # fmt: skip
    """With `beta` 0 the input is not read, so a NaN in it does no harm."""
    if isinstance(beta, int | float) and beta == 0:
        return in_float32(lambda a, b: alpha * multiply(a, b), a, b)
    return in_float32(lambda x, a, b: beta * x + alpha * multiply(a, b), input, a, b)


@operation(method=True, mint=True)
def addmm(
    input: TensorLike, mat1: TensorLike, mat2: TensorLike, *, beta: Numeric = 1, alpha: Numeric = 1
) -> Tensor:
    """`beta * input + alpha * mat1 @ mat2`."""
    return _blended(input, mm, mat1, mat2, beta, alpha)


@operation(method=True, mint=True)
def addmv(
    input: TensorLike, mat: TensorLike, vec: TensorLike, *, beta: Numeric = 1, alpha: Numeric = 1
) -> Tensor:
    """`beta * input + alpha * mat @ vec`."""
    return _blended(input, mv, mat, vec, beta, alpha)


@operation(method=True, mint=True)
def baddbmm(
    input: TensorLike, batch1: TensorLike, batch2: TensorLike, beta: Numeric = 1, alpha: Numeric = 1
) -> Tensor:
    """`beta * input + alpha * batch1 @ batch2`."""
    return _blended(input, bmm, batch1, batch2, beta, alpha)


@operation(method=True, mint=True)
def addbmm(
    input: TensorLike, batch1: TensorLike, batch2: TensorLike, *, beta: Numeric = 1, alpha: Numeric = 1
) -> Tensor:
    """`beta * input`, plus `alpha` times the sum of the products of two batches of matrices."""
    return _blended(input, lambda a, b: reduce("sum", bmm(a, b), 0), batch1, batch2, beta, alpha)


@operation()
def tensor_dot(x1: TensorLike, x2: TensorLike, axes: int | Sequence[Axes]) -> Tensor:
    """Sum over the last `axes` axes of `x1` and the first of `x2`, or over the two listed sets of axes."""
    a, b = as_tensor(x1), as_tensor(x2)
    of_a, of_b = (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(as_tuple, axes)
    count = len(of_a)
    a, b = moveaxis(a, of_a, range(-count, 0)), moveaxis(b, of_b, range(len(of_b)))
    require_same_shape(
        "the summed axes of the second tensor", known_shape(b)[: len(of_b)], known_shape(a)[a.ndim - count :]
    )
    left, inner, right = a.shape[: a.ndim - count], math.prod(b.shape[:count]), b.shape[count:]
    return RESHAPE(RESHAPE(a, math.prod(left), inner) @ RESHAPE(b, inner, math.prod(right)), *left, *right)


@operation(method=True, numpy=True)
def dot(input: TensorLike, other: TensorLike) -> Tensor:
    """NumPy's `dot`: the sum over the last axis of `input` and the second to last of `other`."""
    a, b = as_tensor(input), as_tensor(other)
    return a * b if not a.ndim or not b.ndim else a @ b if b.ndim <= 2 else tensor_dot(a, b, (-1, -2))


@operation(method=True, numpy=True)
def inner(input: TensorLike, other: TensorLike) -> Tensor:
    """The sum of products over the last axis of both."""
    a, b = as_tensor(input), as_tensor(other)
    return tensor_dot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@operation("ger", method=True, operator="Ger", mint="outer")
def outer(input: TensorLike, vec2: TensorLike) -> Tensor:
    """The matrix of the products of each element of one vector with each of another."""
    return require_rank("outer", input, 1)[:, None] * require_rank("outer", vec2, 1)


@operation(overrides="vecdot")
def vecdot(x: TensorLike, y: TensorLike, *, axis: int = -1) -> Tensor:
    """The sum of the products of the elements, along an axis. That of integers is int64."""
    return in_float32(lambda a, b: reduce("sum", in_total_dtype(a, None) * b, axis), *common(as_tensor(x), y))


@operation(numpy=True)
def kron(input: TensorLike, other: TensorLike) -> Tensor:
    """The Kronecker product: a block of `other` for each element of `input`, scaled by it."""
    a, b = as_tensor(input), as_tensor(other)
    pairs = list(zip((1,) * (b.ndim - a.ndim) + a.shape, (1,) * (a.ndim - b.ndim) + b.shape))
    a = RESHAPE(a, *(size for m, _ in pairs for size in (m, 1)))
    b = RESHAPE(b, *(size for _, n in pairs for size in (1, n)))
    return RESHAPE(a * b, *(m * n for m, n in pairs))


@operation(method=True, mint=True)
def cross(input: TensorLike, other: TensorLike, dim: int | None = None) -> Tensor:
    """The cross product along `dim`, or else along the first axis of size 3."""
    a, b = Tensor(input), Tensor(other)
    dim = known_shape(a).index(3) if dim is None and 3 in known_shape(a) else dim
    if dim is None or {known_shape(a)[dim], known_shape(b)[dim]} - {3, None}:
        raise ValueError(f"a cross product needs an axis of size 3 in {a._tensor_type} and {b._tensor_type}")
    return in_float32(lambda a, b: a.roll(-1, dim) * b.roll(1, dim) - a.roll(1, dim) * b.roll(-1, dim), a, b)


@operation(operator=True, mint=True)
def trace(input: TensorLike) -> Tensor:
    """The sum of a matrix's diagonal."""
    x = require_rank("trace", input, 2)
    return _trace_method(x, dtype=x.dtype)


@tensor_method("trace")
def _trace_method(
    self: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum of a diagonal over two axes. Booleans and integers are added as int64."""
    return reduce("sum", in_total_dtype(diagonal(self, offset, axis1, axis2), dtype), -1)


@operation(mint=True)
def cdist(x1: TensorLike, x2: TensorLike, p: float = 2.0) -> Tensor:
    """The distance from each row of `x1` to each row of `x2`."""
    a, b = require_rank("cdist", x1, at_least=2), require_rank("cdist", x2, at_least=2)
    require_same_shape("a row of `x2`", known_shape(b)[-1:], known_shape(a)[-1:])
    a, b = floating(a, b)  # unsigned integers have no differences below 0
    return in_float32(lambda a, b: vector_norm(a[..., :, None, :] - b[..., None, :, :], p, -1), a, b)


@operation(method=True)
def cov(input: TensorLike, *, correction: int = 1) -> Tensor:
    """The covariance matrix. Each row is a variable, and each column an observation."""
    x = as_float(require_rank("cov", input, 1, 2))
    deviations, _ = centred(widened(x), -1)
    return Tensor(deviations @ transpose(deviations) / larger(x.shape[-1] - correction, 0), x.dtype)


# Solving and factoring


@operation(method=True, mint=True, overrides="linalg.inv")
def inverse(input: TensorLike) -> Tensor:
    """The inverse of each square matrix."""
    return matrices.inverse(as_tensor(input))


@operation(operator=True, settings=("adjoint",))
def matrix_solve(matrix: TensorLike, rhs: TensorLike, adjoint: bool = False) -> Tensor:
    """The x for which `matrix @ x == rhs`. With `adjoint`, the matrix is transposed first."""
    return matrices.SOLVE(matrix_transpose(as_tensor(matrix)) if adjoint else matrix, rhs)


@operation("matrix_determinant", method=True, operator="MatrixDeterminant", overrides="linalg.det")
def det(input: TensorLike) -> Tensor:
    """The determinant of each square matrix."""
    return matrices.DET(input)


@operation("log_matrix_determinant", method=True, overrides="linalg.slogdet")
def slogdet(input: TensorLike) -> tuple[Tensor, Tensor]:
    """The sign of the determinant, and the logarithm of its size."""
    return matrices.SLOGDET(input)


@operation(method=True)
def logdet(input: TensorLike) -> Tensor:
    """The logarithm of each determinant, which is NaN where that is negative."""
    sign, size = slogdet(input)
    return WHERE(sign < 0, math.nan, size)


@operation(method=True, numpy=True, overrides="linalg.matrix_power")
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
    """The lower triangular L for which `L @ L.T` is the matrix; or with `upper`, its transpose."""
    if upper:
        return matrix_transpose(cholesky(matrix_transpose(as_tensor(input_x))))
    return matrices.CHOLESKY(input_x)


@operation(method=True)
def cholesky_solve(input: TensorLike, input2: TensorLike, upper: bool = False) -> Tensor:
    """Solve `a @ x = input`, where `input2` is the Cholesky factor of `a`."""
    lower = matrix_transpose(triu(input2)) if upper else tril(input2)
    return matrix_solve(lower, matrix_solve(lower, input), adjoint=True)


@operation(method=True)
def svd(input: TensorLike, full_matrices: bool = False, compute_uv: bool = True) -> TensorOrTuple:
    """The singular value decomposition (s, u, v), with `input == u @ diag(s) @ v.T`; or only `s`."""
    choice("full_matrices", full_matrices, False)
    u, s, vt = matrices.SVD(input)
    return (s, u, matrix_transpose(vt)) if compute_uv else s


@operation()
def qr(input: TensorLike, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """Q with orthonormal columns and an upper triangular R, whose product is the matrix."""
    choice("mode", mode, "reduced")
    return matrices.QR(input)


@operation(overrides="linalg.pinv")
def pinv(x: TensorLike, *, atol: float | None = None, rtol: float | None = None) -> Tensor:
    """The pseudo-inverse. Singular values up to `atol`, or `rtol` times the largest, count as zero."""
    s, u, v = svd(x)
    if rtol is None:
        rtol = 0 if atol else float(np.finfo(s.dtype.dtype).eps) * larger(u.shape[-2], v.shape[-2])
    counts = s > OPS["maximum"](rtol * s[..., :1], atol or 0)
    return v * WHERE(counts, 1 / WHERE(counts, s, 1), 0)[..., None, :] @ matrix_transpose(u)


@operation()
def matrix_norm(
    A: TensorLike, ord: float | str = "fro", axis: Axes = (-2, -1), keepdims: bool = False, *,
    dtype: DTypeLike | None = None,
) -> Tensor:  # fmt: skip
    """A norm of each matrix: "fro", "nuc", or of order 1, 2 or infinity, or their negatives."""
    ord = choice("ord", ord, "fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)
    x = moveaxis(as_float(Tensor(A, dtype)), axis, (-2, -1))
    if ord == "fro":
        result = vector_norm(x, 2, (-2, -1))
    else:
        sizes = (
            svd(x, compute_uv=False) if ord in ("nuc", 2, -2) else abs(x).sum(-2 if ord in (1, -1) else -1)
        )
        result = reduce("sum" if ord == "nuc" else "max" if ord > 0 else "min", sizes, -1)
    return moveaxis(result[..., None, None], (-2, -1), axis) if keepdims else result


@operation(method=True, numpy=True, overrides="linalg.norm")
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
