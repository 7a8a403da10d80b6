"""Cells that are no more than a function of `ops`. Older programs use them; newer ones call the function."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Sequence

from msnb import ops
from msnb.core.promotion import widened
from msnb.core.tensor import Axes, Numeric, as_tensor
from msnb.ir import dtypes
from msnb.nn.arguments import Sizes, count, flag, positive
from msnb.nn.cell import Cell, NoSettings
from msnb.ops.clipping import clipped_by_norm
from msnb.ops.sparse.tensors import COOTensor
from msnb.ops.tensors.special import log_beta
from msnb.primitives import Tensor


class _Reducing(Cell):
    def __init__(self, axis: Axes | None, keep_dims: bool | None = False) -> None:
        super().__init__()
        self.axis, self.keep_dims = None if axis == () else axis, bool(keep_dims)


class ReduceLogSumExp(_Reducing):
    """`log(sum(exp(x)))` along `axis`, without overflow."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.logsumexp(x, tuple(range(x.ndim)) if self.axis is None else self.axis, self.keep_dims)


class Norm(_Reducing):
    """The Euclidean norm along `axis`, or of all elements."""

    def __init__(self, axis: Axes = (), keep_dims: bool = False) -> None:
        super().__init__(axis, keep_dims)

    def construct(self, x: Tensor) -> Tensor:
        return ops.vector_norm(x, 2, self.axis, self.keep_dims)


class Moments(_Reducing):
    """The mean and the variance along `axis`, or of all elements."""

    def __init__(self, axis: Axes | None = None, keep_dims: bool | None = None) -> None:
        super().__init__(axis, keep_dims)

    def construct(self, x: Tensor) -> tuple[Tensor, Tensor]:
        variance, mean = ops.var_mean(x, self.axis, 0, self.keep_dims)
        return mean, variance


class ClipByNorm(_Reducing):
    """Scales down what is longer than `clip_norm`: each vector along `axis`, or the whole tensor."""

    def __init__(self, axis: Axes | None = None) -> None:
        super().__init__(axis)

    def construct(self, x: Tensor, clip_norm: Numeric) -> Tensor:
        return clipped_by_norm(x, clip_norm, self.axis)


