"""Batching, for `vmap`: from a graph for one example to a graph for many at once.

A value that differs between examples is *batched*: it gains a first axis. A node that uses no batched value
stays as it is, and its record's `batch` rule makes any other into operations on larger tensors. A branch or
a loop that all examples take together is batched inside. Other control flow, recursion included, and a
primitive whose record says `by_loop` go into a loop over the examples, which is right for everything.
A batched list is a list of batched items.

The graph must have had its exits lowered and its calls inlined, and must have no tokens yet.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from typing import Any

from msnb.core import dispatch, recording
from msnb.core.broadcasting import full
from msnb.core.record import Kind, effect_of, kind_of_node
from msnb.core.rules.batching import BatchedCall, by_loop
from msnb.core.rules.costs import shape_of
from msnb.ir.builder import substitute, with_functions
from msnb.ir.graph import Const, Graph, Node, Region, Value, tick
from msnb.ir.types import INT, ListType, TensorType, Type
from msnb.passes.uses import last_uses, used_later
from msnb.primitives import OPS
from msnb.primitives.containers.lists import empty
from msnb.primitives.shapes import BROADCAST_TO, CONCAT, RESHAPE

SUMMARY = "Gives a first axis to each value that differs between examples, and loops where no rule applies."


def batch(graph: Graph, mapped: Sequence[Value], size: int | None) -> Graph:
    """The graph with a first axis of `size` on its `mapped` parameters, and on the results that vary."""
    try:
        return _batch(graph, mapped, _Batcher(size, batches_lists=True))
    except _ListIsNeededByExample:
        return _batch(graph, mapped, _Batcher(size, batches_lists=False))


def _batch(graph: Graph, mapped: Sequence[Value], batcher: _Batcher) -> Graph:
    params = tuple(batcher.widened(value) if value in mapped else value for value in graph.params)
    with recording.using(batcher):
        batcher.stand_in_for(graph.body.exit)
        batcher.size = dispatch.wrap(batcher.batched[mapped[0]]).shape[0]
        if _has_effects(graph):  # each example's effects must all come before the next one's
            batcher.loop(
                graph.body.nodes, used_later(graph.body.nodes, last_uses(graph.body), len(graph.body.nodes))
            )
        else:
            batcher.batch_nodes(graph.body)
    results = tuple(batcher.batched.get(value, value) for value in graph.body.exit.inputs)
    body = Region(params, batcher.region.nodes, graph.body.exit.but(inputs=results))
    types = tuple(value.type for value in results)
    return with_functions(Graph(f"vmap_{graph.name}", body, types), graph.functions)


def _has_effects(graph: Graph) -> bool:
    return any(effect_of(node).is_visible for node in graph.nodes())


def _can_be_stacked(value: Value) -> bool:
    return isinstance(value.type, TensorType) and value.type.size is not None


def _end_of_loop(nodes: Sequence[Node], last_use: dict[Value, int], start: int) -> int:
    """A loop hands on only what it can stack, so it takes in the nodes that use its other values."""
    end = must_reach = start
    while end <= must_reach and end < len(nodes):
        kept_inside = (value for value in nodes[end].outputs if not _can_be_stacked(value))
        must_reach = max([must_reach, *(last_use.get(value, end) for value in kept_inside)])
        end += 1
    return end


class _DiffersByExample(Exception):
    """A branch or a loop cannot serve all the examples at once."""


class _ListIsNeededByExample(Exception):
    """A loop over the examples uses a batched list, and cannot take one example's list from that."""


