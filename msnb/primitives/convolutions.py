"""2-D convolution, and its two gradients.

`sum(conv2d(x, w) * g)` is linear in each of `x`, `w` and `g`. The three primitives are its three partial
derivatives, so the gradient of each is made of the other two, and they differentiate to any order.

Images are [batch, channels, height, width]. `padding` is (top, bottom, left, right).
The kernels lay each window out as a column and multiply matrices. They put the batch axis last while they
work, so that NumPy copies long runs of memory and not one short row of a window at a time.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from msnb.core import promotion
from msnb.core.data import Array
from msnb.core.errors import ShapeError
from msnb.core.record import Kind, Op, each
from msnb.core.rules.batching import BatchedCall, by_loop, moved
from msnb.core.rules.costs import elements
from msnb.core.rules.factors import Factoring, Makers, named, without
from msnb.ir.graph import Node
from msnb.ir.types import Shape, TensorType, shape_text
from msnb.primitives.accumulation import in_single
from msnb.primitives.shapes import RESHAPE, sizes

Pair = tuple[int, ...]


def window_counts(
    image: Shape, kernel: Shape, stride: Pair, dilation: Pair, padding: Pair = (0, 0, 0, 0)
) -> Any:
    """How many windows fit down an image and across it."""
    counts: list[int | None] = []
    for size, width, step, gap, added in zip(image, kernel, stride, dilation, (padding[:2], padding[2:])):
        if size is None or width is None:
            counts.append(None)
        elif width < 1 or (room := size + sum(added) - (gap * (width - 1) + 1)) < 0:
            raise ShapeError(
                f"a window of size {shape_text(kernel)} does not fit an image of size {shape_text(image)}",
                f"The padding is {padding} and the dilation is {dilation}.",
            )
        else:
            counts.append(room // step + 1)
    return tuple(counts)


def window_places(kernel: Pair, counts: Pair, stride: Pair, dilation: Pair) -> Iterator[tuple[slice, slice]]:
    """For each place in a window, row by row: the rows and columns that it visits as the window slides."""
    rows, columns = (
        [slice(at * gap, at * gap + (count - 1) * step + 1, step) for at in range(width)]
        for width, count, step, gap in zip(kernel, counts, stride, dilation)
    )
    return ((row, column) for row in rows for column in columns)


def _conv_type(
    x: TensorType, w: TensorType, *, stride: Pair, padding: Pair, dilation: Pair, groups: int
) -> TensorType:
    problem = "cannot convolve {0} with the weights {1}"
    if len(x.shape) != 4 or len(w.shape) != 4:
        raise ShapeError(
            problem, "They must be [batch, channels, height, width] and [out, in, height, width]."
        )
    channels, outputs, inputs = x.shape[1], w.shape[0], w.shape[1]
    if inputs is not None and channels not in (None, inputs * groups):
        raise ShapeError(
            problem, f"{{0.name}} has {channels} channels, and the weights take {inputs * groups}."
        )
    if outputs is not None and outputs % groups:
        raise ShapeError(problem, f"Their {outputs} output channels do not divide into {groups} groups.")
    counts = window_counts(x.shape[2:], w.shape[2:], stride, dilation, padding)
    return TensorType(x.dtype, (x.shape[0], outputs, *counts))


def _transpose_type(g: TensorType, w: TensorType, *image: Any, groups: int, **_: Any) -> TensorType:
    problem = "cannot apply a transposed convolution to {0} with the weights {1}"
    if len(g.shape) != 4 or len(w.shape) != 4:
        raise ShapeError(
            problem, "They must be [batch, channels, height, width] and [in, out, height, width]."
        )
    channels, inputs, outputs = g.shape[1], w.shape[0], w.shape[1]
    if inputs is not None and (channels not in (None, inputs) or inputs % groups):
        raise ShapeError(
            problem,
            f"{{0.name}} has {channels} channels, and the weights take {inputs} in {groups} group(s).",
        )
    if any(size is not None and size < 1 for size in sizes(image)):
        raise ShapeError(problem, "The padding leaves nothing of the result.")
    return TensorType(g.dtype, (g.shape[0], outputs and outputs * groups, *sizes(image)))


def _weights_type(x: TensorType, g: TensorType, *kernel: Any, groups: int, **_: Any) -> TensorType:
    channels = x.shape[1]
    return TensorType(x.dtype, (g.shape[1], channels and channels // groups, *sizes(kernel)))


def _canvas(batch: int, channels: int, image: Pair, padding: Pair, dtype: Any) -> tuple[Array, Array]:
    """Zeros for padded images with the batch last, and the part of them that is not padding."""
    (height, width), (top, bottom, left, right) = image, padding
    canvas = np.zeros((channels, top + height + bottom, left + width + right, batch), dtype)
    return canvas, canvas[:, top : top + height, left : left + width].transpose(3, 0, 1, 2)


def _columns(x: Array, kernel: Pair, stride: Pair, padding: Pair, dilation: Pair, groups: int) -> Any:
    """A matrix for each group, with a column for each window of each image; and the counts of windows."""
    batch, channels = x.shape[:2]
    counts = window_counts(x.shape[2:], kernel, stride, dilation, padding)
    canvas, inside = _canvas(batch, channels, x.shape[2:], padding, x.dtype)
    inside[...] = x
    plane, row, column, image = canvas.strides
    steps = plane, row * dilation[0], column * dilation[1], row * stride[0], column * stride[1], image
    windows = np.ndarray((channels, *kernel, *counts, batch), x.dtype, canvas, 0, steps)
    shape = (groups, channels // groups * kernel[0] * kernel[1], counts[0] * counts[1] * batch)
    return windows.reshape(shape), counts


def _by_group(x: Array, groups: int) -> Array:
    """A matrix for each group of the first axis."""
    return x.reshape(groups, len(x) // groups, x.shape[1] * x.shape[2] * x.shape[3])


@in_single
def _conv(x: Array, w: Array, groups: int, **geometry: Any) -> Array:
    columns, counts = _columns(x, w.shape[2:], groups=groups, **geometry)
    result: Array = _by_group(w, groups) @ columns
    return result.reshape(len(w), *counts, len(x)).transpose(3, 0, 1, 2)


@in_single
def _transpose(
    g: Array, w: Array, *image: int, stride: Pair, padding: Pair, dilation: Pair, groups: int
) -> Array:
    batch, channels, kernel, counts = len(g), w.shape[1] * groups, w.shape[2:], g.shape[2:]
    if counts != window_counts(image, kernel, stride, dilation, padding):
        raise ValueError(f"no convolution with these settings takes images of size {image} to size {counts}")
    columns = _by_group(w, groups).mT @ _by_group(g.transpose(1, 2, 3, 0), groups)
    columns = columns.reshape(channels, kernel[0] * kernel[1], *counts, batch)
    canvas, inside = _canvas(batch, channels, image, padding, g.dtype)
    for index, (rows, across) in enumerate(window_places(kernel, counts, stride, dilation)):
        canvas[:, rows, across] += columns[:, index]
    return inside


@in_single
def _weights(x: Array, g: Array, *kernel: int, groups: int, **geometry: Any) -> Array:
    columns, _ = _columns(x, kernel, groups=groups, **geometry)
    result: Array = _by_group(g.transpose(1, 2, 3, 0), groups) @ columns.mT
    return result.reshape(g.shape[1], x.shape[1] // groups, *kernel)


def _two_tensors(a: Any, b: Any, *rest: Any) -> list[Any]:
    return [*promotion.common(a, b), *rest]


class _Role(NamedTuple):
    """What the first two axes of a tensor count, and which of them is divided into the groups."""

    names: tuple[str, str]
    grouped: int


_IMAGES, _WEIGHTS, _OUTPUTS = _Role(("batch", "in"), 1), _Role(("out", "in"), 0), _Role(("batch", "out"), 1)
Roles = tuple[_Role, _Role, _Role]
"""Those of a primitive's two tensors, and of its result."""


