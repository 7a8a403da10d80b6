"""Transforms of an image together with its boxes. A box is a row: left, top, width, height, and any more."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from msnb.core.data import Array
from msnb.dataset.epochs import chance
from msnb.dataset.rows import Operation, Transform, runs_users_code
from msnb.dataset.vision.cropping import Border, Box, RandomCrop, RandomResize, RandomResizedCrop, Resize
from msnb.dataset.vision.images import Fill, Size, pixels_of
from msnb.dataset.vision.resampling import Inter
from msnb.nn.arguments import number

__all__ = [
    "BoundingBoxAugment", "RandomCropWithBBox", "RandomHorizontalFlipWithBBox", "RandomResizeWithBBox",
    "RandomResizedCropWithBBox", "RandomVerticalFlipWithBBox", "ResizeWithBBox",
]  # fmt: skip

Labelled = tuple[Array, Array]


class _WithBoxes(Transform):
    def __call__(self, image: ArrayLike, boxes: ArrayLike) -> Labelled:
        pixels, rows = pixels_of(image).copy(), np.array(boxes, np.float32)
        if rows.ndim != 2 or rows.shape[1] < 4:
            raise ValueError(
                f"each box must be a row of left, top, width and height, and the shape is {rows.shape}"
            )
        far_corners, limit = rows[:, :2] + rows[:, 2:4], np.add(pixels.shape[1::-1], 1e-2)  # for rounding
        is_inside = (rows[:, :4] >= 0).all(1) & (far_corners <= limit).all(1)
        if not is_inside.all():
            raise ValueError(
                f"the box {rows[~is_inside][0, :4].tolist()}, as left, top, width and height, "
                f"is not inside an image of shape {pixels.shape}"
            )
        return self._apply(pixels, rows)

    def _apply(self, image: Array, boxes: Array) -> Labelled:
        """Both are its own, to change."""
        raise NotImplementedError


def _resized(resize: Operation, image: Array, boxes: Array) -> Labelled:
    result = np.asarray(resize(image))
    boxes[:, :4] *= np.tile(np.divide(result.shape[1::-1], image.shape[1::-1]), 2)
    return result, boxes


def _cropped(part: Box, image: Array, boxes: Array) -> Labelled:
    """A box is cut to the part, and dropped if nothing of it is left."""
    corner, size = boxes[:, :2] - (part.left, part.top), (part.width, part.height)
    low, high = np.clip(corner, 0, size), np.clip(corner + boxes[:, 2:4], 0, size)
    boxes[:, :4] = np.hstack([low, high - low])
    return part.of(image), boxes[(high > low).all(1)]


@dataclass
class ResizeWithBBox(_WithBoxes):
    """`Resize`, which takes the boxes along."""

    size: Size
    interpolation: Inter = Inter.LINEAR

    def __post_init__(self) -> None:
        self._resize = Resize(self.size, self.interpolation)

    def _apply(self, image: Array, boxes: Array) -> Labelled:
        return _resized(self._resize, image, boxes)


@dataclass
class RandomResizeWithBBox(_WithBoxes):
    """`RandomResize`, which takes the boxes along."""

    size: Size

    def _apply(self, image: Array, boxes: Array) -> Labelled:
        return _resized(RandomResize(self.size), image, boxes)


@dataclass
class RandomCropWithBBox(_WithBoxes):
    """`RandomCrop`, which cuts the boxes too, and drops those that are outside."""

    size: Size
    padding: Size | None = None
    pad_if_needed: bool = False
    fill_value: Fill = 0
    padding_mode: Border = Border.CONSTANT

    def __post_init__(self) -> None:
        self._crop = RandomCrop(**vars(self))

    def _apply(self, image: Array, boxes: Array) -> Labelled:
        padded, part, shift = self._crop._placed(image)
        boxes[:, :2] += shift
        return _cropped(part, padded, boxes)


@dataclass
class RandomResizedCropWithBBox(_WithBoxes):
    """`RandomResizedCrop`, which cuts and scales the boxes too, and drops those that are outside."""

    size: Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: Inter = Inter.BILINEAR
    max_attempts: int = 10

    def __post_init__(self) -> None:
        self._crop = RandomResizedCrop(**vars(self))

    def _apply(self, image: Array, boxes: Array) -> Labelled:
        resize = Resize(self._crop._new_size(image), self.interpolation)
        return _resized(resize, *_cropped(self._crop._box(image), image, boxes))


@dataclass
class _Flip(_WithBoxes):
    prob: float = 0.5
    _axis: ClassVar[int]

    def __post_init__(self) -> None:
        number("prob", self.prob, 0, 1)

    def _apply(self, image: Array, boxes: Array) -> Labelled:
        if chance().random() >= self.prob:
            return image, boxes
        column = 1 - self._axis
        boxes[:, column] = np.maximum(image.shape[self._axis] - boxes[:, column] - boxes[:, column + 2], 0)
        return np.flip(image, self._axis).copy(), boxes


class RandomHorizontalFlipWithBBox(_Flip):
    """With probability `prob`, swaps left and right in the image and in its boxes."""

    _axis = 1


class RandomVerticalFlipWithBBox(_Flip):
    """With probability `prob`, swaps top and bottom in the image and in its boxes."""

    _axis = 0


@dataclass
class BoundingBoxAugment(_WithBoxes):
    """Applies `transform` inside each box with probability `ratio`. Its result is resized to fit the box."""

    transform: Operation
    ratio: float = 0.3

    def __post_init__(self) -> None:
        number("ratio", self.ratio, 0, 1)

    def _apply(self, image: Array, boxes: Array) -> Labelled:
        for left, top, width, height in boxes[:, :4].astype(int).tolist():
            if chance().random() < self.ratio and width and height:
                part = Box(top, left, height, width).of(image)
                part[...] = Resize((height, width))(pixels_of(np.asarray(self.transform(part.copy()))))
        return image, boxes

    def _runs_users_code(self) -> bool:
        return super()._runs_users_code() or runs_users_code([self.transform])