class _Batcher(recording.Recorder):
    size: Any  # an int, or a Number if `known_size` is None

    def __init__(self, known_size: int | None, batches_lists: bool) -> None:
        super().__init__()
        self.known_size, self.batches_lists = known_size, batches_lists
        self.shared_lists: dict[Value, Node] = {}  # those that are not batched, each with its maker
        self.made_to_vary: dict[Value, bool] = {}  # for the parameters of the regions being attempted
        self.batched = ChainMap[Value, Value]()  # each attempt at a branch or a loop has a layer of its own

    def widened(self, value: Value) -> Value:
        """A new value, which stands for this one in every example."""
        return self.batched.setdefault(value, Value(self.wider(value.type), value.name))

    def wider(self, type_: Type) -> Type:
        item = type_.item if isinstance(type_, ListType) else type_
        assert isinstance(item, TensorType)
        wide = TensorType(item.dtype, (self.known_size, *item.shape))
        return ListType(wide) if isinstance(type_, ListType) else wide

    def can_vary(self, value: Value) -> bool:
        if isinstance(value.type, ListType):
            return self.batches_lists and _can_be_stacked(Value(value.type.item))
        return _can_be_stacked(value)

    def whole(self, value: Value) -> Value:
        """The value with the batch axis: one that all examples share is repeated."""
        if value in self.batched:
            return self.batched[value]
        if isinstance(value.type, ListType):
            return self.whole_list(value)
        shared = dispatch.wrap(value)
        return dispatch.to_value(self, BROADCAST_TO(shared, self.size, *shared.shape))

    def whole_list(self, value: Value) -> Value:
        """A list that all examples share is made again, if that takes no loop."""
        changes = []
        while (maker := self.shared_lists.get(value)) and maker.op in ("list_put", "list_drop"):
            value = maker.inputs[0]
            changes.append(maker)
        made: Value = empty(self.wider(value.type))
        if maker and maker.op == "list_split":
            made = self.apply(maker.op, self.whole(maker.inputs[0]), *maker.inputs[1:], **maker.attrs)
        elif value in self.made_to_vary:  # so its loop will be attempted again
            self.made_to_vary[value] = True
        elif not isinstance(value, Const):
            raise _DiffersByExample
        for change in reversed(changes):
            made = self.apply(change.op, made, change.inputs[1], *map(self.whole, change.inputs[2:]))
        return made

    def batch_list_node(self, node: Node) -> bool:
        """The axes that these primitives name are counted from the end, and so stay the same."""
        lists = [value for value in (*node.inputs, *node.outputs) if isinstance(value.type, ListType)]
        if not all(map(self.can_vary, lists)):
            return False
        try:
            inputs = [each if each.type == INT else self.whole(each) for each in node.inputs]
        except _DiffersByExample:
            return False
        is_shared = node.op == "list_has"  # every example has the same gaps
        outputs = node.outputs if is_shared else tuple(map(self.widened, node.outputs))
        self.add(node.but(inputs=tuple(inputs), outputs=outputs))
        return True

    def batch_nodes(self, region: Region) -> None:
        nodes, last_use, start = region.nodes, last_uses(region), 0
        while start < len(nodes):
            node, end = nodes[start], start + 1
            self.stand_in_for(node)
            if not any(value in self.batched for value in node.uses()):
                self.add(node)
                self.shared_lists.update((v, node) for v in node.outputs if isinstance(v.type, ListType))
            elif not (self.batch_inside(node) if node.regions else self.batch_by_rule(node)):
                end = _end_of_loop(nodes, last_use, start)
                results = used_later(nodes[start:end], last_use, end)
                if region.exit.op != "return" and not all(map(_can_be_stacked, results)):
                    raise _DiffersByExample
                self.stand_in_for(node)
                self.loop(nodes[start:end], results)
            for value in (value for each in nodes[start:end] for value in each.outputs if value.marks):
                self.batched.get(value, value).mark(*value.marks)
            start = end

    def batch_inside(self, node: Node) -> bool:
        """An `if` or a `loop` whose condition is the same for all. `varying` are its batched results."""
        varying, outer = {i for i, value in enumerate(node.inputs) if value in self.batched}, self.batched
        if varying and not node.repeats:
            return False
        try:
            while True:  # a loop's variable may come to vary only after some passes
                self.batched = outer.new_child()
                regions, found = self.attempt(node, varying)
                varying, before = found, varying
                if not node.repeats or varying == before:
                    break
            for old, new in zip(node.regions, regions):
                with self.inside(new):
                    new.exit = old.exit.but(inputs=self.carried(old.exit.inputs, varying, node))
            self.batched = outer
            inputs = self.carried(node.inputs, varying, node) if node.repeats else node.inputs
        except _DiffersByExample:
            return False
        finally:
            self.batched = outer
        outputs = tuple(self.widened(v) if i in varying else v for i, v in enumerate(node.outputs))
        self.add(node.but(inputs=inputs, outputs=outputs, regions=tuple(regions)))
        return True

    def attempt(self, node: Node, varying: set[int]) -> tuple[list[Region], set[int]]:
        """The node's regions, without exits, if these variables are batched; and those that then are."""
        regions, found = [], set(varying)
        for old in node.regions:
            if not all(self.can_vary(node.outputs[index]) for index in varying):
                raise _DiffersByExample
            params = tuple(self.widened(v) if i in varying else v for i, v in enumerate(old.params))
            self.made_to_vary.update(dict.fromkeys(old.params, False))
            try:
                with self.inside(Region(params)) as new:
                    self.batch_nodes(old)
            finally:
                found.update([i for i, value in enumerate(old.params) if self.made_to_vary.pop(value)])
            regions.append(new)
            first = len(node.outputs) - len(old.exit.inputs)  # -1 where a test's condition comes first
            found.update(i for i, value in enumerate(old.exit.inputs, first) if value in self.batched)
        if -1 in found or not all(self.can_vary(node.outputs[index]) for index in found):
            raise _DiffersByExample
        return regions, found

    def carried(self, values: Sequence[Value], varying: set[int], node: Node) -> tuple[Value, ...]:
        self.stand_in_for(node)
        numbered = enumerate(values, len(node.outputs) - len(values))
        return tuple(self.whole(value) if index in varying else value for index, value in numbered)

    def batch_by_rule(self, node: Node) -> bool:
        if kind_of_node(node) is Kind.LIST:
            return self.batch_list_node(node)
        operands = [dispatch.wrap(self.batched.get(value, value)) for value in node.inputs]
        call = BatchedCall(node, operands, [value in self.batched for value in node.inputs], self.size)
        rule, known = (op := OPS.get(node.op)) and op.batch or by_loop, len(self.region.nodes)
        if (result := rule(call)) is None:
            return False
        if node.strategy:
            _keep_strategy(node, self.region.nodes[known:])
        for old, new in zip(node.outputs, result if isinstance(result, tuple) else [result], strict=True):
            if isinstance(old.type, TensorType):
                self.batched[old] = value = dispatch.to_value(self, new)
                value.name = value.name or old.name
            else:  # a size, which all examples share: its node now defines the old value
                self.region.nodes[-1].outputs = (old,)
        return True

    def loop(self, nodes: list[Node], results: list[Value]) -> None:
        """`for example in range(size)`: run these nodes, and put each result in its row."""
        if any(isinstance(v.type, ListType) and v in self.batched for v in Region((), nodes).free_values()):
            raise _ListIsNeededByExample
        label = tick()
        starts, types = zip(*map(self.no_rows, results)) if results else ((), ())
        tested, carried, outputs = (
            (Value(INT, "example"), *(Value(type_, value.name) for type_, value in zip(types, results)))
            for _ in range(3)
        )
        with self.inside(Region(tested)) as test:
            more = dispatch.wrap(tested[0]) < self.size
            test.exit = self.exit("yield", [dispatch.value_of(more), *tested])
        with self.inside(Region(carried)) as body:
            index, *tables = map(dispatch.wrap, carried)
            one = Region((), nodes)
            rows = {
                v: dispatch.value_of(dispatch.wrap(self.batched[v])[index])
                for v in one.free_values()
                if v in self.batched
            }
            body.nodes += substitute(one, rows).nodes
            filled = [_with_row(table, index, dispatch.wrap(row)) for table, row in zip(tables, results)]
            body.exit = self.exit("continue", map(dispatch.value_of, (index + 1, *filled)), label)
        self.add(self.node("loop", [Const(0), *starts], outputs, {"label": label}, (test, body)))
        self.batched.update(zip(results, outputs[1:]))

    def no_rows(self, result: Value) -> tuple[Value, TensorType]:
        """What the loop starts from for one result, and the type that it keeps."""
        assert isinstance(result.type, TensorType)
        dtype, shape = result.type.dtype, result.type.shape
        if None in shape:
            table, length = full((0, *(size or 0 for size in shape)), 0, dtype), None
        else:
            table, length = full((self.size, *shape), 0, dtype), self.known_size
        return dispatch.to_value(self, table), TensorType(dtype, (length, *shape))


def _keep_strategy(node: Node, made: Sequence[Node]) -> None:
    """So that `shard` holds for each example, whether the batch is an axis in front or is folded into one."""
    rank = len(shape_of(node.outputs[0]))
    for new in made:
        if new.op == node.op and (new is made[-1] or len(shape_of(new.outputs[0])) == rank):
            new.strategy = node.strategy


def _with_row(table: Any, index: Any, row: Any) -> Any:
    if None not in row._tensor_type.shape:
        return OPS["setitem"](table, row, index, key="?")
    # The first row settles the unknown sizes, and `concat` checks that the others agree.
    sizes = [
        size if isinstance(size, int) else so_far + (index == 0) * size
        for so_far, size in zip(table.shape[1:], row.shape)
    ]
    return CONCAT(RESHAPE(table, index, *sizes), row[None], axis=0)
