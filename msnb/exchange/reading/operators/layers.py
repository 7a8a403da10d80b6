"""Normalization and attention, as msnb's composites."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from typing import Any

from msnb import ops
from msnb.core.promotion import in_float32, widened
from msnb.exchange.reading.table import lowers
from msnb.exchange.reading.tensors import UnsupportedError
from msnb.ir import dtypes
from msnb.ops.arguments import axis_of, known_shape
from msnb.ops.network.attention import ATTENTION
from msnb.ops.network.normalization import (
    BATCH_NORM,
    GROUP_NORM,
    INSTANCE_NORM,
    LAYER_NORM,
    RMS_NORM,
    inverse_root,
)
from msnb.ops.network.pooling import window_sums
from msnb.primitives import Tensor
from msnb.primitives.elementwise import STOP_GRADIENT, WHERE
from msnb.primitives.shapes import IOTA, RESHAPE

_FLOAT = 1  # the `stash_type` that msnb's composites have: at least float32


@lowers("BatchNormalization")
def _batch_norm(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, *, outputs: int, epsilon: float,
    momentum: float, training_mode: int = 0, spatial: int = 1, is_test: int = 1,
) -> Any:  # fmt: skip
    if not spatial or not training_mode and (outputs > 1 or not is_test):
        raise UnsupportedError("msnb takes it only for each channel, and in training only from opset 14 on")
    if not training_mode:
        return BATCH_NORM(x, scale, bias, mean, variance, training=False, momentum=1 - momentum, eps=epsilon)
    y, *seen = BATCH_NORM(
        x, scale, bias, None, None, training=True, momentum=0.0, eps=epsilon, statistics=True
    )
    moved = (momentum * old + (1 - momentum) * STOP_GRADIENT(new) for old, new in zip((mean, variance), seen))
    return y, *(Tensor(each, mean.dtype) for each in moved)


@lowers("InstanceNormalization")
def _instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    return INSTANCE_NORM(x, scale, bias, None, None, momentum=0.0, eps=epsilon)


@lowers("LayerNormalization")
def _layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    outputs: int,
    axis: int,
    epsilon: float,
    stash_type: int,
) -> Any:
    if stash_type != _FLOAT:
        return NotImplemented
    if outputs == 1:
        return LAYER_NORM(x, scale, bias, axis=axis_of(x, axis), eps=epsilon)
    y, mean, variance = LAYER_NORM(x, scale, bias, axis=axis_of(x, axis), eps=epsilon, statistics=True)
    return y, Tensor(mean, dtypes.float32), Tensor(inverse_root(variance, epsilon), dtypes.float32)


@lowers("RMSNormalization")
def _rms_norm(x: Tensor, scale: Tensor, *, axis: int, epsilon: float, stash_type: int) -> Any:
    is_plain = stash_type == _FLOAT and scale.ndim == x.ndim - axis_of(x, axis) and scale.dtype == x.dtype
    return RMS_NORM(x, scale, eps=epsilon)[0] if is_plain else NotImplemented


@lowers("GroupNormalization")
def _norm_with_a_scale_for_each_group(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float, num_groups: int
) -> Tensor:
    groups = IOTA(x.shape[1]) // (x.shape[1] // num_groups)
    return GROUP_NORM(x, scale[groups], bias[groups], groups=num_groups, eps=epsilon)


@lowers("GroupNormalization", since=21)
def _group_norm(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float, num_groups: int, stash_type: int
) -> Any:
    return (
        GROUP_NORM(x, scale, bias, groups=num_groups, eps=epsilon) if stash_type == _FLOAT else NotImplemented
    )


@lowers("LRN")
def _local_response(x: Tensor, *, alpha: float, beta: float, bias: float, size: int) -> Tensor:
    if size % 2:
        return ops.lrn(x, size // 2, bias, alpha / size, beta)

    def normalized(wide: Tensor) -> Tensor:
        squares = RESHAPE(wide * wide, *x.shape[:2], math.prod(x.shape[2:]))
        sums = window_sums(squares, [(size // 2 - 1, size // 2), (0, 0)], (size, 1), (1, 1))
        return wide * (bias + alpha / size * RESHAPE(sums, *x.shape)) ** -beta

    return in_float32(normalized, x)


@lowers("Attention")
def _attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None, *cache: Tensor | None, outputs: int,
    is_causal: int, softcap: float, scale: float | None = None, q_num_heads: int = 0, kv_num_heads: int = 0,
    qk_matmul_output_mode: int = 0, softmax_precision: int = _FLOAT, left_window_size: int = -1,
    right_window_size: int = -1,
) -> Any:  # fmt: skip
    """Its usual form is one composite. With a cache, a cap or a window, it is as ONNX spells it out."""
    has_window = (left_window_size, right_window_size) != (-1, -1)
    is_plain = outputs == 1 and not softcap and softmax_precision == _FLOAT and not has_window
    is_short = mask is not None and known_shape(mask)[-1:] != known_shape(k)[-2:-1]
    if cache or not is_plain or is_short or None in (known_shape(q)[-1], known_shape(k)[-1]):
        return NotImplemented
    is_flat = q.ndim == 3
    if is_flat:
        q, k, v = _in_heads(q, q_num_heads), _in_heads(k, kv_num_heads), _in_heads(v, kv_num_heads)
    if known_shape(k)[1] not in (1, known_shape(q)[1]):
        k, v = (each[:, IOTA(q.shape[1]) // (q.shape[1] // k.shape[1])] for each in (k, v))
    scale = 1 / math.sqrt(q.shape[-1]) if scale is None else scale
    y = ATTENTION(q, k, v, _added_mask(q, k, mask, bool(is_causal)), None, scale=scale, gives_weights=False)
    return RESHAPE(y.swapaxes(1, 2), y.shape[0], y.shape[2], y.shape[1] * y.shape[3]) if is_flat else y


def _in_heads(x: Tensor, heads: int) -> Tensor:
    return RESHAPE(x, *x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def _added_mask(q: Tensor, k: Tensor, mask: Tensor | None, is_causal: bool) -> Tensor | None:
    zero = widened(Tensor(0, q.dtype))
    if mask is not None and dtypes.is_bool(mask.dtype):
        mask = WHERE(mask, zero, -math.inf)
    if not is_causal:
        return mask
    return WHERE(IOTA(k.shape[2]) <= IOTA(q.shape[2])[:, None], zero if mask is None else mask, -math.inf)
