"""Making tensors."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from msnb.core import broadcasting, promotion
from msnb.core.data import Array
from msnb.core.operands import kind_of
from msnb.core.shortcuts import with_shortcuts
from msnb.core.tensor import DTypeLike, Integer, Numeric, Sizes, TensorLike, Tensors, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import (
    as_number,
    as_tuple,
    choice,
    known_shape,
    larger,
    require_rank,
    require_same_shape,
    required,
    whole_numbers,
)
from msnb.ops.declaring import operation, operator_class
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import IN_RANGE, along
from msnb.primitives.matrices import offsets
from msnb.primitives.shapes import BROADCAST_TO, IOTA, RESHAPE, normalize_axis


@operation()
def tensor(
    input_data: TensorLike | None = None,
    dtype: DTypeLike | None = None,
    shape: Sequence[int | None] | None = None,
    init: Callable[[Array], object] | None = None,
    const_arg: bool = False,
    device: str | None = None,
) -> Tensor:
    """A new Tensor. The arguments are those of the class."""
    return Tensor(input_data, dtype, shape, init, const_arg, device)


@operation(operator="FillV2", mint=True)
def full(size: Sizes, fill_value: Numeric, *, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor with one value everywhere. The dtype is that of the value, unless one is given."""
    return broadcasting.full(as_tuple(size), fill_value, dtype or as_tensor(fill_value).dtype)


@operation(operator=True)
def fill(type: DTypeLike, shape: Sizes, value: Numeric) -> Tensor:
    """A tensor of dtype `type`, with one value everywhere."""
    return full(shape, value, dtype=type)


