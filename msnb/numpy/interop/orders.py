"""NumPy's functions that sort, search and count. msnb's sort is stable, which suits every `kind`."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from msnb import numpy as ours
from msnb import ops
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.numpy.interop.operands import alike, cast, dtype_of, floating, instead_of, require, tensor
from msnb.ops.arguments import as_tuple
from msnb.ops.tensors.indexing import integers, unravelled
from msnb.ops.tensors.sorting import distinct
from msnb.primitives.indexing import IN_RANGE


@instead_of(np.sort)
def sort(a: Any, axis: int | None = -1, kind: str | None = None, stable: bool | None = None) -> Tensor:
    return ours.sort(tensor(a), axis)


@instead_of(np.argsort)
def argsort(a: Any, axis: int | None = -1, kind: str | None = None, stable: bool | None = None) -> Tensor:
    return cast(ops.argsort(ops.ravel(a)) if axis is None else ops.argsort(a, axis), np.intp)


@instead_of(np.unique)
def unique(ar: Any, return_inverse: bool = False, return_counts: bool = False) -> Any:
    x = tensor(ar)
    if dtypes.is_inexact(x.dtype):
        require(dtypes.is_float(x.dtype) and not return_inverse and not return_counts and x.size != 0)
        ranked = sort(x, None)
        is_new = (ranked[1:] != ranked[:-1]) & ~ops.isnan(ranked[:-1])  # NumPy takes all NaNs as one
        return ops.cat([ranked[:1], ranked[1:][is_new]])
    values, which, counts = distinct(x)
    extras = [cast(which, np.intp)] * return_inverse + [cast(counts, np.intp)] * return_counts
    return (values, *extras) if extras else values


instead_of(np.union1d)(lambda a, b: unique(ops.cat([*map(ops.ravel, alike(a, b))])))


@instead_of(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Tensor:
    require(not dtypes.is_float(dtype_of(x)))
    return ops.bincount(tensor(x), tensor(1) if weights is None else cast(weights, float), minlength)


instead_of(np.flatnonzero)(lambda a: ours.nonzero(ops.ravel(a))[0])


def _partitioned(arrange: Any, a: Any, kth: Any, axis: int | None = -1) -> Tensor:
    """NumPy leaves open the order on either side of the k-th, so a sort will do."""
    count = tensor(a).size if axis is None else tensor(a).shape[axis]
    require(all(-count <= each < count for each in as_tuple(kth)))
    return arrange(a, axis)


instead_of(np.partition)(functools.partial(_partitioned, sort))
instead_of(np.argpartition)(functools.partial(_partitioned, argsort))


@instead_of(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Tensor:
    x, tests = alike(element, test_elements)
    return ours.isin(x, tests, invert=invert)


@instead_of(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Tensor:
    x, bins = alike(x, bins)
    return cast(ours.digitize(x, bins, right), np.intp)


@instead_of(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    require(not isinstance(bins, str))
    [x] = floating(tensor(a))
    ends = (x.min(), x.max()) if range is None else floating(*range)
    is_narrow = ends[0] == ends[1]  # NumPy widens such a range
    low, high = ends[0] - cast(is_narrow, float) / 2, ends[1] + cast(is_narrow, float) / 2
    edges = cast(np.linspace(low, high, bins + 1), x.dtype) if isinstance(bins, int) else tensor(bins)
    which = np.searchsorted(edges[1:-1], x := ops.ravel(x), "right")
    shares = cast(ops.ones_like(x), np.intp) if weights is None else ops.ravel(tensor(weights))
    counts = ops.zeros(len(edges) - 1, shares.dtype)
    np.add.at(counts, which, ops.where((edges[0] <= x) & (x <= edges[-1]), shares, 0))
    return cast(counts, float) / np.diff(edges) / counts.sum() if density else counts, edges


@instead_of(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Tensor, ...]:
    sizes = as_tuple(shape)
    return unravelled(
        IN_RANGE(cast(integers(tensor(indices)), np.intp), math.prod(sizes), what="index"), sizes
    )


@instead_of(np.ix_)
def ix_(*args: Any) -> tuple[Tensor, ...]:
    lines = [ops.nonzero(x)[:, 0] if dtypes.is_bool(x.dtype) else x for x in map(tensor, args)]
    return tuple(
        Tensor(line[(*[None] * axis, slice(None), *[None] * (len(args) - 1 - axis))])
        for axis, line in enumerate(lines)
    )
