"""The methods of Tensor whose arguments differ from those of the function of the same name."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from typing import Any

from msnb.core.shortcuts import with_shortcuts
from msnb.core.tensor import Axes, DTypeLike, Numeric, Size, Sizes, TensorLike, TensorOrTuple
from msnb.ir import dtypes
from msnb.ops.arguments import is_device, larger, require_device, spread
from msnb.ops.declaring import Gives, in_place_method, operation, tensor_method, tensor_property
from msnb.ops.network import activations
from msnb.ops.tensors import arrays, creation, logic, pointwise, reductions
from msnb.primitives import Tensor
from msnb.primitives.indexing import written


@tensor_method("astype", gives=Gives.OPERAND)
def _astype(self: Tensor, dtype: DTypeLike, copy: bool = True) -> Tensor:
    """The elements in another dtype. Without `copy`, a tensor that has that dtype is given back itself.

    Here, as in MindSpore and NumPy, Python's `float` is float64.
    """
    dtype = dtypes.float64 if dtype is float else dtype
    return self if not copy and dtypes.to_numpy(dtype) == self.dtype.dtype else pointwise.cast(self, dtype)


@tensor_method("to")
def _to(
    self: Tensor, dtype: DTypeLike | Tensor | None = None, non_blocking: bool | DTypeLike = False,
    copy: bool = False, *, device: str | None = None,
) -> Tensor:  # fmt: skip
    """A copy in a dtype or in that of another tensor, on a device, or as `x.to(device, dtype)` both.

    Every device is the CPU, and a copy is always made and at once, which the flags allow either way.
    """
    if isinstance(dtype, str) and is_device(dtype):
        dtype = None if isinstance(non_blocking, bool) else non_blocking
    require_device(device)
    return pointwise.cast(
        self, dtype.dtype if isinstance(dtype, Tensor) else self.dtype if dtype is None else dtype
    )


@tensor_method("move_to")
def _move_to(self: Tensor, to: DTypeLike | Tensor, blocking: bool = True) -> Tensor:
    """A copy on a device. Every device is the CPU, so the copy is done at once, whatever `blocking` is."""
    return _to(self, to)


@tensor_method("type")
def _type(self: Tensor, dtype: DTypeLike | None = None) -> TensorOrTuple:
    """The elements in another dtype; or, with none, the name of the dtype that they have."""
    return str(self.dtype) if dtype is None else pointwise.cast(self, dtype)


@tensor_method("bool")
def _bool(self: Tensor) -> Tensor:
    """The elements as bool."""
    return pointwise.cast(self, dtypes.bool_)


@tensor_method("byte")
def _byte(self: Tensor) -> Tensor:
    """The elements as uint8."""
    return pointwise.cast(self, dtypes.uint8)


@tensor_method("short")
def _short(self: Tensor) -> Tensor:
    """The elements as int16."""
    return pointwise.cast(self, dtypes.int16)


@tensor_method("int")
def _int(self: Tensor) -> Tensor:
    """The elements as int32."""
    return pointwise.cast(self, dtypes.int32)


@tensor_method("long")
def _long(self: Tensor) -> Tensor:
    """The elements as int64."""
    return pointwise.cast(self, dtypes.int64)


@tensor_method("half")
def _half(self: Tensor) -> Tensor:
    """The elements as float16."""
    return pointwise.cast(self, dtypes.float16)


@tensor_method("bfloat16")
def _bfloat16(self: Tensor) -> Tensor:
    """The elements as bfloat16."""
    return pointwise.cast(self, dtypes.bfloat16)


@tensor_method("float")
def _float(self: Tensor) -> Tensor:
    """The elements as float32."""
    return pointwise.cast(self, dtypes.float32)


@tensor_method("double")
def _double(self: Tensor) -> Tensor:
    """The elements as float64."""
    return pointwise.cast(self, dtypes.float64)


@tensor_method("view", gives=Gives.VIEW)
def _view(self: Tensor, *sizes: Sizes, shape: Sizes | None = None) -> Tensor:
    """A view of the elements in another shape. One size may be -1, for what is left."""
    return arrays.view(self, spread(sizes if shape is None else (*sizes, shape)))


@tensor_method("reshape")
@with_shortcuts
def _reshape(self: Tensor, *sizes: Sizes, shape: Sizes | None = None) -> Tensor:
    """A copy of the elements in another shape. One size may be -1, for what is left."""
    return arrays.reshape(self, spread(sizes if shape is None else (*sizes, shape)))


@tensor_method("transpose", gives=Gives.VIEW)
def _transpose(self: Tensor, *axes: Any) -> Tensor:
    """A view with two axes swapped, given two integers. Anything else is the new order of all the axes."""
    return arrays.swapaxes(self, *axes) if len(axes) == 2 else arrays.transpose(self, spread(axes) or None)


@tensor_method("flatten")
@with_shortcuts
def _flatten(self: Tensor, start_dim: int | str = 0, end_dim: int = -1, *, order: str = "C") -> Tensor:
    """The axes from `start_dim` to `end_dim`, merged into one."""
    if isinstance(start_dim, str):  # the older form, `x.flatten("F")`
        order, start_dim = start_dim, 0
    return arrays.flatten(self, order, start_dim=start_dim, end_dim=end_dim)


@tensor_method("squeeze")
def _squeeze(self: Tensor, *axes: Axes, axis: Axes | None = None) -> Tensor:
    """Drop the axes of size 1, or those of the given axes that have size 1."""
    given: tuple[Any, ...] = axes if axis is None else (*axes, axis)
    return arrays.squeeze(self, given[0] if len(given) == 1 else given)


@tensor_method("repeat")
def _repeat(self: Tensor, *repeats: Sizes, axis: int | None = None) -> Tensor:
    """The whole tensor, repeated along each axis. With `axis`, it is the older `repeat_interleave`."""
    if axis is not None:
        return arrays.repeat_interleave(self, spread(repeats), axis)
    if len(spread(repeats)) < self.ndim:
        raise ValueError(
            f"`repeat` needs a count for each of the {self.ndim} axes. Or use `repeat_interleave`"
        )
    return arrays.tile(self, spread(repeats))


@tensor_method("sum")
@with_shortcuts
def _sum(
    self: Tensor,
    axis: Axes | None = None,
    dtype: DTypeLike | bool | None = None,
    keepdims: bool = False,
    initial: Numeric | None = None,
) -> Tensor:
    """The sum over the axes, or over all of them. Booleans and integers are added as int64."""
    if isinstance(dtype, bool):  # the newer form, `x.sum(dim, keepdim)`
        return _sum(self, axis, None, dtype, initial)
    total = reductions.sum(self, axis, keepdims, dtype=dtype)
    return total if initial is None else total + initial


class _NotGiven:
    """The default where the meaning depends on which arguments are given, whatever their values."""

    def __repr__(self) -> str:
        return "<not given>"


_NOT_GIVEN: Any = _NotGiven()


def _given(**arguments: object) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not _NOT_GIVEN}


def _in_older_words(older: dict[str, Any], dim: Axes | None, keepdim: bool) -> dict[str, Any]:
    newer = _given(axis=dim, keepdims=keepdim)
    if twice := older.keys() & newer.keys():
        raise TypeError(f"`{min(twice)}` was given twice, under two names")
    return older | newer


@tensor_method("max")
def _max(
    self: Tensor, dim: Axes | None = _NOT_GIVEN, keepdim: bool = _NOT_GIVEN, *,
    axis: Axes | None = _NOT_GIVEN, keepdims: bool = _NOT_GIVEN, initial: Numeric | None = _NOT_GIVEN,
    where: TensorLike | None = _NOT_GIVEN, return_indices: bool = False,
) -> TensorOrTuple:  # fmt: skip
    """The largest elements. `x.max(1)` and `x.max(dim=1)` give indices too, and `x.max(axis=1)` not."""
    older = _given(axis=axis, keepdims=keepdims, initial=initial, where=where)
    function = reductions.max if return_indices or isinstance(dim, int) and not older else reductions.amax
    return function(self, **_in_older_words(older, dim, keepdim))


@tensor_method("min")
def _min(
    self: Tensor, dim: Axes | None = _NOT_GIVEN, keepdim: bool = _NOT_GIVEN, *,
    axis: Axes | None = _NOT_GIVEN, keepdims: bool = _NOT_GIVEN, initial: Numeric | None = _NOT_GIVEN,
    where: TensorLike | None = _NOT_GIVEN, return_indices: bool = False,
) -> TensorOrTuple:  # fmt: skip
    """The smallest elements. `x.min(1)` and `x.min(dim=1)` give indices too, and `x.min(axis=1)` not."""
    older = _given(axis=axis, keepdims=keepdims, initial=initial, where=where)
    function = reductions.min if return_indices or isinstance(dim, int) and not older else reductions.amin
    return function(self, **_in_older_words(older, dim, keepdim))


def _spread_arguments(
    older: dict[str, Any], dim: Axes | None, keepdim: bool, correction: int
) -> dict[str, Any]:
    """As in MindSpore, `dim`, `keepdim` or `correction` selects the newer form, which is unbiased."""
    if "ddof" in older and correction is not _NOT_GIVEN:
        raise TypeError("give `ddof` or `correction`, not both")
    if _given(dim=dim, keepdim=keepdim, correction=correction):
        older = {"ddof": 1} | _given(ddof=correction) | older
    return _in_older_words(older, dim, keepdim)


@tensor_method("var")
def _var(
    self: Tensor, axis: Axes | None = _NOT_GIVEN, ddof: int = _NOT_GIVEN, keepdims: bool = _NOT_GIVEN, *,
    dim: Axes | None = _NOT_GIVEN, keepdim: bool = _NOT_GIVEN, correction: int = _NOT_GIVEN,
) -> Tensor:  # fmt: skip
    """The variance. It divides by n; or by n - 1 if `dim` or `keepdim` is given."""
    older = _given(axis=axis, ddof=ddof, keepdims=keepdims)
    return reductions.var(self, **_spread_arguments(older, dim, keepdim, correction))


@tensor_method("std")
def _std(
    self: Tensor, axis: Axes | None = _NOT_GIVEN, ddof: int = _NOT_GIVEN, keepdims: bool = _NOT_GIVEN, *,
    dim: Axes | None = _NOT_GIVEN, keepdim: bool = _NOT_GIVEN, correction: int = _NOT_GIVEN,
) -> Tensor:  # fmt: skip
    """The standard deviation. It divides by n; or by n - 1 if `dim` or `keepdim` is given."""
    older = _given(axis=axis, ddof=ddof, keepdims=keepdims)
    return reductions.std(self, **_spread_arguments(older, dim, keepdim, correction))


@tensor_method("clone", "copy", "contiguous", "value")
def _clone(self: Tensor) -> Tensor:
    """A copy, through which gradients flow."""
    return Tensor(self)


@tensor_method("dim", "ndimension")
def _dim(self: Tensor) -> int:
    """The number of axes."""
    return self.ndim


@tensor_method("numel", "nelement")
def _numel(self: Tensor) -> Size:
    """The number of elements."""
    return self.size


@tensor_method("is_floating_point")
def _is_floating_point(self: Tensor) -> bool:
    """Whether the elements are floats."""
    return dtypes.is_float(self.dtype)


@tensor_method("permute", gives=Gives.VIEW)
def _permute(self: Tensor, *dims: Axes) -> Tensor:
    """A view with the axes in this order."""
    return arrays.permute(self, spread(dims))


@tensor_method("broadcast_to", "expand")
def _broadcast_to(self: Tensor, *shape: Sizes) -> Tensor:
    """The tensor, repeated to fill a shape. A size of -1 keeps the size that the axis has."""
    return arrays.broadcast_to(self, spread(shape))


@operation(ops="fills", method=("fill", "fills"), in_place="fill_", operator="Fills")
def _fill(x: Tensor, value: Numeric) -> Tensor:
    """A tensor of this shape and dtype, with `value` everywhere."""
    return creation.full_like(x, value)


@tensor_method("new_zeros")
def _new_zeros(self: Tensor, size: Sizes, dtype: DTypeLike | None = None) -> Tensor:
    """Zeros, by default in this tensor's dtype."""
    return creation.zeros(size, dtype or self.dtype)


