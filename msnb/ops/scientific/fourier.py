"""Discrete Fourier transforms.

`n` and `s` are the lengths that the axes are cut to, or padded to with zeros, on the side of the signal.
`norm` says which direction is divided by that length: "backward", as by default, or "forward". With "ortho",
each is divided by its root.
"""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.broadcasting import full
from msnb.core.promotion import converted, widened
from msnb.core.rules.complex_numbers import conj, is_complex
from msnb.core.tensor import Axes, DTypeLike, Integer, Numeric, Size, Sizes, TensorLike, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import (
    as_inexact,
    as_tuple,
    axis_of,
    choice,
    known_shape,
    larger,
    require_rank,
    require_same_shape,
    whole_numbers,
)
from msnb.ops.declaring import operation, operator_class
from msnb.ops.network.images import pad
from msnb.ops.scientific.complex_numbers import view_as_real
from msnb.ops.tensors.arrays import concat, roll
from msnb.primitives import Op, Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.fourier import FFT, IFFT, IRFFT, OPPOSITE_NORM, RFFT
from msnb.primitives.indexing import along
from msnb.primitives.shapes import IOTA

Plan = list[tuple[int, Size | None]]
"""Each axis to transform, and the length that is asked for."""


def plan_for(x: Tensor, s: Sizes | None, dim: Axes | None) -> Plan:
    """With no axes, it is the last ones, as many as there are lengths, or else all."""
    lengths = None if s is None else as_tuple(s)
    axes = range(-len(lengths) if lengths else -x.ndim, 0) if dim is None else as_tuple(dim)
    if lengths is not None and len(lengths) != len(axes):
        raise ValueError(f"a transform needs one length for each axis, not {lengths} for {tuple(axes)}")
    if not axes:
        raise ValueError(f"a transform needs at least one axis of {x._tensor_type}")
    plan: Plan = []
    for axis, length in zip(axes, lengths or [None] * len(axes)):
        if isinstance(length, bool | float):
            raise TypeError(f"the length of a transform must be an integer, not {length!r}")
        if isinstance(length, int) and length < 1 and length != -1:
            raise ValueError(f"the length of a transform must be at least 1, not {length}")
        plan.append((axis_of(x, axis), x.shape[axis] if isinstance(length, int) and length < 0 else length))
    return plan


def of_length(x: Tensor, axis: int, length: Size | None) -> Tensor:
    """Cut short, or followed by zeros."""
    size = x.shape[axis]
    if length is None or isinstance(size, int) and isinstance(length, int) and size == length:
        return x
    if not isinstance(lacking := larger(length - size, 0), int) or lacking:
        x = concat([x, full((*x.shape[:axis], lacking, *x.shape[axis + 1 :]), 0, x.dtype)], axis)
    return x if isinstance(lacking, int) and lacking else x[along(axis, slice(length))]


def _norm(norm: str | None) -> str:
    return choice("norm", norm, None, *OPPOSITE_NORM) or "backward"


def _as_complex(input: TensorLike) -> Tensor:
    x = as_tensor(input)
    return converted(x, dtypes.complex_of(x.dtype.dtype))


def _along_each(transform: Op, x: Tensor, plan: Plan, norm: str | None) -> Tensor:
    for axis, length in reversed(plan):
        x = transform(of_length(x, axis, length), axis=axis, norm=_norm(norm))
    return x


# Over any axes. The rest are these.


@operation(fft=True)
def fftn(
    input: TensorLike, s: Sizes | None = None, dim: Axes | None = None, norm: str | None = None
) -> Tensor:
    """The Fourier transform over several axes, by default all."""
    x = _as_complex(input)
    return _along_each(FFT, x, plan_for(x, s, dim), norm)


@operation(fft=True)
def ifftn(
    input: TensorLike, s: Sizes | None = None, dim: Axes | None = None, norm: str | None = None
) -> Tensor:
    """The inverse of `fftn`."""
    x = _as_complex(input)
    return _along_each(IFFT, x, plan_for(x, s, dim), norm)


@operation(fft=True)
def rfftn(
    input: TensorLike, s: Sizes | None = None, dim: Axes | None = None, norm: str | None = None
) -> Tensor:
    """`fftn` of real numbers. Along the last of the axes it has only the frequencies from 0 up."""
    x = widened(as_inexact(input))
    *others, last = plan_for(x, s, dim)
    return _along_each(FFT, _along_each(RFFT, x, [last], norm), others, norm)


