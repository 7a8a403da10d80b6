"""Reductions, statistics and clipping."""

import numpy as np
from ops.records.kit import (
    MINDSPORE,
    b,
    case,
    i,
    j,
    record,
    t,
    ties,
    v,
    x,
)

record(
    "ops.clip_by_global_norm",
    case([x, v], 1.0),
    like=lambda both, limit: [each * limit / np.sqrt((x**2).sum() + (v**2).sum()) for each in both],
)
record("ops.clip_by_norm", case(x, 0.5, 1.0), like=lambda x, limit, order: x * limit / abs(x).sum())
record("ops.clip_by_value", case(x, 0.0, 0.5), like=np.clip)
record("ops.sum", case(x), case(i, 1), case(t, dim=(0, 1), keepdim=True).via("mint.sum"))
record("ops.prod", case(x, 1), case(ties))
record(
    "ops.mean",
    case(t, (0, 2)),
    case(j),
    case(x, axis=1, keep_dims=True).via("Tensor.mean"),
    case(x, dim=1).via("mint.mean"),
)
record("ops.all", case(b, 0))
record("ops.any", case(b), case(b, axis=0, keepdims=True).via("numpy.any"))
record("ops.count_nonzero", case(ties))
record("ops.amax", case(x, 1), case(ties), case(x, 1, initial=1.0))
record("ops.amin", case(x))
record("ops.aminmax", case(x).value_only())
record("ops.argmax", case(x), case(x, 1, True), case(x, axis=1).via("numpy.argmax"))
record("ops.argmin", case(x, 0))
record("ops.max", case(x, 1), case(ties, 0).rough(), case(x))
record("ops.min", case(x, 0, True))
record("ops.logsumexp", case(x, 1))
record("ops.var_mean", case(x, 1))
record("ops.std_mean", case(x, 1, 1, True))
record("ops.var", case(x, 1), case(x, 1, ddof=1).via("numpy.var"))
record("ops.std", case(x, 0, True), case(x).via("numpy.std").ask(MINDSPORE))
record("ops.nansum", case(x, 1))
record("ops.nanmean", case(x, 0))
record("ops.vector_norm", case(t, 3, (0, 1)))
