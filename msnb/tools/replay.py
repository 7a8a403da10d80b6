"""A call that tools can run again and again, always from the same start. Its Python runs only once."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from msnb.backends.evaluator import Evaluator, Leaving, Values
from msnb.backends.lifetimes import lifetimes_in
from msnb.backends.stages import Role, last_step
from msnb.compiler.compilation import Compilation
from msnb.core import dispatch
from msnb.core.parameter import Parameter, array_of, store
from msnb.core.record import effect_of
from msnb.frontend.paths.templates import Parts
from msnb.ir.graph import Const, Graph, Mark, Node, Region, StandsFor, Value
from msnb.ir.signatures import Effect
from msnb.tools.calls import Call
from msnb.tools.layer_tree import LayerTree
from msnb.tools.sandbox import leaving_no_trace

Answers = defaultdict[Hashable, list[Sequence[Any]]]
"""What Python nodes gave, in order. They go by their source, so a call's gradient can have the call's."""


class Replay:
    """An array that is held here is never changed in place, so keeping the start copies no weight."""

    def __init__(self, compilation: Compilation, inputs: Sequence[Any], arrays: Sequence[Any] = ()) -> None:
        """`arrays` are for the Parameters to start with, if not those that they have now."""
        self.compilation, self.parameters = compilation, list(compilation.program.parameters)
        # An input may be the caller's own NumPy array.
        self.inputs = [np.array(each) if isinstance(each, np.ndarray) else each for each in inputs]
        self.arrays = list(arrays or map(array_of, self.parameters))
        self.refs = compilation.whole_graph.params[len(inputs) :][: len(self.parameters)]
        self.result_values = [*map(Value, compilation.program.graph.result_types)]
        self.objects: Sequence[Any] = ()  # the caller's own, of which the result may have some
        self.answers: Answers = defaultdict(list)

    @classmethod
    def of(cls, call: Call) -> Self:
        replay = cls(call.compile(), call.inputs())
        replay.objects = call.objects()
        return replay

    @property
    def as_written(self) -> Graph:
        """The last stage in which nothing is optimized away, and so every layer still has its output."""
        return last_step(self.compilation.steps, Role.ORDER).graph

    @property
    def has_gradient(self) -> bool:
        return any(step.role is Role.GRADIENT for step in self.compilation.steps)

    @functools.cached_property
    def tree(self) -> LayerTree:
        return LayerTree(self.as_written, self.compilation.program.called_at)

    def outline(self) -> Any:
        """The call's result. Each Tensor that the graph computes stands for one of `result_values`."""
        slots = [*map(dispatch.wrap, self.result_values)]
        return self.compilation.program.result.build(Parts(slots, self.objects))

    def copies(self) -> list[Parameter]:
        """Parameters that a run may write."""
        copies = [Parameter(0.0, each.name, each.requires_grad) for each in self.parameters]
        for copy, array in zip(copies, self.arrays):
            store(copy, array)
        return copies

    def run(self, watcher: Watcher, parameters: Sequence[Parameter] = ()) -> list[Any]:
        watcher.answers = self.answers
        with leaving_no_trace(self.compilation.program):
            return watcher.run([*self.inputs, *(parameters or self.copies())])


def runs_once(node: Node) -> bool:
    return bool(effect_of(node) & Effect.OUTPUT)


class Watcher(Evaluator):
    """The base of the tools' evaluators. It lets go of an array where generated code does."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.answers: Answers = defaultdict(list)
        self._asked = Counter[Hashable]()
        self._dying = {each: lifetimes_in(each).freed_after for each in graph.graphs()}

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        """A print, or a call of the user's Python, gives what it gave in the first run."""
        if not runs_once(node):
            return super().apply(node, operands)
        key = node.op, node.source, *(value.type for value in node.outputs)
        answers, turn = self.answers[key], self._asked[key]
        if turn == len(answers):
            answers.append(super().apply(node, operands))
        self._asked[key] += 1
        return answers[turn]

    def ran(self, node: Node, values: Values) -> None:
        for value in self._dying[values.graph].get(node, ()):
            values[value] = None  # an UpdateState still names it


class MarkWatcher(Watcher):
    """Calls `saw` for each value that is a layer's output or a gradient."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        constants = (value for node in graph.nodes() for value in node.inputs if isinstance(value, Const))
        self._constants = dict.fromkeys(value for value in constants if value.marks)
        values = [*graph.params, *self._constants]
        for node in graph.nodes():
            values += [*(value for region in node.regions for value in region.params), *node.outputs]
        # A pass that finds two values equal gives the earlier one the marks of both.
        self._bearers = {mark: value for value in values for mark in value.marks}

    def saw(self, mark: Mark, data: Any) -> None:
        raise NotImplementedError

    def run(self, args: Sequence[Any]) -> list[Any]:
        for constant in self._constants:
            self._look_at(constant, constant.data)
        return super().run(args)

    def run_region(self, region: Region, args: Sequence[Any], values: Values) -> Leaving:
        for value, data in zip(region.params, args):
            self._look_at(value, data)
        return super().run_region(region, args, values)

    def ran(self, node: Node, values: Values) -> None:
        for value in node.outputs:
            self._look_at(value, values.get(value))
        super().ran(node, values)

    def _look_at(self, value: Value, data: Any) -> None:
        for mark in value.marks:
            if self._bearers.get(mark) is value and not isinstance(mark, StandsFor):
                self.saw(mark, data)
