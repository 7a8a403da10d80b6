"""Colours, along a last axis of three: red, green and blue, or hue, saturation and value. Hue is in turns."""

# mypy: no-warn-return-any
from __future__ import annotations

from msnb.core.promotion import works_in_float32
from msnb.core.tensor import Numeric, TensorLike, Tensors
from msnb.ops.arguments import as_float, known_shape, require_same_shape
from msnb.ops.declaring import operator_class
from msnb.ops.tensors.arrays import stack
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE


def _channels(image: TensorLike) -> Tensors:
    require_same_shape("the last axis of an image", known_shape(image)[-1:], (3,))
    return tuple(as_float(image)[..., channel] for channel in range(3))


def _to_hsv(red: Tensor, green: Tensor, blue: Tensor) -> Tensors:
    value = red.maximum(green).maximum(blue)
    chroma = value - red.minimum(green).minimum(blue)
    unit = WHERE(chroma > 0, chroma, 1)  # a grey has no hue
    sixths = WHERE(value == green, 2 + (blue - red) / unit, 4 + (red - green) / unit)
    sixths = WHERE(value == red, (green - blue) / unit, sixths)
    return sixths / 6 % 1, WHERE(value > 0, chroma / WHERE(value > 0, value, 1), 0), value


def _to_rgb(hue: Tensor, saturation: Tensor, value: Tensor) -> Tensor:
    """Each primary is full within a sixth of a turn from its own hue, and fades over the next sixth."""
    sixths = ((hue * 6 + offset) % 6 for offset in (5, 3, 1))
    return stack([value * (1 - saturation * each.minimum(4 - each).clamp(0, 1)) for each in sixths], -1)


@operator_class()
@works_in_float32
def RGBToHSV(images: TensorLike) -> Tensor:
    """From red, green and blue to hue, saturation and value."""
    return stack(_to_hsv(*_channels(images)), -1)


@operator_class()
@works_in_float32
def HSVToRGB(x: TensorLike) -> Tensor:
    """From hue, saturation and value to red, green and blue."""
    return _to_rgb(*_channels(x))


@operator_class()
@works_in_float32
def AdjustHue(image: TensorLike, delta: Numeric) -> Tensor:
    """Turn each colour's hue by `delta` of a whole turn."""
    hue, saturation, value = _to_hsv(*_channels(image))
    return _to_rgb(hue + delta, saturation, value)


@operator_class()
@works_in_float32
def AdjustSaturation(image: TensorLike, scale: Numeric) -> Tensor:
    """Multiply each colour's saturation by `scale`, up to 1."""
    hue, saturation, value = _to_hsv(*_channels(image))
    return _to_rgb(hue, (saturation * scale).clamp(0, 1), value)
