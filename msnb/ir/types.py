"""The types of the values in a graph."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

Shape = tuple[int | None, ...]
"""A size for each dimension. `None` is a size that is known only when the graph runs."""


def shape_text(shape: Shape) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


@dataclass(frozen=True, slots=True)
class TensorType:
    dtype: np.dtype[Any]
    shape: Shape

    @property
    def size(self) -> int | None:
        """The number of elements, if it is known."""
        shape: tuple[Any, ...] = self.shape
        return None if None in shape else math.prod(shape)

    def __str__(self) -> str:
        return self.dtype.name + shape_text(self.shape)


@dataclass(frozen=True, slots=True)
class NumberType:
    """A Python number that is known only when the graph runs, such as a loop counter."""

    kind: type

    @property
    def as_tensor(self) -> TensorType:
        """What holds it where there are only tensors: one with no axes, in the dtype that NumPy gives it."""
        return TensorType(np.dtype(self.kind), ())

    def __str__(self) -> str:
        return self.kind.__name__


@dataclass(frozen=True, slots=True)
class RefType:
    """A Parameter: a place that holds a tensor. `Load` reads it and `Assign` writes it."""

    tensor: TensorType

    def __str__(self) -> str:
        return f"ref<{self.tensor}>"


@dataclass(frozen=True, slots=True)
class RowType:
    """A RowTensor: some rows of a tensor of `shape`, whose other rows are zero."""

    indices: TensorType
    values: TensorType
    shape: Shape

    def __str__(self) -> str:
        return f"rows<{self.indices}, {self.values}, {shape_text(self.shape)}>"


@dataclass(frozen=True, slots=True)
class ListType:
    """Tensors or numbers of one type, by position. How many there are is a value of its own."""

    item: TensorType | NumberType

    def __str__(self) -> str:
        return f"list<{self.item}>"


@dataclass(frozen=True, slots=True)
class NamedType:
    """A type that has no parts."""

    name: str

    def __str__(self) -> str:
        return self.name


Type = TensorType | NumberType | RefType | RowType | ListType | NamedType

NUMBER_KINDS = bool, int, float, complex
"""Python's numbers. Each holds those before it."""
BOOL, INT, FLOAT, COMPLEX = map(NumberType, NUMBER_KINDS)
FLAG = TensorType(np.dtype(bool), ())
STACK = NamedType("stack")  # values that the forward pass saves for the backward pass
OBJECT = NamedType("object")  # whatever a Python node returned
U = NamedType("U")  # the token that orders reads and writes of Parameters
IO = NamedType("IO")  # the token that orders prints and Python nodes


def is_token(type_: Type) -> bool:
    return type_ is U or type_ is IO


def as_tensor_type(type_: Type) -> TensorType | None:
    """A Python number is a tensor with no axes, and a Parameter is what it holds. Nothing else is one."""
    if isinstance(type_, NumberType):
        return type_.as_tensor
    return type_.tensor if isinstance(type_, RefType) else type_ if isinstance(type_, TensorType) else None


def common_shape(a: Shape, b: Shape) -> Shape:
    return tuple(m if m == n else None for m, n in zip(a, b, strict=True))


def common_type(a: Type, b: Type) -> Type | None:
    """The narrowest type that holds values of both types, or None if there is none."""
    if a == b:
        return a
    if isinstance(a, TensorType) and isinstance(b, TensorType):
        if a.dtype == b.dtype and len(a.shape) == len(b.shape):
            return TensorType(a.dtype, common_shape(a.shape, b.shape))
    if isinstance(a, RowType) and isinstance(b, RowType) and a.shape == b.shape:
        indices, values = common_type(a.indices, b.indices), common_type(a.values, b.values)
        if isinstance(indices, TensorType) and isinstance(values, TensorType):
            return RowType(indices, values, a.shape)
    return None


def fits(actual: Type, declared: Type) -> bool:
    """Whether every value of type `actual` is also of type `declared`."""
    return actual is declared or actual == declared or common_type(actual, declared) == declared
