"""Pooling. Unlike in PyTorch, the stride is 1 by default, whatever the window's size."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msnb import ops
from msnb.core.tensor import Size
from msnb.nn.arguments import Sizes, count, flag, number
from msnb.nn.cell import Cell
from msnb.nn.layers.convolutions import Windowed
from msnb.ops.network.adaptive_pooling import adaptive_mean, fractional_max
from msnb.ops.network.pooling import pooled_max, pooled_mean, unpooled
from msnb.ops.network.windows import Ints, padding_for
from msnb.primitives import Tensor


class _Pool(Windowed):
    _batch_is_optional = True

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes,
        pad_mode: str,
        padding: Sizes,
        dilation: Sizes,
        ceil_mode: bool,
        data_format: str,
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, data_format)
        self.ceil_mode = flag("ceil_mode", ceil_mode)
        self._needs_pad_mode("ceil_mode", ceil_mode)
        if any(side >= self.kernel_size[index // 2] for index, side in enumerate(self._sides)):
            raise ValueError(
                f"with a padding of {padding}, a window of size {kernel_size} could hold only padding"
            )

    def _window(self, x: Tensor) -> tuple[Ints, Ints, tuple[Size, ...]]:
        """Its size, its stride, and the padding on each side."""
        size, stride = self.kernel_size, self.stride
        if self.pad_mode == "valid" and self._sides == (0, 0) * len(size):
            return size, stride, self._sides
        sides = padding_for(self.pad_mode, self._sides, x.shape[-len(size) :], size, stride, self.dilation)
        return size, stride, sides

    def extend_repr(self) -> str:
        return self._settings("kernel_size stride pad_mode")


class _MaxPool(_Pool):
    def __init__(
        self, kernel_size: Sizes = 1, stride: Sizes = 1, pad_mode: str = "valid", padding: Sizes = 0,
        dilation: Sizes = 1, return_indices: bool = False, ceil_mode: bool = False, data_format: str = "NCHW",
    ) -> None:  # fmt: skip
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, ceil_mode, data_format)
        self.return_indices = flag("return_indices", return_indices)

    def _on_images(self, x: Tensor) -> Any:
        return pooled_max(x, *self._window(x), self.dilation, self.ceil_mode, self.return_indices)


class MaxPool2d(_MaxPool):
    """With `return_indices`, it also gives where each maximum was, counting along the rows of its channel."""


class MaxPool1d(_MaxPool):
    """The maximum of each window along (batch, channels, length)."""

    _axes = 1

    def __init__(
        self, kernel_size: int = 1, stride: int = 1, pad_mode: str = "valid", padding: Sizes = 0,
        dilation: int = 1, return_indices: bool = False, ceil_mode: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, return_indices, ceil_mode)


class MaxPool3d(_MaxPool):
    """The maximum of each window of (batch, channels, depth, height, width)."""

    _axes = 3

    def __init__(
        self, kernel_size: Sizes = 1, stride: Sizes = 1, pad_mode: str = "valid", padding: Sizes = 0,
        dilation: Sizes = 1, return_indices: bool = False, ceil_mode: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, return_indices, ceil_mode, "NCDHW")


class _AvgPool(_Pool):
    def __init__(
        self, kernel_size: Sizes = 1, stride: Sizes = 1, pad_mode: str = "valid", padding: Sizes = 0,
        ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None,
        data_format: str = "NCHW",
    ) -> None:  # fmt: skip
        super().__init__(kernel_size, stride, pad_mode, padding, 1, ceil_mode, data_format)
        self.count_include_pad = flag("count_include_pad", count_include_pad)
        self.divisor_override = (
            None if divisor_override is None else count("divisor_override", divisor_override)
        )

    def _on_images(self, x: Tensor) -> Any:
        counts_padding = self.count_include_pad and (self.pad_mode == "pad" or self._axes == 3)
        return pooled_mean(x, *self._window(x), self.ceil_mode, counts_padding, self.divisor_override)


class AvgPool2d(_AvgPool):
    """Padding counts in the mean only with pad_mode="pad" and `count_include_pad`."""


class AvgPool1d(_AvgPool):
    """The mean of each window along (batch, channels, length)."""

    _axes = 1

    def __init__(
        self, kernel_size: int = 1, stride: int = 1, pad_mode: str = "valid", padding: Sizes = 0,
        ceil_mode: bool = False, count_include_pad: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(kernel_size, stride, pad_mode, padding, ceil_mode, count_include_pad)


class AvgPool3d(_AvgPool):
    """The mean of each window of volumes. With `count_include_pad`, the padding of "same" counts too."""

    _axes = 3

    def __init__(
        self, kernel_size: Sizes = 1, stride: Sizes = 1, pad_mode: str = "valid", padding: Sizes = 0,
        ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None,
    ) -> None:  # fmt: skip
        settings = ceil_mode, count_include_pad, divisor_override
        super().__init__(kernel_size, stride, pad_mode, padding, *settings, "NCDHW")


class _LPPool(Cell):
    def __init__(
        self, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
    ) -> None:
        super().__init__()
        self.norm_type, self.ceil_mode = number("norm_type", norm_type), flag("ceil_mode", ceil_mode)
        self.kernel_size, self.stride = kernel_size, stride

    def extend_repr(self) -> str:
        return self._settings("norm_type kernel_size stride")


class LPPool1d(_LPPool):
    """`sum(x ** norm_type) ** (1 / norm_type)` over each window of signals."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.lp_pool1d(x, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class LPPool2d(_LPPool):
    """`sum(x ** norm_type) ** (1 / norm_type)` over each window of images."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.lp_pool2d(x, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)


class _Adaptive(Cell):
    _axes: int

    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size

    def extend_repr(self) -> str:
        return self._settings("output_size")


class _AdaptiveMean(_Adaptive):
    def construct(self, input: Tensor) -> Tensor:
        return adaptive_mean(self._axes, input, self.output_size)


class AdaptiveAvgPool1d(_AdaptiveMean):
    """Means over windows of the last axis, chosen so that the result has `output_size`."""

    _axes = 1


class AdaptiveAvgPool2d(_AdaptiveMean):
    """Means over windows of the last two axes, chosen so that the result has `output_size`."""

    _axes = 2


class AdaptiveAvgPool3d(_AdaptiveMean):
    """Means over windows of the last three axes, chosen so that the result has `output_size`."""

    _axes = 3


class AdaptiveMaxPool1d(_Adaptive):
    """Maxima over windows of the last axis, chosen so that there are `output_size` of them."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.adaptive_max_pool1d(x, self.output_size)


