"""The common calls of `scipy.linalg`, `scipy.fft` and `scipy.integrate`, in terms of NumPy's.

SciPy offers a tensor none of them, so they work where msnb sees the call: compiled, or under a transform.
"""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from msnb import ops
from msnb.core.tensor import Tensor
from msnb.numpy.interop.operands import (
    FUNCTIONS,
    array,
    float_arrays,
    floating,
    instead_of_named,
    rearranged,
    require,
    tensor,
    tensors,
)
from msnb.ops.tensors.solvers import hermitian_from
from msnb.primitives.matrices import MATRIX_FUNCTION
from msnb.scipy import linalg as ours
from msnb.scipy.fft import wave_transform

F = TypeVar("F", bound=Callable[..., Any])

_ABOUT_SPEED = "overwrite_", "check_finite", "lapack_driver", "driver", "workers"
"""The options that change no result."""


def instead_of_scipys(*names: str) -> Callable[[F], F]:
    def register(replacement: F) -> F:
        def call(*args: Any, **options: Any) -> Any:
            return replacement(*args, **{k: v for k, v in options.items() if not k.startswith(_ABOUT_SPEED)})

        instead_of_named(*(f"scipy.{name}" for name in names))(call)
        return replacement

    return register


def _adjoint(a: Any) -> Any:
    return np.conj(a).mT


def _inexact(*operands: Any) -> list[Tensor]:
    return floating(*tensors(*operands))


# Solving


@instead_of_scipys("linalg.solve")
def solve(a: Any, b: Any, lower: bool = False, assume_a: str = "gen", transposed: bool = False) -> Any:
    a, b = float_arrays(a, b)
    require(assume_a[:3] in ("gen", "sym", "her", "pos"))
    if assume_a[:3] == "sym":
        a = np.tril(a) + np.tril(a, -1).mT if lower else np.triu(a) + np.triu(a, 1).mT
    elif assume_a[:3] != "gen":
        a = array(hermitian_from(tensor(a), lower))
    return np.linalg.solve(a.mT if transposed else a, b)


def _as_mindspores(function: Callable[..., Any], *operands: Any, **options: Any) -> Any:
    """These have SciPy's meanings in `msnb.scipy`, once lists have NumPy's dtypes."""
    factors = (
        [(*_inexact(operands[0][0]), operands[0][1])] if function in (ours.cho_solve, ours.lu_solve) else []
    )
    return function(*factors, *_inexact(*operands[len(factors) :]), **options)


for _name in "cho_factor", "cho_solve", "cholesky", "lu", "lu_factor", "lu_solve", "solve_triangular":
    instead_of_scipys(f"linalg.{_name}")(functools.partial(_as_mindspores, getattr(ours, _name)))


@instead_of_scipys("linalg.solve_banded")
def solve_banded(l_and_u: tuple[int, int], ab: Any, b: Any) -> Any:
    """By the whole matrix, so it costs what `solve` does."""
    (below, above), (ab, b) = l_and_u, float_arrays(ab, b)
    require(ab.ndim == 2 and len(ab) == below + above + 1)
    rows, columns = np.indices((ab.shape[1],) * 2)
    bands = above + rows - columns
    whole = np.where((bands >= 0) & (bands < len(ab)), ab[bands.clip(0, len(ab) - 1), columns], 0)
    return np.linalg.solve(whole, b)


@instead_of_scipys("linalg.solve_sylvester")
def solve_sylvester(a: Any, b: Any, q: Any) -> Any:
    """`a @ x + x @ b == q` is linear in the elements of x."""
    a, b, q = float_arrays(a, b, q)
    whole = np.kron(a, np.eye(len(b), dtype=a.dtype)) + np.kron(np.eye(len(a), dtype=a.dtype), b.T)
    return np.linalg.solve(whole, q.ravel()).reshape(q.shape)


instead_of_scipys("linalg.solve_continuous_lyapunov")(lambda a, q: solve_sylvester(a, _adjoint(array(a)), q))


@instead_of_scipys("linalg.solve_discrete_lyapunov")
def solve_discrete_lyapunov(a: Any, q: Any, method: str | None = None) -> Any:
    a, q = float_arrays(a, q)
    require(method in (None, "direct", "bilinear"))  # which give the same
    return np.linalg.solve(np.eye(a.size, dtype=a.dtype) - np.kron(a, np.conj(a)), q.ravel()).reshape(q.shape)


@instead_of_scipys("linalg.lstsq")
def lstsq(a: Any, b: Any, cond: float | None = None) -> Any:
    a, b = float_arrays(a, b)
    x, residuals, rank, s = np.linalg.lstsq(a, b, -1 if cond is None else cond)
    return x, residuals.sum() if b.ndim == 1 and a.shape[0] > a.shape[1] else residuals, rank.astype(int), s


# Eigenvalues and functions of matrices


@instead_of_scipys("linalg.eigh")
def eigh(a: Any, b: Any = None, subset_by_index: Any = None, **options: Any) -> Any:
    a, b = (*_inexact(a), None) if b is None else _inexact(a, b)
    return ours.eigh(a, b, eigvals=subset_by_index, **options)


instead_of_scipys("linalg.eigvalsh")(functools.partial(eigh, eigvals_only=True))


