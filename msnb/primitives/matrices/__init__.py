"""Linear algebra, on the last two axes. The kernels are LAPACK's, through NumPy and SciPy."""

from msnb.primitives.matrices.assignment import ASSIGNMENT
from msnb.primitives.matrices.basics import adjoint, offsets
from msnb.primitives.matrices.functions import MATRIX_FUNCTION
from msnb.primitives.matrices.repeats import further_watched
from msnb.primitives.matrices.solving import CHOLESKY, DET, LU, PINV, QR, SLOGDET, SOLVE, inverse
from msnb.primitives.matrices.spectra import (
    EIG,
    EIGH,
    SVD,
    WHOLE_BASES,
    eigh_with_vectors,
    svd_with_vectors,
    watched_pairs,
)

__all__ = [
    "ASSIGNMENT", "CHOLESKY", "DET", "EIG", "EIGH", "LU", "MATRIX_FUNCTION", "PINV", "QR", "SLOGDET", "SOLVE",
    "SVD", "WHOLE_BASES", "adjoint", "eigh_with_vectors", "further_watched", "inverse", "offsets",
    "svd_with_vectors", "watched_pairs",
]  # fmt: skip
