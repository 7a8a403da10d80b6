"""`%graph_profile`: what each node and each source line costs on the evaluator."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from msnb.backends.evaluator import Evaluator
from msnb.backends.nan_check import numbers_in
from msnb.compiler.compilation import Compilation
from msnb.core.record import Kind, kind_of_node
from msnb.ir.display import display
from msnb.ir.graph import Graph, Node
from msnb.ir.types import IO
from msnb.tools.calls import Call
from msnb.tools.sandbox import copies_of, leaving_no_trace

LINES_SHOWN = 10
RUNS = 3


@dataclass
class Cost:
    node: Node  # of a line's nodes, the costliest
    seconds: float = 0
    bytes: int = 0  # of the arrays that it made, over all its runs
    runs: int = 0


class _Timer(Evaluator):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.costs: dict[int, Cost] = {}

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        start = time.perf_counter()
        results = super().apply(node, operands)
        seconds = time.perf_counter() - start
        cost = self.costs.setdefault(node.uid, Cost(node))
        cost.seconds, cost.runs = cost.seconds + seconds, cost.runs + 1
        given = [array for array in map(numbers_in, operands) if array is not None]
        made = () if kind_of_node(node) is Kind.STACK else results  # a stack only hands back what it saved
        for array in map(numbers_in, made):
            if array is not None and not any(np.may_share_memory(array, other) for other in given):
                cost.bytes += array.nbytes
        return results


def duration_text(seconds: float) -> str:
    unit, scale = next((pair for pair in (("s", 1), ("ms", 1e-3)) if seconds >= pair[1]), ("µs", 1e-6))
    return f"{seconds / scale:.{int(seconds < 100 * scale)}f} {unit}"


def size_text(count: int) -> str:
    units = (("GB", 1e9), ("MB", 1e6), ("kB", 1e3))
    return next((f"{count / scale:.1f} {unit}" for unit, scale in units if count >= scale), f"{count} B")


@dataclass(frozen=True, repr=False)
class Profile:
    """In a notebook it shows as the graph, coloured by cost."""

    compilation: Compilation
    nodes: dict[int, Cost]  # by uid
    measure: str = "seconds"  # or "bytes": what colours the nodes and orders the lines

    def by_memory(self) -> Profile:
        return replace(self, measure="bytes")

    def weight(self, cost: Cost) -> float:
        return float(getattr(cost, self.measure))

    @property
    def lines(self) -> list[Cost]:
        """Each source line's total, costliest first. A gradient counts for its forward line."""
        totals: dict[Any, Cost] = {}
        for cost in sorted(self.nodes.values(), key=self.weight, reverse=True):
            total = totals.setdefault((cost.node.source.file.name, cost.node.source.line), Cost(cost.node))
            total.seconds += cost.seconds
            total.bytes += cost.bytes
            total.runs += cost.runs
        return sorted(totals.values(), key=self.weight, reverse=True)

    def __repr__(self) -> str:
        rows = [
            f"{duration_text(cost.seconds):>10} {size_text(cost.bytes):>10}  "
            f"{cost.node.source}: {cost.node.source.line_text.strip()}"
            for cost in self.lines[:LINES_SHOWN]
        ]
        return "\n".join([f"{'time':>10} {'memory':>10}  line", *rows])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return display().mimebundle(self)


def graph_profile(function: Any, /, *args: Any, **kwargs: Any) -> Profile:
    """Time each node of the call `function(*args, **kwargs)`, on copies of its Parameters."""
    call = Call.of(function, *args, **kwargs)
    compilation = call.compile()
    # Imports, cold caches and other programs only add time, so each node's best run counts.
    has_output = any(value.type is IO for value in compilation.whole_graph.params)  # it must not be repeated
    best: dict[int, Cost] = {}
    for _ in range(1 if has_output else RUNS):
        timer = _Timer(compilation.whole_graph)
        with leaving_no_trace(compilation.program):
            timer.run([*call.inputs(), *copies_of(compilation.program.parameters)])
        best |= {
            uid: cost for uid, cost in timer.costs.items() if cost.seconds <= best.get(uid, cost).seconds
        }
    return Profile(compilation, best)
