"""The functions of `mint` that behave differently from their namesakes in `ops`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from msnb import ops
from msnb.core.tensor import as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import require_rank, spread
from msnb.ops.methods import named
from msnb.ops.tensors.reductions import reduce
from msnb.primitives import Tensor
from msnb.primitives.shapes import RESHAPE

__all__ = [
    "allclose", "argmin", "argsort", "bernoulli", "bincount", "bitwise_not", "clone", "count_nonzero",
    "cummin", "cumprod", "cumsum", "diag", "dot", "empty", "empty_like", "equal", "fix", "flatten", "gather",
    "index_add", "max", "median", "meshgrid", "min", "multinomial", "norm", "normal", "rand", "rand_like",
    "randint", "randn", "randn_like", "randperm", "scatter_add", "select", "sort", "std", "std_mean",
    "topk", "transpose", "unique", "var", "var_mean",
]  # fmt: skip


bitwise_not, fix, clone, transpose, gather = (
    ops.invert,
    ops.trunc,
    ops.identity,
    ops.swapdims,
    ops.gather_elements,
)
empty_like = ops.zeros_like


def _with_wide_indices(values: Any, indices: Any) -> Any:
    return values, Tensor(indices, dtypes.int64)


def empty(*size: Any, dtype: Any = None) -> Any:
    return ops.zeros(spread(size), dtype)


def flatten(input: Any, start_dim: int = 0, end_dim: int = -1) -> Any:
    return ops.flatten(input, start_dim=start_dim, end_dim=end_dim)


def select(input: Any, dim: int, index: Any) -> Any:
    return as_tensor(input).select(dim, index)


def diag(input: Any, diagonal: int = 0) -> Any:
    x = require_rank("diag", input, 1, 2)
    return (ops.diag_embed if x.ndim == 1 else ops.diagonal)(x, diagonal)


def meshgrid(*tensors: Any, indexing: str | None = None) -> Any:
    return ops.meshgrid(*tensors, indexing=indexing or "ij")


def scatter_add(input: Any, dim: int, index: Any, src: Any) -> Any:
    return ops.tensor_scatter_elements(input, index, src, dim, "add")


def index_add(input: Any, dim: int, index: Any, source: Any, *, alpha: Any = 1) -> Any:
    return ops.index_add(Tensor(input), index, alpha * source, dim)


def dot(input: Any, other: Any) -> Any:
    return require_rank("dot", input, 1) @ require_rank("dot", other, 1)


def equal(input: Any, other: Any) -> Any:
    """One bool: whether the shapes and all the elements are equal. `eq` compares element by element."""
    return ops.shape(input) == ops.shape(other) and ops.equal(input, other).all().item()


def allclose(input: Any, other: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    return as_tensor(input).allclose(other, rtol, atol, equal_nan)


def count_nonzero(input: Any, dim: Any = None) -> Any:
    return ops.count_nonzero(input, dim, dtype=dtypes.int64)


def max(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
    """The largest element; or the maxima along `dim` with their indices; or, of two tensors, `maximum`."""
    if isinstance(dim, Tensor):
        return ops.maximum(input, dim)
    return (ops.amax if dim is None else ops.max)(input, dim, keepdim)


def min(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
    if isinstance(dim, Tensor):
        return ops.minimum(input, dim)
    return (ops.amin if dim is None else ops.min)(input, dim, keepdim)


def argmin(input: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    return reduce("argmin", input, None if dim is None else operator.index(dim), keepdim)


def median(input: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return RESHAPE(ops.median(ops.ravel(input))[0], *[1] * (ops.rank(input) if keepdim else 0))
    return ops.median(input, dim, keepdim)


def _unbiased(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(input: Any, dim: Any = None, *, correction: int = 1, keepdim: bool = False) -> Any:
        return function(input, dim, correction, keepdim)

    return named(function.__name__, call)


var, std, var_mean, std_mean = map(_unbiased, (ops.var, ops.std, ops.var_mean, ops.std_mean))


def norm(input: Any, p: Any = "fro", dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    if p == "nuc":
        return ops.matrix_norm(input, p, dim or (-2, -1), keepdim, dtype=dtype)
    return ops.vector_norm(input, 2 if p == "fro" else p, dim, keepdim, dtype=dtype)


def _wide(input: Any, dtype: Any) -> Any:
    return dtype or (None if ops.is_floating_point(input) else dtypes.int64)


def cumsum(input: Any, dim: int, dtype: Any = None) -> Any:
    return ops.cumsum(input, dim, _wide(input, dtype))


def cumprod(input: Any, dim: int, dtype: Any = None) -> Any:
    return ops.cumprod(input, dim, _wide(input, dtype))


def cummin(input: Any, dim: int) -> Any:
    return _with_wide_indices(*ops.cummin(input, dim))


def sort(input: Any, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    """The sort is always stable, which `stable=False` allows too."""
    return _with_wide_indices(*ops.sort(input, dim, descending))


def argsort(input: Any, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    return Tensor(ops.argsort(input, dim, descending), dtypes.int64)


def topk(input: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return _with_wide_indices(*ops.topk(input, k, dim, largest, sorted))


def unique(
    input: Any,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: None = None,
) -> Any:
    return as_tensor(input).unique(sorted, return_inverse, return_counts, dim)


def bincount(input: Any, weights: Any = None, minlength: int = 0) -> Any:
    return ops.bincount(input, 1 if weights is None else weights, minlength)


def rand(*size: Any, generator: Any = None, dtype: Any = None) -> Any:
    return ops.rand(*size, seed=generator, dtype=dtype)


def randn(*size: Any, generator: Any = None, dtype: Any = None) -> Any:
    return ops.randn(*size, seed=generator, dtype=dtype)


rand_like, randn_like = ops.rand_like, ops.randn_like


def randint(*args: Any, generator: Any = None, dtype: Any = None, **by_name: Any) -> Any:
    """`randint(high, size)` or `randint(low, high, size)`."""
    if "seed" in by_name:
        raise TypeError("mint.randint takes a `generator`, not a `seed`")
    has_low = len(args) + len(by_name) > 2 or "low" in by_name
    return ops.randint(*(args if has_low else (0, *args)), dtype=dtype, **by_name | {"seed": generator})


def randperm(n: int, *, generator: Any = None, dtype: Any = dtypes.int64) -> Any:
    return ops.randperm(n, generator, dtype=dtype)


def normal(mean: Any = 0.0, std: Any = 1.0, size: Any = None, generator: Any = None) -> Any:
    return ops.normal(() if size is None else size, mean, std, generator)


def bernoulli(input: Any, *, generator: Any = None) -> Any:
    """`input` holds the probabilities."""
    return ops.bernoulli(input, input, generator)


def multinomial(input: Any, num_samples: int, replacement: bool = False, *, generator: Any = None) -> Any:
    return Tensor(ops.multinomial(input, num_samples, replacement, generator), dtypes.int64)
