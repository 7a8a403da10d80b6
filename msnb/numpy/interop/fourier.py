"""NumPy's functions of complex numbers, and `np.fft`."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from msnb import numpy as ours
from msnb import ops
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.numpy.interop.operands import floating, instead_of, tensor

instead_of(np.iscomplexobj)(lambda x: ops.is_complex(tensor(x)))
instead_of(np.isrealobj)(lambda x: not ops.is_complex(tensor(x)))
instead_of(np.isreal)(lambda x: ops.isreal(tensor(x)))
instead_of(np.iscomplex)(lambda x: ~ops.isreal(tensor(x)))


@instead_of(np.angle)
def angle(z: Any, deg: bool = False) -> Tensor:
    radians = ops.angle(*floating(tensor(z)))
    return radians * (180 / math.pi) if deg else radians


@instead_of(np.real_if_close)
def real_if_close(a: Any, tol: float = 100) -> Tensor:
    """The values decide the dtype, so in compiled code this needs them."""
    z = tensor(a)
    if not ops.is_complex(z):
        return Tensor(z)
    limit = tol * float(dtypes.finfo(z.dtype.dtype).eps) if tol > 1 else tol
    return ops.real(z) if (abs(ops.imag(z)) < limit).all() else Tensor(z)


def _transformed(transform: Callable[..., Tensor], a: Any, **options: Any) -> Tensor:
    return transform(*floating(tensor(a)), **options)


for _name in "fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn".split():
    instead_of(getattr(np.fft, _name))(functools.partial(_transformed, getattr(ours.fft, _name)))

instead_of(np.fft.fftshift)(lambda x, axes=None: ops.fftshift(tensor(x), axes))
instead_of(np.fft.ifftshift)(lambda x, axes=None: ops.ifftshift(tensor(x), axes))
