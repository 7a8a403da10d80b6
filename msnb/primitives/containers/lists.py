"""Lists whose length a tensor decides.

A list is a value: `list_put` gives a new one and leaves the old as it was. It maps positions to items, and
its length is an ordinary number beside it. So to append is to put an item at position `n`, and add 1 to `n`.

A program's own list has an item at each position below its length. A list of gradients or tangents has gaps
where none has arrived, so reading one item of a long list costs no more in the derivative than it did before.
As with stacks, the passes differentiate these primitives themselves: see `passes/autodiff/lists.py`.

When the graph runs, a list is a tree of dicts, four deep, with 32 branches at each step. A change copies the
four dicts on the way to one item, and shares the rest with the old list.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from autograd.tracer import Box

from msnb.core import dispatch
from msnb.core.errors import DtypeError, ShapeError
from msnb.core.promotion import unchanged
from msnb.core.record import NO_GRADIENT, Kind, Op, Trait
from msnb.ir import dtypes
from msnb.ir.graph import Const
from msnb.ir.types import FLAG, ListType, NumberType, TensorType, Type, fits
from msnb.primitives.elementwise import ADD
from msnb.primitives.shapes import CONCAT

Tree = dict[int, Any] | None

_SHIFTS = 15, 10, 5, 0
"""At each depth, the key is the position without this many of its last bits."""

_NOTHING: dict[int, Any] = {}

OUT_OF_RANGE = "list index out of range"


def empty(type_: Type) -> Const:
    return Const(None, type_)


# Kernels


def _leaf(tree: Tree, at: int) -> dict[int, Any]:
    leaf: dict[int, Any] = (
        (tree or _NOTHING).get(at >> 15, _NOTHING).get(at >> 10, _NOTHING).get(at >> 5, _NOTHING)
    )
    return leaf


def _put(tree: Tree, at: int, item: Any) -> Tree:
    top = tree or _NOTHING
    upper = top.get(at >> 15, _NOTHING)
    lower = upper.get(at >> 10, _NOTHING)
    leaf = lower.get(at >> 5, _NOTHING)
    return {**top, at >> 15: {**upper, at >> 10: {**lower, at >> 5: {**leaf, at: item}}}}


def _get(tree: Tree, at: int, otherwise: Any = None, *, error: str = OUT_OF_RANGE) -> Any:
    if (item := _leaf(tree, at).get(at, otherwise)) is None:
        raise IndexError(error)
    return item


def _drop(tree: Tree, at: int, depth: int = 0) -> Tree:
    if not tree or (key := at >> _SHIFTS[depth]) not in tree:
        return tree
    rest = tree.copy()
    if _SHIFTS[depth] and (branch := _drop(tree[key], at, depth + 1)):
        rest[key] = branch
    else:
        del rest[key]
    return rest or None


def add_lists(a: Tree, b: Tree) -> Tree:
    """Position by position. It takes no time over a branch that only one of them has."""
    if not a or not b:
        return a or b
    total = a | b
    for key in a.keys() & b.keys():
        total[key] = add_lists(a[key], b[key]) if type(a[key]) is dict else ADD.run(a[key], b[key])
    return total


def tree_of(items: Iterable[Any]) -> Tree:
    """The list that has these items."""
    top: dict[int, Any] = {}
    for at, item in enumerate(items):
        top.setdefault(at >> 15, {}).setdefault(at >> 10, {}).setdefault(at >> 5, {})[at] = item
    return top or None


def items_of(tree: Tree) -> dict[int, Any]:
    """By position, in order."""
    leaves = (
        leaf for upper in (tree or _NOTHING).values() for lower in upper.values() for leaf in lower.values()
    )
    found = {at: item for leaf in leaves for at, item in leaf.items()}
    return {at: found[at] for at in sorted(found)}


def is_tree(data: object) -> bool:
    """For a tool that has data and no types."""
    return type(data) is dict and type(next(iter(data), None)) is int


def _join(tree: Tree, count: int, *, axis: int, new_axis: bool) -> Any:
    if count < 1:
        raise ValueError(
            f"need at least one tensor to {'stack' if new_axis else 'concatenate'}, and the list is empty"
        )
    items = [_get(tree, at) for at in range(count)]
    if any(isinstance(item, Box) for item in items):  # a tape has to see this done in primitives
        parts = (dispatch.wrap_data(item)[_along(axis, None if new_axis else slice(None))] for item in items)
        return dispatch.to_data(CONCAT(*(joined := [*parts]), axis=axis + joined[0].ndim))
    if isinstance(items[0], int):
        return np.array(items, dtypes.DEFAULTS[type(items[0])])
    return np.stack(items, axis) if new_axis else np.concatenate(items, axis)


def _along(axis: int, index: Any) -> tuple[Any, ...]:
    return ..., index, *[slice(None)] * (-1 - axis)


def _split(x: Any, like: Tree, count: int, *, axis: int, new_axis: bool) -> Tree:
    indices: Sequence[Any] = range(count)
    if not new_axis:
        sizes = [_get(like, at).shape[axis] if like else x.shape[axis] // count for at in indices]
        indices = [*itertools.starmap(slice, itertools.pairwise([0, *itertools.accumulate(sizes)]))]
    if isinstance(x, Box):
        return tree_of(dispatch.to_data(dispatch.wrap_data(x)[_along(axis, index)]) for index in indices)
    return tree_of(x[_along(axis, index)] for index in indices)


# Type rules


def _type_of(operand: Any) -> Any:
    return NumberType(type(operand)) if isinstance(operand, int | float | complex) else operand


def _checked(items: Any, at: Any, *given: Any) -> ListType:
    if not isinstance(items, ListType) or _type_of(at) != NumberType(int):
        raise DtypeError("this needs a list, and then an int")
    if odd := [each for each in map(_type_of, given) if not fits(each, items.item)]:
        raise DtypeError(f"a {items} cannot hold {odd[0]}")
    return items


def _has_type(items: ListType, at: Any) -> Type:
    _checked(items, at)
    return FLAG


def _sum_type(a: ListType, b: ListType) -> ListType:
    if a != b or not isinstance(a, ListType):
        raise DtypeError("cannot add {0} and {1}, which are not lists of one type")
    return a


def _as_tensor(item: TensorType | NumberType) -> TensorType:
    return item if isinstance(item, TensorType) else item.as_tensor


def _require_axis(axis: int, rank: int) -> None:
    if not -rank <= axis < 0:
        raise ShapeError(f"the items of {{0}} cannot be joined along axis {axis}, counted from the end")


def _join_type(items: ListType, count: Any, *, axis: int, new_axis: bool) -> TensorType:
    item = _as_tensor(_checked(items, count).item)
    _require_axis(axis, len(item.shape) + new_axis)
    shape = list(item.shape)
    if new_axis:
        shape.insert(len(shape) + 1 + axis, 1)
    size = shape[axis]
    shape[axis] = size * count if isinstance(count, int) and size is not None else None
    return TensorType(item.dtype, tuple(shape))


def _split_type(x: TensorType, like: ListType, count: Any, *, axis: int, new_axis: bool) -> ListType:
    """`x` may have more axes in front than the items of `like` do, as a batch of gradients has."""
    shape = _as_tensor(_checked(like, count).item).shape
    _require_axis(axis, min(len(x.shape), len(shape) + new_axis))
    return ListType(TensorType(x.dtype, (*x.shape[: len(x.shape) - len(shape) - new_axis], *shape)))


def _list_op(name: str, type_rule: Callable[..., Any], kernel: Callable[..., Any], **more: Any) -> Op:
    return Op(f"list_{name}", Kind.LIST, type_rule, kernel, NO_GRADIENT, prepare=unchanged, **more)


PUT = _list_op("put", _checked, _put, sees_tape=True)
GET = _list_op(
    "get",
    lambda *given, error=OUT_OF_RANGE: _checked(*given).item,
    _get,
    sees_tape=True,
    traits=Trait.MAY_FAIL,
)
"""A third operand is what it gives for a gap. Without one, that is an IndexError, in the words of `error`."""
DROP = _list_op("drop", _checked, lambda tree, at: _drop(tree, at), sees_tape=True)
JOIN = _list_op("join", _join_type, _join, sees_tape=True, traits=Trait.MAY_FAIL)
"""Stacks or concatenates the first so many items. The axis is counted from the end."""

# Only derivatives use the rest.

HAS = _list_op("has", _has_type, lambda tree, at: np.bool_(at in _leaf(tree, at)))
SPLIT = _list_op("split", _split_type, _split, sees_tape=True)
"""Undoes `list_join`. The parts are sized like the second operand's items or, with none, are equal."""
ADD_LISTS = _list_op("add", _sum_type, add_lists, sees_tape=True)
