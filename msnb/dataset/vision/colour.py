"""Changes of brightness, colour and sharpness. White is 255 in an image of bytes, and 1 in one of floats."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from msnb.core.data import Array
from msnb.dataset.epochs import chance
from msnb.dataset.rows import Transform, is_picture
from msnb.dataset.vision.images import (
    ImageTransform,
    Size,
    Sometimes,
    Span,
    in_floats,
    picture_of,
    pixels_of,
    rounded_to,
    span,
)  # fmt: skip
from msnb.ir import dtypes
from msnb.nn.arguments import count, counts, flag, number, one_of

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = [
    "AdjustBrightness", "AdjustContrast", "AdjustGamma", "AdjustHue", "AdjustSaturation", "AdjustSharpness",
    "AutoContrast", "Equalize", "GaussianBlur", "Grayscale", "HsvToRgb", "Invert", "Posterize",
    "RandomAdjustSharpness", "RandomAutoContrast", "RandomColor", "RandomColorAdjust", "RandomEqualize",
    "RandomGrayscale", "RandomInvert", "RandomPosterize", "RandomSharpness", "RandomSolarize", "RgbToHsv",
    "Solarize",
]  # fmt: skip

_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)


def _white(image: Array) -> int:
    if dtypes.is_float(image.dtype):
        return 1
    return int(np.iinfo(image.dtype).max) if image.dtype == np.uint16 else 255


def _of_bytes(image: Array) -> Array:
    if image.dtype != np.uint8:
        raise TypeError(f"this transform takes uint8 and not {image.dtype}. Put it before any rescaling")
    return image


def _is_grey(image: Array) -> bool:
    if image.shape[2:] not in ((), (1,), (3,)):
        raise ValueError(f"this transform takes 1 or 3 channels, on the last axis, not shape {image.shape}")
    return bool(image.shape[2:] != (3,))


def grey_of(image: Array) -> Array:
    """In floats, and with an axis for the channels if the image has one."""
    return in_floats(image) if _is_grey(image) else (image @ _LUMINANCE)[..., None]


def _blend(image: Array, other: Array | float, factor: float) -> Array:
    """A factor of 0 gives `other`, 1 gives the image, and more goes on past it.

    Floats may go up to 1 or to 255, or be normalized. So, as in MindSpore, they are not clipped.
    """
    return rounded_to(in_floats(image) * factor + other * (1 - factor), image.dtype)


def _to_hsv(rgb: Array) -> Array:
    value, spread = rgb.max(-1), np.ptp(rgb, -1)
    red, green, blue = np.moveaxis(rgb, -1, 0) / np.where(spread > 0, spread, 1)
    sixths = np.choose(rgb.argmax(-1), [green - blue, 2 + blue - red, 4 + red - green])
    return np.stack([sixths / 6 % 1, spread / np.where(value > 0, value, 1), value], -1)


def _from_hsv(hsv: Array) -> Array:
    hue, saturation, value = np.split(hsv, 3, -1)
    sixths = (np.array([5, 3, 1], np.float32) + hue * 6) % 6
    rgb: Array = value * (1 - saturation * np.clip(np.minimum(sixths, 4 - sixths), 0, 1))
    return rgb


@dataclass
class AdjustBrightness(ImageTransform):
    """A factor of 0 gives black, and 1 changes nothing."""

    brightness_factor: float

    def __post_init__(self) -> None:
        number("brightness_factor", self.brightness_factor, 0)

    def _apply(self, image: Array) -> Array:
        return _blend(image, 0, self.brightness_factor)


@dataclass
class AdjustContrast(ImageTransform):
    """A factor of 0 gives the image's mean grey, and 1 changes nothing."""

    contrast_factor: float

    def __post_init__(self) -> None:
        number("contrast_factor", self.contrast_factor, 0)

    def _apply(self, image: Array) -> Array:
        return _blend(image, grey_of(image).mean(), self.contrast_factor)


@dataclass
class AdjustSaturation(ImageTransform):
    """A factor of 0 gives greys, and 1 changes nothing."""

    saturation_factor: float

    def __post_init__(self) -> None:
        number("saturation_factor", self.saturation_factor, 0)

    def _apply(self, image: Array) -> Array:
        return _blend(image, grey_of(image), self.saturation_factor)


@dataclass
class AdjustSharpness(ImageTransform):
    """A factor of 0 blurs, 1 changes nothing, and 2 sharpens. The outermost pixels stay as they are."""

    sharpness_factor: float

    def __post_init__(self) -> None:
        number("sharpness_factor", self.sharpness_factor, 0)

    def _apply(self, image: Array) -> Array:
        smooth = in_floats(image)
        rows = smooth[:-2] + smooth[1:-1] + smooth[2:]
        smooth[1:-1, 1:-1] = (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] + 4 * smooth[1:-1, 1:-1]) / 13
        return _blend(image, smooth, self.sharpness_factor)


