"""The losses of scores for classes, which are on axis 1."""

# mypy: no-warn-return-any
from __future__ import annotations

from typing import Any

from msnb.core.promotion import widened, works_in_float32
from msnb.core.shortcuts import with_shortcuts
from msnb.core.tensor import TensorLike, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import as_float, choice, known_shape, probability, require_rank, require_same_shape
from msnb.ops.declaring import operation, respelled
from msnb.ops.network.activations import log_softmax
from msnb.ops.network.losses import masked_product, reduced
from msnb.ops.tensors.creation import one_hot_of_classes
from msnb.ops.tensors.reductions import mean
from msnb.primitives import Tensor
from msnb.primitives.composites import Composite, composite
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import IN_RANGE
from msnb.primitives.shapes import IOTA, RESHAPE


def _weighted(values: Tensor, weight: Tensor | None) -> Tensor:
    """A class of weight 0 does not count, even where its log-probability is -inf."""
    if weight is None:
        return values
    return masked_product(
        RESHAPE(Tensor(weight, values.dtype), values.shape[1], *[1] * (values.ndim - 2)), values
    )


def _for_labels(
    log_p: Tensor, labels: Tensor, weight: Tensor | None, ignore_index: int | None, reduction: str,
    label_smoothing: float,
) -> Tensor:  # fmt: skip
    labels = Tensor(labels, dtypes.int64) if labels.dtype in dtypes.uint else labels
    counts = labels == labels if ignore_index is None else labels != ignore_index
    is_label = one_hot_of_classes(WHERE(counts, labels, 0), log_p.shape[1], True, False, axis=1)
    weighted = _weighted(log_p, weight)
    picked = WHERE(is_label, weighted, 0).sum(1)  # not a product: another class may have -inf
    if label_smoothing:
        picked = (1 - label_smoothing) * picked + label_smoothing * mean(weighted, 1)
    losses = WHERE(counts, -picked, 0)
    if reduction != "mean":
        return reduced(losses, reduction)
    counted = counts if weight is None else _weighted(Tensor(is_label & counts[:, None], log_p.dtype), weight)
    total = counted.sum()
    return losses.sum() / WHERE(total == 0, 1, total)  # a batch with nothing to count has no loss


def _for_probabilities(
    log_p: Tensor, target: Tensor, weight: Tensor | None, reduction: str, label_smoothing: float
) -> Tensor:
    if label_smoothing:
        target = (1 - label_smoothing) * widened(target) + label_smoothing / log_p.shape[1]
    return reduced(-_weighted(masked_product(target, log_p), weight).sum(1), reduction)


@composite("nll_loss")
def NLL_LOSS(log_p: Tensor, labels: Tensor, weight: Tensor | None, **settings: Any) -> Tensor:
    return Tensor(_for_labels(widened(log_p), labels, weight, **settings), log_p.dtype)


@composite("cross_entropy")
def CROSS_ENTROPY(
    x: Tensor, target: Tensor, weight: Tensor | None, *, ignore_index: int | None, reduction: str,
    label_smoothing: float,
) -> Tensor:  # fmt: skip
    log_p = log_softmax(widened(x), 1)
    if not dtypes.is_float(target.dtype):
        return Tensor(_for_labels(log_p, target, weight, ignore_index, reduction, label_smoothing), x.dtype)
    losses = _for_probabilities(log_p, target, weight, reduction, label_smoothing)
    return Tensor(losses, dtypes.promote([x.dtype.dtype, target.dtype.dtype]))


def _checked_loss(
    loss: Composite, x: Tensor, target: Tensor, weight: TensorLike | None, ignore_index: int | None,
    reduction: str, label_smoothing: float,
) -> Tensor:  # fmt: skip
    are_labels = loss is NLL_LOSS or not dtypes.is_float(target.dtype)
    if x.ndim == 1:  # one sample is a batch of one
        batch = x[None], RESHAPE(target, 1) if are_labels else target[None]
        return RESHAPE(_checked_loss(loss, *batch, weight, ignore_index, reduction, label_smoothing))
    shape = known_shape(x)
    if are_labels:
        require_same_shape(f"the labels for {x._tensor_type}", known_shape(target), shape[:1] + shape[2:])
    elif ignore_index is not None and ignore_index >= 0:
        raise ValueError("`ignore_index` needs a target of class numbers, not of probabilities")
    if weight is not None:
        weight = as_tensor(weight)
        require_same_shape("`weight`, with a number for each class,", known_shape(weight), shape[1:2])
    return loss(
        x, target, weight, ignore_index=ignore_index,
        reduction=choice("reduction", reduction, "mean", "sum", "none"),
        label_smoothing=probability("label_smoothing", label_smoothing),
    )  # fmt: skip


