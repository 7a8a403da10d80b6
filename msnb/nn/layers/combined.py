"""A layer with weights, then a BatchNorm if one is wanted, then an activation."""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.recording import invoke
from msnb.nn.arguments import Sizes, flag
from msnb.nn.cell import Cell
from msnb.nn.initializers import Init
from msnb.nn.layers.activations import Activation, LeakyReLU, as_activation
from msnb.nn.layers.basic import Dense
from msnb.nn.layers.convolutions import Conv2d
from msnb.nn.layers.normalization import BatchNorm, BatchNorm1d, BatchNorm2d
from msnb.primitives import Tensor

__all__ = ["Conv2dBnAct", "DenseBnAct"]


class _Combined(Cell):
    """`after_fake` is only a mark, for tools that quantize."""

    def _add_rest(
        self, batchnorm: BatchNorm | None, activation: Activation | None, alpha: float, after_fake: bool
    ) -> None:
        self.has_bn, self.batchnorm = batchnorm is not None, batchnorm
        self.has_act, self.after_fake = activation is not None, flag("after_fake", after_fake)
        self.activation = LeakyReLU(alpha) if activation == "leakyrelu" else as_activation(activation)

    def _finished(self, y: Tensor) -> Tensor:
        y = y if self.batchnorm is None else self.batchnorm(y)
        return y if self.activation is None else invoke(self.activation, y)


class Conv2dBnAct(_Combined):
    """Conv2d, BatchNorm2d and an activation. `alpha` is the slope of "leakyrelu"."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Sizes, stride: Sizes = 1,
        pad_mode: str = "same", padding: Sizes = 0, dilation: Sizes = 1, group: int = 1,
        has_bias: bool = False, weight_init: Init = "normal", bias_init: Init = "zeros", has_bn: bool = False,
        momentum: float = 0.997, eps: float = 1e-5, activation: Activation | None = None, alpha: float = 0.2,
        after_fake: bool = True,
    ) -> None:  # fmt: skip
        super().__init__()
        window = kernel_size, stride, pad_mode, padding, dilation
        self.conv = Conv2d(in_channels, out_channels, *window, group, has_bias, weight_init, bias_init)
        batchnorm = BatchNorm2d(out_channels, eps, momentum) if flag("has_bn", has_bn) else None
        self._add_rest(batchnorm, activation, alpha, after_fake)

    def construct(self, x: Tensor) -> Tensor:
        return self._finished(self.conv(x))


class DenseBnAct(_Combined):
    """Dense, BatchNorm1d and an activation. `alpha` is the slope of "leakyrelu"."""

    def __init__(
        self, in_channels: int, out_channels: int, weight_init: Init = "normal", bias_init: Init = "zeros",
        has_bias: bool = True, has_bn: bool = False, momentum: float = 0.9, eps: float = 1e-5,
        activation: Activation | None = None, alpha: float = 0.2, after_fake: bool = True,
    ) -> None:  # fmt: skip
        super().__init__()
        self.dense = Dense(in_channels, out_channels, weight_init, bias_init, has_bias)
        batchnorm = BatchNorm1d(out_channels, eps, momentum) if flag("has_bn", has_bn) else None
        self._add_rest(batchnorm, activation, alpha, after_fake)

    def construct(self, x: Tensor) -> Tensor:
        return self._finished(self.dense(x))
