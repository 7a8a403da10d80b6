"""Where native code would lose by copying what NumPy only hands on.

A variable of a native branch or loop has one fixed place, so a tensor that is swapped, transposed or passed
through is copied there. That matters only for large tensors, and beside those Python costs nothing. So such a
branch or loop stays in Python, with native calls inside it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from msnb.backends.lifetimes import FREED_FROM_BYTES
from msnb.backends.llvm.lowerings.translator import Copy
from msnb.backends.llvm.planning import SegmentPlan
from msnb.backends.nodes import static_bytes
from msnb.backends.python.segment import Segment
from msnb.backends.work import BYTES_PER_UNIT, all_at_once, work_of
from msnb.core.record import is_update
from msnb.ir.graph import Node, Region
from msnb.ir.types import TensorType

WORK_OF_PYTHON = 15_000
"""Of a branch, or a pass of a loop, with the native calls that it then takes."""

SLOWER_IF_STRIDED = 3

MOST_FRAME_BYTES = 1 << 22
"""A frame is a copy, so for a moment the values in it are there twice."""


def better_in_python(segment: Segment) -> set[Node]:
    """Of its branches and loops."""
    inside = (inner for node in segment.nodes if _is_control(node) for inner in node.walk())
    if not any((static_bytes(value) or 0) >= FREED_FROM_BYTES for node in inside for value in node.outputs):
        return set()
    try:
        plan = all_at_once(SegmentPlan(segment, vector_bytes=32, declarations=set()).finish())
    except Exception:  # it comes again when the code is written, and is dealt with there
        return set()
    return set(_Judge(plan).losers(plan.region, work_of(plan.region)))


def loses_by_its_results(plan: SegmentPlan) -> bool:
    """Results are handed over in C's order, which may take longer than making them did."""
    copying = sum(_work_of(each) for each in plan.copies if each.place is plan.region)
    return copying > WORK_OF_PYTHON + sum(map(work_of, _regions_in(plan.region))) / 2


def _is_control(node: Node) -> bool:
    return bool(node.regions) and not node.is_fused


def _regions_in(region: Region) -> list[Region]:
    return [region, *(inner for node in region.walk() if _is_control(node) for inner in node.regions)]


def _work_of(copy: Copy) -> float:
    source = copy.source
    is_straight = source.strides == copy.target.strides or source.literal is not None
    moved = copy.target.bytes + source.without_repeats.bytes
    return moved / BYTES_PER_UNIT * (1 if is_straight else SLOWER_IF_STRIDED)


def _is_updated_in(loop: Node, copy: Copy) -> bool:
    """Then NumPy copies it once too, so as to update it in place."""
    updates = filter(is_update, loop.walk())
    return any(node.outputs[0].type == TensorType(copy.target.dtype, copy.target.shape) for node in updates)


class _Judge:
    def __init__(self, plan: SegmentPlan) -> None:
        self.frame_bytes, self.copying = plan.frame_bytes, Counter[Node | Region]()
        for copy in plan.copies:
            if not (isinstance(copy.place, Node) and _is_updated_in(copy.place, copy)):
                self.copying[copy.place] += int(_work_of(copy))

    def losers(self, region: Region, around: int) -> Iterator[Node]:
        """`around` is what NumPy is sure to do each time that it comes to this region."""
        for node in filter(_is_control, region.nodes):
            one_pass = sum(map(work_of, node.regions))
            is_slow_to_start = self.copying[node] > (around + self.work_inside(node)) / 2
            for inner in node.regions:
                work = one_pass if node.repeats else around + work_of(inner)
                # Beyond the first it would be slower than NumPy; beyond the second, than Python around it.
                is_slow = self.copying[inner] > min(work / 2, WORK_OF_PYTHON + work / 10)
                if is_slow or is_slow_to_start or self.frame_bytes[inner] > MOST_FRAME_BYTES:
                    yield node
                yield from self.losers(inner, work)

    def work_inside(self, loop: Node) -> int:
        return sum(work_of(region) for each in loop.regions for region in _regions_in(each))
