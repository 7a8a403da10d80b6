"""Layers that resize or rearrange images, and those that compare two."""

# Tensor's operators give `Any`, and so may operations.
# mypy: no-warn-return-any
from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from msnb import ops
from msnb.core.promotion import widened
from msnb.nn.arguments import Sizes, check_input, count, counts, flag, number, one_of, positive
from msnb.nn.cell import Cell, NoSettings
from msnb.ops.arguments import as_float, known_shape, require_same_shape
from msnb.primitives import OPS, Tensor


class Resizing(Cell):
    def __init__(
        self, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest", align_corners: bool | None = None, recompute_scale_factor: bool | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def _arguments(self) -> tuple[Any, ...]:
        return self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor

    def extend_repr(self) -> str:
        return self._settings("scale_factor mode" if self.size is None else "size mode")


class Upsample(Resizing):
    """`ops.interpolate`, with these settings."""

    def construct(self, x: Tensor) -> Tensor:
        return ops.interpolate(x, *self._arguments())


class ResizeBilinear(Cell):
    """Resizes images to a `size`, or by a whole `scale_factor`. It is MindSpore's before 2.3."""

    def __init__(self, half_pixel_centers: bool = False) -> None:
        super().__init__()
        self.half_pixel_centers = flag("half_pixel_centers", half_pixel_centers)

    def construct(
        self, x: Tensor, size: Sequence[int] | None = None, scale_factor: int | None = None,
        align_corners: bool = False,
    ) -> Tensor:  # fmt: skip
        if (size is None) == (scale_factor is None):
            raise ValueError("ResizeBilinear needs either `size` or `scale_factor`, and not both")
        new_size = size or [side * count("scale_factor", scale_factor) for side in x.shape[2:]]
        return ops.ResizeBilinearV2(align_corners, self.half_pixel_centers)(x, new_size)


class PixelShuffle(Cell):
    """Spreads groups of channels over the height and width, which both grow by the factor."""

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = count("upscale_factor", upscale_factor)

    def construct(self, input: Tensor) -> Tensor:
        return ops.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Cell):
    """The opposite of PixelShuffle: blocks of pixels become channels."""

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = count("downscale_factor", downscale_factor)

    def construct(self, input: Tensor) -> Tensor:
        return ops.pixel_unshuffle(input, self.downscale_factor)


class ChannelShuffle(Cell):
    """Divides the channels into groups, and takes one from each group in turn."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = count("groups", groups)

    def construct(self, x: Tensor) -> Tensor:
        return ops.channel_shuffle(x, self.groups)


def _rows_and_columns(name: str, given: Sequence[int]) -> tuple[int, ...]:
    first, rows, columns, last = counts(name, given, 4)
    if first != 1 or last != 1:
        raise ValueError(f"`{name}` must be [1, rows, columns, 1], not {given}")
    return rows, columns


class Unfold(Cell):
    """Puts each window's pixels in the channels, one pixel after another. Sizes are [1, rows, columns, 1]."""

    def __init__(
        self, ksizes: Sequence[int], strides: Sequence[int], rates: Sequence[int], padding: str = "valid"
    ) -> None:
        super().__init__()
        self.ksizes, self.strides = _rows_and_columns("ksizes", ksizes), _rows_and_columns("strides", strides)
        self.rates = _rows_and_columns("rates", rates)
        self.padding = one_of("padding", str(padding).lower(), ("valid", "same"))

    def construct(self, input_x: Tensor) -> Tensor:
        check_input(self, input_x, (4,))
        return ops.ExtractImagePatches(self.ksizes, self.strides, self.rates, self.padding)(input_x)


class CentralCrop(Cell):
    """Keeps the middle of each image: at least this fraction of its height and of its width."""

    def __init__(self, central_fraction: float) -> None:
        super().__init__()
        self.central_fraction = number("central_fraction", central_fraction, 0, 1)
        if not central_fraction:
            raise ValueError("a `central_fraction` of 0 would keep nothing")

    def construct(self, image: Tensor) -> Tensor:
        check_input(self, image, (3, 4))
        margins = [(size - size * self.central_fraction) / 2 for size in image.shape[-2:]]
        rows, columns = (int(n) if isinstance(n, float) else OPS["to_number"](n, kind="int") for n in margins)
        return ops.pad(image, (-columns, -columns, -rows, -rows))


class ImageGradients(NoSettings):
    """The differences down and across (batch, channels, height, width). The last row or column has zeros."""

    def construct(self, images: Tensor) -> tuple[Tensor, Tensor]:
        check_input(self, images, (4,))
        down, across = images[:, :, 1:] - images[:, :, :-1], images[..., 1:] - images[..., :-1]
        return ops.pad(down, (0, 0, 0, 1)), ops.pad(across, (0, 1))


