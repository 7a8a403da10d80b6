"""Rearranging tensors: reshaping, reordering, joining, splitting and repeating."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

from msnb.core import storage
from msnb.core.broadcasting import sum_to
from msnb.core.growing import growing_in
from msnb.core.shortcuts import with_shortcuts
from msnb.core.tensor import Axes, Size, Sizes, TensorLike, TensorOrTuple, Tensors, as_tensor
from msnb.ops.arguments import (
    as_tuple,
    axis_of,
    choice,
    known_shape,
    larger,
    require_rank,
    require_same_shape,
    required,
    smaller,
    spread,
    whole_numbers,
)
from msnb.ops.declaring import Gives, operation, respelled, tensor_method
from msnb.primitives import OPS, Tensor
from msnb.primitives.indexing import IN_RANGE, along
from msnb.primitives.reductions import normalize_axes
from msnb.primitives.scans import flipped
from msnb.primitives.shapes import BROADCAST_TO, CONCAT, IOTA, RESHAPE, TRANSPOSE, normalize_axis, with_sizes


@operation(operator=True, mint=True, numpy=respelled(new_shape="shape", newshape="shape"))
@with_shortcuts
def reshape(input: TensorLike, shape: Sizes) -> Tensor:
    """A copy of the elements in another shape. One size may be -1, for what is left."""
    return RESHAPE(input, *as_tuple(shape))


def view(input: TensorLike, shape: Sizes) -> Tensor:
    """Like `reshape`, but a write to the result reaches the input."""
    x, *sizes = with_sizes(input, *as_tuple(shape))
    return storage.view(x, RESHAPE, *sizes)


@operation(method=True, gives=Gives.VIEW)
def view_as(input: TensorLike, other: TensorLike) -> Tensor:
    """A view in the shape of `other`."""
    return view(input, as_tensor(other).shape)


@tensor_method()
def reshape_as(input: TensorLike, other: TensorLike) -> Tensor:
    """A copy of the elements in the shape of `other`."""
    return reshape(input, as_tensor(other).shape)


@operation(method=True, mint=True, numpy=True)
def ravel(input: TensorLike) -> Tensor:
    """The elements as one vector, row by row."""
    return RESHAPE(input, as_tensor(input).size)


@operation()
@with_shortcuts
def flatten(input: TensorLike, order: str = "C", *, start_dim: int = 1, end_dim: int = -1) -> Tensor:
    """The axes from `start_dim` to `end_dim`, merged into one."""
    x = as_tensor(input)
    if choice("order", order, "C", "F") == "F":
        x = transpose(x)
    if x.ndim <= 1 and start_dim in (-1, 0, 1) and end_dim in (-1, 0):
        return ravel(x)
    start, end = axis_of(x, start_dim), axis_of(x, end_dim) + 1
    if start >= end:
        raise ValueError(f"`start_dim` ({start_dim}) cannot come after `end_dim` ({end_dim})")
    return RESHAPE(x, *x.shape[:start], math.prod(x.shape[start:end]), *x.shape[end:])


@operation(method=True, operator=True, numpy=True)
def expand_dims(input_x: TensorLike, axis: int) -> Tensor:
    """The tensor with a new axis of size 1."""
    x = as_tensor(input_x)
    axis = normalize_axis(axis, x.ndim + 1)
    return RESHAPE(x, *x.shape[:axis], 1, *x.shape[axis:])


@operation(method=True, mint=True)
def unsqueeze(input: TensorLike, dim: int) -> Tensor:
    """The tensor with a new axis of size 1."""
    return expand_dims(input, dim)


@operation(mint=True, numpy=True)
def squeeze(input: TensorLike, axis: Axes | None = None) -> Tensor:
    """Drop the axes of size 1, or those of the given axes that have size 1."""
    x = as_tensor(input)
    axes, known = normalize_axes(axis, x.ndim), known_shape(x)
    if axis in (None, ()) and None in known:
        raise ValueError(
            f"squeezing {x._tensor_type} needs an `axis`, since an unknown size may or may not be 1"
        )
    return RESHAPE(x, *(n for i, n in enumerate(x.shape) if i not in axes or known[i] not in (1, None)))


def _at_least(rank: int, inputs: TensorLike) -> TensorOrTuple:
    if isinstance(inputs, tuple | list):
        return tuple(_at_least(rank, as_tensor(each)) for each in inputs)
    x = as_tensor(inputs)
    if rank == 3 and 0 < x.ndim < 3:
        x = x[..., None]
    return RESHAPE(x, *[1] * (rank - x.ndim), *x.shape)


@operation()
def atleast_1d(inputs: TensorLike) -> TensorOrTuple:
    """The tensor, or each of several, with axes of size 1 added up to rank 1."""
    return _at_least(1, inputs)


@operation()
def atleast_2d(inputs: TensorLike) -> TensorOrTuple:
    """The tensor, or each of several, with axes of size 1 added up to rank 2."""
    return _at_least(2, inputs)


@operation()
def atleast_3d(inputs: TensorLike) -> TensorOrTuple:
    """The tensor, or each of several, with axes of size 1 added up to rank 3."""
    return _at_least(3, inputs)


# Reordering


@operation(operator=("Transpose", "TransposeView"), numpy=True, gives=Gives.VIEW)
def transpose(input: TensorLike, dims: Axes | None = None, *, input_perm: Axes | None = None) -> Tensor:
    """A view with the axes in the order `dims`, or else reversed. `input_perm` is an older name for it."""
    if dims is not None and input_perm is not None:
        raise TypeError("transpose() takes `dims` or `input_perm`, not both")
    order = input_perm if dims is None else dims
    rank = (x := as_tensor(input)).ndim
    axes = (
        range(rank - 1, -1, -1) if order is None else [normalize_axis(each, rank) for each in as_tuple(order)]
    )
    return storage.view(x, TRANSPOSE, axes=tuple(axes))


@operation(mint=True, gives=Gives.VIEW)
def permute(input: TensorLike, axis: Axes) -> Tensor:
    """A view with the axes in this order."""
    return transpose(input, axis)


@operation(method=True, mint=True, gives=Gives.VIEW)
def t(input: TensorLike) -> Tensor:
    """A view of a matrix with rows and columns swapped. A vector stays as it is."""
    return transpose(require_rank("t", input, 0, 1, 2))


@operation(method=True, mint=True, numpy=True, gives=Gives.VIEW)
def swapaxes(input: TensorLike, axis0: int, axis1: int) -> Tensor:
    """A view with two axes swapped."""
    order, a, b = list(range(as_tensor(input).ndim)), axis_of(input, axis0), axis_of(input, axis1)
    order[a], order[b] = b, a
    return transpose(input, order)


@operation(method=True, operator="TransposeExtView", mint="transpose", gives=Gives.VIEW)
def swapdims(input: TensorLike, dim0: int, dim1: int) -> Tensor:
    """A view with two axes swapped."""
    return swapaxes(input, dim0, dim1)


@operation("movedim", method=True, numpy="moveaxis", gives=Gives.VIEW)
def moveaxis(x: TensorLike, source: Axes, destination: Axes) -> Tensor:
    """A view with the axes `source` moved to the places `destination`."""
    sources, places = ([axis_of(x, axis) for axis in as_tuple(given)] for given in (source, destination))
    if not len(sources) == len(places) == len(set(sources)) == len(set(places)):
        raise ValueError("`source` and `destination` must name as many axes as each other, and none twice")
    moved = dict(zip(places, sources))
    others = (axis for axis in range(as_tensor(x).ndim) if axis not in sources)
    return transpose(x, [moved[at] if at in moved else next(others) for at in range(as_tensor(x).ndim)])


@operation(method=("flip", "reverse"), mint=True)
def flip(input: TensorLike, dims: Axes) -> Tensor:
    """The elements in reverse order along the axes."""
    x = Tensor(input)
    return functools.reduce(flipped, normalize_axes(dims, x.ndim) if as_tuple(dims) else (), x)


@operation()
def reverse(x: TensorLike, axis: Axes) -> Tensor:
    """The elements in reverse order along the axes."""
    return flip(x, axis)


@operation(method=True, numpy=True)
def fliplr(input: TensorLike) -> Tensor:
    """The columns in reverse order."""
    return flip(input, 1)


@operation(method=True, numpy=True)
def flipud(input: TensorLike) -> Tensor:
    """The rows in reverse order."""
    return flip(input, 0)


@operation(method=True, numpy=True)
def rot90(input: TensorLike, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """The tensor after `k` quarter turns, from the first of two axes towards the second."""
    x, (first, second) = Tensor(input), dims
    normalize_axes(dims, x.ndim)
    for _ in range(k % 4):
        x = swapaxes(flip(x, second), first, second)
    return x


@operation(method=True, mint=True, numpy=True)
def roll(input: TensorLike, shifts: Sizes, dims: Axes | None = None) -> Tensor:
    """The elements moved along the axes, or along the flattened tensor. What drops off comes round."""
    x = Tensor(input)
    if dims is None:
        return reshape(roll(ravel(x), shifts, 0), x.shape)
    if len(as_tuple(shifts)) != len(as_tuple(dims)):
        raise ValueError(f"roll needs one shift for each axis, not {shifts} for {dims}")
    for shift, dim in zip(as_tuple(shifts), as_tuple(dims)):
        axis = axis_of(x, dim)
        cut = -shift % larger(x.shape[axis], 1)
        x = CONCAT(x[along(axis, slice(cut, None))], x[along(axis, slice(cut))], axis=axis)
    return x


# Joining and splitting


def _several(tensors: Sequence[TensorLike]) -> list[Tensor]:
    if not isinstance(tensors, tuple | list):
        raise TypeError(f"expected a tuple or a list of tensors to join, and got a {type(tensors).__name__}")
    if not tensors:
        raise ValueError("there must be at least one tensor to join")
    return [as_tensor(each) for each in tensors]


@operation("cat", operator="Concat", settings=("axis",), mint=True)
def concat(tensors: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """The tensors, joined along an axis that they have."""
    if growing := growing_in(tensors):
        return growing.joined(axis, new_axis=False)
    parts = _several(tensors)
    return CONCAT(*parts, axis=axis_of(parts[0], axis))


@operation(operator=("Stack", "Pack"), settings=("axis",), mint=True, numpy=True)
def stack(tensors: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """The tensors, joined along a new axis."""
    if growing := growing_in(tensors):
        return growing.joined(axis, new_axis=True)
    parts = _several(tensors)
    for part in parts:
        require_same_shape("each tensor to stack", known_shape(part), known_shape(parts[0]))
    return concat([expand_dims(part, axis) for part in parts], axis)


@operation("row_stack", numpy="vstack")
def vstack(inputs: Sequence[TensorLike]) -> Tensor:
    """The tensors, joined along the first axis. A vector counts as a row."""
    if growing := growing_in(inputs):
        return growing.as_rows()
    return concat([atleast_2d(each) for each in _several(inputs)])


@operation(mint=True, numpy=True)
def hstack(tensors: Sequence[TensorLike]) -> Tensor:
    """The tensors, joined along the second axis. Vectors are joined end to end."""
    if growing := growing_in(tensors):
        return growing.side_by_side()
    parts = [atleast_1d(each) for each in _several(tensors)]
    return concat(parts, min(1, parts[0].ndim - 1))


@operation(mint=True, numpy=True)
def dstack(tensors: Sequence[TensorLike]) -> Tensor:
    """The tensors, joined along the third axis."""
    return concat([atleast_3d(each) for each in _several(tensors)], 2)


@operation(numpy=True)
def column_stack(tensors: Sequence[TensorLike]) -> Tensor:
    """The tensors, joined along the second axis. A vector counts as a column."""
    if growing := growing_in(tensors):
        return growing.as_columns()
    return concat([x if x.ndim > 1 else RESHAPE(x, x.size, 1) for x in _several(tensors)], 1)


def _length(x: TensorLike, axis: int) -> int:
    """For an operation that gives a tuple: how long a tuple is must be known when compiling."""
    if (length := known_shape(x)[axis_of(x, axis)]) is None:
        raise ValueError(f"cannot tell how many parts there are: the size of axis {axis} is not known yet")
    return length


def _cut(x: TensorLike, axis: int, edges: Sequence[Size]) -> Tensors:
    x = Tensor(x)
    return tuple(x[along(axis_of(x, axis), slice(*pair))] for pair in itertools.pairwise(edges))


@operation()
def unstack(input_x: TensorLike, axis: int = 0) -> Tensors:
    """Each slice along an axis, without that axis."""
    x = Tensor(input_x)
    return tuple(x[along(axis_of(x, axis), index)] for index in range(_length(x, axis)))


@operation(method=True, mint=True)
def unbind(input: TensorLike, dim: int = 0) -> Tensors:
    """Each slice along an axis, without that axis."""
    return unstack(input, dim)


@operation(method=True, mint=True)
def split(tensor: TensorLike, split_size_or_sections: int | Sequence[Size], axis: int = 0) -> Tensors:
    """Parts of one size, of which the last may be shorter, or of the listed sizes."""
    if not isinstance(split_size_or_sections, tuple | list):
        [size] = whole_numbers("split_size_or_sections", split_size_or_sections, 1)
        return _cut(tensor, axis, range(0, max(_length(tensor, axis), 1) + size, size))
    sizes, length = split_size_or_sections, known_shape(tensor)[axis_of(tensor, axis)]
    if all(isinstance(size, int) for size in sizes) and (length not in (None, sum(sizes)) or min(sizes) < 0):
        raise ValueError(f"cannot split an axis of size {length} into parts of sizes {list(sizes)}")
    return _cut(tensor, axis, [0, *itertools.accumulate(sizes)])


@operation(method=True, mint=True)
def chunk(input: TensorLike, chunks: int, axis: int = 0) -> Tensors:
    """At most `chunks` parts of one size, of which the last may be shorter."""
    [count] = whole_numbers("chunks", chunks, 1)
    length = _length(input, axis)
    return split(input, -(-length // count) or [0] * count, axis)


@operation(method=True)
def tensor_split(input: TensorLike, indices_or_sections: Sizes, axis: int = 0) -> Tensors:
    """Parts that are as equal as they can be, or that are cut at the listed indices."""
    if isinstance(indices_or_sections, tuple | list):
        return _cut(input, axis, [0, *indices_or_sections, None])
    [count] = whole_numbers("indices_or_sections", indices_or_sections, 1)
    size, spare = divmod(as_tensor(input).shape[axis_of(input, axis)], count)
    return _cut(input, axis, [index * size + smaller(index, spare) for index in range(count + 1)])


def equal_parts(x: TensorLike, count: Sizes, axis: int) -> Tensors:
    """`tensor_split`, but a count must divide the axis."""
    length = known_shape(x)[axis_of(x, axis)]
    if isinstance(count, int) and count > 0 and length is not None and length % count:
        raise ValueError(f"cannot split an axis of size {length} into {count} equal parts")
    return tensor_split(x, count, axis)


@operation(method=True)
def vsplit(input: TensorLike, indices_or_sections: Sizes) -> Tensors:
    """`tensor_split` along the first axis."""
    return tensor_split(input, indices_or_sections, 0)


@operation(method=True)
def hsplit(input: TensorLike, indices_or_sections: Sizes) -> Tensors:
    """`tensor_split` along the second axis, or along a vector."""
    return tensor_split(input, indices_or_sections, min(1, as_tensor(input).ndim - 1))


@operation(method=True)
def dsplit(input: TensorLike, indices_or_sections: Sizes) -> Tensors:
    """`tensor_split` along the third axis."""
    return tensor_split(input, indices_or_sections, 2)


# Repeating


@operation("expand", operator="Expand", mint="broadcast_to", numpy="broadcast_to")
def broadcast_to(input: TensorLike, shape: Sizes) -> Tensor:
    """The tensor, repeated to fill a shape. A size of -1 keeps the size that the axis has."""
    x, sizes = as_tensor(input), list(as_tuple(shape))
    for back in range(1, min(x.ndim, len(sizes)) + 1):
        if isinstance(sizes[-back], int) and sizes[-back] == -1:
            sizes[-back] = x.shape[-back]
    return BROADCAST_TO(x, *sizes)


@operation(method=True)
def expand_as(input: TensorLike, other: TensorLike) -> Tensor:
    """The tensor, repeated to fill the shape of `other`."""
    return broadcast_to(input, as_tensor(other).shape)


@operation(method=True, operator=True, mint=True, numpy=respelled(reps="dims"))
def tile(input: TensorLike, dims: Sizes) -> Tensor:
    """The whole tensor, repeated along each axis as often as `dims` says."""
    x, counts = as_tensor(input), as_tuple(dims)
    rank = max(x.ndim, len(counts))
    pairs = list(zip((1,) * (rank - len(counts)) + counts, (1,) * (rank - x.ndim) + x.shape))
    spaced = RESHAPE(x, *(n for _, size in pairs for n in (1, size)))
    return RESHAPE(BROADCAST_TO(spaced, *itertools.chain(*pairs)), *(count * size for count, size in pairs))


@operation(method=True, mint=True, numpy="repeat")
def repeat_interleave(
    input: TensorLike, repeats: Sizes, axis: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Each element along an axis, repeated: all equally often, or each by its own count.

    `output_size` is the size that this gives the axis. It is checked, and the compiler then knows it.
    """
    if output_size is not None:
        y, axis = repeat_interleave(input, repeats, axis), axis_of(input, axis) if axis else 0
        y = required(
            y, y.shape[axis] == output_size, f"the repeats do not add up to `output_size`, {output_size}"
        )
        return RESHAPE(y, *y.shape[:axis], output_size, *y.shape[axis + 1 :])
    x, axis = (ravel(input), 0) if axis is None else (as_tensor(input), axis_of(input, axis))
    if known_shape(repeats) in ((), (1,)):
        [count], before, after = as_tuple(repeats), x.shape[:axis], x.shape[axis + 1 :]
        copies = BROADCAST_TO(expand_dims(x, axis + 1), *before, x.shape[axis], count, *after)
        return RESHAPE(copies, *before, x.shape[axis] * count, *after)
    require_same_shape("`repeats`", known_shape(repeats), known_shape(x)[axis : axis + 1])
    total = sum(repeats) if isinstance(repeats, tuple | list) else as_tensor(repeats).sum().item()
    ends = OPS["cumsum"](IN_RANGE(repeats, 2**62, what="count of repeats"), axis=0)
    return x[along(axis, OPS["searchsorted"](ends, IOTA(total), side="right"))]


@operation()
def repeat_elements(x: TensorLike, rep: int, axis: int = 0) -> Tensor:
    """Each element along an axis, `rep` times over."""
    return repeat_interleave(x, rep, axis)


@tensor_method("sum_to_size")
def _sum_to_size(self: Tensor, *size: Sizes) -> Tensor:
    """The opposite of broadcasting: the sum over the axes that `size` lacks, or has as 1."""
    like = BROADCAST_TO(0, *spread(size))
    BROADCAST_TO.check(like, *self.shape)
    return sum_to(Tensor(self), like)
