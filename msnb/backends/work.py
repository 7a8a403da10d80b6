"""How much work a graph is: to run on NumPy, and to compile. The tiers switch by this, and not by the clock.

The unit is about a nanosecond of an ordinary machine. Only the ratios matter.
"""

from __future__ import annotations

from dataclasses import dataclass

from msnb.backends.nodes import only_orders, static_bytes
from msnb.core.record import flops, is_view
from msnb.ir.graph import Graph, Node, Region

ONE_OPERATION = 1000
"""What NumPy takes for any operation, however small."""

BYTES_PER_UNIT, FLOPS_PER_UNIT = 8, 64

COMPILING_A_GRAPH, COMPILING_A_NODE = 50_000_000, 400_000


@dataclass
class Meter:
    """Generated code adds to it as it goes, since only a run tells how often a loop goes round."""

    work: int = 0


def work_of(region: Region) -> int:
    """Of going through it once, without the branches, loops and calls in it."""
    return sum(map(_work, region.nodes))


def _work(node: Node) -> int:
    if node.op == "fused":
        return work_of(node.regions[0])
    if node.regions or only_orders(node):
        return 0
    moved = 0 if is_view(node) else sum(static_bytes(each) or 0 for each in (*node.operands, *node.outputs))
    return ONE_OPERATION + moved // BYTES_PER_UNIT + flops(node) // FLOPS_PER_UNIT


def work_of_compiling(graph: Graph) -> int:
    return COMPILING_A_GRAPH + COMPILING_A_NODE * len(graph.nodes())
