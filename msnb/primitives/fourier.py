"""Discrete Fourier transforms along one axis. The kernels are NumPy's and SciPy's, and `norm` is as there.

Each is linear. Its gradient is the transform in the other direction, scaled as this one is.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from msnb.core.data import Array
from msnb.core.errors import DtypeError, ShapeError
from msnb.core.record import Kind, Op, each
from msnb.core.rules.batching import BatchedCall, by_loop
from msnb.core.rules.costs import elements
from msnb.core.tensor import Size, Tensor
from msnb.ir import dtypes
from msnb.ir.types import Shape, TensorType
from msnb.primitives.elementwise import WHERE
from msnb.primitives.reductions import along_axis_type
from msnb.primitives.shapes import IOTA, sizes, with_sizes

OPPOSITE_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
"""The norm under which the other direction has this one's scale."""


def _checked(x: TensorType, axis: int, norm: str, is_complex: bool) -> int | None:
    """The length of the axis."""
    if x.dtype not in (dtypes.COMPLEX if is_complex else map(dtypes.real_of, dtypes.COMPLEX)):
        raise DtypeError(f"this transform takes {'complex' if is_complex else 'real'} numbers, not {{0}}")
    if norm not in OPPOSITE_NORM:
        raise ValueError(f"`norm` must be 'backward', 'ortho' or 'forward', not {norm!r}")
    if (length := along_axis_type(x, axis=axis).shape[axis]) == 0:
        raise ShapeError(f"cannot transform {{0}} along axis {axis}, which has no elements")
    return length


def _resized(shape: Shape, axis: int, length: int | None) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _fft_type(x: TensorType, *, axis: int, norm: str) -> TensorType:
    _checked(x, axis, norm, True)
    return x


def _rfft_type(x: TensorType, *, axis: int, norm: str) -> TensorType:
    length = _checked(x, axis, norm, False)
    return TensorType(dtypes.complex_of(x.dtype), _resized(x.shape, axis, length and length // 2 + 1))


def _irfft_type(x: TensorType, given: Any, *, axis: int, norm: str) -> TensorType:
    count, [length] = _checked(x, axis, norm, True), sizes([given])
    if length is not None and (length < 1 or count not in (None, length // 2 + 1)):
        raise ShapeError(f"{{0}} is not half of the spectrum of {length} points")
    return TensorType(dtypes.real_of(x.dtype), _resized(x.shape, axis, length))


def _multiplicities(half: Tensor, length: Size, axis: int) -> Any:
    """How many terms of the whole spectrum each one of its first half stands for."""
    twice = 2 * IOTA(half.shape[axis])
    counts = Tensor(WHERE((twice == 0) | (twice == length), 1, 2), half.dtype)
    return counts[(..., *[None] * (half.ndim - axis - 1))]


def _rfft_gradient(g: Tensor, out: Tensor, x: Tensor, axis: int, norm: str) -> Any:
    length = x.shape[axis]
    return IRFFT(g / _multiplicities(g, length, axis), length, axis=axis, norm=OPPOSITE_NORM[norm])


def _irfft_gradient(g: Tensor, out: Tensor, x: Tensor, length: Size, axis: int, norm: str) -> Any:
    return RFFT(g, axis=axis, norm=OPPOSITE_NORM[norm]) * _multiplicities(x, length, axis)


def _batched(call: BatchedCall) -> Any:
    if any(call.is_batched[1:]):  # each example has a length of its own
        return by_loop(call)
    return call.apply(*call.operands, axis=call.node.attrs["axis"] + 1)


def _cost(out: Shape, x: Shape, *length: Shape, axis: int, **attrs: Any) -> int:
    """About that of a real signal: 2.5 n log n for each row. The record doubles it for a complex one."""
    points = max(out[axis] or 1, x[axis] or 1)
    return 5 * elements(x) * (points - 1).bit_length() // 2


def _transform(
    name: str, type_rule: Callable[..., Any], kernel: Callable[..., Array], rule: Callable[..., Any]
) -> Op:
    fields: dict[str, Any] = {"prepare": with_sizes, "linear": 1, "batch": _batched, "cost": _cost}
    return Op(name, Kind.ALONG_AXIS, type_rule, kernel, each(rule), **fields)


FFT: Op = _transform(
    "fft", _fft_type, np.fft.fft, lambda g, out, x, axis, norm: IFFT(g, axis=axis, norm=OPPOSITE_NORM[norm])
)
IFFT: Op = _transform(
    "ifft", _fft_type, np.fft.ifft, lambda g, out, x, axis, norm: FFT(g, axis=axis, norm=OPPOSITE_NORM[norm])
)
# The spectrum of real numbers is symmetric, so these two give and take only its first half.
RFFT: Op = _transform("rfft", _rfft_type, np.fft.rfft, _rfft_gradient)
IRFFT: Op = _transform("irfft", _irfft_type, np.fft.irfft, _irfft_gradient)


# Cosine and sine transforms, of the four types. These are orthonormal, so each one's gradient is its inverse.

INVERSE_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}


def _wave_type(x: TensorType, *, axis: int, wave: str, type: int) -> TensorType:
    if wave not in ("cosine", "sine") or type not in INVERSE_TYPE:
        raise ValueError(f"there is no {wave} transform of type {type!r}: the types are 1 to 4")
    if _checked(x, axis, "ortho", dtypes.is_complex(x.dtype)) == 1 and (wave, type) == ("cosine", 1):
        raise ShapeError("a cosine transform of type 1 needs two points, and {0} has one")
    return x


def _wave_transform(x: Array, axis: int, wave: str, type: int) -> Any:
    from scipy import fft

    return (fft.dct if wave == "cosine" else fft.dst)(x, type, axis=axis, norm="ortho")


WAVE_TRANSFORM: Op = _transform(
    "wave_transform",
    _wave_type,
    _wave_transform,
    lambda g, out, x, type, **attrs: WAVE_TRANSFORM(g, type=INVERSE_TYPE[type], **attrs),
)
