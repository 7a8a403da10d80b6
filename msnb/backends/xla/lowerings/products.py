"""Matrix products, convolutions and pooling.

Every product asks for the highest precision. Without that, a GPU would round float32 to TF32's three digits.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from msnb.backends.lowering import Form, Sizes
from msnb.backends.xla.lowerings.table import Traced, form_of, lowers, not_on_bools, on_floats
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.primitives.convolutions import window_counts, window_places

EXACT = lax.Precision.HIGHEST


@lowers("matmul", not_on_bools, any_dtype=True)
def _matmul(out: Form, a: Traced, b: Traced) -> Traced:
    """Halves go in as they are, for a GPU's tensor cores, and add up in float32."""
    total = np.float32 if dtypes.is_half(a.dtype) else a.dtype
    return jnp.matmul(a, b, precision=EXACT, preferred_element_type=total)


# Convolutions. They take and give images with the channels last: see `xla/images.py`.


def _convolve(x: Traced, w: Traced, stride: Sizes, padding: Sizes, dilation: Sizes, groups: int) -> Traced:
    edges = [(padding[0], padding[1]), (padding[2], padding[3])]
    return lax.conv_general_dilated(
        x, w, stride, edges, None, dilation, ("NHWC", "OIHW", "NHWC"), groups, precision=EXACT
    )


def _transposed(linear: Callable[[Traced], Traced], shape: Sizes, g: Traced) -> Traced:
    return jax.linear_transpose(linear, jnp.zeros(shape, g.dtype))(g)[0]


def _sizes_agree(node: Node) -> bool:
    """If they do not, the kernel says so."""
    g, w, out = (form_of(value.type).shape for value in (*node.inputs[:2], *node.outputs))
    geometry = (node.attrs[name] for name in ("stride", "dilation", "padding"))
    try:
        return on_floats(node) and g[2:] == window_counts(out[2:], w[2:], *geometry)
    except ValueError:
        return False


@lowers("conv2d", on_floats)
def _conv2d(out: Form, x: Traced, w: Traced, **geometry: Any) -> Traced:
    return _convolve(x, w, **geometry)


@lowers("conv2d_transpose", _sizes_agree)
def _conv2d_transpose(out: Form, g: Traced, w: Traced, *image: Traced, **geometry: Any) -> Traced:
    return _transposed(lambda x: _convolve(x, w, **geometry), out.shape, g)


@lowers("conv2d_weights", on_floats)
def _conv2d_weights(out: Form, x: Traced, g: Traced, *kernel: Traced, **geometry: Any) -> Traced:
    return _transposed(lambda w: _convolve(x, w, **geometry), out.shape, g)


# Pooling, over the two axes from `first` on


def _places(x: Sizes, first: int, kernel: Sizes, stride: Sizes, dilation: Sizes) -> list[tuple[slice, ...]]:
    counts = window_counts(x[first : first + 2], kernel, stride, dilation)
    before, after = (slice(0, size, 1) for size in x[:first]), (slice(0, size, 1) for size in x[first + 2 :])
    around = tuple(before), tuple(after)
    return [(*around[0], *place, *around[1]) for place in window_places(kernel, counts, stride, dilation)]


def _at(x: Traced, place: tuple[slice, ...]) -> Traced:
    return lax.slice(x, *([getattr(each, part) for each in place] for part in ("start", "stop", "step")))


def _has_a_small_window(node: Node) -> bool:
    """Each place in it is a few operations, and XLA takes too long over thousands."""
    return not_on_bools(node) and bool(np.prod(node.attrs["kernel"]) <= 256)


@lowers("max_pool", not_on_bools, any_dtype=True)
def _max_pool(out: Form, x: Traced, kernel: Sizes, stride: Sizes, dilation: Sizes, first: int = -2) -> Traced:
    first %= x.ndim
    size, steps, gaps = (
        (1,) * first + each + (1,) * (x.ndim - first - 2) for each in (kernel, stride, dilation)
    )
    lowest = np.array(-np.inf if dtypes.is_float(x.dtype) else np.iinfo(x.dtype).min, x.dtype)
    return lax.reduce_window(x, lowest, lax.max, size, steps, "VALID", window_dilation=gaps)


def _winners(x: Traced, maxima: Traced, first: int, **window: Sizes) -> Iterator[tuple[Any, Traced]]:
    """Each place in a window, with a mask of the windows whose first maximum is there."""
    places = _places(x.shape, first % x.ndim, **window)
    winner = jnp.zeros(maxima.shape, np.uint8)
    for number, place in reversed([*enumerate(places)]):
        winner = jnp.where((_at(x, place) == maxima) | jnp.isnan(_at(x, place)), number, winner)
    return ((place, winner == number) for number, place in enumerate(places))


@lowers("pick_at_maxima", _has_a_small_window)
def _pick(out: Form, values: Traced, x: Traced, maxima: Traced, first: int = -2, **window: Sizes) -> Traced:
    result = jnp.zeros(out.shape, values.dtype)
    for place, wins in _winners(x, maxima, first, **window):
        result = jnp.where(wins, _at(values, place), result)
    return result


@lowers("spread_to_maxima", _has_a_small_window)
def _spread(out: Form, values: Traced, x: Traced, maxima: Traced, first: int = -2, **window: Sizes) -> Traced:
    def spread(place: tuple[slice, ...], wins: Traced) -> Traced:
        edges = [(each.start, size - each.stop, each.step - 1) for each, size in zip(place, x.shape)]
        return lax.pad(jnp.where(wins, values, 0), np.zeros((), values.dtype), edges)

    return functools.reduce(jnp.add, (spread(*each) for each in _winners(x, maxima, first, **window)))
