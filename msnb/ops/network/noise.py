"""Operations that add noise to a network: dropout, and the activation with random slopes."""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.tensor import TensorLike, as_tensor
from msnb.ops import random
from msnb.ops.arguments import as_float, probability, require_rank
from msnb.ops.declaring import operation, operator_class
from msnb.ops.network.activations import leaky_relu
from msnb.ops.random import Seed
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE


def _dropped(x: TensorLike, p: float, training: bool, seed: Seed = None, shared_axes: int = 0) -> Tensor:
    """The last `shared_axes` axes are kept or dropped whole."""
    if probability("p", p) == 0 or not training:
        return Tensor(x)
    x = as_float(x)
    is_kept = random.draw("uniform", (*x.shape[: x.ndim - shared_axes], *[1] * shared_axes), seed=seed) >= p
    return WHERE(is_kept, x * (1 / (1 - p) if p < 1 else 0), 0)


@operation()
def dropout(input: TensorLike, p: float = 0.5, training: bool = True, seed: Seed = None) -> Tensor:
    """Zero each element with probability `p`, and scale the others to keep the mean. Only in training."""
    return _dropped(input, p, training, seed)


@operation()
def dropout1d(input: TensorLike, p: float = 0.5, training: bool = True) -> Tensor:
    """`dropout` of whole channels of sequences."""
    return _dropped(require_rank("dropout1d", input, 2, 3), p, training, shared_axes=1)


@operation()
def dropout2d(input: TensorLike, p: float = 0.5, training: bool = True) -> Tensor:
    """`dropout` of whole channels of images."""
    return _dropped(require_rank("dropout2d", input, 3, 4), p, training, shared_axes=2)


@operation()
def dropout3d(input: TensorLike, p: float = 0.5, training: bool = True) -> Tensor:
    """`dropout` of whole channels of volumes."""
    return _dropped(require_rank("dropout3d", input, 4, 5), p, training, shared_axes=3)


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
