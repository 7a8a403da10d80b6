"""Differences, convolutions, interpolation, windows and polynomials, in NumPy's words."""

# mypy: no-warn-return-any
from __future__ import annotations

import math

from msnb import ops
from msnb.core.promotion import common, floating
from msnb.core.tensor import Axes, Numeric, TensorLike, TensorOrTuple, as_tensor
from msnb.ir import dtypes
from msnb.numpy.arrays import asarray
from msnb.ops.arguments import (
    as_float,
    as_inexact,
    as_tuple,
    choice,
    known_shape,
    larger,
    require_rank,
    require_same_shape,
    whole_numbers,
)
from msnb.ops.declaring import numpy_function
from msnb.ops.network.images import pad_axes
from msnb.ops.tensors.pointwise import between
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.shapes import IOTA

MAX_PRODUCTS = 10**7
"""How many of its products `convolve` holds at once."""


@numpy_function(overrides=False)
def ediff1d(ary: TensorLike, to_end: TensorLike | None = None, to_begin: TensorLike | None = None) -> Tensor:
    """The differences between neighbours in the flattened tensor, with any further elements."""
    steps = ops.diff(asarray(ary).ravel())
    return ops.concat(
        [Tensor(each, steps.dtype).ravel() for each in (to_begin, steps, to_end) if each is not None]
    )


def _slopes(y: Tensor, spacing: TensorLike, edge_order: int) -> Tensor:
    """Along the last axis.

    Each is that of the parabola through three neighbours; at an end, maybe of a line.
    """
    if (known_shape(y)[-1] or edge_order + 1) <= edge_order:
        raise ValueError(
            f"a gradient of edge order {edge_order} needs more than {edge_order} points on each axis"
        )
    if not as_tensor(spacing).ndim and edge_order == 1:
        rises = [y[..., 1:2] - y[..., :1], (y[..., 2:] - y[..., :-2]) / 2, y[..., -1:] - y[..., -2:-1]]
        return ops.concat(rises, -1) / Tensor(spacing, y.dtype)
    places = Tensor(spacing, dtypes.float64)
    places = places if places.ndim else places * IOTA(y.shape[-1])
    require_same_shape("the coordinates", known_shape(places), known_shape(y)[-1:])
    widths = Tensor(ops.diff(places), y.dtype)
    chords = ops.diff(y) / widths
    bends = ops.diff(chords) / (widths[1:] + widths[:-1])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * widths[0], last + bends[..., -1:] * widths[-1]
    return ops.concat([first, chords[..., :-1] + bends * widths[:-1], last], -1)


@numpy_function()
def gradient(
    f: TensorLike, *varargs: TensorLike, axis: Axes | None = None, edge_order: int = 1
) -> TensorOrTuple:
    """The slopes along each axis, by central differences. A spacing is one step, or the coordinates."""
    x, order = as_inexact(asarray(f)), choice("edge_order", edge_order, 1, 2)
    axes = range(x.ndim) if axis is None else as_tuple(axis)
    spacings = varargs if len(varargs) > 1 else (varargs or (1,)) * len(axes)
    found = [
        _slopes(x.moveaxis(at, -1), spacing, order).moveaxis(-1, at)
        for at, spacing in zip(axes, spacings, strict=True)
    ]
    return found if len(found) > 1 else found[0]


@numpy_function(overrides=False)
def unwrap(p: TensorLike, discont: float = math.pi, axis: int = -1) -> Tensor:
    """Angles with whole turns added, so that none jumps from the last by more than `discont`, or than pi."""
    x = as_float(asarray(p))
    jumps = ops.diff(x.double(), axis=axis, prepend=x.double().narrow(axis, 0, 1))
    turns = jumps.sign() * (abs(jumps) / (2 * math.pi) - 0.5).ceil()
    return Tensor(x - 2 * math.pi * WHERE(abs(jumps) < discont, 0, turns).cumsum(axis), x.dtype)


@numpy_function()
def interp(
    x: TensorLike, xp: TensorLike, fp: TensorLike, left: Numeric | None = None, right: Numeric | None = None
) -> Tensor:
    """The values at `x` of the lines through the points (`xp`, `fp`).

    Outside, `left` and `right`, or the ends.
    """
    at, places, values = floating(asarray(x), require_rank("`xp`", asarray(xp), 1), asarray(fp))
    require_same_shape("`fp`", known_shape(values), known_shape(places))
    inside = ops.clamp(at, places[0], places[-1])
    after = ops.searchsorted(places, inside, right=True).minimum(places.size - 1)
    before = (after - 1).maximum(0)
    width = places[after] - places[before]
    share = WHERE(width == 0, at >= places[-1], (inside - places[before]) / WHERE(width == 0, 1, width))
    low, high = values[before], values[after]
    is_beside_a_gap = ~ops.isfinite(high - low) & ((share == 0) | (share == 1))
    found = WHERE(is_beside_a_gap, WHERE(share == 0, low, high), between(low, high, share))
    found = found if left is None else WHERE(at < places[0], left, found)
    return found if right is None else WHERE(at > places[-1], right, found)


