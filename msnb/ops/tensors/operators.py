"""The operations as classes: `ops.Add()(x, y)` is `ops.add(x, y)`. Those for networks have their own file."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from msnb.core import promotion
from msnb.core.tensor import Axes, DTypeLike, Integer, Numeric, Sizes, TensorLike, Tensors, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import as_tuple, axis_of, known_shape, require_rank, require_same_shape, required
from msnb.ops.declaring import operator_class
from msnb.ops.tensors import (
    arrays,
    creation,
    diagonals,
    indexing,
    linalg,
    logic,
    pointwise,
    reductions,
    scattering,
    solvers,
    sorting,
)
from msnb.ops.tensors.summation import einsum
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.scans import flipped, shifted
from msnb.primitives.shapes import RESHAPE


@operator_class()
def RealDiv(x: TensorLike, y: TensorLike) -> Tensor:
    """The quotient. Unlike `Div`, it keeps integers whole, as in MindSpore."""
    return pointwise.divided_in_kind(*promotion.common(Tensor(x), y))


@operator_class()
def DivNoNan(x: TensorLike, y: TensorLike) -> Tensor:
    """The quotient, or 0 where `y` is 0."""
    return WHERE(as_tensor(y) == 0, 0, x / WHERE(as_tensor(y) == 0, 1, y))


@operator_class()
def MulNoNan(x: TensorLike, y: TensorLike) -> Tensor:
    """The product, which is 0 where `y` is 0 even if `x` is not finite."""
    return WHERE((as_tensor(y) == 0) & ~logic.isfinite(x), 0, x) * y


@operator_class()
def SquaredDifference(x: TensorLike, y: TensorLike) -> Tensor:
    """`(x - y) ** 2`."""
    return pointwise.square(pointwise.sub(x, y))


@operator_class()
def IsClose(
    x: TensorLike, y: TensorLike, *, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether each element of `x` is within `atol + rtol * abs(y)` of that of `y`."""
    return logic.isclose(x, y, rtol, atol, equal_nan)


@operator_class()
def OneHot(
    indices: TensorLike, depth: Integer, on_value: Numeric, off_value: Numeric, *, axis: int = -1
) -> Tensor:
    """A new axis of size `depth`, with `on_value` at each index and `off_value` elsewhere."""
    return creation.one_hot(indices, depth, on_value, off_value, axis)


@operator_class()
def Meshgrid(inputs: Sequence[TensorLike], *, indexing: str = "xy") -> Tensors:
    """For each vector, its coordinate at every point of their grid."""
    return creation.meshgrid(*inputs, indexing=indexing)


# Reductions. Unlike `ops.sum` and `ops.prod`, these keep the dtype.


@operator_class()
def ReduceProd(x: TensorLike, axis: Axes = (), *, keep_dims: bool = False) -> Tensor:
    """The product over the axes, in the dtype of `x`. No axes mean every axis."""
    return promotion.in_float32(lambda factors: reductions.reduce("prod", factors, axis, keep_dims), x)


@operator_class()
def ReduceMax(x: TensorLike, axis: Axes = (), *, keep_dims: bool = False) -> Tensor:
    """The largest element over the axes. No axes mean every axis."""
    return reductions.reduce("max", x, axis, keep_dims)


@operator_class()
def ReduceMin(x: TensorLike, axis: Axes = (), *, keep_dims: bool = False) -> Tensor:
    """The smallest element over the axes. No axes mean every axis."""
    return reductions.reduce("min", x, axis, keep_dims)


@operator_class()
def ReduceAll(x: TensorLike, axis: Axes = (), *, keep_dims: bool = False) -> Tensor:
    """Whether every element is true, over the axes. No axes mean every axis."""
    return reductions.reduce("all", x, axis, keep_dims)


@operator_class()
def ReduceAny(x: TensorLike, axis: Axes = (), *, keep_dims: bool = False) -> Tensor:
    """Whether any element is true, over the axes. No axes mean every axis."""
    return reductions.reduce("any", x, axis, keep_dims)


@operator_class()
def ReduceMean(x: TensorLike, axis: Axes = (), *, keep_dims: bool = False) -> Tensor:
    """The mean over the axes. No axes mean every axis."""
    return reductions.mean(x, axis, keep_dims)


@operator_class()
def ReduceSum(x: TensorLike, axis: Axes = (), *, keep_dims: bool = False, skip_mode: bool = False) -> Tensor:
    """The sum over the axes, in the dtype of `x`. No axes mean every axis, or with `skip_mode` none."""
    return Tensor(x) if skip_mode and not as_tuple(axis) else reductions.reduce("sum", x, axis, keep_dims)


@operator_class()
def Argmax(x: TensorLike, *, axis: int = -1, output_type: DTypeLike = dtypes.int32) -> Tensor:
    """Where the largest element along an axis first is."""
    return Tensor(reductions.argmax(x, axis), output_type)


