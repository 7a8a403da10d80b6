"""Augmentations that draw from one set of changes to shape and colour: AutoAugment and those after it."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msnb.core.data import Array
from msnb.dataset.epochs import chance
from msnb.dataset.vision import colour
from msnb.dataset.vision.images import Fill, ImageTransform
from msnb.dataset.vision.resampling import Inter, checked_inter
from msnb.dataset.vision.warping import Affine
from msnb.nn.arguments import count, number, one_of

__all__ = ["AutoAugment", "AutoAugmentPolicy", "RandAugment", "TrivialAugmentWide"]


class _Strongest(NamedTuple):
    """What each kind of change is at a strength of 1."""

    shear: float = 0.3
    move: Sequence[float] = (150 / 331, 150 / 331)
    turn: float = 30
    tint: float = 0.9
    bits: int = 4


# The fourteen changes of RandAugment (Cubuk and others, 2020). AutoAugment also has "invert".
_DRAWN = """none shear_x shear_y move_x move_y rotate brightness colour contrast sharpness posterize solarize
autocontrast equalize""".split()


class _ByMagnitude(ImageTransform):
    interpolation: Inter
    fill_value: Fill

    def _changed(self, image: Array, name: str, strength: float, most: _Strongest) -> Array:
        """`strength` is from 0 to 1. A change that has two directions takes either."""
        signed = chance().choice((-1, 1)) * strength
        slant, factor = math.degrees(math.atan(signed * most.shear)), 1 + signed * most.tint

        def moved(
            degrees: float = 0, by: Sequence[float] = (0, 0), slants: Sequence[float] = (0, 0)
        ) -> Affine:
            return Affine(degrees, by, 1, slants, self.interpolation, self.fill_value)

        changes: dict[str, Callable[[], ImageTransform]] = {
            "none": lambda: colour.AdjustBrightness(1),
            "shear_x": lambda: moved(slants=(slant, 0)),
            "shear_y": lambda: moved(slants=(0, slant)),
            "move_x": lambda: moved(by=(signed * most.move[0], 0)),
            "move_y": lambda: moved(by=(0, signed * most.move[1])),
            "rotate": lambda: moved(signed * most.turn),
            "brightness": lambda: colour.AdjustBrightness(factor),
            "colour": lambda: colour.AdjustSaturation(factor),
            "contrast": lambda: colour.AdjustContrast(factor),
            "sharpness": lambda: colour.AdjustSharpness(factor),
            "posterize": lambda: colour.Posterize(8 - round(strength * most.bits)),
            "solarize": lambda: colour.Solarize(255 * (1 - strength)),
            "autocontrast": colour.AutoContrast,
            "equalize": colour.Equalize,
            "invert": colour.Invert,
        }
        return changes[name]()._apply(image)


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
            image = self._changed(image, chance().choice(_DRAWN), strength, _Strongest())
        return image


@dataclass
class TrivialAugmentWide(_ByMagnitude):
    """One random change of shape or colour, with one of `num_magnitude_bins` strengths."""

    num_magnitude_bins: int = 31
    interpolation: Inter = Inter.NEAREST
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        count("num_magnitude_bins", self.num_magnitude_bins, 2)
        checked_inter("interpolation", self.interpolation)

    def _apply(self, image: Array) -> Array:
        strength = chance().randrange(self.num_magnitude_bins) / (self.num_magnitude_bins - 1)
        most = _Strongest(
            shear=0.99, move=[32 / side for side in image.shape[1::-1]], turn=135, tint=0.99, bits=6
        )
        return self._changed(image, chance().choice(_DRAWN), strength, most)


class AutoAugmentPolicy(enum.StrEnum):
    """The data set on which the pairs of changes that `AutoAugment` draws from were found."""

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


# The results of Cubuk and others (2019). Each change has its probability and its magnitude, from 0 to 9.
_PAIRS = {
    AutoAugmentPolicy.IMAGENET: """
        posterize .4 8, rotate .6 9; solarize .6 5, autocontrast .6; equalize .8, equalize .6;
        posterize .6 7, posterize .6 6; equalize .4, solarize .2 4; equalize .4, rotate .8 8;
        solarize .6 3, equalize .6; posterize .8 5, equalize 1; rotate .2 3, solarize .6 8;
        equalize .6, posterize .4 6; rotate .8 8, colour .4 0; rotate .4 9, equalize .6;
        equalize 0, equalize .8; invert .6, equalize 1; colour .6 4, contrast 1 8; rotate .8 8, colour 1 2;
        colour .8 8, solarize .8 7; sharpness .4 7, invert .6; shear_x .6 5, equalize 1;
        colour .4 0, equalize .6; equalize .4, solarize .2 4; solarize .6 5, autocontrast .6;
        invert .6, equalize 1; colour .6 4, contrast 1 8; equalize .8, equalize .6""",
    AutoAugmentPolicy.CIFAR10: """
        invert .1, contrast .2 6; rotate .7 2, move_x .3 9; sharpness .8 1, sharpness .9 3;
        shear_y .5 8, move_y .7 9; autocontrast .5, equalize .9; shear_y .2 7, posterize .3 7;
        colour .4 3, brightness .6 7; sharpness .3 9, brightness .7 9; equalize .6, equalize .5;
        contrast .6 7, sharpness .6 5; colour .7 7, move_x .5 8; equalize .3, autocontrast .4;
        move_y .4 3, sharpness .2 6; brightness .9 6, colour .2 8; solarize .5 2, invert 0;
        equalize .2, autocontrast .6; equalize .2, equalize .6; colour .9 9, equalize .6;
        autocontrast .8, solarize .2 8; brightness .1 3, colour .7 0; solarize .4 5, autocontrast .9;
        move_y .9 9, move_y .7 9; autocontrast .9, solarize .8 3; equalize .8, invert .1;
        move_y .7 9, autocontrast .9""",
    AutoAugmentPolicy.SVHN: """
        shear_x .9 4, invert .2; shear_y .9 8, invert .7; equalize .6, solarize .6 6;
        invert .9, equalize .6; equalize .6, rotate .9 3; shear_x .9 4, autocontrast .8;
        shear_y .9 8, invert .4; shear_y .9 5, solarize .2 6; invert .9, autocontrast .8;
        equalize .6, rotate .9 3; shear_x .9 4, solarize .3 3; shear_y .8 8, invert .7;
        equalize .9, move_y .6 6; invert .9, equalize .6; contrast .3 3, rotate .8 4;
        invert .8, move_y 0 2; shear_y .7 6, solarize .4 8; invert .6, rotate .8 4;
        shear_y .3 7, move_x .9 3; shear_x .1 6, invert .6; solarize .7 2, move_y .6 7;
        shear_y .8 4, invert .8; shear_x .7 9, move_y .8 3; shear_y .8 5, autocontrast .7;
        shear_x .7 2, invert .1""",
}


@dataclass
class AutoAugment(_ByMagnitude):
    """Draws one of a policy's 25 pairs of changes, and makes each of the two with its probability."""

    policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET
    interpolation: Inter = Inter.NEAREST
    fill_value: Fill = 0

    def __post_init__(self) -> None:
        one_of("policy", self.policy, _PAIRS), checked_inter("interpolation", self.interpolation)

    def _apply(self, image: Array) -> Array:
        for change in chance().choice(_PAIRS[self.policy].split(";")).split(","):
            name, probability, *magnitude = change.split()
            if chance().random() < float(probability):
                image = self._changed(image, name, int(magnitude[0]) / 9 if magnitude else 0, _Strongest())
        return image
