"""What every gradient needs, on the tape and in a graph: zeros, sums, and the shape of its input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msnb.core.broadcasting import full, sum_to
from msnb.core.modes import Attrs
from msnb.core.promotion import converted
from msnb.core.registry import OPS
from msnb.core.row_tensor import RowTensor
from msnb.core.rules.complex_numbers import conj, is_complex, real
from msnb.core.rules.traits import Trait
from msnb.core.storage import Patch
from msnb.core.tensor import Tensor
from msnb.ir import dtypes

if TYPE_CHECKING:
    from msnb.core.record import Op


def shaped_like_gradient(primal: Any) -> Any:
    """The tensor whose type a gradient of `primal` has. Of a RowTensor, only the values have one."""
    return primal.values if isinstance(primal, RowTensor) else primal


def zero_gradient(primal: Any) -> Any:
    like = shaped_like_gradient(primal)
    return full(like.shape, 0, like.dtype)


def dense(gradient: Any) -> Any:
    return gradient.to_dense() if isinstance(gradient, RowTensor) else gradient


def add_gradients(a: Any, b: Any) -> Any:
    """Rows stay rows as long as both sides are."""
    if isinstance(a, RowTensor) and isinstance(b, RowTensor):
        return RowTensor(
            OPS["concat"](a.indices, b.indices, axis=0),
            OPS["concat"](a.values, b.values, axis=0),
            a.dense_shape,
        )
    return dense(a) + dense(b)


def conformed(gradient: Any, primal: Any) -> Any:
    """The gradient in its input's shape and dtype: this undoes broadcasting and promotion.

    An integer that was used as a float gets a float, since its gradient need not be whole.
    A real number that was used as a complex one can move only along the real axis.
    """
    if gradient is None or not isinstance(primal, Tensor | RowTensor):
        return None
    if isinstance(gradient, Patch):
        return gradient
    like = shaped_like_gradient(primal)
    dtype = like.dtype.dtype
    if dtype not in dtypes.COMPLEX:
        gradient = real(gradient)
    if (
        dtypes.is_integer(dtype)
        and isinstance(gradient, Tensor | RowTensor)
        and dtypes.is_float(gradient.dtype)
    ):
        dtype = gradient.dtype.dtype
    if not isinstance(gradient, RowTensor):
        return converted(sum_to(gradient, like), dtype)
    if gradient.dtype.dtype == dtype:
        return gradient
    return RowTensor(gradient.indices, converted(gradient.values, dtype), gradient.dense_shape)


def by_rule(
    op: Op, wanted: Sequence[int], g: Any, out: Any, operands: Sequence[Any], attrs: Attrs
) -> list[Any]:
    """Apply a gradient rule. The tape and the gradient pass both come through here. It may give Patches."""
    assert op.gradient is not None
    if op.several:
        g = tuple(zero_gradient(result) if part is None else dense(part) for part, result in zip(g, out))
    elif isinstance(g, RowTensor) and not op.keeps_rows:
        g = g.to_dense()
    if is_complex(out[0] if op.several else out) and Trait.HOLOMORPHIC in op.traits:
        g = tuple(map(conj, g)) if op.several else conj(g)
        gradients: Sequence[Any] = [*map(conj, op.gradient(wanted, g, out, *operands, **attrs))]
    else:
        gradients = op.gradient(wanted, g, out, *operands, **attrs)
    return [conformed(gradient, operands[i]) for i, gradient in zip(wanted, gradients, strict=True)]
