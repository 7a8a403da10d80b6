"""Metrics: `clear` one, `update` it with each batch, and `eval` it. They compute in NumPy."""

# ruff: noqa: F403, F405
from collections.abc import Callable, Collection, Mapping
from typing import Any

from msnb.nn.arguments import one_of
from msnb.nn.metrics import classes, confusion, likeness, metric, occlusion
from msnb.nn.metrics.classes import *
from msnb.nn.metrics.confusion import *
from msnb.nn.metrics.likeness import *
from msnb.nn.metrics.metric import *
from msnb.nn.metrics.occlusion import *

__all__ = ["get_metric_fn", "get_metrics", "names"]
__all__ += classes.__all__
__all__ += confusion.__all__
__all__ += likeness.__all__
__all__ += metric.__all__
__all__ += occlusion.__all__

_BY_NAME: dict[str, Callable[..., Any]] = {
    "accuracy": Accuracy, "acc": Accuracy, "precision": Precision, "recall": Recall, "F1": F1, "loss": Loss,
    "topk": TopKCategoricalAccuracy, "top_1_accuracy": Top1CategoricalAccuracy,
    "top_5_accuracy": Top5CategoricalAccuracy, "mae": MAE, "mse": MSE, "auc": auc, "roc": ROC, "dice": Dice,
    "bleu_score": BleuScore, "confusion_matrix": ConfusionMatrix, "perplexity": Perplexity,
    "confusion_matrix_metric": ConfusionMatrixMetric, "cosine_similarity": CosineSimilarity,
    "hausdorff_distance": HausdorffDistance, "mean_surface_distance": MeanSurfaceDistance,
    "occlusion_sensitivity": OcclusionSensitivity, "root_mean_square_distance": RootMeanSquareDistance,
}  # fmt: skip


def names() -> list[str]:
    """The names that `get_metric_fn` knows."""
    return sorted(_BY_NAME)


def get_metric_fn(name: str, *args: Any, **kwargs: Any) -> Metric:
    """A new metric, by the name that `Model(metrics={...})` takes."""
    made: Metric = _BY_NAME[one_of("name", name, _BY_NAME)](*args, **kwargs)
    return made


def get_metrics(metrics: Collection[str] | Mapping[str, Metric] | None) -> dict[str, Metric]:
    """Metrics by their names: new ones for a set of names, or those of a dict."""
    if isinstance(metrics, set | list | tuple):
        return {name: get_metric_fn(name) for name in sorted(metrics)}
    if metrics is None:
        return {}
    if isinstance(metrics, Mapping) and all(isinstance(each, Metric) for each in metrics.values()):
        return dict(metrics)
    raise TypeError('`metrics` must be a set of names, such as {"accuracy"}, or a dict of Metrics')
