"""NumPy's functions that rearrange an array. Those that give a view in NumPy give one here."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from msnb import numpy as ours
from msnb import ops
from msnb.core import storage, trees
from msnb.core.interop.proxies import ArrayProxy
from msnb.core.tensor import Tensor, as_tensor
from msnb.numpy.interop.operands import cast, dtype_of, instead_of, promoted, rearranged, require, tensor
from msnb.numpy.overrides import OVERRIDES
from msnb.ops.arguments import as_tuple, known_shape, smaller
from msnb.ops.scientific.complex_numbers import part_of
from msnb.ops.tensors.indexing import within
from msnb.ops.tensors.memory import layout_of
from msnb.primitives.complex_numbers import IMAG, REAL
from msnb.primitives.indexing import along
from msnb.primitives.shapes import RESHAPE


def _whole(a: Any) -> Tensor:
    """A plain Tensor that shares the storage of `a`, and adds no node for that."""
    if not isinstance(a, Tensor):
        return tensor(a)
    return storage.link(Tensor._of(a._contents()), a, ()) if isinstance(a, ArrayProxy) else as_tensor(a)


def _can_be_viewed_as(x: Tensor, shape: Any) -> bool:
    """NumPy copies what it cannot reshape in place, such as a transposed matrix. So ask it, on a blank."""
    steps, whole = storage.steps_of(x), known_shape(storage.base_of(x))
    if not steps or None in (*whole, *shape):
        return True
    try:
        np.reshape(layout_of(x), shape, copy=False)
    except (ValueError, IndexError):
        return False
    return True


@instead_of(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C", copy: bool | None = None) -> Tensor:
    require(order in ("C", "F") and copy is not False)
    if order == "F":
        return transpose(reshape(transpose(a), as_tuple(shape)[::-1], copy=copy))
    x = _whole(a)
    view = storage.view(x, RESHAPE, *as_tuple(shape))
    return view if not copy and _can_be_viewed_as(x, known_shape(view)) else storage.detached(view)


@instead_of(np.ravel)
def ravel(a: Any, order: str = "C") -> Tensor:
    return reshape(a, _whole(a).size, order)


@instead_of(np.squeeze)
def squeeze(a: Any, axis: Any = None) -> Tensor:
    x = _whole(a)
    known = known_shape(x)
    axes = [i for i, n in enumerate(known) if n == 1] if axis is None else normalize_axis_tuple(axis, x.ndim)
    require(None not in known if axis is None else all(known[each] in (1, None) for each in axes))
    return reshape(x, [n for i, n in enumerate(x.shape) if i not in axes])


@instead_of(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Tensor:
    x = _whole(a)
    rank = x.ndim + len(as_tuple(axis))
    return x[tuple(None if i in normalize_axis_tuple(axis, rank) else slice(None) for i in range(rank))]


def _at_least(rank: int, *arys: Any) -> Any:
    def one(x: Tensor) -> Tensor:
        x = x[..., None] if rank == 3 and 0 < x.ndim < 3 else x
        return x[(*[None] * (rank - x.ndim), ...)]

    found = tuple(one(_whole(each)) for each in arys)
    return found[0] if len(found) == 1 else found


for _rank, _function in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), 1):
    instead_of(_function)(functools.partial(_at_least, _rank))


@instead_of(np.transpose)
def transpose(a: Any, axes: Any = None) -> Tensor:
    return ops.transpose(_whole(a), axes)


instead_of(np.swapaxes)(lambda a, first, second: ops.swapaxes(_whole(a), first, second))
instead_of(np.moveaxis)(lambda a, source, destination: ops.moveaxis(_whole(a), source, destination))
instead_of(np.matrix_transpose, np.linalg.matrix_transpose)(lambda x: ops.swapaxes(_whole(x), -1, -2))
instead_of(np.real)(lambda val: part_of(_whole(val), REAL))
instead_of(np.imag)(lambda val: part_of(_whole(val), IMAG))


@instead_of(np.rollaxis)
def rollaxis(a: Any, axis: int, start: int = 0) -> Tensor:
    x = _whole(a)
    require(-x.ndim <= start <= x.ndim)
    axis, start = normalize_axis_index(axis, x.ndim), start + x.ndim * (start < 0)
    return ops.moveaxis(x, axis, start - (axis < start))


@instead_of(np.flip)
def flip(m: Any, axis: Any = None) -> Tensor:
    x = _whole(m)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if each in axes else None) for each in range(x.ndim))]


instead_of(np.flipud)(lambda m: flip(m, 0))
instead_of(np.fliplr)(lambda m: flip(m, 1))


@instead_of(np.rot90)
def rot90(m: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    x = _whole(m)[...]
    first, second = normalize_axis_tuple(axes, x.ndim)
    for _ in range(k % 4):
        x = ops.swapaxes(flip(x, second), first, second)
    return x


@instead_of(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    x = _whole(ary)
    axis = normalize_axis_index(axis, x.ndim)
    if np.ndim(indices_or_sections):
        edges = [0, *as_tuple(indices_or_sections), None]
    else:
        require(indices_or_sections > 0)
        size, spare = divmod(x.shape[axis], indices_or_sections)
        edges = [i * size + smaller(i, spare) for i in range(indices_or_sections + 1)]
    return [x[along(axis, slice(*pair))] for pair in itertools.pairwise(edges)]


@instead_of(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    require(np.ndim(indices_or_sections) or _whole(ary).shape[axis] % indices_or_sections == 0)
    return array_split(ary, indices_or_sections, axis)


def _split_along(axis: int, least_rank: int, ary: Any, indices_or_sections: Any) -> list[Tensor]:
    require(ary.ndim >= least_rank)
    return split(ary, indices_or_sections, min(axis, ary.ndim - 1))


instead_of(np.vsplit)(functools.partial(_split_along, 0, 2))
instead_of(np.hsplit)(functools.partial(_split_along, 1, 1))
instead_of(np.dsplit)(functools.partial(_split_along, 2, 3))


@instead_of(np.unstack)
def unstack(x: Any, axis: int = 0) -> tuple[Tensor, ...]:
    return tuple(ops.moveaxis(_whole(x), axis, 0))


# Copies


@instead_of(np.astype)
def astype(x: Any, dtype: Any, copy: bool = True) -> Tensor:
    return x if not copy and dtype_of(x) == np.dtype(dtype) else ops.cast(tensor(x), np.dtype(dtype))


@instead_of(np.copy)
def copy(a: Any, order: str = "K") -> Tensor:
    return Tensor(a)


@instead_of(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Tensor:
    require(not any(isinstance(size, int) and size < 0 for size in as_tuple(shape)))
    return ops.broadcast_to(tensor(array), shape)


@instead_of(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Tensor, ...]:
    return tuple(ours.broadcast_arrays(*map(tensor, args)))


@instead_of(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    shifts, axes = as_tuple(shift), as_tuple(0 if axis is None else axis)
    count = max(len(shifts), len(axes))
    shifts, axes = (each * count if len(each) == 1 else each for each in (shifts, axes))
    return ops.roll(tensor(a), sum(shifts)) if axis is None else ops.roll(tensor(a), shifts, axes)


@instead_of(np.take)
def take(a: Any, indices: Any, axis: int | None = None, mode: str = "raise") -> Tensor:
    x = tensor(a)
    return x.take(within(tensor(indices), x.size if axis is None else x.shape[axis], mode), axis, "raise")


@instead_of(np.choose)
def choose(a: Any, choices: Any, mode: str = "raise") -> Tensor:
    return tensor(a).choose(promoted(choices), mode)


@instead_of(np.compress)
def compress(condition: Any, a: Any, axis: int | None = None) -> Tensor:
    return tensor(a).take(ops.nonzero(tensor(condition))[:, 0], axis, "raise")


@instead_of(np.delete)
def delete(arr: Any, obj: Any, axis: int | None = None) -> Tensor:
    x = tensor(arr)
    require(not isinstance(obj, Tensor))
    return x.take(np.delete(np.arange(x.size if axis is None else x.shape[axis]), obj), axis)


@instead_of(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Tensor:
    require(not isinstance(obj, Tensor))
    return rearranged(
        lambda old, new: np.insert(old, obj, new, axis), arr, cast(tensor(values), dtype_of(arr))
    )


instead_of(np.resize)(lambda a, new_shape: rearranged(lambda old: np.resize(old, new_shape), a))


@instead_of(sliding_window_view)
def windows(x: Any, window_shape: Any, axis: Any = None) -> Tensor:
    """NumPy's view cannot be written, so a copy will do."""
    return rearranged(lambda numbers: sliding_window_view(numbers, window_shape, axis), x)


