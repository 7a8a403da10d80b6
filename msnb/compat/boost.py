"""`mindspore.boost`: its accumulation of gradients, on which mindcv builds its training step."""

from __future__ import annotations

from msnb import nn, ops
from msnb.core.recording import branches_on_tensors
from msnb.nn.arguments import count
from msnb.nn.optim.optimizer import Gradients, Stepping, state
from msnb.primitives import Parameter, Tensor

__all__ = ["GradientAccumulation", "gradient_accumulation_op", "gradient_clear_op"]


def gradient_accumulation_op(accumulation_step: int, cumulative_grad: Parameter, grad: Tensor) -> Tensor:
    """Add a gradient's share to a running mean of `accumulation_step` of them."""
    return cumulative_grad.set_data(cumulative_grad + grad / accumulation_step)


def gradient_clear_op(cumulative_grad: Parameter) -> Tensor:
    """Set a running mean back to zero."""
    return cumulative_grad.set_data(0)


class GradientAccumulation(Stepping):
    """Gives the optimizer the mean of every `max_accumulation_step` gradients.

    Like an optimizer's step, a call is applied whole or not at all, so no gradient is used twice.
    """

    def __init__(self, max_accumulation_step: int, optimizer: nn.Optimizer) -> None:
        super().__init__(auto_prefix=False)
        self._max_accumulation_step = count("max_accumulation_step", max_accumulation_step)
        self.optimizer, self.weights, self.hyper_map = optimizer, optimizer.parameters, ops.HyperMap()
        self._grad_accumulation = self.weights.clone("grad_accumulation", "zeros")
        self._accumulation_step = state("accumulation_step", 0, "int32")

    @branches_on_tensors
    def construct(self, loss: Tensor, grads: Gradients) -> Tensor:
        add = ops.partial(gradient_accumulation_op, self._max_accumulation_step)
        self.hyper_map(add, self._grad_accumulation, grads)
        self._accumulation_step += 1
        if self._accumulation_step >= self._max_accumulation_step:
            self.optimizer(self._grad_accumulation)
            self.hyper_map(gradient_clear_op, self._grad_accumulation)
            self._accumulation_step.set_data(0)
        return loss
