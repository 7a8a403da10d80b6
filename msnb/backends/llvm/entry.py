"""Writes the function that runs a plan: it checks the inputs, and goes through the steps.

That function is one of CPython's built-in functions, as if written in C. It takes a tuple of NumPy arrays
and reads their addresses from the objects themselves, which is many times faster than having ctypes do it.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence

import numpy as np

from msnb.backends.llvm.module import PLAINLY, Module, function_text
from msnb.backends.llvm.plans.memory import ALIGNMENT, LOCAL_BYTES
from msnb.backends.llvm.plans.steps import (
    Branch,
    Frame,
    GiveUp,
    Launch,
    Move,
    Need,
    Reclaim,
    Repeat,
    Step,
    StopUnless,
    walk,
)
from msnb.backends.llvm.plans.views import Buffer, Home, View
from msnb.backends.llvm.registers.emitter import BOOL, RARELY, Emitter, Var
from msnb.backends.llvm.registers.flow import INDEX, Pointer
from msnb.backends.llvm.scratch import FIRST_FRAME, FRAMES_WORD, NEEDED_WORD, PLACE_WORD, WORKSPACE_WORD
from msnb.core.data import Array
from msnb.core.storage import CONTENTS

_ITEMS_OF_TUPLE, _DATA_OF_ARRAY = tuple.__basicsize__, object.__basicsize__

_FOR_STORING = (
    "declare i32 @PyObject_SetAttrString(ptr, ptr, ptr)",
    f'@contents = private constant [{len(CONTENTS) + 1} x i8] c"{CONTENTS}\\00"',
)

LONG_FROM_LINES = 400
FIRST_BUDGET = 50_000_000
"""The cycles that loops may spend before they first look for an interrupt."""


def places_in(steps: Sequence[Step]) -> list[Launch | Repeat]:
    """The steps that look for an interrupt."""
    return [
        step
        for step in walk(steps)
        if isinstance(step, Repeat) or isinstance(step, Launch) and step.is_for_threads
    ]


class Status(enum.IntEnum):
    DONE = 0
    GAVE_UP = 1
    OUT_OF_FRAMES = 2
    INTERRUPTED = 3
    MISFIT = 4  # an input is not an array of the right shape, dtype and strides
    OUT_OF_WORKSPACE = 5


def table_of_forms(inputs: Sequence[View]) -> Array:
    """What `msnb_fits` in support.ll checks the inputs against."""
    head = id(np.ndarray), _DATA_OF_ARRAY
    numbers = [*head]
    for view in inputs:
        numbers += id(np.dtype(view.dtype.name)), len(view.shape)
        for size, stride in zip(view.shape, view.strides):
            numbers += size, stride * view.dtype.itemsize
    return np.array([*numbers, 0], np.int64)


def add_entry(
    module: Module, name: str, steps: Sequence[Step], arrays: Sequence[Buffer], stored: Sequence[int]
) -> None:
    """The tuple has these arrays, then the workspace, the memory for frames, and the table of forms.

    Last comes a Parameter for each of the positions in `stored`. It is given that array if all goes well.
    """
    writer = _Writer(module, arrays)
    writer.function(steps, stored)
    is_plain = not writer.locals and len(writer.code.lines) > LONG_FROM_LINES
    head = f"ptr @{name}(ptr %self, ptr %arrays){PLAINLY * is_plain}"
    module.functions[name] = function_text(head, "\n".join(writer.code.lines))


class _Writer:
    def __init__(self, module: Module, arrays: Sequence[Buffer]) -> None:
        self.module, self.code = module, Emitter(module.declarations)
        self.positions = {buffer: position for position, buffer in enumerate(arrays)}
        self.frames: dict[Frame, str] = {}  # the address of each, where it is in scope
        self.marks: dict[Reclaim, Var] = {}  # where the free memory for frames began
        self.locals: dict[Buffer, str] = {}
        self.after_loops: list[str] = []

    # Addresses

    def moved(self, address: str, distance: int | Var) -> str:
        return Pointer(self.code, BOOL, address).moved(distance).name

    def loaded(self, address: str, offset: int) -> str:
        return self.code.emit(INDEX, 0, f"load ptr, ptr {self.moved(address, offset)}").name

    def item(self, position: int) -> str:
        return self.loaded("%arrays", _ITEMS_OF_TUPLE + 8 * position)

    def array(self, position: int) -> str:
        return self.loaded(self.item(position), _DATA_OF_ARRAY)

    def pointer(self, view: View) -> Pointer:
        buffer = view.buffer.final
        if buffer.home is Home.WORKSPACE:
            base = "%workspace"
        elif buffer.home is Home.LOCAL:
            base = self.locals[buffer]
        elif buffer.home is Home.FRAME:
            base = self.frames[buffer.holder]
        else:
            base = self.array(self.positions[buffer])
        address = self.moved(base, buffer.offset + view.start * view.dtype.itemsize)
        return Pointer(self.code, view.dtype, address)

    def word(self, address: str, index: int = 0) -> Pointer:
        return Pointer(self.code, INDEX, address).moved(index)

    # Steps

    def function(self, steps: Sequence[Step], stored: Sequence[int]) -> None:
        code, self.places = self.code, {step: index for index, step in enumerate(places_in(steps))}
        widest = max((len(step.reads) + len(step.writes) for step in walk(steps)), default=0)
        code.start("entry")
        code.write(f"%call = alloca [2 x i64]\n%pointers = alloca [{widest} x ptr]\n%free = alloca i64")
        used = (view.buffer.final for step in walk(steps) for view in step.writes)
        for buffer in dict.fromkeys(buffer for buffer in used if buffer.home is Home.LOCAL):
            self.locals[buffer] = code.emit(INDEX, 0, f"alloca [{buffer.bytes} x i8], align 16").name
        unaligned = self.moved(self.array(len(self.positions)), ALIGNMENT - 1)
        code.write(f"%workspace = call ptr @llvm.ptrmask.p0.i64(ptr {unaligned}, i64 -{ALIGNMENT})")
        self.stacks = self.array(len(self.positions) + 1)
        code.write(f"store i64 {FIRST_FRAME}, ptr %free")
        code.write(f"store i64 {FIRST_BUDGET}, ptr {self.word('%call', 1).name}")
        items, forms = self.moved("%arrays", _ITEMS_OF_TUPLE), self.array(len(self.positions) + 2)
        fits = code.emit(BOOL, 0, f"call i1 @msnb_fits(ptr {items}, ptr {forms})")
        code.write("%thread = call ptr @PyEval_SaveThread()\nstore ptr %thread, ptr %call")
        self.leave_if(~fits, Status.MISFIT.name)
        self.steps(steps)
        code.write(f"br label %{Status.DONE.name}")
        for status in Status:
            code.start(status.name)
            code.write("call void @PyEval_RestoreThread(ptr %thread)")
            if status is Status.DONE:
                self.store(stored)
            number = f"call ptr @PyLong_FromSsize_t(i64 {status.value})"
            # With no result, CPython raises the exception that the interrupt has left waiting.
            code.write(
                f"ret ptr {'null' if status is Status.INTERRUPTED else code.emit(INDEX, 0, number).name}"
            )

    def store(self, stored: Sequence[int]) -> None:
        """Sets a slot of each Parameter. That runs no Python, so nothing can interrupt it."""
        first = len(self.positions) + 3  # after the workspace, the frames and the table of forms
        for parameter, position in enumerate(stored, first):
            operands = f"ptr {self.item(parameter)}, ptr @contents, ptr {self.item(position)}"
            self.code.emit(INDEX, 0, f"call i32 @PyObject_SetAttrString({operands})")
            self.module.declarations.update(_FOR_STORING)

    def note_place(self, step: Launch | Repeat) -> None:
        self.code.write(f"store i64 {self.places[step]}, ptr {self.word(self.stacks, PLACE_WORD).name}")

    def leave_if(self, condition: Var | str, label: str) -> None:
        onward = self.code.label()
        self.code.write(f"br {condition}, label %{label}, label %{onward}, {RARELY}")
        self.code.start(onward)

    def steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            match step:
                case Launch():
                    self.launch(step)
                case Move():
                    self.move(step.writes[0], step.reads[0])
                case Branch():
                    self.branch(step)
                case Repeat():
                    self.repeat(step)
                case StopUnless():
                    self.leave_if(~self.pointer(step.reads[0]).load(), self.after_loops[-1])
                case Frame():
                    (self.push if step.is_new else self.pop)(step)
                case Reclaim(since=None):
                    self.marks[step] = self.word("%free").load()
                case Reclaim(since=Reclaim() as since):
                    self.word("%free").store(self.marks[since])
                case Need():
                    has = self.word(self.stacks, WORKSPACE_WORD).load()
                    self.word(self.stacks, NEEDED_WORD).store(has.like(step.bytes))
                    self.leave_if(has < step.bytes, Status.OUT_OF_WORKSPACE.name)
                case GiveUp():
                    self.leave_if("i1 true", Status.GAVE_UP.name)

    def launch(self, step: Launch) -> None:
        views = *step.reads, *step.writes
        pointers = [self.pointer(view).name for view in views]
        is_tiny = all(view.bytes <= LOCAL_BYTES for view in views if view.buffer.home is not Home.CONSTANT)
        if is_tiny and step.tasks == 1 and any(view.buffer.final.home is Home.LOCAL for view in views):
            given = "".join(f"ptr {each}, " for each in pointers)
            self.code.write(f"call void {self.module.kernel_to_inline(step)}({given}i64 0) alwaysinline")
            return
        for index, pointer in enumerate(pointers):
            self.code.write(f"store ptr {pointer}, ptr {self.word('%pointers', index).name}")
        kernel = self.module.kernel(step)
        if not step.is_for_threads:
            for task in range(step.tasks):
                self.code.write(f"call void {kernel}(ptr %pointers, i64 {task}, ptr null)")
            return
        self.note_place(step)
        counted = 0 if step.is_final else step.work  # towards the next look for an interrupt
        job = f"ptr {kernel}, ptr %pointers, i64 {step.tasks}, i64 {counted}"
        self.leave_if(
            self.code.emit(BOOL, 0, f"call i1 @msnb_run(ptr %call, {job})"), Status.INTERRUPTED.name
        )

    def move(self, target: View, source: View) -> None:
        if (target.buffer.final, target.start) != (source.buffer.final, source.start):
            places = f"ptr {self.pointer(target).name}, ptr {self.pointer(source).name}"
            self.code.write(f"call void @llvm.memcpy.p0.p0.i64({places}, i64 {target.bytes}, i1 false)")

    def branch(self, step: Branch) -> None:
        code = self.code
        then, otherwise, after = code.label(), code.label(), code.label()
        code.write(f"br {self.pointer(step.reads[0]).load()}, label %{then}, label %{otherwise}")
        for label, body in zip((then, otherwise), step.bodies):
            code.start(label)
            self.steps(body)
            code.write(f"br label %{after}")
        code.start(after)

    def repeat(self, step: Repeat) -> None:
        code, free = self.code, self.word("%free")
        head, after, mark = code.label(), code.label(), free.load()
        code.write(f"br label %{head}")
        code.start(head)
        self.after_loops.append(after)
        self.steps([*step.before, *step.after])
        self.after_loops.pop()
        if not step.keeps_frames:
            free.store(mark)
        budget, look = self.word("%call", 1), code.label()
        budget.store(left := budget.load() - sum(map(_work, walk([step]))))
        code.write(f"br {left < 0}, label %{look}, label %{head}, {RARELY}")
        code.start(look)
        self.note_place(step)
        is_stopped = code.emit(BOOL, 0, "call i1 @msnb_spend(ptr %call, i64 0)")
        code.write(f"br {is_stopped}, label %{Status.INTERRUPTED.name}, label %{head}")
        code.start(after)

    def push(self, step: Frame) -> None:
        place = self.word("%free").load()
        self.leave_if(
            (end := place + step.bytes) > self.word(self.stacks, FRAMES_WORD).load(),
            Status.OUT_OF_FRAMES.name,
        )
        self.word("%free").store(end)
        frame = self.frames[step] = self.moved(self.stacks, place)
        self.word(frame).store(place.like(step.tag))
        self.word(frame, 1).store(self.pointer(step.reads[0]).load())
        self.pointer(step.writes[0]).store(place)

    def pop(self, step: Frame) -> None:
        frame = self.frames[step] = self.moved(self.stacks, self.pointer(step.reads[0]).load())
        self.leave_if(self.word(frame).load().ne(step.tag), Status.GAVE_UP.name)
        self.pointer(step.writes[0]).store(self.word(frame, 1).load())


def _work(step: Step) -> int:
    """About how many cycles a step takes, unless it counts them itself."""
    if isinstance(step, Launch):
        return 10 + (0 if step.is_for_threads else step.tasks * step.work)
    return 4 + step.writes[0].bytes // 8 if isinstance(step, Move) else 4
