"""Pointers, loops and branches in LLVM IR. No optimizer runs later, so loops keep their values in `phi`s."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.backends.llvm.registers.emitter import BOOL, RARELY, Emitter, Var, suffix, type_text
from msnb.ir import dtypes

INDEX = np.dtype(np.int64)
LINE_BYTES = 64
"""Of a cache."""

Index = Var | int
Vars = Sequence[Var]


class Pointer:
    """An address of elements. In memory a bool is a byte."""

    __slots__ = ("code", "dtype", "name", "stored")

    def __init__(self, code: Emitter, dtype: np.dtype[Any], name: str) -> None:
        self.code, self.dtype, self.name = code, dtype, name
        self.stored = np.dtype(np.uint8) if dtypes.is_bool(dtype) else dtype

    def moved(self, index: Index, stride: int = 1) -> Pointer:
        if not stride or isinstance(index, int) and not index:
            return self
        distance = index if stride == 1 else index * stride
        count = distance if isinstance(distance, Var) else f"i64 {int(distance)}"
        text = f"getelementptr {type_text(self.stored, 0)}, ptr {self.name}, {count}"
        return Pointer(self.code, self.dtype, self.code.emit(INDEX, 0, text).name)

    def unless(self, condition: Var, other: Pointer) -> Pointer:
        text = f"select {condition}, ptr {other.name}, ptr {self.name}"
        return Pointer(self.code, self.dtype, self.code.emit(INDEX, 0, text).name)

    def at_most(self, last: Pointer) -> Pointer:
        return self.unless(self.code.emit(BOOL, 0, f"icmp ugt ptr {self.name}, {last.name}"), last)

    def load(self, lanes: int = 0, stride: int = 1) -> Var:
        if lanes > 1 and stride != 1:
            if stride == 0:
                return self.load().splat(lanes)
            return from_lanes([self.moved(lane, stride).load() for lane in range(lanes)])
        text = f"load {type_text(self.stored, lanes)}, ptr {self.name}, align 1"
        return self.code.emit(self.stored, lanes, text).to(self.dtype)

    def load_padded(self, lanes: int) -> Var:
        """With zeros after them, up to a power of two. Nothing beyond the elements is touched."""
        whole = whole_lanes(lanes)
        if whole == lanes or self.stored.itemsize < 4:
            return widened(self.load(lanes), whole)
        zeros = self.code.constant(0, self.dtype, whole)
        mask = ", ".join(f"i1 {int(index < lanes)}" for index in range(whole))
        function = f"{zeros.type} @llvm.masked.load.{suffix(self.dtype, whole)}.p0"
        self.code.declarations.add(f"declare {function}(ptr, i32, <{whole} x i1>, {zeros.type})")
        text = f"call {function}(ptr {self.name}, i32 1, <{whole} x i1> <{mask}>, {zeros})"
        return self.code.emit(self.dtype, whole, text)

    def prefetch(self, ahead: int, cache: int = 1) -> None:
        """Bring the line this many bytes on to the first or second cache. The address need not be valid."""
        self.code.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        place = self.moved(ahead // self.stored.itemsize).name
        self.code.write(f"call void @llvm.prefetch.p0(ptr {place}, i32 0, i32 {4 - cache}, i32 1)")

    def store(self, value: Var, stride: int = 1) -> None:
        if value.lanes > 1 and stride != 1:
            for index in range(value.lanes):
                self.moved(index, stride).store(lane(value, index))
        else:
            self.code.write(f"store {value.to(self.stored)}, ptr {self.name}, align 1")


def on_the_stack(code: Emitter, dtype: np.dtype[Any], count: int) -> Pointer:
    """Room for so many elements. It must be asked for before any loop."""
    return Pointer(code, dtype, code.emit(INDEX, 0, f"alloca [{count * dtype.itemsize} x i8], align 64").name)


def as_var(code: Emitter, index: Index) -> Var:
    return index if isinstance(index, Var) else code.constant(index, INDEX, 0)


def lane(vector: Var, index: int) -> Var:
    return vector.code.emit(vector.dtype, 0, f"extractelement {vector}, i32 {index}")


def any_lane(mask: Var) -> Var:
    if not mask.lanes:
        return mask
    bits = mask.code.emit(BOOL, 0, f"bitcast {mask} to i{mask.lanes}")
    return mask.code.emit(BOOL, 0, f"icmp ne i{mask.lanes} {bits.name}, 0")


def from_lanes(scalars: Vars) -> Var:
    code, dtype = scalars[0].code, scalars[0].dtype
    vector = Var(code, dtype, len(scalars), "poison")
    for index, scalar in enumerate(scalars):
        vector = code.emit(dtype, len(scalars), f"insertelement {vector}, {scalar}, i32 {index}")
    return vector


def shuffled(first: Var, second: Var, lanes: Sequence[int]) -> Var:
    """Some lanes of two vectors, which are numbered as if the two were joined."""
    mask = ", ".join(f"i32 {index}" for index in lanes)
    return first.code.emit(
        first.dtype, len(lanes), f"shufflevector {first}, {second}, <{len(lanes)} x i32> <{mask}>"
    )


def widened(vector: Var, lanes: int, padding: float = 0) -> Var:
    if vector.lanes == lanes:
        return vector
    return shuffled(vector, vector.like(padding), [min(index, vector.lanes) for index in range(lanes)])


def narrowed(vector: Var, lanes: int) -> Var:
    return vector if vector.lanes == lanes else shuffled(vector, vector, range(lanes))


def transposed(rows: Vars) -> Vars:
    """The columns of a small matrix. Each round swaps the corners of blocks half as large as the last's."""
    size = whole_lanes(max(len(rows), rows[0].lanes))
    square = [widened(row, size) for row in rows]
    square += [square[0].like(0)] * (size - len(rows))
    half = size // 2
    while half:
        low = [size + i - half if i & half else i for i in range(size)]
        high = [size + i if i & half else i + half for i in range(size)]
        for i in range(size):
            if not i & half:
                pair = square[i], square[i + half]
                square[i], square[i + half] = shuffled(*pair, low), shuffled(*pair, high)
        half //= 2
    return [narrowed(column, len(rows)) for column in square[: rows[0].lanes]]


