"""Convolution and pooling, with the primitives that their gradients use."""

from __future__ import annotations

import math
from collections.abc import Sequence

from msnb.exchange.writing.elementwise import isnan
from msnb.exchange.writing.functions import called
from msnb.exchange.writing.indexing import scattered
from msnb.exchange.writing.table import lowers
from msnb.exchange.writing.writer import FLOAT32, FLOAT64, INT64, Size, Wire, Writer
from msnb.ir import dtypes
from msnb.ir.graph import Node

Ints = Sequence[int]


def pads(sides: Ints) -> list[int]:
    """msnb has the two sides of each axis together. ONNX has all the beginnings, and then all the ends."""
    return [*sides[::2], *sides[1::2]]


def _as_float(x: Wire) -> Wire:
    return x if dtypes.is_float(x.dtype) else x.to(FLOAT64)


@lowers("conv2d")
def convolution(
    out: Writer, node: Node, x: Wire, w: Wire, stride: Ints, padding: Ints, dilation: Ints, groups: int
) -> Wire:
    geometry = {"strides": stride, "pads": pads(padding), "dilations": dilation}
    return out.op("Conv", _as_float(x), _as_float(w), dtype=None, group=groups, **geometry)


@lowers("conv2d_transpose")
def transposed_convolution(
    out: Writer,
    node: Node,
    g: Wire,
    w: Wire,
    *image: Size,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
) -> Wire:
    """The windows may stop short of the image's end. What is left over there is ONNX's `output_padding`."""
    g, w, geometry = _as_float(g), _as_float(w), {"strides": stride, "dilations": dilation}
    along_axes = zip(g.sizes[2:], w.sizes[2:], stride, dilation)
    covered = [(count - 1) * step + (width - 1) * gap + 1 for count, width, step, gap in along_axes]
    beyond = [size + before - reach for size, before, reach in zip(image, padding[::2], covered)]
    left_over = [size + after for size, after in zip(beyond, padding[1::2]) if isinstance(size, int)]
    if len(left_over) == len(image):
        geometry |= {"pads": pads(padding), "output_padding": left_over}
        return out.op("ConvTranspose", g, w, dtype=None, group=groups, **geometry)
    widths = out.vector([0, 0, *(-before for before in padding[::2]), 0, 0, *beyond])
    return out.op("Pad", out.op("ConvTranspose", g, w, dtype=None, group=groups, **geometry), widths)


@lowers("conv2d_weights")
def _weights(
    out: Writer,
    node: Node,
    x: Wire,
    g: Wire,
    *kernel: Size,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
) -> Wire:
    """`g` slides over the images, with the batch as the channels. Stride and dilation change places."""
    batch, channels, *image = x.sizes
    inputs = channels // groups if isinstance(channels, int) else channels / groups
    images = (
        x.reshape(batch, groups, inputs, *image)
        .transpose([2, 1, 0, 3, 4])
        .reshape(inputs, groups * batch, *image)
    )
    sums = convolution(out, node, images, g.transpose([1, 0, 2, 3]), dilation, padding, stride, groups)
    return out.op("Slice", sums, *map(out.vector, ([0, 0], kernel, [2, 3]))).transpose([1, 0, 2, 3])


# onnxruntime's search for a maximum starts from the lowest finite number, and passes over a NaN. So the
# elements are also pooled by rank, which finds the windows where that matters.

_MINUS_INFINITY, _LOWEST, _ORDINARY, _NAN = range(4)


def _ranks(x: Wire) -> Wire:
    """No comparison holds for a NaN."""
    lowest = float(dtypes.finfo(x.dtype).min)
    return (x > -math.inf).to(FLOAT32) + (x > lowest).to(FLOAT32) + _NAN * isnan(x).to(FLOAT32)


def max_pooled(op: str, x: Wire, **window: Ints) -> Wire:
    def pooled(x: Wire, **window: Ints) -> Wire:
        out, rank = x.out, x.out.op(op, _ranks(x), dtype=None, **window)
        maxima = out.where(rank.equals(_MINUS_INFINITY), -math.inf, out.op(op, x, dtype=None, **window))
        return out.where(rank.equals(_NAN), math.nan, maxima)

    return called(op, pooled, x, **window)


def _planes(x: Wire) -> Wire:
    return _as_float(x).reshape(math.prod(x.sizes[:-2], start=1), 1, *x.sizes[-2:])


def _positions(x: Wire, kernel: Ints, stride: Ints, dilation: Ints) -> Wire:
    """Of the maxima of each plane, in the whole flattened tensor."""
    out, planes = x.out, _planes(x)

    def found(x: Wire) -> Sequence[Wire]:
        results = out.result("MaxPool", x.dtype), out.result("MaxPool", INT64)
        return out.add("MaxPool", [x], results, kernel_shape=kernel, strides=stride, dilations=dilation)

    rank, by_rank = found(_ranks(planes))
    return out.where(rank.equals(_ORDINARY), found(planes)[1], by_rank)


@lowers("max_pool")
def _max_pool(out: Writer, node: Node, x: Wire, kernel: Ints, stride: Ints, dilation: Ints) -> Wire:
    images = _as_float(x) if x.rank == 4 else _planes(x)
    maxima = max_pooled("MaxPool", images, kernel_shape=kernel, strides=stride, dilations=dilation)
    return maxima if x.rank == 4 else maxima.reshape(*x.sizes[:-2], out.dim(maxima, 2), out.dim(maxima, 3))


@lowers("spread_to_maxima")
def _spread(out: Writer, node: Node, values: Wire, x: Wire, maxima: Wire, **window: Ints) -> Wire:
    zeros = out.full(out.shape(x), 0, values.dtype).shaped(x.shape or ())
    return scattered(zeros, _positions(x, **window).reshape(*maxima.sizes), values, adds=True)


@lowers("pick_at_maxima")
def _pick(out: Writer, node: Node, values: Wire, x: Wire, maxima: Wire, **window: Ints) -> Wire:
    return values.reshape(-1)[_positions(x, **window)].reshape(*maxima.sizes)
