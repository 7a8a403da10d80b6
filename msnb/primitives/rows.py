"""Primitives that make a RowTensor and take it apart. Its gradient is that of its values."""

from __future__ import annotations

from typing import Any

import numpy as np

from msnb.ir.types import RowType, TensorType, shape_text
from msnb.primitives.data import Array, Rows
from msnb.primitives.errors import DtypeError
from msnb.primitives.promotion import unchanged
from msnb.primitives.record import Kind, Op, each
from msnb.primitives.tensor import as_tensor


def _rows_type(indices: TensorType, values: TensorType, *, shape: tuple[int, ...]) -> RowType:
    """MindSpore raises TypeError for all of these, shapes included."""
    problem = f"cannot make a RowTensor of shape {shape_text(shape)} from indices {{0}} and values {{1}}"
    if indices.dtype.kind not in "iu" or len(indices.shape) != 1:
        raise DtypeError(problem, "The indices must be a vector of integers.")
    if not shape or not all(isinstance(size, int) and size >= 0 for size in shape):
        raise DtypeError(problem, "The shape needs one size or more, none of them negative.")
    expected = (*indices.shape, *shape[1:])
    if len(values.shape) != len(shape) or any(
        m != n and None not in (m, n) for m, n in zip(values.shape, expected)
    ):
        raise DtypeError(problem, f"The values need one row for each index: shape {shape_text(expected)}.")
    return RowType(indices, values, shape)


def _make_rows(indices: Array, values: Array, shape: tuple[int, ...]) -> Rows:
    if values.shape != (len(indices), *shape[1:]):
        raise ValueError(f"values of shape {values.shape} are not {len(indices)} rows of shape {shape}")
    return Rows(indices, values, shape)


def _to_dense(rows: Rows) -> Any:
    dense = np.zeros(rows.shape, rows.values.dtype)
    np.add.at(dense, rows.indices, rows.values)
    return dense


MAKE_ROWS = Op(
    "make_rows",
    Kind.OTHER,
    _rows_type,
    _make_rows,
    each(None, lambda g, out, indices, values, shape: g),
    prepare=lambda indices, values: [as_tensor(indices), as_tensor(values)],
)

ROW_INDICES = Op(
    "row_indices", Kind.OTHER, lambda rows: rows.indices, lambda rows: rows.indices, prepare=unchanged
)

ROW_VALUES = Op(
    "row_values",
    Kind.OTHER,
    lambda rows: rows.values,
    lambda rows: rows.values,
    each(lambda g, out, rows: g),
    prepare=unchanged,
)

ROWS_TO_DENSE = Op(
    "rows_to_dense",
    Kind.OTHER,
    lambda rows: TensorType(rows.values.dtype, rows.shape),
    _to_dense,
    each(lambda g, out, rows: g[rows.indices]),
    prepare=unchanged,
)
