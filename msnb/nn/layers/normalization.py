"""Layers that bring values to mean 0 and variance 1, then scale them by `gamma` and shift them by `beta`."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msnb import ops
from msnb.backends.ranks.world import world
from msnb.context import get_auto_parallel_context
from msnb.core.recording import invoke
from msnb.ir import dtypes
from msnb.nn.arguments import check_input, count, flag, has_shape, number, one_of
from msnb.nn.cell import Cell
from msnb.nn.initializers import Init, new_parameter
from msnb.nn.layers.operators import on_demand
from msnb.ops.arguments import as_float
from msnb.ops.network.normalization import INSTANCE_NORM, LAYER_NORM
from msnb.primitives import Tensor
from msnb.primitives.shapes import normalize_axis


class BatchNorm(Cell):
    """Normalizes each channel: in training by the batch's statistics, and otherwise by their moving averages.

    Training writes `moving = momentum * moving + (1 - momentum) * batch's`. PyTorch's momentum is 1 - this.
    """

    _ranks: tuple[int, ...]

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.9, affine: bool = True,
        gamma_init: Init = "ones", beta_init: Init = "zeros", moving_mean_init: Init = "zeros",
        moving_var_init: Init = "ones", use_batch_statistics: bool | None = None, data_format: str = "NCHW",
        dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        self.num_features = count("num_features", num_features)
        self.eps, self.momentum = number("eps", eps, 0), number("momentum", momentum, 0, 1)
        self.use_batch_statistics = one_of("use_batch_statistics", use_batch_statistics, (None, True, False))
        self.data_format = one_of("data_format", data_format, ("NCHW", "NHWC"))
        shape = (num_features,)
        self.moving_mean = new_parameter("moving_mean", moving_mean_init, shape, dtype, False)
        self.moving_variance = new_parameter("moving_variance", moving_var_init, shape, dtype, False)
        self.gamma = new_parameter("gamma", gamma_init, shape, dtype, flag("affine", affine))
        self.beta = new_parameter("beta", beta_init, shape, dtype, affine)

    def construct(self, x: Tensor) -> Tensor:
        is_last = self.data_format == "NHWC"
        check_input(self, x, self._ranks, axis=-1 if is_last else 1, size=self.num_features)
        x = ops.movedim(x, -1, 1) if is_last else x
        from_batch = self.training if self.use_batch_statistics is None else self.use_batch_statistics
        parameters = self.moving_mean, self.moving_variance, self.gamma, self.beta
        y = ops.batch_norm(x, *parameters, from_batch, 1 - self.momentum, self.eps)
        return ops.movedim(y, 1, -1) if is_last else y

    def extend_repr(self) -> str:
        return self._settings("num_features eps momentum")


class BatchNorm1d(BatchNorm):
    """For (batch, channels) or (batch, channels, length)."""

    _ranks = (2, 3)


class BatchNorm2d(BatchNorm):
    """For (batch, channels, height, width)."""

    _ranks = (4,)


class BatchNorm3d(Cell):
    """For (batch, channels, depth, height, width). As in MindSpore, its Parameters are those of `bn2d`."""

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.9, affine: bool = True,
        gamma_init: Init = "ones", beta_init: Init = "zeros", moving_mean_init: Init = "zeros",
        moving_var_init: Init = "ones", use_batch_statistics: bool | None = None,
        dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        inits = gamma_init, beta_init, moving_mean_init, moving_var_init
        self.bn2d = BatchNorm2d(
            num_features, eps, momentum, affine, *inits, use_batch_statistics, "NCHW", dtype
        )

    def construct(self, x: Tensor) -> Tensor:
        check_input(self, x, (5,), axis=1, size=self.bn2d.num_features)
        return ops.reshape(self.bn2d(ops.flatten(x, start_dim=2, end_dim=3)), x.shape)


def require_one_rank(layer: Cell) -> None:
    """For a layer whose statistics are those of all devices. Sharding gives it that by itself."""
    if world.transport is not None and get_auto_parallel_context("parallel_mode") == "stand_alone":
        raise NotImplementedError(
            f"{layer.cls_name} cannot join batches that each rank loads for itself. "
            'Give every rank the whole batch, with parallel_mode="data_parallel"'
        )


class SyncBatchNorm(BatchNorm):
    """BatchNorm over the batches of all devices, which is what any BatchNorm is when msnb shards it."""

    _ranks = (2, 3, 4, 5)

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.9, affine: bool = True,
        gamma_init: Init = "ones", beta_init: Init = "zeros", moving_mean_init: Init = "zeros",
        moving_var_init: Init = "ones", use_batch_statistics: bool | None = None, process_groups: None = None,
        dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        inits = gamma_init, beta_init, moving_mean_init, moving_var_init
        super().__init__(num_features, eps, momentum, affine, *inits, use_batch_statistics, "NCHW", dtype)
        one_of("process_groups", process_groups, (None,))
        require_one_rank(self)


class _InstanceNorm(Cell):
    """Training also moves averages of the statistics by `momentum`. As in MindSpore, they are never used."""

    _axes: int

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.1, affine: bool = True,
        gamma_init: Init = "ones", beta_init: Init = "zeros", dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        self.num_features, shape = count("num_features", num_features), (num_features,)
        self.eps, self.momentum = number("eps", eps, 0), number("momentum", momentum, 0, 1)
        self.moving_mean = new_parameter("mean", "zeros", shape, dtype, False)
        self.moving_variance = new_parameter("variance", "ones", shape, dtype, False)
        self.gamma = new_parameter("gamma", gamma_init, shape, dtype, flag("affine", affine))
        self.beta = new_parameter("beta", beta_init, shape, dtype, affine)

    def construct(self, x: Tensor) -> Tensor:
        check_input(self, x, (self._axes + 2,), axis=1, size=self.num_features)
        operands = as_float(x), self.gamma, self.beta
        settings = {"momentum": self.momentum, "eps": self.eps}
        if not self.training:
            return INSTANCE_NORM(*operands, None, None, **settings)
        y, self.moving_mean, self.moving_variance = INSTANCE_NORM(
            *operands, self.moving_mean, self.moving_variance, **settings
        )
        return y

    def extend_repr(self) -> str:
        return self._settings("num_features eps momentum")


class InstanceNorm1d(_InstanceNorm):
    """Normalizes each channel of each sample of (batch, channels, length) on its own."""

    _axes = 1


class InstanceNorm2d(_InstanceNorm):
    """Normalizes each channel of each sample of (batch, channels, height, width) on its own."""

    _axes = 2


class InstanceNorm3d(_InstanceNorm):
    """Normalizes each channel of each sample of (batch, channels, depth, height, width) on its own."""

    _axes = 3


class LRN(Cell):
    """Divides by a power of the sum of squares over the nearby channels, as `ops.lrn` does."""

    def __init__(
        self, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5,
        norm_region: str = "ACROSS_CHANNELS",
    ) -> None:  # fmt: skip
        super().__init__()
        self.lrn = ops.LRN(depth_radius, bias, alpha, beta, norm_region)

    def construct(self, input_x: Tensor) -> Tensor:
        return self.lrn(input_x)


class LayerNorm(Cell):
    """Normalizes over the axes from `begin_norm_axis` on. `gamma` has those from `begin_params_axis` on."""

    def __init__(
        self, normalized_shape: Sequence[int], begin_norm_axis: int = -1, begin_params_axis: int = -1,
        gamma_init: Init = "ones", beta_init: Init = "zeros", epsilon: float = 1e-7,
        dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        if not isinstance(normalized_shape, tuple | list):
            raise TypeError(f"`normalized_shape` must be a tuple or a list, such as ({normalized_shape},)")
        self.normalized_shape = shape = tuple(count("normalized_shape", size) for size in normalized_shape)
        self.begin_norm_axis, self.begin_params_axis = begin_norm_axis, begin_params_axis
        self.epsilon = number("epsilon", epsilon, 0)
        self.gamma = new_parameter("gamma", gamma_init, shape, dtype)
        self.beta = new_parameter("beta", beta_init, shape, dtype)

    def construct(self, input_x: Tensor) -> Tensor:
        check_input(self, input_x)
        shape, rank = input_x.shape, input_x.ndim
        if not has_shape(
            input_x, (*shape[: normalize_axis(self.begin_params_axis, rank)], *self.normalized_shape)
        ):
            raise ValueError(
                f"this LayerNorm takes an input whose shape is {self.normalized_shape} from "
                f"`begin_params_axis` ({self.begin_params_axis}) on, not {input_x._tensor_type.shape}"
            )
        if "layer_norm" in vars(self):
            return invoke(self.layer_norm, input_x, self.gamma, self.beta)[0]
        axis = normalize_axis(self.begin_norm_axis, rank)
        return LAYER_NORM(as_float(input_x), self.gamma, self.beta, axis=axis, eps=self.epsilon)

    @on_demand
    def layer_norm(self) -> Any:
        """The operator with this layer's settings, for a subclass to call or a script to shard."""
        return ops.LayerNorm(self.begin_norm_axis, self.begin_params_axis, self.epsilon)

    def extend_repr(self) -> str:
        return self._settings("normalized_shape begin_norm_axis begin_params_axis")


