"""The functions and constants that only `msnb.numpy` has."""

import numpy as np
from ops.records.kit import (
    MINDSPORE,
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
    t,
    ties,
    v,
    w,
    x,
    y,
)
from ops.records.random import has_shares, is_normal, is_uniform

record("numpy.bool_", value=np.dtype("bool"))
record("numpy.int_", value=np.dtype("int32"))
record("numpy.uint", value=np.dtype("uint32"))
record("numpy.float_", value=np.dtype("float32"))
record("numpy.newaxis", value=None)
record("numpy.int8", value=np.dtype("int8"))
record("numpy.int16", value=np.dtype("int16"))
record("numpy.int32", value=np.dtype("int32"))
record("numpy.int64", value=np.dtype("int64"))
record("numpy.uint8", value=np.dtype("uint8"))
record("numpy.uint16", value=np.dtype("uint16"))
record("numpy.uint32", value=np.dtype("uint32"))
record("numpy.uint64", value=np.dtype("uint64"))
record("numpy.float16", value=np.dtype("float16"))
record(
    "numpy.bfloat16",
    case(x).through(lambda dtype, x: str(x.astype(dtype).dtype) == "BFloat16").rough(),
    like=lambda x: True,
)
record("numpy.complex64", value=np.dtype("complex64"))
record("numpy.complex128", value=np.dtype("complex128"))
record("numpy.float32", value=np.dtype("float32"))
record("numpy.float64", value=np.dtype("float64"))
record("numpy.array", case([1, 2]).ask(MINDSPORE), case([[1.5]], ndmin=3).ask(MINDSPORE), shares="operand")
record("numpy.asarray", case(x), case([1, 2]), shares="operand")
record("numpy.copy", case(x))
record("numpy.full", case((2,), 1).ask(MINDSPORE))
record("numpy.zeros", case((2, 1)), like=np.zeros)
record("numpy.ones", case((2, 1)))
record("numpy.full_like", case(i, 2.5))
record("numpy.zeros_like", case(i))
record("numpy.ones_like", case(x, shape=(2,)))
record("numpy.arange", case(3).ask(MINDSPORE), case(1, 2, 0.25).ask(MINDSPORE))
record("numpy.linspace", case(0, 1, 4, False).ask(MINDSPORE), case(1, 2, 3, retstep=True))
record("numpy.logspace", case(0, 2, 3))
record("numpy.eye", case(2, 3, 1).ask(MINDSPORE))
record("numpy.identity", case(2))
record("numpy.tri", case(2, 3).ask(MINDSPORE))
record("numpy.diag", case(m, 1).ask(MINDSPORE), case(v, -1))
record("numpy.meshgrid", case(v, c, w), case(v, c, sparse=True))
record("numpy.concatenate", case((x, v), None))
record("numpy.append", case(x, y, 0))
record("numpy.split", case(ties, 3))
record("numpy.array_split", case(ties, 4))
record("numpy.flip", case(x))
record("numpy.where", case(b, x, y).ask(MINDSPORE), case(b))
record("numpy.nonzero", case(b).unbatched())
record("numpy.take_along_axis", case(x, idx[:1], 1))
record(
    "numpy.pad",
    case(x, 1),
    case(x, ((0, 1), (4, 2)), "reflect"),
    case(v, (4, 5), "symmetric"),
    case(v, 4, "wrap"),
    case(x, 1, constant_values=3),
    case(x, (1, 2), constant_values=((1, 2), (3, 4))),
    case(x, (3, 2), "linear_ramp", end_values=(5, -4)),
    case(i, 1, "mean", stat_length=2),
    case(x, 1, "maximum"),
    case(v, (5, 2), "reflect", reflect_type="odd").known_sizes(),
    case(v, (7, 2), "symmetric", reflect_type="odd").known_sizes(),
)
record("numpy.sort", case(x))
record("numpy.unique", case(x), case(ties, return_inverse=True).rough())
record("numpy.size", case(t), case(t, 1))
record("numpy.diagonal", case(t, 0, 0, 2))
record("numpy.trace", case(m, 1))
record("numpy.searchsorted", case(np.sort(v), x, "right"))
record("numpy.atleast_1d", case(np.array(2.0)))
record("numpy.atleast_2d", case(v, c))
record("numpy.atleast_3d", case(x, v))
record("numpy.pi", value=np.pi)
record("numpy.e", value=np.e)
record("numpy.inf", value=np.inf)
record("numpy.nan", value=np.nan)
record("numpy.rint", case(x))
record("numpy.clip", case(x, 0, 1).ask(MINDSPORE))
record("numpy.allclose", case(x, y))
record("numpy.array_equal", case(i, i).known_sizes())
record("numpy.sum", case(i, 0).ask(MINDSPORE))
record("numpy.prod", case(x, 1))
record("numpy.nansum", case(x, 1), case(fixed(odd[:2])))
record("numpy.nanmean", case(x, 1), case(fixed(odd[:2])))
record("numpy.mean", case(x, 0, True).ask(MINDSPORE), case(i))
record("numpy.average", case(x, 1, w), case(x, None, p), case(x, 1, w, True))
record("numpy.median", case(ties).rough(), case(x, 0, keepdims=True))
record("numpy.ptp", case(x, 1))
record("numpy.outer", case(x, c))
record("numpy.vdot", case(x, y))
record("numpy.tensordot", case(t, x.T))
record(
    "numpy.cross",
    case(x, y),
    case(x.T, y, axisa=0, axisc=0),
)
record("numpy.polyval", case(v, x).known_sizes())
record("numpy.amax", case(x, 1), case(x, 1, initial=0, where=b))
record("numpy.amin", case(x, 1), case(x, 1, initial=0, where=b))
record(
    "numpy.array_equiv",
    case(i, j).known_sizes(),
    case(j, j[None]).known_sizes(),
    case(i, labels).known_sizes(),
)
record("numpy.divmod", case(i, j))
record("numpy.multi_dot", case([c, x, m, y.T]), like=np.linalg.multi_dot)
record("numpy.geomspace", case(1, 1000, 4), case(-2, -32, 4, False))
record("numpy.asfarray", case(i), like=lambda i: i)
record("numpy.array_str", case().through(lambda f: f([1, 2]) == "[1 2]"), like=lambda: True)
record("numpy.isscalar", case(1.5), case(v))
record(
    "numpy.result_type", case(j).through(lambda f, j: str(f("i2", j, True)) == "Int32"), like=lambda j: True
)
record("numpy.promote_types", case().through(lambda f: str(f("u1", "i1")) == "Int16"), like=lambda: True)
record("numpy.broadcast_arrays", case(v, c[:, None]))
record("numpy.rollaxis", case(t, 0, 2), case(t, 2), shares="storage")
record("numpy.vsplit", case(x, 2))
record("numpy.hsplit", case(x, [1]))
record("numpy.dsplit", case(t, 2))
record("numpy.rand", case(40, 50), holds=is_uniform(0, 1))
record("numpy.randn", case(40, 50), holds=is_normal(0, 1))
record("numpy.randint", case(2, shape=(40, 50)), holds=has_shares({0: 0.5, 1: 0.5}))

