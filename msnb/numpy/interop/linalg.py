"""NumPy's products, and `np.linalg`."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import math
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from msnb import numpy as ours
from msnb import ops
from msnb.core import recording
from msnb.core.rules.complex_numbers import squared_size
from msnb.core.tensor import Tensor
from msnb.ir import dtypes
from msnb.numpy.interop import functions
from msnb.numpy.interop.operands import (
    FUNCTIONS,
    alike,
    cast,
    declared,
    floating,
    instead_of,
    over,
    promoted,
    require,
    tensor,
    tensors,
)
from msnb.ops.arguments import known_shape
from msnb.ops.tensors.solvers import hermitian_from
from msnb.primitives.matrices import (
    EIGH,
    SVD,
    WHOLE_BASES,
    adjoint,
    eigh_with_vectors,
    further_watched,
    svd_with_vectors,
)


def _wide_floats(*operands: Any) -> list[Tensor]:
    """NumPy's linear algebra has no float16."""
    found = floating(*tensors(*operands))
    require(not dtypes.is_half(found[0].dtype))
    return found


declared(alike, 2, np.dot, np.inner, np.outer, np.vdot, np.kron, np.tensordot)
declared(_wide_floats, 1, np.linalg.inv, np.linalg.det)
instead_of(np.linalg.outer)(FUNCTIONS[np.outer])
instead_of(np.linalg.tensordot)(FUNCTIONS[np.tensordot])
instead_of(np.linalg.matmul)(np.matmul)
instead_of(np.linalg.vecdot)(np.vecdot)
instead_of(np.linalg.trace)(functools.partial(functions.trace, axis1=-2, axis2=-1))
instead_of(np.linalg.diagonal)(functools.partial(np.diagonal, axis1=-2, axis2=-1))


def _named_like(function: Any, *results: Tensor) -> Any:
    """In the named tuple that NumPy's function gives."""
    return type(function(np.eye(1)))(*results)


@instead_of(np.einsum)
def einsum(*operands: Any, optimize: Any = False, dtype: Any = None) -> Tensor:
    subscripts, *arrays = operands if isinstance(operands[0], str) else _in_letters(*operands)
    given = promoted(tensors(*arrays), dtype)
    return cast(ops.einsum(subscripts, *given), given[0].dtype)


