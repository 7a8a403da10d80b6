"""One step of each optimizer, as an operation that writes a Parameter and its accumulators.

Each gives what it wrote. `use_locking` makes no difference, since writes never overlap in time.
"""

from __future__ import annotations

from typing import Any

from msnb.ops.primitive import Primitive, prim_attr_register
from msnb.ops.sparse import Part, adam_direction, adam_rate
from msnb.ops.updates import assign, assign_add, assign_sub
from msnb.primitives import OPS, RowTensor, Tensor

__all__ = [
    "SGD", "Adam", "AdamWeightDecay", "ApplyAdaMax", "ApplyAdadelta", "ApplyAdagrad", "ApplyAdagradV2",
    "ApplyAdamWithAmsgrad", "ApplyAddSign", "ApplyCenteredRMSProp", "ApplyFtrl", "ApplyGradientDescent",
    "ApplyKerasMomentum", "ApplyMomentum", "ApplyPowerSign", "ApplyProximalAdagrad",
    "ApplyProximalGradientDescent", "ApplyRMSProp", "SparseApplyAdagradV2", "SparseApplyFtrl",
    "SparseApplyProximalAdagrad",
]  # fmt: skip

_sqrt, _sign, _maximum, _where = OPS["sqrt"], OPS["sign"], OPS["maximum"], OPS["where"]


def _now(*variables: Any) -> tuple[Any, ...]:
    return tuple(map(Tensor, variables))


class _Whole(Part):
    """All of each operand, which may then be a plain Tensor too."""

    def read(self, parameter: Any) -> Any:
        return Tensor(parameter)

    def write(self, parameter: Any, value: Any) -> Any:
        return assign(parameter, value)


def _rows(var: Any, gradient: Any, indices: Any) -> Part:
    return Part(RowTensor(indices, gradient, var.shape))


def _average(variable: Any, decay: Any, sample: Any) -> Any:
    return _Whole(sample).average(variable, decay, sample)


def _towards_zero(x: Any, distance: Any) -> Any:
    """The step that an L1 penalty takes."""
    return _sign(x) * _maximum(abs(x) - distance, 0)


class _Step(Primitive):
    @prim_attr_register
    def __init__(self, use_locking: bool = False) -> None: ...


class ApplyGradientDescent(_Step):
    def __call__(self, var: Any, alpha: Any, delta: Any) -> Any:
        return assign_sub(var, alpha * delta)


class ApplyMomentum(Primitive):
    use_nesterov: bool
    gradient_scale: float

    @prim_attr_register
    def __init__(
        self, use_nesterov: bool = False, use_locking: bool = False, gradient_scale: float = 1.0
    ) -> None: ...

    def __call__(
        self, variable: Any, accumulation: Any, learning_rate: Any, gradient: Any, momentum: Any
    ) -> Any:
        gradient = gradient * self.gradient_scale
        velocity = assign(accumulation, accumulation * momentum + gradient)
        return assign_sub(
            variable, learning_rate * (gradient + velocity * momentum if self.use_nesterov else velocity)
        )


class _WithNesterov(Primitive):
    use_nesterov: bool

    @prim_attr_register
    def __init__(self, use_locking: bool = False, use_nesterov: bool = False) -> None: ...


class ApplyKerasMomentum(_WithNesterov):
    """Momentum whose accumulator has the learning rate in it."""

    def __call__(self, var: Any, accum: Any, lr: Any, grad: Any, momentum: Any) -> Any:
        velocity = assign(accum, accum * momentum - lr * grad)
        return assign_add(var, velocity * momentum - lr * grad if self.use_nesterov else velocity), velocity


class SGD(Primitive):
    """`stat` is positive until the first step with momentum, which starts `accum` at the gradient."""

    dampening: float
    weight_decay: float
    nesterov: bool

    @prim_attr_register
    def __init__(self, dampening: float = 0.0, weight_decay: float = 0.0, nesterov: bool = False) -> None:
        if nesterov and dampening:
            raise ValueError(f"with `nesterov`, `dampening` must be 0, not {dampening}")

    def __call__(
        self, parameters: Any, gradient: Any, learning_rate: Any, accum: Any, momentum: Any, stat: Any
    ) -> Any:
        gradient, has_momentum = gradient + self.weight_decay * parameters, Tensor(momentum) > 0
        velocity = _where(stat > 0, gradient, accum * momentum + (1 - self.dampening) * gradient)
        assign(accum, _where(has_momentum, velocity, accum))
        assign(stat, _where(has_momentum, 0, stat))
        direction = gradient + velocity * momentum if self.nesterov else velocity
        return assign_sub(parameters, learning_rate * _where(has_momentum, direction, gradient))


