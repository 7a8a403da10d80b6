"""Metrics: `clear` one, `update` it with each batch, and `eval` it. They compute in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from msnb.core.data import Array
from msnb.nn.arguments import count, flag, number, one_of
from msnb.primitives import OPS

__all__ = [
    "F1", "MAE", "MSE", "Accuracy", "Fbeta", "Loss", "Metric", "Precision", "Recall",
    "Top1CategoricalAccuracy", "Top5CategoricalAccuracy", "TopKCategoricalAccuracy", "get_metric_fn",
]  # fmt: skip


class Metric:
    """Subclass this, and define `clear`, `update` and `eval`."""

    indexes: Sequence[int] | None = None

    def clear(self) -> None:
        """Forget the batches so far."""
        raise NotImplementedError(f"{type(self).__name__} defines no `clear`")

    def update(self, *inputs: ArrayLike) -> None:
        """Take in one batch: for most metrics, its predictions and its labels."""
        raise NotImplementedError(f"{type(self).__name__} defines no `update`")

    def eval(self) -> Any:
        """The figure for all the batches since `clear`."""
        raise NotImplementedError(f"{type(self).__name__} defines no `eval`")

    def __call__(self, *inputs: ArrayLike) -> Any:
        self.clear()
        self.update(*inputs)
        return self.eval()

    def set_indexes(self, indexes: Sequence[int]) -> Self:
        """Have `update` use only its inputs at these positions, in this order."""
        self.indexes = indexes
        return self

    def _convert_data(self, data: Any) -> Array:
        return np.array(data)


class _Totals(Metric):
    """A metric that follows from sums over the batches."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._totals: list[Any] = []

    def update(self, *inputs: ArrayLike) -> None:
        chosen = inputs if self.indexes is None else [inputs[index] for index in self.indexes]
        sums = self._sums(*map(np.asarray, chosen))
        self._totals = [a + b for a, b in zip(self._totals, sums)] if self._totals else list(sums)

    def _sums(self, *inputs: Array) -> Sequence[Any]:
        raise NotImplementedError

    def _seen(self) -> list[Any]:
        if not self._totals:
            raise RuntimeError(f"{type(self).__name__} has seen no samples: call `update` before `eval`")
        return self._totals


class _Mean(_Totals):
    def eval(self) -> float:
        total, samples = self._seen()
        return float(total / samples)


def _classes(scores: Array, labels: Array) -> Array:
    """The class of each sample, from class numbers or from one-hot labels."""
    if scores.ndim > 1 and labels.shape == scores.shape:
        return np.asarray(labels.argmax(1))
    if scores.ndim < 2 or labels.shape != (len(scores), *scores.shape[2:]):
        raise ValueError(f"scores of shape {scores.shape} do not go with labels of shape {labels.shape}")
    return np.asarray(OPS["in_range"].kernel(labels, scores.shape[1], what="label"))


class Accuracy(_Mean):
    """The share of samples whose best score is their label's or, if "multilabel", whose marks all agree."""

    def __init__(self, eval_type: str = "classification") -> None:
        super().__init__()
        self.eval_type = one_of("eval_type", eval_type, ("classification", "multilabel"))

    def _sums(self, *inputs: Array) -> Sequence[Any]:
        scores, labels = inputs
        if self.eval_type == "classification":
            right = _classes(scores, labels) == scores.argmax(1)
        elif scores.shape != labels.shape or not np.isin(inputs, (0, 1)).all():
            raise ValueError('for "multilabel", predictions and labels must be 0 or 1, and of one shape')
        else:
            right = (scores == labels).all(1)
        return right.sum(), right.size


class TopKCategoricalAccuracy(_Mean):
    """The share of samples whose label is among their `k` best scores."""

    def __init__(self, k: int) -> None:
        super().__init__()
        self.k = count("k", k)

    def _sums(self, *inputs: Array) -> Sequence[Any]:
        scores, labels = inputs
        best = np.argsort(-scores, 1, kind="stable")[:, : self.k]
        right = (best == _classes(scores, labels)[:, None]).any(1)
        return right.sum(), right.size


class Top1CategoricalAccuracy(TopKCategoricalAccuracy):
    """The share of samples whose label has their best score."""

    def __init__(self) -> None:
        super().__init__(1)


class Top5CategoricalAccuracy(TopKCategoricalAccuracy):
    """The share of samples whose label is among their five best scores."""

    def __init__(self) -> None:
        super().__init__(5)


class Loss(_Mean):
    """The mean of the batches' losses. As in MindSpore, a short last batch counts like the others."""

    def _sums(self, *inputs: Array) -> Sequence[Any]:
        [loss] = inputs
        return float(loss.mean()), 1


class _MeanError(_Mean):
    _power = 1

    def _sums(self, *inputs: Array) -> Sequence[Any]:
        predicted, true = inputs
        errors = np.abs(predicted.astype(np.float64) - true.reshape(predicted.shape))
        return (errors**self._power).sum(), len(true)


class MAE(_MeanError):
    """Each sample's sum of absolute errors, averaged over the samples."""


class MSE(_MeanError):
    """Each sample's sum of squared errors, averaged over the samples."""

    _power = 2


class _PerClass(_Totals):
    def _sums(self, *inputs: Array) -> Sequence[Any]:
        scores, labels = inputs
        classes = np.arange(scores.shape[1])
        true, chosen = (
            each.reshape(-1, 1) == classes for each in (_classes(scores, labels), scores.argmax(1))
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
        one_of("eval_type", eval_type, ["classification"])


class Precision(_ShareOfRight):
    """Of the samples put in a class, the share that belong there."""

    def _whole(self, chosen: Array, true: Array) -> Array:
        return chosen


class Recall(_ShareOfRight):
    """Of the samples that belong in a class, the share that were put there."""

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


_BY_NAME: dict[str, Callable[..., Metric]] = {
    "accuracy": Accuracy, "acc": Accuracy, "precision": Precision, "recall": Recall, "F1": F1, "loss": Loss,
    "topk": TopKCategoricalAccuracy, "top_1_accuracy": Top1CategoricalAccuracy,
    "top_5_accuracy": Top5CategoricalAccuracy, "mae": MAE, "mse": MSE,
}  # fmt: skip


def get_metric_fn(name: str, *args: Any, **kwargs: Any) -> Metric:
    """A new metric, by the name that `Model(metrics={...})` takes."""
    return _BY_NAME[one_of("name", name, _BY_NAME)](*args, **kwargs)
