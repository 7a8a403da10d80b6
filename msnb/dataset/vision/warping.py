"""Flips, rotations and other moves of an image's pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from msnb.core.data import Array
from msnb.dataset.epochs import chance
from msnb.dataset.vision.images import Fill, ImageTransform, Sometimes, Span, span
from msnb.dataset.vision.resampling import Inter, checked_inter, shift, warped
from msnb.nn.arguments import flag, number

__all__ = [
    "Affine", "HorizontalFlip", "Perspective", "RandomAffine", "RandomHorizontalFlip", "RandomPerspective",
    "RandomRotation", "RandomVerticalFlip", "Rotate", "VerticalFlip",
]  # fmt: skip

Points = Sequence[Sequence[float]]


class HorizontalFlip(ImageTransform):
    """Swaps left and right."""

    def _apply(self, image: Array) -> Array:
        return image[:, ::-1]


class VerticalFlip(ImageTransform):
    """Swaps top and bottom."""

    def _apply(self, image: Array) -> Array:
        return image[::-1]


@dataclass
class RandomHorizontalFlip(Sometimes):
    """Swaps left and right, with probability `prob`."""

    prob: float = 0.5

    def _change(self, image: Array) -> Array:
        return image[:, ::-1]


@dataclass
class RandomVerticalFlip(Sometimes):
    """Swaps top and bottom, with probability `prob`."""

    prob: float = 0.5

    def _change(self, image: Array) -> Array:
        return image[::-1]


def _clockwise(degrees: float) -> Array:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]).round(15)


def _middle(shape: Sequence[int]) -> Array:
    return shift((shape[1] - 1) / 2, (shape[0] - 1) / 2)


@dataclass
class Rotate(ImageTransform):
    """Turns anticlockwise, about `center`, (x, y), or else the middle. `expand` makes room for it all."""

    degrees: float
    resample: Inter = Inter.NEAREST
    expand: bool = False
    center: Sequence[float] | None = None
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        number("degrees", self.degrees), checked_inter("resample", self.resample), flag("expand", self.expand)

    def _apply(self, image: Array) -> Array:
        back, (height, width) = _clockwise(self.degrees), image.shape[:2]
        old = new = _middle(image.shape) if self.center is None or self.expand else shift(*self.center)
        if self.expand:  # then the whole image shows, whatever it was turned about
            width, height = (round(side) for side in np.abs(back[:2, :2]) @ (width, height))
            new = _middle((height, width))
        return warped(image, old @ back @ np.linalg.inv(new), (height, width), self.resample, self.fill_value)


@dataclass
class RandomRotation(ImageTransform):
    """`Rotate`, by an angle from the range `degrees`. One number `d` stands for `(-d, d)`."""

    degrees: Span
    resample: Inter = Inter.NEAREST
    expand: bool = False
    center: Sequence[float] | None = None
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        self._angles = span("degrees", self.degrees, around=0)
        checked_inter("resample", self.resample), flag("expand", self.expand)

    def _apply(self, image: Array) -> Array:
        angle = chance().uniform(*self._angles)
        return Rotate(angle, self.resample, self.expand, self.center, self.fill_value)._apply(image)


@dataclass
class Affine(ImageTransform):
    """Shears, scales and turns clockwise about the middle, and then moves.

    `translate` is a share of the width and of the height. `shear` is an angle along x, or one along x and y.
    """

    degrees: float
    translate: Sequence[float]
    scale: float
    shear: Span
    resample: Inter = Inter.NEAREST
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        number("degrees", self.degrees), number("scale", self.scale, 1e-9)
        checked_inter("resample", self.resample)
        if len(self.translate) != 2 or np.size(self.shear) > 2:
            raise ValueError("`translate` must be two numbers, and `shear` one or two")

    def _apply(self, image: Array) -> Array:
        height, width = image.shape[:2]
        along_x, along_y = -np.tan(np.radians([*np.ravel(self.shear), 0][:2]))
        shear = np.array([[1, 0, 0], [along_y, 1, 0], [0, 0, 1]]) @ [[1, along_x, 0], [0, 1, 0], [0, 0, 1]]
        change = _clockwise(self.degrees) @ shear @ np.diag([self.scale, self.scale, 1])
        middle, move = _middle(image.shape), shift(self.translate[0] * width, self.translate[1] * height)
        back = middle @ np.linalg.inv(move @ middle @ change)
        back[2] = 0, 0, 1
        return warped(image, back, (height, width), self.resample, self.fill_value)


def _spans_of_x_and_y(name: str, value: Span | None, most: float = math.inf) -> list[tuple[float, float]]:
    if isinstance(value, Sequence) and len(value) == 4:
        return [span(name, value[:2], -most, most), span(name, value[2:], -most, most)]
    return [span(name, value or 0, -most, most, around=0), (0, 0)]


@dataclass
class RandomAffine(ImageTransform):
    """`Affine`, with each setting drawn from a range. One number `d` stands for `(-d, d)`.

    `translate` and `shear` are a range along x, or four numbers for a range along x and one along y.
    """

    degrees: Span
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Span | None = None
    resample: Inter = Inter.NEAREST
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        checked_inter("resample", self.resample)
        self._spans = [
            span("degrees", self.degrees, around=0),
            *_spans_of_x_and_y("translate", self.translate, 1),
            span("scale", self.scale or (1, 1), 0),
            *_spans_of_x_and_y("shear", self.shear),
        ]

    def _apply(self, image: Array) -> Array:
        generator = chance()
        degrees, x, y, scale, *shear = (generator.uniform(*each) for each in self._spans)
        return Affine(degrees, (x, y), scale, shear, self.resample, self.fill_value)._apply(image)


@dataclass
class Perspective(ImageTransform):
    """Moves four points, each (x, y), to four others, and keeps straight lines straight."""

    start_points: Points
    end_points: Points
    interpolation: Inter = Inter.BILINEAR

    def __post_init__(self) -> None:
        checked_inter("interpolation", self.interpolation)
        if not np.shape(self.start_points) == np.shape(self.end_points) == (4, 2):
            raise ValueError("`start_points` and `end_points` must each be four points of two numbers")

    def _apply(self, image: Array) -> Array:
        equations = [
            equation
            for (u, v), (x, y) in zip(self.start_points, self.end_points)
            for equation in ([x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y])
        ]
        entries = np.linalg.lstsq(np.array(equations, float), np.ravel(self.start_points))[0]
        height, width = image.shape[:2]
        return warped(image, np.append(entries, 1).reshape(3, 3), (height, width), self.interpolation, 0)


@dataclass
class RandomPerspective(Sometimes):
    """With probability `prob`, moves each corner inwards, by up to `distortion_scale` of half the image."""

    distortion_scale: float = 0.5
    prob: float = 0.5
    interpolation: Inter = Inter.BICUBIC

    def __post_init__(self) -> None:
        super().__post_init__()
        number("distortion_scale", self.distortion_scale, 0, 1)
        checked_inter("interpolation", self.interpolation)

    def _change(self, image: Array) -> Array:
        generator, far = chance(), np.array(image.shape[1::-1]) - 1
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * far
        shares = np.reshape([generator.uniform(0, self.distortion_scale) for _ in range(8)], (4, 2))
        moved = corners + (far / 2 - corners) * shares
        return Perspective(corners.tolist(), moved.tolist(), self.interpolation)._apply(image)
