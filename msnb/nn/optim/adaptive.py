"""Optimizers that scale each weight's step by the size of its past gradients."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.core.shortcuts import with_shortcuts
from msnb.nn.arguments import flag, number, positive, two_numbers
from msnb.nn.cell import Cell
from msnb.nn.optim import updates
from msnb.nn.optim.optimizer import Gradients, Optimizer, Params, Rate, state
from msnb.ops.optimizers.adam import ADAM_UPDATE, FusedSparseAdam, FusedSparseLazyAdam
from msnb.primitives import OPS, Parameter, ParameterTuple, Tensor

__all__ = [
    "FTRL", "AdaFactor", "AdaMax", "Adadelta", "Adagrad", "Adam", "AdamOffload", "AdamWeightDecay", "Lamb",
    "LazyAdam", "ProximalAdagrad", "RMSProp",
]  # fmt: skip


def _beta(name: str, value: Any) -> float:
    if not 0 < number(name, value) < 1:
        raise ValueError(f"`{name}` must be above 0 and below 1, not {value}")
    return float(value)


@functools.partial(with_shortcuts, refs=2)
def _next_powers(first: Parameter, second: Parameter, beta1: float, beta2: float) -> tuple[Tensor, Tensor]:
    first *= beta1
    second *= beta2
    return first.value(), second.value()


class _Adam(Optimizer):
    def __init__(
        self, params: Params, learning_rate: Rate = 1e-3, beta1: float = 0.9, beta2: float = 0.999,
        eps: float = 1e-8, use_locking: bool = False, use_nesterov: bool = False,
        weight_decay: float | Cell = 0.0, loss_scale: float = 1.0, use_amsgrad: bool = False, *,
        use_lazy: bool = False, use_offload: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.beta1, self.beta2, self.eps = _beta("beta1", beta1), _beta("beta2", beta2), positive("eps", eps)
        self.use_nesterov = flag("use_nesterov", use_nesterov)
        self.use_amsgrad = flag("use_amsgrad", use_amsgrad)
        if flag("use_lazy", use_lazy) and use_amsgrad:
            raise ValueError("`use_lazy` and `use_amsgrad` cannot both be set")
        self.use_offload = flag("use_offload", use_offload)  # the update is on the CPU in any case
        self.beta1_power, self.beta2_power = state("beta1_power", 1), state("beta2_power", 1)
        self.moment1, self.moment2 = self._state_for_each("moment1"), self._state_for_each("moment2")
        self.vhat = self._state_for_each("vhat") if use_amsgrad else ()
        row_update = FusedSparseLazyAdam if use_lazy else FusedSparseAdam
        self.sparse_opt = row_update(flag("use_locking", use_locking), use_nesterov)

    def construct(self, gradients: Gradients) -> None:
        steps = self._updates(gradients)
        powers = _next_powers(self.beta1_power, self.beta2_power, self.beta1, self.beta2)
        for i, gradient, rate in steps:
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


class _AdamVariant(_Adam):
    _is_lazy = False

    def __init__(
        self, params: Params, learning_rate: Rate = 1e-3, beta1: float = 0.9, beta2: float = 0.999,
        eps: float = 1e-8, use_locking: bool = False, use_nesterov: bool = False,
        weight_decay: float | Cell = 0.0, loss_scale: float = 1.0,
    ) -> None:  # fmt: skip
        super().__init__(
            params, learning_rate, beta1, beta2, eps, use_locking, use_nesterov, weight_decay, loss_scale,
            use_lazy=self._is_lazy,
        )  # fmt: skip


class LazyAdam(_AdamVariant):
    """Adam that, given a RowTensor, touches only those rows. A step then costs nothing for the others."""

    _is_lazy = True


class AdamOffload(_AdamVariant):
    """Adam that keeps its moments on the CPU, as every optimizer of msnb does."""


class AdaMax(Optimizer):
    """Adam that divides by a decaying maximum of the gradient's size."""

    def __init__(
        self, params: Params, learning_rate: Rate = 0.001, beta1: float = 0.9, beta2: float = 0.999,
        eps: float = 1e-8, weight_decay: float | Cell = 0.0, loss_scale: float = 1.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.beta1, self.beta2, self.eps = _beta("beta1", beta1), _beta("beta2", beta2), positive("eps", eps)
        self.moment1, self.moment2 = self._state_for_each("moment1"), self._state_for_each("moment2")

    def construct(self, gradients: Gradients) -> None:
        steps, step = self._updates(gradients), self._steps()
        for i, gradient, rate in steps:
            updates.ADAMAX_UPDATE(
                self.parameters[i], self.moment1[i], self.moment2[i], gradient, rate, step,
                beta1=self.beta1, beta2=self.beta2, eps=self.eps, keeps_eps=False,
            )  # fmt: skip


class Lamb(Optimizer):
    """Adam with a decay of its own, whose step is scaled to the norm of each Parameter, by up to 10."""

    def __init__(
        self, params: Params, learning_rate: Rate, beta1: float = 0.9, beta2: float = 0.999,
        eps: float = 1e-6, weight_decay: float | Cell = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay)
        self.beta1, self.beta2, self.eps = _beta("beta1", beta1), _beta("beta2", beta2), positive("eps", eps)
        self.moments1, self.moments2 = self._state_for_each("lamb_m"), self._state_for_each("lamb_v")

    def construct(self, gradients: Gradients) -> None:
        decays, steps, step = self._decays(), self._updates(gradients, decay=False), self._steps()
        for i, gradient, rate in steps:
            updates.LAMB_UPDATE(
                self.parameters[i], self.moments1[i], self.moments2[i], gradient, rate, step, decays[i],
                beta1=self.beta1, beta2=self.beta2, eps=self.eps,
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
            updates.ADAM_WEIGHT_DECAY_UPDATE(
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
            updates.RMSPROP_UPDATE(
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
            updates.ADAGRAD_UPDATE(
                self.parameters[i], self.accum[i], gradient, rate, update_slots=self.update_slots
            )


class ProximalAdagrad(Optimizer):
    """Adagrad, and then a step towards zero for the `l1` and `l2` penalties."""

    def __init__(
        self, params: Params, accum: float = 0.1, learning_rate: Rate = 0.001, l1: float = 0.0,
        l2: float = 0.0, use_locking: bool = False, loss_scale: float = 1.0, weight_decay: float | Cell = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.l1 = number("l1", l1, 0)
        self.l2 = number("l2", l2, 0)
        self.use_locking = flag("use_locking", use_locking)
        self.accum = self._state_for_each("accum", number("accum", accum, 0))

    def construct(self, grads: Gradients) -> None:
        for i, gradient, rate in self._updates(grads):
            updates.PROXIMAL_ADAGRAD_UPDATE(
                self.parameters[i], self.accum[i], gradient, rate, l1=self.l1, l2=self.l2
            )


class FTRL(Optimizer):
    """Follows the regularized leader. With `l1`, the weights of features that matter little are exactly 0."""

    def __init__(
        self, params: Params, initial_accum: float = 0.1, learning_rate: float = 0.001,
        lr_power: float = -0.5, l1: float = 0.0, l2: float = 0.0, use_locking: bool = False,
        loss_scale: float = 1.0, weight_decay: float | Cell = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(positive("learning_rate", learning_rate), params, weight_decay, loss_scale)
        if self.is_group_lr:
            raise ValueError("FTRL has one learning rate, so a group cannot have its own")
        self.l1 = number("l1", l1, 0)
        self.l2 = number("l2", l2, 0)
        self.use_locking = flag("use_locking", use_locking)
        self.lr_power = number("lr_power", lr_power, most=0)
        self.moments = self._state_for_each("moments", number("initial_accum", initial_accum, 0))
        self.linear = self._state_for_each("linear")

    def construct(self, grads: Gradients) -> None:
        for i, gradient, rate in self._updates(grads):
            state = self.parameters[i], self.moments[i], self.linear[i]
            updates.FTRL_UPDATE(*state, gradient, rate, l1=self.l1, l2=self.l2, power=self.lr_power)


class Adadelta(Optimizer):
    """Scales the gradient by the running size of the past steps, over that of the past gradients."""

    def __init__(
        self, params: Params, learning_rate: Rate = 1.0, rho: float = 0.9, epsilon: float = 1e-6,
        loss_scale: float = 1.0, weight_decay: float | Cell = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.rho, self.epsilon = number("rho", rho, 0, 1), number("epsilon", epsilon, 0)
        self.accum, self.accum_update = self._state_for_each("accum"), self._state_for_each("accum_update")

    def construct(self, grads: Gradients) -> None:
        for i, gradient, rate in self._updates(grads):
            state = self.parameters[i], self.accum[i], self.accum_update[i]
            updates.ADADELTA_UPDATE(*state, gradient, rate, rho=self.rho, eps=self.epsilon)


class AdaFactor(Optimizer):
    """Like Adam, but keeps a matrix's mean squares only for each row and each column.

    With `relative_step` it chooses its own rate. With `scale_parameter`, the rate is relative to the weight.
    """

    def __init__(
        self, params: Params, learning_rate: Rate | None = None, eps: Sequence[float] = (1e-30, 1e-3),
        clip_threshold: float = 1.0, decay_rate: float = 0.8, beta1: float | None = 0.9,
        weight_decay: float | Cell = 0.0, scale_parameter: bool = True, relative_step: bool = True,
        warmup_init: bool = False, compression: bool = False, loss_scale: float = 1.0,
    ) -> None:  # fmt: skip
        super().__init__(0.0 if learning_rate is None else learning_rate, params, weight_decay, loss_scale)
        if flag("relative_step", relative_step) == (learning_rate is not None or self.is_group_lr):
            raise ValueError("AdaFactor needs either a `learning_rate` or `relative_step`, and not both")
        if flag("warmup_init", warmup_init) and not relative_step:
            raise ValueError("`warmup_init` needs `relative_step`")
        self.relative_step, self.warmup_init = relative_step, warmup_init
        self.scale_parameter, self.eps = flag("scale_parameter", scale_parameter), two_numbers("eps", eps)
        self.clip_threshold = positive("clip_threshold", clip_threshold)
        self.decay_rate, self.beta1 = number("decay_rate", decay_rate, 0), number("beta1", beta1 or 0, 0, 1)
        dtype = "float16" if flag("compression", compression) else "float32"

        def zeros(prefix: str, shape_for: Callable[[tuple[int, ...]], tuple[int, ...]]) -> ParameterTuple:
            kind = dtype if prefix == "exp_avg." else "float32"
            return ParameterTuple(
                state(prefix + p.name, np.zeros(shape_for(p.shape)), kind) for p in self.parameters
            )

        self.exp_avg = zeros("exp_avg.", lambda shape: shape) if self.beta1 else ()
        self.exp_avg_sq_row = zeros("exp_avg_sq_row_", lambda s: s[:-1] if len(s) > 1 else (1,))
        self.exp_avg_sq_col = zeros("exp_avg_sq_col_", lambda s: s[:-2] + s[-1:] if len(s) > 1 else (1,))
        self.exp_avg_sq = zeros("exp_avg_sq_", lambda s: (1,) if len(s) > 1 else s)

    def construct(self, gradients: Gradients) -> None:
        decays, steps = self._decays(), self._updates(gradients, decay=False)
        step = Tensor(self._steps(), "float32")
        own_rate = OPS["minimum"](1e-6 * step if self.warmup_init else 1e-2, step**-0.5)
        for i, gradient, rate in steps:
            squares = self.exp_avg_sq_row[i], self.exp_avg_sq_col[i], self.exp_avg_sq[i]
            updates.ADAFACTOR_UPDATE(
                self.parameters[i], self.exp_avg[i] if self.beta1 else None, *squares, gradient,
                own_rate if self.relative_step else rate, step, decays[i], eps=self.eps,
                clip=self.clip_threshold, decay_rate=self.decay_rate, beta1=self.beta1,
                scales_rate=self.scale_parameter,
            )  # fmt: skip