def whole_lanes(lanes: int) -> int:
    """The next power of two. LLVM takes any other vector apart to carry it round a loop."""
    return 1 << (lanes - 1).bit_length()


def divided(index: Var, count: int) -> tuple[Var, Var]:
    """`divmod`, for an index that is not negative."""
    quotient = index.code.emit(INDEX, 0, f"udiv {index}, {count}")
    return quotient, index - quotient * count


def repeat(
    code: Emitter, begin: Index, end: Index, body: Callable[[Index, Vars], Vars], carried: Vars
) -> Vars:
    """`for index in range(begin, end): carried = body(index, carried)`. The range must not be empty."""
    if isinstance(begin, int) and isinstance(end, int) and end == begin + 1:
        return body(begin, carried)
    before, head, after = code.block, code.label(), code.label()
    code.write(f"br label %{head}")
    code.start(head)
    initial, first_line = [as_var(code, begin), *carried], len(code.lines)
    phis = [
        code.emit(each.dtype, each.lanes, f"phi {each.type} [{each.name}, %{before}]") for each in initial
    ]
    results = body(phis[0], phis[1:])
    following = phis[0] + 1
    for line, value in enumerate([following, *results], first_line):
        code.lines[line] += f", [{value.name}, %{code.block}]"
    code.write(f"br {following < end}, label %{head}, label %{after}")
    code.start(after)
    return results


def when(
    code: Emitter, condition: Var | bool, body: Callable[[], Vars], otherwise: Vars, is_rare: bool = False
) -> Vars:
    """`body() if condition else otherwise`."""
    if isinstance(condition, bool):
        return body() if condition else otherwise
    before, then, after = code.block, code.label(), code.label()
    code.write(f"br {condition}, label %{then}, label %{after}" + f", {RARELY}" * is_rare)
    code.start(then)
    results, last = body(), code.block
    code.write(f"br label %{after}")
    code.start(after)
    return [
        code.emit(new.dtype, new.lanes, f"phi {new.type} [{new.name}, %{last}], [{old.name}, %{before}]")
        for new, old in zip(results, otherwise, strict=True)
    ]
