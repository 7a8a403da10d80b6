"""Convolutions and pooling."""

# mypy: no-warn-return-any
from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msnb import ops
from msnb.core.broadcasting import full
from msnb.core.promotion import in_float32
from msnb.core.tensor import Size, Tensors
from msnb.exchange.reading.sizes import Numbers
from msnb.exchange.reading.table import lowers
from msnb.exchange.reading.tensors import UnsupportedError
from msnb.ops.arguments import larger, smaller
from msnb.ops.network.convolutions import convolved, transposed
from msnb.ops.network.images import pad_axes
from msnb.ops.network.pooling import pooled_max, pooled_mean
from msnb.ops.network.windows import positions_in_windows, span_of
from msnb.ops.tensors.reductions import root
from msnb.primitives import Tensor
from msnb.primitives.indexing import IN_RANGE, added_at, along, written
from msnb.primitives.shapes import IOTA, RESHAPE

Pairs = list[tuple[Size, Size]]


@dataclass
class _Window:
    """The attributes that these operators share, with one entry for each axis of the image."""

    kernel: Numbers
    strides: Numbers = ()
    dilations: Numbers = ()
    pads: Numbers = ()
    auto_pad: str = "NOTSET"

    def __post_init__(self) -> None:
        if not 1 <= (axes := len(self.kernel)) <= 3:
            raise UnsupportedError(f"msnb's windows have up to 3 axes, and this one has {axes}")
        if self.auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""):
            raise ValueError(f"there is no `auto_pad` {self.auto_pad!r}")
        self.strides, self.dilations = self.strides or (1,) * axes, self.dilations or (1,) * axes
        self.pads = self.pads if self.pads and self.auto_pad != "VALID" else (0,) * 2 * axes
        if (len(self.strides), len(self.dilations), len(self.pads)) != (axes, axes, 2 * axes):
            raise ValueError(f"its strides, dilations and pads are not all for {axes} axes")

    @property
    def spans(self) -> list[Size]:
        return [*map(span_of, self.kernel, self.dilations)]

    @property
    def is_same(self) -> bool:
        return self.auto_pad.startswith("SAME")

    def shared_out(self, total: Size) -> tuple[Size, Size]:
        less, more = total // 2, total - total // 2
        return (less, more) if self.auto_pad == "SAME_UPPER" else (more, less)

    def padding(self, image: Sequence[Size] = ()) -> Pairs:
        if not self.is_same:
            return list(zip(self.pads, self.pads[len(self.kernel) :]))
        along_axes = zip(image, self.spans, self.strides)
        return [
            self.shared_out(larger((size - 1) // step * step + span - size, 0))
            for size, span, step in along_axes
        ]


def _flat(pairs: Pairs) -> Numbers:
    return tuple(side for pair in pairs for side in pair)


@lowers("Conv")
def _conv(
    x: Tensor, w: Tensor, bias: Tensor | None = None, *, auto_pad: str, group: int,
    kernel_shape: Numbers = (), strides: Numbers = (), dilations: Numbers = (), pads: Numbers = (),
) -> Tensor:  # fmt: skip
    window = _Window(w.shape[2:], strides, dilations, pads, auto_pad)
    pairs = window.padding(x.shape[2:])
    if not all(isinstance(side, int) for side in _flat(pairs)):
        x, pairs = pad_axes(x, pairs), [(0, 0)] * len(pairs)
    return convolved(len(pairs), x, w, bias, window.strides, "pad", _flat(pairs), window.dilations, group)


@lowers("ConvTranspose")
def _conv_transpose(
    x: Tensor, w: Tensor, bias: Tensor | None = None, *, auto_pad: str, group: int,
    kernel_shape: Numbers = (), strides: Numbers = (), dilations: Numbers = (), pads: Numbers = (),
    output_padding: Numbers = (), output_shape: Numbers = (),
) -> Tensor:  # fmt: skip
    window = _Window(w.shape[2:], strides, dilations, pads, auto_pad)
    axes, steps, image = len(window.kernel), window.strides, x.shape[2:]
    extra = output_padding or (0,) * axes
    if output_shape:
        whole = [
            (size - 1) * step + span + more
            for size, step, span, more in zip(image, steps, window.spans, extra)
        ]
        totals = [size - wanted for size, wanted in zip(whole, output_shape[-axes:])]
    else:
        totals = [span + more - step for step, span, more in zip(steps, window.spans, extra)]
    if output_shape or window.is_same:  # a result that is to be larger than the whole grows at its end
        cuts = [window.shared_out(larger(total, 0)) for total in totals]
        extra = tuple(more + larger(-total, 0) for more, total in zip(extra, totals))
    else:
        cuts = window.padding()
    settings = window.dilations, group
    if all(isinstance(n, int) for n in (*extra, *_flat(cuts))) and all(
        n < step for n, step in zip(extra, steps)
    ):
        return transposed(axes, x, w, bias, steps, "pad", _flat(cuts), extra, *settings)
    y = pad_axes(transposed(axes, x, w, None, steps, "pad", 0, 0, *settings), [(0, more) for more in extra])
    y = y[(..., *(slice(before, size - after) for size, (before, after) in zip(y.shape[2:], cuts)))]
    return y if bias is None else ops.bias_add(y, bias)


# Pooling. That of msnb is over two or three axes, so a sequence becomes an image of one row.


def _as_image(x: Tensor, window: _Window) -> tuple[Tensor, Numbers, Numbers, Numbers]:
    """With the kernel, the strides and the sides for it."""
    sides = _flat(window.padding(x.shape[2:]))
    if len(window.kernel) > 1:
        return x, window.kernel, window.strides, sides
    return x[:, :, None], (1, *window.kernel), (1, *window.strides), (0, 0, *sides)


def _rounds_up(ceil_mode: int, window: _Window) -> bool:
    """With `auto_pad`, the size of the result is the same either way."""
    return bool(ceil_mode) and window.auto_pad in ("NOTSET", "")


@lowers("MaxPool")
def _max_pool(
    x: Tensor, *, outputs: int, kernel_shape: Numbers, auto_pad: str, strides: Numbers = (),
    pads: Numbers = (), dilations: Numbers = (), ceil_mode: int = 0, storage_order: int = 0,
) -> Tensors:  # fmt: skip
    window = _Window(kernel_shape, strides, dilations, pads, auto_pad)
    gaps = window.dilations if x.ndim > 3 else (1, *window.dilations)
    found = pooled_max(*_as_image(x, window), gaps, _rounds_up(ceil_mode, window), outputs > 1)
    y, *at = (each if x.ndim > 3 else each[:, :, 0] for each in (found if outputs > 1 else [found]))
    return (y, _among_all(at[0], x.shape, bool(storage_order))) if at else (y,)


def _among_all(at: Tensor, shape: Numbers, is_by_columns: bool) -> Tensor:
    """ONNX counts a maximum's position through the whole tensor, and not within its own image."""
    batch, channels, *image = shape
    if is_by_columns:
        at = RESHAPE(IOTA(math.prod(image)), *reversed(image)).T.ravel()[at]
    return at + RESHAPE(IOTA(batch * channels), batch, channels, *[1] * len(image)) * math.prod(image)


def _window_sums(x: Tensor, window: _Window, pairs: Pairs) -> Tensor:
    x = pad_axes(x, pairs)
    for axis, each in enumerate(zip(window.kernel, window.strides, window.dilations), 2):
        x = x[along(axis, positions_in_windows(x.shape[axis], *each))].sum(axis)
    return x


def _with_overhang(x: Tensor, window: _Window, ceil_mode: int) -> Pairs:
    """With `ceil_mode` a last window may hang over the end, as long as it starts inside the image."""
    pairs = window.padding(x.shape[2:])
    for at, (size, span, step) in enumerate(zip(x.shape[2:], window.spans, window.strides)):
        before, after = pairs[at]
        last = smaller(-((span - size - before - after) // step), (before + size - 1) // step)
        if _rounds_up(ceil_mode, window):
            pairs[at] = before, larger(after, last * step + span - before - size)
    return pairs


@lowers("AveragePool")
def _average_pool(
    x: Tensor, *, kernel_shape: Numbers, auto_pad: str, strides: Numbers = (), pads: Numbers = (),
    dilations: Numbers = (), ceil_mode: int = 0, count_include_pad: int = 0,
) -> Tensor:  # fmt: skip
    window = _Window(kernel_shape, strides, dilations, pads, auto_pad)
    if set(window.dilations) == {1}:
        y = pooled_mean(*_as_image(x, window), _rounds_up(ceil_mode, window), bool(count_include_pad))
        return y if x.ndim > 3 else y[:, :, 0]
    given, pairs = window.padding(x.shape[2:]), _with_overhang(x, window, ceil_mode)
    if count_include_pad and _rounds_up(ceil_mode, window) and pairs != given:
        raise UnsupportedError(
            "ONNX and its runtimes disagree on how a dilated window past the end is counted"
        )
    counted = pad_axes(full((1, 1, *x.shape[2:]), 1, int), given, value=int(bool(count_include_pad)))
    counts = _window_sums(counted, window, [(0, whole[1] - own[1]) for whole, own in zip(pairs, given)])
    return in_float32(lambda wide: _window_sums(wide, window, pairs) / counts, x)


@lowers("LpPool")
def _lp_pool(
    x: Tensor, *, kernel_shape: Numbers, p: float, auto_pad: str, strides: Numbers = (), pads: Numbers = (),
    dilations: Numbers = (), ceil_mode: int = 0,
) -> Tensor:  # fmt: skip
    window = _Window(kernel_shape, strides, dilations, pads, auto_pad)
    pairs = _with_overhang(x, window, ceil_mode)
    return in_float32(lambda wide: root(_window_sums(abs(wide) ** p, window, pairs), p), x)


def _over_the_image(reduction: Callable[..., Tensor], x: Tensor) -> Tensor:
    return reduction(x, tuple(range(2, x.ndim)), True) if x.ndim > 2 else x


lowers("GlobalAveragePool")(lambda x: _over_the_image(ops.mean, x))
lowers("GlobalMaxPool")(lambda x: _over_the_image(ops.amax, x))
lowers("GlobalLpPool")(
    lambda x, *, p: in_float32(lambda wide: root(_over_the_image(ops.sum, abs(wide) ** p), p), x)
)


@lowers("MaxUnpool")
def _unpool(
    x: Tensor, indices: Tensor, output_shape: Numbers | None = None, *, kernel_shape: Numbers,
    strides: Numbers = (), pads: Numbers = (),
) -> Tensor:  # fmt: skip
    window = _Window(kernel_shape, strides, (), pads)
    along_axes = zip(x.shape[2:], window.strides, window.kernel, window.padding())
    shape = output_shape or (
        *x.shape[:2],
        *((n - 1) * step + width - sum(cut) for n, step, width, cut in along_axes),
    )
    places = IN_RANGE(indices.ravel(), math.prod(shape), what="index")
    return RESHAPE(written(full((math.prod(shape),), 0, x.dtype), places, x.ravel()), *shape)


@lowers("Col2Im")
def _columns_to_image(
    x: Tensor,
    image: Numbers,
    block: Numbers,
    *,
    strides: Numbers = (),
    dilations: Numbers = (),
    pads: Numbers = (),
) -> Tensor:
    window, axes = _Window(block, strides, dilations, pads), len(block)
    padded = [size + sum(pair) for size, pair in zip(image, window.padding())]
    places = []
    for axis, each in enumerate(zip(padded, block, window.strides, window.dilations)):
        at, shape = positions_in_windows(*each), [1] * 2 * axes
        shape[axis], shape[axes + axis] = at.shape
        places.append(RESHAPE(at, *shape))
    counts = [at.shape[axes + axis] for axis, at in enumerate(places)]
    channels = x.shape[1] // math.prod(block)
    blank = full((x.shape[0], channels, *padded), 0, x.dtype)
    sums = added_at(blank, (..., *places), RESHAPE(x, x.shape[0], channels, *block, *counts))
    return sums[(..., *(slice(pair[0], pair[0] + size) for size, pair in zip(image, window.padding())))]
