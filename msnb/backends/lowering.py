"""What the tables of lowerings have in common. Each back end adds how a lowering is called."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from msnb.ir.graph import Const, Node, Value
from msnb.ir.types import INT, Type, as_tensor_type

SAFE_INT, EXACT_FLOAT = 2.0**62, 2**53
"""Python's integers are held in 64 bits. A result beyond the first may have overflowed, and one beyond the
second loses digits as a float. Either way the call gives up, and Python does the arithmetic."""

Sizes = tuple[int, ...]


class Form(NamedTuple):
    """The array that compiled code holds a value in."""

    dtype: np.dtype[Any]
    shape: Sizes

    @staticmethod
    def of(type_: Type) -> Form:
        """Of a tensor, a Parameter or a Python number. A size that is unknown is 0."""
        tensor = as_tensor_type(type_)
        assert tensor is not None
        return Form(tensor.dtype, tuple(size or 0 for size in tensor.shape))


def always(node: Node) -> bool:
    return True


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]
    applies: Callable[[Node], bool] = always  # a node that it does not apply to stays with NumPy


L = TypeVar("L", bound=Lowering)


class Table(dict[str, L]):
    """By the name of the operation."""

    def register(self, lowerings: Mapping[str, L]) -> None:
        if taken := sorted(self.keys() & lowerings):
            raise ValueError(f"there is already a lowering for {', '.join(taken)}")
        self.update(lowerings)


def is_too_long(value: Value) -> bool:
    """Whether it is a constant integer of Python's that 64 bits cannot hold."""
    return isinstance(value, Const) and value.type == INT and abs(value.data) >= 1 << 63


def has_run_time_bounds(node: Node) -> bool:
    """Whether its subscript has a slice whose length only the run can tell."""
    return any(":" in item and "?" in item for item in node.attrs["key"].split(","))
