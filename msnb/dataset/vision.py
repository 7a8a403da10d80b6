"""Transforms of images, which are arrays of height, width and channels."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from msnb.core.data import Array
from msnb.ir import dtypes
from msnb.nn.arguments import one_of

__all__ = [
    "HWC2CHW", "CenterCrop", "Inter", "Normalize", "RandomCrop", "RandomHorizontalFlip",
    "Rescale", "Resize", "ToTensor",
]  # fmt: skip

Size = int | Sequence[int]


class Inter(enum.Enum):
    """How Resize finds a value between pixels."""

    NEAREST = 0
    ANTIALIAS = 1
    BILINEAR = LINEAR = 2
    BICUBIC = CUBIC = 3
    AREA = 4
    PILCUBIC = 5


def _image(data: Any) -> Array:
    image = np.asarray(data)
    if image.ndim not in (2, 3):
        raise ValueError(
            f"an image has 2 or 3 dimensions, and this has shape {image.shape}. Map before you batch"
        )
    return image


def _pair(size: Size) -> tuple[int, int]:
    height, width = (size, size) if isinstance(size, int) else size
    return height, width


@dataclass
class Rescale:
    """`image * rescale + shift`, as float32."""

    rescale: float
    shift: float

    def __call__(self, image: ArrayLike) -> Array:
        return np.asarray(np.asarray(image) * float(self.rescale) + self.shift, np.float32)


@dataclass
class Normalize:
    """`(image - mean) / std` for each channel. Channels come last if `is_hwc`, and otherwise first."""

    mean: Sequence[float]
    std: Sequence[float]
    is_hwc: bool = True

    def __call__(self, image: ArrayLike) -> Array:
        image = np.asarray(image, np.float32)
        channels = 1 if image.ndim < 3 else image.shape[-1 if self.is_hwc else -3]
        if not len(self.mean) == len(self.std) in (1, channels):
            raise ValueError(
                f"{len(self.mean)} means and {len(self.std)} deviations do not fit {channels} channels"
            )
        shape = (-1,) if self.is_hwc or image.ndim < 3 else (-1, 1, 1)
        mean, std = (np.array(each, np.float32).reshape(shape) for each in (self.mean, self.std))
        normalized: Array = (image - mean) / std
        return normalized


class HWC2CHW:
    """Moves the channels from last to first, where convolutions take them."""

    def __call__(self, image: ArrayLike) -> Array:
        image = np.asarray(image)
        return np.array(image if image.ndim < 3 else np.moveaxis(image, -1, -3))


class ToTensor:
    """Bytes to floats from 0 to 1, with the channels first."""

    def __call__(self, image: ArrayLike) -> Array:
        return HWC2CHW()(Rescale(1 / 255, 0)(np.atleast_3d(_image(image))))


@dataclass
class Resize:
    """To a height and a width, or so that the shorter side has one `size`."""

    size: Size
    interpolation: Inter = Inter.LINEAR

    def __call__(self, image: ArrayLike) -> Array:
        image = _image(image)
        one_of("interpolation", self.interpolation, [Inter.NEAREST, Inter.LINEAR])
        shorter = min(image.shape[:2])
        sizes = (
            [side * self.size // shorter for side in image.shape[:2]]
            if isinstance(self.size, int)
            else self.size
        )
        resized = image.astype(np.float64)
        for axis, size in enumerate(sizes):
            resized = np.moveaxis(self._resampled(np.moveaxis(resized, axis, -1), size), -1, axis)
        return np.asarray(resized if dtypes.is_float(image.dtype) else np.floor(resized + 0.5), image.dtype)

    def _resampled(self, lines: Array, size: int) -> Any:
        old = lines.shape[-1]
        if self.interpolation is Inter.NEAREST:
            return lines[..., np.arange(size) * old // size]
        centres = np.clip((np.arange(size) + 0.5) * old / size - 0.5, 0, old - 1)
        left, share = centres.astype(int), centres % 1
        return lines[..., left] * (1 - share) + lines[..., np.minimum(left + 1, old - 1)] * share


def _room(image: Array, size: Size) -> tuple[int, int]:
    height, width = _pair(size)
    if height > image.shape[0] or width > image.shape[1]:
        raise ValueError(f"cannot crop {height} by {width} from an image of shape {image.shape}")
    return image.shape[0] - height, image.shape[1] - width


def _cropped(image: Array, size: Size, top: int, left: int) -> Array:
    height, width = _pair(size)
    return image[top : top + height, left : left + width].copy()


@dataclass
class CenterCrop:
    """The middle of an image. `size` is a height and a width, or one number for both."""

    size: Size

    def __call__(self, image: ArrayLike) -> Array:
        image = _image(image)
        return _cropped(image, self.size, *(room // 2 for room in _room(image, self.size)))


@dataclass
class RandomCrop:
    """A part at a random place, after padding with zeros.

    `padding` is one size for every side, (left and right, top and bottom), or (left, top, right, bottom).
    """

    size: Size
    padding: Size = 0

    def __call__(self, image: ArrayLike) -> Array:
        left, top, right, bottom = np.tile(self.padding, 4 // np.size(self.padding))
        image = np.pad(_image(image), [(top, bottom), (left, right), (0, 0)][: np.ndim(image)])
        return _cropped(image, self.size, *(np.random.randint(room + 1) for room in _room(image, self.size)))


@dataclass
class RandomHorizontalFlip:
    """Swaps left and right, with probability `prob`."""

    prob: float = 0.5

    def __call__(self, image: ArrayLike) -> Array:
        return _image(image)[:, :: -1 if np.random.random() < self.prob else 1].copy()
