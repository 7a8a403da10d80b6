"""Householder's reflections, in LAPACK's packed form.

Each is `I - tau * v @ v.H`. Its `v` is a column of the packed matrix below the diagonal, under a 1. There is
a step in the graph for each, so their number must be known when compiling.
"""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.broadcasting import full
from msnb.core.rules.complex_numbers import conj, imag, real
from msnb.core.tensor import TensorLike, as_tensor
from msnb.ops.arguments import as_inexact, known_shape, require_rank, smaller
from msnb.ops.declaring import operation
from msnb.ops.tensors.arrays import concat, stack
from msnb.ops.tensors.creation import eye
from msnb.ops.tensors.reductions import vector_norm
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.shapes import BROADCAST_TO, IOTA


def _reflected(x: Tensor, v: Tensor, tau: Tensor) -> Tensor:
    return x - (tau[..., None] * v)[..., :, None] * (conj(v)[..., None, :] @ x)


def _vector(packed: Tensor, column: int) -> Tensor:
    rows = IOTA(packed.shape[-2])
    return WHERE(rows > column, packed[..., column], rows == column)


@operation(method=True, operator=True)
def geqrf(input: TensorLike) -> tuple[Tensor, Tensor]:
    """The QR factorization: R with the reflections that make Q packed below it, and their `tau`."""
    x = as_inexact(require_rank("geqrf", input, at_least=2))
    rows, columns, taus = IOTA(x.shape[-2]), IOTA(x.shape[-1]), []
    for step in range(smaller(*x.shape[-2:])):
        column = x[..., step]
        head, rest = column[..., step], vector_norm(column[..., step + 1 :], 2, -1)
        is_done = (rest == 0) & (imag(head) == 0)
        target = WHERE(real(head) < 0, 1, -1) * WHERE(is_done, 1, real(head).hypot(imag(head).hypot(rest)))
        taus.append(WHERE(is_done, 0, (target - head) / target))
        below = column / (head - target)[..., None]
        column = WHERE(
            rows > step, below, WHERE(rows == step, WHERE(is_done, head, target)[..., None], column)
        )
        x = WHERE(columns == step, column[..., None], x)
        x = WHERE(columns > step, _reflected(x, _vector(x, step), conj(taus[-1])), x)
    return x, stack(taus, -1) if taus else full((*x.shape[:-2], 0), 0, x.dtype)


@operation(method=True, operator=True, settings=("left", "transpose"))
def ormqr(
    input: TensorLike, tau: TensorLike, other: TensorLike, left: bool = True, transpose: bool = False
) -> Tensor:
    """`Q @ other`, or without `left`, `other @ Q`, for the Q that `geqrf` packed, or for its adjoint."""
    packed, x = (require_rank("ormqr", each, at_least=2) for each in (input, other))
    if not left:
        return ormqr(packed, tau, conj(x.mT), True, not transpose).mT.conj()
    steps = [*enumerate(as_tensor(tau).unbind(-1))]
    for step, factor in steps if transpose else reversed(steps):
        x = _reflected(x, _vector(packed, step), conj(factor) if transpose else factor)
    return x


@operation(method=True, operator=True)
def orgqr(input: TensorLike, input2: TensorLike) -> Tensor:
    """The first columns of the Q that `geqrf` packed. `input2` is its `tau`."""
    packed = require_rank("orgqr", input, at_least=2)
    return ormqr(
        packed, input2, BROADCAST_TO(eye(packed.shape[-2], packed.shape[-1], packed.dtype), *packed.shape)
    )


def completed(basis: Tensor) -> Tensor:
    """A square orthogonal matrix whose first columns are those of `basis`."""
    rows, columns = known_shape(basis)[-2:]
    if rows is not None and rows == columns:
        return basis
    others = eye(basis.shape[-2], dtype=basis.dtype)[:, basis.shape[-1] :]
    return concat([basis, ormqr(*geqrf(basis), others)], -1)
