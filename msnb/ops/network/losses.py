"""Loss functions. `reduction` is "mean", "sum" or "none"."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Callable

from msnb.core.promotion import works_in_float32
from msnb.core.shortcuts import with_shortcuts
from msnb.core.tensor import Numeric, TensorLike, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import as_float, choice, known_shape, require_same_shape
from msnb.ops.declaring import operation, respelled
from msnb.ops.network.activations import logsigmoid
from msnb.ops.tensors.analytic import logaddexp, xlogy
from msnb.ops.tensors.pointwise import clamp, square
from msnb.ops.tensors.reductions import mean, vector_norm
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import LOG, LOG1P, STOP_GRADIENT, WHERE


def masked_product(weight: TensorLike, x: Tensor) -> Tensor:
    """The product, in which a weight of 0 masks an infinity too."""
    return WHERE((as_tensor(weight) == 0) & OPS["isinf"](x), 0, x) * weight


def reduced(losses: Tensor, reduction: str, weight: TensorLike | None = None) -> Tensor:
    reduction = choice("reduction", reduction, "mean", "sum", "none")
    losses = as_float(losses if weight is None else masked_product(weight, losses))
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else mean(losses)


@operation(functional=True)
@with_shortcuts
@works_in_float32
def mse_loss(input: TensorLike, target: TensorLike, reduction: str = "mean") -> Tensor:
    """The squared error."""
    return reduced(square(as_float(input) - target), reduction)


@operation(functional=True)
@with_shortcuts
@works_in_float32
def l1_loss(input: TensorLike, target: TensorLike, reduction: str = "mean") -> Tensor:
    """The absolute error."""
    return reduced(abs(as_float(input) - target), reduction)


def _huber(error: Tensor, delta: float) -> Tensor:
    near = clamp(error, -delta, delta)
    return near * (error - 0.5 * near)


@operation()
@with_shortcuts
@works_in_float32
def huber_loss(input: TensorLike, target: TensorLike, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to `delta`, and a straight line beyond."""
    if delta <= 0:
        raise ValueError(f"`delta` must be positive, not {delta}")
    return reduced(_huber(as_float(input) - target, delta), reduction)


@operation()
@with_shortcuts
@works_in_float32
def smooth_l1_loss(
    input: TensorLike, target: TensorLike, beta: float = 1.0, reduction: str = "none"
) -> Tensor:
    """The absolute error, with its corner rounded off within `beta`."""
    if beta < 0:
        raise ValueError(f"`beta` cannot be negative, and is {beta}")
    error = as_float(input) - target
    return reduced(_huber(error, beta) / beta if beta else abs(error), reduction)


def _bounded_log(p: Tensor, of_complement: bool, steepest: float) -> Tensor:
    """`log(p)` or `log(1 - p)`, but never below -100, so that a wholly wrong answer costs a finite amount.

    The bound does not take the slope away. Where that would be more than `steepest`, it is MindSpore's 1e12.
    """

    def log(p: Tensor) -> Tensor:
        return LOG1P(-p) if of_complement else LOG(p)

    chance = 1 - p if of_complement else p
    is_lost = (chance >= 0) & (chance <= 1 / steepest)
    sloped = WHERE(is_lost, chance * min(steepest, 1e12), log(WHERE(is_lost, 0.5, p)))
    return clamp(log(STOP_GRADIENT(p)), min=-100) + (sloped - STOP_GRADIENT(sloped))


@works_in_float32
def _of_probabilities(
    p: Tensor, y: Tensor, weight: TensorLike | None, reduction: str, steepest: float
) -> Tensor:
    of_yes, of_no = _bounded_log(p, False, steepest), _bounded_log(p, True, steepest)
    return reduced(-(y * of_yes + (1 - y) * of_no), reduction, weight)


@works_in_float32
def _of_logits(
    x: Tensor, y: Tensor, weight: TensorLike | None, pos_weight: TensorLike | None, reduction: str
) -> Tensor:
    positive = y if pos_weight is None else pos_weight * y
    return reduced(
        -(masked_product(positive, logsigmoid(x)) + masked_product(1 - y, logsigmoid(-x))), reduction, weight
    )


@operation(operator=True, settings=("reduction",), functional=respelled(input="logits", target="labels"))
@with_shortcuts
def binary_cross_entropy(
    logits: TensorLike, labels: TensorLike, weight: TensorLike | None = None, reduction: str = "mean"
) -> Tensor:
    """The loss of yes-or-no predictions. Despite MindSpore's name for them, `logits` are probabilities."""
    p, y = as_float(logits), Tensor(labels)
    require_same_shape("the labels", known_shape(y), known_shape(p))
    return _of_probabilities(p, Tensor(y, p.dtype), weight, reduction, float(dtypes.finfo(p.dtype.dtype).max))


