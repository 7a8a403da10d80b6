"""The operations as classes: `ops.Add()(x, y)` is `ops.add(x, y)`. Those for networks have their own file."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from msnb.core import promotion
from msnb.core.tensor import as_tensor
from msnb.ir import dtypes
from msnb.ops import random
from msnb.ops.arguments import as_tuple, axis_of, known_shape, require_rank, require_same_shape
from msnb.ops.methods import named, operator_with_settings
from msnb.ops.primitive import operator_class
from msnb.ops.tensors import arrays, creation, indexing, linalg, pointwise, reductions, sorting, structure
from msnb.ops.tensors.summation import einsum
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.scans import flipped, shifted
from msnb.primitives.shapes import RESHAPE

__all__ = [
    "ACos", "Abs", "Acosh", "Add", "AddN", "Addcdiv", "Addcmul", "ApproximateEqual", "ArgMaxWithValue",
    "ArgMinWithValue", "Argmax", "Argmin", "Asin", "Asinh", "Atan", "Atan2", "Atanh", "BatchMatMul",
    "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BroadcastTo", "Cast", "Ceil", "Cholesky", "Concat", "Cos",
    "Cosh", "CumProd", "CumSum", "DType", "Dense", "Diag", "Div", "DivNoNan", "DynamicShape", "Einsum",
    "Equal", "Erf", "Erfc", "Exp", "ExpandDims", "Expm1", "Eye", "Fill", "FillV2", "Flatten", "Floor",
    "FloorDiv", "FloorMod", "Fmax", "Fmin", "Gather", "GatherD", "GatherNd", "GatherV2", "Ger", "Greater",
    "GreaterEqual", "Heaviside", "Hypot", "Identity", "IndexAdd", "IndexFill", "Inv", "Invert",
    "InvertPermutation", "IsClose", "IsFinite", "IsInf", "IsNan", "LeftShift", "Lerp", "Less", "LessEqual",
    "LinSpace", "Log", "Log1p", "LogicalAnd", "LogicalNot", "LogicalOr", "LogicalXor", "MaskedFill",
    "MaskedSelect", "MatMul", "MatrixDeterminant", "MatrixInverse", "MatrixSolve", "Maximum", "Meshgrid",
    "Minimum", "Mod", "Mul", "MulNoNan", "Multinomial", "Neg", "NonZero", "NotEqual", "OneHot", "Ones",
    "OnesLike", "Pack", "Pow", "Range", "Rank", "RealDiv", "Reciprocal", "ReduceAll", "ReduceAny",
    "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "Reshape", "ReverseV2", "RightShift",
    "Rint", "Roll", "Round", "Rsqrt", "ScalarToTensor", "ScatterNd", "Select", "Shape", "Sign", "Sin",
    "Sinc", "Sinh", "Size", "Slice", "Sort", "Split", "Sqrt", "Square", "SquaredDifference", "Squeeze",
    "Stack", "StandardNormal", "StridedSlice", "Sub", "Tan", "Tanh", "TensorAdd", "TensorScatterAdd",
    "TensorScatterElements", "TensorScatterSub", "TensorScatterUpdate", "TensorShape", "Tile", "TopK",
    "Trace", "Transpose", "Tril", "Triu", "Trunc", "TruncateDiv", "TruncateMod", "TupleToArray",
    "UniformInt", "UniformReal", "Unique", "Unpack", "UnsortedSegmentMax", "UnsortedSegmentMin",
    "UnsortedSegmentProd", "UnsortedSegmentSum", "Unstack", "Xdivy", "Xlogy", "Zeros", "ZerosLike",
]  # fmt: skip


def operator_classes(module: Any, names: str) -> list[Any]:
    """Classes with no settings. "Add" wraps the module's `add`, and "Mod=fmod" its `fmod`."""
    pairs = [name.partition("=") for name in names.split()]
    return [operator_class(name, getattr(module, function or name.lower())) for name, _, function in pairs]


