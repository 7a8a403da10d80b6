"""Gradient descent: plain, with momentum, averaged, by signs alone, and scaled for each layer."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msnb.nn.arguments import flag, number, two_numbers
from msnb.nn.cell import Cell
from msnb.nn.optim.optimizer import Gradients, Optimizer, Params, Rate, state
from msnb.nn.optim.updates import ASGD_UPDATE, LARS_GRADIENT, MOMENTUM_UPDATE, RPROP_UPDATE, SGD_UPDATE
from msnb.primitives import Parameter

__all__ = ["ASGD", "LARS", "SGD", "Momentum", "Rprop"]


class SGD(Optimizer):
    """`p -= learning_rate * gradient`. With `momentum`, a decaying sum of the gradients takes their place."""

    def __init__(
        self, params: Params, learning_rate: Rate = 0.1, momentum: float = 0.0, dampening: float = 0.0,
        weight_decay: float | Cell = 0.0, nesterov: bool = False, loss_scale: float = 1.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.dampening, self.nesterov = number("dampening", dampening, 0), flag("nesterov", nesterov)
        self.has_momentum = number("momentum", momentum, 0) > 0
        if nesterov and (dampening or not momentum):
            raise ValueError("`nesterov` needs a `momentum` above 0 and a `dampening` of 0")
        self.momentum = state("momentum", momentum) if momentum else 0.0
        if momentum:
            self.accum = self._state_for_each("accum")
            # Ones until the first step, whose gradient is not dampened.
            self.stat = self._state_for_each("stat", "ones") if dampening else ()

    def construct(self, gradients: Gradients) -> None:
        for i, gradient, rate in self._updates(gradients):
            if self.has_momentum:
                MOMENTUM_UPDATE(
                    self.parameters[i], self.accum[i], self.stat[i] if self.dampening else None, gradient,
                    rate, self.momentum, nesterov=self.nesterov, dampening=self.dampening,
                )  # fmt: skip
            else:
                SGD_UPDATE(self.parameters[i], gradient, rate)


class Momentum(Optimizer):
    """`v = momentum * v + gradient`, and then `p -= learning_rate * v`."""

    def __init__(
        self, params: Params, learning_rate: Rate, momentum: float, weight_decay: float | Cell = 0.0,
        loss_scale: float = 1.0, use_nesterov: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.momentum = state("momentum", number("momentum", momentum, 0))
        self.use_nesterov = flag("use_nesterov", use_nesterov)
        self.moments = self._state_for_each("moments")

    def construct(self, gradients: Gradients) -> None:
        for i, gradient, rate in self._updates(gradients):
            weight, velocity = self.parameters[i], self.moments[i]
            MOMENTUM_UPDATE(weight, velocity, None, gradient, rate, self.momentum, nesterov=self.use_nesterov)


class ASGD(Optimizer):
    """SGD with a decaying rate, which also keeps in `ax` the average of the weights from step `t0` on."""

    def __init__(
        self, params: Params, learning_rate: Rate = 0.1, lambd: float = 1e-4, alpha: float = 0.75,
        t0: float = 1e6, weight_decay: float | Cell = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay)
        self.lambd, self.alpha, self.t0 = number("lambd", lambd), number("alpha", alpha), number("t0", t0)
        self.mu, self.eta = self._number_for_each("mu_", 1), self._number_for_each("eta_", 0)
        self.ax = self._state_for_each("ax_")

    def construct(self, gradients: Gradients) -> None:
        steps, step = self._updates(gradients), self._steps()
        for i, gradient, rate in steps:
            state = self.parameters[i], self.ax[i], self.eta[i], self.mu[i]
            ASGD_UPDATE(*state, gradient, rate, step, lambd=self.lambd, alpha=self.alpha, t0=self.t0)


def rprop_factors(name: str, etas: Sequence[float]) -> tuple[float, float]:
    shrink, grow = two_numbers(name, etas)
    if not 0 < shrink < 1 < grow:
        raise ValueError(f"`{name}` must be a factor between 0 and 1, and then one above 1, not {etas}")
    return shrink, grow


def rprop_bounds(name: str, sizes: Sequence[float]) -> tuple[float, float]:
    least, most = two_numbers(name, sizes)
    return least, number(name, most, least)


class Rprop(Optimizer):
    """Steps by the gradient's sign. A weight's step grows while that stays, and else shrinks."""

    def __init__(
        self, params: Params, learning_rate: Rate = 0.1, etas: Sequence[float] = (0.5, 1.2),
        step_sizes: Sequence[float] = (1e-6, 50.0), weight_decay: float | Cell = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay)
        self.etas, self.step_sizes = rprop_factors("etas", etas), rprop_bounds("step_sizes", step_sizes)
        self.prev, self.step_size = self._state_for_each("prev"), self._state_for_each("step_size")

    def construct(self, gradients: Gradients) -> None:
        steps, step = self._updates(gradients), self._steps()
        for i, gradient, rate in steps:
            state = self.parameters[i], self.prev[i], self.step_size[i]
            RPROP_UPDATE(*state, gradient, rate, step, factors=self.etas, bounds=self.step_sizes)


def _is_a_weight(parameter: Parameter) -> bool:
    return "LayerNorm" not in parameter.name and "bias" not in parameter.name


class LARS(Optimizer):
    """Scales the gradient of each Parameter that `lars_filter` picks to its norm, and lets `optimizer` step.

    It takes over the weight decay and the loss scale of `optimizer`, and decays only what it picks.
    """

    def __init__(
        self, optimizer: Optimizer, epsilon: float = 1e-5, coefficient: float = 0.001, use_clip: bool = False,
        lars_filter: Callable[[Parameter], bool] = _is_a_weight,
    ) -> None:  # fmt: skip
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"LARS wraps an Optimizer, not {type(optimizer).__name__}")
        super().__init__(0.0, optimizer.parameters, loss_scale=optimizer.loss_scale)
        shared = "global_step learning_rate is_group is_group_lr dynamic_lr weight_decay decay_flags"
        for name in shared.split():
            setattr(self, name, None)
            setattr(self, name, getattr(optimizer, name))
        optimizer.decay_flags, optimizer.loss_scale = (False,) * len(self.parameters), 1.0
        self.opt, self.lars_flag = optimizer, tuple(bool(lars_filter(each)) for each in self.parameters)
        self.epsilon, self.coefficient = number("epsilon", epsilon, 0), number("coefficient", coefficient, 0)
        self.use_clip = flag("use_clip", use_clip)

    def construct(self, gradients: Gradients) -> None:
        scaled = [*self.scale_grad(self._checked(gradients))]
        rates = self._for_each(self.get_lr())
        decays = self._decays()
        for i in (i for i, is_picked in enumerate(self.lars_flag) if is_picked):
            scaled[i] = LARS_GRADIENT(
                self.parameters[i], scaled[i], rates[i], decays[i],
                eps=self.epsilon, coefficient=self.coefficient, clips=self.use_clip,
            )  # fmt: skip
        self.opt(tuple(scaled))
