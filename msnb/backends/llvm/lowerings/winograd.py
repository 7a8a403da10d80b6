"""3 x 3 convolution with 16 multiplications for each 2 x 2 tile of results, where the plain way takes 36.

Lavin and Gray, "Fast algorithms for convolutional neural networks", call it F(2 x 2, 3 x 3). The tile's 4 x 4
pixels and the 3 x 3 weights are each transformed, by additions, into 16 numbers. Those are multiplied place
by place and summed over the channels, which is 16 matrix products, and more additions give the results.

Larger tiles would save more, but they lose a digit, and mix each result with pixels outside its window.

The letters name axes: n images, y and x the place of a tile, i and j the 16 places, c and o channels in and
out, and b a block of channels. Each buffer's slowest axis is the one that schedule/chains.py is to cut. So
the transformed numbers, which are four times as many as the pixels, exist only a part at a time.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.backends.llvm.kernels.loops import copied, reduce, run_loop
from msnb.backends.llvm.lowerings.images import CHANNELS_LAST, padded
from msnb.backends.llvm.lowerings.products import einsum
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import View, new_view
from msnb.backends.llvm.registers.elements import is_finite
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.lowering import Sizes
from msnb.core.data import Array

OF_PIXELS = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
OF_WEIGHTS = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
TO_RESULTS = np.array([[1, 1, 1, 0], [0, 1, -1, -1]])

FEWEST_CHANNELS, FEWEST_TILES = 32, 24
"""With fewer, transforming the pixels or the weights takes as long as is saved."""

TILES_IN_A_PART = 256
"""Of the gradient of the weights. Each part leaves a gradient of its own, to be added to the others."""


def pays(results: Sizes, weights: Sizes, stride: Sizes, dilation: Sizes, groups: int) -> bool:
    if weights[2:] != (3, 3) or (*stride, *dilation, groups) != (1,) * 5:
        return False
    batch, _, height, width = results
    tiles = -(-height // 2) * -(-width // 2)
    saves_enough = 16 * tiles < 0.6 * 9 * height * width  # tiles overhang an odd side
    return saves_enough and min(weights[:2]) >= FEWEST_CHANNELS and batch * tiles >= FEWEST_TILES


def convolved(plan: Plan, x: View, w: View, padding: Sizes) -> View:
    pixels, (height, width) = _tiles_of_pixels(plan, x, padding)
    (batch, down, across, channels), outputs = pixels.shape[:4], w.shape[0]
    block = _block_of(outputs, 4 * plan.vector_bytes // x.dtype.itemsize)
    new = _Buffers(x.dtype, n=batch, y=down, x=across, c=channels, b=outputs // block, o=block)
    # The tiles are cut into parts, or else the weights: whichever there are more of.
    is_by_tiles = batch * down * across >= outputs
    v = _transformed(plan, OF_PIXELS, pixels, new("nyxcij", "nyxijc" if is_by_tiles else "ijnyxc"))
    weights = _in_order(plan, w.reshaped(-1, block, channels, 3, 3))
    u = _transformed(plan, OF_WEIGHTS, weights, new("bocij", "bijco"))
    m = new("nyxboij", "nyxbijo" if is_by_tiles else "bnyxijo")
    einsum(plan, "nyxcij,bocij->nyxbijo", v, u, m.transposed(0, 1, 2, 3, 5, 6, 4))
    result = new_view(x.dtype, (batch, outputs, 2 * down, 2 * across), CHANNELS_LAST)
    _transformed(plan, TO_RESULTS, m, _tiles(result, 2).reshaped(batch, down, across, -1, block, 2, 2))
    _give_up_unless_finite(plan, result)
    return result[..., :height, :width]


def gradient_of_weights(plan: Plan, x: View, g: View, padding: Sizes) -> View:
    """The same products, read the other way round: the weights' transform and the results' change places."""
    pixels, (height, width) = _tiles_of_pixels(plan, x, padding)
    (batch, down, across, channels), outputs = pixels.shape[:4], g.shape[1]
    # The gradient of the images most often has this very canvas.
    top, bottom, left, right = (max(2 - each, 0) for each in padding)
    canvas = padded(plan, g, (top, bottom + height % 2, left, right + width % 2))
    tiles = _tiles(canvas[..., top:, left:], 2)[:, :down, :across]
    images = batch  # in a part. If the weights are many, they are cut into parts instead
    if batch * down * across >= 4 * max(channels, outputs):
        enough = range(-(-TILES_IN_A_PART // (down * across)), batch)
        images = next((count for count in enough if not batch % count), batch)
    # p is a part. The rows of the product are c, so its operand has them in short runs, a.
    run, block = _block_of(channels, 16), _block_of(outputs, 4 * plan.vector_bytes // x.dtype.itemsize)
    sizes = dict(p=batch // images, n=images, y=down, x=across, a=channels // run, c=run, b=outputs // block)
    new = _Buffers(x.dtype, **sizes, o=block)
    v, m, u = new("pnyxacij", "paijnyxc"), new("pnyxboij", "pbijnyxo"), new("pacboij", "pacbijo")
    _transformed(plan, TO_RESULTS.T, tiles.reshaped(*m.shape[:-2], 2, 2), m)
    _transformed(plan, OF_PIXELS, pixels.reshaped(*v.shape), v)
    einsum(plan, "pnyxacij,pnyxboij->pacbijo", v, m, u.transposed(0, 1, 2, 3, 5, 6, 4))
    parts = new_view(x.dtype, (batch // images, outputs, channels, 3, 3), (0, 2, 3, 4, 1))
    _transformed(plan, OF_WEIGHTS.T, u, parts.transposed(0, 2, 1, 3, 4).reshaped(*u.shape[:-2], 3, 3))
    result = (parts if images == batch else reduce(plan, "sum", [0], lambda each: each, x.dtype, parts))[0]
    _give_up_unless_finite(plan, result)
    return result


class _Buffers:
    def __init__(self, dtype: np.dtype[Any], **sizes: int) -> None:
        self.dtype, self.sizes = dtype, {"i": 4, "j": 4, **sizes}

    def __call__(self, axes: str, order: str) -> View:
        return new_view(self.dtype, tuple(self.sizes[each] for each in axes), [*map(axes.index, order)])


def _block_of(channels: int, most: int) -> int:
    """The largest of a few whole vectors that divides them; or else all of them."""
    return next((size for size in range(most, most // 4, -most // 4) if not channels % size), channels)


def _tiles(images: View, side: int) -> View:
    """As [n, y, x, c, i, j]."""
    return images.windows((side, side), (2, 2), (1, 1)).transposed(0, 2, 3, 1, 4, 5)


def _tiles_of_pixels(plan: Plan, x: View, padding: Sizes) -> tuple[View, Sizes]:
    """And the size of the result. If a side of that is odd, the last tiles overhang it."""
    top, bottom, left, right = padding
    height, width = top + x.shape[2] + bottom - 2, left + x.shape[3] + right - 2
    return _tiles(padded(plan, x, (top, bottom + height % 2, left, right + width % 2)), 4), (height, width)


def _in_order(plan: Plan, w: View) -> View:
    """[b, o, c, i, j], with o fastest. It is copied the way that it lies, and turned afterwards if it was."""
    if w.strides[-1] < 0:
        return _in_order(plan, w[..., ::-1, ::-1])[..., ::-1, ::-1]
    return copied(plan, w, (0, 2, 3, 4, 1))


def _transformed(plan: Plan, matrix: Array, source: View, target: View) -> View:
    """`matrix @ square @ matrix.T`, of the last two axes."""
    side = matrix.shape[1]

    def body(*square: Var) -> list[Var]:
        half = [[_mixed(row, square[column::side]) for column in range(side)] for row in matrix]
        return [_mixed(row, numbers) for numbers in half for row in matrix]

    inputs, outputs = ([view.at(*at) for at in np.ndindex(view.shape[-2:])] for view in (source, target))
    run_loop(plan, source.shape[:-2], body, inputs, outputs)
    return target


def _mixed(factors: Array, numbers: Sequence[Var]) -> Var:
    """The sum of the numbers, each times its factor. Those with factors of one size are added up first."""
    sums = []
    for size in sorted(set(abs(factors).tolist()) - {0}):
        plus, minus = ([x for x, each in zip(numbers, factors) if each == sign * size] for sign in (1, -1))
        total = functools.reduce(operator.add, plus) if plus else -minus.pop()
        total = functools.reduce(operator.sub, minus, total)
        sums.append(total if size == 1 else total * size)
    return functools.reduce(operator.add, sums)


def _give_up_unless_finite(plan: Plan, result: View) -> None:
    """The transforms subtract, so they make NaN of an infinity that the plain way would keep."""
    plan.give_up_if(reduce(plan, "any", range(4), lambda value: ~is_finite(value), bool, result))
