"""Putting elements into a copy of a tensor."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from msnb.core import dispatch
from msnb.core.broadcasting import full
from msnb.core.recording import branches_on_tensors, invoke
from msnb.core.tensor import Numeric, Sizes, TensorLike, Tensors, as_tensor
from msnb.ops.arguments import (
    as_tuple,
    axis_of,
    choice,
    known_shape,
    require_same_shape,
    required,
)
from msnb.ops.declaring import in_place_method, operation, operator_class, tensor_method
from msnb.ops.tensors.arrays import ravel, stack
from msnb.ops.tensors.indexing import coordinates_in, elementwise_subscript, integers
from msnb.ops.tensors.pointwise import divided_in_kind
from msnb.primitives import OPS, Parameter, Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import added_at, along, written
from msnb.primitives.shapes import BROADCAST_TO, RESHAPE

# Each way to put updates into a tensor is `put(x, subscript, updates)`, and gives a new tensor.

Put = Callable[[Tensor, Any, Tensor], Tensor]


@branches_on_tensors
def one_by_one(
    combine: Callable[[Tensor, Tensor], Tensor], x: Tensor, subscript: Tensors, updates: Tensor
) -> Tensor:
    """In order, so that an index given twice takes in both of its updates."""
    for number in range(updates.shape[0]):
        place = tuple(indices[number] for indices in subscript)
        x = written(x, place, combine(x[place], updates[number]))
    return x


def _combining(combine: Callable[[Tensor, Tensor], Tensor]) -> Put:
    return lambda x, subscript, updates: invoke(one_by_one, combine, x, subscript, updates)


_PUTS: dict[str, Put] = {
    "Update": written,
    "Add": added_at,
    "Sub": lambda x, subscript, updates: added_at(x, subscript, -updates),
    "Mul": _combining(operator.mul),
    "Div": _combining(divided_in_kind),
    "Max": _combining(OPS["maximum"]),
    "Min": _combining(OPS["minimum"]),
}


def scattered(way: str, target: Tensor, indices: TensorLike, updates: TensorLike) -> Tensor:
    """A new tensor. The last axis of `indices` holds a position on each of the first axes of `target`."""
    put, coordinates = _PUTS[way], integers(indices)
    depth = coordinates._tensor_type.shape[-1] if coordinates.ndim else None
    if not depth or depth > target.ndim:
        raise ValueError(
            f"{dispatch.describe(coordinates)} holds no positions in {dispatch.describe(target)}"
        )
    updates = Tensor(updates, target.dtype)
    shape = coordinates._tensor_type.shape[:-1] + target._tensor_type.shape[depth:]
    given = updates._tensor_type.shape
    if len(given) != len(shape) or any(m != n and None not in (m, n) for m, n in zip(given, shape)):
        raise ValueError(f"these indices need updates of shape {list(shape)}, not {list(given)}")
    coordinates = RESHAPE(coordinates, math.prod(coordinates.shape[:-1]), depth)
    updates = RESHAPE(updates, coordinates.shape[0], *target.shape[depth:])
    return put(target._read(), tuple(coordinates[:, axis] for axis in range(depth)), updates)


@operation()
def tensor_scatter_elements(
    input_x: TensorLike, indices: TensorLike, updates: TensorLike, axis: int = 0, reduction: str = "none"
) -> Tensor:
    """The opposite of `gather_elements`. Of repeated indices the last wins, unless `reduction` is "add"."""
    put = added_at if choice("reduction", reduction, "none", "add") == "add" else written
    updates = as_tensor(updates)
    updates = updates[tuple(map(slice, as_tensor(indices).shape))] if updates.ndim else updates
    return put(as_tensor(input_x), elementwise_subscript(input_x, axis, indices), updates)


@operation(method=True, mint=True)
def scatter(input: TensorLike, axis: int, index: TensorLike, src: TensorLike) -> Tensor:
    """The tensor with elements of `src` where `index` says: the opposite of `gather_elements`."""
    return tensor_scatter_elements(input, index, src, axis)


@in_place_method("scatter_")
def _scatter_method(
    self: Tensor, dim: int, index: TensorLike, src: TensorLike | None = None, *, reduce: str | None = None,
    value: Numeric | None = None,
) -> Tensor:  # fmt: skip
    """Elements of `src`, or one `value`, where `index` says. `reduce` may "add" or "multiply" them in."""
    given = [each for each in (src, value) if each is not None]
    if len(given) != 1:
        raise TypeError("scatter_() takes either `src` or `value`")
    if choice("reduce", reduce, None, "none", "add", "multiply") != "multiply":
        return tensor_scatter_elements(self, index, given[0], dim, reduce or "none")
    shape, factors = as_tensor(index).shape, Tensor(given[0], self.dtype)
    factors = factors[tuple(map(slice, shape))] if factors.ndim else BROADCAST_TO(factors, *shape)
    places = [BROADCAST_TO(each, *shape) for each in elementwise_subscript(self, dim, index)]
    return scattered("Mul", self, stack(places, -1), factors)


@operator_class()
def ScatterAddWithAxis(
    input_x: TensorLike, indices: TensorLike, updates: TensorLike, *, axis: int = 0
) -> Tensor:
    """The tensor with `updates` added where `indices` says: the opposite of `GatherD`."""
    return tensor_scatter_elements(input_x, indices, updates, axis, "add")


@operation(operator=True)
def tensor_scatter_update(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor with `updates` at the coordinates that the last axis of `indices` holds."""
    return written(as_tensor(input_x), coordinates_in(indices), updates)


