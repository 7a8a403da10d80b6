"""The operations as classes: `ops.Add()(x, y)` is `ops.add(x, y)`."""

from __future__ import annotations

from typing import Any

from msnb.ops import arrays, pointwise, updates
from msnb.ops.primitive import Primitive, operator_class
from msnb.ops.updates import Adam

__all__ = ["Adam", "Add", "AddN", "Assign", "MatMul", "Mul", "ReLU", "Sub", "TensorAdd"]

Add = TensorAdd = operator_class("Add", pointwise.add)
Sub = operator_class("Sub", pointwise.sub)
Mul = operator_class("Mul", pointwise.mul)
AddN = operator_class("AddN", pointwise.addn)
ReLU = operator_class("ReLU", pointwise.relu)
Assign = operator_class("Assign", updates.assign)


class MatMul(Primitive):
    def __init__(self, transpose_a: bool = False, transpose_b: bool = False) -> None:
        super().__init__()
        self.transpose_a, self.transpose_b = transpose_a, transpose_b

    def __call__(self, a: Any, b: Any) -> Any:
        return arrays.matmul(a.T if self.transpose_a else a, b.T if self.transpose_b else b)
