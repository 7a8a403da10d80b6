"""Gradient descent, plain and with momentum."""

from __future__ import annotations

from typing import Any

from msnb.core.gradients import dense
from msnb.nn.arguments import flag, number
from msnb.nn.cell import Cell
from msnb.nn.optim.optimizer import Gradients, Optimizer, Params, Rate, state
from msnb.ops.sparse import Part
from msnb.primitives import OPS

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
            part = Part(self._with_momentum(i, dense(gradient)) if self.has_momentum else gradient)
            part.subtract(self.parameters[i], rate * part.gradient)

    def _with_momentum(self, i: int, gradient: Any) -> Any:
        part, added = Part(gradient), gradient
        if self.dampening:
            added = OPS["where"](self.stat[i] > 0, gradient, (1 - self.dampening) * gradient)
            self.stat[i].set_data(0)
        velocity = part.write(self.accum[i], self.momentum * self.accum[i] + added)
        return gradient + self.momentum * velocity if self.nesterov else velocity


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
            part = Part(dense(gradient))
            velocity = part.write(self.moments[i], self.momentum * self.moments[i] + part.gradient)
            step = part.gradient + self.momentum * velocity if self.use_nesterov else velocity
            part.subtract(self.parameters[i], rate * step)
