"""Optimizers that scale each weight's step by the size of its past gradients."""

from __future__ import annotations

from typing import Any

from msnb.nn.arguments import flag, number
from msnb.nn.cell import Cell
from msnb.nn.optim.optimizer import Gradients, Optimizer, Params, Rate, positive, state
from msnb.nn.optim.updates import ADAGRAD_UPDATE, ADAM_WEIGHT_DECAY_UPDATE, RMSPROP_UPDATE
from msnb.ops.sparse import ADAM_UPDATE, FusedSparseAdam, FusedSparseLazyAdam

__all__ = ["Adagrad", "Adam", "AdamWeightDecay", "LazyAdam", "RMSProp"]


def _beta(name: str, value: Any) -> float:
    if not 0 < number(name, value) < 1:
        raise ValueError(f"`{name}` must be above 0 and below 1, not {value}")
    return float(value)


class _Adam(Optimizer):
    def __init__(
        self, params: Params, learning_rate: Rate = 1e-3, beta1: float = 0.9, beta2: float = 0.999,
        eps: float = 1e-8, use_locking: bool = False, use_nesterov: bool = False,
        weight_decay: float | Cell = 0.0, loss_scale: float = 1.0, use_amsgrad: bool = False, *,
        use_lazy: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.beta1, self.beta2, self.eps = _beta("beta1", beta1), _beta("beta2", beta2), positive("eps", eps)
        self.use_nesterov, self.use_amsgrad = (
            flag("use_nesterov", use_nesterov),
            flag("use_amsgrad", use_amsgrad),
        )
        if flag("use_lazy", use_lazy) and use_amsgrad:
            raise ValueError("`use_lazy` and `use_amsgrad` cannot both be set")
        self.beta1_power, self.beta2_power = state("beta1_power", 1), state("beta2_power", 1)
        self.moment1, self.moment2 = self._state_for_each("moment1"), self._state_for_each("moment2")
        self.vhat = self._state_for_each("vhat") if use_amsgrad else ()
        row_update = FusedSparseLazyAdam if use_lazy else FusedSparseAdam
        self.sparse_opt = row_update(flag("use_locking", use_locking), use_nesterov)

    def construct(self, gradients: Gradients) -> None:
        updates = self._updates(gradients)
        self.beta1_power *= self.beta1
        self.beta2_power *= self.beta2
        powers = self.beta1_power.value(), self.beta2_power.value()
        for i, gradient, rate in updates:
            state = self.moment1[i], self.moment2[i], self.vhat[i] if self.use_amsgrad else None
            ADAM_UPDATE(
                self.parameters[i], *state, gradient, rate, *powers,
                beta1=self.beta1, beta2=self.beta2, eps=self.eps,
                nesterov=self.use_nesterov, lazy=self.sparse_opt.is_lazy,
            )  # fmt: skip


class Adam(_Adam):
    """Steps by the running mean of the gradient, over the root of the running mean of its square.

    Updates never overlap in msnb, so `use_locking` is met whichever value it has.
    """


class LazyAdam(_Adam):
    """Adam that, given a RowTensor, touches only those rows. A step then costs nothing for the others."""

    def __init__(
        self, params: Params, learning_rate: Rate = 1e-3, beta1: float = 0.9, beta2: float = 0.999,
        eps: float = 1e-8, use_locking: bool = False, use_nesterov: bool = False,
        weight_decay: float | Cell = 0.0, loss_scale: float = 1.0,
    ) -> None:  # fmt: skip
        super().__init__(
            params, learning_rate, beta1, beta2, eps, use_locking, use_nesterov, weight_decay, loss_scale,
            use_lazy=True,
        )  # fmt: skip


class AdamWeightDecay(Optimizer):
    """Adam whose weight decay bypasses the moments. As in MindSpore, it has no bias correction."""

    def __init__(
        self, params: Params, learning_rate: Rate = 1e-3, beta1: float = 0.9, beta2: float = 0.999,
        eps: float = 1e-6, weight_decay: float | Cell = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay)
        self.beta1, self.beta2, self.eps = _beta("beta1", beta1), _beta("beta2", beta2), positive("eps", eps)
        self.moments1, self.moments2 = self._state_for_each("adam_m"), self._state_for_each("adam_v")

    def construct(self, gradients: Gradients) -> None:
        decays = self._decays()
        for i, gradient, rate in self._updates(gradients, decay=False):
            ADAM_WEIGHT_DECAY_UPDATE(
                self.parameters[i], self.moments1[i], self.moments2[i], gradient, rate, decays[i],
                beta1=self.beta1, beta2=self.beta2, eps=self.eps,
            )  # fmt: skip


class RMSProp(Optimizer):
    """Divides the gradient by the root of its running mean square or, if `centered`, of its variance."""

    def __init__(
        self, params: Params, learning_rate: Rate = 0.1, decay: float = 0.9, momentum: float = 0.0,
        epsilon: float = 1e-10, use_locking: bool = False, centered: bool = False, loss_scale: float = 1.0,
        weight_decay: float | Cell = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.decay, self.momentum = number("decay", decay, 0), number("momentum", momentum, 0)
        self.epsilon, self.centered = positive("epsilon", epsilon), flag("centered", centered)
        self.use_locking = flag("use_locking", use_locking)
        self.mg = self._state_for_each("mean_grad") if centered else ()
        self.ms, self.moment = self._state_for_each("mean_square", "ones"), self._state_for_each("moment")

    def construct(self, gradients: Gradients) -> None:
        for i, gradient, rate in self._updates(gradients):
            state = self.ms[i], self.mg[i] if self.centered else None, self.moment[i]
            RMSPROP_UPDATE(
                self.parameters[i], *state, gradient, rate,
                decay=self.decay, momentum=self.momentum, eps=self.epsilon,
            )  # fmt: skip


class Adagrad(Optimizer):
    """Divides the gradient by the root of the sum of all its squares so far, which starts at `accum`."""

    def __init__(
        self, params: Params, accum: float = 0.1, learning_rate: Rate = 0.001, update_slots: bool = True,
        loss_scale: float = 1.0, weight_decay: float | Cell = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.update_slots = flag("update_slots", update_slots)
        self.accum = self._state_for_each("accum", number("accum", accum, 0))

    def construct(self, gradients: Gradients) -> None:
        for i, gradient, rate in self._updates(gradients):
            ADAGRAD_UPDATE(self.parameters[i], self.accum[i], gradient, rate, update_slots=self.update_slots)
