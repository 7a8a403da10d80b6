"""`Primitive`: the base of the operator classes, such as `ops.MatMul`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Primitive:
    """An operation with its settings. Make one, then call it with tensors."""

    def __init__(self, name: str | None = None) -> None:
        self.name = name or type(self).__name__

    def __repr__(self) -> str:
        return f"Prim[{self.name}]"


def operator_class(name: str, function: Callable[..., Any]) -> type[Primitive]:
    """The class for an operation that has no settings."""

    def call(self: Primitive, *operands: Any) -> Any:
        return function(*operands)

    return type(name, (Primitive,), {"__call__": call, "__doc__": function.__doc__, "__module__": "msnb.ops"})
