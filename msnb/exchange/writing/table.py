"""The lowering of each operation that ONNX can hold."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import TypeAlias, TypeVar

from msnb.exchange.writing.writer import Wire
from msnb.ir.graph import Node, Value

Parts: TypeAlias = Wire | tuple[Wire, Wire]
"""What stands for one value. A RowTensor, a stack and a list each take two of ONNX's."""

Lowering: TypeAlias = Callable[..., Parts | list[Parts]]
"""`lowering(out, node, *operands, **attrs)`. A constant Python number is given as it is, and so is None."""

LOWERINGS: dict[str, Lowering] = {}
CONDITIONS: dict[str, Callable[..., bool]] = {}
"""For a composite: `condition(node, **attrs)` says whether ONNX's operator means the same."""

L = TypeVar("L", bound=Lowering)


class NotInOnnxError(Exception):
    """A lowering cannot take this node. The translator adds the line."""


def lowers(*names: str, whole_if: Callable[..., bool] | None = None) -> Callable[[L], L]:
    def register(lowering: L) -> L:
        LOWERINGS.update(dict.fromkeys(names, lowering))
        CONDITIONS.update(dict.fromkeys(names, whole_if) if whole_if else {})
        return lowering

    return register


def stays_whole(node: Node, used: Container[Value]) -> bool:
    """ONNX's operators give a composite's first result, so it stays one node if no other is wanted."""
    if node.op not in CONDITIONS or any(value in used for value in node.outputs[1:]):
        return False
    return CONDITIONS[node.op](node, **node.attrs)