def _folded(x: Any, axis: int, groups: int) -> Any:
    """The examples side by side along an axis, within each of its groups."""
    size, *shape = x.shape
    apart = RESHAPE(x, size, *shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])
    return RESHAPE(moved(apart, 0, axis + 1), *shape[:axis], size * shape[axis], *shape[axis + 1 :])


def _unfolded(call: BatchedCall, x: Any, axis: int, groups: int) -> Any:
    shape = [*x.shape]
    shape[axis] = call.result_shape[axis] or shape[axis] // call.size
    apart = RESHAPE(x, *shape[:axis], groups, call.size, shape[axis] // groups, *shape[axis + 1 :])
    return RESHAPE(moved(apart, axis + 1, 0), call.size, *shape)


def _batched(roles: Roles, call: BatchedCall) -> Any:
    """The examples of one tensor become more images or more channels. Those of both become more groups."""
    operands, groups, result = list(call.operands), call.node.attrs["groups"], roles[2]
    if all(call.is_batched[:2]):
        if not isinstance(call.size, int):  # the number of groups is an attribute, so it must be known
            return by_loop(call)
        operands[:2] = (_folded(x, role.grouped, 1) for x, role in zip(operands[:2], roles))
        return _unfolded(call, call.apply(*operands, groups=groups * call.size), result.grouped, 1)
    at = call.is_batched.index(True)
    [name] = set(roles[at].names) & set(result.names)

    def place(role: _Role) -> tuple[int, int]:
        axis = role.names.index(name)
        return axis, groups if axis == role.grouped else 1

    operands[at] = _folded(operands[at], *place(roles[at]))
    return _unfolded(call, call.apply(*operands), *place(result))


def _factors(roles: Roles, node: Node, makers: Makers) -> Factoring:
    """By batch and by channel. A window may lie across any cut of the image, so that stays whole."""
    whole = () if node.attrs["groups"] == 1 else ("in", "out")
    a, b, result = ([*without(role.names, *whole), None, None] for role in roles)
    return named(node, [a, b], result, [*set(roles[0].names) - set(roles[2].names)])


def _convolution(name: str, roles: Roles, type_rule: Any, kernel: Any, *gradients: Any) -> Op:
    def cost(out: Shape, a: Shape, b: Shape, *_: Shape, **attrs: Any) -> int:
        shapes = dict(zip(roles, (a, b, out)))
        return 2 * elements(shapes[_OUTPUTS] + shapes[_WEIGHTS][1:])

    return Op(
        name,
        Kind.OTHER,
        type_rule,
        kernel,
        each(*gradients),
        prepare=_two_tensors,
        linear_in_each=2,
        cost=cost,
        batch=functools.partial(_batched, roles),
        factors=functools.partial(_factors, roles),
    )


CONV2D = _convolution(
    "conv2d",
    (_IMAGES, _WEIGHTS, _OUTPUTS),
    _conv_type,
    _conv,
    lambda g, out, x, w, **attrs: CONV2D_TRANSPOSE(g, w, *x.shape[2:], **attrs),
    lambda g, out, x, w, **attrs: CONV2D_WEIGHTS(x, g, *w.shape[2:], **attrs),
)

CONV2D_TRANSPOSE: Op = _convolution(
    "conv2d_transpose",
    (_OUTPUTS, _WEIGHTS, _IMAGES),
    _transpose_type,
    _transpose,
    lambda g, out, y, w, *image, **attrs: CONV2D(g, w, **attrs),
    lambda g, out, y, w, *image, **attrs: CONV2D_WEIGHTS(g, y, *w.shape[2:], **attrs),
)

CONV2D_WEIGHTS: Op = _convolution(
    "conv2d_weights",
    (_IMAGES, _OUTPUTS, _WEIGHTS),
    _weights_type,
    _weights,
    lambda g, out, x, y, *kernel, **attrs: CONV2D_TRANSPOSE(y, g, *x.shape[2:], **attrs),
    lambda g, out, x, y, *kernel, **attrs: CONV2D(x, g, **attrs),
)
