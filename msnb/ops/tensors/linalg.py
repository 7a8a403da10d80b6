"""Products of vectors and matrices."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from msnb.core.promotion import common, floating, in_float32
from msnb.core.rules.complex_numbers import conj
from msnb.core.shortcuts import with_shortcuts
from msnb.core.tensor import Axes, DTypeLike, Numeric, TensorLike, as_tensor
from msnb.ops.arguments import as_tuple, assuming, axis_of, known_shape, require_rank, require_same_shape
from msnb.ops.declaring import operation, operator_class, tensor_method
from msnb.ops.tensors.arrays import moveaxis, transpose
from msnb.ops.tensors.diagonals import diagonal
from msnb.ops.tensors.reductions import in_total_dtype, reduce, vector_norm
from msnb.primitives import Tensor
from msnb.primitives.contractions import MATMUL
from msnb.primitives.shapes import IOTA, RESHAPE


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
@with_shortcuts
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


@operation(method=True, in_place=True, mint=True)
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


@operation("baddbmm_ext", method="baddbmm", mint="baddbmm")
def baddbmm(
    input: TensorLike, batch1: TensorLike, batch2: TensorLike, beta: Numeric = 1, alpha: Numeric = 1
) -> Tensor:
    """`beta * input + alpha * batch1 @ batch2`."""
    return _blended(input, matmul, batch1, batch2, beta, alpha)


@operation(method=True, mint=True)
def addbmm(
    input: TensorLike, batch1: TensorLike, batch2: TensorLike, *, beta: Numeric = 1, alpha: Numeric = 1
) -> Tensor:
    """`beta * input`, plus `alpha` times the sum of the products of two batches of matrices."""
    return _blended(input, lambda a, b: reduce("sum", matmul(a, b), 0), batch1, batch2, beta, alpha)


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
    """The sum of the products of `conj(x)` and `y`, along an axis. That of integers is int64."""
    return in_float32(
        lambda a, b: reduce("sum", conj(in_total_dtype(a, None)) * b, axis), *common(as_tensor(x), y)
    )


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
    if dim is None and 3 in known_shape(a):
        for size in a.shape[: (dim := known_shape(a).index(3))]:
            a = assuming(a, size != 3, "no earlier axis had size 3. Give `dim`")
    if dim is None or {known_shape(a)[dim], known_shape(b)[dim]} - {3, None}:
        raise ValueError(f"a cross product needs an axis of size 3 in {a._tensor_type} and {b._tensor_type}")
    a, b = (assuming(each, each.shape[dim] == 3, "the vectors had 3 elements") for each in (a, b))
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


@operation(operator=True, settings=("p",))
def cdist(x1: TensorLike, x2: TensorLike, p: float = 2.0) -> Tensor:
    """The distance from each row of `x1` to each row of `x2`."""
    a, b = require_rank("cdist", x1, at_least=2), require_rank("cdist", x2, at_least=2)
    require_same_shape("a row of `x2`", known_shape(b)[-1:], known_shape(a)[-1:])
    a, b = floating(a, b)  # unsigned integers have no differences below 0
    return in_float32(lambda a, b: vector_norm(a[..., :, None, :] - b[..., None, :, :], p, -1), a, b)


@operation(method=True)
def addr(x: TensorLike, vec1: TensorLike, vec2: TensorLike, beta: Numeric = 1, alpha: Numeric = 1) -> Tensor:
    """`beta * x + alpha * outer(vec1, vec2)`."""
    return _blended(x, outer, vec1, vec2, beta, alpha)


@operator_class()
def Cross(x1: TensorLike, x2: TensorLike, *, dim: int = -65530) -> Tensor:
    """The cross product along `dim`. The default stands for the first axis of size 3."""
    return cross(x1, x2, None if dim == -65530 else dim)


@operation()
def batch_dot(x1: TensorLike, x2: TensorLike, axes: Axes | None = None) -> Tensor:
    """For each pair in two batches, the sum over an axis of each: by default, as in a matrix product."""
    a, b = (require_rank("batch_dot", each, at_least=2) for each in (x1, x2))
    given = (-1, max(b.ndim - 2, 1)) if axes is None else as_tuple(axes)
    of_a, of_b = axis_of(a, given[0]), axis_of(b, given[-1])
    if len(given) > 2 or 0 in (of_a, of_b):
        raise ValueError(f"`axes` must be one axis or two, and not the batch's, but is {axes}")
    require_same_shape("the batch of `x2`", known_shape(b)[:1], known_shape(a)[:1])
    a, b = moveaxis(a, of_a, -1), moveaxis(b, of_b, 1)
    left, right = a.shape[1:-1], b.shape[2:]
    product = RESHAPE(a, a.shape[0], math.prod(left), a.shape[-1]) @ RESHAPE(
        b, *b.shape[:2], math.prod(right)
    )
    return RESHAPE(product, a.shape[0], *((*left, *right) or (1,)))


@operation()
def vander(x: TensorLike, N: int | None = None) -> Tensor:
    """A row for each element, with its `N` powers from the highest down to 1."""
    x = require_rank("vander", x, 1)
    return x[:, None] ** Tensor(IOTA(x.shape[0] if N is None else N)[::-1], x.dtype)
