"""COOTensor and CSRTensor: a few dense tensors that stand for one that is mostly zeros.

They are dataclasses, so `jit` and `grad` take them apart as they do tuples, and the graph needs no new type.
"""

# mypy: no-warn-return-any
from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from msnb.core.broadcasting import full
from msnb.core.tensor import DTypeLike, Numeric, Size, Sizes, TensorLike, Tensors, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import (
    as_tuple,
    choice,
    known_shape,
    require_rank,
    require_same_shape,
    required,
    whole_numbers,
)
from msnb.ops.declaring import tensor_method
from msnb.ops.tensors.arrays import concat, stack
from msnb.ops.tensors.indexing import integers
from msnb.ops.tensors.sorting import distinct
from msnb.primitives import Tensor
from msnb.primitives.indexing import IN_RANGE, added_at
from msnb.primitives.reductions import normalize_axes
from msnb.primitives.shapes import BROADCAST_TO, IOTA


class _Sparse:
    values: Tensor
    shape: tuple[int, ...]
    __array_priority__ = 100

    def with_values(self, values: Tensor) -> Self:
        """The same places, with other values."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), values=values)
        return changed

    def places(self) -> Tensors:
        """Where the values are: a vector of positions for each axis."""
        raise NotImplementedError

    @property
    def dtype(self) -> dtypes.DType:
        """The type of the values."""
        return self.values.dtype

    @property
    def size(self) -> Size:
        """How many values are stored."""
        return self.values.size

    @property
    def itemsize(self) -> int:
        """The bytes of one value."""
        return self.values.itemsize

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def astype(self, dtype: DTypeLike) -> Self:
        """The values in another dtype."""
        return self.with_values(Tensor(self.values, dtype))

    def abs(self) -> Self:
        """The size of each value, without its sign."""
        return self.with_values(abs(self.values))

    def to_dense(self) -> Tensor:
        """The whole tensor. Values that share a place add up."""
        return added_at(full(self.shape, 0, self.dtype), self.places(), self.values)

    def met_in(self, dense: TensorLike) -> Tensor:
        """The elements of a dense tensor that are in this one's places."""
        return BROADCAST_TO(dense, *self.shape)[self.places()] if as_tensor(dense).ndim else as_tensor(dense)

    def __neg__(self) -> Self:
        return self.with_values(-self.values)

    def __mul__(self, other: TensorLike) -> Self:
        return self.with_values(self.values * self.met_in(other))

    def __truediv__(self, other: TensorLike) -> Self:
        return self.with_values(self.values / self.met_in(other))

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __add__(self, other: Any) -> Any:
        if isinstance(other, _Sparse):
            return self._plus(other)
        require_same_shape("the dense operand", known_shape(other), self.shape)
        return self.to_dense() + other

    def _plus(self, other: _Sparse) -> Any:
        raise NotImplementedError

    def __repr__(self) -> str:
        parts = "".join(f", {name}={part!r}" for name, part in vars(self).items() if name != "shape")
        return f"{type(self).__name__}(shape={list(self.shape)}, dtype={self.dtype}{parts})"


def _checked_shape(shape: Sizes | None) -> tuple[int, ...]:
    if shape is None:
        raise TypeError("a sparse tensor needs its indices, its values and its shape")
    return whole_numbers("shape", [*map(int, as_tuple(shape))], len(as_tuple(shape)), least=0)


@dataclass(init=False, eq=False, repr=False)
class COOTensor(_Sparse):
    """A sparse tensor that has `values[i]` at the position `indices[i]`, and zeros elsewhere."""

    indices: Tensor
    values: Tensor
    shape: tuple[int, ...]

    def __init__(
        self, indices: TensorLike = (), values: TensorLike = (), shape: Sizes | None = None,
        coo_tensor: COOTensor | None = None,
    ) -> None:  # fmt: skip
        if coo_tensor is not None:
            indices, values, shape = coo_tensor.to_tuple()
        sizes = _checked_shape(shape)
        self.indices, self.values = Tensor(integers(indices)), Tensor(require_rank("`values`", values, 1))
        self.shape = sizes
        require_same_shape("`indices`", known_shape(indices), (*known_shape(values), len(sizes)))

    def places(self) -> Tensors:
        """Where the values are: a vector of positions for each axis."""
        return tuple(
            IN_RANGE(self.indices[:, axis], size, what="index") for axis, size in enumerate(self.shape)
        )

    def to_tuple(self) -> tuple[Tensor, Tensor, tuple[int, ...]]:
        """The indices, the values and the shape."""
        return self.indices, self.values, self.shape

    def coalesce(self) -> COOTensor:
        """The same tensor with each place given once, in order."""
        indices, which, counts = distinct(self.indices, dim=0)
        return COOTensor(indices, added_at(full(counts.shape, 0, self.dtype), which, self.values), self.shape)

    def to_csr(self) -> CSRTensor:
        """The same matrix, with its rows compressed."""
        if self.ndim != 2:
            raise ValueError(f"only a matrix has a CSR form, and this has shape {self.shape}")
        rows, columns = self.places()
        order = (Tensor(rows, dtypes.int64) * self.shape[1] + columns).argsort()
        return CSRTensor(
            row_starts(rows[order], self.shape[0]), columns[order], self.values[order], self.shape
        )

    def transposed(self) -> COOTensor:
        """The axes in reverse order."""
        return COOTensor(self.indices[:, ::-1], self.values, self.shape[::-1])

    def times(self, matrix: Tensor) -> Tensor:
        """The product of this matrix and a dense one."""
        require_same_shape("the dense matrix", known_shape(matrix), (*self.shape[1:], None))
        rows, columns = self.places()
        terms = self.values[:, None] * matrix[columns]
        return added_at(full((self.shape[0], matrix.shape[1]), 0, terms.dtype), rows, terms)

    def add(self, other: COOTensor, thresh: Numeric) -> COOTensor:
        """The sum, without the values whose size is below `thresh`."""
        total = self._plus(other)
        is_kept = ~(abs(total.values) < thresh)
        return COOTensor(total.indices[is_kept], total.values[is_kept], self.shape)

    def _plus(self, other: _Sparse) -> COOTensor:
        require_same_shape("the second sparse tensor", other.shape, self.shape)
        indices = concat([self.indices, stack(other.places(), 1)])
        return COOTensor(indices, concat([self.values, other.values]), self.shape).coalesce()


