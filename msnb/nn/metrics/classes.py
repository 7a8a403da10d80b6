"""Metrics of a classifier."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.core.data import Array
from msnb.nn.arguments import count, flag, number, one_of
from msnb.nn.metrics.metric import Mean, Totals
from msnb.primitives import OPS

__all__ = [
    "F1", "Accuracy", "Fbeta", "Perplexity", "Precision", "Recall", "Top1CategoricalAccuracy",
    "Top5CategoricalAccuracy", "TopKCategoricalAccuracy",
]  # fmt: skip


def classes_of(scores: Array, labels: Array) -> Array:
    """The class of each sample, from class numbers or from one-hot labels."""
    if scores.ndim > 1 and labels.shape == scores.shape:
        return np.asarray(labels.argmax(1))
    if scores.ndim < 2 or labels.shape != (len(scores), *scores.shape[2:]):
        raise ValueError(f"scores of shape {scores.shape} do not go with labels of shape {labels.shape}")
    return np.asarray(OPS["in_range"].kernel(labels, scores.shape[1], what="label"))


def _marks(scores: Array, labels: Array) -> tuple[Array, Array]:
    """For "multilabel": a row for each sample, with a mark for each class."""
    if scores.ndim < 2 or scores.shape != labels.shape or not np.isin([scores, labels], (0, 1)).all():
        raise ValueError('for "multilabel", predictions and labels must be 0 or 1, and of one shape')
    chosen, true = (np.moveaxis(each, 1, -1).reshape(-1, each.shape[1]) == 1 for each in (scores, labels))
    return chosen, true


class Accuracy(Mean):
    """The share of samples whose best score is their label's or, if "multilabel", whose marks all agree."""

    def __init__(self, eval_type: str = "classification") -> None:
        super().__init__()
        self.eval_type = one_of("eval_type", eval_type, ("classification", "multilabel"))

    def _sums(self, *inputs: Array) -> Sequence[Any]:
        scores, labels = inputs
        if self.eval_type == "classification":
            right = classes_of(scores, labels) == scores.argmax(1)
        else:
            right = np.equal(*_marks(scores, labels)).all(1)
        return right.sum(), right.size


class TopKCategoricalAccuracy(Mean):
    """The share of samples whose label is among their `k` best scores."""

    def __init__(self, k: int) -> None:
        super().__init__()
        self.k = count("k", k)

    def _sums(self, *inputs: Array) -> Sequence[Any]:
        scores, labels = inputs
        best = np.argsort(-scores.astype(np.float64), 1, kind="stable")[:, : self.k]
        right = (best == classes_of(scores, labels)[:, None]).any(1)
        return right.sum(), right.size


class Top1CategoricalAccuracy(TopKCategoricalAccuracy):
    """The share of samples whose label has their best score."""

    def __init__(self) -> None:
        super().__init__(1)


class Top5CategoricalAccuracy(TopKCategoricalAccuracy):
    """The share of samples whose label is among their five best scores."""

    def __init__(self) -> None:
        super().__init__(5)


class _PerClass(Totals):
    def _sums(self, *inputs: Array) -> Sequence[Any]:
        scores, labels = inputs
        classes = np.arange(scores.shape[1])
        true, chosen = (
            each.reshape(-1, 1) == classes for each in (classes_of(scores, labels), scores.argmax(1))
        )
        return (true & chosen).sum(0), chosen.sum(0), true.sum(0)

    def _whole(self, chosen: Array, true: Array) -> Array:
        """What the number of right choices is divided by."""
        raise NotImplementedError

    def eval(self, average: bool = False) -> Array | float:
        """A figure for each class, which is 0 for one that never came up; or their mean."""
        right, chosen, true = self._seen()
        whole = self._whole(chosen, true)
        figures: Array = right / np.where(whole > 0, whole, 1)
        return np.float64(figures.mean()) if flag("average", average) else figures


class _ShareOfRight(_PerClass):
    def __init__(self, eval_type: str = "classification") -> None:
        super().__init__()
        self.eval_type = one_of("eval_type", eval_type, ("classification", "multilabel"))

    def _sums(self, *inputs: Array) -> Sequence[Any]:
        if self.eval_type == "classification":
            return super()._sums(*inputs)
        chosen, true = _marks(*inputs)
        return [[each.sum(1)] for each in (true & chosen, chosen, true)]  # lists, which `+` joins

    def _seen(self) -> list[Any]:
        totals = super()._seen()
        return totals if self.eval_type == "classification" else [*map(np.concatenate, totals)]


class Precision(_ShareOfRight):
    """Of the samples put in a class, the share that belong there. "multilabel" scores each sample."""

    def _whole(self, chosen: Array, true: Array) -> Array:
        return chosen


class Recall(_ShareOfRight):
    """Of the samples that belong in a class, the share put there. "multilabel" scores each sample."""

    def _whole(self, chosen: Array, true: Array) -> Array:
        return true


class Fbeta(_PerClass):
    """The harmonic mean of precision and recall, in which recall weighs `beta ** 2` times as much."""

    def __init__(self, beta: float) -> None:
        super().__init__()
        self.beta = number("beta", beta, 0)

    def _whole(self, chosen: Array, true: Array) -> Array:
        return (self.beta**2 * true + chosen) / (1 + self.beta**2)


class F1(Fbeta):
    """The harmonic mean of precision and recall, for each class."""

    def __init__(self) -> None:
        super().__init__(1.0)


class Perplexity(Totals):
    """`exp` of the mean negative log of the probability given to each label that is not `ignore_label`."""

    def __init__(self, ignore_label: int | None = None) -> None:
        super().__init__()
        self.ignore_label = None if ignore_label is None else count("ignore_label", ignore_label, -(2**63))

    def _sums(self, *inputs: Array) -> Sequence[Any]:
        chances, labels = inputs[0].reshape(-1, inputs[0].shape[-1]), inputs[1].ravel()
        if len(chances) != len(labels):
            raise ValueError(f"probabilities of shape {inputs[0].shape} do not go with {len(labels)} labels")
        kept = labels != self.ignore_label
        chances, labels = chances[kept].astype(np.float64), labels[kept].astype(int)
        given = chances[np.arange(len(labels)), classes_of(chances, labels)]
        return -np.log(np.maximum(given, 1e-10)).sum(), len(labels)

    def eval(self) -> float:
        total, samples = self._seen()
        return float(np.exp(total / samples))
