"""Common subexpression elimination: a pure node that repeats an earlier one is replaced by it."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from msnb.core.record import Trait, has_trait
from msnb.ir.builder import Rewriter
from msnb.ir.graph import Const, Graph, Node, Region, Value
from msnb.primitives import OPS

COMPARED_BYTES = 1024
"""Larger constants count as equal only if they are the same array."""


def merge_common_subexpressions(graph: Graph) -> Graph:
    return _Merger().run(graph)


def value_key(value: Value) -> Hashable:
    """Equal for values that are sure to be equal. Constants go by their bits, so 0.0 is not -0.0."""
    if type(value) is not Const:
        return value
    data = value.data
    if isinstance(data, np.ndarray | np.generic):
        return value.type, data.tobytes() if data.nbytes <= COMPARED_BYTES else id(data)
    return value.type, repr(data) if isinstance(data, float | complex) else data


class _Merger(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.seen: dict[Hashable, Node] = {}
        self.strategies: dict[int | None, Hashable] = {}  # by uid

    def rewrite_region(self, region: Region) -> Region:
        """What a region computes is not there after it, so it is forgotten."""
        known = len(self.seen)
        new = super().rewrite_region(region)
        while len(self.seen) > known:
            self.seen.popitem()
        return new

    def visit(self, node: Node) -> None:
        # Nodes that are to be split differently stay apart, and so do their backward nodes.
        if strategy := node.strategy or self.strategies.get(node.forward):
            self.strategies[node.uid] = strategy
        if node.op not in OPS or OPS[node.op].effect:
            self.keep(node)
            return
        operands, is_unordered = map(value_key, node.inputs), has_trait(node, Trait.COMMUTATIVE)
        # repr keeps 1, 1.0 and True apart, and the attributes themselves keep functions apart.
        attrs = tuple(node.attrs.items())
        key = node.op, frozenset(operands) if is_unordered else tuple(operands), attrs, repr(attrs)
        twin = self.seen.setdefault((key, strategy), node)
        if twin is node:
            self.add(node)
        else:
            self.merge(node, twin)
