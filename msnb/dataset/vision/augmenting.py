"""Augmentations that hide parts of an image, mix images, or choose among other transforms."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from msnb.core.data import Array
from msnb.dataset.epochs import chance
from msnb.dataset.rows import Operation, Transform, runs_users_code
from msnb.dataset.transforms import Compose
from msnb.dataset.vision import colour
from msnb.dataset.vision.cropping import box_by_area, random_box
from msnb.dataset.vision.images import Fill, ImageTransform, fill_for, pixels_of, rounded_to, span
from msnb.dataset.vision.resampling import Inter, checked_inter
from msnb.dataset.vision.warping import Affine
from msnb.nn.arguments import count, flag, number, one_of

if TYPE_CHECKING:
    from PIL.Image import Image

__all__ = [
    "CutMixBatch", "CutOut", "ImageBatchFormat", "MixUpBatch", "RandAugment", "RandomErasing",
    "RandomSelectSubpolicy", "TrivialAugmentWide", "UniformAugment",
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
        return Compose([each for each, prob in drawn if generator.random() < number("prob", prob, 0, 1)])(
            image
        )

    def _runs_users_code(self) -> bool:
        return super()._runs_users_code() or runs_users_code(each for one in self.policy for each, _ in one)


class _ByMagnitude(ImageTransform):
    """The fourteen changes of RandAugment (Cubuk and others, 2020), each with a strength from 0 to 1."""

    interpolation: Inter
    fill_value: Fill

    def _changed(
        self, image: Array, strength: float, shear: float, move: Sequence[float], turn: float, tint: float,
        bits: int,
    ) -> Array:  # fmt: skip
        """The arguments after `strength` say what each kind of change is at its strongest."""
        generator = chance()
        signed = generator.choice((-1, 1)) * strength
        slant = math.degrees(math.atan(signed * shear))

        def moved(
            degrees: float = 0, by: Sequence[float] = (0, 0), slants: Sequence[float] = (0, 0)
        ) -> Affine:
            return Affine(degrees, by, 1, slants, self.interpolation, self.fill_value)

        changes: list[Callable[[], ImageTransform]] = [
            lambda: colour.AdjustBrightness(1),  # no change
            lambda: moved(slants=(slant, 0)),
            lambda: moved(slants=(0, slant)),
            lambda: moved(by=(signed * move[0], 0)),
            lambda: moved(by=(0, signed * move[1])),
            lambda: moved(signed * turn),
            lambda: colour.AdjustBrightness(1 + signed * tint),
            lambda: colour.AdjustSaturation(1 + signed * tint),
            lambda: colour.AdjustContrast(1 + signed * tint),
            lambda: colour.AdjustSharpness(1 + signed * tint),
            lambda: colour.Posterize(8 - round(strength * bits)),
            lambda: colour.Solarize(255 * (1 - strength)),
            colour.AutoContrast,
            colour.Equalize,
        ]
        return generator.choice(changes)()._apply(image)


@dataclass
class RandAugment(_ByMagnitude):
    """`num_ops` random changes of shape or colour, each as strong as `magnitude` of `num_magnitude_bins`."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Inter = Inter.NEAREST
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        count("num_ops", self.num_ops, 0), checked_inter("interpolation", self.interpolation)
        number("magnitude", self.magnitude, 0, count("num_magnitude_bins", self.num_magnitude_bins, 2) - 1)

    def _apply(self, image: Array) -> Array:
        strength = self.magnitude / (self.num_magnitude_bins - 1)
        for _ in range(self.num_ops):
            image = self._changed(image, strength, shear=0.3, move=[150 / 331] * 2, turn=30, tint=0.9, bits=4)
        return image


@dataclass
class TrivialAugmentWide(_ByMagnitude):
    """One random change of shape or colour, with one of `num_magnitude_bins` strengths."""

    num_magnitude_bins: int = 31
    interpolation: Inter = Inter.NEAREST
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        (
            count("num_magnitude_bins", self.num_magnitude_bins, 2),
            checked_inter("interpolation", self.interpolation),
        )

    def _apply(self, image: Array) -> Array:
        strength = chance().randrange(self.num_magnitude_bins) / (self.num_magnitude_bins - 1)
        move = [32 / side for side in image.shape[1::-1]]
        return self._changed(image, strength, shear=0.99, move=move, turn=135, tint=0.99, bits=6)
