"""Gradient descent, plain and with momentum."""

from __future__ import annotations

from msnb.nn.arguments import flag, number
from msnb.nn.cell import Cell
from msnb.nn.optim.optimizer import Gradients, Optimizer, Params, Rate, state
from msnb.nn.optim.updates import MOMENTUM_UPDATE, SGD_UPDATE

__all__ = ["SGD", "Momentum"]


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
