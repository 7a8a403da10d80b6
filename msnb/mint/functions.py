"""The functions of `mint` that behave differently from their namesakes in `ops`."""

# mypy: no-warn-return-any
from __future__ import annotations

import operator
from typing import Any

from msnb import ops
from msnb.core.tensor import (
    Axes,
    DTypeLike,
    Integer,
    Numeric,
    Sizes,
    TensorLike,
    TensorOrTuple,
    Tensors,
    as_tensor,
)
from msnb.ir import dtypes
from msnb.ops.arguments import choice, require_device, require_rank, spread, writable
from msnb.ops.declaring import Gives, mint_function, operation
from msnb.ops.network.images import pad_axes
from msnb.ops.random import Seed
from msnb.ops.tensors.diagonals import to_or_from_diagonal
from msnb.ops.tensors.reductions import in_total_dtype, reduce
from msnb.primitives import Tensor
from msnb.primitives.shapes import RESHAPE


def _with_wide_indices(values: Tensor, indices: TensorLike) -> tuple[Tensor, Tensor]:
    return values, Tensor(indices, dtypes.int64)


@mint_function()
def empty(
    *size: Sizes, dtype: DTypeLike | None = None, device: str | None = None, pin_memory: bool = False
) -> Tensor:
    """A tensor whose values are not to be relied on. In msnb they are zeros."""
    require_device(device)
    choice("pin_memory", pin_memory, False)
    return ops.zeros(spread(size), dtype)


@mint_function()
def empty_like(
    input: TensorLike, *, dtype: DTypeLike | None = None, device: str | None = None, pin_memory: bool = False
) -> Tensor:
    """`empty`, with the shape and dtype of `input`."""
    return empty(ops.shape(input), dtype=dtype or ops.dtype(input), device=device, pin_memory=pin_memory)


@mint_function()
def item(input: TensorLike) -> Numeric:
    """The only element, as a Python number."""
    return as_tensor(input).item()


@mint_function()
def cdist(
    x1: TensorLike, x2: TensorLike, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary"
) -> Tensor:
    """The distance from each row of `x1` to each of `x2`. In every mode it is found from the differences."""
    modes = "use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"
    choice("compute_mode", compute_mode, *modes)
    return ops.cdist(x1, x2, p)


