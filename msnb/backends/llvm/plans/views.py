"""Where a tensor's elements are while native code runs: a buffer, and strides into it.

Transposing, slicing and broadcasting only change the strides, so they cost nothing at run time.
"""

from __future__ import annotations

import enum
import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.typing import DTypeLike

from msnb.backends.lowering import Sizes
from msnb.core.broadcasting import broadcasts_to
from msnb.core.data import Array, stored_part
from msnb.ir.graph import tick


class NotNativeError(Exception):
    """There turns out to be no native code for this part of a graph, so it stays with NumPy."""


class Home(enum.Enum):
    WORKSPACE = enum.auto()  # one block of memory, whose parts are reused as values die
    INPUT = enum.auto()  # an array of the caller's
    OUTPUT = enum.auto()  # an array that the caller gets
    CONSTANT = enum.auto()
    LOCAL = enum.auto()  # so small, and so often used, that LLVM should try to keep it in registers
    FRAME = enum.auto()  # part of an entry on a stack


@dataclass(eq=False)
class Buffer:
    bytes: int
    home: Home = Home.WORKSPACE
    holder: Any = None  # a constant's array, or the step that finds a frame
    offset: int = 0  # in bytes, from the start of the workspace or the frame
    merged_into: Buffer | None = None
    born: int = field(default_factory=tick)

    @property
    def final(self) -> Buffer:
        """The buffer whose memory this one uses, once copies have been planned away."""
        buffer = self
        while buffer.merged_into is not None:
            buffer = buffer.merged_into
        return buffer


@dataclass(frozen=True, slots=True)
class View:
    """Strides and `start` count elements. An axis of size 1 has stride 0, so equal views compare equal."""

    buffer: Buffer
    dtype: np.dtype[Any]
    shape: Sizes
    strides: Sizes
    start: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def stored_bytes(self) -> int:
        """Not counting what is only repeated."""
        size = math.prod(itertools.compress(self.shape, self.strides))
        return min(size * self.dtype.itemsize, self.buffer.bytes)

    @property
    def order(self) -> Sizes:
        """The axes, from the one that moves slowest through memory to the fastest."""
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -(abs(self.strides[axis]) or math.inf)))

    @property
    def is_dense(self) -> bool:
        """Whether it is one block of memory, with no gaps and no element twice."""
        return self.strides == dense_strides(self.shape, self.order)

    @property
    def without_repeats(self) -> View:
        """Each axis that only repeats its elements is cut to one."""
        shape = tuple(size if stride else 1 for size, stride in zip(self.shape, self.strides))
        return View(self.buffer, self.dtype, shape, self.strides, self.start)

    @property
    def literal(self) -> Any:
        """The number, if every element is the same constant. Else None."""
        is_literal = self.buffer.home is Home.CONSTANT and not any(self.strides)
        return self.buffer.holder.flat[self.start].item() if is_literal else None

    def through(self, rearrange: Callable[[Array], Array]) -> View:
        """The view that a NumPy function gives. It gets an array with our strides, and must not read it."""
        ghost = as_strided(np.empty(1, np.uint8), self.shape, self.strides, writeable=False)
        moved = rearrange(ghost)
        strides = tuple(stride if size > 1 else 0 for size, stride in zip(moved.shape, moved.strides))
        start = self.start + moved.ctypes.data - ghost.ctypes.data
        return View(self.buffer, self.dtype, moved.shape, strides, start)

    def __getitem__(self, items: Any) -> View:
        items = items if isinstance(items, tuple) else (items,)
        return self.through(lambda ghost: ghost[items if Ellipsis in items else (*items, ...)])

    def at(self, row: int, column: int) -> View:
        """`self[..., row, column]`, in a tenth of the time."""
        start = self.start + row * self.strides[-2] + column * self.strides[-1]
        return View(self.buffer, self.dtype, self.shape[:-2], self.strides[:-2], start)

    def transposed(self, *axes: int) -> View:
        shape, strides = (tuple(each[axis] for axis in axes) for each in (self.shape, self.strides))
        return View(self.buffer, self.dtype, shape, strides, self.start)

    def stretched(self, shape: Sizes) -> View:
        """Broadcast to `shape`."""
        if shape == self.shape:
            return self
        if not broadcasts_to(self.shape, shape):  # a kernel would read or write beyond the buffer
            raise NotNativeError
        strides = (0,) * (len(shape) - len(self.shape)) + self.strides
        return View(self.buffer, self.dtype, shape, strides, self.start)

    def windows(self, kernel: Sizes, stride: Sizes, dilation: Sizes) -> View:
        """Two more axes: the places in a window that slides over the last two."""
        spans = tuple(gap * (width - 1) + 1 for width, gap in zip(kernel, dilation))
        every = self.through(lambda ghost: sliding_window_view(ghost, spans, (-2, -1)))
        return every[..., :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]

    def reshaped(self, *shape: int) -> View:
        """Raises ValueError if strides alone cannot say it."""
        return self.through(lambda ghost: ghost.reshape(shape, copy=False))


@dataclass(frozen=True, slots=True)
class Picked:
    """Each element of `view`, moved on by the number of elements that `offsets` has in the same place."""

    view: View
    offsets: View


def dense_strides(shape: Sizes, order: Sequence[int]) -> Sizes:
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], step = step if shape[axis] > 1 else 0, step * shape[axis]
    return tuple(strides)


def new_view(dtype: DTypeLike, shape: Sizes, order: Sequence[int] = (), home: Home = Home.WORKSPACE) -> View:
    """A view of the whole of a new buffer: in C's order, unless another is given."""
    dtype = np.dtype(dtype)
    buffer = Buffer(math.prod(shape) * dtype.itemsize, home)
    return View(buffer, dtype, shape, dense_strides(shape, order or range(len(shape))))


def constant_view(data: Any, dtype: DTypeLike | None = None) -> View:
    """A large tensor of zeros takes no memory, and a weight is used where it lies, transposed or not."""
    array = np.asarray(data, dtype)
    stored = stored_part(array)
    order = sorted(range(stored.ndim), key=lambda axis: -abs(stored.strides[axis]))
    view = new_view(stored.dtype, stored.shape, order, Home.CONSTANT)
    view.buffer.holder = np.asarray(stored.transpose(order), order="C")
    return view.stretched(array.shape)


def common_order(shape: Sizes, views: Sequence[View]) -> Sizes:
    """The order in which most of the full-sized views lie, so that a result can lie the same way."""
    plain = tuple(range(len(shape)))
    moving = sum(size > 1 for size in shape)
    votes = Counter(
        dense_strides(shape, view.order)
        for view in views
        if view.shape == shape and sum(map(bool, view.strides)) == moving
    )
    if not votes or votes[dense_strides(shape, plain)] == max(votes.values()):
        return plain
    [(strides, _)] = votes.most_common(1)
    return tuple(sorted(plain, key=lambda axis: -(strides[axis] or math.inf)))
