"""Resizing images, one axis at a time.

A *place* is a position on an axis that may lie between two elements. Its *taps* are the positions of the
elements that are mixed there, each with its weight.
"""

# mypy: no-warn-return-any
from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from msnb.core.promotion import widened
from msnb.core.tensor import Size, Sizes, TensorLike
from msnb.ir import dtypes
from msnb.ops.arguments import as_float, as_tuple, choice, larger, require_rank
from msnb.ops.declaring import operation, operator_class
from msnb.ops.network.adaptive_pooling import adaptive_mean
from msnb.primitives import OPS, Tensor
from msnb.primitives.elementwise import STOP_GRADIENT, WHERE
from msnb.primitives.indexing import along
from msnb.primitives.shapes import IOTA, RESHAPE

Taps = list[tuple[Tensor, Tensor]]


def _whole_and_share(places: Tensor) -> tuple[Tensor, Tensor]:
    below = OPS["floor"](STOP_GRADIENT(places))
    return below, places - below


def linear_taps(places: Tensor) -> Taps:
    below, share = _whole_and_share(places)
    return [(below, 1 - share), (below + 1, share)]


def cubic_taps(places: Tensor, slope: float = -0.75) -> Taps:
    """Keys' cubic convolution, whose kernel has this slope at a distance of 1."""
    below, share = _whole_and_share(places)
    inner = [((slope + 2) * d - (slope + 3)) * d * d + 1 for d in (share, 1 - share)]
    outer = [slope * d * (1 - d) * (1 - d) for d in (share, 1 - share)]
    return [(below - 1, outer[0]), (below, inner[0]), (below + 1, inner[1]), (below + 2, outer[1])]


def _tabulated_cubic_taps(places: Tensor, size: Size, is_centred: bool) -> Taps:
    """MindSpore's, which rounds to 1/1024 of a step. From pixel centres, it drops what is off the axis."""
    places = OPS["round"](places * 1024, decimals=0) / 1024
    if not is_centred:
        return cubic_taps(places)
    taps = [(at, WHERE((at >= 0) & (at < size), weight, 0)) for at, weight in cubic_taps(places, -0.5)]
    total = sum(weight for _, weight in taps)
    return [(at, weight / total) for at, weight in taps]


def _places(size: Size, count: Size, step: Size, origin: str) -> Tensor:
    """Where the result's elements are in the input, `step` apart. `origin` says which points coincide."""
    index = Tensor(IOTA(count), dtypes.float64)
    if origin == "corners":
        return index * (size - 1) / larger(count - 1, 1)
    return (index + 0.5) * step - 0.5 if origin == "edges" else index * step


def _resized_axis(x: Tensor, axis: int, count: Size, step: Size, method: str, origin: str) -> Tensor:
    size = x.shape[axis]
    places = _places(size, count, step, origin)

    def at(positions: Tensor) -> Tensor:
        return x[along(axis, Tensor(positions, int).clamp(0, size - 1))]

    if method == "nearest":
        return at(places + (0 if origin == "first" else 0.5) + 1e-9)
    makers: dict[str, Callable[[], Taps]] = {
        "linear": lambda: linear_taps(places.clamp(0, size - 1)),
        "cubic": lambda: cubic_taps(places),
        "tabulated cubic": lambda: _tabulated_cubic_taps(places, size, origin == "edges"),
    }
    first, *others = (
        at(positions) * RESHAPE(Tensor(weight, x.dtype), count, *[1] * (x.ndim - axis - 1))
        for positions, weight in makers[method]()
    )
    return sum(others, first)


def _resized(
    x: Tensor, size: Sizes | None, scales: float | Sequence[float] | None, method: str, origin: str,
    recomputes_scales: bool = False,
) -> Tensor:  # fmt: skip
    if (size is None) == (scales is None):
        raise ValueError("resizing needs either a size or a scale factor, and not both")
    given = as_tuple(scales if size is None else size)
    if len(given) not in (1, x.ndim - 2) or any(isinstance(n, int | float) and n <= 0 for n in given):
        raise ValueError(f"resizing {x._tensor_type} takes one positive number or {x.ndim - 2}, not {given}")
    x, counts, steps = x if method == "nearest" else as_float(x), [], []
    for length, wanted in zip(x.shape[2:], itertools.cycle(given)):
        count = wanted if size is not None else length * wanted
        counts.append(int(count) if isinstance(count, int | float) else OPS["to_number"](count, kind="int"))
        steps.append(1 / wanted if size is None and not recomputes_scales else length / counts[-1])
    if method == "area":
        return adaptive_mean(x.ndim - 2, x, counts)
    y = x if method == "nearest" else widened(x)
    for axis, count, step in zip(range(2, x.ndim), counts, steps):
        y = _resized_axis(y, axis, count, step, method, origin)
    return Tensor(y, x.dtype)


