"""What the records of linear algebra are written with."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msnb.core import promotion
from msnb.core.errors import DtypeError, ShapeError
from msnb.core.record import Kind, Op, Trait
from msnb.core.rules.complex_numbers import conj
from msnb.core.tensor import Size, Tensor
from msnb.ir import dtypes
from msnb.ir.types import TensorType
from msnb.primitives.contractions import matrix_transpose
from msnb.primitives.elementwise import WHERE
from msnb.primitives.shapes import IOTA


def checked(a: TensorType, is_square: bool = True) -> TensorType:
    if a.dtype.itemsize < 4:
        raise DtypeError("linear algebra needs float32, float64 or complex numbers, not {0}")
    if len(a.shape) < 2 or is_square and len(set(a.shape[-2:]) - {None}) > 1:
        raise ShapeError(f"{{0}} is not a {'square ' * is_square}matrix, or a batch of them")
    return a


def factor_types(a: TensorType) -> tuple[TensorType, TensorType, TensorType]:
    """[m, k], a real [k], and [k, n], where k is the smaller of m and n."""
    *batch, m, n = checked(a, is_square=False).shape
    k = None if m is None or n is None else min(m, n)
    sizes = TensorType(dtypes.real_of(a.dtype), (*batch, k))
    return TensorType(a.dtype, (*batch, m, k)), sizes, TensorType(a.dtype, (*batch, k, n))


def on_matrices(
    name: str, type_rule: Any, kernel: Any, rule: Callable[..., Any] | None, traits: Trait, **more: Any
) -> Op:
    return Op(name, Kind.MATRICES, type_rule, kernel, rule, prepare=promotion.floating, traits=traits, **more)


def offsets(rows: Size, columns: Size) -> Any:
    """For each place in a matrix, how far above the diagonal it is."""
    return IOTA(columns) - IOTA(rows)[:, None]


def adjoint(a: Tensor) -> Any:
    """The conjugate transpose, which for a real matrix is the transpose."""
    return conj(matrix_transpose(a))


def hermitian_part(a: Tensor) -> Any:
    return (a + adjoint(a)) / 2


def diagonal_of(a: Tensor) -> Any:
    places = IOTA(a.shape[-1])
    return a[..., places, places]


def on_diagonal(values: Tensor) -> Any:
    return WHERE(offsets(values.shape[-1], values.shape[-1]) == 0, values[..., None, :], 0)
