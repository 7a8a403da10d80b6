"""Layers that bring values to mean 0 and variance 1, then scale them by `gamma` and shift them by `beta`."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msnb import ops
from msnb.core.recording import invoke
from msnb.ir import dtypes
from msnb.nn.arguments import check_input, count, flag, has_shape, number, one_of
from msnb.nn.cell import Cell
from msnb.nn.initializers import Init, new_parameter
from msnb.nn.layers.operators import on_demand
from msnb.ops.arguments import as_float
from msnb.ops.network.normalization import LAYER_NORM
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


class GroupNorm(Cell):
    """Normalizes each sample over each group of its channels, which are along axis 1."""

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True,
        gamma_init: Init = "ones", beta_init: Init = "zeros", dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        self.num_groups, self.num_channels = (
            count("num_groups", num_groups),
            count("num_channels", num_channels),
        )
        if num_channels % num_groups:
            raise ValueError(
                f"`num_channels` ({num_channels}) must be divisible by `num_groups` ({num_groups})"
            )
        self.eps = number("eps", eps, 0)
        self.gamma = new_parameter("gamma", gamma_init, (num_channels,), dtype, flag("affine", affine))
        self.beta = new_parameter("beta", beta_init, (num_channels,), dtype, affine)

    def construct(self, x: Tensor) -> Tensor:
        check_input(self, x, axis=1, size=self.num_channels)
        return ops.group_norm(x, self.num_groups, self.gamma, self.beta, self.eps)

    def extend_repr(self) -> str:
        return self._settings("num_groups num_channels")


__all__ = ["BatchNorm1d", "BatchNorm2d", "GroupNorm", "LayerNorm"]
