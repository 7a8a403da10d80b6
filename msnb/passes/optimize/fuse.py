"""Fusion: gathers elementwise nodes and reductions that can share one loop into a `fused` node.

Apart, each node writes a whole array and the next reads it back. Fused, values pass in registers, and
only those that are needed outside the group reach memory.

A group stays open, and out of the graph, until something that cannot join it needs one of its values. So it
can never come to depend on a node that depends on it. Views wait in the same way, to stay by their users;
and so do updates, which can be made in place if they come after the other uses of what they update.
Nodes that may fail keep their order, so that the error is the one that eager code would meet first.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msnb.core.record import Kind, Trait, has_trait, is_update, is_view
from msnb.ir.builder import Rewriter, substitute
from msnb.ir.graph import Graph, Node, Region, Value
from msnb.ir.types import Shape, TensorType
from msnb.passes.failures import may_fail
from msnb.passes.uses import last_uses
from msnb.primitives import OPS

MOST_NODES = 64
"""In one group. A longer loop runs out of registers, and gains nothing more."""


def fuse(graph: Graph, can_share_loop: Callable[[Node], bool]) -> Graph:
    """The back end says which of the elementwise nodes and reductions it can put in a loop with others."""
    return _Fuser(can_share_loop).run(graph)


@dataclass(eq=False)
class _Group:
    nodes: list[Node]
    shape: Shape | None  # that its loop runs over; None for a view or an update
    axes: tuple[int, ...] | None = None  # of its reductions, if it has any


def _alone(node: Node, can_share_loop: Callable[[Node], bool]) -> _Group | None:
    if (op := OPS.get(node.op)) is None:
        return None
    if op.kind in (Kind.ELEMENTWISE, Kind.REDUCTION) and can_share_loop(node):
        is_reduction = op.kind is Kind.REDUCTION
        type_ = (node.inputs if is_reduction else node.outputs)[0].type
        if isinstance(type_, TensorType) and type_.size:
            return _Group([node], type_.shape, node.attrs["axes"] if is_reduction else None)
    return _Group([node], None) if is_view(node) or is_update(node) else None


def _is_barrier(node: Node) -> bool:
    """An error, such as an index out of range, must still come before a write or a print that follows it."""
    if node.op not in OPS:
        return node.op != "UpdateState"
    return OPS[node.op].effect.is_visible or has_trait(node, Trait.FENCE)


class _Fuser(Rewriter):
    def __init__(self, can_share_loop: Callable[[Node], bool]) -> None:
        super().__init__()
        self.can_share_loop = can_share_loop

    def rewrite_region(self, region: Region) -> Region:
        new = _Scheduler(self, region).run()
        return region if new.nodes == region.nodes else new


class _Scheduler:
    def __init__(self, fuser: _Fuser, region: Region) -> None:
        self.fuser, self.region, self.nodes = fuser, region, list[Node]()
        self.position = {node: index for index, node in enumerate(region.nodes)}
        self.uses = {node: node.uses() for node in [*region.nodes, region.exit]}
        self.use_count = Counter(value for values in self.uses.values() for value in values)
        self.open: dict[Value | None, _Group] = {}
        self.last_read_for: dict[Value, Value] = {}

    @functools.cached_property
    def last_use(self) -> dict[Value, int]:
        return last_uses(self.region)

    def run(self) -> Region:
        latest_risk: list[Value] = []
        for node in self.region.nodes:
            if may_fail(node):
                self.close_makers_of(latest_risk)
                latest_risk = [] if self.must_wait(node) else [*node.outputs]
            if group := _alone(node, self.fuser.can_share_loop):
                self.join(group)
                continue
            self.close_makers_of(list(self.open) if _is_barrier(node) else self.uses[node])
            self.nodes.append(self.fuser.with_rewritten_regions(node))
        self.close_makers_of(list(self.open))
        return Region(self.region.params, self.nodes, self.region.exit)

    def must_wait(self, node: Node) -> bool:
        """Whether it is an update of a tensor that is still to be read. Made now, it would need a copy."""
        return is_update(node) and self.last_use[node.inputs[0]] > self.position[node]

    def join(self, group: _Group) -> None:
        [node] = group.nodes
        makers = [self.open[value] for value in node.inputs if value in self.open]
        for other in dict.fromkeys([*makers, *self.other_readers(node, group)]):
            if other.shape is None:
                continue
            if self.can_merge(node, group, other):
                group.nodes += other.nodes
                group.axes = other.axes if group.axes is None else group.axes
            elif other in makers:
                self.close(other)
        self.open.update((each.outputs[0], group) for each in group.nodes)
        if group.shape is None and len(self.open) > MOST_NODES:  # so that a chain of views is never long
            self.close(group)

    def other_readers(self, node: Node, group: _Group) -> list[_Group]:
        """Groups that go over one of the same tensors. In one loop, they would read it only once."""
        shared = [
            value for value in node.inputs if group.shape and getattr(value.type, "shape", ()) == group.shape
        ]
        earlier = [self.last_read_for.get(value) for value in shared]
        self.last_read_for.update(dict.fromkeys(shared, node.outputs[0]))
        return [self.open[result] for result in earlier if result in self.open]

    def can_merge(self, node: Node, group: _Group, other: _Group) -> bool:
        """A total is only ready when the loop has ended, so nothing in the loop can use it."""
        uses_total = any(each.outputs[0] in node.inputs and "axes" in each.attrs for each in other.nodes)
        same_loop = group.shape == other.shape and (
            None in (group.axes, other.axes) or group.axes == other.axes
        )
        return same_loop and not uses_total and len(group.nodes) + len(other.nodes) <= MOST_NODES

    def close_makers_of(self, values: Iterable[Value | None]) -> None:
        for value in values:
            if value in self.open:
                self.close(self.open[value])

    def close(self, group: _Group) -> None:
        nodes = sorted(group.nodes, key=self.position.__getitem__)
        for node in nodes:
            del self.open[node.outputs[0]]
        self.close_makers_of(value for node in nodes for value in node.inputs)
        self.nodes.append(nodes[0] if len(nodes) == 1 else self.fused(nodes))

    def fused(self, nodes: list[Node]) -> Node:
        inside = Counter(value for node in nodes for value in node.inputs)
        made = [node.outputs[0] for node in nodes]
        results = [value for value in made if not 0 < self.use_count[value] == inside[value]]
        # The group's node takes over the values that others use, so that those others need not change.
        inner = {value: value.fresh() for value in results}
        nodes = [
            node.but(outputs=(inner[value],)) if value in inner else node for node, value in zip(nodes, made)
        ]
        self.fuser.stand_in_for(nodes[-1])
        self.fuser.origin = ()
        self.fuser.forward = self.fuser.tangent_of = self.fuser.copy_of = None
        body = substitute(Region((), nodes, self.fuser.exit("yield", results)), inner)
        return self.fuser.node("fused", (), results, regions=[body])
