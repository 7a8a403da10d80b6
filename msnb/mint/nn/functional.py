"""The functions for neural networks, with PyTorch's arguments and defaults."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msnb import ops
from msnb.ops.methods import missing_name, named, respelled
from msnb.primitives import Tensor

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_max_pool1d", "adaptive_max_pool2d",
    "avg_pool1d", "avg_pool2d", "batch_norm", "binary_cross_entropy", "binary_cross_entropy_with_logits",
    "conv1d", "conv2d", "conv_transpose2d", "cosine_embedding_loss", "cross_entropy", "dropout",
    "dropout2d", "elu", "embedding", "gelu", "glu", "group_norm", "hardshrink", "hardsigmoid", "hardswish",
    "hardtanh", "interpolate", "kl_div", "l1_loss", "layer_norm", "leaky_relu", "linear", "log_softmax",
    "logsigmoid", "max_pool2d", "mish", "mse_loss", "nll_loss", "normalize", "one_hot", "pad",
    "pixel_shuffle", "prelu", "relu", "relu6", "selu", "sigmoid", "silu", "smooth_l1_loss",
    "soft_margin_loss", "softmax", "softplus", "softshrink", "tanh", "threshold", "unfold",
]  # fmt: skip


relu, relu6, sigmoid, tanh, silu, selu, mish = (
    ops.relu,
    ops.relu6,
    ops.sigmoid,
    ops.tanh,
    ops.silu,
    ops.selu,
    ops.mish,
)
elu, gelu, prelu, softplus, logsigmoid = ops.elu, ops.gelu, ops.prelu, ops.softplus, ops.logsigmoid
hardtanh, hardsigmoid, hardswish = ops.hardtanh, ops.hardsigmoid, ops.hardswish
hardshrink, softshrink, glu = ops.hardshrink, ops.softshrink, respelled(ops.glu)
threshold, pad = respelled(ops.threshold, threshold="thr"), respelled(ops.pad, input="input_x", pad="padding")
linear, embedding, unfold, pixel_shuffle = ops.dense, ops.embedding, ops.unfold, ops.pixel_shuffle
conv_transpose2d, interpolate, dropout2d = ops.conv_transpose2d, ops.interpolate, ops.dropout2d
adaptive_avg_pool1d, adaptive_avg_pool2d = ops.adaptive_avg_pool1d, ops.adaptive_avg_pool2d
adaptive_max_pool1d, adaptive_max_pool2d = ops.adaptive_max_pool1d, ops.adaptive_max_pool2d
batch_norm, layer_norm, group_norm = (
    respelled(ops.batch_norm, input="input_x"),
    ops.layer_norm,
    ops.group_norm,
)
cross_entropy, nll_loss = ops.cross_entropy, respelled(ops.nll_loss, input="inputs")
mse_loss, l1_loss, soft_margin_loss = ops.mse_loss, ops.l1_loss, ops.soft_margin_loss
cosine_embedding_loss = ops.cosine_embedding_loss
binary_cross_entropy = respelled(ops.binary_cross_entropy, input="logits", target="labels")


def leaky_relu(input: Any, negative_slope: float = 0.01) -> Any:
    return ops.leaky_relu(input, negative_slope)


def softmax(input: Any, dim: int | None = None, dtype: Any = None) -> Any:
    return ops.softmax(input, -1 if dim is None else dim, dtype)


def log_softmax(input: Any, dim: int | None = None, *, dtype: Any = None) -> Any:
    return ops.log_softmax(Tensor(input, dtype), -1 if dim is None else dim)


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    result = ops.dropout(input, p, training)
    return input.copy_(result) if inplace else result


def normalize(input: Any, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Any:
    return input / ops.vector_norm(input, p, dim, True).clamp(min=eps)


def one_hot(tensor: Any, num_classes: int = -1) -> Any:
    """With -1 there is one class more than the largest label."""
    return ops.one_hot(tensor, ops.amax(tensor) + 1 if num_classes == -1 else num_classes)


def _convolution(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(
        input: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0, dilation: Any = 1,
        groups: int = 1,
    ) -> Any:  # fmt: skip
        """`padding` may be "same" or "valid" too, and the input may have no batch axis."""
        if ops.rank(input) == ops.rank(weight) - 1:
            return call(input[None], weight, bias, stride, padding, dilation, groups)[0]
        pad_mode, padding = (padding, 0) if isinstance(padding, str) else ("pad", padding)
        return function(input, weight, bias, stride, pad_mode, padding, dilation, groups)

    return named(function.__name__, call)


conv1d, conv2d = _convolution(ops.conv1d), _convolution(ops.conv2d)


def max_pool2d(
    input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1,
    ceil_mode: bool = False, return_indices: bool = False,
) -> Any:  # fmt: skip
    return ops.max_pool2d(input, kernel_size, stride, padding, dilation, return_indices, ceil_mode)


def _stepping_by_window(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(input: Any, kernel_size: Any, stride: Any = None, *args: Any, **kwargs: Any) -> Any:
        return function(input, kernel_size, kernel_size if stride is None else stride, *args, **kwargs)

    return named(function.__name__, call)


avg_pool1d, avg_pool2d = _stepping_by_window(ops.avg_pool1d), _stepping_by_window(ops.avg_pool2d)


def smooth_l1_loss(input: Any, target: Any, reduction: str = "mean", beta: float = 1.0) -> Any:
    return ops.smooth_l1_loss(input, target, beta, reduction)


def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, reduction: str = "mean", pos_weight: Any = None
) -> Any:
    return ops.binary_cross_entropy_with_logits(input, target, weight, pos_weight, reduction)


def kl_div(input: Any, target: Any, reduction: str = "mean", log_target: bool = False) -> Any:
    return ops.kl_div(input, ops.exp(target) if log_target else target, reduction)


def __getattr__(name: str) -> Any:
    raise missing_name(__name__, name, __all__)
