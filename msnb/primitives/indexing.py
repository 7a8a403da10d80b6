"""NumPy's indexing, for reading and for writing. `core/subscripts.py` says how a node keeps its subscript."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.core import promotion
from msnb.core.broadcasting import broadcast, broadcasts_to, full
from msnb.core.data import Array
from msnb.core.errors import BadIndexError, DtypeError, ShapeError
from msnb.core.record import NO_GRADIENT, Kind, Op, Trait, each
from msnb.core.rules.batching import BatchedCall, by_loop, moved, padded
from msnb.core.rules.costs import shape_of
from msnb.core.rules.factors import Factoring, Makers, axes_of, last, named, without
from msnb.core.rules.selections import Selection, selection_of
from msnb.core.rules.shards import Shards
from msnb.core.storage import Patch, computed
from msnb.core.subscripts import decode, encode
from msnb.core.tensor import Tensor, as_index, as_tensor, item_set
from msnb.ir import dtypes
from msnb.ir.graph import Node
from msnb.ir.types import INT, Shape, TensorType, shape_text
from msnb.primitives import accumulation
from msnb.primitives.elementwise import WHERE
from msnb.primitives.shapes import IOTA, RESHAPE

# The shape that a subscript selects


def _is_mask(item: Any) -> bool:
    return isinstance(item, TensorType) and dtypes.is_bool(item.dtype)


def _axes_taken(item: Any) -> int:
    return 0 if item is None or item is Ellipsis else len(item.shape) if _is_mask(item) else 1


def selected_shape(x: TensorType, key: str, indices: Sequence[Any]) -> Shape:
    items = decode(key, indices)
    spare = len(x.shape) - sum(map(_axes_taken, items))
    if spare < 0 or items.count(Ellipsis) > 1:
        raise BadIndexError("too many indices for {0}")
    shape: list[int | None] = []
    picks: list[tuple[int, int, Shape]] = []  # where in the subscript, where in the result, and the shape
    axis = 0
    for position, item in enumerate(items):
        count = spare if item is Ellipsis else _axes_taken(item)
        if item is None or item is Ellipsis:
            shape += [1] if item is None else x.shape[axis : axis + count]
        elif isinstance(item, slice):
            shape.append(_slice_length(item, x.shape[axis]))
        else:
            picks.append((position, len(shape), _pick_shape(item, x.shape[axis : axis + count], axis)))
        axis += count
    shape += x.shape[axis:]
    if picks:
        picked = broadcast(*(pick for _, _, pick in picks))
        if picked is None:
            raise BadIndexError("the index tensors of {0} do not broadcast together")
        # NumPy's rule: picks side by side leave their axes in that place; otherwise those come first.
        at = picks[0][1] if picks[-1][0] - picks[0][0] == len(picks) - 1 else 0
        shape[at:at] = picked
    return tuple(shape)


def _slice_length(item: slice, size: int | None) -> int | None:
    bounds = [bound for bound in (item.start, item.stop, item.step) if bound is not None]
    if any(bound != INT and not isinstance(bound, int) for bound in bounds):
        raise BadIndexError("the bounds of a slice must be integers")
    return None if size is None or INT in bounds else len(range(*item.indices(size)))


def _pick_shape(item: Any, sizes: Shape, axis: int) -> Shape:
    if _is_mask(item):
        if any(m != n and None not in (m, n) for m, n in zip(item.shape, sizes)):
            raise BadIndexError(f"a mask of shape {shape_text(item.shape)} does not fit {{0}} at axis {axis}")
        return (None,)
    if isinstance(item, TensorType) and not dtypes.is_inexact(item.dtype):
        return item.shape
    if item != INT and not isinstance(item, int):
        raise BadIndexError(f"cannot index {{0}} by {item}", "An index must be an integer or a boolean.")
    if isinstance(item, int) and sizes[0] is not None and not -sizes[0] <= item < sizes[0]:
        raise BadIndexError(f"index {item} is out of range for axis {axis} of {{0}}")
    return ()


# Kernels and gradients


def _update_type(x: TensorType, value: TensorType, *indices: Any, key: str) -> TensorType:
    selected = selected_shape(x, key, indices)
    if not broadcasts_to(value.shape, selected):
        raise ShapeError(f"cannot put {{1}} into a part of {{0}} that has shape {shape_text(selected)}")
    return x


def _set(x: Array, value: Array, *indices: Any, key: str) -> Array:
    x[decode(key, indices)] = value
    return x


def _add_at(x: Array, value: Array, *indices: Any, key: str) -> Array:
    subscript = decode(key, indices)
    if may_repeat := [index for index in indices if np.ndim(index) and not dtypes.is_bool(index.dtype)]:
        accumulation.add_at(x, subscript, may_repeat, value)  # `+=` would count a repeated index once
    else:
        x[subscript] += value
    return x


def _on_a_copy(change: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, *operands, key: change(np.array(x), *operands, key=key)


def _get_gradient(g: Tensor, out: Tensor, x: Tensor, *indices: Any, key: str) -> Patch:
    return Patch(None, ADD_AT, (g, *indices), {"key": key}, lambda: full(x.shape, 0, g.dtype))


def _set_value_gradient(g: Tensor, out: Tensor, x: Tensor, value: Tensor, *indices: Any, key: str) -> Any:
    """Of several writes to one element only the last stays, so only that one gets a gradient."""
    selected = GETITEM(g, *indices, key=key)
    if not any(isinstance(i, Tensor) and i.ndim and not dtypes.is_bool(i.dtype) for i in indices):
        return selected
    numbers = RESHAPE(IOTA(math.prod(selected.shape)), *selected.shape)
    survivors = SETITEM(full(x.shape, -1, int), numbers, *indices, key=key)
    return WHERE(GETITEM(survivors, *indices, key=key) == numbers, selected, 0)


def _prepare_update(x: Any, value: Any, *indices: Any) -> list[Any]:
    x = as_tensor(x)
    return [x, promotion.converted(value, x.dtype.dtype), *indices]


# Under `vmap`


def _batched(first: int, call: BatchedCall) -> Any:
    """The indices are the operands from the `first` on: a write takes a value before them."""
    key, x = call.node.attrs["key"], call.node.inputs[0].type
    assert isinstance(x, TensorType)
    types = [value.type for value in call.node.inputs[first:]]
    tensors = [type_ for type_ in types if isinstance(type_, TensorType)]
    if any(map(_is_mask, tensors)):  # an example's own mask may select more of it than of another
        return by_loop(call) if any(call.is_batched[first:]) else _batched_with_shared_mask(first, call)
    if first == 1 and key == "?" and not call.is_batched[0]:  # one table for all, which needs no repeating
        return call.apply(*call.operands)
    positions, picked = range(first, len(call.operands)), max([0, *(len(t.shape) for t in tensors)])
    indices = [call.aligned(position, picked) for position in positions]
    if picked or any(call.is_batched[first:]):
        # Each example's number is one more index. That brings the picked axes to the front, from `place`.
        key, indices = f"?, {key}", [padded(IOTA(call.size), picked), *indices]
        place = _place_of_picks(decode(call.node.attrs["key"], types), len(x.shape))
    else:
        key, place = f":, {key}".removesuffix(", "), 0
    if first == 1:
        return moved(call.apply(call.whole(0), *indices, key=key), 1, 1 + place, picked)
    value = padded(call.whole(1), len(selected_shape(x, call.node.attrs["key"], types)))
    return call.apply(call.whole(0), moved(value, 1 + place, 1, picked), *indices, key=key)


def _place_of_picks(items: tuple[Any, ...], rank: int) -> int:
    """Where NumPy puts the axes that index tensors make: in their place if side by side, else first."""
    picks = [at for at, item in enumerate(items) if not isinstance(item, slice) and item not in (None, ...)]
    if picks[-1] - picks[0] >= len(picks):
        return 0
    spare = rank - sum(item not in (None, ...) for item in items)
    return sum(spare if item is ... else 1 for item in items[: picks[0]])


def _batched_with_shared_mask(first: int, call: BatchedCall) -> Any:
    """The batch goes last: a last axis that is taken whole stays there, whatever else a subscript does."""
    key, tensors = call.node.attrs["key"], (call.whole(position) for position in range(first))
    turned = [moved(x, 0, x.ndim - 1) for x in tensors]
    result = call.apply(*turned, *call.operands[first:], key=f"{key}, :" if "..." in key else key)
    return moved(result, result.ndim - 1, 0)


# On several devices


def gather_factors(node: Node, makers: Makers, **more: Any) -> Factoring:
    """If the dimension that is looked up in is split, each device gives zeros for what it does not have."""
    found = selection_of(node, makers, 1)
    own = _own_code(found, _gather_on_shards)
    operands = [found.source, *found.indices]
    return named(node, operands, found.selected, found.looked_up, skims_first=True, **own, **more)


def _scatter_factors(node: Node, makers: Makers, *, adds: bool) -> Factoring:
    """Of two writes to one element the later stays, so only additions can be shared out."""
    found = selection_of(node, makers, 2)
    spread = [name for name in found.selected if name not in found.source]
    operands = [found.source, last(found.selected, node.inputs[1]), *found.indices]
    if not adds:
        operands = [without(names, *spread, *found.looked_up) for names in operands]
    own = _own_code(found, _scatter_on_shards)
    return named(node, operands, operands[0], spread, adds_to_first=True, **own)


def _own_code(found: Selection, write: Callable[[Selection, Shards], Any]) -> dict[str, Any]:
    watched = (*found.lookups.values(), *found.counters.values())
    return {"selection": found, "on_shards": functools.partial(write, found), "watched": watched}


def own_rows(shards: Shards, index: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The index, counted from the start of this device's shard; and where it falls inside that."""
    index, size = Tensor(index, dtypes.int64), shape_of(shards.node.inputs[0])[axis]
    assert size is not None
    is_subscript = "key" in shards.node.attrs
    if is_subscript:  # which may count from the end
        index = WHERE((index < 0) & (index >= -size), index + size, index)
    index = IN_RANGE(index, size, what="index" if is_subscript else "row") - shards.offset(axis)
    return index, (index >= 0) & (index < shards.operands[0].shape[axis])


