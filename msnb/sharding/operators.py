"""Units as the user sees them: operators that have a strategy, which can be changed."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from msnb.core.rules.costs import shape_of
from msnb.ir.graph import Node, Value
from msnb.ir.strategy import Handle
from msnb.ir.types import TensorType
from msnb.sharding.layouts import Layout
from msnb.sharding.plan import Operator, Strategy
from msnb.sharding.search.problem import Problem
from msnb.sharding.search.units import Choice, Split, Step, Unit, pieces
from msnb.sharding.strategies import Operands


def _counts_of(problem: Problem, unit: Unit, split: Split) -> tuple[int, ...]:
    return tuple([pieces(problem.mesh, split, (factor,)) for factor in range(len(unit.sizes))])


def _first_steps(problem: Problem) -> dict[int, Step]:
    """By uid, for each unit that has something to decide or was given a strategy."""
    return {
        unit.first.node.uid: unit.first for unit in problem.units if unit.first and (unit.sizes or unit.call)
    }


def _operands(first: Step) -> Operands:
    node, unit = first.node, first.unit
    if unit.call:
        return Operands(unit.call.name, node.source, unit.call.shapes, unit.call.operands, unit.sizes)
    tensors = [(shape_of(value), port.labels) for value, port in zip(node.operands, first.operands) if port]
    if node.op == "broadcast_to":  # it has dimensions to split that its operand lacks
        tensors = [(shape_of(node.outputs[0]), first.result.labels)]
    return Operands(
        node.op, node.source, [each[0] for each in tensors], [each[1] for each in tensors], unit.sizes
    )


def change_strategies(problem: Problem, changes: Mapping[int, Strategy | None]) -> None:
    firsts = _first_steps(problem) if changes else {}
    for uid, strategy in changes.items():
        if uid not in firsts:
            raise ValueError(f"the plan has no operator with the uid {uid} that can take a strategy")
        given = None if strategy is None else tuple(map(tuple, strategy))
        firsts[uid].unit.counts = (
            None if given is None else _operands(firsts[uid]).counts(given, problem.devices)
        )


def _keys(problem: Problem) -> dict[int, str]:
    """By uid, a name for each operator that the next compilation of the same code will also give it."""
    firsts, counts, keys = _first_steps(problem), Counter[str](), {}
    for node in problem.grouping.by_uid.values():
        if first := firsts.get(node.uid):
            function = node.source.function if node.source.function.isidentifier() else ""
            name = first.unit.call.name if first.unit.call else node.op
            key = f"{node.scope or function or node.source.text}: {name}"
            counts[key] += 1
            keys[node.uid] = key if counts[key] == 1 else f"{key} {counts[key]}"
    return keys


def named_changes(problem: Problem, by_key: Mapping[str, Strategy | None]) -> dict[int, Strategy | None]:
    """The context's `strategies` hold for every graph, so some may name no operator of this one."""
    return {uid: by_key[key] for uid, key in (_keys(problem) if by_key else {}).items() if key in by_key}


def _handles(problem: Problem) -> dict[int, Handle]:
    """An object that is called twice gives its strategy to both calls, and so is the handle of neither."""
    calls = {uid: first.unit.call for uid, first in _first_steps(problem).items()}
    handles = {uid: call.handle for uid, call in calls.items() if call and call.handle}
    uses = Counter(handles.values())
    return {uid: handle for uid, handle in handles.items() if uses[handle] == 1}


def _alternatives(operands: Operands, devices: int) -> list[Strategy]:
    found: list[tuple[int, ...]] = [()]
    for size in operands.sizes:
        found = [
            (*counts, count)
            for counts in found
            for count in range(1, size + 1)
            if math.gcd(size, devices // math.prod(counts)) % count == 0
        ]
    return [*map(operands.strategy, found)]


def operators(problem: Problem, choice: Choice, origin: str) -> Iterator[Operator]:
    """In the order of the source. `origin` is how those that were given no strategy got theirs."""
    order = {node.uid: index for index, node in enumerate(problem.grouping.by_uid.values())}
    keys, handles = _keys(problem), _handles(problem)
    ruled = [
        replace(_operator(problem, choice, first, origin), key=keys[uid], handle=handles.get(uid))
        for uid, first in _first_steps(problem).items()
    ]
    others = [_without_rule(problem, node) for node in dict.fromkeys(problem.without_rule)]
    yield from sorted(ruled + others, key=lambda operator: order[operator.uid])


def _operator(problem: Problem, choice: Choice, first: Step, origin: str) -> Operator:
    unit, operands = first.unit, _operands(first)
    strategy = operands.strategy(_counts_of(problem, unit, choice[unit]))
    forward = [step for step in dict.fromkeys([first, *unit.steps]) if not step.is_follower]
    used, made, positions = dict[Value, Layout](), dict[Value, Layout](), dict[Value, int]()
    labels = [*operands.labels] if unit.call else []
    for step in forward:
        for value, port in zip(step.node.operands, step.operands):
            if port and value not in made and (port.labels or step is first):
                used.setdefault(value, problem.layout(port, choice))
                positions.setdefault(
                    value, labels.index(port.labels) if port.labels in labels else len(labels)
                )
        made[step.node.outputs[0]] = problem.layout(step.result, choice)
    inside = {step.node for step in forward}
    users = problem.grouping.users
    leaving = [
        pair for pair in made.items() if any(n not in inside and not n.forward for n in users[pair[0]])
    ]
    is_as_marked = unit.call is not None and unit.counts is not None and unit.counts == unit.call.counts
    return Operator(
        first.node.uid,
        operands.name,
        operands.source,
        strategy,
        origin if unit.counts is None else "given",
        _needed_whole(unit.call.strategy, strategy) if unit.call and is_as_marked else "",
        tuple(sorted(used.items(), key=lambda pair: positions[pair[0]])),  # as the strategy lists them
        tuple(pair for pair in leaving or [*made.items()][-1:] if isinstance(pair[0].type, TensorType)),
        tuple(dict.fromkeys(step.node for step in unit.steps)),
        functools.partial(_alternatives, operands, problem.devices),
    )


def _needed_whole(asked: Strategy, got: Strategy) -> str:
    places = [
        f"dimension {axis} of operand {index}"
        for index, pair in enumerate(zip(asked, got))
        for axis, (wanted, count) in enumerate(zip(*pair))
        if wanted != count
    ]
    return f"it was given {asked}, but it needs {' and '.join(places)} whole" if places else ""


def _without_rule(problem: Problem, node: Node) -> Operator:
    def whole(values: Sequence[Value]) -> tuple[tuple[Value, Layout], ...]:
        tensors = (value for value in values if isinstance(value.type, TensorType))
        return tuple((value, Layout.whole(problem.mesh, len(shape_of(value)))) for value in tensors)

    name = node.strategy.call.name if node.strategy else node.op
    note = f"`{node.op}` has no sharding rule, so it runs replicated, on whole tensors"
    shapes = node.strategy.call.shapes if node.strategy else [shape_of(v) for v, _ in whole(node.inputs)]
    strategy = tuple((1,) * len(shape) for shape in shapes)
    return Operator(
        node.uid,
        name,
        node.source,
        strategy,
        "no rule",
        note,
        whole(node.inputs),
        whole(node.outputs),
        (node,),
        list,
    )