@dataclass
class AdjustHue(ImageTransform):
    """Turns each colour by a share of the colour wheel, from -0.5 to 0.5."""

    hue_factor: float

    def __post_init__(self) -> None:
        number("hue_factor", self.hue_factor, -0.5, 0.5)

    def _apply(self, image: Array) -> Array:
        if _is_grey(image):
            return image
        hsv = _to_hsv(in_floats(image))
        hsv[..., 0] += self.hue_factor
        return rounded_to(_from_hsv(hsv), image.dtype)


@dataclass
class AdjustGamma(ImageTransform):
    """`gain * x ** gamma`, where `x` goes from 0 for black to 1 for white."""

    gamma: float
    gain: float = 1

    def __post_init__(self) -> None:
        number("gamma", self.gamma, 0), number("gain", self.gain)

    def _apply(self, image: Array) -> Array:
        white = _white(image)
        return rounded_to(white * self.gain * (in_floats(image) / white) ** self.gamma, image.dtype)


@dataclass
class RandomColorAdjust(ImageTransform):
    """Adjusts four things, in a random order, each by a factor from its range.

    One number `d` stands for `(1 - d, 1 + d)` or, for the hue, `(-d, d)`.
    """

    brightness: Span = (1, 1)
    contrast: Span = (1, 1)
    saturation: Span = (1, 1)
    hue: Span = (0, 0)

    def __post_init__(self) -> None:
        steps = [
            (AdjustBrightness, span("brightness", self.brightness, 0, around=1), 1),
            (AdjustContrast, span("contrast", self.contrast, 0, around=1), 1),
            (AdjustSaturation, span("saturation", self.saturation, 0, around=1), 1),
            (AdjustHue, span("hue", self.hue, -0.5, 0.5, around=0), 0),
        ]
        self._steps = [(step, ends) for step, ends, neutral in steps if ends != (neutral, neutral)]

    def _apply(self, image: Array) -> Array:
        generator = chance()
        for step, ends in generator.sample(self._steps, len(self._steps)):
            image = step(generator.uniform(*ends))._apply(image)
        return image


@dataclass
class RandomColor(ImageTransform):
    """`AdjustSaturation`, by a factor from the range `degrees`."""

    degrees: Sequence[float] = (0.1, 1.9)

    def __post_init__(self) -> None:
        span("degrees", self.degrees, 0)

    def _apply(self, image: Array) -> Array:
        return AdjustSaturation(chance().uniform(*self.degrees))._apply(image)


@dataclass
class RandomSharpness(ImageTransform):
    """`AdjustSharpness`, by a factor from the range `degrees`."""

    degrees: Sequence[float] = (0.1, 1.9)

    def __post_init__(self) -> None:
        span("degrees", self.degrees, 0)

    def _apply(self, image: Array) -> Array:
        return AdjustSharpness(chance().uniform(*self.degrees))._apply(image)


@dataclass
class RandomAdjustSharpness(Sometimes):
    """`AdjustSharpness(degree)`, with probability `prob`."""

    degree: float
    prob: float = 0.5

    def _change(self, image: Array) -> Array:
        return AdjustSharpness(self.degree)._apply(image)


