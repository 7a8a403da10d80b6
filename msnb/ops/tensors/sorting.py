"""Sorting, searching and cumulative operations."""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.broadcasting import full
from msnb.core.promotion import floating, in_float32
from msnb.core.record import Op
from msnb.core.tensor import DTypeLike, Integer, Numeric, TensorLike, TensorOrTuple, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import (
    as_inexact,
    axis_of,
    choice,
    known_shape,
    positions_along,
    require_rank,
    require_same_shape,
    whole_numbers,
)
from msnb.ops.declaring import operation, tensor_method
from msnb.ops.tensors.arrays import concat, ravel, squeeze, unsqueeze
from msnb.ops.tensors.indexing import gather_elements, narrow
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import IN_RANGE, added_at, along, written
from msnb.primitives.scans import ARGSORT, CUMPROD, CUMSUM, RUNNING_MAX, SEARCHSORTED, shifted
from msnb.primitives.shapes import BROADCAST_TO, IOTA, RESHAPE


def _order(x: TensorLike, axis: int, descending: bool = False) -> Tensor:
    return ARGSORT(x, axis=axis_of(x, axis), descending=bool(descending))


@operation(method=True, numpy=True)
def argsort(input: TensorLike, axis: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The indices that sort along an axis.

    Equal elements keep their order, which `stable=False` allows too.
    """
    return Tensor(_order(input, axis, descending), dtypes.int32)


@operation(method=True)
def sort(
    input_x: TensorLike, axis: int = -1, descending: bool = False, stable: bool = False
) -> tuple[Tensor, Tensor]:
    """The sorted values, and where each came from. It is always stable, which `stable=False` allows too."""
    order = argsort(input_x, axis, descending)
    return gather_elements(input_x, axis, order), order


@operation(method=True)
def msort(input: TensorLike) -> Tensor:
    """The elements, sorted along the first axis."""
    return sort(input, 0)[0]


@operation(method=True)
def topk(
    input: TensorLike, k: Integer, dim: int | None = None, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest along an axis, and their indices. They always come sorted."""
    axis = -1 if dim is None else dim
    order = narrow(argsort(input, axis, largest), axis, 0, k)
    return gather_elements(input, axis, order), order


@operation(method=True)
def top_k(input_x: TensorLike, k: Integer, sorted: bool = True) -> tuple[Tensor, Tensor]:
    """The `k` largest along the last axis, and their indices."""
    return topk(input_x, k, sorted=sorted)


def at_index(x: Tensor, axis: int, index: Tensor, keepdims: bool) -> tuple[Tensor, Tensor]:
    """The elements at an index that has size 1 along the axis, and that index."""
    values = gather_elements(x, axis, index)
    return (values, index) if keepdims else (squeeze(values, axis), squeeze(index, axis))


@operation(ops=False, method=True, mint=True)
def kthvalue(input: TensorLike, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The `k`-th smallest element along an axis, counted from 1, and its index."""
    [k] = whole_numbers("k", k, 1)
    return at_index(as_tensor(input), dim, narrow(_order(input, dim), dim, k - 1, 1), keepdim)


@operation(method=True)
def median(input: TensorLike, axis: int = -1, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The lower of the two middle elements, and its index. It is NaN if any element is."""
    x, order = Tensor(input), _order(input, axis)
    middle, last = narrow(order, axis, (x.shape[axis] - 1) // 2, 1), narrow(order, axis, -1, 1)
    return at_index(x, axis, WHERE(OPS["isnan"](x).any(axis, True), last, middle), keepdims)


@operation(mint=True)
def searchsorted(
    sorted_sequence: TensorLike, values: TensorLike, *, out_int32: bool = False, right: bool = False,
    side: str | None = None, sorter: TensorLike | None = None,
) -> Tensor:  # fmt: skip
    """Where each value would go in a sorted sequence: before its equals, or with `right` after them."""
    if choice("side", side, None, "left", "right") == "left" and right:
        raise ValueError('`side="left"` contradicts `right=True`')
    x, right = require_rank("searchsorted", sorted_sequence, at_least=1), right or side == "right"
    x = x if sorter is None else gather_elements(x, -1, sorter)
    if x.ndim == 1:
        found = SEARCHSORTED(x, values, side="right" if right else "left")
    else:
        require_same_shape("all but the last axis of `values`", known_shape(values)[:-1], known_shape(x)[:-1])
        found = OPS["less_equal" if right else "less"](x[..., None, :], unsqueeze(values, -1)).sum(-1)
        if dtypes.is_float(as_tensor(values).dtype):  # NaN sorts last, though it is greater than nothing
            before_nan = x.shape[-1] if right else (~x.isnan()).sum(-1, keepdims=True)
            found = WHERE(OPS["isnan"](values), before_nan, found)
    return Tensor(found, dtypes.int32) if out_int32 else found


@tensor_method("searchsorted")
def _searchsorted_method(
    self: Tensor, v: TensorLike, side: str = "left", sorter: TensorLike | None = None
) -> Tensor:
    """Where each value would go in this sorted tensor: to the "left" or "right" of its equals."""
    return searchsorted(self, v, side=side, sorter=sorter)


@operation()
def bucketize(input: TensorLike, boundaries: TensorLike, *, right: bool = False) -> Tensor:
    """The number of the bucket, between sorted boundaries, that each element falls in."""
    return searchsorted(boundaries, input, right=right, out_int32=True)


def is_among(elements: TensorLike, others: TensorLike) -> Tensor:
    """Whether each element equals one of the others."""
    ordered = sort(ravel(others))[0]
    is_met = searchsorted(ordered, elements, right=True) > searchsorted(ordered, elements)
    return is_met & ~OPS["isnan"](elements)


def _starts_run(x: Tensor) -> Tensor:
    """Whether each slice along the first axis differs from the one before."""
    differs = x != shifted(x, 0, 0)
    return (differs.any([*range(1, x.ndim)]) if x.ndim > 1 else differs) | (IOTA(x.shape[0]) == 0)


def _slice_order(x: Tensor) -> Tensor:
    """The order of the slices along the first axis: by their first elements, then their second, and so on."""
    if x.ndim == 1:
        return _order(x, 0)
    order = IOTA(x.shape[0])
    for column in reversed(x.flatten(1).unbind(1)):
        order = order[_order(column[order], 0)]
    return order


def _slices(input: TensorLike, dim: int | None) -> Tensor:
    return ravel(input) if dim is None else as_tensor(input).moveaxis(dim, 0)


def _described(
    input: TensorLike, dim: int | None, values: Tensor, which: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The values and `which`, laid out as the input is, and the counts."""
    counts = added_at(full(values.shape[:1], 0, int), which, 1)
    if dim is None:
        return values, RESHAPE(which, *as_tensor(input).shape), counts
    return values.moveaxis(0, dim), which, counts


def distinct(
    input: TensorLike, in_order_of_appearance: bool = False, dim: int | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The distinct elements or slices, sorted or not; which of them each is; and how often each occurs."""
    x = _slices(input, dim)
    order = _slice_order(x)
    is_first = _starts_run(x[order])
    firsts, which = order[is_first], (cumsum(is_first, 0, int) - 1)[_order(order, 0)]
    if in_order_of_appearance:
        appearance = _order(firsts, 0)
        firsts, which = firsts[appearance], _order(appearance, 0)[which]
    return _described(input, dim, x[firsts], which)


@operation(operator=True)
def unique(input: TensorLike) -> tuple[Tensor, Tensor]:
    """The distinct elements in order of appearance, and which of them each element is."""
    values, which, _ = distinct(input, in_order_of_appearance=True)
    return values, Tensor(which, dtypes.int32)


@operation(method=True, operator=True)
def unique_with_pad(x: TensorLike, pad_num: Numeric) -> tuple[Tensor, Tensor]:
    """`unique` of a vector, whose result is lengthened with `pad_num` to the vector's size."""
    x = require_rank("unique_with_pad", x, 1)
    values, which = unique(x)
    return written(full(x.shape, pad_num, x.dtype), IOTA(values.size), values), which


def _as_asked(
    values: Tensor, which: Tensor, counts: Tensor, return_inverse: bool, return_counts: bool
) -> TensorOrTuple:
    extras = [which] * bool(return_inverse) + [counts] * bool(return_counts)
    return (values, *extras) if extras else values


@tensor_method("unique")
def _unique_method(
    self: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> TensorOrTuple:
    """The distinct elements; and if asked, which of them each element is, and how often each occurs."""
    values, which, counts = distinct(self, not sorted, dim)
    return _as_asked(values, which, counts, return_inverse, return_counts)


@operation(method=True, operator=True, settings=("return_inverse", "return_counts", "dim"), mint=True)
def unique_consecutive(
    input: TensorLike, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> TensorOrTuple:
    """One element of each run of equal ones; and if asked, each element's run, and the runs' lengths."""
    x = _slices(input, dim)
    is_first = _starts_run(x)
    values, which, counts = _described(input, dim, x[is_first], cumsum(is_first, 0, int) - 1)
    return _as_asked(values, which, counts, return_inverse, return_counts)


@operation(method=True)
def bincount(input: TensorLike, weights: TensorLike | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 on occurs, as float32 like MindSpore; or the sum of its weights."""
    x = Tensor(IN_RANGE(require_rank("bincount", input, 1), 2**31, what="bin"), int)
    weights = as_tensor(1.0 if weights is None else weights)
    length = concat([x + 1, Tensor([minlength])]).amax().item()
    return added_at(full((length,), 0, weights.dtype), x, weights)


# Cumulative operations


def _running(op: Op, x: TensorLike, axis: int | None, dtype: DTypeLike | None, least: dtypes.DType) -> Tensor:
    """Unless `dtype` says otherwise, booleans and integers that are narrower than `least` become that."""
    x = as_tensor(x)
    is_narrow = not dtypes.is_float(x.dtype) and x.dtype.dtype.itemsize < least.dtype.itemsize
    x = Tensor(x, dtype or (least if is_narrow else None))
    x, axis = (ravel(x), 0) if axis is None else (x, axis_of(x, axis))
    return in_float32(lambda terms: op(terms, axis=axis), x)


@operation(method=True, numpy=True)
def cumsum(x: TensorLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running sum along an axis, or along the flattened tensor. Narrower integers are added as int32."""
    return _running(CUMSUM, x, axis, dtype, dtypes.int32)


@operation(method=True, numpy=True)
def cumprod(input: TensorLike, dim: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running product along an axis, or along the flattened tensor. Integers are multiplied as int64."""
    return _running(CUMPROD, input, dim, dtype, dtypes.int64)


def _running_extreme(x: Tensor, keys: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    axis = axis_of(x, axis)
    is_record = (keys == RUNNING_MAX(keys, axis=axis)) | OPS["isnan"](keys)
    positions = positions_along(x, axis)
    index = RUNNING_MAX(WHERE(is_record, positions, 0), axis=axis)
    return gather_elements(x, axis, index), index


@operation(method=True, operator=True, settings=("axis",), mint=True)
def cummax(input: TensorLike, axis: int) -> tuple[Tensor, Tensor]:
    """The largest so far, and where it last was."""
    x = Tensor(input)
    return _running_extreme(x, x, axis)


@operation(method=True, operator=True, settings=("axis",))
def cummin(input: TensorLike, axis: int) -> tuple[Tensor, Tensor]:
    """The smallest so far, and where it last was. As in MindSpore, the indices are int32."""
    x = Tensor(input)
    values, index = _running_extreme(x, -x if x.dtype in dtypes.float_ else OPS["invert"](x), axis)
    return values, Tensor(index, dtypes.int32)


@operation(method=True, mint=True, numpy=True)
def diff(
    x: TensorLike,
    n: int = 1,
    axis: int = -1,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Tensor:
    """The differences between neighbours along an axis, taken `n` times."""
    x, axis, [n] = as_tensor(x), axis_of(x, axis), whole_numbers("n", n, 1, least=0)
    edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    parts = [as_tensor(part) for part in (prepend, x, append) if part is not None]
    x = concat([part if part.ndim else BROADCAST_TO(part, *edge) for part in parts], axis)
    for _ in range(n):
        later, earlier = x[along(axis, slice(1, None))], x[along(axis, slice(-1))]
        x = later != earlier if x.dtype is dtypes.bool_ else later - earlier
    return x


@operation(numpy=True, overrides="trapezoid")
def trapz(y: TensorLike, x: TensorLike | None = None, dx: float = 1.0, dim: int = -1) -> Tensor:
    """The integral of `y` by the trapezoid rule, at the points `x` or at points `dx` apart."""
    y = as_inexact(y).moveaxis(dim, -1)
    if x is None:
        return in_float32(lambda heights: _trapezoids(heights, dx), y)
    y, points = floating(y, as_tensor(x))
    points = points if points.ndim == 1 else points.moveaxis(dim, -1)
    return in_float32(lambda heights, at: _trapezoids(heights, diff(at)), y, points)


def _trapezoids(heights: Tensor, widths: float | Tensor) -> Tensor:
    return ((heights[..., 1:] + heights[..., :-1]) * widths).sum(-1) / 2
