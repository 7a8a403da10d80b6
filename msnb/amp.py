"""Mixed precision: compute in float16 or bfloat16, keep the weights in float32, and scale the loss."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from msnb import nn
from msnb.core import trees
from msnb.ir import dtypes
from msnb.nn.arguments import count, flag, one_of, positive
from msnb.nn.layers.normalization import BatchNorm
from msnb.nn.optim.optimizer import state
from msnb.nn.training import adjust_scale, all_finite, halves_widened, unscaled
from msnb.primitives import OPS, Tensor

__all__ = [
    "DynamicLossScaleManager", "DynamicLossScaler", "FixedLossScaleManager", "LossScaleManager", "LossScaler",
    "StaticLossScaler", "all_finite", "auto_mixed_precision", "build_train_network", "custom_mixed_precision",
    "get_black_list", "get_white_list",
]  # fmt: skip

# Which layers compute in float16


def get_white_list() -> list[type]:
    """The layers that level O1 runs in float16."""
    convolutions = [
        nn.Conv1d,
        nn.Conv2d,
        nn.Conv3d,
        nn.Conv1dTranspose,
        nn.Conv2dTranspose,
        nn.Conv3dTranspose,
    ]
    return [*convolutions, nn.Dense, nn.Linear, nn.LSTMCell, nn.RNNCell, nn.GRUCell, nn.PReLU, nn.ReLU]


def get_black_list() -> list[type]:
    """The layers that level O2 keeps in float32."""
    return [nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.LayerNorm]


def _widen_output(cell: nn.Cell, inputs: Any, output: Any) -> Any:
    return halves_widened(output)


def _compute_in(dtype: dtypes.DType, cell: nn.Cell) -> None:
    cell.to_float(dtype)
    cell.register_forward_hook(_widen_output)


def _layers(network: nn.Cell, classes: Sequence[type]) -> list[nn.Cell]:
    for each in classes:
        if not (isinstance(each, type) and issubclass(each, nn.Cell)):
            raise TypeError(f"a white or black list holds classes of Cells, such as nn.Dense, not {each!r}")
    return [cell for _, cell in network.cells_and_names() if isinstance(cell, tuple(classes))]


def custom_mixed_precision(
    network: nn.Cell, *, white_list: Sequence[type] | None = None, black_list: Sequence[type] | None = None,
    dtype: dtypes.DType = dtypes.float16,
) -> nn.Cell:  # fmt: skip
    """Change the network to run just the white-listed layers in `dtype`, or all but the black-listed ones.

    Its Parameters and its results stay float32.
    """
    if not isinstance(network, nn.Cell):
        raise TypeError(f"`network` must be a Cell, not {type(network).__name__}")
    one_of("dtype", dtype, [dtypes.float16, dtypes.bfloat16])
    if (white_list is None) == (black_list is None):
        raise ValueError("give either `white_list` or `black_list`")
    if white_list is not None:
        for cell in _layers(network, white_list):
            _compute_in(dtype, cell)
    else:
        kept = _layers(network, black_list or ())
        _compute_in(dtype, network)
        for cell in kept:
            cell.to_float(dtypes.float32)
    return network


def auto_mixed_precision(
    network: nn.Cell, amp_level: str = "O0", dtype: dtypes.DType = dtypes.float16
) -> nn.Cell:
    """Run in `dtype`: nothing (O0), the white list (O1, auto), all but the black list (O2), or all (O3)."""
    if one_of("amp_level", amp_level, ("O0", "O1", "O2", "O3", "auto")) == "O0":
        return network
    if amp_level in ("O1", "auto"):
        return custom_mixed_precision(network, white_list=get_white_list(), dtype=dtype)
    return custom_mixed_precision(
        network, black_list=get_black_list() if amp_level == "O2" else [], dtype=dtype
    )


# Loss scaling, for a training step that you write yourself


class LossScaler(nn.Cell):
    """Define `scale`, `unscale` and `adjust`. It is a Cell, so that checkpoints can hold its state."""


class _Scaler(LossScaler):
    def __init__(self, scale_value: float) -> None:
        super().__init__()
        self.scale_value = state("scale_value", positive("scale_value", scale_value))

    def scale(self, inputs: Any) -> Any:
        """These tensors times the scale. Apply it to the loss."""
        return trees.map_leaves(lambda leaf: (leaf * self.scale_value).astype(leaf.dtype), inputs)

    def unscale(self, inputs: Any) -> Any:
        """These tensors over the scale. Apply it to the gradients."""
        return unscaled(inputs, self.scale_value.value())

    def adjust(self, grads_finite: Tensor) -> None:
        """Call this after each step, with what `all_finite` said of its gradients."""


class StaticLossScaler(_Scaler):
    """A scale that never changes."""


class DynamicLossScaler(_Scaler):
    """Divides the scale by `scale_factor` on overflow, and multiplies it after `scale_window` good steps."""

    def __init__(self, scale_value: float, scale_factor: float, scale_window: int) -> None:
        super().__init__(scale_value)
        self.scale_factor = positive("scale_factor", scale_factor)
        self.scale_window = count("scale_window", scale_window)
        self.counter = state("counter", 0, "int32")

    def adjust(self, grads_finite: Tensor) -> None:
        overflow, good_steps = OPS["logical_not"](grads_finite), (self.counter + 1) % self.scale_window
        adjust_scale(self.scale_value, self.scale_factor, overflow, good_steps == 0)
        self.counter.set_data(OPS["where"](overflow, 0, good_steps))


# Loss scaling, for `build_train_network` and `Model`


class LossScaleManager:
    """The settings of a loss scale. The training step that is built from them holds the scale itself."""

    def get_loss_scale(self) -> float:
        """The scale: at first the one to start with, and then what `update_loss_scale` has made of it."""
        raise NotImplementedError

    def update_loss_scale(self, overflow: bool) -> None:
        """Follow one step. `Model` calls this after each."""

    def get_update_cell(self) -> nn.Cell | None:
        """The Cell that updates the scale, or None for a step that does not check for overflow."""
        raise NotImplementedError

    def get_drop_overflow_update(self) -> bool:
        """Whether a step that overflows is skipped."""
        return self.get_update_cell() is not None


class FixedLossScaleManager(LossScaleManager):
    """Without `drop_overflow_update`, it is the optimizer that unscales: give it the same `loss_scale`."""

    def __init__(self, loss_scale: float = 128.0, drop_overflow_update: bool = True) -> None:
        self._loss_scale = positive("loss_scale", loss_scale)
        self._drops = flag("drop_overflow_update", drop_overflow_update)

    def get_loss_scale(self) -> float:
        return self._loss_scale

    def get_update_cell(self) -> nn.Cell | None:
        return nn.FixedLossScaleUpdateCell(self._loss_scale) if self._drops else None


class DynamicLossScaleManager(LossScaleManager):
    """Divides the scale by `scale_factor` on overflow, and multiplies it after `scale_window` good steps."""

    def __init__(
        self, init_loss_scale: float = 2**24, scale_factor: float = 2, scale_window: int = 2000
    ) -> None:
        self._loss_scale = positive("init_loss_scale", init_loss_scale)
        self.scale_factor = positive("scale_factor", scale_factor)
        self.scale_window, self._good_steps = count("scale_window", scale_window), 0

    def get_loss_scale(self) -> float:
        return self._loss_scale

    def update_loss_scale(self, overflow: bool) -> None:
        self._good_steps = 0 if overflow else self._good_steps + 1
        if overflow:
            self._loss_scale = max(self._loss_scale / self.scale_factor, 1.0)
        elif self._good_steps % self.scale_window == 0:
            self._loss_scale *= self.scale_factor

    def get_update_cell(self) -> nn.Cell | None:
        return nn.DynamicLossScaleUpdateCell(self._loss_scale, self.scale_factor, self.scale_window)


class _ByLevel(LossScaleManager):
    """The default manager: the level chooses. None cannot say that, since it means no loss scale."""

    def __repr__(self) -> str:
        return "BY_LEVEL"


BY_LEVEL = _ByLevel()


def build_train_network(
    network: nn.Cell, optimizer: nn.Optimizer, loss_fn: Callable[..., Tensor] | None = None,
    level: str = "O0", boost_level: str = "O0", *, keep_batchnorm_fp32: bool | None = None,
    loss_scale_manager: LossScaleManager | None = BY_LEVEL,
) -> nn.Cell:  # fmt: skip
    """A training step at a level of `auto_mixed_precision`. By default only O2 scales the loss.

    At O2 and O3, `keep_batchnorm_fp32` overrides the level's choice for BatchNorm.
    """
    one_of("boost_level", boost_level, ["O0"])
    manager = loss_scale_manager
    if manager is BY_LEVEL:
        manager = DynamicLossScaleManager() if level == "O2" else None
    if not isinstance(manager, LossScaleManager | None):
        raise TypeError(f"`loss_scale_manager` must be a LossScaleManager, not {type(manager).__name__}")
    network = auto_mixed_precision(network, level)
    if keep_batchnorm_fp32 is not None and level in ("O2", "O3"):
        for cell in _layers(network, [BatchNorm]):
            cell.to_float(
                dtypes.float32 if flag("keep_batchnorm_fp32", keep_batchnorm_fp32) else dtypes.float16
            )
    if loss_fn is not None:
        network = nn.WithLossCell(network, loss_fn)
    if manager is not None and (update := manager.get_update_cell()) is not None:
        return nn.TrainOneStepWithLossScaleCell(network, optimizer, update).set_train()
    sens = None if manager is None else manager.get_loss_scale()
    return nn.TrainOneStepCell(network, optimizer, sens).set_train()
