"""The stacks on which a gradient's loops and branches save values.

An ONNX sequence holds tensors of one dtype, so each entry of a stack is packed into one float64 vector: its
frame. A stack is the sequence of its frames, and a vector of their lengths, by which it can itself be packed
into a frame of another. The frame at the bottom is a dummy, since an empty sequence cannot be joined.
"""

from __future__ import annotations

import numpy as np

from msnb.exchange.writing.elementwise import mod
from msnb.exchange.writing.table import NotInOnnxError, Parts, lowers
from msnb.exchange.writing.writer import FLOAT64, INT64, UINT64, Size, Wire, Writer
from msnb.ir.graph import Node
from msnb.ir.types import STACK, NumberType, TensorType, Type

Stack = tuple[Wire, Wire]

HALF = 2**32
"""A float64 cannot hold every 64-bit integer, so those are packed in two halves."""

_NO_ROOM = "Its loops can save only tensors and numbers for their gradients, and this one saves {}."


def constant(out: Writer, data: object) -> Stack:
    if data:
        raise NotInOnnxError(_NO_ROOM.format("a constant stack"))
    return out.sequence("SequenceConstruct", out.constant(np.zeros(1))), out.vector([1])


def _packed(out: Writer, item: Parts | float, type_: Type) -> list[Wire]:
    """Its sizes, unless its type has them all, and then its elements."""
    if isinstance(item, tuple):
        if type_ is not STACK:
            raise NotInOnnxError(_NO_ROOM.format(type_))
        frames = out.op("ConcatFromSequence", item[0], axis=0)
        return [*_packed(out, item[1], _VECTORS[0]), *_packed(out, frames, _VECTORS[1])]
    item, type_ = item if isinstance(item, Wire) else out.constant(np.asarray(item)), _as_tensor(type_)
    elements = [item.reshape(-1)]
    if item.dtype in (INT64, UINT64):
        low = mod(elements[0], HALF)
        elements = [low, (elements[0] - low) / HALF]
    return [each.to(FLOAT64) for each in (*([out.shape(item)] if type_.size is None else []), *elements)]


def _as_tensor(type_: Type) -> TensorType:
    if not isinstance(type_, TensorType | NumberType):
        raise NotInOnnxError(_NO_ROOM.format(type_))
    return type_.as_tensor if isinstance(type_, NumberType) else type_


_VECTORS = TensorType(INT64, (None,)), TensorType(FLOAT64, (None,))


class _Frame:
    """Takes the items out in the order in which they were packed."""

    def __init__(self, vector: Wire) -> None:
        self.vector, self.out = vector, vector.out
        self.at: Size = 0

    def take(self, count: Size) -> Wire:
        start, self.at = self.at, self.at + count
        return self.vector[start : self.at]

    def item(self, type_: Type) -> Parts:
        if type_ is not STACK:
            return self.tensor(_as_tensor(type_))
        lengths, frames = map(self.tensor, _VECTORS)
        return self.out.sequence("SplitToSequence", frames, lengths), lengths

    def tensor(self, type_: TensorType) -> Wire:
        out = self.out
        if type_.size is None:
            shape = self.take(len(type_.shape)).to(INT64)
            count: Size = out.op("ReduceProd", shape, keepdims=0)
        else:
            shape, count = out.constant(np.array(type_.shape, INT64)), type_.size
        elements = self.take(count).to(type_.dtype)
        if type_.dtype in (INT64, UINT64):
            elements += self.take(count).to(type_.dtype) * HALF
        return out.op("Reshape", elements, shape, allowzero=1)


@lowers("push")
def _push(out: Writer, node: Node, stack: Stack, *items: Parts | float) -> Stack:
    types = (value.type for value in node.operands[1:])
    parts = [part for item, type_ in zip(items, types) for part in _packed(out, item, type_)]
    frame = out.concat([*parts, out.constant(np.zeros(1))])  # so that none is empty
    return out.sequence("SequenceInsert", stack[0], frame), out.concat([stack[1], out.shape(frame)])


@lowers("pop")
def _pop(out: Writer, node: Node, stack: Stack) -> list[Parts]:
    frame = _Frame(out.op("SequenceAt", stack[0], out.wire(-1, INT64)))
    rest = out.sequence("SequenceErase", stack[0]), stack[1][0:-1]
    return [rest, *(frame.item(value.type) for value in node.outputs[1:])]


lowers("has_items")(lambda out, node, stack: out.size(stack[1]) > 1)


@lowers("add_stacks")
def _add_stacks(out: Writer, node: Node, a: Stack, b: Stack) -> Stack:
    raise NotInOnnxError("It can hold the first derivative of a loop or a branch, and this is a later one.")