def _vectors(a: TensorLike, v: TensorLike) -> list[Tensor]:
    vectors = common(*(require_rank("a convolution", asarray(each), 0, 1).ravel() for each in (a, v)))
    if not all(map(len, vectors)):
        raise ValueError("a convolution needs two vectors that are not empty")
    return vectors


@numpy_function()
def convolve(a: TensorLike, v: TensorLike, mode: str = "full") -> Tensor:
    """The convolution of two vectors: "full", as long as the longer ("same"), or only where "valid"."""
    short, long = sorted(_vectors(a, v), key=len)
    n, m = len(short), len(long)
    spans = {"full": (0, m + n - 1), "same": ((n - 1) // 2, m), "valid": (n - 1, m - n + 1)}
    start, count = spans[choice("mode", mode, *spans)]
    padded, step, parts = pad_axes(long, [(n - 1, n - 1)]), max(MAX_PRODUCTS // n, 1), []
    for first in range(start, start + count, step):
        windows = ops.arange(first, min(first + step, start + count))[:, None] + IOTA(n)
        is_inside = (windows >= n - 1) & (windows < m + n - 1)  # padding times infinity would be NaN
        parts.append((padded[windows] * WHERE(is_inside, short[::-1], False)).sum(-1, long.dtype))
    return ops.concat(parts)


@numpy_function()
def correlate(a: TensorLike, v: TensorLike, mode: str = "valid") -> Tensor:
    """The sums of products of `a` and each shift of `v`. The modes are those of `convolve`."""
    x, y = _vectors(a, ops.conj(asarray(v)))
    return convolve(x, y[::-1], mode) if len(x) >= len(y) else convolve(y, x[::-1], mode)[::-1]


# Windows


@numpy_function(overrides=False)
def bartlett(M: int) -> Tensor:
    """`M` points of a triangle."""
    return ops.bartlett_window(max(M, 0), False, dtype=dtypes.float32)


@numpy_function(overrides=False)
def blackman(M: int) -> Tensor:
    """`M` points of a bell made of two cosines."""
    return ops.blackman_window(max(M, 0), False, dtype=dtypes.float32)


@numpy_function(overrides=False)
def hamming(M: int) -> Tensor:
    """`M` points of one turn of a cosine, from 0.08 up to 1 and back."""
    return ops.hamming_window(max(M, 0), False, dtype=dtypes.float32)


@numpy_function(overrides=False)
def hanning(M: int) -> Tensor:
    """`M` points of one turn of a cosine, from 0 up to 1 and back."""
    return ops.hann_window(max(M, 0), False, dtype=dtypes.float32)


# Polynomials. Their coefficients run from the highest power down.


def _coefficients(p: TensorLike) -> Tensor:
    return require_rank("a polynomial", asarray(p), 0, 1).ravel()


@numpy_function()
def polyadd(a1: TensorLike, a2: TensorLike) -> Tensor:
    """The sum of two polynomials."""
    a, b = _coefficients(a1), _coefficients(a2)
    length = larger(a.size, b.size)
    return pad_axes(a, [(length - a.size, 0)]) + pad_axes(b, [(length - b.size, 0)])


@numpy_function()
def polysub(a1: TensorLike, a2: TensorLike) -> Tensor:
    """The difference of two polynomials."""
    return polyadd(a1, -_coefficients(a2))


@numpy_function(overrides=False)
def polymul(a1: TensorLike, a2: TensorLike) -> Tensor:
    """The product of two polynomials."""
    return convolve(a1, a2)


@numpy_function(overrides=False)
def polyder(p: TensorLike, m: int = 1) -> Tensor:
    """A polynomial's derivative of order `m`."""
    x = _coefficients(p)
    for _ in range(*whole_numbers("m", m, 1, least=0)):
        x = (x * Tensor(IOTA(x.size)[::-1], x.dtype))[:-1]
    return x


@numpy_function(overrides=False)
def polyint(p: TensorLike, m: int = 1, k: TensorLike | None = None) -> Tensor:
    """A polynomial, integrated `m` times. `k` has the constant of each time."""
    x, [times] = as_inexact(_coefficients(p)), whole_numbers("m", m, 1, least=0)
    constants = Tensor(0 if k is None else k, x.dtype).ravel()
    for time in range(times):
        x = ops.concat([x / (x.size - IOTA(x.size)), constants[time if len(constants) > 1 else 0][None]])
    return x


@numpy_function()
def vander(x: TensorLike, N: int | None = None, increasing: bool = False) -> Tensor:
    """A row for each element, with its `N` powers: from the highest down to 1, or `increasing`."""
    powers = ops.vander(asarray(x), N)
    return powers.flip(1) if increasing else powers
