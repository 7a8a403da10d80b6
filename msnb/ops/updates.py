"""Operations that write their first operand: a Parameter, or a Tensor as `t[i] = v` does.

Each computes the new value with ordinary primitives and writes it once. So `Assign` is the only write that
the effects pass has to order. The optimizers' updates are in `optimizers/`.
"""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core import dispatch
from msnb.core.broadcasting import broadcasts_to
from msnb.core.tensor import Numeric, TensorLike, as_tensor
from msnb.ops.arguments import writable
from msnb.ops.declaring import operation, operator_class
from msnb.ops.tensors.scattering import scattered
from msnb.primitives import OPS, Parameter, Tensor
from msnb.primitives.shapes import RESHAPE


@operation(operator=True)
def assign(variable: Tensor, value: Numeric) -> Tensor:
    """Write a Parameter or a Tensor. The result is what it then holds."""
    if isinstance(variable, Parameter) or not isinstance(variable, Tensor):
        return OPS["Assign"](variable, value)
    value = as_tensor(value)
    if value._tensor_type.size == variable._tensor_type.size == 1:
        value = RESHAPE(value, *variable.shape)
    if value.ndim != variable.ndim or not broadcasts_to(
        value._tensor_type.shape, variable._tensor_type.shape
    ):
        raise ValueError(f"cannot assign {dispatch.describe(value)} to {dispatch.describe(variable)}")
    variable[...] = value
    return Tensor(variable)


@operation(operator=True)
def assign_add(variable: Tensor, value: Numeric) -> Tensor:
    """Add to a Parameter or a Tensor, in place. The result is what it then holds."""
    return assign(variable, variable + value)


@operation(operator=True)
def assign_sub(variable: Tensor, value: Numeric) -> Tensor:
    """Subtract from a Parameter or a Tensor, in place. The result is what it then holds."""
    return assign(variable, variable - value)


# Scattering


def _scatter(way: str, target: Tensor, indices: TensorLike, updates: TensorLike) -> Tensor:
    if not isinstance(target, Tensor):
        raise TypeError(f"scattering writes a Parameter or a Tensor, not {dispatch.describe(target)}")
    return assign(target, scattered(way, target, indices, updates))


def _scatter_rows(way: str, target: Tensor, indices: TensorLike, updates: TensorLike) -> Tensor:
    return _scatter(way, target, as_tensor(indices)[..., None], updates)


# `use_locking` makes no difference, since writes never overlap in time.


@operation(operator=True, settings=("use_locking",))
def scatter_update(
    input_x: Tensor, indices: TensorLike, updates: TensorLike, use_locking: bool = True
) -> Tensor:
    """Write `updates` over the rows `indices` of `input_x`, in place."""
    return _scatter_rows("Update", input_x, indices, updates)


@operation(operator=True, settings=("use_locking",))
def scatter_add(
    input_x: Tensor, indices: TensorLike, updates: TensorLike, use_locking: bool = False
) -> Tensor:
    """Add `updates` to the rows `indices` of `input_x`, in place."""
    return _scatter_rows("Add", input_x, indices, updates)


@operator_class()
def ScatterSub(
    input_x: Tensor, indices: TensorLike, updates: TensorLike, *, use_locking: bool = False
) -> Tensor:
    """Subtract `updates` from the rows `indices` of `input_x`, in place."""
    return _scatter_rows("Sub", input_x, indices, updates)


@operation(operator=True, settings=("use_locking",))
def scatter_mul(
    input_x: Tensor, indices: TensorLike, updates: TensorLike, use_locking: bool = False
) -> Tensor:
    """Multiply the rows `indices` of `input_x` by `updates`, in place."""
    return _scatter_rows("Mul", input_x, indices, updates)


@operation(operator=True, settings=("use_locking",))
def scatter_div(
    input_x: Tensor, indices: TensorLike, updates: TensorLike, use_locking: bool = False
) -> Tensor:
    """Divide the rows `indices` of `input_x` by `updates`, in place."""
    return _scatter_rows("Div", input_x, indices, updates)


@operation(operator=True, settings=("use_locking",))
def scatter_max(
    input_x: Tensor, indices: TensorLike, updates: TensorLike, use_locking: bool = False
) -> Tensor:
    """Raise the rows `indices` of `input_x` to at least `updates`, in place."""
    return _scatter_rows("Max", input_x, indices, updates)


@operation(operator=True, settings=("use_locking",))
def scatter_min(
    input_x: Tensor, indices: TensorLike, updates: TensorLike, use_locking: bool = False
) -> Tensor:
    """Lower the rows `indices` of `input_x` to at most `updates`, in place."""
    return _scatter_rows("Min", input_x, indices, updates)


@operation(operator=True, settings=("use_locking",))
def scatter_nd_update(
    input_x: Tensor, indices: TensorLike, updates: TensorLike, use_locking: bool = True
) -> Tensor:
    """Write `updates` over the parts of `input_x` at these coordinates, in place."""
    return _scatter("Update", input_x, indices, updates)


@operation(operator=True, settings=("use_locking",))
def scatter_nd_add(
    input_x: Tensor, indices: TensorLike, updates: TensorLike, use_locking: bool = False
) -> Tensor:
    """Add `updates` to the parts of `input_x` at these coordinates, in place."""
    return _scatter("Add", input_x, indices, updates)


@operation(operator=True, settings=("use_locking",))
def scatter_nd_sub(
    input_x: Tensor, indices: TensorLike, updates: TensorLike, use_locking: bool = False
) -> Tensor:
    """Subtract `updates` from the parts of `input_x` at these coordinates, in place."""
    return _scatter("Sub", input_x, indices, updates)


@operation(operator=True, settings=("use_locking",))
def scatter_nd_mul(
    input_x: Tensor, indices: TensorLike, updates: TensorLike, use_locking: bool = False
) -> Tensor:
    """Multiply the parts of `input_x` at these coordinates by `updates`, in place."""
    return _scatter("Mul", input_x, indices, updates)


@operation(operator=True, settings=("use_locking",))
def scatter_nd_div(
    input_x: Tensor, indices: TensorLike, updates: TensorLike, use_locking: bool = False
) -> Tensor:
    """Divide the parts of `input_x` at these coordinates by `updates`, in place."""
    return _scatter("Div", input_x, indices, updates)


@operation(operator=True, settings=("use_locking",))
def scatter_nd_max(
    input_x: Tensor, indices: TensorLike, updates: TensorLike, use_locking: bool = False
) -> Tensor:
    """Raise the parts of `input_x` at these coordinates to at least `updates`, in place."""
    return _scatter("Max", input_x, indices, updates)


@operation(operator=True, settings=("use_locking",))
def scatter_nd_min(
    input_x: Tensor, indices: TensorLike, updates: TensorLike, use_locking: bool = False
) -> Tensor:
    """Lower the parts of `input_x` at these coordinates to at most `updates`, in place."""
    return _scatter("Min", input_x, indices, updates)


@operation(operator=True, settings=("axis",))
def inplace_index_add(var: Tensor, indices: TensorLike, updates: TensorLike, axis: int) -> Tensor:
    """Add `updates` at these indices of an axis of `var`, in place."""
    return assign(var, Tensor(writable(var)).index_add(indices, updates, axis))
