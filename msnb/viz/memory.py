"""What the Memory tab is sent. It is drawn by extension/static/memory.js."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from msnb.backends.stages import Role, Step, last_step
from msnb.ir.errors import RunError
from msnb.ir.graph import Node
from msnb.ir.source import Span
from msnb.primitives import Parameter
from msnb.tools.layer_tree import LayerTree
from msnb.tools.memory import Accountant, Memory, graph_that_runs, layers_text
from msnb.tools.replay import runs_once
from msnb.tools.sandbox import copies_of
from msnb.tools.wording import size_text
from msnb.viz.scenes import Json
from msnb.viz.trials import MAX_STEPS, TrialError

POINTS, REASONS = 240, 30
_INSTEAD = "`%graph_profile --memory` will run it."


class _Trial(Accountant):
    """A click must print nothing, change nothing, and come to an end."""

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        if len(self.order) > MAX_STEPS:
            raise TrialError(f"The run was stopped after {MAX_STEPS:,} steps. {_INSTEAD}")
        return [None] if node.op == "print" else super().apply(node, operands)


def memory_on(
    steps: Sequence[Step], called_at: Span, inputs: Sequence[Any], parameters: Sequence[Parameter]
) -> Memory:
    graph = graph_that_runs(steps)
    if any(runs_once(node) and node.op not in ("print", "raise") for node in graph.nodes()):
        raise TrialError(f"This graph calls Python, which could change things. {_INSTEAD}")
    trial = _Trial(graph, inputs, copies_of(parameters))
    try:
        results = trial.run([*inputs, *trial.parameters])
    except RunError as error:
        raise TrialError(
            error.args[0] if isinstance(error, TrialError) else f"The run failed: {error.headline}"
        ) from None
    return trial.report(results, LayerTree(last_step(steps, Role.ORDER).graph, called_at))


def memory_data(memory: Memory) -> Json:
    """A long schedule is cut into stretches, and each is shown by its worst moment. So the peak is there."""
    live, count = memory.live, len(memory.schedule)
    edges = sorted({count * index // POINTS for index in range(POINTS + 1)})
    shown = [max(range(start, end), key=live.__getitem__) for start, end in itertools.pairwise(edges)]
    points = [
        {
            "step": step,
            "uid": (node := memory.schedule[step]).uid,
            "op": node.op,
            "backward": node.forward is not None,
            "where": memory.tree.place_of(node),
            "bytes": [sizes[step] for sizes in memory.by_kind.values()],
            "total": size_text(live[step]),
        }
        for step in shown
    ]
    held = [
        {
            "why": each.why,
            "kind": [*memory.by_kind].index(each.kind),
            "size": size_text(each.bytes),
            "share": each.bytes / (memory.peak or 1),
            "arrays": f"{each.arrays:,}",
            "layers": layers_text(each.layers),
            "line": each.line,
            "uid": each.node and each.node.uid,
        }
        for each in memory.held[:REASONS]
    ]
    rest = memory.held[REASONS:]
    return {
        "headline": memory.headline,
        "kinds": [*memory.by_kind],
        "peak": memory.peak,
        "ticks": [size_text(memory.peak), size_text(memory.peak // 2)],
        "count": count,
        "points": points,
        "held": held,
        "rest": f"and {size_text(sum(each.bytes for each in rest))} for {len(rest)} more reasons"
        if rest
        else "",
    }
