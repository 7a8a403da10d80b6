"""Before a graph is differentiated: the nodes at which a differentiated value leaves tensors.

    math.sin(t), float(t)   become operations on a float64 tensor, and so does the arithmetic on the result
    any other Python        runs with its operands on a tape, so that it can do just what it could do eagerly

A graph that has none of these stays as it is.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from msnb.core import dispatch, modes, recording, tape, trees
from msnb.core.interop import leaving
from msnb.core.interop.leaving import LostGradientError
from msnb.core.operands import Opaque, value_in
from msnb.core.record import Trait, has_trait
from msnb.core.registry import OPS
from msnb.core.rules.complex_numbers import conj, imag, is_complex_type, real
from msnb.core.tensor import Tensor
from msnb.ir.errors import CompileError
from msnb.ir.graph import Graph, Host, Node, Region, Value
from msnb.ir.types import COMPLEX, FLOAT, ListType, TensorType, Type
from msnb.passes.autodiff.activity import is_differentiable, spread_activity
from msnb.primitives.scalars import MATH, MATH_QUESTIONS, MATH_THAT_FAILS
from msnb.primitives.shapes import RESHAPE

CARRIERS: dict[Type, TensorType] = {each: each.as_tensor for each in (FLOAT, COMPLEX)}
"""What a differentiated Python number becomes."""

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "scalar_add": operator.add, "scalar_sub": operator.sub, "scalar_mul": operator.mul,
    "scalar_div": operator.truediv, "scalar_mod": operator.mod, "scalar_pow": operator.pow,
    "scalar_neg": operator.neg, "scalar_abs": operator.abs, "to_number": operator.pos,
    "scalar_real": real, "scalar_imag": imag, "scalar_conjugate": conj,
}  # fmt: skip


def with_gradients_kept(
    graph: Graph, wrt: Sequence[Value], cuts_floats: bool = False
) -> tuple[Graph, Sequence[Value]]:
    """The graph to differentiate, and the value that each result's gradient starts from.

    A result that is a Python float stays one. A further gradient passes on through it, unless `cuts_floats`.
    """
    if not any(has_trait(node, Trait.CALLS_BACK) or "by" in node.attrs for node in graph.nodes()):
        return graph, graph.body.exit.inputs
    return _Keeper(graph, wrt).rewritten({} if cuts_floats else {"by": "float"})


def on_tensors(node: Node) -> Callable[..., Any] | None:
    """What computes the node's Python float from tensors, if its gradient can be kept."""
    if has_trait(node, Trait.CALLS_BACK):
        return MATH.get(node.attrs["call"].label)
    if node.op == "to_number" and "by" in node.attrs:
        return operator.pos
    is_arithmetic = node.op in _ARITHMETIC and node.outputs[0].type in CARRIERS
    return _ARITHMETIC[node.op] if is_arithmetic and any(x.type in CARRIERS for x in node.inputs) else None


def _is_any_python(node: Node) -> bool:
    return has_trait(node, Trait.CALLS_BACK) and node.attrs["call"].label not in (*MATH, *MATH_QUESTIONS)


def differentiated_values(graph: Graph, wrt: Iterable[Value]) -> set[Value]:
    """The differentiated values, with Python floats and those of recursive functions among them."""
    active, known, nodes = {value for value in wrt if is_differentiable(value.type)}, -1, graph.nodes()
    while known != len(active):
        known = len(active)
        for each in graph.graphs():
            spread_activity(each.body.nodes, active)
        for node in nodes:
            if node.callee:
                callee = graph.functions[node.callee]
                pairs = *zip(node.inputs, callee.params), *zip(callee.body.exit.inputs, node.outputs)
                active.update([target for source, target in pairs if source in active])
            elif not active.isdisjoint(node.inputs) and on_tensors(node):
                active.update(node.outputs)
    return active


