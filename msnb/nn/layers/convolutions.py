"""Convolutions. As in MindSpore, a 1-D one keeps its weight as that of a 2-D one that is one row high."""

from __future__ import annotations

import math
from typing import Any

from msnb import ops
from msnb.core.recording import invoke
from msnb.ir import dtypes
from msnb.nn.arguments import Sizes, check_input, count, counts, flag, one_of
from msnb.nn.cell import Cell
from msnb.nn.initializers import Init, new_parameter, or_uniform
from msnb.nn.layers.operators import on_demand
from msnb.ops.network.convolutions import convolved, transposed
from msnb.ops.network.windows import each_result
from msnb.primitives import Parameter, Tensor


class Windowed(Cell):
    """A layer that slides a window over volumes, images, or signals, which are images of one row to it."""

    _axes = 2
    _channels: int | None = None
    _batch_is_optional = False

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes,
        pad_mode: str,
        padding: Sizes,
        dilation: Sizes,
        data_format: str,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = self._sizes("kernel_size", kernel_size), self._sizes("stride", stride)
        self.dilation, self.padding = self._sizes("dilation", dilation), padding
        self.pad_mode = one_of("pad_mode", str(pad_mode).lower(), ("same", "valid", "pad"))
        self.data_format = one_of(
            "data_format", data_format, ("NCDHW",) if self._axes == 3 else ("NCHW", "NHWC")
        )
        if isinstance(padding, tuple | list) and len(padding) == self._axes:
            padding = [side for size in padding for side in (size, size)]
        self._sides = (0, 0) * (self._axes == 1) + counts("padding", padding, 2 * self._axes, least=0)
        self._needs_pad_mode("padding", any(self._sides))

    def _sizes(self, name: str, given: Sizes) -> tuple[int, ...]:
        return (1,) * (self._axes == 1) + counts(name, given, self._axes)

    def _needs_pad_mode(self, name: str, is_given: bool) -> None:
        if is_given and self.pad_mode != "pad":
            raise ValueError(f'`{name}` needs pad_mode="pad", and this {self.cls_name} has "{self.pad_mode}"')

    def construct(self, x: Tensor) -> Any:
        is_last, rank = self.data_format == "NHWC", self._axes + 2
        ranks = (rank - 1, rank) if self._batch_is_optional else (rank,)
        check_input(self, x, ranks, axis=-1 if is_last else 1, size=self._channels)
        x = ops.movedim(x, -1, -3) if is_last else x
        result = self._on_images(x[..., None, :] if self._axes == 1 else x)

        def as_given(y: Tensor) -> Any:
            return ops.movedim(y, -3, -1) if is_last else y[..., 0, :] if self._axes == 1 else y

        return each_result(result, as_given)

    def _on_images(self, x: Tensor) -> Any:
        raise NotImplementedError


class _Convolution(Windowed):
    bias: Parameter | None

    def _add_weights(
        self,
        in_channels: int,
        out_channels: int,
        group: int,
        has_bias: bool,
        weight_init: Any,
        bias_init: Init | None,
        dtype: dtypes.DType,
    ) -> None:
        self.in_channels = self._channels = count("in_channels", in_channels)
        self.out_channels, self.group = count("out_channels", out_channels), count("group", group)
        if in_channels % group or out_channels % group:
            raise ValueError(
                f"{in_channels} and {out_channels} channels must be divisible by `group` ({group})"
            )
        self.has_bias = flag("has_bias", has_bias)
        shape = self._weight_shape()
        if self._axes == 1 and getattr(weight_init, "ndim", None) == 3:
            weight_init = weight_init[:, :, None]
        fan_in = math.prod(shape[1:])
        self.weight = new_parameter("weight", or_uniform(weight_init, fan_in), shape, dtype)
        self.bias = (
            new_parameter("bias", or_uniform(bias_init, fan_in), (out_channels,), dtype) if has_bias else None
        )

    def _weight_shape(self) -> tuple[int, ...]:
        inputs, kernel = self.in_channels // self.group, self.kernel_size
        return (self.out_channels, *((*kernel, inputs) if self.data_format == "NHWC" else (inputs, *kernel)))

    def _on_images(self, x: Tensor) -> Any:
        weight = ops.movedim(self.weight, -1, 1) if self.data_format == "NHWC" else self.weight
        window = self.stride, self.pad_mode, self._sides, self.dilation
        return convolved(len(self.stride), x, weight, self.bias, *window, self.group)

    def extend_repr(self) -> str:
        channels = f"input_channels={self.in_channels}, output_channels={self.out_channels}"
        return f"{channels}, {self._settings('kernel_size stride pad_mode padding dilation group has_bias')}"


