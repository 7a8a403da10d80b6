"""RowTensor: a tensor that is zero but for some rows, as the gradient of a table lookup is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msnb.core.operands import Number, Operand
from msnb.core.registry import OPS
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.types import RowType


class RowTensor(Operand):
    """Row `indices[i]` of a tensor of `shape` is `values[i]`. Rows given twice add up."""

    __slots__ = ()
    __array_priority__ = 100  # so that `array * rows` comes to our `__rmul__`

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

    shape = dense_shape

    @property
    def dtype(self) -> dtypes.DType:
        return dtypes.from_numpy(self._row_type.values.dtype)

    def to_dense(self) -> Any:
        return OPS["rows_to_dense"](self)

    def coalesce(self) -> RowTensor:
        """The same tensor with each row given once, in order."""
        merged: RowTensor = OPS["merge_rows"](self)
        return merged

    def with_values(self, values: Any) -> RowTensor:
        return RowTensor(self.indices, values, self.dense_shape)

    def astype(self, dtype: Any) -> RowTensor:
        return self.with_values(Tensor(self.values, dtype))

    # Arithmetic that leaves the other rows zero gives rows. A sum with a Tensor is a Tensor.

    def __add__(self, other: Any) -> Any:
        from msnb.core.gradients import add_gradients

        if isinstance(other, RowTensor) and other.dense_shape != self.dense_shape:
            raise ValueError(f"cannot add RowTensors of shapes {self.dense_shape} and {other.dense_shape}")
        return add_gradients(self, other)

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> RowTensor:
        return self.with_values(-self.values)

    def __mul__(self, factor: Any) -> RowTensor:
        return self.with_values(self.values * self._for_any_row(factor))

    def __truediv__(self, divisor: Any) -> RowTensor:
        return self.with_values(self.values / self._for_any_row(divisor))

    __radd__, __rmul__ = __add__, __mul__

    def _for_any_row(self, factor: Any) -> Any:
        """The factor must be the same for every row, since `values` holds only some."""
        shape = (
            () if isinstance(factor, int | float | complex | Number) else Tensor(factor)._tensor_type.shape
        )
        if len(shape) >= len(self.dense_shape) and shape[0] != 1:
            raise TypeError(
                f"a RowTensor can be scaled by a number or by one row, not by a tensor of shape {shape}. "
                "Use `to_dense()` first"
            )
        return factor

    def __repr__(self) -> str:
        return f"RowTensor(indices={self.indices}, values={self.values}, dense_shape={self.dense_shape})"
