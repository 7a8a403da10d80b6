"""Operators that read an image between its pixels, and those that choose boxes."""

# mypy: no-warn-return-any
from __future__ import annotations

import functools
import math

from msnb import ops
from msnb.core.broadcasting import full
from msnb.core.promotion import widened
from msnb.core.tensor import Size
from msnb.exchange.reading.sizes import Numbers, Scalar, chosen, scalar
from msnb.exchange.reading.table import lowers
from msnb.exchange.reading.tensors import UnsupportedError
from msnb.ir import dtypes
from msnb.ops.arguments import axis_of, larger
from msnb.ops.network.boxes import NonMaxSuppressionV3
from msnb.ops.network.sampling import GRID_SAMPLE
from msnb.primitives import Tensor
from msnb.primitives.elementwise import WHERE
from msnb.primitives.indexing import along
from msnb.primitives.shapes import IOTA, RESHAPE


def _floats(count: Size) -> Tensor:
    return Tensor(IOTA(count), dtypes.float64)


def _whole(number: Size) -> Size:
    """Rounded down."""
    return (
        math.floor(number)
        if isinstance(number, int | float)
        else Tensor(Tensor(number // 1, float), int).item()
    )


def _places(mode: str, size: Size, count: Size, scale: Size, exact: Size, roi: tuple[Size, Size]) -> Tensor:
    """Where each of the result's elements is in the input. `exact` is their count, before it was rounded."""
    at = _floats(count)
    match mode:
        case "half_pixel":
            return (at + 0.5) / scale - 0.5
        case "half_pixel_symmetric":
            return size / 2 * (1 - count / exact) + (at + 0.5) / scale - 0.5
        case "pytorch_half_pixel":
            return ((at + 0.5) / scale - 0.5) * (count > 1)
        case "tf_half_pixel_for_nn":
            return (at + 0.5) / scale
        case "asymmetric":
            return at / scale
        case "align_corners":
            return at * (size - 1) / larger(count - 1, 1)
        case "tf_crop_and_resize":
            shares = at / larger(count - 1, 1) + 0.5 * (count == 1)
            return (roi[0] + shares * (roi[1] - roi[0])) * (size - 1)
    raise ValueError(f"there is no `coordinate_transformation_mode` {mode!r}")


def _nearest(places: Tensor, mode: str) -> Tensor:
    """A scale is a float32, so a place that is a whole number or a half to that precision is taken as one."""
    places = Tensor(Tensor(places, dtypes.float32), dtypes.float64)
    is_up, shift = {
        "floor": (False, 0), "ceil": (True, 0),
        "round_prefer_floor": (True, -0.5), "round_prefer_ceil": (False, 0.5),
    }[mode]  # fmt: skip
    return ops.ceil(places + shift - 1e-9) if is_up else ops.floor(places + shift + 1e-9)


def _cubic(distance: Tensor, a: float) -> Tensor:
    near, far = ((a + 2) * distance - (a + 3)) * distance**2 + 1, a * (distance - 1) * (distance - 2) ** 2
    return WHERE(distance <= 1, near, WHERE(distance < 2, far, 0))


def _blended(
    x: Tensor, axis: int, places: Tensor, slope: float | None, shrink: Size, exclude_outside: int
) -> Tensor:
    """Linear or, with a `slope`, cubic. The kernel is wider by 1 / `shrink`, against aliasing."""
    size, reach = x.shape[axis], -_whole(-(1 if slope is None else 2) / shrink)
    taps = ops.floor(places) + (_floats(2 * reach) - reach + 1)[:, None]
    distance = abs(taps - places) * shrink
    weights = ops.relu(1 - distance) if slope is None else _cubic(distance, slope)
    weights = WHERE((taps >= 0) & (taps < size), weights, 0) if exclude_outside else weights
    weights = RESHAPE(weights / weights.sum(0), *weights.shape, *[1] * (x.ndim - 1 - axis))
    return (x[along(axis, Tensor(taps, int).clamp(0, size - 1))] * Tensor(weights, x.dtype)).sum(axis)


def _targets(
    before: list[Size], scales: Numbers, sizes: Numbers, policy: str
) -> list[tuple[Size, Size, Size]]:
    """For each axis: the size of the result, the scale, and the size before it was rounded."""
    if not sizes:  # the product is of float32, in which 10 * 0.7 is not below 7
        counts = [
            scalar(Tensor(Tensor(scale, dtypes.float32) * size, int))
            for size, scale in zip(before, scales, strict=True)
        ]
        return [(count, scale, size * scale) for size, count, scale in zip(before, counts, scales)]
    ratios = [count / size for size, count in zip(before, sizes, strict=True)]
    if policy == "stretch":
        return list(zip(sizes, ratios, sizes))
    is_least = {"not_larger": True, "not_smaller": False}[policy]
    scale = functools.reduce(lambda a, b: chosen((a < b) == is_least, a, b), ratios)
    return [(_whole(size * scale + 0.5), scale, size * scale) for size in before]


@lowers("Resize", since=11)
def _resize(
    x: Tensor, roi: Numbers | None = None, scales: Numbers | None = None, sizes: Numbers | None = None, *,
    mode: str, coordinate_transformation_mode: str, nearest_mode: str, cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0, extrapolation_value: float = 0.0, antialias: int = 0, axes: Numbers = (),
    keep_aspect_ratio_policy: str = "stretch",
) -> Tensor:  # fmt: skip
    axes = tuple(axis_of(x, axis) for axis in axes or range(x.ndim))
    crops = "crop" in coordinate_transformation_mode
    roi = roi if crops and roi else (0.0,) * len(axes) + (1.0,) * len(axes)
    targets = _targets([x.shape[axis] for axis in axes], scales or (), sizes or (), keep_aspect_ratio_policy)
    if mode != "nearest" and not dtypes.is_inexact(x.dtype):
        raise UnsupportedError("ONNX does not say how integers that are blended are rounded")
    y = x if mode == "nearest" else widened(x)
    for axis, (count, scale, exact), *ends in zip(axes, targets, roi, roi[len(axes) :]):
        size = x.shape[axis]
        if (
            isinstance(scale, float)
            and scale == 1
            and not crops
            and "for_nn" not in coordinate_transformation_mode
        ):
            continue
        places = _places(coordinate_transformation_mode, size, count, scale, exact, (ends[0], ends[1]))
        if mode == "nearest":
            y = y[along(axis, Tensor(_nearest(places, nearest_mode), int).clamp(0, size - 1))]
        else:
            slope = {"linear": None, "cubic": cubic_coeff_a}[mode]
            y = _blended(
                y, axis, places, slope, chosen(scale < 1, scale, 1) if antialias else 1, exclude_outside
            )
        if crops:
            is_inside = RESHAPE((places >= 0) & (places <= size - 1), count, *[1] * (x.ndim - 1 - axis))
            y = WHERE(is_inside, y, Tensor(extrapolation_value, y.dtype))
    return Tensor(y, x.dtype)


@lowers("Resize", "Upsample", since=7)
def _upsample(x: Tensor, scales: Numbers, *, mode: str) -> Tensor:
    if mode == "nearest" and any(isinstance(scale, float) and scale < 1 for scale in scales):
        raise UnsupportedError(
            "before opset 11, ONNX does not say which pixel is nearest when an image shrinks"
        )
    return _resize(
        x, None, scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    )


@lowers("GridSample")
def _grid_sample(x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: int) -> Tensor:
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    is_known = mode in ("bilinear", "bicubic", "nearest")
    if not is_known or padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(f"there is no mode {mode!r} with the padding {padding_mode!r}")
    return GRID_SAMPLE(x, grid, mode=mode, padding_mode=padding_mode, align_corners=bool(align_corners))


def _bin_weights(start: Tensor, length: Tensor, bins: int, samples: int, size: Size) -> Tensor:
    """[box, bin, pixel] along one axis: each pixel's share in the mean of a bin's samples."""
    width = (length / bins)[:, None, None]
    count = ops.ceil(width) if samples <= 0 else full(width.shape, samples, width.dtype)
    most = samples if samples > 0 else scalar(Tensor(ops.amax(count, initial=0), int))
    each, count = IOTA(most), count.clamp(0)
    places = start[:, None, None] + width * (IOTA(bins)[:, None] + (each + 0.5) / count.clamp(1))
    counts = (each < count) & (places >= -1) & (places <= size)
    near = ops.relu(1 - abs(places.clamp(0, size - 1)[..., None] - IOTA(size)))
    return WHERE(counts[..., None], near, 0).sum(2) / count.clamp(1)


@lowers("RoiAlign")
def _roi_align(
    x: Tensor, boxes: Tensor, images: Tensor, *, mode: str, output_height: int, output_width: int,
    sampling_ratio: int, spatial_scale: float, coordinate_transformation_mode: str = "output_half_pixel",
) -> Tensor:  # fmt: skip
    if mode != "avg":
        raise UnsupportedError(f"msnb has only its mode 'avg', and not {mode!r}")
    is_centred = coordinate_transformation_mode == "half_pixel"
    corners = widened(boxes) * spatial_scale - 0.5 * is_centred
    lengths = corners[:, 2:] - corners[:, :2]
    lengths = lengths if is_centred else lengths.clamp(1)
    across = _bin_weights(corners[:, 0], lengths[:, 0], output_width, sampling_ratio, x.shape[3])
    down = _bin_weights(corners[:, 1], lengths[:, 1], output_height, sampling_ratio, x.shape[2])
    return Tensor(down[:, None] @ x[images] @ across.swapaxes(1, 2)[:, None], x.dtype)


@lowers("NonMaxSuppression")
def _suppress(
    boxes: Tensor, scores: Tensor, most: Scalar = None, overlap: Scalar = None, least_score: Scalar = None, *,
    center_point_box: int,
) -> Tensor:  # fmt: skip
    if center_point_box:
        boxes = ops.concat([boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1)
    given = zip((most, overlap, least_score), (0, 0.0, -math.inf))
    limits = [default if each is None else each for each, default in given]
    rows = [full((0, 3), 0, int)]
    for image in range(scores.shape[0]):
        for kind in range(scores.shape[1]):
            kept = Tensor(NonMaxSuppressionV3()(boxes[image], scores[image, kind], *limits), int)
            rows.append(ops.stack([kept * 0 + image, kept * 0 + kind, kept], 1))
    return ops.concat(rows)
