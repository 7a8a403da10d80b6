"""A function that a transform works on, compiled as a graph of its own in the middle of a compilation."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msnb.backends.stages import Derivative, Role, Stage, Step, run_passes
from msnb.compiler.pipeline import PARSE, passes_of
from msnb.core import dispatch
from msnb.frontend.paths.trace import Trace
from msnb.frontend.program import outline
from msnb.ir.graph import Graph, Value


class Callee:
    """`passed` gives the caller's value for each parameter. `graph` is lowered, ready for a pass."""

    def __init__(
        self, trace: Trace, name: str, passed: Mapping[Value, Value], action: Callable[[], Any], fate: str
    ) -> None:
        self.trace, source = trace, trace.source
        parsed, self.join = outline(trace, trace.new_graph_name(name), list(passed), action)
        trace.source = source
        for inner, value in passed.items():
            trace.hold_as(dispatch.wrap(value), inner.name)
        self.inputs = [passed.get(param, param) for param in parsed.params]
        self.steps = [
            Step(dataclasses.replace(PARSE, summary=f"The function that is being {fate}."), parsed),
            *run_passes(parsed, passes_of(Role.LOWER)),
        ]
        self.graph = self.steps[-1].graph

    def show(self, stage: Stage, transformed: Graph, derivative: Derivative | None = None) -> None:
        """Keep the steps, to be shown among the stages of the whole compilation."""
        named = [
            dataclasses.replace(step, suffix=self.graph.name, is_callee=True)
            for step in self.steps
            if step.changed
        ]
        self.trace.side_stages += [
            *named,
            Step(stage, transformed, self.graph, is_callee=True, derivative=derivative),
        ]

    def call(self, graph: Graph, inputs: Sequence[Value]) -> tuple[Value, ...]:
        self.trace.graphs.update(
            {**graph.functions, graph.name: Graph(graph.name, graph.body, graph.result_types)}
        )
        inputs = [*inputs, *graph.params[len(inputs) :]]
        outputs = map(Value, graph.result_types, graph.result_names)
        return self.trace.add(self.trace.node("call", inputs, outputs, {"graph": graph.name}))
