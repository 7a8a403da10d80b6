"""Resizing, cropping and padding."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from msnb.core.data import Array
from msnb.dataset import decoding
from msnb.dataset.epochs import chance
from msnb.dataset.rows import Transform, is_picture
from msnb.dataset.vision.images import Fill, ImageTransform, Size, fill_for, picture_of, pixels_of, span
from msnb.dataset.vision.resampling import Inter, checked_inter, resized, resized_picture
from msnb.nn.arguments import count, counts, flag, one_of

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = [
    "Border", "CenterCrop", "Crop", "FiveCrop", "Pad", "PadToSize", "RandomCrop", "RandomCropDecodeResize",
    "RandomResize", "RandomResizedCrop", "Resize", "ResizedCrop", "SliceMode", "SlicePatches", "TenCrop",
]  # fmt: skip


class Border(enum.StrEnum):
    """What padding holds: one value, the edge's, or a mirror image without or with the edge itself."""

    CONSTANT = "constant"
    EDGE = "edge"
    REFLECT = "reflect"
    SYMMETRIC = "symmetric"


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    def of(self, image: Array) -> Array:
        top, left, height, width = self
        if min(top, left) < 0 or top + height > image.shape[0] or left + width > image.shape[1]:
            raise ValueError(f"cannot crop {height} by {width} from an image of shape {image.shape}")
        return image[top : top + height, left : left + width]


def _pair(size: Size) -> tuple[int, int]:
    height, width = counts("size", size, 2)
    return height, width


def random_box(shape: Sequence[int], height: int, width: int) -> Box:
    generator = chance()
    top, left = (generator.randint(0, max(side - size, 0)) for side, size in zip(shape, (height, width)))
    return Box(top, left, height, width)


def _middle(shape: Sequence[int], height: int, width: int, of_picture: bool = False) -> Box:
    """MindSpore rounds half a pixel down in an array, and to an even number in an image of Pillow's."""
    halves = (shape[0] - height) / 2, (shape[1] - width) / 2
    top, left = (round(half) if of_picture else math.floor(half) for half in halves)
    return Box(top, left, height, width)


def box_by_area(
    shape: Sequence[int], scale: Sequence[float], ratio: Sequence[float], attempts: int
) -> Box | None:
    """A random box, with a share of the area from `scale` and a width over height from `ratio`."""
    generator = chance()
    for _ in range(attempts):
        area = shape[0] * shape[1] * generator.uniform(*scale)
        aspect = math.exp(generator.uniform(*map(math.log, ratio)))
        height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < height <= shape[0] and 0 < width <= shape[1]:
            return random_box(shape, height, width)
    return None


# Padding


def _sides(padding: Size) -> tuple[int, ...]:
    """Left, top, right and bottom."""
    if isinstance(padding, Sequence) and len(padding) == 2:
        padding = [*padding, *padding]
    return counts("padding", padding, 4, 0)


def _padded(image: Array, padding: Size, fill: Fill = 0, border: Border = Border.CONSTANT) -> Array:
    left, top, right, bottom = _sides(padding)
    height, width, *channels = image.shape
    if border != Border.CONSTANT:
        mode: Any = str(border)
        return np.asarray(np.pad(image, [(top, bottom), (left, right), (0, 0)][: image.ndim], mode))
    result = np.full((top + height + bottom, left + width + right, *channels), fill_for(image, fill))
    result[top : top + height, left : left + width] = image
    return result


@dataclass
class Pad(ImageTransform):
    """`padding` is one size for all, (left and right, top and bottom), or (left, top, right, bottom)."""

    padding: Size
    fill_value: Fill = 0
    padding_mode: Border = Border.CONSTANT

    def __post_init__(self) -> None:
        _sides(self.padding), one_of("padding_mode", self.padding_mode, [*Border])

    def _apply(self, image: Array) -> Array:
        return _padded(image, self.padding, self.fill_value, self.padding_mode)


