"""Loss functions. `reduction` is "mean", "sum" or "none"."""

from __future__ import annotations

import math
from typing import Any

from msnb.core.tensor import as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import as_float, choice, known_shape, probability, require_rank, require_same_shape
from msnb.ops.network.activations import log_softmax, logsigmoid
from msnb.ops.tensors.creation import one_hot
from msnb.ops.tensors.pointwise import clamp, logaddexp, square, xlogy
from msnb.ops.tensors.reductions import mean, vector_norm
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import LOG, WHERE
from msnb.primitives.shapes import RESHAPE

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cosine_embedding_loss",
    "cosine_similarity", "cross_entropy", "gaussian_nll_loss", "hinge_embedding_loss", "huber_loss",
    "kl_div", "l1_loss", "margin_ranking_loss", "mse_loss", "multilabel_soft_margin_loss", "nll_loss",
    "smooth_l1_loss", "soft_margin_loss", "triplet_margin_loss",
]  # fmt: skip


def _reduced(losses: Any, reduction: str, weight: Any = None) -> Any:
    reduction = choice("reduction", reduction, "mean", "sum", "none")
    losses = as_float(losses if weight is None else losses * weight)
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else mean(losses)


def mse_loss(input: Any, target: Any, reduction: str = "mean") -> Any:
    return _reduced(square(as_float(input) - target), reduction)


def l1_loss(input: Any, target: Any, reduction: str = "mean") -> Any:
    return _reduced(abs(as_float(input) - target), reduction)


def _huber(error: Any, delta: float) -> Any:
    near = clamp(error, -delta, delta)
    return near * (error - 0.5 * near)


def huber_loss(input: Any, target: Any, reduction: str = "mean", delta: float = 1.0) -> Any:
    if delta <= 0:
        raise ValueError(f"`delta` must be positive, not {delta}")
    return _reduced(_huber(as_float(input) - target, delta), reduction)


def smooth_l1_loss(input: Any, target: Any, beta: float = 1.0, reduction: str = "none") -> Any:
    if beta < 0:
        raise ValueError(f"`beta` cannot be negative, and is {beta}")
    error = as_float(input) - target
    return _reduced(_huber(error, beta) / beta if beta else abs(error), reduction)


def _class_weights(weight: Any, scores: Any) -> Any:
    """The weights, shaped to multiply scores whose classes are on axis 1."""
    if weight is None:
        return None
    require_same_shape(
        "`weight`, with a number for each class,", known_shape(weight), known_shape(scores)[1:2]
    )
    return RESHAPE(Tensor(weight, scores.dtype), scores.shape[1], *[1] * (scores.ndim - 2))