class L1Regularizer(Cell):
    """`scale` times the sum of the weights' sizes."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = positive("scale", scale)

    def construct(self, weights: Tensor) -> Tensor:
        return self.scale * ops.sum(ops.abs(widened(weights)))


class OneHot(Cell):
    """A new `axis` of size `depth`, with `on_value` at each index and `off_value` elsewhere."""

    def __init__(
        self, axis: int = -1, depth: int = 1, on_value: float = 1.0, off_value: float = 0.0,
        dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__()
        self.axis, self.depth, self.dtype = axis, count("depth", depth), dtype
        self.on_value, self.off_value = on_value, off_value

    def construct(self, indices: Tensor) -> Tensor:
        values = Tensor(self.on_value, self.dtype), Tensor(self.off_value, self.dtype)
        return ops.one_hot(indices, self.depth, *values, self.axis)


class Range(Cell):
    """Called with nothing, it gives the numbers from `start` up to `limit`, or from 0 up to `start`."""

    def __init__(self, start: float, limit: float | None = None, delta: float = 1) -> None:
        super().__init__()
        self.start = 0 if limit is None else start
        self.limit, self.delta = start if limit is None else limit, delta

    def construct(self) -> Tensor:
        numbers = ops.arange(self.start, self.limit, self.delta)
        return Tensor(numbers, dtypes.float32 if dtypes.is_float(numbers.dtype) else dtypes.int32)


class Roll(Cell):
    """Moves the elements by `shift` along `axis`. Those that leave at one end come back at the other."""

    def __init__(self, shift: Sizes, axis: Axes) -> None:
        super().__init__()
        self.shift, self.axis = shift, axis

    def construct(self, input_x: Tensor) -> Tensor:
        return ops.roll(input_x, self.shift, self.axis)


class Tril(NoSettings):
    """Zeros above diagonal `k` of each matrix."""

    def construct(self, x: Tensor, k: int = 0) -> Tensor:
        return ops.tril(x, k)


class Triu(NoSettings):
    """Zeros below diagonal `k` of each matrix."""

    def construct(self, x: Tensor, k: int = 0) -> Tensor:
        return ops.triu(x, k)


class MatrixDiag(NoSettings):
    """A diagonal matrix for each vector along the last axis."""

    def construct(self, input_x: Tensor) -> Tensor:
        return ops.diag_embed(input_x)


class MatrixDiagPart(NoSettings):
    """The diagonal of each matrix."""

    def construct(self, input_x: Tensor) -> Tensor:
        return Tensor(ops.diagonal(input_x, 0, -2, -1))


class MatrixSetDiag(NoSettings):
    """Each matrix, with another diagonal."""

    def construct(self, input_x: Tensor, diagonal: Tensor) -> Tensor:
        return ops.diagonal_scatter(input_x, diagonal, 0, -2, -1)


class MatMul(Cell):
    """The product of two matrices or batches of them, either of which may be transposed first."""

    def __init__(self, transpose_x1: bool = False, transpose_x2: bool = False) -> None:
        super().__init__()
        self.transpose_x1 = flag("transpose_x1", transpose_x1)
        self.transpose_x2 = flag("transpose_x2", transpose_x2)

    def construct(self, x1: Tensor, x2: Tensor) -> Tensor:
        pairs = (x1, self.transpose_x1), (x2, self.transpose_x2)
        return ops.matmul(*(x.swapaxes(-1, -2) if is_turned and x.ndim > 1 else x for x, is_turned in pairs))


class MatInverse(NoSettings):
    """The inverse of each matrix."""

    def construct(self, a: Tensor) -> Tensor:
        return ops.inverse(a)


class MatDet(NoSettings):
    """The determinant of each matrix."""

    def construct(self, a: Tensor) -> Tensor:
        return ops.det(a)


class LGamma(NoSettings):
    """The logarithm of the size of the gamma function."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.lgamma(x)


class DiGamma(NoSettings):
    """The derivative of LGamma."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.digamma(x)


class IGamma(NoSettings):
    """The share of the gamma function's integral at `a` that lies below `x`."""

    def construct(self, a: Tensor, x: Tensor) -> Tensor:
        return ops.igamma(a, x)


class LBeta(NoSettings):
    """The logarithm of the beta function."""

    def construct(self, x: Tensor, y: Tensor) -> Tensor:
        return log_beta(as_tensor(x), as_tensor(y))


class SparseToDense(NoSettings):
    """The Tensor that a COOTensor stands for."""

    def construct(self, sparse_tensor: COOTensor) -> Tensor:
        return sparse_tensor.to_dense()


class SparseTensorDenseMatmul(Cell):
    """The product of a sparse matrix, given as its indices, values and shape, and a dense one."""

    def __init__(self, adjoint_st: bool = False, adjoint_dt: bool = False) -> None:
        super().__init__()
        self.adjoint_st, self.adjoint_dt = flag("adjoint_st", adjoint_st), flag("adjoint_dt", adjoint_dt)

    def construct(
        self, indices: Tensor, values: Tensor, sparse_shape: Sequence[int], dense: Tensor
    ) -> Tensor:
        multiply = ops.SparseTensorDenseMatmul(self.adjoint_st, self.adjoint_dt)
        return multiply(indices, values, sparse_shape, dense)


__all__ = [
    "ClipByNorm", "DiGamma", "IGamma", "L1Regularizer", "LBeta", "LGamma", "MatDet", "MatInverse", "MatMul",
    "MatrixDiag", "MatrixDiagPart", "MatrixSetDiag", "Moments", "Norm", "OneHot", "Range", "ReduceLogSumExp",
    "Roll", "SparseTensorDenseMatmul", "SparseToDense", "Tril", "Triu",
]  # fmt: skip
