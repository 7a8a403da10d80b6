"""Metrics of how alike two things are: masks, vectors and sentences."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb.core.data import Array
from msnb.nn.arguments import count, flag, number, one_of
from msnb.nn.metrics.metric import Latest, Mean, Totals, rearrange_inputs

__all__ = [
    "BleuScore", "CosineSimilarity", "Dice", "HausdorffDistance", "MeanSurfaceDistance",
    "RootMeanSquareDistance",
]  # fmt: skip


class Dice(Mean):
    """Each batch's `2 * sum(p * y) / (sum(p * p) + sum(y * y) + smooth)`, added up.

    As in MindSpore, that is divided by the number of samples, and not of batches.
    """

    def __init__(self, smooth: float = 1e-5) -> None:
        super().__init__()
        self.smooth = number("smooth", smooth, 0)

    def _sums(self, *inputs: Array) -> Sequence[Any]:
        predicted, true = (each.astype(np.float64) for each in inputs)
        if predicted.shape != true.shape:
            raise ValueError(f"the prediction has shape {predicted.shape}, but the label has {true.shape}")
        return 2 * (predicted * true).sum() / ((predicted**2 + true**2).sum() + self.smooth), len(true)


class CosineSimilarity(Latest):
    """The "cosine" or "dot" product of each pair of the latest batch's rows. `reduction` is along rows."""

    def __init__(
        self, similarity: str = "cosine", reduction: str = "none", zero_diagonal: bool = True
    ) -> None:
        super().__init__()
        self.similarity = one_of("similarity", similarity, ("cosine", "dot"))
        self.reduction = one_of("reduction", reduction, ("none", "sum", "mean"))
        self.zero_diagonal = flag("zero_diagonal", zero_diagonal)

    def eval(self) -> Array:
        [rows] = self._seen()
        if self.similarity == "cosine":
            rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        products: Array = rows @ rows.T
        if self.zero_diagonal:
            np.fill_diagonal(products, 0)
        return products if self.reduction == "none" else np.asarray(getattr(products, self.reduction)(-1))


class _Surfaces(Latest):
    """`update` takes a predicted map of labels, the true one, and the label whose outlines are compared."""

    def __init__(self, distance_metric: str) -> None:
        super().__init__()
        self.distance_metric = one_of(
            "distance_metric", distance_metric, ("euclidean", "chessboard", "taxicab")
        )

    def _distances(self, both_ways: bool) -> list[Array]:
        """From each point of the predicted outline to the nearest of the true one, and then the way back."""
        from scipy import ndimage

        predicted, true, label = self._seen()
        if predicted.shape != true.shape:
            raise ValueError(f"the prediction has shape {predicted.shape}, but the label has {true.shape}")
        masks = (np.atleast_1d(np.squeeze(each == label)) for each in (predicted, true))
        outlines = [mask & ~ndimage.binary_erosion(mask) for mask in masks]

        def between(start: Array, end: Array) -> Any:
            if not (start.any() and end.any()):
                return np.array([math.inf])
            if self.distance_metric == "euclidean":
                return ndimage.distance_transform_edt(~end)[start]
            return ndimage.distance_transform_cdt(~end, self.distance_metric)[start]

        return [between(*outlines), between(*outlines[::-1])] if both_ways else [between(*outlines)]


class HausdorffDistance(_Surfaces):
    """The farthest, or a `percentile`, that a point of one outline is from the other; `directed`, one way.

    `update` takes one predicted map of labels, the true one, and the label to outline. Only the latest
    counts. The result is the same with and without `crop`.
    """

    def __init__(
        self, distance_metric: str = "euclidean", percentile: float | None = None, directed: bool = False,
        crop: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(distance_metric)
        self.percentile = 100 if percentile is None else number("percentile", percentile, 0, 100)
        self.directed, self.crop = flag("directed", directed), flag("crop", crop)

    def eval(self) -> float:
        ways = self._distances(not self.directed)
        return max(
            math.inf if np.isinf(way[0]) else float(np.percentile(way, self.percentile)) for way in ways
        )


class _MeanDistance(_Surfaces):
    _power = 1

    def __init__(self, symmetric: bool = False, distance_metric: str = "euclidean") -> None:
        super().__init__(distance_metric)
        self.symmetric = flag("symmetric", symmetric)

    def eval(self) -> float:
        means = [np.mean(way**self._power) for way in self._distances(self.symmetric)]
        return float(np.mean(means) ** (1 / self._power))


class MeanSurfaceDistance(_MeanDistance):
    """The mean distance from the predicted outline to the true one. `update` is HausdorffDistance's."""


class RootMeanSquareDistance(_MeanDistance):
    """Like `MeanSurfaceDistance`, but the root of the mean square."""

    _power = 2


class BleuScore(Totals):
    """How many runs of up to `n_gram` words a translation shares with its references, from 0 to 1.

    `update` takes a list of sentences and, for each, a list of references. A sentence is a list of words.
    """

    def __init__(self, n_gram: int = 4, smooth: bool = False) -> None:
        super().__init__()
        self.n_gram = int(number("n_gram", count("n_gram", n_gram), 1, 4))
        self.smooth = flag("smooth", smooth)

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        sentences, references = inputs
        if len(sentences) != len(references):
            raise ValueError(f"there are {len(sentences)} sentences, but references for {len(references)}")
        for sentence, others in zip(sentences, references):
            self._add(self._of_sentence(_words(sentence), [*map(_words, others)]))

    def _of_sentence(self, sentence: list[Any], references: list[list[Any]]) -> Sequence[Any]:
        shared, runs = np.zeros((2, self.n_gram))
        for n in range(self.n_gram):
            own, allowed = _runs(sentence, n + 1), Counter[Any]()
            for reference in references:
                allowed |= _runs(reference, n + 1)
            shared[n], runs[n] = (own & allowed).total(), own.total()
        nearest = min(map(len, references), key=lambda length: abs(length - len(sentence)))
        return shared, runs, len(sentence), nearest

    def eval(self) -> float:
        shared, runs, length, expected_length = self._seen()
        if not shared.all():
            return 0.0
        precisions = (shared + self.smooth) / (runs + self.smooth)
        return math.exp(min(0, 1 - expected_length / length) + np.log(precisions).mean())


def _words(sentence: Any) -> list[Any]:
    return list(sentence.tolist() if hasattr(sentence, "tolist") else sentence)


def _runs(words: list[Any], length: int) -> Counter[Any]:
    return Counter(zip(*(words[start:] for start in range(length))))
