"""Random numbers. They are msnb's own, which `set_seed` decides, and so a node's `seed` is not used."""

# mypy: no-warn-return-any
from __future__ import annotations

from typing import Any

from msnb import ops
from msnb.core.broadcasting import full
from msnb.core.tensor import Tensors
from msnb.exchange.reading.sizes import Numbers, Scalar
from msnb.exchange.reading.table import lowers
from msnb.exchange.reading.tensors import dtype_of
from msnb.ir import dtypes
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE


def _dtype(number: int | None, like: Tensor) -> Any:
    return like.dtype if number is None else dtype_of(number)


@lowers("RandomNormal")
def _normal(*, shape: Numbers, mean: float, scale: float, dtype: int, seed: float = 0) -> Tensor:
    return ops.randn(shape, dtype=dtype_of(dtype)) * scale + mean


@lowers("RandomUniform")
def _uniform(*, shape: Numbers, low: float, high: float, dtype: int, seed: float = 0) -> Tensor:
    return ops.rand(shape, dtype=dtype_of(dtype)) * (high - low) + low


@lowers("RandomNormalLike")
def _normal_like(
    x: Tensor, *, mean: float, scale: float, dtype: int | None = None, seed: float = 0
) -> Tensor:
    return ops.randn(x.shape, dtype=_dtype(dtype, x)) * scale + mean


@lowers("RandomUniformLike")
def _uniform_like(x: Tensor, *, low: float, high: float, dtype: int | None = None, seed: float = 0) -> Tensor:
    return ops.rand(x.shape, dtype=_dtype(dtype, x)) * (high - low) + low


@lowers("Bernoulli")
def _bernoulli(p: Tensor, *, dtype: int | None = None, seed: float = 0) -> Tensor:
    return Tensor(ops.rand(p.shape) < p, _dtype(dtype, p))


@lowers("Multinomial")
def _multinomial(logits: Tensor, *, sample_size: int, dtype: int, seed: float = 0) -> Tensor:
    return ops.random_categorical(logits, sample_size, dtype=dtypes.from_numpy(dtype_of(dtype)))


@lowers("Dropout")
def _dropout(
    x: Tensor, ratio: Scalar = None, training: Scalar = None, *, is_test: int = 1, seed: int = 0
) -> Tensors:
    training = not is_test if training is None else training
    if training is False:
        return x, full(x.shape, True, bool)
    ratio = (0.5 if ratio is None else ratio) * training
    is_kept = ops.rand(x.shape) >= ratio
    return WHERE(is_kept, x / (1 - ratio), 0), is_kept