@instead_of_scipys("linalg.eigh_tridiagonal")
def eigh_tridiagonal(
    d: Any, e: Any, eigvals_only: bool = False, select: str = "a", select_range: Any = None
) -> Any:
    require(select in ("a", "i"))
    matrix = np.diag(array(d)) + np.diag(array(e), -1)
    return eigh(matrix, eigvals_only=eigvals_only, subset_by_index=select_range if select == "i" else None)


instead_of_scipys("linalg.eigvalsh_tridiagonal")(functools.partial(eigh_tridiagonal, eigvals_only=True))


@instead_of_scipys("linalg.eigvals")
def eigvals(a: Any) -> Any:
    return ops.eigvals(*_inexact(a))


@instead_of_scipys("linalg.eig")
def eig(a: Any) -> Any:
    return eigvals(a), np.linalg.eig(*float_arrays(a))[1]


def _of_a_matrix(function: str, A: Any) -> Tensor:
    return MATRIX_FUNCTION(*_inexact(A), function=function)


for _name in "exp", "log", "sqrt":
    instead_of_scipys(f"linalg.{_name}m")(functools.partial(_of_a_matrix, _name))


@instead_of_scipys("linalg.qr")
def qr(a: Any, mode: str = "full") -> Any:
    require(mode in ("full", "economic"))
    return tuple(np.linalg.qr(array(a), "complete" if mode == "full" else "reduced"))


@instead_of_scipys("linalg.svd")
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    found = FUNCTIONS[np.linalg.svd](array(a), full_matrices, compute_uv)
    return tuple(found) if compute_uv else found


@instead_of_scipys("linalg.pinv")
def pinv(a: Any) -> Any:
    [x] = float_arrays(a)
    return np.linalg.pinv(x, max(x.shape[-2:]) * float(np.finfo(x.dtype).eps))


for _name in "det", "inv", "norm", "svdvals":
    instead_of_scipys(f"linalg.{_name}")(FUNCTIONS[getattr(np.linalg, _name)])


# Matrices of a pattern


def _patterned(name: str, *operands: Any, r: Any = None) -> Any:
    function = getattr(importlib.import_module("scipy.linalg"), name)
    return rearranged(function, *operands, *[r] * (r is not None))


for _name in "block_diag", "circulant", "hankel":
    instead_of_scipys(f"linalg.{_name}")(functools.partial(_patterned, _name))

instead_of_scipys("linalg.toeplitz")(
    lambda c, r=None: _patterned("toeplitz", c, r=np.conj(array(c)) if r is None else r)
)

for _name in "fft ifft rfft irfft hfft ihfft fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn".split():
    instead_of_scipys(f"fft.{_name}")(FUNCTIONS[getattr(np.fft, _name)])


def _waves(
    wave: str,
    is_inverse: bool,
    x: Any,
    type: int = 2,
    s: Any = None,
    axes: Any = None,
    norm: str = "backward",
) -> Tensor:
    return wave_transform(wave, is_inverse, _inexact(x)[0], type, s, axes, norm)


def _waves_along(
    wave: str, is_inverse: bool, x: Any, n: Any = None, axis: int = -1, **options: Any
) -> Tensor:
    return _waves(wave, is_inverse, x, s=n, axes=axis, **options)


for _name, _wave in ("dct", "cosine"), ("idct", "cosine"), ("dst", "sine"), ("idst", "sine"):
    instead_of_scipys(f"fft.{_name}")(functools.partial(_waves_along, _wave, _name[0] == "i"))
    instead_of_scipys(f"fft.{_name}n")(functools.partial(_waves, _wave, _name[0] == "i"))


# Sums over samples

instead_of_scipys("integrate.trapezoid")(FUNCTIONS[np.trapezoid])


def _samples(y: Any, x: Any, dx: Any, axis: int) -> tuple[Any, Any]:
    """With that axis last: the values, and the widths between them."""
    y, spacing = float_arrays(y, dx if x is None else x)
    y = np.moveaxis(y, axis, -1)
    if x is None:
        return y, spacing * np.ones(y.shape[-1] - 1, y.dtype)
    return y, np.diff(spacing if spacing.ndim == 1 else np.moveaxis(spacing, axis, -1))


@instead_of_scipys("integrate.cumulative_trapezoid")
def cumulative_trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None) -> Any:
    require(initial is None or initial == 0)
    y, h = _samples(y, x, dx, axis)
    areas = h * (y[..., 1:] + y[..., :-1]) / 2
    return np.moveaxis(np.cumulative_sum(areas, axis=-1, include_initial=initial is not None), -1, axis)


@instead_of_scipys("integrate.simpson")
def simpson(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    """A parabola over each pair of intervals. A spare interval is under that of the last three points."""
    y, h = _samples(y, x, dx, axis)
    if y.shape[-1] < 3:
        return np.sum(h * (y[..., 1:] + y[..., :-1]), -1) / 2
    end = (y.shape[-1] - 1) // 2 * 2
    a, b = h[..., 0:end:2], h[..., 1:end:2]
    left, middle, right = (y[..., first : end + first : 2] for first in range(3))
    total = np.sum(
        (a + b) / 6 * ((2 - b / a) * left + (a + b) ** 2 / (a * b) * middle + (2 - a / b) * right), -1
    )
    if y.shape[-1] % 2:
        return total
    a, b = h[..., -2], h[..., -1]
    weights = -(b**3) / (a * (a + b)), b * (b + 3 * a) / a, b * (2 * b + 3 * a) / (a + b)
    return total + sum(weight * y[..., at] for at, weight in enumerate(weights, -3)) / 6