Abs, Neg, Sign, Floor, Ceil, Round, Rint, Trunc = operator_classes(
    pointwise, "Abs Neg Sign Floor Ceil Round Rint=round Trunc"
)
Exp, Expm1, Log, Log1p, Sqrt, Rsqrt, Square = operator_classes(
    pointwise, "Exp Expm1 Log Log1p Sqrt Rsqrt Square"
)
Sin, Cos, Tan, Asin, ACos, Atan, Atan2, Sinc = operator_classes(
    pointwise, "Sin Cos Tan Asin ACos Atan Atan2 Sinc"
)
Sinh, Cosh, Tanh, Asinh, Acosh, Atanh = operator_classes(pointwise, "Sinh Cosh Tanh Asinh Acosh Atanh")
Erf, Erfc, Reciprocal, Inv, Invert = operator_classes(pointwise, "Erf Erfc Reciprocal Inv Invert")
IsNan, IsInf, IsFinite = operator_classes(pointwise, "IsNan IsInf IsFinite")
Add, Sub, Mul, Div, Pow, AddN, Mod = operator_classes(pointwise, "Add Sub Mul Div Pow AddN Mod=fmod")
FloorDiv, FloorMod = operator_classes(pointwise, "FloorDiv=floor_div FloorMod=floor_mod")
TruncateDiv, TruncateMod = operator_classes(pointwise, "TruncateDiv=truncate_div TruncateMod=fmod")
Maximum, Minimum, Fmax, Fmin = operator_classes(pointwise, "Maximum Minimum Fmax Fmin")
Hypot, Xlogy, Xdivy, Lerp, Heaviside = operator_classes(pointwise, "Hypot Xlogy Xdivy Lerp Heaviside")
Addcmul, Addcdiv, Cast, Select = operator_classes(pointwise, "Addcmul Addcdiv Cast Select")
Equal, NotEqual, Less, LessEqual = operator_classes(pointwise, "Equal NotEqual=ne Less LessEqual=le")
Greater, GreaterEqual, MaskedFill = operator_classes(
    pointwise, "Greater GreaterEqual=ge MaskedFill=masked_fill"
)
LogicalAnd, LogicalOr = operator_classes(pointwise, "LogicalAnd=logical_and LogicalOr=logical_or")
LogicalNot, LogicalXor = operator_classes(pointwise, "LogicalNot=logical_not LogicalXor=logical_xor")
BitwiseAnd, BitwiseOr = operator_classes(pointwise, "BitwiseAnd=bitwise_and BitwiseOr=bitwise_or")
BitwiseXor, LeftShift = operator_classes(pointwise, "BitwiseXor=bitwise_xor LeftShift=bitwise_left_shift")
[RightShift] = operator_classes(pointwise, "RightShift=bitwise_right_shift")

Zeros, Ones, Eye, Fill, FillV2, LinSpace = operator_classes(
    creation, "Zeros Ones Eye Fill FillV2=full LinSpace"
)
ZerosLike, OnesLike = operator_classes(creation, "ZerosLike=zeros_like OnesLike=ones_like")
ScalarToTensor, TupleToArray = operator_classes(
    creation, "ScalarToTensor=scalar_to_tensor TupleToArray=tuple_to_array"
)
Shape, Rank, Size, DType, Identity = operator_classes(structure, "Shape Rank Size DType Identity")
TensorShape, InvertPermutation = operator_classes(
    structure, "TensorShape=dyn_shape InvertPermutation=invert_permutation"
)
Reshape, Transpose, Tile, ExpandDims = operator_classes(
    arrays, "Reshape Transpose Tile ExpandDims=expand_dims"
)

GatherD, GatherNd, ScatterNd = operator_classes(
    indexing, "GatherD=gather_d GatherNd=gather_nd ScatterNd=scatter_nd"
)
Slice, NonZero, Diag = operator_classes(indexing, "Slice=tensor_slice NonZero Diag")
MaskedSelect, IndexFill = operator_classes(indexing, "MaskedSelect=masked_select IndexFill=index_fill")
TensorScatterUpdate = operator_class("TensorScatterUpdate", indexing.tensor_scatter_update)
TensorScatterAdd = operator_class("TensorScatterAdd", indexing.tensor_scatter_add)
TensorScatterSub = operator_class("TensorScatterSub", indexing.tensor_scatter_sub)
UnsortedSegmentSum = operator_class("UnsortedSegmentSum", indexing.unsorted_segment_sum)
UnsortedSegmentMax = operator_class("UnsortedSegmentMax", indexing.unsorted_segment_max)
UnsortedSegmentMin = operator_class("UnsortedSegmentMin", indexing.unsorted_segment_min)
UnsortedSegmentProd = operator_class("UnsortedSegmentProd", indexing.unsorted_segment_prod)
Unique = operator_class("Unique", sorting.unique)
Dense, Ger, Trace, MatrixDeterminant = operator_classes(linalg, "Dense Ger Trace MatrixDeterminant=det")


@operator_with_settings
def RealDiv(x: Any, y: Any) -> Any:
    """Unlike `Div`, it keeps integers whole, as in MindSpore."""
    x, y = promotion.common(Tensor(x), y)
    return x / y if x.dtype in dtypes.float_ else pointwise.truncate_div(x, y)


