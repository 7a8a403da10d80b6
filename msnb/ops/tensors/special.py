"""Special functions, and those of how a number is made up: its factors, bits and neighbours."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import math

from msnb.core import promotion
from msnb.core.promotion import common, works_in_float32
from msnb.core.tensor import Integer, Numeric, TensorLike, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import as_float, known_shape, require_rank, required, whole_numbers
from msnb.ops.declaring import operation, operator_class
from msnb.ops.tensors.creation import full_like
from msnb.primitives import Tensor, special
from msnb.primitives.elementwise import EXP, WHERE
from msnb.primitives.shapes import IOTA, RESHAPE


@operation(method=True, operator=True)
def lgamma(input: TensorLike) -> Tensor:
    """The logarithm of the size of the gamma function."""
    return special.LGAMMA(input)


@operation(method=True, operator=True)
def digamma(input: TensorLike) -> Tensor:
    """The derivative of `lgamma`."""
    return special.POLYGAMMA(input, n=0)


@operation(operator=True)
def polygamma(n: Integer, input: TensorLike) -> Tensor:
    """The `n`-th derivative of `digamma`. In compiled code, `n` must be a constant."""
    [order] = whole_numbers("n", n, 1, least=0)
    return special.POLYGAMMA(input, n=order)


@operation(method=True, operator=True, settings=("p",))
@works_in_float32
def mvlgamma(input: TensorLike, p: int) -> Tensor:
    """The logarithm of the gamma function of `p` variables. Each element must exceed (p - 1) / 2."""
    x, [p] = as_float(input), whole_numbers("p", p, 1)
    x = required(x, ~(x <= (p - 1) / 2), f"mvlgamma with p={p} needs elements above {(p - 1) / 2}")
    halves = Tensor(IOTA(p), x.dtype) / 2
    return lgamma(x[..., None] - halves).sum(-1) + p * (p - 1) / 4 * math.log(math.pi)


@operation(method=True, operator=True)
def igamma(input: TensorLike, other: TensorLike) -> Tensor:
    """The share of the gamma distribution of shape `input` that lies below `other`."""
    return special.IGAMMA(as_tensor(input), other, upper=False)


@operation(method=True, operator=True)
def igammac(input: TensorLike, other: TensorLike) -> Tensor:
    """`1 - igamma(input, other)`, which keeps its digits where that is small."""
    return special.IGAMMA(as_tensor(input), other, upper=True)


@operation(operator=True)
def zeta(input: TensorLike, other: TensorLike) -> Tensor:
    """Hurwitz's zeta function: the sum of `(k + other) ** -input` over all k from 0 on."""
    return special.ZETA(input, other)


@operator_class()
def Betainc(a: TensorLike, b: TensorLike, x: TensorLike) -> Tensor:
    """The share of the beta distribution of shapes `a` and `b` that lies below `x`."""
    return special.BETAINC(a, b, x)


@operator_class()
def Logit(x: TensorLike, *, eps: float = -1.0) -> Tensor:
    """The inverse of `Sigmoid`. The elements are first kept `eps` from 0 and 1, unless that is negative."""
    return as_tensor(x).logit(None if eps < 0 else eps)


@operation(operator="BesselJ0")
def bessel_j0(x: TensorLike) -> Tensor:
    """The Bessel function of the first kind, of order 0."""
    return special.BESSEL(x, kind="j", order=0)


@operation(operator="BesselJ1")
def bessel_j1(x: TensorLike) -> Tensor:
    """The Bessel function of the first kind, of order 1."""
    return special.BESSEL(x, kind="j", order=1)


@operation(operator="BesselY0")
def bessel_y0(x: TensorLike) -> Tensor:
    """The Bessel function of the second kind, of order 0."""
    return special.BESSEL(x, kind="y", order=0)


@operation(operator="BesselY1")
def bessel_y1(x: TensorLike) -> Tensor:
    """The Bessel function of the second kind, of order 1."""
    return special.BESSEL(x, kind="y", order=1)


@operation(operator="BesselI0")
def bessel_i0(x: TensorLike) -> Tensor:
    """The modified Bessel function of the first kind, of order 0."""
    return special.BESSEL(x, kind="i", order=0)


@operation(operator="BesselI0e")
def bessel_i0e(x: TensorLike) -> Tensor:
    """`bessel_i0(x)`, times `exp(-abs(x))`, so that it stays in range."""
    return special.BESSEL(x, kind="ie", order=0)


@operation(operator="BesselI1")
def bessel_i1(x: TensorLike) -> Tensor:
    """The modified Bessel function of the first kind, of order 1."""
    return special.BESSEL(x, kind="i", order=1)


@operation(operator="BesselI1e")
def bessel_i1e(x: TensorLike) -> Tensor:
    """`bessel_i1(x)`, times `exp(-abs(x))`, so that it stays in range."""
    return special.BESSEL(x, kind="ie", order=1)


@operation(operator="BesselK0")
def bessel_k0(x: TensorLike) -> Tensor:
    """The modified Bessel function of the second kind, of order 0."""
    return special.BESSEL(x, kind="k", order=0)


