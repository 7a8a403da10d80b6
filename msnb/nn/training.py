"""Cells that join a network to its loss and its optimizer."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from msnb.compiler.transforms.grad import Gradient, GradOperation
from msnb.core import trees
from msnb.core.gradients import shaped_like_gradient
from msnb.core.promotion import widened
from msnb.core.recording import branches_on_tensors, invoke, read_attribute
from msnb.nn.arguments import count, flag, number, positive
from msnb.nn.cell import Cell
from msnb.nn.optim.optimizer import Gradients, Optimizer, state
from msnb.ops.composite import HyperMap
from msnb.primitives import OPS, Parameter, Tensor

__all__ = [
    "DynamicLossScaleUpdateCell", "FixedLossScaleUpdateCell", "TrainOneStepCell",
    "TrainOneStepWithLossScaleCell", "WithEvalCell", "WithLossCell",
]  # fmt: skip


class WithLossCell(Cell):
    """`loss_fn(backbone(data), label)`."""

    def __init__(self, backbone: Cell, loss_fn: Callable[..., Tensor]) -> None:
        super().__init__(auto_prefix=False)
        self._backbone, self._loss_fn = backbone, loss_fn

    @property
    def backbone_network(self) -> Cell:
        """The network, without its loss."""
        return self._backbone

    def construct(self, data: Tensor, label: Tensor) -> Tensor:
        return invoke(self._loss_fn, self._backbone(data), label)


class WithEvalCell(Cell):
    """Gives the loss, the network's output and the label: all that a metric may need."""

    def __init__(self, network: Cell, loss_fn: Callable[..., Tensor], add_cast_fp32: bool = False) -> None:
        super().__init__(auto_prefix=False)
        self._network, self._loss_fn = network, loss_fn
        self.add_cast_fp32 = flag("add_cast_fp32", add_cast_fp32)

    def construct(self, data: Tensor, label: Tensor) -> tuple[Any, Any, Any]:
        output = self._network(data)
        if self.add_cast_fp32:
            output, label = halves_widened((output, label))
        return invoke(self._loss_fn, output, label), output, label


def halves_widened(tree: Any) -> Any:
    """The same tensors, with float32 in place of float16 and bfloat16."""
    return trees.map_leaves(lambda leaf: widened(leaf) if isinstance(leaf, Tensor) else leaf, tree)


class TrainOneStepCell(Cell):
    """Runs a network that gives a loss, updates its Parameters with the optimizer, and gives that loss.

    The backward pass starts from `sens`. With `return_grad`, the gradients follow the loss, by name.
    """

    def __init__(
        self, network: Cell, optimizer: Optimizer, sens: float | None = None, return_grad: bool = False
    ) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.optimizer, self.weights = network, optimizer, optimizer.parameters
        self.sens = 1.0 if sens is None else number("sens", sens)
        self.return_grad = flag("return_grad", return_grad)

    # MindSpore's subclasses write their own `construct` with these.

    reducer_flag = False  # whether `grad_reducer` does anything

    @property
    def grad(self) -> GradOperation:
        """Makes the function for the gradients, as `self.grad(self.network, self.weights)`."""
        return GradOperation(get_by_list=True, sens_param=True)

    def grad_reducer(self, gradients: Gradients) -> Gradients:
        """Gradients are always whole in msnb, however they were sharded, so there is nothing to reduce."""
        return gradients

    def construct(self, *inputs: Any) -> Any:
        loss, gradients = self._loss_and_gradients(inputs, () if self.sens == 1 else (self.sens,))
        gradients = invoke(self.grad_reducer, gradients)
        invoke(self.optimizer, gradients)
        if self.return_grad:
            return loss, {read_attribute(p, "name"): gradient for p, gradient in zip(self.weights, gradients)}
        return loss

    def _loss_and_gradients(self, inputs: tuple[Any, ...], sens: tuple[Any, ...]) -> Any:
        return Gradient(self.network, None, self.weights, sens_param=bool(sens), with_value=True)(
            *inputs, *sens
        )


# Loss scaling. Small gradients vanish in float16, so the backward pass starts from a large number instead
# of 1. If that makes a gradient overflow, the step is skipped and the number is lowered.


def all_finite(inputs: Tensor | Gradients) -> Tensor:
    """A bool Tensor: whether these tensors hold no infinity and no NaN."""
    checks = [OPS["isfinite"](shaped_like_gradient(leaf)).all() for leaf in trees.leaves(inputs)]
    return functools.reduce(OPS["logical_and"], checks) if checks else Tensor(True)


