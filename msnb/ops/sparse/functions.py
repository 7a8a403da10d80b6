"""The functions and operator classes for sparse tensors."""

# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from msnb.core.broadcasting import full
from msnb.core.promotion import widened
from msnb.core.tensor import DTypeLike, Numeric, Sizes, TensorLike, Tensors, as_tensor
from msnb.ops.arguments import as_tuple, require_same_shape
from msnb.ops.declaring import operation, operator_class
from msnb.ops.network import activations
from msnb.ops.sparse.segments import unsorted_segment_sum
from msnb.ops.sparse.tensors import COOTensor, CSRTensor, row_of_each, row_starts
from msnb.ops.tensors import analytic, logic, pointwise
from msnb.ops.tensors.arrays import concat
from msnb.primitives import OPS, RowTensor, Tensor
from msnb.primitives.elementwise import EXP
from msnb.primitives.indexing import added_at, along, written
from msnb.primitives.reductions import normalize_axes

S = TypeVar("S")


def _checked(x: object, kind: type[S]) -> S:
    if not isinstance(x, kind):
        raise TypeError(f"expected a {kind.__name__}, and got a {type(x).__name__}")
    return x


def _declare_on_values(
    prefix: str, kind: type[COOTensor | CSRTensor], name: str, compute: Callable[..., Tensor]
) -> None:
    def function(x: Any) -> Any:
        sparse: Any = _checked(x, kind)
        return sparse.with_values(compute(sparse.values))

    function.__name__ = f"{prefix}_{name}"
    function.__doc__ = f"`{name}` of each value that a {kind.__name__} stores. The other places stay zero."
    function.__annotations__ = {"x": kind.__name__, "return": kind.__name__}
    operation()(function)


_ON_VALUES = {
    analytic: "acos acosh asin asinh atan atanh cos cosh exp expm1 log log1p sin sinh sqrt tan tanh",
    pointwise: "abs ceil floor neg round square",
    logic: "isfinite isinf isnan",
    activations: "relu relu6 sigmoid softsign",
}
for _prefix, _kind in ("coo", COOTensor), ("csr", CSRTensor):
    _declare_on_values(_prefix, _kind, "inv", pointwise.reciprocal)
    for _module, _names in _ON_VALUES.items():
        for _name in _names.split():
            _declare_on_values(_prefix, _kind, _name, getattr(_module, _name))

# Making them, and taking them apart


def _conjugated(x: Any) -> Any:
    return x.with_values(x.values.conj()) if isinstance(x, COOTensor | CSRTensor) else x.conj()


@operation("make_sparse_tensor")
def make_coo_tensor(indices: TensorLike, values: TensorLike, dense_shape: Sizes) -> COOTensor:
    """A COOTensor."""
    return COOTensor(indices, values, dense_shape)


@operation()
def make_csr_tensor(indptr: TensorLike, indices: TensorLike, values: TensorLike, shape: Sizes) -> CSRTensor:
    """A CSRTensor."""
    return CSRTensor(indptr, indices, values, shape)


@operation()
def make_row_tensor(indices: TensorLike, values: TensorLike, dense_shape: Sequence[int]) -> RowTensor:
    """A RowTensor."""
    return RowTensor(indices, values, dense_shape)


@operation(ops=("coo_tensor_get_indices", "csr_tensor_get_indices", "row_tensor_get_indices"))
def _indices(x: COOTensor | CSRTensor | RowTensor) -> Tensor:
    """The `indices` of a sparse tensor."""
    return Tensor(x.indices)


@operation(ops=("coo_tensor_get_values", "csr_tensor_get_values", "row_tensor_get_values"))
def _values(x: COOTensor | CSRTensor | RowTensor) -> Tensor:
    """The `values` of a sparse tensor."""
    return Tensor(x.values)


@operation(ops=("coo_tensor_get_dense_shape", "csr_tensor_get_dense_shape", "row_tensor_get_dense_shape"))
def _dense_shape(x: COOTensor | CSRTensor | RowTensor) -> tuple[int, ...]:
    """The shape of the dense tensor that a sparse one stands for."""
    return x.shape


@operation()
def csr_tensor_get_indptr(x: CSRTensor) -> Tensor:
    """Where each row starts among the values."""
    return Tensor(x.indptr)


@operation()
def dense_to_sparse_coo(tensor: TensorLike) -> COOTensor:
    """The elements that are not zero, as a COOTensor."""
    return as_tensor(tensor).to_coo()


@operation()
def dense_to_sparse_csr(tensor: TensorLike) -> CSRTensor:
    """The elements of a matrix that are not zero, as a CSRTensor."""
    return as_tensor(tensor).to_csr()


@operation()
def csr_to_coo(tensor: CSRTensor) -> COOTensor:
    """The same matrix, with a row and a column for each value."""
    return _checked(tensor, CSRTensor).to_coo()


@operation()
def csr_to_dense(csr_tensor: CSRTensor) -> Tensor:
    """The whole matrix."""
    return _checked(csr_tensor, CSRTensor).to_dense()


@operation()
def coo2csr(row_indices: TensorLike, height: int) -> Tensor:
    """For sorted row numbers, where each row starts, and where the last ends."""
    return row_starts(as_tensor(row_indices), height)


@operation()
def csr2coo(indptr: TensorLike, nnz: int) -> Tensor:
    """The row of each of `nnz` values, from where the rows start."""
    return row_of_each(as_tensor(indptr), nnz)


@operation()
def csr_gather(indptr: TensorLike, indices: TensorLike, dense: TensorLike, sparse_shape: Sizes) -> Tensor:
    """The elements of `dense` in the places of a CSRTensor."""
    return CSRTensor(indptr, indices, indices, as_tuple(sparse_shape)[:2]).met_in(dense)


