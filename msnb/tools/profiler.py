"""`%graph_profile`: the time that each node, line and layer takes on the evaluator, and the memory's peak."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from msnb.compiler.compilation import Compilation
from msnb.ir.display import display
from msnb.ir.graph import Graph, Node
from msnb.ir.source import Span
from msnb.tools.calls import Call
from msnb.tools.memory import Memory, measure_memory
from msnb.tools.replay import Replay, Watcher, runs_once
from msnb.tools.wording import duration_text, size_text, table

LINES_SHOWN = 10
RUNS = 3


@dataclass
class Cost:
    node: Node  # of a line's nodes, the costliest
    seconds: float = 0
    bytes: int = 0  # of what it made, those that are alive at the peak
    runs: int = 0
    layer: str = ""  # the path of the innermost Cell, and its class
    source: Span | None = None  # None if no line of the user's led to it


class _Timer(Watcher):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.costs: dict[int, Cost] = {}

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        start = time.perf_counter()
        results = super().apply(node, operands)
        seconds = time.perf_counter() - start
        cost = self.costs.setdefault(node.uid, Cost(node))
        cost.seconds, cost.runs = cost.seconds + seconds, cost.runs + 1
        return results


def time_nodes(replay: Replay) -> dict[int, Cost]:
    """By uid. Imports, cold caches and other programs only add time, so each node's best run counts."""
    best: dict[int, Cost] = {}
    for _ in range(RUNS):
        timer = _Timer(replay.compilation.whole_graph)
        replay.run(timer)
        timed = {
            uid: cost for uid, cost in timer.costs.items() if uid not in best or not runs_once(cost.node)
        }
        best |= {uid: cost for uid, cost in timed.items() if cost.seconds <= best.get(uid, cost).seconds}
    return best


@dataclass(frozen=True, repr=False)
class Profile:
    """In a notebook it shows as the graph, coloured by cost."""

    compilation: Compilation
    nodes: dict[int, Cost]  # by uid
    memory: Memory
    measure: str = "seconds"  # or "bytes": what colours the nodes and orders the lines

    def by_memory(self) -> Profile:
        return replace(self, measure="bytes")

    def weight(self, cost: Cost) -> float:
        return float(getattr(cost, self.measure))

    @property
    def lines(self) -> list[Cost]:
        """Each line's total in each layer, costliest first. A gradient counts for its forward line.

        The blocks of a list count together, or a deep model's costliest rows would all say the same.
        """
        totals: dict[object, Cost] = {}
        for cost in sorted(self.nodes.values(), key=self.weight, reverse=True):
            layer = self.memory.tree.cell_of(cost.node)
            key = layer and layer.pattern, cost.node.source.file.name, cost.node.source.line
            total = totals.setdefault(key, replace(cost, seconds=0, bytes=0, runs=0))
            if layer and total.layer != cost.layer:
                total.layer = layer.pattern
            total.seconds += cost.seconds
            total.bytes += cost.bytes
            total.runs += cost.runs
        return sorted(totals.values(), key=self.weight, reverse=True)

    def __repr__(self) -> str:
        rows = [("time", "at the peak", "layer", "line")]
        for cost in self.lines[:LINES_SHOWN]:
            line = f"{cost.source}: {cost.source.line_text.strip()}" if cost.source else ""
            rows.append((duration_text(cost.seconds), size_text(cost.bytes), cost.layer, line))
        memory = repr(self.memory) if self.measure == "bytes" else self.memory.headline
        return "\n".join([*table(rows, ">><<"), memory])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return display().mimebundle(self)


def graph_profile(function: Any, /, *args: Any, **kwargs: Any) -> Profile:
    """Time each node of `function(*args, **kwargs)` and find its peak, on copies of its Parameters."""
    replay = Replay.of(Call.of(function, *args, **kwargs))
    costs, memory, tree = time_nodes(replay), measure_memory(replay), replay.tree
    for uid, cost in costs.items():
        cost.bytes, cost.source = memory.made_by.get(uid, 0), tree.line_of(cost.node)
        cost.layer = str(tree.cell_of(cost.node) or "")
    return Profile(replay.compilation, costs, memory)
