"""The operator classes that drop at random, and the activation with random slopes."""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.tensor import TensorLike, as_tensor
from msnb.ops import random
from msnb.ops.arguments import as_float, probability, require_rank
from msnb.ops.declaring import operation, operator_class
from msnb.ops.network.activations import leaky_relu
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE


@operator_class()
def Dropout(
    x: TensorLike, *, keep_prob: float = 0.5, Seed0: int = 0, Seed1: int = 0
) -> tuple[Tensor, Tensor]:
    """Keep each element with probability `keep_prob`, scaled up. Gives a mask too, 1 for those kept."""
    if not 0 < keep_prob <= 1:
        raise ValueError(f"`keep_prob` must be above 0 and at most 1, not {keep_prob}")
    mask = random.bernoulli(x, keep_prob, random.joined_seed(Seed0, Seed1))
    return WHERE(mask != 0, as_tensor(x) / keep_prob, 0), mask


def _without_channels(x: TensorLike, rank: int, keep_prob: float) -> tuple[Tensor, Tensor]:
    x = require_rank("dropping channels", x, rank)
    draws = random.draw("uniform", (*x.shape[:2], *[1] * (rank - 2)))
    is_kept = (draws < probability("keep_prob", keep_prob)).broadcast_to(x.shape)
    return WHERE(is_kept, Tensor(x / (keep_prob or 1), x.dtype), 0), is_kept


@operator_class()
def Dropout2D(x: TensorLike, *, keep_prob: float = 0.5) -> tuple[Tensor, Tensor]:
    """Keep each channel of the images with probability `keep_prob`, scaled up. Gives a mask of those too."""
    return _without_channels(x, 4, keep_prob)


@operator_class()
def Dropout3D(x: TensorLike, *, keep_prob: float = 0.5) -> tuple[Tensor, Tensor]:
    """Keep each channel of the volumes with probability `keep_prob`, scaled up. Gives a mask of those too."""
    return _without_channels(x, 5, keep_prob)


@operation()
def rrelu(input: TensorLike, lower: float = 1 / 8, upper: float = 1 / 3) -> Tensor:
    """`leaky_relu`, with a random slope between the bounds for each element."""
    if lower > upper:
        raise ValueError(f"`lower` ({lower}) cannot be above `upper` ({upper})")
    x = as_float(input)
    return leaky_relu(x, Tensor(lower + (upper - lower) * random.draw("uniform", x.shape), x.dtype))
