"""A plan: what one native call does, as steps over buffers. It is the stage between the graph and LLVM IR."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from msnb.backends.llvm.plans.threads import SCRATCH_BYTES, is_for_threads
from msnb.backends.llvm.plans.views import Buffer, View
from msnb.backends.llvm.registers.emitter import Emitter
from msnb.ir.graph import Node, Value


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

    @property
    def is_for_threads(self) -> bool:
        return is_for_threads(self.tasks, self.work)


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
        self._scratch = Buffer(0)

    def add(self, step: Step) -> None:
        self.steps.append(step)

    def emitter(self) -> Emitter:
        code = Emitter(self.declarations)
        code.start("entry")
        return code

    def scratch(self, size: int) -> View:
        """So many bytes for a task to work in. All kernels get the same ones, which so stay in the cache."""
        assert size <= SCRATCH_BYTES
        self._scratch.bytes = max(self._scratch.bytes, size)
        return View(self._scratch, np.dtype(np.uint8), (size,), (1,))

    def launch(
        self, code: Emitter, reads: Sequence[View], writes: Sequence[View], tasks: int, work: int
    ) -> Launch:
        step = Launch(reads, writes, code="\n".join(code.lines), tasks=tasks, work=work, node=self.node)
        step.has_scratch = any(view.buffer is self._scratch for view in writes)
        self.add(step)
        return step

    def give_up_if(self, condition: View) -> None:
        self.add(Branch([condition], then=[GiveUp()]))

    @contextlib.contextmanager
    def inside(self, steps: list[Step]) -> Iterator[None]:
        outer, self.steps = self.steps, steps
        try:
            yield
        finally:
            self.steps = outer


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for body in step.bodies:
            yield from walk(body)
