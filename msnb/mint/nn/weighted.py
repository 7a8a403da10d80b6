"""The layers that have Parameters."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from msnb import ops
from msnb.ir import dtypes
from msnb.mint.nn import functional as F
from msnb.mint.nn.functions import convolved_as_mint
from msnb.nn.arguments import Sizes, check_input, count, counts, flag, number, one_of
from msnb.nn.cell import Cell
from msnb.nn.initializers import Normal, new_parameter, or_uniform
from msnb.nn.layers.normalization import groups_and_channels, require_one_rank
from msnb.ops.network.windows import in_pairs, padding_for
from msnb.primitives import Tensor

Dtype = dtypes.DType | None


class _Convolution(Cell):
    _axes: int

    def _set_up(
        self, channels: tuple[int, int], kernel_size: Sizes, stride: Sizes, dilation: Sizes, groups: int
    ) -> None:
        self.in_channels = count("in_channels", channels[0])
        self.out_channels = count("out_channels", channels[1])
        self.kernel_size = counts("kernel_size", kernel_size, self._axes)
        self.stride = counts("stride", stride, self._axes)
        self.dilation = counts("dilation", dilation, self._axes)
        self.groups = count("groups", groups)
        if any(size % groups for size in channels):
            raise ValueError(
                f"{channels[0]} and {channels[1]} channels must be divisible by `groups` ({groups})"
            )

    def _add_weights(self, first: int, second: int, bias: bool, dtype: Dtype) -> None:
        shape, dtype = (first, second // self.groups, *self.kernel_size), dtype or dtypes.float32
        init = or_uniform(None, math.prod(shape[1:]))
        self.weight = new_parameter("weight", init, shape, dtype)
        self.bias = new_parameter("bias", init, (self.out_channels,), dtype) if flag("bias", bias) else None

    def _check(self, input: Tensor) -> None:
        check_input(self, input, (self._axes + 1, self._axes + 2), -self._axes - 1, self.in_channels)

    def extend_repr(self) -> str:
        return self._settings("in_channels out_channels kernel_size stride padding dilation groups")


class _Forward(_Convolution):
    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes = 1,
        padding: Sizes | str = 0, dilation: Sizes = 1, groups: int = 1, bias: bool = True,
        padding_mode: str = "zeros", dtype: Dtype = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self._set_up((in_channels, out_channels), kernel_size, stride, dilation, groups)
        self.padding: Sizes | str = (
            one_of("padding", padding, ("same", "valid"))
            if isinstance(padding, str)
            else counts("padding", padding, self._axes, least=0)
        )
        if padding == "same" and max(self.stride) > 1:
            raise ValueError(f'padding="same" needs a stride of 1, not {stride}')
        self.padding_mode = one_of(
            "padding_mode", padding_mode, ("zeros", "reflect", "replicate", "circular")
        )
        self._add_weights(out_channels, in_channels, bias, dtype)

    def construct(self, input: Tensor) -> Tensor:
        self._check(input)
        padding = self.padding
        if self.padding_mode != "zeros":
            mode, given = (padding, 0) if isinstance(padding, str) else ("pad", padding)
            sides = padding_for(
                mode, given, input.shape[-self._axes :], self.kernel_size, self.stride, self.dilation
            )
            input = ops.pad(input, [n for pair in in_pairs(sides)[::-1] for n in pair], self.padding_mode)
            padding = 0
        return convolved_as_mint(
            self._axes, input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )


class Conv1d(_Forward):
    """For (batch, channels, length). By default it has a bias and no padding."""

    _axes = 1


class Conv2d(_Forward):
    """For (batch, channels, height, width). By default it has a bias and no padding."""

    _axes = 2


class Conv3d(_Forward):
    """For (batch, channels, depth, height, width). By default it has a bias and no padding."""

    _axes = 3


class ConvTranspose2d(_Convolution):
    """The gradient of a Conv2d by its input. `output_size` chooses among the sizes that that could have."""

    _axes = 2

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes = 1, padding: Sizes = 0,
        output_padding: Sizes = 0, groups: int = 1, bias: bool = True, dilation: Sizes = 1,
        padding_mode: str = "zeros", dtype: Dtype = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self._set_up((in_channels, out_channels), kernel_size, stride, dilation, groups)
        self.padding = counts("padding", padding, 2, least=0)
        self.output_padding = counts("output_padding", output_padding, 2, least=0)
        self.padding_mode = one_of("padding_mode", padding_mode, ("zeros",))
        self._add_weights(in_channels, out_channels, bias, dtype)

    def construct(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        self._check(input)
        extra = self.output_padding if output_size is None else self._extra_for(input, output_size)
        settings = self.stride, self.padding, extra, self.groups, self.dilation
        y = F.conv_transpose2d(input if input.ndim == 4 else input[None], self.weight, self.bias, *settings)
        return y if input.ndim == 4 else Tensor(y[0])

    def _extra_for(self, input: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        along_axes = zip(input.shape[-2:], self.stride, self.padding, self.dilation, self.kernel_size)
        least = [
            (size - 1) * step - 2 * cut + gap * (width - 1) + 1 for size, step, cut, gap, width in along_axes
        ]
        extra = tuple(wanted - size for wanted, size in zip(output_size[-2:], least))
        if len(extra) != 2 or not all(0 <= more < step for more, step in zip(extra, self.stride)):
            raise ValueError(f"`output_size` must be {least} or up to a stride more, not {output_size}")
        return extra


class _BatchNorm(Cell):
    _ranks: tuple[int, ...]

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float | None = 0.1, affine: bool = True,
        track_running_stats: bool = True, dtype: Dtype = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.num_features, self.eps = count("num_features", num_features), number("eps", eps, 0)
        self.momentum = None if momentum is None else number("momentum", momentum, 0, 1)
        self.affine = flag("affine", affine)
        self.track_running_stats = flag("track_running_stats", track_running_stats)
        shape, dtype, tracks = (num_features,), dtype or dtypes.float32, track_running_stats
        self.weight = new_parameter("weight", "ones", shape, dtype) if affine else None
        self.bias = new_parameter("bias", "zeros", shape, dtype) if affine else None
        self.running_mean = new_parameter("running_mean", "zeros", shape, dtype, False) if tracks else None
        self.running_var = new_parameter("running_var", "ones", shape, dtype, False) if tracks else None
        self.num_batches_tracked = (
            new_parameter("num_batches_tracked", 0, (), dtypes.int64, False) if tracks else None
        )

    def construct(self, input: Tensor) -> Tensor:
        check_input(self, input, self._ranks, axis=1, size=self.num_features)
        momentum: Any = self.momentum or 0.0
        if self.training and self.num_batches_tracked is not None:
            self.num_batches_tracked.set_data(batches := self.num_batches_tracked + 1)
            momentum = 1 / batches if self.momentum is None else momentum
        parameters = self.running_mean, self.running_var, self.weight, self.bias
        return F.batch_norm(
            input, *parameters, self.training or self.running_mean is None, momentum, self.eps
        )

    def extend_repr(self) -> str:
        return self._settings("num_features eps momentum affine track_running_stats")


class BatchNorm1d(_BatchNorm):
    """For (batch, channels) or (batch, channels, length). `momentum` is the new batch's share."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """For (batch, channels, height, width). `momentum` is the new batch's share."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """For (batch, channels, depth, height, width). `momentum` is the new batch's share."""

    _ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    """BatchNorm over the batches of all devices, which is what any BatchNorm is when msnb shards it."""

    _ranks = (2, 3, 4, 5)

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float | None = 0.1, affine: bool = True,
        track_running_stats: bool = True, process_group: None = None, dtype: Dtype = None,
    ) -> None:  # fmt: skip
        super().__init__(num_features, eps, momentum, affine, track_running_stats, dtype)
        one_of("process_group", process_group, (None,))
        require_one_rank(self)


