"""Questions about a tensor's type and shape, and copies of it."""

# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msnb.core import trees
from msnb.core.broadcasting import broadcast, stretched_axes
from msnb.core.errors import NeedsValueError
from msnb.core.operands import Operand
from msnb.core.tensor import Axes, Numeric, Size, TensorLike, TensorOrTuple, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import as_tuple, require_device, require_rank
from msnb.ops.declaring import operation, operator_class
from msnb.ops.tensors import reductions
from msnb.primitives import OPS, Tensor
from msnb.primitives.reductions import normalize_axes


@operation("shape_", operator=True, numpy="shape")
def shape(input_x: TensorLike) -> tuple[Size, ...]:
    """The size of each axis, as a tuple."""
    return as_tensor(input_x).shape


@operation(operator=("DynamicShape", "TensorShape"))
def dyn_shape(input_x: TensorLike) -> Tensor:
    """The size of each axis, as a tensor."""
    return Tensor(shape(input_x), dtypes.int64)


@operation(operator=True, numpy="ndim")
def rank(input_x: TensorLike) -> int:
    """The number of axes."""
    return as_tensor(input_x).ndim


@operation("numel", operator=True)
def size(input_x: TensorLike) -> Size:
    """The number of elements."""
    return as_tensor(input_x).size


@operation(operator="DType")
def dtype(x: TensorLike) -> dtypes.DType:
    """The type of the elements."""
    return as_tensor(x).dtype


@operation()
def is_tensor(obj: object) -> bool:
    """Whether the object is a Tensor, as a Parameter is too."""
    return isinstance(obj, Tensor)


@operation()
def is_floating_point(input: TensorLike) -> bool:
    """Whether the elements are floats."""
    return dtype(input) in dtypes.float_


@operation("deepcopy", operator=True, mint="clone")
def identity(x: TensorLike) -> TensorOrTuple:
    """A copy, through which gradients flow. Of a tuple of tensors, such as gradients, a tuple of copies."""
    if isinstance(x, tuple) and x and all(isinstance(each, Tensor) for each in x):
        return tuple(map(Tensor, x))
    return Tensor(x)


@operation(operator=True)
def scalar_cast(input_x: Numeric, input_y: dtypes.DType) -> Numeric:
    """A number as the Python bool, int or float that goes with a dtype."""
    kind = dtypes.dtype_to_pytype(input_y)
    return (
        kind(input_x) if isinstance(input_x, int | float) else OPS["to_number"](input_x, kind=kind.__name__)
    )


@operation()
def isconstant(x: object) -> bool:
    """Whether its value is known now. Outside compiled code, everything's is."""
    if isinstance(x, tuple | list | dict):
        return all(map(isconstant, x.values() if isinstance(x, dict) else x))
    try:
        if isinstance(x, Operand):
            x._concrete()
    except NeedsValueError:
        return False
    return True


@operation()
def is_sequence_value_unknown(x: Sequence[object]) -> bool:
    """Whether any item has a value only when the graph runs."""
    return not isconstant(x)


@operation()
def reduce_sum(x: TensorLike, axis: Axes = ()) -> Tensor:
    """The sum over the axes, or over all of them, in the dtype of `x`."""
    return reductions.reduce("sum", x, axis)


@operation()
def reduce_max(x: TensorLike, axis: Axes = ()) -> Tensor:
    """The largest element over the axes, or over all of them, in the dtype of `x`."""
    return reductions.reduce("max", x, axis)


@operation()
def reduce_min(x: TensorLike, axis: Axes = ()) -> Tensor:
    """The smallest element over the axes, or over all of them, in the dtype of `x`."""
    return reductions.reduce("min", x, axis)


@operation()
def is_nonzero(input: TensorLike) -> bool:
    """Whether the only element is not zero."""
    return (as_tensor(input) != 0).item()


@operation()
def is_sequence_shape_unknown(x: Sequence[object]) -> bool:
    """Whether its length is known only when the graph runs. In msnb no sequence's is."""
    return not isconstant(len(x))


@operation()
def array_to_scalar(x: TensorLike) -> Numeric:
    """The only element, as a Python number."""
    return as_tensor(x).item()


@operator_class()
def TensorToTuple(input_tensor: TensorLike) -> tuple[Numeric, ...]:
    """The elements of a vector, as Python numbers."""
    return as_tuple(require_rank("TensorToTuple", input_tensor, 0, 1))


@operation(operator=True)
def move_to(input: TensorLike, to: str = "CPU", blocking: bool = True) -> Tensor:
    """A copy on a device. Every device is the CPU, so the copy is done at once, whatever `blocking` is."""
    require_device(to)
    return Tensor(input)


@operation()
def mixed_precision_cast(dst_dtype: dtypes.DType, x: Any) -> Any:
    """The value, with each tensor of floats in it converted to a dtype."""

    def cast(leaf: Any) -> Any:
        return Tensor(leaf, dst_dtype) if isinstance(leaf, Tensor) and is_floating_point(leaf) else leaf

    return trees.map_leaves(cast, x)


@operation()
def reduced_shape(shape: Sequence[Size], axis: Axes) -> tuple[Size, ...]:
    """The shape that a reduction over the axes gives, if it keeps them."""
    axes = normalize_axes(axis, len(shape))
    return tuple(1 if each in axes else size for each, size in enumerate(shape))


@operation()
def broadcast_gradient_args(x: Sequence[int], y: Sequence[int]) -> tuple[tuple[int, ...], ...]:
    """For each of two shapes, the axes that broadcasting them together adds or stretches."""
    if (both := broadcast(tuple(x), tuple(y))) is None:
        raise ValueError(f"the shapes {tuple(x)} and {tuple(y)} do not broadcast")
    return stretched_axes(both, tuple(x)), stretched_axes(both, tuple(y))
