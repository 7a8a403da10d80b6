"""NumPy's random numbers, with parameters that are tensors.

NumPy makes each of these from a standard draw. So can we, from the same draw, and then it has a gradient.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

GENERATORS = np.random.Generator, np.random.RandomState

Draw = Callable[[str, Any], Any]
"""Calls the generator's method of this name for a shape, and gives a proxy."""


def _standard(draw: Draw, method: str, size: Any, spread: Any, *others: Any) -> Any:
    """Scaled by `spread`. Where NumPy would refuse that as negative, it is NaN."""
    shape = np.broadcast_shapes(*map(np.shape, (spread, *others))) if size is None else size
    return np.where(spread >= 0, spread, np.nan) * draw(method, shape)


def _normal(draw: Draw, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    return loc + _standard(draw, "standard_normal", size, scale, loc)


def _lognormal(draw: Draw, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    return np.exp(_normal(draw, mean, sigma, size))


def _uniform(draw: Draw, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return low + np.sign(high - low) * _standard(draw, "random", size, abs(high - low))


def _exponential(draw: Draw, scale: Any = 1.0, size: Any = None) -> Any:
    return _standard(draw, "standard_exponential", size, scale)


def _permutation(draw: Draw, x: Any, axis: int = 0) -> Any:
    if not np.ndim(x):
        return draw("permutation", x.item())
    return np.take(x, draw("permutation", x.shape[axis]), axis)


def _shuffle(draw: Draw, x: Any, axis: int = 0) -> None:
    x[...] = _permutation(draw, x, axis)


DISTRIBUTIONS: dict[str, Callable[..., Any]] = {
    "normal": _normal, "lognormal": _lognormal, "uniform": _uniform, "exponential": _exponential,
    "permutation": _permutation, "shuffle": _shuffle,
}  # fmt: skip
