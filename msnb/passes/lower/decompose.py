"""Puts the primitives that each composite is written in, in its place."""

from __future__ import annotations

from collections.abc import Callable

from msnb.core.recording import Recorder
from msnb.ir.builder import Rewriter
from msnb.ir.graph import Const, Graph, Node
from msnb.ir.scope import Call, Called
from msnb.primitives import OPS
from msnb.primitives.composites import Composite


def decompose(graph: Graph, stays_whole: Callable[[Node], bool] = lambda node: False) -> Graph:
    """The graph must have no tokens yet. The new nodes keep the composite in their scope."""
    return _Decomposer(stays_whole).run(graph)


class _Decomposer(Rewriter, Recorder):
    def __init__(self, stays_whole: Callable[[Node], bool]) -> None:
        super().__init__()
        self.stays_whole = stays_whole

    def visit(self, node: Node) -> None:
        if not isinstance(op := OPS.get(node.op), Composite) or self.stays_whole(node):
            return self.keep(node)
        self.stand_in_for(node)
        with self.calling(Call(Called.COMPOSITE, node.op, node.op, node.uid, node.source)):
            results = op.record(self, node.inputs, node.attrs)
        for old, new in zip(node.outputs, results):
            if new.name is None and not isinstance(new, Const):
                new.name = old.name
        self.replace(node.outputs, results)