@operator_class()
def Argmin(x: TensorLike, *, axis: int = -1, output_type: DTypeLike = dtypes.int32) -> Tensor:
    """Where the smallest element along an axis first is."""
    return Tensor(reductions.argmin(x, axis), output_type)


@operator_class()
def ArgMaxWithValue(x: TensorLike, *, axis: int = 0, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
    """The indices of the maxima along an axis, and then the maxima."""
    return reductions.max(x, axis, keep_dims)[::-1]


@operator_class()
def ArgMinWithValue(x: TensorLike, *, axis: int = 0, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
    """The indices of the minima along an axis, and then the minima."""
    return reductions.min(x, axis, keep_dims)[::-1]


def _cumulative(
    function: Callable[..., Tensor], neutral: int, x: Tensor, axis: int, exclusive: bool,
    reverse: bool,
) -> Tensor:  # fmt: skip
    """Like `ReduceSum`, these operators keep the dtype of integers."""
    axis = axis_of(x, axis)
    y = function(flipped(x, axis) if reverse else x, axis, int if dtypes.is_bool(x.dtype) else x.dtype)
    y = shifted(y, axis, neutral) if exclusive else y
    return flipped(y, axis) if reverse else y


@operator_class()
def CumSum(x: TensorLike, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """The running sum along an axis. `exclusive` leaves out each element itself."""
    return _cumulative(sorting.cumsum, 0, as_tensor(x), axis, exclusive, reverse)


@operator_class()
def CumProd(x: TensorLike, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """The running product along an axis. `exclusive` leaves out each element itself."""
    return _cumulative(sorting.cumprod, 1, as_tensor(x), axis, exclusive, reverse)


@operator_class()
def Sort(x: TensorLike, *, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    """The sorted values along an axis, and where each came from."""
    return sorting.sort(x, axis, descending)


@operator_class()
def TopK(x: TensorLike, k: Integer, *, sorted: bool = True) -> tuple[Tensor, Tensor]:
    """The `k` largest along the last axis, and their indices."""
    return sorting.top_k(x, k, sorted)


# Shapes and indices


@operator_class()
def Flatten(x: TensorLike) -> Tensor:
    """All the axes but the first, merged into one."""
    x = require_rank("Flatten", x, at_least=1)
    return RESHAPE(x, x.shape[0], math.prod(x.shape[1:]))


@operator_class()
def Squeeze(x: TensorLike, *, axis: Axes = ()) -> Tensor:
    """Drop the axes of size 1, or those of the given axes that have size 1."""
    return arrays.squeeze(x, axis)


@operator_class()
def BroadcastTo(x: TensorLike, *, shape: Sizes) -> Tensor:
    """The tensor, repeated to fill a shape. A size of -1 keeps the size that the axis has."""
    return arrays.broadcast_to(x, shape)


@operator_class("Unpack")
def Unstack(x: TensorLike, *, axis: int = 0, num: int | None = None) -> Tensors:
    """Each slice along an axis. With `num`, their number need not be known from the shape."""
    if num is None:
        return arrays.unstack(x, axis)
    require_same_shape("the axis to unstack", (known_shape(x)[axis_of(x, axis)],), (num,))
    return tuple(arrays.squeeze(part, axis) for part in arrays.equal_parts(x, num, axis))


@operator_class()
def Split(x: TensorLike, *, axis: int = 0, output_num: int = 1) -> Tensors:
    """`output_num` equal parts along an axis."""
    return arrays.equal_parts(x, output_num, axis)


@operator_class()
def ReverseV2(x: TensorLike, *, axis: Axes) -> Tensor:
    """The elements in reverse order along the axes."""
    return arrays.flip(x, axis)


@operator_class()
def Roll(x: TensorLike, *, shifts: Sizes, dims: Axes | None = None) -> Tensor:
    """The elements moved along the axes. What drops off comes round."""
    return arrays.roll(x, shifts, dims)


@operator_class("GatherV2")
def Gather(params: TensorLike, indices: TensorLike, axis: int, *, batch_dims: int = 0) -> Tensor:
    """The slices at these indices of an axis. The first `batch_dims` axes of both go together."""
    return indexing.gather(params, indices, axis, batch_dims)


@operator_class()
def StridedSlice(
    x: TensorLike, begin: Sizes, end: Sizes, strides: Sizes, *, begin_mask: int = 0, end_mask: int = 0,
    ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0,
) -> Tensor:  # fmt: skip
    """A subscript, spelled out as for `strided_slice`."""
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return indexing.strided_slice(x, begin, end, strides, *masks)


@operator_class()
def TensorScatterElements(
    x: TensorLike, indices: TensorLike, updates: TensorLike, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    """The opposite of `GatherD`. Of repeated indices the last wins, unless `reduction` is "add"."""
    return scattering.tensor_scatter_elements(x, indices, updates, axis, reduction)


@operator_class()
def Tril(x: TensorLike, *, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros above a diagonal."""
    return diagonals.tril(x, diagonal)


@operator_class()
def Triu(x: TensorLike, *, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros below a diagonal."""
    return diagonals.triu(x, diagonal)


# Matrices


def _product(name: str, a: TensorLike, b: TensorLike, transpose_a: bool, transpose_b: bool) -> Tensor:
    left, right = (require_rank(name, x, at_least=2) for x in (a, b))
    return linalg.matmul(left.mT if transpose_a else left, right.mT if transpose_b else right)


@operator_class()
def MatMul(a: TensorLike, b: TensorLike, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """The product of two matrices, each of which may be transposed first."""
    return _product("MatMul", a, b, transpose_a, transpose_b)


@operator_class()
def BatchMatMul(
    a: TensorLike, b: TensorLike, *, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    """The product of each pair in two batches of matrices, which may be transposed first."""
    return _product("BatchMatMul", a, b, transpose_a, transpose_b)


@operator_class()
def Einsum(operands: Sequence[TensorLike], *, equation: str) -> Tensor:
    """Products and sums of tensors, in the index notation of an equation such as "ij,jk->ik"."""
    return einsum(equation, *operands)


@operator_class()
def MatrixInverse(x: TensorLike, *, adjoint: bool = False) -> Tensor:
    """The inverse of each square matrix, or with `adjoint` of its conjugate transpose."""
    return solvers.inverse(as_tensor(x).mH if adjoint else x)


@operator_class()
def Cholesky(x: TensorLike, *, upper: bool = False) -> Tensor:
    """The lower triangular L for which `L @ L.H` is the matrix; or with `upper`, `L.H`."""
    return solvers.cholesky(x, upper)


# Searching, joining and checking


@operator_class()
def SearchSorted(
    sorted_sequence: TensorLike, values: TensorLike, sorter: TensorLike | None = None, *,
    dtype: DTypeLike = dtypes.int64, right: bool = False,
) -> Tensor:  # fmt: skip
    """Where each value would go in a sorted sequence: before its equals, or with `right` after them."""
    return Tensor(sorting.searchsorted(sorted_sequence, values, right=right, sorter=sorter), dtype)


@operator_class()
def LowerBound(sorted_x: TensorLike, values: TensorLike, *, out_type: DTypeLike = dtypes.int32) -> Tensor:
    """Where each value would go in its sorted row, before its equals."""
    return Tensor(sorting.searchsorted(sorted_x, values), out_type)


@operator_class()
def UpperBound(sorted_x: TensorLike, values: TensorLike, *, out_type: DTypeLike = dtypes.int32) -> Tensor:
    """Where each value would go in its sorted row, after its equals."""
    return Tensor(sorting.searchsorted(sorted_x, values, right=True), out_type)


@operator_class()
def Bucketize(input: TensorLike, *, boundaries: Sequence[float]) -> Tensor:
    """The number of the bucket that each element falls in. A boundary is in the bucket above it."""
    return sorting.bucketize(input, boundaries, right=True)


@operator_class()
def ListDiff(x: TensorLike, y: TensorLike, *, out_idx: DTypeLike = dtypes.int32) -> tuple[Tensor, Tensor]:
    """The elements of the vector `x` that are not in `y`, and their indices."""
    x = require_rank("ListDiff", x, 1)
    places = indexing.nonzero(~sorting.is_among(x, y))[:, 0]
    return x[places], Tensor(places, out_idx)


@operator_class()
def ParallelConcat(values: Sequence[TensorLike]) -> Tensor:
    """The tensors, joined along the first axis."""
    return arrays.concat(values)


@operator_class()
def SplitV(input_x: TensorLike, *, size_splits: Sequence[int], split_dim: int, num_split: int) -> Tensors:
    """Parts of the listed sizes along an axis. One size may be -1, for what is left."""
    if len(size_splits) != num_split or list(size_splits).count(-1) > 1:
        raise ValueError(
            f"`size_splits` must be {num_split} sizes, of which one may be -1, not {size_splits}"
        )
    rest = as_tensor(input_x).shape[axis_of(input_x, split_dim)] - sum(size_splits) - 1
    return arrays.split(input_x, [rest if size == -1 else size for size in size_splits], split_dim)


@operator_class()
def IdentityN(x: Sequence[TensorLike]) -> Tensors:
    """A copy of each tensor."""
    return tuple(map(Tensor, x))


@operator_class()
def CheckNumerics(x: TensorLike) -> Tensor:
    """The tensor; or an error, if it holds NaN or an infinity."""
    return required(x, logic.isfinite(x), "the tensor holds NaN or an infinity")


@operator_class()
def FloatStatus(x: TensorLike) -> Tensor:
    """A vector of one float: 1 if the tensor holds NaN or an infinity, and otherwise 0."""
    return Tensor(~logic.isfinite(x).all(), dtypes.float32)[None]