@operation(operator=True)
def coalesce(x_indices: TensorLike, x_values: TensorLike, x_shape: Sizes) -> Tensors:
    """A sparse tensor's parts, with each place given once, in order. Here a place is a column of indices."""
    merged = COOTensor(as_tensor(x_indices).T, x_values, x_shape).coalesce()
    return merged.indices.T, merged.values, Tensor(x_shape)


# Arithmetic


@operation()
def row_tensor_add(x: RowTensor, y: RowTensor) -> RowTensor:
    """The sum of two RowTensors."""
    return _checked(x, RowTensor) + _checked(y, RowTensor)


@operation()
def coo_add(x1: COOTensor, x2: COOTensor, thresh: Numeric) -> COOTensor:
    """The sum, without the values whose size is below `thresh`."""
    return _checked(x1, COOTensor).add(x2, thresh)


@operation()
def csr_add(a: CSRTensor, b: CSRTensor, alpha: Numeric, beta: Numeric) -> CSRTensor:
    """`alpha * a + beta * b`."""
    return _checked(a, CSRTensor).add(b, alpha, beta)


@operation()
def csr_mul(x: CSRTensor, y: TensorLike) -> CSRTensor:
    """Each value, times the element of a dense tensor in its place."""
    return _checked(x, CSRTensor) * y


@operation()
def csr_div(x: CSRTensor, y: TensorLike) -> Tensor:
    """Each value, divided by the element of a dense tensor in its place. It gives only the values."""
    return (_checked(x, CSRTensor) / y).values


@operation()
def csr_mv(csr_tensor: CSRTensor, dense: TensorLike) -> Tensor:
    """The product with a dense column."""
    return _checked(csr_tensor, CSRTensor).mv(dense)


@operation()
def csr_reduce_sum(csr_tensor: CSRTensor, axis: int) -> Tensor:
    """The dense sum over the rows or over the columns. The axis is kept, with size 1."""
    return _checked(csr_tensor, CSRTensor).sum(axis)


@operation()
def csr_mm(
    a: CSRTensor, b: CSRTensor | Tensor, trans_a: bool = False, trans_b: bool = False,
    adjoint_a: bool = False, adjoint_b: bool = False,
) -> Any:  # fmt: skip
    """The product of a sparse matrix and a dense or a sparse one. Either may be transposed or adjoint."""

    def turned(x: Any, is_adjoint: bool) -> Any:
        x = _conjugated(x) if is_adjoint else x
        return x.to_coo().transposed().to_csr() if isinstance(x, CSRTensor) else x.T

    left = _checked(a, CSRTensor)
    left = turned(left, adjoint_a) if trans_a or adjoint_a else left
    return left.mm(turned(b, adjoint_b) if trans_b or adjoint_b else b)


@operation()
def csr_softmax(logits: CSRTensor, dtype: DTypeLike) -> CSRTensor:
    """The softmax of the values that each row stores."""
    rows, x = _checked(logits, CSRTensor).places()[0], widened(Tensor(logits.values, dtype))
    rising = x.argsort()  # of several writes to one place the last stays, which is then the row's largest
    peaks = OPS["stop_gradient"](written(full(logits.shape[:1], 0, x.dtype), rows[rising], x[rising]))
    powers = EXP(x - peaks[rows])
    return logits.with_values(
        Tensor(powers / unsorted_segment_sum(powers, rows, logits.shape[0])[rows], dtype)
    )


@operation()
def coo_concat(sp_input: Sequence[COOTensor], concat_dim: int = 0) -> COOTensor:
    """The COOTensors, joined along an axis."""
    first = _checked(sp_input[0], COOTensor)
    [axis], indices, length = normalize_axes(concat_dim, first.ndim), [], 0
    for part in sp_input:
        require_same_shape(
            "each tensor to join", part.shape, (*first.shape[:axis], None, *first.shape[axis + 1 :])
        )
        indices.append(added_at(part.indices, along(1, axis), length))
        length += part.shape[axis]
    shape = *first.shape[:axis], length, *first.shape[axis + 1 :]
    return COOTensor(concat(indices), concat([part.values for part in sp_input]), shape).coalesce()


# Operators that take the parts of a COOTensor


@operator_class()
def SparseToDense(indices: TensorLike, values: TensorLike, sparse_shape: Sizes) -> Tensor:
    """Zeros of a shape, with each value at the position in its row of `indices`."""
    return COOTensor(indices, values, sparse_shape).to_dense()


@operator_class()
def SparseTensorDenseAdd(
    x1_indices: TensorLike, x1_values: TensorLike, x1_shape: Sizes, x2: TensorLike
) -> Tensor:
    """The sum of a sparse tensor and a dense one."""
    return COOTensor(x1_indices, x1_values, x1_shape) + x2


@operator_class()
def SparseTensorDenseMatmul(
    indices: TensorLike, values: TensorLike, sparse_shape: Sizes, dense: TensorLike, *,
    adjoint_st: bool = False, adjoint_dt: bool = False,
) -> Tensor:  # fmt: skip
    """The product of a sparse matrix and a dense one. Either may be transposed first."""
    left, right = COOTensor(indices, values, sparse_shape), as_tensor(dense)
    return (_conjugated(left).transposed() if adjoint_st else left).times(right.H if adjoint_dt else right)


@operator_class()
def SparseSlice(
    indices: TensorLike, values: TensorLike, shape: TensorLike, start: TensorLike, size: TensorLike
) -> Tensors:
    """The indices, values and shape of the block of a sparse tensor that has `size`, from `start` on."""
    places = as_tensor(indices) - start
    is_inside = ((places >= 0) & (places < size)).all(1)
    return (
        places[is_inside],
        as_tensor(values)[is_inside],
        (as_tensor(shape) - start).minimum(size).maximum(0),
    )
