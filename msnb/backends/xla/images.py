"""Images with their channels last, which is how XLA's convolutions want them.

XLA would transpose before and after each convolution. So the result of one is also kept as it came, and the
nodes that follow work on that for as long as they can. What nobody uses of the two forms is never computed.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from msnb.backends.lowering import Form
from msnb.backends.xla.lowerings.table import Traced, form_of
from msnb.core.record import Kind, Trait, has_trait, kind_of_node
from msnb.ir.graph import Node, Value
from msnb.ir.types import TensorType

LAST, FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


class Turn(NamedTuple):
    """How a node runs with the channels last."""

    operands: int  # how many of the first are given that way
    gives_image: bool
    attrs: Mapping[str, Any]


_CONVOLUTIONS = {"conv2d": (1, True), "conv2d_transpose": (1, True), "conv2d_weights": (2, False)}
_POOLING = "max_pool", "spread_to_maxima", "pick_at_maxima"


def turn_for(node: Node, images: Mapping[Value, Traced]) -> Turn | None:
    """None if it runs as it stands. `images` has the values that are at hand with their channels last."""
    if node.op in _CONVOLUTIONS:
        return Turn(*_CONVOLUTIONS[node.op], node.attrs)
    if not any(value in images for value in node.inputs):
        return None
    if kind_of_node(node) is Kind.ELEMENTWISE and _is_image(node.outputs[0]):
        return Turn(len(node.inputs), True, node.attrs)
    if node.op in _POOLING:
        return Turn(len(node.inputs), True, {**node.attrs, "first": 1})
    if kind_of_node(node) is Kind.REDUCTION and not has_trait(node, Trait.POSITIONS):
        return Turn(1, True, {"axes": tuple(sorted(map(LAST.index, node.attrs["axes"]))), "keepdims": True})
    return Turn(1, True, {}) if node.op == "sum_to" else None


def _is_image(value: Value) -> bool:
    return isinstance(value.type, TensorType) and len(value.type.shape) == 4


def with_channels_last(x: Traced) -> Traced:
    """Anything that broadcasts against an image."""
    return x.reshape((1,) * (4 - x.ndim) + x.shape).transpose(LAST) if x.ndim else x


def turned_form(node: Node) -> Form:
    dtype, shape = form_of(node.outputs[0].type)
    padded = (1,) * (4 - len(shape)) + shape
    return Form(dtype, tuple(padded[axis] for axis in LAST))
