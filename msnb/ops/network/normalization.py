"""Normalising by a mean and a variance."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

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
from msnb.ops.tensors.reductions import mean
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import SQRT
from msnb.primitives.shapes import RESHAPE

__all__ = [
    "batch_norm", "group_norm", "layer_norm", "rms_norm",
]  # fmt: skip


def standardized(x: Any, axes: Sequence[int], eps: float) -> Any:
    """`x` with mean 0 and variance 1 over the axes; and the mean and variance that it had."""
    wide = Tensor(x, dtypes.float32) if x.dtype is dtypes.float16 else x
    centre = mean(wide, axes, True)
    deviations = wide - centre
    variance = mean(deviations * deviations, axes, True)
    return Tensor(deviations * (1 / SQRT(variance + eps)), x.dtype), centre, variance


def _by_channel(name: str, values: Any, x: Any) -> Any:
    if values is None:
        return None
    require_same_shape(f"`{name}`, with a number for each channel,", known_shape(values), known_shape(x)[1:2])
    return values if x.ndim == 2 else RESHAPE(values, x.shape[1], *[1] * (x.ndim - 2))


def _affine(x: Any, weight: Any, bias: Any) -> Any:
    y = x if weight is None else x * weight
    return Tensor(y if bias is None else y + bias, x.dtype)


def batch_normalized(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    training: bool,
    momentum: Any,
    eps: float,
) -> Any:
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


def batch_norm(
    input_x: Any, running_mean: Any, running_var: Any, weight: Any = None, bias: Any = None,
    training: bool = False, momentum: float = 0.1, eps: float = 1e-5,
) -> Any:  # fmt: skip
    """Training moves the running statistics by `momentum` towards the mean and the unbiased variance."""
    return batch_normalized(input_x, running_mean, running_var, weight, bias, training, momentum, eps)[0]


def layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    x, shape = as_float(input), as_tuple(normalized_shape)
    known = tuple(size if isinstance(size, int) else None for size in shape)
    require_same_shape("the last axes of the input", known_shape(x)[-len(shape) :], known)
    for name, given in ("`weight`", weight), ("`bias`", bias):
        require_same_shape(name, known if given is None else known_shape(given), known)
    return _affine(standardized(x, range(x.ndim - len(shape), x.ndim), eps)[0], weight, bias)


def group_norm(input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Any:
    x, [groups] = (
        as_float(require_rank("group_norm", input, at_least=2)),
        whole_numbers("num_groups", num_groups, 1),
    )
    if (channels := known_shape(x)[1]) is not None and channels % groups:
        raise ValueError(f"{channels} channels do not divide into {groups} groups")
    grouped = RESHAPE(x, x.shape[0], groups, math.prod(x.shape[1:]) // groups)
    y = RESHAPE(standardized(grouped, (2,), eps)[0], *x.shape)
    return _affine(y, _by_channel("weight", weight, x), _by_channel("bias", bias, x))


def rms_norm(x: Any, gamma: Any, epsilon: float = 1e-6) -> Any:
    """The result, and the reciprocal of the root mean square over the axes that `gamma` has."""
    x, gamma = as_float(x), require_rank("the `gamma` of rms_norm", gamma, at_least=1)
    wide = Tensor(x, dtypes.float32) if x.dtype is dtypes.float16 else x
    scale = 1 / SQRT(mean(wide * wide, range(x.ndim - gamma.ndim, x.ndim), True) + epsilon)
    return Tensor(wide * scale * gamma, x.dtype), scale
