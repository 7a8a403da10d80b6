"""Convolution and its two gradients, as sums of products over views that have an axis for each window.

The letters name axes: n images, g groups, c and o channels in and out of a group, y and x the place in an
image, i and j the place in a window.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from msnb.backends.llvm.kernels.blocking import FAR_BYTES
from msnb.backends.llvm.kernels.loops import copied, copy, filled, run_loop
from msnb.backends.llvm.lowerings import winograd
from msnb.backends.llvm.lowerings.images import CHANNELS_LAST, padded
from msnb.backends.llvm.lowerings.products import einsum
from msnb.backends.llvm.lowerings.table import gives_floats, lowers
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import NotNativeError, View, constant_view, new_view
from msnb.backends.lowering import Form, Sizes
from msnb.primitives.convolutions import window_counts


def _grouped(view: View, axis: int, groups: int) -> View:
    return view.reshaped(*view.shape[:axis], groups, -1, *view.shape[axis + 1 :])


def _weights(plan: Plan, w: View, groups: int, vector_axis: int) -> View:
    """As [g, o, c, i, j], lying in the order in which they are read.

    With one channel to a group, the vectors run along the groups instead.
    """
    w = _grouped(w, 0, groups)
    if w.shape[vector_axis] == 1:
        return copied(plan, w, (3, 4, 0, 1, 2))
    if w.shape[3:] == (1, 1):
        return w  # the product packs them as it goes
    if w.shape[vector_axis] * w.dtype.itemsize >= FAR_BYTES:  # it packs these too, so any quick copy will do
        return copied(plan, w, (0, 3 - vector_axis, 3, 4, vector_axis))
    return copied(plan, w, (0, 3, 4, 3 - vector_axis, vector_axis))


def _turned(w: View) -> View:
    return w[..., ::-1, ::-1]


def _require_fit(image: Sizes, kernel: Sizes, result: Sizes, *geometry: Sizes) -> None:
    """The type rules of the two gradients take these sizes on trust."""
    try:
        if window_counts(image, kernel, *geometry) != result:
            raise NotNativeError
    except ValueError:
        raise NotNativeError from None


@lowers("conv2d", when=gives_floats)
def _conv(
    plan: Plan, out: Form, x: View, w: View, stride: Sizes, padding: Sizes, dilation: Sizes, groups: int
) -> View:
    if winograd.pays(out.shape, w.shape, stride, dilation, groups):
        return winograd.convolved(plan, x, w, padding)
    windows = _grouped(padded(plan, x, padding).windows(w.shape[2:], stride, dilation), 1, groups)
    result = new_view(*out, CHANNELS_LAST)
    target = _grouped(result, 1, groups).transposed(0, 3, 4, 1, 2)
    einsum(plan, "ngcyxij,gocij->nyxgo", windows, _weights(plan, w, groups, 1), target)
    return result


@lowers("conv2d_weights", when=gives_floats)
def _conv_weights(
    plan: Plan,
    out: Form,
    x: View,
    g: View,
    *_: View,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    groups: int,
) -> View:
    _require_fit(x.shape[2:], out.shape[2:], g.shape[2:], stride, dilation, padding)
    if winograd.pays(g.shape, out.shape, stride, dilation, groups):
        return winograd.gradient_of_weights(plan, x, g, padding)
    windows = _grouped(padded(plan, x, padding).windows(out.shape[2:], stride, dilation), 1, groups)
    # The first order is one transposition away from the weights'. The second lets a few channels fill a tile.
    result = new_view(*out, (1, 2, 3, 0) if out.shape[1] >= 16 else (2, 3, 1, 0))
    target = _grouped(result, 0, groups).transposed(3, 4, 2, 0, 1)
    einsum(plan, "ngcyxij,ngoyx->ijcgo", windows, _grouped(padded(plan, g, (0,) * 4), 1, groups), target)
    return result


class _Phase(NamedTuple):
    """Every `stride`th row of an image. The same rows of the weights reach them all, one row of `g` apart."""

    rows: slice
    length: int
    taps: slice  # of the weights; backwards, so that `g` is read forwards
    first: int  # the row of `g` that the first tap takes to the first row
    gap: int


def _phases(size: int, width: int, stride: int, dilation: int, before: int) -> Iterator[_Phase | None]:
    common = math.gcd(stride, dilation)
    for start in range(min(stride, size)):
        taps = [tap for tap in range(width) if (start + before - tap * dilation) % stride == 0]
        if not taps:
            yield None
            continue
        first = (start + before - taps[-1] * dilation) // stride
        rows, backwards = slice(start, None, stride), slice(taps[-1], None, -stride // common)
        yield _Phase(rows, len(range(size)[rows]), backwards, first, dilation // common)


@lowers("conv2d_transpose", when=gives_floats)
def _conv_transpose(
    plan: Plan,
    out: Form,
    g: View,
    w: View,
    *_: View,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    groups: int,
) -> View:
    """One ordinary convolution of `g` for each phase, so that no time goes on the zeros between strides."""
    _require_fit(out.shape[2:], w.shape[2:], g.shape[2:], stride, dilation, padding)
    if winograd.pays(out.shape, w.shape, stride, dilation, groups) and max(padding) <= 2:
        return winograd.convolved(plan, g, _turned(w).transposed(1, 0, 2, 3), tuple(2 - x for x in padding))
    if groups == 1 and 2 * out.shape[1] * out.dtype.itemsize <= plan.vector_bytes:
        return _spread_over_windows(plan, out, g, w, stride, padding, dilation)
    sides = list(zip(out.shape[2:], w.shape[2:], stride, dilation, padding[::2]))
    margins: list[int] = []
    for (size, width, step, gap, before), count in zip(sides, g.shape[2:]):
        margins += (
            max(-((before - (width - 1) * gap) // step), 0),
            max((size - 1 + before) // step + 1 - count, 0),
        )
    canvas, weights = padded(plan, g, tuple(margins)), _turned(_weights(plan, _turned(w), groups, 2))
    result = new_view(*out, CHANNELS_LAST)
    phases = list(itertools.product(*(_phases(*side) for side in sides)))
    if any(None in pair for pair in phases):
        copy(plan, result, constant_view(0, out.dtype))
    for down, across in phases:
        if down and across:
            taps = weights[..., down.taps, across.taps]
            corner = canvas[..., down.first + margins[0] :, across.first + margins[2] :]
            windows = corner.windows(taps.shape[3:], (1, 1), (down.gap, across.gap))
            windows = _grouped(windows[:, :, : down.length, : across.length], 1, groups)
            target = _grouped(result[..., down.rows, across.rows], 1, groups).transposed(0, 3, 4, 1, 2)
            einsum(plan, "ngoyxij,gocij->nyxgc", windows, taps, target)
    return result


def _spread_over_windows(
    plan: Plan, out: Form, g: View, w: View, stride: Sizes, padding: Sizes, dilation: Sizes
) -> View:
    """For channels too few to fill a vector. A product gives each pixel's window, and those are added up."""
    if min(padding) < 0:
        raise NotNativeError
    (batch, channels, height, width), (top, bottom, left, right) = out.shape, padding
    shares = new_view(out.dtype, (batch, channels, *g.shape[2:], *w.shape[2:]), (0, 2, 3, 4, 5, 1))
    weights = copied(plan, w.transposed(0, 2, 3, 1)).reshaped(w.shape[0], -1)
    in_rows = shares.transposed(0, 2, 3, 4, 5, 1).reshaped(batch, *g.shape[2:], -1)
    einsum(plan, "noyx,ok->nyxk", padded(plan, g, (0,) * 4), weights, in_rows)
    shape = batch, channels, top + height + bottom, left + width + right
    canvas = filled(plan, 0, out.dtype, shape, CHANNELS_LAST)
    windows = canvas.windows(w.shape[2:], stride, dilation)
    # Windows overlap, so they are added one after another, each a row at a time.
    run_loop(plan, shares.shape, lambda old, new: [old + new], [windows, shares], [windows], serial=(2, 3))
    return canvas[..., top : top + height, left : left + width]