@operation(fft=True)
def irfftn(
    input: TensorLike, s: Sizes | None = None, dim: Axes | None = None, norm: str | None = None
) -> Tensor:
    """The inverse of `rfftn`. Unless `s` says otherwise, the last of the axes gets an even length."""
    x = _as_complex(input)
    *others, (axis, length) = plan_for(x, s, dim)
    length = 2 * (x.shape[axis] - 1) if length is None else length
    if isinstance(length, int) and length < 1:
        raise ValueError(
            f"a spectrum of {x.shape[axis]} term(s) does not say how long its signal is. Give the length"
        )
    half = of_length(_along_each(IFFT, x, others, norm), axis, length // 2 + 1)
    return IRFFT(half, length, axis=axis, norm=_norm(norm))


@operation(fft=True)
def hfftn(
    input: TensorLike, s: Sizes | None = None, dim: Axes | None = None, norm: str | None = None
) -> Tensor:
    """`fftn` of a signal with Hermitian symmetry, from its first half. The result is real."""
    return irfftn(conj(as_tensor(input)), s, dim, OPPOSITE_NORM[_norm(norm)])


@operation(fft=True)
def ihfftn(
    input: TensorLike, s: Sizes | None = None, dim: Axes | None = None, norm: str | None = None
) -> Tensor:
    """The inverse of `hfftn`."""
    return conj(rfftn(input, s, dim, OPPOSITE_NORM[_norm(norm)]))


@operation(fft=True)
def fft(input: TensorLike, n: Integer | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The Fourier transform along an axis."""
    return fftn(input, n, dim, norm)


@operation(fft=True)
def ifft(input: TensorLike, n: Integer | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `fft`."""
    return ifftn(input, n, dim, norm)


@operation(fft=True)
def rfft(input: TensorLike, n: Integer | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The Fourier transform of real numbers along an axis, for the frequencies from 0 up."""
    return rfftn(input, n, dim, norm)


@operation(fft=True)
def irfft(input: TensorLike, n: Integer | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `rfft`. Unless `n` says otherwise, the result has an even length."""
    return irfftn(input, n, dim, norm)


@operation(fft=True)
def hfft(input: TensorLike, n: Integer | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The Fourier transform along an axis of a signal with Hermitian symmetry, from its first half."""
    return hfftn(input, n, dim, norm)


@operation(fft=True)
def ihfft(input: TensorLike, n: Integer | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `hfft`."""
    return ihfftn(input, n, dim, norm)


@operation(fft=True)
def fft2(input: TensorLike, s: Sizes | None = None, dim: Axes = (-2, -1), norm: str | None = None) -> Tensor:
    """The Fourier transform over two axes."""
    return fftn(input, s, dim, norm)


@operation(fft=True)
def ifft2(input: TensorLike, s: Sizes | None = None, dim: Axes = (-2, -1), norm: str | None = None) -> Tensor:
    """The inverse of `fft2`."""
    return ifftn(input, s, dim, norm)


@operation(fft=True)
def rfft2(input: TensorLike, s: Sizes | None = None, dim: Axes = (-2, -1), norm: str | None = None) -> Tensor:
    """The Fourier transform of real numbers over two axes, for the frequencies from 0 up."""
    return rfftn(input, s, dim, norm)


@operation(fft=True)
def irfft2(
    input: TensorLike, s: Sizes | None = None, dim: Axes = (-2, -1), norm: str | None = None
) -> Tensor:
    """The inverse of `rfft2`. Unless `s` says otherwise, the result has an even length."""
    return irfftn(input, s, dim, norm)


@operation(fft=True)
def hfft2(input: TensorLike, s: Sizes | None = None, dim: Axes = (-2, -1), norm: str | None = None) -> Tensor:
    """The Fourier transform over two axes of a signal with Hermitian symmetry, from its first half."""
    return hfftn(input, s, dim, norm)


@operation(fft=True)
def ihfft2(
    input: TensorLike, s: Sizes | None = None, dim: Axes = (-2, -1), norm: str | None = None
) -> Tensor:
    """The inverse of `hfft2`."""
    return ihfftn(input, s, dim, norm)


@operator_class()
def FFTWithSize(
    x: TensorLike, *, signal_ndim: int, inverse: bool, real: bool, norm: str = "backward",
    onesided: bool = True, signal_sizes: Sizes = (),
) -> Tensor:  # fmt: skip
    """A transform over the last `signal_ndim` axes. `signal_sizes` are those that a real inverse gives."""
    axes = range(-choice("signal_ndim", signal_ndim, 1, 2, 3), 0)
    if not real or not onesided and not inverse:
        return (ifftn if inverse else fftn)(x, None, axes, norm)
    if not onesided:
        return irfftn(x, as_tensor(x).shape[-signal_ndim:], axes, norm)
    return irfftn(x, signal_sizes or None, axes, norm) if inverse else rfftn(x, None, axes, norm)


# Frequencies


@operation(fft=True)
def fftfreq(n: Integer, d: Numeric = 1.0, dtype: DTypeLike | None = None) -> Tensor:
    """The frequency of each term of `fft`, for `n` points that lie `d` apart."""
    counts = IOTA(size := _count(n))
    return _frequencies(WHERE(2 * counts < size, counts, counts - size), size, d, dtype)


@operation(fft=True)
def rfftfreq(n: Integer, d: Numeric = 1.0, dtype: DTypeLike | None = None) -> Tensor:
    """The frequency of each term of `rfft`, for `n` points that lie `d` apart."""
    return _frequencies(IOTA(_count(n) // 2 + 1), _count(n), d, dtype)


def _count(n: Integer) -> Size:
    [count] = as_tuple(n)
    return whole_numbers("n", count, 1)[0] if isinstance(count, int | float) else count


def _frequencies(turns: Tensor, n: Size, d: Numeric, dtype: DTypeLike | None) -> Tensor:
    return Tensor(Tensor(turns, dtypes.float64) / n / d, dtype or dtypes.float32)


def _rolled_by_half(input: TensorLike, dim: Axes | None, sign: int) -> Tensor:
    x = as_tensor(input)
    axes = range(x.ndim) if dim is None else [axis_of(x, each) for each in as_tuple(dim)]
    return roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)


@operation(fft=True)
def fftshift(input: TensorLike, dim: Axes | None = None) -> Tensor:
    """A spectrum with frequency 0 moved to the middle of the axes, by default of all."""
    return _rolled_by_half(input, dim, 1)


@operation(fft=True)
def ifftshift(input: TensorLike, dim: Axes | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _rolled_by_half(input, dim, -1)


# The spectrum over time


def _frames(x: Tensor, length: int, hop: int) -> Tensor:
    """[..., time] as [..., length, frames]."""
    if (known := known_shape(x)[-1]) is not None and known < length:
        raise ValueError(f"a signal of {known} points is shorter than one frame of {length}")
    return x[..., IOTA(length)[:, None] + hop * IOTA((x.shape[-1] - length) // hop + 1)]


@operator_class()
def STFT(
    x: TensorLike, window: TensorLike, *, n_fft: int, hop_length: int, win_length: int, normalized: bool,
    onesided: bool, return_complex: bool,
) -> Tensor:  # fmt: skip
    """`stft` of a signal that is not padded."""
    return stft(
        x, n_fft, hop_length, win_length, window, False, "REFLECT", normalized, onesided, return_complex
    )


@operation()
def stft(
    x: TensorLike, n_fft: int, hop_length: int | None = None, win_length: int | None = None,
    window: TensorLike | None = None, center: bool = True, pad_mode: str = "REFLECT",
    normalized: bool = False, onesided: bool | None = None, return_complex: bool | None = None,
) -> Tensor:  # fmt: skip
    """The Fourier transform of each frame of `n_fft` points, as [..., frequencies, frames].

    The frames start `hop_length` apart, and are multiplied by the window, which has zeros on both sides if it
    is shorter. Without `return_complex`, as by default for real numbers, the two parts are on one more axis.
    """
    signal, [length] = as_inexact(require_rank("stft", x, 1, 2)), whole_numbers("n_fft", n_fft, 1)
    [hop] = whole_numbers("hop_length", length // 4 if hop_length is None else hop_length, 1)
    [width] = whole_numbers("win_length", length if win_length is None else win_length, 1)
    if width > length:
        raise ValueError(f"`win_length` must be at most `n_fft`, which is {length}, not {width}")
    weights = full((width,), 1, signal.dtype) if window is None else as_tensor(window)
    require_same_shape("`window`", known_shape(weights), (width,))
    weights = pad(weights, ((length - width) // 2, (length - width + 1) // 2))
    if center:
        signal = pad(signal, (length // 2, length // 2), pad_mode)
    frames = _frames(signal, length, hop) * weights[:, None]
    is_half = not is_complex(frames) if onesided is None else onesided
    spectra = (rfft if is_half else fft)(frames, None, -2, "ortho" if normalized else None)
    stays_complex = is_complex(frames) if return_complex is None else return_complex
    return spectra if stays_complex else view_as_real(spectra)
