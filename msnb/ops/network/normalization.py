"""Normalising by a mean and a variance."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from msnb.core.promotion import widened
from msnb.core.shortcuts import with_shortcuts
from msnb.core.tensor import Numeric, Size, Sizes, TensorLike, Tensors, as_tensor
from msnb.ops.arguments import (
    as_float,
    as_tuple,
    choice,
    known_shape,
    larger,
    probability,
    require_rank,
    require_same_shape,
    whole_numbers,
)
from msnb.ops.declaring import mint_function, operation, respelled
from msnb.ops.network.pooling import window_sums
from msnb.ops.tensors.reductions import mean
from msnb.primitives import OPS, Tensor
from msnb.primitives.composites import composite
from msnb.primitives.elementwise import SQRT, WHERE
from msnb.primitives.shapes import RESHAPE


def inverse_root(mean_square: Tensor, eps: Numeric) -> Tensor:
    """In this form it is NaN if the squares have overflowed. A factor of 0 would hide that."""
    total = mean_square + eps
    return SQRT(total) / total


def _standardized(x: Tensor, axes: Sequence[int], eps: Numeric) -> tuple[Tensor, Tensor, Tensor]:
    """`x` with mean 0 and variance 1 over the axes; and the mean and variance that it had.

    The variance is that of the deviations: the mean square less the squared mean would cancel.
    """
    wide = widened(x)
    centre = mean(wide, axes, True)
    deviations = wide - centre
    variance = mean(deviations * deviations, axes, True)
    return deviations * inverse_root(variance, eps), centre, variance


def _affine(y: Tensor, weight: Tensor | None, bias: Tensor | None, like: Tensor) -> Tensor:
    """float16 is rounded once, here at the end."""
    y = y if weight is None else y * weight
    return Tensor(y if bias is None else y + bias, like.dtype)


def _along_channels(values: Tensor | None, x: Tensor) -> Any:
    if values is None:
        return None
    return widened(values if x.ndim == 2 else RESHAPE(values, x.shape[1], *[1] * (x.ndim - 2)))


def _one_per_channel(name: str, values: TensorLike | None, x: Tensor) -> Tensor | None:
    if values is None:
        return None
    require_same_shape(f"`{name}`, with a number for each channel,", known_shape(values), known_shape(x)[1:2])
    return as_tensor(values)


def _moved(
    running_mean: Tensor | None, running_var: Tensor | None, centre: Tensor, variance: Tensor, count: Size,
    momentum: Numeric,
) -> list[Tensor]:  # fmt: skip
    """The next running statistics, after seeing this mean and variance of `count` elements."""
    moved = []
    for running, seen in (running_mean, centre), (running_var, variance * (count / larger(count - 1, 1))):
        if running is not None:
            updated = (1 - momentum) * widened(running) + momentum * RESHAPE(seen, seen.size)
            moved.append(Tensor(OPS["stop_gradient"](updated), running.dtype))
    return moved


@composite("batch_norm")
def BATCH_NORM(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, running_mean: Tensor | None,
    running_var: Tensor | None, *, training: bool, momentum: Numeric, eps: Numeric, statistics: bool = False,
) -> Tensors:  # fmt: skip
    """The result; in training, the next running mean and variance; with `statistics`, those that it used."""
    moved = []
    if training:
        y, centre, variance = _standardized(x, (0, *range(2, x.ndim)), eps)
        count = math.prod((x.shape[0], *x.shape[2:]))
        moved = _moved(running_mean, running_var, centre, variance, count, momentum)
    else:
        centre, variance = _along_channels(running_mean, x), _along_channels(running_var, x)
        y = (x - centre) * inverse_root(variance, eps)
    y = _affine(y, _along_channels(weight, x), _along_channels(bias, x), x)
    return y, *moved, *(RESHAPE(each, x.shape[1]).copy() for each in (centre, variance) if statistics)


def batch_normalized(
    input: TensorLike, running_mean: Tensor | None, running_var: Tensor | None, weight: TensorLike | None,
    bias: TensorLike | None, training: bool, momentum: Numeric, eps: float, **wanted: bool,
) -> Tensors:  # fmt: skip
    """The result of `batch_norm`, and the statistics if those are wanted."""
    y, *others = _checked_batch_norm(
        input, running_mean, running_var, weight, bias, training, momentum, eps, **wanted
    )
    for running in (running_mean, running_var) if training else ():
        if running is not None:
            running._become(others.pop(0))
    return y, *others


@with_shortcuts
def _checked_batch_norm(
    input: TensorLike, running_mean: Tensor | None, running_var: Tensor | None, weight: TensorLike | None,
    bias: TensorLike | None, training: bool, momentum: Numeric, eps: float, **wanted: bool,
) -> Tensors:  # fmt: skip
    x = as_float(require_rank("batch_norm", input, at_least=2))
    named = {"weight": weight, "bias": bias, "running_mean": running_mean, "running_var": running_var}
    operands = [_one_per_channel(name, values, x) for name, values in named.items()]
    if not training and (running_mean is None or running_var is None):
        raise ValueError("batch_norm needs `running_mean` and `running_var` unless it is training")
    moving = [each for each in (running_mean, running_var) if training and each is not None]
    momentum = probability("momentum", momentum) if moving else 0.0
    results = BATCH_NORM(x, *operands, training=training, momentum=momentum, eps=eps, **wanted)
    return results if isinstance(results, tuple) else (results,)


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


# The three parts of a batch norm whose batch is spread over ranks


@mint_function()
def batch_norm_stats(input: TensorLike, eps: float) -> tuple[Tensor, Tensor]:
    """The mean of each channel, and one over its standard deviation."""
    x = as_float(require_rank("batch_norm_stats", input, at_least=2))
    _, centre, variance = _standardized(x, (0, *range(2, x.ndim)), eps)
    return RESHAPE(centre, x.shape[1]), RESHAPE(inverse_root(variance, eps), x.shape[1])


@mint_function()
def batch_norm_gather_stats_with_counts(
    input: TensorLike, mean: TensorLike, invstd: TensorLike, running_mean: Tensor | None = None,
    running_var: Tensor | None = None, momentum: float = 0.1, eps: float = 1e-5,
    counts: TensorLike | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """`batch_norm_stats` of a whole batch, from a row of each for each part. It moves the running statistics.

    `counts` has the elements of a channel in each part. Without it, each has as many as `input`.
    """
    x = require_rank("batch_norm_gather_stats_with_counts", input, at_least=2)
    means, scales = widened(as_float(mean)), widened(as_float(invstd))
    require_same_shape("`mean`", known_shape(means), (None, known_shape(x)[1]))
    require_same_shape("`invstd`", known_shape(scales), known_shape(means))
    sizes = Tensor(x.size // x.shape[1] if counts is None else counts, means.dtype).reshape(-1, 1)
    sizes = sizes.broadcast_to((means.shape[0], 1))
    shares = sizes / sizes.sum()
    centre = WHERE(sizes > 0, shares * means, 0).sum(0)
    variance = WHERE(sizes > 0, shares * (scales**-2 - eps + (means - centre) ** 2), 0).sum(0)
    moved = _moved(running_mean, running_var, centre, variance, sizes.sum(), momentum)
    for running, value in zip((each for each in (running_mean, running_var) if each is not None), moved):
        running.copy_(value)
    return centre, inverse_root(variance, eps)


@mint_function()
def batch_norm_elemt(
    input: TensorLike, weight: TensorLike | None = None, bias: TensorLike | None = None,
    mean: TensorLike | None = None, invstd: TensorLike | None = None, eps: float = 1e-5,
) -> Tensor:  # fmt: skip
    """`(input - mean) * invstd * weight + bias`, channel by channel. `invstd` has `eps` in it already."""
    x = as_float(require_rank("batch_norm_elemt", input, at_least=2))
    if mean is None or invstd is None:
        raise TypeError("batch_norm_elemt needs a `mean` and an `invstd`")
    given = {"mean": mean, "invstd": invstd, "weight": weight, "bias": bias}
    centre, scale, factor, shift = (_along_channels(_one_per_channel(*pair, x), x) for pair in given.items())
    return _affine((widened(x) - centre) * scale, factor, shift, x)


@composite("instance_norm")
def INSTANCE_NORM(
    x: Tensor, weight: Tensor, bias: Tensor, running_mean: Tensor | None, running_var: Tensor | None, *,
    momentum: Numeric, eps: Numeric,
) -> Tensors:  # fmt: skip
    """Over each channel of each sample. It also gives the next running statistics, if it has those."""
    y, centre, variance = _standardized(x, range(2, x.ndim), eps)
    y, count = _affine(y, _along_channels(weight, x), _along_channels(bias, x), x), math.prod(x.shape[2:])
    if running_mean is None:
        return (y,)
    return y, *_moved(running_mean, running_var, mean(centre, 0), mean(variance, 0), count, momentum)


@composite("layer_norm")
def LAYER_NORM(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    *,
    axis: int,
    eps: Numeric,
    statistics: bool = False,
) -> Tensors:
    """Over the axes from `axis` on. With `statistics`, it gives the mean and the variance too."""
    y, *used = _standardized(x, range(axis, x.ndim), eps)
    return _affine(y, weight, bias, x), *(used if statistics else ())


@operation(functional=True)
@with_shortcuts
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
    weight, bias = (each if each is None else as_tensor(each) for each in (weight, bias))
    return LAYER_NORM(x, weight, bias, axis=x.ndim - len(shape), eps=eps)


@composite("group_norm")
def GROUP_NORM(x: Tensor, weight: Tensor | None, bias: Tensor | None, *, groups: int, eps: Numeric) -> Tensor:
    grouped = RESHAPE(x, x.shape[0], groups, math.prod(x.shape[1:]) // groups)
    y = RESHAPE(_standardized(grouped, (2,), eps)[0], *x.shape)
    return _affine(y, _along_channels(weight, x), _along_channels(bias, x), x)


@operation(functional=True)
@with_shortcuts
def group_norm(
    input: TensorLike,
    num_groups: int,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each group of channels of each sample; then scale and shift each channel."""
    x = as_float(require_rank("group_norm", input, at_least=2))
    [groups] = whole_numbers("num_groups", num_groups, 1)
    if (channels := known_shape(x)[1]) is not None and channels % groups:
        raise ValueError(f"{channels} channels do not divide into {groups} groups")
    weight, bias = _one_per_channel("weight", weight, x), _one_per_channel("bias", bias, x)
    return GROUP_NORM(x, weight, bias, groups=groups, eps=eps)


