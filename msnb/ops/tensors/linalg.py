"""Products of vectors and matrices, and small linear algebra."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from msnb.core.tensor import as_tensor
from msnb.ops.arguments import (
    as_float,
    as_tuple,
    choice,
    known_shape,
    larger,
    require_rank,
    require_same_shape,
)
from msnb.ops.methods import tensor_method
from msnb.ops.tensors.arrays import moveaxis, transpose
from msnb.ops.tensors.indexing import diagonal, tril, triu
from msnb.ops.tensors.reductions import reduce, vector_norm
from msnb.primitives import OPS, Tensor, matrices
from msnb.primitives.contractions import MATMUL, matrix_transpose
from msnb.primitives.elementwise import WHERE
from msnb.primitives.shapes import BROADCAST_TO, RESHAPE

__all__ = [
    "addbmm", "addmm", "addmv", "baddbmm", "bmm", "cdist", "cholesky", "cholesky_solve", "cov", "cross",
    "dense", "det", "dot", "ger", "inner", "inverse", "kron", "log_matrix_determinant", "logdet", "matmul",
    "matrix_determinant", "matrix_norm", "matrix_power", "matrix_solve", "mm", "mv", "norm", "outer",
    "pinv", "qr", "slogdet", "svd", "tensor_dot", "trace", "vecdot",
]  # fmt: skip


@tensor_method()
def matmul(input: Any, other: Any) -> Any:
    return MATMUL(input, other)


@tensor_method()
def mm(input: Any, mat2: Any) -> Any:
    return MATMUL(require_rank("mm", input, 2), require_rank("mm", mat2, 2))


@tensor_method()
def bmm(input_x: Any, mat2: Any) -> Any:
    return MATMUL(require_rank("bmm", input_x, at_least=3), require_rank("bmm", mat2, at_least=2))


def mv(mat: Any, vec: Any) -> Any:
    return MATMUL(require_rank("mv", mat, 2), require_rank("mv", vec, 1))


def dense(input: Any, weight: Any, bias: Any = None) -> Any:
    """`input @ weight.T + bias`."""
    y = MATMUL(input, transpose(require_rank("the weight of dense", weight, 1, 2)))
    return y if bias is None else y + bias


def _blended(input: Any, product: Any, beta: Any, alpha: Any) -> Any:
    """With `beta` 0 the input is not read, so a NaN in it does no harm."""
    return alpha * product if isinstance(beta, int | float) and beta == 0 else beta * input + alpha * product


@tensor_method()
def addmm(input: Any, mat1: Any, mat2: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    return _blended(input, mm(mat1, mat2), beta, alpha)


@tensor_method()
def addmv(input: Any, mat: Any, vec: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    return _blended(input, mv(mat, vec), beta, alpha)


@tensor_method()
def baddbmm(input: Any, batch1: Any, batch2: Any, beta: Any = 1, alpha: Any = 1) -> Any:
    return _blended(input, bmm(batch1, batch2), beta, alpha)


@tensor_method()
def addbmm(input: Any, batch1: Any, batch2: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    return _blended(input, reduce("sum", bmm(batch1, batch2), 0), beta, alpha)


def tensor_dot(x1: Any, x2: Any, axes: Any) -> Any:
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


@tensor_method()
def dot(input: Any, other: Any) -> Any:
    """NumPy's `dot`: the sum over the last axis of `input` and the second to last of `other`."""
    a, b = as_tensor(input), as_tensor(other)
    return a * b if not a.ndim or not b.ndim else a @ b if b.ndim <= 2 else tensor_dot(a, b, (-1, -2))


@tensor_method()
def inner(input: Any, other: Any) -> Any:
    a, b = as_tensor(input), as_tensor(other)
    return tensor_dot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@tensor_method("outer", "ger")
def outer(input: Any, vec2: Any) -> Any:
    return require_rank("outer", input, 1)[:, None] * require_rank("outer", vec2, 1)


ger = outer


def vecdot(x: Any, y: Any, *, axis: int = -1) -> Any:
    return reduce("sum", as_tensor(x) * y, axis)


def kron(input: Any, other: Any) -> Any:
    a, b = as_tensor(input), as_tensor(other)
    pairs = list(zip((1,) * (b.ndim - a.ndim) + a.shape, (1,) * (a.ndim - b.ndim) + b.shape))
    a = RESHAPE(a, *(size for m, _ in pairs for size in (m, 1)))
    b = RESHAPE(b, *(size for _, n in pairs for size in (1, n)))
    return RESHAPE(a * b, *(m * n for m, n in pairs))


