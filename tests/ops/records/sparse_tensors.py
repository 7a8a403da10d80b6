"""The functions of sparse tensors. A case makes them from dense ones, and its answer is dense."""

import numpy as np
from ops.records.kit import (
    b,
    c,
    case,
    fixed,
    labels,
    p,
    q,
    record,
    same,
    scipys,
    v,
    value,
    x,
    y,
)

holes, others, whole = fixed(p * b), fixed(q * ~b[::-1]), fixed(x)
places = np.array([[1, 2], [0, 1], [1, 2]], "i8")
spread = np.array([[0, v[1], 0], [0, 0, v[0] + v[2]]])
starts, columns = np.array([0, 2, 3], "i4"), np.array([0, 2, 2], "i4")

ON_VALUES = {
    "acos": np.arccos, "acosh": np.arccosh, "asin": np.arcsin, "asinh": np.arcsinh, "atan": np.arctan,
    "atanh": np.arctanh, "inv": np.reciprocal, "neg": np.negative, "relu": lambda x: x.clip(0),
    "relu6": lambda x: x.clip(0, 6), "sigmoid": scipys("expit"), "softsign": lambda x: x / (1 + abs(x)),
}  # fmt: skip
for name in """abs ceil cos cosh exp expm1 floor isfinite isinf isnan log log1p round sin sinh sqrt square
tan tanh""".split():
    ON_VALUES[name] = getattr(np, name)


def on_values(function, kind, prefix):
    given = fixed([[0.5, 0, -0.25], [0, 7, 0]])
    stored = {"coo": lambda f, x: f(x.to_coo()).values, "csr": lambda f, x: f(x.to_csr()).values}[kind]
    record(f"ops.{kind}_{prefix}", case(given).through(stored), like=lambda x: function(x[x != 0]))


for name, function in ON_VALUES.items():
    on_values(function, "coo", name)
    on_values(function, "csr", name)


def densely(f, *args):
    return f(*args).to_dense()


record("Tensor.to_coo", case(holes).through(densely), like=same)
record("Tensor.to_csr", case(holes).through(densely), like=same)
record("ops.dense_to_sparse_coo", case(holes).through(lambda f, x: f(x).indices), like=np.argwhere)
record("ops.dense_to_sparse_csr", case(holes).through(lambda f, x: f(x).indptr), like=lambda x: starts)
record("ops.make_coo_tensor", case(places, v, (2, 3)).through(densely), like=lambda *_: spread)
record("ops.make_csr_tensor", case(starts, columns, p[b], (2, 3)).through(densely), like=lambda *_: p * b)
record(
    "ops.make_row_tensor",
    case(labels, x, (3, 3)).through(densely),
    like=lambda *_: np.array([x[1], 0 * v, x[0]]),
)
record("ops.coo_tensor_get_indices", case(holes).through(lambda f, x: f(x.to_coo())), like=np.argwhere)
record("ops.coo_tensor_get_values", case(holes).through(lambda f, x: f(x.to_csr())), like=lambda x: x[b])
record("ops.coo_tensor_get_dense_shape", case(holes).through(lambda f, x: f(x.to_coo())), like=np.shape)
record("ops.csr_tensor_get_indptr", case(holes).through(lambda f, x: f(x.to_csr())), like=lambda x: starts)
record("ops.csr_to_coo", case(holes).through(lambda f, x: f(x.to_csr()).indices), like=np.argwhere)
record("ops.csr_to_dense", case(holes).through(lambda f, x: f(x.to_csr())), like=same)
record("ops.coo2csr", case(np.array([0, 0, 1], "i4"), 2).unbatched(), like=lambda *_: starts)
record("ops.csr2coo", case(starts, 3).unbatched(), like=lambda *_: np.array([0, 0, 1]))
record("ops.csr_gather", case(starts, columns, x, (2, 3)).unbatched(), like=lambda *_: x[b])
record(
    "ops.coalesce",
    case(places.T, v, (2, 3)).known_sizes().unbatched(),
    like=lambda *_: (places[1:].T, spread[spread != 0], np.array([2, 3])),
)


def twice(f, rows, values):
    from msnb import RowTensor

    return f(RowTensor(rows, values, (3, 3)), RowTensor(rows[:1], values[:1], (3, 3))).to_dense()


record(
    "ops.row_tensor_add", case(labels, x).through(twice), like=lambda *_: np.array([x[1], 0 * v, 2 * x[0]])
)
record(
    "ops.coo_add",
    case(holes, others).through(lambda f, x, y: f(x.to_coo(), y.to_coo(), 0.6).to_dense()),
    like=lambda x, y: (x + y) * (x + y >= 0.6),
)
record(
    "ops.csr_add",
    case(holes, others).through(lambda f, x, y: f(x.to_csr(), y.to_csr(), 2, 3).to_dense()),
    like=lambda x, y: 2 * x + 3 * y,
)
record("ops.csr_mul", case(holes, v).through(lambda f, x, y: f(x.to_csr(), y).to_dense()), like=np.multiply)
record("ops.csr_div", case(holes, y).through(lambda f, x, y: f(x.to_csr(), y)), like=lambda x, y: (x / y)[b])
record("ops.csr_mv", case(holes, v[:, None]).through(lambda f, x, y: f(x.to_csr(), y)), like=np.matmul)
record(
    "ops.csr_reduce_sum",
    case(holes).through(lambda f, x: f(x.to_csr(), 1)),
    like=lambda x: x.sum(1, keepdims=True),
)
record(
    "ops.csr_mm",
    case(holes, y).through(lambda f, x, y: f(x.to_csr(), y, True)),
    case(holes, others).through(lambda f, x, y: f(x.to_csr(), y.to_csr(), True).to_dense()),
    like=lambda x, y: x.T @ y,
)
record(
    "ops.csr_softmax",
    case(fixed(holes * 200)).through(lambda f, x: f(x.to_csr(), x.dtype).to_dense()),
    like=lambda x: scipys("softmax")(np.where(b, x, -np.inf), 1),
)
record(
    "ops.coo_concat",
    case(holes, others).through(lambda f, x, y: f((x.to_coo(), y.to_coo()), 1).to_dense()),
    like=lambda x, y: np.hstack([x, y]),
)
record("ops.SparseToDense", case(places, v, (2, 3)).unbatched(), like=lambda *_: spread)
record("ops.SparseTensorDenseAdd", case(places, v, (2, 3), x).unbatched(), like=lambda *_: spread + x)
record(
    "ops.SparseTensorDenseMatmul",
    case(places, v, (2, 3), x, adjoint_st=True).unbatched(),
    like=lambda *_, **__: spread.T @ x,
)
record(
    "ops.SparseSlice", value(places[1:], c, np.array([2, 3]), np.array([0, 1]), np.array([1, 5])).unbatched()
)
