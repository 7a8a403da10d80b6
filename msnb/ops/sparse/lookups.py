"""Lookups whose gradients are RowTensors."""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.broadcasting import full
from msnb.core.tensor import TensorLike, as_tensor
from msnb.ops.declaring import public
from msnb.ops.primitive import Primitive
from msnb.primitives import OPS, Parameter, Tensor
from msnb.primitives.indexing import IN_RANGE, along, written
from msnb.primitives.shapes import RESHAPE


def lookup_rows(table: TensorLike, indices: TensorLike) -> Tensor:
    """`table[indices]`, with a RowTensor for its gradient. Of a Parameter, only those rows are read."""
    if isinstance(table, Parameter):
        return table._as_computed(OPS["LoadRows"](table, indices))
    return OPS["gather_rows"](table, indices)


@public()
class SparseGatherV2(Primitive):
    """`Gather`, whose gradient along axis 0 is a RowTensor."""

    def __init__(self) -> None:
        super().__init__()

    def __call__(self, input_params: TensorLike, input_indices: TensorLike, axis: int) -> Tensor:
        table = as_tensor(input_params)
        if not -table.ndim <= axis < table.ndim:
            raise ValueError(f"axis {axis} is out of range for a tensor with {table.ndim} axes")
        if axis % table.ndim == 0:
            return lookup_rows(table, input_indices)
        return table[along(axis % table.ndim, IN_RANGE(input_indices, table.shape[axis], what="index"))]


@public()
class EmbeddingLookup(Primitive):
    """Rows of one piece of a larger table, which starts at row `offset`. Rows of other pieces are zero."""

    def __init__(self) -> None:
        super().__init__()

    def __call__(self, input_params: TensorLike, input_indices: TensorLike, offset: int) -> Tensor:
        table, indices = as_tensor(input_params), as_tensor(input_indices)
        shape = OPS["gather_rows"].check(table, indices).shape[indices.ndim :]
        rows = RESHAPE(indices - offset, indices.size)
        inside = (rows >= 0) & (rows < table.shape[0])
        found = lookup_rows(table, rows[inside])
        result = written(full((indices.size, *shape), 0, found.dtype), inside, found)
        return RESHAPE(result, *indices.shape, *shape)
