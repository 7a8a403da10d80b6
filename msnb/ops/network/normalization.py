"""Normalising by a mean and a variance."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from msnb.core.tensor import (
    Numeric,
    Sizes,
    TensorLike,
)
from msnb.ir import dtypes
from msnb.ops.arguments import (
    as_float,
    as_tuple,
    known_shape,
    larger,
    probability,
    require_rank,
    require_same_shape,
    whole_numbers,
)
from msnb.ops.declaring import (
    operation,
    respelled,
)
from msnb.ops.tensors.reductions import mean
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import SQRT
from msnb.primitives.shapes import RESHAPE


def standardized(x: Tensor, axes: Sequence[int], eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """`x` with mean 0 and variance 1 over the axes; and the mean and variance that it had."""
    wide = Tensor(x, dtypes.float32) if x.dtype is dtypes.float16 else x
    centre = mean(wide, axes, True)
    deviations = wide - centre
    variance = mean(deviations * deviations, axes, True)
    return Tensor(deviations * (1 / SQRT(variance + eps)), x.dtype), centre, variance


def _by_channel(name: str, values: TensorLike | None, x: Tensor) -> Any:
    if values is None:
        return None
    require_same_shape(f"`{name}`, with a number for each channel,", known_shape(values), known_shape(x)[1:2])
    return values if x.ndim == 2 else RESHAPE(values, x.shape[1], *[1] * (x.ndim - 2))


def _affine(x: Tensor, weight: TensorLike | None, bias: TensorLike | None) -> Tensor:
    y = x if weight is None else x * weight
    return Tensor(y if bias is None else y + bias, x.dtype)


def batch_normalized(
    input: TensorLike, running_mean: Tensor | None, running_var: Tensor | None, weight: TensorLike | None,
    bias: TensorLike | None, training: bool, momentum: Numeric, eps: float,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """The result of `batch_norm`, with the mean and the variance that it used."""
    x = as_float(require_rank("batch_norm", input, at_least=2))
    centre, variance = (
        _by_channel("running_mean", running_mean, x),
        _by_channel("running_var", running_var, x),
    )
    if training:
        y, centre, variance = standardized(x, (0, *range(2, x.ndim)), eps)
        count = math.prod((x.shape[0], *x.shape[2:]))
        for running, seen in (running_mean, centre), (running_var, variance * (count / larger(count - 1, 1))):
            if running is not None:
                updated = (1 - probability("momentum", momentum)) * running + momentum * RESHAPE(
                    seen, x.shape[1]
                )
                running._become(Tensor(OPS["stop_gradient"](updated), running.dtype))
    elif centre is None or variance is None:
        raise ValueError("batch_norm needs `running_mean` and `running_var` unless it is training")
    else:
        y = Tensor((x - centre) * (1 / SQRT(variance + eps)), x.dtype)
    return _affine(y, _by_channel("weight", weight, x), _by_channel("bias", bias, x)), centre, variance


@operation(functional=respelled(input="input_x"))
def batch_norm(
    input_x: TensorLike, running_mean: Tensor | None, running_var: Tensor | None,
    weight: TensorLike | None = None, bias: TensorLike | None = None, training: bool = False,
    momentum: float = 0.1, eps: float = 1e-5,
) -> Tensor:  # fmt: skip
    """Standardise each channel. Training uses the batch's statistics, and moves the running ones to them.

    They move by `momentum`, in place, towards the mean and the unbiased variance.
    """
    return batch_normalized(input_x, running_mean, running_var, weight, bias, training, momentum, eps)[0]


@operation(functional=True)
def layer_norm(
    input: TensorLike,
    normalized_shape: Sizes,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise over the last axes, which have `normalized_shape`; then scale and shift."""
    x, shape = as_float(input), as_tuple(normalized_shape)
    known = tuple(size if isinstance(size, int) else None for size in shape)
    require_same_shape("the last axes of the input", known_shape(x)[-len(shape) :], known)
    for name, given in ("`weight`", weight), ("`bias`", bias):
        require_same_shape(name, known if given is None else known_shape(given), known)
    return _affine(standardized(x, range(x.ndim - len(shape), x.ndim), eps)[0], weight, bias)


@operation(functional=True)
def group_norm(
    input: TensorLike,
    num_groups: int,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each group of channels of each sample; then scale and shift each channel."""
    x, [groups] = (
        as_float(require_rank("group_norm", input, at_least=2)),
        whole_numbers("num_groups", num_groups, 1),
    )
    if (channels := known_shape(x)[1]) is not None and channels % groups:
        raise ValueError(f"{channels} channels do not divide into {groups} groups")
    grouped = RESHAPE(x, x.shape[0], groups, math.prod(x.shape[1:]) // groups)
    y = RESHAPE(standardized(grouped, (2,), eps)[0], *x.shape)
    return _affine(y, _by_channel("weight", weight, x), _by_channel("bias", bias, x))


@operation()
def rms_norm(x: TensorLike, gamma: TensorLike, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """Divide by the root mean square over the axes that `gamma` has, and scale. Gives its reciprocal too."""
    x, gamma = as_float(x), require_rank("the `gamma` of rms_norm", gamma, at_least=1)
    wide = Tensor(x, dtypes.float32) if x.dtype is dtypes.float16 else x
    scale = 1 / SQRT(mean(wide * wide, range(x.ndim - gamma.ndim, x.ndim), True) + epsilon)
    return Tensor(wide * scale * gamma, x.dtype), scale
