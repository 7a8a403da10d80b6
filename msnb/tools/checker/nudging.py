"""Runs a graph in float64 with one value nudged, for finite differences."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from msnb.backends.evaluator import Evaluator
from msnb.backends.nodes import writes
from msnb.core.data import Array
from msnb.core.parameter import array_of, store
from msnb.core.record import Kind, Trait, has_trait
from msnb.ir import dtypes
from msnb.ir.graph import FALSE, Graph, Node, Region
from msnb.primitives import OPS, Parameter
from msnb.tools.checker.rounding import is_float, run_wide, widened

FIRST_RUNS = 16
"""How many runs in a row are kept of a node that has a user's rule."""

Visit = tuple[Node, int]
"""A node, and how many times it has run before."""


class Sample(NamedTuple):
    """One run of a node that has a gradient rule."""

    visit: Visit
    operands: list[Any]
    entries: dict[int, Visit]  # of a mark, by operand: where the code that its rule stands for takes that in


class _Reached(BaseException):
    """Ends a run at a mark, with its results."""


def is_mark(node: Node) -> bool:
    """Whether it has a user's rule and no kernel to check that against: other nodes compute its results."""
    return (op := OPS.get(node.op)) is not None and Trait.IDENTITY | Trait.USERS_GRADIENT in op.traits


def _entries_of_marks(graph: Graph) -> dict[Node, dict[int, Node]]:
    """The code that a `bprop` stands for gets each input through the latest `stop_gradient` of it."""
    stops, marks = defaultdict(list), dict[Node, dict[int, Node]]()
    for node in graph.nodes():
        if has_trait(node, Trait.CUTS):
            stops[node.inputs[0]].append(node)
        elif is_mark(node):
            inputs = reversed([*enumerate(node.inputs[: node.attrs["inputs"]])])
            marks[node] = {index: stops[value].pop() for index, value in inputs if stops[value]}
    claimed = {stop for entries in marks.values() for stop in entries.values()}
    loose = [stop for each in stops.values() for stop in each if stop not in claimed]
    # `vmap` leaves these outside its loop over the rule. They fit no one run of it, and get negative keys.
    for mark in (mark for mark, entries in marks.items() if len(entries) < mark.attrs["inputs"]):
        own = (stop for stop in loose if (stop.source, stop.scope.calls) == (mark.source, mark.scope.calls))
        marks[mark].update({-number: stop for number, stop in enumerate(own, 1)})
    return marks


def _up_to(graph: Graph, of: Collection[int]) -> Graph:
    """Without what follows those results, such as the backward pass and the update of a step of training."""
    body = graph.body
    results = tuple(value if index in of else FALSE for index, value in enumerate(body.exit.inputs))
    count = max((n for n, node in enumerate(body.nodes, 1) if set(results) & set(node.outputs)), default=0)
    shortened = Region(body.params, body.nodes[:count], body.exit.but(inputs=results))
    return Graph(graph.name, shortened, graph.result_types, graph.functions)


def _cuts_gradient(node: Node) -> bool:
    op = OPS[node.op]
    has_floats = any(
        dtypes.is_inexact(getattr(value.type, "dtype", dtypes.float64)) for value in node.outputs
    )
    is_smooth = op.gradient is not None and has_floats and not writes(node, Trait.WHOLE)
    return not is_smooth and op.kind not in (Kind.STACK, Kind.LIST)