def _with_own_indices(found: Selection, shards: Shards) -> tuple[list[Any], Any]:
    """The operands, with indices into this device's shard; and which of those are its own, or None if all."""
    operands, start, is_own = list(shards.operands), found.first, None
    for place, axis in found.counters.items():
        if shards.dims[axis]:
            operands[start + place] = Tensor(operands[start + place], dtypes.int64) - shards.offset(axis)
    for place, axis in found.lookups.items():
        if shards.dims[axis]:
            index, inside = own_rows(shards, operands[start + place], axis)
            operands[start + place] = WHERE(inside, index, 0)
            is_own = inside if is_own is None else is_own & inside
    if is_own is not None and found.trailing:
        is_own = RESHAPE(is_own, *is_own.shape, *[1] * found.trailing)
    return operands, is_own


def _gather_on_shards(found: Selection, shards: Shards) -> Any:
    """What another device holds is read as zero."""
    operands, is_own = _with_own_indices(found, shards)
    return shards.run(*operands) if is_own is None else WHERE(is_own, shards.run(*operands), False)


def _scatter_on_shards(found: Selection, shards: Shards) -> Any:
    """What another device holds has nothing added to it here."""
    (x, value, *indices), is_own = _with_own_indices(found, shards)
    return shards.run(x, value if is_own is None else WHERE(is_own, value, False), *indices)