@dataclass
class GaussianBlur(ImageTransform):
    """`kernel_size`, which is odd, and `sigma` are each one for both axes, or one for x and one for y."""

    kernel_size: Size
    sigma: Span | None = None

    def __post_init__(self) -> None:
        sizes = counts("kernel_size", self.kernel_size, 2)
        if not all(size % 2 for size in sizes):
            raise ValueError(f"`kernel_size` must be odd, not {self.kernel_size}")
        self._kernels = []
        for size, sigma in zip(sizes, np.broadcast_to(self.sigma or 0, 2).tolist()):
            deviation = number("sigma", sigma, 0) or 0.15 * size + 0.35
            weights = np.exp(-0.5 * ((np.arange(size) - size // 2) / deviation) ** 2)
            self._kernels.append((weights / weights.sum()).tolist())

    def _apply(self, image: Array) -> Array:
        result: Any = in_floats(image)
        for kernel in self._kernels:  # each pass swaps the axes, and blurs along the new first one
            lines = np.swapaxes(result, 0, 1)
            wide = lines[np.pad(np.arange(len(lines)), len(kernel) // 2, "reflect")]
            result = sum(weight * wide[start : start + len(lines)] for start, weight in enumerate(kernel))
        return rounded_to(result, image.dtype)


@dataclass
class Grayscale(ImageTransform):
    """The brightness of each pixel: with no axis for channels, or three times."""

    num_output_channels: int = 1

    def __post_init__(self) -> None:
        one_of("num_output_channels", self.num_output_channels, (1, 3))

    def _apply(self, image: Array) -> Array:
        grey = rounded_to(grey_of(image), image.dtype).reshape(image.shape[:2])
        return grey if self.num_output_channels == 1 else np.dstack([grey] * 3)


@dataclass
class RandomGrayscale(Sometimes):
    """With probability `prob`, takes the colour out of an image, and keeps its shape."""

    prob: float = 0.1

    def _change(self, image: Array) -> Array:
        return AdjustSaturation(0)._apply(image)


class _OtherColours(Transform):
    is_hwc: bool

    def __call__(self, image: ArrayLike) -> Array:
        array, axis = np.asarray(image, np.float64), -1 if flag("is_hwc", self.is_hwc) else -3
        if array.ndim < 3 or array.shape[axis] != 3:
            raise ValueError(f"three channels are needed at axis {axis}, and the shape is {array.shape}")
        return np.moveaxis(self._converted(np.moveaxis(array, axis, -1)), -1, axis)

    def _converted(self, image: Array) -> Array:
        raise NotImplementedError


@dataclass
class RgbToHsv(_OtherColours):
    """To hue, saturation and value, from 0 to 1. Channels come last if `is_hwc`, and otherwise first."""

    is_hwc: bool = False

    def _converted(self, image: Array) -> Array:
        return _to_hsv(image)


@dataclass
class HsvToRgb(_OtherColours):
    """The way back from `RgbToHsv`."""

    is_hwc: bool = False

    def _converted(self, image: Array) -> Array:
        return _from_hsv(image)


# Changes of each level to another


class Invert(ImageTransform):
    """The negative of an image."""

    def _apply(self, image: Array) -> Array:
        return _white(image) - image


@dataclass
class RandomInvert(Sometimes):
    """`Invert`, with probability `prob`."""

    prob: float = 0.5

    def _change(self, image: Array) -> Array:
        return Invert()._apply(image)


@dataclass
class Solarize(ImageTransform):
    """Inverts the values from `threshold` up or, given a pair, those between its two numbers."""

    threshold: Span

    def __post_init__(self) -> None:
        ends = self.threshold if isinstance(self.threshold, Sequence) else (self.threshold, 255)
        self._low, self._high = span("threshold", ends, 0, 255)

    def _apply(self, image: Array) -> Array:
        return np.where((image >= self._low) & (image <= self._high), _white(image) - image, image)


@dataclass
class RandomSolarize(ImageTransform):
    """`Solarize`, between two values drawn from the range `threshold`; or from there up, if they agree."""

    threshold: Sequence[int] = (0, 255)

    def __post_init__(self) -> None:
        span("threshold", self.threshold, 0, 255)

    def _apply(self, image: Array) -> Array:
        generator = chance()
        low, high = sorted(generator.randint(*map(int, self.threshold)) for _ in range(2))
        return Solarize(low if low == high else (low, high))._apply(image)


@dataclass
class Posterize(ImageTransform):
    """Keeps only the highest `bits` bits of each byte."""

    bits: int

    def __post_init__(self) -> None:
        number("bits", count("bits", self.bits, 0), 0, 8)

    def _apply(self, image: Array) -> Array:
        return _of_bytes(image) & np.uint8(0xFF00 >> self.bits & 0xFF)


@dataclass
class RandomPosterize(ImageTransform):
    """`Posterize`, with a number of bits from the range `bits`."""

    bits: Size = (8, 8)

    def __post_init__(self) -> None:
        span("bits", counts("bits", self.bits, 2), 1, 8)

    def _apply(self, image: Array) -> Array:
        return Posterize(chance().randint(*counts("bits", self.bits, 2)))._apply(image)


@dataclass
class AutoContrast(ImageTransform):
    """Stretches each channel from black to white, but for `cutoff` per cent at each end, and `ignore`."""

    cutoff: float = 0.0
    ignore: Size | None = None

    def __post_init__(self) -> None:
        number("cutoff", self.cutoff, 0, 50)

    def _apply(self, image: Array) -> Array:
        from PIL import ImageOps

        _is_grey(image)
        stretched = ImageOps.autocontrast(picture_of(_of_bytes(image)), self.cutoff, self.ignore)
        return np.array(stretched).reshape(image.shape)


@dataclass
class RandomAutoContrast(Sometimes):
    """`AutoContrast`, with probability `prob`."""

    cutoff: float = 0.0
    ignore: Size | None = None
    prob: float = 0.5

    def _change(self, image: Array) -> Array:
        return AutoContrast(self.cutoff, self.ignore)._apply(image)


class Equalize(ImageTransform):
    """Spreads each channel's values out, so that all levels are about equally common."""

    def __call__(self, image: ArrayLike | Image) -> Any:
        if is_picture(image):  # Pillow's rule differs from OpenCV's, which MindSpore uses for arrays
            from PIL import ImageOps

            return ImageOps.equalize(picture_of(pixels_of(image)))
        return super().__call__(image)

    def _apply(self, image: Array) -> Array:
        planes = np.moveaxis(np.atleast_3d(_of_bytes(image)), -1, 0)
        return np.stack([*map(_equalized, planes)], -1).reshape(image.shape)


def _equalized(plane: Array) -> Array:
    below = np.cumsum(np.bincount(plane.ravel()))
    below -= below[plane.min()]
    return rounded_to(below * 255 / below[-1], np.uint8)[plane] if below[-1] else plane


@dataclass
class RandomEqualize(Sometimes):
    """`Equalize`, with probability `prob`."""

    prob: float = 0.5

    def _change(self, image: Array) -> Array:
        return Equalize()._apply(image)
