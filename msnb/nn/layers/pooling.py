"""Pooling. Unlike in PyTorch, the stride is 1 by default, whatever the window's size."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msnb import ops
from msnb.nn.arguments import Sizes, count, flag
from msnb.nn.cell import Cell
from msnb.nn.layers.convolutions import Windowed
from msnb.ops.network.convolutions import padding_for, pooled_max, pooled_mean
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

    def _window(self, x: Any) -> tuple[Any, Any, Any]:
        """Its size, its stride, and the padding on each side."""
        size, stride = self.kernel_size, self.stride
        return (
            size,
            stride,
            padding_for(self.pad_mode, self._sides, x.shape[-2:], size, stride, self.dilation),
        )

    def extend_repr(self) -> str:
        return self._settings("kernel_size stride pad_mode")


class _MaxPool(_Pool):
    def __init__(
        self, kernel_size: Sizes = 1, stride: Sizes = 1, pad_mode: str = "valid", padding: Sizes = 0,
        dilation: Sizes = 1, return_indices: bool = False, ceil_mode: bool = False, data_format: str = "NCHW",
    ) -> None:  # fmt: skip
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, ceil_mode, data_format)
        self.return_indices = flag("return_indices", return_indices)

    def _on_images(self, x: Any) -> Any:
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

    def _on_images(self, x: Any) -> Any:
        counts_padding = self.count_include_pad and self.pad_mode == "pad"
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


class _Adaptive(Cell):
    """Chooses its windows so that the result has `output_size`."""

    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size

    def extend_repr(self) -> str:
        return self._settings("output_size")


class AdaptiveAvgPool1d(_Adaptive):
    """Means over windows of the last axis, chosen so that there are `output_size` of them."""

    def construct(self, input: Tensor) -> Tensor:
        return ops.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_Adaptive):
    """Means over windows of the last two axes, chosen so that the result has `output_size`."""

    def construct(self, input: Tensor) -> Tensor:
        return ops.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveMaxPool2d(_Adaptive):
    """Maxima over windows of the last two axes, chosen so that the result has `output_size`."""

    def __init__(self, output_size: int | Sequence[int | None], return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = flag("return_indices", return_indices)

    def construct(self, input: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        return ops.adaptive_max_pool2d(input, self.output_size, self.return_indices)


__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveMaxPool2d", "AvgPool1d", "AvgPool2d", "MaxPool1d",
    "MaxPool2d",
]  # fmt: skip
