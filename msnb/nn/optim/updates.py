"""The update of one Parameter by each optimizer, as a composite.

Each takes the weight and its state, which it writes; then the gradient, which may be a RowTensor, and the
learning rate.
"""

from __future__ import annotations

from msnb.core.gradients import dense
from msnb.core.tensor import Numeric
from msnb.ops.sparse import Part, adam_direction
from msnb.primitives import OPS, Parameter, RowTensor, Tensor
from msnb.primitives.composites import composite

Gradient = Tensor | RowTensor


@composite("sgd", refs=1)
def SGD_UPDATE(weight: Parameter, gradient: Gradient, rate: Tensor) -> None:
    part = Part(gradient)
    part.subtract(weight, rate * part.gradient)


@composite("momentum", refs=3)
def MOMENTUM_UPDATE(
    weight: Parameter, velocity: Parameter, is_first: Parameter | None, gradient: Gradient, rate: Tensor,
    momentum: Tensor, *, nesterov: bool, dampening: float = 0.0,
) -> None:  # fmt: skip
    """`is_first` holds ones until the first step, whose gradient is not dampened."""
    part = Part(dense(gradient))
    added = g = part.gradient
    if is_first is not None:
        added = OPS["where"](is_first > 0, g, (1 - dampening) * g)
        is_first.set_data(0)
    step = part.write(velocity, momentum * part.read(velocity) + added)
    part.subtract(weight, rate * (g + momentum * step if nesterov else step))


@composite("adam_weight_decay", refs=3)
def ADAM_WEIGHT_DECAY_UPDATE(
    weight: Parameter, m: Parameter, v: Parameter, gradient: Gradient, rate: Tensor, decay: Numeric, *,
    beta1: float, beta2: float, eps: float,
) -> None:  # fmt: skip
    part = Part(dense(gradient))
    step = adam_direction(part, m, v, beta1, beta2, eps)
    has_decay = not isinstance(decay, float) or decay > 0
    part.subtract(weight, rate * (step + decay * part.read(weight) if has_decay else step))


@composite("rmsprop", refs=4)
def RMSPROP_UPDATE(
    weight: Parameter, mean_square: Parameter, mean: Parameter | None, moment: Parameter, gradient: Gradient,
    rate: Tensor, *, decay: float, momentum: float, eps: float,
) -> None:  # fmt: skip
    part = Part(dense(gradient))
    g = part.gradient
    spread = part.average(mean_square, decay, g * g)
    if mean is not None:  # rounding may leave a steady gradient with a variance just below 0
        spread = OPS["maximum"](spread - part.average(mean, decay, g) ** 2, 0)
    step = momentum * part.read(moment) + rate * g / OPS["sqrt"](spread + eps)
    part.subtract(weight, part.write(moment, step))


@composite("adagrad", refs=2)
def ADAGRAD_UPDATE(
    weight: Parameter, squares: Parameter, gradient: Gradient, rate: Tensor, *, update_slots: bool
) -> None:
    part = Part(gradient)
    g, total = part.gradient, part.read(squares)
    if update_slots:
        total = part.write(squares, total + g * g)
    # With `accum=0`, a weight that has had no gradient yet would step by 0 / 0.
    part.subtract(weight, rate * OPS["where"](g == 0, g, g / OPS["sqrt"](total)))
