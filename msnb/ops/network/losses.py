"""Loss functions. `reduction` is "mean", "sum" or "none"."""

# mypy: no-warn-return-any
from __future__ import annotations

import math

from msnb.core.tensor import (
    Numeric,
    TensorLike,
)
from msnb.ops.arguments import as_float, choice, known_shape, require_same_shape
from msnb.ops.declaring import (
    operation,
    respelled,
)
from msnb.ops.network.activations import logsigmoid
from msnb.ops.tensors.analytic import logaddexp, xlogy
from msnb.ops.tensors.pointwise import clamp, square
from msnb.ops.tensors.reductions import mean, vector_norm
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import LOG, WHERE


def reduced(losses: Tensor, reduction: str, weight: TensorLike | None = None) -> Tensor:
    reduction = choice("reduction", reduction, "mean", "sum", "none")
    losses = as_float(losses if weight is None else losses * weight)
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else mean(losses)


@operation(functional=True)
def mse_loss(input: TensorLike, target: TensorLike, reduction: str = "mean") -> Tensor:
    """The squared error."""
    return reduced(square(as_float(input) - target), reduction)


@operation(functional=True)
def l1_loss(input: TensorLike, target: TensorLike, reduction: str = "mean") -> Tensor:
    """The absolute error."""
    return reduced(abs(as_float(input) - target), reduction)


def _huber(error: Tensor, delta: float) -> Tensor:
    near = clamp(error, -delta, delta)
    return near * (error - 0.5 * near)


@operation()
def huber_loss(input: TensorLike, target: TensorLike, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to `delta`, and a straight line beyond."""
    if delta <= 0:
        raise ValueError(f"`delta` must be positive, not {delta}")
    return reduced(_huber(as_float(input) - target, delta), reduction)


@operation()
def smooth_l1_loss(
    input: TensorLike, target: TensorLike, beta: float = 1.0, reduction: str = "none"
) -> Tensor:
    """The absolute error, with its corner rounded off within `beta`."""
    if beta < 0:
        raise ValueError(f"`beta` cannot be negative, and is {beta}")
    error = as_float(input) - target
    return reduced(_huber(error, beta) / beta if beta else abs(error), reduction)


def _bounded_log(p: Tensor) -> Tensor:
    """The logarithm, but never below -100, so that a probability of exactly 0 costs a finite amount."""
    return WHERE(p == 0, -100, clamp(LOG(WHERE(p == 0, 1, p)), min=-100))


@operation(operator=True, settings=("reduction",), functional=respelled(input="logits", target="labels"))
def binary_cross_entropy(
    logits: TensorLike, labels: TensorLike, weight: TensorLike | None = None, reduction: str = "mean"
) -> Tensor:
    """The loss of yes-or-no predictions. Despite MindSpore's name for them, `logits` are probabilities."""
    p, y = as_float(logits), Tensor(labels)
    require_same_shape("the labels", known_shape(y), known_shape(p))
    y = Tensor(y, p.dtype)
    return reduced(-(y * _bounded_log(p) + (1 - y) * _bounded_log(1 - p)), reduction, weight)


@operation()
def binary_cross_entropy_with_logits(
    input: TensorLike,
    target: TensorLike,
    weight: TensorLike | None = None,
    pos_weight: TensorLike | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`binary_cross_entropy` of the sigmoid, without underflow. `pos_weight` weighs the positive labels."""
    x = as_float(input)
    require_same_shape("the target", known_shape(target), known_shape(x))
    y = Tensor(target, x.dtype)
    positive = y if pos_weight is None else pos_weight * y
    return reduced(-(positive * logsigmoid(x) + (1 - y) * logsigmoid(-x)), reduction, weight)


@operation(operator="KLDivLoss", settings=("reduction",))
def kl_div(logits: TensorLike, labels: TensorLike, reduction: str = "mean") -> Tensor:
    """The divergence of log-probabilities, `logits`, from `labels`. "batchmean" divides by the batch."""
    x, y = as_float(logits), Tensor(labels)
    losses = xlogy(y, y) - y * WHERE((y == 0) & OPS["isinf"](x), 0, x)
    if choice("reduction", reduction, "mean", "batchmean", "sum", "none") == "batchmean":
        return losses.sum() / (losses.shape[0] if losses.ndim else 1)
    return reduced(losses, reduction)


@operation(functional=True)
def soft_margin_loss(input: TensorLike, target: TensorLike, reduction: str = "mean") -> Tensor:
    """`log(1 + exp(-target * input))`, for targets of 1 and -1."""
    return reduced(logaddexp(-as_float(input) * target, 0), reduction)


@operation()
def multilabel_soft_margin_loss(
    input: TensorLike, target: TensorLike, weight: TensorLike | None = None, reduction: str = "mean"
) -> Tensor:
    """`binary_cross_entropy_with_logits`, averaged over the classes on the last axis."""
    return reduced(
        mean(binary_cross_entropy_with_logits(input, target, weight, reduction="none"), -1), reduction
    )


@operation()
def margin_ranking_loss(
    input1: TensorLike, input2: TensorLike, target: TensorLike, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    """By how much `input1` fails to lead `input2` by the margin; or to trail it, for a target of -1."""
    return reduced(clamp(margin - target * (as_float(input1) - input2), min=0), reduction)


@operation()
def hinge_embedding_loss(
    inputs: TensorLike, targets: TensorLike, margin: float = 1.0, reduction: str = "mean"
) -> Tensor:
    """The input where the target is 1, and by how much it is short of the margin where that is -1."""
    x, y = as_float(inputs), Tensor(targets)
    return reduced(WHERE(y == 1, x, 0) + WHERE(y == -1, clamp(margin - x, min=0), 0), reduction)


@operation()
def cosine_similarity(x1: TensorLike, x2: TensorLike, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along an axis."""
    x1, x2 = as_float(x1), as_float(x2)
    products = x1 * x2
    lengths = [vector_norm(x.expand_as(products), 2, dim) for x in (x1, x2)]
    return products.sum(dim) / clamp(lengths[0] * lengths[1], min=eps)


@operation(functional=True)
def cosine_embedding_loss(
    input1: TensorLike, input2: TensorLike, target: TensorLike, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    """1 less the cosine where the target is 1, and the cosine beyond the margin where it is -1."""
    cosine, y = cosine_similarity(input1, input2, -1), Tensor(target)
    return reduced(WHERE(y == 1, 1 - cosine, 0) + WHERE(y == -1, clamp(cosine - margin, min=0), 0), reduction)


@operation()
def triplet_margin_loss(
    anchor: TensorLike, positive: TensorLike, negative: TensorLike, margin: Numeric = 1.0, p: int = 2,
    eps: float = 1e-6, swap: bool = False, reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """By how much `negative` fails to be further from the anchor than `positive`, by the margin."""

    def distance(a: TensorLike, b: TensorLike) -> Tensor:
        return vector_norm(as_float(a) - b + eps, p, -1)

    apart = distance(anchor, negative)
    apart = OPS["minimum"](apart, distance(positive, negative)) if swap else apart
    return reduced(clamp(margin + distance(anchor, positive) - apart, min=0), reduction)


@operation()
def gaussian_nll_loss(
    x: TensorLike, target: TensorLike, var: TensorLike, full: bool = False, eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """Minus the log-density of the target, for a normal distribution of mean `x` and variance `var`."""
    variance = clamp(var, min=eps)
    losses = 0.5 * (LOG(variance) + square(as_float(x) - target) / variance)
    return reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)
