"""The composites that ONNX has an operator for. One that does not meet its condition is decomposed."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from msnb.exchange.writing.elementwise import in_range, isinf
from msnb.exchange.writing.functions import called
from msnb.exchange.writing.table import lowers
from msnb.exchange.writing.windows import Ints, convolution, max_pooled, pads, transposed_convolution
from msnb.exchange.writing.writer import FLOAT32, INT64, Size, Wire, Writer
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.types import OBJECT, Shape, TensorType


def _shape(node: Node, position: int = 0) -> Shape:
    return getattr(node.inputs[position].type, "shape", ())


def _is_given(node: Node, position: int) -> bool:
    return node.inputs[position].type is not OBJECT


def _in_float32(node: Node, **attrs: object) -> bool:
    """msnb widens 16-bit floats inside a composite, and ONNX keeps settings such as `eps` in float32."""
    types = [value.type for value in (*node.inputs, node.outputs[0]) if value.type is not OBJECT]
    return all(
        isinstance(t, TensorType) and (t.dtype == FLOAT32 or dtypes.is_integer(t.dtype)) for t in types
    ) and (getattr(types[0], "dtype", None) == FLOAT32)


def _or_filled(given: Wire | None, x: Wire, sizes: Sequence[Size], value: float) -> Wire:
    return given or x.out.full(x.out.vector(sizes), value, x.dtype)


def _scale_and_shift(x: Wire, weight: Wire | None, bias: Wire | None) -> tuple[Wire, Wire]:
    return _or_filled(weight, x, x.sizes[1:2], 1), _or_filled(bias, x, x.sizes[1:2], 0)


# Norms. Where the squares overflow, ONNX's give 0 and msnb's give NaN.


def _nan_if_infinite(squares: Wire) -> Wire:
    return squares.out.where(isinf(squares), math.nan, squares)


def _norm(op: str, axes: Sequence[int], *operands: Wire, **attrs: float) -> Wire:
    def normalized(x: Wire, *affine: Wire, **attrs: float) -> Wire:
        squares = x.out.op("ReduceSumSquare", x, x.out.vector(axes))
        return x.out.where(isinf(squares), math.nan, x.out.op(op, x, *affine, dtype=None, **attrs))

    return called(op, normalized, *operands, **attrs)


@lowers("batch_norm", whole_if=lambda node, training, **_: _in_float32(node) and not training)
def _batch_norm(
    out: Writer,
    node: Node,
    x: Wire,
    weight: Wire | None,
    bias: Wire | None,
    *moments: Wire,
    eps: float,
    **_: object,
) -> Wire:
    mean, variance = moments
    if variance.data is None or np.isinf(variance.data).any():
        variance = _nan_if_infinite(variance)
    affine = _scale_and_shift(x, weight, bias)
    return out.op("BatchNormalization", x, *affine, mean, variance, epsilon=float(eps))


@lowers("instance_norm", whole_if=_in_float32)
def _instance_norm(
    out: Writer,
    node: Node,
    x: Wire,
    weight: Wire | None,
    bias: Wire | None,
    *_: Wire,
    eps: float,
    momentum: float,
) -> Wire:
    return _norm(
        "InstanceNormalization", range(2, x.rank), x, *_scale_and_shift(x, weight, bias), epsilon=float(eps)
    )


@lowers("group_norm", whole_if=_in_float32)
def _group_norm(
    out: Writer, node: Node, x: Wire, weight: Wire | None, bias: Wire | None, groups: int, eps: float
) -> Wire:
    """ONNX's takes the squared mean from the mean square, which cancels unless the mean is 0."""

    def normalized(x: Wire, *affine: Wire, **attrs: float) -> Wire:
        out = x.out
        grouped = out.op("Reshape", x, out.vector([0, groups, -1]))
        centred = grouped - out.op("ReduceMean", grouped, out.vector([2]))
        centred = out.where(isinf(out.op("ReduceSumSquare", centred, out.vector([2]))), math.nan, centred)
        x = out.op("Reshape", centred, out.op("Shape", x, dtype=INT64))
        return out.op("GroupNormalization", x, *affine, dtype=None, **attrs)

    affine = _scale_and_shift(x, weight, bias)
    return called("GroupNormalization", normalized, x, *affine, num_groups=groups, epsilon=float(eps))


