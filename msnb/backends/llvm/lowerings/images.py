"""Batches of images, as convolutions need them.

They lie with their channels last in memory, since the vectors run along the channels. Elementwise results lie
as their operands do, so a network of convolutions stays that way from layer to layer.
"""

from __future__ import annotations

from msnb.backends.llvm.kernels.loops import copied, copy
from msnb.backends.llvm.plans.steps import Plan
from msnb.backends.llvm.plans.views import NotNativeError, View, constant_view, new_view
from msnb.backends.lowering import Sizes

CHANNELS_LAST = 0, 2, 3, 1

SMALL_BYTES = 1 << 19
"""Up to this size, all of a canvas is zeroed, which takes one kernel where its borders take several."""


def padded(plan: Plan, images: View, padding: Sizes) -> View:
    """A convolution and its gradient share the copy, so the images themselves need not be kept."""
    if min(padding) < 0:
        raise NotNativeError
    if not any(padding) and images.strides[1] in (0, 1):
        return images
    return plan.once(("padded", images, padding), lambda: _on_a_canvas(plan, images, padding))


def _on_a_canvas(plan: Plan, images: View, padding: Sizes) -> View:
    if not any(padding):
        return copied(plan, images, CHANNELS_LAST)
    (batch, channels, height, width), (top, bottom, left, right) = images.shape, padding
    canvas = new_view(
        images.dtype, (batch, channels, top + height + bottom, left + width + right), CHANNELS_LAST
    )
    rows = canvas[..., top : top + height, :]
    borders = [*_ends(canvas, top, bottom), *_ends(rows.transposed(0, 1, 3, 2), left, right)]
    for border in borders if canvas.bytes > SMALL_BYTES else [canvas]:
        copy(plan, border, constant_view(0, images.dtype))
    copy(plan, rows[..., left : left + width], images)
    return canvas


def _ends(images: View, first: int, last: int) -> list[View]:
    """So many rows at each end: as one view, where strides can say it."""
    height = images.shape[2]
    if first == last == 1:
        return [images[..., :: height - 1, :]]
    return [images[..., :first, :], images[..., height - last :, :]]
