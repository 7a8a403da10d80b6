"""Cells that call another Cell in some way: for its gradients, on parts of its input, or at each time."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from msnb import ops
from msnb.communication import GlobalComm, get_group_size
from msnb.compiler.transforms.grad import ALL, Gradient
from msnb.context import get_auto_parallel_context
from msnb.core.gradients import dense
from msnb.core.recording import invoke
from msnb.nn.arguments import count, flag
from msnb.nn.cell import Cell
from msnb.nn.optim.optimizer import Gradients
from msnb.nn.training import WithLossCell
from msnb.ops.tensors.arrays import equal_parts
from msnb.primitives import Parameter, ParameterTuple, Tensor
from msnb.primitives.shapes import normalize_axis

__all__ = [
    "DistributedGradReducer", "ForwardValueAndGrad", "GradAccumulationCell", "MicroBatchInterleaved",
    "ParameterUpdate", "TimeDistributed", "WithGradCell",
]  # fmt: skip


class WithGradCell(Cell):
    """Gives the gradients of the network's trainable Parameters. The backward pass starts from `sens`."""

    def __init__(
        self, network: Cell, loss_fn: Callable[..., Tensor] | None = None, sens: Tensor | float | None = None
    ) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.weights, self.sens = network, ParameterTuple(network.trainable_params()), sens
        self.network_with_loss = (network if loss_fn is None else WithLossCell(network, loss_fn)).set_train()

    def construct(self, *inputs: Any) -> Any:
        sens = () if self.sens is None else (self.sens,)
        return Gradient(self.network_with_loss, None, self.weights, sens_param=bool(sens))(*inputs, *sens)


class ForwardValueAndGrad(Cell):
    """Gives the network's result, and the gradients that `ops.GradOperation` would with these settings."""

    def __init__(
        self, network: Callable[..., object], weights: Iterable[Parameter] | None = None,
        get_all: bool = False, get_by_list: bool = False, sens_param: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(auto_prefix=False)
        if flag("get_by_list", get_by_list) and weights is None:
            raise TypeError("`get_by_list` needs `weights`")
        self.network, self.weights = network, None if weights is None else ParameterTuple(weights)
        self.get_all, self.get_by_list = flag("get_all", get_all), get_by_list
        self.sens_param = flag("sens_param", sens_param)

    def construct(self, *inputs: Any) -> Any:
        positions = ALL if self.get_all else None if self.get_by_list else (0,)
        weights = self.weights if self.get_by_list else None
        return Gradient(self.network, positions, weights, sens_param=self.sens_param, with_value=True)(
            *inputs
        )


class ParameterUpdate(Cell):
    """Writes its input into a Parameter, and gives the new value."""

    def __init__(self, param: Parameter) -> None:
        super().__init__(auto_prefix=False)
        if not isinstance(param, Parameter):
            raise TypeError(f"`param` must be a Parameter, not {type(param).__name__}")
        self._param = param

    def construct(self, x: Tensor) -> Tensor:
        return ops.assign(self._param, x)


class _InPieces(Cell):
    def __init__(self, network: Cell, pieces: int) -> None:
        super().__init__(auto_prefix=False)
        self.network, self._pieces = network, pieces

    def construct(self, *inputs: Tensor) -> Tensor:
        pieces = zip(*(equal_parts(each, self._pieces, 0) for each in inputs))
        first, *others = (self.network(*piece) for piece in pieces)
        return sum(others, first)


class GradAccumulationCell(_InPieces):
    """Cuts the batch into `micro_size` pieces, and sums the network's results for them."""

    def __init__(self, network: Cell, micro_size: int) -> None:
        super().__init__(network, count("micro_size", micro_size))
        self.micro_size = micro_size


class MicroBatchInterleaved(_InPieces):
    """Cuts the batch into `interleave_num` pieces, and sums the network's results for them."""

    def __init__(self, network: Cell, interleave_num: int = 2) -> None:
        super().__init__(network, count("interleave_num", interleave_num))
        self.interleave_num = interleave_num


class TimeDistributed(Cell):
    """Applies a layer at each time: one by one or, with `reshape_with_axis`, all as part of that axis."""

    def __init__(
        self, layer: Callable[..., Tensor], time_axis: int, reshape_with_axis: int | None = None
    ) -> None:
        super().__init__()
        self.layer, self.time_axis, self.reshape_with_axis = layer, time_axis, reshape_with_axis

    def construct(self, inputs: Tensor) -> Tensor:
        time = normalize_axis(self.time_axis, inputs.ndim)
        if self.reshape_with_axis is None:
            return ops.stack([invoke(self.layer, each) for each in ops.unstack(inputs, time)], time)
        other = normalize_axis(self.reshape_with_axis, inputs.ndim)
        if other == time:
            raise ValueError("`reshape_with_axis` must be another axis than `time_axis`")
        at = other - (other > time)  # where the two lie as one
        x = ops.movedim(inputs, time, at + 1)
        y = invoke(self.layer, ops.flatten(x, start_dim=at, end_dim=at + 1))
        y = ops.reshape(y, (*y.shape[:at], *x.shape[at : at + 2], *y.shape[at + 1 :]))
        return ops.movedim(y, at + 1, time)


class DistributedGradReducer(Cell):
    """Sums each gradient over the ranks of a group and, with `mean`, divides it by `degree`.

    Those default to the context's `gradients_mean` and the group's size. `fusion_type` changes no result.
    """

    def __init__(
        self, parameters: Iterable[Parameter], mean: bool | None = None, degree: int | None = None,
        fusion_type: int = 1, group: str = GlobalComm.WORLD_COMM_GROUP,
    ) -> None:  # fmt: skip
        super().__init__(auto_prefix=False)
        self._count, self.fusion_type = len(ParameterTuple(parameters)), count("fusion_type", fusion_type, 0)
        self.mean = get_auto_parallel_context("gradients_mean") if mean is None else flag("mean", mean)
        self.degree = get_group_size(group) if degree is None else count("degree", degree)
        self.allreduce = ops.AllReduce(group=group)

    def construct(self, grads: Gradients) -> Gradients:
        if len(grads) != self._count:
            raise ValueError(f"this reducer is for {self._count} Parameters, but got {len(grads)} gradients")
        sums = [self.allreduce(dense(each)) for each in grads]
        return tuple(each / self.degree if self.mean else each for each in sums)
