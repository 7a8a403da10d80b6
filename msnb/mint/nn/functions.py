"""The functions of `mint.nn.functional` that behave differently from their namesakes in `ops`."""

# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Sequence

from msnb import ops
from msnb.core.promotion import works_in_float32
from msnb.core.tensor import DTypeLike, Numeric, Sizes, TensorLike, TensorOrTuple, as_tensor
from msnb.ops.arguments import writable
from msnb.ops.declaring import Gives, functional, operation
from msnb.ops.network.adaptive_pooling import adaptive_max
from msnb.ops.network.convolutions import convolved
from msnb.ops.network.resizing import interpolated
from msnb.ops.tensors.creation import one_hot_of_classes
from msnb.primitives import Tensor


@functional()
def leaky_relu(input: TensorLike, negative_slope: float = 0.01) -> Tensor:
    """Each negative element times the slope, and the others as they are."""
    return ops.leaky_relu(input, negative_slope)


def _class_axis(input: TensorLike, dim: int | None) -> int:
    """Without a `dim`, the channels': those come first in a vector or one image, and else after the batch."""
    return dim if dim is not None else 0 if ops.rank(input) in (0, 1, 3) else 1


@functional()
def softmax(input: TensorLike, dim: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The exponentials, scaled to add up to 1 along an axis: by default 0 with 1 or 3 axes, and else 1."""
    return ops.softmax(input, _class_axis(input, dim), dtype)


@operation(ops=False, functional=True, special=True)
def log_softmax(input: TensorLike, dim: int | None = None, *, dtype: DTypeLike | None = None) -> Tensor:
    """The logarithm of `softmax`, without overflow."""
    return ops.log_softmax(Tensor(input, dtype), _class_axis(input, dim))


def _in_place_if(inplace: bool, input: TensorLike, result: Tensor) -> Tensor:
    return writable(input).copy_(result) if inplace else result


@functional(gives=Gives.OPERAND)
def dropout(input: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability `p`, and scale the rest. `inplace` writes and gives the input."""
    return _in_place_if(inplace, input, ops.dropout(input, p, training))


@functional(gives=Gives.OPERAND)
def dropout2d(input: TensorLike, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of images. `inplace` writes and gives the input."""
    return _in_place_if(inplace, input, ops.dropout2d(input, p, training))


@functional(gives=Gives.OPERAND)
def elu(input: TensorLike, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`alpha * (exp(x) - 1)` below 0, and x above. `inplace` writes and gives the input."""
    return _in_place_if(inplace, input, ops.elu(input, alpha))


@functional(gives=Gives.OPERAND)
def hardtanh(input: TensorLike, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Each element, kept between the bounds. `inplace` writes and gives the input."""
    return _in_place_if(inplace, input, ops.hardtanh(input, min_val, max_val))


@functional(gives=Gives.OPERAND)
def relu6(input: TensorLike, inplace: bool = False) -> Tensor:
    """Each element, kept between 0 and 6. `inplace` writes and gives the input."""
    return _in_place_if(inplace, input, ops.relu6(input))


@functional(gives=Gives.OPERAND)
def silu(input: TensorLike, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`. `inplace` writes and gives the input."""
    return _in_place_if(inplace, input, ops.silu(input))


@functional(gives=Gives.OPERAND)
def threshold(input: TensorLike, threshold: Numeric, value: Numeric, inplace: bool = False) -> Tensor:
    """`value` in place of each element that is at most `threshold`. `inplace` writes and gives the input."""
    return _in_place_if(inplace, input, ops.threshold(input, threshold, value))


@functional(gives=Gives.OPERAND)
def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`elu`, in place."""
    return elu(input, alpha, True)


@functional(gives=Gives.OPERAND)
def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """`hardtanh`, in place."""
    return hardtanh(input, min_val, max_val, True)


@functional(gives=Gives.OPERAND)
def relu_(input: Tensor) -> Tensor:
    """`relu`, in place."""
    return ops.relu(input, True)


@functional(gives=Gives.OPERAND)
def sigmoid_(input: Tensor) -> Tensor:
    """`sigmoid`, in place."""
    return writable(input).sigmoid_()


@functional(gives=Gives.OPERAND)
def threshold_(input: Tensor, threshold: Numeric, value: Numeric) -> Tensor:
    """`threshold`, in place."""
    return _in_place_if(True, input, ops.threshold(input, threshold, value))


@functional()
@works_in_float32
def normalize(input: TensorLike, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """The vectors along an axis, scaled to a norm of 1."""
    return as_tensor(input) / ops.vector_norm(input, p, dim, True).clamp(min=eps)


@functional()
def one_hot(tensor: TensorLike, num_classes: int = -1) -> Tensor:
    """A new last axis with a 1 at each label. With -1 there is one class more than the largest label."""
    return one_hot_of_classes(tensor, ops.amax(tensor) + 1 if num_classes == -1 else num_classes)


def convolved_as_mint(
    axes: int, input: TensorLike, weight: TensorLike, bias: TensorLike | None, stride: Sizes,
    padding: Sizes | str, dilation: Sizes, groups: int,
) -> Tensor:  # fmt: skip
    x = as_tensor(input)
    if x.ndim == axes + 1:
        return convolved_as_mint(axes, x[None], weight, bias, stride, padding, dilation, groups)[0]
    pad_mode, padding = (padding, 0) if isinstance(padding, str) else ("pad", padding)
    return convolved(axes, x, weight, bias, stride, pad_mode, padding, dilation, groups)


@functional()
def conv1d(
    input: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: Sizes = 1,
    padding: Sizes | str = 0, dilation: Sizes = 1, groups: int = 1,
) -> Tensor:  # fmt: skip
    """Convolve sequences. `padding` may be "same" or "valid" too, and the input may have no batch axis."""
    return convolved_as_mint(1, input, weight, bias, stride, padding, dilation, groups)


@operation(ops=False, mint=True, functional=True)
def conv2d(
    input: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: Sizes = 1,
    padding: Sizes | str = 0, dilation: Sizes = 1, groups: int = 1,
) -> Tensor:  # fmt: skip
    """Convolve images. `padding` may be "same" or "valid" too, and the input may have no batch axis."""
    return convolved_as_mint(2, input, weight, bias, stride, padding, dilation, groups)


@functional()
def conv3d(
    input: TensorLike, weight: TensorLike, bias: TensorLike | None = None, stride: Sizes = 1,
    padding: Sizes | str = 0, dilation: Sizes = 1, groups: int = 1,
) -> Tensor:  # fmt: skip
    """Convolve volumes. `padding` may be "same" or "valid" too, and the input may have no batch axis."""
    return convolved_as_mint(3, input, weight, bias, stride, padding, dilation, groups)


@functional()
def interpolate(
    input: TensorLike, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest", align_corners: bool | None = None, recompute_scale_factor: bool | None = None,
) -> Tensor:  # fmt: skip
    """Resize the axes after the batch and the channels. Unlike in `ops`, "bicubic" has PyTorch's kernel."""
    return interpolated(input, size, scale_factor, mode, align_corners, recompute_scale_factor, "cubic")


@functional()
def upsample(
    input: TensorLike, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest", align_corners: bool | None = None,
) -> Tensor:  # fmt: skip
    """An older name for `interpolate`."""
    return interpolate(input, size, scale_factor, mode, align_corners)


@functional()
def adaptive_max_pool1d(input: TensorLike, output_size: Sizes, return_indices: bool = False) -> TensorOrTuple:
    """The maxima of `output_size` windows that cover the last axis."""
    return adaptive_max(1, input, output_size, return_indices)


@functional()
def max_pool2d(
    input: TensorLike, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0,
    dilation: Sizes = 1, ceil_mode: bool = False, return_indices: bool = False,
) -> TensorOrTuple:  # fmt: skip
    """The largest element of each window. An index counts along the rows of one image's channel."""
    return ops.max_pool2d(input, kernel_size, stride, padding, dilation, return_indices, ceil_mode)


@functional()
def avg_pool1d(
    input: TensorLike, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0,
    ceil_mode: bool = False, count_include_pad: bool = True,
) -> Tensor:  # fmt: skip
    """The mean of each window of the sequences. By default the windows do not overlap."""
    stride = kernel_size if stride is None else stride
    return ops.avg_pool1d(input, kernel_size, stride, padding, ceil_mode, count_include_pad)


@functional()
def avg_pool2d(
    input: TensorLike, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0,
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None,
) -> Tensor:  # fmt: skip
    """The mean of each window of the images. By default the windows do not overlap."""
    stride = kernel_size if stride is None else stride
    return ops.avg_pool2d(input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


@functional()
def avg_pool3d(
    input: TensorLike, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0,
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None,
) -> Tensor:  # fmt: skip
    """The mean of each window of the volumes. By default the windows do not overlap."""
    stride = kernel_size if stride is None else stride
    return ops.avg_pool3d(input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


@functional()
def smooth_l1_loss(
    input: TensorLike, target: TensorLike, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """The absolute error, with its corner rounded off within `beta`."""
    return ops.smooth_l1_loss(input, target, beta, reduction)


@functional()
def binary_cross_entropy_with_logits(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    reduction: str = "mean",
    pos_weight: TensorLike | None = None,
) -> Tensor:
    """The loss of yes-or-no predictions, from logits. `pos_weight` weighs the positive labels."""
    return ops.binary_cross_entropy_with_logits(input, target, weight, pos_weight, reduction)


@functional()
@works_in_float32
def kl_div(
    input: TensorLike, target: TensorLike, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """The divergence of the log-probabilities `input` from `target`: probabilities, or their logs."""
    return ops.kl_div(input, ops.exp(target) if log_target else target, reduction)
