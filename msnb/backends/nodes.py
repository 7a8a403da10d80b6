"""What back ends, and the tools above them, ask about a node's tokens, Parameters and memory."""

from __future__ import annotations

from collections.abc import Iterable

from msnb.core.record import Trait, effect_of, has_trait, written_by
from msnb.ir.graph import Const, Graph, Node, Value, once_for_a_graph
from msnb.ir.scope import Call, Called
from msnb.ir.signatures import Effect
from msnb.ir.types import STACK, NumberType, TensorType, is_token
from msnb.primitives import OPS

LARGE_BYTES = 1 << 16
"""Going through an array of this size takes far longer than the Python that asks for it."""


def only_orders(node: Node) -> bool:
    """Whether it computes nothing, and is there for the sake of its edges."""
    return node.op in ("UpdateState", "Depend")


def extends_chain(node: Node) -> bool:
    """Whether it gives the next token of a chain. It waits for its inputs, and never looks at them."""
    return node.op == "UpdateState"


def data_uses(node: Node) -> list[Value]:
    """The computed values whose data must still be there when the node runs."""
    uses = () if extends_chain(node) else node.uses()
    return [value for value in uses if not is_token(value.type) and not isinstance(value, Const)]


def refs_of(node: Node) -> tuple[Value, ...]:
    """The Parameters that it reads or writes."""
    return node.inputs[: OPS[node.op].refs] if node.op in OPS else ()


def writes(node: Node, part: Trait) -> bool:
    """Whether it gives its Parameter a new array (`Trait.WHOLE`), or writes rows in place (`Trait.ROWS`)."""
    return has_trait(node, part) and Effect.WRITE in OPS[node.op].effect


def written_refs(nodes: Iterable[Node], part: Trait | None = None) -> list[Value]:
    """The Parameters that these write, in their regions too, each once. `part` is as for `writes`."""
    inside = (each for node in nodes for each in node.walk() if part is None or has_trait(each, part))
    return list(dict.fromkeys(ref for each in inside if (ref := written_by(each))))


@once_for_a_graph
def optimizer_steps(graph: Graph) -> dict[Node, Node]:
    """From the first write of each optimizer's step to its last. A step is applied whole or not at all."""
    steps: dict[Node, Node] = {}
    waiting = [each.body for each in graph.graphs()]
    while waiting:
        firsts: dict[Call, Node] = {}
        for node in waiting.pop().nodes:
            call = node.scope.outermost(Called.OPTIMIZER)
            if call is None:
                waiting += node.regions
            elif _may_write(node):
                steps[firsts.setdefault(call, node)] = node
    return steps


def _may_write(node: Node) -> bool:
    has_nodes_inside = node.regions or node.callee
    return (
        any(is_token(value.type) for value in node.outputs)
        if has_nodes_inside
        else effect_of(node).is_visible
    )


def static_bytes(value: Value) -> int | None:
    """Of its own elements, of which a number or a stack has none. None if only the run can tell."""
    type_ = value.type
    if isinstance(type_, TensorType):
        return None if (size := type_.size) is None else size * type_.dtype.itemsize
    return 0 if type_ == STACK or isinstance(type_, NumberType) else None


def is_large(value: Value) -> bool:
    return (static_bytes(value) or 0) >= LARGE_BYTES
