"""Quantiles, histograms, covariances and distances."""

# mypy: no-warn-return-any
from __future__ import annotations

import math

from msnb.core.broadcasting import full
from msnb.core.promotion import floating, in_float32, widened, works_in_float32
from msnb.core.rules.complex_numbers import conj
from msnb.core.tensor import Axes, DTypeLike, Integer, Numeric, Size, Sizes, TensorLike, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import (
    as_float,
    as_inexact,
    as_number,
    as_tuple,
    axis_of,
    known_shape,
    larger,
    require_rank,
    require_same_shape,
    required,
    whole_numbers,
)
from msnb.ops.declaring import operation, operator_class
from msnb.ops.tensors.arrays import moveaxis, ravel, transpose
from msnb.ops.tensors.diagonals import triu_indices
from msnb.ops.tensors.indexing import gather_elements, narrow
from msnb.ops.tensors.pointwise import between
from msnb.ops.tensors.reductions import centred, std_mean, vector_norm
from msnb.ops.tensors.sorting import at_index, median, sort
from msnb.primitives import Tensor
from msnb.primitives.elementwise import EXP, LOG, WHERE
from msnb.primitives.indexing import IN_RANGE, added_at
from msnb.primitives.reductions import normalize_axes
from msnb.primitives.scans import RECURRENCE, RUNNING_MAX, flipped, shifted
from msnb.primitives.shapes import BROADCAST_TO, RESHAPE

# Order statistics


def _quantiles(x: Tensor, q: TensorLike, axis: Axes | None, keepdims: bool, skips_nan: bool) -> Tensor:
    axes, shares = normalize_axes(axis, x.ndim), Tensor(q, dtypes.float64)
    shares = required(shares, (shares >= 0) & (shares <= 1), "a quantile's `q` must be between 0 and 1")
    moved = moveaxis(x, axes, range(len(axes)))
    rest = moved.shape[len(axes) :]
    rows = sort(RESHAPE(moved, math.prod(moved.shape[: len(axes)]), *rest), 0)[0]  # which puts NaN last
    last = ((~rows.isnan()).sum(0) - 1).maximum(0) if skips_nan else rows.shape[0] - 1
    places = BROADCAST_TO(RESHAPE(shares, shares.size, *[1] * len(rest)) * last, shares.size, *rest)
    below = Tensor(places, dtypes.int64)
    low, high = gather_elements(rows, 0, below), gather_elements(rows, 0, (below + 1).minimum(last))
    found = between(low, high, Tensor(places - below, x.dtype))
    found = found if skips_nan else WHERE(rows[-1].isnan(), math.nan, found)
    kept = [1 if each in axes else size for each, size in enumerate(x.shape)] if keepdims else rest
    return RESHAPE(found, *shares.shape, *kept)


