"""Constant folding: runs at compile time what depends on no input, and drops branches that cannot run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.core.data import stored_part
from msnb.core.rules.folding import constant_results
from msnb.ir import dtypes
from msnb.ir.builder import Rewriter
from msnb.ir.graph import Const, Graph, Node


def fold_constants(graph: Graph) -> Graph:
    return Folder().run(graph)


class Folder(Rewriter):
    def visit(self, node: Node) -> None:
        if node.is_branch and type(condition := node.inputs[0]) is Const:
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
    results = constant_results(node, operands) if len(operands) == len(node.inputs) else None
    # The node that makes a NaN or an infinity stays, so that a search for the first one finds its line.
    is_first = (
        results and node.forward is None and _worst(results) > _worst([*operands, *node.attrs.values()])
    )
    return None if is_first else results


def _worst(data: Sequence[Any]) -> int:
    """2 for a NaN, 1 for an infinity, and otherwise 0."""
    arrays = [
        stored_part(np.asarray(each))
        for each in data
        if isinstance(each, np.ndarray | np.generic | float | complex)
    ]
    bad = [each for each in arrays if dtypes.is_inexact(each.dtype) and not np.isfinite(each).all()]
    return max((1 + bool(np.isnan(each).any()) for each in bad), default=0)