class _Keeper(recording.Recorder):
    def __init__(self, graph: Graph, wrt: Sequence[Value]) -> None:
        super().__init__()
        self.graph, self.active = graph, differentiated_values(graph, wrt)
        self.carriers = {
            value: Value(CARRIERS[value.type], value.name) for value in self.active if value.type in CARRIERS
        }
        refs = (recording.current() or self).refs
        self.parameters = [parameter for parameter, ref in refs.items() if ref in self.active]

    def rewritten(self, of_results: dict[str, str]) -> tuple[Graph, Sequence[Value]]:
        graph, exit = self.graph, self.graph.body.exit
        with recording.using(self):
            functions = {name: self.function(each) for name, each in graph.functions.items()}
            body = self.copied(graph.body, exit.inputs)
            ends = body.exit.inputs
            with self.inside(body):
                results = tuple(self.as_it_was(value, **of_results) for value in exit.inputs)
        body.exit = exit.but(inputs=results)
        return Graph(graph.name, body, graph.result_types, functions), ends

    def function(self, graph: Graph) -> Graph:
        results = graph.body.exit.inputs
        types = (CARRIERS[v.type] if v in self.carriers else t for v, t in zip(results, graph.result_types))
        return Graph(graph.name, self.copied(graph.body, results), tuple(types))

    def copied(self, region: Region, targets: Sequence[Value]) -> Region:
        """`targets` are the values that those of its exit go to."""
        with self.inside(Region(self.renamed(region.params))) as made:
            for node in region.nodes:
                self.stand_in_for(node)
                self.visit(node)
            self.stand_in_for(region.exit)
            made.exit = region.exit.but(inputs=self.passed(region.exit.inputs, targets))
        return made

    def renamed(self, values: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(self.carriers.get(value, value) for value in values)

    def passed(self, values: Sequence[Value], targets: Sequence[Value]) -> tuple[Value, ...]:
        return tuple(
            dispatch.to_value(self, self.as_carrier(value)) if target in self.carriers else value
            for value, target in zip(values, targets, strict=True)
        )

    def as_carrier(self, value: Value) -> Tensor:
        dtype = CARRIERS[COMPLEX if is_complex_type(value.type) else FLOAT].dtype
        wide = Tensor(dispatch.wrap(self.carriers.get(value, value)), dtype)
        return RESHAPE(wide) if wide.ndim else wide

    def as_it_was(self, value: Value, **attrs: str) -> Value:
        carrier = self.carriers.get(value)
        return value if carrier is None else self.apply("to_number", carrier, kind=str(value.type), **attrs)

    def visit(self, node: Node) -> None:
        is_active = not self.active.isdisjoint(node.inputs)
        if node.regions or node.callee:
            self.add(self.structure(node))
        elif is_active and (function := on_tensors(node)):
            result = function(*map(self.as_carrier, node.inputs))
            if has_trait(node, Trait.CALLS_BACK) and (label := node.attrs["call"].label) in MATH_THAT_FAILS:
                result = _as_strict_as_math(label, result, map(self.as_carrier, node.inputs))
            self.carriers[node.outputs[0]] = dispatch.to_value(self, result)
        elif _is_any_python(node) and (is_active or self.parameters):
            types = {i: value.type for i, value in enumerate(node.inputs) if value in self.active}
            call = _on_a_tape(node.attrs["call"], types, self.parameters)
            self.add(node.but(inputs=tuple(map(self.as_it_was, node.inputs)), attrs={"call": call}))
        elif self.carriers.keys().isdisjoint(node.inputs):
            self.add(node)
        elif has_trait(node, Trait.CONVERTS):
            self.add(node.but(inputs=self.renamed(node.inputs)))
        elif self.active.isdisjoint(node.outputs):  # a comparison, say, or a print
            self.add(node.but(inputs=tuple(map(self.as_it_was, node.inputs))))
        else:
            raise CompileError.at(node.source, str(LostGradientError("this Python float")), kind=TypeError)

    def structure(self, node: Node) -> Node:
        regions: Sequence[Region]
        if node.callee:
            regions, targets = (), self.graph.functions[node.callee].params
        elif node.repeats:
            test, body = node.regions
            regions = self.copied(test, (*node.conditions, *node.outputs)), self.copied(body, test.params)
            targets = test.params
        else:
            regions, targets = [self.copied(arm, node.outputs) for arm in node.regions], node.inputs
        self.stand_in_for(node)
        inputs, outputs = self.passed(node.inputs, targets), self.renamed(node.outputs)
        return node.but(inputs=inputs, outputs=outputs, regions=tuple(regions))


def _as_strict_as_math(label: str, result: Tensor, operands: Iterable[Tensor]) -> Any:
    """Where a tensor's operation makes a NaN or an infinity of finite numbers, `math` raises an error."""
    is_fine = OPS["isfinite"](result)
    for each in operands:
        is_fine = is_fine | ~OPS["isfinite"](each)
    return OPS["required"](result, is_fine, message=f"math domain error: `{label}` has no finite result here")


def _on_a_tape(call: Host, types: dict[int, Type], parameters: Sequence[Any]) -> Host:
    """`types` has those of the differentiated operands, by position. Nothing goes back over this tape."""

    def run(*data: Any) -> Any:
        watching, given = tape.Tape(), list(data)
        with modes.entered(watching):
            for parameter in parameters:
                watching.watch_parameter(parameter)
            for position in (position for position, type_ in types.items() if not _is_unwatched(type_)):
                given[position] = dispatch.to_data(watching.watch(dispatch.wrap_data(data[position]))[0])
            result = call(*given)
            tensors = (leaf for leaf in trees.leaves(result) if isinstance(leaf, Tensor))
            is_lost = any(leaving.is_differentiated(t) and watching.node_of(t._read()) for t in tensors)
        # No text, truth or count changes smoothly with what cannot be watched.
        is_smooth = not all(isinstance(leaf, str | int | np.bool_ | None) for leaf in trees.leaves(result))
        if is_lost or is_smooth and any(map(_is_unwatched, types.values())):
            raise LostGradientError(f"`{call.label}`, which runs as Python outside the graph,")
        return result

    return Host(call.label, run)


def _is_unwatched(type_: Type) -> bool:
    return type_ in CARRIERS or isinstance(type_, ListType)


def require_results_of_the_graph(nodes: Iterable[Node], results: Iterable[Any]) -> None:
    """An object from a Python node has no gradient. The error is at the line that first left the graph."""
    makers = {output: node for node in nodes if has_trait(node, Trait.CALLS_BACK) for output in node.outputs}
    values = (value_in(leaf) for leaf in results if isinstance(leaf, Opaque))
    if node := next((makers[value] for value in values if value in makers), None):
        while earlier := [makers[each] for each in node.inputs if each in makers]:
            node = earlier[0]
        raise CompileError.at(
            node.source,
            f"the result has no gradient: `{node.attrs['call'].label}` runs as Python outside the graph",
            "Compute it with operations on tensors, or give that step a gradient with `custom_vjp`.",
            TypeError,
        )
