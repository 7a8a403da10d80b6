"""How to apply a primitive to a whole batch at once, for `vmap`. The batch is always the first axis."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msnb.core.registry import OPS
from msnb.core.rules.costs import shape_of
from msnb.core.rules.traits import Kind
from msnb.ir.graph import Node
from msnb.ir.types import Shape


@dataclass
class BatchedCall:
    """A node for one example, with the operands that it has in the batched graph."""

    node: Node
    operands: list[Any]
    is_batched: list[bool]  # of one operand at least
    size: Any  # an int, or a Number if it is known only when the graph runs

    def apply(self, *operands: Any, **changed: Any) -> Any:
        return OPS[self.node.op](*operands, **{**self.node.attrs, **changed})

    @property
    def result_shape(self) -> Shape:
        """For one example."""
        return shape_of(self.node.outputs[0])

    def whole(self, position: int) -> Any:
        """An operand with the batch axis: one that all examples share is repeated."""
        x = self.operands[position]
        return x if self.is_batched[position] else OPS["broadcast_to"](x, self.size, *x.shape)

    def aligned(self, position: int, rank: int) -> Any:
        """An operand that broadcasts against batched values whose examples have `rank` axes."""
        operand = self.operands[position]
        return padded(operand, rank) if self.is_batched[position] else operand


BatchRule = Callable[[BatchedCall], Any]
"""Gives the results for all the examples, written in primitives. A rule may hand a call on to `by_loop`."""


def by_loop(call: BatchedCall) -> None:
    """The rule that says there is no better way: the batching pass then loops over the examples."""


def padded(x: Any, rank: int) -> Any:
    """Broadcasting adds axes in front, where the batch is. So they are put in after it."""
    return x if x.ndim > rank else x[(slice(None), *[None] * (rank + 1 - x.ndim))]


def moved(x: Any, source: int, target: int, count: int = 1) -> Any:
    """`x`, with the `count` axes that begin at `source` beginning at `target`."""
    moving = list(range(source, source + count))
    axes = [axis for axis in range(x.ndim) if axis not in moving]
    axes[target:target] = moving
    return x if axes == sorted(axes) else OPS["transpose"](x, axes=tuple(axes))


def broadcasting(call: BatchedCall) -> Any:
    """For a primitive that broadcasts its leading axes: the batch is one more of them."""
    rank = max(len(shape_of(value)) for value in call.node.operands)
    return call.apply(*(call.aligned(position, rank) for position in range(len(call.operands))))


def all_whole(call: BatchedCall, **changed: Any) -> Any:
    """For one whose operands must all have the same leading axes."""
    return call.apply(*map(call.whole, range(len(call.operands))), **changed)


def over_later_axes(call: BatchedCall) -> Any:
    return call.apply(*call.operands, axes=tuple(axis + 1 for axis in call.node.attrs["axes"]))


def along_next_axis(call: BatchedCall) -> Any:
    return all_whole(call, axis=call.node.attrs["axis"] + 1)


BY_KIND: dict[Kind, BatchRule] = {
    Kind.ELEMENTWISE: broadcasting,
    Kind.MATRICES: broadcasting,
    Kind.REDUCTION: over_later_axes,
    Kind.ALONG_AXIS: along_next_axis,
    Kind.SCALAR: by_loop,  # a Python number has no axes
    Kind.STACK: by_loop,  # nor has a stack
    Kind.LIST: by_loop,  # unless the batching pass can batch the list's items
}
