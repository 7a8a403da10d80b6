"""The methods of Tensor whose arguments differ from those of the function of the same name."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from msnb.ir import dtypes
from msnb.ops import random
from msnb.ops.arguments import known_shape, require_same_shape, spread
from msnb.ops.methods import named, respelled, tensor_method
from msnb.ops.network import activations
from msnb.ops.tensors import arrays, creation, pointwise, reductions
from msnb.primitives import Tensor

_DEVICES = ("CPU", "GPU", "Ascend")


@tensor_method("astype")
def _astype(self: Tensor, dtype: Any, copy: bool = True) -> Any:
    return self if not copy and dtypes.to_numpy(dtype) == self.dtype.dtype else pointwise.cast(self, dtype)


@tensor_method("to", "move_to")
def _to(self: Tensor, dtype: Any) -> Any:
    """To a dtype, to that of another tensor, or to a device. Every device is the CPU."""
    if isinstance(dtype, str) and dtype in _DEVICES:
        return Tensor(self)
    return pointwise.cast(self, dtype.dtype if isinstance(dtype, Tensor) else dtype)


def _conversion(name: str, dtype: dtypes.DType) -> None:
    tensor_method(name)(named(name, lambda self: pointwise.cast(self, dtype)))


for _name, _dtype in {
    "bool": dtypes.bool_, "byte": dtypes.uint8, "short": dtypes.int16, "int": dtypes.int32,
    "long": dtypes.int64, "half": dtypes.float16, "float": dtypes.float32, "double": dtypes.float64,
}.items():  # fmt: skip
    _conversion(_name, _dtype)


@tensor_method("view")
def _view(self: Tensor, *sizes: Any, shape: Any = None) -> Any:
    return arrays.view(self, spread(sizes if shape is None else (*sizes, shape)))


@tensor_method("reshape")
def _reshape(self: Tensor, *sizes: Any, shape: Any = None) -> Any:
    return arrays.reshape(self, spread(sizes if shape is None else (*sizes, shape)))


@tensor_method("transpose")
def _transpose(self: Tensor, *axes: Any) -> Any:
    """Two integers swap those axes. Anything else is the new order of all the axes."""
    return arrays.swapaxes(self, *axes) if len(axes) == 2 else arrays.transpose(self, spread(axes) or None)


@tensor_method("flatten")
def _flatten(self: Tensor, start_dim: Any = 0, end_dim: int = -1, *, order: str = "C") -> Any:
    if isinstance(start_dim, str):  # the older form, `x.flatten("F")`
        order, start_dim = start_dim, 0
    return arrays.flatten(self, order, start_dim=start_dim, end_dim=end_dim)


@tensor_method("squeeze")
def _squeeze(self: Tensor, *axes: Any, axis: Any = None) -> Any:
    given = axes if axis is None else (*axes, axis)
    return arrays.squeeze(self, given[0] if len(given) == 1 else given)


@tensor_method("repeat")
def _repeat(self: Tensor, *repeats: Any, axis: int | None = None) -> Any:
    """Tiles, as in MindSpore 2.10. With `axis`, it is the older method that repeats each element."""
    if axis is not None:
        return arrays.repeat_interleave(self, spread(repeats), axis)
    if len(spread(repeats)) < self.ndim:
        raise ValueError(
            f"`repeat` needs a count for each of the {self.ndim} axes. Or use `repeat_interleave`"
        )
    return arrays.tile(self, spread(repeats))


@tensor_method("sum")
def _sum(
    self: Tensor, axis: Any = None, dtype: Any = None, keepdims: bool = False, initial: Any = None
) -> Any:
    if isinstance(dtype, bool):  # the newer form, `x.sum(dim, keepdim)`
        dtype, keepdims = None, dtype
    total = reductions.sum(self, axis, keepdims, dtype=dtype)
    return total if initial is None else total + initial


def _extreme_method(op: str) -> None:
    values_only = respelled(reductions.amax if op == "max" else reductions.amin)
    with_indices = respelled(reductions.max if op == "max" else reductions.min)

    def method(self: Tensor, *args: Any, return_indices: bool = False, **kwargs: Any) -> Any:
        """`x.max(1)` and `x.max(dim=1)` give values and indices, and `x.max(axis=1)` only values."""
        dim = args[0] if args else kwargs.get("dim")
        is_newer_form = isinstance(dim, int) and set(kwargs) <= {"dim", "keepdim"}
        return (with_indices if return_indices or is_newer_form else values_only)(self, *args, **kwargs)

    setattr(Tensor, op, named(op, method))


def _spread_method(function: Callable[..., Any]) -> None:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        """As in MindSpore, `dim`, `keepdim` or `correction` selects the newer form, which is unbiased."""
        if {"dim", "keepdim", "correction"} & set(kwargs) and "ddof" not in kwargs:
            kwargs["ddof"] = kwargs.pop("correction", 1)
        return respelled(function)(self, *args, **kwargs)

    setattr(Tensor, function.__name__, named(function.__name__, method))


_extreme_method("max")
_extreme_method("min")
_spread_method(reductions.var)
_spread_method(reductions.std)


def _in_place(name: str, function: Callable[..., Any]) -> None:
    """`x.add_(y)` changes that Tensor object and no other, and assigns a Parameter."""

    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = function(self, *args, **kwargs)
        if not dtypes.holds(self.dtype.dtype, result.dtype.dtype):
            raise TypeError(f"`{name}` cannot put {result.dtype} elements into a tensor of {self.dtype}")
        require_same_shape(f"the result of `{name}`", known_shape(result), known_shape(self))
        self._become(Tensor(result, self.dtype))
        return self

    setattr(Tensor, name, named(name, method))


_SHORT: dict[str, Callable[..., Any]] = {
    "clone copy contiguous": lambda self: Tensor(self),
    "dim ndimension": lambda self: self.ndim,
    "numel nelement": lambda self: self.size,
    "is_floating_point": lambda self: self.dtype in dtypes.float_,
    "permute": lambda self, *dims: arrays.permute(self, spread(dims)),
    "broadcast_to expand": lambda self, *shape: arrays.broadcast_to(self, spread(shape)),
    "fill fills": lambda self, value: creation.full_like(self, value),
    "new_zeros": lambda self, size, dtype=None: creation.zeros(size, dtype or self.dtype),
    "new_ones": lambda self, size, dtype=None: creation.ones(size, dtype or self.dtype),
    "new_full": lambda self, size, fill_value, *, dtype=None: creation.full(
        size, fill_value, dtype=dtype or self.dtype
    ),
    "where": lambda self, condition, y: pointwise.where(condition, self, y),
    "relu": lambda self: activations.relu(self),
    "allclose": lambda self, other, rtol=1e-5, atol=1e-8, equal_nan=False: (
        pointwise.isclose(self, other, rtol, atol, equal_nan).all().item()
    ),
    "count_nonzero": lambda self, axis=None, keep_dims=False, dtype=dtypes.int64: reductions.count_nonzero(
        self, axis, keep_dims, dtype
    ),
    "ptp": lambda self, axis=None, keepdims=False: self.amax(axis, keepdims) - self.amin(axis, keepdims),
    "argmax_with_value": lambda self, axis=0, keep_dims=False: reductions.max(self, axis, keep_dims),
    "argmin_with_value": lambda self, axis=0, keep_dims=False: reductions.min(self, axis, keep_dims),
}
for _names, _function in _SHORT.items():
    tensor_method(*_names.split())(named(_names.split()[0], _function))

_PROPERTIES: dict[str, Callable[[Any], Any]] = {
    "T": arrays.transpose,
    "mT": lambda self: arrays.swapaxes(self, -1, -2),
    "itemsize": lambda self: self.dtype.dtype.itemsize,
    "nbytes": lambda self: self.size * self.itemsize,
    "strides": lambda self: tuple(
        math.prod(self.shape[axis + 1 :]) * self.itemsize for axis in range(self.ndim)
    ),
}
for _name, _function in _PROPERTIES.items():
    setattr(Tensor, _name, property(_function))

for (
    _name
) in "add sub mul div floor_divide remainder clamp exp log tanh sigmoid floor sign fill masked_fill".split():
    _in_place(f"{_name}_", getattr(Tensor, _name))
_in_place("zero_", creation.zeros_like)
_in_place("copy_", lambda self, src: arrays.expand_as(Tensor(src, self.dtype), self))
_in_place("assign_value", lambda self, value: Tensor(value, self.dtype))
_in_place(
    "uniform_",
    lambda self, from_=0, to=1, *, generator=None: from_ + (to - from_) * random.rand_like(self, generator),
)
_in_place(
    "normal_", lambda self, mean=0, std=1, *, generator=None: mean + std * random.randn_like(self, generator)
)
