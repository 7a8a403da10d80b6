"""Augmentations that hide parts of an image, mix images, or choose among other transforms."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from msnb.core.data import Array
from msnb.dataset.epochs import chance
from msnb.dataset.rows import Operation, Transform, runs_users_code
from msnb.dataset.transforms import Compose
from msnb.dataset.vision.cropping import Box, box_by_area, random_box
from msnb.dataset.vision.images import Fill, ImageTransform, fill_for, pixels_of, rounded_to, span
from msnb.nn.arguments import count, flag, number, one_of

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = [
    "CutMixBatch", "CutOut", "ImageBatchFormat", "MixUpBatch", "RandomErasing", "RandomSelectSubpolicy",
    "UniformAugment", "Erase", "MixUp", "RandomLighting",
]  # fmt: skip


def _channels_last(image: Array) -> Array:
    """A view of an image whose channels come first."""
    return np.moveaxis(image, 0, -1) if image.ndim == 3 else image


@dataclass
class CutOut(ImageTransform):
    """Sets random squares to zero. They may reach past the edge. Channels come last if `is_hwc`."""

    length: int
    num_patches: int = 1
    is_hwc: bool = True

    def __post_init__(self) -> None:
        count("length", self.length), count("num_patches", self.num_patches), flag("is_hwc", self.is_hwc)

    def _apply(self, image: Array) -> Array:
        result, generator = image.copy(), chance()
        view = result if self.is_hwc else _channels_last(result)
        for _ in range(self.num_patches):
            top, left = (generator.randrange(side) - self.length // 2 for side in view.shape[:2])
            view[max(top, 0) : top + self.length, max(left, 0) : left + self.length] = 0
        return result


@dataclass
class RandomErasing(Transform):
    """With probability `prob`, fills a random box of an image whose channels come first.

    `scale` and `ratio` are as in `RandomResizedCrop`. `value` is a number, one for each channel, or "random".
    """

    prob: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: Fill | str = 0
    inplace: bool = False
    max_attempts: int = 10

    def __post_init__(self) -> None:
        number("prob", self.prob, 0, 1), span("scale", self.scale, 0), span("ratio", self.ratio, 1e-9)
        flag("inplace", self.inplace), count("max_attempts", self.max_attempts)
        if isinstance(self.value, str):
            one_of("value", self.value, ["random"])

    def __call__(self, image: ArrayLike) -> Array:
        result, generator = pixels_of(image) if self.inplace else pixels_of(image).copy(), chance()
        view = _channels_last(result)
        if generator.random() < self.prob and (
            box := box_by_area(view.shape, self.scale, self.ratio, self.max_attempts)
        ):
            part = box.of(view)
            if isinstance(self.value, str):
                noise = np.random.default_rng(generator.getrandbits(64)).normal(size=part.shape)
                part[...] = rounded_to(np.asarray(noise), part.dtype)
            else:
                part[...] = fill_for(part, self.value)
        return result


@dataclass
class Erase(Transform):
    """Fills a box of an image, whose channels come last, with a number or with one for each channel."""

    top: int
    left: int
    height: int
    width: int
    value: Fill = 0.0
    inplace: bool = False

    def __post_init__(self) -> None:
        count("height", self.height), count("width", self.width), flag("inplace", self.inplace)

    def __call__(self, image: ArrayLike) -> Array:
        result = pixels_of(image) if self.inplace else pixels_of(image).copy()
        Box(self.top, self.left, self.height, self.width).of(result)[...] = fill_for(result, self.value)
        return result


# The principal components of ImageNet's colours, as columns, and their sizes on a scale of 0 to 255.
_COMPONENTS = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]])
_COMPONENT_SIZES = np.array([55.46, 4.794, 1.148])


@dataclass
class RandomLighting(ImageTransform):
    """AlexNet's noise: adds one colour to all pixels, with a deviation of `alpha` for each component."""

    alpha: float = 0.05

    def __post_init__(self) -> None:
        number("alpha", self.alpha, 0)

    def _apply(self, image: Array) -> Array:
        if image.shape[2:] != (3,):
            raise ValueError(f"RandomLighting needs red, green and blue, and the shape is {image.shape}")
        strengths = _COMPONENT_SIZES * [chance().gauss(0, self.alpha) for _ in range(3)]
        return rounded_to(image + _COMPONENTS @ strengths, image.dtype)


# Mixing the images of a batch


class ImageBatchFormat(enum.IntEnum):
    """Whether the channels of a batch come last, or before the height and the width."""

    NHWC = 0
    NCHW = 1


