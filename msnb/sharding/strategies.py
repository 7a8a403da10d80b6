"""Checks a strategy that the user gave, and marks the nodes of the operator with it.

An operator such as ReduceMean or LayerNorm is several nodes. Their rules say which dimensions of its
operands go together, so any operator can be given a strategy, and none needs a rule of its own.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from msnb.core.rules.costs import shape_of
from msnb.core.rules.factors import Factoring, factoring_of
from msnb.ir.errors import CompileError
from msnb.ir.graph import Node, Value, tick
from msnb.ir.source import Span
from msnb.ir.strategy import Handle, Labels, NodeStrategy, ShardedCall
from msnb.ir.types import Shape, shape_text
from msnb.sharding.plan import Strategy


@dataclass(frozen=True)
class Operands:
    """The tensors that an operator was given, with the factor that each dimension belongs to."""

    name: str
    source: Span
    shapes: Sequence[Shape]
    labels: Sequence[Labels]
    sizes: Sequence[int]  # of the factors. 1: the operator needs it whole

    def strategy(self, counts: Sequence[int]) -> Strategy:
        return tuple(tuple(1 if f is None else counts[f] for f in labels) for labels in self.labels)

    def counts(self, strategy: Strategy, devices: int) -> tuple[int, ...]:
        """Into how many pieces the strategy cuts each factor. A bad one is refused."""
        if problem := self._problem(strategy, devices):
            raise CompileError.at(
                self.source,
                f"{self.name} cannot take the strategy {strategy}: {problem}",
                f"Its operands are {', '.join(map(shape_text, self.shapes)) or 'none'}. "
                f"On {devices} devices, {self._nearest(strategy, devices)} would work.",
                ValueError,
            )
        return tuple(
            pieces if size % pieces == 0 else 1 for pieces, size in zip(self._asked(strategy), self.sizes)
        )

    def _asked(self, strategy: Strategy) -> list[int]:
        asked = [1] * len(self.sizes)
        for labels, splits in zip(self.labels, strategy):
            for factor, pieces in zip(labels, splits):
                if factor is not None:
                    asked[factor] = max(asked[factor], pieces)
        return asked

    def _problem(self, strategy: Strategy, devices: int) -> str | None:
        if len(strategy) != len(self.shapes):
            return (
                f"it needs one tuple for each tensor operand, so {len(self.shapes)} and not {len(strategy)}"
            )
        first: dict[int | None, tuple[str, int]] = {}
        for index, (shape, labels, splits) in enumerate(zip(self.shapes, self.labels, strategy)):
            if len(splits) != len(shape):
                return f"operand {index} has {len(shape)} dimensions, and {splits} is for {len(splits)}"
            for axis, (size, factor, pieces) in enumerate(zip(shape, labels, splits)):
                place = f"dimension {axis} of operand {index}"
                if pieces > 1 and size is None:
                    return f"{place} cannot be split, since its size is known only when the graph runs"
                if size and size % pieces:
                    return f"{place} has size {size}, which does not divide into {pieces} pieces"
                other, others_pieces = first.setdefault(factor, (place, pieces))
                if factor is not None and others_pieces != pieces:
                    return f"{other} goes with {place}, but they are split {others_pieces} and {pieces} ways"
        together = [pieces for pieces, size in zip(self._asked(strategy), self.sizes) if size > 1]
        for needed in map(math.prod, (together, *strategy)):
            if needed > devices:
                return f"it needs {needed} devices, and there are {devices}"
            if devices % needed:
                return f"its {needed} pieces cannot be shared evenly among {devices} devices"
        return None

    def _nearest(self, strategy: Strategy, devices: int) -> Strategy:
        """As much of what was asked as can be had or, if that is nothing, the widest split there is."""
        for asked in (self._asked(strategy), [devices] * len(self.sizes)):
            counts = [1] * len(self.sizes)
            for factor, (most, size) in enumerate(zip(asked, self.sizes)):
                room = math.gcd(size, devices // math.prod(counts))
                for pieces in range(min(most, room), 0, -1):
                    counts[factor] = pieces
                    if room % pieces == 0 and not self._problem(self.strategy(counts), devices):
                        break
            if math.prod(counts) > 1:
                break
        return self.strategy(counts)


def _met(factoring: Factoring, node: Node, known: dict[Value, Labels]) -> list[list[int]]:
    """For each factor of the node, the labels that its operands bring to it."""
    met: list[list[int]] = [[] for _ in factoring.sizes]
    for value, own in zip(node.operands, factoring.operands):
        for factor, label in zip(own or (), known.get(value, ())):
            if factor is not None and label is not None:
                met[factor].append(label)
    return met


def relabelled(labels: Labels, found: Sequence[int | None]) -> Labels:
    return tuple([None if label is None else found[label] for label in labels])


def _factors(
    operands: Sequence[Value], rules: Sequence[tuple[Node, Factoring]]
) -> tuple[list[Labels], list[int]]:
    """Gives each dimension a label of its own, and joins those that meet in a node."""
    known: dict[Value, Labels] = {}
    joined: list[int] = []
    for value in operands:
        known[value] = tuple(range(len(joined), len(joined) + len(shape_of(value))))
        joined += range(len(joined), len(joined) + len(shape_of(value)))
    largest = [1] * len(joined)
    for node, factoring in rules:
        met = _met(factoring, node, known)
        for labels, size in zip(met, factoring.sizes):
            alike = {joined[label] for label in labels}
            joined = [min(alike) if label in alike else label for label in joined]
            for label in labels:
                largest[label] = math.lcm(largest[label], size)
        known[node.outputs[0]] = relabelled(factoring.result, [each[0] if each else None for each in met])
    factors = sorted(set(joined))
    sizes = [math.gcd(*(size for size, own in zip(largest, joined) if own == each)) for each in factors]
    return [relabelled(known[value], [*map(factors.index, joined)]) for value in operands], sizes


def mark(
    name: str,
    source: Span,
    operands: Sequence[Value],
    nodes: Sequence[Node],
    strategy: Strategy | None,
    stays_partial: bool,
    devices: int,
    handle: Handle | None = None,
) -> None:
    """`nodes` are all that one call of an operator has just made, from `operands`, which are distinct."""
    makers = {value: node for node in nodes for value in node.outputs}
    rules = {node: factoring_of(node, makers) for node in nodes}
    labels, sizes = _factors(operands, [(node, factoring) for node, factoring in rules.items() if factoring])
    given = Operands(name, source, [*map(shape_of, operands)], labels, sizes)
    counts = None if strategy is None else given.counts(strategy, devices)
    known, marks = dict(zip(operands, labels)), dict[Node, tuple[Labels, tuple[Labels | None, ...]]]()
    for node, factoring in rules.items():
        if not any(value in known for value in node.inputs):  # it only makes a constant, such as positions
            continue
        found: list[int | None] = []
        for met, size in zip(_met(factoring, node, known), factoring.sizes) if factoring else ():
            usable = [
                label for label in met if label not in found and (not counts or size % counts[label] == 0)
            ]
            found.append(usable[0] if usable else None)
            for label in usable[:1]:
                sizes[label] = math.gcd(sizes[label], size)
        known.update(dict.fromkeys(node.outputs, relabelled(factoring.result, found) if factoring else ()))
        if node.op not in ("Load", "AssignRows"):  # a Parameter may be read where it lies, and then moved
            marked = [each and relabelled(each, found) for each in factoring.operands] if factoring else []
            marks[node] = relabelled(factoring.result, found) if factoring else (), tuple(marked)
    call = ShardedCall(
        name, strategy or (), tuple(given.shapes), tuple(labels), tuple(sizes), counts, stays_partial, tick(),
        handle,
    )  # fmt: skip
    for node, (result, each) in marks.items():
        node.strategy = NodeStrategy(call, result, each)
