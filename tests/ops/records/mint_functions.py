"""The functions that only `mint` and its `functional` have."""

import numpy as np
from ops.records.kit import (
    b,
    c,
    case,
    fixed,
    i,
    idx,
    im,
    j,
    k,
    k1,
    kg,
    labels,
    m,
    p,
    record,
    seq,
    state,
    t,
    ties,
    v,
    w,
    x,
    y,
)

record("functional.leaky_relu", case(x))
record("functional.softmax", case(x, dim=0))
record("functional.log_softmax", case(x, 0))
record("functional.normalize", case(x))
record("functional.one_hot", case(labels))
record("functional.conv1d", case(seq, k1, dilation=2, padding=2))
record("functional.conv2d", case(im, k, c, padding="same"), case(im[0], kg, None, 2, 1, 1, 2))
record(
    "functional.max_pool2d",
    case(im, 3, 2, 1, return_indices=True),
    case(im, 2, ceil_mode=True, return_indices=True),
    case(im, 2, 1, dilation=2),
    case(im, 2, 2, 1, ceil_mode=True),
    case(fixed(im[0].round()), 2, 1, return_indices=True),
)
record("functional.avg_pool1d", case(seq, 2, ceil_mode=True))
record(
    "functional.avg_pool2d",
    case(im, 2),
    case(im, 3, 2, 1, True),
    case(im, 3, 2, 1, True, False),
    case(im, 2, divisor_override=3),
)
record("functional.smooth_l1_loss", case(x, y, beta=0.5))
record("functional.binary_cross_entropy_with_logits", case(x, p, fixed(j * 1.0), pos_weight=fixed(j + 0.5)))
record("functional.kl_div", case(x, y, reduction="sum", log_target=True))
record("mint.empty", case(2, 3), holds=lambda result: (result.shape, result.dtype) == ((2, 3), np.float32))
record("mint.flatten", case(t))
record("mint.select", case(t, 1, -1))
record("mint.diag", case(v, 1), case(m))
record("mint.meshgrid", case(v, c, indexing="xy"), case(v, c))
record("mint.scatter_add", case(m, 0, idx, x))
record("mint.index_add", case(m, 0, labels, x, alpha=2))
record("mint.dot", case(v, w))
record("mint.equal", case(i, i).known_sizes(), case(i, -i).known_sizes(), case(i, j).known_sizes())
record("mint.allclose", case(x, x + 1e-7), case(x, y))
record("mint.count_nonzero", case(b, 1))
record("mint.max", case(x), case(x, 1))
record("mint.min", case(x, y))
record("mint.argmin", case(x, dim=1))
record("mint.median", case(x))
record("mint.var", case(x, 1))
record("mint.std", case(x, correction=0))
record("mint.var_mean", case(x, dim=0, keepdim=True))
record("mint.std_mean", case(x, 1))
record("mint.norm", case(x, 3, 1))
record("mint.cumsum", case(i, 1))
record("mint.cumprod", case(ties, 0))
record("mint.cummin", case(i, 1))
record("mint.sort", case(x, descending=True))
record("mint.argsort", case(x, dim=0, descending=True))
record("mint.topk", case(x, 2))
record(
    "mint.unique",
    case(ties, return_inverse=True, return_counts=True).value_only().rough(),
    case(idx.T[[0, 1, 2, 0]], True, True, True, 0).known_sizes().unbatched(),
)
record("mint.bincount", case(j))
record("mint.cdist", case(x, m, 3.0))
record("mint.vdot", case(v, w))
record(
    "mint.addr_",
    case(state(x), c, v, 2, 3),
    like=lambda x, a, b, *_: 2 * x + 3 * np.outer(a, b),
    shares="operand",
)
record("mint.conv_tbc", case(np.ascontiguousarray(seq.transpose(2, 0, 1)), np.ascontiguousarray(k1.T), c, 1))
