"""The stacks on which branches and loops save values for their gradient.

NumPy's stacks only refer to arrays, and a frame has to hold copies. So a frame takes each block of memory
once, and leaves out what lies unchanged elsewhere: in the workspace, or in an earlier frame.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from msnb.backends.llvm.kernels.loops import copy, filled, mapped, reduce
from msnb.backends.llvm.lowerings.frames import Flow
from msnb.backends.llvm.plans.steps import Branch, Frame, Plan
from msnb.backends.llvm.plans.views import Buffer, Home, NotNativeError, View, new_view
from msnb.backends.llvm.registers.emitter import Var
from msnb.backends.llvm.registers.flow import INDEX
from msnb.ir import dtypes
from msnb.ir.graph import Value

FRAME_HEADER = 32
"""A frame starts with its tag and the place of the frame below it. This size keeps its values aligned."""

SHARED_FROM_BYTES = 512
"""A smaller value is copied into every frame: Python would take about as much to refer to it."""


@dataclass(eq=False)
class Stack:
    top: View  # the place of the top frame, or 0
    layouts: dict[int | None, Layout] = field(default_factory=dict)  # by the uid of each push onto it


@dataclass(eq=False)
class Layout:
    """What one `push` puts in each of its frames. A view whose home is not a frame is where it always was."""

    tag: int
    entries: list[Held]
    bytes: int


class Elsewhere(Stack):
    """A value that is the one entry of another frame, which many may refer to."""


Held = View | Stack


def view_in(held: Held) -> View:
    return held.top if isinstance(held, Stack) else held


def _block_of(view: View) -> View:
    """What must be saved of it. That is the same for a whole tensor and for its transposes and broadcasts."""
    part = view.without_repeats
    is_whole = part.bytes == view.buffer.bytes and part.size > 1
    return View(view.buffer, view.dtype, (part.size,), (1,)) if is_whole else part


def _seen_in(place: View, view: View) -> View:
    """The view, once its block has been copied to that place."""
    if _block_of(view) == view.without_repeats:
        return place.stretched(view.shape)
    return replace(view, buffer=place.buffer)


def _in_frame(frame: Frame, view: View) -> View:
    return replace(view, buffer=Buffer(view.buffer.bytes, Home.FRAME, frame, view.buffer.offset))


def _room_in(frame: Frame, block: View) -> View:
    place = new_view(block.dtype, block.shape, block.order, Home.FRAME)
    place.buffer.holder, place.buffer.offset = frame, frame.bytes
    frame.bytes += -(-place.bytes // FRAME_HEADER) * FRAME_HEADER
    return place


def _differ(a: Var, b: Var) -> Var:
    """In their bits: NaN is then itself, and 0.0 is not -0.0."""
    whole = f"uint{8 * a.dtype.itemsize}" if dtypes.is_float(a.dtype) else a.dtype
    return a.bits(whole).ne(b.bits(whole))


@dataclass
class Latest:
    """The last copy that a loop made of some value, in a frame of its own."""

    top: View  # 0 when the loop starts
    tag: int
    place: View | None = None

    def keep(self, plan: Plan, block: View) -> View:
        """Make it a copy of the block, unless it is one already."""
        new = Frame([self.top], [self.top], is_new=True, tag=self.tag, bytes=FRAME_HEADER)
        place = _room_in(new, self.place or block)
        self.place, is_new = place, filled(plan, True, bool, ())
        plan.add(has_one := Branch([mapped(plan, lambda top: top.ne(0), bool, (), self.top)]))
        with plan.inside(has_one.then):
            plan.add(
                old := Frame([self.top], [new_view(INDEX, ())], is_new=False, tag=new.tag, bytes=new.bytes)
            )
            differs = reduce(
                plan, "any", range(len(block.shape)), _differ, bool, block, _in_frame(old, place)
            )
            copy(plan, is_new, differs.reshaped())
        plan.add(has_changed := Branch([is_new], then=[new]))
        with plan.inside(has_changed.then):
            copy(plan, place, block)
        return place


@dataclass
class OpenLoop:
    """A loop that is being translated."""

    flow: Flow
    marks: int  # how many places to free frames from were waiting when it began
    latest: dict[Hashable, Latest] = field(default_factory=dict)

    def repeated(self, items: dict[Value, View]) -> dict[Value, Hashable]:
        """Those that an earlier pass may have saved, the oldest first. One key stands for one lineage."""
        blocks = {value: _block_of(view) for value, view in items.items()}
        keys = {
            value: (self.flow.origins(value), block.dtype, block.shape)
            for value, block in blocks.items()
            if block.bytes >= SHARED_FROM_BYTES
        }

        def is_repeated(value: Value) -> bool:
            """In `x = tanh(x @ w)`, one pass saves as its result what the next saves as its `x`."""
            has_twin = any(keys[other] == keys[value] and blocks[other] != blocks[value] for other in keys)
            return has_twin or self.flow.may_stay_the_same(value)

        by_age = sorted(filter(is_repeated, keys), key=lambda value: -len(self.flow.history(value)))
        return {value: keys[value] for value in by_age}


class Pusher:
    """Makes the steps of one `push`."""

    def __init__(self, plan: Plan, stack: Stack, tag: int) -> None:
        self.plan, self.top = plan, new_view(INDEX, ())
        self.frame = Frame([stack.top], [self.top], is_new=True, tag=tag, bytes=FRAME_HEADER)
        self.places: dict[View, View] = {}  # by block
        self.elsewhere: dict[View, tuple[View, Latest, View]] = {}
        self.entries: list[Held] = []
        plan.add(self.frame)

    def share(self, view: View, latest: Latest) -> None:
        """`save` will then only refer to the loop's latest copy of it."""
        if (block := _block_of(view)) not in self.elsewhere:
            place = latest.keep(self.plan, block)
            copy(self.plan, top := _room_in(self.frame, latest.top), latest.top)
            self.elsewhere[block] = top, latest, place

    def refer_to(self, item: Held) -> None:
        self.entries.append(item)

    def save(self, item: Held) -> None:
        view = view_in(item)
        if (block := _block_of(view)) in self.elsewhere:
            top, latest, place = self.elsewhere[block]
            self.entries.append(Elsewhere(top, {None: Layout(latest.tag, [_seen_in(place, view)], 0)}))
            return
        if block not in self.places:
            self.places[block] = _room_in(self.frame, block)
            copy(self.plan, self.places[block], block)
        place = _seen_in(self.places[block], view)
        self.entries.append(Stack(place, item.layouts) if isinstance(item, Stack) else place)

    def result(self, uid: int) -> Stack:
        return Stack(self.top, {uid: Layout(self.frame.tag, self.entries, self.frame.bytes)})


def pop(plan: Plan, stack: Stack, push: int | None = None) -> list[Held]:
    """The rest of the stack, and then the items of its top frame. Each arm of a branch has its own push."""
    layout, rest = stack.layouts.get(push) or next(iter(stack.layouts.values()), None), new_view(INDEX, ())
    if layout is None:
        raise NotNativeError
    plan.add(frame := Frame([stack.top], [rest], is_new=False, tag=layout.tag, bytes=layout.bytes))

    def found(entry: Held) -> Held:
        if view_in(entry).buffer.home is not Home.FRAME:
            return entry
        view = _in_frame(frame, view_in(entry))
        if isinstance(entry, Elsewhere):
            return pop(plan, Stack(view, entry.layouts))[1]
        return Stack(view, entry.layouts) if isinstance(entry, Stack) else view

    return [Stack(rest, stack.layouts), *map(found, layout.entries)]
