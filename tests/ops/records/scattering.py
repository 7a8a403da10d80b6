"""Scattering into a copy, segments, diagonals and positions."""

import numpy as np
from ops.records.kit import (
    TORCH,
    b,
    c,
    case,
    fixed,
    i,
    idx,
    j,
    labels,
    m,
    odd,
    p,
    record,
    same,
    state,
    t,
    ties,
    v,
    value,
    w,
    x,
    y,
)

places, rows = np.array([[0, 1], [1, 2], [0, 1]], "i4"), np.array([0, 0, 2], "i4")


def at_places(ufunc):
    def like(x, places, updates):
        ufunc.at(x, tuple(places.T), updates)
        return x

    return like


record("ops.tensor_scatter_mul", case(x, places, w).known_sizes(), like=at_places(np.multiply))
record("ops.tensor_scatter_div", case(x, places, w).known_sizes(), like=at_places(np.divide))
record("ops.tensor_scatter_max", case(x, places, v).known_sizes(), like=at_places(np.maximum))
record("ops.tensor_scatter_min", case(x, places, v).known_sizes(), like=at_places(np.minimum))
record(
    "Tensor.scatter_",
    value(fixed(m), 0, idx[:1], fixed(x)).ask(TORCH),
    value(fixed(m), 0, idx, fixed(x), reduce="multiply").ask(TORCH),
    value(fixed(m), 1, idx, value=2.0, reduce="add").ask(TORCH),
)
record("ops.ScatterAddWithAxis", value(m, idx, x, axis=0))
record("ops.IndexPut", value(m, c, [labels, labels], accumulate=1))
record("Tensor.index_add_", case(fixed(m), 0, labels, fixed(x), alpha=2).ask(TORCH))
record(
    "Tensor.index_add", case(m, 0, labels, x, alpha=2).ask(TORCH), value(m, labels.astype("i4"), x, axis=0)
)
record("Tensor.index_copy_", case(fixed(m), 0, labels, fixed(x)).ask(TORCH))
record("Tensor.put_", case(fixed(m), labels * 3, fixed(c), True).ask(TORCH))
record("Tensor.masked_scatter", case(x, b, m).ask(TORCH))
record("ops.inplace_add", value(m, x, (2, 0)))
record("ops.inplace_sub", value(m, x[:1], 1))
record("ops.inplace_update", value(m, x, (2, 0)))
record("ops.InplaceUpdateV2", value(m, labels.astype("i4"), x))
record("ops.inplace_index_add", case(state(m), labels.astype("i4"), x, 0))
for name in "Sum Mean Max Min Prod".split():
    record(f"ops.Segment{name}", value(m, rows))
record("ops.sparse_segment_mean", value(x, np.array([1, 0, 1], "i4"), rows))
record("Tensor.choose", case(idx, [x, y]).via("numpy.choose"))
record("ops.reverse_sequence", case(t, np.array([3, 2], "i4"), 1))
record("ops.UnravelIndex", case(j, np.array([2, 2], "i4")).known_sizes())
record("ops.cartesian_prod", case(v, c).ask(TORCH))
record("ops.combinations", case(v).ask(TORCH).known_sizes(), case(c, 3, True).ask(TORCH).known_sizes())
record("ops.DataFormatDimMap", case(j), like=lambda axes: np.array([0, 2, 3, 1])[axes])
record("ops.DataFormatVecPermute", case(np.arange(4, dtype="i4")))

wide, band = np.resize(t, (3, 4)), np.array([[0, 9, 1], [6, 5, 8], [1, 2, 3], [4, 5, 0]], "f4")


def ints(*numbers):
    return np.array(numbers[0] if len(numbers) == 1 else numbers, "i4")


record("ops.DiagPart", case(m), like=np.diag)
record("ops.diagonal_scatter", case(m, c, 1).ask(TORCH))
record("Tensor.fill_diagonal", value(np.resize(x, (5, 2)), 9.0, True))
record("ops.block_diag", case(x, c).ask(TORCH))
record("ops.tril_indices", case(3, 4, 1))
record("ops.triu_indices", case(3, 4, 1))
record("ops.TrilIndices", case(row=3, col=2))
record("ops.TriuIndices", case(row=3, col=2, offset=-1))
record("ops.matrix_band_part", case(wide, 1, -1), like=lambda x, *_: np.triu(x, -1))
record(
    "ops.matrix_diag_part",
    case(wide, (-1, 2), 9.0),
    like=lambda x, *_: np.array([[9, *np.diag(x, 2)], np.diag(x, 1), np.diag(x), [*np.diag(x, -1), 9]]),
)
record(
    "ops.matrix_set_diag",
    case(wide, band, (-1, 2)),
    like=lambda x, *_: np.array([[1, 6, 9, x[0, 3]], [4, 2, 5, 1], [x[2, 0], 5, 3, 8]]),
)
record("ops.matrix_diag", case(v, 1), like=np.diag)
record("ops.TridiagonalMatMul", value(x[:1], y[:1], p[:1], m))

record("ops.range", case(1, 6, 2).via("ops.Range"), case(ints(1), ints(9), ints(3)).unbatched())
record("ops.LogSpace", case(fixed(0), fixed(2), steps=3))
record("ops.RaggedRange", case(j, j * 2 - 1, j[::-1], Tsplits=np.dtype("i8")).unbatched())
record("ops.padding", case(x[:, :1], 3), like=lambda x, size: np.pad(x, ((0, 0), (0, 2))))
record("ops.SearchSorted", case(fixed(np.sort(v)), fixed(x), right=True))
record("ops.LowerBound", case(np.sort(i), i))
record("ops.UpperBound", case(np.sort(i), i))
record("ops.Bucketize", case(i, boundaries=[1.0, 3.0, 5.0]))
record("ops.ListDiff", case(j, j[:1]).unbatched())
record("ops.ParallelConcat", case((x[:1], y[:1])), like=np.concatenate)
record(
    "ops.SplitV",
    case(x, size_splits=[1, -1], split_dim=1, num_split=2),
    like=lambda x, **_: np.split(x, [1], 1),
)
record("ops.IdentityN", case([x, v]), like=same)
record("ops.CheckNumerics", case(x), like=same)
record(
    "ops.FloatStatus", case(fixed(odd)), case(fixed(x)), like=lambda x: np.array([1 - np.isfinite(x).all()])
)
record(
    "ops.unique_with_pad",
    case(ties.astype("i4"), 7).unbatched(),
    like=lambda *_: (np.array([3, 1, 0, 7, 7, 7]), np.array([0, 1, 0, 2, 1, 1])),
)