# The quality of images


class _Comparing(Cell):
    def __init__(self, max_val: float = 1.0) -> None:
        super().__init__()
        self.max_val = positive("max_val", max_val)

    def _scaled(self, img1: Tensor, img2: Tensor) -> tuple[Tensor, Tensor]:
        """Both, as floats that go up to 1."""
        check_input(self, img1, (4,))
        require_same_shape("the second batch of images", known_shape(img2), known_shape(img1))
        return widened(as_float(img1)) / self.max_val, widened(as_float(img2)) / self.max_val


class PSNR(_Comparing):
    """The peak signal-to-noise ratio of each pair of images, in decibels. Pixels go up to `max_val`."""

    def construct(self, img1: Tensor, img2: Tensor) -> Tensor:
        first, second = self._scaled(img1, img2)
        return -10 * ops.log10(ops.mean(ops.square(first - second), (1, 2, 3)))


class _Structural(_Comparing):
    """After Wang and others (2004)."""

    def __init__(
        self, max_val: float = 1.0, filter_size: int = 11, filter_sigma: float = 1.5, k1: float = 0.01,
        k2: float = 0.03,
    ) -> None:  # fmt: skip
        super().__init__(max_val)
        self.filter_size = count("filter_size", filter_size)
        self.filter_sigma = positive("filter_sigma", filter_sigma)
        self.k1, self.k2 = number("k1", k1, 0, 1), number("k2", k2, 0, 1)

    def _blurred(self, images: Tensor) -> Tensor:
        bell = np.exp(
            -0.5 * ((np.arange(self.filter_size) - (self.filter_size - 1) / 2) / self.filter_sigma) ** 2
        )
        window = Tensor(np.outer(bell, bell)[None, None] / bell.sum() ** 2, images.dtype)
        planes = ops.conv2d(ops.flatten(images, start_dim=0, end_dim=1)[:, None], window)
        return ops.reshape(planes, (*images.shape[:2], *planes.shape[2:]))

    def _similarity(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """For each channel of each image: the whole index, and its part for contrast and structure."""
        centre = ops.stop_gradient(ops.mean(x, (2, 3), True))  # so that less cancels in the variances
        x, y = x - centre, y - centre
        mean_x, mean_y = self._blurred(x), self._blurred(y)
        variances = self._blurred(x * x + y * y) - mean_x * mean_x - mean_y * mean_y
        structure = (2 * (self._blurred(x * y) - mean_x * mean_y) + self.k2**2) / (variances + self.k2**2)
        mean_x, mean_y = mean_x + centre, mean_y + centre
        brightness = (2 * mean_x * mean_y + self.k1**2) / (mean_x * mean_x + mean_y * mean_y + self.k1**2)
        return ops.mean(brightness * structure, (2, 3)), ops.mean(structure, (2, 3))


class SSIM(_Structural):
    """The structural similarity of each pair of images, which is 1 if they are equal."""

    def construct(self, img1: Tensor, img2: Tensor) -> Tensor:
        return ops.mean(self._similarity(*self._scaled(img1, img2))[0], 1)


class MSSSIM(_Structural):
    """SSIM at several scales, each half the one before, with one of `power_factors` for each."""

    def __init__(
        self, max_val: float = 1.0, power_factors: Sequence[float] = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
        filter_size: int = 11, filter_sigma: float = 1.5, k1: float = 0.01, k2: float = 0.03,
    ) -> None:  # fmt: skip
        super().__init__(max_val, filter_size, filter_sigma, k1, k2)
        self.power_factors = tuple(number("power_factors", each, 0) for each in power_factors)

    def construct(self, img1: Tensor, img2: Tensor) -> Tensor:
        x, y = self._scaled(img1, img2)
        product: Tensor | float = 1.0
        for power in self.power_factors[:-1]:
            product = product * _power_above_zero(self._similarity(x, y)[1], power)
            x, y = ops.avg_pool2d(x, 2, 2), ops.avg_pool2d(y, 2, 2)
        return ops.mean(product * _power_above_zero(self._similarity(x, y)[0], self.power_factors[-1]), 1)


def _power_above_zero(x: Tensor, power: float) -> Tensor:
    return ops.where(x <= 0, 0, ops.where(x <= 0, 1, x) ** power)


__all__ = [
    "CentralCrop", "ChannelShuffle", "ImageGradients", "MSSSIM", "PSNR", "PixelShuffle", "PixelUnshuffle",
    "ResizeBilinear",
    "SSIM", "Unfold", "Upsample",
]  # fmt: skip
