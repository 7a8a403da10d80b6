"""Runs a graph of any stage, node by node, through the same primitives as PyNative mode.

So autograd's tape records it just as it does eager code, which gives the gradient pass an independent check.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from msnb.backends.calls import Activation, drive, failure_at, let_go, note_interrupt
from msnb.backends.interface import Backend, Conditions, Job, Run
from msnb.backends.lifetimes import lifetimes_in
from msnb.backends.nodes import optimizer_steps
from msnb.backends.stages import Role, last_step
from msnb.core import recording, tape, undo
from msnb.core.data import unboxed
from msnb.ir.graph import Const, Graph, Node, Region, Value
from msnb.ir.scope import Recomputed
from msnb.primitives import OPS


class Values(dict[Value, Any]):
    """The data of one call of a graph."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph


Leaving = Generator[Activation, Any, tuple[Node, list[Any]]]
"""Runs something, and returns the exit that ended it with the data that the exit carries."""

_ONWARD = Node("yield")


def evaluate(graph: Graph, *args: Any) -> list[Any]:
    """The graph's results for these arguments: NumPy arrays, Python numbers, and Parameters for its refs."""
    return Evaluator(graph).run(args)


class Evaluator:
    """To watch a run or change its order, override `schedule`, `apply`, `ran`, `run_region`, `branch`, ..."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._steps = optimizer_steps(graph)

    def run(self, args: Sequence[Any]) -> list[Any]:
        tokens = [None] * (len(self.graph.params) - len(args))  # they carry order, and no data
        with np.errstate(all="ignore"), recording.using(None):
            try:
                results: list[Any] = drive(self.call(self.graph, [*args, *tokens]))
            except BaseException as error:
                let_go(error)
                raise
        return results

    def schedule(self, region: Region) -> Sequence[Node]:
        return region.nodes

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        """Run a primitive."""
        op = OPS[node.op]
        results = op.run(*operands, **node.attrs)
        return results if op.several else (results,)

    def ran(self, node: Node, values: Values) -> None:
        """Any node has run to its end, and `values` has its results."""

    def call(self, graph: Graph, args: Sequence[Any]) -> Activation:
        _, results = yield from self.run_region(graph.body, args, Values(graph))
        return results

    def run_region(self, region: Region, args: Sequence[Any], values: Values) -> Leaving:
        values.update(zip(region.params, args, strict=True))
        with undo.WholeOrNothing() as step:
            end_of_step = None
            for node in self.schedule(region):
                if node in self._steps:
                    step.begin()
                    end_of_step = self._steps[node]
                try:
                    if node.op in OPS:
                        operands = node.operands if OPS[node.op].effect else node.inputs
                        results = self.apply(node, _data_of(operands, values))
                    else:
                        inputs = _data_of(node.inputs, values)
                        exit, results = yield from self.run_structure(node, inputs, values)
                        if exit.op != "yield":
                            step.end()
                            return exit, results
                    values.update(zip(node.outputs, results))
                    self.ran(node, values)
                except Exception as error:
                    raise failure_at(node, error) from None
                except KeyboardInterrupt as interrupt:
                    note_interrupt(interrupt, node.source)
                    raise
                if node is end_of_step:
                    step.end()
        return region.exit, _data_of(region.exit.inputs, values)

    def run_structure(self, node: Node, inputs: list[Any], values: Values) -> Leaving:
        match node.op:
            case "if":
                return (yield from self.branch(node, 0 if unboxed(inputs[0]) else 1, inputs, values))
            case "loop":
                return (yield from self.loop(node, inputs, values))
            case "block":
                exit, results = yield from self.run_region(node.regions[0], inputs, values)
                return _ONWARD if _names(exit, node) else exit, results
            case "fused":
                return (yield from self.run_region(node.regions[0], (), values))
            case "call":
                return _ONWARD, (yield self.call(self.graph.functions[node.attrs["graph"]], inputs))
            case _:  # UpdateState and Depend, whose results are their first inputs
                return _ONWARD, inputs

    def branch(self, node: Node, arm: int, inputs: list[Any], values: Values) -> Leaving:
        return self.run_region(node.regions[arm], (), values)

    def loop(self, node: Node, variables: list[Any], values: Values) -> Leaving:
        test, body = node.regions
        while True:
            _, (condition, *variables) = yield from self.run_region(test, variables, values)
            if not unboxed(condition):
                return _ONWARD, variables
            exit, variables = yield from self.run_region(body, variables, values)
            if not _names(exit, node):
                return exit, variables
            if exit.op == "break":
                return _ONWARD, variables


def _names(exit: Node, target: Node) -> bool:
    return bool(exit.attrs.get("label") == target.attrs["label"])


def _data_of(operands: Sequence[Value], values: Values) -> list[Any]:
    return [value.data if isinstance(value, Const) else values[value] for value in operands]


class _Freeing(Evaluator):
    """It lets go of values where generated code does. One that watches a run may want to look back."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._dying = {each: lifetimes_in(each).freed_after for each in graph.graphs()}

    def ran(self, node: Node, values: Values) -> None:
        dying = self._dying[values.graph]
        if node in dying:
            values.update(dict.fromkeys(dying[node]))
        for region in node.regions:
            values.update(dict.fromkeys((*region.params, *dying.get(region.exit, ()))))


class _Recomputing(_Freeing):
    """It tells the open tapes where the graph's calls of `recompute` begin and end."""

    _block: contextlib.ExitStack
    _asked: tuple[Recomputed, ...] = ()

    def run(self, args: Sequence[Any]) -> list[Any]:
        run = copy.copy(self)  # another thread, or the graph's own Python, may call it meanwhile
        with contextlib.ExitStack() as run._block:
            return Evaluator.run(run, args)

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        if (asked := node.scope.recomputed[-1:]) != self._asked:
            self._asked = asked
            self._block.close()
            for each in asked:
                self._block.enter_context(tape.recomputing(each.keeps))
        return super().apply(node, operands)


class Evaluating(Backend):
    def takes(self, conditions: Conditions) -> bool:
        return conditions.jit_level == "O0"

    def compile(self, job: Job, conditions: Conditions) -> Run:
        return _Freeing(job.graph).run


class Taped(Backend):
    def takes(self, conditions: Conditions) -> bool:
        return conditions.is_taped

    def compile(self, job: Job, conditions: Conditions) -> Run:
        """Optimizing drops `stop_gradient` and users' rules, which the tape still has to see."""
        return _Recomputing(last_step(job.steps, Role.ORDER).graph).run