class Nudger(Evaluator):
    """What cuts a gradient by design (a comparison, `stop_gradient`, a write, a Python node) is held at the
    value that it had in a first, plain run. But the code that a `bprop` stands for runs free, whatever it is.
    """

    def __init__(
        self,
        graph: Graph,
        args: Sequence[Any],
        of: Collection[int],
        quietly: Callable[[], contextlib.AbstractContextManager[object]],
    ) -> None:
        super().__init__(graph)
        self.args, self._quietly = args, quietly
        self._whole, self._shortened = graph, _up_to(graph, of)
        self.marks = _entries_of_marks(graph)
        self._entries = {stop for stops in self.marks.values() for stop in stops.values()}
        self._cuts = {node for node in graph.nodes() if node.op in OPS and _cuts_gradient(node)}
        self._held = list[Any]()
        self.samples = defaultdict[Node, list[Sample]](list)
        self._replay: Iterator[Any] | None = None
        self.results = self._run_on(self._fresh_args())

    def _fresh_args(self) -> list[Any]:
        return [Parameter(each) if isinstance(each, Parameter) else each for each in self.args]

    def _run_on(
        self, args: list[Any], target: Any = None, nudge: Any = 0, seed: int = 0, end: Visit | None = None
    ) -> list[Any]:
        self._target, self._nudge, self._seed, self._end = target, nudge, seed, end
        self.graph = self._whole if end or self._replay is None else self._shortened
        self._visits, self._open = Counter[Node](), list[Visit]()  # the entries whose marks are still to come
        with self._quietly():
            try:
                return self.run(args)
            except _Reached as reached:
                return [*reached.args]

    def nudging(self, position: int, nudge: Array, seed: int) -> list[Any]:
        """The graph's results at the positions `of`, with one argument nudged."""
        args, self._replay = self._fresh_args(), iter(self._held)
        if isinstance(target := args[position], Parameter):
            store(target, np.asarray(widened(array_of(target)) + nudge))
            return self._run_on(args, target, nudge, seed)
        args[position] = np.asarray(widened(target) + nudge)
        return self._run_on(args, seed=seed)

    def nudging_inside(self, sample: Sample, operand: int, nudge: Array, seed: int) -> list[Any]:
        """The results of the code that a mark's rule stands for, with one of its inputs nudged."""
        self._replay = iter(self._held)
        return self._run_on(self._fresh_args(), sample.entries[operand], nudge, seed, sample.visit)

    def apply(self, node: Node, operands: list[Any]) -> Sequence[Any]:
        visit = node, self._visits[node]
        self._visits[node] += 1
        if node in self._entries:
            self._open.append(visit)
        entries = self._close(node) if node in self.marks else {}
        is_held = node in self._cuts and not self._open
        if self._replay is None:
            results = super().apply(node, operands)
            if is_held:
                self._held.append((operands if OPS[node.op].refs else (), results))
            elif node not in self._cuts:
                self._keep(Sample(visit, operands, entries))
            return results
        if visit == self._end:
            raise _Reached(*operands[node.attrs["inputs"] :])
        if is_held:
            return self._as_before(node, operands, *next(self._replay))
        if isinstance(self._target, tuple) and visit == self._target:
            return [np.asarray(widened(operands[0]) + self._nudge)]
        is_watched = self._end is None or self._open  # the rounding before a mark's inputs is not its own
        return run_wide(node, operands, self._seed if is_watched else 0)

    def _keep(self, sample: Sample) -> None:
        """A node's first runs, then fewer and fewer, and always its last."""
        kept = self.samples[node := sample.visit[0]]
        first = FIRST_RUNS if has_trait(node, Trait.USERS_GRADIENT) else 1
        if kept and (number := kept[-1].visit[1]) >= first and number.bit_count() > 1:
            kept.pop()
        kept.append(sample)

    def _close(self, mark: Node) -> dict[int, Visit]:
        entries = {}
        for index, stop in self.marks[mark].items():
            if waiting := [visit for visit in self._open if visit[0] is stop]:
                entries[index] = waiting[-1]
                self._open.remove(waiting[-1])
        return entries

    def _as_before(
        self, node: Node, operands: list[Any], before: Sequence[Any], results: Any
    ) -> Sequence[Any]:
        """A write happens again. A Parameter's gradient sums all its reads, so later ones are nudged too."""
        if not (writes(node, Trait.WHOLE) or writes(node, Trait.ROWS)):
            return [*results]
        if not is_float(before[-1]):
            return super().apply(node, [operands[0], *before[1:]])
        nudge: Any = self._nudge if operands[0] is self._target else 0
        if writes(node, Trait.ROWS) and operands[0] is self._target:
            nudge = nudge[before[1]]
        return super().apply(node, [operands[0], *before[1:-1], np.asarray(widened(before[-1]) + nudge)])