@dataclass
class PadToSize(ImageTransform):
    """Pads to a height and a width. The image starts at `offset`, (top, left), or else is in the middle."""

    size: Size
    offset: Size | None = None
    fill_value: Fill = 0
    padding_mode: Border = Border.CONSTANT

    def __post_init__(self) -> None:
        _pair(self.size), one_of("padding_mode", self.padding_mode, [*Border])

    def _apply(self, image: Array) -> Array:
        down, across = (size - side for size, side in zip(_pair(self.size), image.shape))
        top, left = (down // 2, across // 2) if self.offset is None else counts("offset", self.offset, 2, 0)
        if top > down or left > across or min(down, across) < 0:
            raise ValueError(f"an image of shape {image.shape} does not fit into {_pair(self.size)} there")
        return _padded(image, (left, top, across - left, down - top), self.fill_value, self.padding_mode)


# Cropping


@dataclass
class Crop(ImageTransform):
    """The part that starts at `coordinates`, (top, left). `size` is a height and a width, or one for both."""

    coordinates: Sequence[int]
    size: Size

    def __post_init__(self) -> None:
        counts("coordinates", self.coordinates, 2, 0), _pair(self.size)

    def _apply(self, image: Array) -> Array:
        top, left = self.coordinates
        return Box(top, left, *_pair(self.size)).of(image)


@dataclass
class CenterCrop(Transform):
    """The middle of an image, padded with zeros if that is smaller than `size`: a pair, or one for both."""

    size: Size

    def __post_init__(self) -> None:
        _pair(self.size)

    def __call__(self, image: ArrayLike | Image) -> Any:
        pixels = pixels_of(image)
        down, across = (max(size - side, 0) for size, side in zip(_pair(self.size), pixels.shape))
        if down or across:
            pixels = _padded(pixels, (across - across // 2, down - down // 2, across // 2, down // 2))
        part = _middle(pixels.shape, *_pair(self.size), is_picture(image)).of(pixels).copy()
        return picture_of(part) if is_picture(image) else part


@dataclass
class RandomCrop(ImageTransform):
    """A part at a random place, after padding as `Pad` does. `pad_if_needed` also pads a small image."""

    size: Size
    padding: Size | None = None
    pad_if_needed: bool = False
    fill_value: Fill = 0
    padding_mode: Border = Border.CONSTANT

    def __post_init__(self) -> None:
        _pair(self.size), _sides(self.padding or 0), flag("pad_if_needed", self.pad_if_needed)
        one_of("padding_mode", self.padding_mode, [*Border])

    def _apply(self, image: Array) -> Array:
        padded, box, _ = self._placed(image)
        return box.of(padded)

    def _placed(self, image: Array) -> tuple[Array, Box, tuple[int, int]]:
        """The padded image, the part to take, and the padding at the left and at the top."""
        (height, width), (left, top, *_) = _pair(self.size), _sides(self.padding or 0)
        if self.padding:
            image = _padded(image, self.padding, self.fill_value, self.padding_mode)
        if self.pad_if_needed:
            lack = max(width - image.shape[1], 0), max(height - image.shape[0], 0)
            image = _padded(image, lack, self.fill_value, self.padding_mode)
            left, top = left + lack[0], top + lack[1]
        return image, random_box(image.shape, height, width), (left, top)


def _five_crops(image: Array, size: Size, as_pictures: bool) -> tuple[Any, ...]:
    height, width = _pair(size)
    corners = [
        Box(top, left, height, width)
        for top in (0, image.shape[0] - height)
        for left in (0, image.shape[1] - width)
    ]
    crops = [box.of(image).copy() for box in (*corners, _middle(image.shape, height, width, as_pictures))]
    return tuple(map(picture_of, crops) if as_pictures else crops)


@dataclass
class FiveCrop(Transform):
    """Five images: the top corners, the bottom corners, and the middle. `ToTensor` stacks them."""

    size: Size

    def __call__(self, image: ArrayLike | Image) -> tuple[Any, ...]:
        return _five_crops(pixels_of(image), self.size, is_picture(image))


@dataclass
class TenCrop(Transform):
    """The crops of `FiveCrop`, and then those of the mirror image."""

    size: Size
    use_vertical_flip: bool = False

    def __call__(self, image: ArrayLike | Image) -> tuple[Any, ...]:
        pixels = pixels_of(image)
        both = pixels, np.flip(pixels, 0 if flag("use_vertical_flip", self.use_vertical_flip) else 1)
        return tuple(crop for each in both for crop in _five_crops(each, self.size, is_picture(image)))


class SliceMode(enum.IntEnum):
    """Whether `SlicePatches` pads an image that does not divide evenly, or drops the rest."""

    PAD = 0
    DROP = 1


@dataclass
class SlicePatches(Transform):
    """Cuts an image into a grid of equal patches, which come row by row."""

    num_height: int = 1
    num_width: int = 1
    slice_mode: SliceMode = SliceMode.PAD
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        count("num_height", self.num_height), count("num_width", self.num_width)
        one_of("slice_mode", self.slice_mode, [*SliceMode])

    def __call__(self, image: ArrayLike | Image) -> tuple[Array, ...]:
        pixels, grid = pixels_of(image), (self.num_height, self.num_width)
        if pixels.shape[0] < grid[0] or pixels.shape[1] < grid[1]:
            raise ValueError(
                f"an image of shape {pixels.shape} is too small for {grid[0]} by {grid[1]} patches"
            )
        if self.slice_mode == SliceMode.PAD:
            pixels = _padded(
                pixels, (0, 0, -pixels.shape[1] % grid[1], -pixels.shape[0] % grid[0]), self.fill_value
            )
        height, width = pixels.shape[0] // grid[0], pixels.shape[1] // grid[1]
        return tuple(
            Box(row * height, column * width, height, width).of(pixels).copy()
            for row, column in np.ndindex(grid)
        )


# Resizing


class _Resizing(Transform):
    size: Size
    interpolation: Inter

    def __post_init__(self) -> None:
        _pair(self.size), checked_inter("interpolation", self.interpolation)

    def __call__(self, image: ArrayLike | Image) -> Any:
        part = self._part(pixels_of(image))
        if is_picture(image):
            return resized_picture(picture_of(part), self._new_size(part), self.interpolation)
        return resized(part, self._new_size(part), self.interpolation)

    def _part(self, image: Array) -> Array:
        return image

    def _new_size(self, part: Array) -> tuple[int, int]:
        """One number is the size of the shorter side."""
        if isinstance(self.size, Sequence):
            return _pair(self.size)
        height, width = (side * self.size // min(part.shape[:2]) for side in part.shape[:2])
        return height, width


@dataclass
class Resize(_Resizing):
    """To a height and a width, or so that the shorter side has one `size`."""

    size: Size
    interpolation: Inter = Inter.LINEAR


@dataclass
class RandomResize(Transform):
    """`Resize`, with an interpolation drawn from NEAREST, LINEAR, CUBIC and AREA."""

    size: Size

    def __call__(self, image: ArrayLike | Image) -> Any:
        interpolation = chance().choice([Inter.NEAREST, Inter.LINEAR, Inter.CUBIC, Inter.AREA])
        return Resize(self.size, interpolation)(image)


@dataclass
class ResizedCrop(_Resizing):
    """`Crop`, and then `Resize`."""

    top: int
    left: int
    height: int
    width: int
    size: Size
    interpolation: Inter = Inter.BILINEAR

    def _part(self, image: Array) -> Array:
        return Box(self.top, self.left, count("height", self.height), count("width", self.width)).of(image)


@dataclass
class RandomPart(_Resizing):
    size: Size
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Inter = Inter.BILINEAR
    max_attempts: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        span("scale", self.scale, 0), span("ratio", self.ratio, 1e-9)
        count("max_attempts", self.max_attempts)

    def _part(self, image: Array) -> Array:
        return self._box(image).of(image)

    def _box(self, image: Array) -> Box:
        if box := box_by_area(image.shape, self.scale, self.ratio, self.max_attempts):
            return box
        (height, width), (narrowest, widest) = image.shape[:2], self.ratio
        largest = min(height, round(width / narrowest) or 1), min(width, round(height * widest) or 1)
        return _middle(image.shape, *largest)

    def _new_size(self, part: Array) -> tuple[int, int]:
        return _pair(self.size)


class RandomResizedCrop(RandomPart):
    """A random part, resized. It has a share of the area from `scale`, and a width over height from `ratio`.

    If `max_attempts` draws do not fit, it is the largest middle part that `ratio` allows.
    """


class RandomCropDecodeResize(RandomPart):
    """`Decode`, and then `RandomResizedCrop`."""

    def __call__(self, image: ArrayLike | Image) -> Any:
        return super().__call__(np.asarray(decoding.decoded(image)))
