"""Grids, positions and sets, in NumPy's words."""

# mypy: no-warn-return-any
from __future__ import annotations

import math

from msnb import ops
from msnb.core.promotion import common
from msnb.core.tensor import DTypeLike, Sizes, TensorLike, TensorOrTuple, Tensors, as_tensor
from msnb.ir import dtypes
from msnb.numpy.arrays import arange, asarray, linspace, meshgrid, narrowed
from msnb.ops.arguments import as_tuple, choice, require_rank, required
from msnb.ops.declaring import numpy_function, publish
from msnb.ops.tensors.indexing import unravelled, within
from msnb.ops.tensors.sorting import distinct, is_among
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import IN_RANGE


@numpy_function(overrides=False)
def indices(dimensions: Sizes, dtype: DTypeLike = dtypes.int32, sparse: bool = False) -> list[Tensor]:
    """For each axis of a shape, the position on it of every element."""
    return [
        *meshgrid(*(arange(size, dtype=dtype) for size in as_tuple(dimensions)), sparse=sparse, indexing="ij")
    ]


@numpy_function(overrides=False)
def ix_(*args: TensorLike) -> Tensors:
    """A subscript that picks every combination of these positions, or masks, of each axis."""
    vectors = [require_rank("ix_", asarray(each), 1) for each in args]
    positions = [narrowed(x.argwhere(), None) if dtypes.is_bool(x.dtype) else x for x in vectors]
    return meshgrid(*positions, sparse=True, indexing="ij")


class Grid:
    """Subscript it with slices for the points of their grid. A step such as `5j` asks for so many points."""

    def __init__(self, sparse: bool) -> None:
        self.sparse = sparse

    def __getitem__(self, slices: slice | tuple[slice, ...]) -> TensorOrTuple:
        if isinstance(slices, slice):
            if isinstance(slices.step, complex):
                return linspace(slices.start or 0, slices.stop, int(abs(slices.step)))
            return arange(slices.start or 0, slices.stop, slices.step)
        if not isinstance(slices, tuple):
            raise TypeError(f"a grid is made from slices, not from {slices!r}")
        axes = meshgrid(*common(*(self[each] for each in slices)), sparse=self.sparse, indexing="ij")
        return [*axes] if self.sparse else ops.stack(axes)


publish("numpy", mgrid=Grid(sparse=False), ogrid=Grid(sparse=True))


@numpy_function(overrides=False)
def diag_indices(n: int, ndim: int = 2) -> Tensors:
    """The subscript of the main diagonal of a tensor that has size `n` on each axis."""
    return tuple(arange(n) for _ in range(ndim))


@numpy_function(overrides=False)
def tril_indices(n: int, k: int = 0, m: int | None = None) -> Tensors:
    """The subscript of what is on and below the diagonal `k` of an `n` by `m` matrix."""
    return ops.tril_indices(n, n if m is None else m, k, dtype=dtypes.int32).unbind()


@numpy_function(overrides=False)
def triu_indices(n: int, k: int = 0, m: int | None = None) -> Tensors:
    """The subscript of what is on and above the diagonal `k` of an `n` by `m` matrix."""
    return ops.triu_indices(n, n if m is None else m, k, dtype=dtypes.int32).unbind()


@numpy_function(overrides=False)
def tril_indices_from(arr: TensorLike, k: int = 0) -> Tensors:
    """`tril_indices` for this matrix."""
    rows, columns = require_rank("tril_indices_from", arr, 2).shape
    return tril_indices(rows, k, columns)


@numpy_function(overrides=False)
def triu_indices_from(arr: TensorLike, k: int = 0) -> Tensors:
    """`triu_indices` for this matrix."""
    rows, columns = require_rank("triu_indices_from", arr, 2).shape
    return triu_indices(rows, k, columns)


def _direction(order: str) -> slice:
    return slice(None, None, 1 if choice("order", order, "C", "F") == "C" else -1)


@numpy_function(overrides=False)
def unravel_index(indices: TensorLike, shape: Sizes, order: str = "C") -> Tensors:
    """Flat positions in a shape, as a position on each axis. As in MindSpore, those beyond it are clipped."""
    sizes, flat = as_tuple(shape)[_direction(order)], asarray(indices)
    places = unravelled(within(flat, math.prod(sizes), "clip"), sizes)[_direction(order)]
    return tuple(Tensor(each, flat.dtype) for each in places)


@numpy_function(overrides=False)
def ravel_multi_index(multi_index: TensorLike, dims: Sizes, mode: str = "clip", order: str = "C") -> Tensor:
    """A position on each axis, as a flat one. Those beyond an axis "clip", "wrap" or "raise"."""
    given = multi_index if isinstance(multi_index, tuple | list) else as_tensor(multi_index)
    flat = Tensor(0)
    for place, size in [*zip(given, as_tuple(dims), strict=True)][_direction(order)]:
        flat = flat * size + IN_RANGE(within(place, size, mode), size, what="index")
    return flat


@numpy_function(overrides=False)
def digitize(x: TensorLike, bins: TensorLike, right: bool = False) -> Tensor:
    """The number of the bin that each element is in.

    The edges rise or fall; `right` closes a bin at its top.
    """
    edges = require_rank("the bins of digitize", bins, 1)
    rises, falls = (edges[1:] >= edges[:-1]).all(), (edges[1:] <= edges[:-1]).all()
    edges = required(edges, rises | falls, "the edges of the bins must rise or fall")
    below = ops.searchsorted(WHERE(rises, edges, edges[::-1]), x, right=not right)
    return Tensor(WHERE(rises, below, edges.size - below), dtypes.int32)


# Sets


@numpy_function(overrides=False)
def isin(element: TensorLike, test_elements: TensorLike, invert: bool = False) -> Tensor:
    """Whether each element is among the others; or with `invert`, is not."""
    return is_among(asarray(element), asarray(test_elements)) != bool(invert)


@numpy_function(overrides=False)
def in1d(ar1: TensorLike, ar2: TensorLike, invert: bool = False) -> Tensor:
    """`isin`, of the flattened tensor."""
    return isin(asarray(ar1).ravel(), ar2, invert)


@numpy_function(overrides=False)
def setdiff1d(ar1: TensorLike, ar2: TensorLike, assume_unique: bool = False) -> Tensor:
    """The distinct elements of `ar1` that are not in `ar2`, sorted. With `assume_unique`, in their order."""
    x = asarray(ar1).ravel() if assume_unique else distinct(asarray(ar1))[0]
    return x[isin(x, ar2, invert=True)]


@numpy_function(overrides=False)
def intersect1d(
    ar1: TensorLike, ar2: TensorLike, assume_unique: bool = False, return_indices: bool = False
) -> TensorOrTuple:
    """The distinct elements that are in both, sorted; and if asked, where each first is in either."""
    first, second = common(asarray(ar1).ravel(), asarray(ar2).ravel())
    x = first.sort()[0] if assume_unique else distinct(first)[0]
    shared = x[isin(x, second)]
    if not return_indices:
        return shared
    return shared, *(order[ordered.searchsorted(shared)] for ordered, order in (first.sort(), second.sort()))
