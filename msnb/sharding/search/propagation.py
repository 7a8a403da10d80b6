"""Splits for the units that were given no strategy: each takes after its neighbours, to move the least."""

from __future__ import annotations

import itertools
from collections import defaultdict
from typing import NamedTuple

from msnb.ir.types import TensorType
from msnb.sharding.search.parameters import assigned_by
from msnb.sharding.search.problem import Flow, Problem
from msnb.sharding.search.routes import route_time
from msnb.sharding.search.units import Choice, Port, Split, Unit, arrangements, extended, filled

ARRANGEMENTS_TRIED = 64
"""A given strategy leaves open which device has which tile. This many ways are tried, besides likely ones."""


class Link(NamedTuple):
    """A tensor that a unit shares with another."""

    flow: Flow
    own: Port
    other: Port
    is_incoming: bool


def propagate(problem: Problem, by_batch: bool = False) -> Choice:
    """`by_batch` starts from inputs that are split by their first dimension, and whole Parameters."""
    propagation = _Propagation(problem)
    if by_batch:
        propagation.choice.update(
            {unit: problem.unsplit for unit in problem.units if unit.kind == "parameter"}
        )
        for unit in _batched_inputs(problem):
            if unit not in propagation.choice:
                propagation.choice[unit] = filled(problem.mesh, unit.sizes[:1], problem.unsplit)
                propagation.spread()
    propagation.spread()
    return dict.fromkeys(problem.units, problem.unsplit) | propagation.choice


def _batched_inputs(problem: Problem) -> list[Unit]:
    """The first input that has a dimension to split says how long a batch is."""
    flows = problem.ports[problem.graph.name].flows
    inputs = [flows[param] for param in problem.graph.params if isinstance(param.type, TensorType)]
    lengths = [flow.type.shape[:1] for flow in inputs if flow.type.shape[:1] not in ((), (1,))]
    return [flow.made.unit for flow in inputs if lengths and flow.type.shape[:1] == lengths[0]]


def with_split_optimizer(problem: Problem, choice: Choice) -> Choice:
    """Each Parameter that is written is spread, with its update, over the devices that held copies of it."""
    written = (unit for unit in problem.units if any(assigned_by(step.node) for step in unit.steps))
    return choice | {unit: filled(problem.mesh, unit.sizes, choice[unit]) for unit in written}


class _Propagation:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.mesh = problem, problem.mesh
        self.choice: Choice = {
            unit: problem.unsplit for unit in problem.units if max(unit.sizes, default=1) == 1
        }
        self.links: dict[Unit, list[Link]] = defaultdict(list)
        for flow in problem.flows:
            for port, step in flow.uses:
                if port.unit is not flow.made.unit:
                    if not (step and step.is_follower):
                        self.links[port.unit].append(Link(flow, port, flow.made, True))
                    if not (flow.maker and flow.maker.is_follower):
                        self.links[flow.made.unit].append(Link(flow, flow.made, port, False))
        self.listeners: dict[Unit, set[Unit]] = defaultdict(set)  # those that a unit's split is news to
        for unit, links in self.links.items():
            for link in links:
                self.listeners[link.other.unit].add(unit)

    def spread(self) -> None:
        """Forwards and backwards through the graph, until no unit learns more."""
        order, known, asked = self.problem.units, -1, set[Unit]()
        while known < len(self.choice):
            known = len(self.choice)
            for unit in (*order, *reversed(order)):
                if unit in self.choice or unit in asked:
                    continue
                asked.add(unit)
                if (split := self._best(unit)) is not None:
                    self.choice[unit] = split
                    asked -= self.listeners[unit]

    def _best(self, unit: Unit) -> Split | None:
        """None if, for all that is known so far, the unit may as well not be split."""
        links = [link for link in self.links[unit] if link.other.unit in self.choice]
        sizes, unsplit = unit.counts or unit.sizes, self.problem.unsplit
        wishes = list(dict.fromkeys(map(self._wishes, links)))
        options = [extended(self.mesh, sizes, unsplit, each) for each in wishes]
        everything = [wish for each in wishes for wish in each]
        options += [extended(self.mesh, sizes, option, everything) for option in options]
        if unit.counts is not None:
            tried = itertools.islice(arrangements(self.mesh, unit.counts), ARRANGEMENTS_TRIED if links else 1)
            options = [*tried, *(filled(self.mesh, unit.counts, option) for option in options)]

        def time_and_work(split: Split) -> tuple[int, int]:
            times: dict[Flow, int] = defaultdict(int)
            for link in links:  # the users of one tensor mostly share a route
                times[link.flow] = max(times[link.flow], self._time(link, split))
            return sum(times.values()), self.problem.work(unit, split)

        best = min(dict.fromkeys(options), key=time_and_work, default=unsplit)
        return None if best == unsplit and unit.counts is None else best

    def _wishes(self, link: Link) -> tuple[tuple[int, int], ...]:
        """The mesh axes that would have the tensor lie as the neighbour has it, each with its factor."""
        layout = self.problem.layout(link.other, self.choice)
        pairs = [*zip(link.own.labels, layout.dims)]
        if link.own.unit.kind == "place":
            pairs += zip(link.own.partial, [layout.partial])
        return tuple([(axis, factor) for factor, axes in pairs if factor is not None for axis in axes])

    def _time(self, link: Link, split: Split) -> int:
        layouts = link.own.layout(self.mesh, split), self.problem.layout(link.other, self.choice)
        start, target = reversed(layouts) if link.is_incoming else layouts
        return (
            route_time(link.flow.type.shape, link.flow.type.dtype.itemsize, start, target) * link.flow.passes
        )
