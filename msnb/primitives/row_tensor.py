"""RowTensor: a tensor that is zero but for some rows, as the gradient of a table lookup is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msnb.ir.types import RowType
from msnb.primitives import dtypes
from msnb.primitives.operands import Operand
from msnb.primitives.registry import OPS


class RowTensor(Operand):
    """Row `indices[i]` of a tensor of `shape` is `values[i]`. Rows given twice add up."""

    __slots__ = ()

    def __init__(self, indices: Any, values: Any, shape: Sequence[int]) -> None:
        self._data = OPS["make_rows"](indices, values, shape=tuple(shape))._data

    @property
    def _row_type(self) -> RowType:
        type_ = self._type
        assert isinstance(type_, RowType)
        return type_

    @property
    def indices(self) -> Any:
        return OPS["row_indices"](self)

    @property
    def values(self) -> Any:
        return OPS["row_values"](self)

    @property
    def dense_shape(self) -> tuple[Any, ...]:
        return self._row_type.shape

    @property
    def dtype(self) -> dtypes.DType:
        return dtypes.from_numpy(self._row_type.values.dtype)

    def to_dense(self) -> Any:
        return OPS["rows_to_dense"](self)

    def __repr__(self) -> str:
        return f"RowTensor(indices={self.indices}, values={self.values}, dense_shape={self.dense_shape})"
