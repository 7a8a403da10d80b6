"""MindSpore 1.x's transforms for Pillow's images. All but these mean what they do in `vision`."""

from __future__ import annotations

from collections.abc import Sequence

from msnb.dataset import vision

__all__ = vision.__all__


def Decode() -> vision.Decode:
    """From a file's bytes to an image of Pillow's."""
    return vision.Decode(to_pil=True)


def Normalize(mean: Sequence[float], std: Sequence[float]) -> vision.Normalize:
    """It follows `ToTensor`, so the channels come first."""
    return vision.Normalize(mean, std, is_hwc=False)


def Cutout(length: int, num_patches: int = 1) -> vision.CutOut:
    """It follows `ToTensor`, so the channels come first."""
    return vision.CutOut(length, num_patches, is_hwc=False)


def __getattr__(name: str) -> object:
    return getattr(vision, name)
