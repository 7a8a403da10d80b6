"""The ways in which a primitive prepares its operands. Each conversion is a `cast` node of its own."""

from __future__ import annotations

from typing import Any

import numpy as np

from msnb.core.errors import DtypeError
from msnb.core.operands import Number, Opaque, kind_of
from msnb.core.registry import OPS
from msnb.core.row_tensor import RowTensor
from msnb.core.tensor import Tensor, as_tensor
from msnb.ir import dtypes


def is_number(operand: Any) -> bool:
    return isinstance(operand, int | float | Number)


def converted(operand: Any, dtype: dtypes.NumpyDtype) -> Tensor:
    """A tensor or a number as a tensor of `dtype`."""
    if isinstance(operand, int | float):
        return Tensor._of(np.array(operand, dtype))
    if isinstance(operand, Tensor) and operand._tensor_type.dtype == dtype:
        return operand
    result: Tensor = OPS["cast"](operand, dtype=dtype.name)
    return result


def common_dtype(*operands: Any) -> dtypes.NumpyDtype:
    for index, operand in enumerate(operands):
        if isinstance(operand, RowTensor):
            raise DtypeError(f"this operation needs a dense tensor, not {{{index}}}", "Use `.to_dense()`.")
    tensors = [operand._tensor_type.dtype for operand in operands if isinstance(operand, Tensor)]
    return dtypes.promote(tensors, [kind_of(operand) for operand in operands if is_number(operand)])


def unchanged(*operands: Any) -> list[Any]:
    return list(operands)


def first_as_tensor(first: Any, *rest: Any) -> list[Any]:
    """For a primitive of one tensor, whose other operands are sizes or indices."""
    return [as_tensor(first), *rest]


def common(*operands: Any) -> list[Any]:
    """All as tensors of one dtype."""
    typed = [Tensor(operand) if isinstance(operand, Opaque) else operand for operand in operands]
    dtype = common_dtype(*typed)
    return [converted(operand, dtype) for operand in typed]


def floating(*operands: Any) -> list[Any]:
    """All as tensors of one floating-point dtype."""
    return common(*operands, 0.0)[:-1]


def boolean(*operands: Any) -> list[Any]:
    return [converted(as_tensor(operand), dtypes.bool_.dtype) for operand in operands]
