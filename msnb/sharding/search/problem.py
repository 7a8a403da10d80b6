"""A graph as the planner sees it: units that each choose a split, and tensors that flow between them.

The cost of a choice is the work of each unit plus the route of each flow. The shard pass reads the same
ports and takes the same routes, so what the search minimizes is what the plan costs.
"""

from __future__ import annotations

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from msnb.core.record import Trait, flops, has_trait
from msnb.core.rules.costs import elements, shape_of, tensor_type
from msnb.ir.graph import Const, Graph, Node, Region, Value
from msnb.ir.mesh import mesh_of
from msnb.ir.strategy import Labels
from msnb.ir.types import RefType, TensorType
from msnb.sharding.layouts import Layout
from msnb.sharding.plan import Cost
from msnb.sharding.search import costs
from msnb.sharding.search.grouping import Grouping
from msnb.sharding.search.routes import nearest, route_time
from msnb.sharding.search.unfolding import unfold_weight_gradients
from msnb.sharding.search.units import Choice, Port, Split, Step, Unit, pieces, usable_sizes


@dataclass(eq=False)
class Flow:
    """One tensor, from where it is made to each use in program order."""

    type: TensorType
    made: Port
    passes: int  # how often it is taken to be made
    maker: Step | None = None
    uses: list[tuple[Port, Step | None]] = field(default_factory=list)


@dataclass(eq=False)
class Ports:
    """Those of one graph. A recursive graph and its forward half share nodes, so each has its own."""

    flows: dict[Value, Flow] = field(default_factory=dict)
    used: dict[Node, list[Port | None]] = field(default_factory=dict)  # for each operand


@functools.lru_cache(maxsize=1024)
def nbytes(type_: TensorType) -> int:
    return elements(type_.shape) * type_.dtype.itemsize


