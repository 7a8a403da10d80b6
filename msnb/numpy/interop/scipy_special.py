"""`scipy.special`. Its functions go by name, so that SciPy need not be imported."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from msnb import ops
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.numpy.interop.operands import FUNCTIONS, floating, instead_of_named, over, require, tensor, tensors
from msnb.ops.arguments import required
from msnb.ops.tensors.special import log_beta, log_normal_cdf, normal_cdf, scaled_erfc
from msnb.primitives.special import BESSEL, BETAINC, CBRT, NORMAL_QUANTILE

_ROOT_TWO = math.sqrt(2)


def _in_float64(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For a formula whose logarithms are large, or nearly cancel. The ufunc then rounds its result."""
    return lambda *operands: function(*(Tensor(each, dtypes.float64) for each in operands))


def _gamma_sign(x: Tensor) -> Tensor:
    return ops.where((x < 0) & (ops.floor(x) % 2 == 1), -1, ops.ones_like(x))


def _gamma(x: Tensor) -> Tensor:
    found = _gamma_sign(x) * ops.exp(ops.lgamma(x))
    return ops.where((x < 0) & (x == ops.floor(x)), math.nan, found)


def _reciprocal_gamma(x: Tensor) -> Tensor:
    """It is smooth at the poles of gamma, as the reflection formula shows."""
    low, high = ops.where(x < 0.5, x, 0), ops.where(x < 0.5, 1, x)
    nearest = ops.round(low)
    sine = ops.sin(math.pi * (low - nearest)) * (1 - 2 * (nearest % 2))
    return ops.where(x < 0.5, sine / math.pi * ops.exp(ops.lgamma(1 - low)), ops.exp(-ops.lgamma(high)))


def _beta(a: Tensor, b: Tensor) -> Tensor:
    return _gamma_sign(a) * _gamma_sign(b) * _gamma_sign(a + b) * ops.exp(log_beta(a, b))


def _binomial(n: Tensor, k: Tensor) -> Tensor:
    is_usual = (k > -1) & (n - k > -1)  # where the logarithms keep a large one from overflowing
    a, b = ops.where(is_usual, n, 1), ops.where(is_usual, k, 1)
    c, d = ops.where(is_usual, 1, n), ops.where(is_usual, 1, k)
    usual = _gamma_sign(a + 1) * ops.exp(ops.lgamma(a + 1) - ops.lgamma(b + 1) - ops.lgamma(a - b + 1))
    return ops.where(is_usual, usual, _gamma(c + 1) * _reciprocal_gamma(d + 1) * _reciprocal_gamma(c - d + 1))


def xlog1py(x: Tensor, y: Tensor) -> Tensor:
    return x * ops.log1p(ops.where((x == 0) & (y <= -1), 0, y))


def _relative_entropy(x: Tensor, y: Tensor) -> Tensor:
    return ops.where((x < 0) | (y < 0), math.inf, ops.xlogy(x, x) - ops.xlogy(x, y))


def _expm1_over(x: Tensor) -> Tensor:
    """Near 0 the quotient's derivative would cancel, so there it is a series."""
    is_small = abs(x) < 0.1
    small, large = ops.where(is_small, x, 0), ops.where(is_small, 1, x)
    series = functools.reduce(lambda rest, n: 1 + small * rest / n, range(12, 1, -1), ops.ones_like(x))
    return ops.where(is_small, series, ops.expm1(large) / large)


def _huber(delta: Tensor, r: Tensor) -> Tensor:
    return ops.where(delta < 0, math.inf, ops.where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2)))


def _bessel(kind: str, order: Any, x: Tensor) -> Tensor:
    require(isinstance(order, int | float | np.integer | np.floating) and order == int(order))
    sign = (-1) ** int(order) if order < 0 and kind in "jy" else 1
    return BESSEL(x, kind=kind, order=abs(int(order))) * sign


_KINDS = {"jv": "j", "yv": "y", "yn": "y", "iv": "i", "ive": "ie", "kv": "k", "kn": "k", "kve": "ke"}
TAKE_AN_ORDER = frozenset(_KINDS)
"""Their first operand stays a number, which has to be whole."""