class _AdaptiveWithIndices(_Adaptive):
    def __init__(self, output_size: int | Sequence[int | None], return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = flag("return_indices", return_indices)


class AdaptiveMaxPool2d(_AdaptiveWithIndices):
    """Maxima over windows of the last two axes, chosen so that the result has `output_size`."""

    def construct(self, input: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        return ops.adaptive_max_pool2d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool3d(_AdaptiveWithIndices):
    """Maxima over windows of the last three axes, chosen so that the result has `output_size`."""

    def construct(self, input: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        return ops.adaptive_max_pool3d(input, self.output_size, self.return_indices)


class _Fractional(Cell):
    _axes: int

    def __init__(
        self, kernel_size: Sizes, output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None, return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.kernel_size, self.output_size, self.output_ratio = kernel_size, output_size, output_ratio
        self.return_indices, self._random_samples = flag("return_indices", return_indices), _random_samples

    def construct(self, input: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        sizes = self.kernel_size, self.output_size, self.output_ratio
        return fractional_max(self._axes, input, *sizes, self.return_indices, self._random_samples)


class FractionalMaxPool2d(_Fractional):
    """Maxima of windows at random steps over images, which shrink to `output_size` or by `output_ratio`."""

    _axes = 2


class FractionalMaxPool3d(_Fractional):
    """Maxima of windows at random steps over volumes, which shrink to `output_size` or by `output_ratio`."""

    _axes = 3


class _Unpool(Cell):
    _axes: int

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding

    def construct(self, x: Tensor, indices: Tensor, output_size: Sizes | None = None) -> Tensor:
        return unpooled(self._axes, x, indices, self.kernel_size, self.stride, self.padding, output_size)

    def extend_repr(self) -> str:
        return self._settings("kernel_size stride padding")


class MaxUnpool1d(_Unpool):
    """Signals of zeros, with each maximum back at the index where MaxPool1d found it."""

    _axes = 1


class MaxUnpool2d(_Unpool):
    """Images of zeros, with each maximum back at the index where MaxPool2d found it."""

    _axes = 2


class MaxUnpool3d(_Unpool):
    """Volumes of zeros, with each maximum back at the index where MaxPool3d found it."""

    _axes = 3


__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d", "AvgPool1d", "AvgPool2d", "AvgPool3d", "FractionalMaxPool2d",
    "FractionalMaxPool3d", "LPPool1d", "LPPool2d", "MaxPool1d", "MaxPool2d", "MaxPool3d", "MaxUnpool1d",
    "MaxUnpool2d", "MaxUnpool3d",
]  # fmt: skip