def _batch(images: ArrayLike, labels: ArrayLike) -> tuple[Array, Array, list[int]]:
    """Also a random partner for each image."""
    images, labels = np.asarray(images), np.asarray(labels, np.float32)
    if images.ndim != 4 or labels.ndim < 2 or len(images) != len(labels):
        raise ValueError(
            f"mixing needs a batch of images and one-hot labels, not shapes {images.shape} and {labels.shape}"
        )
    return images, labels, chance().sample(range(len(images)), len(images))


@dataclass
class MixUpBatch(Transform):
    """Blends each image of a batch, and its one-hot label, with another. The share is Beta(alpha, alpha)."""

    alpha: float = 1.0

    def __post_init__(self) -> None:
        number("alpha", self.alpha, 1e-9)

    def __call__(self, images: ArrayLike, labels: ArrayLike) -> tuple[Array, Array]:
        images, labels, partners = _batch(images, labels)
        share = chance().betavariate(self.alpha, self.alpha)
        blended = rounded_to(share * images + (1 - share) * images[partners], images.dtype)
        return blended, share * labels + (1 - share) * labels[partners]


@dataclass
class MixUp(Transform):
    """Blends each image of a batch, and its one-hot label, with the next. Each has a share of its own."""

    batch_size: int
    alpha: float
    is_single: bool = True

    def __post_init__(self) -> None:
        count("batch_size", self.batch_size), number("alpha", self.alpha, 1e-9)
        # Mixed with the batch before, a result would depend on the workers.
        one_of("is_single", self.is_single, [True])

    def __call__(self, image: ArrayLike, label: ArrayLike) -> tuple[Array, Array]:
        images, labels, _ = _batch(image, label)
        if len(images) != self.batch_size:
            raise ValueError(f"`batch_size` is {self.batch_size}, and this batch has {len(images)} images")
        shares = np.array([chance().betavariate(self.alpha, self.alpha) for _ in images], np.float32)

        def blended(batch: Array) -> Array:
            return np.asarray((shares * batch.T + (1 - shares) * np.roll(batch, -1, 0).T).T)

        return blended(images), blended(labels)


@dataclass
class CutMixBatch(Transform):
    """With probability `prob`, pastes into each image a box of another, and mixes their labels by area."""

    image_batch_format: ImageBatchFormat
    alpha: float = 1.0
    prob: float = 1.0

    def __post_init__(self) -> None:
        one_of("image_batch_format", self.image_batch_format, [*ImageBatchFormat])
        number("alpha", self.alpha, 1e-9), number("prob", self.prob, 0, 1)

    def __call__(self, images: ArrayLike, labels: ArrayLike) -> tuple[Array, Array]:
        images, labels, partners = _batch(images, labels)
        new_images, new_labels, generator = images.copy(), labels.copy(), chance()
        axis = 1 if self.image_batch_format == ImageBatchFormat.NCHW else -1
        old, new = np.moveaxis(images, axis, -1), np.moveaxis(new_images, axis, -1)
        height, width = old.shape[1:3]
        for own, partner in enumerate(partners):
            if generator.random() < self.prob:
                side = math.sqrt(generator.betavariate(self.alpha, self.alpha))
                box = random_box((height, width), int(height * side), int(width * side))
                box.of(new[own])[...] = box.of(old[partner])
                new_labels[own] += (labels[partner] - labels[own]) * (box.height * box.width / height / width)
        return new_images, new_labels


# Choosing among transforms


@dataclass
class UniformAugment(Transform):
    """Draws `num_ops` of the transforms, and applies each with probability one half."""

    transforms: Sequence[Operation]
    num_ops: int = 2

    def __post_init__(self) -> None:
        number("num_ops", count("num_ops", self.num_ops), 1, len(self.transforms))

    def __call__(self, image: ArrayLike | Image) -> Any:
        generator = chance()
        drawn = generator.sample(self.transforms, self.num_ops)
        return Compose([each for each in drawn if generator.random() < 0.5])(image)

    def _runs_users_code(self) -> bool:
        return super()._runs_users_code() or runs_users_code(self.transforms)


@dataclass
class RandomSelectSubpolicy(Transform):
    """Draws one list of pairs from `policy`, and applies each pair's transform with its probability."""

    policy: Sequence[Sequence[tuple[Operation, float]]]

    def __call__(self, image: ArrayLike | Image) -> Any:
        generator = chance()
        drawn = generator.choice(self.policy)
        applied = [each for each, prob in drawn if generator.random() < number("prob", prob, 0, 1)]
        return Compose(applied)(image)

    def _runs_users_code(self) -> bool:
        return super()._runs_users_code() or runs_users_code(each for one in self.policy for each, _ in one)