@operation(ops=False, mint=True, functional=True)
def flatten(input: TensorLike, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """The axes from `start_dim` to `end_dim`, merged into one."""
    return ops.flatten(input, start_dim=start_dim, end_dim=end_dim)


@mint_function()
def select(input: TensorLike, dim: int, index: Integer) -> Tensor:
    """A copy of the slice at one index of an axis."""
    return as_tensor(input).select(dim, index)


@mint_function()
def diag(input: TensorLike, diagonal: int = 0) -> Tensor:
    """A diagonal of a matrix, or the matrix that has a vector on that diagonal."""
    return to_or_from_diagonal(input, diagonal)


@mint_function()
def meshgrid(*tensors: TensorLike, indexing: str | None = None) -> Tensors:
    """For each vector, its coordinate at every point of their grid. "xy" swaps the first two axes."""
    return ops.meshgrid(*tensors, indexing=indexing or "ij")


@mint_function()
def scatter_add(input: TensorLike, dim: int, index: TensorLike, src: TensorLike) -> Tensor:
    """The tensor with elements of `src` added where `index` says."""
    return ops.tensor_scatter_elements(input, index, src, dim, "add")


@mint_function()
def index_add(
    input: TensorLike, dim: int, index: TensorLike, source: TensorLike, *, alpha: Numeric = 1
) -> Tensor:
    """The tensor with `alpha * source` added at these indices of an axis."""
    return ops.index_add(Tensor(input), index, alpha * as_tensor(source), dim)


@mint_function()
def dot(input: TensorLike, other: TensorLike) -> Tensor:
    """The sum of the products of the elements of two vectors."""
    return require_rank("dot", input, 1) @ require_rank("dot", other, 1)


@mint_function()
def equal(input: TensorLike, other: TensorLike) -> bool:
    """One bool: whether the shapes and all the elements are equal. `eq` compares element by element."""
    return ops.shape(input) == ops.shape(other) and ops.equal(input, other).all().item()


@mint_function()
def allclose(
    input: TensorLike, other: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return as_tensor(input).allclose(other, rtol, atol, equal_nan)


@mint_function()
def count_nonzero(input: TensorLike, dim: Axes | None = None) -> Tensor:
    """How many elements are not zero."""
    return ops.count_nonzero(input, dim, dtype=dtypes.int64)


@mint_function()
def max(input: TensorLike, dim: int | Tensor | None = None, keepdim: bool = False) -> TensorOrTuple:
    """The largest element; or the maxima along `dim` with their indices; or, of two tensors, `maximum`."""
    if isinstance(dim, Tensor):
        return ops.maximum(input, dim)
    return (ops.amax if dim is None else ops.max)(input, dim, keepdim)


@mint_function()
def min(input: TensorLike, dim: int | Tensor | None = None, keepdim: bool = False) -> TensorOrTuple:
    """The smallest element; or the minima along `dim` with their indices; or, of two tensors, `minimum`."""
    if isinstance(dim, Tensor):
        return ops.minimum(input, dim)
    return (ops.amin if dim is None else ops.min)(input, dim, keepdim)


@mint_function()
def argmin(input: TensorLike, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Where the smallest element first is: along an axis, or in the flattened tensor."""
    return reduce("argmin", input, None if dim is None else operator.index(dim), keepdim)


@mint_function()
def median(input: TensorLike, dim: int | None = None, keepdim: bool = False) -> TensorOrTuple:
    """The lower of the two middle elements. Along `dim`, it comes with its index."""
    if dim is None:
        return RESHAPE(ops.median(ops.ravel(input))[0], *[1] * (ops.rank(input) if keepdim else 0))
    return ops.median(input, dim, keepdim)


@mint_function()
def var(input: TensorLike, dim: Axes | None = None, *, correction: int = 1, keepdim: bool = False) -> Tensor:
    """The variance over the axes. It divides by n - `correction`."""
    return ops.var(input, dim, correction, keepdim)


@mint_function()
def std(input: TensorLike, dim: Axes | None = None, *, correction: int = 1, keepdim: bool = False) -> Tensor:
    """The standard deviation over the axes. It divides by n - `correction`."""
    return ops.std(input, dim, correction, keepdim)


@mint_function()
def var_mean(
    input: TensorLike, dim: Axes | None = None, *, correction: int = 1, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """The variance, which divides by n - `correction`, and the mean."""
    return ops.var_mean(input, dim, correction, keepdim)


@mint_function()
def std_mean(
    input: TensorLike, dim: Axes | None = None, *, correction: int = 1, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """The standard deviation, which divides by n - `correction`, and the mean."""
    return ops.std_mean(input, dim, correction, keepdim)


@mint_function()
def norm(
    input: TensorLike, p: float | str = "fro", dim: Axes | None = None, keepdim: bool = False, *,
    dtype: DTypeLike | None = None,
) -> Tensor:  # fmt: skip
    """The norm of order `p`, with the elements taken as one vector; or the "nuc" norm of a matrix."""
    if p == "nuc":
        return ops.matrix_norm(input, p, dim or (-2, -1), keepdim, dtype=dtype)
    return ops.vector_norm(input, 2 if p == "fro" else p, dim, keepdim, dtype=dtype)


@mint_function()
def cumsum(input: TensorLike, dim: int, dtype: DTypeLike | None = None) -> Tensor:
    """The running sum along an axis. Integers are added as int64."""
    return ops.cumsum(in_total_dtype(input, dtype), dim, dtype)


@mint_function()
def cumprod(input: TensorLike, dim: int, dtype: DTypeLike | None = None) -> Tensor:
    """The running product along an axis. Integers are multiplied as int64."""
    return ops.cumprod(input, dim, dtype)


@mint_function()
def cummin(input: TensorLike, dim: int) -> tuple[Tensor, Tensor]:
    """The smallest so far, and where it last was."""
    return _with_wide_indices(*ops.cummin(input, dim))


@mint_function()
def sort(
    input: TensorLike, dim: int = -1, descending: bool = False, stable: bool = False
) -> tuple[Tensor, Tensor]:
    """The sorted values, and where each came from. It is always stable, which `stable=False` allows too."""
    return _with_wide_indices(*ops.sort(input, dim, descending))


@mint_function()
def argsort(input: TensorLike, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The indices that sort along an axis. Equal elements keep their order."""
    return Tensor(ops.argsort(input, dim, descending), dtypes.int64)


@mint_function()
def topk(
    input: TensorLike, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest along an axis, and their indices. They always come sorted."""
    return _with_wide_indices(*ops.topk(input, k, dim, largest, sorted))


@mint_function()
def unique(
    input: TensorLike,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> TensorOrTuple:
    """The distinct elements; and if asked, which of them each element is, and how often each occurs."""
    return as_tensor(input).unique(sorted, return_inverse, return_counts, dim)


@mint_function()
def bincount(input: TensorLike, weights: TensorLike | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 on occurs, or the sum of its weights."""
    return ops.bincount(input, 1 if weights is None else weights, minlength)


@mint_function()
def rand(
    *size: Sizes, generator: Seed = None, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """Random numbers, spread evenly from 0 up to 1."""
    require_device(device)
    return ops.rand(*size, seed=generator, dtype=dtype)


@mint_function()
def randn(
    *size: Sizes, generator: Seed = None, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """Random numbers from the standard normal distribution."""
    require_device(device)
    return ops.randn(*size, seed=generator, dtype=dtype)


@mint_function()
def rand_like(input: TensorLike, *, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """`rand`, with the shape and dtype of `input`."""
    return rand(ops.shape(input), dtype=dtype or ops.dtype(input), device=device)


@mint_function()
def randn_like(input: TensorLike, *, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """`randn`, with the shape and dtype of `input`."""
    return randn(ops.shape(input), dtype=dtype or ops.dtype(input), device=device)


@mint_function()
def randint_like(
    input: TensorLike, low: Integer = 0, high: Integer | None = None, *, dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Tensor:  # fmt: skip
    """Random integers below `high`, like `input`: `randint_like(x, high)` or `randint_like(x, low, high)`."""
    bounds = (0, low) if high is None else (low, high)
    return randint(*bounds, ops.shape(input), dtype=dtype or ops.dtype(input), device=device)


@mint_function()
def randint(
    low: Integer = 0, high: Sizes | None = None, size: Sizes | None = None, *, generator: Seed = None,
    dtype: DTypeLike | None = None, device: str | None = None,
) -> Tensor:  # fmt: skip
    """Random integers below `high`: `randint(high, size)` or `randint(low, high, size)`."""
    require_device(device)
    given: list[Any] = [each for each in (low, high, size) if each is not None]
    if len(given) < 2:
        raise TypeError("randint() needs `high` and `size`")
    start, end, shape = [0, *given][-3:]
    return ops.randint(start, end, shape, generator, dtype=dtype)


@mint_function()
def randperm(n: int, *, generator: Seed = None, dtype: DTypeLike = dtypes.int64) -> Tensor:
    """The integers below `n`, in a random order."""
    return ops.randperm(n, generator, dtype=dtype)


@mint_function()
def normal(
    mean: Numeric = 0.0, std: Numeric = 1.0, size: Sizes | None = None, generator: Seed = None
) -> Tensor:
    """Random numbers from a normal distribution. `mean` and `std` broadcast with the size."""
    return ops.normal(() if size is None else size, mean, std, generator)


@mint_function()
def multinomial(
    input: TensorLike, num_samples: int, replacement: bool = False, *, generator: Seed = None
) -> Tensor:
    """Draw positions along the last axis, in proportion to the weights there."""
    return Tensor(ops.multinomial(input, num_samples, replacement, generator), dtypes.int64)


@mint_function()
def vdot(input: TensorLike, other: TensorLike) -> Tensor:
    """The sum of the products of the elements of two vectors, the first conjugated."""
    return dot(ops.conj(input), other)


@operation(ops=False, mint=True, gives=Gives.OPERAND)
def addr_(input: Tensor, vec1: TensorLike, vec2: TensorLike, beta: Numeric = 1, alpha: Numeric = 1) -> Tensor:
    """Write `beta * input + alpha * outer(vec1, vec2)` into `input`, and give that."""
    total = ops.addr(writable(input), vec1, vec2, beta, alpha)
    return input.zero_().add_(total)


@mint_function()
def conv_tbc(input: TensorLike, weight: TensorLike, bias: TensorLike, pad: int = 0) -> Tensor:
    """A convolution of [time, batch, channels], with a kernel of [width, channels in, channels out]."""
    x, kernel = require_rank("conv_tbc", input, 3), require_rank("the weight of conv_tbc", weight, 3)
    padded = pad_axes(x.permute(1, 2, 0), [(pad, pad)])
    return ops.conv1d(padded, kernel.permute(2, 1, 0), bias).permute(2, 0, 1)
