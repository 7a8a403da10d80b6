"""How much arithmetic a primitive does."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from msnb.core.rules.traits import Kind
from msnb.ir.graph import Value
from msnb.ir.types import RefType, Shape, TensorType

Cost = Callable[..., int]
"""`cost(out, *operands, **attrs)` gives FLOPs from shapes. A multiplication and an addition are two."""


def tensor_type(value: Value) -> TensorType | None:
    """The type of a tensor, or of what a Parameter holds."""
    type_ = value.type
    return type_ if type(type_) is TensorType else type_.tensor if type(type_) is RefType else None


def shape_of(value: Value) -> Shape:
    type_ = tensor_type(value)
    return type_.shape if type_ else ()


def elements(shape: Shape) -> int:
    """A size that is known only when the graph runs counts as 1."""
    return math.prod([1 if size is None else size for size in shape])


def free(*shapes: Shape, **attrs: Any) -> int:
    return 0


def one_per_result(out: Shape, *operands: Shape, **attrs: Any) -> int:
    return elements(out)


def one_per_operand(out: Shape, x: Shape, *others: Shape, **attrs: Any) -> int:
    return elements(x)


BY_KIND: dict[Kind, Cost] = {
    Kind.ELEMENTWISE: one_per_result,
    Kind.REDUCTION: one_per_operand,
    Kind.ALONG_AXIS: one_per_result,
    Kind.MATRICES: lambda out, a, *others, **attrs: elements(a) * min(size or 1 for size in a[-2:]),
}
"""The other Kinds only move data about, unless the record says otherwise."""
