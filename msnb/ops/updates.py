"""Operations that write their first operand: a Parameter, or a Tensor as `t[i] = v` does.

Each computes the new value with ordinary primitives and writes it once. So `Assign` is the only write that
the effects pass has to order. The optimizers' updates are in `optimizer_steps.py`.
"""

# mypy: no-warn-return-any
from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from msnb.core import dispatch
from msnb.core.broadcasting import broadcasts_to
from msnb.core.recording import branches_on_tensors, invoke
from msnb.core.tensor import (
    Numeric,
    TensorLike,
    Tensors,
    as_tensor,
)
from msnb.ir import dtypes
from msnb.ops.declaring import (
    operation,
    operator_class,
)
from msnb.primitives import OPS, Parameter, Tensor
from msnb.primitives.indexing import added_at, written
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


# Scattering. Each way to put updates into a tensor is `put(x, subscript, updates)`, and gives a new tensor.

Put = Callable[[Any, Any, Any], Any]


@branches_on_tensors
def _one_by_one(
    combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, subscript: Tensors, updates: Tensor
) -> Tensor:
    """In order, so that an index given twice takes in both of its updates."""
    for number in range(updates.shape[0]):
        place = tuple(indices[number] for indices in subscript)
        x = written(x, place, combine(x[place], updates[number]))
    return x


def _combining(combine: Callable[[Any, Any], Any]) -> Put:
    return lambda x, subscript, updates: invoke(_one_by_one, combine, x, subscript, updates)


def _divided(x: Tensor, y: Tensor) -> Tensor:
    """A quotient of integers is cut towards zero when it is written."""
    return x / y if dtypes.is_float(x.dtype) else (x - OPS["fmod"](x, y)) // y


_PUTS: dict[str, Put] = {
    "Update": written,
    "Add": added_at,
    "Sub": lambda x, subscript, updates: added_at(x, subscript, -updates),
    "Mul": _combining(operator.mul),
    "Div": _combining(_divided),
    "Max": _combining(OPS["maximum"]),
    "Min": _combining(OPS["minimum"]),
}


def _scatter(way: str, target: Tensor, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The last axis of `indices` holds a position on each of the first axes of `target`."""
    put, coordinates = _PUTS[way], as_tensor(indices)
    if not isinstance(target, Tensor):
        raise TypeError(f"scattering writes a Parameter or a Tensor, not {dispatch.describe(target)}")
    if not dtypes.is_integer(coordinates.dtype):
        raise TypeError(f"indices must be integers, not {coordinates.dtype}")
    depth = coordinates._tensor_type.shape[-1] if coordinates.ndim else None
    if not depth or depth > target.ndim:
        raise ValueError(
            f"{dispatch.describe(coordinates)} holds no positions in {dispatch.describe(target)}"
        )
    updates = Tensor(updates, target.dtype)
    shape = coordinates._tensor_type.shape[:-1] + target._tensor_type.shape[depth:]
    given = updates._tensor_type.shape
    if len(given) != len(shape) or any(m != n and None not in (m, n) for m, n in zip(given, shape)):
        raise ValueError(f"these indices need updates of shape {list(shape)}, not {list(given)}")
    coordinates = RESHAPE(coordinates, math.prod(coordinates.shape[:-1]), depth)
    updates = RESHAPE(updates, coordinates.shape[0], *target.shape[depth:])
    return assign(target, put(target._read(), tuple(coordinates[:, axis] for axis in range(depth)), updates))


def _scatter_rows(way: str, target: Tensor, indices: TensorLike, updates: TensorLike) -> Tensor:
    return _scatter(way, target, as_tensor(indices)[..., None], updates)


# `use_locking` makes no difference, since writes never overlap in time.


@operation(operator=True, settings=("use_locking",))
def scatter_update(
    input_x: Tensor, indices: TensorLike, updates: TensorLike, use_locking: bool = False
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


@operator_class()
def ScatterNdUpdate(
    input_x: Tensor, indices: TensorLike, updates: TensorLike, *, use_locking: bool = False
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
