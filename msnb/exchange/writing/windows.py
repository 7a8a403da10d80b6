"""Convolution and pooling, with the primitives that their gradients use."""

from __future__ import annotations

import math
from collections.abc import Sequence

from msnb.exchange.writing.indexing import scattered
from msnb.exchange.writing.table import lowers
from msnb.exchange.writing.writer import FLOAT64, INT64, Size, Wire, Writer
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


def _maxima(x: Wire, kernel: Ints, stride: Ints, dilation: Ints) -> Sequence[Wire]:
    """The maxima of each plane, and their positions in the whole flattened tensor."""
    planes = _as_float(x).reshape(math.prod(x.sizes[:-2], start=1), 1, *x.sizes[-2:])
    results = x.out.result("MaxPool", planes.dtype), x.out.result("MaxPool", INT64)
    return x.out.add("MaxPool", [planes], results, kernel_shape=kernel, strides=stride, dilations=dilation)


@lowers("max_pool")
def _max_pool(out: Writer, node: Node, x: Wire, kernel: Ints, stride: Ints, dilation: Ints) -> Wire:
    if x.rank == 4:
        return out.op("MaxPool", _as_float(x), kernel_shape=kernel, strides=stride, dilations=dilation)
    maxima = _maxima(x, kernel, stride, dilation)[0]
    return maxima.reshape(*x.sizes[:-2], out.dim(maxima, 2), out.dim(maxima, 3))


@lowers("spread_to_maxima")
def _spread(out: Writer, node: Node, values: Wire, x: Wire, maxima: Wire, **window: Ints) -> Wire:
    zeros = out.full(out.shape(x), 0, values.dtype).shaped(x.shape or ())
    return scattered(zeros, _maxima(x, **window)[1].reshape(*maxima.sizes), values, adds=True)


@lowers("pick_at_maxima")
def _pick(out: Writer, node: Node, values: Wire, x: Wire, maxima: Wire, **window: Ints) -> Wire:
    return values.reshape(-1)[_maxima(x, **window)[1]].reshape(*maxima.sizes)
