"""Pooling whose windows are chosen so that the result has a given size. It goes one axis at a time."""

# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from msnb.core.operands import Number
from msnb.core.promotion import widened
from msnb.core.tensor import Size, Sizes, TensorLike, TensorOrTuple, Tensors
from msnb.ir import dtypes
from msnb.ops import random
from msnb.ops.arguments import as_float, as_tuple, known_shape, require_rank, whole_numbers
from msnb.ops.declaring import operation
from msnb.ops.network.windows import Ints
from msnb.ops.tensors.reductions import extreme_with_index, mean
from msnb.primitives import OPS, Tensor
from msnb.primitives.composites import composite
from msnb.primitives.elementwise import WHERE
from msnb.primitives.shapes import BROADCAST_TO, IOTA, RESHAPE

OutputSize = tuple[Size | None, ...]
"""That of the result's last axes. None keeps the input's."""


def _covering_windows(size: Size, count: int | None) -> tuple[Tensor, Tensor]:
    """For `count` windows that cover an axis: the positions in each, and which of them are its own.

    The windows may differ in length by one, so a short one repeats its last position.
    """
    count = size if count is None else count
    starts, ends = IOTA(count)[:, None] * size // count, -(-(IOTA(count)[:, None] + 1) * size // count)
    positions = starts + IOTA(-(-size // count) + (size % count != 0))
    return OPS["minimum"](positions, ends - 1), positions < ends


def _means(x: Tensor, count: int | None) -> Tensor:
    if count is None:
        return x
    if isinstance(count, int) and count == 1:
        return mean(x, -1, True)
    if isinstance(size := x.shape[-1], int) and isinstance(count, int) and size % count == 0:
        return mean(RESHAPE(x, *x.shape[:-1], count, size // count), -1)
    positions, is_own = _covering_windows(size, count)
    return WHERE(is_own, x[..., positions], 0).sum(-1) / is_own.sum(-1)


def _swapped(x: Tensor, axis: int) -> Tensor:
    return x if axis == -1 else x.swapaxes(axis, -1)


@composite("adaptive_avg_pool")
def ADAPTIVE_AVG_POOL(x: Tensor, *, size: OutputSize) -> Tensor:
    means = widened(x)
    for axis in range(-1, -len(size) - 1, -1):
        means = _swapped(_means(_swapped(means, axis), size[axis]), axis)
    return Tensor(means, x.dtype)


def _maxima(
    x: Tensor, axes: int, windows_of: Callable[[Tensor, int], tuple[Tensor, Tensor]], return_indices: bool
) -> Tensors:
    """`windows_of(x, axis)` gives the windows along that axis, now the last, and where each starts."""
    indices: Any = None
    step = 1
    for axis in range(-1, -axes - 1, -1):
        size = x.shape[axis]
        windows, starts = windows_of(_swapped(x, axis), axis)
        maxima, offsets = extreme_with_index("max", windows, -1, False)
        x = _swapped(maxima, axis)
        if return_indices:
            found = _swapped(starts + offsets, axis)
            indices = found if indices is None else found * step + indices.gather_elements(axis, found)
        step *= size
    return (Tensor(x), indices) if return_indices else (Tensor(x),)


@composite("adaptive_max_pool")
def ADAPTIVE_MAX_POOL(x: Tensor, *, size: OutputSize, return_indices: bool) -> Tensors:
    def windows_of(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
        positions, _ = _covering_windows(x.shape[-1], size[axis])
        return x[..., positions], positions[:, 0]

    return _maxima(x, len(size), windows_of, return_indices)


def _output_size(given: Sizes | Sequence[int | None], axes: int) -> OutputSize:
    sizes = as_tuple(given)
    if len(sizes) not in (1, axes):
        raise ValueError(f"`output_size` must be one size{f' or {axes}' * (axes > 1)}, not {given}")
    checked = tuple(
        n if n is None or isinstance(n, Number) else whole_numbers("output_size", n, 1)[0] for n in sizes
    )
    return checked * (axes // len(sizes))


def adaptive_mean(axes: int, input: TensorLike, output_size: Sizes | Sequence[int | None]) -> Tensor:
    x = as_float(require_rank(f"adaptive_avg_pool{axes}d", input, axes + 1, axes + 2))
    return ADAPTIVE_AVG_POOL(x, size=_output_size(output_size, axes))


def adaptive_max(
    axes: int, input: TensorLike, output_size: Sizes | Sequence[int | None], return_indices: bool
) -> Any:
    x = require_rank(f"adaptive_max_pool{axes}d", input, axes + 1, axes + 2)
    return ADAPTIVE_MAX_POOL(x, size=_output_size(output_size, axes), return_indices=return_indices)


@operation(functional=True)
def adaptive_avg_pool1d(input: TensorLike, output_size: Sizes | Sequence[int | None]) -> Tensor:
    """The means of `output_size` windows that cover the last axis."""
    return adaptive_mean(1, input, output_size)


@operation(functional=True)
def adaptive_avg_pool2d(input: TensorLike, output_size: Sizes | Sequence[int | None]) -> Tensor:
    """The means of a grid of windows that cover the image. A size of None keeps that of the input."""
    return adaptive_mean(2, input, output_size)


@operation(operator="AdaptiveAvgPool3D", settings=("output_size",), functional=True)
def adaptive_avg_pool3d(input: TensorLike, output_size: Sizes | Sequence[int | None]) -> Tensor:
    """The means of a grid of windows that cover the volume. A size of None keeps that of the input."""
    return adaptive_mean(3, input, output_size)


@operation()
def adaptive_max_pool1d(input: TensorLike, output_size: Sizes | Sequence[int | None]) -> Tensor:
    """The maxima of `output_size` windows that cover the last axis."""
    return adaptive_max(1, input, output_size, False)


@operation(functional=True)
def adaptive_max_pool2d(
    input: TensorLike, output_size: Sizes | Sequence[int | None], return_indices: bool = False
) -> TensorOrTuple:
    """The maxima of a grid of windows that cover the image. A size of None keeps that of the input."""
    return adaptive_max(2, input, output_size, return_indices)


@operation()
def adaptive_max_pool3d(
    input: TensorLike, output_size: Sizes | Sequence[int | None], return_indices: bool = False
) -> TensorOrTuple:
    """The maxima of a grid of windows that cover the volume. Its indices are int32."""
    result = adaptive_max(3, input, output_size, return_indices)
    return (result[0], Tensor(result[1], dtypes.int32)) if return_indices else result


# Fractional pooling, after Graham (2014). Windows have one size, and random steps between them.


@composite("fractional_max_pool")
def FRACTIONAL_MAX_POOL(
    x: Tensor, samples: Tensor, *, kernel: Ints, size: Ints, return_indices: bool
) -> Tensors:
    """`samples` has a number from 0 up to 1 for each channel of each image, and each axis."""

    def windows_of(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
        count, room = size[axis], x.shape[-1] - kernel[axis]
        shift = RESHAPE(samples[..., axis], *samples.shape[:-1], *[1] * len(size))
        step = room / max(count - 1, 1)
        starts = Tensor((IOTA(count) + shift) * step, int) - Tensor(shift * step, int)
        starts = WHERE(IOTA(count) == count - 1, room, starts)
        positions = BROADCAST_TO(starts[..., None] + IOTA(kernel[axis]), *x.shape[:-1], count, kernel[axis])
        windows = x.gather_elements(-1, RESHAPE(positions, *x.shape[:-1], count * kernel[axis]))
        return RESHAPE(windows, *positions.shape), starts

    return _maxima(x, len(size), windows_of, return_indices)


def _fractional_size(
    image: Sequence[int | None], size: Sizes | None, ratio: float | Sequence[float] | None
) -> Ints:
    if size is not None:
        return whole_numbers("output_size", size, len(image))
    ratios = () if ratio is None else as_tuple(ratio)
    if len(ratios) not in (1, len(image)) or not all(0 < each < 1 for each in ratios):
        raise ValueError(
            f"fractional pooling needs `output_size`, or an `output_ratio` within (0, 1), not {ratio}"
        )
    if None in image:
        raise ValueError(
            "`output_ratio` needs an input whose size is known when compiling. Give `output_size`"
        )
    return whole_numbers("output_size", [int(n * r) for n, r in zip(image, ratios * len(image))], len(image))


def fractional_max(
    axes: int, input: TensorLike, kernel_size: Sizes, output_size: Sizes | None,
    output_ratio: float | Sequence[float] | None, return_indices: bool, given: TensorLike | None,
) -> Any:  # fmt: skip
    x = require_rank(f"fractional_max_pool{axes}d", input, axes + 1, axes + 2)
    image, kernel = known_shape(x)[-axes:], whole_numbers("kernel_size", kernel_size, axes)
    size = _fractional_size(image, output_size, output_ratio)
    if any(
        length is not None and count + width - 1 > length for count, width, length in zip(size, kernel, image)
    ):
        raise ValueError(f"{size} different windows of size {kernel} do not fit {x._tensor_type}")
    shape = (*x.shape[:-axes], axes)
    samples = random.draw("uniform", shape) if given is None else OPS["stop_gradient"](as_float(given))
    samples = BROADCAST_TO(samples[0] if samples.ndim > len(shape) else samples, *shape)
    samples = samples.flip(-1) if axes == 2 else samples  # those of an image are for the width first
    return FRACTIONAL_MAX_POOL(x, samples, kernel=kernel, size=size, return_indices=return_indices)


@operation()
def fractional_max_pool2d(
    input: TensorLike, kernel_size: Sizes, output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None, return_indices: bool = False,
    _random_samples: TensorLike | None = None,
) -> TensorOrTuple:  # fmt: skip
    """The maxima of windows at random steps over the images. `_random_samples` is [batch, channels, 2]."""
    return fractional_max(2, input, kernel_size, output_size, output_ratio, return_indices, _random_samples)


@operation()
def fractional_max_pool3d(
    input: TensorLike, kernel_size: Sizes, output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None, return_indices: bool = False,
    _random_samples: TensorLike | None = None,
) -> TensorOrTuple:  # fmt: skip
    """The maxima of windows at random steps over the volumes. `_random_samples` is [batch, channels, 3]."""
    return fractional_max(3, input, kernel_size, output_size, output_ratio, return_indices, _random_samples)