def _is_over_last_axes(node: Node, axis: int, **_: object) -> bool:
    return _in_float32(node) and all(
        _shape(node, i) == _shape(node)[axis:] for i in (1, 2) if _is_given(node, i)
    )


@lowers("layer_norm", whole_if=_is_over_last_axes)
def _layer_norm(
    out: Writer, node: Node, x: Wire, weight: Wire | None, bias: Wire | None, axis: int, eps: float, **_: bool
) -> Wire:
    weight = _or_filled(weight, x, x.sizes[axis:], 1)
    affine = [weight] if bias is None else [weight, bias]
    return _norm("LayerNormalization", range(axis, x.rank), x, *affine, axis=axis, epsilon=float(eps))


@lowers("rms_norm", whole_if=_in_float32)
def _rms_norm(out: Writer, node: Node, x: Wire, gamma: Wire, eps: float) -> Wire:
    axis = x.rank - gamma.rank
    return _norm("RMSNormalization", range(axis, x.rank), x, gamma, axis=axis, epsilon=float(eps))


@lowers("lrn", whole_if=lambda node, **_: _in_float32(node) and len(_shape(node)) == 4)
def _lrn(out: Writer, node: Node, x: Wire, radius: int, bias: float, alpha: float, beta: float) -> Wire:
    """onnxruntime's keeps a running sum, in which one large channel spoils all the later ones."""
    size = 2 * radius + 1

    def normalized(x: Wire, **attrs: float) -> Wire:
        out, window = x.out, {"kernel_shape": [size, 1], "pads": [radius, 0, radius, 0]}
        squares = out.op("Reshape", out.op("Unsqueeze", x * x, out.vector([1])), out.vector([0, 1, 0, -1]))
        means = out.op("AveragePool", squares, dtype=None, count_include_pad=1, **window)
        total = bias + alpha * size * out.op("Reshape", means, out.op("Shape", x, dtype=INT64))
        return x * out.op("Pow", _nan_if_infinite(total), -beta)

    return called(
        "LRN", normalized, x, size=size, bias=float(bias), alpha=float(alpha * size), beta=float(beta)
    )


# Windows


