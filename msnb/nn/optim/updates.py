"""The update of one Parameter by each optimizer, as a composite.

Each takes the weight and its state, which it writes; then the gradient, which may be a RowTensor, and the
learning rate. `step` counts from 1.
"""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.gradients import dense
from msnb.core.promotion import widened
from msnb.core.tensor import Numeric
from msnb.ir import dtypes
from msnb.ops.arguments import as_float
from msnb.ops.optimizers.adam import adam_moments, adam_weight_decay_step, adamax_step
from msnb.ops.optimizers.part import Part
from msnb.ops.optimizers.steps import (
    adadelta_step,
    adagrad_step,
    ftrl_step,
    lars_gradient,
    momentum_step,
    proximal_adagrad_step,
    rmsprop_step,
    running_spread,
)
from msnb.ops.tensors.reductions import vector_norm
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
        added = OPS["where"](part.read(is_first) > 0, g, (1 - dampening) * g)
        is_first.set_data(0)
    momentum_step(part, weight, velocity, rate, momentum, nesterov, added)


@composite("adam_weight_decay", refs=3)
def ADAM_WEIGHT_DECAY_UPDATE(
    weight: Parameter, m: Parameter, v: Parameter, gradient: Gradient, rate: Tensor, decay: Numeric, *,
    beta1: float, beta2: float, eps: float,
) -> None:  # fmt: skip
    adam_weight_decay_step(Part(dense(gradient)), weight, m, v, rate, beta1, beta2, eps, decay)


@composite("rmsprop", refs=4)
def RMSPROP_UPDATE(
    weight: Parameter, mean_square: Parameter, mean: Parameter | None, moment: Parameter, gradient: Gradient,
    rate: Tensor, *, decay: float, momentum: float, eps: float,
) -> None:  # fmt: skip
    rmsprop_step(Part(dense(gradient)), weight, mean_square, mean, moment, rate, decay, momentum, eps)


@composite("adagrad", refs=2)
def ADAGRAD_UPDATE(
    weight: Parameter, squares: Parameter, gradient: Gradient, rate: Tensor, *, update_slots: bool
) -> None:
    adagrad_step(Part(gradient), weight, squares, rate, 0.0, update_slots)


@composite("adagrad_v2", refs=2)
def ADAGRAD_V2_UPDATE(
    weight: Parameter, squares: Parameter, gradient: Gradient, rate: Numeric, *, eps: float
) -> None:
    adagrad_step(Part(gradient), weight, squares, rate, eps, True)


@composite("proximal_adagrad", refs=2)
def PROXIMAL_ADAGRAD_UPDATE(
    weight: Parameter, squares: Parameter, gradient: Gradient, rate: Tensor, *, l1: float, l2: float
) -> None:
    proximal_adagrad_step(Part(gradient), weight, squares, rate, l1, l2)


@composite("ftrl", refs=3)
def FTRL_UPDATE(
    weight: Parameter, squares: Parameter, linear: Parameter, gradient: Gradient, rate: Tensor, *, l1: float,
    l2: float, power: float,
) -> None:  # fmt: skip
    ftrl_step(Part(gradient), weight, squares, linear, rate, l1, l2, power)


@composite("adadelta", refs=3)
def ADADELTA_UPDATE(
    weight: Parameter, squares: Parameter, steps: Parameter, gradient: Gradient, rate: Numeric, *, rho: float,
    eps: float,
) -> None:  # fmt: skip
    adadelta_step(Part(dense(gradient)), weight, squares, steps, rate, rho, eps)


@composite("rmsprop_v2", refs=4)
def RMSPROP_V2_UPDATE(
    weight: Parameter, mean_square: Parameter, mean: Parameter | None, moment: Parameter | None,
    gradient: Gradient, rate: Numeric, *, decay: float, momentum: float, eps: float,
) -> None:  # fmt: skip
    """Unlike in `rmsprop`, `eps` is added to the root, and the moment does not have the rate in it."""
    part = Part(dense(gradient))
    step = part.gradient / (OPS["sqrt"](running_spread(part, mean_square, mean, decay)) + eps)
    part.subtract(
        weight, rate * (step if moment is None else part.write(moment, momentum * part.read(moment) + step))
    )


