"""One step of Adam and its kin, as operations that write a Parameter and its moments, and give them."""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.gradients import dense
from msnb.core.promotion import widened
from msnb.core.tensor import Numeric, TensorLike, Tensors
from msnb.ops.declaring import Gives, public
from msnb.ops.optimizers.part import Part
from msnb.ops.optimizers.steps import Step, StepWithNesterov, values_of
from msnb.ops.primitive import Primitive, prim_attr_register
from msnb.primitives import OPS, Parameter, RowTensor, Tensor
from msnb.primitives.composites import composite


def adam_rate(lr: Numeric, beta1_power: Numeric, beta2_power: Numeric) -> Tensor:
    """The learning rate, corrected for both moments having started at zero."""
    return lr * OPS["sqrt"](1 - beta2_power) / (1 - beta1_power)


def adam_moments(
    part: Part, m: Tensor, v: Tensor, largest_v: Tensor | None, beta1: Numeric, beta2: Numeric
) -> tuple[Tensor, Tensor]:
    """Update and give the gradient's running mean and mean square; with `largest_v`, the largest so far."""
    g = part.gradient
    mean, square = part.average(m, beta1, g), part.average(v, beta2, g * g)
    if largest_v is not None:
        square = part.write(largest_v, OPS["maximum"](part.read(largest_v), square))
    return mean, square


def adam_direction(
    part: Part, m: Tensor, v: Tensor, beta1: Numeric, beta2: Numeric, epsilon: Numeric,
    nesterov: bool = False, largest_v: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Update Adam's moments, and give the step that the learning rate then scales."""
    mean, square = adam_moments(part, m, v, largest_v, beta1, beta2)
    if nesterov:
        mean = beta1 * mean + (1 - beta1) * part.gradient
    return mean / (OPS["sqrt"](square) + epsilon)


@composite("adam", refs=4)
def ADAM_UPDATE(
    weight: Parameter, m: Parameter, v: Parameter, largest_v: Parameter | None, gradient: Tensor | RowTensor,
    rate: Numeric, beta1_power: Numeric, beta2_power: Numeric, *, beta1: Numeric, beta2: Numeric,
    eps: Numeric, nesterov: bool, lazy: bool,
) -> None:  # fmt: skip
    """Unless it is `lazy`, the rows that a RowTensor lacks move too, as they would for a gradient of 0."""
    part = Part(gradient if lazy else dense(gradient))
    direction = adam_direction(part, m, v, beta1, beta2, eps, nesterov, largest_v)
    part.subtract(weight, adam_rate(rate, beta1_power, beta2_power) * direction)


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


def adamax_step(
    part: Part, var: Tensor, m: Tensor, largest: Tensor, rate: Numeric, beta1: Numeric, beta2: Numeric,
    inner_eps: float, outer_eps: Numeric,
) -> None:  # fmt: skip
    """`inner_eps` is added to each gradient's size, and `outer_eps` to their maximum."""
    g = part.gradient
    size = part.write(largest, OPS["maximum"](beta2 * part.read(largest), abs(g) + inner_eps))
    part.subtract(var, rate * part.average(m, beta1, g) / (size + outer_eps))


@public()
class ApplyAdaMax(Step):
    """One Adam step that divides by a decaying maximum of the gradients' sizes."""

    def __call__(
        self, var: Tensor, m: Tensor, v: Tensor, beta1_power: Numeric, lr: Numeric, beta1: Numeric,
        beta2: Numeric, epsilon: Numeric, grad: Tensor,
    ) -> Tensors:  # fmt: skip
        adamax_step(Part(grad), var, m, v, lr / (1 - beta1_power), beta1, beta2, 0.0, epsilon)
        return values_of(var, m, v)


@public(gives=Gives.OPERAND)
class FusedSparseAdam(StepWithNesterov):
    """One Adam step from some rows of a gradient. Every row moves, as it would for the dense gradient."""

    is_lazy = False

    def __call__(
        self, var: Parameter, m: Parameter, v: Parameter, beta1_power: Numeric, beta2_power: Numeric,
        lr: Numeric, beta1: Numeric, beta2: Numeric, epsilon: Numeric, gradient: Tensor, indices: TensorLike,
    ) -> tuple[Parameter, Parameter, Parameter]:  # fmt: skip
        ADAM_UPDATE(
            var, m, v, None, RowTensor(indices, gradient, var.shape), lr, beta1_power, beta2_power,
            beta1=beta1, beta2=beta2, eps=epsilon, nesterov=self.use_nesterov, lazy=self.is_lazy,
        )  # fmt: skip
        return var, m, v


@public()
class FusedSparseLazyAdam(FusedSparseAdam):
    """One Adam step on the given rows alone. The other rows, and their moments, stay as they are."""

    is_lazy = True