@composite("rms_norm")
def RMS_NORM(x: Tensor, gamma: Tensor, *, eps: Numeric) -> Tensors:
    wide = widened(x)
    scale = inverse_root(mean(wide * wide, range(x.ndim - gamma.ndim, x.ndim), True), eps)
    return _affine(wide * scale, gamma, None, x), scale


@operation(operator="RmsNorm", settings=("epsilon",))
@with_shortcuts
def rms_norm(x: TensorLike, gamma: TensorLike, epsilon: float = 1e-6) -> tuple[Tensor, Tensor]:
    """Divide by the root mean square over the axes that `gamma` has, and scale. Gives its reciprocal too."""
    return RMS_NORM(as_float(x), require_rank("the `gamma` of rms_norm", gamma, at_least=1), eps=epsilon)


@composite("lrn")
def LRN(x: Tensor, *, radius: int, bias: float, alpha: float, beta: float) -> Tensor:
    wide = widened(x)
    squares = RESHAPE(wide * wide, *x.shape[:2], math.prod(x.shape[2:]))
    sums = window_sums(squares, [(radius, radius), (0, 0)], (2 * radius + 1, 1), (1, 1))
    return Tensor(wide * inverse_root(alpha * RESHAPE(sums, *x.shape), bias) ** (2 * beta), x.dtype)


@operation(operator="LRN", settings=("depth_radius", "bias", "alpha", "beta", "norm_region"))
def lrn(
    x: TensorLike, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5,
    norm_region: str = "ACROSS_CHANNELS",
) -> Tensor:  # fmt: skip
    """`x / (bias + alpha * s) ** beta`, where s sums the squares of the channels within `depth_radius`."""
    choice("norm_region", norm_region, "ACROSS_CHANNELS")
    [radius] = whole_numbers("depth_radius", depth_radius, 1, least=0)
    return LRN(as_float(require_rank("lrn", x, at_least=3)), radius=radius, bias=bias, alpha=alpha, beta=beta)
