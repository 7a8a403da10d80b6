"""One step of each optimizer but Adam, as an operation that writes a Parameter and its accumulators.

Each gives what it wrote. `use_locking` makes no difference, since writes never overlap in time.
"""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.promotion import widened
from msnb.core.tensor import Numeric, TensorLike, Tensors
from msnb.ops.declaring import public
from msnb.ops.optimizers.part import Part
from msnb.ops.primitive import Primitive, prim_attr_register
from msnb.primitives import OPS, RowTensor, Tensor

_sqrt, _sign, _maximum, _where = OPS["sqrt"], OPS["sign"], OPS["maximum"], OPS["where"]


def values_of(*variables: Tensor) -> Tensors:
    return tuple(map(Tensor, variables))


def _rows(var: Tensor, gradient: Tensor, indices: TensorLike) -> Part:
    return Part(RowTensor(indices, gradient, var.shape))


def _towards_zero(x: Tensor, distance: Numeric) -> Tensor:
    """The step that an L1 penalty takes."""
    return _sign(x) * _maximum(abs(x) - distance, 0)


class Step(Primitive):
    @prim_attr_register
    def __init__(self, use_locking: bool = False) -> None: ...


@public()
class ApplyGradientDescent(Step):
    """`var -= alpha * delta`."""

    def __call__(self, var: Tensor, alpha: Numeric, delta: Tensor) -> Tensor:
        part = Part(delta)
        part.subtract(var, alpha * part.gradient)
        return Tensor(var)


def momentum_step(
    part: Part, var: Tensor, velocity: Tensor, rate: Numeric, momentum: Numeric, nesterov: bool,
    added: Tensor | None = None,
) -> None:  # fmt: skip
    """The velocity takes in the gradient, or `added` in its place."""
    step = part.write(velocity, momentum * part.read(velocity) + (part.gradient if added is None else added))
    part.subtract(var, rate * (part.gradient + momentum * step if nesterov else step))


@public()
class ApplyMomentum(Primitive):
    """One step along the accumulation, after that has decayed and taken in the gradient."""

    use_nesterov: bool
    gradient_scale: float

    @prim_attr_register
    def __init__(
        self, use_nesterov: bool = False, use_locking: bool = False, gradient_scale: float = 1.0
    ) -> None: ...

    def __call__(
        self, variable: Tensor, accumulation: Tensor, learning_rate: Numeric, gradient: Tensor,
        momentum: Numeric,
    ) -> Tensor:  # fmt: skip
        part = Part(widened(gradient) * self.gradient_scale)
        momentum_step(part, variable, accumulation, learning_rate, momentum, self.use_nesterov)
        return Tensor(variable)


class StepWithNesterov(Primitive):
    use_nesterov: bool

    @prim_attr_register
    def __init__(self, use_locking: bool = False, use_nesterov: bool = False) -> None: ...


@public()
class ApplyKerasMomentum(StepWithNesterov):
    """Momentum whose accumulator has the learning rate in it."""

    def __call__(self, var: Tensor, accum: Tensor, lr: Numeric, grad: Tensor, momentum: Numeric) -> Tensors:
        part = Part(grad)
        change = lr * part.gradient
        velocity = part.write(accum, part.read(accum) * momentum - change)
        part.write(var, part.read(var) + (velocity * momentum - change if self.use_nesterov else velocity))
        return values_of(var, accum)


@public()
class SGD(Primitive):
    """One step of gradient descent, with momentum and weight decay.

    `stat` is positive until the first step with momentum, which starts `accum` at the gradient.
    """

    dampening: float
    weight_decay: float
    nesterov: bool

    @prim_attr_register
    def __init__(self, dampening: float = 0.0, weight_decay: float = 0.0, nesterov: bool = False) -> None:
        if nesterov and dampening:
            raise ValueError(f"with `nesterov`, `dampening` must be 0, not {dampening}")

    def __call__(
        self, parameters: Tensor, gradient: Tensor, learning_rate: Numeric, accum: Tensor, momentum: Numeric,
        stat: Tensor,
    ) -> Tensor:  # fmt: skip
        part, has_momentum = Part(gradient), Tensor(momentum) > 0
        g = part.gradient + self.weight_decay * part.read(parameters)
        before, is_first = part.read(accum), part.read(stat)
        velocity = _where(is_first > 0, g, before * momentum + (1 - self.dampening) * g)
        part.write(accum, _where(has_momentum, velocity, before))
        part.write(stat, _where(has_momentum, 0, is_first))
        direction = g + velocity * momentum if self.nesterov else velocity
        part.subtract(parameters, learning_rate * _where(has_momentum, direction, g))
        return Tensor(parameters)


