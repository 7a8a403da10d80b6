"""Statistics that skip NaN, covariances and histograms, in NumPy's words."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from msnb import ops
from msnb.core.promotion import widened
from msnb.core.rules.complex_numbers import squared_size
from msnb.core.tensor import Axes, DTypeLike, Numeric, TensorLike, Tensors, as_tensor
from msnb.ir import dtypes
from msnb.numpy.arrays import asarray, linspace, meshgrid
from msnb.ops.arguments import (
    as_float,
    as_inexact,
    assuming,
    known_shape,
    require_rank,
    required,
    whole_numbers,
)
from msnb.ops.declaring import numpy_function
from msnb.ops.tensors.reductions import root
from msnb.ops.tensors.statistics import totals
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import IN_RANGE
from msnb.primitives.shapes import BROADCAST_TO, RESHAPE


def _best_number(op: str, a: TensorLike, axis: Axes | None, keepdims: bool) -> Tensor:
    x, (function, worst) = asarray(a), {"max": (ops.amax, -math.inf), "min": (ops.amin, math.inf)}[op]
    if not dtypes.is_float(x.dtype):
        return function(x, axis, keepdims)
    return WHERE(
        x.isnan().all(axis, keepdims), math.nan, function(WHERE(x.isnan(), worst, x), axis, keepdims)
    )


@numpy_function()
def nanmax(
    a: TensorLike, axis: Axes | None = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """The largest of the elements that are not NaN."""
    return Tensor(_best_number("max", a, axis, keepdims), dtype)


@numpy_function()
def nanmin(
    a: TensorLike, axis: Axes | None = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Tensor:
    """The smallest of the elements that are not NaN."""
    return Tensor(_best_number("min", a, axis, keepdims), dtype)


def variance_where(x: Tensor, where: Tensor, axis: Axes | None, ddof: Numeric, keepdims: bool) -> Tensor:
    """The variance of the chosen elements, in float64."""
    wide_dtype = dtypes.complex128 if x.is_complex() else dtypes.float64
    wide = WHERE(where, Tensor(x, wide_dtype), 0)
    count = BROADCAST_TO(where, *x.shape).sum(axis, keepdims=True)
    deviations = WHERE(where, wide - wide.sum(axis, keepdims=True) / count.maximum(1), 0)
    squares = squared_size(deviations).sum(axis, keepdims=keepdims)
    return squares / (RESHAPE(count, *squares.shape) - ddof).maximum(0)


def _nanvar(x: Tensor, axis: Axes | None, ddof: int, keepdims: bool) -> Tensor:
    has_enough = (~x.isnan()).sum(axis, keepdims=keepdims) > ddof
    return WHERE(has_enough, variance_where(x, ~x.isnan(), axis, ddof, keepdims), math.nan)


@numpy_function()
def nanvar(
    a: TensorLike,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    ddof: int = 0,
    keepdims: bool = False,
) -> Tensor:
    """The variance of the elements that are not NaN. It divides by their number less `ddof`."""
    x = as_float(asarray(a))
    return Tensor(_nanvar(x, axis, ddof, keepdims), dtype or x.dtype)


@numpy_function()
def nanstd(
    a: TensorLike,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    ddof: int = 0,
    keepdims: bool = False,
) -> Tensor:
    """The standard deviation of the elements that are not NaN. It divides by their number less `ddof`."""
    x = as_float(asarray(a))
    return Tensor(root(_nanvar(x, axis, ddof, keepdims)), dtype or x.dtype)


@numpy_function(overrides=False)
def nancumsum(a: TensorLike, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running sum, in which NaN counts as 0."""
    x = asarray(a)
    return ops.cumsum(WHERE(x.isnan(), False, x), axis, dtype)


@numpy_function()
def cov(
    m: TensorLike, y: TensorLike | None = None, rowvar: bool = True, bias: bool = False,
    ddof: int | None = None,
    fweights: TensorLike | None = None, aweights: TensorLike | None = None, dtype: DTypeLike | None = None,
) -> Tensor:  # fmt: skip
    """The covariances of the variables of `m` and `y`: their rows, or without `rowvar` their columns."""
    parts = [as_inexact(asarray(each, dtype)) for each in (m, y) if each is not None]
    rows = ops.vstack([each if rowvar else each.T for each in parts])
    found = ops.cov(
        rows, correction=int(not bias) if ddof is None else ddof, fweights=fweights, aweights=aweights
    )
    found = assuming(found, found.shape[0] != 1, "there were several variables")
    return Tensor(found[0, 0] if known_shape(found) == (1, 1) else found, dtype)


