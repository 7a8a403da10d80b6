"""The shard pass: writes the one graph that every device runs, on its own shards.

Each node stays, with smaller types. Where it needs a tensor in another layout than the tensor has, the
nodes of a route come first. They go in the region that made the tensor, so a loop does not repeat them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb.core import dispatch, recording
from msnb.core.operands import Operand
from msnb.core.record import Trait, has_trait
from msnb.core.rules.shards import Shards
from msnb.ir.graph import Const, Graph, Node, Region, Unset, Value
from msnb.ir.mesh import groups
from msnb.ir.signatures import SIGNATURES
from msnb.ir.types import RefType, TensorType, Type
from msnb.primitives import Tensor
from msnb.sharding.emit.reasons import reason_for_route, reason_for_row
from msnb.sharding.layouts import Layout
from msnb.sharding.plan import Collective
from msnb.sharding.search.problem import Problem
from msnb.sharding.search.routes import Hop, bytes_sent, nearest, route
from msnb.sharding.search.units import Choice, Port, Step


@dataclass
class _Held:
    """A tensor of the whole graph, in each layout that the devices have it in so far."""

    region: Region
    copies: dict[Layout, Value]  # the first is as it was made


class Sharder(recording.Recorder):
    def __init__(self, problem: Problem, choice: Choice) -> None:
        super().__init__()
        self.problem, self.choice, self.mesh = problem, choice, problem.mesh
        self.collectives: list[Collective] = []
        self.layouts: dict[Value, Layout] = {}
        with recording.using(self):
            self.graph, *functions = map(self._graph, problem.graph.graphs())
        self.graph.functions = {function.name: function for function in functions}

    def _layout(self, port: Port) -> Layout:
        return self.problem.layout(port, self.choice)

    def _graph(self, graph: Graph) -> Graph:
        self.ports = self.problem.ports[graph.name]
        self.held: dict[Value, _Held] = {}
        self.renamed: dict[Value, Value] = {}
        body = Region()
        if graph is self.problem.graph:
            self.top = body
        self._fill(body, graph.body)
        results = zip(graph.result_types, self.ports.used[graph.body.exit], body.exit.inputs)
        return Graph(graph.name, body, tuple([self._result_type(*each) for each in results]))

    def _result_type(self, declared: Type, port: Port | None, result: Value) -> Type:
        if port and isinstance(declared, TensorType):
            return self._layout(port).shard_type(declared)
        return result.type if isinstance(declared, RefType) else declared

    def _fill(self, new: Region, region: Region) -> Region:
        with self.inside(new):
            new.params = self._define(region.params)
            for node in region.nodes:
                self._visit(node)
            new.exit = region.exit.but(inputs=self._inputs(region.exit))
        return new

    def _define(self, values: Sequence[Value], shards: Sequence[Value] = ()) -> tuple[Value, ...]:
        """The devices' values for these. A value that is the same on every device stays as it is."""
        for index, value in enumerate(values):
            shard = shards[index] if shards else value
            if flow := self.ports.flows.get(value):
                layout = self._layout(flow.made)
                self.layouts.setdefault(value, layout)  # a called graph may have the main one's value too
                if not shards and any(layout.dims):
                    type_ = layout.shard_type(flow.type)
                    shard = Value(RefType(type_) if isinstance(value.type, RefType) else type_, value.name)
                self.held[value] = _Held(self.region, {layout: shard})
            self.renamed[value] = shard
        return tuple([self.renamed[value] for value in values])

    def _visit(self, node: Node) -> None:
        inputs = self._inputs(node)
        regions = tuple([self._fill(Region(), region) for region in node.regions])
        step = self.problem.grouping.steps[node]
        if step and step.operands[0]:
            first = self._layout(step.operands[0])
            is_elsewhere = step.factoring.when_loaded and first != self.layouts[node.inputs[0]]
            if (write := step.factoring.own_code(first.dims)) or is_elsewhere:
                self._visit_special(step, list(inputs), first, write or _as_it_is)
                return
        outputs = self._define(node.outputs)
        if outputs != node.outputs and has_trait(node, Trait.SIZED):
            sizes = zip(outputs[0].type.shape, inputs[1:])  # type: ignore[union-attr]
            inputs = (inputs[0], *(given if size is None else Const(size) for size, given in sizes))
        self.add(node.but(inputs=inputs, outputs=outputs, regions=regions, strategy=None))

    def _visit_special(
        self, step: Step, inputs: list[Value], first: Layout, write: Callable[[Shards], Any]
    ) -> None:
        node, op = step.node, step.node.op
        operands, tokens = inputs[: len(step.operands)], inputs[len(step.operands) :]
        self.stand_in_for(node)
        if step.factoring.when_loaded and first != (stored := self.layouts[node.inputs[0]]):
            whole: Any = self.ports.flows[node.inputs[0]].type
            [table] = self.emit("Load", [operands[0], *tokens], [stored.shard_type(whole)])
            operands[0] = self._moved(table, whole, stored, first, node.inputs[0], node)
            op, tokens = step.factoring.when_loaded, []

        def run(*given: Any) -> Any:
            values = [self.value_of(each) if isinstance(each, Operand) else Const(each) for each in given]
            types = SIGNATURES[op].result_types(values, node.attrs)
            return dispatch.wrap(self.emit(op, [*values, *tokens], types, node.attrs)[0])

        all_reduce = functools.partial(self._all_reduce_rows, step)
        shards = Shards(node, [*map(dispatch.wrap, operands)], self.mesh, first.dims, run, all_reduce)
        result = dispatch.value_of(write(shards))
        result.name = node.outputs[0].name
        if isinstance(declared := node.outputs[0].type, TensorType):  # it may know sizes that rules do not
            result.type = self._layout(step.result).shard_type(declared)
        self._define(node.outputs, [result])

    def _all_reduce_rows(self, step: Step, x: Tensor, reduce: str) -> Any:
        before = self._layout(step.row_port()._replace(reduce=reduce))
        shape = tuple(size and size * parts for size, parts in zip(x._tensor_type.shape, before.splits))
        hop = Hop("AllReduce", before, Layout(self.mesh, before.dims), before.partial)
        whole, reason = TensorType(x._tensor_type.dtype, shape), reason_for_row(step, reduce)
        return dispatch.wrap(self._take(hop, self.value_of(x), whole, step.node.inputs[0], reason))

    # Redistribution

    def _inputs(self, node: Node) -> tuple[Value, ...]:
        inputs = [self.renamed.get(value, value) for value in node.inputs]
        for index, port in enumerate(self.ports.used.get(node, ())):
            if port and type(node.inputs[index].type) is TensorType:
                inputs[index] = self._in_layout(node.inputs[index], self._layout(port), node)
        return tuple(inputs)

    def _in_layout(self, value: Value, target: Layout, user: Node) -> Value:
        whole = value.type
        assert isinstance(whole, TensorType)
        if isinstance(value, Const):
            return self._constant(value, whole, target, user)
        held = self.held[value]
        if target not in held.copies:
            start = nearest(whole.shape, whole.dtype.itemsize, [*held.copies], target)
            with self.inside(held.region):
                held.copies[target] = self._moved(held.copies[start], whole, start, target, value, user)
        return held.copies[target]

    def _constant(self, const: Const, whole: TensorType, target: Layout, user: Node) -> Value:
        """Every device has the constants. Of one that is the same throughout, a shard is a constant too."""
        if not any(target.dims) and not target.partial:
            return const
        shard: Any = target.shard_type(whole)
        if isinstance(const, Unset):
            return Unset(shard)
        data = np.asarray(const.data)
        if data.size and not any(data.strides) and not (target.partial and data.flat[0]):
            return Const(np.broadcast_to(data.flat[0], shard.shape), shard, const.name)
        return self._moved(const, whole, Layout.whole(self.mesh, data.ndim), target, const, user)

    def _moved(
        self, shard: Value, whole: TensorType, start: Layout, target: Layout, value: Value, user: Node
    ) -> Value:
        grouping = self.problem.grouping
        maker = grouping.makers.get(value)
        self.stand_in_for(maker if start.partial and maker else user)
        self.origin = ()
        for hop in route(whole.shape, whole.dtype.itemsize, start, target):
            reason = reason_for_route(value, hop, target, user, grouping) if hop.is_collective else ""
            shard = self._take(hop, shard, whole, value, reason)
        return shard

    def _take(self, hop: Hop, shard: Value, whole: TensorType, value: Value, reason: str) -> Value:
        node = self.node(hop.op, [shard], [Value(hop.after.shard_type(whole), shard.name)], hop.attrs)
        if hop.is_collective:
            sent, among = bytes_sent(whole.shape, whole.dtype.itemsize, hop), groups(self.mesh, hop.over)
            is_once, is_sized = self.region is self.top, whole.size is not None
            self.collectives.append(
                Collective(hop.op, among, sent, reason, node, value, hop.before, hop.after, is_once, is_sized)
            )
        return self.add(node)[0]


def _as_it_is(shards: Shards) -> Any:
    return shards.run(*shards.operands)
