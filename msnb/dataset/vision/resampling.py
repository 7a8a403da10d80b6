"""Finding values between pixels.

MindSpore resizes an array as OpenCV does, which does not smooth what it shrinks, and an image of Pillow's as
Pillow does, which does. A trained network notices the difference, so both are kept.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from msnb.core.data import Array
from msnb.dataset.vision.images import Fill, fill_for, picture_of, rounded_to

if TYPE_CHECKING:
    from PIL.Image import Image, Resampling


class Inter(enum.IntEnum):
    """How a value between pixels is found. ANTIALIAS and PILCUBIC are Pillow's, also for an array."""

    NEAREST = 0
    ANTIALIAS = 1
    BILINEAR = LINEAR = 2
    BICUBIC = CUBIC = 3
    AREA = 4
    PILCUBIC = 5


def checked_inter(name: str, value: Inter) -> Inter:
    if not isinstance(value, Inter):
        raise TypeError(f"`{name}` must be an Inter, such as Inter.BILINEAR, not {value!r}")
    return value


def _in_pillow(interpolation: Inter) -> Resampling:
    from PIL.Image import Resampling

    names = {Inter.ANTIALIAS: "LANCZOS", Inter.AREA: "BOX", Inter.PILCUBIC: "BICUBIC"}
    return Resampling[names.get(interpolation, interpolation.name)]


def _through_pillow(image: Array, change: Callable[[Image], Image]) -> Array:
    """What Pillow cannot hold goes one channel at a time, in floats."""
    if image.dtype == np.uint8 and image.shape[2:] in ((), (3,)):
        return np.array(change(picture_of(image)))
    planes = np.moveaxis(np.atleast_3d(image), -1, 0).astype(np.float32)
    changed = np.stack([np.asarray(change(picture_of(plane))) for plane in planes], -1)
    return rounded_to(changed.reshape(changed.shape[:2] + image.shape[2:]), image.dtype)


def resized_picture(image: Image, size: tuple[int, int], interpolation: Inter) -> Image:
    return image.resize(size[::-1], _in_pillow(interpolation))


def resized(image: Array, size: tuple[int, int], interpolation: Inter) -> Array:
    if size == image.shape[:2]:
        return image.copy()
    if interpolation in (Inter.ANTIALIAS, Inter.PILCUBIC):
        return _through_pillow(image, lambda picture: resized_picture(picture, size, interpolation))
    if interpolation is Inter.NEAREST:
        rows, columns = (np.arange(new) * old // new for old, new in zip(image.shape, size))
        return np.asarray(image.take(rows, 0).take(columns, 1))
    result: Any = image
    for new in size:  # first the rows and then, with the axes swapped, the columns
        places, weights = _taps(len(result), new, interpolation)
        shape = (new,) + (1,) * (image.ndim - 1)
        mixed = sum(result[place] * weight.reshape(shape) for place, weight in zip(places, weights))
        result = np.swapaxes(mixed, 0, 1)
    return np.ascontiguousarray(rounded_to(result, image.dtype))


@functools.lru_cache(256)
def _taps(old: int, new: int, interpolation: Inter) -> tuple[Array, Array]:
    """For each new pixel along an axis, the old ones that it mixes and their weights: each [taps, new]."""
    scale = old / new
    if interpolation is Inter.AREA:
        starts = np.arange(new) * scale
        places = np.floor(starts) + np.arange(int(np.ceil(scale)) + 1)[:, None]
        weights = np.maximum(np.minimum(places + 1, starts + scale) - np.maximum(places, starts), 0) / scale
    else:
        centres, reach = (np.arange(new) + 0.5) * scale - 0.5, 1 if interpolation is Inter.LINEAR else 2
        places = np.floor(centres) + np.arange(1 - reach, 1 + reach)[:, None]
        distances = np.abs(places - centres)
        weights = 1 - distances if interpolation is Inter.LINEAR else _cubic(distances)
    return np.clip(places, 0, old - 1).astype(int), weights.astype(np.float32)


def _cubic(x: Array) -> Array:
    """Keys' kernel, with OpenCV's slope at a distance of one."""
    slope = -0.75
    weights: Array = np.where(x <= 1, (x - 1) * ((slope + 2) * x * x - x - 1), slope * (x - 1) * (x - 2) ** 2)
    return weights


def warped(image: Array, back: Array, size: tuple[int, int], interpolation: Inter, fill: Fill) -> Array:
    """`back` is the 3 by 3 matrix from a new pixel's (x, y, 1) to the place that it is taken from."""
    from PIL import Image

    # A frame of the fill value makes the edges blend into it. Pillow counts from a pixel's corner.
    frame, pixel = 2, fill_for(image, fill)
    framed = np.full((image.shape[0] + 2 * frame, image.shape[1] + 2 * frame, *image.shape[2:]), pixel)
    framed[frame:-frame, frame:-frame] = image
    matrix = shift(frame + 0.5, frame + 0.5) @ back @ shift(-0.5, -0.5)
    matrix /= matrix[2, 2]
    is_affine = not matrix[2, :2].any()
    method = Image.Transform.AFFINE if is_affine else Image.Transform.PERSPECTIVE
    numbers = matrix.ravel()[: 6 if is_affine else 8].tolist()
    stand_ins = {Inter.AREA: Inter.LINEAR, Inter.ANTIALIAS: Inter.CUBIC}  # a warp has neither
    resample = _in_pillow(stand_ins.get(interpolation, interpolation))

    def transformed(picture: Image.Image) -> Image.Image:
        outside: Any = picture.getpixel((0, 0))
        return picture.transform(size[::-1], method, numbers, resample, fillcolor=outside)

    return _through_pillow(framed, transformed)


def shift(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)