def _in_letters(*given: Any) -> tuple[Any, ...]:
    """The other spelling, in which a list of numbers follows each operand, and another may end them all."""
    letters = string.ascii_uppercase + string.ascii_lowercase

    def word(labels: Any) -> str:
        return "".join("..." if each is ... else letters[each] for each in labels)

    result = f"->{word(given[-1])}" if len(given) % 2 else ""
    return ",".join(map(word, given[1::2])) + result, *given[: len(given) // 2 * 2 : 2]


@instead_of(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, **axes: Any) -> Tensor:
    x, y = alike(a, b)
    return ours.cross(x, y, **axes)


@instead_of(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    return ops.norm(floating(tensor(x))[0], ord, over(x, axis)[1], keepdims)


@instead_of(np.linalg.vector_norm)
def vector_norm(x: Any, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Tensor:
    return ops.vector_norm(floating(tensor(x))[0], ord, over(x, axis)[1], keepdims)


@instead_of(np.linalg.matrix_norm)
def matrix_norm(x: Any, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    return norm(x, ord, (-2, -1), keepdims)


@instead_of(np.linalg.solve)
def solve(a: Any, b: Any) -> Tensor:
    a, b = _wide_floats(a, b)
    return Tensor(ops.matrix_solve(a, b[:, None])[..., 0]) if b.ndim == 1 else ops.matrix_solve(a, b)


@instead_of(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Tensor:
    return ops.matrix_power(_wide_floats(a)[0] if n < 0 else tensor(a), n)


@instead_of(np.linalg.pinv)
def pinv(a: Any, rcond: float = 1e-15, hermitian: bool = False, rtol: float | None = None) -> Tensor:
    x = _symmetric(a, False) if hermitian else _wide_floats(a)[0]
    return ops.pinv(x, rtol=rcond if rtol is None else rtol)


@instead_of(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    x = _symmetric(a, False) if hermitian else _wide_floats(a)[0]
    if not compute_uv:
        return SVD(x)[1]
    u, s, vh = svd_with_vectors(x)
    if full_matrices and (None in known_shape(x)[-2:] or x.shape[-1] != x.shape[-2]):
        whole_u, whole_vh = WHOLE_BASES(x)
        u, vh = _completed(u, whole_u), adjoint(_completed(adjoint(vh), adjoint(whole_vh)))
    return _named_like(np.linalg.svd, u, s, Tensor(vh))


def _completed(basis: Tensor, whole: Tensor) -> Tensor:
    """The further columns are NumPy's. As `basis` changes, they move just enough to stay orthonormal."""
    rest = whole[..., basis.shape[-1] :]
    rest = rest - basis @ (adjoint(basis) @ rest)
    lower = ops.cholesky(adjoint(rest) @ rest)
    return ops.cat([basis, further_watched(adjoint(ops.matrix_solve(lower, adjoint(rest))))], -1)


@instead_of(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    q, r = ops.qr(_wide_floats(a)[0], mode)
    return r if mode == "r" else _named_like(np.linalg.qr, q, r)


@instead_of(np.linalg.eig)
def eig(a: Any) -> Any:
    return _named_like(np.linalg.eig, *_narrowed(ops.eig, a))


@instead_of(np.linalg.eigvals)
def eigvals(a: Any) -> Tensor:
    return _narrowed(lambda x: (ops.eigvals(x),), a)[0]


def _narrowed(solve: Callable[[Tensor], tuple[Tensor, ...]], a: Any) -> tuple[Tensor, ...]:
    """NumPy's results are real if they all can be. For a graph, see `frontend/objects/eigenvalues.py`."""
    [x], trace = _wide_floats(a), recording.front_end()
    if not _NARROWS_EIGENVALUES or ops.is_complex(x):
        return solve(x)
    is_real = trace and trace.eigenvalues.are_taken_for_real()
    results = solve(x)
    if is_real:
        recording.invoke(_require_real, results[0])
    elif trace:
        trace.eigenvalues.note(*results)
    if is_real or recording.current() is None and results[0].isreal().all():
        return tuple(map(ops.real, results))
    return results


@recording.branches_on_tensors
def _require_real(values: Tensor) -> None:
    if not values.isreal().all():
        raise ValueError(
            "this matrix has complex eigenvalues, and the code was compiled for real ones, since its "
            "results depend on which NumPy gives. Make the matrix complex, as by `a + 0j`"
        )


_NARROWS_EIGENVALUES = np.isrealobj(np.linalg.eigvals(np.eye(1)))

instead_of(np.linalg.svdvals)(lambda x: svd(x, compute_uv=False))
instead_of(np.linalg.slogdet)(lambda a: _named_like(np.linalg.slogdet, *ops.slogdet(*_wide_floats(a))))
instead_of(np.linalg.multi_dot)(lambda arrays: ours.multi_dot(alike(*arrays)))


def _symmetric(a: Any, is_upper: bool) -> Tensor:
    """NumPy reads one triangle, so the other has no gradient."""
    [x] = _wide_floats(a)
    return hermitian_from(x, lower=not is_upper)


@instead_of(np.linalg.cholesky)
def cholesky(a: Any, upper: bool = False) -> Tensor:
    lower = ops.cholesky(_symmetric(a, upper))
    return ops.adjoint(lower) if upper else lower


@instead_of(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    require(UPLO in ("L", "U"))
    return _named_like(np.linalg.eigh, *eigh_with_vectors(_symmetric(a, UPLO == "U")))


@instead_of(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Tensor:
    require(UPLO in ("L", "U"))
    return EIGH(_symmetric(a, UPLO == "U"))[0]


@instead_of(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Tensor:
    return ops.cond(_wide_floats(x)[0], p)


@instead_of(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Tensor, ...]:
    a, b = _wide_floats(a, b)
    (m, n), eps = a.shape, float(dtypes.finfo(a.dtype.dtype).eps)
    require(b.ndim in (1, 2))
    rcond = eps * max(m, n) if rcond is None else eps if rcond < 0 else rcond
    x, s = ops.pinv(a, rtol=rcond) @ b, svd(a, compute_uv=False)
    rank, residuals = cast((s > rcond * s[0]).sum(), np.int32), ops.atleast_1d(squared_size(b - a @ x).sum(0))
    is_given = ops.broadcast_to((rank == n) & (m > n), residuals.shape)  # otherwise NumPy gives none
    return x, residuals[is_given], rank, s


@instead_of(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False) -> Tensor:
    [x] = _wide_floats(A)
    require(x.ndim >= 2)
    s = svd(ops.stop_gradient(_symmetric(x, False) if hermitian else x), compute_uv=False)
    eps = float(dtypes.finfo(x.dtype.dtype).eps)
    least = s[..., :1] * (eps * max(x.shape[-2:])) if tol is None else tensor(tol)[..., None]
    return cast((s > least).sum(-1), np.intp)


@instead_of(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any) -> Tensor:
    a, b = _wide_floats(a, b)
    return Tensor(solve(a.reshape(b.size, b.size), ops.ravel(b)).reshape(a.shape[b.ndim :]))


@instead_of(np.linalg.tensorinv)
def tensorinv(a: Any, ind: int = 2) -> Tensor:
    [x] = _wide_floats(a)
    require(ind > 0)
    return Tensor(
        ops.inverse(x.reshape(math.prod(x.shape[:ind]), -1)).reshape(*x.shape[ind:], *x.shape[:ind])
    )
