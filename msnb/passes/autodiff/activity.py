"""Which values can have a gradient, and which of those depend on what is being differentiated."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import TypeGuard

from msnb.core.record import Trait, has_trait
from msnb.ir import dtypes
from msnb.ir.graph import Graph, Node, Value
from msnb.ir.types import STACK, ListType, RefType, RowType, TensorType, Type
from msnb.primitives import OPS, Kind

CONTAINERS = Kind.STACK, Kind.LIST
"""Their records have no rules, since their derivatives are no tensors. The passes have those."""

_of_integers: ContextVar[dtypes.NumpyDtype | None] = ContextVar("gradients of integers", default=None)


def numbers_of(type_: Type) -> Type:
    """What a derivative is taken of: a Parameter's tensor, the values of rows, or else the value itself."""
    if isinstance(type_, RefType):
        return type_.tensor
    return type_.values if isinstance(type_, RowType) else type_


def gradient_type(type_: Type) -> Type:
    if isinstance(type_, ListType) and isinstance(item := gradient_type(type_.item), TensorType):
        return ListType(item)
    like = numbers_of(type_)
    if (dtype := _of_integers.get()) is not None and _is_integer(like):
        return TensorType(dtype, like.shape)
    return like


def _is_integer(type_: Type) -> TypeGuard[TensorType]:
    return isinstance(type_, TensorType) and dtypes.is_integer(type_.dtype)


def used_as_float(graph: Graph, wrt: Iterable[Value]) -> dtypes.NumpyDtype | None:
    """The widest float that an integer is converted to, among the values that depend on these."""
    active = {value for value in wrt if is_differentiable(value.type)}
    spread_activity(graph.body.nodes, active)
    nodes = graph.nodes()
    if any(node.callee and not active.isdisjoint(node.inputs) for node in nodes):
        for callee in graph.functions.values():
            active.update(value for value in callee.params if is_differentiable(value.type))
            spread_activity(callee.body.nodes, active)
    casts = [node for node in nodes if has_trait(node, Trait.CONVERTS) and node.inputs[0] in active]
    made = [dtypes.to_numpy(node.attrs["dtype"]) for node in casts if _is_integer(node.inputs[0].type)]
    found = [*filter(dtypes.is_float, map(dtypes.real_of, made))]
    return dtypes.promote(found) if found else None


@contextlib.contextmanager
def integer_gradients(dtype: dtypes.NumpyDtype | None) -> Iterator[None]:
    """Branches and loops need one type for each gradient. So if one integer's is a float, all are."""
    token = _of_integers.set(dtype)
    try:
        yield
    finally:
        _of_integers.reset(token)


def is_differentiable(type_: Type) -> bool:
    gradient = gradient_type(type_.item if isinstance(type_, ListType) else type_)
    return gradient is STACK or isinstance(gradient, TensorType) and not dtypes.is_bool(gradient.dtype)


def spread_activity(nodes: Sequence[Node], active: set[Value]) -> None:
    """Add to `active` each value that changes smoothly with one that is in it."""

    def flow(sources: Iterable[Value], targets: Iterable[Value]) -> None:
        active.update([target for source, target in zip(sources, targets) if source in active])

    for node in nodes:
        if node.repeats:
            test, body = node.regions
            flow(node.inputs, test.params)
            known = -1
            while known != len(active):
                known = len(active)
                spread_activity(test.nodes, active)
                flow(test.exit.inputs[1:], body.params)
                spread_activity(body.nodes, active)
                flow(body.exit.inputs, test.params)
            flow(test.exit.inputs[1:], node.outputs)
        elif node.regions:
            for arm in node.regions:
                spread_activity(arm.nodes, active)
                flow(arm.exit.inputs, node.outputs)
        elif _has_gradient(node) and not active.isdisjoint(node.inputs):
            active.update(value for value in node.outputs if is_differentiable(value.type))


def _has_gradient(node: Node) -> bool:
    return bool(node.callee) or OPS[node.op].gradient is not None or OPS[node.op].kind in CONTAINERS
