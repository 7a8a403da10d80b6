"""The windows of signal processing.

A periodic one is the symmetric one of a point more, without its last point.
"""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Callable

from msnb.core.tensor import DTypeLike, Integer
from msnb.ir import dtypes
from msnb.ops.arguments import as_tuple, larger
from msnb.ops.declaring import operation, operator_class
from msnb.ops.tensors.special import bessel_i0e
from msnb.primitives import Tensor
from msnb.primitives.elementwise import EXP, WHERE
from msnb.primitives.shapes import IOTA


def _window(shape: Callable[[Tensor], Tensor], length: Integer, periodic: bool, dtype: DTypeLike) -> Tensor:
    """`shape` gives the heights at places from -1 to 1."""
    [count] = as_tuple(length)
    if isinstance(count, bool | float) or isinstance(count, int) and count < 0:
        raise ValueError(f"the length of a window must be an integer, at least 0, not {count}")
    if not dtypes.is_float(dtypes.to_numpy(dtype)):
        raise TypeError(f"a window holds floats, not {dtype}")
    places = 2 * Tensor(IOTA(count), dtypes.float64) / larger(count - (not periodic), 1) - 1
    return Tensor(shape(places * (count > 1)), dtype)


@operation()
def bartlett_window(
    window_length: Integer, periodic: bool = True, *, dtype: DTypeLike | None = None
) -> Tensor:
    """A triangle."""
    return _window(lambda at: 1 - abs(at), window_length, periodic, dtype or dtypes.float32)


@operation()
def blackman_window(
    window_length: Integer, periodic: bool = True, *, dtype: DTypeLike | None = None
) -> Tensor:
    """A bell made of two cosines."""

    def bell(at: Tensor) -> Tensor:
        return 0.42 + 0.5 * (math.pi * at).cos() + 0.08 * (2 * math.pi * at).cos()

    return _window(bell, window_length, periodic, dtype or dtypes.float32)


@operation()
def hamming_window(
    window_length: Integer, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, *,
    dtype: DTypeLike | None = None,
) -> Tensor:  # fmt: skip
    """One turn of a cosine, from `alpha - beta` up to `alpha + beta` and back."""

    def bell(at: Tensor) -> Tensor:
        return WHERE(at.size == 1, 1, alpha + beta * (math.pi * at).cos())

    return _window(bell, window_length, periodic, dtype or dtypes.float32)


@operation()
def hann_window(window_length: Integer, periodic: bool = True, *, dtype: DTypeLike | None = None) -> Tensor:
    """One turn of a cosine, from 0 up to 1 and back. It is float64 by default."""
    return hamming_window(window_length, periodic, 0.5, 0.5, dtype=dtype or dtypes.float64)


@operation()
def kaiser_window(
    window_length: Integer, periodic: bool = True, beta: float = 12.0, *, dtype: DTypeLike | None = None
) -> Tensor:
    """A bell made of a Bessel function, the narrower the larger `beta` is. It is float64 by default."""

    def bell(at: Tensor) -> Tensor:
        peak = Tensor(abs(beta), dtypes.float64)
        height = peak * (1 - at * at).sqrt()
        return bessel_i0e(height) / bessel_i0e(peak) * EXP(height - peak)

    return _window(bell, window_length, periodic, dtype or dtypes.float64)


@operator_class()
def BartlettWindow(
    window_length: Integer, *, periodic: bool = True, dtype: DTypeLike = dtypes.float32
) -> Tensor:
    """A triangle."""
    return bartlett_window(window_length, periodic, dtype=dtype)


@operator_class()
def BlackmanWindow(
    window_length: Integer, *, periodic: bool = True, dtype: DTypeLike = dtypes.float32
) -> Tensor:
    """A bell made of two cosines."""
    return blackman_window(window_length, periodic, dtype=dtype)


@operator_class()
def HammingWindow(
    length: Integer, *, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46,
    dtype: DTypeLike = dtypes.float32,
) -> Tensor:  # fmt: skip
    """One turn of a cosine, from `alpha - beta` up to `alpha + beta` and back."""
    return hamming_window(length, periodic, alpha, beta, dtype=dtype)
