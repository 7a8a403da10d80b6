"""Shape arithmetic.

ONNX has a shape as a tensor, which it picks apart and joins again with its usual operators. Here such a
vector stays a tuple of Python's numbers for as long as it can. So the arithmetic adds no node where sizes
are known, and a size that is not known does not hide those beside it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from msnb.core.data import Array
from msnb.core.errors import NeedsValueError
from msnb.core.tensor import Size
from msnb.ir import dtypes
from msnb.primitives import Tensor

LONGEST = 16
MOST_NUMBERS = 2**16

Numbers: TypeAlias = tuple[Size, ...]
"""A lowering that declares an operand so is given its elements, as Python's numbers or as Numbers."""
Scalar: TypeAlias = Any
"""The same, for an operand that has one element."""


@dataclass(frozen=True, eq=False)
class Sizes:
    """A vector or a scalar, of int64 or of bool."""

    items: Numbers
    ndim: int = 1
    dtype: dtypes.DType = dtypes.int64

    @property
    def is_known(self) -> bool:
        return all(isinstance(item, int) for item in self.items)

    def as_tensor(self) -> Tensor:
        return Tensor(list(self.items) if self.ndim else self.items[0], self.dtype)


def as_sizes(data: Array) -> Sizes | None:
    if data.dtype != dtypes.int64.dtype or data.ndim > 1 or data.size > LONGEST:
        return None
    return Sizes(tuple(data.ravel().tolist()), data.ndim)


def as_value(value: Any) -> Any:
    """What a lowering is given, unless it asks for numbers."""
    return value.as_tensor() if isinstance(value, Sizes) else value


def numbers(value: Tensor | Sizes) -> Numbers:
    if isinstance(value, Sizes):
        return value.items
    x = Tensor(value)
    if (count := x._tensor_type.size) is not None and count > MOST_NUMBERS:
        raise ValueError(f"{x._tensor_type} is too large to be a shape or a setting")
    try:
        return tuple(x.asnumpy().ravel().tolist())
    except NeedsValueError:
        if count is None:
            raise NeedsValueError("a shape's length") from None
        return (x.item(),) if count == 1 else tuple(x.item(at) for at in range(count))


def scalar(value: Tensor | Sizes) -> Scalar:
    if len(found := numbers(value)) != 1:
        raise ValueError(f"an operand must be one number, and has {len(found)}")
    return found[0]


def chosen(condition: Size, a: Size, b: Size) -> Size:
    """`a if condition else b`, where the condition may be known only when the graph runs."""
    return (a if condition else b) if isinstance(condition, int) else condition * a + (1 - condition) * b


# Each fold takes Sizes, and gives None where the operator's ordinary lowering has to do the work.


def _pairwise(
    function: Callable[..., Size], gives: dtypes.DType | None = None
) -> Callable[..., Sizes | None]:
    def fold(*operands: Sizes) -> Sizes | None:
        lengths = {len(each.items) for each in operands} - {1}
        if len(lengths) > 1:
            return None
        count = max(lengths, default=1)
        columns = (each.items * count if len(each.items) == 1 else each.items for each in operands)
        items = tuple(map(function, *columns))
        if any(isinstance(item, int) and not -(2**63) <= item < 2**63 for item in items):
            return None
        return Sizes(items, max(each.ndim for each in operands), gives or operands[-1].dtype)

    return fold


def _quotient(a: Size, b: Size) -> Size:
    """Towards zero."""
    return chosen((a < 0) != (b < 0), -(-a // b), a // b)


def _gather(x: Sizes, indices: Sizes, axis: int = 0) -> Sizes | None:
    if (
        not indices.is_known
        or not x.ndim
        or not all(-len(x.items) <= at < len(x.items) for at in indices.items)
    ):
        return None
    return Sizes(tuple(x.items[at] for at in indices.items), indices.ndim, x.dtype)


def _slice(
    x: Sizes, starts: Sizes | Numbers, ends: Sizes | Numbers, axes: object = None, steps: Sizes | None = None
) -> Sizes | None:
    bounds = [each.items if isinstance(each, Sizes) else each for each in (starts, ends, steps or (1,))]
    if (
        not x.ndim
        or not all(len(each) == 1 and isinstance(each[0], int) for each in bounds)
        or bounds[2][0] < 1
    ):
        return None
    return Sizes(x.items[bounds[0][0] : bounds[1][0] : bounds[2][0]], 1, x.dtype)


def _unsqueeze(x: Sizes, axes: Sizes | Numbers) -> Sizes | None:
    count = len(axes.items if isinstance(axes, Sizes) else axes)
    return Sizes(x.items, 1, x.dtype) if (x.ndim, count) == (0, 1) else None


def _squeeze(x: Sizes, axes: Sizes | Numbers | None = None) -> Sizes | None:
    count = 1 if axes is None else len(axes.items if isinstance(axes, Sizes) else axes)
    return Sizes(x.items, 0, x.dtype) if (len(x.items), count) == (1, 1) else None


def _reshape(x: Sizes, shape: Sizes | Numbers, allowzero: int = 0) -> Sizes | None:
    if not isinstance(shape, Sizes) or not shape.is_known:
        return None
    fits = shape.items in ((-1,), (len(x.items),)) or (len(x.items), shape.items) == (1, ())
    return Sizes(x.items, len(shape.items), x.dtype) if fits else None


def _cast(x: Sizes, to: int, **for_floats: object) -> Sizes | None:
    if to == _INT64:
        return x if x.dtype == dtypes.int64 else Sizes(tuple(item + 0 for item in x.items), x.ndim)
    return Sizes(tuple(item != 0 for item in x.items), x.ndim, dtypes.bool_) if to == _BOOL else None


_INT64, _BOOL = 7, 9


def _filled(shape: Sizes, value: Array | None = None) -> Sizes | None:
    if value is None or as_sizes(value) is None or len(shape.items) != 1 or not shape.is_known:
        return None
    return Sizes((value.item(),) * shape.items[0]) if 0 <= shape.items[0] <= LONGEST else None


def _product(x: Sizes, keepdims: int = 1, **others: object) -> Sizes | None:
    return None if others or not x.ndim else Sizes((math.prod(x.items),), int(bool(keepdims)))


FOLDS: dict[str, Callable[..., Sizes | None]] = {
    "Add": _pairwise(operator.add),
    "Sub": _pairwise(operator.sub),
    "Mul": _pairwise(operator.mul),
    "Div": _pairwise(_quotient),
    "Neg": _pairwise(operator.neg),
    "Equal": _pairwise(operator.eq, dtypes.bool_),
    "Less": _pairwise(operator.lt, dtypes.bool_),
    "Greater": _pairwise(operator.gt, dtypes.bool_),
    "Where": _pairwise(chosen),
    "Gather": _gather,
    "Slice": _slice,
    "Unsqueeze": _unsqueeze,
    "Squeeze": _squeeze,
    "Reshape": _reshape,
    "Cast": _cast,
    "ConstantOfShape": _filled,
    "ReduceProd": _product,
}
