"""Turning a derivative round: forward mode from a rule for reverse mode, or the other way.

Either rule is a linear map: `u -> Jᵀu`, or `v -> Jv`. The gradient of a linear map is its transpose, the
same wherever it is taken. A rule of the user's may not be linear, as when it clips. Then it has no transpose,
and what comes out would mean nothing. So the gradient is taken in two places, and has to agree.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from msnb.compiler.transforms.reverse import unshown, value_and_gradients
from msnb.core.broadcasting import full
from msnb.core.gradients import dense, zero_gradient
from msnb.core.rules.complex_numbers import conj, is_complex, real
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.primitives.elementwise import SIN
from msnb.primitives.indexing import REQUIRED
from msnb.primitives.shapes import IOTA, RESHAPE

Linear = Callable[[list[Any]], Sequence[Any]]
"""From tensors to tensors, of which any may be None for zero."""


def transposed(name: str, linear: Linear, like: Sequence[Any], weights: Sequence[Any]) -> list[Any]:
    """For a map that is known to be linear. It takes tensors of the types of `like`."""
    return value_and_gradients(name, linear, [*map(zero_gradient, like)], lambda results: results, weights)[1]


def transposed_if_linear(
    linear: Linear, like: Sequence[Any], weights: Sequence[Any], refusal: str
) -> list[Any]:
    """`weights` has a tensor, or None, for each result. If the map is not linear, the run stops."""
    like = [*map(zero_gradient, like)]
    is_half = any(
        dtypes.is_float(each.dtype) and each.dtype.dtype.itemsize < 4
        for each in (*like, *weights)
        if each is not None
    )
    tolerance, scales = (3e-2, (0.25, -16.0)) if is_half else (1e-4, (2.0**-10, -(2.0**20)))
    noise = tolerance / 50 * _size(each for each in weights if each is not None)  # where terms cancel

    def weighted(probes: list[Any]) -> Any:
        pairs = zip(linear(probes), weights, strict=True)
        terms = [_product(result, w) for result, w in pairs if result is not None and w is not None]
        return _total(terms), _size(terms)

    found, faults = [], []
    for number, scale in enumerate(scales):
        probes = [_probe(each, scale, number, offset) for offset, each in enumerate(like)]
        with unshown():
            (value, size), slopes = value_and_gradients("rule", weighted, probes, operator.itemgetter(0))
        found.append([*map(dense, slopes)])
        # Euler: a linear function is its gradient times its argument.
        terms = [_product(probe, slope) for probe, slope in zip(probes, found[-1])]
        faults.append(abs(value - _total(terms)) > tolerance * (size + _size(terms)) + abs(scale) * noise)
    differences = (_wide(a) - _wide(b) for a, b in zip(*found))
    faults.append(_size(differences) > tolerance * _size(found[0]) + noise)
    is_linear = ~functools.reduce(operator.or_, faults)
    return [REQUIRED(slope, is_linear, message=refusal) for slope in found[0]]


def _probe(like: Tensor, scale: float, number: int, offset: int) -> Any:
    """Elements of both signs and many sizes, in no pattern that a rule is likely to share."""
    if not dtypes.is_inexact(like.dtype):
        return full(like.shape, number + 1, like.dtype)
    waves = SIN(_wide(IOTA(like.size)) * 2.4 + (1 + offset))
    waves = waves + 1j * SIN(waves * 7) if is_complex(like) else waves
    return RESHAPE(Tensor(waves * scale, like.dtype), *like.shape)


def _wide(tensor: Any) -> Any:
    return Tensor(dense(tensor), dtypes.complex128 if is_complex(tensor) else dtypes.float64)


def _product(a: Any, b: Any) -> Any:
    """The terms of an inner product, in which a complex number counts as two real ones."""
    return real(_wide(a) * conj(_wide(b)))


def _total(tensors: Any) -> Any:
    return sum((_wide(each).sum() for each in tensors), full((), 0, dtypes.float64))


def _size(tensors: Any) -> Any:
    return _total(abs(_wide(each)) for each in tensors)
