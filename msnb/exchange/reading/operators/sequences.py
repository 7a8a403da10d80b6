"""A sequence is a Python list, and an optional is its value or None.

A list may grow in a loop, and only the front end can look into such a one. So each use is a line of Python
that it compiles.
"""

# mypy: no-warn-return-any
from __future__ import annotations

import itertools
from typing import Any

from msnb import ops
from msnb.core.recording import branches_on_tensors, invoke
from msnb.core.tensor import Size
from msnb.exchange.reading.graphs import Declared
from msnb.exchange.reading.operators.shapes import cut_at
from msnb.exchange.reading.sizes import Scalar, Sizes, numbers
from msnb.exchange.reading.table import lowers
from msnb.ops.arguments import axis_of, known_shape
from msnb.primitives import Tensor
from msnb.primitives.indexing import along

Items = list[Tensor]


@branches_on_tensors
def _inserted(items: Items, item: Tensor, at: Size | None) -> Items:
    items = items.copy()
    if at is None:
        items.append(item)
    else:
        items.insert(at, item)
    return items


@branches_on_tensors
def _erased(items: Items, at: Size) -> Items:
    items = items.copy()
    items.pop(at)
    return items


@branches_on_tensors
def _item(items: Items, at: Size) -> Tensor:
    return items[at]


@branches_on_tensors
def _length(items: Items) -> Size:
    return len(items)


@branches_on_tensors
def _listed(*items: Tensor) -> Items:
    return list(items)


@branches_on_tensors
def joined(items: Items, axis: int, is_new_axis: bool) -> Tensor:
    return ops.stack(items, axis) if is_new_axis else ops.concat(items, axis)


@branches_on_tensors
def _pieces(x: Tensor, axis: int, length: Size, keeps_axis: bool) -> Items:
    items = []
    for part in range(-(-x.shape[axis] // length)):
        items.append(x[along(axis, slice(part * length, (part + 1) * length) if keeps_axis else part)].copy())
    return items


@branches_on_tensors
def _uneven_pieces(x: Tensor, axis: int, lengths: Tensor) -> Items:
    items, ends = [], lengths.cumsum(0)
    for part in range(lengths.shape[0]):
        items.append(x[along(axis, slice((ends[part] - lengths[part]).item(), ends[part].item()))].copy())
    return items


lowers("SequenceEmpty")(lambda *, dtype=None: invoke(_listed))
lowers("SequenceConstruct")(lambda *items: invoke(_listed, *map(Tensor, items)))
lowers("SequenceLength")(lambda items: Sizes((invoke(_length, items),), 0))
lowers("ConcatFromSequence")(lambda items, *, axis, new_axis: invoke(joined, items, axis, bool(new_axis)))


@lowers("SequenceInsert")
def _insert(items: Items, item: Tensor, at: Scalar = None) -> Items:
    return invoke(_inserted, items, Tensor(item), at)


@lowers("SequenceErase")
def _erase(items: Items, at: Scalar = None) -> Items:
    return invoke(_erased, items, -1 if at is None else at)


@lowers("SequenceAt")
def _at(items: Items, at: Scalar) -> Tensor:
    return invoke(_item, items, at)


@lowers("SplitToSequence")
def _split(x: Tensor, split: Tensor | None = None, *, axis: int, keepdims: int) -> Items:
    x, axis = Tensor(x), axis_of(x, axis)
    if split is None or not split.ndim:
        length = 1 if split is None else numbers(split)[0]
        return invoke(_pieces, x, axis, length, split is not None or bool(keepdims))
    if known_shape(split) == (None,):
        return invoke(_uneven_pieces, x, axis, Tensor(split))
    return invoke(_listed, *map(Tensor, cut_at(x, axis, [0, *itertools.accumulate(numbers(split))])))


@lowers("Optional")
def _optional(value: Any = None, *, type: Declared | None = None) -> tuple[Any]:
    return (value,)


@lowers("OptionalHasElement")
def _has_element(value: Any = None) -> Tensor:
    return Tensor(value is not None)


@lowers("OptionalGetElement")
def _element(value: Any) -> tuple[Any]:
    if value is None:
        raise ValueError("the optional is empty")
    return (value,)
