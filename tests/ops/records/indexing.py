"""Picking elements out, and putting them in."""

import numpy as np
from ops.records.kit import (
    TORCH,
    b,
    c,
    case,
    fixed,
    idx,
    j,
    labels,
    m,
    record,
    state,
    t,
    v,
    x,
)

record("ops.gather", case(t, labels, 1), case(x, idx, 1, 1))
record("ops.index_select", case(x, 1, labels))
record("ops.gather_elements", case(x, 0, idx), case(x, 1, idx).via("mint.gather"))
record("ops.gather_nd", case(t, idx[:, :2]).known_sizes())
record("ops.take", case(x, idx + 2), like=np.take)
record(
    "ops.embedding",
    case(idx, m).via("functional.embedding"),
    case(idx, m, 0).via("functional.embedding").rough(),
    case(idx, m, scale_grad_by_freq=True).via("functional.embedding").rough(),
    case(idx, state(m), max_norm=3.0, norm_type=1.0).via("functional.embedding"),
)
record("ops.masked_select", case(x, b))
record("ops.nonzero", case(b), case(b, as_tuple=True).via("mint.nonzero"))
record("ops.argwhere", case(b).unbatched(), like=np.argwhere)
record("ops.narrow", case(x, 1, 1, 2))
record("ops.tensor_slice", case(t, (0, 1, 0), (1, -1, 2)).via("ops.slice").value_only())
record("ops.strided_slice", case(t, (0, 2), (2, 0), (1, -1)).value_only())
record("ops.select_scatter", case(x, v, 0, 1))
record("ops.slice_scatter", case(m, x, 0, 0, 3, 2).ask(TORCH))
record("ops.tensor_scatter_elements", case(m, idx, x, 1, "add"))
record("ops.scatter", case(m, 0, idx[:1], x[:1]))
record("ops.tensor_scatter_update", case(x, idx[:, :2], c).via("ops.TensorScatterUpdate").known_sizes())
record("ops.tensor_scatter_add", case(x, idx[:, :2], c).known_sizes())
record("ops.tensor_scatter_sub", case(x, idx[:, :2], c).known_sizes())
record("ops.scatter_nd", case(idx[:, :1], x, (3, 3)).known_sizes())
record("ops.index_fill", case(x, 1, j[:1], fixed(5.0)))
record(
    "ops.index_add",
    case(m, labels, x, 0),
    case(state(m), labels, x, 0),
    like=lambda m, rows, x, axis: m + np.stack([x[1], np.zeros(3), x[0]]),
)
record("ops.unsorted_segment_sum", case(m, j - 2, 3))
record("ops.unsorted_segment_max", case(m, j // 2, 2))
record("ops.unsorted_segment_min", case(m, j // 2, 2))
record("ops.unsorted_segment_prod", case(m, j // 2, 2))
record("ops.tril", case(m), case(m, k=-1).via("numpy.tril"))
record("ops.triu", case(x, 1))
record("ops.diagonal", case(m, 1))
record("ops.diag_embed", case(x, 1))
record("ops.diagflat", case(x, 1), like=np.diagflat)
record("ops.diag", case(v).value_only())
