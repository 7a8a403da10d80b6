"""Which values can have a gradient, and which of those depend on what is being differentiated."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msnb.ir import dtypes
from msnb.ir.graph import Node, Value
from msnb.ir.types import STACK, RefType, RowType, TensorType, Type
from msnb.primitives import OPS, Kind


def gradient_type(type_: Type) -> Type:
    return (
        type_.tensor if isinstance(type_, RefType) else type_.values if isinstance(type_, RowType) else type_
    )


def is_differentiable(type_: Type) -> bool:
    gradient = gradient_type(type_)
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
    return bool(node.callee) or OPS[node.op].gradient is not None or OPS[node.op].kind is Kind.STACK
