"""Operations that write Parameters, and those that only steer gradients and order."""

from __future__ import annotations

from typing import Any

from msnb.ops.primitive import Primitive
from msnb.primitives import OPS, Parameter, Tensor, trees


def assign(variable: Parameter, value: Any) -> Any:
    """Write a Parameter. The result is what it then holds."""
    return OPS["Assign"](variable, value)


def assign_add(variable: Parameter, value: Any) -> Any:
    return assign(variable, variable + value)


def assign_sub(variable: Parameter, value: Any) -> Any:
    return assign(variable, variable - value)


def stop_gradient(value: Any) -> Any:
    """The same tensors, through which no gradient flows."""
    return trees.map_leaves(
        lambda leaf: OPS["stop_gradient"](leaf) if isinstance(leaf, Tensor) else leaf, value
    )


def depend(value: Any, expr: Any) -> Any:
    """`value`, after `expr`. Effects always happen in program order in msnb, so there is nothing to add."""
    return value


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
