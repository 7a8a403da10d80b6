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