@operation(operator="BesselK0e")
def bessel_k0e(x: TensorLike) -> Tensor:
    """`bessel_k0(x)`, times `exp(x)`, so that it stays in range."""
    return special.BESSEL(x, kind="ke", order=0)


@operation(operator="BesselK1")
def bessel_k1(x: TensorLike) -> Tensor:
    """The modified Bessel function of the second kind, of order 1."""
    return special.BESSEL(x, kind="k", order=1)


@operation(operator="BesselK1e")
def bessel_k1e(x: TensorLike) -> Tensor:
    """`bessel_k1(x)`, times `exp(x)`, so that it stays in range."""
    return special.BESSEL(x, kind="ke", order=1)


@operation(method=True)
def i0(input: TensorLike) -> Tensor:
    """The modified Bessel function of the first kind, of order 0."""
    return bessel_i0(input)


# What the distributions and SciPy's functions share


def log_beta(a: Tensor, b: Tensor) -> Tensor:
    """The logarithm of the beta function. It works in float64, since its three terms nearly cancel."""
    x, y = Tensor(a, dtypes.float64), Tensor(b, dtypes.float64)
    return Tensor(lgamma(x) + lgamma(y) - lgamma(x + y), promotion.common_dtype(a, b, 0.0))


def normal_cdf(x: Tensor) -> Tensor:
    """The share of the standard normal distribution that lies below `x`."""
    return (x / -math.sqrt(2)).erfc() / 2


def scaled_erfc(x: Tensor) -> Tensor:
    """`exp(x * x) * erfc(x)`. Far out, where erfc vanishes, it is a continued fraction."""
    near, far = WHERE(x < 5, x, 0), WHERE(x < 5, 5, x)
    fraction = functools.reduce(lambda rest, n: far + n / 2 / rest, range(24, 0, -1), far)
    return WHERE(x < 5, EXP(near * near) * near.erfc(), 1 / (math.sqrt(math.pi) * fraction))


def log_normal_cdf(x: Tensor) -> Tensor:
    """The logarithm of `normal_cdf`, which keeps its digits where that rounds to 0 or to 1."""
    low, high = WHERE(x < 0, x, -1), WHERE(x < 0, 1, x)
    below = (scaled_erfc(low / -math.sqrt(2)) / 2).log() - low * low / 2
    return WHERE(x < 0, below, (-normal_cdf(-high)).log1p())


# The make-up of numbers


@operation(ops=False, ufunc=True)
def cbrt(x: TensorLike) -> Tensor:
    """The cube root of each element."""
    return special.CBRT(x)


@operation(method=True)
def ldexp(x: TensorLike, other: TensorLike) -> Tensor:
    """`x * 2 ** other`. The power alone need not fit the dtype."""
    dtype = promotion.common_dtype(as_tensor(x), other if promotion.is_number(other) else Tensor(other), 0.0)
    exponent = Tensor(other, dtypes.float64)
    half = (exponent / 2).floor()
    return Tensor(Tensor(x, dtypes.float64) * 2.0**half * 2.0 ** (exponent - half), dtype)


@operation(method=True, operator="NextAfter", overrides="nextafter")
def nextafter(input: TensorLike, other: TensorLike) -> Tensor:
    """The float next to each element, on the side towards `other`."""
    return special.NEXTAFTER(as_tensor(input), other)


@operation(operator=True)
def eps(x: TensorLike) -> Tensor:
    """A tensor like `x`, filled with the gap between 1 and the next float of its dtype."""
    x = as_tensor(x)
    if not dtypes.is_float(x.dtype):
        raise TypeError(f"eps needs a tensor of floats, not {x._tensor_type}")
    return full_like(x, nextafter(Tensor(1, x.dtype), 2) - 1)


@operation(method=True, operator=True, mint=True, ufunc=True)
def gcd(input: TensorLike, other: TensorLike) -> Tensor:
    """The greatest common divisor of each pair of integers."""
    return special.GCD(as_tensor(input), other)


@operation(method=True, operator=True, ufunc=True)
def lcm(input: TensorLike, other: TensorLike) -> Tensor:
    """The least common multiple of each pair of integers."""
    x, y = common(as_tensor(input), other)
    return abs(x) // gcd(x, y).maximum(1) * abs(y)


@operation(operator=True)
def population_count(input_x: TensorLike) -> Tensor:
    """How many bits of each integer are set, as uint8."""
    return special.BIT_COUNT(input_x)


@operator_class()
def CompareAndBitpack(x: TensorLike, threshold: Numeric) -> Tensor:
    """Whether each element exceeds the threshold: eight answers to a byte, the first in its highest bit."""
    bits = require_rank("CompareAndBitpack", x, at_least=1) > threshold
    if (known_shape(bits)[-1] or 0) % 8:
        raise ValueError(f"the last axis must have a multiple of 8 elements, not {bits.shape[-1]}")
    eights = RESHAPE(bits, *bits.shape[:-1], bits.shape[-1] // 8, 8)
    return Tensor((eights * 2 ** (7 - IOTA(8))).sum(-1), dtypes.uint8)
