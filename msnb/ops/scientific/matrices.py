"""Eigenvalues, and functions of whole matrices."""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.broadcasting import full
from msnb.core.tensor import TensorLike
from msnb.ops.declaring import operation, operator_class
from msnb.primitives import Tensor
from msnb.primitives.matrices import EIG, MATRIX_FUNCTION, watched_pairs


@operation()
def eig(A: TensorLike) -> tuple[Tensor, Tensor]:
    """The eigenvalues of each square matrix, and a column of length 1 for each. Both are complex."""
    return watched_pairs(*EIG(A))


@operation(method=True)
def eigvals(A: TensorLike) -> Tensor:
    """The eigenvalues of each square matrix, as complex numbers, in no particular order."""
    return EIG(A)[0]


@operator_class()
def Eig(x: TensorLike, *, compute_v: bool = False) -> tuple[Tensor, Tensor]:
    """The eigenvalues and eigenvectors. Without `compute_v`, the vectors are one zero."""
    if compute_v:
        return eig(x)
    values = eigvals(x)
    return values, full((), 0, values.dtype)


@operation(operator=True)
def matrix_exp(input: TensorLike) -> Tensor:
    """`I + A + A @ A / 2 + ...`, for each square matrix."""
    return MATRIX_FUNCTION(input, function="exp")


@operator_class()
def MatrixLogarithm(x: TensorLike) -> Tensor:
    """The principal inverse of `matrix_exp`. For a real matrix it is an error unless that is real too."""
    return MATRIX_FUNCTION(x, function="log")