@operation(operator=("TensorScatterAdd", "ScatterNonAliasingAdd"))
def tensor_scatter_add(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor with `updates` added at the coordinates that the last axis of `indices` holds."""
    return added_at(as_tensor(input_x), coordinates_in(indices), updates)


@operation(method="scatter_sub", operator=True)
def tensor_scatter_sub(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor with `updates` subtracted at the coordinates that the last axis of `indices` holds."""
    return tensor_scatter_add(input_x, indices, -as_tensor(updates))


@operation(method="scatter_mul", operator=True)
def tensor_scatter_mul(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor, multiplied by `updates` at the coordinates that the last axis of `indices` holds."""
    return scattered("Mul", as_tensor(input_x), indices, updates)


@operation(method="scatter_div", operator=True)
def tensor_scatter_div(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor, divided by `updates` at the coordinates that the last axis of `indices` holds."""
    return scattered("Div", as_tensor(input_x), indices, updates)


@operation(method="scatter_max", operator=True)
def tensor_scatter_max(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor, raised to at least `updates` at the coordinates that the last axis of `indices` holds."""
    return scattered("Max", as_tensor(input_x), indices, updates)


@operation(method="scatter_min", operator=True)
def tensor_scatter_min(input_x: TensorLike, indices: TensorLike, updates: TensorLike) -> Tensor:
    """The tensor, lowered to at most `updates` at the coordinates that the last axis of `indices` holds."""
    return scattered("Min", as_tensor(input_x), indices, updates)


@tensor_method("scatter_add", in_place="scatter_add_")
def _scatter_add_method(self: Tensor, dim: Any, index: TensorLike, src: TensorLike | None = None) -> Tensor:
    """A sum, by `x.scatter_add(dim, index, src)`, or `x.scatter_add(indices, updates)`."""
    return (
        tensor_scatter_add(self, dim, index)
        if src is None
        else tensor_scatter_elements(self, index, src, dim, "add")
    )


@operation(operator=True)
def scatter_nd(indices: TensorLike, updates: TensorLike, shape: Sizes) -> Tensor:
    """Zeros of a shape, with `updates` added at the coordinates that the last axis of `indices` holds."""
    return tensor_scatter_add(full(as_tuple(shape), 0, as_tensor(updates).dtype), indices, updates)


@operation(method=True, in_place=True, operator=True)
def index_fill(x: TensorLike, axis: int, index: TensorLike, value: Numeric) -> Tensor:
    """The tensor with `value` in the slices at these indices of an axis."""
    return written(as_tensor(x), along(axis_of(x, axis), integers(index)), value)


@tensor_method("index_put", in_place="index_put_")
def _index_put(
    self: Tensor, indices: Sequence[TensorLike], values: Tensor, accumulate: bool = False
) -> Tensor:
    """The tensor with `values` at a subscript of one tensor for each axis. `accumulate` adds them."""
    return (added_at if accumulate else written)(self, tuple(indices), values)


@operator_class()
def IndexPut(x1: TensorLike, x2: TensorLike, indices: Sequence[TensorLike], *, accumulate: int = 0) -> Tensor:
    """`x1` with `x2` at a subscript of one tensor for each axis. With `accumulate` 1, it is added."""
    return as_tensor(x1).index_put(indices, as_tensor(x2), bool(choice("accumulate", accumulate, 0, 1)))


@operation(operator=True, settings=("axis", "use_lock", "check_index_bound"))
def index_add(
    x: TensorLike, indices: TensorLike, y: TensorLike, axis: int, use_lock: bool = True,
    check_index_bound: bool = True,
) -> Tensor:  # fmt: skip
    """`x` with `y` added at these indices of an axis. As in MindSpore, a Parameter is written.

    Writes never overlap and indices are always checked, which the last two arguments allow either way.
    """
    result = added_at(as_tensor(x), along(axis_of(x, axis), integers(indices)), y)
    return OPS["Assign"](x, result) if isinstance(x, Parameter) else result


@in_place_method("index_add_")
def _index_added(
    self: Tensor, dim: int, index: TensorLike, source: TensorLike, *, alpha: Numeric = 1
) -> Tensor:
    """The tensor with `alpha * source` added at these indices of an axis."""
    return index_add(Tensor(self), index, alpha * as_tensor(source), dim)


@tensor_method("index_add")
def _index_add_method(
    self: Tensor, indices: Any = None, y: Any = None, axis: Any = None, use_lock: bool = True,
    check_index_bound: bool = True, *, index: TensorLike | None = None, source: TensorLike | None = None,
    alpha: Numeric = 1,
) -> Tensor:  # fmt: skip
    """A sum, by `x.index_add(indices, y, axis)`, or `x.index_add(dim, index, source, alpha=1)`."""
    given: list[Any] = [each for each in (indices, y, axis, index, source) if each is not None]
    if len(given) != 3:
        raise TypeError(
            "index_add() takes indices, a tensor and an axis, or a `dim`, an `index` and a `source`"
        )
    dim, places, terms = given if isinstance(given[0], int) else (given[2], *given[:2])
    return index_add(Tensor(self), places, alpha * as_tensor(terms), dim)


@in_place_method("index_copy_")
def _index_copied(self: Tensor, dim: int, index: TensorLike, tensor: TensorLike) -> Tensor:
    """The tensor with the slices of `tensor` at these indices of an axis."""
    return written(self, along(axis_of(self, dim), integers(index)), tensor)


@in_place_method("put_")
def _put(self: Tensor, index: TensorLike, source: TensorLike, accumulate: bool = False) -> Tensor:
    """The tensor with `source` at these positions, counted row by row. `accumulate` adds it."""
    put = added_at if accumulate else written
    return RESHAPE(put(ravel(self), ravel(integers(index)), ravel(source)), *self.shape)


@operation(ops=False, method=True, in_place=True, operator=True)
def masked_scatter(input: TensorLike, mask: TensorLike, source: TensorLike) -> Tensor:
    """The tensor with the first elements of `source`, in turn, where the mask is true."""
    x, spare = as_tensor(input), ravel(Tensor(source, as_tensor(input).dtype))
    chosen = BROADCAST_TO(mask, *x.shape)
    taken = ravel(chosen).cumsum(0, int)
    taken = required(taken, taken <= spare.size, "`source` has fewer elements than the mask has true ones")
    padded = OPS["concat"](full((1,), 0, x.dtype), spare, axis=0)
    return WHERE(chosen, padded[RESHAPE(taken, *x.shape)], x)


# In spite of their names, these three write nothing.


def _rows(x: TensorLike, v: TensorLike, indices: Sizes) -> Tensor:
    rows = ravel(integers(indices))
    require_same_shape("`v`", known_shape(v), known_shape(rows) + known_shape(x)[1:])
    return rows


@operation(operator=True, settings=("indices",))
def inplace_add(x: TensorLike, v: TensorLike, indices: Sizes) -> Tensor:
    """A copy of `x` with `v` added to these rows."""
    return added_at(as_tensor(x), _rows(x, v, indices), v)


@operation(operator=True, settings=("indices",))
def inplace_sub(x: TensorLike, v: TensorLike, indices: Sizes) -> Tensor:
    """A copy of `x` with `v` subtracted from these rows."""
    return inplace_add(x, -as_tensor(v), indices)


@operation(method=True, operator=True, settings=("indices",))
def inplace_update(x: TensorLike, v: TensorLike, indices: Sizes) -> Tensor:
    """A copy of `x` with `v` in place of these rows."""
    return written(as_tensor(x), _rows(x, v, indices), v)


@operator_class()
def InplaceUpdateV2(x: TensorLike, indices: Sizes, v: TensorLike) -> Tensor:
    """A copy of `x` with `v` in place of these rows."""
    return inplace_update(x, v, indices)
