"""The common distributions of `scipy.stats`. Each is a standard one, moved by `loc` and `scale`."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from msnb import ops
from msnb.core.tensor import Tensor
from msnb.numpy.interop.operands import floating, instead_of_named, tensors
from msnb.numpy.interop.scipy_special import xlog1py
from msnb.ops.tensors.solvers import triangular_solve
from msnb.ops.tensors.special import log_beta, log_normal_cdf, normal_cdf
from msnb.primitives.special import NORMAL_QUANTILE

_LOG_ROOT_TAU = math.log(math.tau) / 2


def _within(z: Tensor, is_inside: Tensor, log_density: Callable[[Tensor], Tensor]) -> Tensor:
    """Outside, the formula is not even tried, so that its gradient makes no NaN."""
    return ops.where(is_inside, log_density(ops.where(is_inside, z, 0.5)), -math.inf)


def _gamma(z: Tensor, a: Tensor) -> Tensor:
    return _within(z, z >= 0, lambda z: ops.xlogy(a - 1, z) - z - ops.lgamma(a))


def _is_a_count(k: Tensor) -> Tensor:
    return (k >= 0) & (k == ops.floor(k))


_LOG_DENSITIES: dict[str, Callable[..., Tensor]] = {
    "norm": lambda z: -z * z / 2 - _LOG_ROOT_TAU,
    "laplace": lambda z: -abs(z) - math.log(2),
    "cauchy": lambda z: -ops.log1p(z * z) - math.log(math.pi),
    "expon": lambda z: _within(z, z >= 0, ops.neg),
    "gamma": _gamma,
    "chi2": lambda z, df: _gamma(z / 2, df / 2) - math.log(2),
    "t": lambda z, df: (
        -(df + 1) / 2 * ops.log1p(z * z / df) - ops.log(df) / 2 - log_beta(df / 2, 0 * df + 0.5)
    ),
    "lognorm": lambda z, s: _within(
        z, z > 0, lambda z: -((ops.log(z) / s) ** 2) / 2 - ops.log(s * z) - _LOG_ROOT_TAU
    ),
    "beta": lambda z, a, b: _within(
        z, (z >= 0) & (z <= 1), lambda z: ops.xlogy(a - 1, z) + xlog1py(b - 1, -z) - log_beta(a, b)
    ),
    "poisson": lambda z, mu: _within(z, _is_a_count(z), lambda k: ops.xlogy(k, mu) - mu - ops.lgamma(k + 1)),
    "binom": lambda z, n, p: _within(
        z,
        _is_a_count(z) & (z <= n),
        lambda k: ops.xlogy(k, p) + xlog1py(n - k, -p) - ops.log1p(n) - log_beta(k + 1, n - k + 1),
    ),
}
"""Of the standard forms. The parameters after the first have SciPy's names."""
_DISCRETE = "poisson", "binom"


def _bound(standard: Callable[..., Tensor], x: Any, given: Any, named: Any) -> list[Tensor]:
    """`x`, the location, the scale, and the parameters of the standard form."""
    names = [*inspect.signature(standard).parameters][1:]
    values = {"loc": 0.0, "scale": 1.0, **dict(zip([*names, "loc", "scale"], given))} | named
    if values.keys() != {*names, "loc", "scale"}:
        raise TypeError(f"the distribution takes {', '.join([*names, 'loc', 'scale'])}")
    return floating(*tensors(x, *(values[name] for name in ("loc", "scale", *names))))


def _log_density(standard: Callable[..., Tensor], x: Any, *given: Any, **named: Any) -> Tensor:
    x, loc, scale, *shapes = _bound(standard, x, given, named)
    found = standard((x - loc) / scale, *shapes) - ops.log(scale)
    return functools.reduce(lambda it, shape: ops.where(shape >= 0, it, math.nan), shapes, found)


def _density(*args: Any, **named: Any) -> Tensor:
    return ops.exp(_log_density(*args, **named))


for _name, _standard in _LOG_DENSITIES.items():
    _method = "pmf" if _name in _DISCRETE else "pdf"
    instead_of_named(f"scipy.stats.{_name}.{_method}")(functools.partial(_density, _standard))
    instead_of_named(f"scipy.stats.{_name}.log{_method}")(functools.partial(_log_density, _standard))

_NORMAL: dict[str, Callable[[Tensor], Tensor]] = {
    "cdf": normal_cdf, "sf": lambda z: normal_cdf(-z),
    "logcdf": log_normal_cdf, "logsf": lambda z: log_normal_cdf(-z),
}  # fmt: skip


def _of_the_normal(name: str, x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Tensor:
    x, loc, scale = floating(*tensors(x, loc, scale))
    found = loc + scale * NORMAL_QUANTILE(x) if name == "ppf" else _NORMAL[name]((x - loc) / scale)
    return ops.where(scale > 0, found, math.nan)


for _name in (*_NORMAL, "ppf"):
    instead_of_named(f"scipy.stats.norm.{_name}")(functools.partial(_of_the_normal, _name))


@instead_of_named("scipy.stats.multivariate_normal.logpdf")
def _normal_log_density(x: Any, mean: Any = 0.0, cov: Any = 1.0) -> Tensor:
    x, mean, cov = floating(*tensors(x, mean, cov))
    size = len(cov) if cov.ndim else mean.size
    root = np.linalg.cholesky(cov if cov.ndim == 2 else cov * ops.eye(size, dtype=cov.dtype))
    offsets = (x[..., None] if size == 1 and x.ndim < 2 else x) - mean
    z = triangular_solve(offsets.reshape(-1, size).T, root, upper=False)[0]
    found = -(z * z).sum(0) / 2 - ops.log(root.diagonal()).sum() - size * _LOG_ROOT_TAU
    return Tensor(found.reshape([n for n in offsets.shape[:-1] if n != 1]))


instead_of_named("scipy.stats.multivariate_normal.pdf")(
    lambda *args, **options: ops.exp(_normal_log_density(*args, **options))
)