@operation(operator=True, mint=True)
def zeros(size: Sizes, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of zeros, float32 by default."""
    return full(size, 0, dtype=dtype or dtypes.float32)


@operation(operator=True, mint=True)
def ones(shape: Sizes, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of ones, float32 by default."""
    return full(shape, 1, dtype=dtype or dtypes.float32)


@operation(mint=True)
def full_like(input: TensorLike, fill_value: Numeric, *, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor with the shape and dtype of `input`, and one value everywhere."""
    x = as_tensor(input)
    return full(x.shape, fill_value, dtype=dtype or x.dtype)


@operation(in_place="zero_", operator=True, mint=True)
def zeros_like(input: TensorLike, *, dtype: DTypeLike | None = None) -> Tensor:
    """Zeros, with the shape and dtype of `input`."""
    return full_like(input, 0, dtype=dtype)


@operation(operator=True, mint=True)
def ones_like(input: TensorLike, *, dtype: DTypeLike | None = None) -> Tensor:
    """Ones, with the shape and dtype of `input`."""
    return full_like(input, 1, dtype=dtype)


@operation(mint=True)
def arange(
    start: Numeric = 0, end: Numeric | None = None, step: Numeric = 1, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The numbers from `start` up to but not including `end`, `step` apart."""
    start, end, step = map(as_number, (0, start, step) if end is None else (start, end, step))
    if isinstance(step, int | float) and step == 0:
        raise ValueError("`step` cannot be 0")
    if float not in map(kind_of, (start, end, step)):
        steps = IOTA(larger(-((start - end) // step), 0))
        return Tensor(steps * step + start, dtype)
    count = (end - start) / step
    count = math.ceil(count) if isinstance(count, float) else OPS["to_number"](-(-count // 1), kind="int")
    return Tensor(Tensor(IOTA(larger(count, 0)), dtypes.float64) * step + start, dtype or dtypes.float32)


@operation(operator="LinSpace", mint=True)
def linspace(start: Numeric, end: Numeric, steps: Integer, *, dtype: DTypeLike | None = None) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    steps = as_number(steps)
    if isinstance(steps, int) and steps < 0:
        raise ValueError(f"`steps` cannot be negative, and is {steps}")
    dtype = dtype or promotion.common_dtype(*map(as_tensor, (start, end)), 0.0)
    index, intervals = IOTA(steps), larger(steps - 1, 1)
    start, end = Tensor(start, dtypes.float64), Tensor(end, dtypes.float64)
    return Tensor(WHERE(index == intervals, end, start + index * ((end - start) / intervals)), dtype)


@operation()
def logspace(
    start: Numeric, end: Numeric, steps: Integer, base: Numeric = 10, *, dtype: DTypeLike = dtypes.float32
) -> Tensor:
    """`base` to the power of each number of `linspace`."""
    return Tensor(base ** linspace(start, end, steps, dtype=dtypes.float64), dtype)


@operation(operator=True, mint=True)
def eye(n: Integer, m: Integer | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """A matrix with ones on its diagonal, and zeros elsewhere."""
    return Tensor(offsets(as_number(n), as_number(n if m is None else m)) == 0, dtype or dtypes.float32)


@operation()
@with_shortcuts
def one_hot(
    indices: TensorLike, depth: Integer, on_value: Numeric = 1, off_value: Numeric = 0, axis: int = -1
) -> Tensor:
    """A new axis of size `depth`, with `on_value` at each index and `off_value` elsewhere.

    A negative index is padding, and has `off_value` all along.
    """
    labels, depth = as_tensor(indices), as_number(depth)
    checked = IN_RANGE(WHERE(labels < 0, 0, labels), depth, what="label")
    return _marks(WHERE(labels < 0, labels, checked), depth, on_value, off_value, axis)


def one_hot_of_classes(
    labels: TensorLike, depth: Integer, on_value: Numeric = 1, off_value: Numeric = 0, axis: int = -1
) -> Tensor:
    """`one_hot` where there is no padding, so that a negative label is a mistake too."""
    depth = as_number(depth)
    return _marks(IN_RANGE(labels, depth, what="label"), depth, on_value, off_value, axis)


def _marks(labels: Tensor, depth: Integer, on_value: Numeric, off_value: Numeric, axis: int) -> Tensor:
    axis = normalize_axis(axis, labels.ndim + 1)
    classes = RESHAPE(IOTA(depth), depth, *[1] * (labels.ndim - axis))
    return WHERE(labels[along(axis, None)] == classes, on_value, off_value)


@operation()
def sequence_mask(lengths: TensorLike, maxlen: Integer | None = None) -> Tensor:
    """For each length, a row that is true in that many places."""
    lengths = as_tensor(lengths)
    return IOTA(as_number(lengths.amax() if maxlen is None else maxlen)) < lengths[..., None]


@operation()
def meshgrid(*inputs: TensorLike, indexing: str = "xy") -> Tensors:
    """For each vector, its coordinate at every point of their grid. "xy" swaps the first two axes."""
    vectors = [require_rank("meshgrid", each, 1) for each in inputs]
    axes = list(range(len(vectors)))
    if choice("indexing", indexing, "xy", "ij") == "xy":
        axes[:2] = axes[1::-1]
    shape = [vectors[axis].shape[0] for axis in axes]
    return tuple(
        BROADCAST_TO(vector[(slice(None), *[None] * (len(axes) - axis - 1))], *shape)
        for vector, axis in zip(vectors, axes)
    )


@operation("scalar_to_array", operator=("ScalarToTensor", "ScalarToArray"))
def scalar_to_tensor(input_x: TensorLike, dtype: DTypeLike = dtypes.float32) -> Tensor:
    """A number as a 0-d tensor."""
    return Tensor(input_x, dtype)


@operation(operator=True)
def tuple_to_array(input_x: Sequence[TensorLike]) -> Tensor:
    """A tuple of numbers as a tensor. Integers become int32, and floats float32."""
    x = Tensor(input_x)
    return Tensor(x, dtypes.int32) if x.dtype in dtypes.int_ else x


@operation(ops=("range", "tensor_range"), operator="Range", settings=("maxlen",))
def _range(start: Numeric, end: Numeric, step: Numeric, maxlen: int = 1000000) -> Tensor:
    """The numbers from `start` up to but not including `end`, `step` apart.

    More than `maxlen` is an error.
    """
    is_float = isinstance(start, Tensor) and dtypes.is_float(start.dtype)
    numbers = arange(start, end, step, dtype=as_tensor(start).dtype if is_float else None)
    fits = numbers.size <= maxlen
    return (
        numbers if fits is True else required(numbers, fits, f"the range is longer than `maxlen`, {maxlen}")
    )


@operator_class()
def LogSpace(
    start: Numeric, end: Numeric, *, steps: int = 10, base: int = 10, dtype: DTypeLike = dtypes.float32
) -> Tensor:
    """`base` to the power of `steps` evenly spaced numbers from `start` to `end`."""
    return logspace(start, end, steps, base, dtype=dtype)


@operator_class()
def RaggedRange(starts: TensorLike, limits: TensorLike, deltas: TensorLike, *, Tsplits: DTypeLike) -> Tensors:
    """Several ranges: where each begins and ends among all their numbers, and those numbers."""
    first, step = as_tensor(starts), required(deltas, as_tensor(deltas) != 0, "a range's step cannot be 0")
    counts = Tensor(-((first - limits) // step), dtypes.int64).ravel().maximum(0)
    splits = OPS["concat"](Tensor([0]), counts.cumsum(0), axis=0)
    owner = IOTA(counts.size).repeat_interleave(counts)
    first, step = (BROADCAST_TO(each, counts.size)[owner] for each in (first, step))
    return Tensor(splits, Tsplits), first + Tensor(IOTA(owner.size) - splits[owner], first.dtype) * step


@operation(operator=True, settings=("pad_dim_size",))
def padding(x: TensorLike, pad_dim_size: int = 8) -> Tensor:
    """The tensor with its last axis, of size 1, lengthened with zeros."""
    x, [size] = require_rank("padding", x, at_least=2), whole_numbers("pad_dim_size", pad_dim_size, 1)
    require_same_shape("the last axis", known_shape(x)[-1:], (1,))
    return WHERE(IOTA(size) == 0, x, False)
