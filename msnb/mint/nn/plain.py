"""The layers that have no Parameters: each is a function of `functional`, with its settings."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from msnb.mint.nn import functional as F
from msnb.nn.arguments import Sizes, flag, number
from msnb.nn.cell import Cell
from msnb.nn.layers.images import Resizing
from msnb.nn.layers.padding import LastAxesPad
from msnb.nn.losses import LossBase
from msnb.primitives import Tensor


class _Function(Cell):
    """Its settings are attributes, which the function gets by keyword on each call."""

    def __init__(self, function: Callable[..., Any], **settings: object) -> None:
        super().__init__()
        self._function, self._setting_names = function, tuple(settings)
        for name, value in settings.items():
            setattr(self, name, value)

    def _applied(self, *inputs: Tensor, **more: object) -> Any:
        return self._function(*inputs, **{name: getattr(self, name) for name in self._setting_names}, **more)

    def extend_repr(self) -> str:
        return self._settings(" ".join(self._setting_names))


class _OfInput(_Function):
    def construct(self, input: Tensor) -> Any:
        return self._applied(input)


class _Loss(_Function, LossBase):
    def construct(self, input: Tensor, target: Tensor) -> Tensor:
        return self._applied(input, target)


# Activations


class ELU(_OfInput):
    """`x` above 0, and `alpha * (exp(x) - 1)` below."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(F.elu, alpha=alpha, inplace=inplace)


class GELU(_OfInput):
    """`x` times the normal distribution function of `x`, which `approximate="tanh"` approximates."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__(F.gelu, approximate=approximate)


class GLU(_OfInput):
    """Splits `dim` into halves `a` and `b`, and gives `a * sigmoid(b)`."""

    def __init__(self, dim: int = -1) -> None:
        super().__init__(F.glu, dim=dim)


class Hardtanh(_OfInput):
    """`x`, kept between `min_val` and `max_val`."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        super().__init__(F.hardtanh, min_val=min_val, max_val=max_val, inplace=inplace)


class ReLU6(_OfInput):
    """`x`, kept between 0 and 6."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(F.relu6, inplace=inplace)


class SiLU(_OfInput):
    """`x * sigmoid(x)`, also called swish."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(F.silu, inplace=inplace)


class Threshold(_OfInput):
    """Gives `value` in place of each element that is not above `threshold`."""

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        super().__init__(F.threshold, threshold=threshold, value=value, inplace=inplace)


class Softmax(_OfInput):
    """Turns scores into probabilities along `dim`: by default 0 with 1 or 3 axes, and else 1."""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__(F.softmax, dim=dim)


class LogSoftmax(_OfInput):
    """The logarithm of Softmax, without overflow."""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__(F.log_softmax, dim=dim)


class _Dropout(_Function):
    def __init__(self, function: Callable[..., Tensor], p: float, inplace: bool) -> None:
        super().__init__(function, p=number("p", p, 0, 1), inplace=flag("inplace", inplace))

    def construct(self, input: Tensor) -> Tensor:
        return self._applied(input, training=self.training)


class Dropout(_Dropout):
    """In training, zeroes each element with probability `p`, and scales the rest up to keep the mean."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__(F.dropout, p, inplace)


class Dropout2d(_Dropout):
    """In training, drops whole channels of (batch, channels, height, width)."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__(F.dropout2d, p, inplace)


# Windows and sizes


