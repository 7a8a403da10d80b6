"""`mindspore.scipy.fft`: cosine transforms. As in MindSpore, and unlike in SciPy, no `norm` means "ortho"."""

# mypy: no-warn-return-any
from __future__ import annotations

import math

from msnb.core.promotion import widened
from msnb.core.tensor import Axes, Integer, Sizes, TensorLike
from msnb.ops.arguments import as_inexact, choice, positions_along
from msnb.ops.declaring import scipy_function
from msnb.ops.scientific.fourier import of_length, plan_for
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.fourier import INVERSE_TYPE, OPPOSITE_NORM, WAVE_TRANSFORM

__all__ = ["dct", "dctn", "idct", "idctn"]

_ENDS = {
    ("cosine", 1): ((0, -1), (0, -1)),
    ("cosine", 2): ((), (0,)),
    ("cosine", 3): ((0,), ()),
    ("sine", 2): ((), (-1,)),
    ("sine", 3): ((-1,), ()),
}
"""The ends of the signal, and of the result, that an orthonormal transform weighs differently."""


def _with_ends_times(x: Tensor, axis: int, ends: tuple[int, ...], factor: float) -> Tensor:
    places = positions_along(x, axis)
    for end in ends:
        x = WHERE(places == end % x.shape[axis], x * factor, x)
    return x


def _along(x: Tensor, axis: int, wave: str, type: int, norm: str) -> Tensor:
    if norm == "ortho":
        return WAVE_TRANSFORM(x, axis=axis, wave=wave, type=type)
    before, after = _ENDS.get((wave, type), ((), ()))
    result = _along(_with_ends_times(x, axis, before, math.sqrt(0.5)), axis, wave, type, "ortho")
    period = 2 * (x.shape[axis] + (type == 1) * (1 if wave == "sine" else -1))
    return _with_ends_times(result, axis, after, math.sqrt(2)) * period ** (
        0.5 if norm == "backward" else -0.5
    )


def wave_transform(
    wave: str, is_inverse: bool, x: TensorLike, type: int, s: Sizes | None, axes: Axes | None, norm: str
) -> Tensor:
    """A "cosine" or a "sine" transform, over any axes."""
    type, norm = choice("type", type, *INVERSE_TYPE), choice("norm", norm, *OPPOSITE_NORM)
    type, norm = (INVERSE_TYPE[type], OPPOSITE_NORM[norm]) if is_inverse else (type, norm)
    result: Tensor = widened(as_inexact(x))
    for axis, length in plan_for(result, s, axes):
        result = _along(of_length(result, axis, length), axis, wave, type, norm)
    return result


@scipy_function("fft")
def dctn(
    x: TensorLike, type: int = 2, s: Sizes | None = None, axes: Axes | None = None, norm: str | None = None
) -> Tensor:
    """The cosine transform over several axes, by default all. They are first cut or padded to `s`."""
    return wave_transform("cosine", False, x, type, s, axes, norm or "ortho")


@scipy_function("fft")
def idctn(
    x: TensorLike, type: int = 2, s: Sizes | None = None, axes: Axes | None = None, norm: str | None = None
) -> Tensor:
    """The inverse of `dctn`."""
    return wave_transform("cosine", True, x, type, s, axes, norm or "ortho")


@scipy_function("fft")
def dct(
    x: TensorLike, type: int = 2, n: Integer | None = None, axis: int = -1, norm: str | None = None
) -> Tensor:
    """The cosine transform along an axis, which is first cut or padded to the length `n`."""
    return dctn(x, type, n, axis, norm)


@scipy_function("fft")
def idct(
    x: TensorLike, type: int = 2, n: Integer | None = None, axis: int = -1, norm: str | None = None
) -> Tensor:
    """The inverse of `dct`."""
    return idctn(x, type, n, axis, norm)
