"""NumPy's polynomials: `np.polyfit` and its kin, which put the highest power first, and `np.polynomial`'s."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from msnb import numpy as ours
from msnb import ops
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.numpy.interop.linalg import lstsq
from msnb.numpy.interop.operands import (
    FUNCTIONS,
    OBJECTS,
    array,
    cast,
    float_arrays,
    floating,
    instead_of,
    instead_of_named,
    require,
    tensor,
)


@instead_of(np.vander)
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Tensor:
    return ours.vander(cast(x, np.promote_types(tensor(x).dtype.dtype, int)), N, increasing)


@instead_of(np.polyfit)
def polyfit(
    x: Any, y: Any, deg: int, w: Any = None, rcond: Any = None, full: bool = False, cov: Any = False
) -> Any:
    """The columns are given one length first, since powers differ so much in size."""
    x, y = (floating(tensor(each))[0] for each in (x, y))
    powers = vander(x, deg + 1)
    if w is not None:
        weights = floating(tensor(w))[0][:, None]
        powers, y = powers * weights, y * (weights[:, 0] if y.ndim == 1 else weights)
    lengths = ops.vector_norm(powers, 2, 0)
    rcond = len(x) * dtypes.finfo(x.dtype.dtype).eps if rcond is None else rcond
    scaled, residuals, rank, sizes = lstsq(columns := powers / lengths, y, float(rcond))
    found = scaled / (lengths if y.ndim == 1 else lengths[:, None])
    if full or not cov:
        return (found, residuals, rank, sizes, rcond) if full else found
    require(y.ndim == 1 and len(x) > deg + 1)
    noise = 1 if cov == "unscaled" else residuals.sum() / (len(x) - deg - 1)
    return found, noise * ops.inverse(columns.T @ columns) / ops.outer(lengths, lengths)


@instead_of(np.polyder)
def polyder(p: Any, m: int = 1) -> Any:
    require(m >= 0)
    found = array(p)
    for _ in range(m):
        found = found[:-1] * np.arange(len(found) - 1, 0, -1)
    return found


@instead_of(np.polyint)
def polyint(p: Any, m: int = 1, k: Any = 0) -> Any:
    require(m >= 0)
    found, constants = array(p), np.atleast_1d(array(k))
    require(len(constants) == 1 or len(constants) >= m)
    for step in range(m):
        found = np.append(found / np.arange(len(found), 0, -1), constants[step % len(constants)])
    return found


instead_of(np.polymul)(FUNCTIONS[np.convolve])


@instead_of(np.poly)
def poly(seq_of_zeros: Any) -> Any:
    [zeros] = float_arrays(seq_of_zeros)
    # For complex zeros, their values would decide the dtype.
    require(zeros.ndim == 1 and dtypes.is_float(zeros.dtype) and len(zeros))
    one = np.ones(1, zeros.dtype)
    return functools.reduce(lambda p, zero: np.pad(p, (0, 1)) - zero * np.pad(p, (1, 0)), zeros, one)


@instead_of(np.roots)
def roots(p: Any) -> Any:
    """The eigenvalues of the companion matrix. A leading zero, which NumPy drops, is an error."""
    [c] = float_arrays(p)
    require(c.ndim == 1 and len(c) > 1)
    return np.linalg.eigvals(np.vstack([-c[1:] / c[0], np.eye(len(c) - 2, len(c) - 1)]))


@dataclass(frozen=True)
class Poly1d:
    """What `np.poly1d` gives for coefficients that are tensors."""

    coeffs: Any

    def __call__(self, x: Any) -> Any:
        return np.polyval(self.coeffs, x)

    def deriv(self, m: int = 1) -> Poly1d:
        return Poly1d(np.polyder(self.coeffs, m))

    def integ(self, m: int = 1, k: Any = 0) -> Poly1d:
        return Poly1d(np.polyint(self.coeffs, m, k))

    c = coef = coefficients = property(lambda self: self.coeffs)
    r = roots = property(lambda self: np.roots(self.coeffs))
    order = property(lambda self: len(self.coeffs) - 1)


instead_of(np.poly1d)(lambda c_or_r: Poly1d(np.atleast_1d(array(c_or_r))))
OBJECTS[np.poly1d] = lambda p, val: np.polyval(p.coeffs, array(val))


# `np.polynomial`, in which the lowest degree comes first


def _series(following: Callable[[int, Any, Any, Any], Any], x: Any, c: Any) -> Any:
    """`following(n, x, p, q)` is the polynomial of degree n + 1, from those of degrees n and n - 1."""
    x, c = float_arrays(x, c)
    require(c.ndim == 1)
    now, before, total = np.ones_like(x), np.zeros_like(x), np.zeros_like(x)
    for degree, coefficient in enumerate(c):
        total, now, before = total + coefficient * now, following(degree, x, now, before), now
    return total


_RECURRENCES: dict[str, Callable[[int, Any, Any, Any], Any]] = {
    "polynomial.polyval": lambda n, x, p, q: x * p,
    "chebyshev.chebval": lambda n, x, p, q: 2 * x * p - q if n else x,
    "legendre.legval": lambda n, x, p, q: ((2 * n + 1) * x * p - n * q) / (n + 1),
    "hermite.hermval": lambda n, x, p, q: 2 * (x * p - n * q),
    "hermite_e.hermeval": lambda n, x, p, q: x * p - n * q,
    "laguerre.lagval": lambda n, x, p, q: ((2 * n + 1 - x) * p - n * q) / (n + 1),
}
for _name, _following in _RECURRENCES.items():
    instead_of_named(f"numpy.polynomial.{_name}")(functools.partial(_series, _following))

instead_of_named("numpy.polynomial.polynomial.polyfit")(
    lambda x, y, deg, w=None: polyfit(x, y, deg, w).flip(0)
)


def _evaluated(following: Any, series: Any, x: Any) -> Any:
    """An object such as `np.polynomial.Chebyshev`, which first maps its domain."""
    offset, scale = series.mapparms()
    return _series(following, offset + scale * array(x), series.coef)


for _name, _following in zip(
    "Polynomial Chebyshev Legendre Hermite HermiteE Laguerre".split(), _RECURRENCES.values()
):
    OBJECTS[getattr(np.polynomial, _name)] = functools.partial(_evaluated, _following)


@dataclass(frozen=True)
class Polynomial:
    """What `np.polynomial.Polynomial` gives for coefficients that are tensors."""

    coef: Any

    def __call__(self, x: Any) -> Any:
        return np.polyval(self.coef[::-1], x)

    def deriv(self, m: int = 1) -> Polynomial:
        return Polynomial(np.polyder(self.coef[::-1], m)[::-1])

    def integ(self, m: int = 1) -> Polynomial:
        return Polynomial(np.polyint(self.coef[::-1], m)[::-1])


instead_of(np.polynomial.Polynomial)(lambda coef: Polynomial(np.atleast_1d(*float_arrays(coef))))
