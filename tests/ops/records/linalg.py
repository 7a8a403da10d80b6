"""Products and linear algebra."""

import numpy as np
from ops.records.kit import (
    TORCH,
    c,
    case,
    j,
    m,
    record,
    t,
    v,
    w,
    x,
    y,
)

record("ops.matmul", case(x, m), case(t, x), case(v, m))
record("ops.mm", case(x, m), like=np.matmul)
record("ops.bmm", case(t, t.swapaxes(1, 2)))
record("ops.mv", case(x, v), like=np.matmul)
record("ops.dense", case(x, m, v), case(t, x.T, v).via("functional.linear"))
record("ops.addmm", case(y, x, m, beta=2, alpha=3))
record("ops.addmv", case(c, x, v).via("mint.addmv"))
record("ops.baddbmm", case(m, t, t.swapaxes(1, 2), beta=0.5).via("mint.baddbmm"))
record("ops.addbmm", case(m, t, t.swapaxes(1, 2), beta=0.5, alpha=2).via("mint.addbmm"))
record("ops.tensor_dot", case(t, x, ((0, 1), (0, 1))))
record("ops.dot", case(x, t), case(v, w).via("numpy.dot"), case(t, x).via("numpy.dot"))
record("ops.inner", case(x, y))
record("ops.outer", case(v, c))
record("ops.vecdot", case(x, v), like=lambda x, y: (x * y).sum(-1))
record("ops.kron", case(x, m))
record("ops.cross", case(x, y, 1))
record("ops.trace", case(m))
record("ops.cdist", case(x, m))
record("ops.cov", case(x), case(x, fweights=j, aweights=w).ask(TORCH).value_only())
record("ops.inverse", case(m))
record("ops.matrix_solve", case(m, x.T))
record("ops.det", case(m))
record("ops.slogdet", case(m).value_only())
record("ops.logdet", case(m), like=lambda m: np.log(np.linalg.det(m)))
record("ops.matrix_power", case(m, 3))
record("ops.cholesky", case(m @ m.T).value_only().rough())
record(
    "ops.cholesky_solve",
    case(x.T, np.tril(m)),
    like=lambda rhs, factor: np.linalg.solve(factor @ factor.T, rhs),
)
record("ops.svd", case(x, compute_uv=False), case(x.T, True).known_sizes().value_only().first())
record("ops.qr", case(x.T), case(x.T, "complete").known_sizes(), like=np.linalg.qr)
record("ops.pinv", case(x).value_only(), case(m, hermitian=True).value_only())
record("ops.matrix_norm", case(t, np.inf, keepdims=True))
record("ops.norm", case(x), case(x, 1, 1), case(x, 2).value_only(), case(m, 1), case(m, "nuc").value_only())
record(
    "ops.einsum",
    case("ij,kj->ik", x, y).via("mint.einsum"),
    case("ii", m).via("mint.einsum"),
    case("ii->i", m).via("mint.einsum"),
    case("abc,cb->ba", t, x).via("mint.einsum"),
    case("...j,j", x, v).via("mint.einsum"),
    case("ij,jk,lk->li", x, m, y).via("mint.einsum"),
    case("i,j", v, c).via("mint.einsum"),
    case("a...,a...->...", t, t).via("mint.einsum"),
    case("ij,ij->i", x, y[:, :1]).via("mint.einsum").known_sizes(),
    case("bij,bkj->bik", t, t).via("mint.einsum"),
    case("iji->j", t).via("mint.einsum"),
    case("ij->", x).via("mint.einsum"),
)
