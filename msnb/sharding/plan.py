"""What the planner decided: the graph that every device runs, where each tensor lies, and what it costs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msnb.ir.graph import Graph, Node, Value
from msnb.ir.mesh import Group
from msnb.ir.source import Span
from msnb.ir.strategy import Handle
from msnb.sharding.layouts import Layout

Strategy = tuple[tuple[int, ...], ...]
"""For each tensor operand, into how many pieces each of its dimensions is cut."""


@dataclass(frozen=True, eq=False)
class Collective:
    kind: str  # "AllReduce", "ReduceScatter", "AllGather" or "AllToAll"
    groups: tuple[Group, ...]  # the ranks that exchange with each other
    bytes: int  # that go from one device to another, all devices together, each time the node runs
    reason: str
    node: Node = field(repr=False)  # in the devices' graph
    value: Value = field(repr=False)  # the tensor, in the whole graph, that it is there for
    before: Layout = field(repr=False)
    after: Layout = field(repr=False)
    runs_once: bool = True  # it is in no loop, branch or recursion
    is_sized: bool = True  # if not, a size is known only when the graph runs, and `bytes` takes it as 1

    def __str__(self) -> str:
        among = f"{len(self.groups)} group{'s' * (len(self.groups) > 1)} of {len(self.groups[0])}"
        each = "" if self.runs_once else " each time"
        return f"{self.kind} in {among}, {self.bytes:,} bytes{each}: {self.reason}"


@dataclass(frozen=True, eq=False)
class Operator:
    """What has one strategy: an operator of the user's or a single node, with its backward nodes."""

    uid: int  # that of its first node
    name: str  # "MatMul" if `shard` was called on it, else the node's op
    source: Span = field(repr=False)
    strategy: Strategy
    origin: str  # "given", "propagated", "searched" or "no rule"
    note: str  # why it runs on more of its operands than one might think, or ""
    operands: tuple[tuple[Value, Layout], ...] = field(repr=False)  # each in the layout that it is used in
    results: tuple[tuple[Value, Layout], ...] = field(repr=False)
    nodes: tuple[Node, ...] = field(repr=False)  # in the whole graph, forward and backward
    alternatives: Callable[[], list[Strategy]] = field(repr=False)  # lists every strategy that it can take
    key: str = ""  # its name among the context's `strategies`
    handle: Handle | None = field(default=None, repr=False)  # set if `shard` reaches it, and no other

    def __str__(self) -> str:
        note = f": {self.note}" if self.note else ""
        return f"{self.name} {self.strategy}, line {self.source.line}, {self.origin}{note}"


@dataclass(frozen=True)
class Cost:
    """Seconds on one device, by the model in costs.py."""

    compute: float
    memory: float  # reading and writing its own memory
    communication: float

    @property
    def total(self) -> float:
        return self.compute + self.memory + self.communication


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    devices: int
    mode: str
    whole: Graph  # the graph that was split
    graph: Graph  # what each device runs, on its shards
    inputs: tuple[Layout | None, ...]  # for each parameter of the graph. None: not a tensor or a Parameter
    outputs: tuple[Layout | None, ...]  # for each result. None of them is partial
    layouts: Mapping[Value, Layout]  # each tensor and Parameter of the whole graph, as it is made
    operators: tuple[Operator, ...]
    collectives: tuple[Collective, ...]
    cost: Cost
    memory: int  # the most bytes that a device holds at once
    parameter_memory: int  # how many of those are its shards of the Parameters
    is_optimal: bool  # a search has proved that no plan costs less
    named_strategies: Mapping[str, Strategy | None]  # the context's `strategies`, when it was made
    replan: Callable[[Mapping[int, Strategy | None]], Plan]

    @property
    def traffic(self) -> int:
        """The bytes that all devices send, if each collective runs once."""
        return sum(each.bytes for each in self.collectives)

    def with_strategy(self, uid: int, strategy: Strategy | None) -> Plan:
        """The plan with another strategy for one of `operators`. None leaves it to the planner."""
        return self.replan({uid: strategy})

    def __repr__(self) -> str:
        return f"<Plan for {self.devices} devices: {len(self.collectives)} collectives>"

    def __str__(self) -> str:
        totals = (
            f"{self.devices} devices, {self.mode}: {self.cost.total * 1e6:,.1f} µs by the cost model, "
            f"{self.traffic:,} bytes sent, {self.memory:,} bytes of memory on each"
        )
        return "\n".join([totals, *(f"  {each}" for each in (*self.operators, *self.collectives))])