@operation()
@with_shortcuts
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
    return _of_logits(x, Tensor(target, x.dtype), weight, pos_weight, reduction)


@operation(operator="KLDivLoss", settings=("reduction",))
@with_shortcuts
@works_in_float32
def kl_div(logits: TensorLike, labels: TensorLike, reduction: str = "mean") -> Tensor:
    """The divergence of log-probabilities, `logits`, from `labels`. "batchmean" divides by the batch."""
    x, y = as_float(logits), Tensor(labels)
    losses = xlogy(y, y) - masked_product(y, x)
    if choice("reduction", reduction, "mean", "batchmean", "sum", "none") == "batchmean":
        return losses.sum() / (losses.shape[0] if losses.ndim else 1)
    return reduced(losses, reduction)


@operation(operator=True, settings=("reduction",), functional=True)
@works_in_float32
def soft_margin_loss(input: TensorLike, target: TensorLike, reduction: str = "mean") -> Tensor:
    """`log(1 + exp(-target * input))`, for targets of 1 and -1."""
    return reduced(logaddexp(-as_float(input) * target, 0), reduction)


@operation()
@works_in_float32
def multilabel_soft_margin_loss(
    input: TensorLike, target: TensorLike, weight: TensorLike | None = None, reduction: str = "mean"
) -> Tensor:
    """`binary_cross_entropy_with_logits`, averaged over the classes on the last axis."""
    return reduced(
        mean(binary_cross_entropy_with_logits(input, target, weight, reduction="none"), -1), reduction
    )


@operation()
@works_in_float32
def margin_ranking_loss(
    input1: TensorLike, input2: TensorLike, target: TensorLike, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    """By how much `input1` fails to lead `input2` by the margin; or to trail it, for a target of -1."""
    return reduced(clamp(margin - target * (as_float(input1) - input2), min=0), reduction)


@operation()
@works_in_float32
def hinge_embedding_loss(
    inputs: TensorLike, targets: TensorLike, margin: float = 1.0, reduction: str = "mean"
) -> Tensor:
    """The input where the target is 1, and by how much it is short of the margin where that is -1."""
    x, y = as_float(inputs), Tensor(targets)
    return reduced(WHERE(y == 1, x, 0) + WHERE(y == -1, clamp(margin - x, min=0), 0), reduction)


@operation()
@with_shortcuts
@works_in_float32
def cosine_similarity(x1: TensorLike, x2: TensorLike, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along an axis."""
    a, b = as_float(x1), as_float(x2)
    both = a + b
    a, b = a.expand_as(both), b.expand_as(both)
    of_a, of_b = vector_norm(a, 2, dim, True), vector_norm(b, 2, dim, True)
    is_short = of_a * of_b < eps  # then `eps` stands for the product of the lengths
    products = (a / WHERE(is_short, 1, of_a)) * (b / WHERE(is_short, 1, of_b))  # which cannot overflow
    return (products / WHERE(is_short, eps, Tensor(1, products.dtype))).sum(dim)


@operation(functional=True)
@works_in_float32
def cosine_embedding_loss(
    input1: TensorLike, input2: TensorLike, target: TensorLike, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    """1 less the cosine where the target is 1, and the cosine beyond the margin where it is -1."""
    cosine, y = cosine_similarity(input1, input2, -1), Tensor(target)
    return reduced(WHERE(y == 1, 1 - cosine, 0) + WHERE(y == -1, clamp(cosine - margin, min=0), 0), reduction)


def triplet_loss_by(
    distance: Callable[..., Tensor], anchor: TensorLike, positive: TensorLike, negative: TensorLike,
    margin: Numeric, swap: bool, reduction: str,
) -> Tensor:  # fmt: skip
    apart = distance(anchor, negative)
    apart = OPS["minimum"](apart, distance(positive, negative)) if swap else apart
    return reduced(clamp(margin + distance(anchor, positive) - apart, min=0), reduction)


@operation()
@works_in_float32
def triplet_margin_loss(
    anchor: TensorLike, positive: TensorLike, negative: TensorLike, margin: Numeric = 1.0, p: int = 2,
    eps: float = 1e-6, swap: bool = False, reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """By how much `negative` fails to be further from the anchor than `positive`, by the margin."""

    def distance(a: TensorLike, b: TensorLike) -> Tensor:
        return vector_norm(as_float(a) - b + eps, p, -1)

    return triplet_loss_by(distance, anchor, positive, negative, margin, swap, reduction)


@operation()
@works_in_float32
def gaussian_nll_loss(
    x: TensorLike, target: TensorLike, var: TensorLike, full: bool = False, eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """Minus the log-density of the target, for a normal distribution of mean `x` and variance `var`."""
    variance, error = clamp(var, min=eps), as_float(x) - target
    losses = 0.5 * (LOG(variance) + error / variance * error)
    return reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)