class Conv2d(_Convolution):
    """For (batch, channels, height, width). By default it keeps the size, and has no bias."""

    @on_demand
    def conv2d(self) -> Any:
        """The operator that convolves an input with a weight, with this layer's settings."""
        return ops.Conv2D(
            self.out_channels, self.kernel_size, 1, self.pad_mode, self._sides, self.stride, self.dilation,
            self.group, self.data_format,
        )  # fmt: skip

    @on_demand
    def bias_add(self) -> Any:
        """The operator that adds the bias."""
        return ops.BiasAdd(self.data_format)

    def construct(self, x: Tensor) -> Any:
        if "conv2d" not in vars(self) and "bias_add" not in vars(self):
            return super().construct(x)
        y = invoke(self.conv2d, x, self.weight)
        return y if self.bias is None else invoke(self.bias_add, y, self.bias)

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes = 1,
        pad_mode: str = "same", padding: Sizes = 0, dilation: Sizes = 1, group: int = 1,
        has_bias: bool = False, weight_init: Init | None = None, bias_init: Init | None = None,
        data_format: str = "NCHW", dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, data_format)
        self._add_weights(in_channels, out_channels, group, has_bias, weight_init, bias_init, dtype)


class Conv3d(_Convolution):
    """For (batch, channels, depth, height, width). By default it keeps the size, and has no bias."""

    _axes = 3

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes = 1,
        pad_mode: str = "same", padding: Sizes = 0, dilation: Sizes = 1, group: int = 1,
        has_bias: bool = False, weight_init: Init | None = None, bias_init: Init | None = None,
        data_format: str = "NCDHW", dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, data_format)
        self._add_weights(in_channels, out_channels, group, has_bias, weight_init, bias_init, dtype)


class _OnSignals(_Convolution):
    _axes = 1

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int, stride: int = 1, pad_mode: str = "same",
        padding: Sizes = 0, dilation: int = 1, group: int = 1, has_bias: bool = False,
        weight_init: Init | None = None, bias_init: Init | None = None, dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, "NCHW")
        self._add_weights(in_channels, out_channels, group, has_bias, weight_init, bias_init, dtype)


class Conv1d(_OnSignals):
    """For (batch, channels, length)."""


class _Transposed(_Convolution):
    """The gradient of a convolution by its input. With "same", each size is multiplied by the stride."""

    _reaches_further: Sizes = 0

    def _weight_shape(self) -> tuple[int, ...]:
        return (self.in_channels, self.out_channels // self.group, *self.kernel_size)

    def _on_images(self, x: Tensor) -> Any:
        window = self.stride, self.pad_mode, self._sides, self._reaches_further, self.dilation
        return transposed(len(self.stride), x, self.weight, self.bias, *window, self.group)


class Conv2dTranspose(_Transposed):
    """Makes images larger. As in MindSpore, `output_padding` adds zeros at the bottom and the right."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes = 1,
        pad_mode: str = "same", padding: Sizes = 0, output_padding: Sizes = 0, dilation: Sizes = 1,
        group: int = 1, has_bias: bool = False, weight_init: Init | None = None,
        bias_init: Init | None = None, dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, "NCHW")
        self.output_padding = counts("output_padding", output_padding, 2, least=0)
        self._needs_pad_mode("output_padding", any(self.output_padding))
        self._add_weights(in_channels, out_channels, group, has_bias, weight_init, bias_init, dtype)

    def _on_images(self, x: Tensor) -> Any:
        y, (rows, columns) = super()._on_images(x), self.output_padding
        return ops.pad(y, (0, columns, 0, rows)) if rows or columns else y


class Conv1dTranspose(_Transposed, _OnSignals):
    """Makes signals longer. It takes the arguments of Conv1d."""


class Conv3dTranspose(_Transposed):
    """Makes volumes larger. `output_padding` keeps that much more of the result at the end of each axis."""

    _axes = 3

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes = 1,
        pad_mode: str = "same", padding: Sizes = 0, dilation: Sizes = 1, group: int = 1,
        output_padding: Sizes = 0, has_bias: bool = False, weight_init: Init | None = None,
        bias_init: Init | None = None, data_format: str = "NCDHW", dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, data_format)
        self.output_padding = self._reaches_further = counts("output_padding", output_padding, 3, least=0)
        self._needs_pad_mode("output_padding", any(self.output_padding))
        self._add_weights(in_channels, out_channels, group, has_bias, weight_init, bias_init, dtype)


__all__ = ["Conv1d", "Conv1dTranspose", "Conv2d", "Conv2dTranspose", "Conv3d", "Conv3dTranspose"]
