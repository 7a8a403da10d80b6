"""Puts each node that has a rule into a unit.

Backward nodes go with their forward node, so they inherit its strategy. A Parameter's update and its
optimizer's state go with the Parameter. A wrong guess here can only cost time: wherever two nodes disagree
about a layout, even in one unit, the tensor is redistributed.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msnb.core.record import Trait, has_trait, is_view
from msnb.core.rules.costs import shape_of
from msnb.core.rules.factors import Factoring, factoring_of
from msnb.ir.graph import Const, Graph, Node, Value
from msnb.ir.strategy import Labels
from msnb.primitives import OPS
from msnb.sharding.search.parameters import parameter_units
from msnb.sharding.search.units import Step, Unit, usable_sizes
from msnb.sharding.strategies import relabelled


class Grouping:
    def __init__(self, graph: Graph, earlier: Sequence[Graph], devices: int) -> None:
        """`earlier` stages still have the forward nodes whose results turned out not to be needed."""
        nodes = graph.nodes()
        known = [*(node for each in earlier for node in each.nodes()), *nodes]
        self.devices = devices
        self.by_uid = {node.uid: node for node in known}
        self.makers = {value: node for node in known for value in node.outputs}
        self.users: dict[Value, list[Node]] = defaultdict(list)
        for node in nodes:
            for value in () if node.joined else node.inputs:
                self.users[value].append(node)
        self.totals = {total for node in nodes for total in self._totals(node)}
        self.steps: dict[Node, Step | None] = {}
        self.calls: dict[int, Unit] = {}
        self.labels: dict[Unit, dict[Value, Labels]] = defaultdict(dict)  # of the tensors that a unit has met
        self.parameters = parameter_units(graph, self.makers, self.users, devices)
        for node in sorted(nodes, key=lambda node: node.forward is not None):
            self.step(node)

    # Parameters

    def _parameter_step(self, node: Node, factoring: Factoring, unit: Unit, own: Labels) -> Step:
        """The factors of a Parameter's unit are its dimensions."""
        for axis, factor in enumerate(own):
            if factor is None:
                unit.sizes[axis] = 1
        if node.strategy and (counts := node.strategy.call.counts):  # a write decides how the Parameter lies
            unit.counts = tuple([1 if label is None else counts[label] for label in node.strategy.result])
        unit.counts = unit.counts and tuple(map(math.gcd, unit.counts, unit.sizes))
        return Step(
            node, factoring, unit, tuple([own.index(factor) for factor in range(len(factoring.sizes))])
        )

    # Operators

    def step(self, node: Node) -> Step | None:
        """None if the node has no rule."""
        if node not in self.steps:
            factoring = factoring_of(node, self.makers)
            step = self.steps[node] = self._new_step(node, factoring) if factoring else None
            if step and step.unit.kind == "operator":
                self._remember(step)
        return self.steps[node]

    def _new_step(self, node: Node, factoring: Factoring) -> Step | None:
        if OPS[node.op].refs and not factoring.when_loaded:
            unit = self.parameters.get(node.inputs[0])  # dead code may read a Parameter that is gone
            return self._parameter_step(node, factoring, unit, factoring.operands[0] or ()) if unit else None
        if node in self.parameters:
            return self._parameter_step(node, factoring, self.parameters[node], factoring.result)
        if (
            step := self._marked(node, factoring)
            or self._passing(node, factoring)
            or self._inheriting(node, factoring)
        ):
            return step
        unit = Unit("operator", usable_sizes(factoring.sizes, self.devices))
        unit.first = Step(node, factoring, unit, tuple(range(len(factoring.sizes))))
        return unit.first

    def _marked(self, node: Node, factoring: Factoring) -> Step | None:
        """A node of an operator on which `shard` was called."""
        if (mark := node.strategy) is None:
            return None
        if mark.call.uid not in self.calls:
            sizes = usable_sizes(mark.call.sizes, self.devices)
            counts = mark.call.counts and tuple(map(math.gcd, mark.call.counts, sizes))
            self.calls[mark.call.uid] = Unit("operator", sizes, counts, mark.call)
        unit, found = self.calls[mark.call.uid], [None] * len(factoring.sizes)
        for own, labels in zip((factoring.result, *factoring.operands), (mark.result, *mark.operands)):
            if own and labels and len(own) >= len(labels):  # `vmap` puts its dimension in front
                found = _adopted(factoring, unit, found, own[len(own) - len(labels) :], labels)[0]
        step = Step(node, factoring, unit, tuple(found), self._passed(node, factoring, unit, found))
        unit.first = unit.first or step
        return step

    def _totals(self, node: Node) -> Iterator[Value]:
        """The variables of a backward loop that it only adds to, as it does to a weight's gradient."""
        for index in range(len(node.outputs)) if node.repeats and node.forward else ():
            ends = [
                (region.params[index], region.exit.inputs[index - len(node.outputs)])
                for region in node.regions
            ]
            if all(self._only_grows(*pair) for pair in ends) and any(start is not end for start, end in ends):
                yield from (node.outputs[index], *(start for start, _ in ends))

    def _only_grows(self, start: Value, end: Value) -> bool:
        while len(self.users[start]) == 1 and start is not end:
            [user] = self.users[start]
            if user.op != "add" or user.outputs[0].type != start.type:
                return False
            start = user.outputs[0]
        return start is end and len(self.users[end]) == 1

    def _terms(self, node: Node, factoring: Factoring) -> list[Step]:
        """What makes the operands of a linear node, if each may be a partial sum that only this node uses."""
        operands = [node.inputs[index] for index in factoring.linear if node.inputs[index] not in self.totals]
        makers = [self.steps.get(self.makers.get(value, node)) for value in operands]
        terms = [step for step in makers if step and step.result.partial and step.result.reduce == "sum"]
        is_private = all(len(self.users[value]) == 1 for value in operands)
        return terms if is_private and len(terms) == len(operands) else []

    def _passed(
        self, node: Node, factoring: Factoring, unit: Unit, found: Sequence[int | None]
    ) -> tuple[int, ...]:
        partial = next(
            (term.result.partial for term in self._terms(node, factoring) if term.unit is unit), ()
        )
        return tuple([factor for factor in partial if factor not in found])

    def _passing(self, node: Node, factoring: Factoring) -> Step | None:
        """Partial sums are added up before they are reduced: after `cross_batch`, and in a gradient."""
        gathers_gradient = node.forward is not None and (node.op == "add" or is_view(node))
        for term in reversed(self._terms(node, factoring)):
            unit, index = term.unit, node.inputs.index(term.node.outputs[0])
            if gathers_gradient and term.is_follower or unit.call and unit.call.stays_partial:
                own, labels = factoring.operands[index] or (), term.result.labels
                found = _adopted(factoring, unit, [None] * len(factoring.sizes), own, labels)[0]
                if relabelled(own, found) == labels and None not in found:
                    passed = self._passed(node, factoring, unit, found)
                    return Step(node, factoring, unit, tuple(found), passed, node.forward is not None)
        return None

    def _inheriting(self, node: Node, factoring: Factoring) -> Step | None:
        """A backward node's factors are the forward node's: by the tensors that they share, else by shape."""
        forward = self.by_uid.get(node.forward or 0)
        leader = self.step(forward) if forward and forward is not node else None
        if leader is None or leader.unit.kind != "operator":
            return None
        unit, found, unknown = leader.unit, [None] * len(factoring.sizes), []
        for value, own in zip(node.operands, factoring.operands):
            if own and (labels := self._labels_in(unit, value)):
                found = _adopted(factoring, unit, found, own, labels)[0]
            elif own and not isinstance(value, Const):  # a constant can be had in any layout
                unknown.append((value, own))
        *operands, result = self._tensors(leader)
        guesses = [(value, own, [result, *operands]) for value, own in unknown]
        for value, own, alike in (*guesses, (node.outputs[0], factoring.result, [*operands, result])):
            tries = (
                _adopted(factoring, unit, found, own, labels)
                for v, labels in alike
                if shape_of(v) == shape_of(value)
            )
            found = next((each for each, agrees in tries if agrees), found)
        if found and not any(factor is not None for factor in found):
            return None
        return Step(node, factoring, unit, tuple(found), self._passed(node, factoring, unit, found), True)

    def _tensors(self, step: Step) -> Iterator[tuple[Value, Labels]]:
        for value, port in zip((*step.node.operands, *step.node.outputs), (*step.operands, step.result)):
            if port:
                yield value, port.labels

    def _remember(self, step: Step) -> None:
        known = self.labels[step.unit]
        for value, labels in self._tensors(step):
            known.setdefault(value, labels)
            maker = self.makers.get(value)
            if maker and has_trait(maker, Trait.PERMUTES):  # a gradient may undo it
                order = [maker.attrs["axes"].index(axis) for axis in range(len(labels))]
                known.setdefault(maker.inputs[0], tuple([labels[at] for at in order]))

    def _labels_in(self, unit: Unit, value: Value) -> Labels | None:
        """Follows a tensor back through stacks and views, to one that the unit has met."""
        if value in self.labels[unit] or (maker := self.makers.get(value)) is None:
            return self.labels[unit].get(value)
        push = self.by_uid.get(maker.forward or 0)
        if (
            has_trait(maker, Trait.POPS)
            and push
            and has_trait(push, Trait.PUSHES)
            and len(push.inputs) == len(maker.outputs)
        ):
            pushed = push.inputs[maker.outputs.index(value)]
            return self._labels_in(unit, pushed) if shape_of(pushed) == shape_of(value) else None
        factoring = factoring_of(maker, self.makers) if is_view(maker) else None
        # A view that is linear keeps each element.
        if factoring and factoring.linear and (labels := self._labels_in(unit, maker.inputs[0])):
            nothing = [None] * len(factoring.sizes)
            found, _ = _adopted(factoring, unit, nothing, factoring.operands[0] or (), labels)
            return relabelled(factoring.result, found)
        return None


def _adopted(
    factoring: Factoring, unit: Unit, found: Sequence[int | None], own: Labels, labels: Labels
) -> tuple[list[Any], bool]:
    """Gives more of a rule's factors one of the unit's, from a tensor that has `own` and `labels`.

    Also says whether that agrees with what has been `found` so far.
    """
    result, agrees = list(found), True
    for factor, label in zip(own, labels):
        if factor is None or label is None or result[factor] == label:
            continue
        if (
            result[factor] is None
            and label not in result
            and factoring.sizes[factor] % unit.sizes[label] == 0
        ):
            result[factor] = label
        else:
            agrees = False
    return result, agrees
