"""Special functions, windows, statistics and distances."""

import numpy as np
from ops.records.kit import (
    TORCH,
    b,
    case,
    fixed,
    i,
    idx,
    j,
    labels,
    m,
    p,
    q,
    record,
    scipys,
    t,
    ties,
    v,
    value,
    w,
    x,
    y,
)

for name in "i0 i0e i1 i1e j0 j1".split():
    record(f"ops.bessel_{name}", case(x), like=scipys(name))
for name in "k0 k0e k1 k1e y0 y1".split():
    record(f"ops.bessel_{name}", case(w), like=scipys(name))
record("ops.i0", case(x), like=np.i0)
record("ops.lgamma", case(x), like=scipys("gammaln"))
record("ops.digamma", case(w), like=scipys("psi"))
record("ops.polygamma", case(2, w), like=scipys("polygamma"))
record("ops.mvlgamma", case(w + 1, 3), like=scipys("multigammaln"))
record("ops.igamma", case(w, p * 3), like=scipys("gammainc"))
record("ops.igammac", case(w, p * 3), like=scipys("gammaincc"))
record("ops.zeta", case(w + 1, p + 1), like=scipys("zeta"))
record("ops.Betainc", case(w, p * 3, q), like=scipys("betainc"))
record("ops.Logit", case(p), case(p, eps=0.3))
record("numpy.cbrt", case(x))
record("ops.ldexp", case(x, j), like=np.ldexp)
record("ops.nextafter", case(x, fixed(y)), like=np.nextafter)
record("ops.eps", value(x))
record("ops.gcd", case(i * 6, j * 4), like=np.gcd)
record("ops.lcm", case(i, j - 1), like=np.lcm)
record("ops.population_count", case(i))
record("ops.CompareAndBitpack", case(fixed(np.resize(x, (2, 8))), fixed(0.5)))
record(
    "ops.bartlett_window",
    case(4),
    case(1, False),
    like=lambda n, periodic=True: np.bartlett(n + periodic)[:n],
)
record("ops.blackman_window", case(4), like=lambda n: np.blackman(n + 1)[:n])
record("ops.hamming_window", case(4), case(1).ask(TORCH), case(4, False, 0.6, 0.3))
record("ops.hann_window", case(4), case(5, False))
record("ops.kaiser_window", case(4).rough(), case(5, False, 3.0).rough())
record("ops.BartlettWindow", case(np.array(4, "i4")).unbatched())
record("ops.BlackmanWindow", case(np.array(4, "i4"), periodic=False).unbatched())
record("ops.HammingWindow", case(np.array([4], "i4")).known_sizes().unbatched())

gaps = np.where(b, np.float32(np.nan), x)
record("ops.quantile", case(x, 0.3), case(t, fixed([0.1, 1]), 1, keepdims=True), like=np.quantile)
record("ops.nanquantile", case(gaps, 0.3, 1).rough(), case(x, 0.4), like=np.nanquantile)
record("ops.Quantile", case(x, fixed([0.3]), dim=1), like=lambda x, q, dim: np.quantile(x, q, dim))
record("ops.nanmedian", case(fixed(gaps), 1).ask(TORCH), case(x, 0).ask(TORCH))
record("ops.Median", value(x, axis=1), value(x, global_median=True))
record("ops.NthElement", case(x, 0, reverse=True), like=lambda x, n, reverse: x.max(1))
record("ops.intopk", case(fixed(x), labels.astype("i4"), 2))
record("ops.histc", case(fixed(x), 3), case(fixed(ties), 4, 1.0, 3.0))
record(
    "ops.HistogramFixedWidth",
    case(fixed([-1, 0, 1.5, 2, 5]), fixed([0, 5]), nbins=5),
    like=lambda *_, nbins: [np.array([2, 1, 1, 0, 1])],
)
record("ops.Bincount", value(j, np.array(3, "i4"), v))
record(
    "ops.ConfusionMatrix",
    case(j - 1, j // 2, num_classes=3),
    like=lambda a, b, **_: np.eye(3)[a].T @ np.eye(3)[b],
)
record("ops.EqualCount", case(i, abs(i)))
record("ops.CountNonZero", case(idx, dims=[1]), like=lambda x, dims: np.count_nonzero(x, 1))
record("ops.ReduceStd", value(x, axis=1))
record("ops.SquareSumAll", case(x, y))
record(
    "ops.logcumsumexp",
    case(x * 60, 1),
    case(fixed([-np.inf, 1, -np.inf, np.inf, 2]), 0),
    like=np.logaddexp.accumulate,
)
record(
    "ops.CumulativeLogsumexp",
    case(v, 0, reverse=True),
    like=lambda x, axis, reverse: np.logaddexp.accumulate(x[::-1])[::-1],
)
record("ops.dist", case(x, y, 3).ask(TORCH))
record("ops.pdist", case(m, 3.0).ask(TORCH))
record("ops.renorm", case(t, 2, 1, 2.0).ask(TORCH))
record("ops.Renorm", value(x, p=1, dim=0, maxnorm=2.0))
record("ops.LpNorm", value(t, axis=[0, 1], p=3))
record(
    "ops.EuclideanNorm",
    case(x, (1,), keep_dims=True),
    like=lambda x, axes, **_: np.linalg.norm(x, 2, 1, True),
)
