"""Batching, for `vmap`: from a graph for one example to a graph for many at once.

A value that differs between examples is *batched*: it gains a first axis. A node that uses no batched value
stays as it is, and one that has a rule in `batch_rules.py` becomes the same operation on larger tensors.
Any other goes into a loop over the examples, which is right for everything, branches and recursion included.

The graph must have had its exits lowered and its calls inlined, and must have no tokens yet.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msnb.ir.builder import substitute, with_functions
from msnb.ir.graph import Const, Graph, Node, Region, Value, tick
from msnb.ir.signatures import Effect
from msnb.ir.types import INT, TensorType
from msnb.passes.batch_rules import Call, rule_for
from msnb.primitives import OPS, dispatch, recording
from msnb.primitives.shapes import CONCAT, RESHAPE, full

SUMMARY = "Gives a first axis to each value that differs between examples, and loops where no rule applies."


def batch(graph: Graph, mapped: Sequence[Value], size: int | None) -> Graph:
    """The graph with a first axis of `size` on its `mapped` parameters, and on the results that vary."""
    batcher = _Batcher(graph, mapped, size)
    with recording.using(batcher):
        batcher.run()
    params, results = (
        tuple(batcher.batched.get(value, value) for value in values)
        for values in (graph.params, graph.body.exit.inputs)
    )
    body = Region(params, batcher.region.nodes, graph.body.exit.but(inputs=results))
    types = tuple(value.type for value in results)
    return with_functions(Graph(f"vmap_{graph.name}", body, types), graph.functions)


def _has_effects(graph: Graph) -> bool:
    return any(node.op in OPS and OPS[node.op].effect & ~Effect.READ for node in graph.nodes())


def _can_be_stacked(value: Value) -> bool:
    return isinstance(value.type, TensorType) and value.type.size is not None


class _Batcher(recording.Recorder):
    def __init__(self, graph: Graph, mapped: Sequence[Value], size: int | None) -> None:
        super().__init__()
        self.graph, self.nodes = graph, graph.body.nodes
        self.batched: dict[Value, Value] = {}
        for value in mapped:
            assert isinstance(value.type, TensorType)
            self.batched[value] = Value(TensorType(value.type.dtype, (size, *value.type.shape)), value.name)
        self.first = self.batched[mapped[0]]
        self.last_use = {
            value: index for index, node in enumerate([*self.nodes, graph.body.exit]) for value in node.uses()
        }

    def run(self) -> None:
        self.stand_in_for(self.graph.body.exit)
        self.size = dispatch.wrap(self.first).shape[0]
        if _has_effects(self.graph):  # each example's effects must all come before the next one's
            self.loop(0, len(self.nodes))
            return
        start = 0
        while start < len(self.nodes):
            self.stand_in_for(self.nodes[start])
            end = start + 1
            if not self.batch_at_once(self.nodes[start]):
                end = self.end_of_loop(start)
                self.loop(start, end)
            start = end

    def batch_at_once(self, node: Node) -> bool:
        if not any(value in self.batched for value in node.uses()):
            self.add(node)
            return True
        operands = [dispatch.wrap(self.batched.get(value, value)) for value in node.inputs]
        call = Call(node, operands, [value in self.batched for value in node.inputs], self.size)
        if (result := rule_for(node)(call)) is None:
            return False
        for old, new in zip(node.outputs, result if isinstance(result, tuple) else [result], strict=True):
            if isinstance(old.type, TensorType):
                self.batched[old] = new._data
                new._data.name = new._data.name or old.name
            else:  # a size, which all examples share: its node now defines the old value
                self.region.nodes[-1].outputs = (old,)
        return True

    def end_of_loop(self, start: int) -> int:
        """A loop hands on only what it can stack. So it takes in the nodes that use any other value of its."""
        end = must_reach = start
        while end <= must_reach and end < len(self.nodes):
            kept_inside = (value for value in self.nodes[end].outputs if not _can_be_stacked(value))
            must_reach = max([must_reach, *(self.last_use.get(value, end) for value in kept_inside)])
            end += 1
        return end

    def loop(self, start: int, end: int) -> None:
        """`for example in range(size)`: run these nodes, and put each result in its row."""
        nodes, label = self.nodes[start:end], tick()
        results = [value for node in nodes for value in node.outputs if self.last_use.get(value, 0) >= end]
        empty, types = zip(*map(self.no_rows, results)) if results else ((), ())
        tested, carried, outputs = (
            (Value(INT, "example"), *(Value(type_, value.name) for type_, value in zip(types, results)))
            for _ in range(3)
        )
        with self.inside(Region(tested)) as test:
            more = dispatch.wrap(tested[0]) < self.size
            test.exit = self.exit("yield", [more._data, *tested])
        with self.inside(Region(carried)) as body:
            index, *tables = map(dispatch.wrap, carried)
            one = Region((), nodes)
            rows = {
                v: dispatch.wrap(self.batched[v])[index]._data for v in one.free_values() if v in self.batched
            }
            body.nodes += substitute(one, rows).nodes
            filled = [_with_row(table, index, dispatch.wrap(row)) for table, row in zip(tables, results)]
            body.exit = self.exit("continue", [each._data for each in (index + 1, *filled)], label)
        self.add(self.node("loop", [Const(0), *empty], outputs, {"label": label}, (test, body)))
        self.batched.update(zip(results, outputs[1:]))

    def no_rows(self, result: Value) -> tuple[Value, TensorType]:
        """What the loop starts from for one result, and the type that it keeps."""
        assert isinstance(result.type, TensorType) and isinstance(self.first.type, TensorType)
        dtype, shape = result.type.dtype, result.type.shape
        if None in shape:
            table, length = full((0, *(size or 0 for size in shape)), 0, dtype), None
        else:
            table, length = full((self.size, *shape), 0, dtype), self.first.type.shape[0]
        return dispatch.to_value(self, table), TensorType(dtype, (length, *shape))


def _with_row(table: Any, index: Any, row: Any) -> Any:
    if None not in row._tensor_type.shape:
        return OPS["setitem"](table, row, index, key="?")
    # The first row settles the unknown sizes, and `concat` checks that the others agree.
    sizes = [
        size if isinstance(size, int) else so_far + (index == 0) * size
        for so_far, size in zip(table.shape[1:], row.shape)
    ]
    return CONCAT(RESHAPE(table, index, *sizes), row[None], axis=0)
