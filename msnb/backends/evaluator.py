"""Runs a graph of any stage, node by node, through the same primitives as PyNative mode.

So autograd's tape records it just as it does eager code, which gives the gradient pass an independent check.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from msnb.backends.calls import Activation, drive, failure_at
from msnb.core import recording
from msnb.core.data import unboxed
from msnb.ir.graph import Const, Graph, Node, Region, Value
from msnb.primitives import OPS

Values = dict[Value, Any]
Leaving = Generator[Activation, Any, tuple[Node, list[Any]]]
"""Runs something, and returns the exit that ended it with the data that the exit carries."""

_ONWARD = Node("yield")


def evaluate(graph: Graph, *args: Any) -> list[Any]:
    """The graph's results for these arguments: NumPy arrays, Python numbers, and Parameters for its refs."""
    return Evaluator(graph).run(args)


class Evaluator:
    """To watch a run or change its order, override `schedule`, `apply` or `run_region`."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def run(self, args: Sequence[Any]) -> list[Any]:
        tokens = [None] * (len(self.graph.params) - len(args))  # they carry order, and no data
        with np.errstate(all="ignore"), recording.using(None):
            results: list[Any] = drive(self.call(self.graph, [*args, *tokens]))
        return results

    def schedule(self, region: Region) -> Sequence[Node]:
        return region.nodes

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        """Run a primitive."""
        op = OPS[node.op]
        results = op.run(*operands, **node.attrs)
        return results if op.several else (results,)

    def call(self, graph: Graph, args: Sequence[Any]) -> Activation:
        _, results = yield from self.run_region(graph.body, args, {})
        return results

    def run_region(self, region: Region, args: Sequence[Any], values: Values) -> Leaving:
        values.update(zip(region.params, args, strict=True))
        for node in self.schedule(region):
            try:
                if node.op in OPS:
                    operands = node.operands if OPS[node.op].effect else node.inputs
                    results = self.apply(node, _data_of(operands, values))
                else:
                    exit, results = yield from self.run_structure(node, _data_of(node.inputs, values), values)
                    if exit.op != "yield":
                        return exit, results
            except Exception as error:
                raise failure_at(node, error) from None
            values.update(zip(node.outputs, results))
        return region.exit, _data_of(region.exit.inputs, values)

    def run_structure(self, node: Node, inputs: list[Any], values: Values) -> Leaving:
        if node.op == "if":
            return (yield from self.run_region(node.regions[0 if unboxed(inputs[0]) else 1], (), values))
        if node.op == "fused":
            return (yield from self.run_region(node.regions[0], (), values))
        if node.op == "call":
            return _ONWARD, (yield self.call(self.graph.functions[node.attrs["graph"]], inputs))
        if not node.regions:  # UpdateState and Depend, whose results are their first inputs
            return _ONWARD, inputs
        while True:  # a block is a loop with no test that never continues
            if node.op == "loop":
                _, (condition, *inputs) = yield from self.run_region(node.regions[0], inputs, values)
                if not unboxed(condition):
                    return _ONWARD, inputs
            exit, inputs = yield from self.run_region(node.regions[-1], inputs, values)
            if exit.attrs.get("label") != node.attrs["label"]:
                return exit, inputs
            if exit.op == "break":
                return _ONWARD, inputs


def _data_of(operands: Sequence[Value], values: Values) -> list[Any]:
    return [value.data if isinstance(value, Const) else values[value] for value in operands]
