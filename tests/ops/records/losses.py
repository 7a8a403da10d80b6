"""Losses and normalisation."""

import numpy as np
from ops.records.kit import (
    c,
    case,
    fixed,
    i,
    idx,
    im,
    j,
    labels,
    p,
    q,
    record,
    t,
    v,
    w,
    x,
    y,
)


def triplet_loss(anchor, near, far, swap):
    def distance(a, b):
        return np.linalg.norm(a - b + 1e-6, axis=1)

    return np.maximum(
        1 + distance(anchor, near) - np.minimum(distance(anchor, far), distance(near, far)), 0
    ).mean()


record("ops.mse_loss", case(x, y))
record("ops.l1_loss", case(x, y, "sum"))
record("ops.huber_loss", case(x, y, delta=0.5))
record("ops.smooth_l1_loss", case(x, y))
record(
    "ops.nll_loss",
    case(x, labels.astype("i4"), reduction="none"),
    case(x, labels, fixed(j * 1.0), reduction="sum").via("functional.nll_loss"),
)
record(
    "ops.cross_entropy",
    case(x, labels.astype("i4")),
    case(x, p, w),
    case(x, labels.astype("i4"), fixed([1.0, 2, 3]), 0, label_smoothing=0.2),
    case(t, idx[:, :2]).via("functional.cross_entropy"),
    case(t, idx[:, :2], fixed(j * 1.0), ignore_index=1, label_smoothing=0.1).via("functional.cross_entropy"),
    case(x, p, label_smoothing=0.3).via("functional.cross_entropy"),
    case(v, np.array(2)).via("functional.cross_entropy"),
)
record(
    "ops.binary_cross_entropy", case(p, fixed(q.round())), case(p, q).via("functional.binary_cross_entropy")
)
record("ops.binary_cross_entropy_with_logits", case(x, fixed(p.round()), reduction="sum"))
record("ops.kl_div", case(x, fixed([[0.2, 0, 0.8]] * 2), "batchmean"))
record("ops.soft_margin_loss", case(x, fixed(np.sign(i) * 1.0)).via("functional.soft_margin_loss"))
record("ops.multilabel_soft_margin_loss", case(x, fixed(p.round())))
record("ops.margin_ranking_loss", case(x, y, fixed(np.sign(x)), 0.5))
record("ops.hinge_embedding_loss", case(x, fixed(np.sign(y))).value_only())
record("ops.cosine_similarity", case(x, y))
record("ops.cosine_embedding_loss", case(x, y, fixed(np.sign(c))))
record("ops.triplet_margin_loss", case(x, y, p, swap=True), like=triplet_loss)
record("ops.gaussian_nll_loss", case(x, y, p))
record(
    "ops.batch_norm",
    case(x, fixed(j * 0.5), fixed(j * 1.0), w, v),
    case(im, None, None, c, c * 2, True).via("functional.batch_norm"),
)
record(
    "ops.layer_norm",
    case(t, (3, 2), x.T, y.T).via("functional.layer_norm"),
    case(x, (3,)).via("functional.layer_norm"),
)
record("ops.group_norm", case(im, 2, c, c), case(im, 1).via("functional.group_norm"))
record(
    "ops.rms_norm",
    case(x, w),
    like=lambda x, gamma: (x * (scale := 1 / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6)) * gamma, scale),
)


def across_channels(x, radius, bias, alpha, beta):
    sums = np.stack(
        [(x[:, max(at - radius, 0) : at + radius + 1] ** 2).sum(1) for at in range(x.shape[1])], 1
    )
    return x / (bias + alpha * sums) ** beta


record("ops.lrn", case(im.reshape(1, 5, 4, 2), 1, 2.0, 0.5, 0.75), like=across_channels)
record("ops.NLLLoss", case(x, labels.astype("i4"), fixed(w)))
record("ops.multi_margin_loss", case(x, labels, 2, 2, fixed(w), "none"))
record("ops.MultiMarginLoss", case(x, labels, fixed(w)))

LISTS = np.array([[2, 0, -1], [1, -1, 2]], "i4")


def label_margins(x, lists, reduction="mean"):
    pairs = [[(2, 1), (0, 1)], [(1, 0), (1, 2)]]  # each label with each other class
    return np.mean([sum(max(0, 1 - row[a] + row[b]) for a, b in each) / 3 for row, each in zip(x, pairs)])


record("ops.multilabel_margin_loss", case(x, LISTS), like=label_margins)
record(
    "ops.MultilabelMarginLoss",
    case(x, LISTS),
    like=lambda x, lists: (label_margins(x, lists), np.array([[1, 0, 1], [0, 1, 0]])),
)
record(
    "ops.TripletMarginLoss",
    case(x, y, p, 1.0, swap=True),
    like=lambda x, y, p, margin, swap: triplet_loss(x, y, p, swap),
)

# The peers' gradient of a CTC loss is not the derivative: it is right only after a `log_softmax`.
SCORES, SPELLED = im.reshape(5, 2, 4) - 2, np.array([[1, 1, 3], [2, 3, 0]], "i4")
record(
    "ops.ctc_loss",
    case(SCORES, SPELLED, np.array([5, 4], "i4"), np.array([3, 2], "i4")).value_only().rough().first(),
)
record("ops.CTCLossV2", case(SCORES, SPELLED, (5, 4), (3, 2)).value_only().rough())
record("ops.ctc_greedy_decoder", case(fixed(SCORES), np.array([5, 3], "i4")).unbatched())
record(
    "ops.CTCLoss",
    case(
        fixed(SCORES), np.array([[0, 0], [0, 1], [1, 0]]), np.array([1, 1, 0], "i4"), np.array([5, 3], "i4")
    ).unbatched(),
)  # fmt: skip
record(
    "ops.LSTM",
    case(
        t, v[None, :, None], w[None, :, None], t.reshape(12, 1, 1) / 2, input_size=2,
        hidden_size=1, num_layers=1, has_bias=False, bidirectional=False, dropout=0.0,
    ).first().value_only(),
)  # fmt: skip
