"""Records of metrics. The values are MindSpore 2.10's, unless a comment gives others."""

import math

import numpy as np
from records import Record

from msnb import Tensor, nn

SCORES = np.array([[0.1, 0.6, 0.3], [0.5, 0.2, 0.3], [0.2, 0.2, 0.6], [0.3, 0.4, 0.3]])
LABELS = np.array([1, 2, 2, 0])
MARKS, TRUE_MARKS = np.eye(3)[SCORES.argmax(1)], np.eye(3)[LABELS]

MASK, TRUE_MASK = np.zeros((2, 6, 7), int)
MASK[1:4, 1:5] = TRUE_MASK[2:, 3:] = TRUE_MASK[0, 0] = 1

SENTENCES = ["the cat the cat on the mat".split(), "a dog".split()]
REFERENCES = [
    ["the cat is on the mat".split(), "there is a cat on the mat".split()],
    ["a dog is here".split()],
]

FIGURES = {
    "hit rate": 2 / 3, "tnr": 0.8, "ppv": 2 / 3, "npv": 0.8, "fnr": 1 / 3, "fall out": 0.2, "fdr": 1 / 3,
    "for": 0.2, "pt": 0.3538893679, "ts": 0.5, "acc": 0.75, "ba": 11 / 15, "F1 score": 2 / 3, "mcc": 7 / 15,
    "fm": 2 / 3, "bm": 7 / 15, "mk": 7 / 15,
}  # fmt: skip


def distances(metric, *settings):
    return [metric(*each)(MASK, TRUE_MASK, 1) for each in settings]


def second_input(rearrange_inputs):
    update = rearrange_inputs(lambda self, first: setattr(self, "seen", first))
    metric = type("Own", (nn.Metric,), {"update": update})().set_indexes([1])
    metric.update("a", "b")
    return metric.seen


def occlusions(metric):
    net = nn.Dense(4, 2, Tensor([[0.1, 0.8, 0.1, 0.1], [1, 1, 1, 1]]), has_bias=False)
    return metric(n_batch=3)(net, np.float32([[0.1, 0.2, 0.3, 0.4]]), 1)


METRICS = {
    "names": Record(lambda it: (len(it()), "dice" in it()), (23, True)),
    "rearrange_inputs": Record(second_input, "b"),
    "Perplexity": Record(
        lambda it: [it()(SCORES, LABELS), it(1)(SCORES, LABELS)], [2.3570226, 0.054 ** (-1 / 3)]
    ),
    "Dice": Record(lambda it: it(1.0)(SCORES, TRUE_MARKS), 0.13595166),
    "CosineSimilarity": Record(
        lambda it: [it()(SCORES)[0, 1], *it("dot", "sum", False)(SCORES)], [0.62187434, 1.4, 1.28, 1.4, 1.34]
    ),
    "BleuScore": Record(
        lambda it: [it(*each)(SENTENCES, REFERENCES) for each in [(2,), (3, True), ()]],
        [0.59683442, 0.53604000, 0.38875142],
    ),
    "ROC": Record(
        lambda it: it()([0.1, 0.4, 0.35, 0.8, 0.4], [0, 0, 1, 1, 1]),
        [[0, 0, 0.5, 0.5, 1], [0, 1 / 3, 2 / 3, 1, 1], [1.8, 0.8, 0.4, 0.35, 0.1]],
    ),
    "auc": Record(lambda it: [it([1, 0.5, 0], [0, 1, 1]), it([1, 0, 0.5], [0, 1, 1], True)], [0.75, 0.75]),
    "ConfusionMatrix": Record(
        lambda it: it(3, "target")(SCORES, LABELS), [[0, 1, 0], [0, 1, 0], [0.5, 0, 0.5]]
    ),
    # MindSpore gives these for `skip_channel=False`, against its documentation.
    "ConfusionMatrixMetric": Record(
        lambda it: [it(True, name)(MARKS, TRUE_MARKS).item() for name in FIGURES], [*FIGURES.values()]
    ),
    "HausdorffDistance": Record(
        lambda it: distances(
            it, (), ["taxicab"], ["chessboard"], ["euclidean", 50.0], ["euclidean", None, True]
        ),
        [math.sqrt(8), 4, 2, 2, 2],
    ),
    "MeanSurfaceDistance": Record(
        lambda it: distances(it, (), [True], [False, "taxicab"]), [1.0828427, 1.299682, 1.2]
    ),
    # MindSpore leaves out the root of the first.
    "RootMeanSquareDistance": Record(lambda it: distances(it, (), [True]), [math.sqrt(1.6), 1.5165751]),
    "OcclusionSensitivity": Record(occlusions, [0.3, 0.6, 1, 0.9]),
}