def adagrad_step(
    part: Part, var: Tensor, accum: Tensor, lr: Numeric, epsilon: float, update_slots: bool
) -> None:
    g, squares = part.gradient, part.read(accum)
    if update_slots:
        squares = part.write(accum, squares + g * g)
    # With no `epsilon`, a weight that has had no gradient yet would step by 0 / 0.
    direction = g / (_sqrt(squares) + epsilon) if epsilon else _where(g == 0, g, g / _sqrt(squares))
    part.subtract(var, lr * direction)


@public()
class ApplyAdagrad(Primitive):
    """One Adagrad step: the rate is divided by the root of the sum of the squared gradients so far."""

    epsilon = 0.0
    update_slots: bool

    @prim_attr_register
    def __init__(self, update_slots: bool = True) -> None: ...

    def __call__(self, var: Tensor, accum: Tensor, lr: Numeric, grad: Tensor) -> Tensors:
        adagrad_step(Part(grad), var, accum, lr, self.epsilon, self.update_slots)
        return values_of(var, accum)


@public()
class ApplyAdagradV2(ApplyAdagrad):
    """`ApplyAdagrad`, with `epsilon` added to the root."""

    @prim_attr_register
    def __init__(self, epsilon: float, update_slots: bool = True) -> None: ...


@public()
class SparseApplyAdagradV2(Primitive):
    """`ApplyAdagradV2` on the rows `indices` alone."""

    lr: float
    epsilon: float
    update_slots: bool

    @prim_attr_register
    def __init__(
        self, lr: float, epsilon: float, use_locking: bool = False, update_slots: bool = True
    ) -> None: ...

    def __call__(self, var: Tensor, accum: Tensor, grad: Tensor, indices: TensorLike) -> Tensors:
        adagrad_step(_rows(var, grad, indices), var, accum, self.lr, self.epsilon, self.update_slots)
        return values_of(var, accum)


@public()
class SparseApplyAdagrad(SparseApplyAdagradV2):
    """`ApplyAdagrad` on the rows `indices` alone."""

    epsilon = 0.0

    @prim_attr_register
    def __init__(self, lr: float, update_slots: bool = True, use_locking: bool = False) -> None: ...


def _proximal(part: Part, var: Tensor, rate: Numeric, l1: Numeric, l2: Numeric) -> Tensor:
    moved = part.read(var) - rate * part.gradient
    return part.write(var, _towards_zero(moved, rate * l1) / (1 + rate * l2))


def proximal_adagrad_step(
    part: Part, var: Tensor, accum: Tensor, lr: Numeric, l1: Numeric, l2: Numeric
) -> None:
    squares = part.write(accum, part.read(accum) + part.gradient * part.gradient)
    _proximal(part, var, lr / _sqrt(squares), l1, l2)


@public()
class ApplyProximalGradientDescent(Step):
    """One step of gradient descent, and then one towards zero for the L1 and L2 penalties."""

    def __call__(self, var: Tensor, alpha: Numeric, l1: Numeric, l2: Numeric, delta: Tensor) -> Tensor:
        return Tensor(_proximal(Part(delta), var, alpha, l1, l2), var.dtype)


@public()
class ApplyProximalAdagrad(Step):
    """`ApplyProximalGradientDescent` at Adagrad's rate."""

    def __call__(
        self, var: Tensor, accum: Tensor, lr: Numeric, l1: Numeric, l2: Numeric, grad: Tensor
    ) -> Tensors:
        proximal_adagrad_step(Part(grad), var, accum, lr, l1, l2)
        return values_of(var, accum)


@public()
class SparseApplyProximalAdagrad(Step):
    """`ApplyProximalAdagrad` on the rows `indices` alone."""

    def __call__(
        self, var: Tensor, accum: Tensor, lr: Numeric, l1: Numeric, l2: Numeric, grad: Tensor,
        indices: TensorLike,
    ) -> Tensors:  # fmt: skip
        proximal_adagrad_step(_rows(var, grad, indices), var, accum, lr, l1, l2)
        return values_of(var, accum)


def ftrl_step(
    part: Part, var: Tensor, accum: Tensor, linear: Tensor, lr: Numeric, l1: Numeric, l2: Numeric,
    lr_power: Numeric,
) -> Tensor:  # fmt: skip
    g, squares = part.gradient, part.read(accum)
    before, after = squares**-lr_power, part.write(accum, squares + g * g) ** -lr_power
    total = part.write(linear, part.read(linear) + g - (after - before) / lr * part.read(var))
    return part.write(var, _where(abs(total) > l1, -_towards_zero(total, l1) / (after / lr + 2 * l2), 0))