class LayerNorm(Cell):
    """Normalizes over the last axes, which have `normalized_shape`; then scales and shifts."""

    def __init__(
        self, normalized_shape: Sizes, eps: float = 1e-5, elementwise_affine: bool = True, bias: bool = True,
        dtype: Dtype = None,
    ) -> None:  # fmt: skip
        super().__init__()
        sizes = normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
        self.normalized_shape = shape = tuple(count("normalized_shape", size) for size in sizes)
        self.eps = number("eps", eps, 0)
        self.elementwise_affine = flag("elementwise_affine", elementwise_affine)
        dtype, has_bias = dtype or dtypes.float32, flag("bias", bias) and elementwise_affine
        self.weight = new_parameter("weight", "ones", shape, dtype) if elementwise_affine else None
        self.bias = new_parameter("bias", "zeros", shape, dtype) if has_bias else None

    def construct(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extend_repr(self) -> str:
        return self._settings("normalized_shape eps elementwise_affine")


class GroupNorm(Cell):
    """Normalizes each sample over each group of its channels, which are along axis 1."""

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True, dtype: Dtype = None
    ) -> None:
        super().__init__()
        self.num_groups, self.num_channels = groups_and_channels(num_groups, num_channels)
        self.eps, self.affine, dtype = number("eps", eps, 0), flag("affine", affine), dtype or dtypes.float32
        self.weight = new_parameter("weight", "ones", (num_channels,), dtype, affine)
        self.bias = new_parameter("bias", "zeros", (num_channels,), dtype, affine)

    def construct(self, input: Tensor) -> Tensor:
        check_input(self, input, axis=1, size=self.num_channels)
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extend_repr(self) -> str:
        return self._settings("num_groups num_channels eps affine")


