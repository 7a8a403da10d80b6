"""Operations that write their first operand: a Parameter, or a Tensor as `t[i] = v` does.

Each computes the new value with ordinary primitives and writes it once. So `Assign` is the only write that
the effects pass has to order. The optimizers' updates are in `optimizer_steps.py`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from msnb.ops.composite import depend, stop_gradient  # noqa: F401
from msnb.ops.primitive import Primitive, operator_class
from msnb.primitives import OPS, Parameter, Tensor, dispatch
from msnb.primitives.indexing import added_at, written
from msnb.primitives.shapes import IOTA, RESHAPE, broadcasts_to, full
from msnb.primitives.tensor import as_tensor

__all__ = ["Adam", "Assign", "AssignAdd", "AssignSub", "assign", "assign_add", "assign_sub"]


def assign(variable: Tensor, value: Any) -> Any:
    """Write a Parameter or a Tensor. The result is what it then holds."""
    if isinstance(variable, Parameter) or not isinstance(variable, Tensor):
        return OPS["Assign"](variable, value)
    value = as_tensor(value)
    if value._tensor_type.size == variable._tensor_type.size == 1:
        value = RESHAPE(value, *variable.shape)
    if value.ndim != variable.ndim or not broadcasts_to(value._tensor_type.shape, variable._tensor_type.shape):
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


class Adam(Primitive):
    """One Adam step on `var` and its two moments, given the powers of the betas for this step."""

    def __init__(self, use_locking: bool = False, use_nesterov: bool = False) -> None:
        super().__init__()
        self.use_locking, self.use_nesterov = use_locking, use_nesterov

    def __call__(
        self, var: Parameter, m: Parameter, v: Parameter, beta1_power: Any, beta2_power: Any,
        lr: Any, beta1: Any, beta2: Any, epsilon: Any, gradient: Any,
    ) -> tuple[Any, Any, Any]:  # fmt: skip
        new_m = assign(m, beta1 * m + (1 - beta1) * gradient)
        new_v = assign(v, beta2 * v + (1 - beta2) * gradient * gradient)
        direction = beta1 * new_m + (1 - beta1) * gradient if self.use_nesterov else new_m
        rate = lr * (1 - beta2_power) ** 0.5 / (1 - beta1_power)
        return assign(var, var - rate * direction / (OPS["sqrt"](new_v) + epsilon)), new_m, new_v