@tensor_method("new_ones")
def _new_ones(self: Tensor, size: Sizes, dtype: DTypeLike | None = None) -> Tensor:
    """Ones, by default in this tensor's dtype."""
    return creation.ones(size, dtype or self.dtype)


@tensor_method("new_full")
def _new_full(self: Tensor, size: Sizes, fill_value: Numeric, *, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor with one value everywhere, by default in this tensor's dtype."""
    return creation.full(size, fill_value, dtype=dtype or self.dtype)


@tensor_method("new_empty")
def _new_empty(
    self: Tensor, size: Sizes, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """A tensor whose values are not to be relied on, by default in this one's dtype.

    In msnb they are zeros.
    """
    require_device(device)
    return self.new_zeros(size, dtype)


@tensor_method("resize")
def _resize(self: Tensor, *new_shape: Sizes) -> Tensor:
    """A copy of the elements, row by row, in a shape of any size. They are cut short, or zeros follow."""
    shape = spread(new_shape) if new_shape else self.shape
    size = math.prod(shape)
    return arrays.concat([self.ravel(), self.new_zeros(larger(size - self.size, 0))])[:size].reshape(shape)


@tensor_method("itemset")
def _itemset(self: Tensor, *args: Any) -> Tensor:
    """A copy with the last argument in one place: at a flat position, a tuple of them, or the only one."""
    *place, value = args
    position = spread(tuple(place))
    if len(position) != self.ndim and (len(position) > 1 or not position and self.size != 1):
        raise ValueError(f"itemset needs one flat position, or one for each of the {self.ndim} axes")
    x = self if len(position) == self.ndim else self.ravel()
    return written(x, position, value).reshape(self.shape)


@tensor_method("where")
def _where(self: Tensor, condition: TensorLike, y: TensorLike) -> Tensor:
    """This tensor's element where the condition holds, and that of `y` elsewhere."""
    return pointwise.where(condition, self, y)


@tensor_method("relu")
def _relu(self: Tensor) -> Tensor:
    """Zero in place of each negative element."""
    return activations.relu(self)


@tensor_method("allclose")
def _allclose(
    self: Tensor, other: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return logic.isclose(self, other, rtol, atol, equal_nan).all().item()


@tensor_method("count_nonzero")
def _count_nonzero(
    self: Tensor, axis: Axes | None = None, keep_dims: bool = False, dtype: DTypeLike = dtypes.int64
) -> Tensor:
    """How many elements are not zero."""
    return reductions.count_nonzero(self, axis, keep_dims, dtype)


@tensor_method("ptp")
def _ptp(self: Tensor, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """The largest element less the smallest."""
    return self.amax(axis, keepdims) - self.amin(axis, keepdims)


@tensor_method("argmax_with_value")
def _argmax_with_value(self: Tensor, axis: int | None = 0, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
    """The maxima along an axis, and their indices."""
    return reductions.max(self, axis, keep_dims and axis is not None)


@tensor_method("argmin_with_value")
def _argmin_with_value(self: Tensor, axis: int | None = 0, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
    """The minima along an axis, and their indices."""
    return reductions.min(self, axis, keep_dims and axis is not None)


# Attributes


@tensor_property("T", Gives.VIEW)
def _reversed_axes(self: Tensor) -> Tensor:
    """A view with the axes in reverse order."""
    return arrays.transpose(self)


@tensor_property("mT", Gives.VIEW)
def _transposed_matrices(self: Tensor) -> Tensor:
    """A view with the last two axes swapped."""
    return arrays.swapaxes(self, -1, -2)


# Methods that only write


@in_place_method("copy_")
def _copy(self: Tensor, src: TensorLike, non_blocking: bool = False) -> Tensor:
    """The elements of `src`, broadcast and converted to this tensor's shape and dtype. It is done at once."""
    return arrays.expand_as(Tensor(src, self.dtype), self)


@in_place_method("assign_value")
def _assign_value(self: Tensor, value: TensorLike) -> Tensor:
    """The elements of `value`, which must have this tensor's shape, in its dtype."""
    return Tensor(value, self.dtype)