_ANY = (3, 4, 5)
_MODES = {  # each one's method, and the ranks that it takes
    "nearest": ("nearest", _ANY), "nearest-exact": ("nearest", _ANY), "area": ("area", _ANY),
    "linear": ("linear", (3,)), "bilinear": ("linear", (4,)), "trilinear": ("linear", (5,)),
    "bicubic": ("cubic", (4,)),
}  # fmt: skip


def interpolated(
    input: TensorLike, size: Sizes | None, scale_factor: float | Sequence[float] | None, mode: str,
    align_corners: bool | None, recompute_scale_factor: bool | None, cubic: str,
) -> Tensor:  # fmt: skip
    method, ranks = _MODES[mode := choice("mode", mode, *_MODES)]
    x = require_rank(f"{mode} interpolation", input, *ranks)
    if align_corners is not None and method in ("nearest", "area"):
        raise ValueError(f'`align_corners` means nothing for the mode "{mode}"')
    origin = "corners" if align_corners else "first" if mode == "nearest" else "edges"
    method = cubic if method == "cubic" else method
    return _resized(x, size, scale_factor, method, origin, bool(recompute_scale_factor))


@operation("upsample")
def interpolate(
    input: TensorLike, size: Sizes | None = None, scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest", align_corners: bool | None = None, recompute_scale_factor: bool | None = None,
) -> Tensor:  # fmt: skip
    """Resize the axes after the batch and the channels.

    `mode` is "nearest", "nearest-exact", "area", "linear", "bilinear", "bicubic" or "trilinear".
    """
    settings = size, scale_factor, mode, align_corners, recompute_scale_factor
    return interpolated(input, *settings, "tabulated cubic")


def _resized_images(x: TensorLike, size: Sizes, method: str, align_corners: bool, half_pixel: bool) -> Tensor:
    if align_corners and half_pixel:
        raise ValueError("`align_corners` and `half_pixel_centers` cannot both be set")
    origin = "corners" if align_corners else "edges" if half_pixel else "first"
    return _resized(require_rank("resizing images", x, 4), size, None, method, origin)


@operator_class()
def ResizeNearestNeighbor(
    input_x: TensorLike, *, size: Sizes, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    """Resize images to the `size` that it is made with, by repeating or dropping pixels."""
    return _resized_images(input_x, size, "nearest", align_corners, half_pixel_centers)


@operator_class()
def ResizeNearestNeighborV2(
    x: TensorLike, size: Sizes, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    """Resize images to the `size` that it is called with, by repeating or dropping pixels."""
    return _resized_images(x, size, "nearest", align_corners, half_pixel_centers)


@operator_class()
def ResizeBilinear(
    x: TensorLike, *, size: Sizes, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    """As `ResizeBilinearV2`, to the `size` that it is made with. MindSpore had it until 2.2."""
    return _resized_images(x, size, "linear", align_corners, half_pixel_centers)


@operator_class()
def ResizeBilinearV2(
    x: TensorLike, size: Sizes, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    """Resize images, mixing the four pixels around each place."""
    return _resized_images(x, size, "linear", align_corners, half_pixel_centers)


@operator_class()
def ResizeBicubic(
    images: TensorLike, size: Sizes, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Tensor:
    """Resize images, mixing the sixteen pixels around each place."""
    return _resized_images(images, size, "tabulated cubic", align_corners, half_pixel_centers)


@operator_class()
def ResizeLinear1D(
    x: TensorLike, size: Sizes, *, coordinate_transformation_mode: str = "align_corners"
) -> Tensor:
    """Resize sequences, mixing the two elements around each place."""
    mode = choice(
        "coordinate_transformation_mode", coordinate_transformation_mode, "align_corners", "half_pixel"
    )
    return interpolate(x, size, None, "linear", mode == "align_corners")


@operator_class()
def UpsampleNearest3D(
    x: TensorLike, output_size: Sizes | None = None, scales: Sequence[float] | None = None
) -> Tensor:
    """Resize volumes by repeating or dropping elements."""
    return interpolate(require_rank("UpsampleNearest3D", x, 5), output_size, scales)


@operator_class()
def UpsampleTrilinear3D(
    x: TensorLike, output_size: Sizes | None = None, scales: Sequence[float] | None = None, *,
    align_corners: bool = False,
) -> Tensor:  # fmt: skip
    """Resize volumes, mixing the eight elements around each place."""
    return interpolate(x, output_size, scales, "trilinear", align_corners)
