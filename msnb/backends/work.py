"""How much work a graph is: to run on NumPy, and to compile. The tiers switch by this, and not by the clock.

The unit is about a nanosecond of an ordinary machine. Only the ratios matter.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from msnb.backends.nodes import only_orders, static_bytes
from msnb.core.record import Kind, Trait, flops, has_trait, is_update, is_view, kind_of_node
from msnb.core.rules.costs import elements
from msnb.ir.graph import Graph, Node, Region, Value, once_for_a_graph
from msnb.ir.types import TensorType

ONE_OPERATION = 1000
"""What NumPy takes for any operation, however small."""

BYTES_PER_UNIT, FLOPS_PER_UNIT = 8, 64

PASSES_OF_OTHERS = 8
"""Drawing random numbers, pooling and the like take about as long as so many passes over their memory."""

COMPILING_A_GRAPH, COMPILING_A_NODE = 50_000_000, 400_000
"""These are for an estimate beforehand. The pieces below are counted as they come, and add up to about it."""

IMPORTING, LOADING_LLVM, LINKING = 9_000_000, 20_000_000, 12_000_000
LOWERING_A_NODE, PLANNING_A_STEP, WRITING_A_KERNEL, COMPILING_A_CHARACTER = 25_000, 40_000, 150_000, 300

T = TypeVar("T")

InPieces = Generator[int, None, T]
"""Work that can be put down and taken up again. Before each piece, it yields how much work that will be."""


def all_at_once(pieces: InPieces[T]) -> T:
    try:
        while True:
            next(pieces)
    except StopIteration as end:
        result: T = end.value
        return result


@dataclass
class Meter:
    """Generated code adds to it as it goes, since only a run tells how often a loop goes round."""

    work: int = 0


def work_of(region: Region) -> int:
    """Of going through it once, without the branches, loops and calls in it."""
    return sum(map(_work, region.nodes))


def _work(node: Node) -> int:
    if node.is_fused:
        return work_of(node.regions[0])
    if node.regions or only_orders(node):
        return 0
    moved = sum(static_bytes(value) or 0 for value in _gone_through(node))
    moved *= PASSES_OF_OTHERS if kind_of_node(node) is Kind.OTHER else 1
    return ONE_OPERATION + moved // BYTES_PER_UNIT + flops(node) // FLOPS_PER_UNIT


def _gone_through(node: Node) -> Sequence[Value]:
    if is_view(node) or kind_of_node(node) is Kind.STACK or has_trait(node, Trait.WHOLE | Trait.IDENTITY):
        return ()
    if kind_of_node(node) is Kind.INDEX or has_trait(node, Trait.ROWS):  # only a part of the first operand
        return node.operands[1:] if is_update(node) else (*node.operands[1:], *node.outputs)
    return *node.operands, *node.outputs


def work_of_compiling(nodes: int) -> int:
    return COMPILING_A_GRAPH + COMPILING_A_NODE * nodes


@once_for_a_graph
def work_with_size(graph: Graph) -> tuple[int, int, int]:
    """With unknown sizes: the work of a run, what each unit of size adds to it, and the count of nodes."""
    nodes, for_each = [node for node in graph.nodes() if not node.regions], 0
    for node in nodes:
        types = [each.type for each in _gone_through(node) if isinstance(each.type, TensorType)]
        if rows := [elements(each.shape) * each.dtype.itemsize for each in types if each.size is None]:
            for_each += sum(rows) // BYTES_PER_UNIT + flops(node) // FLOPS_PER_UNIT
    return sum(map(_work, nodes)), for_each, len(nodes)
