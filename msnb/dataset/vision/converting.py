"""From files to pixels, and from pixels to what a network takes."""

from __future__ import annotations

import enum
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from msnb.core.data import Array
from msnb.dataset import decoding
from msnb.dataset.rows import Transform, file_bytes, is_picture
from msnb.dataset.vision.colour import Grayscale
from msnb.dataset.vision.images import ImageTransform, decoded_array, picture_of, pixels_of
from msnb.ir import dtypes
from msnb.nn.arguments import flag, number, one_of

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = [
    "HWC2CHW", "ConvertColor", "ConvertMode", "Decode", "ImageReadMode", "Normalize", "NormalizePad",
    "Rescale", "ToNumpy", "ToPIL", "ToTensor", "ToType", "get_image_num_channels", "get_image_size",
    "read_file", "read_image", "LinearTransformation", "encode_jpeg", "encode_png", "write_file",
    "write_jpeg", "write_png",
]  # fmt: skip


@dataclass
class Decode(Transform):
    """From a file's bytes to uint8[height, width, 3], in red, green and blue; or to an image of Pillow's."""

    to_pil: bool = False

    def __call__(self, data: ArrayLike) -> Any:
        image = decoding.decoded(data)
        return image if flag("to_pil", self.to_pil) else np.array(image)


class ImageReadMode(enum.IntEnum):
    """The channels that `read_image` gives: the file's own, one, or three."""

    UNCHANGED = 0
    GRAYSCALE = 1
    COLOR = 2


def read_file(filename: str | os.PathLike[str]) -> Array:
    """A file's bytes, as uint8[n]."""
    return np.fromfile(filename, np.uint8)


def read_image(filename: str | os.PathLike[str], mode: ImageReadMode = ImageReadMode.UNCHANGED) -> Array:
    """The pixels of an image file, as [height, width, channels]."""
    data = file_bytes(Path(filename).read_bytes(), os.fspath(filename))
    pillow_mode = (None, "L", "RGB")[one_of("mode", mode, [*ImageReadMode])]
    return np.atleast_3d(np.array(decoding.decoded(data, pillow_mode)))


def _encoded(image: ArrayLike | Image, format: str, **settings: int) -> Array:
    pixels = np.atleast_3d(pixels_of(image))
    if pixels.dtype != np.uint8 or pixels.shape[2] not in (1, 3):
        raise TypeError(f"encoding needs uint8 with 1 or 3 channels, not {pixels.dtype}{list(pixels.shape)}")
    picture_of(pixels).save(file := io.BytesIO(), format, **settings)
    return np.frombuffer(file.getbuffer(), np.uint8).copy()


def encode_jpeg(image: ArrayLike | Image, quality: int = 75) -> Array:
    """The bytes of a JPEG file, as uint8[n]. `quality` is from 1 to 100."""
    return _encoded(image, "JPEG", quality=int(number("quality", quality, 1, 100)))


def encode_png(image: ArrayLike | Image, compression_level: int = 6) -> Array:
    """The bytes of a PNG file, as uint8[n]. `compression_level` is from 0 to 9."""
    return _encoded(image, "PNG", compress_level=int(number("compression_level", compression_level, 0, 9)))


def write_file(filename: str | os.PathLike[str], data: ArrayLike) -> None:
    """Write uint8[n] as a file's bytes."""
    if (contents := np.asarray(data)).dtype != np.uint8 or contents.ndim != 1:
        raise TypeError(f"a file's bytes are uint8[n], and this is {contents.dtype}{list(contents.shape)}")
    Path(filename).write_bytes(contents.tobytes())


def write_jpeg(filename: str | os.PathLike[str], image: ArrayLike | Image, quality: int = 75) -> None:
    """Write an image as a JPEG file."""
    write_file(filename, encode_jpeg(image, quality))


def write_png(filename: str | os.PathLike[str], image: ArrayLike | Image, compression_level: int = 6) -> None:
    """Write an image as a PNG file."""
    write_file(filename, encode_png(image, compression_level))


def get_image_size(image: ArrayLike | Image) -> list[int]:
    """The height and the width."""
    return list(pixels_of(image).shape[:2])


def get_image_num_channels(image: ArrayLike | Image) -> int:
    """The number of channels: 1 if there is no axis for them."""
    return int(np.atleast_3d(pixels_of(image)).shape[2])


class ToPIL(Transform):
    """From an array of bytes to an image of Pillow's."""

    def __call__(self, image: ArrayLike | Image) -> Any:
        return image if is_picture(image) else picture_of(pixels_of(image).copy())


class ToNumpy(Transform):
    """From an image of Pillow's to an array."""

    def __call__(self, image: ArrayLike | Image) -> Array:
        return np.array(image)


@dataclass
class ToType(Transform):
    """Converts to a dtype of msnb or NumPy."""

    data_type: dtypes.DType | DTypeLike

    def __call__(self, image: ArrayLike | Image) -> Array:
        return decoded_array(image).astype(dtypes.to_numpy(self.data_type))


@dataclass
class Rescale(Transform):
    """`image * rescale + shift`, as float32."""

    rescale: float
    shift: float

    def __post_init__(self) -> None:
        number("rescale", self.rescale), number("shift", self.shift)

    def __call__(self, image: ArrayLike | Image) -> Array:
        return np.asarray(decoded_array(image) * float(self.rescale) + self.shift, np.float32)


