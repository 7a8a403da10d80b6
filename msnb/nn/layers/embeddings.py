"""Tables with a row of numbers for each id."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

import math

from msnb import ops
from msnb.ir import dtypes
from msnb.nn.arguments import check_input, count, flag, number, one_of
from msnb.nn.cell import Cell
from msnb.nn.initializers import Init, new_parameter
from msnb.ops.clipping import clipped_by_norm
from msnb.ops.sparse.lookups import lookup_rows
from msnb.primitives import Tensor
from msnb.primitives.indexing import IN_RANGE


class _Table(Cell):
    def __init__(self, vocab_size: int, embedding_size: int, init: Init, dtype: dtypes.DType) -> None:
        super().__init__()
        self.vocab_size = count("vocab_size", vocab_size)
        self.embedding_size = count("embedding_size", embedding_size)
        self.embedding_table = new_parameter("embedding_table", init, (vocab_size, embedding_size), dtype)

    def _checked(self, ids: Tensor) -> Tensor:
        return IN_RANGE(ids, self.vocab_size, what="id")

    def extend_repr(self) -> str:
        return self._settings("vocab_size embedding_size")


class Embedding(_Table):
    """The table's gradient is dense. The row `padding_idx` starts as zeros and, as in MindSpore, learns."""

    def __init__(
        self, vocab_size: int, embedding_size: int, use_one_hot: bool = False,
        embedding_table: Init = "normal", dtype: dtypes.DType = dtypes.float32,
        padding_idx: int | None = None,
    ) -> None:  # fmt: skip
        super().__init__(vocab_size, embedding_size, embedding_table, dtype)
        self.use_one_hot, self.padding_idx = flag("use_one_hot", use_one_hot), padding_idx
        if padding_idx is not None:
            number("padding_idx", count("padding_idx", padding_idx, 0), 0, vocab_size - 1)
            self.embedding_table[padding_idx] = 0

    def construct(self, ids: Tensor) -> Tensor:
        ids, table = self._checked(ids), self.embedding_table.value()
        if self.use_one_hot:
            return ops.matmul(ops.cast(ids[..., None] == ops.arange(self.vocab_size), table.dtype), table)
        return table[ids]


class _Lookup(_Table):
    def __init__(
        self, vocab_size: int, embedding_size: int, param_init: Init = "normal", target: str = "CPU",
        slice_mode: str = "batch_slice", manual_shapes: None = None, max_norm: float | None = None,
        sparse: bool = True, dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        super().__init__(vocab_size, embedding_size, param_init, dtype)
        self.target, self.sparse = one_of("target", target, ("CPU", "DEVICE")), flag("sparse", sparse)
        one_of("slice_mode", slice_mode, ("batch_slice",))
        one_of("manual_shapes", manual_shapes, (None,))
        self.max_norm = None if max_norm is None else number("max_norm", max_norm, 0)

    def _rows(self, indices: Tensor) -> Tensor:
        ids, table = self._checked(indices), self.embedding_table
        rows = lookup_rows(table, ids) if self.sparse else table.value()[ids]  # one id would give a view
        if self.max_norm is None:
            return rows
        return Tensor(clipped_by_norm(rows, self.max_norm, -1), rows.dtype)


class EmbeddingLookup(_Lookup):
    """With `sparse`, the table's gradient is a RowTensor of only the rows that were used.

    A row longer than `max_norm` is scaled down to that on its way out. Both targets run on the CPU.
    """

    def construct(self, indices: Tensor) -> Tensor:
        return self._rows(indices)


class MultiFieldEmbeddingLookup(_Lookup):
    """Weighs the rows of (batch, length) ids, and combines those of each field by "SUM", "MEAN" or "MAX".

    An id whose weight is 0 is padding. A field that has no other gives zeros.
    """

    def __init__(
        self, vocab_size: int, embedding_size: int, field_size: int, param_init: Init = "normal",
        target: str = "CPU", slice_mode: str = "batch_slice", feature_num_list: None = None,
        max_norm: float | None = None, sparse: bool = True, operator: str = "SUM",
        dtype: dtypes.DType = dtypes.float32,
    ) -> None:  # fmt: skip
        one_of("feature_num_list", feature_num_list, (None,))
        super().__init__(
            vocab_size, embedding_size, param_init, target, slice_mode, None, max_norm, sparse, dtype
        )
        self.field_size = count("field_size", field_size)
        self.operator = one_of("operator", operator, ("SUM", "MEAN", "MAX"))

    def construct(self, input_indices: Tensor, input_values: Tensor, field_ids: Tensor) -> Tensor:
        check_input(self, input_indices, (2,))
        rows = self._rows(input_indices) * input_values[..., None]
        fields = IN_RANGE(field_ids, self.field_size, what="field")[:, None]
        belongs = (fields == ops.arange(self.field_size)[:, None]) & (input_values != 0)[:, None]
        members = ops.cast(belongs, rows.dtype)
        sizes = ops.sum(members, 2, True)
        if self.operator == "MAX":
            return ops.where(
                sizes > 0, ops.amax(ops.where(belongs[..., None], rows[:, None], -math.inf), 2), 0
            )
        return members @ rows if self.operator == "SUM" else members @ rows / ops.maximum(sizes, 1)


__all__ = ["Embedding", "EmbeddingLookup", "MultiFieldEmbeddingLookup"]