instead_of(np.extract)(
    lambda condition, arr: ops.ravel(tensor(arr))[ops.ravel(cast(tensor(condition), bool))]
)


@instead_of(np.block)
def block(arrays: Any) -> Tensor:
    def depth(part: Any) -> int:
        require(not isinstance(part, tuple))
        [found] = {depth(each) + 1 for each in part} if isinstance(part, list) else [0]
        return found

    def joined(part: Any) -> Tensor:
        if isinstance(part, list):
            return ops.cat(promoted(map(joined, part)), -depth(part))
        return Tensor(tensor(part)[(*[None] * (rank - np.ndim(part)), ...)])

    rank = max(depth(arrays), *map(np.ndim, trees.leaves(arrays)))
    return joined(arrays)


def _joining(*functions: Any) -> None:
    def call(join: Callable[..., Tensor], arrays: Any, dtype: Any = None, **options: Any) -> Tensor:
        return join(promoted(map(tensor, arrays), dtype), **options)

    for function in functions:
        instead_of(function)(functools.partial(call, OVERRIDES[function]))


_joining(np.concatenate, np.stack, np.vstack, np.hstack, np.dstack, np.column_stack)


# Indices, which depend only on the shape


def _from_the_shape(function: Any, arr: Any, **options: Any) -> Any:
    return function(np.broadcast_to(False, arr.shape), **options)