@composite("rprop", refs=3)
def RPROP_UPDATE(
    weight: Parameter, previous: Parameter, sizes: Parameter, gradient: Gradient, rate: Numeric, step: Tensor,
    *, factors: tuple[float, ...], bounds: tuple[float, ...],
) -> None:  # fmt: skip
    """The rate is only the first step's size. Where the gradient changes sign, the weight waits."""
    part, where = Part(dense(gradient)), OPS["where"]
    agreement = OPS["sign"](part.gradient) * OPS["sign"](part.read(previous))
    size = where(step == 1, rate, part.read(sizes))
    size = where(agreement > 0, size * factors[1], where(agreement < 0, size * factors[0], size))
    g = part.write(previous, where(agreement < 0, 0, part.gradient))
    part.subtract(weight, OPS["sign"](g) * part.write(sizes, size.clamp(*bounds)))


@composite("asgd", refs=4)
def ASGD_UPDATE(
    weight: Parameter, average: Parameter, eta: Parameter, mu: Parameter, gradient: Gradient, rate: Numeric,
    step: Tensor, *, lambd: float, alpha: float, t0: float,
) -> None:  # fmt: skip
    """`eta` is the rate for the next step, and `mu` the share that the next weight has in the average."""
    part, now = Part(dense(gradient)), OPS["where"](step == 1, rate, eta)
    moved = part.write(weight, part.read(weight) * (1 - lambd * now) - now * part.gradient)
    part.write(average, OPS["where"](mu == 1, moved, part.read(average) + mu * (moved - part.read(average))))
    eta.set_data(rate / (1 + lambd * rate * step) ** alpha)
    mu.set_data(1 / OPS["maximum"](step - t0, 1.0))


def _unbiasing(beta: float, step: Tensor) -> Tensor:
    """`1 - beta ** step`, by which a running average that began at 0 is too small. In float32 it cancels."""
    return Tensor(1 - beta ** Tensor(step, dtypes.float64), dtypes.float32)


@composite("adamax", refs=3)
def ADAMAX_UPDATE(
    weight: Parameter, m: Parameter, largest: Parameter, gradient: Gradient, rate: Numeric, step: Tensor, *,
    beta1: float, beta2: float, eps: float, keeps_eps: bool,
) -> None:  # fmt: skip
    """With `keeps_eps`, that is added to each gradient's size, and else to their maximum."""
    inner, outer = (eps, 0.0) if keeps_eps else (0.0, eps)
    corrected = rate / _unbiasing(beta1, step)
    adamax_step(Part(dense(gradient)), weight, m, largest, corrected, beta1, beta2, inner, outer)


def _unbiased_moments(
    part: Part,
    m: Parameter,
    v: Parameter,
    largest_v: Parameter | None,
    step: Tensor,
    beta1: float,
    beta2: float,
) -> tuple[Tensor, Tensor]:
    """Update Adam's moments, and give the gradient's mean and its root mean square."""
    mean, square = adam_moments(part, m, v, largest_v, beta1, beta2)
    return mean / _unbiasing(beta1, step), OPS["sqrt"](square / _unbiasing(beta2, step))


@composite("adam_v2", refs=4)
def ADAM_V2_UPDATE(
    weight: Parameter, m: Parameter, v: Parameter, largest_v: Parameter | None, gradient: Gradient,
    rate: Numeric, step: Tensor, *, beta1: float, beta2: float, eps: float, decay: float,
) -> None:  # fmt: skip
    """Unlike in `adam`, `eps` is added after the correction. The decay bypasses the moments, as in AdamW."""
    part = Part(dense(gradient))
    mean, size = _unbiased_moments(part, m, v, largest_v, step, beta1, beta2)
    direction = mean / (size + eps)
    part.subtract(weight, rate * (direction + decay * part.read(weight) if decay else direction))


