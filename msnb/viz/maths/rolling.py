"""Makes a loop again of passes that were unrolled while compiling, so that they read as one recurrence.

The result is only to be read: a value that leaves such a loop is defined both in it and by it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from msnb.core.subscripts import with_integers_as_operands
from msnb.ir.dtypes import FLOATS, INTEGERS
from msnb.ir.graph import Const, Node, Region, Unset, Value
from msnb.ir.scope import Iteration
from msnb.ir.types import BOOL, FLOAT, INT

FEWEST_PASSES = 3

Pass = list[Node]


def rolled(region: Region, depth: int = 0) -> Region:
    """`depth` is the number of unrolled loops around it."""
    return Region(region.params, _rolled(region.nodes, set(region.exit.inputs), depth), region.exit)


def _iteration(node: Node, depth: int) -> Iteration | None:
    iterations = node.scope.iterations
    return iterations[depth] if depth < len(iterations) and not iterations[depth].is_rest else None


def _rolled(nodes: Sequence[Node], needed: set[Value], depth: int) -> list[Node]:
    """From the last node to the first, so that `needed` has the values that later ones use."""
    runs: list[list[tuple[Iteration | None, Pass]]] = []
    for iteration, group in itertools.groupby(nodes, lambda node: _iteration(node, depth)):
        last = runs[-1][-1][0] if runs else None
        if not (last and iteration and last.loop == iteration.loop and last.number + 1 == iteration.number):
            runs.append([])
        runs[-1].append((iteration, list(group)))
    done: list[Node] = []
    for run in reversed(runs):
        later, passes = set(needed), list[Pass]()
        for iteration, own in reversed(run):
            inner = _rolled(own, set(needed), depth + 1) if iteration else [*map(_with_rolled_regions, own)]
            passes.insert(0, inner)
            needed.update(value for node in _flat(own) for value in node.inputs)
        made = [node for each in passes for node in each]
        for skipped in (0, 1):  # the first pass often differs, as when it starts a sum
            if (first := run[0][0]) and len(passes) - skipped >= FEWEST_PASSES:
                if loop := _Roller(passes[skipped:]).loop(later, first):
                    made = [*(passes[0] if skipped else ()), loop]
                    break
        done = made + done
    return done


def _with_rolled_regions(node: Node) -> Node:
    regions = tuple(rolled(region, len(node.scope.iterations)) for region in node.regions)
    return node.but(regions=regions) if regions else node


def _flat(nodes: Sequence[Node]) -> list[Node]:
    return list(Region((), list(nodes)).walk())[:-1]


def _defined(nodes: Sequence[Node]) -> list[Value]:
    return [
        value for node in nodes for value in (*node.outputs, *(p for r in node.regions for p in r.params))
    ]


def _with_numbers_as_operands(node: Node) -> Node:
    """So that `x[0]` and `x[1]` differ only in a constant."""
    if "key" not in node.attrs:
        return node
    count = len(node.inputs) - node.attrs["key"].count("?")
    key, indices = with_integers_as_operands(node.attrs["key"], node.inputs[count:])
    inputs = (*node.inputs[:count], *(each if isinstance(each, Value) else Const(each) for each in indices))
    return node.but(inputs=inputs, attrs={**node.attrs, "key": key})


def _looks(node: Node) -> Any:
    attrs = {name: value for name, value in node.attrs.items() if name != "label"}
    return node.op, attrs, len(node.inputs), [value.type for value in node.outputs]


def _are_same(a: Value, b: Value) -> bool:
    return a is b or isinstance(a, Const) and isinstance(b, Const) and np.array_equal(a.data, b.data)


class _Roller:
    """The last pass becomes the body. Each operand in it is compared with that operand in all the passes."""

    def __init__(self, passes: Sequence[Pass]) -> None:
        self.last = passes[-1]
        self.flat = [[*map(_with_numbers_as_operands, _flat(each))] for each in passes]
        self.defined = [*map(_defined, self.flat)]
        self.places = {v: (k, at) for k, each in enumerate(self.defined) for at, v in enumerate(each)}
        self.index = Value(INT)
        self.counted: list[Node] = []  # they compute the constants that change from pass to pass
        self.carried: list[tuple[Value, Value, Value]] = []  # a variable, its first value and its next

    def loop(self, later: set[Value], iteration: Iteration) -> Node | None:
        looks, count = [[*map(_looks, each)] for each in self.flat], len(self.flat)
        leaving = [value for value in self.places if value in later]
        if any(each != looks[0] for each in looks) or any(self.places[v][0] < count - 1 for v in leaving):
            return None
        inputs: list[Value] = []
        for nodes in zip(*self.flat):
            for column in zip(*(node.inputs for node in nodes)):
                if (operand := self.operand(column)) is None:
                    return None
                inputs.append(operand)
        for value in leaving:
            if all(value is not end for _, _, end in self.carried):
                self.carried.append((value.fresh(), Unset(value.type), value))
        step, goes_on = Value(INT), Value(BOOL)
        params, firsts, ends = zip((self.index, Const(0), step), *self.carried)
        nodes_ = [Node("scalar_add", (self.index, Const(1)), (step,)), *self.counted]
        body = Region(params, nodes_ + _with_inputs(self.last, iter(inputs)), Node("continue", ends))
        test = Node("scalar_lt", (self.index, Const(count)), (goes_on,))
        regions = Region(params, [test], Node("yield", (goes_on, *params))), body
        return Node("loop", firsts, ends, {}, regions, iteration.loop, self.last[0].scope)

    def operand(self, column: Sequence[Value]) -> Value | None:
        first, last = column[0], column[-1]
        places = [self.places.get(value) for value in column]
        if not any(places):
            return last if all(_are_same(value, last) for value in column) else self.counter(column)
        at = places[-1][1] if places[-1] else -1
        if places == [(k, at) for k in range(len(column))]:
            return last
        if places != [None, *((k, at) for k in range(len(column) - 1))] or first.type != last.type:
            return None
        end = self.defined[-1][at]
        for variable, start, other in self.carried:
            if other is end and _are_same(start, first):
                return variable
        self.carried.append((end.fresh(), first, end))
        return self.carried[-1][0]

    def counter(self, column: Sequence[Value]) -> Value | None:
        """For constants that go up in equal steps."""
        data = [value.data for value in column if type(value) is Const and np.ndim(value.data) == 0]
        numbers = [float(str(each)) for each in data if np.asarray(each).dtype in FLOATS | INTEGERS]
        if len(numbers) < len(column):
            return None
        start, step = numbers[0], float(f"{numbers[1] - numbers[0]:.12g}")
        if not all(math.isclose(each, start + k * step, rel_tol=1e-7) for k, each in enumerate(numbers)):
            return None
        kind = int if start.is_integer() and step.is_integer() else float
        scaled, shifted = (Value(INT if kind is int else FLOAT) for _ in range(2))
        result = Value(column[0].type)
        self.counted += [
            Node("scalar_mul", (self.index, Const(kind(step))), (scaled,)),
            Node("scalar_add", (scaled, Const(kind(start))), (shifted,)),
            Node("cast", (shifted,), (result,)),
        ]
        return result


def _with_inputs(nodes: Sequence[Node], inputs: Iterator[Value]) -> list[Node]:
    """Copies that take these inputs, in the order of `Region.walk`."""

    def copy(node: Node) -> Node:
        node = _with_numbers_as_operands(node)
        own = tuple(next(inputs) for _ in node.inputs)
        regions = tuple(
            Region(each.params, [*map(copy, each.nodes)], copy(each.exit)) for each in node.regions
        )
        return node.but(inputs=own, regions=regions)

    return [*map(copy, nodes)]
