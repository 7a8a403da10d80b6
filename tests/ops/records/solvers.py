"""Solving, factoring and further products."""

import numpy as np
from ops.records.kit import (
    TORCH,
    c,
    case,
    m,
    record,
    t,
    v,
    value,
    x,
    y,
)

tall, lower = np.ascontiguousarray(x.T), np.tril(m)
packed, tau = np.linalg.qr(tall, "raw")
packed, pivots = np.ascontiguousarray(packed.T), np.array([3, 3, 3], "i4")

record("ops.addr", case(x, c, v, beta=0.5, alpha=2).ask(TORCH))
record("ops.Cross", case(x, y).known_sizes(), like=np.cross)
record("ops.batch_dot", case(t, x, (1, 1)), case(t, np.resize(y, (2, 2, 4))))
record("ops.vander", case(v, 4), like=np.vander)
record("ops.cond", case(m), case(m, 1), like=np.linalg.cond)
record("ops.NuclearNorm", case(x), like=lambda x: np.linalg.norm(x, "nuc"))
record("ops.Svd", value(m).first(), value(x, compute_uv=False))
record(
    "ops.Qr", case(tall, full_matrices=True).known_sizes(), like=lambda x, **_: np.linalg.qr(x, "complete")
)
record("Tensor.qr", case(tall), like=np.linalg.qr)
record("ops.cholesky_inverse", case(lower), like=lambda lower: np.linalg.inv(lower @ lower.T))
record("mint.triangular_solve", value(tall, m), value(tall, m, False, True, True))
record("ops.MatrixTriangularSolve", value(m, tall, adjoint=True))
record("ops.lstsq", case(tall, m), like=lambda a, b: np.linalg.lstsq(a, b)[0])
record("ops.Lstsq", case(tall, m), like=lambda a, b: np.linalg.lstsq(a, b)[0])
record(
    "ops.MatrixSolveLs",
    case(tall, m, 0.5),
    like=lambda a, b, l2: np.linalg.solve(a.T @ a + l2 * np.eye(2), a.T @ b),
)
record("ops.lu_unpack", value(m, pivots).ask(TORCH).known_sizes())
record("ops.lu_solve", value(tall, m, pivots).ask(TORCH).known_sizes())
record("ops.geqrf", value(tall).ask(TORCH).known_sizes(), value(x).ask(TORCH).known_sizes())
record("ops.orgqr", value(packed, tau).ask(TORCH).known_sizes())
record(
    "ops.ormqr",
    value(packed, tau, m).ask(TORCH).known_sizes(),
    value(packed, tau, m, False).ask(TORCH).known_sizes(),
)
