"""Recomputation on a tape. Inside `recompute`, it notes which primitives ran, and none of their results.

On the way back it runs them again, on a tape of their own. The user's Python does not run again, and nor does
a primitive that has an effect: a read of a Parameter, or of the random state, is an input like any other.

A long run of calls is cut into segments, each of which holds only its inputs. Those are a loop's checkpoints.
A segment ends once it has made as many bytes as all the checkpoints hold, so both grow as a square root.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from autograd.core import VJPNode
from autograd.tracer import new_box

from msnb.core import modes, saved, storage
from msnb.core.data import Rows, type_of, unboxed
from msnb.core.modes import Attrs
from msnb.core.registry import OPS
from msnb.core.tape.reverse import CALL_BYTES, Call, Part, Root, Saving, Tape, backpropagate, freed_error
from msnb.core.tensor import Tensor
from msnb.ir.graph import tick
from msnb.ir.scope import Keeps, Recomputed

if TYPE_CHECKING:
    from msnb.core.record import Op

SHORTEST_SEGMENT = 500
"""Calls. A block of a network has fewer, and so keeps no checkpoint but its inputs."""


@contextlib.contextmanager
def recomputing(keeps: Keeps) -> Iterator[None]:
    """What is computed meanwhile is not saved for a backward pass, but computed again there."""
    mode = modes.top()
    with contextlib.ExitStack() as blocks:
        if mode.recorder is not None:
            blocks.enter_context(mode.recorder.calling(Recomputed(tick(), keeps)))
        for tape in mode.tapes if mode.recorder is None else ():
            if isinstance(tape, Tape):
                tape.replayer, tape.takes_shortcuts = tape.replayer or Replayer(tape), False
                blocks.enter_context(tape.replayer.block(keeps))
        yield


class _Step(NamedTuple):
    """One call. The passes of a loop share their steps, so each call adds only a pointer to its segment."""

    op: Op
    sources: tuple[int, ...]  # for each operand: the number of an input or, if negative, how far back it is
    attrs: Attrs


class _Segment(Saving):
    """Its gradient is a dict, by the place of each result among `steps`."""

    __slots__ = ("steps", "inputs", "watched", "keeps_results")
    parents: list[VJPNode]

    def __init__(self, keeps_results: bool) -> None:
        self.steps: list[_Step | None] = []  # None holds the place of a call's further results
        self.inputs: list[Any] = []
        self.watched: list[int] = []  # which of them are differentiated: one for each parent
        self.parents, self.keeps_results = [], keeps_results

    def saved(self) -> Sequence[Any]:
        return self.inputs

    def primitives(self) -> Iterable[Op]:
        return (step.op for step in self.steps if step)

    def forget(self) -> None:
        self.steps, self.inputs = [], []

    @modes.left_on_error
    def vjp(self, g: Mapping[int, Any]) -> list[Any]:
        again, inputs = Tape(), list(self.inputs)
        roots = [Root() for _ in self.watched]
        for number, root in zip(self.watched, roots if inputs else ()):
            inputs[number] = new_box(inputs[number], again.level, root)
        with again.opened():
            seeds = [(box._node, g[place]) for place, box in self.run(inputs, g).items()]
        found = backpropagate(seeds)
        return [found.get(root) for root in roots]

    @np.errstate(all="ignore")
    def run(self, inputs: Sequence[Any], wanted: Iterable[int]) -> dict[int, Any]:
        """The results at these places. Only what they need is run, and each value goes after its last use."""
        if not self.steps:
            raise freed_error()
        needed, last_use = self._needed_for(wanted)
        values: dict[int, Any] = {}
        for place, step in needed:
            data = [inputs[source] if source >= 0 else values[place + source] for source in step.sources]
            for source in step.sources:
                if source < 0 and last_use[place + source] == place:
                    values.pop(place + source, None)
            out = _in_place_if_free(step.op, data).run(*data, **step.attrs)
            results = enumerate(out if step.op.several else (out,), place)
            values.update((at, result) for at, result in results if at in last_use)
            del out, results
        return values

    def _needed_for(self, wanted: Iterable[int]) -> tuple[list[tuple[int, _Step]], dict[int, int]]:
        last_use, needed, is_needed = dict.fromkeys(wanted, len(self.steps)), [], False
        for place in range(max(last_use), -1, -1):
            is_needed |= place in last_use
            if is_needed and (step := self.steps[place]):
                for source in step.sources:
                    if source < 0:
                        last_use.setdefault(place + source, place)
                needed.append((place, step))
                is_needed = False
        return needed[::-1], last_use


def _in_place_if_free(op: Op, data: list[Any]) -> Op:
    if op.in_place is None:
        return op
    first = Tensor._of(data.pop(0))
    is_free = storage.holds_alone(first)
    data.insert(0, first._data)
    return op.overwriting if is_free else op


class _CallOnDropped(Call):
    """A call outside a block that does not keep its results. It has only the types of those."""

    __slots__ = ()

    def vjp(self, g: Any) -> list[Any]:
        operands = list(self.operands)
        for position, node in zip(self.wanted, self.parents):
            if _is_dropped(node) and position >= self.op.linear:
                [segment] = node.parents
                operands[position] = segment.run(segment.inputs, [node.place])[node.place]
        return Call(self.parents, self.op, self.wanted, self.out, operands, self.attrs).vjp(g)


def _is_dropped(node: VJPNode) -> bool:
    return type(maker := node.parents and node.parents[0]) is _Segment and not maker.keeps_results


class _Block:
    """One use of `recompute`, while it runs."""

    def __init__(self, keeps: Keeps) -> None:
        self.keeps, self.checkpoints = keeps, saved.Count()
        self.steps: dict[Hashable, _Step] = {}
        self.start_segment()

    def start_segment(self) -> None:
        self.segment, self.made_bytes = _Segment(self.keeps is Keeps.RESULTS), 0
        self.input_numbers: dict[Hashable, int] = {}
        # A mask, say, is in no Box that could tell where it came from. So it is known by its id.
        self.plain: dict[int, tuple[weakref.ref[Any], int]] = {}

    @property
    def is_full(self) -> bool:
        return len(self.segment.steps) >= SHORTEST_SEGMENT and self.made_bytes >= self.checkpoints.bytes

    def place_of(self, data: Any, node: VJPNode | None) -> int | None:
        """Where this segment made it, if it did."""
        if node is not None:
            return node.place if type(node) is Part and node.parents[0] is self.segment else None
        array, place = self.plain.get(id(data), (None, None))
        return place if array is not None and array() is data else None

    def source_of(self, data: Any, node: VJPNode | None) -> int:
        segment = self.segment
        if (place := self.place_of(data, node)) is not None:
            return place - len(segment.steps)
        is_number = node is None and type(data) is np.ndarray and not data.ndim
        key = (data.dtype, data.tobytes()) if is_number else (id(data), id(node))
        if key not in self.input_numbers:
            self.input_numbers[key] = len(segment.inputs)
            if node is not None:
                segment.watched.append(len(segment.inputs))
                segment.parents.append(node)
            segment.inputs.append(data)
            self.checkpoints.add(data)
            self.checkpoints.bytes += CALL_BYTES
        return self.input_numbers[key]

    def note(self, step: _Step, results: Sequence[Any]) -> None:
        with contextlib.suppress(TypeError):  # an attribute that cannot be hashed
            step = self.steps.setdefault((step.op, step.sources, *step.attrs.items()), step)
        if not self.segment.steps:  # all that it will use has been made by now
            self.segment.order = tick()
        self.segment.steps += [step, *[None] * (len(results) - 1)]
        self.made_bytes += CALL_BYTES + (0 if step.op.linear else sum(map(saved.bytes_in, results)))


class Replayer:
    """Does a Tape's work for it: in a block by noting steps, and elsewhere as the Tape would."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.current: _Block | None = None

    @contextlib.contextmanager
    def block(self, keeps: Keeps) -> Iterator[None]:
        outer = self.current
        self.end_segment()
        self.current = None if keeps is Keeps.EVERYTHING else _Block(keeps)
        try:
            yield
            self.end_segment()
        finally:
            self.current = outer

    def end_segment(self) -> None:
        if self.current is not None and self.current.segment.steps:
            self.tape.count(self.current.segment)
            self.current.start_segment()

    def compute(self, op: Op, inner: list[Any], wanted: list[int], parents: list[Any], attrs: Attrs) -> Any:
        block, tape = self.current, self.tape
        is_differentiated = bool(wanted) and op.gradient is not None
        if block is None or op.effect:
            if block is not None and is_differentiated:
                self.end_segment()
            elif block is not None and op.refs:  # it may write one of those arrays in place
                block.plain.clear()
            out = tape.below.compute(op, inner, attrs)
            return (
                tape.results_of(_call(op, inner, wanted, parents, out, attrs), out)
                if is_differentiated
                else out
            )
        if block.is_full:
            self.end_segment()
        nodes = dict(zip(wanted, parents))
        if op.in_place is not None and block.place_of(inner[0], nodes.get(0)) is None:
            op = OPS[op.name]  # the segment is about to hold that array, so it must not be overwritten
        out = tape.below.compute(op, inner, attrs)
        results = out if op.several else (out,)
        is_noted = is_differentiated or all(type(each) is np.ndarray for each in results)
        sources = tuple([block.source_of(each, nodes.get(at)) for at, each in enumerate(inner) if is_noted])
        if op.in_place is not None:  # that array may no longer be what the segment made
            block.plain.pop(id(inner[0]), None)
        if not is_noted:
            return out
        first = len(block.segment.steps)
        block.note(_Step(OPS[op.name], sources, attrs), results)
        if not is_differentiated:
            block.plain.update((id(each), (weakref.ref(each), at)) for at, each in enumerate(results, first))
            return out
        boxes = [new_box(each, tape.level, Part(block.segment, at)) for at, each in enumerate(results, first)]
        return tuple(boxes) if op.several else boxes[0]


def _call(op: Op, inner: list[Any], wanted: list[int], parents: list[Any], out: Any, attrs: Attrs) -> Call:
    dropped = [position for position, node in zip(wanted, parents) if _is_dropped(node)]
    if not dropped or any(isinstance(unboxed(inner[position]), Rows) for position in dropped):
        return Call(parents, op, wanted, out, inner, attrs)
    operands = [type_of(each) if position in dropped else each for position, each in enumerate(inner)]
    return _CallOnDropped(parents, op, wanted, out, operands, attrs)