@dataclass
class Normalize(Transform):
    """`(image - mean) / std` for each channel. Channels come last if `is_hwc`, and otherwise first."""

    mean: Sequence[float]
    std: Sequence[float]
    is_hwc: bool = True

    def __post_init__(self) -> None:
        self._mean, self._std = (np.array(each, np.float32).ravel() for each in (self.mean, self.std))
        flag("is_hwc", self.is_hwc)
        if not self._std.all():
            raise ValueError(f"`std` is divided by, so it cannot be 0, and is {self.std}")

    def __call__(self, image: ArrayLike | Image) -> Array:
        image = decoded_array(image).astype(np.float32)
        channels = 1 if image.ndim < 3 else image.shape[-1 if self.is_hwc else -3]
        if not len(self._mean) == len(self._std) in (1, channels):
            raise ValueError(
                f"{len(self._mean)} means and {len(self._std)} deviations do not fit {channels} channels. "
                f"The shape is {image.shape}, and `is_hwc` is {self.is_hwc}"
            )
        shape = (-1,) if self.is_hwc or image.ndim < 3 else (-1, 1, 1)
        normalized: Array = (image - self._mean.reshape(shape)) / self._std.reshape(shape)
        return normalized


@dataclass
class NormalizePad(Transform):
    """`Normalize`, and then one more channel, of zeros."""

    mean: Sequence[float]
    std: Sequence[float]
    dtype: str = "float32"
    is_hwc: bool = True

    def __call__(self, image: ArrayLike | Image) -> Array:
        normalized, axis = Normalize(self.mean, self.std, self.is_hwc)(pixels_of(image)), -self.is_hwc
        channels = normalized if normalized.ndim == 3 else np.expand_dims(normalized, axis)
        padded = np.insert(channels, channels.shape[axis], 0, axis)
        return padded.astype(one_of("dtype", self.dtype, ("float32", "float16")))


@dataclass
class LinearTransformation(Transform):
    """`(image - mean_vector) @ transformation_matrix`, with the image as one vector, as for whitening."""

    transformation_matrix: Array
    mean_vector: Array

    def __post_init__(self) -> None:
        matrix, vector = np.shape(self.transformation_matrix), np.shape(self.mean_vector)
        if len(vector) != 1 or matrix != vector * 2:
            raise ValueError(
                f"a square matrix and a vector of its size are needed, not shapes {matrix} and {vector}"
            )

    def __call__(self, image: ArrayLike) -> Array:
        if (pixels := decoded_array(image)).size != len(self.mean_vector):
            raise ValueError(
                f"an image of shape {pixels.shape} is no vector of {len(self.mean_vector)} numbers"
            )
        return np.reshape((pixels.ravel() - self.mean_vector) @ self.transformation_matrix, pixels.shape)


class HWC2CHW(Transform):
    """Moves the channels from last to first, where convolutions take them."""

    def __call__(self, image: ArrayLike | Image) -> Array:
        image = decoded_array(image)
        return np.array(image if image.ndim < 3 else np.moveaxis(image, -1, -3), order="C")


@dataclass
class ToTensor(Transform):
    """Bytes to floats from 0 to 1, with the channels first. Several, as from `FiveCrop`, are stacked."""

    output_type: dtypes.DType | DTypeLike = np.float32

    def __call__(self, *images: ArrayLike | Image) -> Array:
        each = [np.moveaxis(np.atleast_3d(pixels_of(image)), -1, 0) / np.float32(255) for image in images]
        return np.array(each[0] if len(each) == 1 else each, dtypes.to_numpy(self.output_type), order="C")


class ConvertMode(enum.IntEnum):
    """The order of the channels before and after `ConvertColor`. A is opacity."""

    COLOR_BGR2BGRA = COLOR_RGB2RGBA = 0
    COLOR_BGRA2BGR = COLOR_RGBA2RGB = 1
    COLOR_BGR2RGBA = COLOR_RGB2BGRA = 2
    COLOR_RGBA2BGR = COLOR_BGRA2RGB = 3
    COLOR_BGR2RGB = COLOR_RGB2BGR = 4
    COLOR_BGRA2RGBA = COLOR_RGBA2BGRA = 5
    COLOR_BGR2GRAY = 6
    COLOR_RGB2GRAY = 7
    COLOR_GRAY2BGR = COLOR_GRAY2RGB = 8
    COLOR_GRAY2BGRA = COLOR_GRAY2RGBA = 9
    COLOR_BGRA2GRAY = 10
    COLOR_RGBA2GRAY = 11


@dataclass
class ConvertColor(ImageTransform):
    """Reorders, adds or drops channels, or mixes them to grey."""

    convert_mode: ConvertMode

    def _apply(self, image: Array) -> Array:
        before, after = ConvertMode(self.convert_mode).name.removeprefix("COLOR_").split("2")
        planes = np.moveaxis(np.atleast_3d(image), -1, 0)
        if len(planes) != (1 if before == "GRAY" else len(before)):
            raise ValueError(f"an image of shape {image.shape} does not have the channels {before}")
        opaque = np.full_like(planes[0], 1 if dtypes.is_float(image.dtype) else np.iinfo(image.dtype).max)
        by_name = {
            "A": opaque,
            **dict(zip("RGB", [planes[0]] * 3) if before == "GRAY" else zip(before, planes)),
        }
        result = np.dstack([by_name[name] for name in ("RGB" if after == "GRAY" else after)])
        return Grayscale()._apply(result) if after == "GRAY" else result
