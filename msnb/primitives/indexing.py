"""NumPy's indexing, for reading and for writing. `core/subscripts.py` says how a node keeps its subscript."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.core import promotion
from msnb.core.broadcasting import broadcast, broadcasts_to, full
from msnb.core.data import Array
from msnb.core.errors import BadIndexError, DtypeError, ShapeError
from msnb.core.record import Kind, Op, Trait, each
from msnb.core.storage import Patch, computed
from msnb.core.subscripts import decode, encode
from msnb.core.tensor import Tensor, as_index, as_tensor, item_set
from msnb.ir import dtypes
from msnb.ir.types import INT, Shape, TensorType, shape_text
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
    if isinstance(item, TensorType) and not dtypes.is_float(item.dtype):
        return item.shape
    if item != INT and not isinstance(item, int):
        raise BadIndexError(f"cannot index {{0}} by {item}", "An index must be an integer or a boolean.")
    if isinstance(item, int) and sizes[0] is not None and not -sizes[0] <= item < sizes[0]:
        raise BadIndexError(f"index {item} is out of range for axis {axis} of {{0}}")
    return ()


# The primitives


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
    if any(np.ndim(index) and not dtypes.is_bool(index.dtype) for index in indices):
        np.add.at(x, subscript, value)  # `+=` would count a repeated index once
    else:
        x[subscript] += value
    return x


def _on_a_copy(change: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, *operands, key: change(np.array(x), *operands, key=key)


def _get_gradient(g: Tensor, out: Tensor, x: Tensor, *indices: Any, key: str) -> Patch:
    return Patch(None, ADD_AT, (g, *indices), {"key": key}, lambda: full(x.shape, 0, x.dtype))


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


GETITEM = Op(
    "getitem",
    Kind.INDEX,
    lambda x, *indices, key: TensorType(x.dtype, selected_shape(x, key, indices)),
    lambda x, *indices, key: x[decode(key, indices)],
    each(_get_gradient),
    linear=1,
    view=lambda whole, part, *indices, key: Patch(whole, SETITEM, (part, *indices), {"key": key}),
    traits=Trait.RESTRIDES | Trait.MAY_FAIL,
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
IN_RANGE = Op("in_range", Kind.ELEMENTWISE, _in_range_type, _in_range, traits=Trait.IDENTITY | Trait.MAY_FAIL)


def _required(x: Array, condition: Array, message: str) -> Array:
    if not condition.all():
        raise ValueError(message)
    return x


# Gives its first operand back, or fails unless the whole of the second is true.
REQUIRED = Op(
    "required",
    Kind.OTHER,
    lambda x, condition, message: x,
    _required,
    each(lambda g, *_, message: g),
    linear=1,
    traits=Trait.IDENTITY | Trait.MAY_FAIL,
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