class AvgPool1d(_OfInput):
    """The mean of each window of signals. By default the windows do not overlap."""

    def __init__(
        self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0, ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(
            F.avg_pool1d, kernel_size=kernel_size, stride=stride, padding=padding, ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
        )  # fmt: skip


class AvgPool2d(_OfInput):
    """The mean of each window of images. By default the windows do not overlap."""

    def __init__(
        self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0, ceil_mode: bool = False,
        count_include_pad: bool = True, divisor_override: int | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            F.avg_pool2d, kernel_size=kernel_size, stride=stride, padding=padding, ceil_mode=ceil_mode,
            count_include_pad=count_include_pad, divisor_override=divisor_override,
        )  # fmt: skip


class AvgPool3d(_OfInput):
    """The mean of each window of volumes. By default the windows do not overlap."""

    def __init__(
        self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0, ceil_mode: bool = False,
        count_include_pad: bool = True, divisor_override: int | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            F.avg_pool3d, kernel_size=kernel_size, stride=stride, padding=padding, ceil_mode=ceil_mode,
            count_include_pad=count_include_pad, divisor_override=divisor_override,
        )  # fmt: skip


class MaxPool2d(_OfInput):
    """The maximum of each window of images. By default the windows do not overlap."""

    def __init__(
        self, kernel_size: Sizes = 1, stride: Sizes | None = None, padding: Sizes = 0, dilation: Sizes = 1,
        return_indices: bool = False, ceil_mode: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(
            F.max_pool2d, kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation,
            return_indices=return_indices, ceil_mode=ceil_mode,
        )  # fmt: skip


class AdaptiveMaxPool1d(_OfInput):
    """Maxima over windows of the last axis, chosen so that there are `output_size` of them."""

    def __init__(self, output_size: Sizes, return_indices: bool = False) -> None:
        super().__init__(F.adaptive_max_pool1d, output_size=output_size, return_indices=return_indices)


class Unfold(_OfInput):
    """Each window of the images as a column: (batch, channels * window, windows)."""

    def __init__(
        self, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1,
    ) -> None:  # fmt: skip
        super().__init__(F.unfold, kernel_size=kernel_size, dilation=dilation, padding=padding, stride=stride)


class Fold(_OfInput):
    """Puts the columns that Unfold gives back into images. Where they overlap, they add."""

    def __init__(
        self, output_size: Sizes, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0,
        stride: Sizes = 1,
    ) -> None:  # fmt: skip
        super().__init__(
            F.fold, output_size=output_size, kernel_size=kernel_size, dilation=dilation, padding=padding,
            stride=stride,
        )  # fmt: skip


class ZeroPad1d(LastAxesPad):
    """Pads with zeros, by one size or by (left, right)."""

    _axes = 1


class ZeroPad3d(LastAxesPad):
    """Pads with zeros, by one size or by (left, right, top, bottom, front, back)."""

    _axes = 3


class _Resizing(Resizing):
    def construct(self, input: Tensor) -> Tensor:
        return F.interpolate(input, *self._arguments())


class Upsample(_Resizing):
    """`functional.interpolate`, with these settings."""


class UpsamplingNearest2d(_Resizing):
    """Resizes images by repeating or dropping pixels."""

    def __init__(
        self, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None
    ) -> None:
        super().__init__(size, scale_factor)


class UpsamplingBilinear2d(_Resizing):
    """Resizes images by mixing the four pixels around each place. The corners stay as they are."""

    def __init__(
        self, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None
    ) -> None:
        super().__init__(size, scale_factor, "bilinear", True)


# Losses


class BCEWithLogitsLoss(_Loss):
    """For raw scores. It is more exact than a Sigmoid and then a BCELoss."""

    def __init__(
        self, weight: Tensor | None = None, reduction: str = "mean", pos_weight: Tensor | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            F.binary_cross_entropy_with_logits, weight=weight, reduction=reduction, pos_weight=pos_weight,
        )  # fmt: skip


class KLDivLoss(_Loss):
    """For log-probabilities, and targets that are probabilities or, with `log_target`, their logs."""

    def __init__(self, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(F.kl_div, reduction=reduction, log_target=log_target)


class SmoothL1Loss(_Loss):
    """`error**2 / (2 * beta)` up to an error of `beta`, and `abs(error) - beta / 2` beyond."""

    def __init__(self, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(F.smooth_l1_loss, reduction=reduction, beta=beta)


class MSELoss(_Loss):
    """The squared error."""

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(F.mse_loss, reduction=reduction)


class BCELoss(_Loss):
    """For probabilities."""

    def __init__(self, weight: Tensor | None = None, reduction: str = "mean") -> None:
        super().__init__(F.binary_cross_entropy, weight=weight, reduction=reduction)


class NLLLoss(_Loss):
    """For log-probabilities, with the classes along axis 1, and targets that are class numbers."""

    def __init__(
        self, weight: Tensor | None = None, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(F.nll_loss, weight=weight, ignore_index=ignore_index, reduction=reduction)


class CrossEntropyLoss(_Loss):
    """For raw scores, with the classes along axis 1. Targets are class numbers, or probabilities."""

    def __init__(
        self, weight: Tensor | None = None, ignore_index: int = -100, reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:  # fmt: skip
        settings = {"ignore_index": ignore_index, "reduction": reduction, "label_smoothing": label_smoothing}
        super().__init__(F.cross_entropy, weight=weight, **settings)