def groups_and_channels(num_groups: int, num_channels: int) -> tuple[int, int]:
    groups, channels = count("num_groups", num_groups), count("num_channels", num_channels)
    if channels % groups:
        raise ValueError(f"`num_channels` ({channels}) must be divisible by `num_groups` ({groups})")
    return groups, channels


class GroupNorm(Cell):
    """Normalizes each sample over each group of its channels, which are along axis 1."""

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True,
        gamma_init: Init = "ones", beta_init: Init = "zeros", dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        self.num_groups, self.num_channels = groups_and_channels(num_groups, num_channels)
        self.eps = number("eps", eps, 0)
        self.gamma = new_parameter("gamma", gamma_init, (num_channels,), dtype, flag("affine", affine))
        self.beta = new_parameter("beta", beta_init, (num_channels,), dtype, affine)

    def construct(self, x: Tensor) -> Tensor:
        check_input(self, x, axis=1, size=self.num_channels)
        return ops.group_norm(x, self.num_groups, self.gamma, self.beta, self.eps)

    def extend_repr(self) -> str:
        return self._settings("num_groups num_channels")


__all__ = [
    "BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "GroupNorm", "InstanceNorm1d", "InstanceNorm2d",
    "InstanceNorm3d", "LRN", "LayerNorm", "SyncBatchNorm",
]  # fmt: skip
