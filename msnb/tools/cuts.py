"""Finds where a program cuts a gradient on purpose: `stop_gradient`, `item`, `asnumpy` and `tolist`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from msnb.backends.stages import Role, Step
from msnb.core.record import Kind, Trait, has_trait, kind_of_node
from msnb.ir import dtypes
from msnb.ir.graph import Graph, Node, Value
from msnb.ir.reaching import reached
from msnb.ir.types import BOOL, COMPLEX, FLOAT, OBJECT, STACK, RefType, TensorType
from msnb.passes.autodiff.cotangents import gradient_name
from msnb.passes.autodiff.leaving import differentiated_values, on_tensors
from msnb.passes.autodiff.tangents import tangent_name

_GIVE_THE_NUMBERS = ("asnumpy", "numpy", "tolist")


@dataclass(frozen=True)
class Cut:
    name: str  # as the user wrote it
    node: Node
    feeds_a_result: bool  # then the gradient is not the slope of that result

    @property
    def is_asked_for(self) -> bool:
        """Whether cutting is all that it is for. The others may be meant only to get at the numbers."""
        return has_trait(self.node, Trait.CUTS)


def cuts_in(graph: Graph, wrt: Iterable[Value], of: Iterable[int] = ()) -> list[Cut]:
    """The cuts of values that depend on `wrt`, in a lowered graph. `of` are positions of its results."""
    active, nodes = differentiated_values(graph, wrt), graph.nodes()
    feeding = _feeding(graph, [graph.body.exit.inputs[index] for index in of])
    users = defaultdict(list)
    for node in nodes:
        for value in node.inputs:
            users[value].append(node)
    cuts, rules = [], {node.source for node in nodes if has_trait(node, Trait.USERS_GRADIENT)}
    for node in nodes:
        if has_trait(node, Trait.CUTS) and node.source in rules:  # before the code that a `bprop` stands for
            continue
        feeds = not feeding.isdisjoint(node.outputs)
        if any(value in active and _is_float(value) for value in node.inputs) and not on_tensors(node):
            if name := _name_of_cut(node, users, feeds):
                cuts.append(Cut(name, node, feeds))
    return cuts


def cuts_of_gradients(steps: Sequence[Step]) -> Iterator[Cut]:
    """Those of each gradient that a compilation takes."""
    for step in steps:
        if step.role is Role.GRADIENT and step.before:
            forward, gradient = step.before, step.graph
            count = len(forward.result_types)
            if gradient.result_types[count:] == (STACK,):  # the forward half of a `vjp`, which names none
                wrt = [each for each in forward.params if not isinstance(each.type, RefType)]
            else:
                names = set(gradient.result_names[count:])
                wrt = [each for each in forward.params if gradient_name(each) in names]
            yield from cuts_in(forward, wrt, range(count))
        elif step.role is Role.TANGENT and step.before:
            names = {each.name for each in step.graph.params}
            wrt = [each for each in step.before.params if each.name and tangent_name(each.name) in names]
            yield from cuts_in(step.before, wrt, range(len(step.before.result_types)))


def _is_float(value: Value) -> bool:
    return (
        value.type in (FLOAT, COMPLEX)
        or isinstance(value.type, TensorType)
        and dtypes.is_inexact(value.type.dtype)
    )


def _name_of_cut(node: Node, users: dict[Value, list[Node]], feeds_a_result: bool) -> str | None:
    match node.op:
        case "stop_gradient" if _is_the_users(node, users):
            return node.op
        case "to_number" if node.outputs[0].type == FLOAT:
            return "item"
        case "python":  # any other call may be only a log, which loses nothing
            label: str = node.attrs["call"].label
            return label if label in _GIVE_THE_NUMBERS or feeds_a_result else None
    return None


def _is_the_users(stop: Node, users: dict[Value, list[Node]]) -> bool:
    """msnb stops gradients too, in `logsumexp` and such."""
    is_used_elsewhere = any(node.source != stop.source for node in users[stop.outputs[0]])
    return is_used_elsewhere or "stop_gradient" in stop.source.text


def _feeding(graph: Graph, results: Iterable[Value]) -> set[Value]:
    """The values that these are computed from. One that only decides a branch is not among them."""
    sources = defaultdict[Value, list[Value]](list)
    for node in graph.nodes():
        if node.callee:
            callee = graph.functions[node.callee]
            for target, source in (
                *zip(callee.params, node.inputs),
                *zip(node.outputs, callee.body.exit.inputs),
            ):
                sources[target].append(source)
        for index, output in enumerate(node.outputs):
            if node.regions:
                sources[output] += node.sources(index)
                for region in node.regions if node.repeats else ():
                    sources[region.params[index]].append(output)
            elif not node.callee:
                sources[output] += node.inputs
        if kind_of_node(node) is Kind.HOST:  # it may store its operands in an object that it is given
            for given in (each for each in node.inputs if each.type == OBJECT):
                sources[given] += node.inputs

    def without_truths(values: Iterable[Value]) -> Iterator[Value]:
        return (value for value in values if not _is_a_truth(value))

    return reached(without_truths(results), lambda value: without_truths(sources[value]))


def _is_a_truth(value: Value) -> bool:
    return value.type == BOOL or isinstance(value.type, TensorType) and dtypes.is_bool(value.type.dtype)