def unscaled(inputs: Any, scale: Tensor) -> Any:
    return trees.map_leaves(lambda leaf: (leaf / scale).astype(leaf.dtype), inputs)


def adjust_scale(scale: Parameter, factor: float, overflow: Tensor, is_due: Tensor) -> None:
    """Lower the scale after an overflow, though not below 1. Otherwise raise it, if that is due."""
    where, raised = OPS["where"], scale * factor
    kept = where(is_due & OPS["isfinite"](raised), raised, scale)
    scale.set_data(where(overflow, OPS["maximum"](scale / factor, 1.0), kept))


class _LossScaleUpdate(Cell):
    def __init__(self, loss_scale_value: float) -> None:
        super().__init__()
        self.loss_scale_value = positive("loss_scale_value", loss_scale_value)

    def get_loss_scale(self) -> float:
        """The scale to start with."""
        return self.loss_scale_value

    def construct(self, loss_scale: Parameter, overflow: Tensor) -> Tensor:
        return overflow


class FixedLossScaleUpdateCell(_LossScaleUpdate):
    """Leaves the loss scale as it is."""


class DynamicLossScaleUpdateCell(_LossScaleUpdate):
    """Divides the scale by `scale_factor` on overflow, and multiplies it after `scale_window` good steps."""

    def __init__(self, loss_scale_value: float, scale_factor: float, scale_window: int) -> None:
        super().__init__(loss_scale_value)
        self.scale_factor = positive("scale_factor", scale_factor)
        self.scale_window = count("scale_window", scale_window)
        self.cur_iter = state("current_iterator_step", 1, "int32")
        self.last_overflow_iter = state("last_overflow_iterator_step", 0, "int32")

    def construct(self, loss_scale: Parameter, overflow: Tensor) -> Tensor:
        is_due = self.cur_iter - self.last_overflow_iter >= self.scale_window
        adjust_scale(loss_scale, self.scale_factor, overflow, is_due)
        self.last_overflow_iter = OPS["where"](is_due | overflow, self.cur_iter, self.last_overflow_iter)
        self.cur_iter += 1
        return overflow


@branches_on_tensors
def _update_unless(overflow: Tensor, optimizer: Optimizer, gradients: Gradients) -> None:
    if not overflow:
        optimizer(gradients)


class TrainOneStepWithLossScaleCell(TrainOneStepCell):
    """A training step with loss scaling. It gives the loss, whether it overflowed, and the scale it used.

    `scale_sense` is a Tensor, or a Cell that updates the scale.
    """

    def __init__(self, network: Cell, optimizer: Optimizer, scale_sense: Tensor | Cell) -> None:
        super().__init__(network, optimizer)
        if not isinstance(scale_sense, Cell | Tensor):
            raise TypeError(f"`scale_sense` must be a Cell or a Tensor, not {type(scale_sense).__name__}")
        given: Any = scale_sense
        self.loss_scaling_manager = given if isinstance(given, Cell) else None
        first = float(given) if self.loss_scaling_manager is None else given.get_loss_scale()
        self.scale_sense = state("scale_sense", positive("scale_sense", first))

    def set_sense_scale(self, sens: Tensor) -> None:
        """Set the loss scale for the next step."""
        self.scale_sense.set_data(positive("sens", float(sens)))

    # MindSpore's subclasses write their own `construct` with these.

    hyper_map = HyperMap()

    def start_overflow_check(self, pre_cond: object, compute_input: Tensor) -> tuple[None, Tensor]:
        """No status, and the input as it is: here an overflow shows in the gradients themselves."""
        return None, compute_input

    def get_overflow_status(self, status: None, compute_output: Gradients) -> Tensor:
        """A bool Tensor: whether the gradients hold an infinity or a NaN."""
        return OPS["logical_not"](all_finite(compute_output))

    def process_loss_scale(self, overflow: Tensor) -> Tensor:
        """Let the update Cell, if there is one, change the scale. Gives whether to skip the step."""
        if self.loss_scaling_manager is None:
            return overflow
        return self.loss_scaling_manager(self.scale_sense, overflow)

    def construct(self, *inputs: Any) -> tuple[Tensor, Tensor, Tensor]:
        scale = self.scale_sense.value()
        loss, gradients = self._loss_and_gradients(inputs, (scale,))
        gradients = invoke(self.grad_reducer, unscaled(gradients, scale))
        overflow = self.get_overflow_status(None, gradients)
        if (skips := invoke(self.process_loss_scale, overflow)) is None:
            raise TypeError("the Cell that updates the loss scale must give whether to skip the step")
        invoke(_update_unless, skips, self.optimizer, gradients)
        return loss, overflow, scale
