"""Max pooling over the last two axes, and the two linear maps that its gradients need.

Of equal elements in a window, the first is the maximum and gets the whole gradient, as in MindSpore.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from msnb.core.data import Array
from msnb.core.errors import ShapeError
from msnb.core.record import NO_GRADIENT, Kind, Op, each
from msnb.core.rules import batching
from msnb.core.rules.costs import elements
from msnb.core.rules.factors import Factoring, Makers, axes_of, named
from msnb.core.rules.forward import of_first
from msnb.ir.graph import Node
from msnb.ir.types import Shape, TensorType
from msnb.primitives.convolutions import Pair, window_counts, window_places


def _pool_type(x: TensorType, *, kernel: Pair, stride: Pair, dilation: Pair) -> TensorType:
    if len(x.shape) < 2:
        raise ShapeError("cannot pool {0}", "It needs a height and a width.")
    return TensorType(x.dtype, x.shape[:-2] + window_counts(x.shape[-2:], kernel, stride, dilation))


@functools.lru_cache(maxsize=64)
def _places(shape: tuple[int, ...], kernel: Pair, stride: Pair, dilation: Pair) -> list[Any]:
    counts = window_counts(shape[-2:], kernel, stride, dilation)
    return [(..., *place) for place in window_places(kernel, counts, stride, dilation)]


def _max_pool(x: Array, **window: Any) -> Array:
    first, *others = _places(x.shape, **window)
    result: Array = x[first].copy(order="K")
    for place in others:
        np.maximum(result, x[place], out=result)
    return result


def _winners(x: Array, maxima: Array, **window: Any) -> Iterator[tuple[Any, Array]]:
    """Each place in a window, with a mask of the windows whose first maximum is there."""
    undecided = np.ones_like(maxima, bool)
    has_nan = np.isnan(maxima).any()
    for place in _places(x.shape, **window):
        wins = x[place] == maxima
        if has_nan:
            wins |= np.isnan(x[place])
        wins &= undecided
        undecided ^= wins
        yield place, wins


def _spread(values: Array, x: Array, maxima: Array, **window: Any) -> Array:
    result, like_maxima = np.zeros_like(x, values.dtype), np.empty_like(maxima, values.dtype)
    like_maxima[...] = values  # NumPy is much faster on arrays that are laid out alike
    are_finite = np.isfinite(like_maxima).all()  # multiplying by a mask is faster, but 0 * inf is not 0
    for place, wins in _winners(x, maxima, **window):
        result[place] += like_maxima * wins if are_finite else np.where(wins, like_maxima, 0)
    return result


def _pick(values: Array, x: Array, maxima: Array, **window: Any) -> Array:
    result = np.zeros_like(maxima, values.dtype)
    for place, wins in _winners(x, maxima, **window):
        np.copyto(result, values[place], where=wins)
    return result


def _search_cost(out: Shape, values: Shape, x: Shape, maxima: Shape, *, kernel: Pair, **_: Any) -> int:
    return elements(maxima + kernel)


def _factors(node: Node, makers: Makers) -> Factoring:
    names = [*axes_of(node.outputs[0])[:-2], None, None]
    return named(node, [names] * len(node.inputs), names)


MAX_POOL = Op(
    "max_pool",
    Kind.OTHER,
    _pool_type,
    _max_pool,
    each(lambda g, out, x, **window: SPREAD_TO_MAXIMA(g, x, out, **window)),
    cost=lambda out, x, kernel, **_: elements(out + kernel),
    forward=of_first(lambda t, out, x, **window: PICK_AT_MAXIMA(t, x, out, **window)),
    batch=batching.all_whole,
    factors=_factors,
)


def _at_maxima(name: str, type_rule: Any, kernel: Any, gradient: Any) -> Op:
    """A linear map of `values`. The other operands, `x` and its `maxima`, only say where."""
    rule = each(gradient, NO_GRADIENT, NO_GRADIENT)
    return Op(
        name,
        Kind.OTHER,
        type_rule,
        kernel,
        rule,
        linear=1,
        cost=_search_cost,
        batch=batching.all_whole,
        factors=_factors,
    )


# From a value for each window, to a tensor like `x` that has it where the window's maximum was.
SPREAD_TO_MAXIMA: Op = _at_maxima(
    "spread_to_maxima",
    lambda values, x, maxima, **window: TensorType(values.dtype, x.shape),
    _spread,
    lambda g, out, values, x, maxima, **window: PICK_AT_MAXIMA(g, x, maxima, **window),
)

# From a tensor like `x`, to its element where each window's maximum was.
PICK_AT_MAXIMA: Op = _at_maxima(
    "pick_at_maxima",
    lambda values, x, maxima, **window: TensorType(values.dtype, maxima.shape),
    _pick,
    lambda g, out, values, x, maxima, **window: SPREAD_TO_MAXIMA(g, x, maxima, **window),
)