@public()
class ApplyFtrl(Step):
    """One step of "follow the regularised leader"."""

    def __call__(
        self, var: Tensor, accum: Tensor, linear: Tensor, grad: Tensor, lr: Numeric, l1: Numeric, l2: Numeric,
        lr_power: Numeric,
    ) -> Tensor:  # fmt: skip
        return Tensor(ftrl_step(Part(grad), var, accum, linear, lr, l1, l2, lr_power), var.dtype)


@public()
class SparseApplyFtrl(Primitive):
    """`ApplyFtrl` on the rows `indices` alone."""

    lr: float
    l1: float
    l2: float
    lr_power: float

    @prim_attr_register
    def __init__(
        self, lr: float, l1: float, l2: float, lr_power: float, use_locking: bool = False
    ) -> None: ...

    def __call__(
        self, var: Tensor, accum: Tensor, linear: Tensor, grad: Tensor, indices: TensorLike
    ) -> Tensors:
        ftrl_step(_rows(var, grad, indices), var, accum, linear, self.lr, self.l1, self.l2, self.lr_power)
        return values_of(var, accum, linear)


@public()
class FusedSparseFtrl(SparseApplyFtrl):
    """`ApplyFtrl` on the rows `indices` alone, as in `SparseApplyFtrl`."""


@public()
class FusedSparseProximalAdagrad(SparseApplyProximalAdagrad):
    """`ApplyProximalAdagrad` on the rows `indices` alone, as in `SparseApplyProximalAdagrad`."""


@public()
class ApplyAdagradDA(Step):
    """Adagrad by dual averaging: `var` follows from the sums of all gradients and of their squares."""

    def __call__(
        self, var: Tensor, gradient_accumulator: Tensor, gradient_squared_accumulator: Tensor, grad: Tensor,
        lr: Numeric, l1: Numeric, l2: Numeric, global_step: Numeric,
    ) -> Tensor:  # fmt: skip
        part = Part(grad)
        g = part.gradient
        total = part.write(gradient_accumulator, part.read(gradient_accumulator) + g)
        squares = part.write(gradient_squared_accumulator, part.read(gradient_squared_accumulator) + g * g)
        shrunk = _towards_zero(total, l1 * global_step)
        part.write(var, -lr * shrunk / (l2 * global_step * lr + _sqrt(squares)))
        return Tensor(var)


def adadelta_step(
    part: Part, var: Tensor, accum: Tensor, accum_update: Tensor, lr: Numeric, rho: Numeric, epsilon: Numeric
) -> None:
    g = part.gradient
    step = _sqrt(part.read(accum_update) + epsilon) / _sqrt(part.average(accum, rho, g * g) + epsilon) * g
    part.average(accum_update, rho, step * step)
    part.subtract(var, lr * step)


@public()
class ApplyAdadelta(Step):
    """One Adadelta step, scaled by the running sizes of the steps and of the gradients."""

    def __call__(
        self, var: Tensor, accum: Tensor, accum_update: Tensor, lr: Numeric, rho: Numeric, epsilon: Numeric,
        grad: Tensor,
    ) -> Tensors:  # fmt: skip
        adadelta_step(Part(grad), var, accum, accum_update, lr, rho, epsilon)
        return values_of(var, accum, accum_update)


@public()
class SparseApplyAdadelta(Primitive):
    """`ApplyAdadelta` on the rows `indices` alone."""

    epsilon: float

    @prim_attr_register
    def __init__(self, epsilon: float, use_locking: bool = False) -> None: ...

    def __call__(
        self, var: Tensor, accum: Tensor, accum_update: Tensor, lr: Numeric, rho: Numeric, grad: Tensor,
        indices: TensorLike,
    ) -> Tensors:  # fmt: skip
        adadelta_step(_rows(var, grad, indices), var, accum, accum_update, lr, rho, self.epsilon)
        return values_of(var, accum, accum_update)


def running_spread(part: Part, mean_square: Tensor, mean: Tensor | None, decay: Numeric) -> Tensor:
    """The gradient's running mean square or, given its `mean` too, its variance."""
    spread = part.average(mean_square, decay, part.gradient * part.gradient)
    if mean is None:
        return spread
    # Rounding may leave a steady gradient with a variance just below 0.
    return _maximum(spread - part.average(mean, decay, part.gradient) ** 2, 0)


