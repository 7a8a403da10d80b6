"""Tables of embeddings, and the other products with a weight that layers are made of."""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.broadcasting import full
from msnb.core.promotion import widened, works_in_float32
from msnb.core.tensor import TensorLike, as_tensor
from msnb.ops.arguments import choice, known_shape, require_rank, require_same_shape, writable
from msnb.ops.declaring import operation
from msnb.ops.tensors.arrays import equal_parts, stack
from msnb.ops.tensors.reductions import vector_norm
from msnb.primitives import Tensor
from msnb.primitives.elementwise import STOP_GRADIENT, WHERE
from msnb.primitives.indexing import IN_RANGE, added_at, written
from msnb.primitives.shapes import RESHAPE


def _with_gradient_times(x: Tensor, factor: Tensor) -> Tensor:
    fixed = STOP_GRADIENT(x)
    return fixed + (x - fixed) * Tensor(factor, x.dtype)


@operation(functional=True)
def embedding(
    input: TensorLike, weight: TensorLike, padding_idx: int | None = None, max_norm: float | None = None,
    norm_type: float = 2.0, scale_grad_by_freq: bool = False,
) -> Tensor:  # fmt: skip
    """The rows of `weight` at these ids. The row at `padding_idx` gets no gradient.

    Those of them that are longer than `max_norm` are first scaled down to that, in `weight` itself. With
    `scale_grad_by_freq`, a row's gradient is divided by how often its id occurs.
    """
    table = require_rank("the table of an embedding", weight, 2)
    ids = IN_RANGE(input, table.shape[0], what="id")
    if max_norm is not None:
        rows = widened(table[ids])
        norms = vector_norm(rows, norm_type, -1, True)
        factors = WHERE(norms > max_norm, max_norm / (norms + 1e-7), 1)
        shortened = STOP_GRADIENT(rows * factors) + (rows - STOP_GRADIENT(rows))
        writable(weight)._become(written(table, ids, Tensor(shortened, table.dtype)))
    rows = table[ids]
    if scale_grad_by_freq:
        counts = added_at(full(table.shape[:1], 0, int), ids, 1)
        rows = _with_gradient_times(rows, 1 / counts[ids][..., None])
    if padding_idx is None:
        return rows
    padding = IN_RANGE(padding_idx + table.shape[0] * (padding_idx < 0), table.shape[0], what="`padding_idx`")
    return WHERE((ids == padding)[..., None], STOP_GRADIENT(rows), rows)


@operation()
@works_in_float32
def bidense(
    input1: TensorLike, input2: TensorLike, weight: TensorLike, bias: TensorLike | None = None
) -> Tensor:
    """`input1 @ weight[i] @ input2 + bias[i]` for each i, on the last axes. `weight` is [out, in1, in2]."""
    a, b = require_rank("bidense", input1, at_least=1), require_rank("bidense", input2, at_least=1)
    require_same_shape("`input2`", known_shape(b), (*known_shape(a)[:-1], None))
    w = as_tensor(weight)
    require_same_shape("the weight", known_shape(w), (None, known_shape(a)[-1], known_shape(b)[-1]))
    outputs, first, second = w.shape
    halfway = RESHAPE(a @ RESHAPE(w.swapaxes(0, 1), first, outputs * second), *a.shape[:-1], outputs, second)
    y = (halfway * b[..., None, :]).sum(-1)
    return y if bias is None else y + bias


@operation()
@works_in_float32
def rotary_position_embedding(x: TensorLike, cos: TensorLike, sin: TensorLike, mode: int = 0) -> Tensor:
    """Turn pairs of features by an angle. A pair has one from each half or, with `mode` 1, two neighbours."""
    x, mode = as_tensor(x), choice("mode", mode, 0, 1)
    first, second = (x[..., ::2], x[..., 1::2]) if mode else equal_parts(x, 2, -1)
    return x * cos + RESHAPE(stack([-second, first], -1 if mode else -2), *x.shape) * sin
