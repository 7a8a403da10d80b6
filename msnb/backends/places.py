"""Where a run is: in which arm of each branch, and in which pass of each loop, as the user would count."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msnb.backends.evaluator import Evaluator, Leaving, Values
from msnb.ir.graph import REGION_NAMES, Graph, Node, Region, Value
from msnb.ir.source import Span


@dataclass(frozen=True)
class InArm:
    """The arm of a branch that a run is in."""

    node: Node
    arm: int  # 0 for `then`

    @property
    def name(self) -> str:
        return REGION_NAMES["if"][self.arm]

    def __str__(self) -> str:
        return f"the {self.name} branch of line {self.node.source.line}"


@dataclass(frozen=True)
class InPass:
    """The pass of a loop that a run is in."""

    node: Node | None  # None if the compiler unrolled this pass
    loop: Span
    iteration: int  # from 1. A backward loop has that of the forward pass that it undoes
    is_test: bool = False  # the pass is over, and the loop's condition is being worked out
    variables: tuple[tuple[str, float], ...] = ()  # of an unrolled pass, which are constants in the graph

    def __str__(self) -> str:
        text = f"iteration {self.iteration}"
        if self.is_test:
            text = f"the test after {text}" if self.iteration else "the first test"
        values = ", ".join(f"{name} = {value:g}" for name, value in self.variables)
        return f"{text} of the loop at line {self.loop.line}" + (f" ({values})" if values else "")


Inside = InArm | InPass


def with_unrolled(inside: Sequence[Inside], node: Node) -> tuple[Inside, ...]:
    """All that a node is in, from the outermost in: what the graph has, and the passes that its scope has."""
    places: list[Inside] = []
    known = 0
    for place in (*inside, None):
        iterations = (place.node if place and place.node else node).scope.iterations
        places += [
            InPass(None, each.loop, each.number, variables=each.variables)
            for each in iterations[known:]
            if not each.is_rest
        ]
        known = max(known, len(iterations))
        places += [place] if place else []
    return tuple(places)


@dataclass
class _OpenLoop:
    node: Node
    unrolled: int  # the passes that came before the node
    undoes: int | None  # of a backward loop: how many passes the forward one made
    tests: int = 0

    def place(self, is_test: bool) -> InPass:
        """A backward loop runs the forward one's regions in the opposite order."""
        count = self.tests - is_test if self.undoes is None else self.undoes - self.tests + 1
        return InPass(self.node, self.node.source, self.unrolled + count, is_test)


class PlacingEvaluator(Evaluator):
    def __init__(self, graph: Graph, earlier: Sequence[Graph] = ()) -> None:
        """`earlier` stages may have forward nodes that `graph` no longer needs."""
        super().__init__(graph)
        self._stages = [*earlier, graph]
        self.inside: tuple[Inside, ...] = ()  # the graph's own branches and loops
        self._loops: list[_OpenLoop] = []

    @functools.cached_property
    def nodes(self) -> Mapping[int | None, Node]:
        """Of every stage, by uid."""
        return {node.uid: node for graph in self._stages for node in graph.nodes()}

    def entered(self, node: Node, values: Sequence[Value], data: Sequence[Any]) -> None:
        """The last of `inside` begins: an arm, with its condition, or a loop's body, with its variables."""

    def branch(self, node: Node, arm: int, inputs: list[Any], values: Values) -> Leaving:
        self.inside += (InArm(node, arm),)
        self.entered(node, node.inputs, inputs)
        leaving = yield from super().branch(node, arm, inputs, values)
        self.inside = self.inside[:-1]
        return leaving

    def loop(self, node: Node, variables: list[Any], values: Values) -> Leaving:
        rest = [each for each in node.scope.iterations[-1:] if each.is_rest and each.loop == node.source]
        undoes = _saved_passes(node, variables) if self._runs_backwards(node) else None
        self._loops.append(_OpenLoop(node, rest[0].number - 1 if rest else 0, undoes))
        self.inside += (self._loops[-1].place(False),)
        leaving = yield from super().loop(node, variables, values)
        self._loops.pop()
        self.inside = self.inside[:-1]
        return leaving

    def run_region(self, region: Region, args: Sequence[Any], values: Values) -> Leaving:
        if self._loops and region in (loop := self._loops[-1]).node.regions:
            is_test = region is loop.node.regions[0]
            loop.tests += is_test
            self.inside = (*self.inside[:-1], loop.place(is_test))
            if not is_test:
                self.entered(loop.node, region.params, args)
        return super().run_region(region, args, values)

    def _runs_backwards(self, loop: Node | None) -> bool:
        if loop is None or _stack_test(loop) is None:
            return False
        return not self._runs_backwards(self.nodes.get(loop.forward))


def _stack_test(loop: Node) -> Node | None:
    """The node by which a loop goes on for as long as a stack has entries, if it is such a loop."""
    return next((node for test in loop.regions[:1] for node in test.nodes if node.op == "has_items"), None)


def _saved_passes(loop: Node, variables: Sequence[Any]) -> int:
    """A backward loop starts with the last forward pass. Its stack says which that was."""
    test, asks = loop.regions[0], _stack_test(loop)
    assert asks is not None
    # If the forward test saved values too, they lie between those of the passes.
    pop = next((node for node in test.nodes if asks.inputs[0] in node.outputs), None)
    stack, depth = dict(zip(test.params, variables)).get((pop or asks).inputs[0]), 0
    while stack:
        stack, depth = stack[0], depth + 1
    return depth // 2 if pop else depth