class PReLU(Cell):
    """A leaky ReLU that learns its slope: one for all, or one for each channel along axis 1."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25, dtype: Dtype = None) -> None:
        super().__init__()
        self.num_parameters = count("num_parameters", num_parameters)
        self.weight = new_parameter("weight", init, (num_parameters,), dtype or dtypes.float32)

    def construct(self, input: Tensor) -> Tensor:
        return F.prelu(input, Tensor(self.weight, input.dtype))


class Embedding(Cell):
    """A row of numbers for each id. The row `padding_idx` starts as zeros, and does not learn."""

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None,
        max_norm: float | None = None, norm_type: float = 2.0, scale_grad_by_freq: bool = False,
        sparse: bool = False, _weight: Tensor | None = None, _freeze: bool = False, dtype: Dtype = None,
    ) -> None:  # fmt: skip
        super().__init__()
        if flag("sparse", sparse):
            raise ValueError("this Embedding's gradient is dense. For a sparse one, use `nn.EmbeddingLookup`")
        shape = count("num_embeddings", num_embeddings), count("embedding_dim", embedding_dim)
        self.num_embeddings, self.embedding_dim = shape
        if padding_idx is not None:
            number("padding_idx", count("padding_idx", padding_idx, -shape[0]), -shape[0], shape[0] - 1)
        self.padding_idx = None if padding_idx is None else padding_idx % shape[0]
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq = flag("scale_grad_by_freq", scale_grad_by_freq)
        init, own_dtype = (Normal(1.0), dtypes.float32) if _weight is None else (_weight, _weight.dtype)
        self.weight = new_parameter("weight", init, shape, dtype or own_dtype, not flag("_freeze", _freeze))
        if padding_idx is not None and _weight is None:
            self.weight[padding_idx] = 0

    def construct(self, input: Tensor) -> Tensor:
        settings = self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq
        return F.embedding(input, self.weight, *settings)

    def extend_repr(self) -> str:
        return self._settings("num_embeddings embedding_dim padding_idx")
