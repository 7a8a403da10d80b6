"""What back ends, and the tools above them, ask about a node's tokens and Parameters."""

from __future__ import annotations

from msnb.core.record import Trait, effect_of, has_trait
from msnb.ir.graph import Const, Graph, Node, Value
from msnb.ir.scope import Call, Called
from msnb.ir.signatures import Effect
from msnb.ir.types import is_token
from msnb.primitives import OPS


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


def writes(node: Node, part: Trait) -> bool:
    """Whether it gives its Parameter a new array (`Trait.WHOLE`), or writes rows in place (`Trait.ROWS`)."""
    return has_trait(node, part) and Effect.WRITE in OPS[node.op].effect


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