def nll_loss(
    inputs: Any, target: Any, weight: Any = None, ignore_index: int | None = -100, reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:  # fmt: skip
    """`inputs` are log-probabilities, [batch, classes, ...] or [classes]. `target` holds class numbers."""
    x, labels = as_float(require_rank("nll_loss", inputs, at_least=1)), Tensor(target)
    if x.ndim == 1:
        return RESHAPE(
            nll_loss(x[None], RESHAPE(labels, 1), weight, ignore_index, reduction, label_smoothing)
        )
    require_same_shape(
        f"the labels for {x._tensor_type}", known_shape(labels), known_shape(x)[:1] + known_shape(x)[2:]
    )
    labels = Tensor(labels, dtypes.int64) if labels.dtype in dtypes.uint else labels
    counts = labels == labels if ignore_index is None else labels != ignore_index
    is_label = one_hot(WHERE(counts, labels, 0), x.shape[1], True, False, axis=1)
    weights = _class_weights(weight, x)
    weighted = x if weights is None else x * weights
    picked = WHERE(is_label, weighted, 0).sum(1)  # not a product: another class may have -inf
    if probability("label_smoothing", label_smoothing):
        picked = (1 - label_smoothing) * picked + label_smoothing * mean(weighted, 1)
    losses = WHERE(counts, -picked, 0)
    if choice("reduction", reduction, "mean", "sum", "none") != "mean":
        return _reduced(losses, reduction)
    total = (counts if weights is None else WHERE(is_label & counts[:, None], weights, 0)).sum()
    return losses.sum() / WHERE(total == 0, 1, total)  # a batch with nothing to count has no loss


def cross_entropy(
    input: Any, target: Any, weight: Any = None, ignore_index: int | None = -100, reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:  # fmt: skip
    """`input` are logits, [batch, classes, ...] or [classes]. `target` holds labels or probabilities."""
    x, target = require_rank("cross_entropy", input, at_least=1), as_tensor(target)
    log_p = log_softmax(x, min(1, x.ndim - 1))
    if target.dtype not in dtypes.float_:
        return nll_loss(log_p, target, weight, ignore_index, reduction, label_smoothing)
    require_same_shape("a target of floats, which are probabilities,", known_shape(target), known_shape(x))
    if ignore_index is not None and ignore_index >= 0:
        raise ValueError("`ignore_index` needs a target of class numbers, not of probabilities")
    if x.ndim == 1:
        return RESHAPE(cross_entropy(x[None], target[None], weight, ignore_index, reduction, label_smoothing))
    if probability("label_smoothing", label_smoothing):
        target = (1 - label_smoothing) * target + label_smoothing / x.shape[1]
    terms = target * WHERE((target == 0) & OPS["isinf"](log_p), 0, log_p)
    return _reduced(-(terms if weight is None else terms * _class_weights(weight, log_p)).sum(1), reduction)


def _bounded_log(p: Any) -> Any:
    """The logarithm, but never below -100, so that a probability of exactly 0 costs a finite amount."""
    return WHERE(p == 0, -100, clamp(LOG(WHERE(p == 0, 1, p)), min=-100))


def binary_cross_entropy(logits: Any, labels: Any, weight: Any = None, reduction: str = "mean") -> Any:
    """Despite their name, which is MindSpore's, `logits` are probabilities."""
    p, y = as_float(logits), Tensor(labels)
    require_same_shape("the labels", known_shape(y), known_shape(p))
    y = Tensor(y, p.dtype)
    return _reduced(-(y * _bounded_log(p) + (1 - y) * _bounded_log(1 - p)), reduction, weight)


def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, pos_weight: Any = None, reduction: str = "mean"
) -> Any:
    x = as_float(input)
    require_same_shape("the target", known_shape(target), known_shape(x))
    y = Tensor(target, x.dtype)
    positive = y if pos_weight is None else pos_weight * y
    return _reduced(-(positive * logsigmoid(x) + (1 - y) * logsigmoid(-x)), reduction, weight)


def kl_div(logits: Any, labels: Any, reduction: str = "mean") -> Any:
    """`logits` are log-probabilities and `labels` probabilities. "batchmean" divides the sum by the batch."""
    x, y = as_float(logits), Tensor(labels)
    losses = xlogy(y, y) - y * WHERE((y == 0) & OPS["isinf"](x), 0, x)
    if choice("reduction", reduction, "mean", "batchmean", "sum", "none") == "batchmean":
        return losses.sum() / (losses.shape[0] if losses.ndim else 1)
    return _reduced(losses, reduction)


def soft_margin_loss(input: Any, target: Any, reduction: str = "mean") -> Any:
    return _reduced(logaddexp(-as_float(input) * target, 0), reduction)


def multilabel_soft_margin_loss(input: Any, target: Any, weight: Any = None, reduction: str = "mean") -> Any:
    return _reduced(
        mean(binary_cross_entropy_with_logits(input, target, weight, reduction="none"), -1), reduction
    )


def margin_ranking_loss(
    input1: Any, input2: Any, target: Any, margin: float = 0.0, reduction: str = "mean"
) -> Any:
    return _reduced(clamp(margin - target * (as_float(input1) - input2), min=0), reduction)


def hinge_embedding_loss(inputs: Any, targets: Any, margin: float = 1.0, reduction: str = "mean") -> Any:
    x, y = as_float(inputs), Tensor(targets)
    return _reduced(WHERE(y == 1, x, 0) + WHERE(y == -1, clamp(margin - x, min=0), 0), reduction)


def cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Any:
    x1, x2 = as_float(x1), as_float(x2)
    products = x1 * x2
    lengths = [vector_norm(x.expand_as(products), 2, dim) for x in (x1, x2)]
    return products.sum(dim) / clamp(lengths[0] * lengths[1], min=eps)


def cosine_embedding_loss(
    input1: Any, input2: Any, target: Any, margin: float = 0.0, reduction: str = "mean"
) -> Any:
    cosine, y = cosine_similarity(input1, input2, -1), Tensor(target)
    return _reduced(
        WHERE(y == 1, 1 - cosine, 0) + WHERE(y == -1, clamp(cosine - margin, min=0), 0), reduction
    )


def triplet_margin_loss(
    anchor: Any, positive: Any, negative: Any, margin: Any = 1.0, p: int = 2, eps: float = 1e-6,
    swap: bool = False, reduction: str = "mean",
) -> Any:  # fmt: skip
    def distance(a: Any, b: Any) -> Any:
        return vector_norm(as_float(a) - b + eps, p, -1)

    apart = distance(anchor, negative)
    apart = OPS["minimum"](apart, distance(positive, negative)) if swap else apart
    return _reduced(clamp(margin + distance(anchor, positive) - apart, min=0), reduction)


def gaussian_nll_loss(
    x: Any, target: Any, var: Any, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Any:
    variance = clamp(var, min=eps)
    losses = 0.5 * (LOG(variance) + square(as_float(x) - target) / variance)
    return _reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)
