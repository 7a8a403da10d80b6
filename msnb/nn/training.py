"""Cells that join a network to its loss and its optimizer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msnb.compiler.grad import GradOperation, value_and_grad
from msnb.nn.arguments import flag, number
from msnb.nn.cell import Cell
from msnb.primitives import Tensor, dtypes, trees
from msnb.primitives.recording import invoke, read_attribute

__all__ = ["TrainOneStepCell", "WithEvalCell", "WithLossCell"]


class WithLossCell(Cell):
    """`loss_fn(backbone(data), label)`."""

    def __init__(self, backbone: Cell, loss_fn: Any) -> None:
        super().__init__(auto_prefix=False)
        self._backbone, self._loss_fn = backbone, loss_fn

    @property
    def backbone_network(self) -> Cell:
        return self._backbone

    def construct(self, data: Any, label: Any) -> Any:
        return invoke(self._loss_fn, self._backbone(data), label)


class WithEvalCell(Cell):
    """Gives the loss, the network's output and the label: all that a metric may need."""

    def __init__(self, network: Cell, loss_fn: Any, add_cast_fp32: bool = False) -> None:
        super().__init__(auto_prefix=False)
        self._network, self._loss_fn = network, loss_fn
        self.add_cast_fp32 = flag("add_cast_fp32", add_cast_fp32)

    def construct(self, data: Any, label: Any) -> tuple[Any, Any, Any]:
        output = self._network(data)
        if self.add_cast_fp32:
            output, label = widened((output, label))
        return invoke(self._loss_fn, output, label), output, label


def widened(tree: Any) -> Any:
    """The same tensors, with float32 in place of float16."""
    return trees.map_leaves(
        lambda x: Tensor(x, dtypes.float32) if isinstance(x, Tensor) and x.dtype == dtypes.float16 else x,
        tree,
    )


class TrainOneStepCell(Cell):
    """Runs a network that gives a loss, updates its Parameters with the optimizer, and gives that loss.

    The gradients are multiplied by `sens`. With `return_grad` they follow the loss, by Parameter name.
    """

    def __init__(
        self, network: Cell, optimizer: Any, sens: float | None = None, return_grad: bool = False
    ) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.optimizer, self.weights = network, optimizer, optimizer.parameters
        self.sens = 1.0 if sens is None else number("sens", sens)
        self.return_grad = flag("return_grad", return_grad)

    # MindSpore's subclasses write their own `construct` with these two.

    @property
    def grad(self) -> GradOperation:
        return GradOperation(get_by_list=True, sens_param=True)

    def grad_reducer(self, gradients: Sequence[Any]) -> Sequence[Any]:
        """Gradients are always whole in msnb, however they were sharded, so there is nothing to reduce."""
        return gradients

    def construct(self, *inputs: Any) -> Any:
        loss, gradients = value_and_grad(self.network, None, self.weights)(*inputs)
        if self.sens != 1:
            gradients = tuple(gradient * self.sens for gradient in gradients)
        invoke(self.optimizer, gradients)
        if self.return_grad:
            return loss, {read_attribute(p, "name"): gradient for p, gradient in zip(self.weights, gradients)}
        return loss
