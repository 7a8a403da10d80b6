"""Matrix products and convolutions, each said as strides for the kernel in tiles.py.

Images are made with their channels last in memory, since the vectors run along the channels. Elementwise
results lie as their operands do, so a network of convolutions stays that way from layer to layer.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from msnb.backends.llvm.kernels.loops import copied, copy, filled, reduce
from msnb.backends.llvm.kernels.tiles import contract
from msnb.backends.llvm.lowerings.table import Form, gives_floats, lowers
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import NotNativeError, Sizes, View, constant_view, new_view
from msnb.primitives.convolutions import window_counts

CHANNELS_LAST = 0, 2, 3, 1


def _product(plan: Plan, out: View, a: View, b: View, summed: Sizes) -> None:
    shape = np.broadcast_shapes(a.shape, b.shape, out.shape)
    if shape[-1] > 1:
        contract(plan, out, a, b, shape, summed)
    else:  # nothing for a vector to run along, unless it is the sum
        copy(plan, out, reduce(plan, "sum", summed, operator.mul, out.dtype, a.stretched(shape), b))


# Matrices


@lowers("matmul", when=gives_floats)
def _matmul(plan: Plan, out: Form, a: View, b: View) -> View:
    a, b = a if len(a.shape) > 1 else a[None], b if len(b.shape) > 1 else b[:, None]
    if _cost(plan, _flipped(b), _flipped(a), True) < _cost(plan, a, b, False):
        return _flipped(_multiplied(plan, _flipped(b), _flipped(a))).reshaped(*out.shape)
    return _multiplied(plan, a, b).reshaped(*out.shape)


def _flipped(x: View) -> View:
    rank = len(x.shape)
    return x.transposed(*range(rank - 2), rank - 1, rank - 2)


def _multiplied(plan: Plan, a: View, b: View) -> View:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    result = new_view(a.dtype, (*batch, a.shape[-2], b.shape[-1]))
    _product(plan, result[..., None, :], a[..., None], b[..., None, :, :], (len(batch) + 1,))
    return result


def _cost(plan: Plan, a: View, b: View, is_flipped: bool) -> float:
    """Roughly the cycles for `a @ b`. Its transpose is `b.T @ a.T`, which may fill the vectors better."""
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    batch = math.prod(np.broadcast_shapes(a.shape[:-2], b.shape[:-2]))
    lanes = plan.vector_bytes // a.dtype.itemsize
    if columns == 1:  # one pass over `a`, which is all that it takes if each matrix has its own vector
        return batch * rows * depth / lanes * (0.4 if a.size == batch * rows * depth else 2)
    assert plan.node is not None
    swap = (*range(len(a.shape) - 2), len(a.shape) - 1, len(a.shape) - 2)
    users = plan.users.get(plan.node.outputs[0], ())
    is_wanted_flipped = any(user.op == "transpose" and user.attrs["axes"] == swap for user in users)
    rearranged = b.size * (b.strides[-1] != 1) + batch * rows * columns * (is_flipped != is_wanted_flipped)
    return batch * rows * depth * -(-columns // lanes) / 2 + 2 * rearranged


# Convolutions. The letters name axes: n images, g groups, c and o channels in and out of a group,
# y and x the place in an image, i and j the place in a window.


def _arranged(view: View, letters: str, wanted: str) -> View:
    moved = view.transposed(*(letters.index(letter) for letter in wanted if letter in letters))
    return moved[tuple(slice(None) if letter in letters else None for letter in wanted)]


def _einsum(plan: Plan, formula: str, a: View, b: View, out: View) -> None:
    """The last letter of the result is the vectors' axis."""
    of_a, of_b, of_out = formula.replace("->", ",").split(",")
    summed = "".join(letter for letter in of_a if letter not in of_out)
    every = of_out[:-1] + summed + of_out[-1]
    views = _arranged(out, of_out, every), _arranged(a, of_a, every), _arranged(b, of_b, every)
    _product(plan, *views, tuple(map(every.index, summed)))


def _grouped(view: View, axis: int, groups: int) -> View:
    return view.reshaped(*view.shape[:axis], groups, -1, *view.shape[axis + 1 :])


def _padded(plan: Plan, images: View, padding: Sizes) -> View:
    if min(padding) < 0:
        raise NotNativeError
    (batch, channels, height, width), (top, bottom, left, right) = images.shape, padding
    if not any(padding):
        return images if images.strides[1] in (0, 1) else copied(plan, images, CHANNELS_LAST)
    shape = batch, channels, top + height + bottom, left + width + right
    canvas = filled(plan, 0, images.dtype, shape, CHANNELS_LAST)
    copy(plan, canvas[..., top : top + height, left : left + width], images)
    return canvas


def _weights(plan: Plan, w: View, groups: int, vector_axis: int) -> View:
    """As [g, o, c, i, j]. With one channel to a group, the vectors run along the groups instead."""
    w = _grouped(w, 0, groups)
    return w if w.shape[vector_axis] > 1 else copied(plan, w, (3, 4, 0, 1, 2))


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
    windows = _grouped(_padded(plan, x, padding).windows(w.shape[2:], stride, dilation), 1, groups)
    result = new_view(*out, CHANNELS_LAST)
    target = _grouped(result, 1, groups).transposed(0, 3, 4, 1, 2)
    _einsum(plan, "ngcyxij,gocij->nyxgo", windows, _weights(plan, w, groups, 1), target)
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
    windows = _grouped(_padded(plan, x, padding).windows(out.shape[2:], stride, dilation), 1, groups)
    result = new_view(*out, (2, 3, 1, 0))
    target = _grouped(result, 0, groups).transposed(3, 4, 2, 0, 1)
    _einsum(plan, "ngcyxij,ngoyx->ijcgo", windows, _grouped(_padded(plan, g, (0,) * 4), 1, groups), target)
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
    sides = list(zip(out.shape[2:], w.shape[2:], stride, dilation, padding[::2]))
    margins: list[int] = []
    for (size, width, step, gap, before), count in zip(sides, g.shape[2:]):
        margins += (
            max(-((before - (width - 1) * gap) // step), 0),
            max((size - 1 + before) // step + 1 - count, 0),
        )
    canvas, weights = _padded(plan, g, tuple(margins)), _weights(plan, w, groups, 2)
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
            _einsum(plan, "ngoyxij,gocij->nyxgc", windows, taps, target)
    return result