record("numpy.indices", case((2, 3), sparse=True))
record("numpy.ix_", case(j, b[0]))
record("numpy.mgrid", case().through(lambda grid: grid[0:2, -1:1:3j]), like=lambda: np.mgrid[0:2, -1:1:3j])
record("numpy.ogrid", case().through(lambda grid: grid[0:2, 1:6:2]), like=lambda: np.ogrid[0:2, 1:6:2])
record("numpy.diag_indices", case(2, 3))
record("numpy.tril_indices", case(3, 1, 4))
record("numpy.triu_indices", case(3, 1))
record("numpy.tril_indices_from", case(i))
record("numpy.triu_indices_from", case(i, 1))
record("numpy.unravel_index", case(j, (2, 3)), case(j, (2, 3), "F"))
record("numpy.ravel_multi_index", case(idx, (2, 3)).known_sizes(), case((j, j), (2, 3), "wrap", "F"))
record("numpy.digitize", case(i, np.sort(j)), case(i, np.sort(j)[::-1], True))
record("numpy.isin", case(i, j), case(fixed(odd), fixed(odd[1:3]), invert=True))
record("numpy.in1d", case(i, j), like=lambda i, j: np.isin(i, j).ravel())
record("numpy.setdiff1d", case(i, j).unbatched())
record("numpy.intersect1d", case(i, j, return_indices=True).unbatched())
record("numpy.select", case([b, ~b[::-1]], [x, y], 5))
record(
    "numpy.piecewise",
    case(x).through(lambda f, x: f(x, [x > 1, x < 0], [lambda x: (x - 1) ** 0.5, 7, lambda x: -x])),
    like=lambda x: np.where(x > 1, (x - 1) ** 0.5, np.where(x < 0, 7, -x)),
)
record(
    "numpy.apply_along_axis",
    case(t).through(lambda f, t: f(lambda x: x[:, None] * x, 1, t)),
    like=lambda t: t[:, :, None] * t[:, None],
)
record(
    "numpy.apply_over_axes",
    case(t).through(lambda f, t: f(lambda x, axis: x.sum(axis), t, [0, -1])),
    like=lambda t: t.sum((0, 2), keepdims=True),
)

record("numpy.ediff1d", case(x, to_end=c, to_begin=9))
record("numpy.gradient", case(x, 2.0), case(m, np.cumsum(w), axis=1, edge_order=2))
record("numpy.unwrap", case(x * 5))
record("numpy.interp", case(x, np.sort(v), w), case(x * 2, np.sort(v), w, 7, 9))
record("numpy.convolve", case(c, v).known_sizes(), case(ties, c, "same").known_sizes())
record("numpy.correlate", case(v, c).known_sizes(), case(c, ties, "same").known_sizes())
for name in "bartlett", "blackman", "hamming", "hanning":
    record(f"numpy.{name}", case(5))
record("numpy.polyadd", case(c, v))
record("numpy.polysub", case(c, v))
record("numpy.polymul", case(c, v).known_sizes())
record("numpy.polyder", case(ties, 2))
record("numpy.polyint", case(v, 2, c).known_sizes())
record("numpy.vander", case(v, 4, True))

gaps = fixed(np.where(b, np.nan, x))
for name in "nanmax", "nanmin", "nanvar", "nanstd", "nancumsum":
    record(f"numpy.{name}", case(x, 1), case(gaps, 1))
record("numpy.cov", case(x, y), case(x, fweights=j, aweights=w))
record("numpy.corrcoef", case(m[:2]))
record("numpy.bincount", case(j).ask(MINDSPORE).unbatched(), case(j, v, 5).unbatched())
record("numpy.histogram_bin_edges", case(fixed(x), 3))
record("numpy.histogram", case(fixed(x), 3), case(i, [-7, 0, 4], weights=p, density=True))
record("numpy.histogramdd", case(fixed(x.T), (2, 3), density=True).known_sizes().unbatched())
record("numpy.histogram2d", case(fixed(v), fixed(w), 2), case(j, j, [0, 2, 3]))