# The records


GETITEM = Op(
    "getitem",
    Kind.INDEX,
    lambda x, *indices, key: TensorType(x.dtype, selected_shape(x, key, indices)),
    lambda x, *indices, key: x[decode(key, indices)],
    each(_get_gradient),
    linear=1,
    view=lambda whole, part, *indices, key: Patch(whole, SETITEM, (part, *indices), {"key": key}),
    traits=Trait.RESTRIDES | Trait.MAY_FAIL,
    batch=functools.partial(_batched, 1),
    factors=gather_factors,
)

SETITEM: Op = Op(
    "setitem",
    Kind.INDEX,
    _update_type,
    _on_a_copy(_set),
    each(
        lambda g, out, x, value, *indices, key: Patch(g, SETITEM, (0, *indices), {"key": key}),
        _set_value_gradient,
    ),
    linear=2,
    in_place=_set,
    prepare=_prepare_update,
    traits=Trait.MAY_FAIL,
    batch=functools.partial(_batched, 2),
    factors=functools.partial(_scatter_factors, adds=False),
)

ADD_AT: Op = Op(
    "add_at",
    Kind.INDEX,
    _update_type,
    _on_a_copy(_add_at),
    each(lambda g, *_, key: g, lambda g, out, x, value, *indices, key: GETITEM(g, *indices, key=key)),
    linear=2,
    in_place=_add_at,
    prepare=_prepare_update,
    traits=Trait.MAY_FAIL,
    batch=functools.partial(_batched, 2),
    factors=functools.partial(_scatter_factors, adds=True),
)


class OutOfRangeError(IndexError, ValueError):
    pass


def _in_range_type(indices: TensorType, size: Any, *, what: str) -> TensorType:
    if not dtypes.is_integer(indices.dtype):
        raise DtypeError(f"each {what} must be an integer, but they are {{0}}", "Convert them with `astype`.")
    return indices


def _in_range(indices: Array, size: int, what: str) -> Array:
    if indices.size and (indices.min() < 0 or indices.max() >= size):
        wrong = np.extract((indices < 0) | (indices >= size), indices)[0]
        raise OutOfRangeError(f"{what} {wrong} is out of range: it must be at least 0 and less than {size}")
    return indices


# Gives its operand back, or fails. It is for labels and ids, where -1 is a mistake and not "the last".
IN_RANGE = Op(
    "in_range",
    Kind.ELEMENTWISE,
    _in_range_type,
    _in_range,
    NO_GRADIENT,
    traits=Trait.IDENTITY | Trait.MAY_FAIL,
)


def _required(x: Array, condition: Array, message: str) -> Array:
    if not condition.all():
        raise ValueError(message)
    return x


# Gives its first operand back, or fails unless the whole of the second is true.
REQUIRED: Op = Op(
    "required",
    Kind.OTHER,
    lambda x, condition, message: x,
    _required,
    each(lambda g, out, x, condition, message: REQUIRED(g, condition, message=message)),
    linear=1,
    traits=Trait.IDENTITY | Trait.MAY_FAIL,
    batch=lambda call: call.apply(call.whole(0), call.operands[1]),
    factors=lambda node, makers: named(node, [axes_of(node.inputs[0])], axes_of(node.outputs[0])),
)


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """The subscript that applies `item` to one axis."""
    return (*[slice(None)] * axis, item)


def added_at(x: Tensor, subscript: Any, value: Any) -> Any:
    """A tensor like `x`, with `value` added at the subscript. Repeated indices add up."""
    key, indices = encode(subscript, as_index)
    return ADD_AT(x, value, *indices, key=key)


def written(x: Tensor, subscript: Any, value: Any) -> Any:
    """A tensor like `x`, with `value` at the subscript."""
    return computed(item_set(x, subscript, value))
