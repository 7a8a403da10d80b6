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
record("numpy.meshgrid", case(v, c, w))
record("numpy.concatenate", case((x, v), None))
record("numpy.append", case(x, y, 0))
record("numpy.split", case(ties, 3))
record("numpy.array_split", case(ties, 4))
record("numpy.flip", case(x))
record("numpy.where", case(b, x, y).ask(MINDSPORE), case(b))
record("numpy.nonzero", case(b).unbatched())
record("numpy.take", case(x, j, 1, mode="wrap"))
record("numpy.take_along_axis", case(x, idx[:1], 1))
record(
    "numpy.pad",
    case(x, 1),
    case(x, ((0, 1), (4, 2)), "reflect"),
    case(v, (4, 5), "symmetric"),
    case(v, 4, "wrap"),
    case(x, 1, constant_values=3),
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
record("numpy.average", case(x, 1, w), case(x, None, p))
record("numpy.median", case(ties).rough(), case(x, 0, keepdims=True))
record("numpy.ptp", case(x, 1))
record("numpy.outer", case(x, c))
record("numpy.vdot", case(x, y))
record("numpy.tensordot", case(t, x.T))
record("numpy.cross", case(x, y))
record("numpy.polyval", case(v, x).known_sizes())
