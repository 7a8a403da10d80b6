"""What a value carries in forward mode, and how one primitive passes that on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msnb.core import dispatch
from msnb.core.broadcasting import full
from msnb.core.gradients import shaped_like_gradient
from msnb.core.recording import Recorder
from msnb.core.rules.forward import Push
from msnb.ir.builder import substitute, with_functions
from msnb.ir.graph import Graph, Node, Region, Value
from msnb.ir.types import STACK, ListType, TensorType, Type
from msnb.passes.autodiff.activity import numbers_of
from msnb.passes.batch.batching import batch
from msnb.passes.lower.exits import lower_exits
from msnb.passes.lower.inline import inline_calls
from msnb.primitives import OPS
from msnb.primitives.containers import lists
from msnb.primitives.containers.stacks import EMPTY
from msnb.primitives.shapes import BROADCAST_TO

Values = tuple[Value, ...]


@dataclass(frozen=True)
class Tangent:
    """How one value changes with the inputs.

    A variable may get a tangent on one path, and be a constant on another. `given` is the flag that says
    which, and without it `parts` are zeros. Those zeros must not go through forward rules: 0 times an
    infinite slope is NaN, where eager mode, which has no tangent there, gives a clean answer.
    """

    parts: Values
    given: Value


def tangent_name(name: str | None, order: int = 1) -> str | None:
    """As Newton wrote it: a dot for each derivative."""
    return name and f"{name}_{'d' * order}ot"


class Carrier:
    """Each value carries `order` tensors of its own type: its tangent, or its first derivatives."""

    def __init__(self, recorder: Recorder, push: Push, order: int) -> None:
        self.recorder, self.push, self.order = recorder, push, order
        self.sizes: Values = ()  # what a called graph must be passed, to make zeros

    def start(self, given: Sequence[Value]) -> None:
        """These are the tangents of the graph's inputs."""

    def type_for(self, type_: Type) -> Type:
        if isinstance(type_, ListType) and isinstance(item := self.type_for(type_.item), TensorType):
            return ListType(item)
        return numbers_of(type_)

    def new(self, primal: Value) -> Values:
        if primal.type is STACK:  # one stack has room for them all
            return (Value(STACK, tangent_name(primal.name)),)
        names = (tangent_name(primal.name, order + 1) for order in range(self.order))
        return tuple(Value(self.type_for(primal.type), name) for name in names)

    def zeros(self, primal: Value) -> Values:
        if primal.type is STACK:
            return (EMPTY,)
        if isinstance(primal.type, ListType):
            return (lists.empty(self.type_for(primal.type)),) * self.order
        type_, like = Carrier.type_for(self, primal.type), dispatch.wrap(primal)
        assert isinstance(type_, TensorType)
        shape = shaped_like_gradient(like).shape if type_.size is None else type_.shape
        return (dispatch.to_value(self.recorder, full(self.shape_for(shape), 0, type_.dtype)),) * self.order

    def shape_for(self, shape: Sequence[Any]) -> Sequence[Any]:
        return shape

    def through(self, node: Node, given: Sequence[Values | None]) -> list[Values | None]:
        """From what each input of a primitive carries to what each output does."""
        parts = [each and tuple(map(dispatch.wrap, each)) for each in given]
        results, operands = [*map(dispatch.wrap, node.outputs)], [*map(dispatch.wrap, node.inputs)]
        found = self.push(OPS[node.op], parts, results, operands, node.attrs)
        return [each and tuple(dispatch.to_value(self.recorder, part) for part in each) for each in found]


class Columns(Carrier):
    """Each value carries many tangents, along a first axis. The value is computed once for them all."""

    def __init__(self, recorder: Recorder, push: Push, count: int | None) -> None:
        super().__init__(recorder, push, 1)
        self.count = count  # if it is None, `sizes` has it

    def start(self, given: Sequence[Value]) -> None:
        if self.count is None:
            self.sizes = (dispatch.value_of(dispatch.wrap(given[0]).shape[0]),)

    def type_for(self, type_: Type) -> Type:
        one = super().type_for(type_)
        return TensorType(one.dtype, (self.count, *one.shape)) if isinstance(one, TensorType) else one

    def shape_for(self, shape: Sequence[Any]) -> Sequence[Any]:
        return (dispatch.wrap(self.sizes[0]) if self.count is None else self.count), *shape

    def through(self, node: Node, given: Sequence[Values | None]) -> list[Values | None]:
        """The rule is recorded for one tangent, and then batched as `vmap` would."""
        recorder, one_column = self.recorder, super().type_for
        columns = [each and (Value(one_column(value.type)),) for value, each in zip(node.inputs, given)]
        passed = {one[0]: every[0] for one, every in zip(columns, given) if one and every}
        with recorder.inside(Region(tuple(passed))) as rule:
            found = super().through(node, columns)
            rule.exit = recorder.exit("return", [each[0] for each in found if each])
        batched = iter(self._batched(rule, passed))
        return [each and (self._in_every_column(next(batched), each[0]),) for each in found]

    def _batched(self, rule: Region, passed: Mapping[Value, Value]) -> Values:
        graph = Graph("rule", rule, tuple(value.type for value in rule.exit.inputs))
        if any(node.op not in OPS for node in rule.nodes):  # it is the user's code
            graph = inline_calls(lower_exits(with_functions(graph, self.recorder.graphs)))
        body = batch(graph, rule.params, self.count).body
        body = substitute(body, dict(zip(body.params, passed.values())))
        self.recorder.region.nodes += body.nodes
        return body.exit.inputs

    def _in_every_column(self, value: Value, one: Value) -> Value:
        tensor = dispatch.wrap(value)
        if tensor.ndim > dispatch.wrap(one).ndim:
            return value
        return dispatch.to_value(self.recorder, BROADCAST_TO(tensor, *self.shape_for(tensor.shape)))