SCIPY_SPECIAL: dict[str, Callable[..., Any]] = {
    "erf": ops.erf, "erfc": ops.erfc, "erfinv": ops.erfinv, "erfcx": scaled_erfc,
    "erfcinv": lambda y: NORMAL_QUANTILE(y / 2) / -_ROOT_TWO,
    "ndtr": normal_cdf, "ndtri": NORMAL_QUANTILE, "log_ndtr": log_normal_cdf,
    "expit": ops.sigmoid, "log_expit": ops.logsigmoid, "logit": ops.logit,
    "expm1": ops.expm1, "log1p": ops.log1p, "exprel": _expm1_over, "cbrt": CBRT,
    "exp2": lambda x: 2.0**x, "exp10": lambda x: 10.0**x, "xlogy": ops.xlogy, "xlog1py": xlog1py,
    "entr": lambda x: ops.where(x < 0, -math.inf, -ops.xlogy(x, x)), "huber": _huber,
    "rel_entr": _in_float64(_relative_entropy),
    "kl_div": _in_float64(lambda x, y: _relative_entropy(x, y) - x + y),
    "gamma": _in_float64(_gamma), "rgamma": _in_float64(_reciprocal_gamma), "gammasgn": _gamma_sign,
    "gammaln": ops.lgamma, "psi": ops.digamma, "gammainc": ops.igamma, "gammaincc": ops.igammac,
    "binom": _in_float64(_binomial), "beta": _in_float64(_beta), "betaln": log_beta, "betainc": BETAINC,
    **{name: getattr(ops, f"bessel_{name}") for name in "i0 i0e i1 i1e j0 j1 k0 k0e k1 k1e y0 y1".split()},
    **{name: functools.partial(_bessel, kind) for name, kind in _KINDS.items()},
}  # fmt: skip
"""The ufuncs, which offer a tensor the call as NumPy's do. The functions that follow do not."""


def _over_axes(a: Any, axis: Any) -> tuple[Tensor, tuple[int, ...]]:
    x, axes = over(floating(tensor(a))[0], axis)
    require(dtypes.is_float(x.dtype))
    return x, tuple(range(x.ndim)) if axes is None else axes


@instead_of_named("scipy.special.logsumexp")
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Tensor:
    if b is None:
        return ops.logsumexp(*_over_axes(a, axis), keepdims)
    x, weights = FUNCTIONS[np.broadcast_arrays](*floating(*tensors(a, b)))
    x, axes = _over_axes(x, axis)
    top = ops.stop_gradient(ops.amax(ops.where(weights == 0, -math.inf, x), axes, True))
    top = ops.where(ops.isfinite(top), top, 0)
    powers = ops.exp(ops.where((weights == 0) & ops.isinf(ops.exp(x - top)), 0, x - top))
    found = ops.log(ops.sum(weights * powers, axes, True)) + top
    return found if keepdims else ops.sum(found, axes)


@instead_of_named("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Tensor:
    x, axes = _over_axes(x, axis)
    return ops.log_softmax(x, *axes) if len(axes) == 1 else x - ops.logsumexp(x, axes, True)


@instead_of_named("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Tensor:
    x, axes = _over_axes(x, axis)
    return ops.softmax(x, *axes) if len(axes) == 1 else ops.exp(log_softmax(x, axes))


instead_of_named("scipy.special.softplus")(lambda x: ops.logaddexp(*floating(0.0, tensor(x))))
instead_of_named("scipy.special.polygamma")(lambda n, x: ops.polygamma(n, *floating(tensor(x))))
instead_of_named("scipy.special.multigammaln")(lambda a, d: ops.mvlgamma(floating(tensor(a))[0], d))


@instead_of_named("scipy.special.zeta")
def zeta(x: Any, q: Any = None) -> Tensor:
    """Without `q` it is Riemann's, which SciPy continues below 1, where Hurwitz's sum has no value."""
    x, start = floating(x, 1.0 if q is None else q)
    if q is None:
        x = required(x, ~(x < 1), "msnb has Riemann's zeta function only from 1 on")
    return ops.zeta(x, start)
