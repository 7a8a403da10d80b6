"""A plan: what one native call does, as steps over buffers. It is the stage between the graph and LLVM IR."""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from msnb.backends.llvm.plans.threads import SCRATCH_BYTES, is_for_threads
from msnb.backends.llvm.plans.views import Buffer, View
from msnb.backends.llvm.registers.emitter import Emitter
from msnb.backends.lowering import Sizes
from msnb.ir.graph import Node, Value

T = TypeVar("T")


@dataclass(eq=False)
class Step:
    reads: Sequence[View] = ()
    writes: Sequence[View] = ()

    @property
    def bodies(self) -> Sequence[list[Step]]:
        return ()


@dataclass(eq=False, kw_only=True)
class Launch(Step):
    """Runs a kernel once for each task. Its pointers are those of `reads`, and then those of `writes`."""

    code: str  # the body of a function of %task, %p0, %p1, ...
    tasks: int
    work: int  # about how many cycles a task takes
    node: Node | None
    is_pointwise: bool = False  # it reads each place before it writes the same place of a result
    has_scratch: bool = False  # the last of `writes`, in place of which a worker uses its own
    is_final: bool = False  # it changes a Parameter, so an interrupt must wait for the call to end
    calls: Sequence[Launch] = ()  # the kernels that its code calls

    @functools.cached_property
    def name(self) -> str:
        """It follows from the code, so equal layers have the same one, in this graph or in another."""
        text = f"{len(self.reads) + len(self.writes)} {self.has_scratch} {self.code}"
        return f"@kernel_{hashlib.blake2b(text.encode(), digest_size=10).hexdigest()}"

    @property
    def is_for_threads(self) -> bool:
        return is_for_threads(self.tasks, self.work)


@dataclass(eq=False, kw_only=True)
class Draft(Step):
    """A kernel that is not written yet, and so can still be changed. Its views all broadcast to `shape`."""

    shape: Sizes
    node: Node | None

    @property
    def leader(self) -> View:
        """The view in whose order it goes through memory."""
        return self.writes[0]

    def write(self, plan: Plan) -> None:
        """Adds the steps that do its work."""
        raise NotImplementedError

    def can_be_cut_to(self, shape: Sizes) -> bool:
        """Whether the work can be done, without much loss, in separate parts of this shape."""
        raise NotImplementedError

    def on(self, shape: Sizes, reads: Sequence[View], writes: Sequence[View]) -> Draft:
        """The same work on other views."""
        raise NotImplementedError


class Move(Step):
    """Copies one block of memory to another."""


class GiveUp(Step):
    """Leaves the call, with nothing changed, so that NumPy can do it or say what is wrong."""


@dataclass(eq=False)
class Branch(Step):
    """Reads a condition."""

    then: list[Step] = field(default_factory=list)
    otherwise: list[Step] = field(default_factory=list)

    @property
    def bodies(self) -> Sequence[list[Step]]:
        return self.then, self.otherwise


@dataclass(eq=False)
class Repeat(Step):
    """Runs `before` and `after` in turn, and stops between the two once its condition is false."""

    before: list[Step] = field(default_factory=list)
    after: list[Step] = field(default_factory=list)
    keeps_frames: bool = False  # some stack outlives an iteration
    node: Node | None = None

    @property
    def bodies(self) -> Sequence[list[Step]]:
        return self.before, self.after


@dataclass(eq=False, kw_only=True)
class Need(Step):
    """Leaves the call, to start again with a larger workspace, unless that has so many bytes."""

    bytes: int


class StopUnless(Step):
    """Reads the condition of the Repeat that it is in."""


@dataclass(eq=False, kw_only=True)
class Frame(Step):
    """Reads a stack and writes one: with a new frame on top, or with the top frame taken off."""

    is_new: bool
    tag: int  # says how the frame is laid out
    bytes: int


@dataclass(eq=False)
class Reclaim(Step):
    """Frees all the frames that were made `since` an earlier one. With None it only marks the place."""

    since: Reclaim | None = None


class Plan:
    def __init__(self, vector_bytes: int, declarations: set[str]) -> None:
        self.vector_bytes = vector_bytes
        self.declarations = declarations
        self.steps: list[Step] = []
        self.users: dict[Value, list[Node]] = {}
        self.node: Node | None = None  # the one that steps are now being made for
        self.is_in_a_task = False  # so that its kernels have one thread
        self.scratch_buffer = Buffer(0)
        self.products: dict[Hashable, Any] = {}  # the kernel that has been written for each form of product
        self.last_of_each: dict[View, View] = {}  # for some row numbers: which of them do not come again
        self._made: dict[Hashable, Any] = {}

    def add(self, step: Step) -> None:
        self.steps.append(step)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """For a copy that several nodes need. It lasts to the end of the branch or the loop's body."""
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made

    def emitter(self) -> Emitter:
        code = Emitter(self.declarations)
        code.start("entry")
        return code

    def scratch(self, size: int) -> View:
        """So many bytes for a task to work in. All kernels get the same ones, which so stay in the cache."""
        assert size <= SCRATCH_BYTES
        self.scratch_buffer.bytes = max(self.scratch_buffer.bytes, size)
        return View(self.scratch_buffer, np.dtype(np.uint8), (size,), (1,))

    def launch(
        self, code: Emitter, reads: Sequence[View], writes: Sequence[View], tasks: int, work: int
    ) -> Launch:
        step = Launch(reads, writes, code="\n".join(code.lines), tasks=tasks, work=work, node=self.node)
        step.has_scratch = any(view.buffer is self.scratch_buffer for view in writes)
        self.add(step)
        return step

    def give_up_if(self, condition: View) -> None:
        self.add(Branch([condition], then=[GiveUp()]))

    @contextlib.contextmanager
    def inside(self, steps: list[Step]) -> Iterator[None]:
        outer, self.steps, self._made = (self.steps, self._made), steps, {}
        try:
            yield
        finally:
            self.steps, self._made = outer


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for body in step.bodies:
            yield from walk(body)


def written(plan: Plan, steps: Sequence[Step]) -> list[Step]:
    """With kernels in place of the drafts."""
    result: list[Step] = []
    for step in steps:
        if isinstance(step, Draft):
            plan.node, made = step.node, list[Step]()
            with plan.inside(made):
                step.write(plan)
            result += written(plan, made)
        else:
            for body in step.bodies:
                body[:] = written(plan, body)
            result.append(step)
    return result
