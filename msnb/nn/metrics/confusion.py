"""Metrics that count each kind of mistake: confusion matrices and the ROC curve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from msnb.core.data import Array
from msnb.nn.arguments import count, flag, number, one_of
from msnb.nn.metrics.metric import Totals
from msnb.primitives import OPS

__all__ = ["ROC", "ConfusionMatrix", "ConfusionMatrixMetric", "auc"]

_AXES_TO_NORMALIZE = {"no_norm": None, "target": 1, "prediction": 0, "all": (0, 1)}


class ConfusionMatrix(Totals):
    """How many samples of each true class, a row, were put in each class, a column.

    Predictions are scores or classes; or, for two classes, probabilities that are compared with `threshold`.
    `normalize` makes each row ("target"), each column ("prediction") or "all" add up to 1.
    """

    def __init__(self, num_classes: int, normalize: str = "no_norm", threshold: float = 0.5) -> None:
        super().__init__()
        self.num_classes, self.threshold = count("num_classes", num_classes), number("threshold", threshold)
        self.normalize = one_of("normalize", normalize, _AXES_TO_NORMALIZE)

    def _sums(self, *inputs: Array) -> Sequence[Any]:
        (chosen, labels), classes = inputs, self.num_classes
        if chosen.ndim == labels.ndim + 1:
            chosen = chosen.argmax(1)
        elif classes == 2 and np.issubdtype(chosen.dtype, np.floating):
            chosen = chosen >= self.threshold
        if chosen.shape != labels.shape or (chosen % 1).any() or (labels % 1).any():
            raise ValueError(
                f"predictions of shape {inputs[0].shape} are not classes for labels of {labels.shape}"
            )
        rows, columns = (
            OPS["in_range"].kernel(each.ravel().astype(int), classes, what="label")
            for each in (labels, chosen)
        )
        return [np.bincount(rows * classes + columns, minlength=classes**2).reshape(classes, classes)]

    def eval(self) -> Array:
        [matrix], axis = self._seen(), _AXES_TO_NORMALIZE[self.normalize]
        return np.asarray(matrix / (1 if axis is None else np.maximum(matrix.sum(axis, keepdims=True), 1)))


class _Counts(NamedTuple):
    """True and false positives and negatives. A share of nothing is NaN."""

    tp: Array
    fp: Array
    tn: Array
    fn: Array

    def share(self, part: str, rest: str) -> Any:
        return getattr(self, part) / (getattr(self, part) + getattr(self, rest))

    def informedness(self) -> Any:
        return self.share("tp", "fn") + self.share("tn", "fp") - 1

    def markedness(self) -> Any:
        return self.share("tp", "fp") + self.share("tn", "fn") - 1


_FIGURES: dict[str, Callable[[_Counts], Any]] = {
    "sensitivity recall hit_rate true_positive_rate tpr": lambda c: c.share("tp", "fn"),
    "specificity selectivity true_negative_rate tnr": lambda c: c.share("tn", "fp"),
    "precision positive_predictive_value ppv": lambda c: c.share("tp", "fp"),
    "negative_predictive_value npv": lambda c: c.share("tn", "fn"),
    "miss_rate false_negative_rate fnr": lambda c: c.share("fn", "tp"),
    "fall_out false_positive_rate fpr": lambda c: c.share("fp", "tn"),
    "false_discovery_rate fdr": lambda c: c.share("fp", "tp"),
    "false_omission_rate for": lambda c: c.share("fn", "tn"),
    "prevalence_threshold pt": lambda c: 1 / (1 + np.sqrt(c.share("tp", "fn") / c.share("fp", "tn"))),
    "threat_score critical_success_index ts csi": lambda c: c.tp / (c.tp + c.fn + c.fp),
    "accuracy acc": lambda c: (c.tp + c.tn) / sum(c),
    "balanced_accuracy ba": lambda c: (c.informedness() + 1) / 2,
    "f1_score f1": lambda c: 2 * c.tp / (2 * c.tp + c.fn + c.fp),
    "matthews_correlation_coefficient mcc": lambda c: (
        np.sign(c.markedness()) * np.sqrt(c.informedness() * c.markedness())
    ),
    "fowlkes_mallows_index fm": lambda c: np.sqrt(c.share("tp", "fp") * c.share("tp", "fn")),
    "informedness bookmaker_informedness bm": _Counts.informedness,
    "markedness deltap mk": _Counts.markedness,
}
_BY_NAME = {name: figure for names, figure in _FIGURES.items() for name in names.split()}
_DECREASES = ("none", "mean", "sum", "mean_batch", "sum_batch", "mean_channel", "sum_channel")


class ConfusionMatrixMetric(Totals):
    """A figure such as "sensitivity" or "f1 score", from marks of 0 and 1 in [samples, channels, ...].

    `skip_channel` leaves out the first channel, the background. All the counts are pooled, unless
    `calculation_method` asks for a figure for each sample and channel, which `decrease` then reduces.
    """

    def __init__(
        self, skip_channel: bool = True, metric_name: str = "sensitivity", calculation_method: bool = False,
        decrease: str = "mean",
    ) -> None:  # fmt: skip
        super().__init__()
        self.skip_channel = flag("skip_channel", skip_channel)
        self.metric_name = one_of("metric_name", metric_name.lower().replace(" ", "_"), _BY_NAME)
        self.calculation_method = flag("calculation_method", calculation_method)
        self.decrease = one_of("decrease", decrease, _DECREASES)

    def _sums(self, *inputs: Array) -> Sequence[Any]:
        marks, labels = inputs
        if marks.ndim < 2 or marks.shape != labels.shape or not np.isin(inputs, (0, 1)).all():
            raise ValueError(
                "predictions and labels must be 0 or 1, and of one shape, [samples, channels, ...]"
            )
        first = int(self.skip_channel and marks.shape[1] > 1)
        chosen, true = (each.reshape(*each.shape[:2], -1)[:, first:] == 1 for each in inputs)
        kinds = chosen & true, chosen & ~true, ~chosen & ~true, ~chosen & true
        return [[np.sum(kinds, -1, float)]]  # a list, which `+` joins

    def eval(self) -> Array:
        counts = np.concatenate(self._seen()[0], 1)
        pooled = counts if self.calculation_method else counts.sum((1, 2))[:, None]
        with np.errstate(all="ignore"):
            figures: Array = _BY_NAME[self.metric_name](_Counts(*pooled))
        if not self.calculation_method or self.decrease == "none":
            return figures
        how, _, over = self.decrease.partition("_")
        axis = {"": None, "batch": 0, "channel": 1}[over]
        total, defined = np.nansum(figures, axis), (~np.isnan(figures)).sum(axis)
        return np.atleast_1d(total if how == "sum" else total / np.maximum(defined, 1))


class ROC(Totals):
    """The false positive rates, the true positive rates, and the thresholds of score that give them.

    With one score a sample, its label is positive if it is `pos_label`, by default 1. With a score for each
    of `class_num` classes, each of the three is a list, with an array for each class.
    """

    def __init__(self, class_num: int | None = None, pos_label: int | None = None) -> None:
        super().__init__()
        self.class_num = None if class_num is None else count("class_num", class_num)
        self.pos_label = None if pos_label is None else count("pos_label", pos_label, -(2**63))

    def _sums(self, *inputs: Array) -> Sequence[Any]:
        scores, labels = inputs
        classes = scores.shape[1] if scores.ndim == labels.ndim + 1 else self.class_num or 1
        if self.class_num not in (None, classes) or scores.size not in (labels.size, labels.size * classes):
            raise ValueError(f"scores of shape {scores.shape} do not go with labels of shape {labels.shape}")
        positive = 1 if self.pos_label is None else self.pos_label
        if classes == 1:
            true = labels.reshape(-1, 1) == positive
            return [scores.reshape(-1, 1).copy()], [true]  # lists, which `+` joins
        if self.pos_label is not None and scores.shape != labels.shape:
            raise ValueError(
                "with a score for each class, each is the positive one in turn: give no `pos_label`"
            )
        if scores.shape == labels.shape:
            true = np.moveaxis(labels, 1, -1).reshape(-1, classes) == positive
        else:
            true = labels.reshape(-1, 1) == np.arange(classes)
        return [np.moveaxis(scores, 1, -1).reshape(-1, classes).copy()], [true]

    def eval(self) -> tuple[Any, ...]:
        scores, true = map(np.concatenate, self._seen())
        curves = [*map(_curve, scores.T, true.T)]
        return curves[0] if len(curves) == 1 else tuple(map(list, zip(*curves)))


def _curve(scores: Array, true: Array) -> tuple[Array, Array, Array]:
    if true.all() or not true.any():
        raise ValueError("a ROC curve needs both positive and negative samples")
    levels, places = np.unique(scores, return_inverse=True)
    false_rate, true_rate = (
        np.append(0, np.bincount(places, kind)[::-1].cumsum()) / kind.sum() for kind in (~true, true)
    )
    return false_rate, true_rate, np.append(levels[-1] + 1, levels[::-1])


def auc(x: ArrayLike, y: ArrayLike, reorder: bool = False) -> float:
    """The area under a curve, by trapezoids. `x` must rise or fall throughout, unless `reorder` sorts it."""
    x, y = np.ravel(np.asarray(x, float)), np.ravel(np.asarray(y, float))
    if len(x) != len(y) or len(x) < 2:
        raise ValueError(f"`x` and `y` need one length, of 2 or more, and have {len(x)} and {len(y)}")
    if flag("reorder", reorder):
        order = np.lexsort((y, x))
        x, y = x[order], y[order]
    steps = np.diff(x)
    if (steps < 0).any() and (steps > 0).any():
        raise ValueError("`x` both rises and falls. To sort the points, pass `reorder=True`")
    return float(np.abs(steps) @ (y[1:] + y[:-1]) / 2)
