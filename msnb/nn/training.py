"""Training one step at a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from msnb import ops
from msnb.nn.cell import Cell
from msnb.primitives import Parameter, ParameterTuple
from msnb.primitives.gradients import dense
from msnb.primitives.recording import invoke


class SGD(Cell):
    def __init__(self, params: Iterable[Parameter], learning_rate: float = 0.1) -> None:
        super().__init__(auto_prefix=False)
        self.parameters = ParameterTuple(params)
        self.learning_rate = learning_rate

    def construct(self, gradients: Sequence[Any]) -> None:
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            ops.assign_sub(parameter, self.learning_rate * dense(gradient))


class TrainOneStepCell(Cell):
    """Runs a network that gives a loss, updates its Parameters with the optimizer, and gives that loss."""

    def __init__(self, network: Cell, optimizer: Any) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.optimizer = network, optimizer

    def construct(self, *inputs: Any) -> Any:
        loss, gradients = ops.value_and_grad(self.network, None, self.optimizer.parameters)(*inputs)
        invoke(self.optimizer, gradients)
        return loss
