"""The two primitives that touch a Parameter. Every other update is written with them."""

from __future__ import annotations

from typing import Any

import numpy as np

from msnb.ir.signatures import Effect
from msnb.ir.types import RefType, TensorType
from msnb.primitives import dtypes, promotion, tape
from msnb.primitives.data import unboxed
from msnb.primitives.errors import DtypeError, ShapeError
from msnb.primitives.operands import Opaque
from msnb.primitives.parameter import Parameter
from msnb.primitives.record import Kind, Op, each
from msnb.primitives.shapes import RESHAPE
from msnb.primitives.tensor import Tensor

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
