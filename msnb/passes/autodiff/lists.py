"""The gradient of a list is a list, with a gap at each position that no gradient has reached.

    put and get     trade places, and so do
    join and split

Each step touches one item, so the backward pass takes as long as the forward one.
"""

from __future__ import annotations

from msnb.core.recording import Recorder
from msnb.ir.graph import TRUE, Node, Value
from msnb.ir.types import ListType, TensorType
from msnb.passes.autodiff.activity import gradient_type
from msnb.passes.autodiff.cotangents import Cotangent, Cotangents
from msnb.primitives.containers.lists import empty


def reverse_list_node(node: Node, found: Cotangents) -> None:
    apply, g = found.recorder.apply, found.dense(found.pop(node.outputs[0]).value)
    first, second, *rest = node.inputs
    if node.op == "list_put" and rest[0] in found.active:
        reached = apply("list_has", g, second)
        reached.name = "reached"
        found.add(rest[0], Cotangent(apply("list_get", g, second, found.filled(rest[0], 0)), reached))
    elif node.op == "list_add":
        found.add(second, Cotangent(g, TRUE))
    if first not in found.active:
        return
    match node.op:
        case "list_put" | "list_drop":  # what was there before has no part in the result
            g = apply("list_drop", g, second)
        case "list_get":
            g = apply("list_put", empty(gradient_type(first.type)), second, g)
        case "list_join":
            g = apply("list_split", g, *_sizes(node), **node.attrs)
        case "list_split":
            g = joined(found.recorder, node, g, found.filled(first, 0))
    found.add(first, Cotangent(g, TRUE))


def joined(recorder: Recorder, node: Node, derivatives: Value, zeros: Value) -> Value:
    """A list with gaps, joined as by this `list_join`, or as the operand of this `list_split` was."""
    like, count = _sizes(node)
    no_gaps = recorder.apply("list_split", zeros, like, count, **node.attrs)
    return recorder.apply("list_join", recorder.apply("list_add", no_gaps, derivatives), count, **node.attrs)


def _sizes(node: Node) -> tuple[Value, Value]:
    """A list whose items have the sizes of the parts, and their number. If types tell, no list is kept."""
    like, count = node.inputs[-2:]
    assert isinstance(like.type, ListType) and isinstance(like.type.item, TensorType)
    is_even = node.attrs["new_axis"] or like.type.item.shape[node.attrs["axis"]] is not None
    return empty(like.type) if is_even else like, count
