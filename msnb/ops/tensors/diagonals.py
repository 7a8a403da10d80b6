"""Diagonals, bands and triangles of matrices."""

# mypy: no-warn-return-any
from __future__ import annotations

import itertools
import math

from msnb.core.broadcasting import full
from msnb.core.tensor import DTypeLike, Integer, Numeric, Size, Sizes, TensorLike, as_tensor
from msnb.ir import dtypes
from msnb.ops.arguments import (
    as_tuple,
    choice,
    known_shape,
    larger,
    require_rank,
    require_same_shape,
    smaller,
)
from msnb.ops.declaring import operation, operator_class, respelled, tensor_method
from msnb.ops.tensors.arrays import atleast_2d, concat, moveaxis, ravel
from msnb.ops.tensors.indexing import nonzero
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import added_at, along, written
from msnb.primitives.matrices import offsets
from msnb.primitives.shapes import IOTA, RESHAPE


@operation(method=True, mint=True, numpy=respelled(k="diagonal"))
def tril(input: TensorLike, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros above a diagonal. 0 is the main one, and those above it are positive."""
    x = require_rank("tril", input, at_least=2)
    return WHERE(offsets(*x.shape[-2:]) <= diagonal, x, False)


@operation(method=True, mint=True, numpy=respelled(k="diagonal"))
def triu(input: TensorLike, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros below a diagonal. 0 is the main one, and those above it are positive."""
    x = require_rank("triu", input, at_least=2)
    return WHERE(offsets(*x.shape[-2:]) >= diagonal, x, False)


@operation()
def diagonal(input: TensorLike, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy of the diagonal over two axes, as the last axis."""
    x = moveaxis(input, (dim1, dim2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    positions = IOTA(smaller(*x.shape[-2:]))
    return x[..., positions, positions]


@tensor_method("diagonal")
def _diagonal_method(self: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A copy of the diagonal over two axes, as the last axis."""
    return diagonal(self, offset, axis1, axis2)


@operation()
def diag_embed(input: TensorLike, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices that have the last axis of `input` on a diagonal."""
    x = require_rank("diag_embed", input, at_least=1)
    positions, order = IOTA(x.shape[-1]), x.shape[-1] + abs(offset)
    subscript = ..., positions + max(-offset, 0), positions + max(offset, 0)
    return moveaxis(
        written(full((*x.shape[:-1], order, order), 0, x.dtype), subscript, x), (-2, -1), (dim1, dim2)
    )


@operation(method=True, numpy=respelled(k="offset"))
def diagflat(input: TensorLike, offset: int = 0) -> Tensor:
    """A matrix that has all the elements on a diagonal."""
    return diag_embed(ravel(input), offset)


def to_or_from_diagonal(input: TensorLike, offset: int) -> Tensor:
    """NumPy's and PyTorch's `diag`: a vector becomes a diagonal, and a matrix gives its own."""
    x = require_rank("diag", input, 1, 2)
    return (diag_embed if x.ndim == 1 else diagonal)(x, offset)


@operation(method=True, operator=True)
def diag(input: TensorLike) -> Tensor:
    """A tensor of twice the rank, with `input` on its diagonal. To read a diagonal, use `diagonal`."""
    return RESHAPE(diagflat(input), *as_tensor(input).shape * 2)


@operator_class()
def DiagPart(input_x: TensorLike) -> Tensor:
    """The opposite of `Diag`: the elements that have one position on both halves of the axes."""
    x = require_rank("DiagPart", input_x, at_least=2)
    require_same_shape("the operand of DiagPart", known_shape(x), known_shape(x)[: x.ndim // 2] * 2)
    half = x.shape[: x.ndim // 2]
    return RESHAPE(diagonal(RESHAPE(x, math.prod(half), math.prod(half))), *half)


@operation(method=True)
def diagonal_scatter(
    input: TensorLike, src: TensorLike, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    """The tensor with `src` in place of a diagonal over two axes."""
    x = moveaxis(input, (dim1, dim2), (-2, -1))
    shape = diagonal(x, offset, -2, -1).shape
    require_same_shape("`src`", known_shape(src), known_shape(full(shape, False, bool)))
    positions = IOTA(shape[-1])
    x = written(x, (..., positions + max(-offset, 0), positions + max(offset, 0)), src)
    return moveaxis(x, (-2, -1), (dim1, dim2))


@operation(ops=False, method=True, in_place=True, operator=True, settings=("fill_value", "wrap"))
def fill_diagonal(input_x: TensorLike, fill_value: Numeric, wrap: bool = False) -> Tensor:
    """The tensor with a value on its main diagonal. With `wrap`, that starts again in a tall matrix."""
    x = require_rank("fill_diagonal", input_x, at_least=2)
    if x.ndim > 2:
        require_same_shape("a tensor of more than two axes", known_shape(x), known_shape(x)[:1] * x.ndim)
        return written(x, (IOTA(x.shape[0]),) * x.ndim, fill_value)
    rows = IOTA(x.shape[0])[:, None]
    is_on = (rows % (x.shape[1] + 1) if wrap else rows) == IOTA(x.shape[1])
    return WHERE(is_on, Tensor(fill_value, x.dtype), x)


@operation()
def block_diag(*inputs: TensorLike) -> Tensor:
    """A matrix that has these along its diagonal, and zeros elsewhere. A vector counts as a row."""
    blocks = [atleast_2d(require_rank("block_diag", each, 0, 1, 2)) for each in inputs]
    edges = [0, *itertools.accumulate(block.shape[1] for block in blocks)]
    return concat([
        written(full((block.shape[0], edges[-1]), 0, block.dtype), along(1, slice(*columns)), block)
        for block, columns in zip(blocks, itertools.pairwise(edges))
    ])  # fmt: skip


def _positions(is_inside: Tensor, dtype: DTypeLike) -> Tensor:
    return Tensor(nonzero(is_inside).T, dtype)


@operation()
def tril_indices(row: int, col: int, offset: int = 0, *, dtype: DTypeLike = dtypes.int64) -> Tensor:
    """The rows, and below them the columns, of the places on and below a diagonal."""
    return _positions(offsets(row, col) <= offset, dtype)


@operation()
def triu_indices(row: int, col: int, offset: int = 0, *, dtype: DTypeLike = dtypes.int64) -> Tensor:
    """The rows, and below them the columns, of the places on and above a diagonal."""
    return _positions(offsets(row, col) >= offset, dtype)


@operator_class()
def TrilIndices(*, row: int, col: int, offset: int = 0, dtype: DTypeLike = dtypes.int32) -> Tensor:
    """The rows, and below them the columns, of the places on and below a diagonal."""
    return tril_indices(row, col, offset, dtype=dtype)


@operator_class()
def TriuIndices(*, row: int, col: int, offset: int = 0, dtype: DTypeLike = dtypes.int32) -> Tensor:
    """The rows, and below them the columns, of the places on and above a diagonal."""
    return triu_indices(row, col, offset, dtype=dtype)


# Bands. One is kept as a row for each diagonal, the highest first. `align` says at which end of its row a
# shorter diagonal lies: first for those above the main one, and then for those below.


@operation(operator=True)
def matrix_band_part(x: TensorLike, lower: Integer, upper: Integer) -> Tensor:
    """Each matrix with zeros outside so many diagonals below and above the main one. -1 keeps them all."""
    x, below, above = require_rank("matrix_band_part", x, at_least=2), as_tensor(lower), as_tensor(upper)
    offset = offsets(*x.shape[-2:])
    return WHERE(((below < 0) | (-offset <= below)) & ((above < 0) | (offset <= above)), x, False)


def _band(k: Sizes) -> tuple[int, int]:
    """The lowest and the highest diagonal. They decide a rank, so compiled code needs them as constants."""
    given = [*map(int, as_tuple(k))]
    if len(given) not in (1, 2) or given[0] > given[-1]:
        raise ValueError(f"`k` must be one diagonal, or the lowest and the highest, not {given}")
    return given[0], given[-1]


def _longest(rows: Size, columns: Size, low: int, high: int) -> Size:
    return smaller(rows + min(high, 0), columns - max(low, 0))


def _slack(offset: Tensor, rows: Size, columns: Size, longest: Size, align: str) -> Tensor:
    """How far along its row each diagonal starts."""
    above, below = choice("align", align, "RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT").split("_")
    length = (rows + offset.minimum(0)).minimum(columns - offset.maximum(0))
    return WHERE(WHERE(offset >= 0, above == "RIGHT", below == "RIGHT"), longest - length, 0)


@operation(operator="MatrixDiagPartV3", settings=("align",))
def matrix_diag_part(x: TensorLike, k: Sizes, padding_value: Numeric, align: str = "RIGHT_LEFT") -> Tensor:
    """The diagonal `k` of each matrix, or those from `k[0]` to `k[1]`."""
    x, (low, high) = require_rank("matrix_diag_part", x, at_least=2), _band(k)
    rows, columns = x.shape[-2:]
    offset, longest = high - IOTA(high - low + 1)[:, None], _longest(rows, columns, low, high)
    step = IOTA(longest) - _slack(offset, rows, columns, longest, align)
    row, column = step - offset.minimum(0), step + offset.maximum(0)
    is_inside = (step >= 0) & (row < rows) & (column < columns)
    band = WHERE(is_inside, x[..., row * is_inside, column * is_inside], Tensor(padding_value, x.dtype))
    return band[..., 0, :] if low == high else band


@operation(operator="MatrixSetDiagV3", settings=("align",))
def matrix_set_diag(x: TensorLike, diagonal: TensorLike, k: Sizes = 0, align: str = "RIGHT_LEFT") -> Tensor:
    """Each matrix with other values on its diagonal `k`, or on those from `k[0]` to `k[1]`."""
    x, (low, high) = require_rank("matrix_set_diag", x, at_least=2), _band(k)
    band, (rows, columns) = Tensor(diagonal, x.dtype), x.shape[-2:]
    band = band[..., None, :] if low == high else band
    offset, longest = offsets(rows, columns), _longest(rows, columns, low, high)
    wanted = *known_shape(x)[:-2], high - low + 1, longest if isinstance(longest, int) else None
    require_same_shape("the rows of diagonals", known_shape(band), wanted)
    step = IOTA(rows)[:, None].minimum(IOTA(columns)) + _slack(offset, rows, columns, longest, align)
    is_inside = (offset >= low) & (offset <= high)
    return WHERE(is_inside, band[..., (high - offset) * is_inside, step * is_inside], x)


@operation(operator="MatrixDiagV3", settings=("align",))
def matrix_diag(
    x: TensorLike, k: Sizes = 0, num_rows: Integer = -1, num_cols: Integer = -1, padding_value: Numeric = 0,
    align: str = "RIGHT_LEFT",
) -> Tensor:  # fmt: skip
    """Matrices with `x` on the diagonal `k`, or on those from `k[0]` to `k[1]`.

    A size of -1 is worked out.
    """
    low, high = _band(k)
    x, rows, columns = require_rank("matrix_diag", x, at_least=1 + (low < high)), int(num_rows), int(num_cols)
    least = x.shape[-1] - min(high, 0), x.shape[-1] + max(low, 0)
    if rows == columns == -1:
        shape = (larger(*least),) * 2
    else:
        shape = least[0] if rows == -1 else rows, least[1] if columns == -1 else columns
    blank = full((*x.shape[: x.ndim - 1 - (low < high)], *shape), padding_value, x.dtype)
    return matrix_set_diag(blank, x, (low, high), align)


@operator_class()
def TridiagonalMatMul(
    superdiag: TensorLike, maindiag: TensorLike, subdiag: TensorLike, rhs: TensorLike
) -> Tensor:
    """A matrix of three diagonals, times `rhs`. Each is a row, whose element i is in row i of the matrix."""
    above, main, below = (
        require_rank("a diagonal", x, at_least=2).mT for x in (superdiag, maindiag, subdiag)
    )
    x = require_rank("`rhs`", rhs, at_least=2)
    first, last = (..., slice(-1), slice(None)), (..., slice(1, None), slice(None))
    return added_at(added_at(main * x, first, above[first] * x[last]), last, below[last] * x[first])