def _adagrad(part: Part, var: Any, accum: Any, lr: Any, epsilon: float, update_slots: bool) -> Any:
    squares = part.read(accum)
    if update_slots:
        squares = part.write(accum, squares + part.gradient * part.gradient)
    part.subtract(var, lr * part.gradient / (_sqrt(squares) + epsilon))
    return _now(var, accum)


class ApplyAdagrad(Primitive):
    epsilon = 0.0
    update_slots: bool

    @prim_attr_register
    def __init__(self, update_slots: bool = True) -> None: ...

    def __call__(self, var: Any, accum: Any, lr: Any, grad: Any) -> Any:
        return _adagrad(_Whole(grad), var, accum, lr, self.epsilon, self.update_slots)


class ApplyAdagradV2(ApplyAdagrad):
    @prim_attr_register
    def __init__(self, epsilon: float, update_slots: bool = True) -> None: ...


class SparseApplyAdagradV2(Primitive):
    lr: float
    epsilon: float
    update_slots: bool

    @prim_attr_register
    def __init__(
        self, lr: float, epsilon: float, use_locking: bool = False, update_slots: bool = True
    ) -> None: ...

    def __call__(self, var: Any, accum: Any, grad: Any, indices: Any) -> Any:
        return _adagrad(_rows(var, grad, indices), var, accum, self.lr, self.epsilon, self.update_slots)


def _proximal(part: Part, var: Any, rate: Any, l1: Any, l2: Any) -> Any:
    moved = part.read(var) - rate * part.gradient
    return part.write(var, _towards_zero(moved, rate * l1) / (1 + rate * l2))


def _proximal_adagrad(part: Part, var: Any, accum: Any, lr: Any, l1: Any, l2: Any) -> Any:
    squares = part.write(accum, part.read(accum) + part.gradient * part.gradient)
    _proximal(part, var, lr / _sqrt(squares), l1, l2)
    return _now(var, accum)


class ApplyProximalGradientDescent(_Step):
    def __call__(self, var: Any, alpha: Any, l1: Any, l2: Any, delta: Any) -> Any:
        return _proximal(_Whole(delta), var, alpha, l1, l2)


class ApplyProximalAdagrad(_Step):
    def __call__(self, var: Any, accum: Any, lr: Any, l1: Any, l2: Any, grad: Any) -> Any:
        return _proximal_adagrad(_Whole(grad), var, accum, lr, l1, l2)


class SparseApplyProximalAdagrad(_Step):
    def __call__(self, var: Any, accum: Any, lr: Any, l1: Any, l2: Any, grad: Any, indices: Any) -> Any:
        return _proximal_adagrad(_rows(var, grad, indices), var, accum, lr, l1, l2)


def _ftrl(part: Part, var: Any, accum: Any, linear: Any, lr: Any, l1: Any, l2: Any, lr_power: Any) -> Any:
    g, squares = part.gradient, part.read(accum)
    before, after = squares**-lr_power, part.write(accum, squares + g * g) ** -lr_power
    total = part.write(linear, part.read(linear) + g - (after - before) / lr * part.read(var))
    return part.write(var, _where(abs(total) > l1, -_towards_zero(total, l1) / (after / lr + 2 * l2), 0))


class ApplyFtrl(_Step):
    def __call__(
        self, var: Any, accum: Any, linear: Any, grad: Any, lr: Any, l1: Any, l2: Any, lr_power: Any
    ) -> Any:
        return _ftrl(_Whole(grad), var, accum, linear, lr, l1, l2, lr_power)


class SparseApplyFtrl(Primitive):
    lr: float
    l1: float
    l2: float
    lr_power: float

    @prim_attr_register
    def __init__(
        self, lr: float, l1: float, l2: float, lr_power: float, use_locking: bool = False
    ) -> None: ...

    def __call__(self, var: Any, accum: Any, linear: Any, grad: Any, indices: Any) -> Any:
        _ftrl(_rows(var, grad, indices), var, accum, linear, self.lr, self.l1, self.l2, self.lr_power)
        return _now(var, accum, linear)