def rmsprop_step(
    part: Part, var: Tensor, mean_square: Tensor, mean: Tensor | None, moment: Tensor, lr: Numeric,
    decay: Numeric, momentum: Numeric, epsilon: Numeric,
) -> None:  # fmt: skip
    spread = running_spread(part, mean_square, mean, decay)
    step = momentum * part.read(moment) + lr * part.gradient / _sqrt(spread + epsilon)
    part.subtract(var, part.write(moment, step))


@public()
class ApplyRMSProp(Step):
    """One step with momentum, divided by the running root mean square of the gradients."""

    def __call__(
        self, var: Tensor, mean_square: Tensor, moment: Tensor, learning_rate: Numeric, grad: Tensor,
        decay: Numeric, momentum: Numeric, epsilon: Numeric,
    ) -> Tensor:  # fmt: skip
        rmsprop_step(Part(grad), var, mean_square, None, moment, learning_rate, decay, momentum, epsilon)
        return Tensor(var)


@public()
class SparseApplyRMSProp(Primitive):
    """`ApplyRMSProp` on the rows `indices` alone."""

    rho: float
    momentum: float
    epsilon: float

    @prim_attr_register
    def __init__(self, rho: float, momentum: float, epsilon: float, use_locking: bool = False) -> None: ...

    def __call__(
        self, var: Tensor, ms: Tensor, mom: Tensor, lr: Numeric, grad: Tensor, indices: TensorLike
    ) -> Tensors:
        rmsprop_step(_rows(var, grad, indices), var, ms, None, mom, lr, self.rho, self.momentum, self.epsilon)
        return values_of(var, ms, mom)


@public()
class ApplyCenteredRMSProp(Step):
    """`ApplyRMSProp`, with the running variance of the gradients in place of their mean square."""

    def __call__(
        self, var: Tensor, mean_gradient: Tensor, mean_square: Tensor, moment: Tensor, grad: Tensor,
        learning_rate: Numeric, decay: Numeric, momentum: Numeric, epsilon: Numeric,
    ) -> Tensor:  # fmt: skip
        state = mean_square, mean_gradient, moment
        rmsprop_step(Part(grad), var, *state, learning_rate, decay, momentum, epsilon)
        return Tensor(var)


@public()
class ApplyAddSign(Step):
    """The step grows where the gradient agrees in sign with its average `m`, and shrinks elsewhere."""

    def __call__(
        self, var: Tensor, m: Tensor, lr: Numeric, alpha: Numeric, sign_decay: Numeric, beta: Numeric,
        grad: Tensor,
    ) -> Tensors:  # fmt: skip
        part = Part(grad)
        g = part.gradient
        agreement = sign_decay * _sign(g) * _sign(part.average(m, beta, g))
        part.subtract(var, lr * self._factor(alpha, agreement) * g)
        return values_of(var, m)

    def _factor(self, alpha: Numeric, agreement: Tensor) -> Tensor:
        return alpha + agreement


@public()
class ApplyPowerSign(ApplyAddSign):
    """As `ApplyAddSign`, with the logarithm of the factor's base in place of `alpha`."""

    def _factor(self, alpha: Numeric, agreement: Tensor) -> Tensor:
        return OPS["exp"](alpha * agreement)


def lars_gradient(
    weight: Tensor, gradient: Tensor, norms: Tensors, decay: Numeric, rate: Numeric, epsilon: float,
    coefficient: float, clips: bool,
) -> Tensor:  # fmt: skip
    """The decayed gradient, scaled by how large the weight is beside it. `norms` are those of the two."""
    trust = coefficient * norms[0] / (norms[1] + decay * norms[0] + epsilon)
    trust = _where((norms[0] > 0) & (norms[1] > 0), trust, 1)
    return (OPS["minimum"](trust / rate, 1) if clips else trust) * (gradient + decay * weight)


@public()
class LARSUpdate(Primitive):
    """The gradient that layer-wise adaptive rate scaling steps by. The two norms are sums of squares."""

    epsilon: float
    hyperpara: float
    use_clip: bool

    @prim_attr_register
    def __init__(self, epsilon: float = 1e-5, hyperpara: float = 0.001, use_clip: bool = False) -> None: ...

    def __call__(
        self, weight: Tensor, gradient: Tensor, norm_weight: Tensor, norm_gradient: Tensor,
        weight_decay: Numeric, learning_rate: Numeric,
    ) -> Tensor:  # fmt: skip
        norms = _sqrt(norm_weight), _sqrt(norm_gradient)
        settings = self.epsilon, self.hyperpara, self.use_clip
        return lars_gradient(weight, gradient, norms, weight_decay, learning_rate, *settings)
