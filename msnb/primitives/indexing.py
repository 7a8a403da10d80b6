"""NumPy's indexing, for reading and for writing.

A node keeps the subscript as text in its `key` attribute, such as "0, 1:?, ?". Each `?` is an operand.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from msnb.core import promotion
from msnb.core.data import Array
from msnb.core.errors import BadIndexError, DtypeError, ShapeError
from msnb.core.operands import Number, Opaque
from msnb.core.record import Kind, Op, each
from msnb.core.tensor import Tensor, as_tensor
from msnb.ir import dtypes
from msnb.ir.types import INT, Shape, TensorType, shape_text
from msnb.primitives.elementwise import WHERE
from msnb.primitives.shapes import IOTA, RESHAPE, broadcast, broadcasts_to, full

# From a subscript to a key and operands


def read(x: Tensor, subscript: Any) -> Any:
    key, indices = _encode(subscript)
    return GETITEM(x, *indices, key=key)


def written(x: Tensor, subscript: Any, value: Any) -> Any:
    """A tensor like `x`, with `value` at the subscript."""
    key, indices = _encode(subscript)
    value = Tensor(value, x.dtype)
    rank = len(GETITEM.check(x, *indices, key=key).shape) if value.ndim else 0
    while value.ndim > rank and value._tensor_type.shape[0] == 1:  # NumPy allows spare leading axes
        value = value[0]
    return SETITEM(x, value, *indices, key=key)


def _encode(subscript: Any) -> tuple[str, list[Any]]:
    operands: list[Any] = []

    def hole(operand: Any) -> str:
        operands.append(operand)
        return "?"

    def bound(part: Any) -> str:
        if isinstance(part, Tensor | Number):
            return hole(part.item() if isinstance(part, Tensor) else part)
        return "" if part is None else str(operator.index(part))

    def texts(item: Any) -> Iterator[str]:
        if item is None or item is Ellipsis:
            yield "None" if item is None else "..."
        elif isinstance(item, slice):
            yield ":".join([bound(item.start), bound(item.stop), bound(item.step)]).removesuffix(":")
        elif isinstance(item, int | np.integer) and not isinstance(item, bool):
            yield str(int(item))
        else:
            yield from map(hole, _index_operands(item))

    items = subscript if isinstance(subscript, tuple) else (subscript,)
    return ", ".join([text for item in items for text in texts(item)]), operands


def _index_operands(item: Any) -> list[Any]:
    if isinstance(item, Tensor) or isinstance(item, Number) and item.kind is not bool:
        return [item]
    if not isinstance(item, list | tuple | range | np.ndarray | bool | np.bool_ | Number | Opaque):
        raise IndexError(f"a tensor is indexed by integers, slices, `...`, None and tensors, not by {item!r}")
    index = Tensor(item)
    is_empty_sequence = isinstance(item, list | tuple | range) and index._tensor_type.size == 0
    return [Tensor(index, int) if is_empty_sequence else index]


@functools.lru_cache(maxsize=4096)
def _parse(key: str) -> tuple[Any, ...]:
    def part(text: str) -> Any:
        words = {"": None, "None": None, "...": Ellipsis, "?": "?"}
        return words[text] if text in words else int(text)

    texts = key.split(", ") if key else []
    return tuple(slice(*map(part, text.split(":"))) if ":" in text else part(text) for text in texts)


def decode(key: str, operands: Sequence[Any]) -> tuple[Any, ...]:
    """The subscript that a key and its operands stand for."""
    if not operands:
        return _parse(key)
    rest = iter(operands)

    def filled(item: Any) -> Any:
        if isinstance(item, slice):
            return slice(filled(item.start), filled(item.stop), filled(item.step))
        return next(rest) if item == "?" else item

    return tuple(map(filled, _parse(key)))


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
    result = np.array(x)
    result[decode(key, indices)] = value
    return result


def _add_at(x: Array, value: Array, *indices: Any, key: str) -> Array:
    result, subscript = np.array(x), decode(key, indices)
    if any(np.ndim(index) and not dtypes.is_bool(index.dtype) for index in indices):
        np.add.at(result, subscript, value)  # `+=` would count a repeated index once
    else:
        result[subscript] += value
    return result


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
    each(lambda g, out, x, *indices, key: ADD_AT(full(x.shape, 0, x.dtype), g, *indices, key=key)),
)

SETITEM: Op = Op(
    "setitem",
    Kind.INDEX,
    _update_type,
    _set,
    each(lambda g, out, x, value, *indices, key: SETITEM(g, 0, *indices, key=key), _set_value_gradient),
    prepare=_prepare_update,
)

ADD_AT: Op = Op(
    "add_at",
    Kind.INDEX,
    _update_type,
    _add_at,
    each(lambda g, *_, key: g, lambda g, out, x, value, *indices, key: GETITEM(g, *indices, key=key)),
    prepare=_prepare_update,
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
IN_RANGE = Op("in_range", Kind.ELEMENTWISE, _in_range_type, _in_range)


def _required(x: Array, condition: Array, message: str) -> Array:
    if not condition.all():
        raise ValueError(message)
    return x


# Gives its first operand back, or fails unless the whole of the second is true.
REQUIRED = Op(
    "required", Kind.OTHER, lambda x, condition, message: x, _required, each(lambda g, *_, message: g)
)


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """The subscript that applies `item` to one axis."""
    return (*[slice(None)] * axis, item)


def added_at(x: Tensor, subscript: Any, value: Any) -> Any:
    """A tensor like `x`, with `value` added at the subscript. Repeated indices add up."""
    key, indices = _encode(subscript)
    return ADD_AT(x, value, *indices, key=key)
