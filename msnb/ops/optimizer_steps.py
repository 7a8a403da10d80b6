"""One step of each optimizer but Adam, as an operation that writes a Parameter and its accumulators.

Each gives what it wrote. `use_locking` makes no difference, since writes never overlap in time.
"""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.promotion import is_half, widened
from msnb.core.tensor import Numeric, TensorLike, Tensors
from msnb.ops.arguments import as_float
from msnb.ops.declaring import public
from msnb.ops.primitive import Primitive, prim_attr_register
from msnb.ops.sparse import Part
from msnb.ops.updates import assign
from msnb.primitives import OPS, RowTensor, Tensor

_sqrt, _sign, _maximum, _where = OPS["sqrt"], OPS["sign"], OPS["maximum"], OPS["where"]


def values_of(*variables: Tensor) -> Tensors:
    return tuple(map(Tensor, variables))


def _write(variable: Tensor, value: Tensor) -> Tensor:
    """A step on float16 is worked out in float32, and rounded here."""
    return assign(variable, Tensor(value, variable.dtype) if is_half(variable) else value)


def _subtract(variable: Tensor, change: Tensor) -> Tensor:
    return _write(variable, variable - change)


def _square(x: Tensor) -> Tensor:
    wide = widened(as_float(x))
    return wide * wide


def _rows(var: Tensor, gradient: Tensor, indices: TensorLike) -> Part:
    return Part(RowTensor(indices, gradient, var.shape))


def _average(variable: Tensor, decay: Numeric, sample: Tensor) -> Tensor:
    return Part(as_float(sample)).average(variable, decay, sample)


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
        return _subtract(var, alpha * delta)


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
        velocity = _write(accum, accum * momentum - lr * grad)
        return _write(
            var, var + (velocity * momentum - lr * grad if self.use_nesterov else velocity)
        ), velocity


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
        gradient, has_momentum = gradient + self.weight_decay * parameters, Tensor(momentum) > 0
        velocity = _where(stat > 0, gradient, accum * momentum + (1 - self.dampening) * gradient)
        _write(accum, _where(has_momentum, velocity, accum))
        _write(stat, _where(has_momentum, 0, stat))
        direction = gradient + velocity * momentum if self.nesterov else velocity
        return _subtract(parameters, learning_rate * _where(has_momentum, direction, gradient))


def adagrad_step(
    part: Part, var: Tensor, accum: Tensor, lr: Numeric, epsilon: float, update_slots: bool
) -> Tensors:
    squares = part.read(accum)
    if update_slots:
        squares = part.write(accum, squares + part.gradient * part.gradient)
    part.subtract(var, lr * part.gradient / (_sqrt(squares) + epsilon))
    return values_of(var, accum)


@public()
class ApplyAdagrad(Primitive):
    """One Adagrad step: the rate is divided by the root of the sum of the squared gradients so far."""

    epsilon = 0.0
    update_slots: bool

    @prim_attr_register
    def __init__(self, update_slots: bool = True) -> None: ...

    def __call__(self, var: Tensor, accum: Tensor, lr: Numeric, grad: Tensor) -> Tensors:
        return adagrad_step(Part(grad), var, accum, lr, self.epsilon, self.update_slots)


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
        return adagrad_step(_rows(var, grad, indices), var, accum, self.lr, self.epsilon, self.update_slots)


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
) -> Tensors:
    squares = part.write(accum, part.read(accum) + part.gradient * part.gradient)
    _proximal(part, var, lr / _sqrt(squares), l1, l2)
    return values_of(var, accum)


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
        return proximal_adagrad_step(Part(grad), var, accum, lr, l1, l2)


@public()
class SparseApplyProximalAdagrad(Step):
    """`ApplyProximalAdagrad` on the rows `indices` alone."""

    def __call__(
        self, var: Tensor, accum: Tensor, lr: Numeric, l1: Numeric, l2: Numeric, grad: Tensor,
        indices: TensorLike,
    ) -> Tensors:  # fmt: skip
        return proximal_adagrad_step(_rows(var, grad, indices), var, accum, lr, l1, l2)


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
        total = widened(_write(gradient_accumulator, gradient_accumulator + grad))
        squares = widened(_write(gradient_squared_accumulator, gradient_squared_accumulator + _square(grad)))
        return _write(
            var, -lr * _towards_zero(total, l1 * global_step) / (l2 * global_step * lr + _sqrt(squares))
        )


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


def _rms_step(var: Tensor, moment: Tensor, momentum: Numeric, change: Tensor, square: Tensor) -> Tensor:
    return _subtract(var, _write(moment, moment * momentum + change / _sqrt(square)))


@public()
class ApplyRMSProp(Step):
    """One step with momentum, divided by the running root mean square of the gradients."""

    def __call__(
        self, var: Tensor, mean_square: Tensor, moment: Tensor, learning_rate: Numeric, grad: Tensor,
        decay: Numeric, momentum: Numeric, epsilon: Numeric,
    ) -> Tensor:  # fmt: skip
        square = _average(mean_square, decay, _square(grad))
        return _rms_step(var, moment, momentum, learning_rate * grad, square + epsilon)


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
        part = _rows(var, grad, indices)
        spread = _sqrt(part.average(ms, self.rho, part.gradient * part.gradient) + self.epsilon)
        part.subtract(var, part.write(mom, self.momentum * part.read(mom) + lr * part.gradient / spread))
        return values_of(var, ms, mom)


@public()
class ApplyCenteredRMSProp(Step):
    """`ApplyRMSProp`, with the running variance of the gradients in place of their mean square."""

    def __call__(
        self, var: Tensor, mean_gradient: Tensor, mean_square: Tensor, moment: Tensor, grad: Tensor,
        learning_rate: Numeric, decay: Numeric, momentum: Numeric, epsilon: Numeric,
    ) -> Tensor:  # fmt: skip
        variance = _average(mean_square, decay, _square(grad)) - _average(mean_gradient, decay, grad) ** 2
        return _rms_step(var, moment, momentum, learning_rate * grad, variance + epsilon)


@public()
class ApplyAddSign(Step):
    """The step grows where the gradient agrees in sign with its average `m`, and shrinks elsewhere."""

    def __call__(
        self, var: Tensor, m: Tensor, lr: Numeric, alpha: Numeric, sign_decay: Numeric, beta: Numeric,
        grad: Tensor,
    ) -> Tensors:  # fmt: skip
        agreement = sign_decay * _sign(grad) * _sign(_average(m, beta, grad))
        return _subtract(var, lr * self._factor(alpha, agreement) * grad), Tensor(m)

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
