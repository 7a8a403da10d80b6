"""What back ends, and the tools above them, ask about a node's tokens and Parameters."""

from __future__ import annotations

from msnb.core.record import Trait, has_trait
from msnb.ir.graph import Const, Node, Value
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