@tensor_method()
def cross(input: Any, other: Any, dim: int | None = None) -> Any:
    """Along `dim`, or else the first axis of size 3."""
    a, b = Tensor(input), Tensor(other)
    dim = known_shape(a).index(3) if dim is None and 3 in known_shape(a) else dim
    if dim is None or {known_shape(a)[dim], known_shape(b)[dim]} - {3, None}:
        raise ValueError(f"a cross product needs an axis of size 3 in {a._tensor_type} and {b._tensor_type}")
    return a.roll(-1, dim) * b.roll(1, dim) - a.roll(1, dim) * b.roll(-1, dim)


def trace(input: Any) -> Any:
    return _trace_method(require_rank("trace", input, 2))


@tensor_method("trace")
def _trace_method(self: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return reduce("sum", Tensor(diagonal(self, offset, axis1, axis2), dtype), -1)


def cdist(x1: Any, x2: Any, p: float = 2.0) -> Any:
    """The distance from each row of `x1` to each row of `x2`."""
    a, b = require_rank("cdist", x1, at_least=2), require_rank("cdist", x2, at_least=2)
    require_same_shape("a row of `x2`", known_shape(b)[-1:], known_shape(a)[-1:])
    return vector_norm(a[..., :, None, :] - b[..., None, :, :], p, -1)


@tensor_method()
def cov(input: Any, *, correction: int = 1) -> Any:
    """Each row is a variable, and each column an observation."""
    x = as_float(require_rank("cov", input, 1, 2))
    deviations = x - x.mean(-1, True)
    return deviations @ transpose(deviations) / larger(x.shape[-1] - correction, 0)


# Solving and factoring


@tensor_method()
def inverse(input: Any) -> Any:
    return matrices.inverse(as_tensor(input))


def matrix_solve(matrix: Any, rhs: Any, adjoint: bool = False) -> Any:
    return matrices.SOLVE(matrix_transpose(as_tensor(matrix)) if adjoint else matrix, rhs)


@tensor_method("det", "matrix_determinant")
def det(input: Any) -> Any:
    return matrices.DET(input)


matrix_determinant = det


@tensor_method("slogdet", "log_matrix_determinant")
def slogdet(input: Any) -> Any:
    """The sign of the determinant, and the logarithm of its size."""
    return matrices.SLOGDET(input)


log_matrix_determinant = slogdet


@tensor_method()
def logdet(input: Any) -> Any:
    sign, size = slogdet(input)
    return WHERE(sign < 0, math.nan, size)


@tensor_method()
def matrix_power(input: Any, n: int) -> Any:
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


@tensor_method()
def cholesky(input_x: Any, upper: bool = False) -> Any:
    if upper:
        return matrix_transpose(cholesky(matrix_transpose(as_tensor(input_x))))
    return matrices.CHOLESKY(input_x)


@tensor_method()
def cholesky_solve(input: Any, input2: Any, upper: bool = False) -> Any:
    """Solve `a @ x = input`, where `input2` is the Cholesky factor of `a`."""
    lower = matrix_transpose(triu(input2)) if upper else tril(input2)
    return matrix_solve(lower, matrix_solve(lower, input), adjoint=True)


@tensor_method()
def svd(input: Any, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    """(s, u, v), in MindSpore's order, with `input == u @ diag(s) @ v.T`; or only `s`."""
    choice("full_matrices", full_matrices, False)
    u, s, vt = matrices.SVD(input)
    return (s, u, matrix_transpose(vt)) if compute_uv else s


def qr(input: Any, mode: str = "reduced") -> Any:
    choice("mode", mode, "reduced")
    return matrices.QR(input)


def pinv(x: Any, *, atol: float | None = None, rtol: float | None = None) -> Any:
    """Singular values up to `atol`, or `rtol` times the largest, count as zero."""
    s, u, v = svd(x)
    if rtol is None:
        rtol = 0 if atol else float(np.finfo(s.dtype.dtype).eps) * larger(u.shape[-2], v.shape[-2])
    counts = s > OPS["maximum"](rtol * s[..., :1], atol or 0)
    return v * WHERE(counts, 1 / WHERE(counts, s, 1), 0)[..., None, :] @ matrix_transpose(u)


def matrix_norm(
    A: Any, ord: Any = "fro", axis: Any = (-2, -1), keepdims: bool = False, *, dtype: Any = None
) -> Any:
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


@tensor_method()
def norm(A: Any, ord: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    """As in NumPy: over two axes `ord` names a matrix norm, and over one a vector norm."""
    x = as_tensor(A)
    axes = tuple(range(x.ndim)) if dim is None else as_tuple(dim)
    if ord is not None and len(axes) == 2:
        return matrix_norm(x, ord, axes, keepdim, dtype=dtype)
    if ord is not None and len(axes) > 2:
        raise ValueError("a norm with an `ord` is over one axis or two. For more, use `vector_norm`")
    return vector_norm(x, 2 if ord is None else ord, dim, keepdim, dtype=dtype)
