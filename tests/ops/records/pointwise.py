"""Operations on each element alone."""

from statistics import NormalDist

import numpy as np
from ops.records.kit import (
    b,
    case,
    fixed,
    i,
    j,
    odd,
    p,
    record,
    ties,
    v,
    w,
    x,
    y,
)

record("ops.abs", case(x))
record("ops.neg", case(x))
record("ops.sign", case(x))
record("ops.floor", case(x))
record("ops.ceil", case(x))
record("ops.trunc", case(x))
record("ops.exp", case(x))
record("ops.expm1", case(x))
record("ops.log", case(p))
record("ops.log1p", case(p))
record("ops.sqrt", case(p), case(j))
record("ops.sin", case(x), case(j), like=np.sin)
record("ops.cos", case(x), like=np.cos)
record("ops.tan", case(p))
record("ops.asin", case(p))
record("ops.acos", case(p))
record("ops.atan", case(x))
record("ops.sinh", case(x))
record("ops.cosh", case(x))
record("ops.tanh", case(x), like=np.tanh)
record("ops.asinh", case(x))
record("ops.acosh", case(p + 1))
record("ops.atanh", case(p))
record("ops.erf", case(x))
record("ops.erfc", case(x))
record("ops.erfinv", case(p), like=np.vectorize(lambda y: NormalDist().inv_cdf((y + 1) / 2) / 2**0.5, ["f4"]))
record("ops.isnan", case(fixed(odd)), like=np.isnan)
record("ops.isinf", case(fixed(odd)), like=np.isinf)
record("ops.isfinite", case(fixed(x * np.inf)))
record("ops.invert", case(i), case(b), like=np.invert)
record("ops.logical_not", case(b).via("numpy.logical_not"))
record("ops.mul", case(i, x), case(x, v).via("numpy.multiply"))
record("ops.true_divide", case(x, w), case(i, j), like=np.true_divide)
record("ops.floor_divide", case(i, j))
record("ops.remainder", case(i, j), case(i, j).via("ops.FloorMod"), case(i, j).via("numpy.mod"))
record("ops.fmod", case(x, w).value_only(), case(i, j).via("ops.Mod"), case(x, w).via("mint.fmod"))
record("ops.maximum", case(x, v))
record("ops.minimum", case(x, 0.5))
record("ops.logaddexp", case(x, y))
record("ops.atan2", case(x, y), case(x, y).via("numpy.arctan2"))
record("ops.less", case(x, v), case(i, 2), like=np.less)
record("ops.less_equal", case(x, v), case(i, 2), like=np.less_equal)
record("ops.greater", case(x, v), case(i, 2), like=np.greater)
record("ops.greater_equal", case(x, v), case(i, 2), like=np.greater_equal)
record("ops.equal", case(i, j), case(i, 2), like=np.equal)
record("ops.not_equal", case(i, j), case(i, 2), like=np.not_equal)
record("ops.logical_and", case(b, y > 0), like=np.logical_and)
record("ops.logical_or", case(b, y > 0), like=np.logical_or)
record("ops.bitwise_and", case(i, j))
record("ops.bitwise_or", case(i, j), like=np.bitwise_or)
record("ops.bitwise_xor", case(i, j), like=np.bitwise_xor)
record("ops.bitwise_left_shift", case(j, j))
record("ops.bitwise_right_shift", case(i, j), like=np.right_shift)
record("ops.add", case(x, v), case(x, y, alpha=2).via("mint.add"), case(x, v).via("numpy.add"))
record("ops.sub", case(2, x), case(x, v).via("numpy.subtract"))
record("ops.div", case(i, j), case(i, j, rounding_mode="floor"), case(i, j, rounding_mode="trunc"))
record("ops.truncate_div", case(i, j), case(x * 3, w), like=lambda x, y: np.trunc(x / y))
record("ops.pow", case(p, x), case(p, 2).via("numpy.power"))
record("ops.float_power", case(p, x), like=np.float_power)
record("ops.square", case(x))
record(
    "ops.round", case(x).value_only(), case(x, decimals=1).via("mint.round"), case(x, 1).via("numpy.around")
)
record("ops.positive", case(x), like=np.positive)
record("ops.reciprocal", case(x))
record("ops.rsqrt", case(p))
record("ops.frac", case(x))
record("ops.exp2", case(x))
record("ops.log2", case(p))
record("ops.log10", case(p))
record("ops.logaddexp2", case(x, y))
record("ops.logit", case(p))
record("ops.deg2rad", case(x))
record("ops.rad2deg", case(x))
record("ops.sinc", case(x))
record("ops.hypot", case(x, y))
record("ops.xlogy", case(x, p))
record("ops.xdivy", case(x, p))
record("ops.signbit", case(x))
record("ops.copysign", case(x, y))
record("ops.heaviside", case(ties, ties + 2).value_only().rough())
record("ops.fmax", case(x, y))
record("ops.fmin", case(x, y), case(fixed(odd), fixed(odd[::-1])), like=np.fmin)
record("ops.lerp", case(x, y, 0.3))
record("ops.addcmul", case(x, y, p, fixed(2.0)))
record("ops.addcdiv", case(x, y, p, fixed(2.0)))
record("ops.addn", case([x, y, x]))
record("ops.clamp", case(x, -1, 1), case(ties, 1, 3).rough(), case(i, 0.5, 2))
record(
    "ops.nan_to_num",
    case(fixed(x * np.inf), 0.0, 5.0, -5.0),
    case(fixed(odd), nan=2.0).via("numpy.nan_to_num"),
)
record("ops.isposinf", case(fixed(odd)), like=np.isposinf)
record("ops.isneginf", case(fixed(odd)), like=np.isneginf)
record("ops.isclose", case(x, x + 1e-07))
record("ops.approximate_equal", case(x, y, 0.5), like=lambda x, y, tolerance: abs(x - y) < tolerance)
record("ops.logical_xor", case(b, x > 0))
record("ops.where", case(b, x, v), case(b, 1, 0))
record("ops.masked_fill", case(x, b, 2.0))
record("ops.cast", case(x * 3, np.dtype("int32")), case(x, np.dtype("float32")))
record("ops.type_as", case(x * 3, i), like=lambda x, other: x.astype(other.dtype))
