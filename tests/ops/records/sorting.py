"""Sorting, searching and cumulative operations."""

import numpy as np
from ops.records.kit import (
    TORCH,
    c,
    case,
    i,
    idx,
    j,
    record,
    ties,
    v,
    x,
    y,
)

record("ops.argsort", case(ties, descending=True), case(x, axis=0).via("numpy.argsort"))
record("ops.sort", case(ties).rough(), case(x, 0, True))
record("ops.msort", case(x), like=lambda x: np.sort(x, 0))
record("ops.topk", case(x, 2), case(x, 1, 0, False))
record("ops.top_k", case(x, 2), like=lambda x, k: (-np.sort(-x)[:, :k], np.argsort(-x)[:, :k]))
record("ops.median", case(x))
record("ops.searchsorted", case(np.sort(v), x), case(np.sort(x), y, right=True))
record("ops.bucketize", case(x, [-1.0, 0.0, 0.5]), like=lambda x, boundaries: np.searchsorted(boundaries, x))
record("ops.unique", case(ties).value_only().rough())
record(
    "ops.unique_consecutive",
    case(ties).value_only().rough(),
    case(idx[[0, 0, 1]].T, True, True, 1).ask(TORCH).unbatched(),
)
record("ops.bincount", case(j))
record("ops.cumsum", case(x, 1), case(i).via("Tensor.cumsum"), case(x).via("numpy.cumsum"))
record("ops.cumprod", case(x, 1), case(x, axis=1).via("numpy.cumprod"))
record("ops.cummax", case(ties, 0).value_only().rough(), case(ties, 0).via("mint.cummax").rough())
record("ops.cummin", case(x, 1).value_only())
record("ops.diff", case(x), case(ties, prepend=c), case(x, 2).via("numpy.diff"))
record("ops.trapz", case(x))
