"""How to apply a primitive to a whole batch at once. Most rules follow from the primitive's `Kind`.

The batch is always the first axis. A rule gives None where it does not apply, and a loop is used instead.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msnb.core.subscripts import decode
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.types import TensorType
from msnb.primitives import OPS, Kind, Tensor
from msnb.primitives.indexing import selected_shape
from msnb.primitives.shapes import BROADCAST_TO, IOTA, TRANSPOSE


@dataclass
class Call:
    """A node, with the operands that it has in the batched graph."""

    node: Node
    operands: list[Any]
    is_batched: list[bool]
    size: Any

    def apply(self, *operands: Any, **changed: Any) -> Any:
        return OPS[self.node.op](*operands, **{**self.node.attrs, **changed})

    @property
    def result_rank(self) -> int:
        type_ = self.node.outputs[0].type
        assert isinstance(type_, TensorType)
        return len(type_.shape)

    def whole(self, position: int) -> Any:
        """An operand with the batch axis: one that all examples share is repeated."""
        operand = self.operands[position]
        return operand if self.is_batched[position] else BROADCAST_TO(operand, self.size, *operand.shape)

    def aligned(self, position: int, rank: int) -> Any:
        """An operand that broadcasts against batched values whose examples have `rank` axes."""
        operand = self.operands[position]
        return _padded(operand, rank) if self.is_batched[position] else operand


def _padded(x: Any, rank: int) -> Any:
    """Broadcasting adds axes in front, where the batch is. So they are put in after it."""
    return x if x.ndim > rank else x[(slice(None), *[None] * (rank + 1 - x.ndim))]


def moved(x: Any, source: int, target: int, count: int = 1) -> Any:
    """`x`, with the `count` axes that begin at `source` beginning at `target`."""
    moving = list(range(source, source + count))
    axes = [axis for axis in range(x.ndim) if axis not in moving]
    axes[target:target] = moving
    return x if axes == sorted(axes) else TRANSPOSE(x, axes=tuple(axes))


def _elementwise(call: Call) -> Any:
    return call.apply(*(call.aligned(position, call.result_rank) for position in range(len(call.operands))))


def _reduction(call: Call) -> Any:
    return call.apply(*call.operands, axes=tuple(axis + 1 for axis in call.node.attrs["axes"]))


def _along_axis(call: Call) -> Any:
    if not all(isinstance(operand, Tensor) for operand in call.operands):
        return None
    return call.apply(*map(call.whole, range(len(call.operands))), axis=call.node.attrs["axis"] + 1)


def _transpose(call: Call) -> Any:
    return call.apply(*call.operands, axes=(0, *(axis + 1 for axis in call.node.attrs["axes"])))


def _to_shape(call: Call) -> Any:
    x = call.aligned(0, call.result_rank) if call.node.op == "broadcast_to" else call.operands[0]
    return call.apply(x, call.size, *call.operands[1:])


def _matmul(call: Call) -> Any:
    (a, b), (a_is_batched, b_is_batched) = call.operands, call.is_batched
    a_rank, b_rank = a.ndim - a_is_batched, b.ndim - b_is_batched
    if not b_is_batched and b_rank <= 2:  # the batch is just more rows
        return a @ b
    if not a_is_batched and a_rank <= 2 and b_rank == 1:
        return b @ moved(a, a_rank - 1, 0)
    # Vectors become matrices, or the batch would be taken for their other axis.
    a, b = a[..., None, :] if a_rank == 1 else a, b[..., None] if b_rank == 1 else b
    rank = max(a_rank, b_rank, 2)
    product = (_padded(a, rank) if a_is_batched else a) @ (_padded(b, rank) if b_is_batched else b)
    if min(a_rank, b_rank) > 1:
        return product
    return product[..., 0 if a_rank == 1 else slice(None), 0 if b_rank == 1 else slice(None)]


def _index(call: Call) -> Any:
    """`getitem`, and `setitem` and `add_at`, which take a value before their indices."""
    first = 1 if call.node.op == "getitem" else 2
    key, x = call.node.attrs["key"], call.node.inputs[0].type
    assert isinstance(x, TensorType)
    types = [value.type for value in call.node.inputs[first:]]
    tensors = [type_ for type_ in types if isinstance(type_, TensorType)]
    if any(
        dtypes.is_bool(type_.dtype) for type_ in tensors
    ):  # a mask selects more of one example than another
        return None
    if first == 1 and key == "?" and not call.is_batched[0]:  # one table for all, which needs no repeating
        return call.apply(*call.operands)
    positions, picked = range(first, len(call.operands)), max([0, *(len(t.shape) for t in tensors)])
    indices = [call.aligned(position, picked) for position in positions]
    if picked or any(call.is_batched[first:]):
        # Each example's number is one more index. That brings the picked axes to the front, from `place`.
        key, indices = f"?, {key}", [_padded(IOTA(call.size), picked), *indices]
        place = _place_of_picks(decode(call.node.attrs["key"], types), len(x.shape))
    else:
        key, place = f":, {key}".removesuffix(", "), 0
    if first == 1:
        return moved(call.apply(call.whole(0), *indices, key=key), 1, 1 + place, picked)
    value = _padded(call.whole(1), len(selected_shape(x, call.node.attrs["key"], types)))
    return call.apply(call.whole(0), moved(value, 1 + place, 1, picked), *indices, key=key)


def _place_of_picks(items: tuple[Any, ...], rank: int) -> int:
    """Where NumPy puts the axes that index tensors make: in their place if side by side, else first."""
    picks = [at for at, item in enumerate(items) if not isinstance(item, slice) and item not in (None, ...)]
    if picks[-1] - picks[0] >= len(picks):
        return 0
    spare = rank - sum(item not in (None, ...) for item in items)
    return sum(spare if item is ... else 1 for item in items[: picks[0]])


Rule = Callable[[Call], Any]

_BY_KIND: dict[Kind, Rule] = {
    Kind.ELEMENTWISE: _elementwise,
    Kind.REDUCTION: _reduction,
    Kind.ALONG_AXIS: _along_axis,
}
_BY_NAME: dict[str, Rule] = {
    "add_at": _index,
    "broadcast_to": _to_shape,
    "concat": _along_axis,
    "dim": _along_axis,
    "getitem": _index,
    "matmul": _matmul,
    "reshape": _to_shape,
    "setitem": _index,
    "transpose": _transpose,
}


def rule_for(node: Node) -> Rule:
    kind = OPS[node.op].kind if node.op in OPS else Kind.OTHER
    return _BY_NAME.get(node.op) or _BY_KIND.get(kind, lambda call: None)
