"""The primitives that touch a Parameter: whole, or some of its rows. Every update is written with them."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from msnb.core import promotion, tape
from msnb.core.data import Array, unboxed
from msnb.core.errors import DtypeError, ShapeError
from msnb.core.operands import Opaque
from msnb.core.parameter import Parameter
from msnb.core.record import Kind, Op, each
from msnb.core.tensor import Tensor, as_tensor
from msnb.ir import dtypes
from msnb.ir.signatures import Effect
from msnb.ir.types import OBJECT, RefType, TensorType, Type, common_type
from msnb.primitives.rows import GATHER_ROWS, checked_rows, looked_up_type, lookup_gradient
from msnb.primitives.shapes import RESHAPE

LOAD = Op(
    "Load",
    Kind.STATE,
    lambda ref: ref.tensor,
    lambda parameter: tape.linked(parameter, parameter._data),
    each(lambda g, out, parameter: g),
    effect=Effect.READ,
    prepare=promotion.unchanged,
    code="{0}._data",
    refs=1,
    sees_tape=True,
    keeps_rows=True,
)


def _prepare_assign(parameter: Parameter, value: Any) -> list[Any]:
    value = Tensor(value) if isinstance(value, Opaque) else value
    dtype = parameter.dtype.dtype
    if not dtypes.holds(dtype, promotion.common_dtype(parameter, value)):
        raise DtypeError(
            "cannot assign {1} to the Parameter {0}", "Digits would be lost. Use `astype` if you mean it."
        )
    value = promotion.converted(value, dtype)
    if value._tensor_type.size == parameter.size == 1 and value.ndim != parameter.ndim:
        value = RESHAPE(value, *parameter.shape)
    return [parameter, value]


def _assign_type(ref: RefType, value: TensorType) -> TensorType:
    shape = ref.tensor.shape
    if len(value.shape) != len(shape) or any(m not in (n, None) for m, n in zip(value.shape, shape)):
        raise ShapeError("cannot assign {1} to the Parameter {0}", "A Parameter keeps its shape.")
    if value.dtype != ref.tensor.dtype:
        raise DtypeError("cannot assign {1} to the Parameter {0}", "A Parameter keeps its dtype.")
    return ref.tensor


def _assign(parameter: Parameter, value: Any) -> Any:
    """The Parameter gets a new array, so what was read from it before stays as it was."""
    data = np.asarray(unboxed(value))  # a write cuts the gradient
    if data.shape != parameter._data.shape:
        raise ValueError(f"cannot assign shape {data.shape} to a Parameter of shape {parameter._data.shape}")
    parameter._data = data
    return tape.linked(parameter, data)


ASSIGN = Op(
    "Assign",
    Kind.STATE,
    _assign_type,
    _assign,
    each(lambda g, out, parameter, value: g),  # the result is a read of the Parameter, just after the write
    effect=Effect.WRITE,
    prepare=_prepare_assign,
    refs=1,
    sees_tape=True,
)

# Rows. These two cost what the rows do, however large the table is.

LOAD_ROWS = Op(
    "LoadRows",
    Kind.STATE,
    lambda ref, indices: looked_up_type(ref.tensor, indices),
    lambda parameter, indices: GATHER_ROWS.run(tape.linked(parameter, parameter._data), unboxed(indices)),
    each(lookup_gradient),
    effect=Effect.READ,
    prepare=lambda parameter, indices: [parameter, as_tensor(indices)],
    refs=1,
    sees_tape=True,
)


def _assign_rows_type(ref: RefType, indices: TensorType, values: TensorType) -> Type:
    if common_type(looked_up_type(ref.tensor, indices), values) is None:
        raise DtypeError("cannot assign {2} to the rows {1} of {0}", "A Parameter keeps its dtype and rank.")
    return OBJECT


def own_array(parameter: Parameter) -> Array:
    """The Parameter's array, which is first copied if anything else can see it.

    `Load` hands out the array itself, so a Tensor, a tape, a stack or a running graph may hold it, or hold a
    view of it. Python counts all of those for us: with no other holder, the count is the Parameter's own
    reference and the one passed to `getrefcount`.
    """
    if sys.getrefcount(parameter._data) > 2 or not (
        (flags := parameter._data.flags).owndata and flags.carray
    ):
        parameter._data = np.array(parameter._data, order="C")
    array: Array = parameter._data
    return array


def _assign_rows(parameter: Parameter, indices: Array, values: Array) -> None:
    """The only kernel that changes an array in place."""
    count, *row_shape = parameter._data.shape
    if values.shape != (*indices.shape, *row_shape):
        raise ValueError(f"cannot assign shape {values.shape} to {indices.size} rows of shape {row_shape}")
    own_array(parameter)[checked_rows(indices, count)] = values


ASSIGN_ROWS = Op(
    "AssignRows",
    Kind.STATE,
    _assign_rows_type,
    _assign_rows,
    effect=Effect.WRITE,
    prepare=lambda parameter, indices, values: [parameter, as_tensor(indices), as_tensor(values)],
    refs=1,
)
