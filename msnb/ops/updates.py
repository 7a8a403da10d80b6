"""Operations that write their first operand: a Parameter, or a Tensor as `t[i] = v` does.

Each computes the new value with ordinary primitives and writes it once. So `Assign` is the only write that
the effects pass has to order. The optimizers' updates are in `optimizer_steps.py`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from msnb.core import dispatch
from msnb.core.broadcasting import broadcasts_to
from msnb.core.recording import branches_on_tensors, invoke
from msnb.core.tensor import as_tensor
from msnb.ir import dtypes
from msnb.ops.primitive import Primitive, operator_class
from msnb.primitives import OPS, Parameter, Tensor
from msnb.primitives.indexing import added_at, written
from msnb.primitives.shapes import RESHAPE

__all__ = [
    "Assign", "AssignAdd", "AssignSub", "assign", "assign_add", "assign_sub",
    "ScatterAdd", "ScatterDiv", "ScatterMax", "ScatterMin", "ScatterMul", "ScatterSub", "ScatterUpdate",
    "scatter_add", "scatter_div", "scatter_max", "scatter_min", "scatter_mul", "scatter_update",
    "ScatterNdAdd", "ScatterNdDiv", "ScatterNdMax", "ScatterNdMin", "ScatterNdMul", "ScatterNdSub",
    "ScatterNdUpdate", "scatter_nd_add", "scatter_nd_div", "scatter_nd_max", "scatter_nd_min",
    "scatter_nd_mul", "scatter_nd_sub",
]  # fmt: skip


def assign(variable: Tensor, value: Any) -> Any:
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


def assign_add(variable: Tensor, value: Any) -> Any:
    return assign(variable, variable + value)


def assign_sub(variable: Tensor, value: Any) -> Any:
    return assign(variable, variable - value)


Assign = operator_class("Assign", assign)
AssignAdd = operator_class("AssignAdd", assign_add)
AssignSub = operator_class("AssignSub", assign_sub)


# Scattering. Each way to put updates into a tensor is `put(x, subscript, updates)`, and gives a new tensor.

Put = Callable[[Any, Any, Any], Any]


@branches_on_tensors
def _one_by_one(combine: Any, x: Any, subscript: Any, updates: Any) -> Any:
    """In order, so that an index given twice takes in both of its updates."""
    for number in range(updates.shape[0]):
        place = tuple(indices[number] for indices in subscript)
        x = written(x, place, combine(x[place], updates[number]))
    return x


def _combining(combine: Callable[[Any, Any], Any]) -> Put:
    return lambda x, subscript, updates: invoke(_one_by_one, combine, x, subscript, updates)


def _divided(x: Any, y: Any) -> Any:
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


def _scatter(put: Put, target: Any, coordinates: Any, updates: Any) -> Any:
    """The last axis of `coordinates` holds a position on each of the first axes of `target`."""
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


def _scatter_operation(way: str, is_nd: bool) -> tuple[Callable[..., Any], type[Primitive]]:
    """The function and the class. `use_locking` makes no difference, since writes never overlap in time."""

    def scatter(input_x: Any, indices: Any, updates: Any, use_locking: bool = False) -> Any:
        indices = as_tensor(indices)
        return _scatter(_PUTS[way], input_x, indices if is_nd else indices[..., None], updates)

    places = "the positions in the last axis of `indices`" if is_nd else "the rows `indices`"
    scatter.__doc__ = f"Write `input_x`, combining `updates` with it by `{way.lower()}` at {places}."
    scatter.__name__ = f"scatter_{'nd_' * is_nd}{way.lower()}"

    def initialize(self: Any, use_locking: bool = False) -> None:
        Primitive.__init__(self)
        self.use_locking = use_locking

    cls: Any = operator_class(f"Scatter{'Nd' * is_nd}{way}", scatter)
    cls.__init__ = initialize
    return scatter, cls


scatter_update, ScatterUpdate = _scatter_operation("Update", is_nd=False)
scatter_add, ScatterAdd = _scatter_operation("Add", is_nd=False)
_, ScatterSub = _scatter_operation("Sub", is_nd=False)
scatter_mul, ScatterMul = _scatter_operation("Mul", is_nd=False)
scatter_div, ScatterDiv = _scatter_operation("Div", is_nd=False)
scatter_max, ScatterMax = _scatter_operation("Max", is_nd=False)
scatter_min, ScatterMin = _scatter_operation("Min", is_nd=False)
_, ScatterNdUpdate = _scatter_operation("Update", is_nd=True)
scatter_nd_add, ScatterNdAdd = _scatter_operation("Add", is_nd=True)
scatter_nd_sub, ScatterNdSub = _scatter_operation("Sub", is_nd=True)
scatter_nd_mul, ScatterNdMul = _scatter_operation("Mul", is_nd=True)
scatter_nd_div, ScatterNdDiv = _scatter_operation("Div", is_nd=True)
scatter_nd_max, ScatterNdMax = _scatter_operation("Max", is_nd=True)
scatter_nd_min, ScatterNdMin = _scatter_operation("Min", is_nd=True)
