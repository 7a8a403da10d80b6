"""Constant folding: runs at compile time what depends on no input, and drops branches that cannot run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msnb.core.constants import constant_results
from msnb.ir.builder import Rewriter
from msnb.ir.graph import Const, Graph, Node


def fold_constants(graph: Graph) -> Graph:
    return Folder().run(graph)


class Folder(Rewriter):
    def visit(self, node: Node) -> None:
        if node.op == "if" and type(condition := node.inputs[0]) is Const:
            self.splice(node.regions[0 if condition.data else 1], node.outputs)
        elif (results := _results(node)) is not None:
            self.replace(
                node.outputs, [Const(data, name=value.name) for data, value in zip(results, node.outputs)]
            )
        else:
            self.visit_unfolded(node)

    def visit_unfolded(self, node: Node) -> None:
        self.keep(node)


def _results(node: Node) -> Sequence[Any] | None:
    operands = [value.data for value in node.inputs if type(value) is Const]
    return constant_results(node, operands) if len(operands) == len(node.inputs) else None