for _indices in np.diag_indices_from, np.tril_indices_from, np.triu_indices_from:
    instead_of(_indices)(functools.partial(_from_the_shape, _indices))


# Writes


@instead_of(np.copyto)
def copyto(dst: Any, src: Any, where: Any = True) -> None:
    require(isinstance(dst, Tensor))
    value = promoted([dst, src], dtype_of(dst))[1]
    dst[...] = value if where is True else ops.where(tensor(where), value, tensor(dst))


@instead_of(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    require(isinstance(a, Tensor) and a.ndim == 2)
    diagonal = np.arange(min(a.shape))
    a[diagonal, diagonal] = val if tensor(val).ndim == 0 else _repeated(val, len(diagonal))


def _repeated(values: Any, count: int) -> Tensor:
    flat = ops.ravel(tensor(values))
    return flat if flat.size == count else flat[np.arange(count) % flat.size]


@instead_of(np.putmask)
def putmask(a: Any, mask: Any, values: Any) -> None:
    require(isinstance(a, Tensor))
    new = cast(_repeated(values, a.size), dtype_of(a)).reshape(a.shape)
    a[...] = ops.where(cast(tensor(mask), bool).reshape(a.shape), new, tensor(a))


@instead_of(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    flat, counts = ops.ravel(tensor(vals)), ops.cumsum(ops.ravel(cast(cast(tensor(mask), bool), int)), 0)
    putmask(arr, mask, flat[(counts - 1) % flat.size])


@instead_of(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    require(isinstance(arr, Tensor) and axis is not None and np.ndim(indices) == arr.ndim)
    subscript: list[Any] = [*np.indices(arr.shape, sparse=True)]
    subscript[axis] = tensor(indices)
    arr[tuple(subscript)] = tensor(values)


@instead_of(np.put)
def put(a: Any, ind: Any, v: Any) -> None:
    require(isinstance(a, Tensor))
    flat = ops.ravel(a)
    flat[ops.ravel(tensor(ind))] = (
        _repeated(v, tensor(ind).size) if tensor(v).size > 1 else ops.ravel(tensor(v))
    )
    a[...] = flat.reshape(a.shape)
