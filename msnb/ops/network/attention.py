"""Scaled dot-product attention."""

from __future__ import annotations

from msnb.core.promotion import widened
from msnb.core.tensor import Tensors
from msnb.ops.network.activations import softmax
from msnb.primitives import Tensor
from msnb.primitives.composites import composite


@composite("attention")
def ATTENTION(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, dropout: Tensor | None, *, scale: float,
    gives_weights: bool,
) -> Tensors:  # fmt: skip
    """Of [..., length, features]. `mask` is added to the scores, and `dropout` scales the weights.

    A query that may see no key gets weights of 0. The scores of float16 operands are float32, since they are
    sums of products, and overflow long before the result would.
    """
    scores = (widened(query) * scale) @ widened(key).swapaxes(-1, -2)
    weights = softmax(scores if mask is None else scores + mask, -1)
    weights = weights if dropout is None else weights * dropout
    mixed = Tensor(weights @ widened(value), value.dtype)
    return (mixed, Tensor(weights, value.dtype)) if gives_weights else (mixed,)
