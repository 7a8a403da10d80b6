"""Special functions, and those of whole numbers. The kernels are SciPy's and NumPy's, and the rules ours."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from msnb.core.data import Array
from msnb.core.record import NO_GRADIENT, Op, Trait
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.ir.dtypes import FLOATS, INTEGERS
from msnb.primitives.elementwise import (
    ABS,
    EXP,
    ISINF,
    LOG,
    LOG1P,
    MINIMUM,
    SIGN,
    SQRT,
    STOP_GRADIENT,
    WHERE,
    elementwise,
)

Rule = Callable[..., Any]


def _kernel(compute: Callable[..., Any]) -> Callable[..., Array]:
    """From `compute(scipy.special, *operands)`, in float64. SciPy is imported late, since that is slow."""

    def kernel(*operands: Array, **attrs: Any) -> Array:
        from scipy import special

        result = compute(special, *(np.asarray(each, np.float64) for each in operands), **attrs)
        return np.asarray(result).astype(operands[0].dtype)

    return kernel


def _times(slope: Rule) -> Rule:
    """The rule for an operand, from `slope(*operands)`. That is found in float64, since its terms cancel."""

    def rule(g: Tensor, out: Tensor, *operands: Tensor, **attrs: Any) -> Any:
        return Tensor(g * slope(*(Tensor(each, dtypes.float64) for each in operands), **attrs), out.dtype)

    return rule


def _by_differences(function: Callable[[Tensor], Any], at: Tensor, reach: Tensor) -> Any:
    """A derivative that has no closed form, to about ten digits, by central differences of order 8.

    `reach` is about how far the argument can move before the function changes its character.
    """
    step = STOP_GRADIENT(reach) / 64
    weights = 4 / 5, -1 / 5, 4 / 105, -1 / 280
    rises = (w * (function(at + n * step) - function(at - n * step)) for n, w in enumerate(weights, 1))
    return sum(rises) / step


def _digits(x: Tensor) -> Any:
    """How steeply `x ** a` changes with `a`. At 0 and infinity it does not change at all."""
    return ABS(LOG(WHERE((x == 0) | ISINF(x), 1, x)))


def _log_of_power(exponent: Tensor, logarithm: Callable[[Tensor], Any], x: Tensor, zero_at: int) -> Any:
    """`exponent * logarithm(x)`, which is 0 for 0 ** 0."""
    return exponent * logarithm(WHERE((exponent == 0) & (x == zero_at), 0.5, x))


# The gamma function and its kin

LGAMMA = elementwise(
    "lgamma", _kernel(lambda s, x: s.gammaln(x)), lambda g, out, x: g * POLYGAMMA(x, n=0), takes=FLOATS
)
POLYGAMMA: Op = elementwise(
    "polygamma",
    _kernel(lambda s, x, n: s.polygamma(n, x) if n else s.psi(x)),
    lambda g, out, x, n: g * POLYGAMMA(x, n=n + 1),
    takes=FLOATS,
)
ZETA: Op = elementwise(
    "zeta",
    _kernel(lambda s, x, q: s.zeta(x, q)),
    _times(lambda x, q: _by_differences(lambda x: ZETA(x, q), x, MINIMUM(x - 1, 1 / (1 + _digits(q))))),
    lambda g, out, x, q: -g * x * ZETA(x + 1, q),
    takes=FLOATS,
)


def _gamma_density(a: Tensor, x: Tensor) -> Any:
    finite = WHERE(ISINF(x), 1, x)
    return WHERE(ISINF(x), 0, EXP(_log_of_power(a - 1, LOG, finite, 0) - finite - LGAMMA(a)))


def _gamma_slope(a: Tensor, x: Tensor) -> Any:
    """Of the lower tail, by `a`. It is taken from the smaller tail, which has the digits."""

    def tail(shape: Tensor) -> Any:
        return WHERE(x < a, IGAMMA(shape, x, upper=False), -IGAMMA(shape, x, upper=True))

    return _by_differences(tail, a, MINIMUM(a, SQRT(a) / (1 + _digits(x / a) * SQRT(a))))


# The share of the gamma distribution of shape `a` that lies below `x`; or with `upper`, above it.
IGAMMA: Op = elementwise(
    "igamma",
    _kernel(lambda s, a, x, upper: (s.gammaincc if upper else s.gammainc)(a, x)),
    _times(lambda a, x, upper: _gamma_slope(a, x) * (-1 if upper else 1)),
    _times(lambda a, x, upper: _gamma_density(a, x) * (-1 if upper else 1)),
    takes=FLOATS,
)


def _quantile_slope(a: Tensor, share: Tensor) -> Any:
    x = GAMMA_QUANTILE(a, share)
    inside = WHERE(x == 0, 1, x)
    return WHERE(x == 0, 0, -_gamma_slope(a, inside) / _gamma_density(a, inside))


# The quantile functions turn an even draw into one from their distribution, which then has a gradient.
NORMAL_QUANTILE = elementwise(
    "normal_quantile",
    _kernel(lambda s, share: s.ndtri(share)),
    lambda g, out, share: g * math.sqrt(2 * math.pi) * EXP(out * out / 2),
    takes=FLOATS,
)
GAMMA_QUANTILE: Op = elementwise(
    "gamma_quantile",
    _kernel(lambda s, a, share: s.gammaincinv(a, share)),
    _times(_quantile_slope),
    _times(lambda a, share: 1 / _gamma_density(a, GAMMA_QUANTILE(a, share))),
    takes=FLOATS,
)


def _poisson_quantile(special: Any, rate: Array, share: Array) -> Any:
    """The least count whose cumulative probability exceeds `share`, by bisection."""
    reach = 10 * np.sqrt(rate) + 30  # further from the rate, the tails are below float64's rounding
    low, high = np.floor(np.maximum(rate - reach, 0)) - 1, np.ceil(rate + reach)
    for _ in range(int(np.max(np.nan_to_num(high - low, posinf=0), initial=1)).bit_length()):
        middle = np.ceil((low + high) / 2)
        is_enough = special.pdtr(middle, rate) > share
        low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
    return high


POISSON_QUANTILE = elementwise("poisson_quantile", _kernel(_poisson_quantile), NO_GRADIENT, takes=FLOATS)


def _beta_density(a: Tensor, b: Tensor, x: Tensor) -> Any:
    powers = _log_of_power(a - 1, LOG, x, 0) + _log_of_power(b - 1, lambda x: LOG1P(-x), x, 1)
    return EXP(powers + LGAMMA(a + b) - LGAMMA(a) - LGAMMA(b))


def _beta_slope(a: Tensor, b: Tensor, x: Tensor) -> Any:
    def tail(shape: Tensor) -> Any:
        return WHERE(x * (a + b) < a, BETAINC(shape, b, x), -BETAINC(b, shape, 1 - x))

    return _by_differences(tail, a, MINIMUM(a, 1 / (1 + _digits(x))))


BETAINC: Op = elementwise(
    "betainc",
    _kernel(lambda s, a, b, x: s.betainc(a, b, x)),
    _times(_beta_slope),
    _times(lambda a, b, x: -_beta_slope(b, a, 1 - x)),
    _times(_beta_density),
    takes=FLOATS,
)

# Bessel functions. The derivative of each is made of those of the orders beside it, so all orders are here.


def _bessel(special: Any, x: Array, kind: str, order: int) -> Any:
    """`kind` is "j", "y", "i" or "k"; or "ie" or "ke", from which the exponential trend is divided out."""
    letter, scaled = kind[0], kind[1:]
    if order in (0, 1):  # these kernels are quicker, and reach further
        return getattr(special, f"{letter}{order}{scaled}")(x)
    return getattr(special, f"{letter}v{scaled}")(order, x)


def _bessel_slope(x: Tensor, kind: str, order: int) -> Any:
    above = BESSEL(x, kind=kind, order=order + 1)
    below = BESSEL(x, kind=kind, order=order - 1) if order else -above if kind in ("j", "y") else above
    if kind in ("j", "y"):
        return (below - above) / 2
    slope = (below + above) / (2 if kind[0] == "i" else -2)
    if kind in ("i", "k"):
        return slope
    return slope + BESSEL(x, kind=kind, order=order) * (-SIGN(x) if kind == "ie" else 1)


BESSEL: Op = elementwise("bessel", _kernel(_bessel), _times(_bessel_slope), takes=FLOATS)

# Roots, steps and whole numbers

CBRT = elementwise("cbrt", np.cbrt, lambda g, out, x: g / (3 * out * out), takes=FLOATS)
NEXTAFTER = elementwise("nextafter", np.nextafter, lambda g, out, x, y: g, NO_GRADIENT, takes=FLOATS)
GCD = elementwise("gcd", np.gcd, NO_GRADIENT, takes=INTEGERS, traits=Trait.COMMUTATIVE)
BIT_COUNT = elementwise(
    "bit_count",
    lambda x: np.bitwise_count(x.astype(f"uint{8 * x.itemsize}")),  # NumPy would count those of abs(x)
    NO_GRADIENT,
    takes=INTEGERS,
    gives=dtypes.uint8,
)
