"""Primitives that make a RowTensor and take it apart, and the lookup whose gradient is one.

A RowTensor's own gradient is that of its values. It has no room for a batch axis, so `vmap` loops over it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from msnb.core.data import Array, Rows
from msnb.core.errors import DtypeError, ShapeError
from msnb.core.promotion import unchanged
from msnb.core.record import NO_GRADIENT, Kind, Op, Trait, each
from msnb.core.registry import OPS
from msnb.core.row_tensor import RowTensor
from msnb.core.rules.batching import BatchedCall, by_loop, padded
from msnb.core.tensor import Tensor, as_tensor
from msnb.ir import dtypes
from msnb.ir.types import RowType, TensorType, shape_text
from msnb.primitives.indexing import IN_RANGE, gather_factors
from msnb.primitives.shapes import IOTA


def _rows_type(indices: TensorType, values: TensorType, *, shape: tuple[int, ...]) -> RowType:
    """MindSpore raises TypeError for all of these, shapes included."""
    problem = f"cannot make a RowTensor of shape {shape_text(shape)} from indices {{0}} and values {{1}}"
    if not dtypes.is_integer(indices.dtype) or len(indices.shape) != 1:
        raise DtypeError(problem, "The indices must be a vector of integers.")
    if not shape or not all(isinstance(size, int) and size >= 0 for size in shape):
        raise DtypeError(problem, "The shape needs one size or more, none of them negative.")
    expected = (*indices.shape, *shape[1:])
    if len(values.shape) != len(shape) or any(
        m != n and None not in (m, n) for m, n in zip(values.shape, expected)
    ):
        raise DtypeError(problem, f"The values need one row for each index: shape {shape_text(expected)}.")
    return RowType(indices, values, shape)


def checked_rows(indices: Array, count: int) -> Any:
    """A negative row number is a mistake here: it would give one row two names."""
    return IN_RANGE.kernel(indices, count, what="row")


def _make_rows(indices: Array, values: Array, shape: tuple[int, ...]) -> Rows:
    if values.shape != (len(indices), *shape[1:]):
        raise ValueError(f"values of shape {values.shape} are not {len(indices)} rows of shape {shape}")
    return Rows(checked_rows(indices, shape[0]), values, shape)


def _merged(rows: Rows) -> Rows:
    indices, first, places = np.unique(rows.indices, return_index=True, return_inverse=True)
    values, repeats = rows.values[first], np.ones(len(places), bool)
    repeats[first] = False
    np.add.at(values, places[repeats], rows.values[repeats])  # this is slow, so it gets only the repeats
    return Rows(indices, values, rows.shape)


def _merged_type(rows: RowType) -> RowType:
    indices, values = (
        TensorType(part.dtype, (None, *part.shape[1:])) for part in (rows.indices, rows.values)
    )
    return RowType(indices, values, rows.shape)


def _distinct(rows: Rows) -> tuple[Array, Array]:
    merged = _merged(rows)
    order = np.argsort(np.unique(rows.indices, return_index=True)[1])
    order = np.concatenate([order, order[:1].repeat(min(len(rows.indices), rows.shape[0]) - len(order))])
    return merged.indices[order], merged.values[order]


def _distinct_type(rows: RowType) -> tuple[TensorType, ...]:
    given = rows.indices.shape[0]
    count = None if given is None else min(given, rows.shape[0] or 0)
    return tuple(TensorType(part.dtype, (count, *part.shape[1:])) for part in (rows.indices, rows.values))


def _to_dense(rows: Rows) -> Any:
    dense = np.zeros(rows.shape, rows.values.dtype)
    merged = _merged(rows)
    dense[merged.indices] = merged.values
    return dense


MAKE_ROWS = Op(
    "make_rows",
    Kind.OTHER,
    _rows_type,
    _make_rows,
    each(NO_GRADIENT, lambda g, out, indices, values, shape: g),
    prepare=lambda indices, values: [as_tensor(indices), as_tensor(values)],
    traits=Trait.MAY_FAIL | Trait.COMPLEX,
    batch=by_loop,
    forward=lambda tangents, *_, shape: tangents[1],
)

ROW_INDICES = Op(
    "row_indices",
    Kind.OTHER,
    lambda rows: rows.indices,
    lambda rows: rows.indices,
    NO_GRADIENT,
    prepare=unchanged,
    batch=by_loop,
)

ROW_VALUES = Op(
    "row_values",
    Kind.OTHER,
    lambda rows: rows.values,
    lambda rows: rows.values,
    each(lambda g, out, rows: g),
    prepare=unchanged,
    linear=1,
    batch=by_loop,
)

ROWS_TO_DENSE = Op(
    "rows_to_dense",
    Kind.OTHER,
    lambda rows: TensorType(rows.values.dtype, rows.shape),
    _to_dense,
    each(lambda g, out, rows: g[rows.indices]),
    prepare=unchanged,
    linear=1,
    batch=by_loop,
)

MERGE_ROWS = Op(
    "merge_rows",
    Kind.OTHER,
    _merged_type,
    _merged,
    each(lambda g, out, rows: RowTensor(out.indices, g, out.dense_shape).to_dense()[rows.indices]),
    prepare=unchanged,
    batch=by_loop,
    linear_in_each=1,
    traits=Trait.COMPLEX,
)

# The indices and the summed values of the distinct rows, as they first appear, and then the first row over
# and over. Writing a row twice does no harm, and so the sizes are known before the graph runs.
DISTINCT_ROWS = Op(
    "distinct_rows",
    Kind.OTHER,
    _distinct_type,
    _distinct,
    NO_GRADIENT,
    prepare=unchanged,
    several=True,
    batch=by_loop,
)


def looked_up_type(table: TensorType, indices: TensorType) -> TensorType:
    if not dtypes.is_integer(indices.dtype):
        raise DtypeError("cannot look up the rows {1} of {0}", "Row numbers must be integers.")
    if not table.shape or table.size is None:
        raise ShapeError("cannot look up rows of {0}", "A table needs one axis or more, all of known size.")
    return TensorType(table.dtype, (*indices.shape, *table.shape[1:]))


def lookup_gradient(g: Tensor, out: Tensor, table: Tensor, indices: Tensor) -> RowTensor:
    if indices.ndim != 1:
        indices, g = OPS["reshape"](indices, indices.size), OPS["reshape"](g, indices.size, *table.shape[1:])
    return RowTensor(indices, g, table.shape)


def _batched_lookup(call: BatchedCall) -> Any:
    table, indices = call.operands
    if not call.is_batched[0]:
        return call.apply(table, indices)
    examples = padded(IOTA(call.size), indices.ndim - call.is_batched[1])
    return table[examples, IN_RANGE(indices, table.shape[1], what="row")]


GATHER_ROWS = Op(
    "gather_rows",
    Kind.OTHER,
    looked_up_type,
    lambda table, indices: table.take(checked_rows(indices, len(table)), axis=0),
    each(lookup_gradient),
    prepare=lambda table, indices: [as_tensor(table), as_tensor(indices)],
    linear=1,
    traits=Trait.ROWS | Trait.MAY_FAIL,
    batch=_batched_lookup,
    factors=gather_factors,
)