class ApplyAdadelta(_Step):
    def __call__(
        self, var: Any, accum: Any, accum_update: Any, lr: Any, rho: Any, epsilon: Any, grad: Any
    ) -> Any:
        step = _sqrt(accum_update + epsilon) / _sqrt(_average(accum, rho, grad * grad) + epsilon) * grad
        _average(accum_update, rho, step * step)
        return assign_sub(var, lr * step), *_now(accum, accum_update)


def _rms_step(var: Any, moment: Any, momentum: Any, change: Any, square: Any) -> Any:
    return assign_sub(var, assign(moment, moment * momentum + change / _sqrt(square)))


class ApplyRMSProp(_Step):
    def __call__(
        self, var: Any, mean_square: Any, moment: Any, learning_rate: Any, grad: Any,
        decay: Any, momentum: Any, epsilon: Any,
    ) -> Any:  # fmt: skip
        square = _average(mean_square, decay, grad * grad)
        return _rms_step(var, moment, momentum, learning_rate * grad, square + epsilon)


class ApplyCenteredRMSProp(_Step):
    def __call__(
        self, var: Any, mean_gradient: Any, mean_square: Any, moment: Any, grad: Any,
        learning_rate: Any, decay: Any, momentum: Any, epsilon: Any,
    ) -> Any:  # fmt: skip
        variance = _average(mean_square, decay, grad * grad) - _average(mean_gradient, decay, grad) ** 2
        return _rms_step(var, moment, momentum, learning_rate * grad, variance + epsilon)


class ApplyAddSign(_Step):
    """The step grows where the gradient agrees in sign with its average `m`, and shrinks elsewhere."""

    def __call__(self, var: Any, m: Any, lr: Any, alpha: Any, sign_decay: Any, beta: Any, grad: Any) -> Any:
        agreement = sign_decay * _sign(grad) * _sign(_average(m, beta, grad))
        return assign_sub(var, lr * self._factor(alpha, agreement) * grad), Tensor(m)

    def _factor(self, alpha: Any, agreement: Any) -> Any:
        return alpha + agreement


class ApplyPowerSign(ApplyAddSign):
    """As `ApplyAddSign`, with the logarithm of the factor's base in place of `alpha`."""

    def _factor(self, alpha: Any, agreement: Any) -> Any:
        return OPS["exp"](alpha * agreement)


class Adam(_WithNesterov):
    """One Adam step on `var` and its two moments, given the powers of the betas for this step."""

    def __call__(
        self, var: Any, m: Any, v: Any, beta1_power: Any, beta2_power: Any,
        lr: Any, beta1: Any, beta2: Any, epsilon: Any, gradient: Any,
    ) -> Any:  # fmt: skip
        direction = adam_direction(_Whole(gradient), m, v, beta1, beta2, epsilon, self.use_nesterov)
        return assign_sub(var, adam_rate(lr, beta1_power, beta2_power) * direction), *_now(m, v)


class AdamWeightDecay(_Step):
    def __call__(
        self,
        var: Any,
        m: Any,
        v: Any,
        lr: Any,
        beta1: Any,
        beta2: Any,
        epsilon: Any,
        decay: Any,
        gradient: Any,
    ) -> Any:
        direction = adam_direction(_Whole(gradient), m, v, beta1, beta2, epsilon)
        return assign_sub(var, lr * (direction + decay * var)), *_now(m, v)


class ApplyAdamWithAmsgrad(Primitive):
    beta1: float
    beta2: float
    epsilon: float

    @prim_attr_register
    def __init__(
        self, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, use_locking: bool = False
    ) -> None: ...

    def __call__(
        self, var: Any, m: Any, v: Any, vhat: Any, beta1_power: Any, beta2_power: Any, lr: Any, grad: Any
    ) -> Any:
        direction = adam_direction(_Whole(grad), m, v, self.beta1, self.beta2, self.epsilon, largest_v=vhat)
        return assign_sub(var, adam_rate(lr, beta1_power, beta2_power) * direction), *_now(m, v, vhat)


class ApplyAdaMax(_Step):
    def __call__(
        self,
        var: Any,
        m: Any,
        v: Any,
        beta1_power: Any,
        lr: Any,
        beta1: Any,
        beta2: Any,
        epsilon: Any,
        grad: Any,
    ) -> Any:
        mean, largest = _average(m, beta1, grad), assign(v, _maximum(beta2 * v, abs(grad)))
        return assign_sub(var, lr / (1 - beta1_power) * mean / (largest + epsilon)), mean, largest