@numpy_function()
def corrcoef(
    x: TensorLike, y: TensorLike | None = None, rowvar: bool = True, dtype: DTypeLike | None = None
) -> Tensor:
    """Pearson's correlations of the variables, which are given as for `cov`."""
    c = cov(x, y, rowvar, dtype=dtype)
    spreads = ops.sqrt(ops.real(ops.diagonal(c) if c.ndim else c[None]))
    ratios = c / spreads[:, None] / spreads
    return (ratios if c.is_complex() else ops.clamp(ratios, -1, 1)).reshape(c.shape)


# Histograms. As in MindSpore, the counts are float32.


@numpy_function(overrides=False)
def bincount(
    x: TensorLike, weights: TensorLike | None = None, minlength: int = 0, length: int | None = None
) -> Tensor:
    """How often each integer from 0 on occurs, or the sum of its weights.

    `length` fixes the result's size.
    """
    if length is None:
        return ops.bincount(x, weights, minlength)
    return totals(
        IN_RANGE(require_rank("bincount", x, 1), 2**31, what="bin"),
        length,
        1.0 if weights is None else weights,
    )


@numpy_function(overrides=False)
def histogram_bin_edges(
    a: TensorLike,
    bins: TensorLike = 10,
    range: Sequence[Numeric] | None = None,
    weights: TensorLike | None = None,
) -> Tensor:
    """The edges of `bins` equal parts of the range, or of the data's; or the edges given.

    Weights move none.
    """
    if isinstance(bins, str):
        raise ValueError(f"`bins` must be a number of bins, or their edges, not {bins!r}")
    if as_tensor(bins).ndim:
        edges = require_rank("`bins`", asarray(bins), 1)
        return required(edges, edges[1:] >= edges[:-1], "the edges of the bins must rise")
    x, [count] = as_float(asarray(a)), whole_numbers("bins", bins, 1)
    bounds = range or ((0, 1) if 0 in known_shape(x) else (x.amin(), x.amax()))
    low, high = (OPS["stop_gradient"](Tensor(each, dtypes.float64)) for each in bounds)
    low = required(
        low, (high - low).isfinite() & (low <= high), "a histogram needs a finite range that rises"
    )
    margin = (low == high) * 0.5
    return linspace(low - margin, high + margin, count + 1, dtype=widened(x).dtype)


def _histogram(
    columns: Sequence[Tensor], edges: Sequence[Tensor], weights: TensorLike | None, density: bool
) -> Tensor:
    shape = [each.size - 1 for each in edges]
    flat, is_inside = Tensor(0), Tensor(True)
    for x, marks, count in zip(columns, edges, shape):
        is_inside = is_inside & (x >= marks[0]) & (x <= marks[-1])
        flat = flat * count + (ops.searchsorted(marks, x, right=True) - 1).minimum(count - 1)
    terms = 1 if weights is None else as_float(weights).ravel()
    counts = as_float(RESHAPE(totals(WHERE(is_inside, flat, -1), math.prod(shape), terms), *shape))
    if not density:
        return counts
    return counts / counts.sum() / math.prod(meshgrid(*map(ops.diff, edges), sparse=True, indexing="ij"))


@numpy_function(overrides=False)
def histogram(
    a: TensorLike, bins: TensorLike = 10, range: Sequence[Numeric] | None = None,
    weights: TensorLike | None = None, density: bool = False,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """How many elements are in each bin, or their `density`, and the edges. The last bin includes its top."""
    edges = histogram_bin_edges(a, bins, range)
    return _histogram([asarray(a).ravel()], [edges], weights, density), edges


@numpy_function(overrides=False)
def histogramdd(
    sample: TensorLike, bins: TensorLike = 10, range: Sequence[Sequence[Numeric] | None] | None = None,
    weights: TensorLike | None = None, density: bool = False,
) -> tuple[Tensor, list[Tensor]]:  # fmt: skip
    """`histogram` of points: the rows of a matrix, or a list with a vector for each coordinate."""
    points = asarray(sample).T if isinstance(sample, tuple | list) else asarray(sample)
    columns = [points] if points.ndim == 1 else points.unbind(1)
    each_axis: Any = bins if isinstance(bins, tuple | list) or as_tensor(bins).ndim else [bins] * len(columns)
    edges = [
        histogram_bin_edges(*each)
        for each in zip(columns, each_axis, range or [None] * len(columns), strict=True)
    ]
    return _histogram(columns, edges, weights, density), edges


@numpy_function(overrides=False)
def histogram2d(
    x: TensorLike, y: TensorLike, bins: TensorLike = 10,
    range: Sequence[Sequence[Numeric] | None] | None = None,
    weights: TensorLike | None = None, density: bool = False,
) -> Tensors:  # fmt: skip
    """`histogram` of points in a plane, and the edges along each axis. `bins` is for both, or is a pair."""
    is_pair = len(bins) == 2 if isinstance(bins, tuple | list) else known_shape(bins)[:1] == (2,)
    counts, edges = histogramdd(
        [asarray(x), asarray(y)], bins if is_pair else [bins, bins], range, weights, density
    )
    return counts, *edges