@operation(method=True)
def quantile(input: TensorLike, q: TensorLike, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """The value below which a share `q` of the elements lie. Several shares give a first axis."""
    return in_float32(lambda x: _quantiles(x, q, axis, keepdims, skips_nan=False), as_float(input))


@operation(method=True)
def nanquantile(input: TensorLike, q: TensorLike, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """`quantile`, of the elements that are not NaN."""
    return in_float32(lambda x: _quantiles(x, q, axis, keepdims, skips_nan=True), as_float(input))


@operator_class()
def Quantile(
    input: TensorLike, q: TensorLike, *, dim: int | None = None, keep_dims: bool = False,
    ignore_nan: bool = False,
) -> Tensor:  # fmt: skip
    """The value below which a share `q` of the elements lie. Several shares give a first axis."""
    return (nanquantile if ignore_nan else quantile)(input, q, dim, keep_dims)


@operation(method=True)
def nanmedian(input: TensorLike, axis: int = -1, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The lower of the two middle elements among those that are not NaN, and its index."""
    x = as_tensor(input)
    middle = ((~x.isnan()).sum(axis, keepdims=True) - 1).maximum(0) // 2
    index = gather_elements(Tensor(x.argsort(axis), dtypes.int64), axis, middle)
    return at_index(x, axis, index, keepdims)


@operator_class()
def Median(
    x: TensorLike, *, global_median: bool = False, axis: int = 0, keep_dims: bool = False,
    ignore_nan: bool = False,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The lower of the two middle elements, and its index. That of a `global_median` is given as 0."""
    function = nanmedian if ignore_nan else median
    if not global_median:
        return function(x, axis, keep_dims)
    if axis or keep_dims:
        raise ValueError("a `global_median` takes neither an `axis` nor `keep_dims`")
    return function(ravel(x))[0], Tensor(0)


@operator_class()
def NthElement(input: TensorLike, n: Integer, *, reverse: bool = False) -> Tensor:
    """The `n`-th smallest along the last axis, counted from 0; or with `reverse`, the `n`-th largest."""
    ordered = sort(input, -1, reverse)[0]
    return narrow(ordered, -1, IN_RANGE(n, ordered.shape[-1], what="`n`"), 1)[..., 0]


@operation(operator="InTopK", settings=("k",))
def intopk(x1: TensorLike, x2: TensorLike, k: int) -> Tensor:
    """For each row of scores, whether that of the class `x2` is among the `k` largest. Ties count in."""
    scores = require_rank("intopk", x1, 2)
    own = gather_elements(scores, 1, IN_RANGE(x2, scores.shape[1], what="class")[:, None])
    return ((scores > own).sum(1) < k) & own[:, 0].isfinite()


# Counting


def totals(bins: Tensor, count: Size, weights: TensorLike = 1) -> Tensor:
    """For each of `count` bins, the sum of the weights in it. Bins out of range count nowhere."""
    is_inside = (bins >= 0) & (bins < count)
    with_spare = full((count + 1,), 0, as_tensor(weights).dtype)
    return added_at(with_spare, WHERE(is_inside, bins, count), weights)[:-1]


def _even_bins(x: Tensor, low: Numeric, high: Numeric, count: int) -> Tensor:
    """The bin of each element. The last bin includes `high`, and those outside are -1 and `count`."""
    place = ((x - low) * count / (high - low)).floor().clamp(0, count - 1)
    return Tensor(WHERE(x > high, count, WHERE(x >= low, place, -1)), dtypes.int64)


@operation(method=True, operator="Histogram", settings=("bins", "min", "max"), mint=True)
def histc(input: TensorLike, bins: int = 100, min: float = 0.0, max: float = 0.0) -> Tensor:
    """How many elements lie in each of `bins` equal parts of a range. If that is empty, it is the data's."""
    x, [bins] = Tensor(ravel(input), dtypes.float64), whole_numbers("bins", bins, 1)
    if min > max:
        raise ValueError(f"`min` ({min}) cannot exceed `max` ({max})")
    low, high = Tensor(min, dtypes.float64), Tensor(max, dtypes.float64)
    if min == max and known_shape(x) != (0,):
        low, high = x.amin(), x.amax()
    margin = Tensor(
        required(low == high, (high - low).isfinite(), "a histogram needs a finite range"), x.dtype
    )
    return Tensor(totals(_even_bins(x, low - margin, high + margin, bins), bins), as_tensor(input).dtype)


@operator_class()
def HistogramFixedWidth(
    x: TensorLike, range: TensorLike, *, nbins: int, dtype: DTypeLike = "int32"
) -> Tensor:
    """How many elements lie in each of `nbins` equal parts of a range. Those outside count in the nearest."""
    bounds, [count] = Tensor(range, dtypes.float64), whole_numbers("nbins", nbins, 1)
    require_same_shape("`range`", known_shape(bounds), (2,))
    bounds = required(bounds, bounds[0] < bounds[1], "the `range` of a histogram must rise")
    bins = _even_bins(Tensor(ravel(x), dtypes.float64), bounds[0], bounds[1], count)
    return Tensor(totals(bins.clamp(0, count - 1), count), dtype)


@operator_class()
def Bincount(array: TensorLike, size: Integer, weights: TensorLike) -> Tensor:
    """For each integer below `size`, the sum of its weights; or, if there are none, how often it occurs."""
    bins, weights = IN_RANGE(ravel(array), 2**31, what="bin"), ravel(weights)
    return totals(
        bins, as_number(size), Tensor(1, weights.dtype) if known_shape(weights) == (0,) else weights
    )


@operator_class()
def ConfusionMatrix(
    labels: TensorLike, predictions: TensorLike, weights: TensorLike | None = None, *, num_classes: int,
    dtype: DTypeLike = "int32",
) -> Tensor:  # fmt: skip
    """How often each label, a row, met each prediction, a column."""
    require_same_shape("`predictions`", known_shape(predictions), known_shape(labels))
    places = tuple(IN_RANGE(each, num_classes, what="class") for each in (labels, predictions))
    return added_at(full((num_classes, num_classes), 0, dtype), places, 1 if weights is None else weights)


@operator_class()
def EqualCount(x: TensorLike, y: TensorLike) -> Tensor:
    """How many pairs of elements are equal, as a vector of one number."""
    require_same_shape("`y`", known_shape(y), known_shape(x))
    return Tensor((as_tensor(x) == y).sum()[None], as_tensor(x).dtype)


@operator_class()
def CountNonZero(x: TensorLike, *, dims: Axes | None = None) -> Tensor:
    """How many elements are not zero."""
    return as_tensor(x).count_nonzero(dims)


# Moments


def _observation_weights(name: str, given: TensorLike, x: Tensor) -> Tensor:
    require_same_shape(f"`{name}`", known_shape(given), known_shape(x)[-1:])
    return required(Tensor(given, x.dtype), as_tensor(given) >= 0, f"`{name}` cannot be negative")


@operation(method=True)
def cov(
    input: TensorLike, *, correction: int = 1, fweights: TensorLike | None = None,
    aweights: TensorLike | None = None,
) -> Tensor:  # fmt: skip
    """The covariance matrix. Each row is a variable, and each column an observation.

    `fweights` says how often each observation was made, and `aweights` how much it counts.
    """
    x = as_inexact(require_rank("cov", input, 1, 2))
    deviations, _ = centred(widened(x), -1)
    if fweights is None and aweights is None:
        return Tensor(deviations @ conj(transpose(deviations)) / larger(x.shape[-1] - correction, 0), x.dtype)
    if fweights is not None and not dtypes.is_integer(as_tensor(fweights).dtype):
        raise TypeError("`fweights` are counts, so they must be integers")
    times = 1 if fweights is None else _observation_weights("fweights", fweights, deviations)
    worth = 1 if aweights is None else _observation_weights("aweights", aweights, deviations)
    weights = as_tensor(times * worth)
    total = weights.sum()
    deviations = deviations - (deviations * weights).sum(-1, keepdims=True) / total
    degrees = (total - correction * (weights * worth).sum() / total).maximum(0)
    return Tensor(deviations * weights @ conj(transpose(deviations)) / degrees, x.dtype)


@operator_class()
def ReduceStd(
    input_x: TensorLike, *, axis: Axes = (), unbiased: bool = True, keep_dims: bool = False
) -> tuple[Tensor, Tensor]:
    """The standard deviation and the mean. No axes mean every axis."""
    return std_mean(input_x, axis, int(unbiased), keep_dims)


@operator_class()
def SquareSumAll(x: TensorLike, y: TensorLike) -> tuple[Tensor, Tensor]:
    """The sum of the squares of each of two tensors."""
    return as_tensor(x).square().sum(), as_tensor(y).square().sum()


def _running_logsumexp(x: Tensor, axis: int) -> Tensor:
    """The sum is kept in units of the largest so far, and rescaled when that rises."""
    peak = RUNNING_MAX(x, axis=axis)
    is_infinite, before = peak.isinf(), shifted(peak, axis, -math.inf)
    unit = WHERE(is_infinite, 0, peak)
    rescaling = EXP(WHERE(is_infinite, -math.inf, before) - unit)
    total = RECURRENCE(rescaling, EXP(WHERE(is_infinite, 0, x) - unit), axis=axis)
    return LOG(total) + peak


@operation(method=True)
def logcumsumexp(input: TensorLike, axis: int) -> Tensor:
    """`log(cumsum(exp(x)))` along an axis, without overflow."""
    return in_float32(lambda x: _running_logsumexp(x, axis_of(x, axis)), as_float(input))


@operator_class()
def CumulativeLogsumexp(
    x: TensorLike, axis: Integer, *, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    """`logcumsumexp`. `exclusive` leaves out each element itself, and starts with the lowest float."""
    x, at = as_float(x), axis_of(x, int(axis))
    y = logcumsumexp(flipped(x, at) if reverse else x, at)
    y = shifted(y, at, Tensor(-math.inf, y.dtype).nan_to_num()) if exclusive else y
    return flipped(y, at) if reverse else y


# Distances


@operation()
def dist(input: TensorLike, other: TensorLike, p: float = 2) -> Tensor:
    """The norm of order `p` of the difference."""
    return in_float32(lambda a, b: vector_norm(a - b, p), *floating(as_tensor(input), other))


@operation(operator=True, settings=("p",))
def pdist(input: TensorLike, p: float = 2.0) -> Tensor:
    """The distance from each row to each later one."""
    x = as_float(require_rank("pdist", input, at_least=2))
    pairs = triu_indices(x.shape[-2], x.shape[-2], 1)
    return in_float32(lambda x: vector_norm(x[..., pairs[0], :] - x[..., pairs[1], :], p, -1), x)


@operation(method=True)
@works_in_float32
def renorm(input: TensorLike, p: float, axis: int, maxnorm: float) -> Tensor:
    """Each slice along an axis whose norm of order `p` exceeds `maxnorm`, scaled down to that."""
    x = as_float(require_rank("renorm", input, at_least=2))
    if p <= 0 or maxnorm < 0:
        raise ValueError(f"renorm needs a positive `p` and no negative `maxnorm`, not {p} and {maxnorm}")
    norms = vector_norm(x, p, [each for each in range(x.ndim) if each != axis_of(x, axis)], True)
    return x * WHERE(norms > maxnorm, maxnorm / (norms + 1e-7), 1)


@operator_class()
def Renorm(x: TensorLike, *, p: float, dim: int, maxnorm: float) -> Tensor:
    """Each slice along an axis whose norm of order `p` exceeds `maxnorm`, scaled down to that."""
    return renorm(x, p, dim, maxnorm)


@operator_class()
def LpNorm(
    input: TensorLike, *, axis: Axes, p: int = 2, keep_dims: bool = False, epsilon: float = 1e-12
) -> Tensor:
    """The norm of order `p` over the axes, or `epsilon` if that is more."""
    return vector_norm(input, p, axis, keep_dims).clamp(epsilon)


@operator_class()
def EuclideanNorm(x: TensorLike, axes: Sizes, *, keep_dims: bool = False) -> Tensor:
    """The root of the sum of squares over the axes, in the dtype of `x`."""
    return Tensor(vector_norm(x, 2, [*map(int, as_tuple(axes))], keep_dims), as_tensor(x).dtype)
