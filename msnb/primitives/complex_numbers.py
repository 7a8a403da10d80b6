"""Taking complex numbers apart, and putting them together. None of these has a complex derivative."""

from __future__ import annotations

from typing import Any

import numpy as np

from msnb.core.data import Array
from msnb.core.errors import DtypeError
from msnb.core.promotion import floating, widened
from msnb.core.record import Kind, Op, each
from msnb.core.rules.complex_numbers import imag, real
from msnb.core.rules.forward import of_first
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.types import TensorType
from msnb.primitives.elementwise import broadcast_operands, elementwise


def _joined(real: Array, imag: Array) -> Array:
    """`real + 1j * imag` would make NaN of an infinity, and lose the sign of a zero."""
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), dtypes.complex_of(real.dtype))
    result.real, result.imag = real, imag
    return result


def _joined_type(real: TensorType, imag: TensorType) -> TensorType:
    if real.dtype != imag.dtype or real.dtype not in map(dtypes.real_of, dtypes.COMPLEX):
        raise DtypeError("the parts of a complex number must be real, and are {0} and {1}")
    return TensorType(dtypes.complex_of(real.dtype), broadcast_operands("complex", [real, imag]))


def _joined_tangent(tangents: Any, out: Tensor, *parts: Tensor) -> Any:
    of_real, of_imag = tangents
    return COMPLEX(0 if of_real is None else of_real, 0 if of_imag is None else of_imag)


COMPLEX: Op = Op(
    "complex",
    Kind.ELEMENTWISE,
    _joined_type,
    _joined,
    each(lambda g, out, a, b: real(g), lambda g, out, a, b: imag(g)),
    prepare=lambda a, b: [*map(widened, floating(a, b))],
    linear=2,
    forward=_joined_tangent,
)
REAL: Op = elementwise(
    "real",
    np.real,
    lambda g, out, z: g,
    gives=dtypes.real_of,
    code="np.real({0})",
    linear=1,
    forward=of_first(lambda t, out, z: real(t)),
    view=lambda z, part: COMPLEX(part, IMAG(z)),
)
IMAG: Op = elementwise(
    "imag",
    np.imag,
    lambda g, out, z: COMPLEX(0, g),
    gives=dtypes.real_of,
    code="np.imag({0})",
    linear=1,
    forward=of_first(lambda t, out, z: imag(t)),
    view=lambda z, part: COMPLEX(REAL(z), part),
)
CONJ: Op = elementwise("conj", np.conjugate, lambda g, out, z: CONJ(g), linear=1)