@operator_with_settings
def DivNoNan(x: Any, y: Any) -> Any:
    return WHERE(as_tensor(y) == 0, 0, x / WHERE(as_tensor(y) == 0, 1, y))


@operator_with_settings
def MulNoNan(x: Any, y: Any) -> Any:
    return WHERE((as_tensor(y) == 0) & ~pointwise.isfinite(x), 0, x) * y


@operator_with_settings
def SquaredDifference(x: Any, y: Any) -> Any:
    return pointwise.square(pointwise.sub(x, y))


@operator_with_settings
def IsClose(x: Any, y: Any, *, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    return pointwise.isclose(x, y, rtol, atol, equal_nan)


@operator_with_settings
def ApproximateEqual(x: Any, y: Any, *, tolerance: float = 1e-5) -> Any:
    return pointwise.approximate_equal(x, y, tolerance)


@operator_with_settings
def Range(start: Any, limit: Any, delta: Any) -> Any:
    return creation.arange(start, limit, delta, dtype=start.dtype if isinstance(start, Tensor) else None)


@operator_with_settings
def OneHot(indices: Any, depth: Any, on_value: Any, off_value: Any, *, axis: int = -1) -> Any:
    return creation.one_hot(indices, depth, on_value, off_value, axis)


@operator_with_settings
def Meshgrid(inputs: Sequence[Any], *, indexing: str = "xy") -> Any:
    return creation.meshgrid(*inputs, indexing=indexing)


# Reductions. Unlike `ops.sum` and `ops.prod`, these keep the dtype.


def _reduction(name: str, function: Callable[..., Any]) -> Any:
    def call(x: Any, axis: Any = (), *, keep_dims: bool = False) -> Any:
        return function(x, axis, keep_dims)

    return operator_with_settings(named(name, call))


ReduceProd, ReduceMax, ReduceMin, ReduceAll, ReduceAny = (
    _reduction(f"Reduce{op.title()}", functools.partial(reductions.reduce, op))
    for op in ("prod", "max", "min", "all", "any")
)
ReduceMean = _reduction("ReduceMean", reductions.mean)


@operator_with_settings
def ReduceSum(x: Any, axis: Any = (), *, keep_dims: bool = False, skip_mode: bool = False) -> Any:
    """No axes mean every axis, or with `skip_mode` none."""
    return Tensor(x) if skip_mode and not as_tuple(axis) else reductions.reduce("sum", x, axis, keep_dims)


@operator_with_settings
def Argmax(x: Any, *, axis: int = -1, output_type: Any = dtypes.int32) -> Any:
    return Tensor(reductions.argmax(x, axis), output_type)


@operator_with_settings
def Argmin(x: Any, *, axis: int = -1, output_type: Any = dtypes.int32) -> Any:
    return Tensor(reductions.argmin(x, axis), output_type)


@operator_with_settings
def ArgMaxWithValue(x: Any, *, axis: int = 0, keep_dims: bool = False) -> Any:
    """The indices, then the values."""
    return reductions.max(x, axis, keep_dims)[::-1]


@operator_with_settings
def ArgMinWithValue(x: Any, *, axis: int = 0, keep_dims: bool = False) -> Any:
    return reductions.min(x, axis, keep_dims)[::-1]


def _cumulative(name: str, function: Callable[..., Any], neutral: int) -> Any:
    def call(x: Any, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Any:
        axis = axis_of(x, axis)
        y = function(flipped(x, axis) if reverse else x, axis)
        y = shifted(y, axis, neutral) if exclusive else y
        return flipped(y, axis) if reverse else y

    return operator_with_settings(named(name, call))


CumSum, CumProd = _cumulative("CumSum", sorting.cumsum, 0), _cumulative("CumProd", sorting.cumprod, 1)


@operator_with_settings
def Sort(x: Any, *, axis: int = -1, descending: bool = False) -> Any:
    return sorting.sort(x, axis, descending)


@operator_with_settings
def TopK(x: Any, k: Any, *, sorted: bool = True) -> Any:
    return sorting.top_k(x, k, sorted)


# Shapes and indices


@operator_with_settings
def Flatten(x: Any) -> Any:
    x = require_rank("Flatten", x, at_least=1)
    return RESHAPE(x, x.shape[0], math.prod(x.shape[1:]))


@operator_with_settings
def Squeeze(x: Any, *, axis: Any = ()) -> Any:
    return arrays.squeeze(x, axis)


@operator_with_settings
def BroadcastTo(x: Any, *, shape: Any) -> Any:
    return arrays.broadcast_to(x, shape)


@operator_with_settings
def Concat(tensors: Sequence[Any], *, axis: int = 0) -> Any:
    return arrays.concat(tensors, axis)


@operator_with_settings
def Stack(tensors: Sequence[Any], *, axis: int = 0) -> Any:
    return arrays.stack(tensors, axis)


@operator_with_settings
def Unstack(x: Any, *, axis: int = 0, num: int | None = None) -> Any:
    if num is None:
        return arrays.unstack(x, axis)
    require_same_shape("the axis to unstack", (known_shape(x)[axis_of(x, axis)],), (num,))
    return tuple(arrays.squeeze(part, axis) for part in arrays.equal_parts(x, num, axis))


@operator_with_settings
def Split(x: Any, *, axis: int = 0, output_num: int = 1) -> Any:
    return arrays.equal_parts(x, output_num, axis)


@operator_with_settings
def ReverseV2(x: Any, *, axis: Any) -> Any:
    return arrays.flip(x, axis)


@operator_with_settings
def Roll(x: Any, *, shifts: Any, dims: Any = None) -> Any:
    return arrays.roll(x, shifts, dims)


@operator_with_settings
def Gather(params: Any, indices: Any, axis: int, *, batch_dims: int = 0) -> Any:
    return indexing.gather(params, indices, axis, batch_dims)


@operator_with_settings
def StridedSlice(
    x: Any, begin: Any, end: Any, strides: Any, *, begin_mask: int = 0, end_mask: int = 0,
    ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0,
) -> Any:  # fmt: skip
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return indexing.strided_slice(x, begin, end, strides, *masks)


@operator_with_settings
def TensorScatterElements(
    x: Any, indices: Any, updates: Any, *, axis: int = 0, reduction: str = "none"
) -> Any:
    return indexing.tensor_scatter_elements(x, indices, updates, axis, reduction)


@operator_with_settings
def IndexAdd(x: Any, indices: Any, y: Any, *, axis: int) -> Any:
    return indexing.index_add(x, indices, y, axis)


@operator_with_settings
def Tril(x: Any, *, diagonal: int = 0) -> Any:
    return indexing.tril(x, diagonal)


@operator_with_settings
def Triu(x: Any, *, diagonal: int = 0) -> Any:
    return indexing.triu(x, diagonal)


TensorAdd, GatherV2, Pack, Unpack, DynamicShape = Add, Gather, Stack, Unstack, TensorShape  # from 1.x

# Matrices


def _product(name: str) -> Any:
    def call(a: Any, b: Any, *, transpose_a: bool = False, transpose_b: bool = False) -> Any:
        a, b = (require_rank(name, x, at_least=2) for x in (a, b))
        return linalg.matmul(a.mT if transpose_a else a, b.mT if transpose_b else b)

    return operator_with_settings(named(name, call))


MatMul, BatchMatMul = _product("MatMul"), _product("BatchMatMul")


@operator_with_settings
def Einsum(operands: Sequence[Any], *, equation: str) -> Any:
    return einsum(equation, *operands)


@operator_with_settings
def MatrixInverse(x: Any, *, adjoint: bool = False) -> Any:
    return linalg.inverse(x.mT if adjoint else x)


@operator_with_settings
def MatrixSolve(matrix: Any, rhs: Any, *, adjoint: bool = False) -> Any:
    return linalg.matrix_solve(matrix, rhs, adjoint)


@operator_with_settings
def Cholesky(x: Any, *, upper: bool = False) -> Any:
    return linalg.cholesky(x, upper)


# Random numbers


@operator_with_settings
def StandardNormal(shape: Any, *, seed: int = 0, seed2: int = 0) -> Any:
    return random.standard_normal(shape, random.joined_seed(seed, seed2))


@operator_with_settings
def UniformReal(shape: Any, *, seed: int = 0, seed2: int = 0) -> Any:
    return random.rand(shape, seed=random.joined_seed(seed, seed2))


@operator_with_settings
def UniformInt(shape: Any, minval: Any, maxval: Any, *, seed: int = 0, seed2: int = 0) -> Any:
    return random.randint(minval, maxval, shape, random.joined_seed(seed, seed2), dtype=dtypes.int32)


@operator_with_settings
def Multinomial(x: Any, num_samples: int, *, seed: int = 0, seed2: int = 0, dtype: Any = dtypes.int32) -> Any:
    return Tensor(random.multinomial(x, num_samples, True, random.joined_seed(seed, seed2)), dtype)
