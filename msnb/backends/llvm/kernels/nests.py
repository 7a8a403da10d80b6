"""Loop nests: the axes that a kernel walks, the tiles that it takes at once, and its split into tasks.

The split depends on the sizes alone, never on the number of threads, so the results do not either.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from msnb.backends.llvm.plans.views import View
from msnb.backends.llvm.registers.emitter import Emitter, Var
from msnb.backends.llvm.registers.flow import INDEX, Index, Pointer, Vars, divided, repeat, when
from msnb.backends.lowering import Sizes


@dataclass(eq=False)
class Axis:
    size: int
    strides: Sizes  # for each pointer: from one element to the next
    is_reduced: bool = False
    is_serial: bool = False  # two of its steps may write one place, so one task must take them all
    tile: int = 1  # elements that the body takes at once. What is left over gets a narrower body.
    steps: Sizes = ()  # for each pointer: from one tile to the next, if that is not `tile` strides
    block: int = 0  # tiles in a task; 0 for all

    @property
    def tiles(self) -> int:
        return self.size // self.tile

    @property
    def blocks(self) -> int:
        return -(-self.tiles // self.block) if self.block else 1

    @property
    def share(self) -> int:
        """The elements in a block."""
        return self.size if self.blocks == 1 else self.block * self.tile

    @property
    def most(self) -> int:
        """The elements in the longest block. The last one also takes what is left over."""
        return min(self.share + self.size % self.tile, self.size)

    def step(self, pointer: int) -> int:
        return self.steps[pointer] if self.steps else self.strides[pointer] * self.tile

    def split(self, most: int) -> None:
        """Into blocks of nearly equal length, none of more than `most` elements unless a tile has."""
        count = -(-self.tiles // max(most // self.tile, 1))
        self.block = -(-self.tiles // count)


Bounds = Mapping[Axis, tuple[Index, Index]]
Widths = Mapping[Axis, int]
Body = Callable[[Sequence[Pointer], Widths, Vars], Vars]


def axes_of(shape: Sizes, views: Sequence[View]) -> list[Axis]:
    stretched = [view.stretched(shape) for view in views]
    return [Axis(size, tuple(view.strides[axis] for view in stretched)) for axis, size in enumerate(shape)]


def merged(axes: Sequence[Axis]) -> list[Axis]:
    """Fewer and longer loops: an axis that carries on where the next one ends is one axis with it."""
    result: list[Axis] = []
    for axis in axes:
        if axis.size == 1:
            continue
        ends = tuple(stride * axis.size for stride in axis.strides), axis.is_reduced, axis.is_serial
        if result and (result[-1].strides, result[-1].is_reduced, result[-1].is_serial) == ends:
            axis = Axis(result.pop().size * axis.size, axis.strides, axis.is_reduced, axis.is_serial)
        result.append(axis)
    return result


def split_outwards(axes: Sequence[Axis], room: int, least_reduced: int = 1) -> None:
    """Give each task about `room` elements, as near together in memory as can be."""
    for axis in reversed(axes):
        if not axis.is_serial:
            axis.split(max(room, least_reduced if axis.is_reduced else 1))
        room //= axis.share


def count_blocks(axes: Sequence[Axis]) -> int:
    return math.prod(axis.blocks for axis in axes)


def block_numbers(axes: Sequence[Axis], task: Var) -> dict[Axis, Var]:
    """The block that a task has of each axis that is split: the digits of its number."""
    split = [axis for axis in axes if axis.blocks > 1]
    numbers = {}
    for axis in reversed(split[1:]):
        task, numbers[axis] = divided(task, axis.blocks)
    return {**dict.fromkeys(split[:1], task), **numbers}


def bounds_of(numbers: Mapping[Axis, Var]) -> dict[Axis, tuple[Index, Index]]:
    return {axis: block_range(number, axis.block, axis.tiles) for axis, number in numbers.items()}


def block_range(number: Var, length: int, total: int) -> tuple[Var, Var]:
    begin = number * length
    end = begin + length
    return begin, number.code.intrinsic("smin", end, total) if total % length else end


def arguments(code: Emitter, views: Sequence[View]) -> tuple[Var, list[Pointer]]:
    """What every kernel is given: the number of its task, and a pointer for each view."""
    return Var(code, INDEX, 0, "%task"), [Pointer(code, view.dtype, f"%p{i}") for i, view in enumerate(views)]


def nest(
    axes: Sequence[Axis],
    bounds: Bounds,
    pointers: Sequence[Pointer],
    widths: Widths,
    carried: Vars,
    body: Body,
) -> Vars:
    """Write a loop for each axis. `body` gets the pointers moved to a tile, and that tile's widths."""
    if not axes:
        return body(pointers, widths, carried)
    code, axis = pointers[0].code, axes[0]
    begin, end = bounds.get(axis, (0, axis.tiles))
    steps = [axis.step(index) for index in range(len(pointers))]

    def visit(index: Index, carried: Vars, width: int = axis.tile) -> Vars:
        distances = {step: index * step for step in dict.fromkeys(steps) if step}
        moved = [pointer.moved(distances.get(step, 0)) for pointer, step in zip(pointers, steps)]
        return nest(axes[1:], bounds, moved, {**widths, axis: width}, carried, body)

    results = visit(begin, carried) if axis.block == 1 else repeat(code, begin, end, visit, carried)
    if rest := axis.size % axis.tile:
        is_last = end.eq(axis.tiles) if isinstance(end, Var) else True
        return when(code, is_last, lambda: visit(axis.tiles, results, rest), results)
    return results
