"""How a subscript ties the dimensions of a tensor to those of the part that it selects."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from msnb.core.rules.costs import shape_of
from msnb.core.subscripts import decode
from msnb.ir import dtypes
from msnb.ir.graph import Const, Node, Value
from msnb.ir.types import Shape, TensorType


@dataclass(eq=False)
class Selection:
    """Names for dimensions, as in `factors.py`. Index operands are counted from the first of them."""

    first: int  # where the indices start among the node's operands
    source: list[Hashable]
    indices: list[list[Hashable]]
    selected: list[Hashable] = field(default_factory=list)
    lookups: dict[int, int] = field(default_factory=dict)  # an index, and the dimension that it looks into
    counters: dict[int, int] = field(default_factory=dict)  # likewise, for one that is just 0, 1, 2, ...
    trailing: int = 0  # how many selected dimensions follow those of the indices

    @property
    def looked_up(self) -> list[Hashable]:
        return [self.source[axis] for axis in self.lookups.values()]


def _shape(item: Any) -> Shape:
    return shape_of(item) if isinstance(item, Value) else ()


def _is_tensor(item: Any) -> bool:
    return isinstance(item, Value) and isinstance(item.type, TensorType)


def _is_mask(item: Any) -> bool:
    return _is_tensor(item) and dtypes.is_bool(item.type.dtype)


def _takes_all(item: slice, size: int | None) -> bool:
    reaches_end = item.stop is None or type(item.stop) is int and size is not None and item.stop >= size
    return item.start in (None, 0) and item.step in (None, 1) and reaches_end


def _counts_up(index: Value, makers: Mapping[Value, Node]) -> bool:
    if type(index) is Const:
        return np.array_equal(np.ravel(index.data), np.arange(np.size(index.data)))
    match makers.get(index):
        case Node(op="reshape", inputs=[source, *_]):
            return _counts_up(source, makers)
        case Node(op="iota"):
            return True
    return False


def selection_of(node: Node, makers: Mapping[Value, Node], first: int) -> Selection:
    """The indices are the node's operands from the `first` on."""
    shape, operands = _shape(node.inputs[0]), node.operands[first:]
    items = decode(node.attrs.get("key", "?"), [*map(_Index, enumerate(operands))])
    found = Selection(first, [None] * len(shape), [[None] * len(_shape(each)) for each in operands])
    values = [item.value if isinstance(item, _Index) else item for item in items]
    taken = [0 if v is None or v is ... else len(_shape(v)) if _is_mask(v) else 1 for v in values]
    if ... not in items:
        items, values, taken = (*items, ...), [*values, ...], [*taken, 0]
    picks: list[tuple[int, int, int]] = []  # where in the subscript, in the result, and in the tensor
    axis = 0
    for position, item in enumerate(items):
        count = len(shape) - sum(taken) if item is ... else taken[position]
        if item is ... or isinstance(item, slice) and _takes_all(item, shape[axis]):
            found.source[axis : axis + count] = range(axis, axis + count)
            found.selected += range(axis, axis + count)
        elif item is None or isinstance(item, slice):
            found.selected.append(None)
        else:
            picks.append((position, len(found.selected), axis))
        axis += count
    if not picks:
        return found
    picked = [values[position] for position, _, _ in picks]
    rank = max(1 if _is_mask(value) else len(_shape(value)) for value in picked)
    has_mask = any(map(_is_mask, picked))  # how many a mask picks is not known, so none of it is split
    names: list[Hashable] = [None if has_mask else ("pick", n) for n in range(rank)]
    at = picks[0][1] if picks[-1][0] - picks[0][0] == len(picks) - 1 else 0  # NumPy's rule
    found.trailing = len(found.selected) - at
    found.selected[at:at] = names
    for position, _, axis in picks:
        if _is_tensor(values[position]) and not has_mask:
            _tie_index(found, items[position], names, axis, shape[axis], makers)
    return found


class _Index:
    """An operand in a subscript. One value may be in it twice, so its place is kept."""

    def __init__(self, numbered: tuple[int, Value]) -> None:
        self.place, self.value = numbered


def _tie_index(
    found: Selection,
    index: _Index,
    names: list[Hashable],
    axis: int,
    size: int | None,
    makers: Mapping[Value, Node],
) -> None:
    """In `x[arange(n), labels]`, the first dimension of `x` goes with that of the result."""
    shape = _shape(index.value)
    own = found.indices[index.place] = names[len(names) - len(shape) :]
    long = [(name, length) for name, length in zip(own, shape) if length != 1]
    is_free = len(long) == 1 and long[0][1] == size and long[0][0] not in found.source
    if is_free and _counts_up(index.value, makers):
        found.source[axis], found.counters[index.place] = long[0][0], axis
    else:
        found.source[axis], found.lookups[index.place] = ("row", axis), axis
