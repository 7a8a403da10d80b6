"""Fourier transforms. ONNX has a complex number as two real ones, along a last axis."""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb import ops
from msnb.core.promotion import widened
from msnb.exchange.reading.sizes import Scalar
from msnb.exchange.reading.table import lowers
from msnb.ops.arguments import axis_of, known_shape
from msnb.primitives import OPS, Tensor
from msnb.primitives.shapes import IOTA


def _joined(x: Tensor) -> Tensor:
    x, parts = widened(x), known_shape(x)[-1]
    if parts not in (1, 2):
        raise ValueError(f"the last axis of {x._tensor_type} must be known to have 1 or 2 elements")
    return x[..., 0] if parts == 1 else OPS["complex"](x[..., 0], x[..., 1])


def _parted(z: Tensor, like: Tensor) -> Tensor:
    return Tensor(ops.stack([OPS["real"](z), OPS["imag"](z)], -1), like.dtype)


@lowers("DFT")
def _dft(x: Tensor, length: Scalar = None, axis: Scalar = None, *, inverse: int, onesided: int) -> Tensor:
    z, axis = _joined(x), axis_of(x, -2 if axis is None else axis)
    if inverse and onesided:
        return Tensor(ops.irfft(z, length, axis)[..., None], x.dtype)
    return _parted((ops.ifft if inverse else ops.rfft if onesided else ops.fft)(z, length, axis), x)


@lowers("STFT")
def _stft(
    x: Tensor, step: Scalar, window: Tensor | None = None, length: Scalar = None, *, onesided: int
) -> Tensor:
    z = _joined(x)
    length = (z.shape[1] if window is None else window.shape[0]) if length is None else length
    frames = z[:, IOTA((z.shape[1] - length) // step + 1)[:, None] * step + IOTA(length)]
    return _parted((ops.rfft if onesided else ops.fft)(frames if window is None else frames * window), x)
