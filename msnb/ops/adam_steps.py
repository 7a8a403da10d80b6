"""One step of Adam and its kin, as operations that write a Parameter and its moments, and give them."""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.promotion import widened
from msnb.core.tensor import Numeric, Tensors
from msnb.ops.declaring import public
from msnb.ops.optimizer_steps import Step, StepWithNesterov, values_of
from msnb.ops.primitive import Primitive, prim_attr_register
from msnb.ops.sparse import ADAM_UPDATE, Part, adam_direction, adam_rate
from msnb.primitives import OPS, Tensor

# The composite's own body, since an operator may be given Tensors to write, and the node takes Parameters.
_adam_step = ADAM_UPDATE.decomposition


@public()
class Adam(StepWithNesterov):
    """One Adam step on `var` and its two moments, given the powers of the betas for this step."""

    def __call__(
        self, var: Tensor, m: Tensor, v: Tensor, beta1_power: Numeric, beta2_power: Numeric, lr: Numeric,
        beta1: Numeric, beta2: Numeric, epsilon: Numeric, gradient: Tensor,
    ) -> Tensors:  # fmt: skip
        _adam_step(
            var, m, v, None, gradient, lr, beta1_power, beta2_power,
            beta1=beta1, beta2=beta2, eps=epsilon, nesterov=self.use_nesterov, lazy=False,
        )  # fmt: skip
        return values_of(var, m, v)


@public()
class ApplyAdamWithAmsgradV2(Step):
    """One Adam step that divides by the largest second moment so far, `vhat`."""

    def __call__(
        self, var: Tensor, m: Tensor, v: Tensor, vhat: Tensor, beta1_power: Numeric, beta2_power: Numeric,
        lr: Numeric, beta1: Numeric, beta2: Numeric, epsilon: Numeric, grad: Tensor,
    ) -> Tensors:  # fmt: skip
        _adam_step(
            var, m, v, vhat, grad, lr, beta1_power, beta2_power,
            beta1=beta1, beta2=beta2, eps=epsilon, nesterov=False, lazy=False,
        )  # fmt: skip
        return values_of(var, m, v, vhat)


@public()
class ApplyAdamWithAmsgrad(Primitive):
    """`ApplyAdamWithAmsgradV2`, with the betas and epsilon as settings."""

    beta1: float
    beta2: float
    epsilon: float

    @prim_attr_register
    def __init__(
        self, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8, use_locking: bool = False
    ) -> None: ...

    def __call__(
        self, var: Tensor, m: Tensor, v: Tensor, vhat: Tensor, beta1_power: Numeric, beta2_power: Numeric,
        lr: Numeric, grad: Tensor,
    ) -> Tensors:  # fmt: skip
        settings = self.beta1, self.beta2, self.epsilon
        return ApplyAdamWithAmsgradV2()(var, m, v, vhat, beta1_power, beta2_power, lr, *settings, grad)


def adam_weight_decay_step(
    part: Part, var: Tensor, m: Tensor, v: Tensor, rate: Numeric, beta1: Numeric, beta2: Numeric,
    epsilon: Numeric, decay: Numeric,
) -> None:  # fmt: skip
    step = adam_direction(part, m, v, beta1, beta2, epsilon)
    has_decay = not isinstance(decay, float) or decay != 0
    part.subtract(var, rate * (step + decay * part.read(var) if has_decay else step))


@public()
class AdamWeightDecay(Step):
    """One Adam step with no correction for its start, and a decay of the weights apart from it."""

    def __call__(
        self, var: Tensor, m: Tensor, v: Tensor, lr: Numeric, beta1: Numeric, beta2: Numeric,
        epsilon: Numeric, decay: Numeric, gradient: Tensor,
    ) -> Tensors:  # fmt: skip
        adam_weight_decay_step(Part(gradient), var, m, v, lr, beta1, beta2, epsilon, decay)
        return values_of(var, m, v)


@public()
class FusedCastAdamWeightDecay(Step):
    """`AdamWeightDecay`, for a float16 gradient that is first divided by `global_norm`, unless that is 0."""

    def __call__(
        self, var: Tensor, m: Tensor, v: Tensor, lr: Numeric, beta1: Numeric, beta2: Numeric,
        epsilon: Numeric, decay: Numeric, gradient: Tensor, global_norm: Numeric,
    ) -> Tensors:  # fmt: skip
        scaled = widened(gradient) / OPS["where"](Tensor(global_norm) > 0, global_norm, 1.0)
        return AdamWeightDecay()(var, m, v, lr, beta1, beta2, epsilon, decay, scaled)


@public()
class AdamNoUpdateParam(StepWithNesterov):
    """Updates Adam's moments, and gives what is to be added to the weights."""

    def __call__(
        self, m: Tensor, v: Tensor, beta1_power: Numeric, beta2_power: Numeric, lr: Numeric, beta1: Numeric,
        beta2: Numeric, epsilon: Numeric, gradient: Tensor,
    ) -> Tensor:  # fmt: skip
        part = Part(gradient)
        direction = part.joined(adam_direction(part, m, v, beta1, beta2, epsilon, self.use_nesterov))
        return Tensor(-adam_rate(lr, beta1_power, beta2_power) * direction, gradient.dtype)


@public()
class ApplyAdaMax(Step):
    """One Adam step that divides by a decaying maximum of the gradients' sizes."""

    def __call__(
        self, var: Tensor, m: Tensor, v: Tensor, beta1_power: Numeric, lr: Numeric, beta1: Numeric,
        beta2: Numeric, epsilon: Numeric, grad: Tensor,
    ) -> Tensors:  # fmt: skip
        part = Part(grad)
        largest = part.write(v, OPS["maximum"](beta2 * part.read(v), abs(part.gradient)))
        part.subtract(
            var, lr / (1 - beta1_power) * part.average(m, beta1, part.gradient) / (largest + epsilon)
        )
        return values_of(var, m, v)
