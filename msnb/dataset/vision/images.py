"""What the transforms of images share: the forms of an image, and of their arguments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from msnb.core.data import Array
from msnb.dataset.epochs import chance
from msnb.dataset.rows import FileBytes, Transform, is_picture
from msnb.ir import dtypes
from msnb.nn.arguments import number

if TYPE_CHECKING:
    from PIL.Image import Image

Size = int | Sequence[int]
Span = float | Sequence[float]
Fill = float | Sequence[float]


def pixels_of(data: ArrayLike | Image) -> Array:
    image = np.asarray(data)
    if image.ndim not in (2, 3):
        advice = "Put `Decode()` first" if image.ndim < 2 else "Map before you batch"
        raise ValueError(f"an image has 2 or 3 dimensions, and this has shape {image.shape}. {advice}")
    return image


def decoded_array(data: ArrayLike | Image) -> Array:
    """For the transforms that take any shape, and so could take a file's bytes for pixels."""
    return pixels_of(data) if isinstance(data, FileBytes) else np.asarray(data)


def picture_of(image: Array) -> Image:
    from PIL import Image

    if image.shape[2:] == (1,):
        image = image[..., 0]
    if image.ndim == 3 and (image.dtype != np.uint8 or image.shape[2] > 4):
        raise TypeError(f"Pillow needs uint8 and up to 4 channels, not {image.dtype}{list(image.shape)}")
    return Image.fromarray(image)


class ImageTransform(Transform):
    """Gives a new array for an array, and an image of Pillow's for one of those."""

    def __call__(self, image: ArrayLike | Image) -> Any:
        pixels = pixels_of(image)
        result = self._apply(pixels)
        if is_picture(image):
            return picture_of(result)
        return result.copy() if np.may_share_memory(result, pixels) else result

    def _apply(self, image: Array) -> Array:
        raise NotImplementedError


class Sometimes(ImageTransform):
    """Does what `_change` does, with probability `prob`."""

    prob: float

    def __post_init__(self) -> None:
        number("prob", self.prob, 0, 1)

    def _apply(self, image: Array) -> Array:
        return self._change(image) if chance().random() < self.prob else image

    def _change(self, image: Array) -> Array:
        raise NotImplementedError


def rounded_to(values: Array, dtype: DTypeLike) -> Array:
    """Integers are rounded, and stop at the ends of their range."""
    if dtypes.is_float(np.dtype(dtype)):
        return values.astype(dtype)
    if np.dtype(dtype) == bool:
        return values >= 0.5
    limits = np.iinfo(np.dtype(dtype).name)
    return np.asarray(np.clip(np.floor(values + 0.5), limits.min, limits.max), dtype)


def in_floats(image: Array) -> Array:
    return image.astype(np.result_type(image.dtype, np.float32))


def span(
    name: str, value: Span, least: float = -math.inf, most: float = math.inf, around: float | None = None
) -> tuple[float, float]:
    """The ends of a range to draw from. One number is how far it reaches on each side of `around`."""
    if not isinstance(value, Sequence) and around is not None:
        reach = number(name, value, 0, most - around)
        return max(around - reach, least), around + reach
    if not isinstance(value, Sequence) or len(value) != 2:
        raise TypeError(f"`{name}` must be a pair of numbers, not {value!r}")
    low, high = (number(name, end, least, most) for end in value)
    if low > high:
        raise ValueError(f"`{name}` must give its lower end first, and is {value}")
    return low, high


def fill_for(image: Array, value: Fill) -> Array:
    """One pixel of the image, from a number or from one for each channel."""
    values, channels = np.ravel(value), math.prod(image.shape[2:])
    if len(values) != channels and len(set(values)) > 1:
        raise ValueError(f"the fill value {value} does not fit an image with {channels} channels")
    return rounded_to(np.resize(values, channels).astype(float), image.dtype).reshape(image.shape[2:])