def row_starts(rows: Tensor, height: int) -> Tensor:
    """For values in the order of their rows, where each row starts, and where the last ends."""
    return Tensor(rows.searchsorted(IOTA(height + 1)), rows.dtype)


def row_of_each(indptr: Tensor, count: Size) -> Tensor:
    return Tensor(indptr.searchsorted(IOTA(count), "right") - 1, indptr.dtype)


@dataclass(init=False, eq=False, repr=False)
class CSRTensor(_Sparse):
    """A sparse matrix.

    Row i has the `values` from `indptr[i]` to `indptr[i + 1]`, in the columns `indices`.
    """

    indptr: Tensor
    indices: Tensor
    values: Tensor
    shape: tuple[int, ...]

    def __init__(
        self, indptr: TensorLike = (), indices: TensorLike = (), values: TensorLike = (),
        shape: Sizes | None = None, csr_tensor: CSRTensor | None = None,
    ) -> None:  # fmt: skip
        if csr_tensor is not None:
            indptr, indices, values, shape = csr_tensor.to_tuple()
        if len(sizes := _checked_shape(shape)) < 2:
            raise ValueError(f"a CSRTensor has rows and columns, so its shape cannot be {sizes}")
        self.indptr = Tensor(integers(indptr))
        self.indices = Tensor(require_rank("`indices`", integers(indices), 1))
        self.values, self.shape = Tensor(values), sizes
        require_same_shape("`indptr`", known_shape(indptr), (sizes[0] + 1,))
        require_same_shape("`values`", known_shape(values), known_shape(indices) + sizes[2:])

    def places(self) -> Tensors:
        """Where the values are: their rows and their columns."""
        starts, count = self.indptr, self.indices.size
        is_valid = (starts[0] == 0) & (starts[-1] == count) & (starts[1:] >= starts[:-1]).all()
        starts = required(starts, is_valid, "`indptr` must rise from 0 to the number of values")
        return row_of_each(starts, count), IN_RANGE(self.indices, self.shape[1], what="column")

    def to_tuple(self) -> tuple[Tensor, Tensor, Tensor, tuple[int, ...]]:
        """The starts of the rows, the columns, the values and the shape."""
        return self.indptr, self.indices, self.values, self.shape

    def to_coo(self) -> COOTensor:
        """The same matrix, with a row and a column for each value."""
        return COOTensor(stack(self.places(), 1), self.values, self.shape)

    def mv(self, dense_vector: TensorLike) -> Tensor:
        """The product with a dense column."""
        require_same_shape("the column", known_shape(dense_vector), (self.shape[1], 1))
        return self.to_coo().times(as_tensor(dense_vector))

    def mm(self, matrix: TensorLike | CSRTensor) -> Any:
        """The product with a matrix. It is sparse if that is."""
        if not isinstance(matrix, CSRTensor):
            return self.to_coo().times(as_tensor(matrix))
        require_same_shape("the second matrix", matrix.shape, (self.shape[1], None))
        (rows, middles), columns = self.places(), matrix.places()[1]
        counts = (matrix.indptr[1:] - matrix.indptr[:-1])[middles]  # each value meets a row of the other
        mine = IOTA(counts.size).repeat_interleave(counts)
        theirs = IOTA(mine.size) - (counts.cumsum(0) - counts - matrix.indptr[middles])[mine]
        products = self.values[mine] * matrix.values[theirs]
        shape = self.shape[0], matrix.shape[1]
        return COOTensor(stack([rows[mine], columns[theirs]], 1), products, shape).coalesce().to_csr()

    def sum(self, axis: int) -> Tensor:
        """The dense sum over the rows or over the columns. The axis is kept, with size 1."""
        summed = choice("axis", normalize_axes(axis, self.ndim)[0], 0, 1)
        kept = full((self.shape[1 - summed], *self.shape[2:]), 0, self.dtype)
        return added_at(kept, self.places()[1 - summed], self.values).unsqueeze(summed)

    def add(self, b: CSRTensor, alpha: Numeric, beta: Numeric) -> CSRTensor:
        """`alpha * self + beta * b`."""
        return self.with_values(self.values * alpha)._plus(b.with_values(b.values * beta))

    def _plus(self, other: _Sparse) -> CSRTensor:
        return self.to_coo()._plus(other).to_csr()


@tensor_method("to_coo")
def _to_coo(self: Tensor) -> COOTensor:
    """The elements that are not zero, as a COOTensor."""
    return COOTensor(Tensor(self.argwhere(), dtypes.int32), self[self != 0], self.shape)


@tensor_method("to_csr")
def _to_csr(self: Tensor) -> CSRTensor:
    """The elements of a matrix that are not zero, as a CSRTensor."""
    return _to_coo(self).to_csr()