class Problem:
    def __init__(self, graph: Graph, earlier: Sequence[Graph], devices: int, scatters_results: bool) -> None:
        self._scatters_results = scatters_results
        graph = unfold_weight_gradients(graph, earlier)
        self.graph, self.mesh, self.devices = graph, mesh_of(devices), devices
        self.grouping = Grouping(graph, earlier, devices)
        self.unsplit: Split = (None,) * len(self.mesh)
        self.everywhere = Unit("place", [])  # for what every device has whole
        self.flows: list[Flow] = []
        self.ports: dict[str, Ports] = {}
        self.without_rule: list[Node] = []
        # For each unit and set of its factors: the time that is shared out if they are split.
        self.compute: dict[Unit, Counter[Labels]] = defaultdict(Counter)
        self.memory: dict[Unit, Counter[Labels]] = defaultdict(Counter)
        self._places: dict[Hashable, Unit] = {}
        for each in graph.graphs():
            self._add_graph(each)
        makers = (flow.made.unit for flow in self.flows)  # in program order
        others = *self.compute, *self._places.values()  # these may make no tensor
        self.units = list(dict.fromkeys([self.everywhere, *makers, *others]))

    # What a choice costs

    def work(self, unit: Unit, split: Split) -> int:
        return self._shared(self.compute[unit], split) + self._shared(self.memory[unit], split)

    def _shared(self, times: Counter[Labels], split: Split) -> int:
        return sum([time // pieces(self.mesh, split, factors) for factors, time in times.items()])

    def layout(self, port: Port, choice: Choice) -> Layout:
        return port.layout(self.mesh, choice[port.unit])

    def communication(self, flow: Flow, choice: Choice) -> int:
        held, time, tensor = [self.layout(flow.made, choice)], 0, (flow.type.shape, flow.type.dtype.itemsize)
        for port, _ in flow.uses:
            if port != flow.made and (target := self.layout(port, choice)) not in held:
                time += route_time(*tensor, nearest(*tensor, held, target), target)
                held.append(target)
        return time * flow.passes

    def cost(self, choice: Choice) -> Cost:
        compute, memory = (
            sum(self._shared(times[unit], choice[unit]) for unit in self.units)
            for times in (self.compute, self.memory)
        )
        communication = sum(self.communication(flow, choice) for flow in self.flows)
        return Cost(compute / costs.SECOND, memory / costs.SECOND, communication / costs.SECOND)

    # Reading the graph

    def _add_graph(self, graph: Graph) -> None:
        self._here = self.ports[graph.name] = Ports()
        self._is_main, self._name = graph is self.graph, graph.name
        self._passes = 1 if self._is_main else costs.LOOP_PASSES
        for index, param in enumerate(graph.params):
            port = self._place((graph.name, "param", index), param)
            self._define([param], [port])
            if self._is_main and param in self._here.flows:  # holding it counts as reading it once
                flow = self._here.flows[param]
                flow.made.unit.kind = "input" if port else "parameter"
                self.memory[flow.made.unit][flow.made.labels] += nbytes(flow.type) * costs.MEMORY_BYTE
        self._add_nodes(graph.body)
        results = graph.body.exit.inputs
        ports = map(self._result_port, results) if self._is_main else self._results_of(graph.name, results)
        self._use(graph.body.exit, [*ports])

    def _results_of(self, name: str, values: Sequence[Value]) -> list[Port | None]:
        return [self._place((name, "result", index), value) for index, value in enumerate(values)]

    def _place(self, key: Hashable, value: Value) -> Port | None:
        """A dimension of a place can be split only as far as that of every tensor that goes there."""
        if type(value.type) is not TensorType:
            return None
        sizes = usable_sizes(value.type.shape, self.devices)
        unit = self._places.setdefault(key, Unit("place", sizes))
        unit.sizes = [*map(math.gcd, unit.sizes, sizes)]
        return Port(unit, tuple(range(len(sizes))))

    def _whole(self, value: Value) -> Port | None:
        is_tensor = type(value.type) is TensorType
        return Port(self.everywhere, (None,) * len(shape_of(value))) if is_tensor else None

    def _result_port(self, value: Value) -> Port | None:
        """A result stays where it is. A partial one is reduced, and a gradient goes to all of its group."""
        flow = self._here.flows.get(value)
        if flow is None or type(value.type) is not TensorType:
            return self._whole(value)
        if flow.made.scatters:  # it has been through `Depend`
            return flow.made
        is_forward = flow.maker and flow.maker.node.forward is None
        if self._scatters_results and flow.made.partial and flow.type.shape and is_forward:
            return flow.made._replace(scatters=flow.type.shape)
        return flow.made.settled()

    def _define(
        self, values: Sequence[Value], ports: Sequence[Port | None], maker: Step | None = None
    ) -> None:
        for value, port in zip(values, ports):
            if type(value.type) is RefType:
                port = Port(self.grouping.parameters[value], tuple(range(len(shape_of(value)))))
            if port and (type_ := tensor_type(value)):
                self._here.flows[value] = Flow(type_, port, self._passes, maker)
                self.flows.append(self._here.flows[value])

    def _use(self, node: Node, ports: Sequence[Port | None], step: Step | None = None) -> None:
        """`ports` are for the node's inputs from the first on. Tokens come last, and need none."""
        self._here.used[node] = list(ports)
        for value, port in zip(node.inputs, ports):
            if port is None or isinstance(value, Const):
                continue
            flow = self._here.flows[value]
            if step and step.factoring.when_loaded and value is node.inputs[0]:  # read afresh each time
                self.flows.append(Flow(flow.type, flow.made, self._passes, None, [(port, step)]))
            elif type(value.type) is TensorType:
                flow.uses.append((port, step))

    def _add_nodes(self, region: Region) -> None:
        for node in region.nodes:
            if step := self.grouping.steps[node]:
                self._add_step(step)
            elif node.regions:
                self._add_control_flow(node)
            elif not node.joined:
                used, made = self._ports_without_rule(node)
                self._use(node, used)
                self._define(node.outputs, made)

    def _ports_without_rule(self, node: Node) -> tuple[list[Port | None], list[Port | None]]:
        match node.op:
            case "Depend":
                ports = [*map(self._result_port, node.operands)]
                return ports, ports
            case "call":
                name = node.attrs["graph"]
                params = [self._place((name, "param", at), value) for at, value in enumerate(node.inputs)]
                return params, self._results_of(name, node.outputs)
            case "push":
                return self._entry_ports(node.inputs), []
            case "pop":
                return [], self._entry_ports(node.outputs)
        types = [value.type for value in (*node.inputs, *node.outputs) if type(value.type) is TensorType]
        self.memory[self.everywhere][()] += sum(map(nbytes, types)) * costs.MEMORY_BYTE * self._passes
        if node.op != "iota" and any(elements(type_.shape) > 1 for type_ in types):
            self.without_rule.append(node)
        return [*map(self._whole, node.inputs)], [*map(self._whole, node.outputs)]

    def _entry_ports(self, entry: Sequence[Value]) -> list[Port | None]:
        """An entry of a stack can only be popped by a node that expects its kinds of value."""
        types = [value.type for value in entry]
        kinds = tuple([(each.dtype, len(each.shape)) if type(each) is TensorType else None for each in types])
        return [self._place((kinds, index), value) for index, value in enumerate(entry)]

    def _add_control_flow(self, node: Node) -> None:
        places = [self._place((self._name, node, index), value) for index, value in enumerate(node.outputs)]
        for index, (value, port) in enumerate(zip(node.outputs, places)):
            if port and value in self.grouping.totals:  # it may stay partial until the loop has ended
                port.unit.sizes.append(self.devices)
                places[index] = port._replace(partial=(len(port.labels),))
        is_loop, passes = node.repeats, self._passes
        self._use(node, places if is_loop else [self._whole(node.inputs[0])])
        self._passes *= costs.LOOP_PASSES if is_loop else 1
        for region in node.regions:
            self._define(region.params, places)
            self._add_nodes(region)
            conditions = region.exit.inputs[: len(region.exit.inputs) - len(places)]
            self._use(region.exit, [*map(self._whole, conditions), *places])
        self._passes = passes
        self._define(node.outputs, places)

    def _add_step(self, step: Step) -> None:
        node, factoring, unit = step.node, step.factoring, step.unit
        unit.steps.append(step)
        self._use(node, step.operands, step)
        self._define(node.outputs, [step.result], step)
        touched = [*zip((*node.operands, *node.outputs), (*step.operands, step.result))]
        if not has_trait(node, Trait.WHOLE):  # which only hands an array over
            for value, port in touched[factoring.skims_first :]:
                if port and (type_ := tensor_type(value)):
                    self.memory[unit][port.labels] += nbytes(type_) * costs.MEMORY_BYTE * self._passes
            factors = step.result.labels if factoring.selection else step.factors
            work = flops(node) or elements(shape_of(node.outputs[0]))  # moving an element counts as one
            self.compute[unit][factors] += work * costs.FLOP * self._passes
        if factoring.consults and (port := step.row_port()).partial:
            whole = node.inputs[0].type
            assert isinstance(whole, TensorType)
            rows = tuple(1 if axis in factoring.row else size for axis, size in enumerate(whole.shape))
            for _ in factoring.consults:
                uses: list[tuple[Port, Step | None]] = [(port.settled(), step)]
                self.flows.append(Flow(TensorType(whole.dtype, rows), port, self._passes, step, uses))