@composite("radam", refs=3)
def RADAM_UPDATE(
    weight: Parameter, m: Parameter, v: Parameter, gradient: Gradient, rate: Numeric, step: Tensor, *,
    beta1: float, beta2: float, eps: float,
) -> None:  # fmt: skip
    """After Liu and others (2020): plain momentum, until the second moment rests on enough steps."""
    part, t, most = Part(dense(gradient)), Tensor(step, dtypes.float64), 2 / (1 - beta2) - 1
    mean, size = _unbiased_moments(part, m, v, None, step, beta1, beta2)
    length = most - 2 * t * beta2**t / (1 - beta2**t)
    trust = OPS["sqrt"]((length - 4) * (length - 2) * most / ((most - 4) * (most - 2) * length))
    scale = Tensor(trust, dtypes.float32) / (size + eps / OPS["sqrt"](_unbiasing(beta2, step)))
    part.subtract(weight, rate * mean * OPS["where"](length > 5, scale, 1))


@composite("nadam", refs=4)
def NADAM_UPDATE(
    weight: Parameter, m: Parameter, v: Parameter, product: Parameter, gradient: Gradient, rate: Numeric,
    step: Tensor, *, beta1: float, beta2: float, eps: float, momentum_decay: float,
) -> None:  # fmt: skip
    """After Dozat (2016). The momentum grows with the step, and `product` is that of its values so far."""
    part = Part(dense(gradient))
    now, later = (beta1 * (1 - 0.5 * 0.96 ** (t * momentum_decay)) for t in (step, step + 1))
    product.set_data(so_far := product * now)
    _, size = _unbiased_moments(part, m, v, None, step, beta1, beta2)
    ahead = (1 - now) / (1 - so_far) * part.gradient + later / (1 - so_far * later) * part.read(m)
    part.subtract(weight, rate * ahead / (size + eps))


@composite("lamb", refs=3)
def LAMB_UPDATE(
    weight: Parameter, m: Parameter, v: Parameter, gradient: Gradient, rate: Tensor, step: Tensor,
    decay: Numeric, *, beta1: float, beta2: float, eps: float,
) -> None:  # fmt: skip
    part = Part(dense(gradient))
    mean, size = _unbiased_moments(part, m, v, None, step, beta1, beta2)
    direction = mean / (size + eps) + decay * part.read(weight)
    of_weight, of_step = vector_norm(part.read(weight)), vector_norm(direction)
    trust = OPS["where"]((of_weight > 0) & (of_step > 0), OPS["minimum"](of_weight / of_step, 10), 1)
    part.subtract(weight, rate * trust * direction)


@composite("lars")
def LARS_GRADIENT(
    weight: Tensor, gradient: Gradient, rate: Tensor, decay: Numeric, *, eps: float, coefficient: float,
    clips: bool,
) -> Tensor:  # fmt: skip
    """It writes nothing: another optimizer steps by its result."""
    w, g = widened(weight), widened(dense(gradient))
    return lars_gradient(w, g, (vector_norm(w), vector_norm(g)), decay, rate, eps, coefficient, clips)


def _root_mean_square(x: Tensor) -> Tensor:
    return vector_norm(x) / max(x.size, 1) ** 0.5


@composite("adafactor", refs=5)
def ADAFACTOR_UPDATE(
    weight: Parameter, moment: Parameter | None, by_row: Parameter, by_column: Parameter, squares: Parameter,
    gradient: Gradient, rate: Tensor, step: Tensor, decay: Numeric, *, eps: tuple[float, ...], clip: float,
    decay_rate: float, beta1: float, scales_rate: bool,
) -> None:  # fmt: skip
    """After Shazeer and Stern (2018). A matrix keeps its mean squares only `by_row` and `by_column`."""
    part, kept = Part(as_float(dense(gradient))), 1 - step**-decay_rate
    g, w = part.gradient, part.read(weight)
    seen = g * g + eps[0]
    if g.ndim < 2:
        direction = g / OPS["sqrt"](part.average(squares, kept, seen))
    else:
        rows = part.average(by_row, kept, seen.mean(-1))
        columns = part.average(by_column, kept, seen.mean(-2))
        direction = (
            g / OPS["sqrt"](rows / rows.mean(-1, True))[..., None] / OPS["sqrt"](columns)[..., None, :]
        )
    rate = rate * OPS["maximum"](_root_mean_square(w), eps[1]) if scales_rate else rate
    change = rate * direction / OPS["maximum"](_root_mean_square(direction) / clip, 1.0)
    part.subtract(
        weight, (change if moment is None else part.average(moment, beta1, change)) + rate * decay * w
    )
