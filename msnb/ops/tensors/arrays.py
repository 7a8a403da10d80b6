"""Rearranging tensors: reshaping, reordering, joining, splitting and repeating."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

from msnb.core import storage
from msnb.core.broadcasting import sum_to
from msnb.core.tensor import as_tensor
from msnb.ops.arguments import (
    as_tuple,
    axis_of,
    choice,
    known_shape,
    larger,
    require_rank,
    require_same_shape,
    smaller,
    spread,
    whole_numbers,
)
from msnb.ops.methods import tensor_method
from msnb.primitives import OPS, Tensor
from msnb.primitives.indexing import IN_RANGE, along
from msnb.primitives.reductions import normalize_axes
from msnb.primitives.scans import flipped
from msnb.primitives.shapes import BROADCAST_TO, CONCAT, IOTA, RESHAPE, TRANSPOSE, normalize_axis, with_sizes

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_to", "cat", "chunk", "column_stack", "concat",
    "dsplit", "dstack", "expand_as", "expand_dims", "flatten", "flip", "fliplr", "flipud", "hsplit",
    "hstack", "moveaxis", "movedim", "permute", "ravel", "repeat_elements", "repeat_interleave", "reshape",
    "reverse", "roll", "rot90", "split", "squeeze", "stack", "swapaxes", "swapdims", "t", "tensor_split",
    "tile", "transpose", "unbind", "unsqueeze", "unstack", "view_as", "vsplit", "vstack",
]  # fmt: skip


def reshape(input: Any, shape: Any) -> Any:
    return RESHAPE(input, *as_tuple(shape))


def view(input: Any, shape: Any) -> Any:
    """Like `reshape`, but a write to the result reaches the input."""
    x, *sizes = with_sizes(input, *as_tuple(shape))
    return storage.view(x, RESHAPE, *sizes)


@tensor_method()
def view_as(input: Any, other: Any) -> Any:
    return view(input, as_tensor(other).shape)


@tensor_method()
def reshape_as(input: Any, other: Any) -> Any:
    return reshape(input, as_tensor(other).shape)


@tensor_method()
def ravel(input: Any) -> Any:
    return RESHAPE(input, as_tensor(input).size)


def flatten(input: Any, order: str = "C", *, start_dim: int = 1, end_dim: int = -1) -> Any:
    x = as_tensor(input)
    if choice("order", order, "C", "F") == "F":
        x = transpose(x)
    if x.ndim <= 1 and start_dim in (-1, 0, 1) and end_dim in (-1, 0):
        return ravel(x)
    start, end = axis_of(x, start_dim), axis_of(x, end_dim) + 1
    if start >= end:
        raise ValueError(f"`start_dim` ({start_dim}) cannot come after `end_dim` ({end_dim})")
    return RESHAPE(x, *x.shape[:start], math.prod(x.shape[start:end]), *x.shape[end:])


@tensor_method()
def expand_dims(input_x: Any, axis: int) -> Any:
    x = as_tensor(input_x)
    axis = normalize_axis(axis, x.ndim + 1)
    return RESHAPE(x, *x.shape[:axis], 1, *x.shape[axis:])


@tensor_method()
def unsqueeze(input: Any, dim: int) -> Any:
    return expand_dims(input, dim)


def squeeze(input: Any, axis: Any = None) -> Any:
    """Drop the axes of size 1, or those of the given axes that have size 1."""
    x = as_tensor(input)
    axes, known = normalize_axes(axis, x.ndim), known_shape(x)
    if axis in (None, ()) and None in known:
        raise ValueError(
            f"squeezing {x._tensor_type} needs an `axis`, since an unknown size may or may not be 1"
        )
    return RESHAPE(x, *(n for i, n in enumerate(x.shape) if i not in axes or known[i] not in (1, None)))


def _at_least(rank: int, inputs: Any) -> Any:
    if isinstance(inputs, tuple | list):
        return tuple(_at_least(rank, as_tensor(each)) for each in inputs)
    x = as_tensor(inputs)
    if rank == 3 and 0 < x.ndim < 3:
        x = x[..., None]
    return RESHAPE(x, *[1] * (rank - x.ndim), *x.shape)


def atleast_1d(inputs: Any) -> Any:
    return _at_least(1, inputs)


def atleast_2d(inputs: Any) -> Any:
    return _at_least(2, inputs)


def atleast_3d(inputs: Any) -> Any:
    return _at_least(3, inputs)


# Reordering


def transpose(input: Any, dims: Any = None, *, input_perm: Any = None) -> Any:
    """`input_perm` is the older name of `dims`. With neither, the axes are reversed."""
    if dims is not None and input_perm is not None:
        raise TypeError("transpose() takes `dims` or `input_perm`, not both")
    order = input_perm if dims is None else dims
    order = range(as_tensor(input).ndim)[::-1] if order is None else as_tuple(order)
    return storage.view(as_tensor(input), TRANSPOSE, axes=tuple(axis_of(input, axis) for axis in order))


def permute(input: Any, axis: Any) -> Any:
    return transpose(input, axis)


@tensor_method()
def t(input: Any) -> Any:
    return transpose(require_rank("t", input, 0, 1, 2))


@tensor_method()
def swapaxes(input: Any, axis0: int, axis1: int) -> Any:
    order, a, b = list(range(as_tensor(input).ndim)), axis_of(input, axis0), axis_of(input, axis1)
    order[a], order[b] = b, a
    return transpose(input, order)


@tensor_method()
def swapdims(input: Any, dim0: int, dim1: int) -> Any:
    return swapaxes(input, dim0, dim1)


@tensor_method("moveaxis", "movedim")
def moveaxis(x: Any, source: Any, destination: Any) -> Any:
    sources, places = ([axis_of(x, axis) for axis in as_tuple(given)] for given in (source, destination))
    if not len(sources) == len(places) == len(set(sources)) == len(set(places)):
        raise ValueError("`source` and `destination` must name as many axes as each other, and none twice")
    moved = dict(zip(places, sources))
    others = (axis for axis in range(as_tensor(x).ndim) if axis not in sources)
    return transpose(x, [moved[at] if at in moved else next(others) for at in range(as_tensor(x).ndim)])


movedim = moveaxis


@tensor_method("flip", "reverse")
def flip(input: Any, dims: Any) -> Any:
    x = Tensor(input)
    return functools.reduce(flipped, normalize_axes(dims, x.ndim) if as_tuple(dims) else (), x)


def reverse(x: Any, axis: Any) -> Any:
    return flip(x, axis)


@tensor_method()
def fliplr(input: Any) -> Any:
    return flip(input, 1)


@tensor_method()
def flipud(input: Any) -> Any:
    return flip(input, 0)


@tensor_method()
def rot90(input: Any, k: int = 1, dims: Any = (0, 1)) -> Any:
    x, (first, second) = Tensor(input), dims
    normalize_axes(dims, x.ndim)
    for _ in range(k % 4):
        x = swapaxes(flip(x, second), first, second)
    return x


@tensor_method()
def roll(input: Any, shifts: Any, dims: Any = None) -> Any:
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


def _several(tensors: Any) -> list[Any]:
    if not isinstance(tensors, tuple | list):
        raise TypeError(f"expected a tuple or a list of tensors to join, and got a {type(tensors).__name__}")
    if not tensors:
        raise ValueError("there must be at least one tensor to join")
    return [as_tensor(each) for each in tensors]


def concat(tensors: Sequence[Any], axis: int = 0) -> Any:
    parts = _several(tensors)
    return CONCAT(*parts, axis=axis_of(parts[0], axis))


cat = concat


def stack(tensors: Sequence[Any], axis: int = 0) -> Any:
    parts = _several(tensors)
    for part in parts:
        require_same_shape("each tensor to stack", known_shape(part), known_shape(parts[0]))
    return concat([expand_dims(part, axis) for part in parts], axis)


def vstack(inputs: Sequence[Any]) -> Any:
    return concat(atleast_2d(_several(inputs)))


def hstack(tensors: Sequence[Any]) -> Any:
    parts = atleast_1d(_several(tensors))
    return concat(parts, min(1, parts[0].ndim - 1))


def dstack(tensors: Sequence[Any]) -> Any:
    return concat(atleast_3d(_several(tensors)), 2)


def column_stack(tensors: Sequence[Any]) -> Any:
    return concat([x if x.ndim > 1 else RESHAPE(x, x.size, 1) for x in _several(tensors)], 1)


def _length(x: Any, axis: int) -> int:
    """For an operation that gives a tuple: how long a tuple is must be known when compiling."""
    if (length := known_shape(x)[axis_of(x, axis)]) is None:
        raise ValueError(f"cannot tell how many parts there are: the size of axis {axis} is not known yet")
    return length


def _cut(x: Any, axis: int, edges: Sequence[Any]) -> tuple[Any, ...]:
    x = Tensor(x)
    return tuple(x[along(axis_of(x, axis), slice(*pair))] for pair in itertools.pairwise(edges))


def unstack(input_x: Any, axis: int = 0) -> Any:
    x = Tensor(input_x)
    return tuple(x[along(axis_of(x, axis), index)] for index in range(_length(x, axis)))


@tensor_method()
def unbind(input: Any, dim: int = 0) -> Any:
    return unstack(input, dim)


@tensor_method()
def split(tensor: Any, split_size_or_sections: Any, axis: int = 0) -> Any:
    """Parts of one size, of which the last may be shorter, or of the listed sizes."""
    if not isinstance(split_size_or_sections, tuple | list):
        [size] = whole_numbers("split_size_or_sections", split_size_or_sections, 1)
        return _cut(tensor, axis, range(0, max(_length(tensor, axis), 1) + size, size))
    sizes, length = split_size_or_sections, known_shape(tensor)[axis_of(tensor, axis)]
    if all(isinstance(size, int) for size in sizes) and (length not in (None, sum(sizes)) or min(sizes) < 0):
        raise ValueError(f"cannot split an axis of size {length} into parts of sizes {list(sizes)}")
    return _cut(tensor, axis, [0, *itertools.accumulate(sizes)])


@tensor_method()
def chunk(input: Any, chunks: int, axis: int = 0) -> Any:
    [count] = whole_numbers("chunks", chunks, 1)
    length = _length(input, axis)
    return split(input, -(-length // count) or [0] * count, axis)


@tensor_method()
def tensor_split(input: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    """Parts that are as equal as they can be, or that are cut at the listed indices."""
    if isinstance(indices_or_sections, tuple | list):
        return _cut(input, axis, [0, *indices_or_sections, None])
    [count] = whole_numbers("indices_or_sections", indices_or_sections, 1)
    size, spare = divmod(as_tensor(input).shape[axis_of(input, axis)], count)
    return _cut(input, axis, [index * size + smaller(index, spare) for index in range(count + 1)])


def equal_parts(x: Any, count: Any, axis: int) -> Any:
    """`tensor_split`, but a count must divide the axis."""
    length = known_shape(x)[axis_of(x, axis)]
    if isinstance(count, int) and count > 0 and length is not None and length % count:
        raise ValueError(f"cannot split an axis of size {length} into {count} equal parts")
    return tensor_split(x, count, axis)


@tensor_method()
def vsplit(input: Any, indices_or_sections: Any) -> Any:
    return tensor_split(input, indices_or_sections, 0)


@tensor_method()
def hsplit(input: Any, indices_or_sections: Any) -> Any:
    return tensor_split(input, indices_or_sections, min(1, as_tensor(input).ndim - 1))


@tensor_method()
def dsplit(input: Any, indices_or_sections: Any) -> Any:
    return tensor_split(input, indices_or_sections, 2)


# Repeating


def broadcast_to(input: Any, shape: Any) -> Any:
    """A size of -1 keeps the size that the axis has."""
    x, sizes = as_tensor(input), list(as_tuple(shape))
    for back in range(1, min(x.ndim, len(sizes)) + 1):
        if isinstance(sizes[-back], int) and sizes[-back] == -1:
            sizes[-back] = x.shape[-back]
    return BROADCAST_TO(x, *sizes)


@tensor_method()
def expand_as(input: Any, other: Any) -> Any:
    return broadcast_to(input, as_tensor(other).shape)


@tensor_method()
def tile(input: Any, dims: Any) -> Any:
    x, counts = as_tensor(input), as_tuple(dims)
    rank = max(x.ndim, len(counts))
    pairs = list(zip((1,) * (rank - len(counts)) + counts, (1,) * (rank - x.ndim) + x.shape))
    spaced = RESHAPE(x, *(n for _, size in pairs for n in (1, size)))
    return RESHAPE(BROADCAST_TO(spaced, *itertools.chain(*pairs)), *(count * size for count, size in pairs))


@tensor_method()
def repeat_interleave(input: Any, repeats: Any, axis: int | None = None) -> Any:
    x, axis = (ravel(input), 0) if axis is None else (as_tensor(input), axis_of(input, axis))
    if known_shape(repeats) in ((), (1,)):
        [count], before, after = as_tuple(repeats), x.shape[:axis], x.shape[axis + 1 :]
        copies = BROADCAST_TO(expand_dims(x, axis + 1), *before, x.shape[axis], count, *after)
        return RESHAPE(copies, *before, x.shape[axis] * count, *after)
    require_same_shape("`repeats`", known_shape(repeats), known_shape(x)[axis : axis + 1])
    total = sum(repeats) if isinstance(repeats, tuple | list) else as_tensor(repeats).sum().item()
    ends = OPS["cumsum"](IN_RANGE(repeats, 2**62, what="count of repeats"), axis=0)
    return x[along(axis, OPS["searchsorted"](ends, IOTA(total), side="right"))]


def repeat_elements(x: Any, rep: int, axis: int = 0) -> Any:
    return repeat_interleave(x, rep, axis)


@tensor_method("sum_to_size")
def _sum_to_size(self: Tensor, *size: Any) -> Any:
    like = BROADCAST_TO(0, *spread(size))
    BROADCAST_TO.check(like, *self.shape)
    return sum_to(Tensor(self), like)
