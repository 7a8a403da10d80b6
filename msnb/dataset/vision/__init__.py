"""Transforms of images, which are arrays of height, width and channels, or Pillow's images."""

# ruff: noqa: F403
from msnb.dataset.vision import augmenting, colour, converting, cropping, detection, policies, warping
from msnb.dataset.vision.augmenting import *
from msnb.dataset.vision.colour import *
from msnb.dataset.vision.converting import *
from msnb.dataset.vision.cropping import *
from msnb.dataset.vision.detection import *
from msnb.dataset.vision.policies import *
from msnb.dataset.vision.resampling import Inter as Inter
from msnb.dataset.vision.warping import *
from msnb.ops.declaring import missing_name

_PARTS = (augmenting, colour, converting, cropping, detection, policies, warping)

__all__ = sorted(["Inter", *(name for part in _PARTS for name in part.__all__)])


def __getattr__(name: str) -> object:
    raise missing_name(__name__, name, __all__)