@operation(functional=respelled(input="inputs"))
@with_shortcuts
def nll_loss(
    inputs: TensorLike, target: TensorLike, weight: TensorLike | None = None, ignore_index: int | None = -100,
    reduction: str = "mean", label_smoothing: float = 0.0,
) -> Tensor:  # fmt: skip
    """Minus the log-probability of each label. `inputs` are [batch, classes, ...] or [classes]."""
    x = as_float(require_rank("nll_loss", inputs, at_least=1))
    return _checked_loss(NLL_LOSS, x, as_tensor(target), weight, ignore_index, reduction, label_smoothing)


@operation(functional=True)
@with_shortcuts
def cross_entropy(
    input: TensorLike, target: TensorLike, weight: TensorLike | None = None, ignore_index: int | None = -100,
    reduction: str = "mean", label_smoothing: float = 0.0,
) -> Tensor:  # fmt: skip
    """The loss of logits, [batch, classes, ...] or [classes], for labels or for probabilities."""
    x, target = as_float(require_rank("cross_entropy", input, at_least=1)), as_tensor(target)
    if dtypes.is_float(target.dtype):
        what = "a target of floats, which are probabilities,"
        require_same_shape(what, known_shape(target), known_shape(x))
    return _checked_loss(CROSS_ENTROPY, x, target, weight, ignore_index, reduction, label_smoothing)


@operation()
@works_in_float32
def multi_margin_loss(
    input: TensorLike, target: TensorLike, p: int = 1, margin: float = 1, weight: TensorLike | None = None,
    reduction: str = "mean",
) -> Tensor:  # fmt: skip
    """The hinge loss of [batch, classes]: by how much the label fails to lead each class by `margin`."""
    x, p = as_float(require_rank("multi_margin_loss", input, 2)), choice("p", p, 1, 2)
    require_same_shape(f"the labels for {x._tensor_type}", known_shape(target), known_shape(x)[:1])
    labels = IN_RANGE(target, x.shape[1], what="label")
    is_label = labels[:, None] == IOTA(x.shape[1])
    shortfalls = WHERE(is_label, 0, (margin - (WHERE(is_label, x, 0).sum(1)[:, None] - x)).clamp(min=0))
    if weight is not None:
        require_same_shape("`weight`, with a number for each class,", known_shape(weight), known_shape(x)[1:])
        weight = as_tensor(weight)[labels]
    return reduced(mean(shortfalls if p == 1 else shortfalls * shortfalls, 1), reduction, weight)


def times_listed(target: TensorLike, x: Tensor) -> Tensor:
    """How often each class is among a sample's labels, which end at the first negative one."""
    labels = as_tensor(target)
    require_same_shape(f"the labels for {x._tensor_type}", known_shape(labels), known_shape(x))
    counts = (labels < 0).cumsum(-1) == 0
    labels = IN_RANGE(WHERE(counts, labels, 0), x.shape[-1], what="label")
    return ((labels[..., None] == IOTA(x.shape[-1])) & counts[..., None]).sum(-2)


@operation()
@works_in_float32
def multilabel_margin_loss(input: TensorLike, target: TensorLike, reduction: str = "mean") -> Tensor:
    """The hinge loss of each label against each other class. A row of `target` lists labels, up to a -1."""
    x = as_float(require_rank("multilabel_margin_loss", input, 1, 2))
    times = times_listed(target, x)
    pairs = Tensor(times[..., None] * (times == 0)[..., None, :], x.dtype)
    shortfalls = (1 - (x[..., None] - x[..., None, :])).clamp(min=0)
    return reduced(WHERE(pairs == 0, 0, shortfalls * pairs).sum((-2, -1)) / x.shape[-1], reduction)