def _has_whole_windows(node: Node, kernel: Ints, padding: Ints, ceil_mode: bool, **others: object) -> bool:
    """Runtimes differ on a window that hangs over the end, and on one that holds only padding."""
    fits = all(side < kernel[at // 2] for at, side in enumerate(padding)) and not ceil_mode
    return _in_float32(node) and len(_shape(node)) == len(kernel) + 2 and fits and not others.get("divisor")


@lowers("max_pool2d", "max_pool3d", whole_if=_has_whole_windows)
def _max_pool(
    out: Writer, node: Node, x: Wire, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, **_: bool
) -> Wire:
    return max_pooled(
        "MaxPool", x, kernel_shape=kernel, strides=stride, pads=pads(padding), dilations=dilation
    )


@lowers("avg_pool2d", "avg_pool3d", whole_if=_has_whole_windows)
def _avg_pool(
    out: Writer,
    node: Node,
    x: Wire,
    kernel: Ints,
    stride: Ints,
    padding: Ints,
    count_padding: bool,
    **_: object,
) -> Wire:
    counts = int(count_padding)
    return out.op(
        "AveragePool", x, kernel_shape=kernel, strides=stride, pads=pads(padding), count_include_pad=counts
    )


def _divides_evenly(node: Node, size: Sequence[int | None], **_: bool) -> bool:
    pairs = zip(_shape(node)[2:], size)
    is_even = set(size) == {1} or all(given and wanted and given % wanted == 0 for given, wanted in pairs)
    return _in_float32(node) and len(_shape(node)) == len(size) + 2 and is_even


@lowers("adaptive_avg_pool", "adaptive_max_pool", whole_if=_divides_evenly)
def _adaptive_pool(out: Writer, node: Node, x: Wire, size: Ints, **_: bool) -> Wire:
    op = {"adaptive_avg_pool": "AveragePool", "adaptive_max_pool": "MaxPool"}[node.op]
    pooled: Callable[..., Wire] = max_pooled if op == "MaxPool" else out.op
    if set(size) == {1}:
        return pooled(f"Global{op}", x)
    kernel = [(given or 0) // wanted for given, wanted in zip(_shape(node)[2:], size)]
    return pooled(op, x, kernel_shape=kernel, strides=kernel)


lowers("conv3d", whole_if=_in_float32)(convolution)
lowers("conv3d_transpose", whole_if=_in_float32)(
    lambda out, node, x, w, size, **geometry: transposed_convolution(out, node, x, w, *size, **geometry)
)


@lowers("grid_sample", whole_if=_in_float32)
def _grid_sample(
    out: Writer, node: Node, x: Wire, grid: Wire, mode: str, padding_mode: str, align_corners: bool
) -> Wire:
    mode = mode.removeprefix("bi")
    return out.op(
        "GridSample", x, grid, mode=mode, padding_mode=padding_mode, align_corners=int(align_corners)
    )


# Attention and losses


def _is_by_heads(node: Node, **_: object) -> bool:
    """ONNX wants [batch, heads, length, features], with nothing left to broadcast."""
    query, key, value = (_shape(node, position) for position in range(3))
    are_alike = len(query) == len(key) == len(value) == 4 and query[:2] == key[:2] == value[:2]
    mask = _shape(node, 3)[::-1]
    mask_fits = len(mask) <= 4 and all(size in (1, other) for size, other in zip(mask[2:], query[1::-1]))
    return _in_float32(node) and are_alike and mask_fits and not _is_given(node, 4)


@lowers("attention", whole_if=lambda node, scale, **_: scale > 0 and _is_by_heads(node))
def _attention(
    out: Writer,
    node: Node,
    query: Wire,
    key: Wire,
    value: Wire,
    mask: Wire | None,
    dropout: None,
    scale: float,
    gives_weights: bool,
) -> Wire:
    masks = [out.op("Expand", mask, out.vector([1, 1, query.sizes[2], key.sizes[2]]))] if mask else []
    return out.op("Attention", query, key, value, *masks, scale=float(scale))


def _has_plain_labels(node: Node, label_smoothing: float, **_: object) -> bool:
    labels = node.inputs[1].type
    are_labels = isinstance(labels, TensorType) and dtypes.is_integer(labels.dtype)
    return _in_float32(node) and are_labels and not label_smoothing and not _is_given(node, 2)


@lowers("cross_entropy", "nll_loss", whole_if=_has_plain_labels)
def _loss(
    out: Writer,
    node: Node,
    x: Wire,
    labels: Wire,
    weight: None,
    ignore_index: int | None,
    reduction: str,
    **_: float,
) -> Wire:
    op = {"cross_entropy": "SoftmaxCrossEntropyLoss", "nll_loss": "NegativeLogLikelihoodLoss"}[node.op]
    labels = in_range(labels, x.sizes[1], ignore_index)
    if ignore_index is None:
        return out.op(op, x, labels.to(INT64), reduction=reduction)
    loss = out.op(op, x, labels.to(INT64), reduction=reduction, ignore_index=ignore_index)
    counted = out.op("ReduceSum", (~labels.to(INT64).equals(ignore_index)).to(INT64), keepdims=0)
    return out.where(counted.equals(0), 0, loss)  # ONNX's mean of nothing is NaN
