"""Autograd's tape, as PyNative mode and the evaluator use it.

Autograd puts each differentiated value in a Box, and its `primitive` wrapper links the Boxes into a graph.
The walk back along that graph is ours, because autograd's own refuses integers and makes rows dense.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from autograd.core import VJPNode, defvjp_argnums
from autograd.tracer import Box, new_box, primitive
from autograd.util import toposort

from msnb.core.data import Rows
from msnb.ir.graph import tick

_open_tapes: ContextVar[tuple[Tape, ...]] = ContextVar("tapes", default=())
open_tapes: Callable[[], tuple[Tape, ...]] = _open_tapes.get


class Several(tuple[Any, ...]):
    """The results of a primitive that has more than one. Its gradient is a dict, by position."""


class _PartsBox(Box):  # type: ignore[misc]
    __slots__ = ()


_PartsBox.register(Rows)
_PartsBox.register(Several)


def register(kernel: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """The kernel as an autograd primitive. `backward(wanted, g, out, operands, attrs)` is its rule."""
    taped: Callable[..., Any] = primitive(kernel)
    defvjp_argnums(
        taped, lambda wanted, out, operands, attrs: lambda g: backward(wanted, g, out, operands, attrs)
    )
    return taped


pick = register(lambda several, index: several[index], lambda _, g, out, operands, attrs: [{operands[1]: g}])


def live(data: Any) -> Any:
    """The data without the Boxes of tapes that have been closed, which a saved result may still wear."""
    while isinstance(data, Box) and not any(tape.level == data._trace for tape in open_tapes()):
        data = data._value
    return data


class Tape:
    """One level of differentiation. Tapes nest, which gives derivatives of any order."""

    def __init__(self) -> None:
        self.level = tick()  # autograd takes the higher level to be the inner one
        self.parameter_roots: dict[int, VJPNode] = {}

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        token = _open_tapes.set((*open_tapes(), self))
        try:
            yield
        finally:
            _open_tapes.reset(token)

    def watch(self, data: Any) -> tuple[Any, VJPNode]:
        root = VJPNode.new_root()
        return new_box(live(data), self.level, root), root

    def watch_parameter(self, parameter: object) -> VJPNode:
        """Every read of a Parameter leads back to one root, so its gradient is the sum over its reads."""
        return self.parameter_roots.setdefault(id(parameter), VJPNode.new_root())

    def node_of(self, data: Any) -> VJPNode | None:
        """Where the data is on this tape, if it is. Ask while the tape records."""
        data = live(data)
        return data._node if isinstance(data, Box) and data._trace == self.level else None


def linked(parameter: object, data: Any) -> Any:
    """A Parameter's data as a read of it gives it: on each tape that watches the Parameter."""
    for tape in open_tapes():
        if (root := tape.parameter_roots.get(id(parameter))) is not None:
            data = new_box(data, tape.level, root)
    return data


def backpropagate(seeds: Sequence[tuple[VJPNode, Any]], add: Callable[[Any, Any], Any]) -> dict[VJPNode, Any]:
    """The gradient at each root that the seeds reach."""
    end = VJPNode.new_root()
    end.parents = [node for node, _ in seeds]
    end.vjp = lambda _: [gradient for _, gradient in seeds]
    gradients: dict[VJPNode, Any] = {end: True}
    for node in toposort(end):
        if node.parents and (gradient := gradients.pop(node, None)) is not None:
            for parent, part in zip(node.parents, node.vjp(gradient)):
                gradients[parent] = _sum(gradients.get(parent), part, add)
    return gradients


def _sum(a: Any, b: Any, add: Callable[[Any, Any], Any]) -> Any:
    if a is None or b is None:
        return b if a is None else a
    if isinstance(a, dict):
        return {index: _sum(a.get(index), b.get(index), add) for index in a | b}
    return add(a, b)
